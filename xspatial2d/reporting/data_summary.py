"""The parts of a report that describe the input data: the samples, covariates and grid."""

from functools import partial
from types import SimpleNamespace

from xspatial2d import plot
from xspatial2d.features.table import FeatureTable
from xspatial2d.reporting.document import ReportDocument
from xspatial2d.reporting.formatting import format_cell_size
from xspatial2d.samples.response import Response
from xspatial2d.stats.metrics import summarise_columns


def add_data_summary(document: ReportDocument, samples: FeatureTable, response: Response) -> None:
    """Add summary statistics of the response and the point features, and a map of the response."""
    table = samples.get_frame(samples.point_features).astype(float)
    if not response.classes:
        table.insert(0, response.transformed_name, response.values, allow_duplicates=True)
    summary = summarise_columns(table).rename_axis("variable")
    document.add_table("variables_summary", summary, contains_samples=False)
    result = SimpleNamespace(samples=samples, response=response)
    document.add_figure("response", partial(plot.response, result), contains_samples=True)


def build_data_settings(samples: FeatureTable, response: Response) -> dict[str, object]:
    """Return the rows of the settings table that describe the data, by heading."""
    grid = samples.grid_metric.grid
    cell_size = format_cell_size(*samples.grid_metric.get_cell_size(), samples.units)
    covariates = [
        name if schema.kind == "amount" else f"{name} ({schema.kind})"
        for name, schema in samples.covariate_schemas.items()
    ]
    exclusions = [
        f"{count} left out ({reason})" for reason, count in samples.left_out.value_counts().items()
    ]
    return {
        "Response": response.transformed_name,
        "Samples": ", ".join([f"{len(samples)} used", *exclusions]),
        "Covariates": ", ".join(covariates),
        "Grid": f"{len(grid.y):,} × {len(grid.x):,} cells of {cell_size}",
        "Coordinate system": "none" if grid.crs is None else grid.crs.name,
        "Ranges": format_ranges(samples),
        "Support": samples.support,
    }


def format_ranges(samples: FeatureTable) -> str:
    """Return the neighbourhood ranges with their unit, as in "0.3, 1 km"."""
    return f"{samples.ranges_text} {samples.units}"
