"""Matched folds: k-fold nearest neighbour distance matching (Linnenbrink et al. 2024).

The folds are chosen so that the distances from test samples to training samples are distributed
like those from the map's cells to the samples.
"""

import math

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial import KDTree
from scipy.stats import ks_2samp, wasserstein_distance

from xspatial2d.arrays import Array
from xspatial2d.stats.blocks import SampleGeometry, assign_folds, build_splits

_SIGNIFICANCE_LEVEL = 0.05
_MAX_FOLD_FRACTION = 0.5
_CLUSTERING_COUNT = 40
_MAX_CLUSTERED_LOCATIONS = 4000
_MAX_TEST_SAMPLES = 1000


def assign_matched_folds(
    geometry: SampleGeometry, map_coordinates: Array, n_splits: int, random_state: int
) -> tuple[Array, float]:
    """Return each sample's fold, and the median distance from `map_coordinates` to a sample."""
    first_rows, location_ids = np.unique(geometry.location_ids, return_inverse=True)
    locations = geometry.coordinates[first_rows]
    tree = KDTree(locations)
    map_distances, _ = tree.query(map_coordinates)
    sample_distances = tree.query(locations, [2])[0][:, 0]
    median_distance = float(
        geometry.distance_metric.convert_chord_lengths(np.median(map_distances))
    )

    random_folds = assign_folds(location_ids, n_splits, random_state)
    clustering_test = ks_2samp(sample_distances, map_distances, "greater", "asymp")
    if clustering_test.pvalue >= _SIGNIFICANCE_LEVEL:
        return random_folds, median_distance

    def compute_mismatch(folds: Array) -> float:
        test_distances = _compute_test_distances(geometry.coordinates, folds, n_splits)
        return wasserstein_distance(test_distances, map_distances)

    clustered_folds = _build_clustered_folds(
        geometry.coordinates, locations, n_splits, random_state
    )
    return min([random_folds, *clustered_folds], key=compute_mismatch), median_distance


def _build_clustered_folds(
    coordinates: Array, locations: Array, n_splits: int, random_state: int
) -> list[Array]:
    """Return fold assignments of whole clusters, for clusterings from coarse to fine."""
    rng = np.random.default_rng(random_state)
    subsample = locations[rng.permutation(len(locations))[:_MAX_CLUSTERED_LOCATIONS]]
    linkage = ward(subsample)
    _, nearest_indices = KDTree(subsample).query(coordinates)
    assignments = []
    for cluster_count in np.unique(
        np.geomspace(n_splits, len(subsample), _CLUSTERING_COUNT).round()
    ):
        clusters = fcluster(linkage, cluster_count, "maxclust")[nearest_indices]
        folds = assign_folds(clusters, n_splits, random_state)
        if np.bincount(folds).max() <= _MAX_FOLD_FRACTION * len(folds):
            assignments.append(folds)
    return assignments


def _compute_test_distances(coordinates: Array, folds: Array, n_splits: int) -> Array:
    """Return the distance to the nearest training sample, for a subsample of each test fold."""
    stride = math.ceil(len(folds) / n_splits / _MAX_TEST_SAMPLES)
    distances = []
    for train_rows, test_rows in build_splits(folds):
        tree = KDTree(coordinates[train_rows], balanced_tree=False)
        distances.append(tree.query(coordinates[test_rows[::stride]])[0])
    return np.concatenate(distances)
