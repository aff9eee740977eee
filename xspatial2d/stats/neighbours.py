"""The k nearest neighbours of each sample, independent of the order of the input rows.

Callers sort the rows with `compute_canonical_order`, and merge those that share a location. Ties
in distance are then broken by row index.
"""

import joblib
import numpy as np
import pyproj
from scipy.spatial import KDTree

from xspatial2d.arguments import parse_count
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option
from xspatial2d.geometry.distance import DistanceMetric
from xspatial2d.kernels.nearest import fill_neighbours

# Distances whose relative difference is at most this are tied.
_TIE_TOLERANCE = 1e-9
_QUERY_BATCH_SIZE = 2**15

# The variance of Moran's I divides by n − 3.
_MIN_POINTS = 4

# Longitudes are unwrapped only at a gap between samples that is wider than this, in degrees.
_MIN_LONGITUDE_GAP = 90


def unwrap_longitudes(x: Array, crs: pyproj.CRS | None) -> Array:
    """Return `x`, made continuous across the antimeridian if the samples straddle it."""
    if crs is None or not crs.is_geographic:
        return x
    longitudes = np.sort(x)
    gaps = np.diff(longitudes, append=longitudes[0] + 360)
    widest = gaps.argmax()
    # The last gap is the one that contains the discontinuity.
    if gaps[widest] > gaps[-1] and gaps[widest] > _MIN_LONGITUDE_GAP:
        return np.where(x <= longitudes[widest], x + 360, x)
    return x


def compute_canonical_order(x: Array, y: Array, *tie_breakers: Array) -> Array:
    """Return the indices that sort the rows by `x`, then `y`, then each of `tie_breakers`."""
    # Equivalent to one `lexsort` of all keys, but each pass sorts only the rows that still tie.
    order = np.argsort(x)
    _sort_tied_rows(order, sorted_keys=[x], next_keys=[y])
    _sort_tied_rows(order, sorted_keys=[x, y], next_keys=list(tie_breakers))
    return order


def number_locations(x: Array, y: Array) -> Array:
    """Return (row,) location indices 0, 1, ... for coordinates in canonical order."""
    starts_new_location = (np.diff(x) != 0) | (np.diff(y) != 0)
    return np.concatenate([[0], np.cumsum(starts_new_location)])


def average_by_location(locations: Array, values: Array) -> Array:
    """Return the (..., location) means of (..., row) `values`, by `number_locations` indices."""
    first_rows = np.flatnonzero(np.diff(locations, prepend=-1))
    # Averaging the offsets from a location's first row makes the mean of equal values exact.
    offsets = values - values[..., first_rows[locations]]
    mean_offsets = np.add.reduceat(offsets, first_rows, axis=-1) / np.bincount(locations)
    return values[..., first_rows] + mean_offsets


def find_nearest_neighbours(x: Array, y: Array, crs: pyproj.CRS | None, k: int) -> Array:
    """Return the (location, k) indices of each location's neighbours, nearest first.

    The locations must be distinct and in canonical order. None is a neighbour of itself.
    """
    k = parse_count("k", k, 1)
    min_count = max(k + 2, _MIN_POINTS)
    if len(x) < min_count:
        raise InputError(
            t"{len(x)} usable points are too few for {Option('k', k)} neighbours: at least "
            t"{min_count} are needed. Add points, or pass a smaller {Option('k')}."
        )
    tree = _build_tree(x, y, crs)
    neighbours = np.empty((len(x), k), np.int32)
    for start in range(0, tree.n, _QUERY_BATCH_SIZE):
        # In the tree's order, the points of a batch are close together.
        pending = tree.indices[start : start + _QUERY_BATCH_SIZE]
        # The point itself, its k neighbours, and one more to detect a tie for the last rank.
        candidate_count = k + 2
        while len(pending) > 0:
            ranks = np.arange(1, min(candidate_count, tree.n) + 1)
            distances, candidates = tree.query(
                tree.data[pending], ranks, workers=joblib.cpu_count()
            )
            has_unresolved_tie = fill_neighbours(
                pending, distances, candidates, _TIE_TOLERANCE, neighbours
            )
            pending = pending[has_unresolved_tie]
            candidate_count *= 2
    return neighbours


def _sort_tied_rows(order: Array, *, sorted_keys: list[Array], next_keys: list[Array]) -> None:
    """In place, sort by `next_keys` each run of `order` that is tied on all `sorted_keys`."""
    ties_with_next = np.all([np.diff(key[order]) == 0 for key in sorted_keys], axis=0)
    is_tied = np.append(ties_with_next, values=False) | np.insert(ties_with_next, 0, values=False)
    rows = order[is_tied]
    # `lexsort` takes its primary key last.
    keys = [key[rows] for key in reversed([*sorted_keys, *next_keys])]
    order[is_tied] = rows[np.lexsort(keys)]


def _build_tree(x: Array, y: Array, crs: pyproj.CRS | None) -> KDTree:
    """Index points on the unit sphere if `crs` is geographic, and otherwise on the plane."""
    is_spherical = crs is not None and crs.is_geographic
    metric = DistanceMetric(crs=crs, units="map", is_spherical=is_spherical, scale=1.0)
    coordinates = metric.embed_points(x, y)
    return KDTree(coordinates if is_spherical else coordinates[:, :2], balanced_tree=False)
