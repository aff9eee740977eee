"""A regular grid of cells, in the orientation of its source."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyproj
from affine import Affine

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option
from xspatial2d.geometry.distance import Bounds, compute_longitude_period

# Tolerances, as fractions of a cell.
_MAX_ROUNDING_ERROR = 0.05  # of a stored cell centre
_ALIGNMENT_TOLERANCE = 1e-3  # between cell centres that count as equal
_MIN_TOLERANCE = 1e-9  # of floating-point arithmetic

# Cell indices are clipped to this magnitude, which is outside any raster and fits in int64.
_MAX_CELL_INDEX = 1e15


@dataclass(frozen=True, eq=False, kw_only=True)
class Axis:
    """The evenly spaced cell centres along one dimension.

    Attributes:
        centres: (cell,) coordinates as stored, converted to float64.
        step: The spacing, negative if the coordinates decrease.
        ulp: The unit in the last place of the largest coordinate, in its stored dtype.
    """

    centres: Array
    step: float
    ulp: float

    @classmethod
    def from_centres(cls, name: str, centres: Array, fallback_step: float | None = None) -> Axis:
        """Validate the `centres` of dimension `name`. A single cell needs `fallback_step`."""
        if len(centres) == 0 or centres.dtype.kind not in "iuf":
            raise InputError(
                f"The raster has no numeric cell centres along {name!r}. If it was sliced, put "
                "the slice's start and stop in the order of its coordinates."
            )
        magnitude = np.abs(centres).max()
        ulp = float(np.spacing(magnitude if centres.dtype.kind == "f" else float(magnitude)))
        centres = centres.astype(np.float64)
        if len(centres) == 1:
            if not fallback_step:
                raise InputError(
                    f"The raster has a single cell along {name!r}, so its cell size is unknown. "
                    "Use a larger raster, or record the size with ds.rio.write_transform(...)."
                )
            return cls(centres=centres, step=fallback_step, ulp=ulp)
        step = (centres[-1] - centres[0]) / (len(centres) - 1)
        axis = cls(centres=centres, step=step, ulp=ulp)
        axis._check_even_spacing(name)
        return axis

    def __len__(self) -> int:
        return len(self.centres)

    @property
    def edges(self) -> tuple[float, float]:
        """The lowest and the highest coordinate that the cells cover."""
        low, high = sorted(self.get_coordinates(np.array([-0.5, len(self) - 0.5])))
        return float(low), float(high)

    @property
    def tolerance(self) -> float:
        """The relative error in `step` that the precision of the stored dtype allows."""
        return max(_MIN_TOLERANCE, self.ulp / abs(self.step) / max(len(self) - 1, 1))

    def get_coordinates(self, index: Array | float) -> Array:
        """Return the coordinates at fractional indices. Integer indices are cell centres."""
        return self.centres[0] + self.step * np.asarray(index)

    def get_fractional_indices(self, coordinates: Array) -> Array:
        """Invert `get_coordinates`. Within rounding error, snap to a cell's centre or edge."""
        indices = (coordinates - self.centres[0]) / self.step
        magnitude = np.abs(self.centres[[0, -1]]).max()
        tolerance = max(_MIN_TOLERANCE, 4 * np.spacing(magnitude) / abs(self.step))

        half_integers = np.round(2 * indices) / 2
        snapped = np.where(np.abs(indices - half_integers) <= tolerance, half_integers, indices)

        # Stored centres may be rounded, so a point on one need not have an integer index.
        nearest = np.clip(np.nan_to_num(np.round(indices)), 0, len(self) - 1).astype(np.int64)
        is_on_centre = np.abs(coordinates - self.centres[nearest]) <= tolerance * abs(self.step)
        return np.where(is_on_centre, nearest, snapped)

    def orient_like(self, sign: float) -> Axis:
        """Return the same cells, reversed if necessary so that `step` has the sign of `sign`."""
        if self.step * sign > 0:
            return self
        return Axis(centres=self.centres[::-1], step=-self.step, ulp=self.ulp)

    def has_same_centres(self, other: Axis) -> bool:
        """Return whether the two axes differ by rounding error at most."""
        tolerance = max(_ALIGNMENT_TOLERANCE * abs(self.step), self.ulp, other.ulp)
        return len(self) == len(other) and np.abs(self.centres - other.centres).max() <= tolerance

    def _check_even_spacing(self, name: str) -> None:
        max_error = np.abs(self.centres - self.get_coordinates(np.arange(len(self)))).max()
        if self.step != 0 and max_error <= max(_MAX_ROUNDING_ERROR * abs(self.step), self.ulp):
            return
        steps = np.diff(self.centres)
        median_step = np.median(steps)
        index = np.argmax(np.abs(steps - median_step))
        like = Option("like", python="open_covariates(..., like=)")
        raise InputError(
            t"The raster's {name!r} coordinates are not evenly spaced: the step after "
            t"{self.centres[index]:.10g} is {steps[index]:.6g}, but the median step is "
            t"{median_step:.6g}. Sort them with ds.sortby(...), restore missing rows with "
            t"ds.reindex(...), or align layers with {like}."
        )


class Positions(NamedTuple):
    """Points in a grid's index space. Each array has shape (point,).

    Attributes:
        y: Fractional row indices.
        x: Fractional column indices.
        row: The rows of the cells that contain the points. They may lie outside the grid.
        column: The columns of those cells.
    """

    y: Array
    x: Array
    row: Array
    column: Array

    def select_rows(self, selection: Array | slice) -> Positions:
        """Return the points that a mask, an index array or a slice selects."""
        return Positions(*(values[selection] for values in self))


