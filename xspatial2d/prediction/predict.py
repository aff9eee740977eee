"""Several outputs as labelled arrays, from one pass over the rasters."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from xspatial2d.arrays import Array
from xspatial2d.features.table import FeatureTable
from xspatial2d.features.xarray_results import build_map_array, build_sample_array
from xspatial2d.io.regions import AreaSource
from xspatial2d.neighbourhood.grid import Chunks
from xspatial2d.neighbourhood.names import make_unique_name
from xspatial2d.prediction.context import PredictionContext, ScenarioValues
from xspatial2d.prediction.decimation import attach_cell_sampler
from xspatial2d.prediction.drivers import predict_at_cells, predict_at_samples, predict_grid
from xspatial2d.prediction.outputs import LabelledOutput
from xspatial2d.prediction.tile_predictor import OutputRequest
from xspatial2d.raster.georeference import Spatial
from xspatial2d.raster.tags import HAS_DATA
from xspatial2d.samples.table import Samples, locate_samples

_PREDICTED_SUFFIX = "_predicted"
# Readers and writers take a dimension with one of these names for an axis of the result.
_AXIS_NAMES = ("x", "y", "sample")


def predict_outputs(
    outputs: Sequence[LabelledOutput],
    training_table: FeatureTable,
    rasters: Spatial,
    points: pd.DataFrame | None = None,
    *,
    at: ScenarioValues | None = None,
    area: AreaSource | None = None,
    support: str | None = None,
    chunks: Chunks = None,
) -> list[xr.DataArray]:
    """Return a lazy map, or values at `points`, for each of `outputs`. See `Model.predict`."""
    requests = [output.request for output in outputs]
    features = list(dict.fromkeys(feature for request in requests for feature in request.features))
    context = PredictionContext.from_rasters(rasters, training_table, features, area=area, at=at)
    samples = None if points is None else locate_samples(points, context.raster.grid)
    if samples is None or training_table.time_dim not in samples.table:
        context = context.include_all_times()

    predictor = context.build_tile_predictor(requests)
    if samples is None:
        values = predict_grid(context, predictor, chunks)
    else:
        values = predict_at_samples(context, predictor, samples, support or training_table.support)
        values = values if context.raster.is_lazy else values.compute()

    results = []
    start = 0
    for output in outputs:
        stop = start + output.request.width
        results.append(_label_values(values[:, start:stop], output, context, samples))
        start = stop
    return results


def merge_responses(arrays: Mapping[str, xr.DataArray]) -> xr.Dataset:
    """Return a variable for each response. Probabilities get the dimension `{name}_class`."""
    renamed = {
        name: array.rename({"class": f"{name}_class"}) if _has_probabilities(array) else array
        for name, array in arrays.items()
    }
    coordinates = {coordinate for array in renamed.values() for coordinate in array.coords}
    variables = {}
    for name, array in renamed.items():
        if name in coordinates:
            name = make_unique_name(name, _PREDICTED_SUFFIX, {*coordinates, *arrays})
        variables[name] = array
    return xr.Dataset(variables)


def _has_probabilities(array: xr.DataArray) -> bool:
    """Check the name too, as a `class` dimension can also come from a column of `at`."""
    return "class" in array.dims and array.name == f"{array.attrs['response']}_probability"


def _label_values(
    values: da.Array | Array,
    output: LabelledOutput,
    context: PredictionContext,
    samples: Samples | None,
) -> xr.DataArray:
    """Label (scenario, output, y, x) or (scenario, output, sample) `values`."""
    dims = _name_scenario_dims(context, output)
    coords: dict[Hashable, Sequence[object]] = {
        dims[column]: index.rename(dims[column]) for column, index in context.at.items()
    }
    coords |= output.coords
    reserved_names = {*coords, *context.raster.coords, *_AXIS_NAMES}
    name = make_unique_name(output.name, _PREDICTED_SUFFIX, reserved_names)
    if samples is None:
        result = build_map_array(values, context.raster, coords, name)
    else:
        result = build_sample_array(np.moveaxis(values, -1, 0), samples, coords, name)
        result = result.transpose(..., "sample")
    result = result.isel({dims[column]: 0 for column in context.scalar_columns})
    if samples is None:
        result = attach_cell_sampler(result, partial(_predict_lattice, context, output.request))
    return result.assign_attrs(output.attrs)


def _name_scenario_dims(context: PredictionContext, output: LabelledOutput) -> dict[str, str]:
    """Return the dimension for each column of `at`: its name, unless that is reserved."""
    reserved_names = {*output.coords, *context.raster.coords, *_AXIS_NAMES, HAS_DATA, "covariate"}
    return {
        column: make_unique_name(column, "_column", {*reserved_names, *context.at})
        if column in reserved_names
        else column
        for column in context.at
    }


def _predict_lattice(
    context: PredictionContext, request: OutputRequest, rows: Array, columns: Array
) -> da.Array:
    """Return (scenario, output, cell) at every combination of `rows` and `columns`."""
    cell_rows, cell_columns = np.meshgrid(rows, columns, indexing="ij")
    predictor = context.build_tile_predictor([request])
    scenario_results = [
        predict_at_cells(scenario, predictor, cell_rows.ravel(), cell_columns.ravel()).T
        for scenario in context.split_scenarios()
    ]
    return da.stack(scenario_results)
