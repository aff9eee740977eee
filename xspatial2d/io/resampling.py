"""Resampling a covariate onto another grid lazily, by a method that suits its kind."""

from collections.abc import Hashable
from functools import partial

import dask
import dask.array as da
import numpy as np
import xarray as xr

from xspatial2d.arguments import check_choice, parse_count
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option
from xspatial2d.geometry.crs import is_same_crs, transform_coordinates
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.geometry.grid import Axis, Grid
from xspatial2d.io.warping import build_probe_points, warp_layer
from xspatial2d.neighbourhood.grid import Tiling
from xspatial2d.neighbourhood.windows import Window
from xspatial2d.raster.covariates import Covariate
from xspatial2d.raster.encoding import ValueEncoding
from xspatial2d.raster.georeference import Spatial, build_spatial_coords, get_grid, get_spatial_dims
from xspatial2d.raster.overrides import CovariateOverrides
from xspatial2d.raster.stack import (
    RasterStack,
    build_raster_stack,
    compute_cell_areas,
    count_cells_per_native_cell,
)
from xspatial2d.raster.tags import (
    CATEGORICAL,
    CIRCULAR,
    CONTINUOUS,
    KIND,
    NATIVE_CELL_AREA,
    NATIVE_CELL_CRS,
)
from xspatial2d.raster.undeclared_kinds import check_continuous
from xspatial2d.runtime.graph import annotate_variable_files, get_source_files

_CATEGORICAL_METHODS = ("nearest", "mode")
_CONTINUOUS_METHODS = (
    "bilinear",
    "cubic",
    "cubic_spline",
    "lanczos",
    "average",
    "med",
    "min",
    "max",
)
# A target cell must exceed a source cell's area by this factor to count as coarser.
_MIN_COARSENING_RATIO = 1.001
# The side of a tile, in source cells and in target cells.
_MAX_SOURCE_TILE_SIDE = 2048
_MIN_TILE_SIDE = 8
_MAX_TILE_SIDE = 512
# The offset, in cells, within which the centres of two grids coincide.
_ALIGNMENT_TOLERANCE = 1e-6


def coarsen_raster(raster: Spatial, factor: int) -> xr.Dataset:
    """Resample `raster` to cells `factor` times as wide and high, from the same origin."""
    source = CovariateOverrides().decode_raster(raster)
    factor = parse_count("factor", factor, 1)
    grid = get_grid(source)
    dims = get_spatial_dims(source)
    y = _coarsen_axis(str(dims[0]), grid.y, factor)
    x = _coarsen_axis(str(dims[1]), grid.x, factor)
    target = Grid(y=y, x=x, crs=grid.crs)
    layers = {name: resample_layer(source, str(name), target, dims) for name in source}
    spatial_coords = build_spatial_coords(
        target, xr.Variable(dims[:1], y.centres), xr.Variable(dims[1:], x.centres)
    )
    extra_coords = source.coords.to_dataset().drop_dims(dims).variables
    return xr.Dataset(layers, {**extra_coords, **spatial_coords})


def _coarsen_axis(name: str, axis: Axis, factor: int) -> Axis:
    centre_indices = np.arange(0, len(axis), factor) + (factor - 1) / 2
    return Axis.from_centres(name, axis.get_coordinates(centre_indices), axis.step * factor)


def resample_layer(
    source: xr.Dataset,
    name: str,
    target: Grid,
    dims: tuple[Hashable, Hashable],
    *,
    method: str | None = None,
) -> xr.Variable:
    """Return `source[name]` on `target`, as a lazy (..., y, x) variable that ends in `dims`.

    The default `method` is bilinear when refining and average when coarsening. For a categorical
    layer it is nearest and mode.
    """
    stack = build_raster_stack(source[[name]])
    kind = stack.kinds[name]
    area_ratio = _compute_area_ratio(name, stack.grid, target)
    method = _choose_method(name, kind, method, area_ratio)

    components = _warp_components(stack, target, method, area_ratio)
    # Angles are resampled as their sine and cosine, or 359° and 1° would average to 180°.
    data = da.degrees(da.arctan2(*components)) % 360 if kind == CIRCULAR else components[0]
    is_undeclared = kind == CONTINUOUS and KIND not in source[name].attrs
    blends_values = method not in _CATEGORICAL_METHODS
    if is_undeclared and blends_values and not _has_same_lattice(stack.grid, target):
        data = _guard_undeclared_kind(stack.covariates[name], data)
    if source[name].dtype.kind in "OSUT":
        labels = np.array([*(stack.planes[name][0].classes or ()), None], object)
        data = data.map_blocks(partial(_decode_labels, labels), meta=np.empty(0, object))

    attrs = dict(source[name].attrs)
    if kind == CATEGORICAL:
        attrs[KIND] = kind
    cells_per_native_cell = max(count_cells_per_native_cell(attrs, stack.grid), 1) / area_ratio
    attrs[NATIVE_CELL_AREA] = cells_per_native_cell * abs(target.x.step * target.y.step)
    if target.crs:
        attrs[NATIVE_CELL_CRS] = target.crs.to_string()
    result = xr.Variable((*stack.extra_dims, *dims), data, attrs, {"grid_mapping": "spatial_ref"})
    return annotate_variable_files(result, get_source_files(source[name].variable))


