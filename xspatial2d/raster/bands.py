"""The metadata of a GDAL dataset's bands, and their physical values as a lazy array."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, warn
from xspatial2d.raster.attribute_tables import read_class_attributes
from xspatial2d.raster.encoding import ValueEncoding, get_finite_numbers
from xspatial2d.raster.tags import CATEGORICAL, KIND, TAGS
from xspatial2d.runtime.graph import Box, create_lazy_variable
from xspatial2d.storage.source import DataSource

# An alpha band is decimated to at most this many cells a side before it is tested for data.
_ALPHA_SUBSAMPLE_SIZE = 32
_MIN_OPAQUE_SHARE = 0.5
# GRIB describes a band by its level alone, as in 2[m] HTGL="Specified height level above ground".
_GRIB_LEVEL = re.compile(r"\S*\[.*\] \w+[ =].*")


@dataclass(frozen=True, kw_only=True)
class Band:
    """The metadata of one band.

    Attributes:
        number: The band's number in the file, from 1.
        mask_band: The number of the band whose GDAL mask applies to this one, or None if the mask
            adds nothing to the nodata value.
    """

    number: int
    description: str | None
    encoding: ValueEncoding
    stored_dtype: str
    mask_band: int | None
    attrs: dict[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class Bands:
    """The bands of one file.

    Attributes:
        data: The bands that contain data, by number.
        alpha_band: The number of the band whose zeros mask the other bands, if there is one.
        count: The number of bands in the file, including an alpha band.
    """

    source: DataSource
    data: dict[int, Band]
    alpha_band: int | None
    count: int
    shape: tuple[int, int]
    transform: Affine

    @classmethod
    def from_file(cls, source: DataSource, file: DatasetReader) -> Bands:
        """Read the band metadata of `file`, the open dataset of `source`."""
        data = {band.number: band for band in _read_band_metadata(source, file)}
        alpha_band = _find_alpha_band(file)
        if alpha_band is not None and _contains_data(file, alpha_band):
            warn(
                f"Band {alpha_band} of {source} is tagged as alpha, but contains data. It is kept "
                "as a covariate, and its zeros mask the other bands. If they should not, remove "
                f"the tag: gdal_edit -colorinterp_{alpha_band} undefined."
            )
        elif alpha_band is not None:
            del data[alpha_band]
        return cls(
            source=source,
            data=data,
            alpha_band=alpha_band,
            count=file.count,
            shape=file.shape,
            transform=file.transform,
        )

    def read_lazily(self, numbers: Sequence[int]) -> xr.Variable:
        """Return the physical values of the bands `numbers`, with shape (band, y, x)."""
        bands = [self.data[number] for number in numbers]
        height, width = self.shape
        sizes: dict[Hashable, int] = {"band": len(bands), "y": height, "x": width}
        read_window = partial(
            _read_window,
            source=self.source,
            bands=bands,
            alpha_band=self.alpha_band,
            shape=self.shape,
            transform=self.transform,
        )
        return create_lazy_variable(sizes, _get_common_dtype(bands), read_window)


def _read_band_metadata(source: DataSource, file: DatasetReader) -> Iterator[Band]:
    file_tags = file.tags()
    class_attributes = read_class_attributes(file)
    # rasterio rebuilds these lists for all bands on every access.
    colours = file.colorinterp
    dtypes = file.dtypes
    mask_flags = file.mask_flag_enums
    nodata_values = file.nodatavals
    for index, number in enumerate(file.indexes):
        dtype = dtypes[index]
        if "complex" in dtype:
            raise InputError(f"{source} contains complex numbers. Save their amplitude instead.")
        encoding = ValueEncoding(
            name=str(source),
            dtype=np.result_type(dtype, np.float32),
            nodata=get_finite_numbers(nodata_values[index]),
            scale=file.scales[index],
            offset=file.offsets[index],
        )
        tags = file_tags | file.tags(number)
        attrs: dict[str, Any] = {KIND: CATEGORICAL} if colours[index] == ColorInterp.palette else {}
        if "flag_values" not in tags and not encoding.is_scaled:
            attrs |= class_attributes.get(number, {})
        attrs |= {key: tags[key] for key in (*TAGS, "units") if key in tags}
        if file.units[index]:
            attrs["units"] = file.units[index]
        yield Band(
            number=number,
            description=_get_description(source, file, index, tags) or tags.get("NETCDF_VARNAME"),
            encoding=encoding,
            stored_dtype=dtype,
            mask_band=_get_mask_band(number, mask_flags[index]),
            attrs=attrs,
        )


def _get_description(
    source: DataSource, file: DatasetReader, index: int, tags: Mapping[str, str]
) -> str | None:
    """Return the description of the band at `index`, unless it is a driver's placeholder."""
    description = file.descriptions[index]
    if _GRIB_LEVEL.fullmatch(description or ""):
        element = tags.get("GRIB_ELEMENT")
        return f"{source.stem}_{element}" if element and file.count > 1 else None
    if file.driver == "GPKG" and description == "Height":  # The driver's name for any band.
        return None
    return description


