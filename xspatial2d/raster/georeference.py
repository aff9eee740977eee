"""The georeferencing of an xarray object: its spatial dimensions, coordinates and grid."""

from collections.abc import Hashable

import numpy as np
import pyproj
import rioxarray
import xarray as xr
from affine import Affine

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, format_list
from xspatial2d.geometry.crs import is_within_degree_range
from xspatial2d.geometry.grid import Axis, Grid, compute_cell_centres, is_rotated
from xspatial2d.raster import geozarr
from xspatial2d.raster.encoding import get_finite_numbers
from xspatial2d.raster.grid_mapping import (
    build_crs_attributes,
    format_transform,
    get_crs_text,
    get_grid_mapping,
    parse_mapping_crs,
    parse_stored_transform,
)

Spatial = xr.Dataset | xr.DataArray

# Lower-case identifiers of a dimension: its name, or its axis, standard_name or units attribute.
_LONGITUDE_IDENTIFIERS = {"lon", "long", "longitude", "degrees_east", "degree_east"}
_LATITUDE_IDENTIFIERS = {"lat", "latitude", "degrees_north", "degree_north"}
_X_IDENTIFIERS = {"x", "easting", "projection_x_coordinate", "grid_longitude"}
_X_IDENTIFIERS |= _LONGITUDE_IDENTIFIERS
_Y_IDENTIFIERS = {"y", "northing", "projection_y_coordinate", "grid_latitude"}
_Y_IDENTIFIERS |= _LATITUDE_IDENTIFIERS
_KILOMETRE_IDENTIFIERS = {"km", "kilometer", "kilometers", "kilometre", "kilometres"}

_FALSE_ORIGIN_KEYS = ("false_easting", "false_northing")
_EQUATOR_LENGTH_KM = 40_075
# The distance, in cells, within which a coordinate is on a cell edge.
_EDGE_TOLERANCE = 0.01


def get_spatial_dims(raster: Spatial) -> tuple[Hashable, Hashable]:
    """Return the names of the y and x dimensions."""
    convention_dims = geozarr.get_convention_dims(raster)
    if convention_dims is not None:
        return convention_dims
    y_dims = [dim for dim in raster.dims if _has_identifier(raster, dim, _Y_IDENTIFIERS)]
    x_dims = [dim for dim in raster.dims if _has_identifier(raster, dim, _X_IDENTIFIERS)]
    if len(y_dims) == len(x_dims) == 1:
        return y_dims[0], x_dims[0]
    if "sample" in raster.dims:
        raise InputError(
            "These are values at samples, not a raster. Convert them to a table with "
            ".s2d.to_frame(), or omit the points to get a map."
        )
    try:
        return raster.rio.y_dim, raster.rio.x_dim
    except rioxarray.exceptions.MissingSpatialDimensionError:
        raise InputError(
            f"Cannot identify x and y among the dimensions {format_list(raster.dims)}. Rename "
            'them: ds.rename({...: "x", ...: "y"}).'
        ) from None


def normalise_coordinates(raster: Spatial) -> Spatial:
    """Return `raster` with its columns in spatial order, and cell centres as its coordinates."""
    y_dim, x_dim = get_spatial_dims(raster)
    if geozarr.has_convention_attributes(raster):
        raster = _convert_zarr_conventions(raster, y_dim, x_dim)
    if {"xc", "yc"} <= set(raster.coords) and not {x_dim, y_dim} & set(raster.coords):
        raster = _reduce_2d_coordinates(raster, y_dim, x_dim)
    if y_dim not in raster.coords or x_dim not in raster.coords:
        raise _build_rotation_error(y_dim, x_dim)
    y = raster.coords.variables[y_dim]
    x = raster.coords.variables[x_dim]
    if any(axis.dtype.kind not in "iuf" or axis.size < 2 for axis in (y, x)):
        return raster
    first_column = _find_first_column(x.values)
    if first_column > 0:
        return raster.isel({x_dim: np.roll(np.arange(x.size), -first_column)})
    offsets = _find_centre_offsets(raster, y.values, x.values)
    if offsets is None:
        return raster
    y_offset, x_offset = offsets
    centres = {
        y_dim: (y_dim, y.values + y_offset, y.attrs),
        x_dim: (x_dim, x.values + x_offset, x.attrs),
    }
    return raster.assign_coords(centres)


