"""The manual's illustrations. A page names a function, whose docstring is the alternative text."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Circle

import xspatial2d as s2d
from xspatial2d.colours import COLOURS

_GREY = "#BBBBBB"


def _create_axes(column_count, figure_size):
    _, axes = plt.subplots(1, column_count, figsize=figure_size, layout="constrained")
    return axes


def _draw_neighbourhood(ax):
    """Draw a circular neighbourhood. Return its cell values, and the value of the sample's cell."""
    rasters, _ = s2d.datasets.landscape((60, 80), 5)
    values = rasters["vegetation"].values[20:43, 30:53]
    x = 10.8
    y = 11.2
    radius = 9
    rows, columns = np.indices(values.shape)
    is_inside = np.hypot(rows - y, columns - x) < radius
    ax.imshow(values, alpha=np.where(is_inside, 1, 0.25))
    ax.add_patch(Circle((x, y), radius, fill=False))
    ax.annotate("", (x + radius, y), (x, y), arrowprops={"arrowstyle": "->", "color": "white"})
    ax.text(15, 10.5, "b", color="white", size="large")
    ax.plot(x, y, "o", color="white", markeredgecolor="black")
    ax.set(xticks=[], yticks=[], title="The cells within b of a sample")
    return values[is_inside], values[round(y), round(x)]


def neighbourhood():
    """A circle of cells around a sample, and the histogram of their values with three quantiles"""
    map_ax, ax = _create_axes(2, (9, 3.8))
    values, cell_value = _draw_neighbourhood(map_ax)
    ax.hist(values, bins=25, color=_GREY)
    ax.axvline(cell_value, color="black", label="first dimension: its own cell")
    for tau, colour in zip((0.1, 0.5, 0.9), COLOURS, strict=False):
        ax.axvline(np.quantile(values, tau), color=colour, label=f"second: the {tau} quantile")
    ax.set(xlabel="Vegetation", ylabel="Cells")
    ax.legend(fontsize="small")


def outliers():
    """A neighbourhood's z-scores, with those beyond two standard deviations in red and blue"""
    map_ax, ax = _create_axes(2, (9, 3.8))
    values, _ = _draw_neighbourhood(map_ax)
    z_scores = (values - values.mean()) / values.std(ddof=1)
    negative = z_scores[z_scores < -2]
    inliers = z_scores[abs(z_scores) <= 2]
    positive = z_scores[z_scores > 2]
    ax.hist(
        [negative, inliers, positive],
        bins=np.arange(-5, 5.1, 0.25),
        stacked=True,
        color=["#2166AC", _GREY, "#B2182B"],
        label=[f"negative strength: {negative.sum():.1f}", None, f"positive: {positive.sum():.1f}"],
    )
    ax.set(xlabel="z-score", ylabel="Cells")
    ax.legend(fontsize="small")


def ranges():
    """One covariate, and its upper quantile within a short and a long range"""
    rasters, samples = s2d.datasets.landscape((120, 160), 60)
    vegetation = rasters[["vegetation"]]
    features = vegetation.s2d.fit(samples, "carbon", b=[0.4, 3.2]).variables(rasters)
    quantiles = features[["vegetation_b0.4t0.9", "vegetation_b3.2t0.9_coarse"]]
    s2d.plot.maps(vegetation.merge(quantiles, compat="override"))


def folds():
    """Clustered samples in random, spatial and matched folds"""
    rasters, samples = s2d.datasets.landscape((120, 160), 4000)
    distances = [samples.distance(centre) for centre in samples.geometry[:9]]
    clustered = samples[np.min(distances, axis=0) < 750][:200]
    model = rasters.s2d.fit(clustered, "carbon", b=0.4)
    for ax, kind in zip(_create_axes(3, (12, 3.2)), ("random", "spatial", "matched"), strict=True):
        validation = model.cross_validate(kind, rasters=rasters)
        s2d.plot.folds(validation, ax=ax)
        ax.get_legend().remove()
        distance = validation.summary["distance"].iloc[0]
        ax.set_title(f"{kind}: tested {distance:.2g} km from a sample")


def interval():
    """A prediction and its interval along a line of cells, narrow at samples and wide between"""
    rasters, samples = s2d.datasets.landscape((8, 200), 60)
    samples = samples[~samples["x"].between(408_000, 413_000)]
    samples = samples.assign(z=np.sin(samples["x"] / 900) + 0.02 * samples["carbon"])
    model = rasters[["moisture"]].s2d.fit(samples, "z", b=0.2)
    lower, median, upper = model.predict(rasters, quantiles=[0.05, 0.5, 0.95]).isel(y=4)
    ax = _create_axes(1, (9, 3))
    ax.fill_between(median.x, lower, upper, color=COLOURS[4], alpha=0.5, label="90% interval")
    ax.plot(median.x, median, color=COLOURS[0], label="prediction")
    ax.plot(samples["x"], samples["z"], ".", color="black", label="samples")
    ax.set(xlabel="Easting (m)", xticks=ax.get_xticks()[1:-1:2])
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def residuals():
    """A response with a spatial pattern, and the residuals of a poor and of a good model"""
    x, y, noise = np.random.default_rng(0).random((3, 900))
    pattern = np.sin(6 * x) + np.cos(5 * y)
    pattern_weights = {
        "The response": 1,
        "Residuals of a poor model": 0.6,
        "Residuals of a good model": 0,
    }
    for ax, (title, weight) in zip(_create_axes(3, (9, 3.1)), pattern_weights.items(), strict=True):
        values = weight * pattern + 1.5 * (noise - 0.5)
        ax.scatter(x, y, s=18, c=values, cmap="RdBu_r", vmin=-2.5, vmax=2.5)
        ax.set(xticks=[], yticks=[], title=title, aspect=1)
