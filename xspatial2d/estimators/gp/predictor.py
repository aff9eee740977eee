"""The predictive distribution of a fitted Gaussian process."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import OutputFunction, Predictor, build_unsupported_error
from xspatial2d.estimators.gp.embedding import Embedding
from xspatial2d.estimators.gp.likelihood import GaussianLikelihood
from xspatial2d.estimators.gp.posterior import Posterior
from xspatial2d.estimators.gp.residuals import ResidualModel
from xspatial2d.estimators.outputs import Output, Prediction, Quantiles, TransformedMean


@dataclass(frozen=True, eq=False, kw_only=True)
class GaussianProcessPredictor(Predictor):
    """A normal distribution of a new observation, on the fitted scale.

    Attributes:
        posterior: Of the standardised targets.
        residual_models: One for each output if the posterior is sparse, and otherwise none.
        target_means: (output,).
        target_sd: The pooled SD of the targets.
        target_range: The minimum and maximum target, to which means are clipped.
        lower_bound: Quantiles are clipped to this.
        variance_inflation: Multiplies the variance in quantiles, because the hyperparameters were
            fitted to the same samples.
        min_tail_probability: Quantile levels are at least this far from 0 and 1.
        variance_shares: The share of the targets' variance due to each of `VARIANCE_SOURCES`.
        feature_importances: (feature,), which scaled the embedding.
    """

    embedding: Embedding
    posterior: Posterior
    likelihood: GaussianLikelihood
    residual_models: Sequence[ResidualModel]
    target_means: Array
    target_sd: float
    target_range: tuple[float, float]
    lower_bound: float
    variance_inflation: float
    min_tail_probability: float = 1e-4
    variance_shares: Array
    feature_importances: Array

    @property
    def uses_coordinates(self) -> bool:
        return bool(self.embedding.length_scale)

    def build_output_function(self, outputs: Sequence[Output]) -> OutputFunction:
        if all(isinstance(output, Prediction) for output in outputs):
            predictor = replace(self, posterior=self.posterior.drop_variance())
            return partial(predictor._predict_outputs, outputs)
        return partial(self._predict_outputs, outputs)

    def predict_covariance(self, features: Array, coordinates: Array) -> Array:
        """Return the (sample, sample) covariance of the errors of new observations."""
        latent = self.posterior.predict_covariance(self.embedding.transform(features, coordinates))
        covariance = latent + np.diag(self.likelihood.add_noise(np.zeros(len(features))))
        covariance *= self.variance_inflation * self.target_sd**2
        sd_fractions = np.sqrt(self._compute_variance_fraction(coordinates))
        return covariance * sd_fractions * sd_fractions[:, None]

    def predict_leave_one_out(self, targets: Array) -> Array:
        """Return each training sample's (sample, output) mean from all the others.

        It requires the exact posterior (Rasmussen and Williams 2006, equation 5.12).
        """
        inverse_diagonal = np.square(self.posterior.inverse_cholesky).sum(axis=0)
        return (targets.T - self.target_sd * self.posterior.alpha / inverse_diagonal).T

    def _predict_outputs(
        self, outputs: Sequence[Output], features: Array, coordinates: Array
    ) -> list[Array]:
        means, standard_deviations = self._predict_moments(features, coordinates)
        return [self._derive_output(output, means, standard_deviations) for output in outputs]

    def _predict_moments(self, features: Array, coordinates: Array) -> tuple[Array, Array | None]:
        """Return the (sample, output) means and, unless they were dropped, the (sample, 1) SDs."""
        means, variances = self.posterior.predict(self.embedding.transform(features, coordinates))
        if self.residual_models:
            point_features = select_point_features(features, self.embedding.is_neighbourhood)
            for output, model in enumerate(self.residual_models):
                means[:, output] += model.predict(point_features, coordinates)
        means = np.clip(self.target_means + self.target_sd * means, *self.target_range)
        if variances is None:
            return means, None
        variances = self.likelihood.add_noise(variances)
        variances *= self._compute_variance_fraction(coordinates)
        return means, self.target_sd * np.sqrt(variances)[:, None]

    def _derive_output(
        self, output: Output, means: Array, standard_deviations: Array | None
    ) -> Array:
        match output:
            case Prediction():
                return means
            case TransformedMean(transform) if standard_deviations is not None:
                return transform.compute_normal_mean(means, standard_deviations)
            case Quantiles(levels) if standard_deviations is not None:
                tail = self.min_tail_probability
                z_scores = ndtri(np.clip(levels, tail, 1 - tail)) * np.sqrt(self.variance_inflation)
                return np.maximum(means + z_scores * standard_deviations, self.lower_bound)
        raise build_unsupported_error(output)

    def _compute_variance_fraction(self, coordinates: Array) -> Array:
        if not self.residual_models:
            return np.ones(len(coordinates))
        return self.residual_models[0].compute_variance_fraction(coordinates)


def select_point_features(features: Array, is_neighbourhood: Array) -> Array:
    """Return the columns that are not neighbourhood features, or all if there are no others."""
    return features if is_neighbourhood.all() else features[:, ~is_neighbourhood]
