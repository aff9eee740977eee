"""Permutation importance: the decrease in held-out R² when features are shuffled."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.estimators.outputs import Scores
from xspatial2d.estimators.residual_kriging import remove_kriging
from xspatial2d.estimators.subsampling import subsample_rows
from xspatial2d.features.table import FeatureTable
from xspatial2d.inspection.feature_labels import tabulate_features
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.pipeline.training import FittedPipeline
from xspatial2d.samples.response import Response
from xspatial2d.stats.metrics import compute_r_squared
from xspatial2d.validation.fold_runner import run_in_folds
from xspatial2d.validation.splits import Folds

# The Gaussian process has many features to permute, so its test folds are subsampled.
_MAX_TEST_SAMPLES = 400


class Importances(NamedTuple):
    """The `importance` and `importance_sd`, largest first, of features and of whole covariates."""

    by_feature: pd.DataFrame
    by_covariate: pd.DataFrame


def compute_importances(
    table: FeatureTable,
    response: Response,
    config: ModelConfig,
    fitted: FittedPipeline,
    *,
    folds: Folds,
    repeats: int,
) -> Importances:
    """Refit on the features of `fitted` in each fold, and permute them among its test samples."""
    covariates = pd.Series([table.source_covariates[item.covariate] for item in fitted.features])
    covariate_groups = covariates.groupby(covariates, sort=False).indices
    feature_count = len(fitted.features)
    groups = [*np.arange(feature_count)[:, None], *covariate_groups.values()]
    if config.uses_gaussian_process:
        rng = np.random.default_rng(config.random_state)
        splits = [
            (train_rows, subsample_rows(test_rows, max_count=_MAX_TEST_SAMPLES, rng=rng))
            for train_rows, test_rows in folds.splits
        ]
        folds = replace(folds, splits=splits)

    fold_predictions = run_in_folds(
        table,
        response,
        {"model": replace(config, selected=fitted.selected)},
        folds,
        scorer=partial(_predict_permuted, groups, repeats, config.random_state),
        description="Importance",
    )
    predictions = np.concatenate(fold_predictions["model"], axis=2)
    observed = response.targets[np.concatenate([test_rows for _, test_rows in folds.splits])]
    r2 = np.array([[compute_r_squared(observed, run) for run in runs] for runs in predictions])
    decreases = r2[0] - r2[1:]
    means = decreases.mean(axis=1)
    standard_deviations = decreases.std(axis=1, ddof=1)

    by_feature = tabulate_features(fitted.features, table.units).assign(
        importance=means[:feature_count], importance_sd=standard_deviations[:feature_count]
    )
    by_covariate = pd.DataFrame(
        {"importance": means[feature_count:], "importance_sd": standard_deviations[feature_count:]},
        index=pd.Index(list(covariate_groups), name="covariate"),
    )
    return Importances(_sort_by_importance(by_feature), _sort_by_importance(by_covariate))


def _sort_by_importance(importances: pd.DataFrame) -> pd.DataFrame:
    return importances.sort_values("importance", ascending=False, kind="stable")


def _predict_permuted(
    groups: Sequence[Array],
    repeats: int,
    random_state: int,
    fitted: FittedPipeline,
    features: Array,
    coordinates: Array,
) -> Array:
    """Return (1 + group, repeat, sample, output): unpermuted, then with each group permuted."""
    rng = np.random.default_rng(random_state)
    predict = remove_kriging(fitted.predictor).build_output_function([Scores()])
    # Each feature is a contiguous row here, which is how the kernels read it.
    repeated_features = np.tile(features.T, repeats)
    repeated_coordinates = np.tile(coordinates, (repeats, 1))
    sample_indices = np.tile(np.arange(len(features)), (repeats, 1))

    predictions = predict(repeated_features.T, repeated_coordinates)
    for group in groups:
        permuted = repeated_features.copy()
        permuted[group] = features.T[group][:, rng.permuted(sample_indices, axis=1).ravel()]
        predictions += predict(permuted.T, repeated_coordinates)
    stacked = np.reshape(predictions, (len(predictions), repeats, len(features), -1))
    if fitted.kriging is None:
        return stacked
    # The kriged residuals do not depend on the features, so they are computed once.
    return stacked + fitted.kriging.predict(coordinates)[:, None]
