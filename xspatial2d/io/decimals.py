"""Numbers as spreadsheets write them: with either decimal separator, and thousands separators."""

from collections.abc import Collection, Hashable, Mapping
from datetime import date

import numpy as np
import pandas as pd

from xspatial2d.errors import InputError, Option
from xspatial2d.samples.column_types import (
    MAX_CLASSES,
    convert_to_text,
    drop_markers,
    is_code_column,
    parse_booleans,
)
from xspatial2d.samples.labels import TYPED_TEXT

# The characters that can separate thousands, for each decimal separator.
_SPACES_AND_APOSTROPHES = " \u00a0\u2009\u202f'’"
_THOUSANDS_SEPARATORS = {".": f",{_SPACES_AND_APOSTROPHES}", ",": f".{_SPACES_AND_APOSTROPHES}"}


def _build_number_pattern(decimal: str) -> str:
    """Return a regular expression for a number whose decimal separator is `decimal`."""
    integer = rf"\d+|[1-9]\d{{0,2}}(?:[{_THOUSANDS_SEPARATORS[decimal]}]\d{{3}})+"
    finite = rf"(?:(?:{integer})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    return rf"[+-]?(?:{finite}|(?i:inf|infinity))"


class _TextColumn:
    """A column of text that may contain numbers.

    Attributes:
        column: The column as it was read. A workbook's may also have numbers and dates.
        typed_text: The stripped text of every cell.
        is_stored_number: A mask of a workbook's numeric cells, which have no separator to infer.
        cells: `typed_text`, without those cells and the markers of missing values.
        valid_separators: The decimal separators with which all `cells` are numbers.
        present_separators: Those of "." and "," that occur in `cells`.
    """

    def __init__(self, column: pd.Series) -> None:
        self.column = column
        self.typed_text = convert_to_text(column)
        self.is_stored_number = np.zeros(len(column), bool)
        if column.dtype == object:
            self.is_stored_number = column.map(type).isin([int, float]).to_numpy()
        self.cells = drop_markers(self.typed_text).mask(self.is_stored_number).str.replace("−", "-")
        # The first rows reject a column of labels without a scan of all its cells.
        parts = self.cells.head(), self.cells
        self.valid_separators = [
            separator
            for separator in _THOUSANDS_SEPARATORS
            if all(part.str.fullmatch(_build_number_pattern(separator)).all() for part in parts)
        ]
        self.present_separators = [
            separator
            for separator in _THOUSANDS_SEPARATORS
            if self.cells.str.contains(separator, regex=False).any()
        ]

    def convert_cells(self, decimal: str, *, is_coordinate: bool) -> pd.Series:
        """Return numbers or booleans if all cells convert, and otherwise the text as typed."""
        is_empty = self.cells.isna().all() and not self.is_stored_number.any()
        has_labels = self.typed_text.eq("None").any() if is_empty else is_code_column(self.cells)
        if decimal in self.valid_separators and (is_coordinate or not has_labels):
            return self._convert_to_numbers(decimal)
        booleans = parse_booleans(self.typed_text.dropna().unique())
        if booleans:
            values = self.typed_text.map(booleans).astype("boolean")
            return values if values.hasnans else values.astype(bool)
        texts = self.typed_text.astype("str")
        if self.column.dtype == object:
            is_date = self.column.map(lambda cell: isinstance(cell, date)) & self.typed_text.notna()
            if is_date.any():
                return self.column.where(is_date, texts).infer_objects()
        return texts

    def has_significant_zeros(self, values: pd.Series) -> bool:
        """Return whether `values` could be class codes, such as 1.10, that lost a final zero."""
        return bool(
            pd.api.types.is_float_dtype(values)
            and self.cells.str.fullmatch(r"\d+\.\d*[1-9]0+").any()
            and values.nunique() <= MAX_CLASSES
        )

    def _convert_to_numbers(self, decimal: str) -> pd.Series:
        texts = self.cells.str.replace(f"[{_THOUSANDS_SEPARATORS[decimal]}+]", "", regex=True)
        texts = texts.str.replace(",", ".").mask(self.is_stored_number, self.typed_text)
        if texts.notna().all() and texts.str.fullmatch(r"-?\d{1,18}").all():
            return texts.astype("int64[pyarrow]").astype(np.int64)
        values = texts.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
        return pd.Series(values, texts.index)


