"""The interval of a map's mean over a block of cells, from a subsample of those cells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from xspatial2d.arrays import Array
from xspatial2d.estimators.gp.predictor import GaussianProcessPredictor
from xspatial2d.estimators.kriging import Kriging
from xspatial2d.estimators.outputs import Prediction
from xspatial2d.samples.transforms import ResponseTransform


@dataclass(frozen=True, kw_only=True)
class ErrorModel:
    """A Gaussian process whose covariance is that of a map's errors, on the fitted scale.

    Attributes:
        is_fitted_to_residuals: Whether it was fitted to the residuals of another regressor. Its
            mean, less that regressor's `kriging`, is then the bias of the map.
    """

    gaussian_process: GaussianProcessPredictor
    is_fitted_to_residuals: bool = False
    kriging: Kriging | None = None

    def predict_bias(self, features: Array, coordinates: Array) -> Array:
        """Return the (sample,) expected error of the map."""
        if not self.is_fitted_to_residuals:
            return np.zeros(len(features))
        residuals = self.gaussian_process.predict(features, coordinates, Prediction())[:, 0]
        if self.kriging is None:
            return residuals
        return residuals - self.kriging.predict(coordinates)


class CellSample(NamedTuple):
    """Cells of a block, along each array's first axis. `areas` are their parts in the block."""

    sampling_keys: Array
    features: Array
    coordinates: Array
    areas: Array
    means: Array


@dataclass(frozen=True, kw_only=True)
class BlockInterval:
    """Computes central intervals with coverage `level`, which stay above `lower_bound`."""

    error_model: ErrorModel
    transform: ResponseTransform
    lower_bound: float
    level: float

    def compute_limits(
        self, sample: CellSample, cell_count: float, mean: float
    ) -> tuple[float, float]:
        """Return the limits of the `mean` of `cell_count` cells, in the response's unit."""
        weights = sample.areas / sample.areas.sum()
        process = self.error_model.gaussian_process
        covariance = process.predict_covariance(sample.features, sample.coordinates)
        covariance = self.transform.invert_covariance(sample.means, covariance)
        biases = self.error_model.predict_bias(sample.features, sample.coordinates)
        bias = weights @ (self.transform.compute_slope(sample.means) * biases)
        variance = _estimate_mean_variance(covariance, weights, cell_count) + bias**2

        z_scores = ndtri([0.5 - self.level / 2, 0.5 + self.level / 2])
        sample_mean = weights @ sample.means
        if self.transform.is_nonlinear and sample_mean > 0:
            # A transformed response is skewed, so its limits are lognormal.
            log_variance = np.log1p(variance / sample_mean**2)
            lower, upper = mean * np.exp(z_scores * np.sqrt(log_variance) - log_variance / 2)
        else:
            lower, upper = np.maximum(mean + z_scores * np.sqrt(variance), self.lower_bound)
        return min(lower, mean), max(upper, mean)


def _estimate_mean_variance(covariance: Array, weights: Array, cell_count: float) -> float:
    """Estimate the variance of the mean of `cell_count` cells from a subsample's `covariance`.

    A subsample overweights the diagonal, so the two parts of the sum are rescaled.
    """
    sample_size = len(weights)
    diagonal = weights**2 @ covariance.diagonal()
    off_diagonal = weights @ covariance @ weights - diagonal
    off_diagonal *= sample_size / max(sample_size - 1, 1) * (cell_count - 1) / cell_count
    return max(off_diagonal, 0) + diagonal * sample_size / cell_count
