"""Figures of a model's features: selection, sensitivity, importance and partial dependence."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from xspatial2d.colours import COLOURS
from xspatial2d.errors import InputError, Option
from xspatial2d.features.definitions import Feature, NeighbourhoodFeature
from xspatial2d.features.table import FeatureTable
from xspatial2d.model.model import Model
from xspatial2d.neighbourhood.statistics import format_number
from xspatial2d.plot.style import (
    add_legend,
    create_panels,
    draw_bars,
    draw_lines,
    finalise_figure,
    get_series_style,
    prepare_axes,
    shorten_label,
)
from xspatial2d.samples.response import Response

_MAX_FEATURES = 20
_MAX_FREQUENCY_ROWS = 40
_MAX_CLASS_CURVES = 5
# Ranges whose largest exceeds the smallest by this factor, as when they double, get a log axis.
_LOG_AXIS_RATIO = 12
_R2_LABEL = "Held-out R² (mean ± SD)"


def selected(model: Model, ax: Axes | None = None) -> Figure:
    """The first 20 selected variables, by range and quantile or sign.

    A marker's area increases with the absolute correlation. A negative one is hollow.

    Args:
        model: A fitted model.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> figure = s2d.plot.selected(model)
    """
    table = model.selected[:_MAX_FEATURES]
    ranges = sorted(model.samples.ranges)
    labels = pd.Series(
        {
            feature.name: model.samples.describe_label(feature)
            for feature in model.config.candidates
        },
        dtype=object,
    )
    selected_labels = labels[table.index]
    # Every quantile or sign has a row, but a class has one only if it was selected.
    has_row = labels.isin(selected_labels) | model.candidates["class"].isna()
    row_labels = list(dict.fromkeys(labels[has_row]))
    ax = prepare_axes(ax, max(1.3 * len(row_labels), table["covariate"].nunique()))
    positions = pd.DataFrame(
        {"x": table["b"].map(ranges.index), "y": selected_labels.map(row_labels.index)}
    )
    _draw_correlation_markers(ax, table, _offset_coincident_markers(positions))
    ax.set_xticks(range(len(ranges)), map(format_number, ranges))
    ax.set_yticks(range(len(row_labels)), map(shorten_label, row_labels))
    ax.set(
        xlim=(-0.6, len(ranges) - 0.4),
        ylim=(-0.7, len(row_labels) - 0.3),
        xlabel=_format_range_label(table),
    )
    note = f"largest |r| = {table['r'].abs().max():.2f}, hollow if r < 0" if len(table) else "none"
    ax.set_title(f"Selected variables ({note})", fontsize="medium")
    ax.grid(color="#EEEEEE")
    ax.set_axisbelow(True)
    return finalise_figure(ax, table)


def frequencies(model: Model, ax: Axes | None = None) -> Figure:
    """The stability selection frequency of each covariate and sign, at every range.

    Args:
        model: A fitted model.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> selector = s2d.StabilitySelector(n_draws=10)
    >>> model = ds.s2d.fit(points, "carbon", "sdo", b=[0.5, 1], selector=selector)
    >>> figure = s2d.plot.frequencies(model)
    """
    table = model.candidates.dropna(subset="frequency")
    if table.empty:
        raise InputError(
            t"Only stability selection has frequencies. Fit with {Option('method', 'sdo')}."
        )
    row_labels = {
        feature.name: f"{feature.covariate}, {model.samples.describe_label(feature)}"
        for feature in model.config.candidates
    }
    labelled = table.assign(row=table.index.map(row_labels))
    matrix = labelled.pivot_table("frequency", index="row", columns="b", sort=False)
    top_rows = matrix.max(axis=1).nlargest(_MAX_FREQUENCY_ROWS).index
    matrix = matrix.loc[top_rows].sort_index(axis=1)
    ax = prepare_axes(ax, len(matrix))
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.set_xticks(range(matrix.shape[1]), map(format_number, matrix.columns))
    ax.set_yticks(range(len(matrix)), [shorten_label(label, 44) for label in matrix.index])
    ax.set_xlabel(_format_range_label(table))
    ax.figure.colorbar(image, ax=ax, label="Share of draws")
    return finalise_figure(ax, table)


def range_sensitivity(result: pd.DataFrame | Model, ax: Axes | None = None) -> Figure:
    """R² against range, from `model.range_sensitivity()`.

    Args:
        result: The result of `model.range_sensitivity()`, or a model to compute it for.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> figure = s2d.plot.range_sensitivity(model.range_sensitivity(3))
    """
    table = result.range_sensitivity() if isinstance(result, Model) else result
    curves = pd.DataFrame({"one range": table["r2"], "baseline": table["r2_baseline"]}).sort_index()
    errors = pd.DataFrame({"one range": table["r2_sd"]}).sort_index()
    x_label = _format_range_label(table)
    ax = draw_lines(ax, curves, x_label=x_label, y_label=_R2_LABEL, errors=errors)
    if table.index.max() > _LOG_AXIS_RATIO * table.index.min():
        ax.set_xscale("log")
        ax.set_xticks(table.index, map(format_number, table.index))
        ax.minorticks_off()
    count_ax = ax.twiny()
    count_ax.set(xscale=ax.get_xscale(), xlim=ax.get_xlim(), xlabel="Variables in use")
    count_labels = [f"{count:.0f}" for count in table["variables"]]
    count_ax.set_xticks(table.index, count_labels, fontsize="small")
    count_ax.minorticks_off()
    return finalise_figure(ax, table)


def block_sensitivity(result: pd.DataFrame | Model, ax: Axes | None = None) -> Figure:
    """R² against block size, from `model.block_sensitivity()`.

    Args:
        result: The result of `model.block_sensitivity()`, or a model to compute it for.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> figure = s2d.plot.block_sensitivity(model.block_sensitivity([1, 2], n_splits=3))
    """
    table = result.block_sensitivity() if isinstance(result, Model) else result
    ax = draw_lines(
        ax,
        table["r2"].unstack(sort=False).sort_index(),
        x_label=f"Block size ({table.attrs.get('units', 'km')})",
        y_label=_R2_LABEL,
        errors=table["r2_sd"].unstack(sort=False).sort_index(),
    )
    return finalise_figure(ax, table)


def importance(result: pd.DataFrame | Model, ax: Axes | None = None) -> Figure:
    """The decrease in held-out R² for the first 20 rows of `model.importance()`.

    Args:
        result: The result of `model.importance()`, or a model to compute it for.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> figure = s2d.plot.importance(model.importance(3))
    """
    table = result.importance() if isinstance(result, Model) else result
    table = table[:_MAX_FEATURES]
    label = "Drop in held-out R² when shuffled (mean ± SD)"
    ax = draw_bars(ax, table[["importance"]], label, errors=table[["importance_sd"]])
    return finalise_figure(ax, table)


def effects(model: Model, most: int | None = None, unit: str = "") -> Figure:
    """The first `most` curves of `model.partial_dependence()`, in the unit of the response.

    Args:
        model: A fitted model.
        most: The maximum number of curves. By default, all.
        unit: The response's unit.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> figure = s2d.plot.effects(model)
    """
    response = model.response
    table = model.partial_dependence()
    table = table[table["name"].isin(table["name"].unique()[:most])]
    groups = table.groupby("name", sort=False)
    features = {feature.name: feature for feature in model.samples.features}
    classes = _select_frequent_classes(response)
    axes = create_panels(
        len(groups), max_columns=3 if len(groups) <= 6 else 4, panel_size=(2.7, 2.2), share_y=True
    )
    for ax, (name, rows) in zip(axes, groups, strict=True):
        curves = [rows[rows["outcome"] == outcome] for outcome in classes] or [rows]
        handles = _draw_effect_curves(prepare_axes(ax), curves, response)
        ax.set_xlabel(_format_feature_label(model.samples, features[name]), fontsize="small")
    figure = axes[0].figure
    if len(classes) > 1:
        labels = map(shorten_label, classes)
        figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False)
    y_label = f"{'Chance of' if response.classes else 'Predicted'} {shorten_label(response.name)}"
    figure.supylabel(f"{y_label} ({unit})" if unit else y_label, fontsize="medium")
    return finalise_figure(axes[0], table)


def _offset_coincident_markers(positions: pd.DataFrame) -> pd.DataFrame:
    """Return `positions` with rows of equal x and y spread horizontally."""
    groups = positions.groupby(["x", "y"])["x"]
    counts = groups.transform("size")
    spacing = np.minimum(0.25, 0.8 / counts)
    return positions.assign(x=positions["x"] + (groups.cumcount() - (counts - 1) / 2) * spacing)


def _draw_correlation_markers(ax: Axes, table: pd.DataFrame, positions: pd.DataFrame) -> None:
    """Draw a marker for each row of `table`, styled by its covariate and sized by its |r|."""
    areas = 15 + 250 * table["r"].abs() / table["r"].abs().max()
    covariates = table["covariate"].unique()
    handles = []
    for index, covariate in enumerate(covariates):
        rows = table["covariate"] == covariate
        style = get_series_style(index)
        ax.scatter(
            positions["x"][rows],
            positions["y"][rows],
            s=areas[rows],
            marker=style["marker"],
            facecolors=np.where(table["r"][rows] < 0, "none", style["color"]),
            edgecolors=style["color"],
            linewidths=1.5,
        )
        # An empty line gives the legend a filled marker of constant size.
        handles += ax.plot([], [], linestyle="none", **style)
    add_legend(ax, handles, covariates)


def _select_frequent_classes(response: Response) -> list[object]:
    """Return the classes that get a curve each: none if `response` is continuous or binary."""
    if not response.classes or response.is_binary:
        return []
    by_frequency = np.argsort(-response.targets.sum(axis=0), kind="stable")
    return [response.classes[index] for index in by_frequency[:_MAX_CLASS_CURVES]]


def _draw_effect_curves(ax: Axes, curves: list[pd.DataFrame], response: Response) -> list[Line2D]:
    """Draw the back-transformed effect of each of `curves`, and return the lines."""
    lines = []
    for curve, colour in zip(curves, COLOURS, strict=False):
        effect = response.transformation.invert_values(curve["effect"])
        lines += ax.plot(curve["value"], effect, color=colour)
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize="x-small")
    return lines


def _format_feature_label(samples: FeatureTable, feature: Feature) -> str:
    """Return two lines: the covariate of `feature`, and its statistic and support."""
    if isinstance(feature, NeighbourhoodFeature):
        support = f"within {feature.b:g} {samples.units}"
    elif feature in samples.column_features:
        support = ""
    else:
        support = "at the spot"
    description = f"{samples.describe_label(feature)} {support}".strip()
    return f"{shorten_label(feature.covariate, 26)}\n{shorten_label(description, 36)}"


def _format_range_label(table: pd.DataFrame) -> str:
    return f"Range b ({table.attrs.get('units', 'km')})"
