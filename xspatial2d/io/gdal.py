"""Opening the rasters that GDAL reads, as lazy arrays of physical values."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import dask.array as da
import numpy as np
import xarray as xr
from rasterio import DatasetReader
from rasterio.enums import Interleaving
from rasterio.errors import NotGeoreferencedWarning

from xspatial2d.errors import InputError
from xspatial2d.geometry.crs import parse_crs
from xspatial2d.geometry.grid import Axis, Grid, compute_cell_centres, is_rotated
from xspatial2d.raster.bands import Bands
from xspatial2d.raster.covariates import (
    check_distinct_covariates,
    choose_band_names,
    get_natural_sort_key,
    is_nameless,
)
from xspatial2d.raster.flags import parse_flag_values
from xspatial2d.raster.georeference import build_spatial_coords
from xspatial2d.runtime.graph import chunk_variable
from xspatial2d.storage.source import DataSource

# With fewer bands, decoding a block for each costs less than reading all bands of a chunk.
_MIN_STACKED_BANDS = 4
_MAX_STACK_CHUNK_BYTES = 2**25
_MAX_STACK_CHUNK_SIDE = 512
# The key in a variable's encoding of the (band, y, x) array of all bands, and its index there.
_STACK_KEY = "stacked"


def detect_driver(source: DataSource) -> str:
    """Return GDAL's name for the raster format of `source`, or raise `RasterioIOError`."""
    with _open_without_warning(source) as file:
        return str(file.driver)


def open_gdal(source: DataSource) -> list[xr.Dataset]:
    """Return a Dataset for `source`, or for each of its subdatasets, with a variable per band."""
    with _open_without_warning(source) as file:
        if file.count:
            return [_build_dataset(source, file, source.stem)]
        subdatasets = _list_subdatasets(source, file)
    datasets: list[xr.Dataset] = []
    for subdataset in subdatasets:
        with _open_without_warning(subdataset) as file:
            # A coordinate or a thumbnail is a subdataset too.
            if file.count and min(file.shape) > 1 and not file.transform.is_identity:
                name = re.split(r"[:/]", subdataset.path)[-1].strip('"')
                if is_nameless(name):
                    name = f"{source.stem}_{len(datasets) + 1}"
                datasets.append(_build_dataset(subdataset, file, name))
    if not datasets:
        raise InputError(f"{source} contains no georeferenced raster.")
    return datasets


def share_band_reads(dataset: xr.Dataset) -> xr.Dataset:
    """Make the bands of a pixel-interleaved file share their reads, to decode each block once."""
    dataset = dataset.copy()
    for layer in dataset.data_vars.values():
        if _STACK_KEY in layer.encoding:
            stack, index = layer.encoding.pop(_STACK_KEY)
            layer.data = stack.map_blocks(
                np.take, index, axis=0, drop_axis=0, meta=np.empty((0, 0), stack.dtype)
            )
    return dataset


@contextmanager
def _open_without_warning(source: DataSource) -> Iterator[DatasetReader]:
    """Open `source`, which need not be georeferenced: a container of subdatasets is not."""
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        source.open_raster() as file,
    ):
        yield file


def _list_subdatasets(source: DataSource, file: DatasetReader) -> list[DataSource]:
    # `file.subdatasets` drops the quotes that a path with a colon needs.
    tags = file.tags(ns="SUBDATASETS")
    paths = [path for key, path in tags.items() if key.endswith("_NAME")]
    if file.driver == "Zarr":
        paths.sort(key=get_natural_sort_key)
    return [DataSource(path, source.options) for path in paths]


def _build_dataset(source: DataSource, file: DatasetReader, stem: str) -> xr.Dataset:
    """Return the bands of `file` as lazy variables. Unnamed bands are named after `stem`."""
    grid = _read_grid(source, file)
    bands = Bands.from_file(source, file)
    descriptions = {number: band.description for number, band in bands.data.items()}
    names = choose_band_names(stem, descriptions)
    check_distinct_covariates(names)
    coords = build_spatial_coords(
        grid, xr.Variable("y", grid.y.centres), xr.Variable("x", grid.x.centres)
    )
    names = [f"{stem}_{name}" if name in coords else name for name in names]
    dataset = xr.Dataset(dict(zip(names, _build_variables(file, bands), strict=True)), coords)
    dataset.encoding["files"] = file.files
    return dataset


def _read_grid(source: DataSource, file: DatasetReader) -> Grid:
    transform = file.transform
    if is_rotated(transform, file.shape) or (transform.is_identity and file.crs is None):
        raise InputError(
            f"{source} is rotated, or not georeferenced. Warp it onto a north-up grid first, as "
            "with gdalwarp."
        )
    y, x = compute_cell_centres(transform, file.shape)
    crs = parse_crs(file.crs.to_wkt()) if file.crs else None
    return Grid(
        y=Axis.from_centres("y", y, transform.e),
        x=Axis.from_centres("x", x, transform.a),
        crs=crs,
        stored_transform=transform,
    )


def _build_variables(file: DatasetReader, bands: Bands) -> Iterator[xr.Variable]:
    """Yield a lazy (y, x) variable for each data band."""
    block_shapes = file.block_shapes
    stack = None
    if file.interleaving == Interleaving.pixel and len(bands.data) >= _MIN_STACKED_BANDS:
        stack = _chunk_band_stack(bands.read_lazily(list(bands.data)), *block_shapes[0])
    for index, (number, band) in enumerate(bands.data.items()):
        variable = bands.read_lazily([number])[0]
        variable.attrs = dict(band.attrs)
        if "flag_values" in band.attrs:
            variable.attrs["flag_values"] = list(parse_flag_values(band.attrs["flag_values"]))
        variable.encoding = {
            "preferred_chunks": dict(zip("yx", block_shapes[number - 1], strict=True)),
            "dtype": band.stored_dtype,
            "scale_factor": band.encoding.scale,
            "add_offset": band.encoding.offset,
        }
        if stack is not None:
            variable.encoding[_STACK_KEY] = (stack, index)
        yield variable


def _chunk_band_stack(stack: xr.Variable, block_height: int, block_width: int) -> da.Array:
    """Split a (band, y, x) stack into chunks of all bands, aligned with the file's blocks.

    The chunks are small, because reading one sample costs a full chunk.
    """
    max_cells = _MAX_STACK_CHUNK_BYTES // (len(stack) * stack.dtype.itemsize)
    max_width = min(_MAX_STACK_CHUNK_SIDE, math.isqrt(max_cells))
    width = align_to_blocks(max_width, block_width)
    max_height = min(_MAX_STACK_CHUNK_SIDE, max_cells // width)
    height = align_to_blocks(max_height, block_height)
    return chunk_variable(stack, {"band": -1, "y": height, "x": width}).data


def align_to_blocks(size: int, block_size: int) -> int:
    """Round `size` down to a multiple of `block_size`, but to no less than one block."""
    return block_size * max(1, size // block_size)
