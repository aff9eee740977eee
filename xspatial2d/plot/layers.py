"""Decimating rasters to 2-D layers, and drawing each layer as a map."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.legend import Legend
from matplotlib.patches import Patch

from xspatial2d.arrays import Array
from xspatial2d.colours import generate_class_colours
from xspatial2d.errors import InputError
from xspatial2d.geometry.grid import Grid
from xspatial2d.neighbourhood.names import build_flat_names
from xspatial2d.plot.cartography import Boundary, draw_map_frame
from xspatial2d.plot.colour_scales import MAP_BACKGROUND, ColourScale, add_colour_bar
from xspatial2d.plot.style import DIVERGING_COLORMAP, add_legend, shorten_label
from xspatial2d.prediction.decimation import decimate_map, select_preview_cells
from xspatial2d.raster.covariates import get_class_names
from xspatial2d.raster.georeference import (
    Spatial,
    get_grid,
    get_spatial_dims,
    normalise_coordinates,
)
from xspatial2d.raster.tags import HAS_DATA
from xspatial2d.runtime.progress import compute_with_progress

_MAX_LAYERS = 60
_MAX_LEGEND_CLASSES = 24
_HATCH_PATTERN = "/////"
_HATCH_COLOUR = "#F0145A"  # visible on both ends of the colour scale


def compute_layers(raster: Spatial) -> tuple[Grid, dict[str, xr.DataArray]]:
    """Return the full grid of `raster`, and each of its decimated (y, x) layers by flat name."""
    raster = normalise_coordinates(raster)
    dims = get_spatial_dims(raster)
    grid = get_grid(raster)
    cells = select_preview_cells(raster)
    arrays = (
        raster.data_vars if isinstance(raster, xr.Dataset) else {raster.name or "value": raster}
    )
    spatial_arrays = {name: array for name, array in arrays.items() if set(dims) <= set(array.dims)}
    # Keys are indices: an array may share its name with a coordinate, but a data variable may not.
    decimated = xr.Dataset(
        {index: decimate_map(array, cells) for index, array in enumerate(spatial_arrays.values())}
    ).transpose(..., *dims)
    names = [
        flat_name
        for name, array in zip(spatial_arrays, decimated.data_vars.values(), strict=True)
        for flat_name in build_flat_names(array.rename(name), array.dims[:-2])
    ]
    if len(names) > _MAX_LAYERS:
        raise InputError(
            f"{len(names)} maps are too many for one figure. Select up to {_MAX_LAYERS} with "
            ".sel(...)."
        )
    layers = [
        array[index].reset_coords(drop=True)
        for array in compute_with_progress(decimated, "Drawing").data_vars.values()
        for index in np.ndindex(array.shape[:-2])
    ]
    return grid, dict(zip(names, layers, strict=True))


def tabulate_layers(layers: Mapping[str, xr.DataArray]) -> pd.DataFrame:
    """Return a column for each of `layers`, and a row for each cell that has a value."""
    columns = {name: layer.to_series() for name, layer in layers.items()}
    # Single precision halves the size of a report, and exceeds the precision of a colour scale.
    return pd.DataFrame(columns, dtype=np.float32).dropna(how="all")


def draw_layer(
    ax: Axes,
    grid: Grid,
    layer: xr.DataArray,
    *,
    scale: ColourScale,
    boundary: Boundary | None,
    title: str = "",
    label: str = "",
    show_colour_bar: bool = True,
) -> None:
    """Draw the (y, x) `layer` over the extent of `grid`.

    The colour bar shows `label`, or else the layer's units. A categorical layer ignores `scale`,
    and has a legend instead of a colour bar.
    """
    values = layer.values.astype(float)
    class_names = get_class_names(layer.attrs, layer.values)
    if class_names:
        values = _encode_classes(values, list(class_names))
        colours = _get_class_colours(layer, len(class_names))
        scale = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(class_names) - 0.5}
        _add_class_legend(ax, values, list(class_names.values()), colours)
    left, right = grid.x.get_coordinates(np.array([-0.5, len(grid.x) - 0.5]))
    bottom, top = grid.y.get_coordinates(np.array([-0.5, len(grid.y) - 0.5]))
    image = ax.imshow(
        values, origin="lower", extent=(left, right, bottom, top), interpolation="nearest", **scale
    )
    if scale["cmap"] == DIVERGING_COLORMAP:
        ax.set_facecolor(MAP_BACKGROUND)
    ax.set(xlim=grid.x.edges, ylim=grid.y.edges)
    ax.set_title(shorten_label(title), fontsize="medium")
    draw_map_frame(ax, grid.crs, boundary)
    if show_colour_bar and not class_names:
        add_colour_bar(ax, image, shorten_label(label or layer.attrs.get("units", ""), 48))


def hatch_inapplicable_cells(ax: Axes, applicable: xr.DataArray) -> None:
    """Hatch the cells that have data and where `applicable` is false."""
    if HAS_DATA in applicable.coords:
        applicable = applicable.where(applicable[HAS_DATA])
    _, layers = compute_layers(applicable)
    (layer,) = layers.values()
    is_inapplicable = layer.values == 0
    if not is_inapplicable.any() or min(layer.shape) < 2:
        return
    y_dim, x_dim = layer.dims
    contours = ax.contourf(
        layer[x_dim].values,
        layer[y_dim].values,
        is_inapplicable,
        levels=[0.5, 1.5],
        colors="none",
        hatches=[_HATCH_PATTERN],
    )
    contours.set(edgecolor=_HATCH_COLOUR, linewidth=0)
    # `ax.legend` would replace the legend of a categorical map.
    legend = Legend(
        ax,
        [Patch(facecolor="white", edgecolor=_HATCH_COLOUR, hatch=_HATCH_PATTERN)],
        ["Unlike the sampled land"],
        frameon=False,
        fontsize="small",
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
    )
    ax.add_artist(legend).set_clip_on(False)


def _encode_classes(values: Array, codes: list[float]) -> Array:
    """Return the index in `codes` of each of `values`, or NaN if it is not a class code."""
    indices = pd.Index(codes, float).get_indexer(values.ravel()).reshape(values.shape)
    return np.where(indices < 0, np.nan, indices)


def _get_class_colours(layer: xr.DataArray, class_count: int) -> list[str]:
    colours = str(layer.attrs.get("flag_colors", "")).split()
    return colours if len(colours) == class_count else generate_class_colours(class_count)


def _add_class_legend(ax: Axes, class_indices: Array, names: list[str], colours: list[str]) -> None:
    """Add a legend of the most frequent classes, in the order of `names`."""
    counts = pd.Series(class_indices.ravel()).value_counts().head(_MAX_LEGEND_CLASSES)
    indices = sorted(counts.index.astype(int))
    handles = [Patch(color=colours[index]) for index in indices]
    add_legend(ax, handles, [names[index] for index in indices])
