"""Partial dependence: the mean prediction over the training samples as one feature varies."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.estimators.outputs import Scores
from xspatial2d.estimators.residual_kriging import remove_kriging
from xspatial2d.features.definitions import Feature, NeighbourhoodFeature
from xspatial2d.features.table import FeatureTable
from xspatial2d.inspection.feature_labels import tabulate_features
from xspatial2d.pipeline.training import FittedPipeline
from xspatial2d.samples.response import Response

_MAX_BACKGROUND_SAMPLES = 500
_MAX_GAUSSIAN_PROCESS_CURVES = 12


class _Curve(NamedTuple):
    """A feature's (step,) `values`, and the (step, output) mean predictions at them."""

    values: Array
    effects: Array


def compute_partial_dependence(
    table: FeatureTable, response: Response, fitted: FittedPipeline, steps: int
) -> pd.DataFrame:
    """Return the curves, ordered so that each covariate has one before any has two."""
    covariates = pd.Series([table.source_covariates[item.covariate] for item in fitted.features])
    max_count = None
    if fitted.gaussian_process is not None:
        max_count = _MAX_GAUSSIAN_PROCESS_CURVES
        importances = fitted.gaussian_process.feature_importances
        covariates = covariates[_screen_features(fitted.features, covariates, importances)]
    curves = _compute_curves(table, fitted, covariates.index, steps)
    spans = np.array([np.ptp(curve.effects, axis=0).max() for curve in curves.values()])
    order = _interleave_covariates(covariates, spans)[:max_count]

    frames = [
        frame
        for index in order
        for frame in _tabulate_curve(fitted.features[index].name, curves[index], response)
    ]
    labels = tabulate_features([fitted.features[index] for index in order], table.units)
    result = pd.concat(frames, ignore_index=True).join(labels, on="name")
    result.attrs = {"response": response.transformed_name, "units": table.units}
    return result


def _compute_curves(
    table: FeatureTable, fitted: FittedPipeline, feature_indices: Sequence[int], steps: int
) -> dict[int, _Curve]:
    features = table.get_matrix(fitted.rows, fitted.features).astype(np.float64)
    stride = math.ceil(len(features) / _MAX_BACKGROUND_SAMPLES)
    background = features[::stride]
    coordinates = table.sample_geometry.coordinates[fitted.rows[::stride]]
    predict = remove_kriging(fitted.predictor).build_output_function([Scores()])

    curves = {}
    for index in feature_indices:
        values = np.unique(np.quantile(features[:, index], np.linspace(0.025, 0.975, steps)))
        varied = np.tile(background.T, len(values)).T
        varied[:, index] = np.repeat(values, len(background))
        (predictions,) = predict(varied, np.tile(coordinates, (len(values), 1)))
        effects = predictions.T.reshape(-1, len(values), len(background)).mean(axis=2).T
        curves[index] = _Curve(values, effects)
    return curves


def _tabulate_curve(name: str, curve: _Curve, response: Response) -> list[pd.DataFrame]:
    """Return a frame for each outcome. A binary response has only that of 1."""
    frames = [
        pd.DataFrame({"name": name, "value": curve.values, "effect": effect})
        for effect in curve.effects.T
    ]
    if not response.classes:
        return frames
    outcomes = zip(frames, response.classes, strict=True)
    frames = [frame.assign(outcome=outcome) for frame, outcome in outcomes]
    return frames[1:] if response.is_binary else frames


def _screen_features(
    features: Sequence[Feature], covariates: pd.Series, importances: Array
) -> list[int]:
    """Return the indices of the features to try, as the Gaussian process has too many.

    `importances` come from a forest, and can miss a cell value that the process depends on.
    """
    ranking = _interleave_covariates(covariates, importances)
    point_ranking = [i for i in ranking if not isinstance(features[i], NeighbourhoodFeature)]
    count = _MAX_GAUSSIAN_PROCESS_CURVES
    return sorted({*ranking[:count], *point_ranking[:count]})


def _interleave_covariates(covariates: pd.Series, scores: Array) -> list[int]:
    """Order the index of `covariates`: the highest score of each, then the second, and so on."""
    ranked = covariates.iloc[np.argsort(-scores, kind="stable")]
    return ranked.groupby(ranked).cumcount().sort_values(kind="stable").index.tolist()