@dataclass(frozen=True, eq=False, kw_only=True)
class Grid:
    """Two axes in a CRS.

    `stored_transform` is the transform in the source's metadata, which may be stale.
    """

    y: Axis
    x: Axis
    crs: pyproj.CRS | None
    stored_transform: Affine | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y), len(self.x)

    @property
    def bounds(self) -> Bounds:
        west, east = self.x.edges
        south, north = self.y.edges
        return west, south, east, north

    @cached_property
    def transform(self) -> Affine:
        """The affine transform from (column, row) to (x, y).

        It is the stored transform if that reproduces the cell centres exactly, so that an output
        aligns with its inputs.
        """
        stored = self.stored_transform
        if stored is not None:
            y, x = compute_cell_centres(stored, self.shape)
            if np.array_equal(y, self.y.centres) and np.array_equal(x, self.x.centres):
                return Affine(stored.a, 0, stored.c, 0, stored.e, stored.f)
        origin_x = float(self.x.get_coordinates(-0.5))
        origin_y = float(self.y.get_coordinates(-0.5))
        return Affine(float(self.x.step), 0, origin_x, 0, float(self.y.step), origin_y)

    @cached_property
    def longitude_period(self) -> float | None:
        """The length in x of 360° of longitude, or None unless it is the same in every row."""
        return compute_longitude_period(self.crs)

    @cached_property
    def column_period(self) -> int | None:
        """The number of columns in 360° of longitude, or None if the grid does not wrap.

        It wraps if that number is an integer and the grid spans more than 180°, so that its east
        and west edges can be near each other.
        """
        if self.longitude_period is None:
            return None
        period = self.longitude_period / abs(self.x.step)
        is_integer = abs(period - round(period)) <= 2 * _MAX_ROUNDING_ERROR
        return round(period) if is_integer and len(self.x) > period / 2 else None

    def orient_north_up(self) -> Grid:
        """Return the same cells with decreasing y and increasing x."""
        return Grid(
            y=self.y.orient_like(-1),
            x=self.x.orient_like(1),
            crs=self.crs,
            stored_transform=self.stored_transform,
        )

    def locate_points(self, x: Array, y: Array) -> Positions:
        """Return the positions of points in the grid's CRS.

        A point on an edge belongs to the cell to its east or south. A point with invalid
        coordinates has NaN fractional indices, and a cell far outside the grid.
        """
        is_invalid = self._find_invalid_points(x, y)
        x = np.where(is_invalid, np.nan, x)
        y = np.where(is_invalid, np.nan, y)
        if self.longitude_period is not None:
            # Shift by multiples of 360° to within 180° of the grid's central meridian.
            period_count = np.floor((x - np.mean(self.x.edges)) / self.longitude_period + 0.5)
            x = x - self.longitude_period * period_count

        y_indices = self.y.get_fractional_indices(y)
        x_indices = self.x.get_fractional_indices(x)
        rows = _round_to_cells(y_indices, round_half_up=self.y.step < 0)
        columns = _round_to_cells(x_indices, round_half_up=self.x.step > 0)
        if self.column_period:
            shifts = np.where(is_invalid, 0, columns // self.column_period * self.column_period)
            x_indices = x_indices - shifts
            columns = columns - shifts
        return Positions(y=y_indices, x=x_indices, row=rows, column=columns)

    def get_cell_positions(self, rows: Array, columns: Array) -> Positions:
        """Return the positions of the centres of the cells at `rows` and `columns`."""
        return Positions(
            y=rows.astype(np.float64), x=columns.astype(np.float64), row=rows, column=columns
        )

    def contains_positions(self, positions: Positions) -> Array:
        """Return a (point,) mask of the `positions` that lie in a cell of the grid."""
        has_valid_row = (positions.row >= 0) & (positions.row < len(self.y))
        has_valid_column = (positions.column >= 0) & (positions.column < len(self.x))
        return has_valid_row & has_valid_column

    def _find_invalid_points(self, x: Array, y: Array) -> Array:
        """Flag the points that are not finite, or exceed ±90° latitude or ±720° longitude."""
        is_invalid = ~(np.isfinite(x) & np.isfinite(y))
        if self.crs is not None and self.crs.is_geographic and self.longitude_period is not None:
            is_invalid |= np.abs(y) > self.longitude_period / 4
            is_invalid |= np.abs(x) > 2 * self.longitude_period
        return is_invalid


def compute_cell_centres(transform: Affine, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Return the y and the x of the cell centres of an unrotated raster of `shape`."""
    height, width = shape
    # This order of operations makes the result bit-identical to rioxarray's.
    y = np.arange(height) * transform.e + (transform.e / 2 + transform.f)
    x = np.arange(width) * transform.a + (transform.a / 2 + transform.c)
    return y, x


def is_rotated(transform: Affine, shape: tuple[int, ...]) -> bool:
    """Return whether rotation displaces any cell of a raster by a thousandth of its size."""
    x_displacement = abs(transform.b * shape[0])
    y_displacement = abs(transform.d * shape[1])
    x_tolerance = _ALIGNMENT_TOLERANCE * abs(transform.a)
    y_tolerance = _ALIGNMENT_TOLERANCE * abs(transform.e)
    return bool(x_displacement >= x_tolerance or y_displacement >= y_tolerance)


def _round_to_cells(indices: Array, *, round_half_up: bool) -> Array:
    """Round fractional `indices` to int64 cell indices. NaN becomes a large negative index."""
    cells = np.floor(indices + 0.5) if round_half_up else np.ceil(indices - 0.5)
    cells = np.nan_to_num(cells, nan=-_MAX_CELL_INDEX)
    return np.clip(cells, -_MAX_CELL_INDEX, _MAX_CELL_INDEX).astype(np.int64)
