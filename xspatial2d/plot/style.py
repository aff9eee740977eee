"""Layout, colour-blind-safe styles and basic charts that all figures share."""

import math
from collections.abc import Iterable, Sequence
from typing import TypedDict
from weakref import WeakKeyDictionary

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.text import Text

from xspatial2d.colours import COLOURS

GREY = "#8C8C8C"
SEQUENTIAL_COLORMAP = "viridis"
DIVERGING_COLORMAP = "RdBu_r"
# The palette has seven colours, so markers distinguish any further series.
_MARKERS = "os^DvP<X>*"
_MAX_POINTS = 20_000

_FIGURE_TABLES: WeakKeyDictionary[Figure, pd.DataFrame] = WeakKeyDictionary()


class SeriesStyle(TypedDict):
    """The matplotlib keywords that identify one data series."""

    color: str
    marker: str


def numbers(figure: Figure) -> pd.DataFrame:
    """The data of a figure, as a table.

    Args:
        figure: A figure from `s2d.plot`.

    Returns:
        The values that it shows.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> list(s2d.plot.numbers(s2d.plot.maps(ds)))
    ['elevation', 'vegetation', 'moisture']
    """
    return _FIGURE_TABLES[figure]


def finalise_figure(ax: Axes, table: pd.DataFrame) -> Figure:
    """Return the figure that contains `ax`, and register `table` as its data for `numbers`."""
    figure = ax.get_figure(root=True)
    assert isinstance(figure, Figure)
    # A dollar sign in a user's column name must not start a formula.
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    _FIGURE_TABLES[figure] = table
    return figure


def get_series_style(index: int) -> SeriesStyle:
    """Return the colour and marker of the series at `index`."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def compute_marker_area(point_count: int) -> float:
    """Return the marker area, in points², for a scatter plot of `point_count` points."""
    return float(np.clip(12_000 / point_count, 1, 22))


def decimate_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return every nth row of `table`, so that a scatter plot has at most `_MAX_POINTS`."""
    return table.iloc[:: math.ceil(len(table) / _MAX_POINTS)]


def shorten_label(label: object, max_length: int = 34) -> str:
    """Return `label` as text, with an ellipsis in the middle if it exceeds `max_length`."""
    text = str(label)
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2 - 1]}…{text[-max_length // 2 :]}"


def prepare_axes(ax: Axes | None, row_count: float = 0) -> Axes:
    """Return `ax`, or new axes tall enough for `row_count` labelled rows, with two spines."""
    if ax is None:
        height = 1.5 + 0.27 * row_count if row_count else 4.2
        _, ax = plt.subplots(figsize=(7.5, max(height, 2.4)), layout="compressed")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def create_panels(
    count: int,
    *,
    max_columns: int = 3,
    panel_size: tuple[float, float] = (3.9, 3.2),
    share_y: bool = False,
) -> list[Axes]:
    """Return `count` axes in a new figure. `panel_size` is their (width, height) in inches."""
    column_count = min(max_columns, count)
    row_count = math.ceil(count / column_count)
    width, height = panel_size
    _, axes = plt.subplots(
        row_count,
        column_count,
        figsize=(width * column_count + 0.8, height * row_count + 0.2),
        layout="constrained",
        squeeze=False,
        sharey=share_y,
    )
    for unused_ax in axes.flat[count:]:
        unused_ax.remove()
    return list(axes.flat[:count])


def add_legend(
    ax: Axes,
    handles: Sequence[Artist | Container],
    labels: Iterable[object],
    title: str | None = None,
) -> None:
    """Add a legend to the right of `ax`, where it covers no data."""
    ax.legend(
        handles,
        [shorten_label(label) for label in labels],
        title=title,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        fontsize="small",
    )


def label_rows(ax: Axes, names: Iterable[object]) -> None:
    """Label the y axis with `names` from top to bottom, and draw a line at x = 0."""
    labels = [shorten_label(name) for name in names]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.axvline(0, color=GREY, linewidth=0.8)


def draw_bars(
    ax: Axes | None, table: pd.DataFrame, x_label: str, errors: pd.DataFrame | None = None
) -> Axes:
    """Draw a group of horizontal bars for each row of `table`, with a bar for each column.

    `errors` has the half-widths of the error bars, with the same shape as `table`.
    """
    series_count = table.shape[1]
    ax = prepare_axes(ax, len(table) * max(1, 0.6 * series_count))
    bar_height = 0.8 / series_count
    handles = []
    for index in range(series_count):
        offset = (index - (series_count - 1) / 2) * bar_height
        bars = ax.barh(
            np.arange(len(table)) + offset,
            table.iloc[:, index],
            height=bar_height,
            xerr=None if errors is None else errors.iloc[:, index].fillna(0),
            color=get_series_style(index)["color"],
            error_kw={"elinewidth": 1},
        )
        handles.append(bars)
    label_rows(ax, table.index)
    ax.set_xlabel(x_label)
    if series_count > 1:
        add_legend(ax, handles, table.columns)
    return ax


def draw_lines(
    ax: Axes | None,
    table: pd.DataFrame,
    *,
    x_label: str,
    y_label: str,
    errors: pd.DataFrame | None = None,
) -> Axes:
    """Draw each column of `table` against its index, with error bars if `errors` has the column."""
    ax = prepare_axes(ax)
    handles = [
        ax.errorbar(
            table.index,
            column,
            yerr=None if errors is None else errors.get(name),
            elinewidth=0.8,
            capsize=2,
            **get_series_style(index),
        )
        for index, (name, column) in enumerate(table.items())
    ]
    ax.set(xlabel=x_label, ylabel=y_label)
    add_legend(ax, handles, table.columns)
    return ax
