"""The options that commands share, and the dataclasses that receive groups of them.

An option's parameter name is the corresponding Python keyword, as in `--seed` for `random_state`,
so that `messages` can format a hint as that option. This module imports nothing slow.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import click

from xspatial2d.cli.invocation import OptionGroup
from xspatial2d.cli.parsing import (
    ByResponse,
    Scalar,
    build_list_option,
    parse_assignments,
    parse_by_response,
    parse_nodata,
    parse_storage_options,
)

if TYPE_CHECKING:
    from xspatial2d.cli.output_directory import OutputDirectory

type Assignments = dict[str, Scalar | list[Scalar]]
type StorageOptions = dict[str, str | bool]

# The keywords that describe a table file. A table of cells has them as `--cells-x` and so on.
TABLE_KEYWORDS = ("x", "y", "layer", "encoding", "decimal")
_DEFAULT_ENCODING = "utf-8-sig"


def _build_by_response_option(flag: str, *, help: str) -> click.Option:
    return click.Option(
        [flag], multiple=True, callback=parse_by_response, metavar="[NAME=]VALUE", help=help
    )


# Input files

CRS = click.Option(["--crs"], help="The CRS of the inputs that have none, such as EPSG:32750.")
STORAGE_OPTIONS = click.Option(
    ["--storage-option", "storage_options"],
    multiple=True,
    callback=parse_storage_options,
    metavar="KEY=VALUE",
    help="An fsspec option for remote inputs and --out. Repeatable.",
)


@dataclass(frozen=True, kw_only=True)
class SampleOptions:
    """The file of samples, and how to read it."""

    samples: str
    x: str | None
    y: str | None
    layer: str | None
    encoding: str
    decimal: str | None
    crs: str | None
    storage_options: StorageOptions


SAMPLES = OptionGroup(
    name="sample_options",
    factory=SampleOptions,
    parameters=[
        click.Argument(["samples"]),
        click.Option(["--x"], help="The column of longitudes or eastings. [default: by name]"),
        click.Option(["--y"], help="The column of latitudes or northings. [default: by name]"),
        click.Option(["--layer"], help="The sheet or layer of SAMPLES, if it has several."),
        click.Option(
            ["--encoding"],
            default=_DEFAULT_ENCODING,
            show_default=False,
            help="The encoding of SAMPLES. [default: UTF-8]",
        ),
        click.Option(
            ["--decimal"], type=click.Choice(".,"), help="The decimal separator, if ambiguous."
        ),
        CRS,
        STORAGE_OPTIONS,
    ],
)


@dataclass(frozen=True, kw_only=True)
class CovariateOptions:
    """The covariate files, and how to open them. `cells_*` applies to tables of cells."""

    covariates: tuple[str, ...]
    like: str | None
    categorical: tuple[str, ...]
    circular: tuple[str, ...]
    continuous: tuple[str, ...]
    nodata: dict[str | None, list[float]]
    drop: tuple[str, ...]
    coarsen: int | None
    cells_x: str | None
    cells_y: str | None
    cells_layer: str | None
    cells_encoding: str
    cells_decimal: str | None
    crs: str | None
    storage_options: StorageOptions


COVARIATES = OptionGroup(
    name="covariate_options",
    factory=CovariateOptions,
    parameters=[
        click.Argument(["covariates"], nargs=-1, required=True),
        click.Option(["--like"], help="Resample all covariates to the grid of this layer or file."),
        build_list_option("--categorical", default=(), help="The covariates of class codes."),
        build_list_option("--circular", default=(), help="The covariates of angles in degrees."),
        build_list_option("--continuous", default=(), help="The covariates that are continuous."),
        click.Option(
            ["--nodata"],
            multiple=True,
            callback=parse_nodata,
            metavar="[NAME=]VALUE",
            help="A value that marks missing cells, in one covariate or in all. Repeatable.",
        ),
        build_list_option("--drop", default=(), help="The covariates to exclude."),
        click.Option(
            ["--coarsen"], type=click.IntRange(1), metavar="N", help="Aggregate N × N cells."
        ),
        click.Option(["--cells-x"], help="As --x, for a table of cells."),
        click.Option(["--cells-y"], help="As --y, for a table of cells."),
        click.Option(["--cells-layer"], help="As --layer, for a table of cells."),
        click.Option(
            ["--cells-encoding"],
            default=_DEFAULT_ENCODING,
            show_default=False,
            help="As --encoding, for a table of cells.",
        ),
        click.Option(["--cells-decimal"], help="As --decimal, for a table of cells."),
        CRS,
        STORAGE_OPTIONS,
    ],
)


@dataclass(frozen=True, kw_only=True)
class RegionOptions:
    """The files of the mapped area and of the districts."""

    area: str | None
    area_layer: str | None
    districts: str | None
    districts_layer: str | None
    crs: str | None
    storage_options: StorageOptions


REGIONS = OptionGroup(
    name="region_options",
    factory=RegionOptions,
    parameters=[
        click.Option(["--area"], metavar="FILE", help="The area to map: polygons, or a mask."),
        click.Option(["--area-layer"], help="The layer of --area, if it has several."),
        click.Option(["--districts"], metavar="FILE", help="Polygons for means and totals."),
        click.Option(["--districts-layer"], help="The layer of --districts, if it has several."),
        CRS,
        STORAGE_OPTIONS,
    ],
)


# Neighbourhoods and fitting

RANGES = build_list_option(
    "-b", "--ranges", "b", item_type=click.FLOAT, help="The searching ranges."
)
UNITS = click.Option(
    ["--units"], type=click.Choice(["km", "m", "map"]), default="km", help="The unit of the ranges."
)
SUPPORT = click.Option(
    ["--support"],
    type=click.Choice(["point", "area"]),
    default="point",
    help="For polygon samples: use the centroid, or the mean over the cells.",
)
TAU = build_list_option(
    "--tau",
    item_type=click.FLOAT,
    help="The quantile levels. [default: 0,0.1,...,1 for sda; 0.1,0.5,0.9 for auto]",
)
THRESHOLD = click.Option(
    ["--threshold"], type=float, metavar="SD", help="The outlier threshold. [default: 2]"
)
MIN_CELLS = click.Option(
    ["--min-cells"], type=int, help="The minimum cell count for outliers. [default: 10]"
)
BLOCK_SIZE = click.Option(
    ["--block-size"], type=float, help="The side of the held-out blocks, in --units."
)
SEED = click.Option(
    ["--seed", "random_state"],
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    help="The seed of every random step.",
)


@dataclass(frozen=True, kw_only=True)
class NeighbourhoodOptions:
    """The neighbourhoods, and the settings of their statistics. None selects the default."""

    b: tuple[float, ...] | None
    units: str
    support: str
    method: tuple[str, ...]
    tau: tuple[float, ...] | None
    threshold: float | None
    min_cells: int | None


def build_neighbourhood_group(*, default_method: str, method_help: str) -> OptionGroup:
    """Return the group of `NeighbourhoodOptions`, whose `--method` differs between commands."""
    method = build_list_option("--method", default=(default_method,), help=method_help)
    return OptionGroup(
        name="neighbourhood_options",
        factory=NeighbourhoodOptions,
        parameters=[RANGES, UNITS, SUPPORT, method, TAU, THRESHOLD, MIN_CELLS],
    )


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The arguments of `ds.s2d.fit` other than `NeighbourhoodOptions`, as the user typed them."""

    response: tuple[str, ...]
    log: bool
    transform: ByResponse
    kind: ByResponse
    columns: tuple[str, ...] | None
    neighbourhood: tuple[str, ...] | None
    block_size: float | None
    random_state: int
    residuals: Literal["kriging"] | None
    trim: float | None
    first_dimension: Literal["raster", "samples", "none"]
    estimator: Literal["forest", "linear"] | None
    selector: Literal["correlation", "stability"] | None
    selector_settings: Assignments


