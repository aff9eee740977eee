"""Reading a table from delimited text, a workbook, Parquet, or any vector format of GDAL."""

import codecs
import os
import re
import shutil
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import TextIOWrapper
from os import PathLike
from pathlib import PurePath, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO
from zipfile import BadZipFile, ZipFile

import fsspec
import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from python_calamine import CalamineError
from shapely.errors import GEOSException

from xspatial2d.arguments import check_choice
from xspatial2d.errors import InputError, Option
from xspatial2d.io.delimited import read_delimited
from xspatial2d.io.headers import MAX_HEADER_ROWS, TableReadOptions, apply_header, find_header_row
from xspatial2d.samples.coordinates import find_coordinate_columns
from xspatial2d.samples.table import parse_sample_frame
from xspatial2d.storage.paths import StorageOptions, redact_secrets
from xspatial2d.storage.source import DataSource

# Regular expressions for file suffixes.
_DELIMITED_SUFFIXES = r"(csv|tsv|txt|tab|dat)(\.(gz|bz2|xz))?"
_WORKBOOK_SUFFIXES = "xls[xmb]?|ods"
_PARQUET_SUFFIXES = "(geo)?parquet"
_VECTOR_SUFFIXES = "shp|gpkg|(geo)?json|tab|mif|kml|gml|fgb"
TABLE_SUFFIXES = f"{_DELIMITED_SUFFIXES}|{_WORKBOOK_SUFFIXES}|{_PARQUET_SUFFIXES}"
_SIDECAR_SUFFIXES = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".gml": (".xsd", ".gfs"),
}
_READ_ERRORS = (
    DataSourceError,
    DataLayerError,
    GEOSException,
    BadZipFile,
    CalamineError,
    pyarrow.ArrowInvalid,
    EOFError,
)


def read_samples(
    source: str | PathLike[str] | pd.DataFrame,
    x: str | None = None,
    y: str | None = None,
    crs: object = None,
    *,
    layer: str | int | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    storage_options: StorageOptions = None,
) -> gpd.GeoDataFrame:
    """Read samples from delimited text, a workbook, Parquet, any vector format, or a DataFrame.

    Args:
        source: A path, a URL or a table.
        x: The column of longitudes or eastings, if its name is not recognised.
        y: The column of latitudes or northings, if its name is not recognised.
        crs: The CRS of the coordinates. Without one, longitude and latitude columns are WGS 84,
            and any others take the CRS of the raster that they are used with.
        layer: The sheet or layer, in a file that has several.
        encoding: The encoding of a text file.
        decimal: The decimal separator, "." or ",", if the file is ambiguous.
        storage_options: Options for fsspec, such as the credentials for a bucket.

    Returns:
        The table, with a point or polygon for each row that has coordinates.

    >>> read_samples(pd.DataFrame({"lon": ["138°30' E"], "lat": ["34.5 S"]})).geometry[0]
    <POINT (138.5 -34.5)>
    """
    if isinstance(source, pd.DataFrame):
        return parse_sample_frame(source, x, y, crs)
    options = TableReadOptions(x=x, y=y, layer=layer, encoding=encoding, decimal=decimal)
    table = read_table(DataSource(source, storage_options), options)
    return parse_sample_frame(table, x, y, crs)


def read_table(source: DataSource, options: TableReadOptions) -> pd.DataFrame:
    """Read `source` in the format of its suffix. A vector format gives a GeoDataFrame."""
    check_choice("decimal", options.decimal, None, ".", ",")
    try:
        codecs.lookup(options.encoding)
    except LookupError as error:
        raise InputError(
            t"The encoding {options.encoding!r} is unknown. Pass a codec name, such as "
            t"{Option('encoding', 'cp1252')}."
        ) from error
    try:
        return _read_by_suffix(source, options)
    except UnicodeError as error:
        has_utf16_bom = getattr(error, "object", b"").startswith((codecs.BOM_LE, codecs.BOM_BE))
        hint = Option("encoding", "utf-16" if has_utf16_bom else "cp1252")
        raise InputError(
            t"{source} is not {options.encoding.removesuffix('-sig').upper()} text ({error}). Save "
            t"it as CSV UTF-8, or pass its encoding, such as {hint}."
        ) from error
    except _READ_ERRORS as error:
        # GDAL appends advice about driver prefixes, which does not apply here.
        cause = redact_secrets(str(error)).partition("; It might")[0]
        raise InputError(f"Cannot read a table from {source}: {cause}") from error


