"""Longitudes and latitudes in degrees, minutes and seconds, or with a hemisphere for a sign.

The parts may be in one cell, as in 34°30' S, in separate columns, or in the header.
"""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, format_list
from xspatial2d.samples.column_types import convert_to_text, drop_markers
from xspatial2d.samples.columns import normalise_header, parse_numeric_column


class Hemispheres(NamedTuple):
    """The names of the two hemispheres of an axis, in lower case."""

    positive: str
    negative: str


EAST_WEST = Hemispheres("east", "west")
NORTH_SOUTH = Hemispheres("north", "south")
# Patterns for normalised headers.
LONGITUDE_NAMES = "lon|long|lng|longitude"
LATITUDE_NAMES = "lat|latitude"

_NUMBER = r"(\d+(?:[.,]\d+)?)"
# The groups are a prefix, a sign, degrees, minutes, seconds and a suffix.
_ANGLE = re.compile(
    rf"([a-z]*)\s*([+\-−]?)\s*{_NUMBER}(?:(?:[°º˚d:\s]+|-(?=\d))(?:{_NUMBER}"
    rf"(?:(?:['′’m:\s]+|-(?=\d))(?:{_NUMBER}[\"″”'′’]*)?)?)?)?\s*([a-z]*)"
)
# The header suffixes of minutes and of seconds, with the number of each in a degree.
_SUBDIVISIONS = {"m|min(ute)?s?": 60, "s|sec(ond)?s?": 3600}


def parse_angle_column(
    table: pd.DataFrame, name: Hashable, hemispheres: Hemispheres
) -> tuple[Array, bool]:
    """Return the numbers in column `name`, and whether any is in a notation such as 34°30' S."""
    column = table[name]
    if column.ndim > 1 or pd.api.types.is_numeric_dtype(column):
        return parse_numeric_column(table, name), False
    is_text = pd.to_numeric(column, errors="coerce").isna() & column.notna()
    cells = column.tolist()
    has_angle_notation = False
    for index in np.flatnonzero(is_text):
        degrees = _parse_angle(str(cells[index]), hemispheres)
        if degrees is not None:
            cells[index] = degrees
            has_angle_notation = True
    converted = pd.Series(cells, table.index, object).to_frame(name)
    hint = f"Write each as a number, or as in 34°30'00\" {hemispheres.negative[0].upper()}"
    return parse_numeric_column(converted, name, hint=hint), has_angle_notation


def combine_angle_columns(
    table: pd.DataFrame, names: tuple[Hashable, Hashable], longitudes: Array, latitudes: Array
) -> tuple[Array, Array]:
    """Apply the minutes, seconds and hemispheres that `table` stores outside the columns `names`.

    Returns:
        The signed longitudes and latitudes, in decimal degrees.
    """
    axes = (EAST_WEST, NORTH_SOUTH)
    adjacent_columns = [
        _find_adjacent_initials(table, name, hemispheres)
        for name, hemispheres in zip(names, axes, strict=True)
    ]
    both_have_adjacent = all(column is not None for column in adjacent_columns)
    signed = []
    for name, hemispheres, degrees, adjacent in zip(
        names, axes, (longitudes, latitudes), adjacent_columns, strict=True
    ):
        # N and S may also be the aspect of a slope, so the letters alone do not suffice.
        initials = _find_named_initials(table, hemispheres)
        if initials is None and adjacent is not None:
            has_direction_name = re.match("dir|ref|unnamed", normalise_header(adjacent.name))
            if both_have_adjacent or has_direction_name:
                initials = adjacent
        values = pd.Series(_add_minutes_and_seconds(table, name, degrees), table.index, name=name)
        signed.append(_apply_hemispheres(values, initials, hemispheres))
    return signed[0], signed[1]


def _parse_angle(text: str, hemispheres: Hemispheres) -> float | None:
    """Return `text` in decimal degrees, or None if it is not a valid angle on this axis.

    >>> [_parse_angle(text, NORTH_SOUTH) for text in ("34°30'S", "N 1d30m0s", "-2:15", "34 E")]
    [-34.5, 1.5, -2.25, None]
    """
    # After minutes marked with "m", an "s" means seconds and not south.
    text = re.sub(r"(\dm\s*[\d.,]+)s", r"\1″", text)
    match = _ANGLE.fullmatch(text.strip().lower())
    if not match:
        return None
    prefix, sign, *fields, suffix = match.groups()
    parts = [float(field.replace(",", ".")) for field in fields if field]
    is_in_range = parts[0] <= 360 and max(parts[1:], default=0) <= 60
    if not is_in_range or not all(part.is_integer() for part in parts[:-1]):
        return None

    word = prefix + suffix
    hemisphere = next((name for name in hemispheres if word in (name, name[0])), None)
    has_minus = sign in ("-", "−")
    if (word and hemisphere is None) or (has_minus and hemisphere == hemispheres.positive):
        return None
    degrees = sum(part / 60**power for power, part in enumerate(parts))
    return -degrees if has_minus or hemisphere == hemispheres.negative else degrees


