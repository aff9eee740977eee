"""Greedy feature selection under a limit on the variance inflation factor (VIF).

The VIFs are the diagonal of the inverse correlation matrix R⁻¹, which is updated by bordering. For
a candidate whose correlations with the selected features are r, let β = R⁻¹r be its regression
coefficients, s = 1 − r·β its residual variance, and v = (β, −1). The new inverse is R⁻¹, padded
with zeros, plus v vᵀ / s.
"""

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.kernels.compile import kernel

# A candidate with less residual variance is a linear combination of the selected features.
_MIN_RESIDUAL_VARIANCE = 1e-12


@kernel
def select_by_vif(correlations: Array, max_vif: float) -> Array:
    """Return the indices of the candidates that, added in order, keep every VIF ≤ `max_vif`.

    `correlations` is (candidate, candidate).
    """
    candidate_count = len(correlations)
    selected = np.empty(candidate_count, np.int64)
    inverse = np.zeros((candidate_count, candidate_count))
    coefficients = np.empty(candidate_count)
    count = 0
    for candidate in range(candidate_count):
        residual_variance = 1.0
        for i in range(count):
            coefficients[i] = 0.0
            for j in range(count):
                coefficients[i] += inverse[i, j] * correlations[candidate, selected[j]]
            residual_variance -= coefficients[i] * correlations[candidate, selected[i]]
        coefficients[count] = -1.0
        is_acceptable = residual_variance > _MIN_RESIDUAL_VARIANCE
        for i in range(count + 1):
            vif = inverse[i, i] + coefficients[i] ** 2 / residual_variance
            is_acceptable &= vif <= max_vif
        if is_acceptable:
            selected[count] = candidate
            count += 1
            for i in range(count):
                for j in range(count):
                    inverse[i, j] += coefficients[i] * coefficients[j] / residual_variance
    return selected[:count]