FIT = OptionGroup(
    name="fit_options",
    factory=FitOptions,
    parameters=[
        click.Option(
            ["--response"], required=True, multiple=True, help="The column to predict, or A,B,..."
        ),
        click.Option(["--log"], is_flag=True, help="Short for --transform log."),
        _build_by_response_option("--transform", help="log, log1p or sqrt: fit on that scale."),
        _build_by_response_option("--kind", help="classes for class codes, or amount."),
        build_list_option("--columns", help="Predictors that only the samples have."),
        build_list_option(
            "--neighbourhood", help="The covariates to compute neighbourhoods of. [default: all]"
        ),
        BLOCK_SIZE,
        SEED,
        click.Option(
            ["--kriging", "residuals"],
            flag_value="kriging",
            help="Add kriging of the residuals. Not for the Gaussian process.",
        ),
        click.Option(
            ["--trim"],
            type=float,
            metavar="SD",
            help="Drop training samples this far from the mean.",
        ),
        click.Option(
            ["--first-dimension"],
            type=click.Choice(["raster", "samples", "none"]),
            default="raster",
            help="The source of the covariates at the samples.",
        ),
        click.Option(
            ["--estimator"],
            type=click.Choice(["forest", "linear"]),
            help="[default: a Gaussian process for auto, otherwise forest]",
        ),
        click.Option(
            ["--selector"],
            type=click.Choice(["correlation", "stability"]),
            help="[default: depends on --method]",
        ),
        click.Option(
            ["--selector-setting", "selector_settings"],
            multiple=True,
            callback=parse_assignments,
            metavar="KEY=VALUE",
            help="A parameter of the selector, such as max_vif=5 or n_draws=200. Repeatable.",
        ),
    ],
)

