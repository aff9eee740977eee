"""Parsing a column of a user's table as numbers, dates or class labels."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from xspatial2d.arguments import check_known_names
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Message, Option, format_list
from xspatial2d.raster.nodata import find_sentinel_values
from xspatial2d.samples.column_types import (
    ALL_MARKERS,
    MAX_CLASSES,
    convert_to_text,
    drop_markers,
    infer_column_type,
    is_censored,
    is_quantity,
    parse_booleans,
)
from xspatial2d.samples.dates import DateFields, count_days, parse_dates
from xspatial2d.samples.labels import TYPED_TEXT, Label, match_labels, merge_spellings, parse_labels


def normalise_header(name: Hashable) -> str:
    """Return `name` in lower case, without punctuation or a bracketed unit."""
    return re.sub(r"[(\[].*|[\W_]", "", str(name).lower())


def get_column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return the column of `table` called `name`, which must be unique."""
    check_known_names("column", [name], table.columns)
    column = table[name]
    if column.ndim > 1:
        raise InputError(f"The table has {column.shape[1]} columns named {name!r}. Rename them.")
    return column


def parse_numeric_column(
    table: pd.DataFrame, name: Hashable, *, hint: Message | None = None
) -> Array:
    """Return column `name` in float64, with NaN for missing and infinite values.

    Any other text raises `InputError`. `hint` replaces the fix that its message suggests.
    """
    cells = get_column(table, name)
    if not pd.api.types.is_numeric_dtype(cells):
        cells = drop_markers(convert_to_text(cells)).str.replace("−", "-")
        booleans = parse_booleans(cells.dropna().unique())
        if booleans:
            cells = cells.map(booleans).astype("boolean")
    values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    is_invalid = np.isnan(values) & cells.notna().to_numpy()
    if is_invalid.any():
        # Numbers with a decimal comma stay text only because of the other invalid cells.
        is_cause = is_invalid & ~cells.str.fullmatch(r"[+-]?[\d.]*,[\d.]+", na=False).to_numpy(bool)
        invalid = cells[is_cause if is_cause.any() else is_invalid]
        examples = [f"{cell!r} in row {row}" for row, cell in invalid.items()]
        if hint is None:
            hint = _suggest_text_fix(invalid.unique(), has_numbers=len(invalid) < cells.count())
        raise InputError(
            t"Column {name!r} must hold numbers, but has "
            t"{format_list(examples, 8, quoted=False)}. {hint}."
        )
    return np.where(np.isinf(values), np.nan, values)


def _suggest_text_fix(texts: Sequence[str], *, has_numbers: bool) -> Message:
    """Return the fix for the invalid `texts` of a numeric column, without a full stop."""
    censored = [text for text in texts if is_censored(text)]
    if censored:
        example = ""
        limit = re.fullmatch(r"<\s*(\d*[.,]?\d+)", censored[0])
        if limit:
            example = f" (for {limit[0]}, perhaps {float(limit[1].replace(',', '.')) / 2:g})"
        return (
            f"Values such as {censored[0]!r} are censored at a detection limit. Replace each with "
            f"a number, such as half of a lower limit{example}, and keep every such sample: "
            "the map is biased without them"
        )
    if all(map(is_quantity, texts)):
        return "Write each as a plain number with a decimal point, in one unit and without its name"
    if not has_numbers and not any(re.match(r"[+-]?\d", text) for text in texts):
        return "Those are names, and not measurements: choose a column of numbers"
    return (
        t"Replace each with a plain number, or with NA if nothing was measured. If the column "
        t"holds classes, pass {Option('kind', 'classes')} for a response, or start each label "
        t"with a letter"
    )


def read_dates(column: pd.Series, *, any_calendar: bool = False) -> list[DateFields | None]:
    """Return the date in each row of `column`, or None where it is missing."""
    is_marker = column.astype("string").str.strip().isin(ALL_MARKERS)
    return parse_dates(column.astype(object).mask(is_marker), any_calendar=any_calendar)


def read_labels(
    table: pd.DataFrame, name: Hashable, known_labels: Sequence[Hashable] | None = None
) -> pd.Series:
    """Return the label in each row of column `name`, or None where it is missing.

    A label that matches one of `known_labels` takes its spelling.
    """
    keep_text = any(isinstance(label, str) for label in known_labels or ())
    labels = parse_labels(_restore_typed_text(table, name), keep_text=keep_text)
    _reject_sentinel_labels(labels, known_labels or ())
    if known_labels is None:
        return merge_spellings(labels)
    return match_labels(labels, known_labels)


