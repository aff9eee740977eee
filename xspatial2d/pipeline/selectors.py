"""The two published methods of feature selection, as scikit-learn selectors."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from xspatial2d.arguments import parse_count, parse_positive
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, TooFewBlocksError
from xspatial2d.estimators.random_forest import compute_impurity_importances
from xspatial2d.kernels.vif import select_by_vif
from xspatial2d.neighbourhood.names import parse_family
from xspatial2d.runtime.parallel import map_in_threads
from xspatial2d.stats.metrics import check_variation

# A family for each column, by name or in order. A column whose family is None is no candidate.
type Families = Mapping[str, Hashable] | Sequence[Hashable] | None

# Correlations are rounded, so that floating-point error does not order identical columns.
_CORRELATION_DECIMALS = 12
_MIN_BLOCKS_PER_DRAW = 2


def normalise_columns(matrix: Array) -> Array:
    """Return the columns of (sample, column) `matrix`, centred and scaled to unit norm.

    The dot product of two such columns is their correlation. A constant column becomes NaN.
    """
    centred = matrix - matrix.mean(axis=0, dtype=np.float64)
    norms = np.sqrt(np.einsum("i...,i...->...", centred, centred))
    return centred / np.where(np.ptp(matrix, axis=0) > 0, norms, np.nan)


class _BaseSelector(SelectorMixin, BaseEstimator):
    """The input validation and the fitted attributes that both selectors share."""

    def _validate_inputs(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array, list[str]]:
        """Set `constant_`, and return the (sample, feature) matrix, the response and the names."""
        features, response = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2
        )
        response = np.array(response, np.float64)
        check_variation(response)
        default_names = [f"x{column}" for column in range(features.shape[1])]
        names = list(getattr(self, "feature_names_in_", default_names))
        constant_columns = np.flatnonzero(np.ptp(features, axis=0) == 0)
        self.constant_ = [names[column] for column in constant_columns]
        return features, response, names

    def _store_selection(self, columns: Sequence[int], names: list[str]) -> None:
        self.selected_ = [names[column] for column in columns]
        self.support_ = np.isin(np.arange(len(names)), columns)

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class CorrelationSelector(_BaseSelector):
    """Keep the variables most correlated with the response while every VIF stays low (Song 2022).

    It selects among each covariate's variables first, and then among all those that remain. The
    covariate is parsed from names such as `pH_b9t0.7`; any other column is a group by itself.

    Args:
        max_vif: The highest variance inflation factor that any kept variable may have.

    Attributes:
        selected_ (list[str]): The names kept, strongest first.
        correlations_ (Series): Each column's Pearson r with the response.
        constant_ (list[str]): The names excluded because they do not vary.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = ds.s2d.sda(points, b=1, tau=[0.1, 0.9]).s2d.to_frame()
    >>> selector = s2d.CorrelationSelector().fit(table, points.carbon)
    >>> "vegetation_b1t0.9" in selector.selected_
    True
    """

    def __init__(self, max_vif: float = 10) -> None:
        self.max_vif = max_vif

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Select among the columns of a table.

        Args:
            X: A (sample, feature) table.
            y: The (sample,) response.

        Returns:
            The selector.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> table = ds.s2d.sda(points, b=1, tau=[0.1, 0.9]).s2d.to_frame()
        >>> selector = s2d.CorrelationSelector().fit(table, points.carbon)
        >>> "vegetation_b1t0.9" in selector.selected_
        True
        """
        if not self.max_vif >= 1:
            raise InputError(
                f"max_vif must be at least 1; got {self.max_vif}. The usual value is 10."
            )
        features, response, names = self._validate_inputs(X, y)
        normalised = np.ascontiguousarray(normalise_columns(features).T)
        correlations = normalised @ normalise_columns(response)
        self.correlations_ = pd.Series(correlations, names, name="r")

        varying_columns = np.flatnonzero(~np.isnan(correlations))
        remaining: list[int] = []
        for columns in _group_columns(varying_columns, _parse_covariates(names)):
            remaining += self._select_by_vif(columns, normalised, correlations)
        if remaining:
            remaining = self._select_by_vif(np.array(remaining), normalised, correlations)
        self._store_selection(remaining, names)
        return self

    def _select_by_vif(self, columns: Array, normalised: Array, correlations: Array) -> list[int]:
        """Return those `columns` that pass `max_vif`, when added from the strongest correlation.

        `normalised` is (feature, sample). Of two tied columns, the later one is added first.
        """
        strengths = np.abs(correlations[columns]).round(_CORRELATION_DECIMALS)
        ranked_columns = columns[np.argsort(strengths, kind="stable")[::-1]]
        ranked = normalised[ranked_columns]
        return ranked_columns[select_by_vif(ranked @ ranked.T, float(self.max_vif))].tolist()


