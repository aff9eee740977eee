"""Reading a command's input files."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import geopandas as gpd
import pandas as pd
import xarray as xr

from xspatial2d.arguments import check_known_names
from xspatial2d.cli.options import TABLE_KEYWORDS, CovariateOptions, RegionOptions, SampleOptions
from xspatial2d.cli.output_directory import OutputDirectory
from xspatial2d.errors import InputError
from xspatial2d.geometry.crs import is_crs_unknown, parse_crs
from xspatial2d.io.formats import resolve_sources
from xspatial2d.io.headers import TableReadOptions
from xspatial2d.io.opening import open_covariates
from xspatial2d.io.outputs import get_input_files
from xspatial2d.io.regions import open_vector_or_mask
from xspatial2d.io.resampling import coarsen_raster
from xspatial2d.io.tables import read_table
from xspatial2d.model.collection import Models
from xspatial2d.raster.georeference import get_grid
from xspatial2d.raster.overrides import Nodata
from xspatial2d.samples.polygons import parse_polygon_frame, project_polygons
from xspatial2d.samples.table import find_feature_frame, parse_sample_frame
from xspatial2d.storage.source import DataSource


def read_points(options: SampleOptions, *, path: str | None = None) -> gpd.GeoDataFrame:
    """Read the samples, or with the same options the table at `path`."""
    read_options = TableReadOptions(
        x=options.x,
        y=options.y,
        layer=options.layer,
        encoding=options.encoding,
        decimal=options.decimal,
    )
    table = read_table(DataSource(path or options.samples, options.storage_options), read_options)
    points = parse_sample_frame(table, options.x, options.y)
    if options.crs is None:
        return points
    crs = parse_crs(options.crs)
    # Longitude columns are only assumed to be WGS 84, so another geographic CRS overrides that.
    # The CRS of a geometry column is the file's, and is kept.
    has_geometry = find_feature_frame(table, options.x, options.y) is not None
    if is_crs_unknown(points.crs) or (crs.is_geographic and not has_geometry):
        return points.set_crs(crs, allow_override=True)
    return points


def open_rasters(options: CovariateOptions) -> xr.Dataset:
    """Open the covariates, then apply `--drop` and `--coarsen`."""
    try:
        rasters = open_covariates(
            options.covariates,
            like=options.like,
            categorical=options.categorical,
            circular=options.circular,
            continuous=options.continuous,
            nodata=cast(Nodata, options.nodata),  # The key None is not part of the public type.
            crs=options.crs,
            x=options.cells_x,
            y=options.cells_y,
            layer=options.cells_layer,
            encoding=options.cells_encoding,
            decimal=options.cells_decimal,
            storage_options=options.storage_options,
        )
    except InputError as error:
        raise error.prefix_options("cells_", TABLE_KEYWORDS) from error
    check_known_names("covariate", options.drop, rasters.data_vars)
    rasters = rasters.drop_vars(options.drop)
    return coarsen_raster(rasters, options.coarsen) if options.coarsen else rasters


def open_protected_rasters(
    options: CovariateOptions, output: OutputDirectory, other_paths: Iterable[str | None]
) -> xr.Dataset:
    """Open the covariates. Raise if `output` would replace their files, or any of `other_paths`."""
    output.protect_inputs([*resolve_paths(other_paths), *list_covariate_files(options)])
    rasters = open_rasters(options)
    output.protect_inputs(get_input_files(rasters))
    return rasters


def add_model_kinds(options: CovariateOptions, models: Models) -> CovariateOptions:
    """Declare the models' categorical and circular covariates, since resampling depends on them."""
    schemas = next(iter(models.values())).samples.covariate_schemas
    categorical = [name for name, schema in schemas.items() if schema.kind == "categorical"]
    circular = [name for name, schema in schemas.items() if schema.kind == "circular"]
    return replace(
        options,
        categorical=(*options.categorical, *categorical),
        circular=(*options.circular, *circular),
    )


def read_area(options: RegionOptions, rasters: xr.Dataset) -> gpd.GeoDataFrame | xr.Dataset | None:
    """Read `--area`, which is polygons or a mask."""
    if options.area is None:
        return None
    area = _open_region(options.area, options, keyword="area", layer=options.area_layer)
    if isinstance(area, xr.Dataset):
        return area
    return _parse_polygons(area, rasters, crs=options.crs, flag="--area")


def read_districts(options: RegionOptions, rasters: xr.Dataset) -> gpd.GeoDataFrame | None:
    """Read the polygons of `--districts`."""
    if options.districts is None:
        return None
    districts = _open_region(
        options.districts, options, keyword="districts", layer=options.districts_layer
    )
    return _parse_polygons(districts, rasters, crs=options.crs, flag="--districts")


def resolve_paths(paths: Iterable[str | None]) -> list[str]:
    """Return the local path, or else the URL, of each of `paths` that is set."""
    return [_get_path_or_url(DataSource(path)) for path in paths if path]


def list_covariate_files(options: CovariateOptions, rasters: xr.Dataset | None = None) -> list[str]:
    """Return the files that `options` names, and those that `rasters` reads, as through a VRT."""
    sources = resolve_sources(options.covariates, options.storage_options)
    files = resolve_paths([options.like])
    files += [_get_path_or_url(source) for _, source in sources]
    if rasters is not None:
        files += get_input_files(rasters)
    return files


def _get_path_or_url(source: DataSource) -> str:
    return source.local_path or str(source)


def _open_region(
    path: str, options: RegionOptions, *, keyword: str, layer: str | None
) -> pd.DataFrame | xr.Dataset:
    try:
        return open_vector_or_mask(path, layer=layer, storage_options=options.storage_options)
    except InputError as error:
        raise error.prefix_options(f"{keyword}_", ["layer"]) from error


def _parse_polygons(
    source: pd.DataFrame | xr.Dataset, rasters: xr.Dataset, *, crs: str | None, flag: str
) -> gpd.GeoDataFrame:
    """Return `source` as polygons, in `crs` if they have none. Errors name the option `flag`."""
    polygons = parse_polygon_frame(source, flag)
    if crs is not None and is_crs_unknown(polygons.crs):
        polygons = polygons.set_crs(parse_crs(crs), allow_override=True)
    # Only for its errors, which would otherwise be raised after the fit.
    project_polygons(get_grid(rasters), polygons, flag)
    return polygons
