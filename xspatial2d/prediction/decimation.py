"""Every nth cell of a model's map, at the cost of those cells alone.

Slicing a lazy map still computes its whole tiles. So a map carries, in its Dask graph, a function
that predicts chosen cells. It is stored under the name of the array, which any operation on the
array changes, so it is never used for a map that has been modified.
"""

import math
from collections.abc import Callable, Hashable, Mapping

import dask.array as da
import numpy as np
import xarray as xr

from xspatial2d.arrays import Array
from xspatial2d.raster.georeference import Spatial, get_spatial_dims
from xspatial2d.runtime.graph import attach_local_value, get_local_value
from xspatial2d.runtime.progress import compute_with_progress

MAX_FIGURE_CELLS = 400  # along a side
# Predicting scattered cells costs more per cell, and is faster only beyond this reduction factor.
_MIN_REDUCTION = 4

# Maps (rows, columns) to the lazy values at all their combinations, in the map's order.
type CellSampler = Callable[[Array, Array], da.Array]


def attach_cell_sampler(array: xr.DataArray, sampler: CellSampler) -> xr.DataArray:
    """Return the lazy map `array`, with `sampler` for `decimate_map` to use."""
    return array.copy(deep=False, data=attach_local_value(array.data, sampler))


def decimate_map(array: xr.DataArray, slices: Mapping[Hashable, slice]) -> xr.DataArray:
    """Return `array.isel(slices)`, which slices its last two dimensions."""
    decimated = array.isel(slices)
    sampler = get_local_value(array.data) if array.chunks else None
    if not callable(sampler) or array.size < _MIN_REDUCTION * decimated.size:
        return decimated
    y_dim, x_dim = array.dims[-2:]
    rows = np.arange(array.sizes[y_dim])[slices[y_dim]]
    columns = np.arange(array.sizes[x_dim])[slices[x_dim]]
    return decimated.copy(data=sampler(rows, columns).reshape(decimated.shape))


def select_preview_cells(raster: Spatial) -> dict[Hashable, slice]:
    """Return slices along y and x that keep at most `MAX_FIGURE_CELLS` cells on a side."""
    sizes = {dim: raster.sizes[dim] for dim in get_spatial_dims(raster)}
    step = math.ceil(max(sizes.values()) / MAX_FIGURE_CELLS)
    return {dim: slice(min(step, size) // 2, None, step) for dim, size in sizes.items()}


def compute_decimated_map(layer: xr.DataArray) -> xr.DataArray:
    """Compute every nth cell of a lazy map."""
    return compute_with_progress(decimate_map(layer, select_preview_cells(layer)), "Drawing")
