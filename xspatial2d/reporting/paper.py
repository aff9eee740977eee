"""The tables and figures of the SDA and SDO publications, which `report(paper=True)` adds."""

from contextlib import suppress
from functools import partial

import geopandas as gpd
import pandas as pd
from sklearn.linear_model import LinearRegression

from xspatial2d import plot
from xspatial2d.errors import TooFewBlocksError
from xspatial2d.estimators.random_forest import RandomForest
from xspatial2d.io.regions import AreaSource
from xspatial2d.model.model import Model
from xspatial2d.pipeline.selection import group_candidates_by_selector
from xspatial2d.prediction.context import ScenarioValues
from xspatial2d.prediction.decimation import compute_decimated_map
from xspatial2d.raster.georeference import Spatial
from xspatial2d.reporting.data_summary import add_data_summary
from xspatial2d.reporting.disclosure import average_in_blocks
from xspatial2d.reporting.document import ReportDocument
from xspatial2d.reporting.formatting import describe_estimator
from xspatial2d.reporting.texts import render_prose

_TEST_FRACTION = 0.3
_MAX_FEATURE_MAPS = 9


def add_paper_items(document: ReportDocument, model: Model, *, with_samples: bool) -> None:
    """Add the items that need no rasters, and their Methods.

    `document.tables` must already contain "selected".
    """
    document.add_section("paper", contains_samples=False)
    document.offers_latex = True
    add_data_summary(document, model.samples, model.response)
    _add_selection(document, model)
    fold_kinds = []
    if model.config.candidates and not model.response.classes:
        fold_kinds = _add_regressor_comparison(document, model, with_samples=with_samples)
    _add_block_sensitivity(document, model)
    selectors = [
        describe_estimator(selector, include_defaults=True)
        for selector, _ in group_candidates_by_selector(model.config)
    ]
    document.methods += render_prose(
        "paper_methods",
        config=model.config,
        samples=model.samples,
        fold_kinds=fold_kinds,
        has_block_sensitivity="block_sensitivity" in document.parts,
        selectors=selectors,
    )
    document.methods += render_prose("libraries")


def add_paper_maps(
    document: ReportDocument,
    model: Model,
    rasters: Spatial,
    *,
    area: AreaSource | None,
    at: ScenarioValues,
    boundary: gpd.GeoSeries | None,
    with_samples: bool,
) -> None:
    """Add maps of the difference between `model` and its baseline, and of the leading features."""
    if not model.response.classes or model.response.is_binary:
        prediction = model.predict(rasters, area=area, at=at)
        baseline = model.baseline.predict(rasters, area=area, at=at)
        # Where location is a predictor, the difference has an extremum at each sample.
        is_averaged = not with_samples and model.fitted.predictor.uses_coordinates
        if is_averaged:
            prediction = average_in_blocks(compute_decimated_map(prediction), model.samples)
            baseline = average_in_blocks(compute_decimated_map(baseline), model.samples)
        document.add_figure(
            "difference",
            partial(plot.prediction, prediction, baseline, boundary),
            contains_samples=with_samples,
            csv_policy="never",
            caption_context={"is_averaged": is_averaged},
        )

    leading_features = model.selected.head(_MAX_FEATURE_MAPS)
    if len(leading_features):
        dates = {name: value for name, value in at.items() if name == model.samples.time_dim}
        feature_maps = model.variables(rasters, area=area, at=dates)
        document.add_figure(
            "variables",
            partial(plot.maps, feature_maps[leading_features.index.tolist()], boundary),
            contains_samples=False,
            csv_policy="never",
            caption_context={"has_outliers": leading_features["sign"].notna().any()},
        )


def _add_selection(document: ReportDocument, model: Model) -> None:
    """Add the selected features and, after stability selection, the selection frequencies."""
    document.add_table("selected", document.tables["selected"], contains_samples=False)
    if len(model.selected):
        draw_selected = partial(plot.selected, model)
        document.add_figure("selected_figure", draw_selected, contains_samples=False)
    if model.fitted.frequencies:
        frequencies = model.candidates.dropna(axis=1, how="all")
        document.add_table("frequencies", frequencies, contains_samples=False)
        draw_frequencies = partial(plot.frequencies, model)
        document.add_figure("frequencies_figure", draw_frequencies, contains_samples=False)


def _add_regressor_comparison(
    document: ReportDocument, model: Model, *, with_samples: bool
) -> list[str]:
    """Add the scores of a linear model and a forest, and return the kinds of folds used."""
    estimators = {"linear": LinearRegression(), "forest": RandomForest()}
    validations = {"70/30": model.cross_validate(_TEST_FRACTION, estimators=estimators)}
    with suppress(TooFewBlocksError):
        validations["spatial"] = model.cross_validate("spatial", estimators=estimators)
    columns = ["r2_pooled", "rmse_pooled", "mae_pooled", "slope"]
    scores = {kind: validation.summary[columns] for kind, validation in validations.items()}
    gains = {kind: validation.gains for kind, validation in validations.items()}
    document.add_table("regressors", pd.concat(scores, names=["folds"]), contains_samples=False)
    document.add_table("regressor_gains", pd.concat(gains, names=["folds"]), contains_samples=False)
    document.add_figure(
        "scatters",
        partial(plot.scatters, validations["70/30"], grouped=not with_samples),
        contains_samples=with_samples,
        caption_context={"is_grouped": not with_samples},
    )
    return list(validations)


def _add_block_sensitivity(document: ReportDocument, model: Model) -> None:
    """Add the scores by block size, unless the samples occupy too few blocks."""
    try:
        by_block_size = model.block_sensitivity()
    except TooFewBlocksError:
        return
    scores = by_block_size[["r2", "r2_sd", "r2_pooled", "distance"]]
    document.add_table("block_sensitivity", scores, contains_samples=False)
    draw_figure = partial(plot.block_sensitivity, by_block_size)
    document.add_figure("block_sensitivity_figure", draw_figure, contains_samples=False)