def _add_minutes_and_seconds(table: pd.DataFrame, name: Hashable, degrees: Array) -> Array:
    """Add columns such as lat_min and lat_sec to `degrees`, if those are all integers."""
    if np.nansum(degrees % 1) > 0:
        return degrees
    stem = re.sub("(deg(rees?)?|d)$", "", normalise_header(name))
    magnitudes = np.abs(degrees)
    for suffix, count_per_degree in _SUBDIVISIONS.items():
        for other_name in table.columns:
            # Unlike `normalise_header`, this keeps a bracketed unit, as in "Lat (min)".
            header = re.sub(r"[\W_]", "", str(other_name).lower())
            if other_name != name and re.fullmatch(f"{re.escape(stem)}({suffix})", header):
                magnitudes = magnitudes + parse_numeric_column(table, other_name) / count_per_degree
    return np.copysign(magnitudes, degrees)


def _parse_initials(column: pd.Series, hemispheres: Hemispheres) -> pd.Series | None:
    """Return the lower-case initial in each row, or None unless all values are `hemispheres`."""
    if pd.api.types.is_numeric_dtype(column):
        return None
    words = drop_markers(convert_to_text(column)).str.lower()
    valid_words = [*hemispheres, *(name[0] for name in hemispheres)]
    if words.notna().any() and words.dropna().isin(valid_words).all():
        return words.str[0]
    return None


def _find_adjacent_initials(
    table: pd.DataFrame, name: Hashable, hemispheres: Hemispheres
) -> pd.Series | None:
    """Return the initials in a hemisphere column directly after or before column `name`."""
    column_index = list(table.columns).index(name)
    for index in (column_index + 1, column_index - 1):
        if 0 <= index < table.shape[1]:
            initials = _parse_initials(table.iloc[:, index], hemispheres)
            if initials is not None:
                return initials
    return None


def _find_named_initials(table: pd.DataFrame, hemispheres: Hemispheres) -> pd.Series | None:
    """Return the initials in the first hemisphere column with a name such as "N/S" or "lat_ref"."""
    letters = hemispheres.positive[0] + hemispheres.negative[0]
    pattern = f"hemi|^{letters}$|^{letters[::-1]}$|^({LONGITUDE_NAMES}|{LATITUDE_NAMES})"
    for name, column in table.items():
        if re.search(pattern, normalise_header(name)):
            initials = _parse_initials(column, hemispheres)
            if initials is not None:
                return initials
    return None


def _is_negative_header(header: str, hemispheres: Hemispheres) -> bool:
    """Return whether `header` declares the negative hemisphere, as "Long (W)" does.

    "Lon (E/W)" and "Lon (W negative)" only mention it, and in "Lat d m s" the s means seconds.
    """
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", header).lower())
    mentioned = [name for name in hemispheres if name in words or name[0] in words]
    describes_sign = re.search(r"(?i)neg|minus|\W-", header)
    return mentioned == [hemispheres.negative] and "m" not in words and not describes_sign


def _apply_hemispheres(
    column: pd.Series, initials: pd.Series | None, hemispheres: Hemispheres
) -> Array:
    """Return the degrees in `column`, signed by `initials` or else by the column's header."""
    degrees = column.to_numpy(copy=True)
    if initials is not None:
        is_negative = initials.isin([hemispheres.negative[0]]).to_numpy()
        is_conflict = initials.isin([hemispheres.positive[0]]).to_numpy() & (degrees < 0)
    elif _is_negative_header(str(column.name), hemispheres):
        is_negative = np.ones(len(degrees), bool)
        is_conflict = (degrees < 0) & (degrees > 0).any()
    else:
        return degrees
    if is_conflict.any():
        raise InputError(
            f"Column {column.name!r} is negative in rows "
            f"{format_list(column.index[is_conflict], 5)}, which its hemisphere contradicts. Use "
            "either signs or hemispheres."
        )
    return np.where(is_negative, -np.abs(degrees), degrees)
