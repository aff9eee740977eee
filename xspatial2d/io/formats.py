"""Expanding paths and globs to data sources, and choosing the reader for each."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

import geopandas as gpd
import numpy as np
import rasterio
import shapely
import xarray as xr

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError
from xspatial2d.io.cells import from_table
from xspatial2d.io.cf import ZARR_METADATA_FILES, open_netcdf, open_zarr
from xspatial2d.io.gdal import detect_driver, open_gdal
from xspatial2d.io.headers import TableReadOptions
from xspatial2d.io.tables import TABLE_SUFFIXES, has_vector_layers, read_table
from xspatial2d.raster.covariates import choose_band_names
from xspatial2d.raster.overrides import split_bands
from xspatial2d.storage.paths import (
    StorageOptions,
    redact_secrets,
    resolve_url,
    translate_storage_errors,
)
from xspatial2d.storage.source import DataSource

type PathPattern = str | os.PathLike[str]
type Sources = PathPattern | Iterable[PathPattern] | Mapping[str, PathPattern]

_SIDECAR = re.compile(
    r"\.(xml|aux|ovr|rrd|msk|tfw|tifw|pgw|jgw|blw|wld|prj|hdr|stx|clr|qml|mgrd|dbf|cpg|shx)$",
    re.IGNORECASE,
)
# GDAL would read one column of such a table as a raster, or, beside a header file, as raw cells.
_TABLE_ONLY_SUFFIXES = r"(csv|tsv)(\.\w+)?|xls[xmb]?|ods|(geo)?parquet"
_OBJECT_STORE_URL = re.compile(r"(?!http|ftp|zip|tar|gzip)\w+://")
# Relative. It allows for rounded coordinates, and for cells that a boundary clips slightly.
_CELL_SIZE_TOLERANCE = 0.2


def resolve_sources(
    sources: Sources, options: StorageOptions
) -> list[tuple[str | None, DataSource]]:
    """Return each file that `sources` matches, with its key if `sources` is a mapping."""
    matches = [
        (name, path)
        for name, pattern in _list_patterns(sources)
        for path in _expand_pattern(os.fspath(pattern), options)
    ]
    # A shell expands `*` itself, and includes each raster's sidecar files.
    matches = [(name, path) for name, path in matches if not _SIDECAR.search(path)] or matches
    # GDAL opens a SAGA grid by its .sdat file, which may be among the matches too.
    if any(path.endswith(".sgrd") for _, path in matches):
        matches = [(name, re.sub(r"\.sgrd$", ".sdat", path)) for name, path in matches]
        matches = list(dict.fromkeys(matches))
    return [(name, DataSource(path, options)) for name, path in matches]


def _list_patterns(sources: Sources) -> list[tuple[str | None, PathPattern]]:
    patterns: list[tuple[str | None, PathPattern]]
    if isinstance(sources, Mapping):
        patterns = list(sources.items())
    elif isinstance(sources, str | os.PathLike):
        patterns = [(None, sources)]
    else:
        patterns = [(None, pattern) for pattern in sources]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for _, pattern in patterns):
        raise InputError(
            "Pass the covariates as paths, a glob or {name: path}. A Dataset needs no opening, and "
            "from_table(...) converts a DataFrame of cells."
        )
    return patterns


def _expand_pattern(pattern: str, options: StorageOptions) -> list[str]:
    """Return the sorted paths that match a local path, a URL or a GDAL dataset name."""
    if "://" in pattern or pattern.startswith("/vsi") or re.match(r"\w{3,}:", pattern):
        return _expand_url(pattern, options)
    pattern = os.path.expanduser(pattern)
    if os.path.exists(pattern):
        return [pattern]
    paths = glob.glob(pattern, recursive=True)
    if not paths:
        raise FileNotFoundError(
            f"No file matches {pattern}. The working directory is {os.getcwd()}."
        )
    return sorted(paths)


def _expand_url(pattern: str, options: StorageOptions) -> list[str]:
    if "*" not in pattern or pattern.startswith(("http", "/vsi")):
        return [pattern]
    filesystem, path = resolve_url(pattern, options)
    with translate_storage_errors(pattern):
        paths = filesystem.glob(path)
    if not paths:
        raise FileNotFoundError(f"No file matches {redact_secrets(pattern)}.")
    _, separator, archive = pattern.partition("::")
    return sorted(filesystem.unstrip_protocol(match) + separator + archive for match in paths)


def open_file(source: DataSource, table_options: TableReadOptions, crs: object) -> list[xr.Dataset]:
    """Return a Dataset for each grid in `source`, with a variable for each band.

    `table_options` and `crs` apply if the file is a table of cells.
    """
    if source.local_path or not _OBJECT_STORE_URL.match(source.path):
        return _open_by_format(source, table_options, crs)
    # GDAL would report a missing object, or rejected credentials, as an unknown format.
    filesystem, path = source.get_filesystem()
    with translate_storage_errors(source):
        filesystem.info(path)
    datasets = _open_by_format(source, table_options, crs)
    for dataset in datasets:
        dataset.encoding["files"] = [redact_secrets(filesystem.unstrip_protocol(path))]
    return datasets


def _open_by_format(
    source: DataSource, table_options: TableReadOptions, crs: object
) -> list[xr.Dataset]:
    """Try xarray, GDAL and the table readers in turn. A suffix may not match the content."""
    if source.has_suffix(_TABLE_ONLY_SUFFIXES):
        return [_open_cell_table(source, table_options, crs)]
    is_zarr = _is_zarr_store(source)
    first_error: Exception | None = None
    if is_zarr or _is_netcdf_file(source):
        try:
            dataset = open_zarr(source) if is_zarr else open_netcdf(source)
            if dataset.data_vars:
                return [_rename_bands(dataset, source)]
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            first_error = error
    try:
        driver = detect_driver(source)
        if driver == "netCDF" and source.local_path == source.path and not is_zarr:
            with suppress(InputError):  # its layers may be in groups, which GDAL searches
                return [_rename_bands(open_netcdf(source), source)]
        if driver != "XYZ" or not source.has_suffix(TABLE_SUFFIXES):
            return open_gdal(source)
    except rasterio.RasterioIOError as error:
        first_error = first_error or error
    if source.has_suffix(TABLE_SUFFIXES) or has_vector_layers(source):
        return [_open_cell_table(source, table_options, crs)]
    if os.path.isdir(source.path) and not is_zarr:
        raise InputError(f"{source} is a directory. Name the files in it, as in '{source}/*.tif'.")
    if source.has_suffix("zip"):
        raise InputError(f"Name the rasters in {source}, as in 'zip://*.tif::{source}'.")
    raise InputError(f"Cannot open {source} as a raster: {redact_secrets(str(first_error))}")


def _is_zarr_store(source: DataSource) -> bool:
    return source.has_suffix("zarr") or any(
        os.path.exists(f"{source.path}/{filename}") for filename in ZARR_METADATA_FILES
    )


def _is_netcdf_file(source: DataSource) -> bool:
    """Return whether `source` has a NetCDF suffix, and is no archive member or GDAL name."""
    is_wrapped = source.local_path not in (None, source.path) or source.path.startswith("/vsi")
    return not is_wrapped and source.has_suffix("nc4?|cdf|netcdf")


def _rename_bands(dataset: xr.Dataset, source: DataSource) -> xr.Dataset:
    """Split the bands, and replace default names, such as GDAL's Band1 and R's layer."""
    dataset = split_bands(dataset)
    stored_names = list(map(str, dataset.data_vars))
    names = choose_band_names(source.stem, dict(enumerate(stored_names, 1)))
    return dataset.rename_vars(dict(zip(stored_names, names, strict=True)))


def _open_cell_table(
    source: DataSource, table_options: TableReadOptions, crs: object
) -> xr.Dataset:
    table = read_table(source, table_options)
    if isinstance(table, gpd.GeoDataFrame) and table.active_geometry_name:
        _check_cell_geometry(source, table.geometry)
    try:
        return split_bands(from_table(table, table_options.x, table_options.y, crs))
    except InputError as error:
        raise InputError(t"Cannot open {source} as a table of grid cells. {error}") from error


def _check_cell_geometry(source: DataSource, geometry: gpd.GeoSeries) -> None:
    """Raise for lines, and for polygons that are not the cells of a grid."""
    shapes = geometry[~(geometry.isna() | geometry.is_empty)].to_numpy()
    dimensions = shapely.get_dimensions(shapes)
    if (dimensions == 1).any():
        kind = "lines"
    elif (dimensions == 2).any() and not _are_grid_cells(shapes):
        kind = "polygons"
    else:
        return
    raise InputError(
        f"{source} is a vector file of {kind}, and not a raster or a regular grid of cells. "
        "Rasterise it first, as with gdal_rasterize, and pass the raster as the covariate."
    )


def _are_grid_cells(polygons: Array) -> bool:
    """Return whether there are several polygons, all rectangles of one size."""
    bounds = shapely.bounds(polygons)
    sizes = bounds[:, 2:] - bounds[:, :2]
    cell_size = np.median(sizes, axis=0)
    has_uniform_size = np.allclose(sizes, cell_size, rtol=_CELL_SIZE_TOLERANCE, atol=0)
    fills_cell = shapely.area(polygons) >= (1 - _CELL_SIZE_TOLERANCE) * cell_size.prod()
    return len(polygons) > 1 and has_uniform_size and bool(fills_cell.all())
