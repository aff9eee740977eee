"""The coverage-weighted mean and total of a map in each district, with their intervals."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from xspatial2d.arrays import Array
from xspatial2d.estimators.outputs import Mean, Probabilities
from xspatial2d.geometry.coverage import compute_coverage
from xspatial2d.geometry.geodesy import compute_geodesic_areas, compute_geodesic_cell_areas
from xspatial2d.geometry.grid import Grid
from xspatial2d.geometry.repair import repair_polygons
from xspatial2d.neighbourhood.area_mask import PolygonMask, clip_to_window
from xspatial2d.neighbourhood.polygons import PolygonCells, PolygonTasks, map_over_polygons
from xspatial2d.neighbourhood.windows import Window
from xspatial2d.pipeline.training import FittedPipeline
from xspatial2d.prediction.block_kriging import BlockInterval, CellSample, ErrorModel
from xspatial2d.prediction.context import PredictionContext
from xspatial2d.prediction.district_table import MEAN_COLUMNS, TOTAL_COLUMNS, build_district_table
from xspatial2d.prediction.outputs import build_request
from xspatial2d.prediction.tile_predictor import TilePredictor
from xspatial2d.runtime.graph import LazyTaskLayer, create_shared_node
from xspatial2d.runtime.progress import compute_with_progress
from xspatial2d.samples.polygons import clip_to_grid, project_polygon_frame, remove_polygon_offset
from xspatial2d.samples.response import Response
from xspatial2d.units import SQUARE_METRES

# The variance of a district's mean is estimated from a random subsample of its cells.
MAX_SAMPLE_SIZE = 500
# Each tile oversamples by this factor, because much of the district may be unmapped.
_OVERSAMPLING = 8
# The cells of a small district are strongly correlated, so it needs only one cell in
# `_CELLS_PER_SAMPLE`, down to the maximum sample size over `_MAX_TO_MIN_SAMPLE_SIZE`.
_CELLS_PER_SAMPLE = 8
_MAX_TO_MIN_SAMPLE_SIZE = 5
# Edges that coincide in one CRS differ slightly in another. An overlap or a gap below this fraction
# of a polygon's area is such a sliver.
_MAX_SLIVER_FRACTION = 1e-5


class TileSums(NamedTuple):
    """The sums over a district's part of one tile.

    Attributes:
        area: The true area of that part, in square metres.
        mapped_area: The area of its cells that have a prediction.
        mapped_cell_count: The number of those cells.
        map_sums: (output,): the sum of each output, weighted by area.
        sample: A subsample of those cells, which does not depend on the tiling.
    """

    area: float
    mapped_area: float
    mapped_cell_count: int
    map_sums: Array
    sample: CellSample


@dataclass(frozen=True, eq=False, kw_only=True)
class _TileReducer:
    """Predicts a tile, and reduces it to the sums of each district that overlaps it.

    Attributes:
        column_values: (column feature,): the scenario.
        sampling_rates: (district,): the probability that a cell is in the subsample.
        max_sample_size: The greatest size of a district's subsample in one tile.
    """

    predictor: TilePredictor
    column_values: Array
    sampling_rates: Array
    max_sample_size: int

    def sum_tile(
        self, planes: Array, window: Window, members: dict[int, PolygonCells]
    ) -> dict[int, TileSums]:
        """Return the sums by district index, from the (feature, row, column) `planes`."""
        maps = self.predictor.predict_tile(self.column_values[None], planes, window)
        cell_areas = compute_geodesic_cell_areas(self.predictor.grid, window.rows, window.columns)
        sums = {}
        for district, (rows, columns, coverage) in members.items():
            covered_areas = coverage * cell_areas[rows, columns]
            is_mapped = ~np.isnan(maps[0, rows, columns])
            rows = rows[is_mapped]
            columns = columns[is_mapped]
            areas = covered_areas[is_mapped]
            means = maps[:, rows, columns]

            grid_rows = rows + window.rows.start
            grid_columns = columns + window.columns.start
            keys = _compute_sampling_keys(self.predictor.grid, grid_rows, grid_columns)
            selected = self._subsample_cells(keys, district)
            raster_features = planes[:, rows[selected], columns[selected]].T
            sample = CellSample(
                sampling_keys=keys[selected],
                features=self.predictor.complete_features(raster_features, self.column_values),
                coordinates=self.predictor.embed_cells(grid_rows[selected], grid_columns[selected]),
                areas=areas[selected],
                means=means[0, selected],
            )
            sums[district] = TileSums(
                area=covered_areas.sum(),
                mapped_area=areas.sum(),
                mapped_cell_count=len(areas),
                map_sums=means @ areas,
                sample=sample,
            )
        return sums

    def _subsample_cells(self, sampling_keys: Array, district: int) -> Array:
        """Return the indices of the cells whose keys are below the district's sampling rate."""
        count = np.count_nonzero(sampling_keys < self.sampling_rates[district])
        return np.argsort(sampling_keys)[: np.clip(count, 1, self.max_sample_size)]


