"""Figures of an SOH result. PD is the power of determinant."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from xspatial2d.arguments import check_known_names
from xspatial2d.arrays import Array
from xspatial2d.colours import COLOURS
from xspatial2d.features.table import FeatureTable
from xspatial2d.plot.cartography import Boundary
from xspatial2d.plot.points import Locations, draw_point_maps
from xspatial2d.plot.style import (
    GREY,
    SEQUENTIAL_COLORMAP,
    compute_marker_area,
    create_panels,
    draw_bars,
    draw_lines,
    finalise_figure,
    prepare_axes,
    shorten_label,
)
from xspatial2d.soh.result import Heterogeneity

_PD_LABELS = {"pd": "fitted", "pd_null": "by chance", "pd_heldout": "held out"}
_GAIN_LABELS = {"gain": "fitted", "gain_null": "by chance", "gain_heldout": "held out"}


def determinants(soh: Heterogeneity, ax: Axes | None = None) -> Figure:
    """The PD of each covariate and pattern, compared with its null and held-out values.

    Args:
        soh: The result of `ds.s2d.soh`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> soh = ds.s2d.soh(points, "carbon", b=[0.5, 1], n_shuffles=2)
    >>> figure = s2d.plot.determinants(soh)
    """
    table = soh.individual
    bars = _select_columns(table, _PD_LABELS).set_axis(_format_row_labels(table))
    return finalise_figure(draw_bars(ax, bars, "Power of determinant"), table)


def overall(soh: Heterogeneity, ax: Axes | None = None) -> Figure:
    """The PD of all patterns (A1), of patterns and covariates (A2), and of all covariates (A3).

    Args:
        soh: The result of `ds.s2d.soh`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> soh = ds.s2d.soh(points, "carbon", b=[0.5, 1], n_shuffles=2)
    >>> figure = s2d.plot.overall(soh)
    """
    table = soh.overall
    row_labels = [f"{key}: {name}" for key, name in table["name"].items()]
    bars = _select_columns(table, _PD_LABELS).set_axis(row_labels)
    return finalise_figure(draw_bars(ax, bars, "Power of determinant"), table)


def with_patterns(soh: Heterogeneity, ax: Axes | None = None) -> Figure:
    """Each covariate's PD without and with its pattern.

    Args:
        soh: The result of `ds.s2d.soh`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> soh = ds.s2d.soh(points, "carbon", b=[0.5, 1], n_shuffles=2)
    >>> figure = s2d.plot.with_patterns(soh)
    """
    table = soh.gains
    labels = {"pd_without": "without pattern", "pd_with": "with pattern"}
    bars = _select_columns(table, labels).set_axis(_format_row_labels(table))
    return finalise_figure(draw_bars(ax, bars, "Power of determinant (fitted)"), table)


def leading_covariates(soh: Heterogeneity, boundary: Boundary | None = None) -> Figure:
    """Maps of the three covariates with the highest PD, at the samples.

    Args:
        soh: The result of `ds.s2d.soh`.
        boundary: Polygons to outline.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> soh = ds.s2d.soh(points, "carbon", b=[0.5, 1], n_shuffles=2)
    >>> figure = s2d.plot.leading_covariates(soh)
    """
    names = soh.individual.query("kind == 'covariate'").nlargest(3, "pd")["name"]
    values = pd.DataFrame({name: _decode_covariate(soh.samples, name) for name in names})
    locations = Locations.from_samples(soh.samples)
    return draw_point_maps(create_panels(len(names)), locations, values, boundary=boundary)


def gains(soh: Heterogeneity, ax: Axes | None = None) -> Figure:
    """Each covariate's gain in PD from its pattern: fitted, under the null, and held out.

    Args:
        soh: The result of `ds.s2d.soh`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> soh = ds.s2d.soh(points, "carbon", b=[0.5, 1], n_shuffles=2)
    >>> figure = s2d.plot.gains(soh)
    """
    table = soh.gains
    bars = _select_columns(table, _GAIN_LABELS).set_axis(_format_row_labels(table))
    ax = draw_bars(ax, bars, "Gain in power of determinant from the pattern")
    return finalise_figure(ax, table)


def interactions(soh: Heterogeneity) -> Figure:
    """Heat maps of the PD of pairs of patterns, and of covariates with patterns.

    Args:
        soh: The result of `ds.s2d.soh`.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> soh = ds.s2d.soh(points, "carbon", b=[0.5, 1], n_shuffles=2)
    >>> figure = s2d.plot.interactions(soh)
    """
    table = soh.interactions
    names = pd.Index(soh.individual["name"].unique())
    groups = list(table.groupby(["first_kind", "second_kind"]))[::-1]
    side = 2.2 + 0.36 * table["second"].nunique()
    max_pd = table["pd"].max() or 1
    axes = create_panels(len(groups), max_columns=2, panel_size=(side, side))
    for ax, ((first_kind, second_kind), pairs) in zip(axes, groups, strict=True):
        rows = names[names.isin(pairs["first"])]
        columns = names[names.isin(pairs["second"])]
        matrix = pairs.pivot(index="first", columns="second", values="pd").loc[rows, columns]
        image = _draw_heat_map(ax, matrix, max_pd)
        ax.set(xlabel=second_kind, ylabel=first_kind)
    axes[0].figure.colorbar(image, ax=axes, shrink=0.6, label="Power of determinant")
    return finalise_figure(axes[0], table)


def by_range(soh: Heterogeneity, ax: Axes | None = None) -> Figure:
    """The overall PD against the longest range that the patterns include.

    Args:
        soh: The result of `ds.s2d.soh`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> soh = ds.s2d.soh(points, "carbon", b=[0.5, 1], n_shuffles=2)
    >>> figure = s2d.plot.by_range(soh)
    """
    labels = {"A1": "A1: patterns", "A2": "A2: both", "A3": "A3: covariates"}
    ax = draw_lines(
        ax,
        _select_columns(soh.by_range, labels),
        x_label=f"Ranges up to b ({soh.samples.units})",
        y_label="Power of determinant (fitted)",
    )
    return finalise_figure(ax, soh.by_range)


def patterns(
    soh: Heterogeneity, b: float | None = None, boundary: Boundary | None = None
) -> Figure:
    """The patterns at the samples, at one range. Each has a separate scale, white at zero.

    Args:
        soh: The result of `ds.s2d.soh`.
        b: One of its ranges. By default, the longest.
        boundary: Polygons to outline.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> soh = ds.s2d.soh(points, "carbon", b=[0.5, 1], n_shuffles=2)
    >>> figure = s2d.plot.patterns(soh)
    """
    samples = soh.samples
    if b is None:
        b = max(samples.ranges)
    check_known_names("range", [b], samples.ranges)
    features = [feature for feature in samples.neighbourhood_features if feature.b == b]
    names = list(dict.fromkeys(feature.name for feature in features))
    return draw_point_maps(
        create_panels(len(names), max_columns=4),
        Locations.from_samples(samples),
        soh.patterns[names],
        boundary=boundary,
        label="Sum of z",
    )


def moran(soh: Heterogeneity) -> Figure:
    """The Moran scatter plot, and the distribution of Moran's I over permutations.

    Args:
        soh: The result of `ds.s2d.soh`.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> soh = ds.s2d.soh(points, "carbon", b=[0.5, 1], n_shuffles=2)
    >>> figure = s2d.plot.moran(soh)
    """
    test = soh.moran
    scatter_ax, histogram_ax = map(prepare_axes, create_panels(2))
    area = compute_marker_area(len(test.z))
    scatter_ax.scatter(test.z, test.lag, s=area, c=COLOURS[0], alpha=0.6, linewidths=0)
    scatter_ax.axline((0, test.lag.mean()), slope=test.i, color=COLOURS[5])
    scatter_ax.set(
        xlabel=f"{shorten_label(soh.response.transformed_name)} (z-score)",
        ylabel=f"Mean of {test.k} neighbours",
    )
    histogram_ax.hist(test.permutations, bins=30, color=GREY)
    histogram_ax.axvline(test.i, color=COLOURS[5])
    histogram_ax.set(xlabel="Moran's I", ylabel="Permutations")
    histogram_ax.set_title(f"I = {test.i:.3f}, p = {test.p_permutation:.3f}", fontsize="medium")
    # The columns differ in length, so each is a Series that pandas pads with NaN.
    columns = {"z": test.z, "lag": test.lag, "permutation_i": test.permutations}
    table = pd.DataFrame({name: pd.Series(values) for name, values in columns.items()})
    return finalise_figure(scatter_ax, table)


def _select_columns(table: pd.DataFrame, labels: dict[str, str]) -> pd.DataFrame:
    """Return the columns that are keys of `labels`, renamed to its values."""
    return table[list(labels)].rename(columns=labels)


def _format_row_labels(table: pd.DataFrame) -> list[str]:
    pairs = zip(table["name"], table["kind"], strict=True)
    return [name if kind == "covariate" else f"{name} ({kind})" for name, kind in pairs]


def _decode_covariate(samples: FeatureTable, name: str) -> Array:
    """Return the (sample,) values of covariate `name`: degrees if circular, or a class index."""
    features = [
        feature
        for feature in samples.point_features
        if samples.source_covariates[feature.covariate] == name
    ]
    encoded = samples.get_frame(features).to_numpy()
    if samples.covariate_schemas[name].kind == "circular":
        sine, cosine = encoded.T
        return np.degrees(np.arctan2(sine, cosine)) % 360
    return encoded[:, 0] if encoded.shape[1] == 1 else encoded.argmax(axis=1)


def _draw_heat_map(ax: Axes, matrix: pd.DataFrame, max_value: float) -> AxesImage:
    """Draw `matrix` on a scale from 0 to `max_value`, with each value written in its cell."""
    image = ax.imshow(matrix, cmap=SEQUENTIAL_COLORMAP, vmin=0, vmax=max_value)
    for (row, column), value in np.ndenumerate(matrix):
        if not np.isnan(value):
            colour = "white" if value < 0.6 * max_value else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=7, color=colour)
    column_labels = [shorten_label(name, 20) for name in matrix.columns]
    ax.set_xticks(range(matrix.shape[1]), column_labels, rotation=90)
    ax.set_yticks(range(len(matrix)), [shorten_label(name, 20) for name in matrix.index])
    return image
