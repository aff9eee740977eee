"""Features at all the samples, and then the table of the samples that a response can use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xspatial2d.arguments import check_known_names, parse_names
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, format_list, warn
from xspatial2d.features.candidates import build_raster_features
from xspatial2d.features.columns import build_column_features
from xspatial2d.features.definitions import (
    ColumnFeature,
    Feature,
    NeighbourhoodFeature,
    filter_features,
)
from xspatial2d.features.reader import FeatureReader, choose_ranges
from xspatial2d.features.table import FeatureTable
from xspatial2d.features.times import find_time_dim, get_time_index
from xspatial2d.geometry.crs import transform_coordinates
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.neighbourhood.statistics import Statistic
from xspatial2d.raster.georeference import Spatial
from xspatial2d.raster.schema import CovariateSchema
from xspatial2d.raster.stack import Layer, RasterStack, build_raster_stack
from xspatial2d.runtime.progress import compute_with_progress
from xspatial2d.samples.labels import Label
from xspatial2d.samples.table import Samples, locate_samples

_MIN_USABLE_SAMPLES = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureExtraction:
    """`table` has a row for each of `samples`, with NaN where it lacks a feature."""

    table: FeatureTable
    reader: FeatureReader
    samples: Samples

    def select_usable_samples(
        self, has_response: Array, response_name: str | None = None
    ) -> FeatureTable:
        """Return the samples that have a response and every feature, and warn of the others."""
        table = self.table
        reasons = self._find_exclusion_reasons(has_response, response_name)
        is_used = reasons.isna().to_numpy()
        # A class feature that is zero at every usable sample is uninformative, and whether it was
        # generated depends on the windows that were read.
        columns = [
            column
            for column, feature in enumerate(table.features)
            if not feature.is_categorical or table.values[is_used, column].any()
        ]
        return replace(
            table,
            geometry=table.geometry[is_used],
            x=table.x[is_used],
            y=table.y[is_used],
            features=[table.features[column] for column in columns],
            values=table.values[np.ix_(is_used, columns)],
            left_out=reasons.dropna(),
            is_row_used=is_used,
        )

    def append_to_training(self, training: FeatureTable, has_response: Array) -> FeatureTable:
        """Return the `training` samples, followed by the usable ones of these in the same CRS."""
        table = self.table
        reasons = self._find_exclusion_reasons(has_response, None)
        is_used = reasons.isna().to_numpy()
        x, y = transform_coordinates(
            table.x[is_used],
            table.y[is_used],
            self.reader.raster.grid.crs,
            training.grid_metric.grid.crs,
        )
        geometry = table.geometry[is_used]
        if training.geometry.crs and geometry.crs:
            geometry = geometry.to_crs(training.geometry.crs)
        else:
            geometry = geometry.set_crs(training.geometry.crs, allow_override=True)
        training_values = training.values[:, training.get_column_indices(table.features)]
        return replace(
            table,
            geometry=pd.concat([training.geometry, geometry]),
            x=np.append(training.x, x),
            y=np.append(training.y, y),
            values=np.vstack([training_values, table.values[is_used]]),
            left_out=reasons.dropna(),
            is_row_used=is_used,
        )

    def _find_exclusion_reasons(self, has_response: Array, response_name: str | None) -> pd.Series:
        """Return why each sample is left out, or None, and report the exclusions."""
        samples = self.samples
        is_missing = np.isnan(self.table.values)
        lacks_feature = is_missing.any(axis=1)
        is_on_raster = self.reader.raster.grid.contains_positions(samples.positions)
        feature_reasons = [f"no value of {feature.covariate}" for feature in self.table.features]

        # Each reason overrides those before it.
        reasons = np.full(len(samples), None)
        first_missing = is_missing[lacks_feature].argmax(axis=1)
        reasons[lacks_feature] = np.array(feature_reasons, object)[first_missing]
        reasons[self.reader.get_time_indices(samples) < 0] = (
            f"no raster for its {self.table.time_dim}"
        )
        reasons[~has_response] = "no response"
        reasons[lacks_feature & ~is_on_raster] = "outside the raster"
        reasons[np.isnan(samples.x)] = "no coordinates"
        series = pd.Series(reasons, samples.table.index, name="reason")
        _report_exclusions(series, response_name)
        return series


def extract_features(
    source: Spatial,
    points: gpd.GeoDataFrame,
    statistics: Mapping[Statistic, Sequence[Label]],
    *,
    b: ArrayLike | None,
    units: str,
    support: str,
    cell_features_from_columns: bool,
    neighbourhood: str | Iterable[str] | None = None,
    uses_pyramid: bool = False,
    columns: Sequence[str] | None = None,
) -> FeatureExtraction:
    """Generate and read the features of `source` at `points`. See `build_raster_features`.

    With `columns`, even an empty list, each sample reads the rasters at its own time.
    """
    raster = build_raster_stack(source)
    grid_metric = GridMetric.from_grid(raster.grid, units)
    samples = locate_samples(points, raster.grid)
    ranges = choose_ranges(grid_metric, b, samples, uses_pyramid=uses_pyramid)
    expanded_covariates = (
        list(raster.kinds) if neighbourhood is None else parse_names(neighbourhood)
    )
    check_known_names("covariate", expanded_covariates, raster.kinds)
    time_dim = None if columns is None else find_time_dim(raster, points)
    column_features = _build_table_features(points, columns or (), raster, time_dim)
    schemas = _build_schemas(raster, time_dim)

    def add_range_check(name: str, layer: Layer) -> Layer:
        return schemas[raster.source_covariates[name]].add_range_check(layer)

    reader = FeatureReader(
        raster=raster, grid_metric=grid_metric, time_dim=time_dim, prepare_layer=add_range_check
    )
    generated = build_raster_features(
        reader,
        samples,
        statistics,
        ranges=ranges,
        expanded_covariates=expanded_covariates,
        uses_pyramid=uses_pyramid,
    )
    for covariate, classes in generated.classes.items():
        schemas[covariate] = schemas[covariate].add_classes(classes)
    features: list[Feature] = [
        *generated.cell_features,
        *column_features,
        *generated.neighbourhood_features,
    ]
    lazy_values = reader.read_matrix(
        samples, features, support=support, cell_features_from_columns=cell_features_from_columns
    )
    column_sources = {feature.covariate: feature.covariate for feature in column_features}
    table = FeatureTable(
        geometry=samples.table.geometry,
        x=samples.x,
        y=samples.y,
        features=features,
        values=np.asfortranarray(compute_with_progress(lazy_values, "Reading neighbourhoods")),
        ranges=ranges,
        grid_metric=grid_metric,
        support=support,
        source_covariates=raster.source_covariates | column_sources,
        covariate_schemas=schemas,
        left_out=pd.Series(),
        is_row_used=np.ones(len(samples), bool),
        cell_features_from_columns=cell_features_from_columns,
        time_dim=time_dim,
    )
    return FeatureExtraction(table=table, reader=reader, samples=samples)


def warn_of_zero_features(table: FeatureTable, features: Iterable[Feature]) -> list[str]:
    """Warn of the outlier strengths that are zero at every sample, and return their names."""
    candidates = filter_features(features, NeighbourhoodFeature)
    strengths = [feature for feature in candidates if feature.statistic.grows_with_cell_count]
    frame = table.get_frame(strengths)
    zero_names = frame.columns[~frame.to_numpy().any(axis=0)].tolist()
    if zero_names:
        warn(
            f"Variables that are zero at every sample are set aside ({len(zero_names)}): "
            f"{format_list(zero_names, 6)}. Their ranges hold too few cells, or no outliers."
        )
    return zero_names


def _build_table_features(
    points: pd.DataFrame, columns: Sequence[str], raster: RasterStack, time_dim: str | None
) -> list[ColumnFeature]:
    features = [
        feature
        for name in columns
        if name != time_dim
        for feature in build_column_features(points, name)
    ]
    if time_dim:
        times = get_time_index(raster, time_dim).to_frame()
        features += build_column_features(times, time_dim, is_time_dim=True)
    return features


def _build_schemas(raster: RasterStack, time_dim: str | None) -> dict[str, CovariateSchema]:
    schemas = {}
    for name, layer in raster.get_layers(time_dim).items():
        covariate = raster.source_covariates[name]
        if covariate not in schemas:  # an angle has two layers
            schemas[covariate] = CovariateSchema.from_covariate(
                raster.covariates[covariate], raster.kinds[covariate], layer
            )
    return schemas


def _report_exclusions(reasons: pd.Series, response_name: str | None) -> None:
    excluded = reasons.dropna()
    descriptions = []
    for reason, rows in excluded.groupby(excluded.to_numpy()).groups.items():
        phrase = f"with {reason}" if reason.startswith("no ") else reason
        descriptions.append(f"{len(rows)} {phrase} ({format_list(rows, 5)})")
    summary = "; ".join(descriptions)
    subject = "samples" if response_name is None else f"samples of {response_name}"

    usable_count = len(reasons) - len(excluded)
    if usable_count < _MIN_USABLE_SAMPLES:
        advice = f"Left out: {summary}." if summary else "Add samples."
        raise InputError(
            f"Only {usable_count} {subject} are usable, and at least {_MIN_USABLE_SAMPLES} are "
            f"needed. {advice}"
        )
    if len(excluded):
        warn(
            f"{len(excluded)} {subject} are left out: {summary}. "
            f"The result's `left_out` lists them."
        )
