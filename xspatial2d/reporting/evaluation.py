"""The report on an evaluation of predictions by DSI, DG and SIE."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import pandas as pd
import xarray as xr

from xspatial2d import plot
from xspatial2d.evaluation.summary import get_headline_scores
from xspatial2d.reporting.document import ReportDocument
from xspatial2d.reporting.texts import render_prose
from xspatial2d.stats.metrics import SUMMARY_COLUMNS, summarise_columns

# The stems of the tables that the command writes.
EVALUATION_TABLES = ("dsi", "dg", "sie")


@dataclass(frozen=True, kw_only=True)
class _MeasureLayout:
    """How a measure appears in the report.

    Attributes:
        score_name: The data variable that ranks the models in the verdict.
        score_label: Its name in the verdict.
        citations: Keys of `texts.CITATIONS`.
        add_items: Adds the measure's tables and figures to a document.
    """

    score_name: str
    score_label: str
    citations: tuple[str, ...]
    add_items: Callable[[ReportDocument, xr.Dataset], None]


def build_evaluation_document(measures: Mapping[str, xr.Dataset]) -> ReportDocument:
    """Return the report on `measures`, which has the results of "dsi", "dg" or "sie" by name."""
    # All the results describe the same points and models.
    first_result = next(iter(measures.values()))
    metadata = first_result.attrs
    point_count = int(first_result["x"].count())
    attributes = {name: result.attrs for name, result in measures.items()}
    methods = render_prose("evaluation", point_count=point_count, results=measures, **attributes)
    document = ReportDocument(
        title=f"Spatial evaluation of {metadata['response']}",
        verdict=_build_verdict(measures),
        settings={
            "Response": metadata["response"],
            "Models": ", ".join(map(str, first_result["model"].values)),
            "Points": f"{point_count} used, {first_result.sizes['sample'] - point_count} left out",
            "Coordinate system": metadata["crs"] or "none",
        },
        methods=methods + render_prose("libraries"),
        citations=[key for name in measures for key in _LAYOUTS[name].citations],
        offers_latex=True,
    )
    for name, result in measures.items():
        document.add_table(name, get_headline_scores(result), contains_samples=False)
        _LAYOUTS[name].add_items(document, result)
    summary_rows = json.loads(metadata["described"])
    summary = pd.DataFrame(summary_rows, columns=["variable", *SUMMARY_COLUMNS])
    document.add_table("variables_summary", summary, contains_samples=False)
    document.add_figure("response", partial(plot.response, first_result), contains_samples=True)
    return document


def _build_verdict(measures: Mapping[str, xr.Dataset]) -> list[str]:
    """Return each measure's best model and flags. A flag that several raise appears once."""
    sentences = []
    for name, result in measures.items():
        sentences.append(_describe_best_model(result, _LAYOUTS[name]))
        sentences += result.attrs["flags"]
    return list(dict.fromkeys(sentences))


def _describe_best_model(result: xr.Dataset, layout: _MeasureLayout) -> str:
    best_model = _find_best_model(result, layout.score_name)
    if best_model is None:
        return f"{layout.score_label} is undefined: the response has no such structure to explain."
    best_score = result[layout.score_name].max()
    return f"By {layout.score_label}, {best_model!r} explains the most: {best_score:.3f}."


def _find_best_model(result: xr.Dataset, score_name: str) -> str | None:
    """Return the model with the highest `score_name`, or None if every score is NaN."""
    scores = result[score_name].to_series().dropna()
    return None if scores.empty else scores.idxmax()


def _add_dsi_items(document: ReportDocument, dsi: xr.Dataset) -> None:
    moran_columns = ["moran_response", "moran_response_p", "moran_residual", "moran_residual_p"]
    characteristics = dsi[[*moran_columns, "q_response", "q_residual", "strata"]].to_dataframe()
    document.add_table("characteristics", characteristics, contains_samples=False)
    best_models = [_find_best_model(dsi, score_name) for score_name in ("r2", "theta_probable")]
    document.add_section("rankings", contains_samples=False, dsi=dsi, best_models=best_models)
    document.add_figure("eta", partial(plot.eta, dsi), contains_samples=False)
    document.add_figure("theta", partial(plot.theta, dsi), contains_samples=False)
    document.add_figure("accuracy_theta", partial(plot.accuracy_theta, dsi), contains_samples=False)
    document.add_figure("residuals", partial(plot.residuals, dsi), contains_samples=True)
    if "theta_by_k" in dsi:
        _add_dsi_sensitivity(document, dsi)


def _add_dsi_sensitivity(document: ReportDocument, dsi: xr.Dataset) -> None:
    theta_by_k = dsi["theta_by_k"].to_pandas().T.rename(columns=lambda k: f"k = {k}")
    changes = dsi[["theta_change", "theta_change_percent", "theta_stable"]].to_dataframe()
    document.add_table("sensitivity_k", theta_by_k.join(changes), contains_samples=False)
    document.add_figure("theta_by_k", partial(plot.theta_by_k, dsi), contains_samples=False)
    columns = ["eta_heterogeneity", "eta_other_strata", "theta_probable", "theta_other_strata"]
    document.add_table("sensitivity_strata", dsi[columns].to_dataframe(), contains_samples=False)


def _add_dg_items(document: ReportDocument, dg: xr.Dataset) -> None:
    document.add_figure("dg_figure", partial(plot.dg, dg), contains_samples=True)
    document.add_figure("best_model", partial(plot.best_model, dg), contains_samples=True)
    best_by_point = dg["best"].to_dataframe()[["x", "y", "best"]]
    dg_by_point = dg["dg"].to_pandas().T.add_prefix("dg_")
    table = pd.concat([best_by_point, dg_by_point], axis=1)
    document.add_table("dg_points", table, contains_samples=True)


def _add_sie_items(document: ReportDocument, sie: xr.Dataset) -> None:
    means = sie[["r2", "r2_se", "r2_pooled", "sie", "sie_fold_mean", "sie_se"]].to_dataframe()
    document.add_table("sie_means", means, contains_samples=False)
    if sie.sizes["fold"]:
        by_fold = sie[["r2_by_fold", "sie_by_fold"]].to_dataframe(["model", "fold"])
        document.add_table("sie_by_fold", by_fold, contains_samples=False)
    profile_columns = [
        "occupied_cells",
        "information_response",
        "information_residual",
        "bias",
        "weight",
        "sie_by_scale",
    ]
    profile = sie[profile_columns].to_dataframe(["model", "scale"])
    document.add_table("scale_profile", profile, contains_samples=False)
    local_summary = summarise_columns(sie["sie_local"].to_pandas().T).rename_axis("model")
    document.add_table("local_summary", local_summary, contains_samples=False)
    document.add_figure("sie_figure", partial(plot.sie, sie), contains_samples=False)
    document.add_figure("sie_by_scale", partial(plot.sie_by_scale, sie), contains_samples=False)
    document.add_figure("sie_accuracy", partial(plot.sie_accuracy, sie), contains_samples=False)
    document.add_figure("sie_local", partial(plot.sie_local, sie), contains_samples=True)


_LAYOUTS = {
    "dsi": _MeasureLayout(
        score_name="theta_probable",
        score_label="θ (probable)",
        citations=("dsi", "q"),
        add_items=_add_dsi_items,
    ),
    "dg": _MeasureLayout(
        score_name="dg_median",
        score_label="median DG",
        citations=("dg", "geocomplexity"),
        add_items=_add_dg_items,
    ),
    "sie": _MeasureLayout(
        score_name="sie", score_label="SIE", citations=("sie",), add_items=_add_sie_items
    ),
}