def get_grid(raster: Spatial) -> Grid:
    """Return the grid from the coordinates, since slicing leaves a stored transform stale."""
    raster = normalise_coordinates(raster)
    y_dim, x_dim = get_spatial_dims(raster)
    mapping = get_grid_mapping(raster)
    crs = parse_mapping_crs(mapping)
    transform = parse_stored_transform(mapping)
    y = raster.coords.variables[y_dim].values
    x = raster.coords.variables[x_dim].values
    if crs is not None and crs.is_projected and _is_in_kilometres(raster, y_dim, x_dim):
        units_per_kilometre = 1000 / crs.axis_info[0].unit_conversion_factor
        y = y.astype(np.float64) * units_per_kilometre
        x = x.astype(np.float64) * units_per_kilometre
        if get_crs_text(mapping) is None:  # CF gives the false origin in the coordinates' unit.
            origin = {key: 1000 * mapping[key] for key in _FALSE_ORIGIN_KEYS if key in mapping}
            crs = parse_mapping_crs(mapping | origin)
    y_axis = Axis.from_centres(str(y_dim), y, transform.e)
    x_axis = Axis.from_centres(str(x_dim), _unwrap_longitudes(x), transform.a)
    if np.isclose(transform.a, x_axis.step) and is_rotated(transform, (len(y), len(x))):
        raise _build_rotation_error(y_dim, x_dim)
    if (
        crs is None
        and _has_identifier(raster, x_dim, _LONGITUDE_IDENTIFIERS)
        and _has_identifier(raster, y_dim, _LATITUDE_IDENTIFIERS)
        and is_within_degree_range(x_axis.centres, y_axis.centres)
    ):
        crs = pyproj.CRS(4326)
    return Grid(y=y_axis, x=x_axis, crs=crs, stored_transform=transform)


def get_standard_axes(raster: Spatial, grid: Grid) -> list[xr.Variable]:
    """Return the y and x coordinates as a GIS needs them: evenly spaced, in the CRS's unit."""
    axes = []
    for dim, axis in zip(get_spatial_dims(raster), (grid.y, grid.x), strict=True):
        coordinate = raster[dim].variable
        if not np.array_equal(coordinate.values, axis.centres):
            coordinate = xr.Variable(coordinate.dims, axis.centres)
        axes.append(coordinate)
    return axes


def build_spatial_coords(grid: Grid, y: xr.Variable, x: xr.Variable) -> dict[Hashable, xr.Variable]:
    """Return coordinates that georeference a new array on `grid` for xarray, rioxarray and GDAL."""
    coords = {}
    for axis, name in ((y, "Y"), (x, "X")):
        attrs = {key: value for key, value in axis.attrs.items() if key != "bounds"}
        coords[axis.dims[0]] = xr.Variable(axis.dims, axis.values, attrs | {"axis": name})
    mapping = {"GeoTransform": format_transform(grid.transform)}
    if grid.crs is not None:
        mapping |= build_crs_attributes(grid.crs)
    return coords | {"spatial_ref": xr.Variable((), 0, mapping)}


def _convert_zarr_conventions(raster: Spatial, y_dim: Hashable, x_dim: Hashable) -> Spatial:
    """Replace `spatial:` and `proj:` attributes with coordinates and a CF grid mapping.

    Existing coordinates and an existing CRS take precedence.
    """
    dims = (y_dim, x_dim)
    mapping = dict(get_grid_mapping(raster))
    crs = parse_mapping_crs(mapping) or geozarr.parse_convention_crs(raster)
    axes = {dim: raster[dim].variable.copy(deep=False) for dim in dims if dim in raster.coords}
    if len(axes) < 2:
        shape = raster.sizes[y_dim], raster.sizes[x_dim]
        transform = geozarr.parse_convention_transform(raster, shape)
        if transform is None or is_rotated(transform, shape):
            raise _build_rotation_error(y_dim, x_dim)
        for dim, centres in zip(dims, compute_cell_centres(transform, shape), strict=True):
            axes.setdefault(dim, xr.Variable((dim,), centres))
        mapping["GeoTransform"] = format_transform(transform)
    # Without spatial:dimensions, only these attributes identify dimensions such as row and col.
    axes[y_dim].attrs = axes[y_dim].attrs | {"axis": "Y"}
    axes[x_dim].attrs = axes[x_dim].attrs | {"axis": "X"}
    if crs is not None and parse_mapping_crs(mapping) is None:
        mapping |= build_crs_attributes(crs)
    mapping = {key: value for key, value in mapping.items() if value is not None}
    coords = axes | {"spatial_ref": xr.Variable((), 0, mapping)}
    return geozarr.drop_convention_attributes(raster).assign_coords(coords)


def _reduce_2d_coordinates(raster: Spatial, y_dim: Hashable, x_dim: Hashable) -> Spatial:
    """Derive 1-D coordinates from `xc` and `yc`, if the grid's rotation is negligible.

    rioxarray gives a raster these 2-D coordinates for any rotation, however small.
    """
    x = raster["xc"].transpose(y_dim, x_dim)
    y = raster["yc"].transpose(y_dim, x_dim)
    if is_rotated(parse_stored_transform(get_grid_mapping(raster)), x.shape):
        return raster
    return raster.assign_coords({x_dim: x.values[0], y_dim: y.values[:, 0]})