@dataclass(frozen=True, eq=False, kw_only=True)
class _DistrictReducer:
    """Combines a district's sums over all tiles into one row of `_compute_means`."""

    interval: BlockInterval | None
    output_count: int
    max_sample_size: int

    @property
    def column_count(self) -> int:
        limit_count = 0 if self.interval is None else 2
        return 1 + self.output_count + limit_count

    def combine_tiles(self, district: int, *tiles: dict[int, TileSums]) -> Array:
        """Return (1, `column_count`), with NaN means for a district that has no mapped cell."""
        parts = [tile[district] for tile in tiles]
        mapped_area = sum(part.mapped_area for part in parts)
        if mapped_area == 0:
            return np.array([[0] + [np.nan] * (self.column_count - 1)])
        means = np.sum([part.map_sums for part in parts], axis=0) / mapped_area
        row = [mapped_area / sum(part.area for part in parts), *means]
        if self.interval is not None:
            cell_count = sum(part.mapped_cell_count for part in parts)
            sample = self._merge_samples([part.sample for part in parts], cell_count)
            row.extend(self.interval.compute_limits(sample, cell_count, means[0]))
        return np.array([row])

    def _merge_samples(self, samples: list[CellSample], cell_count: int) -> CellSample:
        """Return the cells with the lowest sampling keys, for a district of `cell_count` cells."""
        min_size = self.max_sample_size / _MAX_TO_MIN_SAMPLE_SIZE
        size = int(np.clip(cell_count / _CELLS_PER_SAMPLE, min_size, self.max_sample_size))
        merged = CellSample(*(np.concatenate(arrays) for arrays in zip(*samples, strict=True)))
        selected = np.argsort(merged.sampling_keys)[:size]
        return CellSample(*(array[selected] for array in merged))


def summarise_districts(
    context: PredictionContext,
    districts: gpd.GeoDataFrame,
    *,
    fitted: FittedPipeline,
    response: Response,
    error_model: ErrorModel | None,
    level: float,
    per: str,
    max_sample_size: int = MAX_SAMPLE_SIZE,
) -> gpd.GeoDataFrame:
    """Return `Model.by_district` for the first scenario of `context`.

    Classes need no `error_model`. A district's interval is estimated from a subsample of at most
    `max_sample_size` of its cells.
    """
    grid = context.raster.grid
    crs = grid.crs if districts.crs is None else districts.crs
    areas = compute_geodesic_areas(repair_polygons(districts.geometry.values), crs)
    polygons, inside_fractions = _clip_districts(context, districts, areas)
    output = Probabilities() if response.classes else Mean()
    predictor = context.build_tile_predictor([build_request(fitted, response, output)])
    interval = None
    if error_model is not None:
        interval = BlockInterval(
            error_model=error_model,
            transform=response.transformation,
            lower_bound=response.lower_bound,
            level=level,
        )
    valid_fractions, *means = _compute_means(
        context, predictor, polygons, interval=interval, max_sample_size=max_sample_size
    ).T
    mapped_fractions = inside_fractions * valid_fractions

    results = {"area_ha": areas / SQUARE_METRES["ha"], "unmapped": 1 - mapped_fractions}
    class_areas = []
    if response.classes:
        hectares = np.multiply(means, results["area_ha"] * mapped_fractions)
        class_areas = list(zip(response.classes, hectares, strict=True))
    else:
        totals = np.multiply(means, areas * mapped_fractions / SQUARE_METRES[per])
        results.update(zip(MEAN_COLUMNS, means, strict=True))
        results.update(zip(TOTAL_COLUMNS, totals, strict=True))
    at = {name: values[0] for name, values in context.at.items()}
    table = build_district_table(districts, at=at, results=results, class_areas=class_areas)
    return table if table.crs or grid.crs is None else table.set_crs(grid.crs)


