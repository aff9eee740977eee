"""Opening covariates from files, as one lazy Dataset on one grid."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import xarray as xr

from xspatial2d.arguments import check_known_names, find_duplicates
from xspatial2d.errors import InputError, Option, format_list
from xspatial2d.geometry.crs import is_crs_unknown, is_same_crs, parse_crs
from xspatial2d.geometry.grid import Grid
from xspatial2d.io.formats import PathPattern, Sources, open_file, resolve_sources
from xspatial2d.io.gdal import align_to_blocks, share_band_reads
from xspatial2d.io.headers import TableReadOptions
from xspatial2d.io.resampling import resample_layer
from xspatial2d.raster.covariates import check_distinct_covariates
from xspatial2d.raster.georeference import (
    Spatial,
    build_spatial_coords,
    get_grid,
    get_spatial_dims,
    get_standard_axes,
    normalise_coordinates,
)
from xspatial2d.raster.overrides import CovariateOverrides, Names, Nodata
from xspatial2d.runtime.graph import annotate_variable_files, chunk_variable
from xspatial2d.storage.paths import StorageOptions
from xspatial2d.storage.source import DataSource

_CHUNK_SIDE = 1024
# The chunks of a striped file span its width, and have fewer rows to stay near this size.
_MAX_CHUNK_CELLS = 4 * _CHUNK_SIDE**2
_CHUNK_ROW_MULTIPLE = 64


class _OpenRaster(NamedTuple):
    """One grid of a file, with a variable for each band."""

    source: DataSource
    dataset: xr.Dataset


def open_covariates(
    sources: Sources,
    *,
    like: PathPattern | Spatial | None = None,
    resampling: str | Mapping[str, str] | None = None,
    categorical: Names = None,
    circular: Names = None,
    continuous: Names = None,
    nodata: Nodata = None,
    crs: object = None,
    x: str | None = None,
    y: str | None = None,
    layer: str | int | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    chunks: int | Mapping[str, int] | None = None,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Open rasters as one lazy Dataset of physical values, with NaN for missing cells.

    Args:
        sources: Paths, URLs, a glob, or `{name: path}`: GeoTIFF or anything else that GDAL reads,
            Zarr, NetCDF, or a table of cells. A band is named by its description, or by its file.
        like: A layer's name, a path or a raster, whose grid all the layers are resampled to.
            Without it they must share one grid.
        resampling: A GDAL method, for all layers or by name. By default, bilinear when refining and
            average when coarsening; for classes, nearest and mode. A layer that resembles class
            codes or angles must have a declared kind, unless its method is nearest or mode.
        categorical: The layers of class codes.
        circular: The layers of angles in degrees.
        continuous: The continuous layers, regardless of what their metadata or values suggest.
        nodata: Values that mean missing, in addition to those that the files declare: one or more
            for all layers, or by name, as in `{"dem": -9999}`.
        crs: The CRS of the files that have none, or only a local one.
        x: In a table of cells, the column of longitudes or eastings, if its name is not recognised.
        y: Likewise, the column of latitudes or northings.
        layer: Likewise, the sheet or layer.
        encoding: Likewise, the encoding of its text.
        decimal: Likewise, its decimal separator.
        chunks: Dask chunks, instead of those chosen from each file's block layout.
        storage_options: For fsspec, such as the credentials for a bucket.

    Returns:
        A variable for each covariate.

    >>> import xspatial2d as s2d
    >>> ds, points = s2d.datasets.landscape((60, 80), 100)
    >>> path = ds.s2d.to_geotiff("layers.tif")
    >>> list(s2d.open_covariates(path))
    ['elevation', 'vegetation', 'moisture']
    """
    overrides = CovariateOverrides.from_options(categorical, circular, continuous, nodata)
    table_options = TableReadOptions(x=x, y=y, layer=layer, encoding=encoding, decimal=decimal)
    rasters = _open_rasters(sources, table_options, crs, storage_options)
    names = _list_layer_names(rasters)
    methods = resampling if isinstance(resampling, Mapping) else dict.fromkeys(names, resampling)
    check_known_names("covariate", methods, names)
    overrides.check_names(names)

    template: Spatial
    if like is None:
        template = rasters[0].dataset
    elif isinstance(like, str) and like in names:
        template = next(dataset for _, dataset in rasters if like in dataset.data_vars)
    elif isinstance(like, Spatial):
        template = normalise_coordinates(like)
    else:
        template = _open_rasters(like, table_options, crs, storage_options)[0].dataset
    grid = get_grid(template)
    dims = get_spatial_dims(template)

    datasets = []
    for raster in rasters:
        aligned = _align_to_grid(share_band_reads(raster.dataset), grid, dims)
        if aligned is not None:
            decoded = overrides.decode_raster(aligned)
            layers = {name: _chunk_layer(decoded[name].variable, dims, chunks) for name in decoded}
        elif like is not None:
            decoded = overrides.decode_raster(raster.dataset)
            layers = {
                name: resample_layer(decoded, str(name), grid, dims, method=methods.get(str(name)))
                for name in decoded
            }
        else:
            raise _build_mismatch_error(rasters[0].dataset, raster.dataset)
        datasets.append(_assemble_dataset(layers, raster))
    spatial_coords = build_spatial_coords(grid, *get_standard_axes(template, grid))
    return _merge_datasets(datasets, dims).assign_coords(spatial_coords)


