"""A table of held-out predictions in its normalised form, shared by DG, DSI and SIE."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyproj
import xarray as xr

from xspatial2d.arguments import check_known_names, find_duplicates, parse_names
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list, warn
from xspatial2d.geometry.crs import is_within_degree_range
from xspatial2d.raster.overrides import Names
from xspatial2d.samples.columns import build_predictor_matrix, parse_numeric_column
from xspatial2d.samples.table import compute_centroids, parse_measurements, parse_sample_frame
from xspatial2d.stats.metrics import check_variation, compute_regression_metrics, summarise_columns
from xspatial2d.stats.neighbours import (
    average_by_location,
    compute_canonical_order,
    find_nearest_neighbours,
    number_locations,
    unwrap_longitudes,
)

_MIN_ROW_COUNT = 4
# A range of residuals below this fraction of the largest observation is rounding error.
_RESIDUAL_TOLERANCE = 1e-14


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations:
    """The complete rows of a table, in a canonical order that is independent of the table's.

    A sample is one of those rows or, once they are merged, the mean of the rows at one location.

    Attributes:
        name: The name of the observed column.
        models: The names of the predicted columns.
        crs: The CRS of `x` and `y`.
        x: (sample,) coordinates. Longitudes are unwrapped.
        y: (sample,) coordinates.
        observed: (sample,) observations.
        predicted: (model, sample) predictions.
        predictors: The numeric predictor matrix, with a row for each sample.
        folds: The fold of each sample, or None.
        rows: The row index in the table of each complete row.
        index: The index of the full table.
        locations: The sample index of each of `rows`, or None unless rows were merged.
    """

    name: str
    models: list[str]
    crs: pyproj.CRS | None
    x: Array
    y: Array
    observed: Array
    predicted: Array
    predictors: pd.DataFrame
    folds: pd.Series | None
    rows: Array
    index: pd.Index
    locations: Array | None = None

    @classmethod
    def from_table(
        cls,
        points: object,
        observed: str,
        models: Names,
        predictors: Names = (),
        fold: str | None = None,
    ) -> Observations:
        """Read the named columns of `points`, and drop incomplete rows with a warning.

        If `models` or `predictors` is None, the names that cross-validation stored in
        `points.attrs` are used.
        """
        frame = parse_sample_frame(points)
        models = parse_names(frame.attrs.get("models") if models is None else models)
        if not models or find_duplicates(models):
            raise InputError(
                t"{Option('models')} must name each column of predictions once. Choose from "
                t"{format_list(frame.columns, 40)}."
            )
        predictors = parse_names(
            frame.attrs.get("predictors") if predictors is None else predictors
        )
        check_known_names(
            "column", [observed, *models, *predictors, *parse_names(fold)], frame.columns
        )
        x, y = compute_centroids(frame)
        observed_values = parse_measurements(frame, observed)
        predicted = np.array([parse_numeric_column(frame, name) for name in models])
        predictor_matrix = build_predictor_matrix(pd.DataFrame(frame[predictors]))
        folds = None if fold is None else frame[fold]
        sort_keys = [observed_values, *predicted, *predictor_matrix.to_numpy().T]
        if folds is not None:
            fold_codes, _ = pd.factorize(folds, sort=True)
            sort_keys.append(np.where(folds.isna(), np.nan, fold_codes))

        rows = _find_complete_rows([x, *sort_keys], frame.index)
        x = x[rows]
        y = y[rows]
        _check_degree_range(x, y, frame.crs)
        x = unwrap_longitudes(x, frame.crs)
        order = compute_canonical_order(x, y, *(key[rows] for key in sort_keys))
        rows = rows[order]
        observed_values = observed_values[rows]
        check_variation(observed_values, f"The response {observed!r}")
        return cls(
            name=observed,
            models=models,
            crs=frame.crs,
            x=x[order],
            y=y[order],
            observed=observed_values,
            predicted=predicted.take(rows, axis=1),
            predictors=predictor_matrix.iloc[rows],
            folds=None if folds is None else folds.iloc[rows],
            rows=rows,
            index=frame.index,
        )

    def merge_repeated_locations(self) -> Observations:
        """Return observations in which the rows at each location are replaced by their mean."""
        locations = number_locations(self.x, self.y)
        location_count = locations[-1] + 1
        if location_count == len(locations):
            return self
        x, y, observed, *predicted = average_by_location(
            locations, np.array([self.x, self.y, self.observed, *self.predicted])
        )
        check_variation(observed, f"The mean of {self.name!r} by location")
        predictor_means = average_by_location(locations, self.predictors.to_numpy(float).T).T
        return replace(
            self,
            x=x,
            y=y,
            observed=observed,
            predicted=np.array(predicted),
            predictors=pd.DataFrame(predictor_means, columns=self.predictors.columns),
            folds=None,
            locations=locations,
        )

    @property
    def residuals(self) -> Array:
        """The (model, sample) residuals. A model's are 0 if they vary by rounding only."""
        residuals = self.observed - self.predicted
        tolerance = _RESIDUAL_TOLERANCE * np.abs(self.observed).max()
        residuals[np.ptp(residuals, axis=1) <= tolerance] = 0
        return residuals

    def find_neighbours(self, k: int) -> Array:
        """Return the (sample, k) indices of the `k` nearest neighbours of each sample."""
        return find_nearest_neighbours(self.x, self.y, self.crs, k)

    def compute_accuracy(self) -> dict[str, tuple[str, Array]]:
        """Return each regression metric as an xarray variable along "model"."""
        table = pd.DataFrame(
            [compute_regression_metrics(self.observed, predicted) for predicted in self.predicted]
        )
        return {name: ("model", values.to_numpy()) for name, values in table.items()}

    def restore_table_order(self, values: Array) -> tuple[tuple[str, ...], Array]:
        """Return (sample,) or (model, sample) `values` as an xarray variable in table order.

        Incomplete rows are NaN, and merged rows each have the value of their location.
        """
        restored = np.full((*values.shape[:-1], len(self.index)), np.nan)
        sample_indices = slice(None) if self.locations is None else self.locations
        # Scattering one model at a time stays within the CPU cache.
        for model_index in np.ndindex(values.shape[:-1]):
            restored[model_index][self.rows] = values[model_index][sample_indices]
        return ("model", "sample")[-values.ndim :], restored

    def build_dataset(
        self, measure: str, variables: Mapping[str, object], flags: list[str], **attrs: object
    ) -> xr.Dataset:
        """Return the result of `measure`: its `variables`, with the shared coordinates and attrs.

        `flags` are sentences about the result, which follow those about merged and dropped rows.
        """
        coords = {
            "model": self.models,
            "sample": self.index.to_flat_index().rename("sample"),
            "x": self.restore_table_order(self.x),
            "y": self.restore_table_order(self.y),
        }
        merged_count = len(self.rows) - len(self.x)
        dropped_count = len(self.index) - len(self.rows)
        shared_attrs = {
            "measure": measure,
            "response": self.name,
            "n": len(self.x),
            "crs": "" if self.crs is None else self.crs.to_string(),
            "merged": merged_count,
            "flags": [*_describe_removed_rows(merged_count, dropped_count), *flags],
            "described": self._encode_column_summary(),
        }
        data_vars = {**variables, "observed": self.restore_table_order(self.observed)}
        return xr.Dataset(data_vars, coords, shared_attrs | attrs)

    def _encode_column_summary(self) -> str:
        """Return the summary statistics of the response, models and predictors as JSON."""
        responses = pd.DataFrame(
            np.vstack([self.observed, self.predicted]).T, columns=[self.name, *self.models]
        )
        tables = [table for table in (responses, self.predictors) if not table.empty]
        summary = pd.concat([summarise_columns(table) for table in tables])
        return json.dumps(summary.reset_index().to_numpy().tolist())


