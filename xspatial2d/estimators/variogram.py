"""The exponential variogram, and its fit to an empirical one."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.spatial.distance import pdist

from xspatial2d.arrays import Array

_MAX_SAMPLES = 3000
_LAG_COUNT = 15
_MIN_LAG_COUNT = 3
_MIN_PAIRS_PER_LAG = 30
_CANDIDATE_RANGE_COUNT = 80


@dataclass(frozen=True, kw_only=True)
class Variogram:
    """γ(h) = nugget + partial_sill · (1 − exp(−h / range)), with h in the model's unit."""

    nugget: float
    partial_sill: float
    range: float


def fit_variogram(coordinates: Array, values: Array) -> Variogram:
    """Fit by least squares, to a third of the greatest distance between `coordinates`.

    The weight of a lag is its number of pairs over its squared length.
    """
    stride = math.ceil(len(values) / _MAX_SAMPLES)
    distances = pdist(coordinates[::stride])
    squared_differences = pdist(values[::stride, None], "sqeuclidean")
    cutoff = distances.max() / 3
    is_within_cutoff = (distances > 0) & (distances < cutoff)
    distances = distances[is_within_cutoff]
    squared_differences = squared_differences[is_within_cutoff]

    # Bin edges grow quadratically, because the short lags determine the nugget.
    bins = (np.sqrt(distances / (cutoff or 1)) * _LAG_COUNT).astype(int)
    pair_counts = np.bincount(bins)
    is_used = pair_counts >= min(_MIN_PAIRS_PER_LAG, int(pair_counts.max(initial=1)))
    if is_used.sum() < _MIN_LAG_COUNT:
        return Variogram(nugget=float(np.var(values)), partial_sill=0.0, range=1.0)
    pair_counts = pair_counts[is_used]
    lags = np.bincount(bins, distances)[is_used] / pair_counts
    semivariances = np.bincount(bins, squared_differences)[is_used] / pair_counts / 2

    weights = np.sqrt(pair_counts) / lags
    candidate_ranges = np.geomspace(lags[0] / 2, 2 * cutoff, _CANDIDATE_RANGE_COUNT)
    fits = [_fit_sills(lags, semivariances, weights, length) for length in candidate_ranges]
    return min(fits, key=lambda fit: fit[0])[1]


def _fit_sills(
    lags: Array, semivariances: Array, weights: Array, length_scale: float
) -> tuple[float, Variogram]:
    """Return the residual norm and the best variogram with range `length_scale`."""
    scale = semivariances.max() or 1
    design = np.column_stack([np.ones(len(lags)), 1 - np.exp(-lags / length_scale)])
    (nugget, sill), residual_norm = nnls(design * weights[:, None], semivariances / scale * weights)
    variogram = Variogram(
        nugget=float(nugget * scale), partial_sill=float(sill * scale), range=float(length_scale)
    )
    return residual_norm, variogram