def _open_rasters(
    sources: Sources, table_options: TableReadOptions, crs: object, storage_options: StorageOptions
) -> list[_OpenRaster]:
    """Open every grid of every file in `sources`, and give the layers distinct names."""
    rasters = []
    explicit_names: set[Hashable] = set()
    for name, source in resolve_sources(sources, storage_options):
        datasets = open_file(source, table_options, crs)
        datasets = [_assign_default_crs(dataset, crs) for dataset in datasets]
        if name is not None:
            datasets = _apply_explicit_name(datasets, name)
            explicit_names.update(*(dataset.data_vars for dataset in datasets))
        rasters += [_OpenRaster(source, dataset) for dataset in datasets]
    rasters = _disambiguate_names(rasters, explicit_names)
    check_distinct_covariates(_list_layer_names(rasters))
    return rasters


def _list_layer_names(rasters: list[_OpenRaster]) -> list[str]:
    return [str(name) for raster in rasters for name in raster.dataset.data_vars]


def _assign_default_crs(dataset: xr.Dataset, crs: object) -> xr.Dataset:
    """Assign `crs` if `dataset` has no CRS, or only a local one."""
    if crs is None:
        return dataset
    grid = get_grid(dataset)
    if not is_crs_unknown(grid.crs):
        return dataset
    axes = (dataset[dim].variable for dim in get_spatial_dims(dataset))
    return dataset.assign_coords(build_spatial_coords(replace(grid, crs=parse_crs(crs)), *axes))


def _apply_explicit_name(datasets: list[xr.Dataset], name: str) -> list[xr.Dataset]:
    """Rename a file's only layer to `name`, or prefix its several layers with `name`."""
    if any(name in dataset.coords for dataset in datasets):
        raise InputError(f"{name!r} names a coordinate. Choose another name for the layer.")
    layer_count = sum(len(dataset.data_vars) for dataset in datasets)
    return [
        dataset.rename_vars(
            {band: name if layer_count == 1 else f"{name}_{band}" for band in dataset}
        )
        for dataset in datasets
    ]


def _disambiguate_names(
    rasters: list[_OpenRaster], explicit_names: set[Hashable]
) -> list[_OpenRaster]:
    """Qualify duplicate layer names by their file, and then by their directory, as 2020_ndvi."""
    for qualifier in ("file", "directory"):
        names = (name for raster in rasters for name in raster.dataset.data_vars)
        duplicates = set(find_duplicates(names)) - explicit_names
        renamed = []
        for source, dataset in rasters:
            prefix = source.stem if qualifier == "file" else PurePath(str(source)).parent.name
            replaces_name = qualifier == "file" and len(dataset.data_vars) == 1
            new_names = {
                name: prefix if replaces_name else f"{prefix}_{name}"
                for name in duplicates & set(dataset)
            }
            if new_names:
                dataset = dataset.rename_vars(new_names)
            renamed.append(_OpenRaster(source, dataset))
        rasters = renamed
    return rasters


def _align_to_grid(
    dataset: xr.Dataset, target: Grid, target_dims: tuple[Hashable, Hashable]
) -> xr.Dataset | None:
    """Return `dataset` with the target's axis directions and names, or None if the cells differ."""
    grid = get_grid(dataset)
    dims = get_spatial_dims(dataset)
    reversals = {}
    for dim, axis, target_axis in zip(dims, (grid.y, grid.x), (target.y, target.x), strict=True):
        if not target_axis.has_same_centres(axis.orient_like(target_axis.step)):
            return None
        if axis.step * target_axis.step < 0:
            reversals[dim] = slice(None, None, -1)
    if not is_same_crs(grid.crs, target.crs):
        return None
    new_names = {old: new for old, new in zip(dims, target_dims, strict=True) if old != new}
    return dataset.isel(reversals).rename(new_names)


