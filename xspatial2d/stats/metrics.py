"""Accuracy metrics and summary statistics.

A metric is NaN where it is undefined, as for a constant response, a single class or a prediction
that is not finite. A degenerate fold therefore neither fails nor warns.
"""

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn import metrics

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError

SUMMARY_COLUMNS = ["n", "mean", "sd", "skewness"]

# The upper quantile of a two-sided 95% confidence interval.
_CONFIDENCE_QUANTILE = 0.975


def compute_r_squared(observed: Array, predicted: Array) -> float:
    """Return 1 − SSE/SST, pooled over the outputs of (sample,) or (sample, output) arrays.

    For class indicators and probabilities this is the Brier skill score.

    This is the version for inner loops, such as the q statistic and permutation importance.
    scikit-learn's `r2_score` spends far longer on validating its input than on the sums.
    """
    if _is_constant(observed):
        return np.nan
    total_sum_of_squares = np.sum((observed - observed.mean(axis=0)) ** 2)
    return float(1 - np.sum((observed - predicted) ** 2) / total_sum_of_squares)


def compute_regression_metrics(observed: Array, predicted: Array) -> dict[str, float]:
    """Return `r2`, `rmse` and `mae` for arrays of shape (sample,) or (sample, 1)."""
    scores = dict.fromkeys(["r2", "rmse", "mae"], np.nan)
    if not np.isfinite(predicted).all():
        return scores
    scores["rmse"] = metrics.root_mean_squared_error(observed, predicted)
    scores["mae"] = metrics.mean_absolute_error(observed, predicted)
    if not _is_constant(observed):
        scores["r2"] = metrics.r2_score(observed, predicted)
    return scores


def compute_classification_metrics(indicators: Array, probabilities: Array) -> dict[str, float]:
    """Return `r2`, `accuracy`, `brier`, `log_loss` and, for two classes, `auc`.

    `r2` is the Brier skill score. For two classes, `brier` is the score of one class, not the sum.

    Args:
        indicators: (sample, class) one-hot encoding of the observed classes.
        probabilities: (sample, class) predicted probabilities.
    """
    labels = np.arange(indicators.shape[1])
    is_binary = len(labels) == 2
    scores = dict.fromkeys(["r2", "accuracy", "brier", "log_loss"], np.nan)
    if is_binary:
        scores["auc"] = np.nan
    if not np.isfinite(probabilities).all():
        return scores

    observed = indicators.argmax(axis=1)
    # Rounding error can put a probability above 1 or a sum off 1, which scikit-learn rejects.
    normalised = np.maximum(probabilities, 0)
    normalised /= normalised.sum(axis=1, keepdims=True)
    scores["accuracy"] = metrics.accuracy_score(observed, probabilities.argmax(axis=1))
    scores["brier"] = metrics.brier_score_loss(observed, normalised, labels=labels)
    scores["log_loss"] = metrics.log_loss(observed, normalised, labels=labels)
    if not _is_constant(observed):
        scores["r2"] = metrics.d2_brier_score(observed, normalised, labels=labels)
        if is_binary:
            scores["auc"] = float(metrics.roc_auc_score(observed, probabilities[:, 1]))
    return scores


def compute_concordance(observed: Array, predicted: Array) -> float:
    """Return Lin's (1989) concordance: the correlation, penalised for bias and unequal variance."""
    mean_squared_error = np.mean((observed - predicted) ** 2)
    bias = observed.mean() - predicted.mean()
    uncorrelated_error = observed.var() + predicted.var() + bias**2
    return 1 - _divide_or_nan(mean_squared_error, uncorrelated_error)


def compute_slope(observed: Array, predicted: Array) -> float:
    """Return the slope of the least-squares regression of `observed` on `predicted`."""
    centred = predicted - predicted.mean()
    return _divide_or_nan(np.vdot(centred, observed), np.vdot(centred, centred))


def estimate_r_squared_gain(
    blocks: Array, observed: Array, predicted: Array, reference: Array
) -> tuple[float, float, float]:
    """Return the gain in pooled R² over a reference model, and the bounds of its 95% interval.

    The interval is from a delete-one-block jackknife, so the errors of the two models are paired,
    and errors within a block may be correlated.

    Args:
        blocks: (sample,) block labels.
        observed: (sample, output) observations.
        predicted: (sample, output) predictions of the model.
        reference: (sample, output) predictions of the reference model.
    """
    _, block_indices = np.unique(blocks, return_inverse=True)

    def sum_squared_errors(predictions: Array) -> Array:
        return np.bincount(block_indices, np.square(observed - predictions).sum(axis=1))

    # Both have shape (block,).
    error_reductions = sum_squared_errors(reference) - sum_squared_errors(predicted)
    total_squares = sum_squared_errors(observed.mean(axis=0))

    gain = _divide_or_nan(error_reductions.sum(), total_squares.sum())
    if np.count_nonzero(total_squares) < 2:
        return gain, np.nan, np.nan
    replicates = (error_reductions.sum() - error_reductions) / (total_squares.sum() - total_squares)
    degrees_of_freedom = len(replicates) - 1
    standard_error = np.sqrt(degrees_of_freedom * replicates.var())
    margin = float(stdtrit(degrees_of_freedom, _CONFIDENCE_QUANTILE) * standard_error)
    return gain, gain - margin, gain + margin


def summarise_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return the `SUMMARY_COLUMNS`, with a row for each column of `table`.

    The minimum and maximum are omitted, because each would disclose one sample's value.
    """
    return table.agg(["count", "mean", "std", "skew"]).T.set_axis(SUMMARY_COLUMNS, axis=1)


def check_variation(response: Array, name: str = "The response") -> None:
    """Raise `InputError` if `response` is constant. `name` is the subject of the message."""
    if np.ptp(response) == 0:
        raise InputError(
            f"{name} is constant over the {len(response)} samples in use, so there is nothing to "
            "explain. Check that it is the right column."
        )


def _is_constant(values: Array) -> bool:
    """Return whether every sample, along axis 0, has the same values."""
    return not np.ptp(values, axis=0).any()


def _divide_or_nan(numerator: float | np.floating, denominator: float | np.floating) -> float:
    return float(numerator / denominator) if denominator != 0 else np.nan
