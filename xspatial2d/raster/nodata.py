"""Detection of sentinel values, such as -9999, that a file does not declare as nodata."""

import re
from dataclasses import dataclass, replace

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list

# All nines, all eights, or an integer type's limit. Matching digits also finds scaled sentinels.
_SENTINEL_DIGITS = re.compile(r"9{3,}|8{4,}|3276[78]|6553[45]|21474836?|2147484|42949673?")
_MIN_IMPLAUSIBLE_MAGNITUDE = 1e20
# Data products use only a few sentinels, at either end of their range.
_MAX_SENTINELS_PER_END = 4
# The factors by which a sentinel must exceed the other values. A skewed quantity can reach 999,
# so a positive sentinel needs the larger one.
_NEGATIVE_GAP_FACTOR = 2
_POSITIVE_GAP_FACTOR = 10


def find_sentinel_values(values: Array) -> list[float]:
    """Return the extremes of `values` that have a sentinel's digits and are far from the rest.

    >>> find_sentinel_values(np.array([5.5, -9999, 6, -999]))
    [-9999.0, -999.0]
    >>> find_sentinel_values(np.array([-9999, -9000, 40.0]))
    []
    """
    remaining = values[~np.isnan(values)]
    candidates = []
    for find_extreme in (np.min, np.max):
        for _ in range(_MAX_SENTINELS_PER_END):
            if not remaining.size:
                return []
            extreme = find_extreme(remaining)
            if not _is_sentinel_candidate(extreme):
                break
            candidates.append(float(str(extreme)))  # str gives a float32 its shortest decimal.
            remaining = remaining[remaining != extreme]
    if not candidates or not remaining.size:
        return []
    negative_limit = min(_NEGATIVE_GAP_FACTOR * remaining.min(), 0)
    positive_limit = _POSITIVE_GAP_FACTOR * np.abs(remaining).max()
    return [value for value in candidates if value < negative_limit or value > positive_limit]


@dataclass(frozen=True, kw_only=True)
class ValueRange:
    """The range of a covariate's known values.

    Calling it with more cells raises `InputError` if they contain undeclared sentinel values.
    """

    name: str
    low: float = np.nan
    high: float = np.nan

    def __call__(self, cells: Array) -> None:
        minimum = np.fmin.reduce(cells, axis=None, initial=np.nan)
        maximum = np.fmax.reduce(cells, axis=None, initial=np.nan)
        if not (_is_sentinel_candidate(minimum) or _is_sentinel_candidate(maximum)):
            return
        known_limits = np.array([self.low, self.high], cells.dtype)
        sentinels = find_sentinel_values(np.append(cells, known_limits))
        if not sentinels:
            return
        rounded = [_round_for_display(value) for value in sentinels]
        nodata = Option("nodata", {self.name: rounded[0] if len(rounded) == 1 else rounded})
        raise InputError(
            t"{self.name!r} contains {format_list(rounded)}, far from all its other values, like "
            t"an undeclared nodata value. Declare it when you open the layer: pass {nodata}."
        )

    def extend_range(self, cells: Array) -> ValueRange:
        """Check one-dimensional `cells` for sentinels, and return a range that includes them."""
        self(cells)
        low = np.fmin.reduce(cells, initial=self.low)
        high = np.fmax.reduce(cells, initial=self.high)
        return replace(self, low=float(low), high=float(high))


def _is_sentinel_candidate(value: np.floating) -> bool:
    if value == -99 or abs(value) >= np.float32(_MIN_IMPLAUSIBLE_MAGNITUDE):
        return True
    mantissa, _, _ = f"{abs(value):.6e}".partition("e")
    digits = mantissa.replace(".", "").rstrip("0")
    return bool(value < -9 or value > 999) and _SENTINEL_DIGITS.fullmatch(digits) is not None


def _round_for_display(value: float) -> float:
    """Round to 10 significant digits, and return an integer if that prints without ".0"."""
    text = f"{value:.10g}"
    return int(text) if text.removeprefix("-").isdigit() else float(text)
