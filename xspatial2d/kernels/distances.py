"""Brute-force nearest-sample distances, for feature spaces too high-dimensional for a KD-tree."""

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import kernel
from xspatial2d.kernels.simd import broadcast_scalar, load_vector, select_lanes, store_vector

_LANES = 16


def compute_nearest_distances(cells: Array, samples: Array) -> Array:
    """Return minⱼ |cellᵢ − sampleⱼ|, (cell,).

    `cells` is (feature, cell) and `samples` is (sample, feature).
    """
    feature_count, cell_count = cells.shape
    padded = np.pad(cells.astype(np.float64), ((0, 0), (0, -cell_count % _LANES)))
    batches = np.ascontiguousarray(padded.reshape(feature_count, -1, _LANES).swapaxes(0, 1))
    squared_distances = _minimise_squared_distances(
        batches, np.ascontiguousarray(samples, np.float64)
    )
    return np.sqrt(squared_distances[:cell_count])


@kernel
def _minimise_squared_distances(batches: Array, samples: Array) -> Array:
    """Return the minimum over `samples` for each cell of `batches` (batch, feature, lane)."""
    feature_count = samples.shape[1]
    out = np.empty(len(batches) * _LANES)
    for batch in range(len(batches)):
        minimum = broadcast_scalar(np.inf, _LANES)
        for sample in range(len(samples)):
            squared_distance = broadcast_scalar(0.0, _LANES)
            for feature in range(feature_count):
                values = load_vector(batches, (batch * feature_count + feature) * _LANES, _LANES)
                difference = values - samples[sample, feature]
                squared_distance = squared_distance + difference * difference
            minimum = select_lanes(squared_distance < minimum, squared_distance, minimum)
        store_vector(out, batch * _LANES, minimum)
    return out
