"""The commands. Each imports its implementation when it runs, so that `--help` is fast."""

from typing import TYPE_CHECKING, Literal

import click

from xspatial2d.cli import options
from xspatial2d.cli.invocation import CommandGroup, connect_to_cluster
from xspatial2d.cli.options import (
    Assignments,
    CovariateOptions,
    FitOptions,
    MapOptions,
    NeighbourhoodOptions,
    RegionOptions,
    SampleOptions,
)
from xspatial2d.cli.parsing import ByResponse, CommaSeparated, build_list_option
from xspatial2d.errors import format_list

if TYPE_CHECKING:
    from xspatial2d.cli.output_directory import OutputDirectory


@click.group(
    cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="xspatial2d")
def main() -> None:
    """Predict from the neighbourhoods around samples, and evaluate models by spatial structure.

    \b
    xspatial2d demo
    xspatial2d map samples.csv covariates/*.tif --response Zn --log --out zinc
    """


@main.command(
    "map",
    params=[
        options.SAMPLES,
        options.COVARIATES,
        options.FIT,
        options.build_neighbourhood_group(
            default_method="auto", method_help="auto, or any of sda, sdo, moments."
        ),
        options.MAPS,
        options.REGIONS,
        options.AT,
        options.UNIT,
        options.PER,
        options.WITH_SAMPLES,
        click.Option(["--test"], metavar="FILE", help="Independent samples to score the map on."),
        click.Option(["--title"], help="The report's heading."),
        click.Option(
            ["--sensitivity"], is_flag=True, help="Also cross-validate one range at a time."
        ),
        click.Option(
            ["--paper"],
            is_flag=True,
            help="Add the publications' tables and figures to the report.",
        ),
        options.build_output_group(options.FORMAT, options.EXPORT),
        options.SCHEDULER,
    ],
)
def run_map(
    *,
    sample_options: SampleOptions,
    covariate_options: CovariateOptions,
    fit_options: FitOptions,
    neighbourhood_options: NeighbourhoodOptions,
    map_options: MapOptions,
    region_options: RegionOptions,
    at: Assignments,
    unit: ByResponse,
    per: str | None,
    with_samples: bool,
    test: str | None,
    title: str | None,
    sensitivity: bool,
    paper: bool,
    output: OutputDirectory,
    scheduler: str | None,
) -> None:
    """Fit and validate a model, and write it, its maps, the districts, tables and a report.

    \b
    xspatial2d map samples.csv covariates/*.tif --response Zn --log --out zinc
    xspatial2d map soil.gpkg dem.tif cover.tif --response pH --like dem \\
        --categorical cover --interval 90 --out ph
    xspatial2d map soil.csv covariates/*.tif --response carbon --unit t/ha \\
        --area farm.gpkg --districts fields.gpkg --out carbon
    """
    from xspatial2d.cli import fitting, inputs, maps, results
    from xspatial2d.reporting.disclosure import describe_disclosure
    from xspatial2d.reporting.model import ReportOptions

    results.check_units(unit, per)
    files = results.list_model_files(
        has_districts=bool(region_options.districts), has_sensitivity=sensitivity
    )
    with (
        connect_to_cluster(scheduler),
        output.stage_results(maps=maps.list_maps(map_options), files=files),
    ):
        other_paths = [sample_options.samples, test, region_options.area, region_options.districts]
        rasters = inputs.open_protected_rasters(covariate_options, output, other_paths)
        points = inputs.read_points(sample_options)
        report_options = ReportOptions(
            rasters=rasters,
            area=inputs.read_area(region_options, rasters),
            districts=inputs.read_districts(region_options, rasters),
            test=inputs.read_points(sample_options, path=test) if test else None,
            at=at,
            unit=unit or "",
            per=per,
            sensitivity=sensitivity,
            paper=paper,
            samples=with_samples,
        )
        models = fitting.fit_models(rasters, points, fit_options, neighbourhood_options)
        click.echo(models)
        summary = results.write_model_results(
            models, map_options, report_options, output, title=title
        )
    click.echo(summary)
    click.echo(describe_disclosure(output.result_names, with_samples=with_samples))


