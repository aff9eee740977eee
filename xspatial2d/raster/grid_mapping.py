"""The CF grid mapping of an xarray object: the attributes that store its CRS and transform."""

import json
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import xarray as xr
from affine import Affine

from xspatial2d.errors import InputError, Option
from xspatial2d.geometry.crs import is_same_crs, parse_crs

type GridMapping = dict[Any, Any]

_CRS_KEYS = ("spatial_ref", "crs_wkt", "crs", "_CRS")

_parse_crs_text = lru_cache(maxsize=64)(parse_crs)


def get_grid_mapping(raster: xr.Dataset | xr.DataArray) -> GridMapping:
    """Return the grid mapping of `raster`, after checking that its layers share one CRS."""
    mappings = _get_layer_mappings(raster)
    parsed = {name: parse_mapping_crs(mapping) for name, mapping in mappings.items()}
    crs_by_name = {name: crs for name, crs in parsed.items() if crs is not None}
    if not crs_by_name:
        return next(iter(mappings.values()), {})
    first_name, first_crs = next(iter(crs_by_name.items()))
    for name, crs in crs_by_name.items():
        if crs is not first_crs and not is_same_crs(crs, first_crs):
            like = Option("like", python="open_covariates(..., like=)")
            raise InputError(
                t"Layer {first_name!r} is in {first_crs.name}, but {name!r} is in {crs.name}. "
                t"Align them with {like}."
            )
    return mappings[first_name]


def get_crs_text(mapping: GridMapping) -> str | None:
    """Return the WKT, code or URL of the CRS, or None if `mapping` has only CF parameters."""
    value = next((mapping[key] for key in _CRS_KEYS if mapping.get(key)), None)
    if isinstance(value, dict):  # GDAL's Zarr driver writes this form.
        value = value.get("wkt") or value.get("url")
    return None if value is None else str(value)


def parse_mapping_crs(mapping: GridMapping) -> pyproj.CRS | None:
    """Return the CRS from its text, or else from the CF parameters, or None without either."""
    text = get_crs_text(mapping)
    if text:
        return _parse_crs_text(text)
    if "grid_mapping_name" not in mapping:
        return None
    parameters = {key: np.asarray(value).tolist() for key, value in mapping.items()}
    return _parse_cf_parameters(json.dumps(parameters, default=str))


def parse_stored_transform(mapping: GridMapping) -> Affine:
    """Return the `GeoTransform` attribute, or all zeros if it is absent or malformed."""
    try:
        text = " ".join(np.ravel(mapping.get("GeoTransform", ())).astype(str))
        return Affine.from_gdal(*map(float, text.replace(",", " ").split()))
    except TypeError, ValueError:
        return Affine(0, 0, 0, 0, 0, 0)


def format_transform(transform: Affine) -> str:
    """Return `transform` as the value of a `GeoTransform` attribute."""
    return " ".join(map(repr, transform.to_gdal()))


@lru_cache(maxsize=64)
def build_crs_attributes(crs: pyproj.CRS) -> dict[str, Any]:
    """Return the grid mapping attributes of `crs`. The result is cached: do not modify it."""
    return crs.to_cf() | {"spatial_ref": crs.to_wkt()}


def _get_layer_mappings(raster: xr.Dataset | xr.DataArray) -> dict[Hashable, GridMapping]:
    """Return the attributes of each layer's grid mapping variable, or else its CRS attributes."""
    if isinstance(raster, xr.Dataset):
        variables = raster.variables
        layers = {name: variables[name] for name in raster.data_vars if variables[name].ndim > 1}
    else:
        variables = raster.coords.variables
        layers = {raster.name: raster.variable}
    mappings = {}
    for name, layer in layers.items():
        declared_name = layer.encoding.get("grid_mapping", layer.attrs.get("grid_mapping"))
        mapping_names = [key for key in (declared_name, "spatial_ref", "crs") if key in variables]
        if mapping_names:
            mappings[name] = variables[mapping_names[0]].attrs
        else:
            attrs = {**raster.attrs, **layer.attrs}
            mappings[name] = {key: attrs.get(key) for key in _CRS_KEYS}
    return mappings


@lru_cache(maxsize=64)
def _parse_cf_parameters(parameters_json: str) -> pyproj.CRS:
    """Return the CRS that CF parameters define. They are passed as JSON, which is hashable."""
    try:
        return parse_crs(pyproj.CRS.from_cf(json.loads(parameters_json)))
    except (pyproj.exceptions.CRSError, KeyError) as error:
        raise InputError(
            f"The raster's grid mapping is not a valid CRS ({error}). Set one with "
            "ds.rio.write_crs(...)."
        ) from error
