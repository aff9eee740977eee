"""Detection of class codes and angles in a layer whose kind is undeclared.

Interpolating or averaging either gives meaningless values. The tests compare adjacent cells in a
sample of the layer. They only decide whether to raise an error, and never set the kind.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list

_MAX_CELLS_PER_WINDOW = 2**16
_STRIP_HEIGHT = 4

# Up to this many distinct integers may be codes, whatever their spatial pattern.
_SMALL_CODE_COUNT = 16
# Beyond this many, patches may also be a continuous layer refined by nearest neighbour.
_LARGE_CODE_COUNT = 64
_MIN_CELLS_PER_CODE = 4
_MIN_EQUAL_PAIR_SHARE = 0.4
_MAX_UNIT_STEP_SHARE = 0.6
_MIN_RELATIVE_STEP = 0.6

_ANGLE_NAME = re.compile(r"aspect|azimuth|bearing|direction", re.IGNORECASE)
_MIN_WRAP_COUNT = 3
# The ratio is 1/6 for independent uniform angles, and higher for spatially correlated ones.
_MIN_WRAPS_PER_REVERSAL = 0.1


def check_continuous(name: str, windows: Sequence[Array]) -> None:
    """Raise `InputError` if two-dimensional windows of physical values suggest codes or angles."""
    windows = [strip for window in windows for strip in _subsample_strips(window)]
    cells = np.concatenate([window.ravel() for window in windows])
    values, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
    if len(values) < 2:
        return
    circular_hint = t"{Option('circular', name)} if they are angles"
    if _could_be_codes(windows, values, counts):
        evidence = f"only the integers {format_list(map(int, values), 5)}, which may be class codes"
        hint = t"{Option('categorical', name)} if they are classes"
        if _could_be_angles(name, windows, values):
            hint += t", {circular_hint}"
    elif _could_be_angles(name, windows, values):
        evidence = f"values from {values[0]:.4g} to {values[-1]:.4g}, which may be degrees"
        hint = circular_hint
    else:
        return
    raise InputError(
        t"Resampling {name!r} depends on its kind, which is undeclared: it has {evidence}. Pass "
        t"{hint}, or {Option('continuous', name)} to average them. In Python, these are "
        t"parameters of open_covariates and ds.s2d.declare."
    )


def _subsample_strips(window: Array) -> list[Array]:
    """Return evenly spaced strips of rows, which bound the cost and keep cells adjacent."""
    if window.size <= _MAX_CELLS_PER_WINDOW:
        return [window]
    stride = _STRIP_HEIGHT * math.ceil(window.size / _MAX_CELLS_PER_WINDOW)
    return [window[row : row + _STRIP_HEIGHT] for row in range(0, len(window), stride)]


def _could_be_codes(windows: Sequence[Array], values: Array, counts: Array) -> bool:
    """Codes are integers that are few, or form patches with no order across their boundaries."""
    if (values % 1).any() or counts.sum() < _MIN_CELLS_PER_CODE * len(values):
        return False
    if values.tolist() == [0, 1]:
        return False  # The mean of an indicator is a valid proportion.
    if len(values) <= _SMALL_CODE_COUNT:
        return True
    ranks = np.searchsorted(values, _collect_adjacent_pairs(windows))
    # A background value, such as zero tree cover, forms patches in continuous layers too.
    ranks = ranks[:, (ranks != counts.argmax()).all(axis=0)]
    steps = np.abs(ranks[0] - ranks[1])
    boundary_steps = steps[steps > 0]
    if boundary_steps.size == 0:
        return steps.size > 0
    if np.mean(steps == 0) < _MIN_EQUAL_PAIR_SHARE:
        return False
    if np.mean(boundary_steps == 1) > _MAX_UNIT_STEP_SHARE:
        return False
    if len(values) <= _LARGE_CODE_COUNT:
        return True
    # The mean absolute difference of two independent cells is about 1.13 standard deviations.
    return bool(boundary_steps.mean() > _MIN_RELATIVE_STEP * 1.13 * ranks.std())


def _could_be_angles(name: str, windows: Sequence[Array], values: Array) -> bool:
    """Angles span one period, and adjacent cells jump from one end of it to the other."""
    is_unsigned = values[0] >= -1 and values[-1] <= 360
    is_signed = values[0] >= -180 and values[-1] <= 180
    if not (is_unsigned or is_signed) or values[-1] - values[0] <= 180:
        return False
    if _ANGLE_NAME.search(name):
        return True
    pairs = _collect_adjacent_pairs(windows)
    # 0 and -1 mark flat cells in an aspect layer, and the background in many others.
    pairs = pairs[:, ~np.isin(pairs, (0, -1)).any(axis=0)]
    differences = np.abs(pairs[0] - pairs[1])
    wrap_count = np.count_nonzero(differences > 300)
    reversal_count = np.count_nonzero(np.abs(differences - 180) < 30)
    return bool(wrap_count >= max(_MIN_WRAP_COUNT, _MIN_WRAPS_PER_REVERSAL * reversal_count))


def _collect_adjacent_pairs(windows: Sequence[Array]) -> Array:
    """Return the values of valid cells that share an edge, with shape (2, pair)."""
    parts = [
        np.stack([cells[:-1].ravel(), cells[1:].ravel()])
        for window in windows
        for cells in (window, window.T)
    ]
    pairs = np.concatenate(parts, axis=1)
    return pairs[:, np.isfinite(pairs).all(axis=0)]
