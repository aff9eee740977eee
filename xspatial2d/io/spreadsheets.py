"""CSV that is safe to open in a spreadsheet."""

import pandas as pd


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV, escaping text that a spreadsheet would evaluate as a formula.

    >>> format_csv(pd.DataFrame({"=name": ["-text"], "number": [-1]})).split()
    ["'=name,number", "'-text,-1"]
    """
    escaped = flatten_index(table).rename(columns=_escape_formula)
    for index, dtype in enumerate(escaped.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            escaped.isetitem(index, escaped.iloc[:, index].map(_escape_formula))
    return escaped.to_csv(index=False, lineterminator="\r\n")


def flatten_index(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its index as columns. An unnamed `RangeIndex` is dropped."""
    is_default_index = isinstance(table.index, pd.RangeIndex) and table.index.name is None
    return pd.DataFrame(table).reset_index(drop=is_default_index, allow_duplicates=True)


def _escape_formula(value: object) -> object:
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    return f"'{value}" if is_formula else value
