"""Conversion of the options of `xspatial2d map` to a call of `ds.s2d.fit`."""

from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression

from xspatial2d.arguments import check_known_names
from xspatial2d.cli.options import FitOptions, NeighbourhoodOptions
from xspatial2d.cli.parsing import ByResponse
from xspatial2d.errors import InputError, Option, format_list
from xspatial2d.model.collection import Models
from xspatial2d.pipeline.config import AUTO, ModelConfig
from xspatial2d.pipeline.estimator_choice import build_sklearn_estimator
from xspatial2d.pipeline.selectors import SELECTORS
from xspatial2d.samples.response import Response


def fit_models(
    rasters: xr.Dataset,
    points: gpd.GeoDataFrame,
    options: FitOptions,
    neighbourhood_options: NeighbourhoodOptions,
) -> Models:
    """Fit a model of each response in `options`."""
    methods = neighbourhood_options.method
    response_names = _split_response_names(options.response, points)
    return rasters.s2d.fit(
        points,
        response_names,
        method=methods,
        b=neighbourhood_options.b,
        units=neighbourhood_options.units,
        support=neighbourhood_options.support,
        tau=neighbourhood_options.tau,
        threshold=neighbourhood_options.threshold,
        min_cells=neighbourhood_options.min_cells,
        transform=_get_transform(options),
        kind=options.kind,
        columns=options.columns,
        neighbourhood=options.neighbourhood,
        block_size=options.block_size,
        random_state=options.random_state,
        estimator=_build_estimator(options, methods, points, response_names),
        selector=_build_selector(options, methods),
        trim=options.trim,
        first_dimension=None if options.first_dimension == "none" else options.first_dimension,
        residuals=options.residuals,
    )


def _split_response_names(texts: Sequence[str], points: gpd.GeoDataFrame) -> list[str]:
    """Split each of `texts` at its commas, unless it is the name of a column."""
    names = []
    for text in texts:
        names += [text] if text in points else text.split(",")
    return names


def _get_transform(options: FitOptions) -> ByResponse:
    if options.transform is None and options.log:
        return "log"
    return options.transform


def _build_selector(options: FitOptions, methods: Sequence[str]) -> BaseEstimator | None:
    """Return the selector that `options` describes, or None for the default of `methods`."""
    if not options.selector and not options.selector_settings:
        return None
    default_name = "stability" if "sdo" in methods else "correlation"
    selector = SELECTORS[options.selector or default_name](options.random_state)
    check_known_names("setting", options.selector_settings, selector.get_params())
    return selector.set_params(**options.selector_settings)


def _build_estimator(
    options: FitOptions,
    methods: Sequence[str],
    points: gpd.GeoDataFrame,
    response_names: Sequence[str],
) -> BaseEstimator | None:
    """Return the estimator that `options` names, or None for the default of `methods`."""
    if options.estimator == "linear":
        return LinearRegression()
    # The forest is the default of every method except auto.
    if options.estimator is None or AUTO not in methods:
        return None
    responses = [_read_response(points, name, options) for name in response_names]
    categorical_names = [response.name for response in responses if response.classes]
    if 0 < len(categorical_names) < len(responses):
        raise InputError(
            t"With {Option('method', AUTO)}, {Option('estimator', 'forest')} needs responses of "
            t"one kind, but only {format_list(categorical_names)} has classes. Map each kind "
            t"separately, or pass {Option('method', 'sda')}."
        )
    config = ModelConfig(methods=tuple(methods), random_state=options.random_state)
    return build_sklearn_estimator(config, responses[0])


def _read_response(points: gpd.GeoDataFrame, name: str, options: FitOptions) -> Response:
    """Read a response as `fit` does without an estimator.

    A binary response is two classes, unless `--trim` or `--kriging` needs a continuous one.
    """
    transform = _get_response_value(_get_transform(options), name)
    kind = _get_response_value(options.kind, name)
    response = Response.from_column(points, name, transform, kind)
    if kind or transform or not _has_binary_values(response):
        return response
    needs_continuous = options.trim is not None or options.residuals is not None
    return Response.from_column(points, name, None, "amount" if needs_continuous else "classes")


def _has_binary_values(response: Response) -> bool:
    if response.classes:
        return response.is_binary
    return set(response.values[~np.isnan(response.values)]) == {0, 1}


def _get_response_value(option: ByResponse, name: str) -> str | None:
    return option.get(name) if isinstance(option, dict) else option
