"""Figures of the results of `dsi`, `dg` and `sie`. Each also accepts a full evaluation."""

from typing import Literal, Protocol

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xspatial2d.colours import COLOURS
from xspatial2d.errors import InputError, Option
from xspatial2d.evaluation.summary import Evaluation, get_measures
from xspatial2d.features.table import FeatureTable
from xspatial2d.plot.cartography import Boundary
from xspatial2d.plot.colour_scales import ColourScale, compute_colour_scale
from xspatial2d.plot.points import Locations, draw_class_map, draw_point_maps
from xspatial2d.plot.style import (
    DIVERGING_COLORMAP,
    SEQUENTIAL_COLORMAP,
    add_legend,
    create_panels,
    draw_bars,
    draw_lines,
    finalise_figure,
    get_series_style,
    label_rows,
    prepare_axes,
    shorten_label,
)
from xspatial2d.samples.response import Response

# An evaluation, its `table`, or the Dataset of one measure.
type EvaluationResult = Evaluation | pd.DataFrame | xr.Dataset


class SampledResponse(Protocol):
    """A response and its samples, as in a model, a cross-validation or an SOH result."""

    @property
    def samples(self) -> FeatureTable: ...

    @property
    def response(self) -> Response: ...


def eta(result: EvaluationResult, ax: Axes | None = None) -> Figure:
    """η of each characteristic, by model.

    Args:
        result: The result of `dsi` or `evaluate`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(rounded=points.carbon.round())
    >>> result = s2d.evaluate(table, "carbon", "rounded", sensitivity=True)
    >>> figure = s2d.plot.eta(result)
    """
    measure = _get_measure(result, "dsi")
    table = measure[["eta_autocorrelation", "eta_heterogeneity"]].to_dataframe()
    bars = table.set_axis(["autocorrelation", "heterogeneity"], axis=1)
    return finalise_figure(draw_bars(ax, bars, "η: share of the structure explained"), table)


def theta(result: EvaluationResult, ax: Axes | None = None) -> Figure:
    """The interval from θ_min to θ_max, with θ_probable, by model.

    Args:
        result: The result of `dsi` or `evaluate`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(rounded=points.carbon.round())
    >>> result = s2d.evaluate(table, "carbon", "rounded", sensitivity=True)
    >>> figure = s2d.plot.theta(result)
    """
    table = _get_measure(result, "dsi")[["theta_min", "theta_probable", "theta_max"]].to_dataframe()
    ax = prepare_axes(ax, len(table))
    rows = np.arange(len(table))
    intervals = ax.hlines(rows, table["theta_min"], table["theta_max"], COLOURS[4], linewidth=5)
    markers = ax.scatter(table["theta_probable"], rows, color="black", zorder=3)
    label_rows(ax, table.index)
    ax.set_xlabel("θ: degree of spatial interpretability")
    add_legend(ax, [intervals, markers], ["minimum to maximum", "probable"])
    return finalise_figure(ax, table)


def accuracy_theta(result: EvaluationResult, ax: Axes | None = None) -> Figure:
    """θ_probable against R².

    Args:
        result: The result of `dsi` or `evaluate`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(rounded=points.carbon.round())
    >>> result = s2d.evaluate(table, "carbon", "rounded", sensitivity=True)
    >>> figure = s2d.plot.accuracy_theta(result)
    """
    table = _get_measure(result, "dsi")[["r2", "theta_probable"]].to_dataframe()
    return _draw_against_r2(ax, table, "theta_probable", "θ (probable)")


def theta_by_k(result: EvaluationResult, ax: Axes | None = None) -> Figure:
    """θ_probable against the number of neighbours.

    Args:
        result: The result of `dsi` or `evaluate`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(rounded=points.carbon.round())
    >>> result = s2d.evaluate(table, "carbon", "rounded", sensitivity=True)
    >>> figure = s2d.plot.theta_by_k(result)
    """
    measure = _get_measure(result, "dsi")
    if "theta_by_k" not in measure:
        hint = Option("sensitivity", value=True, python="s2d.dsi(..., sensitivity=True)")
        raise InputError(t"result has no theta_by_k. This figure needs {hint}.")
    table = measure["theta_by_k"].to_pandas()
    ax = draw_lines(ax, table, x_label="Neighbours k", y_label="θ (probable)")
    ax.set_xticks(table.index)
    return finalise_figure(ax, table)


