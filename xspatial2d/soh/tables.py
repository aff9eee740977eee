"""The result tables of an SOH analysis, each built from the scores of some column sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import NamedTuple

import pandas as pd

from xspatial2d.soh.determinants import ColumnSet, DeterminantScorer

# The three overall experiments, in the order of `_build_overall_sets`.
_OVERALL_LABELS = ("A1", "A2", "A3")
_OVERALL_NAMES = ("all patterns", "all patterns and covariates", "all covariates")
_OVERALL_KINDS = ("pattern", "both", "covariate")

# For each score, the suffix of its columns in a sweep table.
_SWEEP_SUFFIXES = {"pd": "", "pd_null": "_null", "pd_heldout": "_heldout"}

# PD values that differ by at most this are equal.
_PD_TOLERANCE = 1e-9


class Factor(NamedTuple):
    """A labelled column set, such as the one of name "pH" and kind "pattern"."""

    name: str
    kind: str
    column_set: ColumnSet


@dataclass(frozen=True, kw_only=True)
class Grouping:
    """The factors for single covariates, or for categories of them.

    `patterns[i]` has the outlier patterns of `covariates[i]`.
    """

    covariates: list[Factor]
    patterns: list[Factor]

    @property
    def factors(self) -> list[Factor]:
        return self.covariates + self.patterns


def build_individual_table(
    scorer: DeterminantScorer, groupings: Sequence[Grouping]
) -> pd.DataFrame:
    """Return the scores of each factor alone."""
    tables = []
    for grouping in groupings:
        column_sets = [factor.column_set for factor in grouping.factors]
        scores = scorer.score_sets(column_sets, validate=True)
        tables.append(_build_label_table(grouping.factors).join(scores))
    return pd.concat(tables, ignore_index=True)


def build_interaction_table(
    scorer: DeterminantScorer, groupings: Sequence[Grouping], *, validate: bool
) -> pd.DataFrame:
    """Return the scores and interaction type of pairs of factors, in descending order of PD."""
    tables = [_score_interactions(scorer, grouping, validate=validate) for grouping in groupings]
    return pd.concat(tables).sort_values("pd", ascending=False, kind="stable", ignore_index=True)


def build_gain_table(scorer: DeterminantScorer, groupings: Sequence[Grouping]) -> pd.DataFrame:
    """Return the scores of each covariate or category without and with its patterns."""
    return pd.concat([_score_gains(scorer, grouping) for grouping in groupings], ignore_index=True)


def build_overall_table(scorer: DeterminantScorer, columns: ColumnSet) -> pd.DataFrame:
    """Return the scores of the experiments A1, A2 and A3 on `columns`."""
    scores = scorer.score_sets(_build_overall_sets(columns), validate=True)
    labels = pd.DataFrame({"name": _OVERALL_NAMES, "kind": _OVERALL_KINDS})
    return labels.join(scores).set_axis(list(_OVERALL_LABELS))


def build_sweep_table(
    scorer: DeterminantScorer,
    columns_by_value: Mapping[float, ColumnSet],
    *,
    parameter: str,
    units: str,
    validate: bool,
) -> pd.DataFrame:
    """Return A1, A2 and A3 with a row for each value of `parameter`.

    Args:
        scorer: Scores the column sets.
        columns_by_value: All the columns that are in use at each value.
        parameter: The name of the index.
        units: The unit of the searching ranges, for `attrs["units"]`.
        validate: Also add columns such as `A1_null` and `A1_heldout`.
    """
    column_sets = [
        column_set
        for columns in columns_by_value.values()
        for column_set in _build_overall_sets(columns)
    ]
    scores = scorer.score_sets(column_sets, validate=validate)
    table = pd.DataFrame(index=pd.Index(list(columns_by_value), name=parameter))
    for score_name, suffix in _SWEEP_SUFFIXES.items():
        if score_name in scores:
            names = [label + suffix for label in _OVERALL_LABELS]
            table[names] = scores[score_name].to_numpy().reshape(len(table), len(names))
    table.attrs["units"] = units
    return table


def classify_interaction(joint: float, first: float, second: float) -> str:
    """Return the interaction type from the `joint` PD of two factors and the PD of each alone.

    >>> classify_interaction(0.4, 0.3, 0.2)
    'bivariate enhancement'
    """
    if abs(joint - first - second) <= _PD_TOLERANCE:
        return "independent"
    if joint > first + second:
        return "nonlinear enhancement"
    if joint > max(first, second) + _PD_TOLERANCE:
        return "bivariate enhancement"
    if joint < min(first, second) - _PD_TOLERANCE:
        return "nonlinear weakening"
    return "single weakening"


def _score_interactions(
    scorer: DeterminantScorer, grouping: Grouping, *, validate: bool
) -> pd.DataFrame:
    """Score each pair of patterns, and each covariate with each pattern."""
    pairs = [*combinations(grouping.patterns, 2), *product(grouping.covariates, grouping.patterns)]
    labels = pd.DataFrame(
        [(first.name, first.kind, second.name, second.kind) for first, second in pairs],
        columns=["first", "first_kind", "second", "second_kind"],
    )
    single_sets = [factor.column_set for factor in grouping.factors]
    single_scores = scorer.score_sets(single_sets, validate=False)
    pd_by_set = dict(zip(single_sets, single_scores["pd"], strict=True))

    joint_sets = [first.column_set | second.column_set for first, second in pairs]
    table = labels.join(scorer.score_sets(joint_sets, validate=validate))
    table["type"] = [
        classify_interaction(joint_pd, pd_by_set[first.column_set], pd_by_set[second.column_set])
        for joint_pd, (first, second) in zip(table["pd"], pairs, strict=True)
    ]
    return table


def _score_gains(scorer: DeterminantScorer, grouping: Grouping) -> pd.DataFrame:
    covariate_sets = [covariate.column_set for covariate in grouping.covariates]
    combined_sets = [
        covariate.column_set | pattern.column_set
        for covariate, pattern in zip(grouping.covariates, grouping.patterns, strict=True)
    ]
    baseline = scorer.score_sets(covariate_sets, validate=True)
    combined = scorer.score_sets(combined_sets, validate=True)
    return _build_label_table(grouping.covariates).assign(
        pd_without=baseline["pd"],
        pd_with=combined["pd"],
        gain=combined["pd"] - baseline["pd"],
        pd_null=combined["pd_null"],
        pd_heldout=combined["pd_heldout"],
        pd_null_without=baseline["pd_null"],
        pd_heldout_without=baseline["pd_heldout"],
        # The combined null keeps the covariates intact, so its reference is their unpermuted PD.
        gain_null=combined["pd_null"] - baseline["pd"],
        gain_heldout=combined["pd_heldout"] - baseline["pd_heldout"],
    )


def _build_label_table(factors: Sequence[Factor]) -> pd.DataFrame:
    labels = [(factor.name, factor.kind) for factor in factors]
    return pd.DataFrame(labels, columns=["name", "kind"])


def _build_overall_sets(columns: ColumnSet) -> list[ColumnSet]:
    """Return the sets of A1 (patterns), A2 (patterns and covariates) and A3 (covariates)."""
    covariates = ColumnSet(covariates=columns.covariates)
    patterns = ColumnSet(patterns=columns.patterns)
    return [patterns, covariates | patterns, covariates]
