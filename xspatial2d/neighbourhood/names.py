"""Conversion between the labels of an array and the flat names of columns and bands."""

from collections.abc import Container, Hashable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from xspatial2d.arguments import find_duplicates
from xspatial2d.errors import InputError, format_list
from xspatial2d.neighbourhood.statistics import STATISTICS, format_number

# The dimensions whose labels become part of a name, in the order in which they do.
_LABEL_DIMS = ("covariate", "b", *(statistic.dim for statistic in STATISTICS.values()), "quantile")


def build_flat_names(array: xr.DataArray, dims: Sequence[Hashable]) -> list[str]:
    """Return a name for each combination of labels along `dims`, the last varying fastest."""
    scalar_labels: dict[Hashable, object] = {
        dim: array[dim].item()
        for dim in _LABEL_DIMS
        if dim in array.coords and dim not in array.dims
    }
    array_name = "value" if array.name is None else str(array.name)
    names = []
    for combination in product(*(array.get_index(dim).tolist() for dim in dims)):
        labels = scalar_labels | dict(zip(dims, combination, strict=True))
        names.append(_format_flat_name(array_name, labels))
    check_distinct_names(names)
    return names


def check_distinct_names(names: Sequence[str]) -> None:
    """Raise `InputError` if `names` has duplicates."""
    duplicates = find_duplicates(names)
    if duplicates:
        raise InputError(
            f"More than one variable would be named {format_list(duplicates)}. Rename the "
            "conflicting covariate: ds.rename(...)."
        )


def make_unique_name(name: str, suffix: str, reserved: Container[Hashable]) -> str:
    """Append `suffix` to `name` until it is not in `reserved`.

    >>> make_unique_name("x", "_column", {"x", "x_column"}), make_unique_name("z", "_column", {"x"})
    ('x_column_column', 'z')
    """
    while name in reserved:
        name += suffix
    return name


def parse_family(name: Hashable) -> tuple[str, ...] | None:
    """Return the covariate, and any sign or class, in a neighbourhood feature's `name`, or None.

    >>> parse_family("soil_b5_b3t0.5"), parse_family("V1_p_b20"), parse_family("Elevation")
    (('soil_b5',), ('V1', 'p'), None)
    """
    for statistic in STATISTICS.values():
        match = statistic.pattern.fullmatch(str(name))
        if match:
            return match.groups()
    return None


def to_frame(result: xr.DataArray | xr.Dataset) -> pd.DataFrame:
    """Return `result` with a column for each feature, and a row for each sample or cell."""
    if isinstance(result, xr.Dataset):
        return pd.concat([to_frame(array) for array in result.data_vars.values()], axis=1)
    column_dims = [dim for dim in _LABEL_DIMS if dim in result.dims]
    row_dims = [dim for dim in result.dims if dim not in column_dims]
    names = build_flat_names(result, column_dims)
    values = np.asarray(result.variable.transpose(*row_dims, *column_dims)).reshape(-1, len(names))
    return pd.DataFrame(values, index=_build_row_index(result, row_dims), columns=names)


def _build_row_index(array: xr.DataArray, dims: Sequence[Hashable]) -> pd.Index | None:
    indexes = [array.get_index(dim) for dim in dims]
    if len(indexes) > 1:
        return pd.MultiIndex.from_product(indexes)
    return indexes[0] if indexes else None


def _format_flat_name(array_name: str, labels: Mapping[Hashable, object]) -> str:
    """Return the name of the element that has `labels`, by dimension."""
    remaining: dict = dict(labels)
    name = str(remaining.pop("covariate", array_name))
    for statistic in STATISTICS.values():
        if statistic.dim in remaining and "b" in remaining:
            name = statistic.format_name(name, remaining.pop("b"), remaining.pop(statistic.dim))
    for dim, label in remaining.items():
        text = format_number(label) if isinstance(label, float) else str(label)
        name += _get_separator(array_name, dim) + text.removesuffix(" 00:00:00")
    return name


def _get_separator(array_name: str, dim: Hashable) -> str:
    """Return the text that precedes a label of `dim` in a flat name."""
    if dim in ("class", f"{array_name}_class"):
        return "="
    if dim == "quantile":
        return "_q"
    return f"_{dim}"
