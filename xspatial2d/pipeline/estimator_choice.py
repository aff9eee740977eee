"""The one place where a configuration chooses an algorithm."""

from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier

from xspatial2d.estimators.base import Estimator
from xspatial2d.estimators.classifier import Classifier
from xspatial2d.estimators.coordinates import CoordinateFeatures
from xspatial2d.estimators.gp.classifier import GaussianProcessClassifier
from xspatial2d.estimators.gp.regressor import GaussianProcessRegressor
from xspatial2d.estimators.random_forest import RandomForest
from xspatial2d.estimators.regressor import TransformedRegressor
from xspatial2d.estimators.residual_kriging import ResidualKriging
from xspatial2d.estimators.sklearn_adapter import SklearnEstimator, clone_with_seed
from xspatial2d.features.table import FeatureTable
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.pipeline.selection import MAX_SCREENED_FEATURES
from xspatial2d.samples.response import Response
from xspatial2d.stats.blocks import SampleGeometry

# Measured peaks of a fit.
_BYTES_PER_FEATURE_VALUE = 40
_BYTES_PER_COVARIANCE_ENTRY = 60
_FOREST_BYTES_PER_SAMPLE = 30_000


def build_estimator(config: ModelConfig, response: Response, geometry: SampleGeometry) -> Estimator:
    """Return the estimator that `config` describes, whose outputs are in the response's unit."""
    if config.uses_gaussian_process:
        estimator = _build_gaussian_process(config, response, geometry)
    else:
        estimator = _build_sklearn_adapter(config, response, geometry)
    if response.classes:
        return Classifier(base=estimator)
    return TransformedRegressor(base=estimator, transform=response.transformation)


def build_sklearn_estimator(config: ModelConfig, response: Response) -> BaseEstimator:
    """Return a seeded clone of `config.estimator`, or of the published methods' default forest."""
    estimator = config.estimator
    if estimator is None and response.classes:
        estimator = RandomForestClassifier(500, min_samples_split=6)
    elif estimator is None:
        estimator = RandomForest()
    return clone_with_seed(estimator, config.random_state)


def get_estimator_name(config: ModelConfig, response: Response) -> str:
    """Return the name that summaries and file metadata give the estimator."""
    if config.uses_gaussian_process:
        return "GaussianProcess"
    return type(build_sklearn_estimator(config, response)).__name__


def estimate_fit_bytes(config: ModelConfig, table: FeatureTable) -> int:
    """Return roughly the peak memory of one fit, which limits how many run at once."""
    sample_count = len(table)
    feature_count = min(len(table.features), 2 * MAX_SCREENED_FEATURES)
    table_bytes = _BYTES_PER_FEATURE_VALUE * sample_count * feature_count
    if config.uses_gaussian_process:
        matrix_side = int(min(sample_count, config.gaussian_process.max_exact_samples))
        return table_bytes + _BYTES_PER_COVARIANCE_ENTRY * matrix_side**2
    return table_bytes + _FOREST_BYTES_PER_SAMPLE * sample_count


def _build_gaussian_process(
    config: ModelConfig, response: Response, geometry: SampleGeometry
) -> Estimator:
    regressor = GaussianProcessRegressor(
        diameter=geometry.diameter if config.uses_location else None,
        random_state=config.random_state,
        settings=config.gaussian_process,
    )
    return GaussianProcessClassifier(regressor=regressor) if response.classes else regressor


def _build_sklearn_adapter(
    config: ModelConfig, response: Response, geometry: SampleGeometry
) -> Estimator:
    adapter = SklearnEstimator(
        estimator=build_sklearn_estimator(config, response),
        random_state=config.random_state,
        uses_labels=config.estimator is not None,
    )
    estimator: Estimator = ResidualKriging(base=adapter) if config.residuals else adapter
    if config.uses_location:
        return CoordinateFeatures(base=estimator, projection=geometry.build_plane_projection())
    return estimator
