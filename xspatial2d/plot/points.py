"""Maps of values and classes at points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd
import pyproj
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xspatial2d.arrays import Array
from xspatial2d.features.table import FeatureTable
from xspatial2d.neighbourhood.names import make_unique_name
from xspatial2d.plot.cartography import Boundary, draw_map_frame
from xspatial2d.plot.colour_scales import (
    MAP_BACKGROUND,
    ColourScale,
    add_colour_bar,
    choose_colour_scale,
)
from xspatial2d.plot.style import (
    add_legend,
    compute_marker_area,
    decimate_rows,
    finalise_figure,
    get_series_style,
    prepare_axes,
    shorten_label,
)

_MAX_LEGEND_ENTRIES = 12


@dataclass(frozen=True, kw_only=True)
class Locations:
    """The (point,) coordinates of a map's points, and their CRS."""

    x: Array
    y: Array
    crs: pyproj.CRS | str | None

    @classmethod
    def from_samples(cls, samples: FeatureTable, rows: Array | slice = slice(None)) -> Self:
        """Return the locations of `rows` of `samples`."""
        return cls(x=samples.x[rows], y=samples.y[rows], crs=samples.grid_metric.grid.crs)

    @classmethod
    def from_measure(cls, measure: xr.Dataset) -> Self:
        """Return the locations in a result of `dsi`, `dg` or `sie`."""
        return cls(x=measure["x"].values, y=measure["y"].values, crs=measure.attrs["crs"])


def draw_point_maps(
    axes: Sequence[Axes],
    locations: Locations,
    values: pd.DataFrame,
    *,
    boundary: Boundary | None,
    label: str = "",
    scale: ColourScale | None = None,
) -> Figure:
    """Map each column of `values` on one of `axes`. Without `scale`, each has a separate scale."""
    coordinates = pd.DataFrame({"x": locations.x, "y": locations.y})
    table = decimate_rows(pd.concat([coordinates, values.reset_index(drop=True)], axis=1))
    # Columns are selected by position, because `values` may also have one named x or y.
    for column_index, ax in enumerate(axes, start=coordinates.shape[1]):
        column = table.iloc[:, column_index]
        markers = ax.scatter(
            table.iloc[:, 0],
            table.iloc[:, 1],
            s=compute_marker_area(len(table)),
            c=column,
            linewidths=0,
            **(scale or choose_colour_scale(column.name, column)),
        )
        ax.set_facecolor(MAP_BACKGROUND)
        ax.set_title(shorten_label(column.name), fontsize="medium")
        draw_map_frame(ax, locations.crs, boundary)
        add_colour_bar(ax, markers, label)
    return finalise_figure(axes[0], table)


def draw_class_map(
    ax: Axes | None, locations: Locations, classes: pd.Series, boundary: Boundary | None
) -> Figure:
    """Map the categorical series `classes`, with a colour and a marker for each class."""
    column = make_unique_name(str(classes.name), "_class", {"x", "y"})
    table = decimate_rows(pd.DataFrame({"x": locations.x, "y": locations.y, column: classes.array}))
    ax = prepare_axes(ax)
    area = compute_marker_area(len(table))
    handles = []
    names = []
    for index, (name, points) in enumerate(table.groupby(column, observed=False)):
        style = get_series_style(index)
        handles.append(ax.scatter(points["x"], points["y"], s=area, linewidths=0, **style))
        names.append(name)
    draw_map_frame(ax, locations.crs, boundary)
    add_legend(ax, handles[:_MAX_LEGEND_ENTRIES], names[:_MAX_LEGEND_ENTRIES], str(classes.name))
    return finalise_figure(ax, table)
