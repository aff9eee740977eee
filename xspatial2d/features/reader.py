"""Reading any list of features at samples, which may be points or polygons."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef
from dask.typing import Key
from numpy.typing import ArrayLike

from xspatial2d.arguments import check_choice, parse_ranges
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option
from xspatial2d.features.columns import read_cell_features_from_columns, read_column_features
from xspatial2d.features.definitions import (
    CellFeature,
    ColumnFeature,
    Feature,
    RasterFeature,
    filter_features,
    get_raster_features,
)
from xspatial2d.features.times import build_missing_time_error, get_time_index, match_times
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.geometry.grid import Positions
from xspatial2d.geometry.ranges import choose_default_ranges, choose_doubling_ranges
from xspatial2d.neighbourhood.plan import Plan
from xspatial2d.neighbourhood.points import compute_at_points
from xspatial2d.neighbourhood.polygons import compute_polygon_means
from xspatial2d.raster.stack import Layer, RasterStack
from xspatial2d.runtime.graph import LazyTaskLayer
from xspatial2d.samples.table import Samples

# A tile holds each feature for all its cells, so polygon means take this many at a time.
_MAX_FEATURES_PER_PASS = 256


def choose_ranges(
    grid_metric: GridMetric,
    b: ArrayLike | None,
    samples: Samples | None,
    *,
    uses_pyramid: bool = False,
) -> tuple[float, ...]:
    """Parse `b`, or choose default ranges. With `uses_pyramid`, long ones will use block means."""
    if b is not None:
        ranges = parse_ranges(b)
        grid_metric.check_range(max(ranges), coarse=uses_pyramid)
        return ranges
    if samples is None:
        raise InputError(
            t"A map of the whole grid needs its ranges: pass them, as in {Option('b', [1, 3, 5])}."
        )
    is_on_raster = grid_metric.grid.contains_positions(samples.positions)
    choose_defaults = choose_doubling_ranges if uses_pyramid else choose_default_ranges
    return choose_defaults(grid_metric, samples.x[is_on_raster], samples.y[is_on_raster])


def read_at_positions(
    grid_metric: GridMetric,
    layers: Mapping[str, Layer],
    positions: Positions,
    features: Sequence[RasterFeature],
    *,
    fill_empty: bool = False,
) -> tuple[da.Array, da.Array]:
    """Return two (point, feature) arrays: the values, and whether a missing cell was filled.

    With `fill_empty`, an empty neighbourhood gives the limit of its statistic at the cell value.
    """
    plan = Plan.from_features(layers, features)
    results = compute_at_points(grid_metric, positions, plan, fill_empty=fill_empty)
    # The result has, for each layer, its features in the order of its steps and then its flag.
    value_columns = np.empty(len(features), int)
    flag_columns = np.empty(len(features), int)
    start = 0
    for steps in plan.steps:
        indices = [index for step in steps for index in step.feature_indices]
        flag_column = start + len(indices)
        value_columns[indices] = range(start, flag_column)
        flag_columns[indices] = flag_column
        start = flag_column + 1
    flags = _take_columns(results, flag_columns)
    is_filled = flags.map_blocks(np.equal, 1, meta=np.empty((0, 0), bool))
    return _take_columns(results, value_columns), is_filled


def read_at_samples(
    grid_metric: GridMetric,
    layers: Mapping[str, Layer],
    samples: Samples,
    features: Sequence[RasterFeature],
    *,
    support: str = "point",
    fill_empty: bool = False,
) -> tuple[da.Array, da.Array]:
    """As `read_at_positions`. Polygons average cell features, or with area support all."""
    check_choice("support", support, "point", "area")
    values, is_filled = read_at_positions(
        grid_metric, layers, samples.positions, features, fill_empty=fill_empty
    )
    columns = [
        index
        for index, feature in enumerate(features)
        if support == "area" or isinstance(feature, CellFeature)
    ]
    if not columns or not len(samples.polygon_rows):
        return values, is_filled
    means = _average_over_polygons(grid_metric, layers, samples, [features[i] for i in columns])
    values = values.copy()
    values[:, columns] = da.where(da.isnan(means), values[:, columns], means)
    is_filled = is_filled.copy()
    is_filled[:, columns] &= da.isnan(means)
    return values, is_filled


@dataclass(frozen=True, kw_only=True)
class FeatureReader:
    """Reads a model's features at samples, each at its own time along `time_dim`.

    Attributes:
        prepare_layer: Takes a layer's name and the layer, and adds the checks of its values.
    """

    raster: RasterStack
    grid_metric: GridMetric
    time_dim: str | None
    prepare_layer: Callable[[str, Layer], Layer]

    def get_layers(self, time_index: int = 0) -> dict[str, Layer]:
        """Return the prepared layers at one time."""
        layers = self.raster.get_layers(self.time_dim, time_index)
        return {name: self.prepare_layer(name, layer) for name, layer in layers.items()}

    def get_time_indices(self, samples: Samples) -> Array:
        """Return the index of each sample's time among the rasters', or −1."""
        if self.time_dim is None or self.time_dim not in self.raster.extra_dims:
            return np.zeros(len(samples), int)
        sample_times = samples.get_column(self.time_dim)
        raster_times = get_time_index(self.raster, self.time_dim)
        indices = match_times(sample_times, raster_times)
        if (indices < 0).all():
            raise build_missing_time_error(sample_times, raster_times)
        return indices

    def group_by_time(self, samples: Samples) -> list[tuple[int, Array]]:
        """Return each time index that a located sample has, with the rows that have it."""
        indices = self.get_time_indices(samples)
        used_indices = np.unique(indices[(indices >= 0) & ~np.isnan(samples.positions.x)])
        return [(index, np.flatnonzero(indices == index)) for index in used_indices]

    def read_matrix(
        self,
        samples: Samples,
        features: Sequence[Feature],
        *,
        support: str,
        cell_features_from_columns: bool,
    ) -> da.Array:
        """Return (sample, feature) in one chunk, with NaN where a sample lacks a feature."""
        raster_features = get_raster_features(features)
        parts = []
        part_rows = []
        for time_index, rows in self.group_by_time(samples):
            layers = self.get_layers(time_index)
            part, _ = read_at_samples(
                self.grid_metric,
                layers,
                samples.select_rows(rows),
                raster_features,
                support=support,
                fill_empty=True,
            )
            parts.append(part)
            part_rows.append(rows)

        column_features = filter_features(features, ColumnFeature)
        column_values = read_column_features(samples.table, column_features, self.time_dim)
        overrides: dict[Feature, Array] = dict(zip(column_features, column_values.T, strict=True))
        cell_features = filter_features(features, CellFeature)
        if cell_features_from_columns and cell_features:
            cell_values = read_cell_features_from_columns(
                samples.table, cell_features, layers, self.raster.source_covariates
            )
            # In the rasters' precision, so that equal values give equal features.
            overrides |= zip(cell_features, cell_values.astype(parts[0].dtype).T, strict=True)

        feature_columns = {feature: index for index, feature in enumerate(features)}
        layout = _MatrixLayout(
            shape=(len(samples), len(features)),
            dtype=np.dtype(np.float64) if column_features else parts[0].dtype,
            part_rows=part_rows,
            raster_columns=[feature_columns[feature] for feature in raster_features],
            table_columns={
                feature_columns[feature]: values for feature, values in overrides.items()
            },
        )
        create_task = partial(_create_assembly_task, layout, [part.name for part in parts])
        chunks = ((len(samples),), (len(features),))
        layer = LazyTaskLayer("table", (1, 1), create_task)
        return layer.build_array(chunks, layout.dtype, [part.dask for part in parts])


@dataclass(frozen=True, kw_only=True)
class _MatrixLayout:
    """Where the raster features of each time, and the values from the table, go in the matrix."""

    shape: tuple[int, int]
    dtype: np.dtype
    part_rows: list[Array]
    raster_columns: list[int]
    table_columns: dict[int, Array]

    def assemble_matrix(self, *parts: Array) -> Array:
        matrix = np.full(self.shape, np.nan, self.dtype)
        for rows, part in zip(self.part_rows, parts, strict=True):
            matrix[np.ix_(rows, self.raster_columns)] = part
        for column, values in self.table_columns.items():
            matrix[:, column] = values
        return matrix


def _create_assembly_task(
    layout: _MatrixLayout, part_names: list[str], key: Key, _index: tuple[int, int]
) -> Task:
    return Task(key, layout.assemble_matrix, *(TaskRef((name, 0, 0)) for name in part_names))


def _take_columns(matrix: da.Array, columns: Array) -> da.Array:
    chunks = (matrix.chunks[0], (len(columns),))
    meta = np.empty((0, 0), matrix.dtype)
    return matrix.map_blocks(np.take, indices=columns, axis=1, chunks=chunks, meta=meta)


def _average_over_polygons(
    grid_metric: GridMetric,
    layers: Mapping[str, Layer],
    samples: Samples,
    features: Sequence[RasterFeature],
) -> da.Array:
    """Return (sample, feature). Features are sorted by covariate, so a pass reads few layers."""
    order = sorted(range(len(features)), key=lambda index: features[index].covariate)
    means = []
    for indices in np.array_split(order, math.ceil(len(order) / _MAX_FEATURES_PER_PASS)):
        plan = Plan.from_features(layers, [features[index] for index in indices])
        means.append(compute_polygon_means(grid_metric, samples, plan))
    return da.hstack(means).rechunk(-1)[:, np.argsort(order)]
