"""The schema of the predictors. Every key is a string literal, so no rename changes it."""

import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import Predictor
from xspatial2d.estimators.forest import ForestPredictor
from xspatial2d.estimators.gp.classifier import BlendedClassPredictor, SoftmaxLink
from xspatial2d.estimators.gp.covariance import GROUP_NAMES
from xspatial2d.estimators.gp.embedding import Embedding
from xspatial2d.estimators.gp.hyperparameters import VARIANCE_SOURCES
from xspatial2d.estimators.gp.likelihood import GaussianLikelihood
from xspatial2d.estimators.gp.posterior import Posterior
from xspatial2d.estimators.gp.predictor import GaussianProcessPredictor
from xspatial2d.estimators.gp.residuals import ResidualModel
from xspatial2d.estimators.kriging import Kriging
from xspatial2d.estimators.residual_kriging import KrigedPredictor
from xspatial2d.estimators.sklearn_predictor import SklearnPredictor
from xspatial2d.estimators.trees import Forest
from xspatial2d.estimators.variogram import Variogram
from xspatial2d.kernels.covariance import TERM_COUNT, Covariance
from xspatial2d.kernels.forest import NODE_DTYPE, Trees
from xspatial2d.serialization.archive import Document
from xspatial2d.serialization.checks import check_trees, get_array, parse_indices
from xspatial2d.serialization.sklearn_objects import decode_estimator, encode_estimator


def encode_predictor(predictor: Predictor) -> Document:
    """Encode a predictor on the fitted scale, with a `type` tag."""
    match predictor:
        case GaussianProcessPredictor():
            return {"type": "gaussian_process", **_encode_gaussian_process(predictor)}
        case BlendedClassPredictor():
            return {
                "type": "gaussian_process_classifier",
                "gaussian_process": _encode_gaussian_process(predictor.base),
                "link_coefficients": predictor.link.coefficients,
                "link_score_offset": predictor.link.score_offset,
                "forest": _encode_forest(predictor.forest),
                "forest_weight": predictor.forest_weight,
            }
        case KrigedPredictor():
            return {
                "type": "residual_kriging",
                "base": encode_predictor(predictor.base),
                "kriging": _encode_kriging(predictor.kriging),
            }
        case ForestPredictor():
            return {
                "type": "forest",
                "forest": _encode_forest(predictor.forest),
                "training_features": predictor.training_features,
                "training_response": predictor.training_response,
            }
        case SklearnPredictor():
            return {
                "type": "linear",
                "estimator": encode_estimator(predictor.estimator),
                "class_order": predictor.class_order,
                "feature_names": list(predictor.training_frame.columns),
                "training_features": predictor.training_frame.to_numpy(),
                "training_response": predictor.training_response,
                "residual_folds": predictor.residual_folds,
                "residuals": predictor.residuals,
            }
    raise TypeError(f"The schema has no predictor {type(predictor).__name__}.")


def decode_predictor(document: Document, is_neighbourhood: Array) -> Predictor:
    """The inverse of `encode_predictor`, for features with the mask `is_neighbourhood`."""
    match document["type"]:
        case "gaussian_process":
            return _decode_gaussian_process(document, is_neighbourhood)
        case "gaussian_process_classifier":
            link = SoftmaxLink(
                coefficients=get_array(document, "link_coefficients", np.float64, [2]),
                score_offset=document["link_score_offset"],
            )
            return BlendedClassPredictor(
                base=_decode_gaussian_process(document["gaussian_process"], is_neighbourhood),
                link=link,
                forest=_decode_forest(document["forest"]),
                forest_weight=document["forest_weight"],
            )
        case "residual_kriging":
            return KrigedPredictor(
                base=decode_predictor(document["base"], is_neighbourhood),
                kriging=_decode_kriging(document["kriging"]),
            )
        case "forest":
            features, response = _decode_training_data(document, len(is_neighbourhood))
            return ForestPredictor(
                forest=_decode_forest(document["forest"]),
                training_features=features,
                training_response=response,
            )
        case "linear":
            return _decode_linear(document, len(is_neighbourhood))
    raise ValueError(f"the predictor type {document['type']!r} is unknown")


def _decode_training_data(document: Document, feature_count: int) -> tuple[Array, Array]:
    features = get_array(document, "training_features", np.float64, [None, feature_count])
    if not len(features):
        raise ValueError("training_features is empty")
    return features, get_array(document, "training_response", np.float64, [len(features)])


def _decode_linear(document: Document, feature_count: int) -> SklearnPredictor:
    features, response = _decode_training_data(document, feature_count)
    class_order = document["class_order"]
    residuals = document["residuals"]
    if residuals is not None:
        residuals = get_array(document, "residuals", np.float64, [len(response)])
    return SklearnPredictor(
        estimator=decode_estimator(document["estimator"]),
        class_order=parse_indices("class_order", class_order, len(class_order)),
        training_frame=pd.DataFrame(features, columns=document["feature_names"], copy=False),
        training_response=response,
        residual_folds=get_array(document, "residual_folds", np.int64, [len(response)]),
        residuals=residuals,
    )


def _encode_forest(forest: Forest) -> Document:
    nodes = forest.trees.nodes
    return {
        "roots": forest.trees.roots,
        "split_features": nodes["variable"].astype(np.int32),
        "thresholds": nodes["threshold"],
        "left_children": nodes["left"],
        "right_children": nodes["right"],
        "node_values": forest.node_values,
        "feature_offsets": forest.feature_offsets,
    }