def has_vector_layers(source: DataSource) -> bool:
    """Return whether GDAL can open `source` and finds a vector layer in it."""
    with suppress(DataSourceError, OSError), _fetch_local_copy(source) as path:
        return len(pyogrio.list_layers(path)) > 0
    return False


def _read_by_suffix(source: DataSource, options: TableReadOptions) -> pd.DataFrame:
    if source.has_suffix("zip"):
        with _fetch_local_copy(source) as path:
            return _read_archive(source, path, options)
    is_mapinfo = source.has_suffix("tab") and has_vector_layers(source)
    if is_mapinfo or not source.has_suffix(TABLE_SUFFIXES):
        with _fetch_local_copy(source) as path:
            return _read_vector_layer(source, path, options)
    with _open_binary(source) as file:
        return _read_table_file(source, file, options)


@contextmanager
def _open_binary(source: DataSource) -> Iterator[IO[bytes]]:
    """Open `source` through fsspec, and decompress it unless it is a zip archive."""
    # An archive's filesystem closes its files when it is garbage-collected, so keep a reference.
    filesystem, path = source.get_filesystem()
    # In a chained URL such as zip://a.csv::b.zip, the first part names the file.
    name = str(source).partition("::")[0]
    compression = None if source.has_suffix("zip") else fsspec.utils.infer_compression(name)
    with filesystem.open(path, compression=compression) as file:
        yield file


@contextmanager
def _fetch_local_copy(source: DataSource) -> Iterator[str]:
    """Yield a path that GDAL can open: for an fsspec URL, a copy with its sidecar files.

    GDAL has neither fsspec's protocols nor its credentials.
    """
    is_url = re.match(r"\w+://", source.path) and not source.local_path and "!" not in source.path
    if not is_url and "::" not in source.path:
        yield source.path
        return
    filesystem, path = source.get_filesystem()
    remote_path, separator, query = path.rstrip("/").partition("?")
    name = PurePosixPath(remote_path)
    with TemporaryDirectory() as directory:
        local_path = os.path.join(directory, name.name)
        if source.has_suffix("gdb"):
            filesystem.get(remote_path, local_path, recursive=True)
        else:
            with _open_binary(source) as remote_file, open(local_path, "wb") as local_file:
                shutil.copyfileobj(remote_file, local_file)
        for suffix in _SIDECAR_SUFFIXES.get(name.suffix.lower(), ()):
            for spelling in (suffix, suffix.upper()):
                sidecar = remote_path.removesuffix(name.suffix) + spelling + separator + query
                if filesystem.exists(sidecar):
                    filesystem.get_file(sidecar, os.path.join(directory, name.stem + suffix))
                    break
        yield local_path


def _read_table_file(
    source: DataSource, file: IO[bytes], options: TableReadOptions
) -> pd.DataFrame:
    """Read a workbook, Parquet or delimited text from `file`, which is `source` opened."""
    if source.has_suffix(_WORKBOOK_SUFFIXES):
        return _read_workbook(source, file, options)
    if source.has_suffix(_PARQUET_SUFFIXES):
        is_geoparquet = b"geo" in (pyarrow.parquet.read_schema(file).metadata or {})
        return gpd.read_parquet(file) if is_geoparquet else pd.read_parquet(file)
    return read_delimited(str(source), TextIOWrapper(file, options.encoding).read(), options)


