"""Validating a model against its two reference models, in folds or on a test set."""

from collections.abc import Mapping
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from xspatial2d.arguments import find_duplicates
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, format_list, warn
from xspatial2d.features.extraction import FeatureExtraction
from xspatial2d.features.table import FeatureTable
from xspatial2d.neighbourhood.names import make_unique_name
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.pipeline.training import FittedPipeline
from xspatial2d.prediction.context import PredictionContext
from xspatial2d.prediction.drivers import read_sample_features
from xspatial2d.runtime.progress import compute_with_progress
from xspatial2d.samples.response import Response
from xspatial2d.samples.table import locate_samples
from xspatial2d.validation.result import CrossValidation, ReferenceModels
from xspatial2d.validation.scoring import (
    get_observed_and_predicted,
    predict_held_out,
    score_folds,
    score_in_response_unit,
    summarise_scores,
)
from xspatial2d.validation.splits import Folds


def cross_validate(
    table: FeatureTable,
    response: Response,
    config: ModelConfig,
    folds: Folds,
    *,
    estimators: Mapping[str, BaseEstimator] | None = None,
    existing_fit: FittedPipeline | None = None,
) -> CrossValidation:
    """Score the model, or each of `estimators` as a replacement for its estimator.

    `existing_fit` is used instead of refitting the model. `folds` must then have one split, whose
    training rows are those of that fit.
    """
    if estimators is None:
        references = {"model": ReferenceModels("baseline", "coordinates")}
        model_configs = {"model": config}
    else:
        references = _name_reference_models(estimators)
        model_configs = {name: config.replace_estimator(item) for name, item in estimators.items()}
    configs = {}
    baselines: dict[str, str] = {}
    for name, model_config in model_configs.items():
        configs[name] = model_config
        configs[references[name].baseline] = model_config.build_baseline()
        configs[references[name].coordinates] = model_config.build_baseline(uses_location=True)
        baselines |= dict.fromkeys([name, *references[name]], references[name].baseline)

    results, selected_names = predict_held_out(
        table,
        response,
        configs,
        folds,
        with_intervals=True,
        existing_fits=None if existing_fit is None else {"model": existing_fit},
    )
    by_fold = score_folds(results)
    summary = summarise_scores(results, by_fold, baselines)
    distances = [
        table.sample_geometry.compute_nearest_distances(test_rows, train_rows)
        for train_rows, test_rows in folds.splits
    ]
    by_fold["distance"] = [np.median(fold_distances) for fold_distances in distances] * len(configs)
    summary["distance"] = np.median(np.concatenate(distances))
    if not response.classes:
        summary = summary.join(score_in_response_unit(results, response))
    return CrossValidation(
        summary=summary,
        by_fold=by_fold,
        predictions=_build_prediction_frame(table, response, results),
        selected=dict(zip(folds.labels, selected_names[next(iter(configs))], strict=True)),
        samples=table,
        response=response,
        folds=folds,
        configs=model_configs,
        reference_models=references,
        results=results,
    )


def validate_on_test_set(
    context: PredictionContext,
    points: pd.DataFrame,
    *,
    response: Response,
    config: ModelConfig,
    fitted: FittedPipeline,
) -> CrossValidation:
    """Score `fitted` on `points`, which are appended to the training table as its test fold."""
    training_table = context.training_table
    samples = locate_samples(points, context.raster.grid)
    test_response = response.read_test_column(samples.table)
    lazy_values = read_sample_features(context, samples, training_table.support)
    test_table = replace(
        training_table,
        geometry=samples.table.geometry,
        x=samples.x,
        y=samples.y,
        features=list(context.features),
        values=compute_with_progress(lazy_values, "Reading neighbourhoods"),
    )
    extraction = FeatureExtraction(table=test_table, reader=context.reader, samples=samples)
    table = extraction.append_to_training(training_table, ~np.isnan(test_response.values))
    all_values = np.append(response.values, test_response.values[table.is_row_used])

    train_rows, test_rows = np.split(np.arange(len(table)), [len(training_table)])
    shared_count = np.count_nonzero(table.sample_geometry.location_ids[test_rows] < len(train_rows))
    if shared_count:
        warn(
            f"{shared_count} of the {len(test_rows)} test samples lie where training samples do, "
            "so the scores are optimistic. Leave them out of one of the two sets."
        )
    folds = Folds(
        kind="test",
        labels=[0],
        splits=[(train_rows, test_rows)],
        block_size=training_table.sample_geometry.resolve_block_size(config.block_size),
    )
    return cross_validate(
        table,
        replace(test_response, values=all_values),
        replace(config, selected=fitted.selected),
        folds,
        existing_fit=fitted,
    )


def _name_reference_models(estimators: Mapping[str, BaseEstimator]) -> dict[str, ReferenceModels]:
    if not isinstance(estimators, Mapping) or not estimators:
        raise InputError(
            'estimators must name each regressor, as in {"linear": LinearRegression()}.'
        )
    references = {
        name: ReferenceModels(f"{name}_baseline", f"{name}_coordinates") for name in estimators
    }
    row_names = [row for name, pair in references.items() for row in (name, *pair)]
    duplicates = find_duplicates(["observed", "fold", "geometry", *row_names])
    if duplicates:
        raise InputError(
            f"The results would have two columns {format_list(duplicates)}. Rename the estimator."
        )
    return references


def _build_prediction_frame(
    table: FeatureTable, response: Response, results: pd.DataFrame
) -> gpd.GeoDataFrame:
    """Return `CrossValidation.predictions`: a row per test sample and a column per model."""
    results_by_model = {
        name: model_results.sort_values("row", kind="stable")
        for name, model_results in results.groupby("model", sort=False)
    }
    first_results = next(iter(results_by_model.values()))
    columns = {name: first_results[name].to_numpy() for name in ("observed", "fold")}
    for name, model_results in results_by_model.items():
        columns[name] = model_results["predicted"].to_numpy()
    if response.classes:
        columns |= _build_class_columns(response, results_by_model)

    rows = first_results["row"].to_numpy()
    covariates = table.get_frame(table.point_features).iloc[rows]
    predictor_names = []
    for name, values in covariates.items():
        if name in (*columns, "geometry"):
            name = make_unique_name(name, "_covariate", {*columns, *covariates, "geometry"})
        predictor_names.append(name)
        columns[name] = values.to_numpy()

    geometry = table.geometry.iloc[rows]
    frame = gpd.GeoDataFrame(pd.DataFrame(columns, geometry.index), geometry=geometry.values)
    frame.attrs = {"models": list(results_by_model), "predictors": predictor_names, "fold": "fold"}
    return frame


def _build_class_columns(
    response: Response, results_by_model: Mapping[str, pd.DataFrame]
) -> dict[str, Array]:
    """Return labels in place of class indices, and the probabilities."""
    labels = pd.Series(response.classes, dtype=int if response.is_binary else None).to_numpy()
    columns = {}
    for name, results in results_by_model.items():
        columns["observed"] = labels[results["observed"].astype(int)]
        _, probabilities = get_observed_and_predicted(results)
        if response.is_binary:
            columns[name] = probabilities[:, 1]
            continue
        columns[name] = labels[results["predicted"].astype(int)]
        for label, column in zip(labels, probabilities.T, strict=True):
            columns[f"{name}={label}"] = column
    return columns
