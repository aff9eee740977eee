"""Large rasters, many files and start-up time."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import numpy as np
import xarray as xr

import xspatial2d as s2d
from benchmarks.inputs import (
    RANGES,
    make_covariates,
    make_points,
    make_raster,
    make_samples,
    make_terrain,
    write_covariates,
)
from benchmarks.rows import (
    Row,
    build_duration_row,
    build_memory_row,
    build_ratio_row,
    format_duration,
)
from benchmarks.timing import run_in_new_process, time_best, time_once
from tests.helpers import CountingArray, write_tiff

MOSAIC_TILE_SIZE = 128
VRT_TEMPLATE = """<VRTDataset rasterXSize="{width}" rasterYSize="{height}">
  <SRS>EPSG:32750</SRS>
  <GeoTransform>400000, 1, 0, 7000000, 0, -1</GeoTransform>
  <VRTRasterBand dataType="Float32" band="1">{sources}</VRTRasterBand>
</VRTDataset>"""
VRT_SOURCE_TEMPLATE = """<SimpleSource>
  <SourceFilename>{path}</SourceFilename>
  <SourceBand>1</SourceBand>
  <SourceProperties RasterXSize="{size}" RasterYSize="{size}" DataType="Float32"/>
  <SrcRect xOff="0" yOff="0" xSize="{size}" ySize="{size}"/>
  <DstRect xOff="{x_offset}" yOff="{y_offset}" xSize="{size}" ySize="{size}"/>
