"""The model of a map's errors, from which district intervals are computed."""

from dataclasses import replace

import numpy as np

from xspatial2d.estimators.gp.regressor import GaussianProcessRegressor
from xspatial2d.features.table import FeatureTable
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.pipeline.training import FittedPipeline, build_training_data
from xspatial2d.prediction.block_kriging import ErrorModel
from xspatial2d.samples.response import Response
from xspatial2d.validation.scoring import get_observed_and_predicted, predict_held_out
from xspatial2d.validation.splits import Folds


def fit_error_model(
    table: FeatureTable, response: Response, config: ModelConfig, fitted: FittedPipeline
) -> ErrorModel:
    """Use the model's Gaussian process or, if it has none, fit one to its held-out residuals."""
    if fitted.gaussian_process is not None:
        return ErrorModel(gaussian_process=fitted.gaussian_process)
    configs = {"model": replace(config, selected=fitted.selected, residuals=None)}
    folds = Folds.from_argument(table, response, config, "random")
    results, _ = predict_held_out(table, response, configs, folds)
    observed, predicted = get_observed_and_predicted(results)
    residuals = observed - predicted

    rows = results["row"].to_numpy()
    data = build_training_data(table, response, fitted.features, rows, block_size=config.block_size)
    regressor = GaussianProcessRegressor(
        diameter=table.sample_geometry.diameter,
        random_state=config.random_state,
        settings=config.gaussian_process,
    )
    importances = regressor.estimate_importances(data.features, residuals)
    process = regressor.fit_targets(data, residuals, importances=importances, lower_bound=-np.inf)
    return ErrorModel(gaussian_process=process, is_fitted_to_residuals=True, kriging=fitted.kriging)
