"""From the arguments of `ds.s2d.fit` to a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier

from xspatial2d.arguments import (
    check_choice,
    check_known_names,
    find_duplicates,
    parse_names,
    parse_positive,
)
from xspatial2d.errors import InputError, Option, format_list, warn
from xspatial2d.features.extraction import extract_features, warn_of_zero_features
from xspatial2d.model.collection import Models
from xspatial2d.model.model import Model, fit_model
from xspatial2d.neighbourhood.names import check_distinct_names
from xspatial2d.neighbourhood.statistics import NeighbourhoodQuantiles, Statistic, build_statistics
from xspatial2d.pipeline.config import AUTO, ModelConfig
from xspatial2d.pipeline.estimator_choice import estimate_fit_bytes
from xspatial2d.raster.georeference import Spatial
from xspatial2d.runtime.parallel import map_in_threads
from xspatial2d.samples.labels import Label
from xspatial2d.samples.response import Response
from xspatial2d.samples.table import parse_sample_frame

_AUTO_QUANTILE_LEVELS = (0.1, 0.5, 0.9)

# One value for all the responses, or values by response.
type ByResponse = str | Mapping[str, str | None] | None


def build_config(
    *,
    method: str | Iterable[str] | None,
    estimator: BaseEstimator | None,
    selector: BaseEstimator | None,
    trim: float | None,
    first_dimension: Literal["raster", "samples"] | None,
    residuals: Literal["kriging"] | None,
    block_size: float | None,
    random_state: int | None,
) -> ModelConfig:
    """Check these arguments of `ds.s2d.fit`. The result has no candidates yet."""
    check_choice("first_dimension", first_dimension, "raster", "samples", None)
    check_choice("residuals", residuals, None, "kriging")
    _check_instance("estimator", estimator, "LinearRegression()")
    _check_instance("selector", selector, "s2d.CorrelationSelector()")
    if random_state is None:
        random_state = np.random.SeedSequence().generate_state(1)[0]
    config = ModelConfig(
        methods=tuple(dict.fromkeys(parse_names(AUTO if method is None else method))),
        estimator=estimator,
        selector=selector,
        trim=None if trim is None else parse_positive("trim", trim),
        first_dimension=first_dimension,
        residuals=residuals,
        block_size=block_size,
        random_state=int(random_state),
    )
    if AUTO in config.methods and not config.is_auto:
        raise InputError(
            t"{Option('method', AUTO)} cannot be combined with other methods. Pass it alone."
        )
    if config.uses_gaussian_process and residuals:
        raise InputError(
            t"{Option('method', AUTO)} already uses the samples nearby. Leave out "
            t"{Option('residuals')}, or pass {Option('method', 'sda')}."
        )
    return replace(config, uses_location=config.uses_gaussian_process)


def choose_statistics(
    config: ModelConfig, *, tau: ArrayLike | None, threshold: float | None, min_cells: int | None
) -> dict[Statistic, Sequence[Label]]:
    """Return the statistics of `config.methods`, each with its labels."""
    methods = config.methods
    if config.is_auto:
        methods = (NeighbourhoodQuantiles.method,)
        tau = _AUTO_QUANTILE_LEVELS if tau is None else tau
    return build_statistics(
        methods, other_methods=[AUTO], tau=tau, threshold=threshold, min_cells=min_cells
    )


def fit_models(
    source: Spatial,
    points: pd.DataFrame,
    response: str | list[str] | tuple[str, ...],
    *,
    config: ModelConfig,
    statistics: Mapping[Statistic, Sequence[Label]],
    b: ArrayLike | None,
    units: str,
    transform: ByResponse,
    kind: ByResponse,
    columns: str | Iterable[str] | None,
    neighbourhood: str | Iterable[str] | None,
    support: str,
) -> Model | Models:
    """Extract the features once, and fit a model of each response. See `ds.s2d.fit`."""
    is_collection = isinstance(response, list | tuple)
    names: list[str] = list(response) if isinstance(response, list | tuple) else [response]
    column_names = parse_names(columns)
    frame = parse_sample_frame(points)
    responses = [
        _read_response(
            frame,
            name,
            transform=_get_response_option(transform, name, names),
            kind=_get_response_option(kind, name, names),
            config=config,
        )
        for name in names
    ]
    if not names or find_duplicates([*names, *column_names]):
        raise InputError(
            f"Name each response and column once, not {format_list([*names, *column_names])}."
        )

    extraction = extract_features(
        source,
        frame,
        statistics,
        b=b,
        units=units,
        support=support,
        cell_features_from_columns=config.first_dimension == "samples",
        neighbourhood=neighbourhood,
        uses_pyramid=config.is_auto,
        columns=column_names,
    )
    check_distinct_names([feature.name for feature in extraction.table.features])
    tables = [
        extraction.select_usable_samples(
            ~np.isnan(response.values), response.name if is_collection else None
        )
        for response in responses
    ]
    for table in tables:
        warn_of_zero_features(table, table.neighbourhood_features)

    def fit_response(index: int) -> Model:
        table = tables[index]
        table_config = replace(config, candidates=table.neighbourhood_features)
        return fit_model(table, responses[index].select_rows(table.is_row_used), table_config)

    if is_collection:
        fit_bytes = estimate_fit_bytes(config, extraction.table)
        models = map_in_threads(fit_response, range(len(tables)), "Fitting", fit_bytes)
    else:
        models = [fit_response(0)]
    for model in models:
        if model.config.candidates and not model.fitted.selected:
            _warn_of_empty_selection(model.config)
    return Models(*models) if is_collection else models[0]


def _warn_of_empty_selection(config: ModelConfig) -> None:
    count = len(config.candidates)
    # The Gaussian process also uses location, which its baseline does not.
    result = "uses the covariates and location alone" if config.uses_location else "is the baseline"
    if config.is_auto and config.selector is None:
        warn(
            t"All {count} neighbourhood variables are constant over the samples, so the model "
            t"{result}. Check the covariates, or try other ranges ({Option('b')})."
        )
    else:
        warn(
            t"None of the {count} generated variables was selected, so the model {result}. Try "
            t"other ranges ({Option('b')}), or another {Option('selector')}."
        )


def _get_response_option(option: ByResponse, name: str, names: Sequence[str]) -> str | None:
    if not isinstance(option, Mapping):
        return option
    check_known_names("response", option, names)
    return option.get(name)


def _read_response(
    points: gpd.GeoDataFrame,
    name: str,
    *,
    transform: str | None,
    kind: str | None,
    config: ModelConfig,
) -> Response:
    """Read column `name`. 0 and 1 are classes, unless `config` needs a continuous response."""
    estimator = config.estimator
    has_classifier = hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)
    has_regressor = estimator is not None and not has_classifier
    needs_continuous = has_regressor or config.trim is not None or config.residuals is not None

    response = Response.from_column(points, name, transform, kind)
    if kind is None and not transform and _has_binary_values(response):
        response = Response.from_column(
            points, name, None, "amount" if needs_continuous else "classes"
        )
    if response.classes and needs_continuous:
        raise InputError(
            t"{name!r} holds classes. Leave out {Option('trim')} and {Option('residuals')}, and "
            t"pass a classifier or no {Option('estimator')}."
        )
    if has_classifier and not response.classes:
        raise InputError(
            t"{type(estimator).__name__} is a classifier. Pass a regressor or, if {name!r} holds "
            t"codes of classes, {Option('kind', 'classes')}."
        )
    return response


def _has_binary_values(response: Response) -> bool:
    if response.classes:
        return response.is_binary
    return np.unique(response.values[~np.isnan(response.values)]).tolist() == [0, 1]


def _check_instance(name: str, value: object, example: str) -> None:
    if value is not None and (isinstance(value, type) or not hasattr(value, "get_params")):
        raise InputError(f"{name}={value!r} cannot be used. Pass an instance such as {example}.")