</SimpleSource>"""


def fit_model(pattern):
    rasters = s2d.open_covariates(pattern)
    return rasters.s2d.fit(make_samples(rasters, 900), "z", b=RANGES, units="m")


def time_map_to_geotiff(model, pattern, quantiles=None):
    corner = s2d.open_covariates(pattern).isel(x=slice(64), y=slice(64))
    model.predict(corner, quantiles=quantiles).compute()  # Compiles the kernels.
    prediction = model.predict(s2d.open_covariates(pattern), quantiles=quantiles)
    # The suffix .tiff keeps the output out of the pattern *.tif.
    path = pattern.with_name("map.tiff")
    return time_once(partial(prediction.s2d.to_geotiff, path, overwrite=True))


def benchmark_large_map():
    with TemporaryDirectory() as directory:
        patterns = {
            size: write_covariates(Path(directory, str(size)), size, 4) for size in (2530, 8000)
        }
        model = fit_model(patterns[2530])
        seconds = {}
        for size, pattern in patterns.items():
            seconds[size], peak_gb = run_in_new_process(time_map_to_geotiff, model, pattern)
            job = f"Four {size:,}² GeoTIFFs to a COG, {len(model.selected)} variables, two threads"
            yield build_memory_row(job, seconds[size], peak_gb, max_gb=2)
        job = "The same, ten times the cells"
        yield build_ratio_row(job, seconds[8000], "2,530²", seconds[2530], max_ratio=12)

        interval_seconds, peak_gb = run_in_new_process(
            time_map_to_geotiff, model, patterns[2530], [0.05, 0.95]
        )
    yield build_memory_row("The 2,530² map as a 90% interval", interval_seconds, peak_gb, max_gb=2)


def benchmark_many_bands():
    with TemporaryDirectory() as directory:
        rasters = s2d.open_covariates(write_covariates(Path(directory, "rasters"), 1024, 10))
        small_grid = rasters[["v0"]].s2d.sda(b=RANGES, units="m")
        large_grid = rasters.s2d.sda(b=RANGES, units="m")
        for format_name, writer_name in (("a COG", "to_geotiff"), ("Zarr", "to_zarr")):
            path = Path(directory, writer_name)
            reference_seconds, seconds = (
                time_best(partial(getattr(grid.s2d, writer_name), path, overwrite=True))
                for grid in (small_grid, large_grid)
            )
            job = f"SDA grid, 1024², 550 bands to {format_name}"
            yield build_ratio_row(job, seconds, "55 bands", reference_seconds, max_ratio=12)


def benchmark_stacked_file():
    with TemporaryDirectory() as directory:
        pattern = write_covariates(Path(directory, "rasters"), 2048, 24)
        stack_path = Path(directory, "stack.tif")
        s2d.open_covariates(pattern).s2d.to_geotiff(stack_path)
        model = fit_model(pattern)
        reference_seconds = time_map_to_geotiff(model, pattern)
        seconds = time_map_to_geotiff(model, stack_path)
    job = "2,048² map from 24 bands of one COG"
    yield build_ratio_row(job, seconds, "24 files", reference_seconds)


def write_mosaic(directory, column_count, row_count):
    """Write a grid of GeoTIFF tiles, and return the path of the VRT that joins them."""
    directory.mkdir()
    size = MOSAIC_TILE_SIZE
    values = make_terrain((size, size))
    sources = []
    for row, column in np.ndindex(row_count, column_count):
        corner = 400_000 + size * column, 7_000_000 - size * row
        path = write_tiff(directory / f"{row}_{column}.tif", values, corner=corner, cell=(1, 1))
        sources.append(
            VRT_SOURCE_TEMPLATE.format(
                path=path, size=size, x_offset=size * column, y_offset=size * row
            )
        )
    vrt_path = directory / "v.vrt"
    vrt_path.write_text(
        VRT_TEMPLATE.format(
            width=size * column_count, height=size * row_count, sources="".join(sources)
        )
    )
    return vrt_path


def time_mosaic(column_count, row_count):
    def compute_statistics():
        rasters = s2d.open_covariates(vrt_path)
        rasters.s2d.sda(make_points(rasters, column_count * row_count), b=6, units="m").compute()
        rasters.s2d.sda(b=2, tau=0.5, units="m").max().compute()

    with TemporaryDirectory() as directory:
        vrt_path = write_mosaic(Path(directory, "tiles"), column_count, row_count)
        return time_best(compute_statistics)


def benchmark_many_files():
    reference_seconds = time_mosaic(16, 16)
    seconds = time_mosaic(64, 40)
    job = "Samples and a grid from a VRT of 2,560 tiles, two cores"
    yield build_ratio_row(job, seconds, "256", reference_seconds, max_ratio=12)


def benchmark_huge_raster():
    small_rasters = make_covariates(4, 300)
    model = small_rasters.s2d.fit(make_samples(small_rasters, 300), "z", b=RANGES, units="m")
    arrays = {name: CountingArray((100_000, 100_000)) for name in small_rasters}
    rasters = xr.Dataset(
        {name: make_raster(da.from_array(arrays[name], 1024, name=False)) for name in arrays}
    )
    seconds = time_once(lambda: (rasters.s2d.sda(b=RANGES, units="m"), model.predict(rasters)))
    yield build_duration_row("Graphs of SDA and a map, 100,000²", seconds, max_seconds=5)

    points = make_points(rasters, 1000)
    seconds = time_once(lambda: rasters.v0.s2d.sda(points, b=RANGES, units="m").compute())
    read_fraction = sum(arrays["v0"].reads) / rasters.v0.size
    yield Row(
        job="1,000 samples on it",
        measurement=format_duration(seconds),
        result=f"{read_fraction:.3%} of cells read",
        target="< 1%",
        meets_target=read_fraction < 0.01,
    )


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)


def benchmark_start_up():
    import_seconds = time_best(partial(run_python, "import xspatial2d"), 6)
    peer_seconds = time_best(partial(run_python, "import xarray, rioxarray, geopandas"), 6)
    peer_name = "xarray, rioxarray, GeoPandas"
    job = "`import xspatial2d`"
    yield build_ratio_row(job, import_seconds, peer_name, peer_seconds, max_ratio=1.3)

    seconds = time_best(partial(run_python, "from xspatial2d.cli import main; main(['--help'])"), 6)
    yield build_ratio_row("`xspatial2d --help`", seconds, "the import", import_seconds)

    code = (
        "import xspatial2d as s2d; rasters, samples = s2d.datasets.landscape();"
        "rasters.s2d.fit(samples, 'carbon').predict(rasters).compute()"
    )
    with TemporaryDirectory() as cache_directory:
        fit_and_map = partial(run_python, code, NUMBA_CACHE_DIR=cache_directory)
        cold_seconds = time_once(fit_and_map)
        warm_seconds = time_once(fit_and_map)
    job = "Compiling, on the first fit and map"
    yield build_duration_row(job, cold_seconds - warm_seconds, max_seconds=15)


BENCHMARKS = [
    benchmark_large_map,
    benchmark_many_bands,
    benchmark_stacked_file,
    benchmark_many_files,
    benchmark_huge_raster,
    benchmark_start_up,
]
