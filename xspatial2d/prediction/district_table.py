"""The columns of a table of districts: their order, their names, and which identify a district.

The order is: the attributes of the input, the `at=` columns, `area_ha`, `unmapped`, and the
response's results. `table.attrs["at"]` lists the names of the `at=` columns.
"""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence

import geopandas as gpd
import numpy as np
import pandas as pd

from xspatial2d.arrays import Array

MEAN_COLUMNS = ["mean", "lower", "upper"]
TOTAL_COLUMNS = ["total", "total_lower", "total_upper"]
LABEL_COLUMN = "District"
# A GeoPackage has the first two columns itself, and GeoPandas reads `geom` as the third.
_GEOPACKAGE_COLUMNS = ("fid", "geom", "geometry")
_MAX_EXACT_FLOAT_INTEGER = 2**53
_IDENTIFIER_NAME = re.compile(
    r"id$|^id|code|fips|(^|_)(no|nr|num|number|key)$|^(district|zone|plot|field|block|parcel)$",
    re.IGNORECASE,
)


def build_district_table(
    districts: gpd.GeoDataFrame,
    *,
    at: Mapping[str, object],
    results: Mapping[str, Array],
    class_areas: Sequence[tuple[object, Array]],
) -> gpd.GeoDataFrame:
    """Return `districts` with the columns of one scenario appended.

    Args:
        districts: The input polygons and their attributes.
        at: The scenario's value of each `at=` column.
        results: (district,) arrays by name. If names collide, the other column gets a suffix.
        class_areas: Each class label, with its (district,) areas in hectares.
    """
    geometry_name = districts.active_geometry_name
    reserved = [geometry_name, *results]
    class_names = _rename_reserved([f"{label}_ha" for label, _ in class_areas], reserved, "class")
    at_names = _rename_reserved(list(at), [*reserved, *class_names], "at")
    names = [*at_names, *results, *class_names]
    values = [*at.values(), *results.values(), *(areas for _, areas in class_areas)]

    lowercase_names = {name.lower() for name in names}
    colliding = [name for name in districts if str(name).lower() in lowercase_names]
    new_names = _rename_reserved(colliding, [*districts, *names], "district")
    table = districts.rename(columns=dict(zip(colliding, new_names, strict=True)))
    if geometry_name in colliding:
        table = table.set_geometry(new_names[colliding.index(geometry_name)])
    for name, column in zip(names, values, strict=True):
        table[name] = column
    table.attrs = {"at": at_names}
    return table


def get_result_columns(table: pd.DataFrame) -> list[str]:
    """Return the names of the means and totals, or of the class areas in the classes' order."""
    names = list(table.columns)
    return names[names.index("unmapped") + 1 :]


def get_district_indices(table: pd.DataFrame) -> Array:
    """Return the index in the input of each row's district. Every scenario has all districts."""
    at_names = table.attrs["at"]
    scenario_count = len(table[at_names].drop_duplicates()) if at_names else 1
    district_count = len(table) // scenario_count
    return np.arange(len(table)) % district_count


def select_identifiers(table: gpd.GeoDataFrame) -> pd.DataFrame:
    """Return the one or two attributes that best identify districts, the first as `LABEL_COLUMN`.

    These are the most distinct text column, and a numeric one that is named like an identifier
    or is more distinct. Districts with neither are numbered from 1.
    """
    attributes = _extract_attributes(table)
    names = _choose_identifier_columns(attributes)
    if LABEL_COLUMN in attributes:
        names = list(dict.fromkeys([LABEL_COLUMN, *names]))
    if not names:
        return pd.DataFrame({LABEL_COLUMN: get_district_indices(table) + 1})
    return attributes[names].rename(columns={names[0]: LABEL_COLUMN})


def build_file_tables(
    tables: Mapping[str, gpd.GeoDataFrame],
) -> tuple[gpd.GeoDataFrame, pd.DataFrame]:
    """Return the GeoPackage layer and the CSV table, from the table of each response.

    They have the same rows and column names, except that the CSV starts with `LABEL_COLUMN` and
    has no geometry. With several responses, each result column starts with its response's name.
    """
    # A response that uses no time-dependent covariate has fewer scenarios.
    longest_table = max(tables.values(), key=len)
    at_names = longest_table.attrs["at"]
    labels = select_identifiers(longest_table)[LABEL_COLUMN]
    attributes = _extract_attributes(longest_table)
    if attributes.columns.empty:
        attributes = labels.to_frame()
    shared = longest_table[[*at_names, "area_ha", "unmapped"]].reset_index(drop=True)
    results = []
    for response_name, table in tables.items():
        aligned = _align_rows(table, longest_table)
        names = get_result_columns(table)
        if not np.allclose(aligned["unmapped"], shared["unmapped"], rtol=0, atol=1e-9):
            names.insert(0, "unmapped")
        prefix = f"{response_name}_" if len(tables) > 1 else ""
        results.append(aligned[names].add_prefix(prefix))

    csv_table = pd.concat([attributes, shared, *results], axis=1)
    field_names = _make_field_names(
        list(csv_table.columns), attribute_count=len(attributes.columns), at_count=len(at_names)
    )
    csv_table.columns = pd.Index(field_names)
    layer = gpd.GeoDataFrame(csv_table.copy(), geometry=longest_table.geometry.values)
    if LABEL_COLUMN not in csv_table:
        csv_table.insert(0, LABEL_COLUMN, labels)
    return layer, csv_table


