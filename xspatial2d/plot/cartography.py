"""The frame of a map: aspect ratio, axis labels, scale bar and boundary outline."""

import math

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from xspatial2d.arrays import Array
from xspatial2d.geometry.crs import is_crs_unknown, is_same_crs
from xspatial2d.geometry.geodesy import compute_ground_length
from xspatial2d.geometry.grid import Axis, Grid
from xspatial2d.geometry.repair import repair_polygons
from xspatial2d.samples.reprojection import reproject_polygons

type Boundary = gpd.GeoDataFrame | gpd.GeoSeries

# Limits the aspect ratio of a geographic map near a pole.
_MIN_LATITUDE_COSINE = 0.2
# The scale is measured over one of this many steps across the map. The bar spans at most a quarter.
_STEP_COUNT = 1000
_MAX_SCALE_BAR_STEPS = 250


def draw_map_frame(ax: Axes, crs: pyproj.CRS | str | None, boundary: Boundary | None) -> None:
    """Set the aspect ratio and axis labels for `crs`, and add a scale bar and `boundary`."""
    map_crs = pyproj.CRS(crs) if crs else None
    limits = ax.axis()
    if boundary is not None:
        outlines = _extract_outlines(_project_boundary(boundary, map_crs, ax))
        ax.add_collection(LineCollection(outlines, color="black", linewidth=0.7))
    ax.axis(limits)
    ax.set_aspect(_compute_aspect_ratio(map_crs, sum(ax.get_ylim()) / 2))
    if map_crs is not None:
        _add_scale_bar(ax, map_crs)
    x_label, y_label = _get_axis_labels(map_crs)
    ax.set_xlabel(x_label, fontsize="small")
    ax.set_ylabel(y_label, fontsize="small")
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=3)
    ax.tick_params(labelsize="x-small")


def _compute_aspect_ratio(crs: pyproj.CRS | None, central_y: float) -> float:
    if crs is None or not crs.is_geographic:
        return 1.0
    return 1 / max(math.cos(math.radians(central_y)), _MIN_LATITUDE_COSINE)


def _get_axis_labels(crs: pyproj.CRS | None) -> tuple[str, str]:
    if crs is None:
        return "x", "y"
    if crs.is_geographic:
        return "Longitude (°)", "Latitude (°)"
    unit_name = crs.axis_info[0].unit_name
    unit = "m" if unit_name == "metre" else unit_name
    return f"Easting ({unit})", f"Northing ({unit})"


def _add_scale_bar(ax: Axes, crs: pyproj.CRS) -> None:
    """Add a bar of 1, 2 or 5 times a power of ten metres, exact at the centre of the map."""
    west, east, south, north = ax.axis()
    step = (east - west) / _STEP_COUNT
    step_metres = compute_ground_length(crs, (west + east) / 2, (south + north) / 2, step)
    if not 0 < step_metres < np.inf:
        return
    max_metres = _MAX_SCALE_BAR_STEPS * step_metres
    power = 10 ** math.floor(math.log10(max_metres))
    metres = max(power * digit for digit in (1, 2, 5) if power * digit <= max_metres)
    bar = AnchoredSizeBar(
        ax.transData,
        size=metres / step_metres * step,
        label=f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m",
        loc="lower left",
        pad=0.3,
        sep=3,
        size_vertical=(north - south) / 150,
        fontproperties={"size": "small"},
    )
    bar.patch.set(alpha=0.8, linewidth=0)
    ax.add_artist(bar)


def _project_boundary(boundary: Boundary, crs: pyproj.CRS | None, ax: Axes) -> Array:
    """Return the geometries of `boundary` in `crs`.

    A projection folds over far from its origin, which would put distant edges on the map. Polygons
    that extend well beyond the limits of `ax` are therefore clipped before they are projected.
    """
    shapes = boundary.geometry.to_numpy()
    if crs is None or is_crs_unknown(boundary.crs) or is_same_crs(boundary.crs, crs):
        return shapes
    viewport = Grid(
        x=Axis.from_centres("x", np.linspace(*ax.get_xlim())),
        y=Axis.from_centres("y", np.linspace(*ax.get_ylim())),
        crs=crs,
    )
    polygons = repair_polygons(shapes)
    clipped, is_clipped = reproject_polygons(polygons, boundary.crs, viewport, crs)
    is_polygon = ~shapely.is_empty(polygons)
    return np.where(is_polygon & is_clipped, clipped, boundary.to_crs(crs).geometry.to_numpy())


def _extract_outlines(shapes: Array) -> list[Array]:
    """Return the (vertex, 2) coordinates of each polygon ring and each line in `shapes`.

    `GeoSeries.plot` is not used, because it renders the whole figure again for each panel.
    """
    parts = shapely.get_parts(shapes)
    lines = [*shapely.get_rings(parts), *parts[shapely.get_dimensions(parts) == 1]]
    return [shapely.get_coordinates(line) for line in lines]