def _find_complete_rows(columns: Sequence[Array], index: pd.Index) -> Array:
    """Return the indices of the rows with no NaN in `columns`, and warn about the others."""
    rows = np.flatnonzero(~np.any([np.isnan(column) for column in columns], axis=0))
    if len(rows) < _MIN_ROW_COUNT:
        raise InputError(f"Only {len(rows)} of the {len(index)} rows are complete: too few points.")
    if len(rows) < len(index):
        warn(
            f"{len(index) - len(rows)} of {len(index)} rows have a missing value, and are left out "
            f"for every model: {format_list(index.delete(rows), 5)}."
        )
    return rows


def _check_degree_range(x: Array, y: Array, crs: pyproj.CRS | None) -> None:
    if crs is not None and crs.is_geographic and not is_within_degree_range(x, y):
        raise InputError(
            t"The points are in {crs.name}, but reach x = {np.abs(x).max():g} and y = "
            t"{np.abs(y).max():g}. Check for swapped columns, or pass their CRS as {Option('crs')}."
        )


def _describe_removed_rows(merged_count: int, dropped_count: int) -> list[str]:
    sentences = []
    if merged_count == 1:
        sentences.append("1 row repeats a location, and was merged by the mean.")
    elif merged_count > 1:
        sentences.append(f"{merged_count} rows repeat a location, and were merged by their mean.")
    if dropped_count == 1:
        sentences.append("1 row has a missing value, and was left out.")
    elif dropped_count > 1:
        sentences.append(f"{dropped_count} rows have a missing value, and were left out.")
    return sentences
