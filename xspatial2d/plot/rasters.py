"""Maps of rasters and districts. A large raster is drawn from every nth cell."""

from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from xspatial2d.arrays import Array
from xspatial2d.colours import COLOURS
from xspatial2d.errors import InputError, Option
from xspatial2d.geometry.grid import Grid
from xspatial2d.geometry.repair import repair_polygons
from xspatial2d.plot.cartography import Boundary, draw_map_frame
from xspatial2d.plot.colour_scales import add_colour_bar, choose_colour_scale, compute_colour_scale
from xspatial2d.plot.layers import (
    compute_layers,
    draw_layer,
    hatch_inapplicable_cells,
    tabulate_layers,
)
from xspatial2d.plot.style import add_legend, create_panels, finalise_figure, shorten_label
from xspatial2d.raster.georeference import Spatial

_MAX_LABELLED_DISTRICTS = 24
_DIFFERENCE_TITLE = "Model − baseline"


def maps(result: Spatial, boundary: Boundary | None = None, ax: Axes | None = None) -> Figure:
    """Each layer on a separate scale: `model.variables(ds)`, `ds.s2d.sdo(b=...)`, or any raster.

    Args:
        result: Any rasters, up to 60 maps in all.
        boundary: Polygons to outline.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> figure = s2d.plot.maps(ds)
    """
    grid, layers = compute_layers(result)
    if ax is None:
        axes = create_panels(len(layers), max_columns=4 if len(layers) > 9 else 3)
    elif len(layers) > 1:
        raise InputError(
            t"{Option('ax')} takes one map, but result has {len(layers)}. "
            t"Select one with .sel(...)."
        )
    else:
        axes = [ax]
    for panel, (name, layer) in zip(axes, layers.items(), strict=True):
        scale = choose_colour_scale(name, layer.values)
        draw_layer(panel, grid, layer, scale=scale, boundary=boundary, title=name)
    return finalise_figure(axes[0], tabulate_layers(layers))


def prediction(
    predicted: xr.DataArray,
    baseline: xr.DataArray | None = None,
    boundary: Boundary | None = None,
    *,
    applicable: xr.DataArray | None = None,
) -> Figure:
    """A model's map. With `baseline`: both maps on one scale, and their difference.

    The colour bar shows the map's `units` attribute. Cells where `applicable` is false are hatched.

    Args:
        predicted: A map from `model.predict`.
        baseline: A map from `model.baseline.predict`.
        boundary: Polygons to outline.
        applicable: The variable `applicable` of `model.applicability`.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> figure = s2d.plot.prediction(model.predict(ds))
    """
    arrays = {"Model": predicted}
    if baseline is not None:
        arrays["Baseline"] = baseline
    for array in arrays.values():
        if not isinstance(array, xr.DataArray):
            raise InputError(
                f"predicted and baseline must be DataArrays; got {type(array).__name__}. "
                "Pass model.predict(ds), and optionally model.baseline.predict(ds)."
            )
    grid, layers = compute_layers(xr.Dataset(arrays))
    if len(layers) != len(arrays):
        raise InputError(
            f"predicted and baseline must each be one map; got {len(layers)} in total. "
            "Select a quantile with .sel(quantile=...)."
        )
    label = _format_colour_bar_label(predicted)
    scale = compute_colour_scale(np.array(list(layers.values())))
    if baseline is None:
        axes = [_create_map_axes(grid)]
        draw_layer(axes[0], grid, layers["Model"], scale=scale, boundary=boundary, label=label)
    else:
        model_layer, baseline_layer = layers.values()
        difference = model_layer - baseline_layer
        layers[_DIFFERENCE_TITLE] = difference
        scales = [scale, scale, compute_colour_scale(difference.values, diverging=True)]
        axes = create_panels(3)
        for ax, (name, layer), scale in zip(axes, layers.items(), scales, strict=True):
            draw_layer(ax, grid, layer, scale=scale, boundary=boundary, title=name, label=label)
    if applicable is not None:
        hatch_inapplicable_cells(axes[0], applicable)
    return finalise_figure(axes[0], tabulate_layers(layers))


