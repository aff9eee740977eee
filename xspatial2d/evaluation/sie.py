"""SIE: spatial information explained (Song 2026).

At scale g, a grid of g × g cells covers the bounding box of the points. With I the mutual
information between a value's equal-frequency bin and its cell:

    E(g) = 1 − I(residual; cell) / I(response; cell), clipped to [0, 1]

SIE is the mean of E(g), weighted by the softmax of I(response; cell).

A `field` axis has the response at index 0, followed by each model's residuals.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax, xlogy

from xspatial2d.arguments import parse_count
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list, warn
from xspatial2d.evaluation.observations import Observations
from xspatial2d.raster.overrides import Names
from xspatial2d.stats.metrics import compute_r_squared

# E(g) is undefined unless the response's information, in nats, exceeds this.
_MIN_RESPONSE_INFORMATION = 1e-12

# A scale is flagged if the estimator's bias exceeds this fraction of the response's information.
_MAX_BIAS_FRACTION = 0.25

# Local SIE needs this many points in a window. For n points it uses √(n / divisor) bins.
_MIN_WINDOW_POINTS = 30
_LOCAL_BIN_DIVISOR = 5
_MIN_BINS = 2


class SortedValues(NamedTuple):
    """One field in ascending order, with the row of each value. Any subset is sorted too."""

    values: Array
    rows: Array

    @classmethod
    def from_values(cls, values: Array) -> SortedValues:
        rows = np.argsort(values)
        return cls(values[rows], rows)

    def select_rows(self, row_mask: Array) -> SortedValues:
        """Return the values of the rows in the (sample,) `row_mask`, without sorting again."""
        indices = np.flatnonzero(row_mask[self.rows])
        return SortedValues(self.values[indices], self.rows[indices])


@dataclass(frozen=True, eq=False, kw_only=True)
class MultiscaleInformation:
    """The spatial information of one set of points at every scale.

    Attributes:
        cells: (scale, sample) row-major cell index; 0 for a sample outside the set.
        information: (field, scale) mutual information between bin and cell, in nats.
    """

    cells: Array
    information: Array

    @property
    def response_information(self) -> Array:
        """(scale,) information of the response."""
        return self.information[0]

    @property
    def sie_by_scale(self) -> Array:
        """(model, scale) values of E(g)."""
        return _compute_explained_fraction(self.information)

    @property
    def sie(self) -> Array:
        """(model,) weighted mean over the scales."""
        _, weighted_mean = combine_scales(self.response_information, self.sie_by_scale)
        return weighted_mean


def sie(
    points: pd.DataFrame,
    observed: str = "observed",
    models: Names = None,
    fold: str | None = None,
    *,
    bins: int = 20,
    scales: Sequence[int] = (4, 6, 8, 10),
) -> xr.Dataset:
    """Measure how much of the information that location has on the response each model explains.

    Args:
        points: A table of out-of-fold predictions with coordinates, such as `cv.predictions`.
        observed: The column of observations.
        models: The columns of predictions. By default, those that `cv.predictions` records.
        fold: The column of fold labels, for standard errors. By default, the one that
            `cv.predictions` records.
        bins: The number of equal-frequency bins.
        scales: For each scale, the number of cells along a side of the points' bounding box.

    Returns:
        A Dataset with `sie`, its standard error, and its values by scale, by fold and locally.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(predicted=points.carbon.round())
    >>> s2d.sie(table, "carbon", "predicted", bins=2, scales=[3, 4])["sie_by_scale"].shape
    (1, 2)
    """
    fold = resolve_fold_column(points, fold)
    observations = Observations.from_table(points, observed, models, fold=fold)
    return compute_sie(observations, bins=bins, scales=scales)


def resolve_fold_column(points: pd.DataFrame, fold: str | None) -> str | None:
    """Return `fold`, or else the fold column that a cross-validation recorded in `points`."""
    # `points` is not validated yet, so it may be of any type.
    return fold or getattr(points, "attrs", {}).get("fold")


def compute_sie(observations: Observations, *, bins: int, scales: Sequence[int]) -> xr.Dataset:
    """Return the result of `sie` for validated `observations`."""
    bins = parse_count("bins", bins, _MIN_BINS)
    scales = [parse_count("scales", scale, 2) for scale in np.atleast_1d(scales)]
    sample_count = len(observations.x)
    if sample_count < bins:
        raise InputError(
            t"{sample_count} usable points are too few for {bins} bins. Pass a smaller "
            t"{Option('bins')}."
        )
    fields = [
        SortedValues.from_values(values)
        for values in (observations.observed, *observations.residuals)
    ]
    pooled = _compute_multiscale_information(
        observations, fields, row_mask=np.ones(sample_count, bool), bins=bins, scales=scales
    )
    scale_weights, _ = combine_scales(pooled.response_information, pooled.sie_by_scale)
    occupied_counts = np.array([np.count_nonzero(np.bincount(cells)) for cells in pooled.cells])
    bias = compute_plug_in_bias(bins, occupied_counts, sample_count)
    is_biased = bias > _MAX_BIAS_FRACTION * pooled.response_information
    flags = _warn_of_biased_scales(list(compress(scales, is_biased)), sample_count)

    fold_masks = _build_fold_masks(observations.folds)
    fold_sie, fold_r2 = _score_folds(observations, fields, fold_masks, bins=bins, scales=scales)
    local_sie, local_scales = _compute_local_sie(fields, pooled, max_bins=bins, scales=scales)
    pooled_r2 = observations.compute_accuracy()["r2"]
    variables = {
        "sie": ("model", pooled.sie),
        "sie_se": ("model", fold_sie.sem().to_numpy()),
        "sie_by_scale": (("model", "scale"), pooled.sie_by_scale),
        "sie_by_fold": (("model", "fold"), fold_sie.to_numpy().T),
        "sie_fold_mean": ("model", fold_sie.mean().to_numpy()),
        "r2_by_fold": (("model", "fold"), fold_r2.to_numpy().T),
        "sie_local": observations.restore_table_order(local_sie),
        "local_scale": ("model", local_scales),
        "information_response": ("scale", pooled.response_information),
        "information_residual": (("model", "scale"), pooled.information[1:]),
        "weight": ("scale", scale_weights),
        "occupied_cells": ("scale", occupied_counts),
        "bias": ("scale", bias),
        "r2": ("model", fold_r2.mean().to_numpy()) if fold_masks else pooled_r2,
        "r2_se": ("model", fold_r2.sem().to_numpy()),
        "r2_pooled": pooled_r2,
    }
    result = observations.build_dataset("sie", variables, flags, bins=bins)
    return result.assign_coords(scale=scales, fold=list(fold_masks))


def combine_scales(response_information: Array, sie_by_scale: Array) -> tuple[Array, Array]:
    """Return the (scale,) weights, and the weighted mean of (..., scale) `sie_by_scale`.

    The mean skips NaN, and is NaN only if every scale is.
    """
    weights = softmax(response_information)
    weighted_sum = np.nansum(sie_by_scale * weights, axis=-1)
    total_weight = np.where(np.isnan(sie_by_scale), 0, weights).sum(axis=-1)
    return weights, weighted_sum / np.where(total_weight > 0, total_weight, np.nan)


def compute_plug_in_bias(bins: int, occupied_counts: Array, sample_count: int) -> Array:
    """Return the first-order bias of the mutual information, for (scale,) counts of cells."""
    return (bins - 1) * (occupied_counts - 1) / (2 * sample_count)


def _warn_of_biased_scales(biased_scales: list[int], sample_count: int) -> list[str]:
    """Issue a warning if there are `biased_scales`, and return the result's flags."""
    if not biased_scales:
        return []
    flag = (
        f"With {sample_count} points, chance gives over a quarter of the response's information "
        f"at scales {format_list(biased_scales)}, which pulls SIE towards 0."
    )
    warn(t"{flag} Compare models only with each other, or pass a smaller {Option('bins')}.")
    return [flag]


