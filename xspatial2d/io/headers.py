"""Finding the header row of a table below any title rows, and applying it to the data rows."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from xspatial2d.io.decimals import parse_numbers
from xspatial2d.samples.coordinates import are_longitude_latitude, find_coordinate_columns
from xspatial2d.samples.geometry_columns import is_geometry, is_geopoint

# The header must be within this many rows of the start.
MAX_HEADER_ROWS = 200
# A candidate header must have a digit within this many non-empty rows below it.
_LOOKAHEAD_ROW_COUNT = 3

type _Row = Sequence[Hashable]


@dataclass(frozen=True, kw_only=True)
class TableReadOptions:
    """The arguments of `read_samples` that describe a table's file."""

    x: str | None = None
    y: str | None = None
    layer: str | int | None = None
    encoding: str = "utf-8-sig"
    decimal: str | None = None


def find_header_row(rows: Sequence[_Row], options: TableReadOptions) -> int | None:
    """Return the index of the header in `rows`, or None if none is recognised.

    The header is the first row that names the coordinates. Failing that, it is the row with the
    most non-empty cells above the first row that has a geometry.
    """
    indices = [index for index, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    for position, index in enumerate(indices):
        if find_coordinate_columns(rows[index], options.x, options.y):
            next_indices = indices[position + 1 :][:_LOOKAHEAD_ROW_COUNT]
            if _is_followed_by_data(rows[index], [rows[later] for later in next_indices]):
                return index

    geometry_index = next((index for index in indices if _has_geometry(rows[index])), None)
    if geometry_index is None:
        return None
    min_width = len(rows[geometry_index]) - 1
    candidates = [
        index for index in indices if index < geometry_index and len(rows[index]) >= min_width
    ]
    return max(candidates, key=lambda index: sum(map(bool, rows[index])), default=None)


def _has_geometry(row: _Row) -> bool:
    # A row of one cell that resembles a geopoint is a row of numbers with another delimiter.
    return any(map(is_geometry, row)) or (len(row) > 1 and any(map(is_geopoint, row)))


def _is_followed_by_data(header: _Row, next_rows: Sequence[_Row]) -> bool:
    """Distinguish a header from a title that mentions the coordinates."""
    if not next_rows:
        return True
    text = "".join(str(cell) for row in next_rows if len(row) >= len(header) - 1 for cell in row)
    return any(map(str.isdigit, text))


def apply_header(
    body: pd.DataFrame,
    header: Iterable[object],
    options: TableReadOptions,
    delimiter: str | None = None,
) -> pd.DataFrame:
    """Name the columns of `body`, parse its numbers, and drop empty rows and unused columns."""
    names = [str(name).strip() for name in header]
    column_names = [name or f"Unnamed: {index}" for index, name in enumerate(names)]
    pairs = find_coordinate_columns(column_names, options.x, options.y)
    table = parse_numbers(
        body.set_axis(column_names, axis=1),
        decimal=options.decimal,
        delimiter=delimiter,
        coordinate_names=pairs[0] if pairs else (),
        in_degrees=bool(pairs) and are_longitude_latitude(*pairs[0]),
    )
    is_used = table.notna().any().to_numpy() | [name != "" for name in names]
    return table.loc[:, is_used].reset_index(drop=True)
