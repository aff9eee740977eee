"""Class codes and names from GDAL's raster attribute tables and category names."""

import re
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import rasterio.shutil
from rasterio.io import DatasetReader, MemoryFile

from xspatial2d.raster.flags import is_sentinel_range
from xspatial2d.raster.tags import CATEGORICAL, KIND

# Values of GDAL's GDALRATFieldType and GDALRATFieldUsage enumerations.
_TYPE_STRING = "2"
_USAGE_NAME = "2"
_USAGE_MIN = "3"
_USAGE_MAX = "4"
_USAGE_VALUE = "5"

_NAME_HEADER = re.compile(r"name|class|label|desc|categ|cover", re.IGNORECASE)
# GDAL marks a table as thematic by default, even the histogram of an integer DEM.
_MAX_UNNAMED_CLASS_COUNT = 64
# A longer table, such as a national list of soil map units, is too large for an attribute.
_MAX_LISTED_CLASS_COUNT = 1000


@dataclass(frozen=True, kw_only=True)
class _Column:
    header: str
    usage: str
    is_text: bool
    values: list[str]


def read_class_attributes(file: DatasetReader) -> dict[int, dict[str, Any]]:
    """Return the kind and the CF flag attributes of each band that has classes, by band number."""
    # rasterio has no API for either. A VRT copy serialises both, wherever the driver found them.
    with MemoryFile(ext=".vrt") as vrt:
        rasterio.shutil.copy(file, vrt.name, driver="VRT")
        root = ElementTree.fromstring(vrt.read().decode(errors="replace"))
    attributes = {}
    for number, band in enumerate(root.findall("VRTRasterBand"), start=1):
        classes = _parse_attribute_table(band, file) or _parse_category_names(band)
        classes.pop(file.nodatavals[number - 1], None)
        if classes:
            attributes[number] = _build_attributes(classes)
    return attributes


def _build_attributes(classes: dict[int, str]) -> dict[str, Any]:
    if len(classes) > _MAX_LISTED_CLASS_COUNT:
        return {KIND: CATEGORICAL}
    codes = sorted(classes)
    meanings = [re.sub(r"[\s,]+", "_", classes[code]) or str(code) for code in codes]
    flags = {"flag_values": codes, "flag_meanings": " ".join(meanings)}
    # A continuous layer may name only its fill codes, such as 255 for water. Its cells decide.
    return flags if is_sentinel_range(tuple(codes)) else flags | {KIND: CATEGORICAL}


def _parse_category_names(band: ElementTree.Element) -> dict[int, str]:
    names = [_get_text(category) for category in band.findall("CategoryNames/Category")]
    return {code: name for code, name in enumerate(names) if name}


def _parse_attribute_table(band: ElementTree.Element, file: DatasetReader) -> dict[int, str]:
    """Return names by code, or an empty dict unless the band's table lists classes."""
    table = band.find("GDALRasterAttributeTable")
    if table is None or table.get("tableType") == "athematic":
        return {}
    columns = _parse_columns(table)
    codes = _parse_codes(columns)
    text_columns = [column for column in columns if column.is_text and any(column.values)]
    if not text_columns:
        # ArcGIS writes a table of values and counts for any integer raster.
        is_arcgis = any(path.lower().endswith(".vat.dbf") for path in file.files)
        if codes is None or is_arcgis or len(codes) > _MAX_UNNAMED_CLASS_COUNT:
            return {}
        return _index_by_code(codes, [""] * len(codes))
    names = max(text_columns, key=_rank_name_column).values
    if codes is not None:
        return _index_by_code(codes, names)
    if any(column.usage in (_USAGE_MIN, _USAGE_MAX) for column in columns):
        return {}  # The rows label intervals of a continuous variable.
    if float(table.get("BinSize", 1)) != 1:
        return {}
    # Without a value column there is a row for every possible code, and unused ones have no name.
    first_code = round(float(table.get("Row0Min", 0)) + 0.25)  # A bin may start at code - 0.5.
    return {code: name for code, name in enumerate(names, start=first_code) if name}


def _parse_columns(table: ElementTree.Element) -> list[_Column]:
    rows = table.findall("Row")
    return [
        _Column(
            header=field.findtext("Name", ""),
            usage=field.findtext("Usage", ""),
            is_text=field.findtext("Type") == _TYPE_STRING,
            values=[_get_text(row[index]) for row in rows],
        )
        for index, field in enumerate(table.findall("FieldDefn"))
    ]


def _parse_codes(columns: list[_Column]) -> list[float] | None:
    """Return the cell value of each row, or None if no column has it."""
    numeric_columns = [column for column in columns if not column.is_text]
    maxima = [column.values for column in numeric_columns if column.usage == _USAGE_MAX]
    for column in numeric_columns:
        is_single_value = column.usage == _USAGE_MIN and column.values in maxima
        if column.usage == _USAGE_VALUE or column.header.lower() == "value" or is_single_value:
            return [float(value) for value in column.values]
    return None


def _index_by_code(codes: list[float], names: list[str]) -> dict[int, str]:
    if not all(code.is_integer() for code in codes):
        return {}
    return {int(code): name for code, name in zip(codes, names, strict=True)}


def _rank_name_column(column: _Column) -> tuple[bool, bool, int]:
    has_name_header = _NAME_HEADER.search(column.header) is not None
    return column.usage == _USAGE_NAME, has_name_header, len(set(column.values))


def _get_text(element: ElementTree.Element) -> str:
    return (element.text or "").strip()
