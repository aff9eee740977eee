"""Predictions of a scikit-learn estimator that is not a forest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from threadpoolctl import ThreadpoolController

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import OutputFunction, Predictor, build_unsupported_error
from xspatial2d.estimators.boosting import extract_boosted_trees
from xspatial2d.estimators.outputs import (
    Output,
    Prediction,
    Probabilities,
    Quantiles,
    TransformedMean,
)
from xspatial2d.samples.transforms import ResponseTransform
from xspatial2d.stats.blocks import build_splits

type _ArrayFunction = Callable[[Array], Array]

# BLAS sums a matrix's last few rows in another order, so rows are padded to a multiple of this.
_ROW_MULTIPLE = 192


@dataclass(eq=False, kw_only=True)
class SklearnPredictor(Predictor):
    """A fitted `estimator`, whose distribution is its prediction plus its out-of-fold residuals.

    Attributes:
        class_order: The column of its probabilities for each class, or [0] for a regressor.
        residual_folds: (sample,), the fold in which each training sample is held out.
        residuals: The out-of-fold residuals. They need refits, so they are computed on first use.
    """

    estimator: BaseEstimator
    class_order: Array
    training_frame: pd.DataFrame = field(repr=False)
    training_response: Array
    residual_folds: Array
    residuals: Array | None = None

    def build_output_function(self, outputs: Sequence[Output]) -> OutputFunction:
        needs_residuals = any(isinstance(output, Quantiles | TransformedMean) for output in outputs)
        if needs_residuals and self.residuals is None:
            self.residuals = compute_out_of_fold_residuals(
                self.estimator, self.training_frame, self.training_response, self.residual_folds
            )
        conversions = [_build_conversion(self.residuals, output) for output in outputs]
        return partial(_predict_outputs, self._choose_point_function(), conversions)

    def _choose_point_function(self) -> _ArrayFunction:
        """Return the compiled trees of a booster if they reproduce it, or else its own method."""
        feature_names = list(self.training_frame.columns)
        call_estimator = partial(_call_estimator, self.estimator, feature_names, self.class_order)
        boosted_trees = extract_boosted_trees(self.estimator)
        if boosted_trees is None:
            return call_estimator
        features = self.training_frame.to_numpy()
        is_exact = np.array_equal(boosted_trees.predict(features), call_estimator(features))
        return boosted_trees.predict if is_exact else call_estimator


def compute_out_of_fold_residuals(
    estimator: BaseEstimator, frame: pd.DataFrame, response: Array, folds: Array
) -> Array:
    """Return each sample's residual from a clone of `estimator` fitted to the other `folds`."""
    residuals = response.copy()
    for train_rows, test_rows in build_splits(folds):
        refitted = clone(estimator).fit(frame.iloc[train_rows], response[train_rows])
        residuals[test_rows] -= np.ravel(refitted.predict(frame.iloc[test_rows]))
    return residuals


def _predict_outputs(
    point_function: _ArrayFunction,
    conversions: Sequence[_ArrayFunction],
    features: Array,
    _coordinates: Array,
) -> list[Array]:
    predictions = point_function(features)
    return [convert(predictions) for convert in conversions]


def _build_conversion(residuals: Array | None, output: Output) -> _ArrayFunction:
    """Return the function from predictions to `output`. It keeps only summaries of `residuals`."""
    match output:
        case Prediction() | Probabilities():
            return np.asarray
        case Quantiles(levels) if residuals is not None:
            return partial(np.add, np.quantile(residuals, levels))
        case TransformedMean(transform) if residuals is not None:
            bias = residuals.mean()
            standard_deviation = transform.compute_equivalent_sd(residuals - bias)
            return partial(_compute_transformed_mean, transform, bias, standard_deviation)
    raise build_unsupported_error(output)


def _compute_transformed_mean(
    transform: ResponseTransform, bias: float, standard_deviation: float, predictions: Array
) -> Array:
    return transform.compute_normal_mean(predictions + bias, standard_deviation)


def _call_estimator(
    estimator: BaseEstimator, feature_names: list[str], class_order: Array, features: Array
) -> Array:
    """Return (sample, 1) predictions, or (sample, class) probabilities."""
    padding = (0, 0), (0, -len(features) % _ROW_MULTIPLE)
    padded = np.pad(features.T, padding, "edge").astype(np.float64).T
    frame = pd.DataFrame(padded, columns=feature_names, copy=False)
    with _find_openmp_libraries(repr(type(estimator))).limit(limits=1):
        if not is_classifier(estimator):
            values = np.reshape(estimator.predict(frame), (-1, 1))
        elif hasattr(estimator, "predict_proba"):
            values = estimator.predict_proba(frame)
        else:
            values = np.reshape(estimator.predict(frame), (-1, 1)) == estimator.classes_
    return np.asarray(values, np.float64)[: len(features), class_order]


@cache
def _find_openmp_libraries(_estimator_type: str) -> ThreadpoolController:
    """The search is slower than a small prediction, and only a new type can load a new library."""
    return ThreadpoolController().select(user_api="openmp")