def _restore_typed_text(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return a column as its file spelled it, if reading it as numbers turned 1.10 into 1.1."""
    column = get_column(table, name)
    typed_text = table.attrs.get(TYPED_TEXT, {}).get(name)
    if typed_text is None or not pd.api.types.is_float_dtype(column):
        return column
    texts = pd.Series(typed_text.split("\n"), name=name)
    values = pd.to_numeric(texts, errors="coerce")
    spellings_by_value = texts[values.isin(column.dropna())].groupby(values).unique()
    collisions = [spellings for spellings in spellings_by_value if len(spellings) > 1]
    if not collisions:
        text_by_value = {value: spellings[0] for value, spellings in spellings_by_value.items()}
        return column.map(lambda value: text_by_value.get(value, value))
    is_index_unchanged = (values.reindex(column.index).eq(column) | column.isna()).all()
    if is_index_unchanged:
        return texts.reindex(column.index).mask(column.isna())
    raise InputError(
        f"Column {name!r} had the codes {format_list(collisions[0])} in its file, which are equal "
        "as numbers, and its rows have changed since. Keep the index that read_samples(...) "
        f"returned, or read the file with pandas.read_csv(..., dtype={{{name!r}: str}})."
    )


def _reject_sentinel_labels(labels: pd.Series, known_labels: Sequence[Hashable]) -> None:
    """Raise `InputError` for a label such as -9999, unless it is one of `known_labels`."""
    numbers = pd.to_numeric(labels.astype("string"), errors="coerce")
    values = numbers.to_numpy(float, na_value=np.nan)
    known_numbers = pd.to_numeric(pd.Series(known_labels, dtype="string"), errors="coerce")
    known_values = known_numbers.dropna().tolist()
    # Zero represents the text labels, so that -9999 is an outlier even if it is the only number.
    candidates = find_sentinel_values(np.array([0.0, *np.unique(values), *known_values]))
    sentinels = [value for value in candidates if value not in known_values]
    if sentinels:
        sentinel_list = format_list((f"{value:.10g}" for value in sentinels), quoted=False)
        rows = labels.index[np.isin(values, sentinels)]
        raise InputError(
            f"Column {labels.name!r} has {sentinel_list} in rows {format_list(rows)}, like a code "
            "for a missing value. Leave those cells blank or, if it is a class, give it another "
            "code."
        )


def find_classes(table: pd.DataFrame, name: Hashable, *, min_count: int = 2) -> tuple[Label, ...]:
    """Return the labels in column `name`, sorted or in the order of its categorical dtype."""
    labels = read_labels(table, name).dropna()
    classes = sorted(set(labels))
    if isinstance(table[name].dtype, pd.CategoricalDtype) and classes != [0, 1]:
        declared = match_labels(parse_labels(table[name].cat.categories.to_series()), classes)
        classes = [label for label in dict.fromkeys([*declared, *classes]) if label in classes]
    if len(classes) > min(max(len(labels) / 2, 2), MAX_CLASSES):
        raise InputError(
            f"Column {name!r} has {len(classes)} different values in {len(labels)} rows, such as "
            f"{format_list(classes[:3])}, like identifiers. Choose a column of measurements, or of "
            f"at most {MAX_CLASSES} classes with several samples each."
        )
    if len(classes) < min_count:
        raise InputError(f"Column {name!r} has fewer than two classes. Check the column name.")
    return tuple(classes)


def build_predictor_matrix(table: pd.DataFrame) -> pd.DataFrame:
    """Return numbers as float64, dates as days, and an indicator for each class."""
    if all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
        values = table.to_numpy(np.float64, na_value=np.nan)
        return pd.DataFrame(np.where(np.isinf(values), np.nan, values), table.index, table.columns)
    parts = []
    for name, column in table.items():
        column_type = infer_column_type(column, "predictor")
        if column_type == "classes":
            is_declared = isinstance(column.dtype, pd.CategoricalDtype)
            labels = column if is_declared else read_labels(table, name)
            indicators = pd.get_dummies(labels, prefix=name, prefix_sep="=", dtype=np.float64)
            parts.append(indicators.mul(np.where(labels.isna(), np.nan, 1), axis=0))
        elif column_type == "dates":
            parts.append(pd.DataFrame({name: count_days(read_dates(column))}, table.index))
        else:
            parts.append(pd.DataFrame({name: parse_numeric_column(table, name)}, table.index))
    return pd.concat(parts, axis=1)
