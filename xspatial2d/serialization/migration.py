"""The migration from format 1 to format 2. No other module knows the names of format 1.

Format 1 is a tree of `{tag: content}` values, whose tags and keys were the names of classes and
fields. It did not store the constants below, which are therefore frozen here.
"""

from typing import Any

import numpy as np
import pandas as pd

from xspatial2d.serialization.archive import Archive, Document
from xspatial2d.serialization.sklearn_objects import encode_parameter

_CONSTANTS = {
    "covariance_scale_count": 3,
    "kriging_neighbour_count": 32,
    "blocks_per_range": 4,
    "block_origin_offset": 0.3,
    "fill_radius_cells": 2,
    "earth_radius": 6_378_137.0,
    "date_epoch": "2000-01-01",
}
_GAUSSIAN_PROCESS_SETTINGS = {
    "feature_length_scale": 1.6,
    "location_length_scale": 0.08,
    "max_likelihood_samples": 1500,
    "max_inducing_points": 2000,
    "max_sparse_samples": 25_000,
}
_POINT_FEATURES = {
    "CellValue": {"type": "cell"},
    "ClassIndicator": {"type": "cell"},
    "ColumnValue": {"type": "column", "kind": "number"},
    "ColumnDays": {"type": "column", "kind": "date"},
    "ColumnIndicator": {"type": "column", "kind": "indicator"},
}
_STATISTICS = {
    "Quantiles": "quantiles",
    "OutlierStrengths": "outlier_strengths",
    "Moments": "moments",
    "ClassShares": "class_shares",
    "CoarseQuantiles": "coarse_quantiles",
    "CoarseShares": "coarse_class_shares",
}

# The fields of a format 1 class, with its name under "class".
type Record = dict[str, Any]


def migrate_format_1(archive: Archive) -> Document:
    """Return the format 2 document for a format 1 `archive`."""
    root = _untag_value(archive.model, archive)
    return {
        "constants": _CONSTANTS,
        "is_collection": "models" in root,
        "models": [_migrate_model(model) for model in root.get("models", [root])],
    }


