"""Opening and reading files, compared with the library that decodes them."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import netCDF4
import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from numpy.testing import assert_array_equal

import xspatial2d as s2d
from benchmarks.inputs import make_points, make_raster, make_terrain
from benchmarks.rows import build_ratio_row
from benchmarks.timing import limit_cores, time_best

SIZE = 4096


def read_with_rasterio(path):
    with rasterio.open(path) as file:
        return file.read(1, masked=True).astype("f4").filled(np.nan)


def read_with_netcdf4(path):
    with netCDF4.Dataset(path) as file:
        return file["v"][:].filled(np.nan)


def read_with_xarray(path):
    return xr.open_zarr(path, chunks=None)["v"].values


def read_all_cells(path):
    return s2d.open_covariates(path)["v"].values


def read_at_points(path, points):
    return s2d.open_covariates(path)["v"].s2d.fda(points).values


def write_geotiff(layer, path, dtype):
    encoded = layer.fillna(-9999).astype(dtype).rio.write_nodata(-9999)
    encoded.rio.to_raster(path, tiled=True, compress="deflate")


def write_netcdf(layer, path):
    encoding = {"chunksizes": (256, 256), "zlib": True, "grid_mapping": "spatial_ref"}
    layer.to_netcdf(path, encoding={"v": encoding})


def write_zarr(layer, path):
    layer.chunk(256).s2d.to_zarr(path)


# File name: (writer, name of the peer, reader of the peer).
RASTER_FORMATS = {
    "floats.tif": (partial(write_geotiff, dtype="f4"), "rasterio", read_with_rasterio),
    "integers.tif": (partial(write_geotiff, dtype="i2"), "rasterio", read_with_rasterio),
    "floats.nc": (write_netcdf, "netCDF4", read_with_netcdf4),
    "floats.zarr": (write_zarr, "xarray", read_with_xarray),
}
# File name: (row count, writer, reader of the peer).
TABLE_FORMATS = {
    "samples.csv": (200_000, pd.DataFrame.to_csv, pd.read_csv),
    "samples.xlsx": (10_000, pd.DataFrame.to_excel, pd.read_excel),
}


def benchmark_reading_rasters():
    layer = make_raster(100 * make_terrain((SIZE, SIZE)))
    layer = layer.where(layer > -100)
    points = make_points(layer, 200)
    with TemporaryDirectory() as directory, limit_cores(1):
        for name, (write, peer_name, read_with_peer) in RASTER_FORMATS.items():
            path = Path(directory, name)
            write(layer, path)
            assert_array_equal(read_all_cells(path), read_with_peer(path))
            peer_seconds = time_best(partial(read_with_peer, path))
            seconds = time_best(partial(read_all_cells, path))
            yield build_ratio_row(f"Read {SIZE}², `{name}`", seconds, peer_name, peer_seconds)
            seconds = time_best(partial(read_at_points, path, points))
            yield build_ratio_row(
                "The same at 200 samples", seconds, "reading it all", peer_seconds
            )


def benchmark_reading_tables():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((200_000, 10)).round(5), columns=["x", "y", *"abcdefgh"])
    table = table.assign(site="plot", h=table["h"].where(table["h"] > 0.1))
    with TemporaryDirectory() as directory, limit_cores(1):
        for name, (row_count, write, read_with_peer) in TABLE_FORMATS.items():
            path = Path(directory, name)
            write(table[:row_count], path, index=False)
            assert_array_equal(s2d.read_samples(path)["h"], read_with_peer(path)["h"])
            seconds = time_best(partial(s2d.read_samples, path))
            peer_seconds = time_best(partial(read_with_peer, path))
            job = f"Read {row_count:,} rows, `{name}`"
            yield build_ratio_row(job, seconds, "pandas", peer_seconds)


BENCHMARKS = [benchmark_reading_rasters, benchmark_reading_tables]