def districts(
    table: gpd.GeoDataFrame,
    names: Sequence[object] | pd.Series | Array | None = None,
    label: str = "Mean",
) -> Figure:
    """Each district's mean, from `model.by_district`. Up to 24 districts show their `names`.

    Args:
        table: The result of `model.by_district`.
        names: A name for each row.
        label: The label of the colour bar.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> figure = s2d.plot.districts(model.by_district(ds, s2d.datasets.districts(ds)))
    """
    has_mean = table["mean"].notna().to_numpy()
    shapes = gpd.GeoSeries(repair_polygons(table.geometry.values), crs=table.crs)[has_mean]
    means = table["mean"].to_numpy()[has_mean]
    (ax,) = create_panels(1, panel_size=(6.2, 4.6))
    scale = compute_colour_scale(means)
    mappable = ScalarMappable(Normalize(scale["vmin"], scale["vmax"]), scale["cmap"])
    if has_mean.any():
        shapes.plot(ax=ax, color=mappable.to_rgba(means), aspect=None)
    draw_map_frame(ax, table.crs, shapes)
    add_colour_bar(ax, mappable, shorten_label(label, 48))
    if names is not None and len(shapes) <= _MAX_LABELLED_DISTRICTS:
        _label_districts(ax, shapes, np.array(names)[has_mean])
    return finalise_figure(ax, pd.DataFrame(table.drop(columns=table.active_geometry_name)))


def interval(
    quantiles: xr.DataArray, boundary: Boundary | None = None, ax: Axes | None = None
) -> Figure:
    """The width between the lowest and highest level of `model.predict(ds, quantiles=...)`.

    Args:
        quantiles: A map with at least two levels.
        boundary: Polygons to outline.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> figure = s2d.plot.interval(model.predict(ds, quantiles=[0.05, 0.95]))
    """
    level_count = quantiles.sizes.get("quantile", 0)
    if level_count < 2:
        raise InputError(
            f"An interval needs two levels, but quantiles has {level_count}. "
            "Pass model.predict(ds, quantiles=[0.05, 0.95])."
        )
    if quantiles.ndim > 3:
        raise InputError(
            f"quantiles has the dimensions {quantiles.dims}. "
            "Select one date or depth, as with .sel(depth=5)."
        )
    levels = quantiles["quantile"].values
    coverage = float(levels.max()) - float(levels.min())
    grid, layers_by_name = compute_layers(quantiles)
    layers = list(layers_by_name.values())
    width = layers[levels.argmax()] - layers[levels.argmin()]
    ax = ax or _create_map_axes(grid)
    draw_layer(
        ax,
        grid,
        width,
        scale=compute_colour_scale(width.values),
        boundary=boundary,
        title=f"Width of the {100 * coverage:g}% interval",
        label=_format_colour_bar_label(quantiles),
    )
    return finalise_figure(ax, tabulate_layers({"width": width}))


def applicability(result: xr.Dataset, boundary: Boundary | None = None) -> Figure:
    """The dissimilarity and the area of applicability, from `model.applicability(ds)`.

    Args:
        result: The result of `model.applicability`.
        boundary: Polygons to outline.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> figure = s2d.plot.applicability(model.applicability(ds))
    """
    grid, layers = compute_layers(result[["dissimilarity", "applicable"]])
    dissimilarity_ax, area_ax = create_panels(2, panel_size=(4.6, 3.4))
    dissimilarity = layers["dissimilarity"]
    draw_layer(
        dissimilarity_ax,
        grid,
        dissimilarity,
        scale=compute_colour_scale(dissimilarity.values),
        boundary=boundary,
        title="Dissimilarity to the samples",
    )
    colours = {"extrapolating": COLOURS[1], "applicable": COLOURS[0]}
    draw_layer(
        area_ax,
        grid,
        layers["applicable"].where(dissimilarity.notnull()),
        scale={"cmap": ListedColormap(list(colours.values())), "vmin": 0, "vmax": 1},
        boundary=boundary,
        title="Area of applicability",
        show_colour_bar=False,
    )
    add_legend(area_ax, [Patch(color=colour) for colour in colours.values()], colours)
    return finalise_figure(dissimilarity_ax, tabulate_layers(layers))


def _create_map_axes(grid: Grid) -> Axes:
    """Return the axes of a new figure whose height suits the shape of `grid`."""
    west, south, east, north = grid.bounds
    aspect_ratio = float(np.clip((north - south) / (east - west), 0.45, 1.3))
    (ax,) = create_panels(1, panel_size=(6.2, 0.6 + 4.8 * aspect_ratio))
    return ax


def _format_colour_bar_label(array: xr.DataArray) -> str:
    name = shorten_label(array.name)
    units = array.attrs.get("units")
    return f"{name} ({units})" if units else name


def _label_districts(ax: Axes, shapes: gpd.GeoSeries, names: Array) -> None:
    for name, point in zip(names, shapes.representative_point(), strict=True):
        ax.text(
            point.x,
            point.y,
            shorten_label(name, 20),
            ha="center",
            va="center",
            size="x-small",
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
        )
