"""The schema of the scikit-learn estimators and selectors that a model file can store."""

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model
from sklearn.base import BaseEstimator

from xspatial2d.estimators.random_forest import RandomForest
from xspatial2d.pipeline.selectors import CorrelationSelector, StabilitySelector
from xspatial2d.serialization.archive import Document

# Parameters describe each of these fully, except for trees and coefficients.
_TYPES_BY_TAG: dict[str, type[BaseEstimator]] = {
    "RandomForest": RandomForest,
    "RandomForestRegressor": ensemble.RandomForestRegressor,
    "RandomForestClassifier": ensemble.RandomForestClassifier,
    "ExtraTreesRegressor": ensemble.ExtraTreesRegressor,
    "ExtraTreesClassifier": ensemble.ExtraTreesClassifier,
    "LinearRegression": linear_model.LinearRegression,
    "LogisticRegression": linear_model.LogisticRegression,
    "Ridge": linear_model.Ridge,
    "RidgeCV": linear_model.RidgeCV,
    "Lasso": linear_model.Lasso,
    "LassoCV": linear_model.LassoCV,
    "ElasticNet": linear_model.ElasticNet,
    "ElasticNetCV": linear_model.ElasticNetCV,
    "CorrelationSelector": CorrelationSelector,
    "StabilitySelector": StabilitySelector,
}
_TAGS_BY_TYPE = {estimator_type: tag for tag, estimator_type in _TYPES_BY_TAG.items()}
_LINEAR_ATTRIBUTES = ("coef_", "intercept_", "classes_", "n_features_in_", "feature_names_in_")


class UnsupportedObjectError(TypeError):
    """An estimator, or one of its parameters, has a type that the schema lacks."""


def encode_estimator(estimator: BaseEstimator) -> Document:
    """Encode the parameters that are not defaults, and the coefficients of a fitted linear model.

    Defaults are omitted because scikit-learn adds and removes parameters over time.
    """
    if type(estimator) not in _TAGS_BY_TYPE:
        raise UnsupportedObjectError(type(estimator).__name__)
    defaults = type(estimator)().get_params()
    parameters = {
        name: encode_parameter(value)
        for name, value in estimator.get_params().items()
        if repr(value) != repr(defaults.get(name))
    }
    attributes = {
        name: encode_parameter(getattr(estimator, name))
        for name in _LINEAR_ATTRIBUTES
        if hasattr(estimator, "coef_") and hasattr(estimator, name)
    }
    return {
        "type": _TAGS_BY_TYPE[type(estimator)],
        "parameters": parameters,
        "attributes": attributes,
    }


def decode_estimator(document: Document) -> BaseEstimator:
    """The inverse of `encode_estimator`."""
    parameters = {name: _decode_parameter(value) for name, value in document["parameters"].items()}
    estimator = _TYPES_BY_TAG[document["type"]](**parameters)
    for name in _LINEAR_ATTRIBUTES:
        if name in document["attributes"]:
            setattr(estimator, name, _decode_parameter(document["attributes"][name]))
    return estimator


def encode_parameter(value: object) -> object:
    """Encode a value so that tuples, keys that are not text and arrays of objects survive JSON."""
    match value:
        case np.ndarray() if value.dtype.hasobject:
            return {"objects": encode_parameter(value.tolist())}
        case None | int() | float() | str() | np.generic() | np.ndarray():
            return value
        case list():
            return [encode_parameter(item) for item in value]
        case pd.Series() | pd.Index():  # these estimators read only the values
            return encode_parameter(value.tolist())
        case tuple():
            return {"tuple": encode_parameter(list(value))}
        case dict():
            return {"dict": [encode_parameter(list(pair)) for pair in value.items()]}
    raise UnsupportedObjectError(type(value).__name__)


def _decode_parameter(value: object) -> object:
    match value:
        case {"objects": list(items)}:
            return np.array([_decode_parameter(item) for item in items], object)
        case {"tuple": list(items)}:
            return tuple(_decode_parameter(item) for item in items)
        case {"dict": list(pairs)}:
            return {_decode_parameter(key): _decode_parameter(item) for key, item in pairs}
        case list():
            return [_decode_parameter(item) for item in value]
    return value
