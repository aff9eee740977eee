"""Where and when to predict: rasters that conform to the training table, an area, and `at=`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xspatial2d.arguments import check_known_names, find_duplicates
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list
from xspatial2d.features.columns import read_column_features
from xspatial2d.features.definitions import (
    ColumnFeature,
    Feature,
    NeighbourhoodFeature,
    RasterFeature,
    filter_features,
    get_raster_features,
)
from xspatial2d.features.reader import FeatureReader
from xspatial2d.features.table import FeatureTable
from xspatial2d.features.times import build_missing_time_error, get_time_index, match_times
from xspatial2d.geometry.crs import is_same_crs
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.geometry.grid import Grid
from xspatial2d.io.regions import AreaSource, open_vector_or_mask
from xspatial2d.neighbourhood.area_mask import AreaMask, build_area_mask
from xspatial2d.neighbourhood.plan import Plan, get_longest_exact_range
from xspatial2d.neighbourhood.windows import Window
from xspatial2d.prediction.tile_predictor import OutputRequest, TilePredictor
from xspatial2d.raster.georeference import Spatial
from xspatial2d.raster.stack import Layer, RasterStack, build_raster_stack

# Outlier strengths are comparable between grids whose cell sizes differ by at most this fraction.
_CELL_SIZE_TOLERANCE = 0.02

# By column or time dimension, one value or a list.
type ScenarioValues = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class PredictionContext:
    """Reads `features` from rasters as they were read for `training_table`.

    Attributes:
        at: The values of the time dimension and of the column features. Each combination of them
            is one *scenario*.
        scalar_columns: The keys of `at` that were given one value, and so become no dimension.
    """

    training_table: FeatureTable
    reader: FeatureReader
    features: Sequence[Feature]
    area: AreaMask | None
    at: dict[str, pd.Index]
    scalar_columns: tuple[str, ...]

    @classmethod
    def from_rasters(
        cls,
        source: Spatial,
        training_table: FeatureTable,
        features: Sequence[Feature],
        *,
        area: AreaSource | None = None,
        at: ScenarioValues | None = None,
    ) -> PredictionContext:
        """Check that `source` has the covariates of `features`, and parse `area` and `at`."""
        schemas = training_table.covariate_schemas
        covariates = [
            training_table.source_covariates[feature.covariate]
            for feature in get_raster_features(features)
        ]
        raster = build_raster_stack(source, {name: schemas[name].kind for name in covariates})
        grid_metric = _build_grid_metric(raster.grid, training_table, features)

        requested = dict(at or {})
        columns = dict.fromkeys(feature.covariate for feature in training_table.column_features)
        check_known_names("column", requested, columns)
        time_dim = training_table.time_dim
        if time_dim and time_dim in source.coords and source[time_dim].ndim == 0:
            # After ds.sel(year=2020), the time is a scalar coordinate.
            time = source[time_dim].values
            requested.setdefault(time_dim, time[()])
            extra_dims = {**raster.extra_dims, time_dim: xr.Variable(time_dim, [time])}
            raster = replace(raster, extra_dims=extra_dims)

        def conform_layer(name: str, layer: Layer) -> Layer:
            covariate = raster.source_covariates[name]
            return schemas[covariate].conform_layer(raster.covariates[covariate], layer)

        return cls(
            training_table=training_table,
            reader=FeatureReader(
                raster=raster,
                grid_metric=grid_metric,
                time_dim=time_dim,
                prepare_layer=conform_layer,
            ),
            features=features,
            at=_parse_scenario_values(requested, raster, time_dim),
            area=None if area is None else build_area_mask(open_vector_or_mask(area), raster),
            scalar_columns=tuple(name for name, value in requested.items() if np.ndim(value) == 0),
        )

    @property
    def raster(self) -> RasterStack:
        return self.reader.raster

    @property
    def grid_metric(self) -> GridMetric:
        return self.reader.grid_metric

    @property
    def extent(self) -> Window:
        """The cells that bound the area."""
        if self.area is not None:
            return self.area.extent
        row_count, column_count = self.raster.grid.shape
        return Window(range(row_count), range(column_count))

    @property
    def raster_features(self) -> tuple[RasterFeature, ...]:
        return get_raster_features(self.features)

    @property
    def time_index(self) -> int:
        """The index of the first scenario's time along the rasters' time dimension."""
        time_dim = self.training_table.time_dim
        if time_dim not in self.at or time_dim not in self.raster.extra_dims:
            return 0
        return get_time_index(self.raster, time_dim).get_loc(self.at[time_dim][0])

    def include_all_times(self) -> PredictionContext:
        """Return the context with a scenario for each raster time, unless `at` has times."""
        time_dim = self.training_table.time_dim
        if time_dim is None or time_dim in self.at or time_dim not in self.raster.extra_dims:
            return self
        return replace(self, at={time_dim: get_time_index(self.raster, time_dim), **self.at})

    def split_scenarios(self) -> list[PredictionContext]:
        """Return a context for each scenario, with the last key of `at` varying fastest."""
        choices = [[values[[i]] for i in range(len(values))] for values in self.at.values()]
        return [
            replace(self, at=dict(zip(self.at, combination, strict=True)))
            for combination in product(*choices)
        ]

    def build_plan(self) -> Plan:
        """Return the kernel calls that compute the raster features of the first scenario."""
        return Plan.from_features(self.reader.get_layers(self.time_index), self.raster_features)

    def get_column_values(self) -> Array:
        """Return the value of each column feature in the first scenario."""
        column_features = filter_features(self.features, ColumnFeature)
        columns = dict.fromkeys(feature.covariate for feature in column_features)
        missing_columns = [column for column in columns if column not in self.at]
        if missing_columns:
            raise InputError(
                t"The model uses {format_list(missing_columns)} of the samples, so a map needs a "
                t"value for it: {Option('at', {missing_columns[0]: ...})}."
            )
        scenario = pd.DataFrame({name: values[:1] for name, values in self.at.items()}, [0])
        return read_column_features(scenario, column_features, self.training_table.time_dim)[0]

    def build_tile_predictor(self, requests: Sequence[OutputRequest]) -> TilePredictor:
        """Return the predictor of `requests`, whose features must be among the context's."""
        return TilePredictor(
            requests,
            features=self.features,
            grid=self.raster.grid,
            distance_metric=self.training_table.grid_metric.distance_metric,
        )


