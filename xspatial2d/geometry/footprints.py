"""Footprints: the cells whose centres are closer to a location than a range `b`.

The point driver and the grid driver both get their footprints here, so their results agree.

A footprint is run-length encoded around an anchor cell, as two arrays `starts` and `stops` of
shape (location, row offset). In each row it covers the column offsets `start <= offset < stop`.
The middle row offset is zero, and an empty run is (0, 0).

A meridional coordinate is a position along a column, signed so that it increases with the row
index. It is in radians on a sphere and in map units on a plane, as a `radius` is.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Message, Option
from xspatial2d.geometry.distance import DistanceMetric, convert_to_radians, get_distance_metric
from xspatial2d.geometry.grid import Grid, Positions

# The longest range at full resolution, in rows of cells.
MAX_ROWS = 2000

# A finite half-width, in radians, for a run that covers every longitude.
_UNBOUNDED_HALF_WIDTH = 1e15


@dataclass(frozen=True, eq=False, kw_only=True)
class GridMetric:
    """Distances between the cells of a grid.

    Attributes:
        grid: The cells.
        distance_metric: The metric for the grid's CRS.
        period: The number of columns after which the grid wraps around, or None if it does not.
        reference: The metric of a grid that this one continues, and with whose pyramid blocks
            its blocks must align.
    """

    grid: Grid
    distance_metric: DistanceMetric
    period: int | None
    reference: GridMetric | None = None

    @classmethod
    def from_grid(cls, grid: Grid, units: str | None) -> GridMetric:
        """Build the metric in `units`. With None, for reading cell values only, it needs no CRS."""
        metric = get_distance_metric(grid.crs, "map" if units is None else units, grid.bounds)
        period = None if units == "map" else grid.column_period
        return cls(grid=grid, distance_metric=metric, period=period)

    def get_cell_size(self) -> tuple[float, float]:
        """Return the height and width of a cell in the middle row, in the metric's units."""
        row = (len(self.grid.y) - 1) / 2
        start, centre, end = self._convert_to_meridional(np.array([row - 0.5, row, row + 0.5]))
        height = end - start
        width = self._column_step
        if self.distance_metric.is_spherical:
            width *= np.cos(centre)
        scale = self.distance_metric.scale
        return float(height * scale), float(width * scale)

    def check_range(self, b: float, *, coarse: bool = False) -> None:
        """Raise `InputError` if the range `b` spans more than `MAX_ROWS` rows.

        With `coarse`, the range is evaluated on a pyramid level, so it may also span as many rows
        as the grid's height plus its width.
        """
        cell_height, _ = self.get_cell_size()
        row_count = b / cell_height
        max_rows = max(MAX_ROWS, sum(self.grid.shape)) if coarse else MAX_ROWS
        if row_count <= max_rows * (1 + 1e-9):
            return
        units = self.distance_metric.units
        units_hint: Message = ""
        if units == "km":
            units_hint = t"If b is in metres, pass {Option('units', 'm')}. "
        option = Option("b", b, python=f"b={b:g}")
        factor = int(np.ceil(10 * row_count / MAX_ROWS))
        coarsen = Option("coarsen", factor, python=f"ds.s2d.coarsen({factor})")
        raise InputError(
            t"{option} ({units}) spans {row_count:,.0f} rows of cells, and the limit is "
            t"{max_rows:,}. {units_hint}For a range this long, use larger cells: {coarsen}."
        )

    def compute_centre_footprints(self, b: float, rows: range) -> tuple[Array, Array]:
        """Return `starts` and `stops` for a cell centre in each of `rows`."""
        anchor_rows = np.arange(rows.start, rows.stop)
        starts, stops = self._compute_runs(
            b, anchor_rows, self._row_coordinates[anchor_rows], np.zeros(len(anchor_rows))
        )
        starts = np.clip(starts, 1 - self._column_count, self._column_count)
        stops = np.clip(stops, 1 - self._column_count, self._column_count)
        return _finalise_runs(starts, stops, np.ones(len(anchor_rows), bool))

    def find_anchor_cells(self, positions: Positions) -> tuple[Array, Array]:
        """Return the row and column of each point's anchor: the grid's nearest cell."""
        rows = np.clip(positions.row, 0, len(self.grid.y) - 1)
        columns = np.clip(positions.column, 0, self._column_count - 1)
        return rows, columns

    def compute_point_footprints(self, b: float, positions: Positions) -> tuple[Array, Array]:
        """Return `starts` and `stops` for each of `positions`, relative to its anchor cell."""
        anchor_rows, anchor_columns = self.find_anchor_cells(positions)
        starts, stops = self._compute_runs(
            b, anchor_rows, self._convert_to_meridional(positions.y), positions.x - anchor_columns
        )
        if not self.period:
            min_offsets = -anchor_columns[:, None]
            max_offsets = len(self.grid.x) + min_offsets
            starts = np.clip(starts, min_offsets, max_offsets)
            stops = np.clip(stops, min_offsets, max_offsets)
        return _finalise_runs(starts, stops, self.grid.contains_positions(positions))

    def compute_halo(self, b: float, y: Array) -> tuple[int, int]:
        """Return how many rows and columns on each side of an anchor contain its footprint.

        The result holds for all points at the fractional row indices `y`.
        """
        meridional = self._convert_to_meridional(y)
        radius = b / self.distance_metric.scale
        anchor_rows = np.clip(np.round(y), 0, len(self.grid.y) - 1).astype(np.int64)
        max_row_offset = self._compute_max_row_offset(radius, anchor_rows, meridional)

        half_width = radius
        if self.distance_metric.is_spherical:
            half_width = _compute_max_longitude_offset(radius, np.abs(meridional).max())
        column_limit = self.period // 2 if self.period else len(self.grid.x)
        max_column_offset = int(min(half_width / self._column_step, column_limit))
        return max_row_offset + 1, max_column_offset + 1

    def _compute_runs(
        self, b: float, anchor_rows: Array, meridional: Array, x_offsets: Array
    ) -> tuple[Array, Array]:
        """Return `starts` and `stops` as floats, not yet clipped to the grid's columns.

        Args:
            b: The range, in the metric's units.
            anchor_rows: (location,) row of each anchor cell.
            meridional: (location,) meridional coordinate of each location.
            x_offsets: (location,) offset from the centre of the anchor cell, in columns.
        """
        # Shrinking the radius excludes a cell at exactly `b`, whatever the rounding error.
        tolerance = max(self.grid.x.tolerance, self.grid.y.tolerance)
        radius = b / self.distance_metric.scale * (1 - tolerance)
        max_row_offset = self._compute_max_row_offset(radius, anchor_rows, meridional)
        rows = anchor_rows[:, None] + np.arange(-max_row_offset, max_row_offset + 1)

        half_widths = self._compute_half_widths(radius, rows, meridional)
        half_widths /= self._column_step
        half_widths[(rows < 0) | (rows >= len(self.grid.y))] = 0
        starts = np.floor(x_offsets[:, None] - half_widths) + 1
        stops = np.ceil(x_offsets[:, None] + half_widths)
        if self.period:
            # A run that wraps onto itself must contain each column only once.
            exceeds_period = stops - starts > self.period
            starts[exceeds_period] = -(self.period // 2)
            stops[exceeds_period] = self.period - self.period // 2
        return starts, stops

    def _compute_half_widths(self, radius: float, rows: Array, meridional: Array) -> Array:
        """Return half the extent in x of a circle in each of `rows`, (location, row offset)."""
        row_distances = self._row_coordinates.take(rows, mode="clip") - meridional[:, None]
        if not self.distance_metric.is_spherical:
            return np.sqrt(np.maximum(radius**2 - row_distances**2, 0))

        # The haversine formula, with hav(θ) = sin²(θ / 2), solved for the difference in longitude:
        # hav(Δλ) = (hav(radius) − hav(Δφ)) / (cos φ₁ cos φ₂)
        haversines = np.sin(radius / 2) ** 2 - np.sin(row_distances / 2) ** 2
        if radius > np.pi:
            haversines[:] = np.inf
        haversines /= self._row_cosines.take(rows, mode="clip") * np.cos(meridional)[:, None]
        half_widths = 2 * np.arcsin(np.sqrt(np.clip(haversines, 0, 1)))
        return np.where(haversines > 1, _UNBOUNDED_HALF_WIDTH, half_widths)

    def _compute_max_row_offset(self, radius: float, anchor_rows: Array, meridional: Array) -> int:
        """Return the largest offset from an anchor to a row within `radius` of its location."""
        first_rows = np.searchsorted(self._row_coordinates, meridional - radius, "right")
        last_rows = np.searchsorted(self._row_coordinates, meridional + radius, "left") - 1
        return int(np.maximum(anchor_rows - first_rows, last_rows - anchor_rows).max(initial=0))

    def _convert_to_meridional(self, y: Array) -> Array:
        """Convert the fractional row indices `y` to meridional coordinates."""
        if not self.distance_metric.is_spherical:
            return y * abs(self.grid.y.step)
        eastings = np.full(len(y), self.grid.x.centres[0])
        northings = self.grid.y.get_coordinates(y)
        _, latitudes = convert_to_radians(self.grid.crs, eastings, northings)
        # The inverse projection is not finite beyond a pole.
        latitudes = np.where(np.isfinite(latitudes), latitudes, np.sign(northings) * np.pi / 2)
        return np.clip(latitudes, -np.pi / 2, np.pi / 2) * np.sign(self.grid.y.step)

    @property
    def _column_count(self) -> int:
        """The number of distinct columns: on a grid that wraps, those in 360°."""
        return self.period or len(self.grid.x)

    @cached_property
    def _row_coordinates(self) -> Array:
        """(row,) meridional coordinate of each row's cell centres."""
        return self._convert_to_meridional(np.arange(len(self.grid.y), dtype=np.float64))

    @cached_property
    def _row_cosines(self) -> Array:
        """(row,) cosine of each row's latitude."""
        return np.cos(self._row_coordinates)

    @cached_property
    def _column_step(self) -> float:
        """The width of a column: radians of longitude on a sphere, map units on a plane."""
        step = abs(self.grid.x.step)
        if self.distance_metric.is_spherical and self.grid.longitude_period:
            return step * (2 * np.pi / self.grid.longitude_period)
        return step


def _compute_max_longitude_offset(radius: float, latitude: float) -> float:
    """Return half the longitude extent of a circle at `latitude`: infinite if it covers a pole."""
    cos_latitude = np.cos(latitude)
    if np.sin(min(radius, np.pi / 2)) < cos_latitude:
        return np.arcsin(np.sin(radius) / cos_latitude)
    return np.inf


def _finalise_runs(starts: Array, stops: Array, is_inside: Array) -> tuple[Array, Array]:
    """Convert runs to int64, and set the empty ones to (0, 0).

    Each location that `is_inside` the grid also gets the cell that contains it, whatever the range.
    """
    is_empty = stops <= starts
    starts = starts.astype(np.int64)
    stops = stops.astype(np.int64)
    starts[is_empty] = 0
    stops[is_empty] = 0
    middle = starts.shape[1] // 2
    starts[is_inside, middle] = np.minimum(starts[is_inside, middle], 0)
    stops[is_inside, middle] = np.maximum(stops[is_inside, middle], 1)
    return starts, stops
