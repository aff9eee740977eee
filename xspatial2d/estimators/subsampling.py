"""Random subsets of the samples, for steps whose cost grows too fast."""

import numpy as np
from scipy.spatial import KDTree

from xspatial2d.arrays import Array

_CLUSTER_SIZE = 16


def subsample_rows(array: Array, *, max_count: int, rng: np.random.Generator) -> Array:
    """Return up to `max_count` random rows of `array`, in their original order."""
    return array[np.sort(rng.permutation(len(array))[:max_count])]


def subsample_with_clusters(
    coordinates: Array, *, max_count: int, rng: np.random.Generator
) -> Array:
    """Return up to `max_count` row indices: half at random, and half in compact clusters.

    The clusters keep the shortest distances, which a random subsample loses.
    """
    all_rows = np.arange(len(coordinates))
    if len(all_rows) <= max_count:
        return all_rows
    random_rows = subsample_rows(all_rows, max_count=max_count // 2, rng=rng)
    centre_rows = rng.choice(random_rows, max_count // 2 // _CLUSTER_SIZE, replace=False)
    _, cluster_rows = KDTree(coordinates).query(coordinates[centre_rows], _CLUSTER_SIZE + 1)
    return np.union1d(random_rows, cluster_rows)
