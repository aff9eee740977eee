"""DSI, DG and SIE computed together, and their summary table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd
import xarray as xr

from xspatial2d.arguments import parse_count
from xspatial2d.errors import InputError, make_printable
from xspatial2d.evaluation.dg import compute_dg
from xspatial2d.evaluation.dsi import compute_dsi
from xspatial2d.evaluation.observations import Observations
from xspatial2d.evaluation.sie import compute_sie, resolve_fold_column
from xspatial2d.raster.overrides import Names

# For each measure, the variables that the summary table shows.
_HEADLINE_SCORES = {
    "dsi": [
        "r2",
        "rmse",
        "mae",
        "eta_autocorrelation",
        "eta_heterogeneity",
        "theta_min",
        "theta_probable",
        "theta_max",
    ],
    "dg": ["dg_median", "dg_mean", "share_positive", "share_best"],
    "sie": ["sie", "sie_se"],
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """The results of `dsi`, `dg` and `sie` on the same rows."""

    dsi: xr.Dataset
    dg: xr.Dataset
    sie: xr.Dataset

    @property
    def table(self) -> pd.DataFrame:
        """The main accuracy, DSI, DG and SIE scores, with a row for each model."""
        scores = [get_headline_scores(measure) for measure in (self.dsi, self.dg, self.sie)]
        table = _EvaluationTable(pd.concat(scores, axis=1))
        table.evaluation = self
        return table

    def __repr__(self) -> str:
        return make_printable(
            f"Evaluation of {self.dsi.attrs['n']} points\n{self.table.T.round(3)}"
        )


class _EvaluationTable(pd.DataFrame):
    """A summary table that refers to its `evaluation`, so that figures and reports accept it.

    A table derived from it is an ordinary DataFrame.
    """

    _metadata = ["evaluation"]  # noqa: RUF012


def get_measures(result: object) -> dict[str, xr.Dataset]:
    """Return the Datasets of "dsi", "dg" and "sie" that `result` contains, by measure.

    `result` may be an `Evaluation`, its `table`, or one measure's Dataset. For anything else the
    dictionary is empty.
    """
    match result:
        case _EvaluationTable():
            return get_measures(result.evaluation)
        case Evaluation():
            return {"dsi": result.dsi, "dg": result.dg, "sie": result.sie}
        case xr.Dataset() if "measure" in result.attrs:
            return {result.attrs["measure"]: result}
        case _:
            return {}


def get_headline_scores(result: xr.Dataset) -> pd.DataFrame:
    """Return the main scores of one measure's `result`, with a row for each model."""
    return result[_HEADLINE_SCORES[result.attrs["measure"]]].to_dataframe()


def evaluate(
    points: pd.DataFrame,
    observed: str = "observed",
    models: Names = None,
    predictors: Names = None,
    fold: str | None = None,
    *,
    k: int = 8,
    strata: Literal["tree", "kmeans"] = "tree",
    sensitivity: bool = False,
    random_state: int | None = 0,
    dg_k: int = 18,
    bins: int = 20,
    scales: Sequence[int] = (4, 6, 8, 10),
) -> Evaluation:
    """Compute DSI, DG and SIE on the same rows.

    Args:
        points: A table of held-out predictions with coordinates, such as `cv.predictions`.
        observed: The column of observations.
        models: The columns of predictions. By default, those that `cv.predictions` records.
        predictors: The columns that define DSI's strata.
        fold: The column of fold labels, for SIE's standard errors.
        k: The number of neighbours in DSI's Moran's I.
        strata: "tree" or "kmeans", for DSI.
        sensitivity: Repeat DSI for six values of `k`, and with the other kind of strata.
        random_state: Seeds k-means.
        dg_k: The number of neighbours in DG.
        bins: The number of bins in SIE.
        scales: For each of SIE's scales, the number of cells along a side.

    Returns:
        The three results, and their summary `table`.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(predicted=points.carbon.round())
    >>> s2d.evaluate(table, "carbon", "predicted").table.index.tolist()
    ['predicted']
    """
    observations = Observations.from_table(
        points, observed, models, predictors=predictors, fold=resolve_fold_column(points, fold)
    )
    return Evaluation(
        dsi=compute_dsi(
            observations,
            k=k,
            strata_kind=strata,
            sensitivity=sensitivity,
            random_state=random_state,
        ),
        dg=_compute_dg(observations, dg_k),
        sie=compute_sie(observations, bins=bins, scales=scales),
    )


def _compute_dg(observations: Observations, dg_k: int) -> xr.Dataset:
    """Compute DG, with errors that name `dg_k`: in `evaluate`, `k` belongs to DSI."""
    k = parse_count("dg_k", dg_k, 1)
    try:
        return compute_dg(observations, k=k)
    except InputError as error:
        raise error.prefix_options("dg_", ["k"]) from error
