"""Fitting the Gaussian process: the embedding, the hyperparameters, and then the posterior."""

from dataclasses import dataclass, field

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import TrainingData
from xspatial2d.estimators.gp.covariance import build_term_mask
from xspatial2d.estimators.gp.embedding import Embedding
from xspatial2d.estimators.gp.hyperparameters import Hyperparameters, fit_hyperparameters
from xspatial2d.estimators.gp.posterior import (
    Posterior,
    compute_exact_posterior,
    compute_sparse_posterior,
)
from xspatial2d.estimators.gp.predictor import GaussianProcessPredictor, select_point_features
from xspatial2d.estimators.gp.residuals import ResidualModel
from xspatial2d.estimators.gp.settings import GaussianProcessSettings
from xspatial2d.estimators.relevance import (
    compute_pooled_sd,
    estimate_importances,
    standardise_targets,
)
from xspatial2d.estimators.subsampling import subsample_rows, subsample_with_clusters
from xspatial2d.runtime.parallel import limit_blas_threads


@dataclass(frozen=True, kw_only=True)
class GaussianProcessRegressor:
    """The default estimator.

    Attributes:
        diameter: The greatest distance between samples. If None, location is not an input.
    """

    diameter: float | None
    random_state: int
    settings: GaussianProcessSettings = field(default_factory=GaussianProcessSettings)

    def fit(self, data: TrainingData) -> GaussianProcessPredictor:
        # With one BLAS thread, no result depends on how many fits run at once.
        with limit_blas_threads():
            data = drop_duplicate_samples(data)
            return self.fit_targets(
                data,
                data.response.targets,
                importances=self.estimate_importances(data.features, data.response.targets),
                lower_bound=data.response.lower_bound,
            )

    def estimate_importances(self, features: Array, targets: Array) -> Array:
        """Return the (feature,) importances that scale the embedding."""
        return estimate_importances(features, targets, random_state=self.random_state)

    def fit_targets(
        self, data: TrainingData, targets: Array, *, importances: Array, lower_bound: float
    ) -> GaussianProcessPredictor:
        """Fit to the (sample, output) `targets`, which share one covariance function."""
        rng = np.random.default_rng(self.random_state)
        embedding = self._fit_embedding(data, importances)
        inputs = np.ascontiguousarray(embedding.transform(data.features, data.coordinates))
        standardised = standardise_targets(targets)

        term_mask = build_term_mask(
            [
                bool(importances[~data.is_neighbourhood].any()),
                bool(importances[data.is_neighbourhood].any()),
                bool(embedding.length_scale),
            ]
        )
        rows = subsample_with_clusters(
            data.coordinates, max_count=self.settings.max_likelihood_samples, rng=rng
        )
        hyperparameters = fit_hyperparameters(
            inputs[rows],
            standardised[rows],
            group_offsets=embedding.group_offsets,
            term_mask=term_mask,
        )

        posterior = self._compute_posterior(hyperparameters, inputs, standardised, rng)
        residual_models = []
        if len(posterior.inducing_points) < len(inputs):
            means, _ = posterior.drop_variance().predict(inputs)
            residual_models = self._fit_residual_models(data, standardised - means, rng)

        # The optimism of a fit with this many parameters, as in Akaike's criterion.
        parameter_count = int(term_mask.sum()) + 2
        return GaussianProcessPredictor(
            embedding=embedding,
            posterior=posterior,
            likelihood=hyperparameters.likelihood,
            residual_models=residual_models,
            target_means=targets.mean(axis=0),
            target_sd=compute_pooled_sd(targets),
            target_range=(float(targets.min()), float(targets.max())),
            lower_bound=lower_bound,
            variance_inflation=1 + 2 * parameter_count / len(rows),
            variance_shares=hyperparameters.variance_shares,
            feature_importances=importances,
        )

    def _fit_embedding(self, data: TrainingData, importances: Array) -> Embedding:
        """Within each group, the variance of a feature's encoding is its share of importance."""
        scales = np.empty(len(importances))
        for is_in_group in (~data.is_neighbourhood, data.is_neighbourhood):
            shares = importances[is_in_group] / (importances[is_in_group].sum() or 1)
            scales[is_in_group] = np.sqrt(shares) / self.settings.feature_length_scale
        length_scale = None
        if self.diameter:
            length_scale = self.diameter * self.settings.location_length_scale
        return Embedding.fit(
            data.features,
            data.coordinates,
            is_neighbourhood=data.is_neighbourhood,
            feature_scales=scales,
            length_scale=length_scale,
        )

    def _compute_posterior(
        self,
        hyperparameters: Hyperparameters,
        inputs: Array,
        targets: Array,
        rng: np.random.Generator,
    ) -> Posterior:
        covariance = hyperparameters.covariance
        likelihood = hyperparameters.likelihood
        settings = self.settings
        if len(inputs) <= settings.max_exact_samples:
            return compute_exact_posterior(covariance, likelihood, inputs, targets)
        inducing_points = subsample_rows(inputs, max_count=settings.max_inducing_points, rng=rng)
        rows = subsample_rows(
            np.arange(len(inputs)), max_count=settings.max_sparse_samples, rng=rng
        )
        return compute_sparse_posterior(
            covariance, likelihood, inputs[rows], targets[rows], inducing_points=inducing_points
        )

    def _fit_residual_models(
        self, data: TrainingData, residuals: Array, rng: np.random.Generator
    ) -> list[ResidualModel]:
        features = select_point_features(data.features, data.is_neighbourhood)
        coordinates = data.coordinates if self.diameter else None
        return [
            ResidualModel.fit(features, coordinates, output, rng)
            for output in np.ascontiguousarray(residuals.T)
        ]


def drop_duplicate_samples(data: TrainingData) -> TrainingData:
    """Keep one of each set of identical samples, which would otherwise imply zero noise.

    The result is sorted by coordinates, so the fit does not depend on the order of the rows.
    """
    keys = np.column_stack([data.coordinates, data.point_features, data.response.values])
    _, rows = np.unique(keys, axis=0, return_index=True)
    return data.select_rows(rows)