def _clip_districts(
    context: PredictionContext, districts: gpd.GeoDataFrame, areas: Array
) -> tuple[Array, Array]:
    """Return each district's part on the raster and inside any polygon `area=`.

    The second result is the (district,) ratio of each part's true area to its entry in `areas`.
    """
    grid = context.raster.grid
    projected, is_clipped = project_polygon_frame(grid, districts, "districts")
    parts = repair_polygons([clip_to_grid(grid, shape) for shape in projected])
    if grid.column_period and grid.column_period < len(grid.x):  # the last columns repeat the first
        window = Window(range(len(grid.y)), range(grid.column_period))
        parts = repair_polygons([clip_to_window(grid, window, part) for part in parts])
    extent_area = shapely.box(*grid.bounds).area
    if isinstance(context.area, PolygonMask):
        outline = repair_polygons([remove_polygon_offset(grid, context.area.geometry)])[0]
        shapely.prepare(outline)
        is_crossing = ~shapely.covers(outline, parts)
        parts[is_crossing] = repair_polygons(shapely.intersection(parts[is_crossing], outline))
        extent_area = outline.area

    projected_areas = shapely.area(projected)
    part_areas = shapely.area(parts)
    is_sliver = part_areas < _MAX_SLIVER_FRACTION * np.minimum(projected_areas, extent_area)
    parts[is_sliver] = shapely.Polygon()
    is_clipped |= part_areas < (1 - _MAX_SLIVER_FRACTION) * projected_areas
    is_clipped &= ~shapely.is_empty(parts)
    true_fractions = compute_geodesic_areas(parts[is_clipped], grid.crs) / areas[is_clipped]
    planar_fractions = part_areas[is_clipped] / projected_areas[is_clipped]
    fractions = np.ones(len(parts))
    fractions[is_clipped] = np.where(np.isnan(true_fractions), planar_fractions, true_fractions)
    return parts, np.minimum(fractions, 1)


def _compute_means(
    context: PredictionContext,
    predictor: TilePredictor,
    polygons: Array,
    *,
    interval: BlockInterval | None,
    max_sample_size: int,
) -> Array:
    """Return (polygon, column): the mapped fraction, each output's mean, and any two limits."""
    grid = context.raster.grid
    sampling_rates = np.zeros(len(polygons))
    if interval is not None:
        cell_counts = np.maximum(shapely.area(polygons) / abs(grid.x.step * grid.y.step), 1)
        sampling_rates = max_sample_size * _OVERSAMPLING / cell_counts
    tile_reducer = _TileReducer(
        predictor=predictor,
        column_values=context.get_column_values(),
        sampling_rates=sampling_rates,
        max_sample_size=max_sample_size,
    )
    # The polygons are already clipped to an outline, more exactly than its mask of cells would.
    mask = None if isinstance(context.area, PolygonMask) else context.area
    tile_tasks = map_over_polygons(
        context.grid_metric,
        dict(enumerate(polygons)),
        context.build_plan(),
        tile_reducer.sum_tile,
        area=mask,
        weigh_cells=_compute_window_coverage,
    )

    reducer = _DistrictReducer(
        interval=interval, output_count=predictor.width, max_sample_size=max_sample_size
    )
    reducer_ref, reducer_graph = create_shared_node("model", reducer)
    create_task = partial(_create_district_task, tile_tasks, reducer_ref)
    district_tasks = LazyTaskLayer("district", (len(polygons), 1), create_task)
    chunks = ((1,) * len(polygons), (reducer.column_count,))
    lazy_rows = district_tasks.build_array(chunks, np.float64, [tile_tasks.graph, reducer_graph])
    return compute_with_progress(lazy_rows, "Summing districts")


def _compute_window_coverage(polygon: shapely.Geometry, grid: Grid, window: Window) -> Array:
    """Return (row, column): the fraction of each cell of `window` that `polygon` covers."""
    return compute_coverage(polygon, grid, window.rows, window.columns)


def _compute_sampling_keys(grid: Grid, rows: Array, columns: Array) -> Array:
    """Return a key in [0, 1) for each cell: a hash of its global index, independent of tiling."""
    return pd.util.hash_array(rows * len(grid.x) + columns) / 2**64


def _create_district_task(
    tile_tasks: PolygonTasks, reducer_ref: TaskRef, key: Key, chunk_index: tuple[int, int]
) -> Task:
    district = chunk_index[0]
    tile_refs = [tile_tasks.tasks.get_ref(tile) for tile in tile_tasks.tiles_by_polygon[district]]
    return Task(key, _DistrictReducer.combine_tiles, reducer_ref, district, *tile_refs)
