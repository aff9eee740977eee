"""The transforms of a continuous response, and their inverses.

A model is fitted to z = f(y), the *fitted scale*.
"""

import math

import numpy as np

from xspatial2d.arrays import Array


class ResponseTransform:
    """The identity, and the base of the other transforms.

    Attributes:
        formula: Formats the response's name as the name of z.
        description: The fitted scale, for a sentence in a report.
        min_value: The least y in the domain of f.
    """

    formula = "{}"
    description = ""
    min_value = -np.inf
    is_nonlinear = False

    def transform_values(self, values: Array) -> Array:
        """Return f(`values`)."""
        return values

    def invert_values(self, values: Array) -> Array:
        """Return f⁻¹(`values`)."""
        return values

    def compute_normal_mean(self, location: Array, standard_deviation: Array | float) -> Array:
        """Return f(E[f⁻¹(Z)]) for a normal Z."""
        return location

    def compute_equivalent_sd(self, residuals: Array) -> float:
        """Return the SD with which `compute_normal_mean` matches these centred `residuals`."""
        return float(residuals.std())

    def invert_covariance(self, means: Array, covariance: Array) -> Array:
        """Convert a (sample, sample) `covariance` of z to that of y, at the given `means` of y."""
        slopes = self.compute_slope(means)
        return np.outer(slopes, slopes) * covariance

    def compute_slope(self, values: Array) -> Array:
        """Return dy/dz at the given `values` of y."""
        return np.ones(len(values))


class Log(ResponseTransform):
    formula = "ln({})"
    description = "the natural log scale"
    min_value = math.ulp(0.0)
    is_nonlinear = True

    def transform_values(self, values: Array) -> Array:
        return np.log(values)

    def invert_values(self, values: Array) -> Array:
        return np.exp(values)

    def compute_normal_mean(self, location: Array, standard_deviation: Array | float) -> Array:
        return location + np.square(standard_deviation) / 2

    def compute_equivalent_sd(self, residuals: Array) -> float:
        log_smearing_factor = np.log(np.mean(np.exp(residuals)))
        return float(np.sqrt(2 * max(log_smearing_factor, 0)))

    def invert_covariance(self, means: Array, covariance: Array) -> Array:
        return super().invert_covariance(means, np.expm1(covariance))

    def compute_slope(self, values: Array) -> Array:
        return values


class LogOnePlus(Log):
    formula = "ln(1 + {})"
    description = "the scale ln(1 + x)"
    min_value = 0.0

    def transform_values(self, values: Array) -> Array:
        return np.log1p(values)

    def invert_values(self, values: Array) -> Array:
        return np.expm1(np.maximum(values, 0))

    def compute_slope(self, values: Array) -> Array:
        return 1 + values


class Sqrt(ResponseTransform):
    formula = "√{}"
    description = "the square root scale"
    min_value = 0.0
    is_nonlinear = True

    def transform_values(self, values: Array) -> Array:
        return np.sqrt(values)

    def invert_values(self, values: Array) -> Array:
        return np.square(np.maximum(values, 0))

    def compute_normal_mean(self, location: Array, standard_deviation: Array | float) -> Array:
        return np.hypot(np.maximum(location, 0), standard_deviation)

    def compute_slope(self, values: Array) -> Array:
        return 2 * np.sqrt(values)


class UnitIntervalClip(ResponseTransform):
    """For a regressor of a response that is 0 or 1, whose predictions are probabilities."""

    def invert_values(self, values: Array) -> Array:
        return np.clip(values, 0, 1)


TRANSFORMS = {None: ResponseTransform(), "log": Log(), "log1p": LogOnePlus(), "sqrt": Sqrt()}
