"""Figures of a cross-validation."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xspatial2d.colours import COLOURS
from xspatial2d.errors import InputError
from xspatial2d.model.model import Model
from xspatial2d.plot.cartography import Boundary
from xspatial2d.plot.points import Locations, draw_class_map
from xspatial2d.plot.style import (
    GREY,
    compute_marker_area,
    create_panels,
    decimate_rows,
    draw_bars,
    finalise_figure,
    numbers,
    prepare_axes,
    shorten_label,
)
from xspatial2d.validation.result import CrossValidation, get_prediction_pairs

_MAX_CONFUSION_CLASSES = 20
_MAX_BIN_COUNT = 10
_MIN_BIN_SIZE = 8


def comparison(*results: CrossValidation | Model, ax: Axes | None = None) -> Figure:
    """The model compared with its baselines, in one cross-validation or several.

    Args:
        *results: Validations, or models to cross-validate.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> cv = model.cross_validate(3)
    >>> figure = s2d.plot.comparison(cv)
    """
    validations = [_resolve_validation(result) for result in results]
    summaries = {
        validation.description: validation.summary[["r2", "r2_sd"]] for validation in validations
    }
    table = pd.concat(summaries, names=["folds"])
    ax = draw_bars(
        ax,
        table["r2"].unstack("folds", sort=False),
        "Held-out R² (mean ± SD between folds)",
        errors=table["r2_sd"].unstack("folds", sort=False),
    )
    if len(validations) == 1:
        ax.set_title(validations[0].description, fontsize="medium")
    return finalise_figure(ax, table)


def observed_predicted(
    result: CrossValidation | Model,
    model: str | None = None,
    ax: Axes | None = None,
    *,
    grouped: bool = False,
) -> Figure:
    """Observed values against held-out predictions, for one row of the summary.

    Args:
        result: A validation, or a model to cross-validate.
        model: A row of the summary. By default, the first.
        ax: The axes to draw on. By default, a new figure is created.
        grouped: Show the mean and SD in bins of the prediction, instead of individual samples.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> cv = model.cross_validate(3)
    >>> figure = s2d.plot.observed_predicted(cv)
    """
    validation = _resolve_validation(result)
    if validation.response.classes:
        raise InputError(
            f"The response {validation.response.name!r} is categorical. "
            "Use plot.confusion or plot.calibration."
        )
    model = model or validation.summary.index[0]
    ax = prepare_axes(ax)
    table = pd.DataFrame(validation.predictions[["observed", model]])
    if grouped:
        table = _bin_by_prediction(table, model)
        errors = table["observed_sd"]
        ax.errorbar(table[model], table["observed"], yerr=errors, fmt="o", color=COLOURS[0])
    else:
        table = decimate_rows(table)
        area = compute_marker_area(len(table))
        ax.scatter(table[model], table["observed"], s=area, c=COLOURS[0], alpha=0.6, linewidths=0)
    limits = (min(ax.axis()), max(ax.axis()))
    ax.plot(limits, limits, color=GREY, linewidth=1)
    response_name = shorten_label(validation.response.transformed_name)
    ax.set(xlabel=f"Predicted {response_name}", ylabel=f"Measured {response_name}", aspect=1)
    ax.set(xlim=limits, ylim=limits)
    r2 = validation.summary.loc[model, "r2_pooled"]
    prefix = "" if model == "model" else f"{shorten_label(model)}: "
    ax.set_title(f"{prefix}R² = {r2:.2f}", fontsize="medium")
    return finalise_figure(ax, table)


def scatters(result: CrossValidation | Model, *, grouped: bool = False) -> Figure:
    """Observed against predicted, with fitted lines, for each regressor and its first dimension.

    Args:
        result: A validation, or a model to cross-validate.
        grouped: Show the mean and SD in bins of the prediction, instead of individual samples.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> cv = model.cross_validate(3)
    >>> figure = s2d.plot.scatters(cv)
    """
    validation = _resolve_validation(result)
    names = []
    for name, (baseline_name, _) in validation.reference_models.items():
        names += [name, baseline_name]
    axes = create_panels(len(names), max_columns=2, panel_size=(3.8, 3.6))
    tables = {}
    for ax, name in zip(axes, names, strict=True):
        figure = observed_predicted(validation, name, ax, grouped=grouped)
        tables[name] = numbers(figure).rename(columns={name: "predicted"})
        r2, slope = validation.summary.loc[name, ["r2_pooled", "slope"]]
        centroid = tuple(validation.predictions[[name, "observed"]].mean())
        ax.axline(centroid, slope=np.nan_to_num(slope), color=COLOURS[5])
        title = shorten_label(name.replace("baseline", "first dimension").replace("_", ", "))
        ax.set_title(f"{title}\nR² = {r2:.2f}, slope = {slope:.2f}", fontsize="medium")
    return finalise_figure(axes[0], pd.concat(tables, names=["model"]).droplevel(1))


def confusion(result: CrossValidation | Model, ax: Axes | None = None) -> Figure:
    """For classes: the held-out confusion matrix of the 20 most frequent classes.

    Args:
        result: A validation, or a model to cross-validate.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points.assign(rich=points.carbon > 12), "rich", b=1)
    >>> figure = s2d.plot.confusion(model.cross_validate(3))
    """
    table = _resolve_validation(result).confusion
    by_frequency = np.argsort(-table.sum(axis=1).to_numpy(), kind="stable")
    indices = np.sort(by_frequency[:_MAX_CONFUSION_CLASSES])
    counts = table.to_numpy()[np.ix_(indices, indices)]
    row_fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = prepare_axes(ax, 1.3 * len(indices) + 3)
    ax.imshow(row_fractions, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if row_fractions[row, column] > 0.6 else "black"
        count = counts[row, column]
        ax.text(column, row, count, ha="center", va="center", color=colour, size="small")
    labels = [shorten_label(name, 22) for name in table.index[indices]]
    ax.set_xticks(range(len(labels)), labels, rotation=90 if len(labels) > 2 else 0)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlabel="Predicted", ylabel="Observed")
    return finalise_figure(ax, table)


def calibration(result: CrossValidation | Model, ax: Axes | None = None) -> Figure:
    """For classes: the observed frequency against the held-out probability, in bins of 0.1.

    Args:
        result: A validation, or a model to cross-validate.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points.assign(rich=points.carbon > 12), "rich", b=1)
    >>> figure = s2d.plot.calibration(model.cross_validate(3))
    """
    validation = _resolve_validation(result)
    if not validation.response.classes:
        raise InputError(
            f"The response {validation.response.name!r} is continuous. Use plot.observed_predicted."
        )
    table = _bin_by_probability(validation)
    probabilities = table["chance"]
    standard_errors = np.sqrt(probabilities * (1 - probabilities) / table["n"])
    ax = prepare_axes(ax)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    ax.errorbar(
        probabilities,
        table["observed"],
        yerr=standard_errors,
        fmt="o-",
        color=COLOURS[0],
        clip_on=False,
    )
    ax.set(xlabel="Predicted chance", ylabel="Share that came true (± SE)", aspect=1)
    return finalise_figure(ax, table)


def folds(
    result: CrossValidation | Model, boundary: Boundary | None = None, ax: Axes | None = None
) -> Figure:
    """A map of the test samples of each fold.

    Args:
        result: A validation, or a model to cross-validate.
        boundary: Polygons to outline.
        ax: The axes to draw on. By default, a new figure is created.

    Returns:
        The figure.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> model = ds.s2d.fit(points, "carbon", b=[0.3, 1])
    >>> cv = model.cross_validate(3)
    >>> figure = s2d.plot.folds(cv)
    """
    validation = _resolve_validation(result)
    test_rows = [test for _, test in validation.folds.splits]
    labels = np.repeat(np.array(validation.folds.labels), [len(rows) for rows in test_rows])
    locations = Locations.from_samples(validation.samples, np.concatenate(test_rows))
    return draw_class_map(ax, locations, pd.Series(labels, name="fold"), boundary)


def _resolve_validation(result: CrossValidation | Model) -> CrossValidation:
    return result.cross_validate() if isinstance(result, Model) else result


def _bin_by_prediction(table: pd.DataFrame, model: str) -> pd.DataFrame:
    """Return the column means and `observed_sd` in equal-count bins of the column `model`."""
    bin_count = np.clip(len(table) // _MIN_BIN_SIZE, 1, _MAX_BIN_COUNT)
    ranks = table[model].argsort().argsort().to_numpy()
    bins = table.groupby(ranks * bin_count // len(table))
    return bins.mean().assign(observed_sd=bins["observed"].std()).reset_index(drop=True)


def _bin_by_probability(validation: CrossValidation) -> pd.DataFrame:
    """Return the mean probability, observed frequency and size of each large enough bin."""
    indicators, probabilities = get_prediction_pairs(validation)
    if len(validation.response.classes) == 2:
        # The first class is the complement of the second.
        indicators = indicators[:, 1:]
        probabilities = probabilities[:, 1:]
    pairs = pd.DataFrame({"chance": probabilities.ravel(), "observed": indicators.ravel()})
    bin_indices = np.minimum(probabilities.ravel() * _MAX_BIN_COUNT, _MAX_BIN_COUNT - 1)
    bins = pairs.groupby(bin_indices.astype(int))
    table = bins.mean().assign(n=bins.size())
    return table[table["n"] >= _MIN_BIN_SIZE].reset_index(drop=True)
