"""Held-out predictions as one long table, and the scores that are computed from it.

The table has a row for each model and test sample, and the columns `model`, `fold`, `row`,
`observed` and `predicted`, which are on the fitted scale or are class indices. Classes add
`probability_0` and so on. With intervals, `lower`, `upper` and `mean` are in the response's unit.
"""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.estimators.outputs import Mean, Quantiles, Scores
from xspatial2d.features.table import FeatureTable
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.pipeline.training import FittedPipeline
from xspatial2d.samples.response import Response
from xspatial2d.stats.metrics import (
    compute_classification_metrics,
    compute_concordance,
    compute_regression_metrics,
    compute_slope,
)
from xspatial2d.validation.fold_runner import Scorer, run_in_folds
from xspatial2d.validation.splits import Folds

INTERVAL_LEVELS = (0.05, 0.95)
_PROBABILITY_PREFIX = "probability_"


class HeldOutPredictions(NamedTuple):
    """The long table, and by model the names of the features that each fold selected."""

    results: pd.DataFrame
    selected_names: dict[Hashable, list[list[str]]]


def predict_held_out[Name: Hashable](
    table: FeatureTable,
    response: Response,
    configs: Mapping[Name, ModelConfig],
    folds: Folds,
    *,
    with_intervals: bool = False,
    existing_fits: Mapping[Name, FittedPipeline] | None = None,
) -> HeldOutPredictions:
    """Fit each of `configs` in each fold, and predict its test samples."""
    predict_columns: Scorer[dict[str, Array]]
    predict_columns = _predict_intervals if with_intervals else _predict_points
    if response.classes:
        predict_columns = partial(_predict_classes, len(response.classes))
    fold_results = run_in_folds(
        table,
        response,
        configs,
        folds,
        scorer=partial(_score_fold, predict_columns),
        description="Cross-validating",
        existing_fits=existing_fits,
    )
    frames = []
    selected_names: dict[Hashable, list[list[str]]] = {}
    for name, model_results in fold_results.items():
        selected_names[name] = [names for _, names in model_results]
        for label, (_, rows), (columns, _) in zip(
            folds.labels, folds.splits, model_results, strict=True
        ):
            keys = {"model": name, "fold": label, "row": rows, "observed": response.values[rows]}
            frames.append(pd.DataFrame(keys | columns))
    return HeldOutPredictions(pd.concat(frames, ignore_index=True), selected_names)


def get_observed_and_predicted(results: pd.DataFrame) -> tuple[Array, Array]:
    """Return two (sample, output) arrays: values, or class indicators and probabilities."""
    probabilities = results.filter(like=_PROBABILITY_PREFIX).to_numpy()
    if probabilities.size:
        return np.eye(probabilities.shape[1])[results["observed"].astype(int)], probabilities
    return results[["observed"]].to_numpy(), results[["predicted"]].to_numpy()


def score_folds(results: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each model and fold: `model`, `fold`, `n` and the metrics."""
    rows = [
        {"model": name, "fold": fold, "n": len(fold_results), **_compute_metrics(fold_results)}
        for (name, fold), fold_results in results.groupby(["model", "fold"], sort=False)
    ]
    return pd.DataFrame(rows)


def summarise_scores[Name: Hashable](
    results: pd.DataFrame, by_fold: pd.DataFrame, baselines: Mapping[Name, Name]
) -> pd.DataFrame:
    """Return a row for each model: the mean, SD and pooled value of each metric.

    `folds_better` counts the folds in which its error is below that of its entry in `baselines`.
    """
    fold_scores = dict(iter(by_fold.groupby("model", sort=False)))
    rows = {}
    for name, model_results in results.groupby("model", sort=False):
        row = {}
        for metric, pooled in _compute_metrics(model_results).items():
            row[metric] = fold_scores[name][metric].mean()
            row[f"{metric}_sd"] = fold_scores[name][metric].std()
            row[f"{metric}_pooled"] = pooled
        error_metric = "rmse" if "rmse" in row else "brier"
        if error_metric == "rmse":
            observed, predicted = get_observed_and_predicted(model_results)
            row["concordance"] = compute_concordance(observed, predicted)
            row["slope"] = compute_slope(observed, predicted)
        errors = fold_scores[name][error_metric].to_numpy()
        baseline_errors = fold_scores[baselines[name]][error_metric].to_numpy()
        row["folds_better"] = np.count_nonzero(errors < baseline_errors)
        rows[name] = row
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def score_in_response_unit(results: pd.DataFrame, response: Response) -> pd.DataFrame:
    """Return a row for each model: errors, bias, and the interval's coverage and width."""
    observed = response.transformation.invert_values(results["observed"])
    errors = response.transformation.invert_values(results["predicted"]) - observed
    sample_scores = {
        "coverage": (results["lower"] <= observed) & (observed <= results["upper"]),
        "width": results["upper"] - results["lower"],
        "error": abs(errors),
        "error_rms": errors**2,
        "bias": errors,
        "bias_of_mean": results["mean"] - observed,
    }
    means = pd.DataFrame(sample_scores).groupby(results["model"]).mean()
    return means.assign(error_rms=np.sqrt(means["error_rms"]))


def _compute_metrics(results: pd.DataFrame) -> dict[str, float]:
    observed, predicted = get_observed_and_predicted(results)
    if observed.shape[1] == 1:
        return compute_regression_metrics(observed, predicted)
    return compute_classification_metrics(observed, predicted)


def _score_fold(
    predict_columns: Scorer[dict[str, Array]],
    fitted: FittedPipeline,
    features: Array,
    coordinates: Array,
) -> tuple[dict[str, Array], list[str]]:
    selected_names = [feature.name for feature in fitted.selected]
    return predict_columns(fitted, features, coordinates), selected_names


def _predict_points(
    fitted: FittedPipeline, features: Array, coordinates: Array
) -> dict[str, Array]:
    return {"predicted": fitted.predictor.predict(features, coordinates, Scores())[:, 0]}


def _predict_intervals(
    fitted: FittedPipeline, features: Array, coordinates: Array
) -> dict[str, Array]:
    predict = fitted.predictor.build_output_function([Scores(), Quantiles(INTERVAL_LEVELS), Mean()])
    columns = np.hstack(predict(features, coordinates)).T
    return dict(zip(("predicted", "lower", "upper", "mean"), columns, strict=True))


def _predict_classes(
    class_count: int, fitted: FittedPipeline, features: Array, coordinates: Array
) -> dict[str, Array]:
    probabilities = fitted.predictor.predict(features, coordinates, Scores())
    # A test set can have further classes, after those of an existing fit. Their probability is 0.
    probabilities = np.pad(probabilities, [(0, 0), (0, class_count - probabilities.shape[1])])
    columns = {f"{_PROBABILITY_PREFIX}{i}": column for i, column in enumerate(probabilities.T)}
    return {"predicted": probabilities.argmax(axis=1), **columns}