def _decode_forest(document: Document) -> Forest:
    node_values = get_array(document, "node_values", np.float64, [None, None])
    shape = node_values.shape[1:]
    nodes = np.empty(shape, NODE_DTYPE)
    nodes["variable"] = get_array(document, "split_features", np.int32, shape)
    nodes["threshold"] = document["thresholds"]
    nodes["left"] = get_array(document, "left_children", np.int32, shape)
    nodes["right"] = get_array(document, "right_children", np.int32, shape)
    trees = Trees(get_array(document, "roots", np.int32, [None]), nodes)
    feature_offsets = get_array(document, "feature_offsets", np.float64, [None])
    check_trees(trees, len(feature_offsets))
    return Forest(trees=trees, node_values=node_values, feature_offsets=feature_offsets)


def _encode_kriging(kriging: Kriging) -> Document:
    return {
        "coordinates": kriging.coordinates,
        "values": kriging.values,
        "nugget": kriging.variogram.nugget,
        "partial_sill": kriging.variogram.partial_sill,
        "range": kriging.variogram.range,
        "variance_neighbour_count": kriging.variance_neighbour_count,
        "min_nugget_ratio": kriging.min_nugget_ratio,
    }


def _decode_kriging(document: Document) -> Kriging:
    values = get_array(document, "values", np.float64, [None])
    if not len(values):
        raise ValueError("the kriging has no samples")
    variogram = Variogram(
        nugget=document["nugget"], partial_sill=document["partial_sill"], range=document["range"]
    )
    return Kriging(
        coordinates=get_array(document, "coordinates", np.float64, [len(values), 3]),
        values=values,
        variogram=variogram,
        variance_neighbour_count=document["variance_neighbour_count"],
        min_nugget_ratio=document["min_nugget_ratio"],
    )


def _encode_gaussian_process(predictor: GaussianProcessPredictor) -> Document:
    embedding = predictor.embedding
    posterior = predictor.posterior
    return {
        "knots": [{"points": knots} for knots in embedding.knots],
        "principal_axes": embedding.principal_axes,
        "location_origin": embedding.origin,
        "location_length_scale": embedding.length_scale,
        "term_variances": posterior.covariance.term_variances,
        "constant_variance": posterior.covariance.constant,
        "noise_variance": predictor.likelihood.noise_variance,
        "inducing_points": posterior.inducing_points,
        "alpha": posterior.alpha,
        "inverse_cholesky": posterior.inverse_cholesky,
        "residual_models": [_encode_residual_model(model) for model in predictor.residual_models],
        "target_means": predictor.target_means,
        "target_sd": predictor.target_sd,
        "target_range": list(predictor.target_range),
        "lower_bound": predictor.lower_bound,
        "variance_inflation": predictor.variance_inflation,
        "min_tail_probability": predictor.min_tail_probability,
        "variance_shares": predictor.variance_shares,
        "feature_importances": predictor.feature_importances,
    }


def _decode_gaussian_process(
    document: Document, is_neighbourhood: Array
) -> GaussianProcessPredictor:
    embedding = _decode_embedding(document, is_neighbourhood)
    posterior = _decode_posterior(document, embedding.group_offsets)
    min_target, max_target = document["target_range"]
    return GaussianProcessPredictor(
        embedding=embedding,
        posterior=posterior,
        likelihood=GaussianLikelihood(noise_variance=document["noise_variance"]),
        residual_models=[_decode_residual_model(model) for model in document["residual_models"]],
        target_means=get_array(document, "target_means", np.float64, [len(posterior.alpha)]),
        target_sd=document["target_sd"],
        target_range=(min_target, max_target),
        lower_bound=document["lower_bound"],
        variance_inflation=document["variance_inflation"],
        min_tail_probability=document["min_tail_probability"],
        variance_shares=get_array(document, "variance_shares", np.float64, [len(VARIANCE_SOURCES)]),
        feature_importances=get_array(
            document, "feature_importances", np.float64, is_neighbourhood.shape
        ),
    )


def _decode_embedding(document: Document, is_neighbourhood: Array) -> Embedding:
    knots = [get_array(curve, "points", np.float64, [2, None]) for curve in document["knots"]]
    if len(knots) != len(is_neighbourhood) or not all(curve.size for curve in knots):
        raise ValueError("knots must have a curve for each feature")
    axes_shape = [None, int(is_neighbourhood.sum())]
    return Embedding(
        knots=knots,
        is_neighbourhood=is_neighbourhood,
        principal_axes=get_array(document, "principal_axes", np.float32, axes_shape),
        origin=get_array(document, "location_origin", np.float64, [3]),
        length_scale=document["location_length_scale"],
    )


def _decode_posterior(document: Document, group_offsets: Array) -> Posterior:
    term_variances = get_array(
        document, "term_variances", np.float32, [len(GROUP_NAMES), TERM_COUNT]
    )
    inducing_points = get_array(document, "inducing_points", np.float32, [None, group_offsets[-1]])
    count = len(inducing_points)
    return Posterior(
        covariance=Covariance(group_offsets, term_variances, float(document["constant_variance"])),
        inducing_points=inducing_points,
        alpha=get_array(document, "alpha", np.float64, [None, count]),
        inverse_cholesky=get_array(document, "inverse_cholesky", np.float32, [count, count]),
    )


def _encode_residual_model(model: ResidualModel) -> Document:
    return {
        "forest": _encode_forest(model.forest),
        "kriging": None if model.kriging is None else _encode_kriging(model.kriging),
        "variance_scale": model.variance_scale,
    }


def _decode_residual_model(document: Document) -> ResidualModel:
    kriging = document["kriging"]
    return ResidualModel(
        forest=_decode_forest(document["forest"]),
        kriging=None if kriging is None else _decode_kriging(kriging),
        variance_scale=document["variance_scale"],
    )
