"""Lazy maps of a model's selected neighbourhood features."""

import dask.array as da
import xarray as xr

from xspatial2d.arrays import Array
from xspatial2d.features.xarray_results import build_map_array
from xspatial2d.neighbourhood.grid import Chunks, map_tiles
from xspatial2d.neighbourhood.windows import Window
from xspatial2d.prediction.context import PredictionContext


def map_features(context: PredictionContext, chunks: Chunks) -> xr.Dataset:
    """Return a variable for each of the context's features, which must all be raster features."""
    scenario_maps = []
    for scenario in context.split_scenarios():
        plan = scenario.build_plan()
        feature_maps = map_tiles(
            context.grid_metric,
            plan,
            _keep_features,
            output_count=plan.feature_count,
            dtype=plan.dtype,
            chunks=chunks,
            area=context.area,
        )
        scenario_maps.append(feature_maps)
    maps = da.stack(scenario_maps)
    variables = {
        feature.name: build_map_array(maps[:, index], context.raster, context.at, feature.name)
        for index, feature in enumerate(context.features)
    }
    return xr.Dataset(variables).isel(dict.fromkeys(context.scalar_columns, 0))


def _keep_features(planes: Array, _window: Window) -> Array:
    return planes
