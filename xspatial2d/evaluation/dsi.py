"""DSI: the degree of spatial interpretability (Liu, Song and Yi 2026).

Two statistics describe spatial structure: Moran's I for autocorrelation, and q for heterogeneity.
For each, η = (δ₀ − δᵣ) / δ₀, where δ₀ is its value for the response and δᵣ for a model's residuals.
The three θ combine the two η.

A `field` axis has the response at index 0, followed by each model's residuals.
"""

import math
import warnings
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from xspatial2d.arguments import check_choice, parse_count
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list
from xspatial2d.evaluation.observations import Observations
from xspatial2d.kernels.splits import sort_columns
from xspatial2d.raster.overrides import Names
from xspatial2d.stats.moran import SpatialWeights
from xspatial2d.stats.strata import compute_determinant, compute_q_statistic

# η is undefined where the magnitude of the response's statistic is below this.
_MIN_RESPONSE_STATISTIC = 1e-8

# Thresholds of the flags.
_SIGNIFICANCE_LEVEL = 0.05
_MAX_THETA_INTERVAL = 0.5
_MAX_PREDICTOR_CORRELATION = 0.8

# The sensitivity analysis: the neighbour counts to try, and the change in θ that is unstable.
_SENSITIVITY_K_VALUES = (6, 8, 10, 14, 18, 22)
_UNSTABLE_CHANGE_PERCENT = 5

# k-means strata.
_SAMPLES_PER_CLUSTER = 10
_MIN_CLUSTERS = 2
_MAX_CLUSTERS = 12
_KMEANS_RESTARTS = 25
_MAX_KMEANS_SAMPLES = 20_000


class _Strata(NamedTuple):
    """The method that was used, and (sample,) labels. Both are absent if no predictor varies."""

    kind: Literal["tree", "kmeans", "none"]
    labels: Array | None

    @property
    def stratum_count(self) -> int:
        return 0 if self.labels is None else len(np.unique(self.labels))

    def compute_q_statistics(self, fields: list[Array]) -> Array:
        """Return the (field,) q statistics, which are NaN if there are no strata."""
        if self.labels is None:
            return np.full(len(fields), np.nan)
        return np.array([compute_q_statistic(field, self.labels) for field in fields])


def dsi(
    points: pd.DataFrame,
    observed: str = "observed",
    models: Names = None,
    predictors: Names = None,
    k: int = 8,
    *,
    strata: Literal["tree", "kmeans"] = "tree",
    sensitivity: bool = False,
    random_state: int | None = 0,
) -> xr.Dataset:
    """Measure how much of the response's autocorrelation and heterogeneity each model explains.

    Args:
        points: A table of held-out predictions with coordinates, such as `cv.predictions`.
        observed: The column of observations.
        models: The columns of predictions. By default, those that `cv.predictions` records.
        predictors: The columns that define the strata. By default, those that `cv.predictions`
            records. With none, only autocorrelation is measured.
        k: The number of neighbours of each point in Moran's I.
        strata: "tree", which falls back to k-means if the tree has one leaf, or "kmeans".
        sensitivity: Also repeat the analysis for six values of `k`, and with the other kind of
            strata.
        random_state: Seeds k-means.

    Returns:
        A Dataset over `model`, with η for each characteristic, the three θ, accuracy and flags.
        `attrs["flags"]` describes the flags in sentences, and `attrs["merged"]` counts the rows
        that repeated a location.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(predicted=points.carbon.round())
    >>> s2d.dsi(table, "carbon", "predicted").attrs["n"]
    100
    """
    observations = Observations.from_table(points, observed, models, predictors)
    return compute_dsi(
        observations, k=k, strata_kind=strata, sensitivity=sensitivity, random_state=random_state
    )


