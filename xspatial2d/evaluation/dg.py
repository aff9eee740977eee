"""DG: the degree of geocomplexity (Liu et al. 2026).

DG(i) = (G₀(i) − Gᵣ(i)) / G₀(i), where G₀ is the geocomplexity of the response at location i, and
Gᵣ that of a model's residuals. It is undefined where G₀ is zero.
"""

import numpy as np
import pandas as pd
import xarray as xr

from xspatial2d.arrays import Array
from xspatial2d.errors import format_list
from xspatial2d.evaluation.observations import Observations
from xspatial2d.kernels.nearest import compute_geocomplexity
from xspatial2d.raster.overrides import Names

_NO_MODEL = -1


def dg(
    points: pd.DataFrame, observed: str = "observed", models: Names = None, k: int = 18
) -> xr.Dataset:
    """Measure how much of the response's local complexity each model explains, at each point.

    The ratio is heavy-tailed, so prefer `dg_median` to `dg_mean`.

    Args:
        points: A table of held-out predictions with coordinates, such as `cv.predictions`.
        observed: The column of observations.
        models: The columns of predictions. By default, those that `cv.predictions` records.
        k: The number of neighbours of each point.

    Returns:
        A Dataset with `dg` (model, sample), its summaries, and the `best` model at each sample.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(predicted=points.carbon.round())
    >>> s2d.dg(table, "carbon", "predicted")["dg"].shape
    (1, 100)
    """
    return compute_dg(Observations.from_table(points, observed, models), k=k)


def compute_dg(observations: Observations, *, k: int) -> xr.Dataset:
    """Return the result of `dg` for validated `observations`."""
    observations = observations.merge_repeated_locations()
    complexity = _compute_field_complexity(observations, k)
    response_complexity = complexity[0]
    residual_complexity = complexity[1:]
    is_defined = response_complexity != 0
    denominator = np.where(is_defined, response_complexity, np.nan)
    degree = (response_complexity - residual_complexity) / denominator

    # One row for each location where DG is defined, and one column for each model.
    degree_table = pd.DataFrame(degree[:, is_defined].T)
    mean = degree_table.mean().to_numpy()
    median = degree_table.median().to_numpy()
    has_opposite_signs = mean * median < 0
    # Tied models share a location equally, so that `share_best` is independent of their order.
    is_best = degree_table.eq(degree_table.max(axis=1), axis=0)
    best_shares = is_best.div(is_best.sum(axis=1), axis=0)

    variables = {
        "dg": observations.restore_table_order(degree),
        "dg_median": ("model", median),
        "dg_mean": ("model", mean),
        "share_positive": ("model", (degree_table > 0).mean().to_numpy()),
        "share_best": ("model", best_shares.mean().to_numpy()),
        "flag_opposite_signs": ("model", has_opposite_signs),
        "best": ("sample", _get_best_model_names(observations, is_best.to_numpy(), is_defined)),
        "geocomplexity_response": observations.restore_table_order(response_complexity),
        "geocomplexity_residual": observations.restore_table_order(residual_complexity),
    }
    flags = []
    if has_opposite_signs.any():
        names = format_list(np.array(observations.models)[has_opposite_signs])
        flags.append(
            f"The mean and the median of DG have opposite signs for {names}: trust the median."
        )
    return observations.build_dataset("dg", variables | observations.compute_accuracy(), flags, k=k)


def _compute_field_complexity(observations: Observations, k: int) -> Array:
    """Return (field, location) geocomplexity: of the response, then of each model's residuals."""
    fields = np.vstack([observations.observed, observations.residuals])
    standard_deviations = fields.std(axis=1, ddof=1, keepdims=True)
    scales = np.where(standard_deviations > 0, standard_deviations, 1)
    z = (fields - fields.mean(axis=1, keepdims=True)) / scales
    return compute_geocomplexity(observations.find_neighbours(k), np.ascontiguousarray(z.T)).T


def _get_best_model_names(observations: Observations, is_best: Array, is_defined: Array) -> Array:
    """Return the name of the first best model for each input row, or "" where DG is undefined.

    Args:
        observations: The merged observations.
        is_best: (defined location, model) mask of the models with the highest DG.
        is_defined: (location,) mask of the locations where DG is defined.
    """
    location_indices = np.full(len(is_defined), _NO_MODEL)
    location_indices[is_defined] = is_best.argmax(axis=1)
    _, row_indices = observations.restore_table_order(location_indices)
    names = np.array([*observations.models, ""], object)  # `_NO_MODEL` indexes the last
    return names[np.nan_to_num(row_indices, nan=_NO_MODEL).astype(int)]