SCHEDULER = click.Option(["--scheduler"], metavar="ADDRESS", help="Compute on this Dask cluster.")


# Maps and reports


@dataclass(frozen=True, kw_only=True)
class MapOptions:
    """The optional maps. `interval` is the coverage of the prediction interval, in percent."""

    interval: float | None
    applicability: bool


MAPS = OptionGroup(
    name="map_options",
    factory=MapOptions,
    parameters=[
        click.Option(
            ["--interval"],
            type=click.FloatRange(0, 100, min_open=True, max_open=True),
            metavar="PERCENT",
            help="Also map this prediction interval.",
        ),
        click.Option(
            ["--applicability"], is_flag=True, help="Also map where the model is extrapolating."
        ),
    ],
)
AT = click.Option(
    ["--at"],
    multiple=True,
    callback=parse_assignments,
    metavar="NAME=A,B,...",
    help="The values to map of one of --columns, or of the rasters' date. Repeatable.",
)
UNIT = _build_by_response_option("--unit", help="The response's unit, such as t/ha.")
PER = click.Option(
    ["--per"],
    type=click.Choice(["ha", "m2", "km2", "acre"]),
    help="The area that the response is per, for totals. Without a per-area --unit or --per "
    "there is no total.",
)
WITH_SAMPLES = click.Option(
    ["--samples", "with_samples"],
    is_flag=True,
    help="Let the report and the applicability map show where the samples are.",
)


# The output directory

FORMAT = click.Option(
    ["--format", "map_format"],
    type=click.Choice(["tif", "zarr"]),
    default="tif",
    help="The format of the maps.",
)
EXPORT = build_list_option(
    "--export",
    item_type=click.Choice(["tex", "pdf", "svg", "png"]),
    default=(),
    help="Also write the report's tables as tex, or its figures as pdf, svg or png at 300 dpi.",
)


def build_output_group(*extra_options: click.Option, default: str | None = None) -> OptionGroup:
    """Return the group of the `OutputDirectory`. `extra_options` are `FORMAT`, `EXPORT` or both.

    `--out` is required unless it has a `default`.
    """
    help = "The output directory, or its URL."
    if default is None:
        out = click.Option(["--out"], required=True, metavar="DIR", help=help)
    else:
        out = click.Option(["--out"], default=default, metavar="DIR", help=help)
    overwrite = click.Option(
        ["--overwrite"], is_flag=True, help="Replace an earlier run's results."
    )
    return OptionGroup(
        name="output",
        factory=_build_output_directory,
        parameters=[out, overwrite, *extra_options, STORAGE_OPTIONS],
    )


def _build_output_directory(
    *,
    out: str,
    overwrite: bool,
    storage_options: StorageOptions,
    map_format: str = "tif",
    export: tuple[str, ...] = (),
) -> OutputDirectory:
    from xspatial2d.cli.output_directory import OutputDirectory
    from xspatial2d.storage.paths import StoragePath

    path = StoragePath.from_argument(out, storage_options)
    return OutputDirectory(path, overwrite=overwrite, map_format=map_format, export_formats=export)