def compute_dsi(
    observations: Observations,
    *,
    k: int,
    strata_kind: str,
    sensitivity: bool,
    random_state: int | None,
) -> xr.Dataset:
    """Return the result of `dsi` for validated `observations`."""
    _check_strata_kind(strata_kind, observations.predictors)
    observations = observations.merge_repeated_locations()
    k = parse_count("k", k, 1)
    fields = [observations.observed, *observations.residuals]

    k_values = []
    if sensitivity:
        k_values = [count for count in _SENSITIVITY_K_VALUES if count + 2 <= len(observations.x)]
    # Neighbours are sorted by distance, so one search serves every k.
    neighbours = observations.find_neighbours(max([k, *k_values]))
    strata = _build_strata(observations, strata_kind, random_state)

    scores = _compute_scores(fields, SpatialWeights(neighbours[:, :k]), strata)
    variables = {
        name: ("model", np.full(len(observations.models), values))
        for name, values in scores.items()
    }
    result = observations.build_dataset(
        "dsi",
        variables
        | observations.compute_accuracy()
        | {"residual": observations.restore_table_order(observations.residuals)},
        [],
        k=k,
        strata_kind=strata.kind,
        random_state=str(random_state),
    )
    result["rank_correlation"] = _compute_rank_correlation(result["r2"], result["theta_probable"])
    result.attrs["flags"] += _describe_collinearity(observations.predictors)
    result.attrs["flags"] += _describe_flags(result)

    if sensitivity:
        _add_k_sensitivity(result, fields, neighbours, k_values)
        other_kind = "kmeans" if strata.kind == "tree" else "tree"
        other_strata = _build_strata(observations, other_kind, random_state)
        _add_strata_sensitivity(result, fields, other_strata)
    return result


def _check_strata_kind(kind: str, predictors: pd.DataFrame) -> None:
    check_choice("strata", kind, "tree", "kmeans")
    if kind == "kmeans" and predictors.empty:
        raise InputError(
            t"{Option('strata', 'kmeans')} needs the columns to cluster: pass "
            t"{Option('predictors', python='predictors=[...]')}."
        )


def _build_strata(observations: Observations, kind: str, random_state: int | None) -> _Strata:
    """Stratify by the predictors that vary. A tree with a single leaf falls back to k-means."""
    feature_matrix = observations.predictors.to_numpy()
    feature_matrix = feature_matrix[:, np.ptp(feature_matrix, axis=0) > 0]
    if feature_matrix.size == 0:
        return _Strata("none", None)
    if kind == "tree":
        columns = range(feature_matrix.shape[1])
        tree = compute_determinant(sort_columns(feature_matrix), columns, observations.observed)
        if tree.n_strata > 1:
            return _Strata("tree", tree.strata)
    return _Strata("kmeans", _assign_clusters(feature_matrix, random_state))


