"""The Methods and validation results, which end a model's report and make up a validation's."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import partial

import pandas as pd

from xspatial2d import plot
from xspatial2d.features.table import FeatureTable
from xspatial2d.neighbourhood.names import make_unique_name
from xspatial2d.neighbourhood.statistics import Statistic
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.pipeline.estimator_choice import build_sklearn_estimator
from xspatial2d.pipeline.selection import group_candidates_by_selector
from xspatial2d.pipeline.selectors import StabilitySelector
from xspatial2d.reporting.data_summary import build_data_settings, format_ranges
from xspatial2d.reporting.document import ReportDocument
from xspatial2d.reporting.formatting import (
    append_unit,
    describe_estimator,
    format_percent,
    format_rounded,
)
from xspatial2d.reporting.texts import CITATIONS, render_prose
from xspatial2d.samples.table import compute_centroids
from xspatial2d.validation.result import CrossValidation

# The kinds of folds in a model's report.
_FOLD_KIND_LABELS = {
    "matched": "As far from samples as the map is",
    "spatial": "Whole blocks of land held out",
    "random": "Samples held out at random",
    "test": "Independent test samples",
}
_CLASSIFICATION_HEADINGS = {
    "brier": "Brier score",
    "r2": "Skill score",
    "log_loss": "Log loss",
    "auc": "AUC",
}
# Dimensionless scores are rounded like this value: to two decimals.
_SCORE_REFERENCE = 0.1


def build_validation_document(
    validation: CrossValidation, unit: str, *, with_samples: bool
) -> ReportDocument:
    """Return the report on `validation`, whose response is in `unit`."""
    document = create_document(f"Validation of {validation.response.name}", [validation])
    document.verdict = [validation.verdict]
    add_validation(document, [validation], None, unit=unit, with_samples=with_samples)
    return document


def create_document(
    title: str,
    validations: Sequence[CrossValidation],
    test_validation: CrossValidation | None = None,
    *,
    has_applicability: bool = False,
    has_districts: bool = False,
) -> ReportDocument:
    """Return a document with a model's settings, Methods and citations, but no verdict or items.

    The model is that of the first of `validations`. `test_validation` is on independent samples.
    """
    main_validation = validations[0]
    samples = main_validation.samples
    response = main_validation.response
    configs = list(main_validation.configs.values())
    config = configs[0]
    selectors = [selector for selector, _ in group_candidates_by_selector(config)]
    regressors = [build_sklearn_estimator(model_config, response) for model_config in configs]
    fold_kinds = [validation.folds.kind for validation in validations]
    all_validations = _append_test(validations, test_validation)
    training_count = len(samples)
    if main_validation.folds.kind == "test":
        training_count -= len(main_validation.predictions)
    methods = render_prose(
        "methods",
        samples=samples,
        training_count=training_count,
        response=response,
        config=config,
        ranges=format_ranges(samples),
        statistics=_describe_statistics(config),
        has_coarse_ranges=any(feature.statistic.is_coarse for feature in config.candidates),
        selectors=[describe_estimator(selector) for selector in selectors],
        regressors=[describe_estimator(regressor) for regressor in regressors],
        fold_descriptions=[validation.description for validation in all_validations],
        fold_kinds=fold_kinds,
        has_applicability=has_applicability,
        has_districts=has_districts,
    )
    method_names = ("sda",) if config.is_auto else config.methods
    is_cited = {name: name in CITATIONS for name in method_names} | {
        "gaussian_process": config.uses_gaussian_process,
        "stability": any(isinstance(selector, StabilitySelector) for selector in selectors),
        "applicability": has_applicability,
        "matched": "matched" in fold_kinds,
        "concordance": not response.classes,
    }
    return ReportDocument(
        title=title,
        verdict=[],
        settings=build_data_settings(samples, response) | {"Random seed": config.random_state},
        methods=methods,
        citations=[key for key in is_cited if is_cited[key]],
    )


def list_sample_columns(samples: FeatureTable) -> list[str]:
    """Return the predictors that are columns of the sample table, such as a depth or a date."""
    return list(dict.fromkeys(feature.covariate for feature in samples.column_features))


def add_validation(
    document: ReportDocument,
    validations: Sequence[CrossValidation],
    test_validation: CrossValidation | None,
    *,
    unit: str,
    with_samples: bool,
) -> None:
    """Add the first of `validations` in detail, and the model's scores in each of the others."""
    main_validation = validations[0]
    all_validations = _append_test(validations, test_validation)
    document.add_section(
        "validation",
        contains_samples=False,
        folds=main_validation.folds,
        distance=main_validation.summary["distance"].iloc[0],
        units=main_validation.samples.units,
        response=main_validation.response,
        columns=list_sample_columns(main_validation.samples),
    )
    _add_model_comparison(document, all_validations, unit)
    if len(all_validations) > 1:
        _add_fold_kind_comparison(document, all_validations, unit)
    _add_diagnostic_figures(document, main_validation, with_samples=with_samples)
    by_fold = {validation.folds.kind: validation.by_fold for validation in all_validations}
    document.tables["by_fold"] = pd.concat(by_fold, names=["folds"]).droplevel(1)
    _add_predictions(document, main_validation)


