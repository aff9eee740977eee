"""Any scikit-learn regressor or classifier as an `Estimator`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import Predictor, TrainingData, find_component
from xspatial2d.estimators.classifier import ClassPredictor
from xspatial2d.estimators.forest import ForestPredictor
from xspatial2d.estimators.random_forest import (
    RandomForest,
    compute_out_of_bag_residuals,
    extract_forest,
    is_forest,
)
from xspatial2d.estimators.sklearn_predictor import SklearnPredictor, compute_out_of_fold_residuals
from xspatial2d.stats.blocks import assign_folds

_INNER_FOLD_COUNT = 5
# LightGBM rejects JSON's punctuation in a feature name, and XGBoost rejects [, ] and <.
_REJECTED_CHARACTERS = re.compile(r'[\[\]{}<,:"]')


@dataclass(frozen=True, kw_only=True)
class SklearnEstimator:
    """Fits a seeded clone of `estimator`.

    Attributes:
        uses_labels: Whether a classifier is given the response's labels, to which its parameters
            may refer. Otherwise it is given class indices, so that no name affects the fit.
    """

    estimator: BaseEstimator
    random_state: int
    uses_labels: bool = True

    def fit(self, data: TrainingData) -> ForestPredictor | SklearnPredictor:
        classes = data.response.classes
        estimator = DummyClassifier() if len(classes) == 1 else self.estimator
        estimator = clone_with_seed(estimator, self.random_state)
        frame = _build_frame(data)
        if classes:
            class_order = self._fit_classifier(estimator, frame, data)
        else:
            estimator.fit(frame, data.response.values)
            class_order = np.array([0])
        _disable_threads(estimator)

        if is_forest(estimator):
            forest = extract_forest(estimator)
            return ForestPredictor(
                forest=replace(forest, node_values=forest.node_values[class_order]),
                training_features=frame.to_numpy(),
                training_response=data.response.values,
                estimator=estimator,
            )
        groups = data.blocks if np.ptp(data.blocks) else np.arange(len(frame))
        return SklearnPredictor(
            estimator=estimator,
            class_order=class_order,
            training_frame=frame,
            training_response=data.response.values,
            residual_folds=assign_folds(groups, _INNER_FOLD_COUNT, self.random_state),
        )

    def compute_out_of_fold_residuals(
        self, data: TrainingData, predictor: ForestPredictor | SklearnPredictor
    ) -> Array:
        """Return the out-of-bag residuals of `predictor`, or else those of random folds."""
        frame = _build_frame(data)
        values = data.response.values
        if isinstance(predictor, ForestPredictor):
            residuals = compute_out_of_bag_residuals(predictor.estimator, frame.to_numpy(), values)
            if residuals is not None:
                return residuals
        folds = assign_folds(np.arange(len(values)), _INNER_FOLD_COUNT, self.random_state)
        return compute_out_of_fold_residuals(predictor.estimator, frame, values, folds)

    def _fit_classifier(
        self, classifier: BaseEstimator, frame: pd.DataFrame, data: TrainingData
    ) -> Array:
        """Fit `classifier`, and return the column of its probabilities for each class."""
        classes = data.response.classes
        labels = np.arange(len(classes))
        if self.uses_labels:
            labels = get_estimator_labels(classifier, classes)
        classifier.fit(frame, labels[data.response.values.astype(int)])
        return pd.Index(classifier.classes_).get_indexer(labels)


def find_sklearn_estimator(
    predictor: Predictor, feature_names: Sequence[str]
) -> BaseEstimator | None:
    """Return the fitted scikit-learn estimator inside `predictor`, if there is one.

    A model file keeps only the trees of a forest, which for a regressor give a `RandomForest`.
    """
    sklearn_predictor = find_component(predictor, SklearnPredictor)
    if sklearn_predictor is not None:
        return sklearn_predictor.estimator
    forest_predictor = find_component(predictor, ForestPredictor)
    if forest_predictor is None:
        return None
    if forest_predictor.estimator is not None or isinstance(predictor, ClassPredictor):
        return forest_predictor.estimator
    return RandomForest.from_forest(forest_predictor.forest, sanitise_feature_names(feature_names))


def clone_with_seed(estimator: BaseEstimator, random_state: int) -> BaseEstimator:
    """Clone `estimator`, and set every `random_state` in it that is None."""
    parameters = _find_parameters(estimator, "random_state")
    unset_keys = [key for key, value in parameters.items() if value is None]
    return clone(estimator).set_params(**dict.fromkeys(unset_keys, random_state))


def sanitise_feature_names(names: Iterable[str]) -> list[str]:
    """Return distinct names that LightGBM and XGBoost accept. A valid name is unchanged.

    >>> sanitise_feature_names(["cover=a,b", "cover=a_b", "cover=a b", "pH"])
    ['cover=a_b_', 'cover=a_b', 'cover=a b__', 'pH']
    """
    names = list(names)
    # LightGBM replaces spaces by underscores, and then rejects duplicates.
    used_keys = {name for name in names if " " not in name}
    sanitised_names = []
    for name in names:
        sanitised = _REJECTED_CHARACTERS.sub("_", name)
        if sanitised != name or " " in name:
            while sanitised.replace(" ", "_") in used_keys:
                sanitised += "_"
            used_keys.add(sanitised.replace(" ", "_"))
        sanitised_names.append(sanitised)
    return sanitised_names


def get_estimator_labels(estimator: BaseEstimator, classes: Sequence[object]) -> Array:
    """Return the label of each class for `estimator.fit`, to which `class_weight` refers."""
    are_integers = all(isinstance(label, int) for label in classes)
    labels = np.array(classes if are_integers else [str(label) for label in classes])
    steps = [estimator, *estimator.get_params().values()]
    if any(type(step).__module__.startswith("xgboost") for step in steps):
        return np.argsort(np.argsort(labels))  # XGBoost accepts only 0, 1, ..., class count - 1
    return labels


def _build_frame(data: TrainingData) -> pd.DataFrame:
    names = sanitise_feature_names(data.feature_names)
    # The memory order affects the last bits of a linear fit, so it is fixed.
    return pd.DataFrame(np.array(data.features, np.float64, order="C"), columns=names, copy=False)


def _disable_threads(estimator: BaseEstimator) -> None:
    """Set `n_jobs` to 1 wherever it is set, because Dask supplies the threads of a prediction."""
    keys = [key for key, value in _find_parameters(estimator, "n_jobs").items() if value]
    estimator.set_params(**dict.fromkeys(keys, 1))


def _find_parameters(estimator: BaseEstimator, name: str) -> dict[str, object]:
    """Return the parameters called `name`, in `estimator` and in those nested in it."""
    parameters = estimator.get_params()
    return {key: value for key, value in parameters.items() if key.rpartition("__")[2] == name}
