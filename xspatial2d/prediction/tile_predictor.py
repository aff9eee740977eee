"""A picklable object that computes all the requested outputs of one or more models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from xspatial2d.arrays import Array
from xspatial2d.estimators.base import OutputFunction, Predictor
from xspatial2d.estimators.outputs import Output
from xspatial2d.features.definitions import ColumnFeature, Feature
from xspatial2d.geometry.crs import transform_coordinates
from xspatial2d.geometry.distance import DistanceMetric
from xspatial2d.geometry.grid import Grid
from xspatial2d.kernels.forest import BLOCK_SIZE
from xspatial2d.neighbourhood.windows import Window
from xspatial2d.runtime.cancellation import raise_if_cancelled

# Cells are predicted this many at a time, so that copies of their features stay small.
_BATCH_SIZE = 16 * BLOCK_SIZE
_BAND_HEIGHT = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class OutputRequest:
    """One `output` of a `predictor` on `features`, which has `width` columns.

    `is_averageable` is false if a mean over cells is meaningless, as for class codes.
    """

    predictor: Predictor
    features: Sequence[Feature]
    output: Output
    width: int = 1
    is_averageable: bool = True


@dataclass(frozen=True, eq=False, kw_only=True)
class _PredictorCall:
    """One call of a predictor, for all of its requested outputs.

    Attributes:
        feature_columns: The columns of the feature matrix that it reads, or None for all.
        result_columns: Where each of its outputs goes in the result.
    """

    function: OutputFunction
    feature_columns: list[int] | None
    result_columns: list[slice]


class TilePredictor:
    """Computes `requests` at samples or on a tile of `grid`, with one call of each predictor.

    `features` are the columns of the feature matrix. The result has `width` columns: those of all
    the outputs, in the order of `requests`.
    """

    def __init__(
        self,
        requests: Sequence[OutputRequest],
        *,
        features: Sequence[Feature],
        grid: Grid,
        distance_metric: DistanceMetric,
    ) -> None:
        self.grid = grid
        self.distance_metric = distance_metric
        self.width = sum(request.width for request in requests)
        self.is_averageable = all(request.is_averageable for request in requests)
        self._is_from_column = np.array([isinstance(item, ColumnFeature) for item in features])
        self._uses_coordinates = any(request.predictor.uses_coordinates for request in requests)
        self._calls = _plan_calls(requests, features)

    def predict_samples(self, features: Array, coordinates: Array) -> Array:
        """Return (sample, `width`), with NaN for a sample that lacks a feature."""
        results = np.full((len(features), self.width), np.nan)
        valid_rows = np.flatnonzero(~np.isnan(features).any(axis=1))
        for start in range(0, len(valid_rows), _BATCH_SIZE):
            raise_if_cancelled()
            rows = valid_rows[start : start + _BATCH_SIZE]
            results[rows] = self._predict_batch(features[rows], coordinates[rows])
        return results

    def predict_tile(self, scenarios: Array, planes: Array, window: Window) -> Array:
        """Return (scenario · `width`, row, column), with NaN for a cell that lacks a feature.

        Args:
            scenarios: (scenario, column feature): the values of the features that no raster gives.
            planes: (raster feature, row, column): the other features, on `window`.
            window: The cells of the tile.
        """
        cell_values = planes.reshape(len(planes), -1)
        order = _compute_cell_order(*window.shape)
        valid_cells = order[~np.isnan(cell_values).any(axis=0).take(order)]
        results = np.full((len(scenarios), self.width, cell_values.shape[1]), np.nan)
        for start in range(0, len(valid_cells), _BATCH_SIZE):
            raise_if_cancelled()
            cells = valid_cells[start : start + _BATCH_SIZE]
            raster_features = cell_values.take(cells, axis=1).T
            coordinates = np.broadcast_to(0.0, (len(cells), 3))
            if self._uses_coordinates:
                rows, columns = np.divmod(cells, window.shape[1])
                coordinates = self.embed_cells(
                    window.rows.start + rows, window.columns.start + columns
                )
            for scenario_results, column_values in zip(results, scenarios, strict=True):
                features = self.complete_features(raster_features, column_values)
                scenario_results[:, cells] = self._predict_batch(features, coordinates).T
        return results.reshape(-1, *window.shape)

    def complete_features(self, raster_features: Array, column_values: Array) -> Array:
        """Return (sample, feature), with the same `column_values` inserted for every sample."""
        if not len(column_values):
            return raster_features
        features = np.empty((len(raster_features), len(self._is_from_column)), order="F")
        features[:, ~self._is_from_column] = raster_features
        features[:, self._is_from_column] = column_values
        return features

    def embed_cells(self, rows: Array, columns: Array) -> Array:
        """Return the (cell, 3) coordinates of cell centres, in the training samples' space."""
        return self.embed_points(
            self.grid.x.get_coordinates(columns), self.grid.y.get_coordinates(rows)
        )

    def embed_points(self, x: Array, y: Array) -> Array:
        """Return the (point, 3) coordinates of points in the CRS of `grid`."""
        x, y = transform_coordinates(x, y, self.grid.crs, self.distance_metric.crs)
        return self.distance_metric.embed_points(x, y)

    def _predict_batch(self, features: Array, coordinates: Array) -> Array:
        results = np.empty((len(features), self.width), order="F")
        for call in self._calls:
            inputs = features
            if call.feature_columns is not None:
                inputs = features.T.take(call.feature_columns, axis=0).T
            outputs = call.function(inputs, coordinates)
            for columns, values in zip(call.result_columns, outputs, strict=True):
                results[:, columns] = values
        return results


def _plan_calls(
    requests: Sequence[OutputRequest], features: Sequence[Feature]
) -> list[_PredictorCall]:
    """Group `requests` by predictor, so that its outputs share their work."""
    groups: dict[Predictor, list[tuple[OutputRequest, slice]]] = {}
    start = 0
    for request in requests:
        columns = slice(start, start + request.width)
        groups.setdefault(request.predictor, []).append((request, columns))
        start = columns.stop

    feature_indices = {feature: index for index, feature in enumerate(features)}
    calls = []
    for predictor, group in groups.items():
        feature_columns = [feature_indices[feature] for feature in group[0][0].features]
        reads_all_features = feature_columns == list(range(len(features)))
        call = _PredictorCall(
            function=predictor.build_output_function([request.output for request, _ in group]),
            feature_columns=None if reads_all_features else feature_columns,
            result_columns=[columns for _, columns in group],
        )
        calls.append(call)
    return calls


@lru_cache(maxsize=4)
def _compute_cell_order(height: int, width: int) -> Array:
    """Return the flat cell indices along a serpentine path through bands of rows.

    Any run of the path is compact, which the forest and kriging kernels exploit.
    """
    rows, columns = np.divmod(np.arange(height * width), width)
    bands, band_rows = np.divmod(rows, _BAND_HEIGHT)
    columns = np.where(bands % 2, width - 1 - columns, columns)
    band_rows = np.where(columns % 2, _BAND_HEIGHT - 1 - band_rows, band_rows)
    return np.argsort((bands * width + columns) * _BAND_HEIGHT + band_rows)
