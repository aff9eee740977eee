"""Metadata that rioxarray does not read: attribute tables, masks, alpha and per-band tags."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import rasterio
import xarray as xr

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError
from xspatial2d.geometry.grid import compute_cell_centres
from xspatial2d.raster.bands import Bands
from xspatial2d.raster.encoding import get_finite_numbers
from xspatial2d.raster.tags import TAGS
from xspatial2d.runtime.graph import chunk_variable, is_in_memory
from xspatial2d.storage.source import DataSource

_MASK_CHUNK_SIZE = 1024


def read_source_bands(variable: xr.Variable) -> Bands | None:
    """Return the bands of the file that rioxarray read `variable` from, if it is still readable."""
    if "rasterio_dtype" in variable.encoding and "source" in variable.encoding:
        source = DataSource(variable.encoding["source"])
        with suppress(rasterio.RasterioIOError), source.open_raster() as file:
            return Bands.from_file(source, file)
    return None


def get_band_attributes(
    bands: Bands, number: int, attrs: dict[Hashable, Any]
) -> dict[Hashable, Any]:
    """Return `attrs`, corrected and completed by the tags of band `number`.

    rioxarray gives every band the tags and the nodata value of the first.
    """
    first_band = next(iter(bands.data.values()))
    band = bands.data[number]
    if band is not first_band:
        inherited_keys = first_band.attrs.keys() & set(TAGS)
        attrs = {key: value for key, value in attrs.items() if key not in inherited_keys}
        nodata = get_finite_numbers(attrs.get("_FillValue"))
        if nodata == first_band.encoding.nodata and nodata != band.encoding.nodata:
            attrs["_FillValue"] = band.encoding.nodata
    return band.attrs | attrs


def needs_source_mask(bands: Bands, number: int, variable: xr.Variable) -> bool:
    """Return whether band `number` has a mask or an alpha band that `variable` does not reflect."""
    has_alpha = bands.alpha_band not in (None, number)
    has_mask = bands.data[number].mask_band is not None
    return has_alpha or (has_mask and not _is_opened_masked(variable))


def apply_source_mask(
    bands: Bands, number: int, variable: xr.Variable, coordinates: dict[Hashable, Array]
) -> xr.Variable:
    """Return `variable` with NaN wherever the file masks band `number`.

    `coordinates` has the y and x coordinates of `variable`, in that order.
    """
    file_centres = compute_cell_centres(bands.transform, bands.shape)
    indexers = {
        dim: pd.Index(centres).get_indexer(coordinates[dim])
        for dim, centres in zip(coordinates, file_centres, strict=True)
    }
    is_regridded = any((indices < 0).any() for indices in indexers.values())
    if is_regridded:
        if _is_opened_masked(variable) and np.isnan(variable.encoding.get("_FillValue", 0)):
            return variable
        raise InputError(
            f"{bands.source} has a mask or an alpha band, which was lost when its grid was "
            "changed. Open it with open_covariates(...), which applies it."
        )
    file_values = chunk_variable(bands.read_lazily([number])[0], _MASK_CHUNK_SIZE)
    is_valid = xr.Variable(tuple(coordinates), file_values.data).isel(indexers).notnull()
    masked = variable.where(is_valid.compute() if is_in_memory(variable) else is_valid)
    masked.attrs = variable.attrs
    masked.encoding = variable.encoding
    return masked


def _is_opened_masked(variable: xr.Variable) -> bool:
    """Return whether rioxarray masked `variable`, in which case it records the stored dtype."""
    return "dtype" in variable.encoding