def _compute_area_ratio(name: str, source: Grid, target: Grid) -> float:
    """Return the median area of a target cell, in source cells, where the grids overlap."""
    if (source.crs is None) != (target.crs is None):
        raise InputError(
            t"Layer {name!r} cannot be aligned: it or the target has no CRS. Pass {Option('crs')}."
        )
    target_points = build_probe_points(target, Window(*map(range, target.shape)))
    source_points = build_probe_points(source, Window(*map(range, source.shape)))
    projected_points = transform_coordinates(*source_points, source.crs, target.crs)
    x, y = np.concatenate([target_points, projected_points], axis=1)
    source_x, source_y = transform_coordinates(x, y, target.crs, source.crs)
    is_in_target = target.contains_positions(target.locate_points(x, y))
    is_in_source = source.contains_positions(source.locate_points(source_x, source_y))
    is_in_both = is_in_target & is_in_source
    area_ratio = np.nan
    if is_in_both.any():
        areas = compute_cell_areas(target, x[is_in_both], y[is_in_both], source.crs)
        area_ratio = float(np.nanmedian(areas) / abs(source.x.step * source.y.step))
    if np.isnan(area_ratio):
        raise InputError(
            t"Layer {name!r} does not overlap the grid of {Option('like')}. Check the CRS of each."
        )
    return area_ratio


def _choose_method(name: str, kind: str, requested: str | None, area_ratio: float) -> str:
    """Return the `requested` method if it is valid for `kind`, or the default if it is None."""
    is_coarsening = area_ratio > _MIN_COARSENING_RATIO
    choices: tuple[str, ...] = _CATEGORICAL_METHODS
    if kind == CATEGORICAL:
        default = "mode" if is_coarsening else "nearest"
    else:
        default = "average" if is_coarsening else "bilinear"
        choices += _CONTINUOUS_METHODS
    method = requested or default
    check_choice(f"For {name!r}, resampling", method, *choices)
    return method


def _warp_components(
    stack: RasterStack, target: Grid, method: str, area_ratio: float
) -> list[da.Array]:
    """Return the (..., y, x) values of the one covariate in `stack`, or its sine and cosine."""
    # GDAL's results depend slightly on the window, so the tiles depend on the two grids alone.
    power_of_two = 2 ** np.floor(np.log2(_MAX_SOURCE_TILE_SIDE / np.sqrt(area_ratio)))
    tile_side = int(np.clip(power_of_two, _MIN_TILE_SIDE, _MAX_TILE_SIDE))
    tiling = Tiling(
        grid_metric=GridMetric.from_grid(target, None), tile_shape=(tile_side, tile_side)
    )
    source_metric = GridMetric.from_grid(stack.grid, None)
    shape = (*(labels.size for labels in stack.extra_dims.values()), *target.shape)
    components = []
    for planes in stack.planes.values():
        warped = [warp_layer(plane, source_metric, tiling, method) for plane in planes]
        components.append(da.stack(warped).reshape(shape))
    return components


def _has_same_lattice(source: Grid, target: Grid) -> bool:
    """Return whether the grids differ only in extent or direction, so that cells are copied."""
    for source_axis, target_axis in ((source.y, target.y), (source.x, target.x)):
        indices = source_axis.get_fractional_indices(target_axis.centres)
        has_same_step = np.isclose(abs(source_axis.step), abs(target_axis.step), atol=0)
        if not has_same_step or np.abs(indices - indices.round()).max() > _ALIGNMENT_TOLERANCE:
            return False
    return is_same_crs(source.crs, target.crs)


def _guard_undeclared_kind(covariate: Covariate, resampled: da.Array) -> da.Array:
    """Check that a subsample of `covariate` is continuous.

    The check runs now, or as a dependency of `resampled` if the cells have to be computed.
    """
    if covariate.variable.dtype.kind == "b":
        return resampled
    windows = covariate.get_subsample_windows()
    check = partial(_check_windows, covariate.name, covariate.encoding)
    if not dask.is_dask_collection(windows[0]):
        check(*windows)
        return resampled
    checked = da.from_delayed(dask.delayed(check)(*windows), shape=(), dtype=bool)
    return da.map_blocks(_return_block, resampled, checked, meta=resampled._meta)


def _check_windows(name: str, encoding: ValueEncoding, *windows: Array) -> Array:
    check_continuous(name, [encoding.decode_values(np.asarray(window)) for window in windows])
    return np.ones((), bool)


def _return_block(block: Array, _dependency: Array) -> Array:
    return block


def _decode_labels(labels: Array, codes: Array) -> Array:
    """Return the label of each code. NaN takes the last label, which is None."""
    return labels[np.nan_to_num(codes, nan=-1).astype(int)]
