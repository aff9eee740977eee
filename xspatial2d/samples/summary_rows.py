"""Detecting a spreadsheet's rows of totals or means.

A row of means has coordinates among those of the samples, so it would be read as a sample.
"""

import re

import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError
from xspatial2d.samples.columns import normalise_header

_SUMMARY_LABEL = re.compile(
    r"(grand|sub)?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?"
)
# Only this many rows at the end of a table are checked.
_FOOTER_ROW_COUNT = 10


def reject_summary_rows(table: pd.DataFrame, has_coordinates: Array) -> None:
    """Raise `InputError` if a row with coordinates has both the label and values of a summary."""
    rows = np.flatnonzero(has_coordinates)
    labels = _find_summary_labels(table, rows[-_FOOTER_ROW_COUNT:])
    for row, label in labels.items():
        values = table.select_dtypes("number").astype(np.float64)
        preceding_rows = rows[rows < row]
        # A formula may or may not include the other summary rows above it.
        unlabelled_rows = preceding_rows[~np.isin(preceding_rows, list(labels))]
        if any(
            _is_summary(values.iloc[row], values.iloc[source_rows])
            for source_rows in (unlabelled_rows, preceding_rows)
        ):
            raise InputError(
                f"Row {table.index[row]} is labelled {label!r}, and summarises the rows above it. "
                "Delete such rows."
            )


def _find_summary_labels(table: pd.DataFrame, rows: Array) -> dict[int, object]:
    """Map each of `rows` that has a label such as "Total", in a column or the index, to it."""
    columns = [table.index.to_series(), *(column for _, column in table.items())]
    return {
        row: label
        for column in columns
        if not pd.api.types.is_numeric_dtype(column)
        for row, label in zip(rows, column.iloc[rows], strict=True)
        if _SUMMARY_LABEL.fullmatch(normalise_header(label))
    }


def _is_summary(row: pd.Series, source: pd.DataFrame) -> bool:
    """Return whether at least half of `row` is one statistic of `source`, to its precision."""
    if len(source) < 2:
        return False
    decimal_counts = [len(np.format_float_positional(value).partition(".")[2]) for value in row]
    tolerances = np.maximum(0.5 * 10.0 ** -np.array(decimal_counts), 1e-9 * row.abs())
    statistics = source.agg(["mean", "median", "sum", "min", "max"])
    is_informative = (source.nunique() > 1) & row.notna()
    is_match = (statistics - row).abs() <= tolerances
    match_counts = is_match.loc[:, is_informative.to_numpy()].sum(axis=1)
    return bool(match_counts.max() >= max(2, is_informative.sum() / 2))
