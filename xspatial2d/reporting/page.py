"""Rendering of a report as one HTML file."""

import os
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path

import jinja2
import pandas as pd
import xarray as xr

from xspatial2d.arguments import check_choice, parse_names
from xspatial2d.errors import InputError, Option
from xspatial2d.evaluation.summary import Evaluation, get_measures
from xspatial2d.io.outputs import get_input_files
from xspatial2d.io.regions import AreaSource, VectorSource, open_vector_or_mask
from xspatial2d.io.spreadsheets import flatten_index, format_csv
from xspatial2d.model.collection import Models
from xspatial2d.model.model import Model
from xspatial2d.prediction.context import ScenarioValues
from xspatial2d.raster.georeference import Spatial
from xspatial2d.reporting.document import ReportDocument, ReportItem
from xspatial2d.reporting.evaluation import build_evaluation_document
from xspatial2d.reporting.formatting import format_table_cell
from xspatial2d.reporting.heterogeneity import build_soh_document
from xspatial2d.reporting.latex import to_latex
from xspatial2d.reporting.model import ReportOptions, build_model_document
from xspatial2d.reporting.texts import CITATIONS
from xspatial2d.reporting.validation import build_validation_document
from xspatial2d.soh.result import Heterogeneity
from xspatial2d.storage.files import check_not_input, check_writable, stage_file
from xspatial2d.storage.paths import StorageOptions, StoragePath
from xspatial2d.validation.result import CrossValidation

_MAX_DISPLAYED_ROWS = 60
_TRUNCATED_ROW_COUNT = 10

# A Dataset is the result of one measure, and a DataFrame is the table of an evaluation.
type ReportableResult = (
    Model | Models | CrossValidation | Heterogeneity | Evaluation | xr.Dataset | pd.DataFrame
)


