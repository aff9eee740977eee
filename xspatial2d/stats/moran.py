"""Moran's I, with weight 1/k on each of a sample's k nearest neighbours."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from xspatial2d.arrays import Array
from xspatial2d.kernels.nearest import count_mutual_pairs, sum_neighbour_products


@dataclass(frozen=True, kw_only=True)
class Moran:
    """Moran's I of one variable, with its significance tests.

    Attributes:
        i: The statistic.
        p: Its one-sided p-value, by the normal approximation under randomisation.
        p_permutation: The fraction of the permutations, counting the observed order as one of
            them, whose statistic is at least `i`.
        k: The number of neighbours of each sample.
        permutations: (permutation,) statistic of each random permutation of the values.
        z: (sample,) standardised values.
        lag: (sample,) mean `z` of each sample's neighbours.
        merged: The number of rows that repeated a location. A location counts once, by its mean.
    """

    i: float
    p: float
    p_permutation: float
    k: int
    permutations: Array = field(repr=False)
    z: Array = field(repr=False)
    lag: Array = field(repr=False)
    merged: int = 0


class SpatialWeights:
    """Row-standardised weights, from the (sample, k) indices of each sample's `neighbours`."""

    def __init__(self, neighbours: Array) -> None:
        self.neighbours = np.ascontiguousarray(neighbours)

    def compute_moran(self, values: Array) -> float:
        """Return Moran's I of (sample,) `values`. Constant values have no structure, and give 0."""
        if np.ptp(values) == 0:
            return 0.0
        deviations = values - values.mean()
        return sum_neighbour_products(self.neighbours, deviations) / float(deviations @ deviations)

    def compute_p_value(self, values: Array, moran: float) -> float:
        """Return the one-sided p-value of the statistic `moran`, or NaN for constant `values`.

        It uses the normal approximation, with Cliff and Ord's moments under randomisation. With
        S₀ = n and the kurtosis b₂:

            E[I] = −1 / (n − 1)
            E[I²] = (n ((n² − 3n + 3) S₁ − n S₂ + 3n²) − b₂ ((n² − n) S₁ − 2n S₂ + 6n²))
                    / ((n − 1)(n − 2)(n − 3) n²)
        """
        if np.ptp(values) == 0:
            return np.nan
        n = float(len(values))
        s1, s2 = self._weight_sums
        squares = (values - values.mean()) ** 2
        kurtosis = float(n * (squares @ squares) / squares.sum() ** 2)

        numerator = n * ((n * n - 3 * n + 3) * s1 - n * s2 + 3 * n * n)
        numerator -= kurtosis * ((n * n - n) * s1 - 2 * n * s2 + 6 * n * n)
        second_moment = numerator / ((n - 1) * (n - 2) * (n - 3) * n * n)
        variance = second_moment - 1 / (n - 1) ** 2
        expectation = -1 / (n - 1)
        z_score = (moran - expectation) / np.sqrt(variance)
        return float(ndtr(-z_score))

    def run_permutation_test(
        self, values: Array, permutation_count: int, rng: np.random.Generator
    ) -> Moran:
        """Compare Moran's I of (sample,) `values` with that of their random permutations."""
        statistic = self.compute_moran(values)
        null_statistics = np.array(
            [self.compute_moran(rng.permutation(values)) for _ in range(permutation_count)]
        )
        exceedance_count = int(np.count_nonzero(null_statistics >= statistic))
        z = (values - values.mean()) / values.std(ddof=1)
        return Moran(
            i=statistic,
            p=self.compute_p_value(values, statistic),
            p_permutation=(exceedance_count + 1) / (permutation_count + 1),
            k=self.neighbours.shape[1],
            permutations=null_statistics,
            z=z,
            lag=z[self.neighbours].mean(axis=1),
        )

    @cached_property
    def _weight_sums(self) -> tuple[float, float]:
        """Cliff and Ord's S₁ = ½ Σᵢⱼ (wᵢⱼ + wⱼᵢ)² and S₂ = Σᵢ (Σⱼ wᵢⱼ + Σⱼ wⱼᵢ)²."""
        sample_count, k = self.neighbours.shape
        in_degrees = np.bincount(self.neighbours.ravel(), minlength=sample_count)
        s1 = (sample_count * k + count_mutual_pairs(self.neighbours)) / k**2
        s2 = float(np.sum((1 + in_degrees / k) ** 2))
        return s1, s2
