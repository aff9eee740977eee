"""The `spatial:` and `proj:` attributes of the Zarr conventions, on an array or its group."""

import json
from collections.abc import Hashable

import numpy as np
import pyproj
import xarray as xr
from affine import Affine

from xspatial2d.errors import InputError
from xspatial2d.geometry.crs import is_same_crs, parse_crs
from xspatial2d.raster.encoding import Attributes, get_finite_numbers

_PREFIXES = ("spatial:", "proj:", "zarr_conventions")
# In rioxarray's order of precedence.
_CRS_KEYS = ("proj:wkt2", "proj:code", "proj:projjson")


def has_convention_attributes(raster: xr.Dataset | xr.DataArray) -> bool:
    return any(_is_convention_key(key) for attrs in _merge_attributes(raster) for key in attrs)


def get_convention_dims(raster: xr.Dataset | xr.DataArray) -> tuple[Hashable, Hashable] | None:
    """Return the y and x dimensions that `spatial:dimensions` names, unless they were renamed."""
    for attrs in _merge_attributes(raster):
        dims = tuple(attrs.get("spatial:dimensions", ()))[-2:]
        if len(dims) == 2 and set(dims) <= set(raster.dims):
            return dims[0], dims[1]
    return None


def parse_convention_crs(raster: xr.Dataset | xr.DataArray) -> pyproj.CRS | None:
    parsed = [_parse_crs(attrs) for attrs in _merge_attributes(raster)]
    known = [crs for crs in parsed if crs is not None]
    for crs in known[1:]:
        if not is_same_crs(crs, known[0]):
            raise InputError(
                f"The arrays differ in CRS: {known[0].name} and {crs.name}. Select arrays that "
                "share one, as in xarray.open_zarr(path)[names]."
            )
    return next(iter(known), None)


def parse_convention_transform(
    raster: xr.Dataset | xr.DataArray, shape: tuple[int, int]
) -> Affine | None:
    """Return the transform to cell corners, after checking that it describes a grid of `shape`."""
    transforms = {_parse_transform(attrs, shape) for attrs in _merge_attributes(raster)} - {None}
    if len(transforms) > 1:
        raise InputError(
            "The arrays differ in spatial:transform. Select arrays that share one, as in "
            "xarray.open_zarr(path)[names]."
        )
    return next(iter(transforms), None)


def drop_convention_attributes(raster: xr.Dataset | xr.DataArray) -> xr.Dataset | xr.DataArray:
    """Return a shallow copy without the attributes, which slicing or resampling would outdate."""
    raster = raster.copy(deep=False)
    variables = raster.variables.values() if isinstance(raster, xr.Dataset) else ()
    for owner in (raster, *variables):
        owner.attrs = {key: owner.attrs[key] for key in owner.attrs if not _is_convention_key(key)}
    return raster


def _is_convention_key(key: Hashable) -> bool:
    return str(key).startswith(_PREFIXES)


def _merge_attributes(raster: xr.Dataset | xr.DataArray) -> list[Attributes]:
    """Return each layer's attributes, with the group's as defaults."""
    if isinstance(raster, xr.DataArray):
        return [raster.attrs]
    merged: list[Attributes] = []
    for name in raster.data_vars:
        variable = raster.variables[name]
        if variable.ndim < 2:
            continue
        # An array's CRS overrides the group's, whichever key each uses.
        has_crs = any(variable.attrs.get(key) for key in _CRS_KEYS)
        overridden = dict.fromkeys(_CRS_KEYS) if has_crs else {}
        merged.append(raster.attrs | overridden | variable.attrs)
    return merged


def _parse_crs(attrs: Attributes) -> pyproj.CRS | None:
    for key in _CRS_KEYS:
        value = attrs.get(key)
        if value:
            return parse_crs(json.dumps(value) if isinstance(value, dict) else value)
    return None


def _parse_transform(attrs: Attributes, shape: tuple[int, int]) -> Affine | None:
    coefficients = get_finite_numbers(attrs.get("spatial:transform"))
    if len(coefficients) != 6:
        return None
    transform = Affine(*coefficients)
    is_node = attrs.get("spatial:registration") == "node"
    stored_shape = get_finite_numbers(attrs.get("spatial:shape"))[-2:]
    bounds = get_finite_numbers(attrs.get("spatial:bbox"))
    if not stored_shape and len(bounds) == 4 and transform.a and transform.e and not is_node:
        west, south, east, north = bounds
        stored_shape = abs((north - south) / transform.e), abs((east - west) / transform.a)
    if stored_shape and not np.allclose(stored_shape, shape, rtol=0, atol=0.5):
        raise InputError(
            f"The raster has shape {shape} and no coordinates, but its spatial:transform describes "
            f"shape {tuple(map(round, stored_shape))}. Call ds.s2d.declare(), which adds "
            "coordinates, before slicing or coarsening it."
        )
    if is_node:
        return transform @ Affine.translation(-0.5, -0.5)
    return transform
