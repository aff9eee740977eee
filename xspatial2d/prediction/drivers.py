"""Lazy evaluation of a `TilePredictor`: on the whole grid, at samples, or at some cells."""

from dataclasses import replace
from functools import partial
from itertools import groupby

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef
from dask.typing import Key
from scipy.stats.qmc import Halton

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list, warn
from xspatial2d.features.definitions import CellFeature, ColumnFeature, filter_features
from xspatial2d.features.reader import read_at_positions
from xspatial2d.neighbourhood.grid import Chunks, map_tiles
from xspatial2d.neighbourhood.polygons import compute_polygon_means
from xspatial2d.prediction.context import PredictionContext
from xspatial2d.prediction.tile_predictor import TilePredictor
from xspatial2d.runtime.graph import LazyTaskLayer, create_shared_node
from xspatial2d.runtime.progress import compute_with_progress
from xspatial2d.samples.table import Samples

# This many valid cells represent a map. Where few cells are valid, more candidates are read.
_REPRESENTATIVE_CELL_COUNT = 1000
_CANDIDATE_CELL_COUNTS = (2000, 20_000, 400_000)


def predict_grid(context: PredictionContext, predictor: TilePredictor, chunks: Chunks) -> da.Array:
    """Return (scenario, output, y, x). The scenarios of one time share their raster features."""
    maps = []
    for _, group in groupby(context.split_scenarios(), lambda scenario: scenario.time_index):
        scenarios = list(group)
        column_values = np.array([scenario.get_column_values() for scenario in scenarios])
        time_maps = map_tiles(
            context.grid_metric,
            scenarios[0].build_plan(),
            partial(predictor.predict_tile, column_values),
            output_count=len(scenarios) * predictor.width,
            dtype=np.float64,
            chunks=chunks,
            area=context.area,
        )
        maps.append(time_maps)
    return da.concatenate(maps).reshape(-1, predictor.width, *context.raster.grid.shape)


def predict_at_samples(
    context: PredictionContext, predictor: TilePredictor, samples: Samples, support: str
) -> da.Array:
    """Return (scenario, output, sample). With area support, a polygon gets the mean of its map."""
    table = context.training_table
    averages_map = (
        support == "area"
        and predictor.is_averageable
        and len(samples.polygon_rows) > 0
        and all(feature.covariate in context.at for feature in table.column_features)
        and not _has_cell_feature_columns(context, samples)
    )
    if table.time_dim not in context.at:
        _warn_of_missing_times(context, samples)

    coordinates = predictor.embed_points(samples.x, samples.y)
    scenario_results = []
    for scenario in context.split_scenarios():
        features = read_sample_features(scenario, samples, "point" if averages_map else support)
        results = _predict_lazily(predictor, features, coordinates)
        if averages_map:
            predict_tile = partial(predictor.predict_tile, scenario.get_column_values()[None])
            means = compute_polygon_means(
                context.grid_metric, samples, scenario.build_plan(), predict_tile, predictor.width
            )
            results = da.where(da.isnan(means), results, means)
        scenario_results.append(results.T)

    if context.area is None:
        return da.stack(scenario_results)
    row_count, column_count = context.raster.grid.shape
    rows = samples.positions.row.clip(0, row_count - 1)
    columns = samples.positions.column.clip(0, column_count - 1)
    return da.where(context.area.contains_cells(rows, columns), da.stack(scenario_results), np.nan)


def read_sample_features(context: PredictionContext, samples: Samples, support: str) -> da.Array:
    """Return (sample, feature) for the first scenario. Columns not in `at` come from `samples`."""
    scenario_values = {name: values[0] for name, values in context.at.items()}
    samples = replace(samples, table=samples.table.assign(**scenario_values))
    for feature in filter_features(context.features, ColumnFeature):
        if feature.covariate not in samples.table:
            raise InputError(
                t"The model uses the samples' {feature.covariate!r}. Give these points such a "
                t"column, or pass {Option('at', {feature.covariate: ...})}."
            )
    return context.reader.read_matrix(
        samples,
        context.features,
        support=support,
        cell_features_from_columns=_has_cell_feature_columns(context, samples),
    )


