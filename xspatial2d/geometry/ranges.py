"""Default searching ranges, from the cell size and the diameter of the samples.

The diameter is the greatest distance between two samples.
"""

import math

from xspatial2d.arrays import Array
from xspatial2d.errors import Option, warn
from xspatial2d.geometry.footprints import GridMetric

# The relative margin that keeps rounding error in the cell size from changing a choice.
_TOLERANCE = 1e-6

# Evenly spaced ranges: how many there are, and the leading digits of their step.
_RANGE_COUNTS = range(5, 11)
_STEP_MANTISSAS = (1, 2, 2.5, 5)

# The longest of them: its limit in cells, and its size as a fraction of the diameter.
_MAX_CELLS = 50
_MIN_FRACTION = 0.1
_TARGET_FRACTION = 0.15
_MAX_FRACTION = 0.2


def choose_doubling_ranges(grid_metric: GridMetric, x: Array, y: Array) -> tuple[float, ...]:
    """Return ranges that double from about two cells up to a quarter of the diameter."""
    # Rounding down, to two significant digits, limits the first range to the 3 × 3 neighbourhood.
    two_cells = 2 * max(grid_metric.get_cell_size()) * (1 + _TOLERANCE)
    precision = 10.0 ** (math.floor(math.log10(two_cells)) - 1)
    first_range = math.floor(two_cells / precision) * precision

    max_range = grid_metric.distance_metric.compute_diameter(x, y) / 4
    doubling_count = math.floor(math.log2(max(max_range / first_range, 1)))
    return tuple(_round_range(first_range * 2**power) for power in range(doubling_count + 1))


def choose_default_ranges(grid_metric: GridMetric, x: Array, y: Array) -> tuple[float, ...]:
    """Return five to ten multiples of a round step, which end at 10–20% of the diameter."""
    diameter = grid_metric.distance_metric.compute_diameter(x, y)
    cell_size = grid_metric.get_cell_size()
    range_cap = _MAX_CELLS * min(cell_size) * (1 + _TOLERANCE)
    step, count = _choose_step_and_count(
        min_step=max(cell_size) * (1 - _TOLERANCE),
        max_range=min(range_cap, _MAX_FRACTION * diameter),
        target_range=_TARGET_FRACTION * diameter,
    )
    longest_range = step * count
    if range_cap < _MAX_FRACTION * diameter and longest_range < _MIN_FRACTION * diameter:
        coarsen = Option("coarsen", 10, python="ds.s2d.coarsen(10)")
        warn(
            t"The default ranges stop at {longest_range:g} ({grid_metric.distance_metric.units}), "
            t"within the cap of {_MAX_CELLS} cells, though the samples span {diameter:.4g}. For "
            t"longer ranges pass {Option('b')}, or use larger cells: {coarsen}."
        )
    return tuple(_round_range(step * multiple) for multiple in range(1, count + 1))


def _choose_step_and_count(
    *, min_step: float, max_range: float, target_range: float
) -> tuple[float, int]:
    """Return the round step and the count whose product is nearest to `target_range`.

    The smaller count wins a tie. If every product exceeds `max_range`, return the smallest.
    """
    min_exponent = math.floor(math.log10(min_step))
    steps = [
        mantissa * 10.0**exponent
        for exponent in range(min_exponent, min_exponent + 3)
        for mantissa in _STEP_MANTISSAS
    ]
    candidates = [(step, count) for step in steps if step >= min_step for count in _RANGE_COUNTS]
    feasible = [(step, count) for step, count in candidates if step * count <= max_range]

    def rank_candidate(candidate: tuple[float, int]) -> tuple[float, int]:
        step, count = candidate
        return round(abs(step * count - target_range) / min_step, 6), count

    return min(feasible, key=rank_candidate, default=candidates[0])


def _round_range(value: float) -> float:
    """Remove floating-point noise, because a range is also a label."""
    return float(f"{value:.12g}")