@main.command(
    "predict",
    params=[
        click.Argument(["model_path"], metavar="MODEL"),
        options.COVARIATES,
        options.MAPS,
        options.REGIONS,
        options.AT,
        options.UNIT,
        options.PER,
        options.WITH_SAMPLES,
        options.build_output_group(options.FORMAT),
        options.SCHEDULER,
    ],
)
def run_predict(
    *,
    model_path: str,
    covariate_options: CovariateOptions,
    map_options: MapOptions,
    region_options: RegionOptions,
    at: Assignments,
    unit: ByResponse,
    per: str | None,
    with_samples: bool,
    output: OutputDirectory,
    scheduler: str | None,
) -> None:
    """Map other covariates with a saved model.

    \b
    xspatial2d predict zinc/model.s2d region/*.tif --interval 90 --out region
    """
    from xspatial2d.cli import inputs, maps, results
    from xspatial2d.model.collection import Models, load
    from xspatial2d.reporting.disclosure import describe_disclosure
    from xspatial2d.reporting.model import ReportOptions

    results.check_units(unit, per)
    files = results.DISTRICT_FILES if region_options.districts else ()
    with (
        connect_to_cluster(scheduler),
        output.stage_results(maps=maps.list_maps(map_options), files=files),
    ):
        output.protect_inputs(inputs.resolve_paths([model_path]))
        loaded = load(model_path, storage_options=covariate_options.storage_options)
        click.echo(loaded)
        models = loaded if isinstance(loaded, Models) else Models(loaded)
        rasters = inputs.open_protected_rasters(
            inputs.add_model_kinds(covariate_options, models),
            output,
            [region_options.area, region_options.districts],
        )
        report_options = ReportOptions(
            rasters=rasters,
            area=inputs.read_area(region_options, rasters),
            districts=inputs.read_districts(region_options, rasters),
            at=at,
            unit=unit or "",
            per=per,
            samples=with_samples,
        )
        results.write_predictions(models, map_options, report_options, output)
    click.echo(f"Wrote {format_list(output.result_names, quoted=False)} to {output.path}.")
    click.echo(describe_disclosure(output.result_names, with_samples=with_samples))


@main.command(
    "variables",
    params=[
        options.SAMPLES,
        options.COVARIATES,
        options.build_neighbourhood_group(
            default_method="sda", method_help="Any of sda, sdo, moments."
        ),
        click.Option(
            ["--maps", "with_maps"], is_flag=True, help="Also write the variables on the full grid."
        ),
        options.build_output_group(options.FORMAT),
        options.SCHEDULER,
    ],
)
def run_variables(
    *,
    sample_options: SampleOptions,
    covariate_options: CovariateOptions,
    neighbourhood_options: NeighbourhoodOptions,
    with_maps: bool,
    output: OutputDirectory,
    scheduler: str | None,
) -> None:
    """Write the first and second dimension at the samples, to variables.csv.

    \b
    xspatial2d variables samples.csv covariates/*.tif -b 1,3,5 --method sda,sdo --out table
    """
    from xspatial2d.cli import features, inputs

    with connect_to_cluster(scheduler):
        rasters = inputs.open_rasters(covariate_options)
        points = inputs.read_points(sample_options)
        extractors = features.build_extractors(rasters, neighbourhood_options)
        with output.stage_results(maps=extractors if with_maps else (), files=["variables.csv"]):
            output.protect_inputs(inputs.resolve_paths([sample_options.samples]))
            output.protect_inputs(inputs.list_covariate_files(covariate_options, rasters))
            feature_count = features.write_features(
                rasters, points, extractors, output, with_maps=with_maps
            )
    click.echo(f"Wrote {feature_count} variables to {output.path / 'variables.csv'}.")


@main.command(
    "soh",
    params=[
        options.SAMPLES,
        options.COVARIATES,
        click.Option(["--response"], required=True, help="The column of SAMPLES to explain."),
        click.Option(["--log", "transform"], flag_value="log", help="Use the log of the response."),
        options.RANGES,
        options.UNITS,
        options.SUPPORT,
        click.Option(["--threshold"], default=2.0, metavar="SD", help="The outlier threshold."),
        click.Option(["--min-cells"], default=10, help="The minimum cell count for outliers."),
        click.Option(
            ["--first-dimension"],
            type=click.Choice(["raster", "samples"]),
            default="raster",
            help="The source of the covariates at the samples.",
        ),
        click.Option(
            ["--category", "categories"],
            type=(str, CommaSeparated()),
            multiple=True,
            metavar="NAME A,B,...",
            help="A named group of covariates. Repeatable.",
        ),
        options.BLOCK_SIZE,
        click.Option(["--folds", "n_splits"], default=5, help="The number of folds of blocks."),
        click.Option(
            ["--shuffles", "n_shuffles"], default=20, help="The permutations for each null value."
        ),
        click.Option(
            ["--check-all"], is_flag=True, help="Add null and held-out values to every table."
        ),
        options.SEED,
        options.WITH_SAMPLES,
        options.build_output_group(options.EXPORT),
        options.SCHEDULER,
    ],
)
def run_soh(
    *,
    sample_options: SampleOptions,
    covariate_options: CovariateOptions,
    response: str,
    transform: str | None,
    b: tuple[float, ...] | None,
    units: str,
    support: str,
    threshold: float,
    min_cells: int,
    first_dimension: str,
    categories: tuple[tuple[str, tuple[str, ...]], ...],
    block_size: float | None,
    n_splits: int,
    n_shuffles: int,
    check_all: bool,
    random_state: int,
    with_samples: bool,
    output: OutputDirectory,
    scheduler: str | None,
) -> None:
    """Measure how much heterogeneity the covariates and their outlier patterns explain.

    \b
    xspatial2d soh samples.csv covariates/*.tif --response Zn --log -b 4,8,12 \\
        --category soil pH,SOC --out soh
    """
    from xspatial2d.cli import inputs, results
    from xspatial2d.reporting.heterogeneity import SOH_TABLES, build_soh_document

    with (
        connect_to_cluster(scheduler),
        output.stage_results(files=results.list_report_files(SOH_TABLES)),
    ):
        rasters = inputs.open_protected_rasters(covariate_options, output, [sample_options.samples])
        heterogeneity = rasters.s2d.soh(
            inputs.read_points(sample_options),
            response,
            b=b,
            units=units,
            threshold=threshold,
            min_cells=min_cells,
            transform=transform,
            categories=dict(categories),
            first_dimension=first_dimension,
            support=support,
            block_size=block_size,
            n_splits=n_splits,
            n_shuffles=n_shuffles,
            check_all=check_all,
            random_state=random_state,
        )
        click.echo(heterogeneity.overall.round(3))
        documents = {response: build_soh_document(heterogeneity)}
        summary = results.write_report(documents, output, with_samples=with_samples)
    click.echo(summary)


