"""The district section of a report: zonal statistics as a table and a figure."""

from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd

from xspatial2d import plot
from xspatial2d.io.regions import AreaSource, VectorSource
from xspatial2d.model.model import Model
from xspatial2d.prediction.context import ScenarioValues
from xspatial2d.prediction.district_table import (
    LABEL_COLUMN,
    MEAN_COLUMNS,
    TOTAL_COLUMNS,
    build_file_tables,
    get_district_indices,
    get_result_columns,
    select_identifiers,
)
from xspatial2d.raster.georeference import Spatial
from xspatial2d.reporting.document import ReportDocument
from xspatial2d.reporting.formatting import append_unit, format_percent, format_rounded
from xspatial2d.samples.response import Response
from xspatial2d.units import parse_area_density, resolve_area_density

_MAX_CLASS_COUNT = 6

# A heading and the text of each cell. Headings may repeat, so columns are not kept in a dict.
type _DisplayColumn = tuple[str, list[str]]


def compute_district_table(
    model: Model,
    rasters: Spatial,
    districts: VectorSource,
    *,
    unit: str,
    per: str | None,
    area: AreaSource | None,
    at: ScenarioValues | None,
) -> gpd.GeoDataFrame:
    """Return `model.by_district`, with totals only if `unit` or `per` gives a unit of area."""
    density = resolve_area_density(unit, per)
    table = model.by_district(rasters, districts, per="m2", area=area, at=at)
    if model.response.classes:
        return table
    if density is None:
        return table.drop(columns=TOTAL_COLUMNS)
    table[TOTAL_COLUMNS] /= density.square_metres
    return table


def add_districts(
    document: ReportDocument, districts: gpd.GeoDataFrame, response: Response, unit: str
) -> None:
    """Add `districts`, the result of `compute_district_table`.

    The table has every scenario, and the figure shows the first.
    """
    identifiers = select_identifiers(districts).astype("string").fillna("")
    columns = [(name, identifiers[name].tolist()) for name in identifiers]
    columns += [(name, districts[name].astype(str).tolist()) for name in districts.attrs["at"]]
    columns.append(("Area (ha)", [format_rounded(area, digits=3) for area in districts["area_ha"]]))
    if response.classes:
        columns += _format_class_areas(districts, response)
    else:
        columns.append((append_unit("Mean", unit), _format_intervals(districts[MEAN_COLUMNS])))
    has_totals = "total" in get_result_columns(districts)
    if has_totals:
        density = parse_area_density(unit)
        heading = append_unit("Total", density.total_unit if density else "")
        columns.append((heading, _format_intervals(districts[TOTAL_COLUMNS])))
    has_gaps = (districts["unmapped"] > 0).any()
    if has_gaps:
        columns.append(("Without a map", list(map(format_percent, districts["unmapped"]))))

    document.add_section(
        "by_district",
        contains_samples=False,
        class_count=len(response.classes),
        max_class_count=_MAX_CLASS_COUNT,
        has_totals=has_totals,
        has_gaps=has_gaps,
    )
    if not response.classes:
        colorbar_label = append_unit(response.name, unit)
        _add_district_figure(document, districts, identifiers[LABEL_COLUMN], colorbar_label)
    display_columns = [pd.Series(cells, name=heading) for heading, cells in columns]
    _, csv_table = build_file_tables({response.name: districts})
    document.add_table(
        "districts",
        csv_table,
        display_table=pd.concat(display_columns, axis=1),
        show_all_rows=True,
        contains_samples=False,
        # A command writes one districts.csv for all responses, with the rows of its GeoPackage.
        is_output_file=False,
    )


def _add_district_figure(
    document: ReportDocument, districts: gpd.GeoDataFrame, labels: pd.Series, colorbar_label: str
) -> None:
    """Add a map of the district means in the first scenario."""
    district_count = get_district_indices(districts).max() + 1
    draw_figure = partial(
        plot.districts,
        districts.iloc[:district_count],
        labels.iloc[:district_count],
        colorbar_label,
    )
    document.add_figure("districts_figure", draw_figure, contains_samples=False, csv_policy="never")


def _format_class_areas(districts: pd.DataFrame, response: Response) -> list[_DisplayColumn]:
    """Return a column for each of the largest classes, or for a binary response's positive one."""
    names = get_result_columns(districts)
    if response.is_binary:
        headings = {names[1]: response.name}
    else:
        labels = dict(zip(names, response.classes, strict=True))
        largest_names = districts[names].sum().nlargest(_MAX_CLASS_COUNT).index
        headings = {name: str(labels[name]) for name in largest_names}
    columns = []
    for name, heading in headings.items():
        areas = zip(districts[name], districts["area_ha"], strict=True)
        cells = [format_rounded(class_area, reference=area) for class_area, area in areas]
        columns.append((f"{heading} (ha)", cells))
    return columns


def _format_intervals(estimates: pd.DataFrame) -> list[str]:
    """Format each row of `estimates`, whose columns are the estimate and its two limits."""
    return [_format_interval(*row) for row in estimates.to_numpy()]


def _format_interval(estimate: float, lower: float, upper: float) -> str:
    """Return "estimate (lower to upper)", to the precision of the interval's half-width."""
    if not np.isfinite([estimate, lower, upper]).all():
        return "no map"
    format_value = partial(format_rounded, reference=(upper - lower) / 2)
    return f"{format_value(estimate)} ({format_value(lower)} to {format_value(upper)})"
