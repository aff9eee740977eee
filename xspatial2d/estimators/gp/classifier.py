"""The default classifier: a Gaussian process on class indicators, blended with a small forest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.ensemble import RandomForestClassifier

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import OutputFunction, PredictorWrapper, TrainingData
from xspatial2d.estimators.gp.predictor import GaussianProcessPredictor, select_point_features
from xspatial2d.estimators.gp.regressor import GaussianProcessRegressor, drop_duplicate_samples
from xspatial2d.estimators.outputs import Output, Prediction
from xspatial2d.estimators.random_forest import extract_forest
from xspatial2d.estimators.subsampling import subsample_rows
from xspatial2d.estimators.trees import Forest
from xspatial2d.runtime.parallel import limit_blas_threads

# The forest adds the sharp thresholds in a covariate that the Gaussian process smooths.
_FOREST_WEIGHT = 0.4
_TREE_COUNT = 100
_MIN_LEAF_SAMPLES = 3
_MAX_BOOTSTRAP_SAMPLES = 10_000

_SCORE_OFFSET = 0.02
# A ridge penalty pulls the link towards the one that leaves the scores unchanged.
_IDENTITY_LINK = np.array([1.0, 0.0])
_LINK_PENALTY = 0.5


@dataclass(frozen=True, kw_only=True)
class GaussianProcessClassifier:
    """Fits `regressor` to the class indicators, and calibrates it on leave-one-out scores."""

    regressor: GaussianProcessRegressor

    def fit(self, data: TrainingData) -> BlendedClassPredictor:
        with limit_blas_threads():
            data = drop_duplicate_samples(data)
            importances = self.regressor.estimate_importances(data.features, data.response.targets)
            process = self._fit_indicators(data, importances)
            return BlendedClassPredictor(
                base=process,
                link=self._fit_link(data, process),
                forest=self._fit_forest(data),
                forest_weight=_FOREST_WEIGHT,
            )

    def _fit_indicators(self, data: TrainingData, importances: Array) -> GaussianProcessPredictor:
        return self.regressor.fit_targets(
            data, data.response.targets, importances=importances, lower_bound=0.0
        )

    def _fit_link(self, data: TrainingData, process: GaussianProcessPredictor) -> SoftmaxLink:
        if process.residual_models:  # leave-one-out scores need an exact posterior
            rows = subsample_rows(
                np.arange(len(data.features)),
                max_count=self.regressor.settings.max_likelihood_samples,
                rng=np.random.default_rng(self.regressor.random_state),
            )
            data = data.select_rows(rows)
            process = self._fit_indicators(data, process.feature_importances)
        indicators = data.response.targets
        return SoftmaxLink.fit(process.predict_leave_one_out(indicators), indicators)

    def _fit_forest(self, data: TrainingData) -> Forest:
        classifier = RandomForestClassifier(
            _TREE_COUNT,
            min_samples_leaf=_MIN_LEAF_SAMPLES,
            max_samples=min(len(data.features), _MAX_BOOTSTRAP_SAMPLES),
            random_state=self.regressor.random_state,
        )
        features = select_point_features(data.features, data.is_neighbourhood)
        return extract_forest(classifier.fit(features.astype(np.float64), data.response.values))


@dataclass(frozen=True, eq=False, kw_only=True)
class SoftmaxLink:
    """Turns class scores s, clipped to [0, 1], into probabilities.

    They are proportional to exp(c₀ ln(s + `score_offset`) + c₁ s), for the `coefficients` c.
    """

    coefficients: Array
    score_offset: float

    @classmethod
    def fit(cls, scores: Array, indicators: Array) -> SoftmaxLink:
        """Maximise the penalised likelihood of the (sample, class) `indicators`."""
        identity = cls(coefficients=_IDENTITY_LINK, score_offset=_SCORE_OFFSET)
        basis = identity._compute_basis(scores)

        def compute_loss(coefficients: Array) -> float:
            log_probabilities = log_softmax(np.tensordot(coefficients, basis, 1), axis=0)
            penalty = _LINK_PENALTY * np.sum((coefficients - _IDENTITY_LINK) ** 2)
            return penalty - np.sum(log_probabilities * indicators.T)

        optimum = minimize(compute_loss, _IDENTITY_LINK, bounds=[(0, None)] * 2)
        return replace(identity, coefficients=optimum.x)

    def predict(self, scores: Array) -> Array:
        """Return the (sample, class) probabilities."""
        log_scores, clipped_scores = self._compute_basis(scores)
        logits = self.coefficients[0] * log_scores + self.coefficients[1] * clipped_scores
        return softmax(logits, axis=0).T

    def _compute_basis(self, scores: Array) -> Array:
        """Return (2, class, sample)."""
        clipped_scores = np.clip(scores.T, 0, 1)
        return np.array([np.log(clipped_scores + self.score_offset), clipped_scores])


@dataclass(frozen=True, eq=False, kw_only=True)
class BlendedClassPredictor(PredictorWrapper):
    """Gives `Probabilities`: a weighted mean of those of the Gaussian process and of `forest`."""

    base: GaussianProcessPredictor
    link: SoftmaxLink
    forest: Forest
    forest_weight: float

    def build_output_function(self, outputs: Sequence[Output]) -> OutputFunction:
        means_only = replace(self.base, posterior=self.base.posterior.drop_variance())
        return partial(replace(self, base=means_only)._predict_probabilities, len(outputs))

    def _predict_probabilities(
        self, output_count: int, features: Array, coordinates: Array
    ) -> list[Array]:
        scores = self.base.predict(features, coordinates, Prediction())
        point_features = select_point_features(features, self.base.embedding.is_neighbourhood)
        probabilities = (1 - self.forest_weight) * self.link.predict(scores)
        probabilities += self.forest_weight * self.forest.predict(point_features)
        return [probabilities] * output_count