def _assign_clusters(feature_matrix: Array, random_state: int | None) -> Array:
    """Return (sample,) k-means labels for the standardised (sample, feature) matrix."""
    sample_count = len(feature_matrix)
    means = feature_matrix.mean(axis=0)
    standardised = (feature_matrix - means) / feature_matrix.std(axis=0, ddof=1)
    cluster_count = min(max(sample_count // _SAMPLES_PER_CLUSTER, _MIN_CLUSTERS), _MAX_CLUSTERS)
    kmeans = KMeans(cluster_count, n_init=_KMEANS_RESTARTS, random_state=random_state)
    stride = math.ceil(sample_count / _MAX_KMEANS_SAMPLES)
    # KMeans warns if there are fewer distinct rows than clusters, which is harmless here.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        kmeans.fit(standardised[::stride])
    return kmeans.predict(standardised)


def _compute_scores(
    fields: list[Array], weights: SpatialWeights, strata: _Strata
) -> dict[str, Array | float]:
    """Return the result's variables: (model,) arrays, and scalars that all models share."""
    moran = _compute_moran_statistics(fields, weights)
    p_values = np.array(list(map(weights.compute_p_value, fields, moran, strict=True)))
    q = strata.compute_q_statistics(fields)
    eta_autocorrelation = _compute_eta(moran)
    eta_heterogeneity = _compute_eta(q)

    # Each θ ignores an η that is NaN, and is NaN only if both are.
    theta_min = np.fmin(eta_autocorrelation, eta_heterogeneity)
    theta_probable = np.fmax(eta_autocorrelation, eta_heterogeneity)
    unexplained = np.nanprod([1 - eta_autocorrelation, 1 - eta_heterogeneity], axis=0)
    theta_max = np.where(np.isnan(theta_min), np.nan, 1 - unexplained)
    return {
        "moran_response": moran[0],
        "moran_response_p": p_values[0],
        "moran_residual": moran[1:],
        "moran_residual_p": p_values[1:],
        "strata": strata.stratum_count,
        "q_response": q[0],
        "q_residual": q[1:],
        "eta_autocorrelation": eta_autocorrelation,
        "eta_heterogeneity": eta_heterogeneity,
        "theta_min": theta_min,
        "theta_probable": theta_probable,
        "theta_max": theta_max,
        "flag_nothing_to_explain": p_values[0] > _SIGNIFICANCE_LEVEL,
        "flag_negative_eta": theta_min < 0,
        "flag_wide_interval": theta_max - theta_min > _MAX_THETA_INTERVAL,
    }


def _compute_moran_statistics(fields: list[Array], weights: SpatialWeights) -> Array:
    return np.array([weights.compute_moran(field) for field in fields])


def _compute_eta(statistics: Array) -> Array:
    """Return the (model,) η from the (field,) values of one statistic."""
    response_statistic = statistics[0]
    residual_statistics = statistics[1:]
    if abs(response_statistic) < _MIN_RESPONSE_STATISTIC:
        return np.full(len(residual_statistics), np.nan)
    return (response_statistic - residual_statistics) / response_statistic


def _compute_rank_correlation(first: xr.DataArray, second: xr.DataArray) -> float:
    """Return Spearman's correlation over the models that have both scores."""
    # Unlike SciPy, `DataFrame.corr` returns NaN for a constant column without a warning.
    scores = pd.DataFrame({"first": first.values, "second": second.values})
    return float(scores.corr("spearman").loc["first", "second"])


def _add_k_sensitivity(
    result: xr.Dataset, fields: list[Array], neighbours: Array, k_values: list[int]
) -> None:
    """Add to `result` the probable θ for each of `k_values`, its largest change, and a flag."""
    theta = result["theta_probable"].values
    theta_by_k = np.empty((len(k_values), len(theta)))
    for index, k in enumerate(k_values):
        moran = _compute_moran_statistics(fields, SpatialWeights(neighbours[:, :k]))
        theta_by_k[index] = np.fmax(_compute_eta(moran), result["eta_heterogeneity"].values)
    change = np.abs(theta_by_k - theta).max(axis=0, initial=0)
    change_percent = 100 * change / np.where(theta != 0, np.abs(theta), np.nan)

    result.coords["k"] = k_values
    result["theta_by_k"] = (("k", "model"), theta_by_k)
    result["theta_change"] = ("model", change)
    result["theta_change_percent"] = ("model", change_percent)
    result["theta_stable"] = ("model", change_percent < _UNSTABLE_CHANGE_PERCENT)

    names = format_list(result["model"].values[change_percent >= _UNSTABLE_CHANGE_PERCENT])
    if names:
        flag = f"θ (probable) changes with k by {_UNSTABLE_CHANGE_PERCENT}% or more for {names}."
    else:
        flag = f"θ (probable) is stable: it changes with k by under {_UNSTABLE_CHANGE_PERCENT}%."
    result.attrs["flags"].append(flag)


def _add_strata_sensitivity(result: xr.Dataset, fields: list[Array], other_strata: _Strata) -> None:
    """Add to `result` the η and probable θ under `other_strata`, and the agreement of the η."""
    eta = _compute_eta(other_strata.compute_q_statistics(fields))
    result["eta_other_strata"] = ("model", eta)
    result["theta_other_strata"] = ("model", np.fmax(result["eta_autocorrelation"].values, eta))
    result["strata_rank_correlation"] = _compute_rank_correlation(
        result["eta_heterogeneity"], result["eta_other_strata"]
    )


def _describe_collinearity(predictors: pd.DataFrame) -> list[str]:
    """Return a sentence for each pair of strongly correlated `predictors`."""
    correlations = predictors.corr()
    sentences = []
    for (row, first), (column, second) in combinations(enumerate(correlations.columns), 2):
        r = correlations.iloc[row, column]
        if abs(r) > _MAX_PREDICTOR_CORRELATION:
            sentences.append(f"Predictors {first!r} and {second!r} are collinear (r = {r:.2f}).")
    return sentences


def _describe_flags(result: xr.Dataset) -> list[str]:
    """Return a sentence for each `flag_*` variable of `result` that is set for any model."""
    templates = {
        "flag_nothing_to_explain": (
            f"The response is not autocorrelated (p > {_SIGNIFICANCE_LEVEL}), so there is little "
            "to explain."
        ),
        "flag_negative_eta": "The residuals have more structure than the response (η < 0) for {}.",
        "flag_wide_interval": f"θ_max exceeds θ_min by more than {_MAX_THETA_INTERVAL} for {{}}.",
    }
    models = result["model"].values
    return [
        template.format(format_list(models[result[flag].values]))
        for flag, template in templates.items()
        if result[flag].any()
    ]