def _parse_scenario_values(
    requested: ScenarioValues, raster: RasterStack, time_dim: str | None
) -> dict[str, pd.Index]:
    """Return an index for each key. The time dimension is first, with the rasters' labels."""
    at = {name: pd.Index(np.atleast_1d(value), name=name) for name, value in requested.items()}
    for name, values in at.items():
        if values.empty or values.hasnans or find_duplicates(values):
            raise InputError(
                t"{Option('at')} must give {name!r} one or more different values, but has "
                t"{requested[name]!r}."
            )
    if time_dim not in at or time_dim not in raster.extra_dims:
        return at
    raster_times = get_time_index(raster, time_dim)
    requested_times = at.pop(time_dim).to_series()
    indices = match_times(requested_times, raster_times)
    if (indices < 0).any():
        raise build_missing_time_error(requested_times[indices < 0], raster_times)
    return {time_dim: raster_times[indices], **at}


def _build_grid_metric(
    grid: Grid, training_table: FeatureTable, features: Sequence[Feature]
) -> GridMetric:
    """Return distances on `grid`, after checking that features on it match those in training."""
    neighbourhood_features = filter_features(features, NeighbourhoodFeature)
    training_metric = training_table.grid_metric
    grid_metric = GridMetric.from_grid(grid, training_table.units)
    grid_metric.check_range(get_longest_exact_range(neighbourhood_features))

    if is_same_crs(grid.crs, training_metric.grid.crs):
        cell_size = np.abs([grid.y.step, grid.x.step])
        training_cell_size = np.abs([training_metric.grid.y.step, training_metric.grid.x.step])
        if np.allclose(cell_size, training_cell_size, rtol=1e-3, atol=0):
            return replace(grid_metric, reference=training_metric)
    elif training_table.units == "map":
        like_option = Option("like", python="open_covariates(..., like=)")
        raise InputError(
            t"The model's ranges are in map units ({Option('units', 'map')}), and these rasters "
            t"are in another CRS than in training. Reproject them: {like_option}."
        )
    else:
        cell_size = np.array(grid_metric.get_cell_size())
        training_cell_size = np.array(training_metric.get_cell_size())
    _check_cell_size(cell_size, training_cell_size, neighbourhood_features)
    return grid_metric


def _check_cell_size(
    cell_size: Array, training_cell_size: Array, features: Sequence[NeighbourhoodFeature]
) -> None:
    names = [feature.name for feature in features if feature.statistic.grows_with_cell_count]
    if names and np.abs(cell_size / training_cell_size - 1).max() > _CELL_SIZE_TOLERANCE:
        like_option = Option("like", python="open_covariates(..., like=)")
        raise InputError(
            t"The model was trained on a cell size of {training_cell_size[0]:.6g} × "
            t"{training_cell_size[1]:.6g}, but these rasters have {cell_size[0]:.6g} × "
            t"{cell_size[1]:.6g}. Outlier strengths ({format_list(names, 3)}) grow with the number "
            t"of cells, so resample with {like_option}, or fit again."
        )