class StabilitySelector(_BaseSelector):
    """Keep the variables that forests consistently rank highest in resamples of spatial blocks.

    A *family* is one covariate, or one covariate and sign. It passes when enough draws mark one
    of its members, and contributes its most frequent member. Columns with no family are the
    first dimension: they compete in the forests, and are never selected. If no column has a
    family, each is a family by itself.

    Args:
        n_draws: The number of resamples.
        fraction: The fraction of the blocks in each resample.
        n_trees: The number of trees in each resample's forest.
        n_marked: The number of most important variables that each resample marks. It marks no more
            than half of the candidates.
        threshold: The fraction of draws that a family needs.
        families: A family for each column, by name or in order. By default, parsed from the names.
        random_state: Seeds the draws and the forests.

    Attributes:
        selected_ (list[str]): The names kept, most frequent first.
        frequencies_ (Series): The fraction of draws that marked each candidate.
        constant_ (list[str]): The names excluded because they do not vary.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> table = ds.s2d.sda(points, b=1, tau=[0.1, 0.9]).s2d.to_frame()
    >>> selector = s2d.StabilitySelector(n_draws=10).fit(table, points.carbon)
    >>> "vegetation_b1t0.9" in selector.selected_
    True
    """

    def __init__(
        self,
        n_draws: int = 80,
        fraction: float = 0.7,
        n_trees: int = 200,
        n_marked: int = 20,
        threshold: float = 0.6,
        families: Families = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_draws = n_draws
        self.fraction = fraction
        self.n_trees = n_trees
        self.n_marked = n_marked
        self.threshold = threshold
        self.families = families
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, families: Families = None
    ) -> Self:
        """Select among the columns of a table.

        Args:
            X: A (sample, feature) table.
            y: The (sample,) response.
            groups: Each row's block. By default each row is a block.
            families: A family for each column, in place of the selector's `families`.

        Returns:
            The selector.

        >>> import xspatial2d as s2d
        >>> ds, points = s2d.datasets.landscape((60, 80), 100)
        >>> table = ds.s2d.sda(points, b=1, tau=[0.1, 0.9]).s2d.to_frame()
        >>> selector = s2d.StabilitySelector(n_draws=10).fit(table, points.carbon)
        >>> "vegetation_b1t0.9" in selector.selected_
        True
        """
        features, response, names = self._validate_inputs(X, y)
        column_families = _parse_families(self.families if families is None else families, names)
        varying_columns = np.flatnonzero(np.ptp(features, axis=0) > 0)
        has_family = np.array([family is not None for family in column_families])
        is_candidate = has_family[varying_columns]
        candidates = varying_columns[is_candidate]

        blocks = _parse_blocks(groups, len(response))
        _check_fraction("fraction", self.fraction)
        _check_fraction("threshold", self.threshold)
        importances = self._compute_importances(features[:, varying_columns], response, blocks)
        importances = importances[:, is_candidate]
        is_marked = self._mark_candidates(importances)
        frequencies = is_marked.mean(axis=0)
        candidate_names = [names[column] for column in candidates]
        self.frequencies_ = pd.Series(frequencies, candidate_names, name="frequency")

        # Candidates are ranked by frequency, and ties by total importance.
        ranking = np.lexsort((-importances.sum(axis=0), -frequencies))
        candidate_families = [column_families[column] for column in candidates]
        selected_columns = []
        for members in _group_columns(ranking, candidate_families):
            family_frequency = is_marked[:, members].any(axis=1).mean()
            if family_frequency >= self.threshold - 1e-12:
                selected_columns.append(candidates[members[0]])
        self._store_selection(selected_columns, names)
        return self

    def _compute_importances(self, features: Array, response: Array, blocks: Array) -> Array:
        """Return (draw, feature): the impurity importances in each resample of `blocks`."""
        tree_count = parse_count("n_trees", self.n_trees, 1)
        block_count = blocks.max() + 1
        blocks_per_draw = int(self.fraction * block_count + 1e-9)
        if blocks_per_draw < _MIN_BLOCKS_PER_DRAW:
            raise TooFewBlocksError(
                t"The samples fall in only {block_count} blocks, too few to resample. Use smaller "
                t"ones ({Option('block_size')}), or more samples."
            )

        def compute_draw_importances(rng: np.random.Generator) -> Array:
            is_drawn = np.isin(blocks, rng.choice(block_count, blocks_per_draw, replace=False))
            return compute_impurity_importances(
                features[is_drawn], response[is_drawn], tree_count=tree_count, rng=rng
            )

        seed = check_random_state(self.random_state).randint(2**31)
        rngs = np.random.default_rng(seed).spawn(parse_count("n_draws", self.n_draws, 1))
        return np.array(map_in_threads(compute_draw_importances, rngs, "Stability selection"))

    def _mark_candidates(self, importances: Array) -> Array:
        """Return the (draw, candidate) mask of each draw's greatest positive `importances`."""
        candidate_count = importances.shape[1]
        max_marked = min(parse_count("n_marked", self.n_marked, 1), candidate_count // 2)
        ranks = np.argsort(np.argsort(-importances, axis=1, kind="stable"), axis=1)
        return (ranks < max_marked) & (importances > 0)


# By the name that a statistic gives as its `selector`: a function from a seed to that selector.
SELECTORS: dict[str, Callable[[int], BaseEstimator]] = {
    "correlation": lambda _seed: CorrelationSelector(),
    "stability": lambda seed: StabilitySelector(random_state=seed),
}


def _parse_covariates(names: Sequence[str]) -> list[Hashable]:
    """Return the covariate in each of `names`, or the column's index if its name has none."""
    families = [parse_family(name) for name in names]
    return [family[0] if family else column for column, family in enumerate(families)]


def _parse_families(families: Families, names: Sequence[str]) -> list[Hashable]:
    """Return the family of each column. If no column has one, it is the column's index."""
    column_families: list[Hashable]
    if families is None:
        column_families = [parse_family(name) for name in names]
    elif isinstance(families, Mapping):
        column_families = [families.get(name) for name in names]
    else:
        column_families = list(families)
    if len(column_families) != len(names):
        raise InputError(
            f"families has {len(column_families)} entries for {len(names)} columns. Pass one for "
            "each column."
        )
    if all(family is None for family in column_families):
        return list(range(len(names)))
    return column_families


def _parse_blocks(groups: ArrayLike | None, row_count: int) -> Array:
    """Return the (row,) block indices, from 0, for the labels in `groups`."""
    if groups is None:
        return np.arange(row_count)
    blocks, _ = pd.factorize(pd.Series(groups), sort=True)
    if len(blocks) != row_count:
        raise InputError(
            f"groups has {len(blocks)} entries for {row_count} rows. Pass one for each row."
        )
    return blocks


def _check_fraction(name: str, value: float) -> None:
    if parse_positive(name, value) > 1:
        raise InputError(f"{name} must be in the interval (0, 1]; got {value}.")


def _group_columns(columns: Iterable[int], keys: Sequence[Hashable]) -> list[Array]:
    """Group `columns` by `keys[column]`. Groups and their members keep the order of `columns`."""
    groups: dict[Hashable, list[int]] = {}
    for column in columns:
        groups.setdefault(keys[column], []).append(column)
    return [np.array(members) for members in groups.values()]
