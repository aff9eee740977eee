"""The named covariates in a Dataset or DataArray, with the kind and encoding of each."""

import math
import os
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import dask
import numpy as np
import xarray as xr

from xspatial2d.arguments import find_duplicates
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list
from xspatial2d.raster.bands import Bands
from xspatial2d.raster.encoding import (
    ENCODING_ATTRIBUTES,
    Attributes,
    ValueEncoding,
    has_file_encoding,
)
from xspatial2d.raster.flags import (
    ClassCodeValidator,
    are_sentinel_values,
    is_sentinel_range,
    parse_flag_values,
)
from xspatial2d.raster.georeference import Spatial, get_spatial_dims
from xspatial2d.raster.source_metadata import (
    apply_source_mask,
    get_band_attributes,
    needs_source_mask,
    read_source_bands,
)
from xspatial2d.raster.tags import CATEGORICAL, CONTINUOUS, FLAG_ATTRIBUTES, KIND
from xspatial2d.runtime.graph import get_window_source, is_file_backed, map_elementwise
from xspatial2d.storage.source import DataSource

BAND_DIMS = ("band", "Band", "variable")
# The names that xarray and rioxarray give to an unnamed array.
_DEFAULT_ARRAY_NAMES = ("None", "band_data", "__xarray_dataarray_variable__")
# The names that xarray, rioxarray, GDAL, R and ERDAS give to an unnamed band.
_DEFAULT_BAND_NAME = re.compile(
    r"|None|band_data|__xarray_dataarray_variable__|layer|(?i:(band|layer|lyr)[ _.]?\d+)"
)
_NUMBERED_BAND_NAME = re.compile(r"band_(\d+)")
# rioxarray's attributes with one value a band, and their names for a single band.
_PER_BAND_ENCODING = {"scales": "scale_factor", "offsets": "add_offset", "nodatavals": "nodata"}
# A layer with more cells than this is subsampled in 3 x 3 square windows.
_MAX_FULL_READ_CELL_COUNT = 2**20
_SUBSAMPLE_WINDOW_SIZE = 128