def response(
    result: SampledResponse | EvaluationResult,
    boundary: Boundary | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A map of the response at the samples.

    Args:
        result: A model, an SOH result, or a result of `evaluate`, `dsi`, `dg` or `sie`.
        boundary: Polygons to outline.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> figure = s2d.plot.response(model)
    """
    if isinstance(result, Evaluation | pd.DataFrame | xr.Dataset):
        measure = next(iter(get_measures(result).values()), None)
        if measure is None:
            raise InputError(
                f"result is a {type(result).__name__} that contains no evaluation measure. "
                "Pass a model, an SOH result or the result of s2d.evaluate(...)."
            )
        locations = Locations.from_measure(measure)
        name = measure.attrs["response"]
        values = measure["observed"].values
    else:
        locations = Locations.from_samples(result.samples)
        name = result.response.transformed_name
        values = result.response.values
        if result.response.classes:
            classes = pd.Categorical.from_codes(values.astype(int), result.response.classes)
            return draw_class_map(ax, locations, pd.Series(classes, name=name), boundary)
    return draw_point_maps(
        create_panels(1, panel_size=(5.6, 4.4)) if ax is None else [ax],
        locations,
        pd.DataFrame({name: values}),
        boundary=boundary,
        scale=compute_colour_scale(values),
    )


def residuals(result: EvaluationResult, boundary: Boundary | None = None) -> Figure:
    """A map of each model's residuals, on one scale.

    Args:
        result: The result of `dsi` or `evaluate`.
        boundary: Polygons to outline.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(rounded=points.carbon.round())
    >>> result = s2d.evaluate(table, "carbon", "rounded", sensitivity=True)
    >>> figure = s2d.plot.residuals(result)
    """
    measure = _get_measure(result, "dsi")
    scale = compute_colour_scale(measure["residual"].values, diverging=True)
    label = f"Residual of {shorten_label(measure.attrs['response'], 20)}"
    return _draw_model_maps(measure, "residual", label=label, scale=scale, boundary=boundary)


def dg(result: EvaluationResult, boundary: Boundary | None = None) -> Figure:
    """A map of each model's DG.

    Args:
        result: The result of `dg` or `evaluate`.
        boundary: Polygons to outline.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(rounded=points.carbon.round())
    >>> result = s2d.evaluate(table, "carbon", "rounded", sensitivity=True)
    >>> figure = s2d.plot.dg(result)
    """
    measure = _get_measure(result, "dg")
    scale = ColourScale(cmap=DIVERGING_COLORMAP, vmin=-2, vmax=2)
    return _draw_model_maps(measure, "dg", label="DG", scale=scale, boundary=boundary)


def best_model(
    result: EvaluationResult, boundary: Boundary | None = None, ax: Axes | None = None
) -> Figure:
    """A map of the model with the highest DG at each point.

    Args:
        result: The result of `dg` or `evaluate`.
        boundary: Polygons to outline.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(rounded=points.carbon.round())
    >>> result = s2d.evaluate(table, "carbon", "rounded", sensitivity=True)
    >>> figure = s2d.plot.best_model(result)
    """
    measure = _get_measure(result, "dg")
    names = measure["best"].to_series().rename("locally best")
    classes = names.where(names != "").astype(pd.CategoricalDtype(measure["model"].values))
    return draw_class_map(ax, Locations.from_measure(measure), classes, boundary)


def sie(result: EvaluationResult, ax: Axes | None = None) -> Figure:
    """SIE by model, in descending order, with its standard error between folds.

    Args:
        result: The result of `sie` or `evaluate`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(rounded=points.carbon.round())
    >>> result = s2d.evaluate(table, "carbon", "rounded", sensitivity=True)
    >>> figure = s2d.plot.sie(result)
    """
    table = _get_measure(result, "sie")[["sie", "sie_se"]].to_dataframe()
    table = table.sort_values("sie", ascending=False, kind="stable")
    ax = draw_bars(ax, table[["sie"]], "SIE (± standard error)", errors=table[["sie_se"]])
    return finalise_figure(ax, table)


def sie_by_scale(result: EvaluationResult, ax: Axes | None = None) -> Figure:
    """SIE at each scale.

    Args:
        result: The result of `sie` or `evaluate`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(rounded=points.carbon.round())
    >>> result = s2d.evaluate(table, "carbon", "rounded", sensitivity=True)
    >>> figure = s2d.plot.sie_by_scale(result)
    """
    table = _get_measure(result, "sie")["sie_by_scale"].to_pandas().T
    ax = draw_lines(ax, table, x_label="Scale (cells along a side)", y_label="SIE")
    ax.set_xticks(table.index)
    return finalise_figure(ax, table)


def sie_accuracy(result: EvaluationResult, ax: Axes | None = None) -> Figure:
    """SIE against R², with the standard errors of both.

    Args:
        result: The result of `sie` or `evaluate`.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(rounded=points.carbon.round())
    >>> result = s2d.evaluate(table, "carbon", "rounded", sensitivity=True)
    >>> figure = s2d.plot.sie_accuracy(result)
    """
    table = _get_measure(result, "sie")[["r2", "sie", "r2_se", "sie_se"]].to_dataframe()
    return _draw_against_r2(ax, table, "sie", "SIE")


def sie_local(result: EvaluationResult, boundary: Boundary | None = None) -> Figure:
    """A map of each model's local SIE.

    Args:
        result: The result of `sie` or `evaluate`.
        boundary: Polygons to outline.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = points.assign(rounded=points.carbon.round())
    >>> result = s2d.evaluate(table, "carbon", "rounded", sensitivity=True)
    >>> figure = s2d.plot.sie_local(result)
    """
    measure = _get_measure(result, "sie")
    scale = ColourScale(cmap=SEQUENTIAL_COLORMAP, vmin=0, vmax=1)
    return _draw_model_maps(measure, "sie_local", label="Local SIE", scale=scale, boundary=boundary)


def _get_measure(result: EvaluationResult, name: Literal["dsi", "dg", "sie"]) -> xr.Dataset:
    measures = get_measures(result)
    if name not in measures:
        raise InputError(f"This figure needs the result of s2d.{name}(...) or cv.evaluate().")
    return measures[name]


def _draw_against_r2(ax: Axes | None, table: pd.DataFrame, column: str, y_label: str) -> Figure:
    """Draw `column` against r2 for each model, with error bars from any `<name>_se` columns."""
    ax = prepare_axes(ax)
    handles = []
    for index, (_, scores) in enumerate(table.iterrows()):
        errors = scores.fillna(0)
        handle = ax.errorbar(
            scores["r2"],
            scores[column],
            xerr=errors.get("r2_se"),
            yerr=errors.get(f"{column}_se"),
            markersize=8,
            linestyle="none",
            **get_series_style(index),
        )
        handles.append(handle)
    ax.set(xlabel="Held-out R²", ylabel=y_label)
    add_legend(ax, handles, table.index)
    return finalise_figure(ax, table)


def _draw_model_maps(
    measure: xr.Dataset, name: str, *, label: str, scale: ColourScale, boundary: Boundary | None
) -> Figure:
    """Map the (model, point) variable `name` of `measure`, with a panel for each model."""
    values = measure[name].to_pandas().T
    return draw_point_maps(
        create_panels(values.shape[1]),
        Locations.from_measure(measure),
        values,
        boundary=boundary,
        label=label,
        scale=scale,
    )
