"""Delimited text. pandas parses it; this module detects its layout and rejects misaligned rows."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING

import pandas as pd

from xspatial2d.errors import InputError
from xspatial2d.io.headers import MAX_HEADER_ROWS, TableReadOptions, apply_header, find_header_row
from xspatial2d.samples.column_types import ALL_MARKERS, infer_column_type, is_continuous
from xspatial2d.samples.coordinates import find_coordinate_columns

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t| "
_NUMBER = re.compile(r"\s*[+\-−]?[\d.,]*\d[\d.,]*(e[+-]?\d+)?\s*", re.IGNORECASE)
# NumPy and GMT write the header as a comment.
_COMMENT_PREFIX = re.compile(r"^#+ +(?=[^,;|])")

type Row = list[str]


@dataclass(frozen=True, kw_only=True)
class _Layout:
    """The structure of a file, as detected from its first `MAX_HEADER_ROWS` lines.

    Attributes:
        delimiter: The field delimiter.
        header_index: The index of the header's line.
        header: The column names, without trailing blanks. A column of row names has the name "".
        raw_header_width: The number of fields in the header's line, with trailing blanks.
        max_width: The number of fields in `header` or in the widest row, whichever is greater.
    """

    delimiter: str
    header_index: int
    header: Row
    raw_header_width: int
    max_width: int

    @property
    def column_names(self) -> Row:
        """`header`, padded with "" to `max_width`."""
        return self.header + [""] * (self.max_width - len(self.header))


def read_delimited(source_name: str, text: str, options: TableReadOptions) -> pd.DataFrame:
    """Parse `text` as a table. `source_name` names its file in error messages."""
    if not text.strip():
        raise InputError(f"{source_name} is empty.")
    lines = text.split("\n", MAX_HEADER_ROWS)
    layout = _detect_layout(lines[:MAX_HEADER_ROWS], options)
    body = "\n".join(lines[layout.header_index + 1 :])
    if layout.delimiter == " ":
        body = re.sub(" +$", "", body, flags=re.MULTILINE)

    # R quotes all text, so its unquoted NA is never a label.
    header_line = lines[layout.header_index]
    is_from_r = header_line.startswith('"') and header_line.rstrip().endswith('"')
    na_values = ["", "NA"] if is_from_r and '"NA"' not in body else [""]
    try:
        table = _parse_body(body, layout, options.decimal, na_values)
        # Counting delimiters validates most files without a second parse.
        expected_count = (len(layout.header) - 1) * len(table)
        has_wide_rows = layout.max_width > len(layout.header)
        if has_wide_rows or '"' in body or body.count(layout.delimiter) != expected_count:
            _check_row_widths(body, layout, table)
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(
            f"A row of {source_name} does not match its header ({str(error).strip()}). Give each "
            "column one name and each row one value for it, and put a pair of quotes around any "
            "value that contains the delimiter, such as a decimal comma."
        ) from error
    return apply_header(table, layout.column_names, options, layout.delimiter)


def _parse_body(
    body: str, layout: _Layout, decimal: str | None, text_na_values: list[str]
) -> pd.DataFrame:
    """Return the rows of `body`, with continuous columns as floats and all others as text."""
    read_csv = partial(
        pd.read_csv,
        sep=layout.delimiter,
        names=range(layout.max_width),
        index_col=False,
        skipinitialspace=True,
        keep_default_na=False,
        low_memory=False,
    )
    content = body.encode()
    # Converting text later is several times slower, so pandas converts where that is lossless.
    table = read_csv(BytesIO(content), na_values=ALL_MARKERS)
    names = layout.column_names
    text_columns = [index for index in table if not is_continuous(table[index], names[index])]
    # pandas reads 1.234 as a fraction, which is ambiguous if the file has commas between digits.
    non_numeric = table.select_dtypes(exclude="number").astype("string")
    if decimal == "," or any(
        cells.str.contains(r"\d,\d").any() for _, cells in non_numeric.items()
    ):
        text_columns = list(table)
    # A string column in which no marker became NA is already as typed.
    converted_columns = [
        index for index in text_columns if table[index].dtype != "str" or table[index].hasnans
    ]
    if converted_columns:
        # With `usecols`, pandas requires a first row of the full width.
        first_row = layout.delimiter.join(["_"] * layout.max_width) + "\n"
        table[converted_columns] = read_csv(
            BytesIO(first_row.encode() + content),
            header=0,
            usecols=converted_columns,
            dtype=str,
            na_values=text_na_values,
        )
    return table


def _create_reader(lines: Iterable[str], delimiter: str) -> Reader:
    terminated_lines = (f"{line.strip(' ')}\n" for line in lines)
    return csv.reader(terminated_lines, delimiter=delimiter, skipinitialspace=True)


def _detect_layout(lines: list[str], options: TableReadOptions) -> _Layout:
    delimiter, header_index, rows = _detect_delimiter(lines, options)
    raw_header = rows[header_index] or [""]
    header = raw_header
    while len(header) > 1 and not header[-1].strip():
        header = header[:-1]
    data_rows = [row for row in rows[header_index + 1 :] if _is_data_row(row)]
    if _has_row_names(header, data_rows, lines[header_index:], options):
        header = ["", *header]
    return _Layout(
        delimiter=delimiter,
        header_index=header_index,
        header=header,
        raw_header_width=len(raw_header),
        max_width=max(len(header), *map(len, rows[header_index:])),
    )


def _detect_delimiter(lines: list[str], options: TableReadOptions) -> tuple[str, int, list[Row]]:
    """Return the delimiter, the index of the header's line, and the fields of each line.

    In order of priority, the best delimiter gives a recognised header, is not a space, and gives
    the widest header.
    """
    lines = [_COMMENT_PREFIX.sub("", line) for line in lines]
    candidates = {}
    sort_keys = {}
    for delimiter in _DELIMITERS:
        rows: list[Row] = [next(_create_reader([line], delimiter), []) for line in lines]
        header_index = find_header_row(rows, options)
        has_header = header_index is not None
        if header_index is None:
            header_index = next((index for index, row in enumerate(rows) if row), 0)
        candidates[delimiter] = (delimiter, header_index, rows)
        sort_keys[delimiter] = (has_header, delimiter != " ", len(rows[header_index]))
    return candidates[max(sort_keys, key=sort_keys.__getitem__)]


def _is_data_row(row: Row) -> bool:
    """Return whether `row` has at least two numbers, which a footnote does not."""
    return sum(_NUMBER.fullmatch(cell) is not None for cell in row) >= 2


def _has_row_names(
    header: Row, data_rows: list[Row], lines: list[str], options: TableReadOptions
) -> bool:
    """Return whether each row starts with a name that has no header field, as R writes them."""
    row_names = [row[0] for row in data_rows]
    widths = {len(row) for row in data_rows}
    if widths != {len(header) + 1} or len(set(row_names)) < len(row_names):
        return False
    if all(line.startswith('"') for line in lines if line) and any(row[-1] for row in data_rows):
        # R does not quote numbers.
        return not re.search(r'"-?\d+\.\d+"', "".join(lines))
    pairs = find_coordinate_columns(header, options.x, options.y)
    if not pairs:
        return False

    # Without quotes, the evidence is that the first coordinate is plausible only one field later.
    index = min(header.index(str(name)) for name in pairs[0])
    aligned_cells = [row[index] for row in data_rows]
    shifted_cells = [row[index + 1] for row in data_rows]
    if not any(map(_NUMBER.fullmatch, aligned_cells)):
        has_degree_signs = re.search(r"[°º]", "".join(aligned_cells))
        return all(map(_NUMBER.fullmatch, shifted_cells)) and not has_degree_signs
    are_row_numbers = row_names == [str(number) for number in range(1, len(row_names) + 1)]
    are_integers = all(map(str.isdigit, aligned_cells))
    precede_fractions = all(re.search(r"\d[.,]\d", cell) for cell in shifted_cells)
    if are_integers and precede_fractions:
        return are_row_numbers or index == 0
    return are_row_numbers and index == 0


def _check_row_widths(body: str, layout: _Layout, table: pd.DataFrame) -> None:
    """Raise `csv.Error` if a row's values may be in the wrong columns, which pandas accepts."""
    name_count = len(layout.header)
    examples = _find_width_examples(body, layout)
    for width, (line_number, row) in examples.items():
        if width == name_count:
            continue
        if width > name_count:
            # Empty extra fields are valid if a delimiter ends every row, or ends the header too.
            is_consistent = name_count not in examples or (
                width == layout.raw_header_width == layout.max_width
            )
            is_valid = is_consistent and not any(row[name_count:])
        else:
            # A row may omit final columns of text, such as notes.
            omitted = table.iloc[:, width:name_count]
            omits_numbers = any(_has_numbers(column) for _, column in omitted.items())
            is_valid = (
                layout.delimiter != " "
                and not omits_numbers
                and row[-1] != ""
                and max(examples) >= name_count
            )
        if not is_valid:
            raise csv.Error(f"line {line_number} has {width} values for {name_count} names")


def _find_width_examples(body: str, layout: _Layout) -> dict[int, tuple[int, Row]]:
    """Map each field count to the line number and fields of its most suspect row.

    Raises:
        csv.Error: A quoted value spans whole rows, so a quote is probably unbalanced.
    """
    name_count = len(layout.header)
    min_delimiter_count = max(name_count - 1, 1)
    reader = _create_reader(body.split("\n"), layout.delimiter)
    first_line_number = layout.header_index + 2
    line_number = first_line_number
    examples: dict[int, tuple[int, Row]] = {}
    for row in reader:
        if any(
            "\n" in cell and cell.count(layout.delimiter) >= min_delimiter_count for cell in row
        ):
            raise csv.Error(f"a quote in line {line_number} is not closed within its row")
        if len(row) == name_count or _is_data_row(row):
            is_suspect = any(row[name_count:]) or (len(row) < name_count and not row[-1])
            if is_suspect or len(row) not in examples:
                examples[len(row)] = (line_number, row)
        line_number = first_line_number + reader.line_num
    return examples


def _has_numbers(column: pd.Series) -> bool:
    return column.notna().any() and infer_column_type(column, "response") in ("numbers", "booleans")