@main.command(
    "evaluate",
    params=[
        options.SAMPLES,
        click.Option(["--observed"], default="observed", help="The column of observations."),
        build_list_option("--models", required=True, help="The columns of held-out predictions."),
        build_list_option("--predictors", help="The columns that define DSI's strata."),
        click.Option(["--fold"], help="The column of fold labels, for SIE's standard errors."),
        click.Option(["--k"], default=8, help="The number of neighbours in DSI's Moran's I."),
        click.Option(
            ["--strata"],
            type=click.Choice(["tree", "kmeans"]),
            default="tree",
            help="DSI's stratification method.",
        ),
        click.Option(
            ["--sensitivity"], is_flag=True, help="Repeat DSI for other k, and the other strata."
        ),
        click.Option(["--dg-k"], default=18, help="The number of neighbours in DG."),
        click.Option(["--bins"], default=20, help="The number of bins in SIE."),
        build_list_option(
            "--scales", item_type=click.INT, default=(4, 6, 8, 10), help="SIE's cells along a side."
        ),
        options.SEED,
        options.WITH_SAMPLES,
        options.build_output_group(options.EXPORT),
    ],
)
def run_evaluate(
    *,
    sample_options: SampleOptions,
    observed: str,
    models: tuple[str, ...],
    predictors: tuple[str, ...] | None,
    fold: str | None,
    k: int,
    strata: Literal["tree", "kmeans"],
    sensitivity: bool,
    dg_k: int,
    bins: int,
    scales: tuple[int, ...],
    random_state: int,
    with_samples: bool,
    output: OutputDirectory,
) -> None:
    """Evaluate held-out predictions from any software by DSI, DG and SIE.

    \b
    xspatial2d evaluate predictions.csv --observed Zn --models forest,linear \\
        --predictors Elevation,pH --out evaluation
    """
    from xspatial2d.cli import inputs, results
    from xspatial2d.evaluation.summary import evaluate, get_measures
    from xspatial2d.reporting.evaluation import EVALUATION_TABLES, build_evaluation_document

    with output.stage_results(files=results.list_report_files(EVALUATION_TABLES)):
        output.protect_inputs(inputs.resolve_paths([sample_options.samples]))
        evaluation = evaluate(
            inputs.read_points(sample_options),
            observed=observed,
            models=models,
            predictors=predictors,
            fold=fold,
            k=k,
            strata=strata,
            sensitivity=sensitivity,
            random_state=random_state,
            dg_k=dg_k,
            bins=bins,
            scales=scales,
        )
        click.echo(evaluation)
        documents = {observed: build_evaluation_document(get_measures(evaluation))}
        summary = results.write_report(documents, output, with_samples=with_samples)
    click.echo(summary)


@main.command("demo", params=[options.build_output_group(default="xspatial2d-demo")])
def run_demo(*, output: OutputDirectory) -> None:
    """Do all that `map` does for a synthetic landscape with districts, offline.

    \b
    xspatial2d demo --out demo
    """
    from xspatial2d import datasets, plot
    from xspatial2d.cli import maps, results
    from xspatial2d.model.collection import Models
    from xspatial2d.reporting.disclosure import describe_disclosure
    from xspatial2d.reporting.document import render_png
    from xspatial2d.reporting.model import ReportOptions

    unit = "t/ha"
    map_options = MapOptions(interval=90, applicability=True)
    files = results.list_model_files(has_districts=True, has_sensitivity=False)
    with output.stage_results(maps=maps.list_maps(map_options), files=[*files, "prediction.png"]):
        click.echo(
            "A synthetic landscape: carbon follows the 0.9 quantile of vegetation within 1 km.\n"
        )
        rasters, points = datasets.landscape()
        districts = datasets.districts(rasters)
        model = rasters.s2d.fit(points, "carbon")
        click.echo(model)
        summary = results.write_model_results(
            Models(model),
            map_options,
            ReportOptions(rasters=rasters, area=districts, districts=districts, unit=unit),
            output,
            title="Soil carbon in a synthetic landscape",
        )
        prediction = model.predict(rasters, area=districts).assign_attrs(units=unit)
        figure = plot.prediction(prediction, boundary=districts)
        output.write_file("prediction.png", render_png(figure))
    click.echo(f"\n{summary}")
    click.echo(describe_disclosure(output.result_names, with_samples=False))