@dataclass(frozen=True, kw_only=True)
class Covariate:
    """One band of an xarray variable.

    Attributes:
        dims: The y and x dimensions.
        band: The indexer that selects the band from `variable`; empty without a band dimension.
        attrs: The attributes that apply to this band.
        is_computed: Whether `variable` is the result of arithmetic, so `attrs` may be stale.
        nodata_values: The physical values that the user has declared missing.
    """

    name: str
    variable: xr.Variable
    dims: tuple[Hashable, Hashable]
    band: dict[Hashable, int]
    attrs: dict[Hashable, Any]
    is_computed: bool
    nodata_values: tuple[float, ...] = ()

    @property
    def is_text(self) -> bool:
        return self.variable.dtype.kind in "OSUT"

    @property
    def kind(self) -> str:
        if self.is_text:
            return CATEGORICAL
        if self.variable.dtype.kind == "b":
            return CONTINUOUS  # The result of a comparison inherits its operand's attributes.
        return self.attrs.get(KIND, CATEGORICAL if self.classes else CONTINUOUS)

    @property
    def classes(self) -> tuple[float, ...]:
        """The codes that `flag_values` lists, unless they mark missing cells."""
        return () if self._are_flags_sentinels else self._flag_values

    @property
    def class_validator(self) -> ClassCodeValidator:
        """The check that cells are class codes, which is stricter if the kind was inferred."""
        is_inferred = bool(self.classes) and KIND not in self.attrs
        if not is_inferred:
            max_unlisted_count = math.inf
        elif self.is_computed:
            max_unlisted_count = 0
        else:
            max_unlisted_count = len(self.classes)
        return ClassCodeValidator(
            name=self.name, listed_codes=self.classes, max_unlisted_count=max_unlisted_count
        )

    @property
    def encoding(self) -> ValueEncoding:
        """The declared encoding, extended by the flags that mark missing cells."""
        sentinels = self._flag_values if self._are_flags_sentinels else ()
        declared = self._declared_encoding
        return replace(declared, physical_nodata=declared.physical_nodata + sentinels)

    def select_band(self) -> xr.Variable:
        """Return the band as a separate variable, with its values as stored."""
        variable = self.variable.isel(self.band) if self.band else self.variable.copy(deep=False)
        variable.attrs = dict(self.attrs)
        # Without this key, the source file's metadata is not read a second time.
        variable.encoding.pop("rasterio_dtype", None)
        return variable

    def decode_band(self) -> xr.Variable:
        """Return the band in physical values, without attributes that could become stale."""
        variable = self.select_band()
        if variable.dtype.kind not in "biuf":
            return variable
        variable.attrs = self._build_decoded_attributes()
        encoding = self.encoding
        if encoding.changes_values:
            variable = map_elementwise(variable, encoding.decode_values, encoding.dtype)
            variable.encoding = {
                key: value
                for key, value in variable.encoding.items()
                if key in ("preferred_chunks", "source")
            }
        return variable

    def read_subsample(self) -> Array:
        """Return the stored values of `get_subsample_windows` as one flat array."""
        windows = dask.compute(*self.get_subsample_windows())
        return np.concatenate([np.ravel(np.asarray(window)) for window in windows])

    def get_subsample_windows(self) -> list[Any]:
        """Return unread windows of the first plane: all of a small one, or 3 x 3 of a large one."""
        sizes = self.variable.sizes
        if math.prod(sizes[dim] for dim in self.dims) > _MAX_FULL_READ_CELL_COUNT:
            slices = [_build_subsample_slices(sizes[dim]) for dim in self.dims]
        else:
            slices = [[slice(None)], [slice(None)]]
        source = get_window_source(self.variable)
        windows = []
        for box in product(*slices):
            indexers = self.band | dict(zip(self.dims, box, strict=True))
            windows.append(source[tuple(indexers.get(dim, 0) for dim in sizes)])
        return windows

    def _build_decoded_attributes(self) -> dict[Hashable, Any]:
        attrs = dict(self.attrs)
        obsolete_keys = list(ENCODING_ATTRIBUTES)
        if self.classes:
            attrs["flag_values"] = [normalise_class_code(code) for code in self.classes]
        else:
            obsolete_keys += FLAG_ATTRIBUTES
        if self.variable.dtype.kind == "b":
            obsolete_keys.append(KIND)
        elif self._are_flags_sentinels:
            attrs.setdefault(KIND, CONTINUOUS)
        return {key: value for key, value in attrs.items() if key not in obsolete_keys}

    @cached_property
    def _declared_encoding(self) -> ValueEncoding:
        """The encoding that the attributes and `nodata_values` declare."""
        encoding = ValueEncoding.from_attributes(
            self.name, self.variable, self.attrs, is_computed=self.is_computed
        )
        if self.is_computed:
            for nodata in encoding.nodata:
                self._check_inherited_nodata(nodata)
        return replace(encoding, physical_nodata=encoding.physical_nodata + self.nodata_values)

    def _check_inherited_nodata(self, nodata: float) -> None:
        """Raise `InputError` if arithmetic may have produced valid cells equal to `nodata`."""
        if abs(nodata) <= 1 and self._could_be_valid(nodata):
            keep_cells = Option("nodata", {self.name: []})
            mask_cells = Option("nodata", {self.name: normalise_class_code(nodata)})
            raise InputError(
                t"{self.name!r} was computed from a layer whose nodata value is {nodata:g}, so "
                t"its {nodata:g}s may be results. Call ds.s2d.declare({keep_cells}) to keep them, "
                t"or ds.s2d.declare({mask_cells}) to mask them."
            )

    def _could_be_valid(self, nodata: float) -> bool:
        """Return whether cells of a computed layer that equal `nodata` could be valid.

        A file's tag is never trusted after arithmetic. The user's is trusted if it lies outside
        the range of the other values.
        """
        if "scale_factor" in self.attrs:  # rioxarray sets it on every file that it opens.
            return True
        other_values = np.setdiff1d(self.read_subsample(), [nodata])
        other_values = other_values[~np.isnan(other_values)]
        return len(other_values) < 2 or other_values[0] < nodata < other_values[-1]

    @cached_property
    def _flag_values(self) -> tuple[float, ...]:
        """The `flag_values` attribute, as physical values."""
        if self.variable.dtype.kind not in "iuf":
            return ()
        stored_codes = parse_flag_values(self.attrs.get("flag_values"))
        return self._declared_encoding.convert_stored_codes(self.variable, stored_codes)

    @cached_property
    def _are_flags_sentinels(self) -> bool:
        if not self._flag_values or self.attrs.get(KIND) == CATEGORICAL:
            return False
        stored_codes = parse_flag_values(self.attrs["flag_values"])
        needs_compute = dask.is_dask_collection(get_window_source(self.variable))
        if needs_compute and KIND not in self.attrs and not is_sentinel_range(stored_codes):
            # Building a graph must compute nothing. `class_validator` checks this guess later.
            return False
        cells = self._declared_encoding.decode_values(self.read_subsample())
        return are_sentinel_values(stored_codes, self._flag_values, cells)