def _chunk_layer(
    layer: xr.Variable, dims: tuple[Hashable, Hashable], chunks: int | Mapping[str, int] | None
) -> xr.Variable:
    """Apply `chunks`, or else align with the file's blocks: square if tiled, wide if striped."""
    if chunks is not None:
        return chunk_variable(layer, chunks)
    if layer.chunks:
        return layer
    block_sizes = layer.encoding.get("preferred_chunks", {})
    block_height, block_width = (int(np.max(block_sizes.get(dim, 1))) for dim in dims)
    width = align_to_blocks(_CHUNK_SIDE, block_width)
    max_height = min(align_to_blocks(_MAX_CHUNK_CELLS // width, _CHUNK_ROW_MULTIPLE), _CHUNK_SIDE)
    height = align_to_blocks(max_height, block_height)
    return chunk_variable(layer, dict.fromkeys(layer.dims, 1) | {dims[0]: height, dims[1]: width})


def _assemble_dataset(layers: Mapping[Hashable, xr.Variable], raster: _OpenRaster) -> xr.Dataset:
    """Return `layers` with the source files and the non-spatial coordinates of `raster`."""
    source, dataset = raster
    paths = [path for path in (source.local_path, *dataset.encoding.get("files", ())) if path]
    variables = {}
    for name, layer in layers.items():
        variables[name] = annotate_variable_files(layer, paths)
        variables[name].encoding = {
            "grid_mapping": "spatial_ref",
            "preferred_chunks": layer.encoding.get("preferred_chunks", {}),
        }
    non_spatial = dataset.coords.to_dataset().drop_dims(get_spatial_dims(dataset))
    return xr.Dataset(variables, non_spatial.drop_vars("spatial_ref").coords)


def _merge_datasets(
    datasets: list[xr.Dataset], spatial_dims: tuple[Hashable, Hashable]
) -> xr.Dataset:
    """Merge `datasets`. Where labels conflict, such as dates, dimensions of size 1 are dropped."""
    for dim in {dim for dataset in datasets for dim in dataset.dims} - set(spatial_dims):
        with_dim = [dataset for dataset in datasets if dim in dataset.dims]
        if _have_same_index(with_dim, dim):
            continue
        series = [dataset for dataset in with_dim if dataset.sizes[dim] > 1]
        if not _have_same_index(series, dim):
            names = format_list(name for dataset in series for name in dataset)
            raise InputError(
                f"The layers {names} differ along {dim!r}. Open each separately, select or "
                f"aggregate with ds.isel({dim}=0) or ds.mean({dim!r}), and join them with "
                "xarray.merge."
            )
        datasets = [
            dataset.squeeze(dim, drop=True) if dataset.sizes.get(dim) == 1 else dataset
            for dataset in datasets
        ]
    return xr.merge(datasets, join="exact", compat="no_conflicts", combine_attrs="override")


def _have_same_index(datasets: list[xr.Dataset], dim: Hashable) -> bool:
    return all(dataset.get_index(dim).equals(datasets[0].get_index(dim)) for dataset in datasets)


def _build_mismatch_error(first: xr.Dataset, second: xr.Dataset) -> InputError:
    difference = "grid" if is_same_crs(get_grid(first).crs, get_grid(second).crs) else "CRS"
    name = next(iter(first.data_vars))
    hint = Option("like", name, python=f"open_covariates(..., like={name!r})")
    return InputError(
        t"The layers differ in {difference}: {_describe_grid(first)}, but "
        t"{_describe_grid(second)}. Resample them onto one grid: {hint}."
    )


def _describe_grid(dataset: xr.Dataset) -> str:
    grid = get_grid(dataset)
    height, width = grid.shape
    west, _, _, north = grid.bounds
    crs_name = "no CRS" if grid.crs is None else grid.crs.name
    return (
        f"{next(iter(dataset.data_vars))!r} has {height} × {width} cells of "
        f"{abs(grid.y.step):.8g} × {abs(grid.x.step):.8g} from corner "
        f"({west:.10g}, {north:.10g}), in {crs_name}"
    )
