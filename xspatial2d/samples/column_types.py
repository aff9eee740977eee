"""The type of a table's column, decided from its text as typed and from its role.

Readers convert a column only if no role could need its text (`is_code_column`). Every other
decision is made when the column is used (`infer_column_type`).
"""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Literal

import pandas as pd

from xspatial2d.samples.dates import is_compact_date, is_date

type ColumnType = Literal["numbers", "booleans", "dates", "classes"]
type Role = Literal["response", "predictor", "dimension"]

# What programs and spreadsheets write for a missing value. None of these is ever a class.
MISSING_MARKERS = frozenset(
    {"", "N/A", "n/a", "NaN", "nan", "-NaN", "-nan", "NaT", "<NA>", "NULL", "null", "<Null>"}
    | {"#N/A", "#NA", "#N/A N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
    | {"1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
# Missing among numbers, booleans and dates, but labels among classes.
AMBIGUOUS_MARKERS = frozenset({"NA", "None"})
ALL_MARKERS = MISSING_MARKERS | AMBIGUOUS_MARKERS

# Spreadsheets save booleans in the language of their user interface.
_TRUE_WORDS = ("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
_FALSE_WORDS = ("false", "falsch", "faux", "falso", "onwaar")
_BOOLEANS = dict.fromkeys(_TRUE_WORDS, True) | dict.fromkeys(_FALSE_WORDS, False)

_NUMBER = r"[+\-−–]?(?=[.,]?\d)(\d+|\d{1,3}([.,'’ ]\d{2,3})*[.,'’ ]\d{3})?([.,]\d*)?(e[+-]?\d+)?"
_UNIT = r"[%‰°]|°[cf]|pp[mbt]|[kcmµμu]?m|[kmµμun]?g|ft|in|ha|[^\W\d]{1,4} ?/ ?\w{1,4}"
_QUANTITY = re.compile(rf"(~|≈|ca?\.|[$€£])? ?{_NUMBER} ?({_UNIT}|[$€£*?]|± ?{_NUMBER})?", re.I)
_NUMBER_WITH_SUFFIX = re.compile(rf"{_NUMBER} (?P<suffix>\D.*)", re.I)
_INTERVAL = re.compile(rf"{_NUMBER} ?({_UNIT})? ?([-–—]|to) ?<?{_NUMBER} ?\D*", re.I)
_LIMIT = r"[lm]?dl|m?rl|lo[dqr]|[dq]l|pql"
_CENSORED = re.compile(
    rf"([<>]=?|[≤≥]|less than|below|nd ?[<(]?) ?({_NUMBER}|{_LIMIT})\)? ?({_UNIT})?"
    rf"|{_NUMBER} ?\(?(uj?|nd|<)\)?"
    rf"|n[./]? ?[dn]\.?|b\.?d\.?(l\.?)?|b?({_LIMIT})|blq|<|tr\.?|traces?"
    r"|(non|not|un)[ -]?detect(s|ed|able)?|below (the )?(detection|limit).*",
    re.I,
)
_IDENTIFIER_NAME = re.compile(r"(.*[a-z])(ID|Id|Code)|(?i:(.*[\W_])?(id|code))")
_MIN_PADDED_CODE_WIDTH = 4
MAX_CLASSES = 200


def normalise_text(text: str) -> str:
    """Return `text` in Unicode NFC, with single plain spaces and no zero-width characters."""
    visible = re.sub("[\u200b\u2060\ufeff\u00ad]", "", text)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def is_censored(text: str) -> bool:
    """Return whether `text` reports a value beyond a detection limit.

    >>> [is_censored(text) for text in ("<5", "n.d.", "BDL", "0.5U", "5", "sand")]
    [True, True, True, True, False, False]
    """
    return _CENSORED.fullmatch(normalise_text(text)) is not None


def is_quantity(text: str) -> bool:
    """Return whether `text` is a number in any notation, with or without a unit."""
    return _QUANTITY.fullmatch(normalise_text(text)) is not None


def is_interval(text: str) -> bool:
    """Return whether `text` is a range of numbers, such as "0 - 5 cm"."""
    return _INTERVAL.fullmatch(text) is not None


def parse_booleans(texts: Iterable[str]) -> dict[str, bool] | None:
    """Map each text to its boolean, or return None unless all of them are booleans."""
    words = {text: text.casefold() for text in texts if text not in ALL_MARKERS}
    if not any(word in _BOOLEANS for word in words.values()):
        return None
    booleans = _BOOLEANS | {"1": True, "0": False}
    if not all(word in booleans for word in words.values()):
        return None
    return {text: booleans[word] for text, word in words.items()}


def is_continuous(values: pd.Series, name: str) -> bool:
    """Return whether `values` are too many different fractions to be labels in any role."""
    if not pd.api.types.is_float_dtype(values) or _IDENTIFIER_NAME.fullmatch(name.strip()):
        return False
    # The first rows usually decide, which avoids hashing the full column.
    parts = values.head(5 * MAX_CLASSES), values
    return any((part % 1 > 0).any() and part.nunique() > MAX_CLASSES for part in parts)


def is_code_column(cells: pd.Series) -> bool:
    """Return whether the numeric text in `cells` holds codes that conversion would change."""
    if _IDENTIFIER_NAME.fullmatch(str(cells.name)):
        return bool(cells.str.fullmatch(r"0\d.*|\d{16,}|\d+\.\d*[1-9]0+|\d+[eE]\d+").any())
    return bool(cells.str.isdigit().all() and cells.str.fullmatch(r"0\d+|\d{16,}").any())


def infer_column_type(column: pd.Series, role: Role) -> ColumnType:
    """Return the type of `column`.

    Measurements that are mixed with other text are "numbers" in any proportion, so that parsing
    them raises an error that names the text.

    >>> infer_column_type(pd.Series(["n.d.", "n.d.", "n.d.", "2.5"]), "response")
    'numbers'
    >>> infer_column_type(pd.Series(["0 - 5", "5 - 15", ">15"]), "predictor")
    'classes'
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "classes"
    if pd.api.types.is_bool_dtype(column):
        return "booleans"
    if pd.api.types.is_datetime64_any_dtype(column):
        return "dates"
    values = column.dropna().unique()
    if pd.api.types.is_numeric_dtype(column):
        are_dates = role != "response" and len(values) > 0 and all(map(is_compact_date, values))
        return "dates" if are_dates else "numbers"
    return _infer_text_type(
        {normalise_text(str(value)) for value in values} - MISSING_MARKERS, role
    )


def _infer_text_type(distinct_texts: set[str], role: Role) -> ColumnType:
    texts = distinct_texts - AMBIGUOUS_MARKERS
    if not texts:
        return "classes" if "None" in distinct_texts else "numbers"
    if parse_booleans(texts):
        return "booleans"
    if role != "response" and all(map(is_compact_date, texts)):
        return "dates"
    if all(map(str.isdecimal, texts)):
        is_padded = any(text[0] == "0" and len(text) >= _MIN_PADDED_CODE_WIDTH for text in texts)
        return "classes" if is_padded else "numbers"
    date_count = sum(map(is_date, texts))
    if role == "dimension":
        # A raster's labels have no typing errors: labels such as "5 cm" are names.
        if date_count == len(texts):
            return "dates"
        return (
            "numbers" if pd.to_numeric(pd.Series([*texts]), "coerce").notna().all() else "classes"
        )
    has_intervals = any(map(is_interval, texts))
    if 2 * date_count >= len(texts) and not has_intervals:
        return "dates"
    return "numbers" if _are_measurements(texts, has_intervals=has_intervals) else "classes"


def _are_measurements(texts: Collection[str], *, has_intervals: bool) -> bool:
    quantities = {text for text in texts if is_quantity(text)}
    # Among intervals such as "5-15", ">15" is the last interval.
    censored = set() if has_intervals else {text for text in texts if is_censored(text)}
    if len(censored) == len(texts) or (quantities and censored):
        return True
    if any(re.search(r"\d[.,]\d", text) for text in quantities) and not has_intervals:
        return True
    limits = {text for text in censored if re.search(r"\d", text)}
    if 2 * len(quantities | limits) >= len(texts):
        return True
    # "3 worms" and "5 worms" share a unit, unlike "1 Forest" and "2 Grass".
    matches = [_NUMBER_WITH_SUFFIX.fullmatch(text) for text in texts if text not in censored]
    suffixes = {match and match["suffix"].removesuffix("s") for match in matches}
    return not has_intervals and len(texts) > 1 and len(suffixes) == 1 and None not in suffixes


def convert_to_text(column: pd.Series) -> pd.Series:
    """Return `column` as stripped text, with NA for the markers that are never a label."""
    cells = column.astype("string").str.strip()
    return cells.mask(cells.isin(MISSING_MARKERS))


def drop_markers(cells: pd.Series) -> pd.Series:
    """Return the text `cells` with NA for the markers that are missing outside class columns."""
    return cells.mask(cells.isin(AMBIGUOUS_MARKERS))