def _get_mask_band(number: int, flags: Sequence[MaskFlags]) -> int | None:
    if MaskFlags.per_dataset in flags:
        return 1
    # GDAL reports no flags for a band that has a separate mask.
    return None if flags else number


def _find_alpha_band(file: DatasetReader) -> int | None:
    if file.count > 1 and ColorInterp.alpha in file.colorinterp:
        return file.colorinterp.index(ColorInterp.alpha) + 1
    return None


def _contains_data(file: DatasetReader, alpha_band: int) -> bool:
    """Return whether a band that is tagged as alpha contains data.

    GDAL tags any fourth band of bytes as alpha. In a true alpha band, the majority of the nonzero
    cells are fully opaque.
    """
    shape = tuple(min(size, _ALPHA_SUBSAMPLE_SIZE) for size in file.shape)
    cells = file.read(alpha_band, out_shape=shape)
    visible = cells[cells > 0]
    return visible.size > 0 and np.mean(visible == visible.max()) < _MIN_OPAQUE_SHARE


def _get_common_dtype(bands: Iterable[Band]) -> np.dtype[Any]:
    return np.result_type(*(band.encoding.dtype for band in bands))


def _read_window(
    box: Box,
    *,
    source: DataSource,
    bands: list[Band],
    alpha_band: int | None,
    shape: tuple[int, int],
    transform: Affine,
) -> Array:
    """Return the physical values in `box`, with shape (band, y, x).

    A local file is opened for each read, so that GDAL's block cache never grows. It must still have
    `shape` and `transform`.
    """
    band_slice, rows, columns = box
    selected_bands = bands[band_slice]
    mask_bands = {band.mask_band for band in selected_bands} - {None}
    window = (rows.start, rows.stop), (columns.start, columns.stop)
    strides = np.s_[..., :: rows.step, :: columns.step]
    with source.guard_read(), source.open_raster(keep_open=True) as file:
        has_same_grid = file.shape == shape and file.transform == transform
        source.check_unchanged(has_same_metadata=has_same_grid)
        stored = file.read([band.number for band in selected_bands], window=window)[strides]
        is_masked = {
            number: file.read_masks(number, window=window)[strides] == 0 for number in mask_bands
        }
        # GDAL applies alpha only in files of two or four integer bands that have no other mask.
        is_transparent = None
        if alpha_band is not None:
            is_transparent = file.read(alpha_band, window=window)[strides] == 0
    values = np.empty(stored.shape, _get_common_dtype(bands))
    for band, stored_plane, plane in zip(selected_bands, stored, values, strict=True):
        plane[:] = band.encoding.decode_values(stored_plane)
        if band.mask_band is not None:
            plane[is_masked[band.mask_band]] = np.nan
        if is_transparent is not None and band.number != alpha_band:
            plane[is_transparent] = np.nan
    return values
