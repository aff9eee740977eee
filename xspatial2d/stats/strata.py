"""The q statistic (power of determinant) over strata that are the leaves of a regression tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, format_list
from xspatial2d.kernels.pruning import MIN_SPLIT, assign_strata
from xspatial2d.kernels.splits import SortedColumns, sort_columns
from xspatial2d.samples.columns import build_predictor_matrix, parse_numeric_column
from xspatial2d.stats.blocks import Split
from xspatial2d.stats.metrics import check_variation, compute_r_squared


@dataclass(frozen=True, kw_only=True)
class Determinant:
    """The result of stratifying samples with a regression tree.

    Attributes:
        pd: The power of determinant: the fraction of the response's variance between strata.
        strata: (sample,) stratum labels, from 0 to `n_strata - 1`.
        n_strata: The number of strata.
    """

    pd: float
    strata: Array = field(repr=False)
    n_strata: int


def power_of_determinant(columns: pd.DataFrame | ArrayLike, response: ArrayLike) -> Determinant:
    """Compute the response's q statistic over the leaves of a regression tree on `columns`.

    The tree equals R's `rpart` with default settings. It is scored on its training samples, so the
    result is optimistic: `ds.s2d.soh` also reports a null value and a held-out value.

    Args:
        columns: A table, array or single column, with a row for each sample.
        response: One number for each sample, in the same order.

    Returns:
        The power of determinant `pd`, and each sample's stratum label in `strata`.

    >>> power_of_determinant(np.arange(40), [0] * 20 + [1] * 20)
    Determinant(pd=1.0, n_strata=2)
    """
    feature_matrix = build_predictor_matrix(pd.DataFrame(columns)).to_numpy()
    observed = parse_numeric_column(pd.DataFrame({"response": np.ravel(response)}), "response")
    row_count, column_count = feature_matrix.shape
    if len(observed) != row_count:
        raise InputError(
            f"columns has {row_count} rows, but response has {len(observed)} values. Pass one "
            "value for each row."
        )
    is_missing = np.isnan(feature_matrix).any(axis=1) | np.isnan(observed)
    if is_missing.any():
        raise InputError(
            f"Rows {format_list(np.flatnonzero(is_missing))} have missing values. Drop them first."
        )
    check_splittable(observed)
    return compute_determinant(sort_columns(feature_matrix), range(column_count), observed)


def check_splittable(response: Array) -> None:
    """Raise `InputError` if `response` is too short for a tree to split, or is constant."""
    if len(response) < MIN_SPLIT:
        raise InputError(
            f"{len(response)} usable samples are too few to stratify: the tree needs at least "
            f"{MIN_SPLIT} for a split. Add samples."
        )
    check_variation(response)


def compute_determinant(
    features: SortedColumns, columns: Sequence[int], response: Array
) -> Determinant:
    """Fit a tree of (sample,) `response` on the `columns` of `features`, and score it in sample."""
    leaves = _assign_leaves(features, columns, response, np.arange(len(response)))
    # Leaf indices have gaps, so renumber them consecutively.
    stratum_by_leaf = np.cumsum(np.bincount(leaves) > 0) - 1
    strata = stratum_by_leaf[leaves]
    return Determinant(
        pd=compute_q_statistic(response, strata), strata=strata, n_strata=int(strata.max()) + 1
    )


def compute_q_statistic(values: Array, strata: Array) -> float:
    """Return 1 − SSW/SST for (sample,) arrays. Constant `values` or a single stratum give 0."""
    if np.ptp(values) == 0 or np.ptp(strata) == 0:
        return 0.0
    return compute_r_squared(values, _compute_stratum_means(values, strata)[strata])


def compute_heldout_determinant(
    features: SortedColumns, columns: Sequence[int], response: Array, splits: Sequence[Split]
) -> float:
    """Return the pooled out-of-fold R² of a tree on the `columns` of `features`."""
    predicted = np.empty(len(response))
    for train, test in splits:
        leaves = _assign_leaves(features, columns, response, train)
        leaf_means = _compute_stratum_means(response[train], leaves[train])
        predicted[test] = leaf_means[leaves[test]]
    return compute_r_squared(response, predicted)


def _assign_leaves(
    features: SortedColumns, columns: Sequence[int], response: Array, training_rows: Array
) -> Array:
    """Fit a tree to `training_rows`, and return the (sample,) leaf index of every sample."""
    # Fixed dtypes and a writable copy of the response avoid recompiling the kernel.
    return assign_strata(
        features, np.array(columns, np.int64), np.array(response), training_rows.astype(np.int32)
    )


def _compute_stratum_means(values: Array, strata: Array) -> Array:
    """Return the mean of `values` for each label up to the largest; 0 for an unused label."""
    return np.bincount(strata, values) / np.maximum(np.bincount(strata), 1)
