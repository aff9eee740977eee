"""Choosing the training rows, and the neighbourhood features that a model uses."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError
from xspatial2d.estimators.relevance import MAX_IMPORTANCE_SAMPLES, estimate_importances
from xspatial2d.estimators.sklearn_adapter import clone_with_seed
from xspatial2d.estimators.subsampling import subsample_rows
from xspatial2d.features.definitions import Feature, NeighbourhoodFeature, filter_features
from xspatial2d.features.table import FeatureTable
from xspatial2d.neighbourhood.statistics import STATISTICS
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.pipeline.selectors import SELECTORS, CorrelationSelector, StabilitySelector
from xspatial2d.samples.response import Response
from xspatial2d.stats.metrics import check_variation

MAX_SCREENED_FEATURES = 128
_SCREENING_TREE_COUNT = 30
# The published selectors need a continuous target, so they run once for each common class.
_MAX_CLASS_CONTRASTS = 4

type Candidates = tuple[NeighbourhoodFeature, ...]


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The selected `features`, and by name each candidate's frequency in stability selection."""

    features: Candidates
    frequencies: dict[str, float] = field(default_factory=dict)


def trim_rows(config: ModelConfig, response: Response, rows: Array) -> Array:
    """Return the `rows` within `config.trim` standard deviations of their mean response."""
    if config.trim is not None:
        values = response.values[rows]
        rows = rows[np.abs(values - values.mean()) <= config.trim * values.std(ddof=1)]
    if not response.classes:
        check_variation(response.values[rows], f"The response {response.name!r}")
    return rows


def select_features(
    config: ModelConfig, table: FeatureTable, response: Response, rows: Array
) -> Selection:
    """Select among `config.candidates`, using only the training `rows`."""
    if config.selected is not None:
        return Selection(features=config.selected)
    response, _ = response.restrict_to_seen_classes(rows)
    if len(response.classes) == 1:
        return Selection(features=())
    if config.is_auto and config.selector is None:
        return Selection(features=_screen_candidates(config, table, response, rows))

    features: list[NeighbourhoodFeature] = []
    frequencies: dict[str, float] = {}
    for template, candidates in group_candidates_by_selector(config):
        if isinstance(template, str):
            raise InputError(
                f"The model's selector, {template}, could not be saved with it, so it cannot "
                "select again in folds. Validate the model before saving it, or fit it again."
            )
        selector = clone_with_seed(template, config.random_state)
        blocks = table.sample_geometry.assign_blocks(config.block_size)[rows]
        for target in _build_targets(selector, response.select_rows(rows)):
            features += _run_selector(
                selector, candidates, table, rows=rows, target=target, blocks=blocks
            )
            frequencies = dict(getattr(selector, "frequencies_", {})) | frequencies
    return Selection(features=tuple(dict.fromkeys(features)), frequencies=frequencies)


def group_candidates_by_selector(
    config: ModelConfig,
) -> list[tuple[BaseEstimator | str, Candidates]]:
    """Return each selector with its candidates. By default a statistic names its own selector."""
    if config.selector is not None:
        return [(config.selector, config.candidates)] if config.candidates else []
    if config.is_auto:
        return []
    groups: dict[str, list[NeighbourhoodFeature]] = {}
    for feature in config.candidates:
        name = feature.statistic.selector or STATISTICS[config.methods[0]].selector
        groups.setdefault(name, []).append(feature)
    return [(SELECTORS[name](config.random_state), tuple(group)) for name, group in groups.items()]


def _run_selector(
    selector: BaseEstimator,
    candidates: Candidates,
    table: FeatureTable,
    *,
    rows: Array,
    target: Array,
    blocks: Array,
) -> Candidates:
    """Fit `selector`, and return the candidates that it keeps, in its order."""
    features: tuple[Feature, ...] = candidates
    if isinstance(selector, StabilitySelector):  # its candidates compete with the first dimension
        features = table.point_features + candidates
    fit_parameters: dict[str, object] = {}
    if has_fit_parameter(selector, "groups"):
        fit_parameters["groups"] = blocks
    if has_fit_parameter(selector, "families") and getattr(selector, "families", None) is None:
        fit_parameters["families"] = [
            feature.family if isinstance(feature, NeighbourhoodFeature) else None
            for feature in features
        ]
    # The memory order affects the last bits of a selector's sums, so the matrix is not copied.
    feature_matrix = table.get_matrix(rows, features).astype(np.float64, copy=False)
    frame = pd.DataFrame(feature_matrix, columns=[feature.name for feature in features], copy=False)
    selector.fit(frame, target, **fit_parameters)

    names = getattr(selector, "selected_", None)
    if names is None:
        names = selector.get_feature_names_out()
    features_by_name = {feature.name: feature for feature in features}
    return filter_features((features_by_name[name] for name in names), NeighbourhoodFeature)


def _build_targets(selector: BaseEstimator, response: Response) -> list[Array]:
    """Return each target to fit `selector` to: the response, or one class against the rest."""
    is_published_selector = isinstance(selector, CorrelationSelector | StabilitySelector)
    if len(response.classes) < 3 or not is_published_selector:
        return [response.values]
    indicators = response.targets.T
    commonest_first = np.argsort(-indicators.sum(axis=1), kind="stable")
    return list(indicators[commonest_first[:_MAX_CLASS_CONTRASTS]])


def _screen_candidates(
    config: ModelConfig, table: FeatureTable, response: Response, rows: Array
) -> Candidates:
    """Return the candidates that vary or, if those are too many, the most important of them."""
    columns = table.get_column_indices(config.candidates)
    varying = tuple(
        feature
        for feature, column in zip(config.candidates, columns, strict=True)
        if np.ptp(table.values[rows, column]) > 0
    )
    if len(varying) <= MAX_SCREENED_FEATURES:
        return varying
    rng = np.random.default_rng(config.random_state)
    rows = subsample_rows(rows, max_count=MAX_IMPORTANCE_SAMPLES, rng=rng)
    importances = estimate_importances(
        table.get_matrix(rows, table.point_features + varying),
        response.select_rows(rows).targets,
        random_state=config.random_state,
        tree_count=_SCREENING_TREE_COUNT,
    )
    ranking = np.argsort(-importances[len(table.point_features) :], kind="stable")
    return tuple(varying[index] for index in sorted(ranking[:MAX_SCREENED_FEATURES]))