def predict_at_cells(
    context: PredictionContext, predictor: TilePredictor, rows: Array, columns: Array
) -> da.Array:
    """Return (cell, output), equal to the first scenario's map at `rows` and `columns`."""
    raster_features, is_mapped = _read_cells(context, rows, columns)
    coordinates = predictor.embed_cells(rows, columns)
    results = _predict_lazily(predictor, raster_features, coordinates, context.get_column_values())
    return da.where(is_mapped[:, None], results, np.nan)


def subsample_map_coordinates(context: PredictionContext) -> Array:
    """Return the (cell, 3) coordinates of mapped cells that are spread evenly over the area."""
    extent = context.extent
    corner = [extent.rows.start, extent.columns.start]
    for candidate_count in _CANDIDATE_CELL_COUNTS:
        fractions = Halton(2, scramble=False).random(candidate_count)
        rows, columns = (fractions * extent.shape + corner).astype(int).T
        _, is_mapped = _read_cells(context, rows, columns)
        mapped_cells = np.flatnonzero(compute_with_progress(is_mapped, "Finding the map's cells"))
        if len(mapped_cells) > _REPRESENTATIVE_CELL_COUNT / 2:
            break
    if not len(mapped_cells):
        raise InputError(
            t"No cell of the area has every covariate. Check {Option('area')} and the rasters."
        )
    kept_cells = mapped_cells[:_REPRESENTATIVE_CELL_COUNT]
    return context.build_tile_predictor([]).embed_cells(rows[kept_cells], columns[kept_cells])


def _read_cells(
    context: PredictionContext, rows: Array, columns: Array
) -> tuple[da.Array, da.Array]:
    """Return the (cell, raster feature) values, and whether the map has a value in each cell."""
    features = context.raster_features
    # A neighbourhood has a value on a nodata cell too, so each layer's cell is also read.
    covariates = dict.fromkeys(feature.covariate for feature in features)
    values, is_filled = read_at_positions(
        context.grid_metric,
        context.reader.get_layers(context.time_index),
        context.raster.grid.get_cell_positions(rows, columns),
        [*features, *(CellFeature(covariate=name) for name in covariates)],
    )
    is_mapped = ~(is_filled | da.isnan(values)).any(axis=1)
    if context.area is not None:
        is_mapped &= context.area.contains_cells(rows, columns)
    return values[:, : len(features)], is_mapped


def _has_cell_feature_columns(context: PredictionContext, samples: Samples) -> bool:
    """Whether the first dimension came from the samples' columns, and `samples` have those too."""
    cell_features = filter_features(context.features, CellFeature)
    covariates = (context.raster.source_covariates[feature.covariate] for feature in cell_features)
    has_columns = any(name in samples.table for name in covariates)
    return context.training_table.cell_features_from_columns and has_columns


def _warn_of_missing_times(context: PredictionContext, samples: Samples) -> None:
    is_missing = context.reader.get_time_indices(samples) < 0
    if is_missing.any():
        warn(
            f"The rasters have no {context.training_table.time_dim} for samples "
            f"{format_list(samples.table.index[is_missing], 5)}, which get no prediction."
        )


def _predict_lazily(
    predictor: TilePredictor,
    features: da.Array,
    coordinates: Array,
    column_values: Array | None = None,
) -> da.Array:
    """Return (sample, output), from (sample, feature) `features` in one chunk.

    With `column_values`, `features` has only the raster features, and the task inserts the rest.
    """
    job, job_graph = create_shared_node("model", (predictor, coordinates, column_values))
    create_task = partial(_create_prediction_task, job, TaskRef((features.name, 0, 0)))
    chunks = ((len(coordinates),), (predictor.width,))
    layer = LazyTaskLayer("predict", (1, 1), create_task)
    return layer.build_array(chunks, np.float64, [features.dask, job_graph])


def _create_prediction_task(
    job: TaskRef, features: TaskRef, key: Key, _index: tuple[int, int]
) -> Task:
    return Task(key, _run_prediction, job, features)


def _run_prediction(job: tuple[TilePredictor, Array, Array | None], features: Array) -> Array:
    predictor, coordinates, column_values = job
    if column_values is not None:
        features = predictor.complete_features(features, column_values)
    return predictor.predict_samples(features, coordinates)
