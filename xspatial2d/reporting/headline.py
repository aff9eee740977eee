"""Held-out scores for the depth, date or other column values that a report's map shows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.features.columns import read_column_features
from xspatial2d.features.definitions import ColumnFeature
from xspatial2d.samples.dates import DATE_EPOCH
from xspatial2d.validation.result import CrossValidation
from xspatial2d.validation.scoring import get_observed_and_predicted, score_in_response_unit

_MIN_SAMPLE_COUNT = 10
_MIN_WINDOW_COUNT = 30
_WINDOW_FRACTION = 0.1
_RELATIVE_TOLERANCE = 1e-12


@dataclass(frozen=True, kw_only=True)
class Headline:
    """Scores of `sample_count` held-out samples.

    `is_pooled` means all of them: either the map has no `at`, or too few samples match it.
    `windows` describes the values of the nearest samples, if those replace an exact match.
    """

    scores: Mapping[str, float]
    sample_count: int
    is_pooled: bool
    windows: list[str]


def compute_headline(validation: CrossValidation, at: Mapping[str, object]) -> Headline:
    """Score the held-out samples that match `at`, or else the nearest ones, or else all."""
    results = validation.results
    results = results[results["model"] == validation.summary.index[0]]
    table = validation.samples
    features = [feature for feature in table.column_features if feature.covariate in at]
    values = table.get_matrix(results["row"].to_numpy(), features).astype(np.float64)
    requested = read_column_features(pd.DataFrame([at]), features, table.time_dim)[0]
    offsets = values - requested
    indices = _select_samples(offsets, features) if features else None
    if indices is None:
        scores = _compute_scores(validation, results, np.empty((len(results), 0)))
        return Headline(scores=scores, sample_count=len(results), is_pooled=True, windows=[])
    windows = [
        _describe_window(feature, values[indices, column])
        for column, feature in enumerate(features)
        if offsets[indices, column].any()
    ]
    scores = _compute_scores(validation, results.iloc[indices], offsets[indices])
    return Headline(scores=scores, sample_count=len(indices), is_pooled=False, windows=windows)


def _select_samples(offsets: Array, features: list[ColumnFeature]) -> Array | None:
    """Return the indices of the samples to score, or None if too few are near the mapped values.

    `offsets` is (sample, feature): each sample's values minus the mapped ones.
    """
    is_numeric = np.array([not feature.is_categorical for feature in features])
    candidates = np.flatnonzero(~offsets[:, ~is_numeric].any(axis=1))
    if len(candidates) < _MIN_SAMPLE_COUNT:
        return None
    numeric_offsets = offsets[np.ix_(candidates, is_numeric)]
    is_exact = ~numeric_offsets.any(axis=1)
    if is_exact.sum() >= _MIN_SAMPLE_COUNT:
        return candidates[is_exact]
    # The nearest samples say nothing about the error of an extrapolation.
    if (numeric_offsets.min(axis=0) > 0).any() or (numeric_offsets.max(axis=0) < 0).any():
        return None
    deviations = numeric_offsets.std(axis=0)
    distances = np.linalg.norm(numeric_offsets / np.where(deviations > 0, deviations, 1), axis=1)
    window_count = max(_MIN_WINDOW_COUNT, int(_WINDOW_FRACTION * len(candidates)))
    window_count = max(min(window_count, len(candidates) // 3), _MIN_SAMPLE_COUNT)
    return candidates[distances <= np.sort(distances)[window_count - 1]]


def _compute_scores(
    validation: CrossValidation, results: pd.DataFrame, offsets: Array
) -> dict[str, float]:
    """Return the metrics of the rows `results`, whose `offsets` are (sample, feature)."""
    observed, predicted = get_observed_and_predicted(results)
    scores = {"r2": _compute_detrended_r_squared(observed, predicted, offsets)}
    if not validation.response.classes:
        return scores | score_in_response_unit(results, validation.response).iloc[0].to_dict()
    return scores | {
        "accuracy": float(np.mean(observed.argmax(axis=1) == predicted.argmax(axis=1))),
        "majority_fraction": float(observed.mean(axis=0).max()),
    }


def _compute_detrended_r_squared(observed: Array, predicted: Array, offsets: Array) -> float:
    """Return R² against a quadratic trend in `offsets`, which is the mean if they are constant.

    A map at one depth explains none of the variation between depths, even within a window.
    """
    scaled = offsets / np.maximum(np.abs(offsets).max(axis=0), np.finfo(float).tiny)
    design = np.column_stack([np.ones(len(observed)), scaled, scaled**2])
    coefficients, _, rank, _ = np.linalg.lstsq(design, observed)
    residuals = observed - design @ coefficients
    is_exact_fit = np.abs(residuals).max() <= _RELATIVE_TOLERANCE * np.abs(observed).max()
    if rank >= len(observed) or is_exact_fit:
        return np.nan
    # Corrected for the degrees of freedom that the trend uses.
    total_sum_of_squares = np.sum(residuals**2) * (len(observed) - 1) / (len(observed) - rank)
    return float(1 - np.sum((observed - predicted) ** 2) / total_sum_of_squares)


def _describe_window(feature: ColumnFeature, values: Array) -> str:
    """Return the range of `values` with the column's name, as in "depth 40 to 60"."""
    limits = dict.fromkeys([values.min(), values.max()])
    if feature.kind == "date":
        labels = [
            str((pd.Timestamp(DATE_EPOCH) + pd.Timedelta(days=limit)).date()) for limit in limits
        ]
    else:
        labels = [f"{limit:.4g}" for limit in limits]
    return f"{feature.covariate} {' to '.join(labels)}"
