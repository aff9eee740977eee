"""The report on an SOH result."""

from functools import partial

from xspatial2d import plot
from xspatial2d.reporting.data_summary import add_data_summary, build_data_settings, format_ranges
from xspatial2d.reporting.document import ReportDocument
from xspatial2d.reporting.texts import render_prose
from xspatial2d.soh.result import Heterogeneity

# The stems of the tables that the command writes.
SOH_TABLES = ("overall", "individual", "gains", "interactions", "by_range", "by_threshold")

_DISPLAYED_INTERACTION_COUNT = 10


def build_soh_document(soh: Heterogeneity) -> ReportDocument:
    """Return the report on `soh`."""
    document = _create_document(soh)
    add_table = partial(document.add_table, contains_samples=False)
    add_figure = partial(document.add_figure, contains_samples=False)
    add_table("overall", soh.overall.rename_axis("set"))
    add_figure("overall_figure", partial(plot.overall, soh))
    add_figure("determinants", partial(plot.determinants, soh))
    add_table("individual", soh.individual)
    add_figure("with_patterns", partial(plot.with_patterns, soh))
    add_figure("gains_figure", partial(plot.gains, soh))
    add_table("gains", soh.gains)
    add_figure("interactions_figure", partial(plot.interactions, soh))
    strongest_interactions = soh.interactions.head(_DISPLAYED_INTERACTION_COUNT)
    add_table("interactions", soh.interactions, display_table=strongest_interactions)
    add_figure("by_range_figure", partial(plot.by_range, soh))
    add_table("by_range", soh.by_range)
    add_table("by_threshold", soh.by_threshold)
    # The scatter plot reveals no location, but its data are the samples' values.
    add_figure("moran", partial(plot.moran, soh), csv_policy="with_samples")

    add_data_summary(document, soh.samples, soh.response)
    document.add_figure(
        "leading_covariates", partial(plot.leading_covariates, soh), contains_samples=True
    )
    document.add_figure("patterns", partial(plot.patterns, soh), contains_samples=True)
    return document


def _create_document(soh: Heterogeneity) -> ReportDocument:
    """Return a document with the verdict, settings, Methods and citations, but no items."""
    parameters = soh.settings
    block_size = f"{parameters['block_size']:.4g} {soh.samples.units}"
    fold_description = f"{parameters['n_splits']} folds of {block_size} blocks"
    methods = render_prose(
        "soh",
        soh=soh,
        ranges=format_ranges(soh.samples),
        fold_description=fold_description,
        **parameters,
    )
    settings = build_data_settings(soh.samples, soh.response) | {
        "Threshold": f"{parameters['threshold']:g} SD, in at least {parameters['min_cells']} cells",
        "Held-out blocks": fold_description,
        "Zero at every sample": ", ".join(soh.constant) or "none",
    }
    return ReportDocument(
        title=f"Heterogeneity of {soh.response.name}",
        verdict=[soh.verdict, *render_prose("soh_flags", soh=soh)],
        settings=settings,
        methods=methods + render_prose("libraries"),
        citations=["soh", "sdo", "q"],
        offers_latex=True,
    )
