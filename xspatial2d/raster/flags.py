"""CF's `flag_values`, which lists either class codes or a continuous layer's sentinel values."""

import re
from dataclasses import dataclass

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list
from xspatial2d.raster.encoding import get_finite_numbers

# A layer with more unlisted values than this is continuous: a legend would not omit so many.
_MAX_UNLISTED_CLASS_COUNT = 20
# Data products put their sentinel values at or below zero, or above any percentage.
_MAX_PERCENTAGE = 100
_CODE_RTOL = 1e-6


def parse_flag_values(attribute: object) -> tuple[float, ...]:
    """Return the numbers in a `flag_values` attribute, which GDAL stores as text.

    >>> parse_flag_values("{-1,2.5}"), parse_flag_values([1, 2]), parse_flag_values(None)
    ((-1.0, 2.5), (1.0, 2.0), ())
    """
    if isinstance(attribute, str):
        attribute = [float(code) for code in re.findall(r"-?\d+\.?\d*", attribute)]
    return get_finite_numbers(attribute)


def is_sentinel_range(stored_codes: tuple[float, ...]) -> bool:
    """Return whether all of `stored_codes` lie where data products put sentinel values."""
    return not any(0 < code <= _MAX_PERCENTAGE for code in stored_codes)


def are_sentinel_values(
    stored_codes: tuple[float, ...], codes: tuple[float, ...], cells: Array
) -> bool:
    """Return whether a layer's flags mark missing cells, rather than list its classes.

    Args:
        stored_codes: The flags as the file stores them.
        codes: The same flags as physical values.
        cells: A subsample of the layer's physical values.
    """
    unlisted = _find_unlisted_values(cells, codes)
    max_unlisted_count = _MAX_UNLISTED_CLASS_COUNT
    if is_sentinel_range(stored_codes):
        upper_codes = [code for code, stored in zip(codes, stored_codes, strict=True) if stored > 0]
        if (unlisted < min(upper_codes, default=np.inf)).all():
            max_unlisted_count = len(codes)
    elif ((unlisted > min(codes)) & (unlisted < max(codes))).all():
        return False  # Averaged classes lie between their codes, and are still not continuous.
    return bool((unlisted % 1).any()) or len(unlisted) > max_unlisted_count


@dataclass(frozen=True, kw_only=True)
class ClassCodeValidator:
    """A callable that raises `InputError` unless the cells of layer `name` are class codes.

    Up to `max_unlisted_count` distinct integers may occur in addition to `listed_codes`.
    """

    name: str
    listed_codes: tuple[float, ...]
    max_unlisted_count: float

    def __call__(self, cells: Array) -> None:
        if np.isinf(self.max_unlisted_count):
            cells = cells[np.floor(cells) < cells]  # Only fractions can fail, so sort only those.
        unlisted = _find_unlisted_values(cells, self.listed_codes)
        fractions = unlisted[unlisted % 1 != 0]
        if fractions.size:
            coarsen = Option("coarsen", 10, python="ds.s2d.coarsen(10)")
            raise InputError(
                t"{self.name!r} is categorical, but contains {format_list(fractions, 3)}, which "
                t"are not class codes. For larger cells that keep their classes, use {coarsen} on "
                t"the original. If it is continuous, pass {Option('continuous', self.name)}."
            )
        if len(unlisted) > self.max_unlisted_count:
            raise InputError(
                t"{self.name!r} contains {format_list(unlisted, 5)}, which its flag_values do not "
                t"list. Declare its kind: pass {Option('categorical', self.name)} or "
                t"{Option('continuous', self.name)}."
            )


def _find_unlisted_values(cells: Array, codes: tuple[float, ...]) -> Array:
    distinct = np.unique(cells[~np.isnan(cells)])
    is_match = np.isclose(distinct[:, None], np.array(codes), rtol=_CODE_RTOL, atol=0)
    return distinct[~is_match.any(axis=1)]