def _build_rotation_error(y_dim: Hashable, x_dim: Hashable) -> InputError:
    return InputError(
        f"The raster is rotated, or has no coordinates along {x_dim!r} and {y_dim!r}. Warp it to "
        "a north-up grid with ds.rio.reproject(ds.rio.crs), or add them with ds.assign_coords()."
    )


def _find_first_column(longitudes: Array) -> int:
    """Return the index of a region's first column, which is 0 unless sorting has split the region.

    >>> _find_first_column(np.array([0, 1, 358, 359]))
    2
    """
    steps = np.diff(longitudes.astype(np.float64))
    if len(steps) < 2:
        return 0
    gap_index = int(np.abs(steps).argmax())
    # The step from the last column to the first, across the seam.
    seam_step = 360 * np.sign(steps[gap_index]) - steps.sum()
    is_regular = np.allclose(np.delete(steps, gap_index), seam_step, rtol=0.05, atol=0)
    if is_regular and steps[gap_index] / seam_step > 1.5:
        return gap_index + 1
    return 0


def _unwrap_longitudes(x: Array) -> Array:
    """Return longitudes that cross the seam as an evenly spaced sequence, and other `x` as is.

    >>> _unwrap_longitudes(np.array([359, 0, 1])).tolist()
    [-1.0, 0.0, 1.0]
    """
    if x.dtype.kind not in "iuf" or len(x) < 3:
        return x
    steps = np.diff(x.astype(np.float64))
    is_monotonic = (steps > 0).all() or (steps < 0).all()
    if is_monotonic or np.abs(steps).max() < 180 or np.ptp(x) > 360:
        return x
    unwrapped = np.unwrap(x.astype(np.float64), period=360)
    if unwrapped.max() >= 360:
        unwrapped -= 360
    return unwrapped.astype(np.result_type(x, np.float32))


def _find_centre_offsets(raster: Spatial, y: Array, x: Array) -> tuple[float, float] | None:
    """Return the (y, x) offsets to cell centres, if a `transform` attribute shows corners."""
    transform = _parse_transform_attribute(raster)
    if transform is None:
        return None
    has_x_edges = _are_cell_edges(x, transform.c, transform.a)
    if has_x_edges and _are_cell_edges(y, transform.f, transform.e):
        return transform.e / 2, transform.a / 2
    return None


def _parse_transform_attribute(raster: Spatial) -> Affine | None:
    """Return the first `transform` attribute of `raster` or its layers, if it is valid."""
    layers = raster.data_vars.values() if isinstance(raster, xr.Dataset) else ()
    owners = (owner for owner in (raster, *layers) if "transform" in owner.attrs)
    attribute = next((owner.attrs["transform"] for owner in owners), ())
    if isinstance(attribute, Affine):
        attribute = tuple(attribute)
    coefficients = get_finite_numbers(attribute)
    if len(coefficients) not in (6, 9):
        return None
    transform = Affine(*coefficients[:6])
    return transform if transform.a and transform.e else None


def _are_cell_edges(coordinates: Array, origin: float, cell_size: float) -> bool:
    indices = (coordinates - origin) / cell_size
    # After coarsening, centres also fall on the old edges, but more than one cell apart.
    has_unit_step = np.isclose(abs(indices[1] - indices[0]), 1, atol=_EDGE_TOLERANCE)
    includes_origin = abs(indices).min() < _EDGE_TOLERANCE
    is_off_edge = np.abs(indices - np.round(indices)).max() > _EDGE_TOLERANCE
    return bool(has_unit_step or includes_origin) and not is_off_edge


def _is_in_kilometres(raster: Spatial, *dims: Hashable) -> bool:
    """Return whether the units and magnitudes of `dims` are km: `units` survives `x * 1000`."""
    if not all(_has_identifier(raster, dim, _KILOMETRE_IDENTIFIERS) for dim in dims):
        return False
    return all(np.abs(raster[dim].values).max(initial=0) <= _EQUATOR_LENGTH_KM for dim in dims)


def _has_identifier(raster: Spatial, dim: Hashable, identifiers: set[str]) -> bool:
    """Return whether the name or a CF attribute of `dim` is among `identifiers`."""
    attrs = raster.coords.variables[dim].attrs if dim in raster.coords else {}
    values = [dim, attrs.get("axis"), attrs.get("standard_name"), attrs.get("units")]
    return any(str(value).lower() in identifiers for value in values)
