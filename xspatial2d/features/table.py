"""The table that models and SOH learn from: features at the usable samples, and their locations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.features.definitions import (
    ColumnFeature,
    Feature,
    NeighbourhoodFeature,
    filter_features,
)
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.neighbourhood.plan import get_longest_exact_range
from xspatial2d.neighbourhood.statistics import format_number
from xspatial2d.raster.schema import CovariateSchema
from xspatial2d.stats.blocks import SampleGeometry


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureTable:
    """Features at samples. It does not depend on the values of any response.

    Attributes:
        x: (sample,), in the CRS of the grid. A polygon's is that of its centroid.
        values: (sample, feature).
        grid_metric: Distances on the grid that the features were read from.
        source_covariates: By layer or column, the covariate as the user named it. An angle has
            two layers, its sine and its cosine.
        covariate_schemas: By covariate, what other rasters must conform to.
        left_out: By the index of each unusable sample, the reason.
        is_row_used: A mask over the samples as they were given.
        cell_features_from_columns: Whether the samples' columns gave the first dimension.
        time_dim: The dimension of the rasters along which each sample read its date.
    """

    geometry: gpd.GeoSeries
    x: Array
    y: Array
    features: Sequence[Feature]
    values: Array
    ranges: tuple[float, ...]
    grid_metric: GridMetric
    support: str
    source_covariates: Mapping[str, str]
    covariate_schemas: Mapping[str, CovariateSchema]
    left_out: pd.Series
    is_row_used: Array
    cell_features_from_columns: bool
    time_dim: str | None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def point_features(self) -> tuple[Feature, ...]:
        """The first dimension: the cell features and the column features."""
        return tuple(item for item in self.features if not isinstance(item, NeighbourhoodFeature))

    @property
    def column_features(self) -> tuple[ColumnFeature, ...]:
        return filter_features(self.features, ColumnFeature)

    @property
    def neighbourhood_features(self) -> tuple[NeighbourhoodFeature, ...]:
        return filter_features(self.features, NeighbourhoodFeature)

    @property
    def units(self) -> str:
        return self.grid_metric.distance_metric.units

    @property
    def ranges_text(self) -> str:
        return ", ".join(map(format_number, self.ranges))

    @cached_property
    def sample_geometry(self) -> SampleGeometry:
        longest_range = get_longest_exact_range(self.neighbourhood_features)
        return SampleGeometry(self.grid_metric.distance_metric, self.x, self.y, longest_range)

    def get_column_indices(self, features: Iterable[Feature]) -> list[int]:
        """Return the column of `values` that holds each of `features`."""
        return [self._column_indices[feature] for feature in features]

    def get_matrix(self, rows: Array, features: Iterable[Feature]) -> Array:
        """Return the (row, feature) values."""
        return self.values[np.ix_(rows, np.array(self.get_column_indices(features), int))]

    def get_frame(self, features: Sequence[Feature]) -> pd.DataFrame:
        """Return `features` at all the samples, by name."""
        values = self.values[:, self.get_column_indices(features)]
        return pd.DataFrame(values, self.geometry.index, [feature.name for feature in features])

    def describe_label(self, feature: Feature) -> str:
        """Return the quantile, sign or class of `feature`. A class code gives its meaning."""
        if feature.label is None:
            return ""
        if isinstance(feature, ColumnFeature):
            return str(feature.label)
        if feature.is_categorical and not isinstance(feature.label, str):
            schema = self.covariate_schemas[self.source_covariates[feature.covariate]]
            meaning = schema.classes.get(feature.label)
            if meaning:
                return meaning.replace("_", " ")
        return feature.statistic.describe_label(feature.label)

    @cached_property
    def _column_indices(self) -> dict[Feature, int]:
        return {feature: index for index, feature in enumerate(self.features)}