def _build_subsample_slices(size: int) -> list[slice]:
    """Return the windows at the start, the middle and the end of an axis of `size` cells."""
    last_start = max(size - _SUBSAMPLE_WINDOW_SIZE, 0)
    starts = {0, last_start // 2, last_start}
    return [slice(start, start + _SUBSAMPLE_WINDOW_SIZE) for start in starts]


def normalise_class_code(code: float) -> float:
    """Return `code` as an `int` if it has no fractional part."""
    return int(code) if code == math.floor(code) else code


def get_class_names(attrs: Attributes, cells: Array) -> dict[float, str]:
    """Return a name for each class code, or an empty dict unless `attrs` declare classes."""
    codes = parse_flag_values(attrs.get("flag_values"))
    if attrs.get(KIND, CATEGORICAL if codes else CONTINUOUS) != CATEGORICAL:
        return {}
    meanings = attrs.get("flag_meanings", "")
    names = meanings.split() if isinstance(meanings, str) else list(meanings)
    if not codes or len(names) != len(codes):
        codes = codes or tuple(np.unique(cells[cells == cells]).tolist())  # NaN != NaN
        names = [f"{code:g}" for code in codes]
    return {code: str(name).replace("_", " ") for code, name in zip(codes, names, strict=True)}


def list_covariates(raster: Spatial) -> list[Covariate]:
    """Return a covariate for each band of each variable that has both spatial dimensions."""
    spatial_dims = set(get_spatial_dims(raster))
    if isinstance(raster, xr.Dataset):
        variables = {name: raster.variables[name] for name in raster.data_vars}
        _check_store_exists(raster)
    else:
        variables = {raster.name: raster.variable}
    covariates = [
        covariate
        for name, variable in variables.items()
        if spatial_dims <= set(variable.dims)
        for covariate in iterate_bands(raster, str(name), variable)
    ]
    if not covariates:
        dim_names = format_list(sorted(map(str, spatial_dims)))
        raise InputError(f"No variable has both spatial dimensions, {dim_names}.")
    check_distinct_covariates(covariate.name for covariate in covariates)
    return covariates


def _check_store_exists(dataset: xr.Dataset) -> None:
    """Raise `InputError` for a deleted Zarr store, which xarray would read as fill values."""
    path = str(dataset.encoding.get("source", ""))
    is_deleted = path.endswith(".zarr") and os.path.isabs(path) and not os.path.exists(path)
    if is_deleted and any(is_file_backed(dataset.variables[name]) for name in dataset.data_vars):
        raise InputError(f"{path} was deleted after it was opened. Open it again.")


def has_numbered_bands(raster: Spatial) -> bool:
    """Return whether `raster` still has a file's numbered bands, as rioxarray opens them."""
    if "band" in raster.dims or "band" in raster.coords:
        return True
    names = raster.data_vars if isinstance(raster, xr.Dataset) else ()
    return any(_NUMBERED_BAND_NAME.fullmatch(str(name)) for name in names)


def check_distinct_covariates(names: Iterable[str]) -> None:
    """Raise `InputError` if `names` has duplicates."""
    duplicates = find_duplicates(names)
    if duplicates:
        raise InputError(
            f"More than one layer is named {format_list(duplicates)}. Pass each layer once, or "
            "name the files: open_covariates({name: path, ...})."
        )


def choose_band_names(stem: str, descriptions: dict[int, str | None]) -> list[str]:
    """Name each band by its description if that is unique, or else by `stem` and its number.

    >>> choose_band_names("soil", {1: "pH", 2: "Layer_2", 3: "clay", 4: "clay"})
    ['pH', 'soil_2', 'soil_3', 'soil_4']
    >>> choose_band_names("soil", {1: ""})
    ['soil']
    """
    stripped = {number: (text or "").strip() for number, text in descriptions.items()}
    duplicates = find_duplicates(stripped.values())
    names = []
    for number, description in stripped.items():
        if description not in duplicates and not is_nameless(description):
            names.append(description)
        elif len(descriptions) == 1:
            names.append(stem)
        else:
            names.append(f"{stem}_{number}")
    return names


def get_natural_sort_key(name: str) -> str:
    """Return a key that sorts Band2 before Band10. A Zarr store lists its arrays in any order."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def is_nameless(name: Hashable) -> bool:
    """Return whether `name` is empty, or a default that software gives to an unnamed band."""
    return _DEFAULT_BAND_NAME.fullmatch(str(name)) is not None


def iterate_bands(
    raster: Spatial, name: str, variable: xr.Variable, dims: Iterable[str] = BAND_DIMS
) -> Iterator[Covariate]:
    """Yield a covariate for each index along the first of `dims` that `variable` has."""
    band_dim = next((dim for dim in dims if dim in variable.dims), None)
    band_count = variable.sizes[band_dim] if band_dim else 1
    labels = _get_band_labels(raster, name, band_dim, band_count)
    # Selecting bands does not subset the per-band attributes, so index those by band number.
    has_numbers = _are_band_numbers(labels)
    numbers = labels if has_numbers else list(range(1, band_count + 1))
    source_bands = _read_matching_source_bands(variable, numbers, has_numbers=has_numbers)

    spatial_dims = get_spatial_dims(raster)
    is_computed = _is_computed(raster, variable)
    is_unnamed = name in _DEFAULT_ARRAY_NAMES
    uses_long_name = is_unnamed or band_count > 1 or bool(_NUMBERED_BAND_NAME.fullmatch(name))
    covariates = {}
    descriptions: dict[int, str | None] = {}
    for index, (number, label) in enumerate(zip(numbers, labels, strict=True)):
        if source_bands is not None and number not in source_bands.data:
            continue  # An alpha band.
        attrs = _select_band_attributes(
            name, variable.attrs, number, None if has_numbers else band_count
        )
        covariate = Covariate(
            name=name,
            variable=variable,
            dims=spatial_dims,
            band={band_dim: index} if band_dim else {},
            attrs=attrs,
            is_computed=is_computed,
        )
        if source_bands is not None:
            covariate = _apply_source_metadata(covariate, source_bands, number, raster)
        covariates[number] = covariate
        if band_dim and isinstance(label, str):
            descriptions[number] = label
        else:
            descriptions[number] = attrs.get("long_name") if uses_long_name else None

    stem = DataSource(variable.encoding.get("source", "band")).stem if is_unnamed else name
    band_names = choose_band_names(stem, descriptions)
    for (number, covariate), band_name in zip(covariates.items(), band_names, strict=True):
        description = descriptions[number]
        # A text label is used verbatim, even if it resembles a default name.
        is_label = band_dim and isinstance(description, str) and description in labels
        yield replace(covariate, name=str(description) if is_label else band_name)


def _get_band_labels(
    raster: Spatial, name: str, band_dim: str | None, band_count: int
) -> list[Any]:
    """Return each band's coordinate value, the number in a name such as band_2, or None."""
    coordinate = band_dim or "band"
    if coordinate in raster.coords:
        return np.atleast_1d(raster[coordinate].values).tolist()[:band_count]
    match = _NUMBERED_BAND_NAME.fullmatch(name)
    return [int(match[1]) if match else None] * band_count


def _are_band_numbers(labels: list[Any]) -> bool:
    are_positive_integers = all(isinstance(label, int) and label > 0 for label in labels)
    return are_positive_integers and not find_duplicates(labels)


def _read_matching_source_bands(
    variable: xr.Variable, numbers: list[int], *, has_numbers: bool
) -> Bands | None:
    """Return the source file's bands, unless `variable` mixes files or its bands are unknown."""
    bands = read_source_bands(variable)
    if bands is None:
        return None
    is_match = max(numbers) <= bands.count if has_numbers else len(numbers) == bands.count
    return bands if is_match else None


def _select_band_attributes(
    name: str, variable_attrs: Attributes, number: int, unnumbered_count: int | None
) -> dict[Hashable, Any]:
    """Return `variable_attrs` with each per-band list reduced to the value of band `number`.

    `unnumbered_count` is the variable's band count if the bands' numbers in the file are unknown,
    and None otherwise.
    """
    attrs = dict(variable_attrs)
    for key in ("long_name", "units", *_PER_BAND_ENCODING):
        values = attrs.get(key)
        if not isinstance(values, tuple | list | np.ndarray):
            continue
        is_unknown_subset = unnumbered_count not in (None, len(values))
        if key in _PER_BAND_ENCODING and is_unknown_subset and len(set(values)) > 1:
            raise InputError(
                f"The bands of {name!r} differ in their {key}, and its band numbers were dropped. "
                "Select bands without drop=True, or open it with mask_and_scale=True."
            )
        del attrs[key]
        value = values[min(number, len(values)) - 1]
        if value is not None:
            attrs[_PER_BAND_ENCODING.get(key, key)] = value
    return attrs


def _apply_source_metadata(
    covariate: Covariate, bands: Bands, number: int, raster: Spatial
) -> Covariate:
    """Add the tags and the mask of band `number` that rioxarray did not read."""
    covariate = replace(covariate, attrs=get_band_attributes(bands, number, covariate.attrs))
    if not needs_source_mask(bands, number, covariate.variable):
        return covariate
    coordinates = {dim: raster[dim].values for dim in covariate.dims}
    variable = covariate.variable.isel(covariate.band)
    masked = apply_source_mask(bands, number, variable, coordinates)
    return replace(covariate, variable=masked, band={})


def _is_computed(raster: Spatial, variable: xr.Variable) -> bool:
    """Return whether `variable` has lost the `encoding` that its file or its CRS once gave it."""
    if has_file_encoding(variable):
        return False
    coordinates = raster.coords.variables
    if "AREA_OR_POINT" in variable.attrs or any(map(has_file_encoding, coordinates.values())):
        return True  # It derives from a file.
    return "spatial_ref" in coordinates and not variable.encoding
