"""Preparing a result for the GeoTIFF and Zarr writers."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import xarray as xr

from xspatial2d.errors import InputError
from xspatial2d.geometry.grid import Grid
from xspatial2d.neighbourhood.statistics import format_number
from xspatial2d.raster.covariates import has_numbered_bands, iterate_bands
from xspatial2d.raster.encoding import ENCODING_ATTRIBUTES
from xspatial2d.raster.georeference import (
    Spatial,
    build_spatial_coords,
    get_grid,
    get_spatial_dims,
    get_standard_axes,
    normalise_coordinates,
)
from xspatial2d.raster.overrides import CovariateOverrides
from xspatial2d.raster.tags import CONTINUOUS, HAS_DATA, KIND, TAGS
from xspatial2d.runtime.graph import chunk_variable, get_source_files

_DEFAULT_CHUNK_SIZE = 1024
_STORAGE_ATTRIBUTES = (
    *ENCODING_ATTRIBUTES,
    "grid_mapping",
    "coordinates",
    "crs",
    "_CRS",
    "transform",
    "AREA_OR_POINT",
)
_GRID_MAPPING_ATTRIBUTES = {"crs_wkt", "spatial_ref", "GeoTransform"}


@dataclass(frozen=True, kw_only=True)
class OutputRaster:
    """A result that is ready to write.

    Attributes:
        dataset: Decoded, evenly chunked (..., y, x) variables, with provenance attributes.
        grid: Their grid.
        is_continuous: Whether every variable is continuous, so that its cells can be averaged.
    """

    dataset: xr.Dataset
    grid: Grid
    is_continuous: bool


def prepare_output(result: Spatial, *, north_up: bool) -> OutputRaster:
    """Decode and rechunk `result`. With `north_up`, rows run south and columns run east."""
    result = normalise_coordinates(result)
    dims = get_spatial_dims(result)
    dataset = _convert_to_dataset(result)
    grid = get_grid(dataset)
    if north_up and (grid.y.step > 0 or grid.x.step < 0):
        is_reversed = {dims[0]: grid.y.step > 0, dims[1]: grid.x.step < 0}
        dataset = dataset.isel({dim: slice(None, None, -1) for dim in dims if is_reversed[dim]})
        grid = grid.orient_north_up()

    layers = {
        name: layer.variable
        for name, layer in dataset.data_vars.items()
        if set(dims) <= set(layer.dims)
    }
    if not layers:
        raise InputError("There is nothing to write: no variable has both spatial dimensions.")
    first_layer = next(iter(layers.values()))
    tile_sizes = {dim: max(first_layer.chunksizes.get(dim, [_DEFAULT_CHUNK_SIZE])) for dim in dims}
    variables = {
        name: _decode_layer(dataset, str(name), layer, tile_sizes) for name, layer in layers.items()
    }
    extra_coords = _load_extra_coords(dataset, dims)
    coords = extra_coords | build_spatial_coords(grid, *get_standard_axes(dataset, grid))
    has_booleans = any(layer.dtype.kind == "b" for layer in layers.values())
    return OutputRaster(
        dataset=xr.Dataset(variables, coords, _build_file_attrs(result.attrs, extra_coords)),
        grid=grid,
        is_continuous=not has_booleans and all(map(_is_continuous, variables.values())),
    )


def get_input_files(result: Spatial) -> Sequence[str]:
    """Return the local files and URLs that computing `result` would read."""
    layers = result.data_vars.values() if isinstance(result, xr.Dataset) else [result]
    return get_source_files(*(layer.variable for layer in layers))


def _convert_to_dataset(result: Spatial) -> xr.Dataset:
    if has_numbered_bands(result):
        return CovariateOverrides().decode_raster(result)
    if isinstance(result, xr.DataArray):
        return result.to_dataset(name=result.name or "value")
    return result


def _decode_layer(
    dataset: xr.Dataset, name: str, layer: xr.Variable, tile_sizes: dict[Hashable, int]
) -> xr.Variable:
    """Return the physical values of `layer` as (..., y, x), in spatial chunks of `tile_sizes`."""
    if layer.dtype.kind not in "biuf":
        raise InputError(
            f"Variable {name!r} has dtype {layer.dtype}, and a raster file holds numbers. Encode "
            f"it as numbers, or drop it: ds.drop_vars({name!r})."
        )
    chunks = {dim: max(layer.chunksizes.get(dim, [1])) for dim in layer.dims} | tile_sizes
    if layer.dtype.kind == "b" and HAS_DATA in dataset.coords:
        has_data = dataset[HAS_DATA].variable
        layer = layer.astype(np.float32, keep_attrs=False).where(has_data)
        layer.attrs = {}
    chunked = layer.copy(deep=False, data=chunk_variable(layer, chunks).data)
    (covariate,) = iterate_bands(dataset, name, chunked, dims=())
    decoded = chunk_variable(covariate.decode_band(), chunks).transpose(..., *tile_sizes)
    return xr.Variable(decoded.dims, decoded.data, _drop_storage_attrs(decoded.attrs))


def _is_continuous(layer: xr.Variable) -> bool:
    return layer.attrs.get(KIND, CONTINUOUS) == CONTINUOUS and "flag_values" not in layer.attrs


def _load_extra_coords(
    dataset: xr.Dataset, spatial_dims: Sequence[Hashable]
) -> dict[Hashable, xr.Variable]:
    """Return the coordinates that are neither spatial nor a grid mapping, without encodings."""
    return {
        name: xr.Variable(coordinate.dims, coordinate.values, coordinate.attrs)
        for name, coordinate in dataset.coords.items()
        if set(spatial_dims).isdisjoint(coordinate.dims)
        and _GRID_MAPPING_ATTRIBUTES.isdisjoint(coordinate.attrs)
    }


def _build_file_attrs(
    result_attrs: Mapping[str, object], extra_coords: Mapping[Hashable, xr.Variable]
) -> dict[str, object]:
    # GDAL applies a file's tags to every band, so a layer's tags must not become the file's.
    attrs = {
        key: value for key, value in _drop_storage_attrs(result_attrs).items() if key not in TAGS
    }
    attrs["software"] = f"xspatial2d {version('xspatial2d')}"
    ranges = extra_coords.get("b")
    if ranges is not None and "units" in ranges.attrs:
        attrs["ranges"] = ", ".join(map(format_number, np.ravel(ranges.values)))
        attrs["range_units"] = ranges.attrs["units"]
    return attrs


def _drop_storage_attrs(attrs: Mapping[str, object]) -> dict[str, object]:
    """Return `attrs` without those that describe how an input was stored."""
    return {
        key: value
        for key, value in attrs.items()
        if key not in _STORAGE_ATTRIBUTES and not key.startswith("STATISTICS_")
    }
