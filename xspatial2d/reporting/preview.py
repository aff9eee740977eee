"""A model's maps at the size of a figure, at a cost that is independent of the raster's size."""

import math
from contextlib import suppress

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from xspatial2d.arrays import Array
from xspatial2d.errors import TooFewBlocksError
from xspatial2d.estimators.outputs import Prediction, Probabilities, Quantiles
from xspatial2d.io.regions import AreaSource
from xspatial2d.model.model import Model
from xspatial2d.prediction.context import PredictionContext, ScenarioValues
from xspatial2d.prediction.decimation import MAX_FIGURE_CELLS
from xspatial2d.prediction.drivers import predict_at_cells
from xspatial2d.prediction.outputs import build_request
from xspatial2d.raster.georeference import Spatial
from xspatial2d.runtime.progress import compute_with_progress
from xspatial2d.validation.scoring import INTERVAL_LEVELS

_MIN_SIDE_CELLS = 4


def compute_preview(
    model: Model, rasters: Spatial, area: AreaSource | None, at: ScenarioValues | None
) -> xr.Dataset:
    """Predict every nth cell of the first scenario, whose values are in the attribute `at`.

    Returns:
        `prediction`; `lower` and `upper`, or for classes the greatest `probability`; if spatial
        folds are possible, `dissimilarity` and `applicable`; and `is_sampled`, which marks the
        cell nearest to each sample.
    """
    response = model.response
    uncertainty = Probabilities() if response.classes else Quantiles(INTERVAL_LEVELS)
    requests = [build_request(model.fitted, response, item) for item in (Prediction(), uncertainty)]
    with suppress(TooFewBlocksError):
        requests.append(model.domain.build_output().request)
    features = model.fitted.features
    context = PredictionContext.from_rasters(rasters, model.samples, features, area=area, at=at)
    context = context.include_all_times()
    predictor = context.build_tile_predictor(requests)

    rows, columns = _choose_lattice(context)
    cell_rows, cell_columns = (cells.ravel() for cells in np.meshgrid(rows, columns, indexing="ij"))
    lazy_values = predict_at_cells(context, predictor, cell_rows, cell_columns)
    planes = compute_with_progress(lazy_values, "Drawing").T.reshape(-1, len(rows), len(columns))
    prediction, uncertainties, applicability = np.split(planes, [1, 1 + requests[1].width])
    layers = {"prediction": prediction[0]}
    if response.classes:
        layers["probability"] = uncertainties.max(axis=0)
    else:
        layers["lower"], layers["upper"] = uncertainties
    if len(applicability):
        layers["dissimilarity"], layers["applicable"] = applicability
    coordinates = predictor.embed_cells(cell_rows, cell_columns).reshape(
        len(rows), len(columns), -1
    )
    layers["is_sampled"] = _mark_sampled_cells(
        coordinates, model.samples.sample_geometry.coordinates
    )

    y_dim, x_dim = context.raster.dims
    preview = xr.Dataset(coords=context.raster.coords).isel({y_dim: rows, x_dim: columns})
    preview.attrs["at"] = {name: values[0] for name, values in context.at.items()}
    return preview.assign({name: ((y_dim, x_dim), plane) for name, plane in layers.items()})


def _choose_lattice(context: PredictionContext) -> list[Array]:
    """Return the row indices and the column indices of the preview."""
    extent = context.extent.pad_window(1, 1)
    step = math.ceil(max(extent.shape) / MAX_FIGURE_CELLS)
    indices = []
    for span, size in zip(extent, context.raster.grid.shape, strict=True):
        axis_step = np.clip(len(span) // _MIN_SIDE_CELLS, 1, step)
        indices.append(np.arange(max(span.start, 0), min(span.stop, size), axis_step))
    return indices


def _mark_sampled_cells(cell_coordinates: Array, sample_coordinates: Array) -> Array:
    """Return a (y, x) mask, from (y, x, 3) and (sample, 3) coordinates."""
    is_sampled = np.zeros(cell_coordinates.shape[:2], bool)
    is_finite = np.isfinite(cell_coordinates).all(axis=2)
    distances, indices = KDTree(cell_coordinates[is_finite]).query(sample_coordinates)
    diagonals = np.linalg.norm(cell_coordinates[1:, 1:] - cell_coordinates[:-1, :-1], axis=2)
    is_on_map = distances <= np.max(diagonals, initial=0, where=np.isfinite(diagonals))
    is_sampled.flat[np.flatnonzero(is_finite)[indices[is_on_map]]] = True
    return is_sampled