def _untag_value(value: object, archive: Archive) -> Any:
    """Return plain values for the tagged JSON `value`. A class becomes a `Record`."""
    if isinstance(value, list):
        return [_untag_value(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "array":
        return archive.load_array(content)
    if isinstance(content, dict):
        return {"class": tag} | {key: _untag_value(item, archive) for key, item in content.items()}
    parts = _untag_value(content, archive)
    match tag:
        case "float":
            return float(parts[0])
        case "crs":
            return parts[0]
        case "dict":
            return dict(parts)
        case "objects":
            return np.array(parts, object)
        case "index":
            return pd.Index(parts[0], name=parts[1][0])
        case "series":
            return pd.Series(parts[0], parts[1], object)
        case "tuple" | "ruler" | "shapes" | "frame" | "estimator":
            return tuple(parts)
    raise ValueError(f"the tag {tag!r} is unknown")


def _migrate_model(model: Record) -> Document:
    variables = model["samples"]["variables"]
    columns = {repr(variable): column for column, variable in enumerate(variables)}
    recipe = model["recipe"]
    fitted = model["fitted"]
    response = model["response"]
    has_process = fitted["regressor"]["class"] in ("Process", "Chances")
    return {
        "config": _migrate_recipe(recipe, [columns[repr(item)] for item in recipe["candidates"]]),
        "samples": _migrate_samples(model["samples"]),
        "response": {
            "name": response["name"],
            "transform": response["transform"],
            "values": response["values"].astype(np.float64),
            "classes": response["classes"],
        },
        "fit": {
            "features": [columns[repr(variable)] for variable in fitted["variables"]],
            "rows": fitted["rows"],
            "frequencies": list(fitted["frequencies"].items()),
            "class_indices": list(fitted["classes"]),
            "predictor": _migrate_predictor(fitted),
        },
        "permutation_importances": None if has_process else fitted["weights"],
    }


def _migrate_recipe(recipe: Record, candidates: list[int]) -> Document:
    kept_keys = ("methods", "trim", "first_dimension", "residuals", "block_size", "random_state")
    return {key: recipe[key] for key in kept_keys} | {
        "candidates": candidates,
        "estimator": _migrate_estimator(recipe["estimator"]),
        "selector": _migrate_estimator(recipe["selector"]),
        "uses_location": recipe["coordinates"],
        "gaussian_process": _GAUSSIAN_PROCESS_SETTINGS,
    }


def _migrate_estimator(
    estimator: tuple[str, Record, Record] | str | None,
) -> Document | str | None:
    if not isinstance(estimator, tuple):
        return estimator
    name, parameters, attributes = estimator
    return {
        "type": name,
        "parameters": {key: encode_parameter(value) for key, value in parameters.items()},
        "attributes": {key: encode_parameter(value) for key, value in attributes.items()},
    }


def _migrate_samples(table: Record) -> Document:
    geometry, index, geometry_crs = table["geometry"]
    y_axis, x_axis, grid_crs, units = table["ruler"]
    axis_keys = ("centres", "step", "ulp")
    return {key: table[key] for key in ("x", "y", "values", "ranges", "support")} | {
        "geometry": geometry,
        "geometry_crs": geometry_crs,
        "index": _migrate_index(index),
        "features": [_migrate_variable(variable) for variable in table["variables"]],
        "units": units,
        "grid": {
            "y": dict(zip(axis_keys, y_axis, strict=True)),
            "x": dict(zip(axis_keys, x_axis, strict=True)),
            "crs": grid_crs,
        },
        "source_covariates": list(table["origins"].items()),
        "covariates": [_migrate_expectation(*pair) for pair in table["covariates"].items()],
        "left_out_index": _migrate_index(table["left_out"].index),
        "left_out_reasons": table["left_out"].tolist(),
        "is_row_used": table["rows_used"],
        "cell_features_from_columns": table["own_first"],
        "time_dim": table["dated"],
    }


def _migrate_index(index: pd.Index) -> Document:
    return {"labels": index.tolist(), "name": index.name}


def _migrate_variable(variable: Record) -> Document:
    common = {"covariate": variable["covariate"], "label": variable["label"]}
    parameters = dict(variable["statistic"])
    class_name = parameters.pop("class")
    if class_name in _POINT_FEATURES:
        return common | _POINT_FEATURES[class_name]
    statistic = {"type": _STATISTICS[class_name], **parameters}
    return common | {"type": "neighbourhood", "b": variable["b"], "statistic": statistic}


def _migrate_expectation(name: str, expectation: Record) -> Document:
    return {
        "name": name,
        "kind": expectation["kind"],
        "unit": expectation["unit"],
        "min": expectation["span"]["low"],
        "max": expectation["span"]["high"],
        "classes": list(expectation["classes"].items()),
    }


def _migrate_predictor(fitted: Record) -> Document:
    predictor = _migrate_regressor(fitted)
    if fitted["kriging"] is None:
        return predictor
    kriging = _migrate_kriging(fitted["kriging"])
    return {"type": "residual_kriging", "base": predictor, "kriging": kriging}


def _migrate_regressor(fitted: Record) -> Document:
    regressor = fitted["regressor"]
    match regressor["class"]:
        case "Process":
            return {"type": "gaussian_process", **_migrate_process(regressor, fitted["weights"])}
        case "Chances":
            return {
                "type": "gaussian_process_classifier",
                "gaussian_process": _migrate_process(regressor["process"], fitted["weights"]),
                "link_coefficients": regressor["link"],
                "link_score_offset": 0.02,
                "forest": _migrate_forest(regressor["forest"]),
                "forest_weight": 0.4,
            }
        case "Forest":
            return {
                "type": "forest",
                "forest": _migrate_forest(regressor),
                "training_features": regressor["table"],
                "training_response": regressor["response"],
            }
        case "Regression":
            training_features, feature_names = regressor["table"]
            return {
                "type": "linear",
                "estimator": _migrate_estimator(regressor["estimator"]),
                "class_order": np.arange(max(len(fitted["classes"]), 1)),
                "feature_names": feature_names,
                "training_features": training_features,
                "training_response": regressor["response"],
                # A regressor's residuals were always stored, so its folds are never needed.
                "residual_folds": np.zeros(len(training_features), np.int64),
                "residuals": regressor["settled"],
            }
    raise ValueError(f"the regressor {regressor['class']!r} is unknown")


def _migrate_process(process: Record, importances: np.ndarray) -> Document:
    embedding = process["embedding"]
    return {
        "knots": [{"points": knots} for knots in embedding["knots"]],
        "principal_axes": embedding["axes"],
        "location_origin": embedding["middle"],
        "location_length_scale": embedding["reach"],
        "term_variances": process["weights"],
        "constant_variance": process["constant"],
        "noise_variance": process["noise"],
        "inducing_points": process["centres"],
        "alpha": process["duals"],
        "inverse_cholesky": process["factor"],
        "residual_models": [_migrate_detail(detail) for detail in process["details"]],
        "target_means": process["mean"],
        "target_sd": process["spread"],
        "target_range": list(process["limits"]),
        "lower_bound": process["floor"],
        "variance_inflation": process["doubt"],
        "min_tail_probability": 1e-4,
        "variance_shares": process["shares"],
        "feature_importances": importances,
    }


def _migrate_detail(detail: Record) -> Document:
    kriging = detail["kriging"]
    return {
        "forest": _migrate_forest(detail["forest"]),
        "kriging": None if kriging is None else _migrate_kriging(kriging),
        "variance_scale": detail["left"],
    }


def _migrate_forest(forest: Record) -> Document:
    nodes = forest["nodes"]
    return {
        "roots": forest["roots"],
        "split_features": nodes["variable"].astype(np.int32),
        "thresholds": nodes["threshold"],
        "left_children": nodes["left"],
        "right_children": nodes["right"],
        "node_values": np.atleast_2d(forest["means"]),
        "feature_offsets": forest["origin"],
    }


def _migrate_kriging(kriging: Record) -> Document:
    variogram = kriging["variogram"]
    return {key: variogram[key] for key in ("nugget", "partial_sill", "range")} | {
        "coordinates": kriging["points"],
        "values": kriging["values"],
        "variance_neighbour_count": 6,
        "min_nugget_ratio": 1e-8,
    }