def _choose_identifier_columns(attributes: pd.DataFrame) -> list[str]:
    """Return at most one text and one numeric column, the one with more distinct values first."""
    distinct_counts = {name: attributes[name].astype(str).nunique() for name in attributes}
    texts = attributes.select_dtypes(["object", "string", "category"]).dropna(axis=1, how="all")
    numbers = attributes.select_dtypes("number").dropna(axis=1, how="all")

    names = []
    text_count = 0
    if not texts.columns.empty:
        text_name = max(texts, key=lambda name: (distinct_counts[name], "name" in name.lower()))
        text_count = distinct_counts[text_name]
        names.append(text_name)
    numeric_names = [name for name in numbers if _IDENTIFIER_NAME.search(name)]
    numeric_names += [
        name for name in numbers.select_dtypes("integer") if distinct_counts[name] > text_count
    ]
    if numeric_names:
        names.append(max(numeric_names, key=lambda name: distinct_counts[name]))
    return sorted(names, key=lambda name: -distinct_counts[name])


def _extract_attributes(table: gpd.GeoDataFrame) -> pd.DataFrame:
    """Return the columns of the input and any named index, without geometries."""
    attribute_count = list(table.columns).index("area_ha") - len(table.attrs["at"])
    attributes = pd.DataFrame(table.iloc[:, :attribute_count]).select_dtypes(exclude="geometry")
    levels = [name for name in table.index.names if name is not None and name not in attributes]
    attributes = attributes.reset_index(levels).reset_index(drop=True)
    names = [str(name) for name in attributes.columns]
    attributes.columns = pd.Index(_rename_reserved(names, reserved=[], suffix=""))
    for name in attributes.select_dtypes("floating"):
        # An integer field with a null is read as floats, and 7 would be written as 7.0.
        values = attributes[name].dropna()
        is_integer = (values % 1 == 0).all() and (values.abs() < _MAX_EXACT_FLOAT_INTEGER).all()
        has_nulls = len(values) < len(attributes)
        if is_integer and (has_nulls or _IDENTIFIER_NAME.search(name)):
            attributes[name] = attributes[name].astype("Int64")
    return attributes


def _align_rows(table: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Return the row of `table` for each district and scenario of `reference`."""
    if len(table) == len(reference):
        return table.reset_index(drop=True)
    keys = _build_row_keys(table, table.attrs["at"])
    reference_keys = _build_row_keys(reference, table.attrs["at"])
    return table.iloc[keys.get_indexer(reference_keys)].reset_index(drop=True)


def _build_row_keys(table: pd.DataFrame, at_names: Sequence[str]) -> pd.MultiIndex:
    """Return each row's district index and its values in the columns `at_names`."""
    at_columns = [table[name] for name in at_names]
    return pd.MultiIndex.from_arrays([get_district_indices(table), *at_columns])


def _make_field_names(names: list[str], *, attribute_count: int, at_count: int) -> list[str]:
    """Return `names`, changed to differ in more than letter case, as a GeoPackage requires."""
    result_start = attribute_count + at_count
    # In order of priority: a name that collides with an earlier group's gets the suffix.
    names_by_suffix = {
        "class": names[result_start:],
        "at": names[attribute_count:result_start],
        "district": names[:attribute_count],
    }
    field_names: list[str] = []
    for suffix, group in names_by_suffix.items():
        reserved = [*_GEOPACKAGE_COLUMNS, *field_names]
        field_names = _rename_reserved(group, reserved, suffix, ignore_case=True) + field_names
    return field_names


def _rename_reserved(
    names: Sequence[str], reserved: Iterable[Hashable], suffix: str, *, ignore_case: bool = False
) -> list[str]:
    """Append `suffix` to reserved names, and a number to repeats. Other names never change.

    >>> _rename_reserved(["mean", "mean_at", "a", "A"], ["mean"], "at", ignore_case=True)
    ['mean_at_2', 'mean_at', 'a', 'A_2']
    """
    normalise = str.lower if ignore_case else str
    reserved_keys = {normalise(str(name)) for name in reserved}
    unavailable_keys = reserved_keys | {normalise(name) for name in names}
    seen_keys = set(reserved_keys)
    unique_names = []
    for name in names:
        unique_name = name
        if normalise(name) in seen_keys:
            stem = f"{name}_{suffix}" if normalise(name) in reserved_keys else name
            unique_name = stem
            number = 2
            while normalise(unique_name) in unavailable_keys:
                unique_name = f"{stem}_{number}"
                number += 1
        seen_keys.add(normalise(unique_name))
        unavailable_keys.add(normalise(unique_name))
        unique_names.append(unique_name)
    return unique_names
