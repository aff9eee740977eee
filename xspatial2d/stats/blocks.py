"""Square spatial blocks of samples, and cross-validation folds that consist of blocks."""

from collections.abc import Iterator
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from sklearn.model_selection import BaseCrossValidator

from xspatial2d.arguments import parse_count, parse_positive
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, TooFewBlocksError, format_list
from xspatial2d.geometry.distance import DistanceMetric, PlaneProjection, get_distance_metric
from xspatial2d.samples.table import compute_centroids, parse_sample_frame

# The row indices of the training samples and of the test samples.
type Split = tuple[Array, Array]

# The fraction of a block within which a sample counts as lying on the block's edge.
_EDGE_TOLERANCE = 1e-9
_MIN_TRAINING_SAMPLES = 2


class SampleGeometry:
    """The locations of the samples, with the operations that partition them spatially.

    Attributes:
        distance_metric: The metric, whose units apply to every length here.
        coordinates: (sample, 3) embedded coordinates, from `DistanceMetric.embed_points`.
        plane_coordinates: (sample, 2) coordinates on a plane centred on the samples.
        diameter: The greatest distance between two samples.
        default_block_size: The larger of the longest searching range and a tenth of `diameter`.
    """

    def __init__(
        self, distance_metric: DistanceMetric, x: Array, y: Array, longest_range: float = 0
    ) -> None:
        self.distance_metric = distance_metric
        self.coordinates = distance_metric.embed_points(x, y)
        self.plane_coordinates = self.build_plane_projection()(self.coordinates)
        self.diameter = distance_metric.compute_diameter(x, y)
        # Smaller blocks would behave like random folds.
        self.default_block_size = max(longest_range, self.diameter / 10) or 1.0

    def build_plane_projection(self) -> PlaneProjection:
        """Return a picklable function from any embedded (n, 3) coordinates to the samples' plane.

        It maps `coordinates` to exactly `plane_coordinates`.
        """
        return self.distance_metric.build_plane_projection(self.coordinates)

    @cached_property
    def location_ids(self) -> Array:
        """(sample,) index of the first sample that has the same coordinates."""
        _, first_indices, inverse = np.unique(
            self.coordinates, return_index=True, return_inverse=True, axis=0
        )
        return first_indices[inverse.ravel()]

    def resolve_block_size(self, block_size: float | None) -> float:
        """Return the validated `block_size`, or the default for None."""
        if block_size is None:
            return self.default_block_size
        return parse_positive("block_size", block_size)

    def assign_blocks(self, block_size: float | None) -> Array:
        """Return (sample,) labels 0, 1, ... of square blocks anchored at the minimum x and y."""
        offsets = self.plane_coordinates - self.plane_coordinates.min(axis=0)
        columns, rows = np.floor(offsets / self.resolve_block_size(block_size) + _EDGE_TOLERANCE).T
        # Complex keys sort like (column, row) pairs, and much faster than with `axis=0`.
        _, blocks = np.unique(columns + 1j * rows, return_inverse=True)
        return blocks

    def assign_spatial_folds(
        self, block_size: float | None, n_splits: int, random_state: int | None
    ) -> Array:
        """Return (sample,) labels of `n_splits` folds, which keep each block together."""
        blocks = self.assign_blocks(block_size)
        n_splits = parse_count("n_splits", n_splits, 2)
        block_count = blocks.max() + 1
        if block_count < n_splits:
            raise TooFewBlocksError(
                t"Blocks of {self.resolve_block_size(block_size):.4g} "
                t"({self.distance_metric.units}) divide the samples into only {block_count}, too "
                t"few for {n_splits} folds. Pass a smaller {Option('block_size')} or "
                t"{Option('n_splits')}."
            )
        return assign_folds(blocks, n_splits, random_state)

    def compute_nearest_distances(self, targets: Array, sources: Array) -> Array:
        """Return the distance from each of the rows `targets` to the nearest of `sources`."""
        chord_lengths, _ = KDTree(self.coordinates[sources]).query(self.coordinates[targets])
        return self.distance_metric.convert_chord_lengths(chord_lengths)

    def apply_buffer(self, splits: list[Split], buffer: float) -> list[Split]:
        """Return `splits` without the training samples closer than `buffer` to a test sample."""
        if buffer == 0:
            return splits
        buffer = parse_positive("buffer", buffer)
        buffered_splits = [
            (train[self.compute_nearest_distances(train, test) >= buffer], test)
            for train, test in splits
        ]
        if min(len(train) for train, _ in buffered_splits) < _MIN_TRAINING_SAMPLES:
            option = Option("buffer", buffer, python=f"buffer={buffer:g}")
            raise InputError(
                t"{option} ({self.distance_metric.units}) leaves a fold with no samples to train "
                t"on. Use a smaller buffer, or larger blocks."
            )
        return buffered_splits