def parse_numbers(
    table: pd.DataFrame,
    *,
    decimal: str | None,
    delimiter: str | None,
    coordinate_names: Collection[Hashable],
    in_degrees: bool,
) -> pd.DataFrame:
    """Convert the text columns of `table` that contain numbers, and drop its empty rows.

    Args:
        table: The cells as they were read.
        decimal: The decimal separator of ambiguous columns, or None to infer it.
        delimiter: The file's field delimiter, or None for a workbook.
        coordinate_names: The names of the coordinate columns.
        in_degrees: Whether those are longitude and latitude.
    """
    text_columns = {
        index: _TextColumn(table.iloc[:, index])
        for index, dtype in enumerate(table.dtypes)
        if pd.api.types.is_string_dtype(dtype)
    }
    coordinate_indices = [
        index for index, name in enumerate(table.columns) if name in coordinate_names
    ]
    separators = _find_unambiguous_separators(
        table, text_columns, coordinate_indices, in_degrees=in_degrees
    )
    # Only the coordinates are certain to be numbers, so only they show the file's convention.
    coordinate_separators = {
        separators[index] for index in coordinate_indices if index in separators
    }

    table = table.copy()
    typed_text = {}
    for index, column in text_columns.items():
        separator = separators.get(index, decimal)
        if separator is None:
            separator = _infer_separator(
                column,
                coordinate_separators,
                delimiter,
                has_comma_column="," in separators.values(),
            )
        is_coordinate = index in coordinate_indices
        values = column.convert_cells(separator, is_coordinate=is_coordinate)
        table.isetitem(index, values)
        if separator == "." and not is_coordinate and column.has_significant_zeros(values):
            typed_text[table.columns[index]] = column.typed_text
    table = table.dropna(how="all")
    if typed_text:
        # One string for a column, because pandas deep-copies `attrs` in every operation.
        table.attrs[TYPED_TEXT] = {
            name: "\n".join(cells[table.index].fillna("")) for name, cells in typed_text.items()
        }
    return table


def _find_unambiguous_separators(
    table: pd.DataFrame,
    text_columns: Mapping[int, _TextColumn],
    coordinate_indices: Collection[int],
    *,
    in_degrees: bool,
) -> dict[int, str]:
    """Return the decimal separator by column index, for the columns whose values determine it."""
    separators = {
        index: column.valid_separators[0]
        for index, column in text_columns.items()
        if len(column.valid_separators) == 1
    }
    for index in coordinate_indices:
        column = text_columns.get(index)
        if table.dtypes.iloc[index].kind == "f" and (table.iloc[:, index] % 1 > 0).any():
            separators[index] = "."
        elif in_degrees and column is not None and len(column.present_separators) == 1:
            # Degrees are below 1000, so they have no thousands separator.
            separators[index] = column.present_separators[0]
    return separators


def _infer_separator(
    column: _TextColumn,
    coordinate_separators: set[str],
    delimiter: str | None,
    *,
    has_comma_column: bool,
) -> str:
    """Return the decimal separator of values such as 1.234 or 1,234, which are valid with either.

    `has_comma_column` is whether another column is valid only with a decimal comma.
    """
    if not column.valid_separators or not column.present_separators:
        return "."  # The choice has no effect.
    if column.present_separators == ["."]:
        may_use_commas = has_comma_column and delimiter != ","
        if coordinate_separators == {"."} or (not coordinate_separators and not may_use_commas):
            return "."
    elif coordinate_separators == {","} or (not coordinate_separators and delimiter == ";"):
        return ","
    elif coordinate_separators == {"."} and delimiter == "," and not has_comma_column:
        return "."
    example = column.cells[column.cells.str.contains("[.,]").fillna(value=False)].iloc[0]
    raise InputError(
        t"In column {column.cells.name!r}, {example!r} could have a decimal separator or a "
        t"thousands separator. Pass {Option('decimal', ',')} or {Option('decimal', '.')}."
    )
