"""Conversion of a table to LaTeX that needs no package, with all text escaped."""

import re
from collections.abc import Iterable

import pandas as pd
from pandas.api.types import is_numeric_dtype

from xspatial2d.io.spreadsheets import flatten_index
from xspatial2d.reporting.formatting import format_table_cell

_GREEK_LETTERS = {
    "α": "alpha",
    "β": "beta",
    "δ": "delta",
    "η": "eta",
    "θ": "theta",
    "τ": "tau",
    "µ": "mu",
    "μ": "mu",
}
_ESCAPES = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {symbol: f"${symbol}$" for symbol in "<>|"}
    | {letter: f"$\\{name}$" for letter, name in _GREEK_LETTERS.items()}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"²": "$^2$", "³": "$^3$", "°": r"$^\circ$", "√": r"$\surd$", "−": "$-$", "×": r"$\times$"}
    # These would form a ligature, or be parsed as an argument of the preceding line break.
    | {symbol: f"{{{symbol}}}" for symbol in "-[*`'"}
)


def to_latex(table: pd.DataFrame) -> str:
    r"""Format a table as LaTeX, for a paper.

    Args:
        table: Any table. Its index becomes the first columns, and numbers keep four digits.

    Returns:
        A `tabular` environment. Scripts other than Latin need XeLaTeX or LuaLaTeX.

    >>> to_latex(pd.DataFrame({"a_b%1&2": [-0.123456]})).split("\n")[2::2]
    ['a\\_b\\%1\\&2 \\\\', '$-0.1235$ \\\\', '\\end{tabular}']
    """
    table = flatten_index(table)
    alignments = "".join("r" if is_numeric_dtype(dtype) else "l" for dtype in table.dtypes)
    lines = [
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\hline",
        _format_row(table.columns),
        r"\hline",
        *(_format_row(row) for row in table.itertuples(index=False, name=None)),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _format_row(values: Iterable[object]) -> str:
    return " & ".join(map(_format_cell, values)) + r" \\"


def _format_cell(value: object) -> str:
    """Return a float in math mode, and any other value as escaped text on one line."""
    text = format_table_cell(value)
    if text and isinstance(value, float):
        number = re.sub(r"e(-?)0*(\d+)", r" \\times 10^{\1\2}", text)
        return f"${number}$"
    return re.sub(r"[\s\x00-\x1f]+", " ", text).translate(_ESCAPES)
