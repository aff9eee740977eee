"""Writing models, district tables and reports to the output directory."""

from collections.abc import Iterable, Mapping

import geopandas as gpd
import pandas as pd

from xspatial2d.cli.maps import build_maps
from xspatial2d.cli.options import MapOptions
from xspatial2d.cli.output_directory import OutputDirectory
from xspatial2d.cli.parsing import ByResponse
from xspatial2d.io.spreadsheets import flatten_index
from xspatial2d.model.collection import Models
from xspatial2d.prediction.district_table import build_file_tables
from xspatial2d.reporting.document import ReportDocument
from xspatial2d.reporting.model import MODEL_TABLES, ReportOptions, build_model_document
from xspatial2d.reporting.page import render_page
from xspatial2d.units import resolve_area_density

DISTRICT_FILES = ("districts.gpkg", "districts.csv")
_MODEL_FILE = "model.s2d"
_REPORT_FILE = "report.html"


def check_units(unit: ByResponse, per: str | None) -> None:
    """Raise `InputError` if `per` contradicts a unit. Call it before the slow steps."""
    if not per or not unit:
        return
    response_units = [unit] if isinstance(unit, str) else list(unit.values())
    for response_unit in response_units:
        resolve_area_density(response_unit, per)


def list_report_files(table_names: Iterable[str]) -> list[str]:
    """Return the file names of a report and its tables."""
    return [*(f"{name}.csv" for name in table_names), _REPORT_FILE]


def list_model_files(*, has_districts: bool, has_sensitivity: bool) -> list[str]:
    """Return the names of the files, other than maps, that `write_model_results` writes."""
    table_names = list(MODEL_TABLES)
    if has_districts:
        table_names.append("districts")
    if has_sensitivity:
        table_names.append("range_sensitivity")
    file_names = [*list_report_files(table_names), _MODEL_FILE]
    if has_districts:
        file_names.append("districts.gpkg")
    return file_names


def write_model_results(
    models: Models,
    map_options: MapOptions,
    report_options: ReportOptions,
    output: OutputDirectory,
    *,
    title: str | None,
) -> str:
    """Write the models, districts, maps and report. Return the summary for the console."""
    maps = build_maps(models, map_options, report_options)
    output.reserve_maps(maps)
    model_or_collection = models if len(models) > 1 else next(iter(models.values()))
    model_or_collection.save(output.staging_directory / _MODEL_FILE)
    district_tables = _write_districts(models, report_options, output)
    documents = {
        name: build_model_document(model, report_options, district_tables.get(name))
        for name, model in models.items()
    }
    # The maps take longest, so they follow the steps that can fail.
    output.write_maps(maps)
    return write_report(documents, output, with_samples=report_options.samples, title=title)


def write_predictions(
    models: Models, map_options: MapOptions, report_options: ReportOptions, output: OutputDirectory
) -> None:
    """Write the districts and the maps, without a report."""
    maps = build_maps(models, map_options, report_options)
    output.reserve_maps(maps)
    _write_districts(models, report_options, output)
    output.write_maps(maps)


def write_report(
    documents: Mapping[str, ReportDocument],
    output: OutputDirectory,
    *,
    with_samples: bool,
    title: str | None = None,
) -> str:
    """Write the page and tables of `documents`, by response. Return the summary for the console."""
    table_names = [name for document in documents.values() for name in document.tables]
    for table_name in dict.fromkeys(table_names):
        output.write_table(table_name, _concatenate_tables(documents, table_name))
    page, exported_files = render_page(
        list(documents.values()), samples=with_samples, title=title, export=output.export_formats
    )
    for file_name, content in exported_files.items():
        output.write_file(file_name, content)
    output.write_file(_REPORT_FILE, page.encode())

    lines: list[str] = []
    for document in documents.values():
        lines += [*document.verdict, *document.console_messages]
    lines.append(f"Wrote {output.path / _REPORT_FILE} and the files beside it.")
    return "\n".join(lines)


def _concatenate_tables(documents: Mapping[str, ReportDocument], table_name: str) -> pd.DataFrame:
    """Stack the documents' tables called `table_name`, indexed by response if there are several."""
    tables = {
        response_name: flatten_index(document.tables[table_name])
        for response_name, document in documents.items()
        if table_name in document.tables
    }
    table = pd.concat(tables, names=["response"]).droplevel(1)
    return table if len(documents) > 1 else table.reset_index(drop=True)


def _write_districts(
    models: Models, report_options: ReportOptions, output: OutputDirectory
) -> dict[str, gpd.GeoDataFrame]:
    """Write `DISTRICT_FILES`, if there are districts. Return the district table by response."""
    if report_options.districts is None:
        return {}
    tables = {name: report_options.compute_districts(model) for name, model in models.items()}
    polygons, csv_table = build_file_tables(tables)
    output.write_geopackage("districts", polygons)
    output.write_table("districts", csv_table)
    return tables
