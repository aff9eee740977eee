"""Running the pipeline on some rows of a feature table: trim, select, and fit the estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import Predictor, TrainingData, find_component
from xspatial2d.estimators.gp.predictor import GaussianProcessPredictor
from xspatial2d.estimators.kriging import Kriging
from xspatial2d.estimators.residual_kriging import KrigedPredictor
from xspatial2d.features.definitions import Feature, NeighbourhoodFeature, filter_features
from xspatial2d.features.table import FeatureTable
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.pipeline.estimator_choice import build_estimator
from xspatial2d.pipeline.selection import select_features, trim_rows
from xspatial2d.samples.response import Response


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedPipeline:
    """A `predictor` on some `features` of a table, fitted to its `rows`.

    Attributes:
        frequencies: By name, each candidate's frequency in stability selection.
    """

    features: tuple[Feature, ...]
    rows: Array
    predictor: Predictor
    frequencies: dict[str, float] = field(default_factory=dict)

    @property
    def selected(self) -> tuple[NeighbourhoodFeature, ...]:
        return filter_features(self.features, NeighbourhoodFeature)

    @property
    def gaussian_process(self) -> GaussianProcessPredictor | None:
        return find_component(self.predictor, GaussianProcessPredictor)

    @property
    def kriging(self) -> Kriging | None:
        """The kriging of the residuals, with `residuals="kriging"`."""
        wrapper = find_component(self.predictor, KrigedPredictor)
        return None if wrapper is None else wrapper.kriging


def fit_pipeline(
    config: ModelConfig, table: FeatureTable, response: Response, rows: Array
) -> FittedPipeline:
    """Fit to `rows` of `table`. No step sees the response of any other row."""
    rows = trim_rows(config, response, rows)
    selection = select_features(config, table, response, rows)
    features: tuple[Feature, ...] = table.point_features + selection.features
    if selection.features and config.first_dimension is None:
        features = table.column_features + selection.features
    data = build_training_data(table, response, features, rows, block_size=config.block_size)
    return FittedPipeline(
        features=features,
        rows=rows,
        predictor=build_estimator(config, response, table.sample_geometry).fit(data),
        frequencies=selection.frequencies,
    )


def build_training_data(
    table: FeatureTable,
    response: Response,
    features: Sequence[Feature],
    rows: Array,
    *,
    block_size: float | None,
) -> TrainingData:
    """Return `features` and the response at `rows` of `table`, as an estimator takes them."""
    return TrainingData(
        features=table.get_matrix(rows, features),
        feature_names=[feature.name for feature in features],
        is_neighbourhood=np.array(
            [isinstance(feature, NeighbourhoodFeature) for feature in features]
        ),
        point_features=table.get_matrix(rows, table.point_features),
        coordinates=table.sample_geometry.coordinates[rows],
        response=response.select_rows(rows),
        blocks=table.sample_geometry.assign_blocks(block_size)[rows],
    )