def _build_fold_masks(folds: pd.Series | None) -> dict[Hashable, Array]:
    """Return a (sample,) mask for each fold label, in sorted order."""
    if folds is None:
        return {}
    codes, labels = pd.factorize(folds, sort=True)
    return {label: codes == code for code, label in enumerate(labels)}


def _score_folds(
    observations: Observations,
    fields: list[SortedValues],
    fold_masks: dict[Hashable, Array],
    *,
    bins: int,
    scales: Sequence[int],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return SIE and R² within each fold, as tables of shape (fold, model)."""
    sie_rows = []
    r2_rows = []
    for mask in fold_masks.values():
        information = _compute_multiscale_information(
            observations, fields, row_mask=mask, bins=bins, scales=scales
        )
        sie_rows.append(information.sie)
        observed = observations.observed[mask]
        r2_rows.append(
            [compute_r_squared(observed, predicted[mask]) for predicted in observations.predicted]
        )
    return (
        pd.DataFrame(sie_rows, columns=observations.models, dtype=float),
        pd.DataFrame(r2_rows, columns=observations.models, dtype=float),
    )


def _compute_multiscale_information(
    observations: Observations,
    fields: list[SortedValues],
    *,
    row_mask: Array,
    bins: int,
    scales: Sequence[int],
) -> MultiscaleInformation:
    """Compute the information of the samples in `row_mask`, on grids over their bounding box."""
    x = _rescale_to_unit_interval(observations.x[row_mask])
    y = _rescale_to_unit_interval(observations.y[row_mask])
    cells = np.zeros((len(scales), len(row_mask)), np.min_scalar_type(max(scales) ** 2))
    for scale_cells, scale in zip(cells, scales, strict=True):
        rows = np.minimum((y * scale).astype(np.int32), scale - 1)
        columns = np.minimum((x * scale).astype(np.int32), scale - 1)
        scale_cells[row_mask] = rows * scale + columns

    information = np.empty((len(fields), len(scales)))
    for field_index, field in enumerate(fields):
        subset = field.select_rows(row_mask)
        information[field_index] = [
            _compute_mutual_information(subset.values, scale_cells[subset.rows], bins)
            for scale_cells in cells
        ]
    return MultiscaleInformation(cells=cells, information=information)


def _rescale_to_unit_interval(coordinates: Array) -> Array:
    return (coordinates - coordinates.min()) / (np.ptp(coordinates) or 1)


def _compute_mutual_information(sorted_values: Array, cells: Array, bins: int) -> float:
    """Return the plug-in mutual information, in nats, between a value's bin and its cell.

    Args:
        sorted_values: (sample,) values in ascending order.
        cells: (sample,) cell index of each value.
        bins: The number of equal-frequency bins.
    """
    sample_count = len(sorted_values)
    bin_edges = sorted_values[(sample_count - 1) * np.arange(1, bins) // bins]
    # A value equal to an edge goes in the lower bin, so tied values share a bin.
    bin_ends = np.searchsorted(sorted_values, bin_edges, "right")
    cell_count = int(cells.max()) + 1
    counts = np.array(
        [np.bincount(bin_cells, minlength=cell_count) for bin_cells in np.split(cells, bin_ends)]
    )
    expected_counts = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / sample_count
    ratios = counts / np.where(counts > 0, expected_counts, 1)
    return float(xlogy(counts, ratios).sum() / sample_count)


def _compute_explained_fraction(information: Array) -> Array:
    """Return the (model, ...) values of E from (field, ...) `information`."""
    is_defined = information[0] > _MIN_RESPONSE_INFORMATION
    response_information = np.where(is_defined, information[0], np.nan)
    return np.clip(1 - information[1:] / response_information, 0, 1)


def _compute_local_sie(
    fields: list[SortedValues],
    pooled: MultiscaleInformation,
    *,
    max_bins: int,
    scales: Sequence[int],
) -> tuple[Array, Array]:
    """Return the (model, sample) local SIE, and the (model,) scales at which it is computed.

    Each model uses the scale whose E(g) is nearest to its SIE.
    """
    response, *residuals = fields
    differences = np.abs(pooled.sie_by_scale - pooled.sie[:, None])
    scale_indices = np.nan_to_num(differences, nan=np.inf).argmin(axis=1)

    local_sie = np.empty((len(residuals), len(response.values)))
    for scale_index in np.unique(scale_indices):
        uses_scale = scale_indices == scale_index
        cells = pooled.cells[scale_index]
        information = [
            _compute_window_information(field, cells, scales[scale_index], max_bins)
            for field in (response, *compress(residuals, uses_scale))
        ]
        sie_by_cell = _compute_explained_fraction(np.array(information))
        local_sie[uses_scale] = sie_by_cell.take(cells, axis=1)
    return local_sie, np.array(scales)[scale_indices]


def _compute_window_information(
    field: SortedValues, cells: Array, scale: int, max_bins: int
) -> Array:
    """Return the (cell,) information of `field` in the 3 × 3 window around each cell.

    It is NaN for an empty cell, and for a window with fewer than `_MIN_WINDOW_POINTS` points.
    """
    information = np.full((scale, scale), np.nan)
    point_counts = np.bincount(cells, minlength=scale * scale).reshape(scale, scale)
    sorted_cells = cells[field.rows]
    for row in range(scale):
        # Select the band of three rows once, and then each window within it.
        is_in_band = (sorted_cells >= (row - 1) * scale) & (sorted_cells < (row + 2) * scale)
        band = np.flatnonzero(is_in_band)
        band_values = field.values[band]
        band_cells = sorted_cells[band]
        band_columns = band_cells % scale
        for column in np.flatnonzero(point_counts[row]).tolist():
            window = np.flatnonzero((band_columns >= column - 1) & (band_columns <= column + 1))
            if len(window) >= _MIN_WINDOW_POINTS:
                bins = int(np.sqrt(len(window) / _LOCAL_BIN_DIVISOR))
                bins = min(max(bins, _MIN_BINS), max_bins)
                information[row, column] = _compute_mutual_information(
                    band_values[window], band_cells[window], bins
                )
    return information.ravel()
