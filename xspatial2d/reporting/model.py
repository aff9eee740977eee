"""The report on a model and its map, for a reader who knows none of the methods."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr

from xspatial2d import plot
from xspatial2d.errors import Option, TooFewBlocksError
from xspatial2d.features.definitions import CellFeature
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.inspection.importance import compute_importances
from xspatial2d.inspection.sensitivity import compute_range_sensitivity
from xspatial2d.io.regions import AreaSource, VectorSource, open_vector_or_mask
from xspatial2d.model.model import Model
from xspatial2d.prediction.context import ScenarioValues
from xspatial2d.prediction.outputs import build_class_attributes
from xspatial2d.raster.georeference import Spatial, get_grid, normalise_coordinates
from xspatial2d.reporting.disclosure import average_in_blocks, remove_sampled_islands
from xspatial2d.reporting.document import ReportDocument
from xspatial2d.reporting.formatting import format_cell_size
from xspatial2d.reporting.headline import compute_headline
from xspatial2d.reporting.paper import add_paper_items, add_paper_maps
from xspatial2d.reporting.preview import compute_preview
from xspatial2d.reporting.texts import render_prose
from xspatial2d.reporting.validation import add_validation, create_document, list_sample_columns
from xspatial2d.reporting.zonal import add_districts, compute_district_table
from xspatial2d.samples.polygons import parse_polygon_frame, repair_polygons
from xspatial2d.samples.response import Response
from xspatial2d.validation.result import CrossValidation
from xspatial2d.validation.scoring import INTERVAL_LEVELS
from xspatial2d.validation.splits import Folds

# The stems of the tables that a command writes for any model.
MODEL_TABLES = ("summary", "by_fold", "predictions", "selected", "importance", "left_out")

_PERMUTATION_COUNT = 5
# A leading covariate's importance exceeds twice its standard deviation by more than this.
_MIN_LEADING_IMPORTANCE = 0.005
_MAX_NAMED_COVARIATES = 3
_MAX_PLOTTED_COVARIATES = 12
_MIN_CURVE_COUNT = 6


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """The options of a report on a model. Each is documented as an argument of `report`."""

    rasters: Spatial | None = None
    area: AreaSource | None = None
    districts: VectorSource | None = None
    at: ScenarioValues | None = None
    unit: str | Mapping[str, str] = ""
    per: str | None = None
    test: VectorSource | None = None
    sensitivity: bool = False
    samples: bool = False
    paper: bool = False

    def get_unit(self, name: str) -> str:
        """Return the unit of the response `name`, which is empty if none was given."""
        return self.unit if isinstance(self.unit, str) else self.unit.get(name, "")

    def compute_districts(self, model: Model) -> gpd.GeoDataFrame | None:
        """Return the district table of `model`, or None if there are no districts to map."""
        if self.districts is None or self.rasters is None:
            return None
        unit = self.get_unit(model.response.name)
        return compute_district_table(
            model, self.rasters, self.districts, unit=unit, per=self.per, area=self.area, at=self.at
        )


@dataclass(frozen=True, kw_only=True)
class _ReportMap:
    """The map that a report shows.

    Attributes:
        preview: The result of `compute_preview`.
        applicable: (y, x), 0 where the map is hatched. None if spatial folds are impossible.
        has_hatched_islands: Whether applicable regions were hatched to conceal samples.
        boundary: The outline of `area`, if that is polygons.
        cell_size: That of the full-resolution map, with its unit.
    """

    preview: xr.Dataset
    applicable: xr.DataArray | None
    has_hatched_islands: bool
    boundary: gpd.GeoSeries | None
    cell_size: str


def build_model_document(
    model: Model, options: ReportOptions, districts: gpd.GeoDataFrame | None
) -> ReportDocument:
    """Return the report on `model`. Of several dates or depths, its map shows the first.

    `districts` is the district table that `options` computes for `model`.
    """
    response = model.response
    unit = options.get_unit(response.name)
    test_validation = None
    report_map = None
    if options.rasters is not None:
        if options.test is not None:
            test_validation = model.validate(options.rasters, options.test)
        report_map = _compute_map(model, options.rasters, options)
    validations = _run_cross_validations(model, options)
    main_validation = validations[0]

    document = create_document(
        f"Prediction of {response.name}",
        validations,
        test_validation,
        has_applicability=report_map is not None and report_map.applicable is not None,
        has_districts=districts is not None,
    )
    context = _build_text_context(model, main_validation, test_validation, report_map, unit=unit)
    document.verdict = render_prose("opening", **context)
    document.console_messages = [main_validation.verdict]
    if report_map is not None:
        _add_prediction_map(document, response, report_map, unit)
    document.add_section("uncertainty", contains_samples=False, **context)
    if report_map is not None:
        _add_uncertainty_map(document, model, report_map, options)
        if districts is not None:
            add_districts(document, districts, response, unit)
    _add_importances(document, model, main_validation, unit)
    add_validation(document, validations, test_validation, unit=unit, with_samples=options.samples)
    if options.paper:
        _add_paper(document, model, report_map, options)
    if options.sensitivity or options.paper:
        _add_range_sensitivity(document, model, main_validation.folds, show_table=options.paper)
    document.tables["left_out"] = model.left_out.rename_axis("sample").to_frame()
    return document


def _compute_map(model: Model, rasters: Spatial, options: ReportOptions) -> _ReportMap:
    preview = compute_preview(model, rasters, options.area, options.at)
    applicable = preview.get("applicable")
    has_hatched_islands = False
    if applicable is not None and not options.samples:
        applicable = remove_sampled_islands(applicable, preview["is_sampled"].values)
        has_hatched_islands = not applicable.equals(preview["applicable"])
    units = model.samples.units
    grid_metric = GridMetric.from_grid(get_grid(normalise_coordinates(rasters)), units)
    return _ReportMap(
        preview=preview,
        applicable=applicable,
        has_hatched_islands=has_hatched_islands,
        boundary=_read_boundary(options.area),
        cell_size=format_cell_size(*grid_metric.get_cell_size(), units),
    )


def _read_boundary(area: AreaSource | None) -> gpd.GeoSeries | None:
    """Return the union of the polygons of `area`, or None if it is absent or a raster mask."""
    area = open_vector_or_mask(area)
    if area is None or isinstance(area, Spatial | np.ndarray):
        return None
    polygons = parse_polygon_frame(area, Option("area"))
    union = shapely.union_all(repair_polygons(polygons.geometry.values))
    return gpd.GeoSeries([union], crs=polygons.crs)


def _run_cross_validations(model: Model, options: ReportOptions) -> list[CrossValidation]:
    """Validate in matched, spatial and random folds, where possible. The first is the headline."""
    validations = []
    if options.rasters is not None:
        matched = model.cross_validate("matched", rasters=options.rasters, area=options.area)
        validations.append(matched)
    with suppress(TooFewBlocksError):
        validations.append(model.cross_validate("spatial"))
    validations.append(model.cross_validate("random"))
    return validations


def _build_text_context(
    model: Model,
    validation: CrossValidation,
    test_validation: CrossValidation | None,
    report_map: _ReportMap | None,
    *,
    unit: str,
) -> dict[str, object]:
    """Return the variables of the templates "opening" and "uncertainty"."""
    at = {} if report_map is None else report_map.preview.attrs["at"]
    context: dict[str, object] = {
        "response": model.response,
        "samples": model.samples,
        "unit_suffix": f" {unit}" if unit else "",
        "columns": list_sample_columns(model.samples),
        "scenario": [
            f"{column} {str(value).removesuffix(' 00:00:00')}" for column, value in at.items()
        ],
        "headline": compute_headline(validation, at),
        "test_headline": None if test_validation is None else compute_headline(test_validation, at),
        "cell_size": None,
        "inapplicable_fraction": None,
    }
    if report_map is None:
        return context
    preview = report_map.preview
    if model.response.classes:
        uncertainty = preview["probability"]
    else:
        uncertainty = preview["upper"] - preview["lower"]
    if report_map.applicable is not None:
        context["inapplicable_fraction"] = 1 - float(report_map.applicable.mean())
    return context | {
        "cell_size": report_map.cell_size,
        "has_hatched_islands": report_map.has_hatched_islands,
        "prediction_range": np.nanquantile(preview["prediction"], [0.05, 0.95]),
        "uncertainty_quantiles": np.nanquantile(uncertainty, [0.05, 0.5, 0.95]),
    }


def _add_prediction_map(
    document: ReportDocument, response: Response, report_map: _ReportMap, unit: str
) -> None:
    label = f"Chance of {response.name}" if response.is_binary else response.name
    layer = report_map.preview["prediction"].rename(label)
    if response.classes and not response.is_binary:
        layer.attrs = build_class_attributes(response)
    else:
        layer.attrs = {"units": unit}
    draw_figure = partial(
        plot.prediction, layer, boundary=report_map.boundary, applicable=report_map.applicable
    )
    document.add_figure("map", draw_figure, contains_samples=False, csv_policy="never")


def _add_uncertainty_map(
    document: ReportDocument, model: Model, report_map: _ReportMap, options: ReportOptions
) -> None:
    """Add a map of the prediction interval, or of the predicted class's probability.

    Uncertainty has a minimum at each sample, so it is averaged in blocks unless `options.samples`.
    """
    response = model.response
    layer_names = ["probability"] if response.classes else ["lower", "upper"]
    layers = [report_map.preview[name] for name in layer_names]
    if not options.samples:
        layers = [average_in_blocks(layer, model.samples) for layer in layers]
    if response.classes:
        item_name = "certainty"
        probability = layers[0].rename("Chance of the likeliest class")
        draw_figure = partial(plot.prediction, probability, boundary=report_map.boundary)
    else:
        item_name = "interval"
        limits = xr.concat(layers, pd.Index(INTERVAL_LEVELS, name="quantile")).rename(response.name)
        limits = limits.assign_attrs(units=options.get_unit(response.name))
        draw_figure = partial(plot.interval, limits, boundary=report_map.boundary)
    document.add_figure(
        item_name,
        draw_figure,
        contains_samples=options.samples,
        csv_policy="never",
        caption_context={"is_averaged": not options.samples},
    )


def _add_importances(
    document: ReportDocument, model: Model, validation: CrossValidation, unit: str
) -> None:
    """Add permutation importances, in the folds of `validation`, and partial dependence curves."""
    by_feature, by_covariate = compute_importances(
        model.samples,
        model.response,
        model.config,
        model.fitted,
        folds=validation.folds,
        repeats=_PERMUTATION_COUNT,
    )
    thresholds = 2 * by_covariate["importance_sd"] + _MIN_LEADING_IMPORTANCE
    leading_covariates = by_covariate.index[by_covariate["importance"] > thresholds]
    columns = list_sample_columns(model.samples)
    # A column such as depth is constant over the map, so it explains none of its pattern.
    leading_rasters = leading_covariates.drop(columns, errors="ignore")
    document.add_section(
        "drivers",
        contains_samples=False,
        leading_covariates=leading_rasters[:_MAX_NAMED_COVARIATES],
        columns=columns,
        uses_cell_features=any(
            isinstance(feature, CellFeature) for feature in model.fitted.features
        ),
        shares=model.shares if model.config.uses_gaussian_process else None,
        is_selection_empty=len(model.selected) == 0,
        verdict=validation.verdict,
    )
    draw_importances = partial(plot.importance, by_covariate.head(_MAX_PLOTTED_COVARIATES))
    document.add_figure("importance", draw_importances, contains_samples=False)
    curve_count = min(max(len(leading_covariates), _MIN_CURVE_COUNT), _MAX_PLOTTED_COVARIATES)
    document.add_figure(
        "effects",
        partial(plot.effects, model, curve_count, unit),
        contains_samples=False,
        # A curve's x values can equal a sample's covariates, which would identify its cell.
        csv_policy="with_samples",
    )
    document.tables["selected"] = _drop_empty_columns(model.selected)
    document.tables["importance"] = _drop_empty_columns(by_feature)


def _drop_empty_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns that are entirely NaN. A table without rows keeps its header."""
    return table.dropna(axis=1, how="all") if len(table) else table


def _add_paper(
    document: ReportDocument, model: Model, report_map: _ReportMap | None, options: ReportOptions
) -> None:
    add_paper_items(document, model, with_samples=options.samples)
    if report_map is not None and options.rasters is not None:
        add_paper_maps(
            document,
            model,
            options.rasters,
            area=options.area,
            at=report_map.preview.attrs["at"],
            boundary=report_map.boundary,
            with_samples=options.samples,
        )


def _add_range_sensitivity(
    document: ReportDocument, model: Model, folds: Folds, *, show_table: bool
) -> None:
    by_range = compute_range_sensitivity(model.samples, model.response, model.config, folds)
    document.tables["range_sensitivity"] = by_range
    if show_table:
        display_table = by_range[["variables", "r2", "r2_sd", "r2_baseline"]]
        document.add_table(
            "range_sensitivity", by_range, display_table=display_table, contains_samples=False
        )
    draw_figure = partial(plot.range_sensitivity, by_range)
    document.add_figure("range_sensitivity_figure", draw_figure, contains_samples=False)
