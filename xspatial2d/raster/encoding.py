"""Conversion of stored cell values to physical values, with NaN for every missing cell.

xarray keeps attributes through arithmetic, so they may be stale. It drops `encoding`, which
therefore distinguishes an array that was read from a file from one that was computed.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import rasterio
import xarray as xr

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError

type Attributes = Mapping[Hashable, Any]

NODATA_ATTRIBUTES = ("_FillValue", "missing_value", "fill_value", "nodata", "nodatavals")
_SCALING_ATTRIBUTES = ("scale_factor", "add_offset", "scales", "offsets", "_Unsigned")
VALID_RANGE_ATTRIBUTES = ("valid_range", "valid_min", "valid_max")
ENCODING_ATTRIBUTES = (*NODATA_ATTRIBUTES, *_SCALING_ATTRIBUTES, *VALID_RANGE_ATTRIBUTES)

# No measurement reaches this magnitude. NetCDF's default fill value and the float limits do.
_MIN_FILL_MAGNITUDE = 9.9e36
# GDAL decides whether a value within this relative distance of the nodata value is missing.
_NODATA_RTOL = 1e-5
_UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True, kw_only=True)
class ValueEncoding:
    """The mapping from a layer's stored values to its physical values.

    Attributes:
        name: The layer's name, for error messages.
        dtype: The narrowest float type that represents every stored value.
        nodata: Missing values, before scaling.
        is_unsigned: Whether signed integers are to be read as unsigned (CF's `_Unsigned`).
        valid_range: The inclusive limits of valid values, before scaling.
        physical_nodata: Missing values, after scaling.
        requires_integers: Whether a fractional stored value is an error, because it shows that
            the scale was already applied.
        requires_valid_range: Whether a value outside `valid_range` is an error, not a missing
            cell, because the layer was computed and the range may be stale.
    """

    name: str
    dtype: np.dtype[Any]
    nodata: tuple[float, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    is_unsigned: bool = False
    valid_range: tuple[float, float] = _UNBOUNDED
    physical_nodata: tuple[float, ...] = ()
    requires_integers: bool = False
    requires_valid_range: bool = False

    @classmethod
    def from_attributes(
        cls, name: str, variable: xr.Variable, attrs: Attributes, *, is_computed: bool
    ) -> ValueEncoding:
        """Parse the encoding attributes that the reader of `variable` has not yet applied."""
        dtype = np.result_type(variable.dtype, np.float32)
        if variable.dtype.kind == "b":
            return cls(name=name, dtype=dtype)
        nodata = [code for key in NODATA_ATTRIBUTES for code in get_finite_numbers(attrs.get(key))]
        encoding = cls(
            name=name,
            dtype=dtype,
            nodata=tuple(nodata),
            scale=next(iter(get_finite_numbers(attrs.get("scale_factor"))), 1.0),
            offset=next(iter(get_finite_numbers(attrs.get("add_offset"))), 0.0),
            is_unsigned=variable.dtype.kind == "i" and _has_unsigned_attribute(attrs),
        )
        if encoding.is_scaled:
            is_float = variable.dtype.kind == "f"
            if is_computed or (is_float and not has_file_encoding(variable)):
                raise encoding._build_stale_scale_error()
            is_stored_as_integer = get_stored_dtype(variable).kind in "iu"
            encoding = replace(encoding, requires_integers=is_float and is_stored_as_integer)
        if "rasterio_dtype" in variable.encoding:
            return encoding  # GDAL has applied the CF attributes that it supports.
        valid_range = _parse_valid_range(variable, attrs)
        return replace(
            encoding,
            valid_range=valid_range,
            physical_nodata=encoding.convert_stored_codes(variable, _get_default_fill(variable)),
            requires_valid_range=is_computed and valid_range != _UNBOUNDED,
        )

    @property
    def is_scaled(self) -> bool:
        return self.scale != 1 or self.offset != 0

    @property
    def changes_values(self) -> bool:
        return self != ValueEncoding(name=self.name, dtype=self.dtype)

    def convert_stored_codes(
        self, variable: xr.Variable, codes: tuple[float, ...]
    ) -> tuple[float, ...]:
        """Return the physical values of a file's `codes`, even if its reader applies the scale."""
        codes = _apply_reader_scaling(variable, codes)
        return tuple(code * self.scale + self.offset for code in codes)

    def decode_values(self, stored: Array) -> Array:
        """Return a new array of physical values, with NaN for missing cells."""
        unscaled = _view_as_unsigned(stored) if self.is_unsigned else stored
        with np.errstate(over="ignore", invalid="ignore"):
            if self.is_scaled:
                values = (unscaled.astype(np.float64) * self.scale + self.offset).astype(self.dtype)
            else:
                values = unscaled.astype(self.dtype)
            if stored.dtype.kind == "f":
                values[np.abs(stored) >= np.float32(_MIN_FILL_MAGNITUDE)] = np.nan
            for nodata in self.nodata:
                values[_is_nodata(stored, nodata)] = np.nan
            for nodata in self.physical_nodata:
                values[_is_nodata(values, nodata)] = np.nan
        if self.requires_integers and (np.floor(stored) != stored)[~np.isnan(values)].any():
            raise self._build_stale_scale_error()
        if self.valid_range != _UNBOUNDED:
            self._mask_outside_valid_range(values, unscaled)
        return values

    def _mask_outside_valid_range(self, values: Array, unscaled: Array) -> None:
        low, high = self.valid_range
        is_outside = (unscaled < low) | (unscaled > high)
        if self.requires_valid_range and not np.isnan(values[is_outside]).all():
            raise InputError(
                f"{self.name!r} was computed from a layer that is valid from {low:g} to {high:g}, "
                "and has cells outside that valid_range. Call .s2d.declare() on the layer before "
                "computing with it."
            )
        values[is_outside] = np.nan

    def _build_stale_scale_error(self) -> InputError:
        return InputError(
            f"{self.name!r} has scale_factor={self.scale:g} and add_offset={self.offset:g}, but "
            "was changed after it was opened, so they may have been applied already. Open it with "
            "mask_and_scale=True, which applies them, and do not scale it yourself."
        )


def get_finite_numbers(attribute: object) -> tuple[float, ...]:
    """Return the finite numbers in a scalar or array-valued attribute."""
    values = np.asarray(attribute).ravel().tolist()
    return tuple(
        float(value) for value in values if isinstance(value, int | float) and np.isfinite(value)
    )


def has_file_encoding(variable: xr.Variable) -> bool:
    """Return whether `variable` still has the `encoding` that a file reader gave it."""
    return "dtype" in variable.encoding or "rasterio_dtype" in variable.encoding


def get_stored_dtype(variable: xr.Variable) -> np.dtype[Any]:
    """Return the dtype of `variable` in its file, or its current dtype if that is unknown."""
    encoding = variable.encoding
    return np.dtype(encoding.get("dtype", encoding.get("rasterio_dtype", variable.dtype)))


def _has_unsigned_attribute(attrs: Attributes) -> bool:
    return str(attrs.get("_Unsigned")).lower() == "true"


def _view_as_unsigned(values: Array) -> Array:
    return values.view(values.dtype.str.replace("i", "u"))


def _apply_reader_scaling(variable: xr.Variable, codes: tuple[float, ...]) -> tuple[float, ...]:
    """Apply to `codes` the scale and offset that the file reader has applied to `variable`."""
    scale = variable.encoding.get("scale_factor") or 1
    offset = variable.encoding.get("add_offset") or 0
    return tuple(code * float(scale) + float(offset) for code in codes)


def _parse_valid_range(variable: xr.Variable, attrs: Attributes) -> tuple[float, float]:
    """Return CF's valid range, on the scale of the values in `variable`."""
    stored_dtype = get_stored_dtype(variable)
    is_unsigned = _has_unsigned_attribute({**variable.encoding, **attrs})

    def parse_limits(key: str) -> tuple[float, ...]:
        limits = np.array(get_finite_numbers(attrs.get(key)))
        with np.errstate(all="ignore"):
            stored_limits = limits.astype(stored_dtype)
        if (stored_limits != limits).any():
            return ()  # netCDF4 also ignores limits that the stored type cannot represent.
        return get_finite_numbers(
            _view_as_unsigned(stored_limits) if is_unsigned else stored_limits
        )

    range_limits = parse_limits("valid_range")
    if len(range_limits) == 2:
        low, high = range_limits
    else:
        low = next(iter(parse_limits("valid_min")), -np.inf)
        high = next(iter(parse_limits("valid_max")), np.inf)
    # The margin keeps rounding errors from masking the limits themselves.
    margin = 0.5 if stored_dtype.kind in "iu" else 0
    low, high = sorted(_apply_reader_scaling(variable, (low - margin, high + margin)))
    return low, high


def _get_default_fill(variable: xr.Variable) -> tuple[float, ...]:
    """Return NetCDF's value for unwritten cells, which xarray does not mask, if it applies."""
    stored_dtype = get_stored_dtype(variable)
    is_netcdf = "original_shape" in variable.encoding
    has_fill_value = "_FillValue" in variable.encoding or "_FillValue" in variable.attrs
    is_masked_by_magnitude = stored_dtype.kind == "f" and "scale_factor" not in variable.encoding
    if not is_netcdf or has_fill_value or is_masked_by_magnitude or stored_dtype.itemsize == 1:
        return ()
    from netCDF4 import default_fillvals

    return (float(default_fillvals[stored_dtype.str[1:]]),)


def _is_nodata(cells: Array, nodata: float) -> Array:
    """Compare `cells` with `nodata`. GDAL tolerates a rounded tag, so it decides near matches."""
    if cells.dtype.kind != "f":
        return cells == nodata
    tolerance = _NODATA_RTOL * abs(nodata)
    is_match = (cells >= nodata - tolerance) & (cells <= nodata + tolerance)
    is_inexact = is_match & (cells != nodata)
    if is_inexact.any():
        distinct, inverse = np.unique(cells[is_inexact], return_inverse=True)
        dtype = np.result_type(cells, np.float32).name
        is_match[is_inexact] = _is_masked_by_gdal(tuple(distinct.tolist()), dtype, nodata)[inverse]
    return is_match


@lru_cache(maxsize=64)
def _is_masked_by_gdal(values: tuple[float, ...], dtype: str, nodata: float) -> Array:
    with rasterio.open(
        "",
        "w+",
        driver="MEM",
        width=len(values),
        height=1,
        count=1,
        transform=rasterio.Affine.scale(2),  # The identity causes a NotGeoreferencedWarning.
        dtype=dtype,
        nodata=nodata,
    ) as file:
        file.write(np.array([values], dtype), 1)
        return file.read_masks(1)[0] == 0
