"""Colour scales and colour bars for maps."""

from collections.abc import Hashable
from typing import TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorizer import ColorizingArtist
from matplotlib.colors import Colormap
from numpy.typing import ArrayLike

from xspatial2d.neighbourhood.statistics import OutlierStrengths
from xspatial2d.plot.style import DIVERGING_COLORMAP, SEQUENTIAL_COLORMAP

# White is zero on a diverging scale, so it cannot be the background.
MAP_BACKGROUND = "#D8D8D8"
_LIMIT_QUANTILES = (0.02, 0.98)
_MIN_HALF_WIDTH = 1e-9


class ColourScale(TypedDict):
    """The matplotlib keywords that map values to colours."""

    cmap: str | Colormap
    vmin: float
    vmax: float


def compute_colour_scale(values: ArrayLike, *, diverging: bool = False) -> ColourScale:
    """Return a scale over the central 96% of `values`, symmetric about zero if `diverging`."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    low, high = np.quantile(finite, _LIMIT_QUANTILES) if finite.size else (0, 1)
    if low == high:
        low = min(finite.min(), low - _MIN_HALF_WIDTH)
        high = max(finite.max(), high + _MIN_HALF_WIDTH)
    if diverging:
        limit = max(-low, high)
        return {"cmap": DIVERGING_COLORMAP, "vmin": -limit, "vmax": limit}
    return {"cmap": SEQUENTIAL_COLORMAP, "vmin": low, "vmax": high}


def choose_colour_scale(name: Hashable, values: ArrayLike) -> ColourScale:
    """Return a scale for the layer `name`: diverging for outlier strengths, so zero is white."""
    is_outlier_strength = OutlierStrengths.pattern.fullmatch(str(name)) is not None
    return compute_colour_scale(values, diverging=is_outlier_strength)


def add_colour_bar(ax: Axes, mappable: ScalarMappable | ColorizingArtist, label: str) -> None:
    """Add a colour bar to the right of `ax`, with the same height."""
    bar = ax.figure.colorbar(mappable, cax=ax.inset_axes((1.04, 0, 0.05, 1)), extend="both")
    bar.set_label(label, fontsize="small")
    bar.ax.tick_params(labelsize="small")
