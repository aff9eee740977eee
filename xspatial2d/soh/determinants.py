"""The power of determinant (PD) of many column sets: in sample, under permutation and held out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.kernels.splits import SortedColumns, sort_columns
from xspatial2d.runtime.parallel import map_in_threads
from xspatial2d.stats.blocks import Split
from xspatial2d.stats.strata import compute_determinant, compute_heldout_determinant

# Scores by their column name in the result tables.
type _Scores = dict[str, float]


@dataclass(frozen=True, kw_only=True)
class ColumnSet:
    """The inputs of one tree, as column indices of the feature matrix."""

    covariates: tuple[int, ...] = ()
    patterns: tuple[int, ...] = ()

    def __or__(self, other: ColumnSet) -> ColumnSet:
        """Return the union, with sorted indices so that equal sets share a cache entry."""
        return ColumnSet(
            covariates=tuple(sorted({*self.covariates, *other.covariates})),
            patterns=tuple(sorted({*self.patterns, *other.patterns})),
        )

    @property
    def columns(self) -> tuple[int, ...]:
        return self.covariates + self.patterns


class DeterminantScorer:
    """Scores column sets, and caches the scores. All trees share one sort of the columns.

    Args:
        feature_matrix: (sample, feature) values, with the covariates in the first columns.
        covariate_count: The number of those columns.
        response: (sample,) values.
        splits: The cross-validation splits for `pd_heldout`.
        permutations: The (sample,) row permutations for `pd_null`.
    """

    def __init__(
        self,
        *,
        feature_matrix: Array,
        covariate_count: int,
        response: Array,
        splits: Sequence[Split],
        permutations: Sequence[Array],
    ) -> None:
        self._features = sort_columns(feature_matrix)
        self._covariate_count = covariate_count
        self._response = response
        self._splits = splits
        self._permutations = permutations
        self._training_scores: dict[ColumnSet, _Scores] = {}
        self._validation_scores: dict[ColumnSet, _Scores] = {}

    def score_sets(self, column_sets: Iterable[ColumnSet], *, validate: bool) -> pd.DataFrame:
        """Return a row for each set: `pd`, `strata` and, if `validate`, `pd_null`, `pd_heldout`."""
        column_sets = list(column_sets)
        self._update_training_scores(column_sets)
        if not validate:
            return pd.DataFrame([self._training_scores[key] for key in column_sets])
        self._update_validation_scores(column_sets)
        return pd.DataFrame(
            [self._training_scores[key] | self._validation_scores[key] for key in column_sets]
        )

    def _update_training_scores(self, column_sets: list[ColumnSet]) -> None:
        uncached = [key for key in dict.fromkeys(column_sets) if key not in self._training_scores]
        scores = map_in_threads(self._compute_training_scores, uncached, "Strata")
        self._training_scores.update(zip(uncached, scores, strict=True))

    def _update_validation_scores(self, column_sets: list[ColumnSet]) -> None:
        uncached = [key for key in dict.fromkeys(column_sets) if key not in self._validation_scores]
        if not uncached:
            return
        permuted_pds = map_in_threads(
            partial(self._compute_permuted_pds, uncached), self._permutations, "Nulls"
        )
        null_pds = np.mean(permuted_pds, axis=0)
        heldout_pds = map_in_threads(self._compute_heldout_pd, uncached, "Held-out blocks")
        for key, null_pd, heldout_pd in zip(uncached, null_pds, heldout_pds, strict=True):
            self._validation_scores[key] = {"pd_null": null_pd, "pd_heldout": heldout_pd}

    def _compute_training_scores(self, column_set: ColumnSet) -> _Scores:
        determinant = compute_determinant(self._features, column_set.columns, self._response)
        return {"pd": determinant.pd, "strata": determinant.n_strata}

    def _compute_heldout_pd(self, column_set: ColumnSet) -> float:
        return compute_heldout_determinant(
            self._features, column_set.columns, self._response, self._splits
        )

    def _compute_permuted_pds(
        self, column_sets: list[ColumnSet], permutation: Array
    ) -> list[float]:
        """Return each set's PD under one `permutation` of the rows.

        If a set has patterns, only they lose their link to the response, and its covariates keep
        theirs. Otherwise its covariates lose it.
        """
        response = self._response[permutation]
        # Permuting the response and the covariates together equals permuting only the patterns.
        permuted_features = self._permute_covariates(permutation)
        pds = []
        for column_set in column_sets:
            features = permuted_features if column_set.patterns else self._features
            pds.append(compute_determinant(features, column_set.columns, response).pd)
        return pds

    def _permute_covariates(self, permutation: Array) -> SortedColumns:
        """Return the features with the covariates' rows permuted, without sorting again."""
        covariates = slice(self._covariate_count)
        ranks = self._features.ranks.copy()
        ranks[covariates] = ranks[covariates, permutation]
        rows = self._features.rows.copy()
        rows[covariates] = np.argsort(permutation)[rows[covariates]]
        return self._features._replace(ranks=ranks, rows=rows)
