"""Format 2: the document that describes one model or several.

Every key is a string literal in this package, so no rename in the code changes the format. A
change to a key, to its meaning or to `FIXED_CONSTANTS` needs a new `FORMAT_VERSION` and a
migration.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option
from xspatial2d.estimators.base import Predictor, PredictorWrapper
from xspatial2d.estimators.classifier import ClassPredictor
from xspatial2d.estimators.gp.settings import GaussianProcessSettings
from xspatial2d.estimators.outputs import Prediction
from xspatial2d.estimators.regressor import BackTransformPredictor
from xspatial2d.features.definitions import Feature, NeighbourhoodFeature, filter_features
from xspatial2d.features.table import FeatureTable
from xspatial2d.geometry.distance import EARTH_RADIUS
from xspatial2d.kernels.covariance import SCALE_COUNT
from xspatial2d.kernels.kriging import NEIGHBOUR_COUNT
from xspatial2d.neighbourhood.points import FILL_RADIUS_CELLS
from xspatial2d.neighbourhood.pyramid import BLOCK_ORIGIN_OFFSET, BLOCKS_PER_RANGE
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.pipeline.training import FittedPipeline
from xspatial2d.samples.dates import DATE_EPOCH
from xspatial2d.samples.response import Response
from xspatial2d.serialization.archive import Document
from xspatial2d.serialization.checks import get_array, parse_indices
from xspatial2d.serialization.predictors import decode_predictor, encode_predictor
from xspatial2d.serialization.sklearn_objects import (
    UnsupportedObjectError,
    decode_estimator,
    encode_estimator,
)
from xspatial2d.serialization.tables import (
    decode_response,
    decode_table,
    encode_response,
    encode_table,
)

# Predictions depend on these, but kernels and drivers do not take them as parameters. A file
# records them, and is rejected rather than mapped differently if they have changed.
FIXED_CONSTANTS = {
    "covariance_scale_count": SCALE_COUNT,
    "kriging_neighbour_count": NEIGHBOUR_COUNT,
    "blocks_per_range": BLOCKS_PER_RANGE,
    "block_origin_offset": BLOCK_ORIGIN_OFFSET,
    "fill_radius_cells": FILL_RADIUS_CELLS,
    "earth_radius": EARTH_RADIUS,
    "date_epoch": str(DATE_EPOCH),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredModel:
    """What a file keeps of a model.

    Attributes:
        permutation_importances: (feature,), if they had been computed when the model was saved.
    """

    table: FeatureTable
    response: Response
    config: ModelConfig
    fitted: FittedPipeline
    permutation_importances: Array | None


def encode_document(models: Sequence[StoredModel], *, is_collection: bool) -> Document:
    """Encode `models`. With `is_collection`, even a single one is loaded as a mapping."""
    return {
        "constants": FIXED_CONSTANTS,
        "is_collection": is_collection,
        "models": [_encode_model(model) for model in models],
    }


def decode_models(document: Document) -> list[StoredModel]:
    """Decode and check the models of `document`."""
    for name, value in FIXED_CONSTANTS.items():
        if document["constants"][name] != value:
            raise ValueError(f"{name} is {document['constants'][name]}, and must be {value}")
    if not document["models"]:
        raise ValueError("it has no model")
    return [_decode_model(model) for model in document["models"]]


def _encode_model(model: StoredModel) -> Document:
    return {
        "config": _encode_config(model.config, model.table),
        "samples": encode_table(model.table),
        "response": encode_response(model.response),
        "fit": _encode_fit(model.fitted, model.table),
        "permutation_importances": model.permutation_importances,
    }


def _decode_model(document: Document) -> StoredModel:
    table = decode_table(document["samples"])
    response = decode_response(document["response"], len(table))
    fitted = _decode_fit(document["fit"], table, response)
    importances = document["permutation_importances"]
    if importances is not None and np.shape(importances) != (len(fitted.features),):
        raise ValueError("permutation_importances must have a value for each feature")
    # A test prediction detects inconsistent array shapes on loading, and not during a map.
    rows = fitted.rows[:1]
    coordinates = table.sample_geometry.coordinates[rows]
    fitted.predictor.predict(table.get_matrix(rows, fitted.features), coordinates, Prediction())
    return StoredModel(
        table=table,
        response=response,
        config=_decode_config(document["config"], table),
        fitted=fitted,
        permutation_importances=importances,
    )


def _encode_config(config: ModelConfig, table: FeatureTable) -> Document:
    settings = config.gaussian_process
    return {
        "methods": list(config.methods),
        "candidates": table.get_column_indices(config.candidates),
        "estimator": _encode_user_estimator(config.estimator),
        "selector": _encode_selector(config.selector),
        "trim": config.trim,
        "first_dimension": config.first_dimension,
        "residuals": config.residuals,
        "block_size": config.block_size,
        "random_state": config.random_state,
        "uses_location": config.uses_location,
        "gaussian_process": {
            "feature_length_scale": settings.feature_length_scale,
            "location_length_scale": settings.location_length_scale,
            "max_likelihood_samples": settings.max_likelihood_samples,
            "max_inducing_points": settings.max_inducing_points,
            "max_sparse_samples": settings.max_sparse_samples,
        },
    }


def _decode_config(document: Document, table: FeatureTable) -> ModelConfig:
    estimator = document["estimator"]
    selector = document["selector"]
    settings = document["gaussian_process"]
    candidates = _decode_features(document["candidates"], table)
    return ModelConfig(
        methods=tuple(document["methods"]),
        candidates=filter_features(candidates, NeighbourhoodFeature),
        estimator=None if estimator is None else decode_estimator(estimator),
        selector=decode_estimator(selector) if isinstance(selector, dict) else selector,
        trim=document["trim"],
        first_dimension=document["first_dimension"],
        residuals=document["residuals"],
        block_size=document["block_size"],
        random_state=document["random_state"],
        uses_location=document["uses_location"],
        gaussian_process=GaussianProcessSettings(
            feature_length_scale=settings["feature_length_scale"],
            location_length_scale=settings["location_length_scale"],
            max_likelihood_samples=settings["max_likelihood_samples"],
            max_inducing_points=settings["max_inducing_points"],
            max_sparse_samples=settings["max_sparse_samples"],
        ),
    )


def _encode_user_estimator(estimator: BaseEstimator | None) -> Document | None:
    if estimator is None:
        return None
    try:
        return encode_estimator(estimator)
    except UnsupportedObjectError as error:
        raise InputError(
            t"A model with {Option('estimator')}{type(estimator).__name__}(...) cannot be saved as "
            t"plain arrays. Fit it with the default, with scikit-learn's random forest or extra "
            t"trees, or with a linear model such as Ridge; or keep the script."
        ) from error


def _encode_selector(selector: BaseEstimator | str | None) -> Document | str | None:
    """A map does not need the selector, so one that the schema lacks is stored as its `repr`."""
    if selector is None or isinstance(selector, str):
        return selector
    try:
        return encode_estimator(selector)
    except UnsupportedObjectError:
        return repr(selector)


def _encode_fit(fitted: FittedPipeline, table: FeatureTable) -> Document:
    # The outermost wrapper follows from the response, except for its class indices.
    wrapper = fitted.predictor
    assert isinstance(wrapper, PredictorWrapper)
    return {
        "features": table.get_column_indices(fitted.features),
        "rows": fitted.rows,
        "frequencies": [list(pair) for pair in fitted.frequencies.items()],
        "class_indices": list(wrapper.class_indices) if isinstance(wrapper, ClassPredictor) else [],
        "predictor": encode_predictor(wrapper.base),
    }


def _decode_fit(document: Document, table: FeatureTable, response: Response) -> FittedPipeline:
    features = _decode_features(document["features"], table)
    rows = parse_indices("rows", get_array(document, "rows", np.int64, [None]), len(table))
    if not len(rows):
        raise ValueError("rows is empty")
    is_neighbourhood = np.array([isinstance(feature, NeighbourhoodFeature) for feature in features])
    base = decode_predictor(document["predictor"], is_neighbourhood)
    predictor: Predictor = BackTransformPredictor(base=base, transform=response.transformation)
    if response.classes:
        indices = parse_indices("class_indices", document["class_indices"], len(response.classes))
        predictor = ClassPredictor(
            base=base,
            class_indices=tuple(indices.tolist()),
            codes=tuple(response.codes),
            is_binary=response.is_binary,
        )
    return FittedPipeline(
        features=features, rows=rows, predictor=predictor, frequencies=dict(document["frequencies"])
    )


def _decode_features(indices: list[int], table: FeatureTable) -> tuple[Feature, ...]:
    columns = parse_indices("the list of features", indices, len(table.features))
    return tuple(table.features[column] for column in columns)