def report(
    result: ReportableResult,
    path: str | PathLike[str],
    *,
    rasters: Spatial | None = None,
    area: AreaSource | None = None,
    districts: VectorSource | None = None,
    test: VectorSource | None = None,
    title: str | None = None,
    at: ScenarioValues | None = None,
    unit: str | Mapping[str, str] = "",
    per: str | None = None,
    sensitivity: bool = False,
    paper: bool = False,
    samples: bool = False,
    export: str | Iterable[str] = (),
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> Path | str:
    """Write a report as one self-contained HTML page, to send or to print.

    A model's page opens with the map, its error and its area of applicability. Then
    come uncertainty, districts, variable importance, validation, Methods and references.

    Args:
        result: One model or several, a validation, an SOH result, or a result of `evaluate`,
            `dsi`, `dg` or `sie`.
        path: The path or fsspec URL of the HTML file.
        rasters: For a model: the covariates to map. Its error then comes from matched folds.
        area: The boundary of the map, as for `model.predict`.
        districts: Polygons or their file, as for `model.by_district`.
        test: Independent samples or their file, as for `model.validate`.
        title: The page's heading.
        at: The date or column values to map, as for `model.predict`. By default the first date.
        unit: The response's unit, such as "t/ha", or a dict by response. A unit per area gives
            each district a total.
        per: The response's unit of area, if `unit` has none, as for `by_district`.
        sensitivity: For a model: also cross-validate one range at a time.
        paper: For a model: add the tables and figures of the SDA and SDO publications.
        export: Also write each table as "tex", or each figure as "pdf", "svg" or "png" at 300 dpi,
            into a directory named after the page, as in `carbon_files`.
        samples: Include the samples' locations and values. A report is otherwise safe to send.
        overwrite: Replace existing files.
        storage_options: For fsspec, to access `path` and any remote `area`, `districts` or `test`.

    Returns:
        The `Path` of a local file, or else the URL.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> s2d.report(ds.s2d.fit(points, "carbon"), "carbon.html", rasters=ds, unit="t/ha").name
    'carbon.html'
    """
    page_path = StoragePath.from_argument(path, storage_options)
    export_formats = parse_names(export)
    for export_format in export_formats:
        check_choice("export", export_format, "tex", "pdf", "svg", "png")
    map_inputs = (area, districts, test)
    check_not_input([page_path], _list_input_files(rasters, map_inputs))
    check_writable(page_path, overwrite=overwrite)
    has_map = rasters is not None and isinstance(result, Model | Models)
    if not has_map and any(source is not None for source in map_inputs):
        raise InputError(
            t"{Option('area')}, {Option('districts')} and {Option('test')} need a model, and its "
            t"{Option('rasters')}."
        )
    if storage_options:
        area = open_vector_or_mask(area, storage_options=storage_options)
        districts = open_vector_or_mask(districts, storage_options=storage_options)
        test = open_vector_or_mask(test, storage_options=storage_options)
    options = ReportOptions(
        rasters=rasters,
        area=area,
        districts=districts,
        at=at,
        unit=unit,
        per=per,
        test=test,
        sensitivity=sensitivity,
        samples=samples,
        paper=paper,
    )
    results = result.values() if isinstance(result, Models) else [result]
    documents = [_build_document(single_result, options) for single_result in results]
    html, exports = render_page(documents, samples=samples, title=title, export=export_formats)
    _write_files(page_path, html, exports, overwrite=overwrite)
    return page_path.to_result()


def render_page(
    documents: Sequence[ReportDocument],
    *,
    samples: bool,
    title: str | None,
    export: Sequence[str],
) -> tuple[str, dict[str, bytes]]:
    """Return the HTML of the page, and the contents of the exported files by name.

    `samples`, `title` and `export` are those of `report`.
    """
    citation_keys = dict.fromkeys(key for document in documents for key in document.citations)
    items_by_document = [
        document.render_items(with_samples=samples, export=export) for document in documents
    ]
    html = _load_page_template().render(
        title=title or "; ".join(document.title for document in documents),
        documents=list(zip(documents, items_by_document, strict=True)),
        citations=[CITATIONS[key] for key in citation_keys],
        version=version("xspatial2d"),
    )
    return html, _collect_exports(items_by_document)


def _list_input_files(rasters: Spatial | None, sources: Iterable[object]) -> list[str]:
    """Return the `sources` that are paths, and the files that `rasters` were read from."""
    paths = [os.fspath(source) for source in sources if isinstance(source, str | PathLike)]
    if rasters is not None:
        paths += get_input_files(rasters)
    return paths


def _build_document(result: object, options: ReportOptions) -> ReportDocument:
    match result:
        case Model():
            return build_model_document(result, options, options.compute_districts(result))
        case CrossValidation():
            unit = options.get_unit(result.response.name)
            return build_validation_document(result, unit, with_samples=options.samples)
        case Heterogeneity():
            return build_soh_document(result)
    measures = get_measures(result)
    if measures:
        return build_evaluation_document(measures)
    raise InputError(
        f"There is no report for a {type(result).__name__}. Pass a model, a cross-validation, "
        "an SOH result, or an evaluation such as cv.evaluate()."
    )


def _write_files(
    page_path: StoragePath, html: str, exports: Mapping[str, bytes], *, overwrite: bool
) -> None:
    """Write the exports and then the page. Nothing is written if any export is not writable."""
    export_directory = page_path.parent / f"{Path(page_path.name).stem}_files"
    contents_by_path = {export_directory / name: content for name, content in exports.items()}
    for export_path in contents_by_path:
        check_writable(export_path, overwrite=overwrite)
    contents_by_path[page_path] = html.encode()
    for output_path, content in contents_by_path.items():
        with stage_file(output_path, overwrite=overwrite) as staged_path:
            staged_path.write_bytes(content)


def _load_page_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "encode_base64": lambda data: b64encode(data).decode(),
        "encode_csv": lambda table: format_csv(table).encode("utf-8-sig"),
        "encode_latex": lambda table: to_latex(table).encode(),
        "format_table_cell": format_table_cell,
        "select_rows": _select_rows,
    }
    return environment.get_template("page.html")


def _select_rows(table: pd.DataFrame, *, show_all: bool) -> pd.DataFrame:
    """Return the rows to display. A long table is truncated, and its CSV file has every row."""
    if not show_all and len(table) > _MAX_DISPLAYED_ROWS:
        table = table.head(_TRUNCATED_ROW_COUNT)
    return flatten_index(table)


def _collect_exports(items_by_document: Sequence[Sequence[ReportItem]]) -> dict[str, bytes]:
    """Return the exported files by name. After the first document, a stem ends in its number."""
    exports = {}
    for document_number, items in enumerate(items_by_document, start=1):
        for item in items:
            stem = item.name if document_number == 1 else f"{item.name}-{document_number}"
            for suffix, content in item.exports.items():
                exports[f"{stem}.{suffix}"] = content
    return exports