def _read_workbook(source: DataSource, file: IO[bytes], options: TableReadOptions) -> pd.DataFrame:
    """Read sheet `options.layer`, or the only sheet with a recognised header, or the first."""
    layer = options.layer
    with pd.ExcelFile(file, "calamine") as workbook:
        sheet_names = workbook.sheet_names
        if layer is not None and layer not in (*sheet_names, *range(len(sheet_names))):
            raise InputError(f"{source} has no sheet {layer!r}. Its sheets are {sheet_names}.")
        sheets = pd.read_excel(
            workbook,
            sheet_name=None if layer is None else [layer],
            header=None,
            dtype=object,
            keep_default_na=False,
            na_values=[""],
        )
    header_indices = {}
    for name, sheet in sheets.items():
        header_index = find_header_row(_get_first_rows(sheet), options)
        if header_index is not None:
            header_indices[name] = header_index
    name = _select_only_table(source, list(header_indices) or list(sheets)[:1])
    sheet = sheets[name]
    if sheet.empty:
        raise InputError(f"{source} is empty.")
    header_index = header_indices.get(name, 0)
    body = sheet.iloc[header_index + 1 :].infer_objects()
    return apply_header(body, _get_first_rows(sheet)[header_index], options)


def _get_first_rows(sheet: pd.DataFrame) -> list[list[Hashable]]:
    """Return the rows of `sheet` that may be its header, with "" for empty cells."""
    head = sheet.head(MAX_HEADER_ROWS).astype(object)
    return head.where(head.notna(), "").to_numpy().tolist()


def _read_vector_layer(source: DataSource, path: str, options: TableReadOptions) -> pd.DataFrame:
    """Read a layer of `source`, which GDAL opens as `path`."""
    layer = _detect_layer(source, path, options) if options.layer is None else options.layer
    frame = pyogrio.read_dataframe(path, layer, fid_as_index=True)
    # A primary key or a GeoJSON `id` is not a field, but may be the only identifier.
    key_name = pyogrio.read_info(path, layer)["fid_column"] or "id"
    keys = frame.index.to_numpy()
    is_row_number = (keys[:1] <= 1).all() and (np.diff(keys) == 1).all()
    if not is_row_number and key_name not in frame:
        frame.insert(0, key_name, keys)
    return frame.reset_index(drop=True)


def _detect_layer(source: DataSource, path: str, options: TableReadOptions) -> str | None:
    """Return the name of the only spatial layer, or None if the file has a single layer."""
    layers = pyogrio.list_layers(path)
    if len(layers) <= 1:
        return None
    # Styles and look-up tables have neither geometry nor coordinates.
    spatial_names = [
        name
        for name, geometry_type in layers
        if geometry_type
        or find_coordinate_columns(pyogrio.read_info(path, name)["fields"], options.x, options.y)
    ]
    return _select_only_table(source, spatial_names or layers[:, 0].tolist())


def _read_archive(source: DataSource, path: str, options: TableReadOptions) -> pd.DataFrame:
    """Read the member of a zip archive that `options.layer` names, or else its only table."""
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX)", name)]
        vector_names = _filter_by_suffix(names, _VECTOR_SUFFIXES) + _find_geodatabases(names)
        table_names = _filter_by_suffix(names, f"csv|tsv|{_WORKBOOK_SUFFIXES}|{_PARQUET_SUFFIXES}")
        candidates = [
            name
            for name in vector_names + table_names
            if options.layer in (name, PurePath(name).stem)
        ]
        if candidates:
            options = replace(options, layer=None)
        else:
            # Other text files have the lowest priority, because one may be a README.
            text_names = _filter_by_suffix(names, _DELIMITED_SUFFIXES)
            candidates = vector_names or table_names or text_names
        member = _select_only_table(source, candidates)
        if member not in vector_names:
            with archive.open(member) as file:
                return _read_table_file(DataSource(member), file, options)
    return _read_vector_layer(source, f"/vsizip/{{{path}}}/{member}", options)


def _filter_by_suffix(names: Sequence[str], suffixes: str) -> list[str]:
    return [name for name in names if DataSource(name).has_suffix(suffixes)]


def _find_geodatabases(names: Sequence[str]) -> list[str]:
    """Return the .gdb directories that contain any of the paths `names`."""
    matches = [re.match(r".*\.gdb(?=/)", name) for name in names]
    return sorted({match[0] for match in matches if match})


def _select_only_table[Name](source: DataSource, names: Sequence[Name]) -> Name:
    """Return the only item of `names`, or raise `InputError`."""
    if not names:
        raise InputError(f"{source} contains no table that can be read.")
    if len(names) > 1:
        raise InputError(
            t"{source} holds several tables: {names}. Choose one, as in "
            t"{Option('layer', names[0])}."
        )
    return names[0]