def _append_test(
    validations: Sequence[CrossValidation], test_validation: CrossValidation | None
) -> Sequence[CrossValidation]:
    return validations if test_validation is None else [*validations, test_validation]


def _add_model_comparison(
    document: ReportDocument, validations: Sequence[CrossValidation], unit: str
) -> None:
    """Add the summaries of all `validations` as one table, of which the page shows the first."""
    main_validation = validations[0]
    row_labels = {}
    for name, references in main_validation.reference_models.items():
        suffix = "" if name == "model" else f" ({name})"
        row_labels[name] = f"This model{suffix}"
        row_labels[references.baseline] = f"Covariates alone{suffix}"
        row_labels[references.coordinates] = f"Covariates and location{suffix}"
    summaries = {validation.folds.kind: validation.summary for validation in validations}
    document.add_table(
        "summary",
        pd.concat(summaries, names=["folds"]),
        display_table=_format_scores(main_validation.summary.rename(row_labels), unit, "Model"),
        contains_samples=False,
    )


def _add_fold_kind_comparison(
    document: ReportDocument, validations: Sequence[CrossValidation], unit: str
) -> None:
    """Add a table with the model's scores in each of `validations`."""
    rows = [
        validation.summary.iloc[0].rename(_FOLD_KIND_LABELS[validation.folds.kind])
        for validation in validations
    ]
    scores = pd.DataFrame(rows)
    document.add_table(
        "tests",
        scores.rename_axis("test"),
        display_table=_format_scores(scores, unit, "Test"),
        contains_samples=False,
        is_output_file=False,  # the summary's file has these rows
        caption_context={"fold_kinds": [validation.folds.kind for validation in validations]},
    )


def _add_diagnostic_figures(
    document: ReportDocument, validation: CrossValidation, *, with_samples: bool
) -> None:
    if validation.response.classes:
        draw_confusion = partial(plot.confusion, validation)
        document.add_figure("confusion", draw_confusion, contains_samples=False)
        draw_calibration = partial(plot.calibration, validation)
        document.add_figure("calibration", draw_calibration, contains_samples=False)
    else:
        document.add_figure(
            "observed",
            partial(plot.observed_predicted, validation, grouped=not with_samples),
            contains_samples=with_samples,
            caption_context={"is_grouped": not with_samples},
        )
    document.add_figure("folds", partial(plot.folds, validation), contains_samples=True)


def _add_predictions(document: ReportDocument, validation: CrossValidation) -> None:
    """Add the held-out prediction of each sample, with its coordinates."""
    table = pd.DataFrame(validation.predictions.drop(columns="geometry")).rename_axis("sample")
    # The command's file also has the index `sample` and, for several models, `response`.
    unique_names = {
        name: make_unique_name(name, "_covariate", {name, *table.columns})
        for name in ("x", "y", "sample", "response")
    }
    table = table.rename(columns=unique_names)
    x, y = compute_centroids(validation.predictions)
    table.insert(0, "x", x)
    table.insert(1, "y", y)
    headings = ["x", "y", "Measured", "Fold", "Predicted"]
    display_table = table.iloc[:, : len(headings)].set_axis(headings, axis=1)
    document.add_table(
        "predictions",
        table,
        display_table=display_table.rename_axis("Sample"),
        contains_samples=True,
        caption_context={"response": validation.response},
    )


def _format_scores(summary: pd.DataFrame, unit: str, index_heading: str) -> pd.DataFrame:
    """Return the pooled scores of `summary` as rounded text, under the page's headings."""
    if "brier" in summary:
        columns = _format_classification_scores(summary)
    else:
        columns = _format_regression_scores(summary, unit)
    return pd.DataFrame(columns, index=summary.index.rename(index_heading))


def _format_classification_scores(summary: pd.DataFrame) -> dict[str, list[str]]:
    columns = {"Right class": [format_percent(value) for value in summary["accuracy_pooled"]]}
    for metric, heading in _CLASSIFICATION_HEADINGS.items():
        if metric in summary:
            columns[heading] = _format_column(summary[f"{metric}_pooled"], _SCORE_REFERENCE)
    return columns


def _format_regression_scores(summary: pd.DataFrame, unit: str) -> dict[str, list[str]]:
    min_error = summary["error"].min()
    return {
        append_unit("Average error", unit): _format_column(summary["error"], min_error),
        append_unit("RMSE", unit): _format_column(summary["error_rms"], min_error),
        append_unit("Bias", unit): _format_column(summary["bias"], min_error),
        "R²": _format_column(summary["r2_pooled"], _SCORE_REFERENCE),
        "Concordance": _format_column(summary["concordance"], _SCORE_REFERENCE),
        "Within the 90% interval": [format_percent(value) for value in summary["coverage"]],
    }


def _format_column(values: Iterable[float], reference: float) -> list[str]:
    return [format_rounded(value, reference) for value in values]


def _describe_statistics(config: ModelConfig) -> list[str]:
    """Return a phrase for each statistic of the candidate features, with its distinct labels."""
    labels_by_statistic: dict[Statistic, list[Hashable]] = defaultdict(list)
    for feature in config.candidates:
        labels_by_statistic[feature.statistic].append(feature.label)
    phrases = [
        statistic.describe_labels(list(dict.fromkeys(labels)))
        for statistic, labels in labels_by_statistic.items()
    ]
    return list(dict.fromkeys(phrases))