def assign_folds(blocks: Array, n_splits: int, random_state: int | None) -> Array:
    """Return (sample,) labels of `n_splits` folds of similar size, from (sample,) block labels.

    Blocks are assigned in descending order of size, each to the fold that is then smallest.
    Blocks of equal size are ordered at random.
    """
    _, block_indices, block_sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    shuffled_blocks = np.random.default_rng(random_state).permutation(len(block_sizes))
    ordered_blocks = shuffled_blocks[np.argsort(-block_sizes[shuffled_blocks], kind="stable")]

    block_folds = np.empty(len(block_sizes), np.int64)
    fold_sizes = np.zeros(n_splits, np.int64)
    for block in ordered_blocks:
        fold = fold_sizes.argmin()
        block_folds[block] = fold
        fold_sizes[fold] += block_sizes[block]
    return block_folds[block_indices]


def build_splits(folds: Array) -> list[Split]:
    """Return a split for each distinct label in (sample,) `folds`, which tests on that fold."""
    return [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)
    ]


class SpatialBlockKFold(BaseCrossValidator):
    """A scikit-learn splitter whose folds consist of square spatial blocks.

    Args:
        points: The samples, in the order of the rows to split.
        block_size: The side of a block. By default, a tenth of the greatest distance between
            two samples.
        n_splits: The number of folds. Blocks are assigned so that the folds have similar sizes.
        units: The unit of `block_size` and `buffer`: "km", "m" or "map".
        buffer: Training samples closer than this to a test sample are dropped.
        random_state: Seeds the order in which blocks of equal size are assigned.

    Attributes:
        blocks (ndarray): Each sample's block, which `StabilitySelector.fit` accepts as `groups`.
        folds (ndarray): Each sample's fold.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> len(list(s2d.SpatialBlockKFold(points, 2).split()))
    5
    """

    def __init__(
        self,
        points: pd.DataFrame | gpd.GeoSeries,
        block_size: float | None = None,
        n_splits: int = 5,
        units: str = "km",
        *,
        buffer: float = 0,
        random_state: int | None = 0,
    ) -> None:
        geometry = _build_sample_geometry(points, units)
        self.block_size = geometry.resolve_block_size(block_size)
        self.n_splits = n_splits
        self.units = units
        self.buffer = buffer
        self.random_state = random_state
        self.blocks = geometry.assign_blocks(block_size)
        self.folds = geometry.assign_spatial_folds(block_size, n_splits, random_state)
        self._splits = geometry.apply_buffer(build_splits(self.folds), buffer)

    def split(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Iterator[Split]:
        """Yield the indices of the training rows and the test rows of each fold."""
        if X is not None and np.shape(X)[0] != len(self.folds):
            raise InputError(
                f"The splitter was built for {len(self.folds)} points, but X has "
                f"{np.shape(X)[0]} rows. Build it from the same rows."
            )
        return iter(self._splits)

    def get_n_splits(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> int:
        """Return the number of folds. The arguments are ignored."""
        return self.n_splits

    def __repr__(self) -> str:
        return (
            f"SpatialBlockKFold({len(self.folds)} points, block_size={self.block_size:.4g}, "
            f"n_splits={self.n_splits}, units={self.units!r}, buffer={self.buffer:g})"
        )


def _build_sample_geometry(points: pd.DataFrame | gpd.GeoSeries, units: str) -> SampleGeometry:
    """Return the geometry of the centroids of `points`, which must all have coordinates."""
    frame = parse_sample_frame(points)
    x, y = compute_centroids(frame)
    is_missing = np.isnan(x)
    if is_missing.any():
        raise InputError(
            f"Samples {format_list(frame.index[is_missing])} have no coordinates, so they belong "
            "to no block. Drop them from both points and X."
        )
    bounds = (x.min(), y.min(), x.max(), y.max())
    return SampleGeometry(get_distance_metric(frame.crs, units, bounds), x, y)
