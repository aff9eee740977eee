"""Writing a Cloud Optimized GeoTIFF atomically.

The chunks go to an uncompressed tiled file, which GDAL converts to a COG. That is read back and
verified before it replaces the target.
"""

import re
import zlib
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from rasterio.enums import Resampling
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError
from xspatial2d.geometry.crs import format_gdal_wkt
from xspatial2d.io.outputs import OutputRaster, get_input_files, prepare_output
from xspatial2d.io.streaming import Sink, write_sinks
from xspatial2d.neighbourhood.names import build_flat_names, check_distinct_names
from xspatial2d.raster.georeference import Spatial
from xspatial2d.runtime.parallel import map_in_threads
from xspatial2d.storage.files import SIDECARS, check_not_input, stage_file
from xspatial2d.storage.paths import PathArgument, StorageOptions, StoragePath

_MAX_BANDS = 65_535
# A bounded cache, and overviews in a separate file, so that a size limit never truncates them.
_GDAL_CONFIG = {"GDAL_CACHEMAX": 2**25, "TIFF_USE_OVR": True, "INTERLEAVE_OVERVIEW": "BAND"}
# Two are parameters of rasterio's `update_tags`, and readers take the third for a band's name.
_RESERVED_TAGS = ("bidx", "ns", "long_name")


class _ChunkChecksum(NamedTuple):
    band_numbers: list[int]
    crc: int


# The checksums of the chunks that were written to each window.
type Checksums = dict[Window, list[_ChunkChecksum]]
# The RGBA colour of each class code.
type Palette = dict[int, tuple[int, ...]]


def to_geotiff(
    result: Spatial, path: PathArgument, *, overwrite: bool, storage_options: StorageOptions
) -> Path | str:
    """Compute `result` and write it to `path`. Return a `Path` if that is local, or the URL."""
    target = StoragePath.from_argument(path, storage_options)
    write_sinks([open_geotiff_sink(result, target, overwrite=overwrite)], f"Writing {target.name}")
    return target.to_result()


@contextmanager
def open_geotiff_sink(result: Spatial, target: StoragePath, *, overwrite: bool) -> Iterator[Sink]:
    """Yield the sink for the chunks of `result`, and publish the file at `target` on exit.

    Only this process writes: several writers corrupt a GeoTIFF, even under a lock.
    """
    check_not_input([target], get_input_files(result))
    with (
        stage_file(target, overwrite=overwrite, sidecars=SIDECARS) as cog_path,
        rasterio.Env(**_GDAL_CONFIG),
    ):
        output = prepare_output(result, north_up=True)
        tiled_path = cog_path.with_name("tiled.tif")
        layout = _BandLayout(output.dataset)
        try:
            with _create_tiled_file(tiled_path, output, layout) as file:
                _write_metadata(file, output.dataset.attrs, layout)
                writer = _ChunkWriter(file, layout)
                yield Sink([layer.data for layer in layout.layers], writer.write_chunk)
            _convert_to_cog(output, tiled_path, cog_path)
            _verify_checksums(cog_path, writer.checksums)
        except (rasterio.errors.RasterioError, rasterio._err.CPLE_BaseError) as error:
            cause = error.__cause__ or error
            raise OSError(f"Could not write {target}, which is unchanged: {cause}") from error


class _BandLayout:
    """The bands of a Dataset's layers: one for each index of a layer's leading dimensions.

    Attributes:
        band_names: The names of each layer's bands.
        band_numbers: Each layer's 1-based band numbers, in the shape of its leading dimensions.
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self.layers = list(dataset.data_vars.values())
        self.band_names = [build_flat_names(layer, layer.dims[:-2]) for layer in self.layers]
        check_distinct_names([name for names in self.band_names for name in names])
        self.band_numbers = []
        self.band_count = 0
        for layer, names in zip(self.layers, self.band_names, strict=True):
            numbers = self.band_count + 1 + np.arange(len(names))
            self.band_numbers.append(numbers.reshape(layer.shape[:-2]))
            self.band_count += len(names)
        if self.band_count > _MAX_BANDS:
            raise InputError(
                f"A GeoTIFF holds at most {_MAX_BANDS:,} bands, not {self.band_count:,}. "
                "Use to_zarr."
            )
        self.palette = _build_palette(self.layers)
        self.dtype, self.nodata = _choose_dtype_and_nodata(self.layers, self.palette)


def _build_palette(layers: list[xr.DataArray]) -> Palette:
    """Return the class colours, or {} unless there is one band: a TIFF has a single palette."""
    codes = layers[0].attrs.get("flag_values", "")
    colours = re.findall(r"#([0-9A-Fa-f]{6})\b", str(layers[0].attrs.get("flag_colors", "")))
    if len(layers) > 1 or layers[0].ndim > 2 or len(codes) != len(colours):
        return {}
    if not all(isinstance(code, int) and 0 <= code < np.iinfo("uint16").max for code in codes):
        return {}
    return {
        code: (*bytes.fromhex(colour), 255) for code, colour in zip(codes, colours, strict=True)
    }


def _choose_dtype_and_nodata(
    layers: list[xr.DataArray], palette: Palette
) -> tuple[np.dtype, float | None]:
    if palette:
        dtype = np.dtype("uint8" if max(palette) < np.iinfo("uint8").max else "uint16")
        return dtype, np.iinfo(dtype).max
    common_dtype = np.result_type(*(layer.dtype for layer in layers)).name
    dtype = np.dtype({"bool": "uint8", "float16": "float32"}.get(common_dtype, common_dtype))
    return dtype, np.nan if dtype.kind == "f" else None


def _create_tiled_file(path: Path, output: OutputRaster, layout: _BandLayout) -> DatasetWriter:
    grid = output.grid
    height, width = grid.shape
    return rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=width,
        height=height,
        count=layout.band_count,
        crs=format_gdal_wkt(grid.crs) if grid.crs else None,
        transform=grid.transform,
        dtype=layout.dtype,
        nodata=layout.nodata,
        tiled=True,
        interleave="band",
        sparse_ok=True,
        bigtiff="if_needed",
        photometric="palette" if layout.palette else "minisblack",
    )


def _write_metadata(
    file: DatasetWriter, file_attrs: Mapping[Hashable, object], layout: _BandLayout
) -> None:
    file.update_tags(**_format_tags(file_attrs))
    if layout.palette:
        file.write_colormap(1, layout.palette)
    for layer, numbers, names in zip(
        layout.layers, layout.band_numbers, layout.band_names, strict=True
    ):
        band_attrs = {key: value for key, value in layer.attrs.items() if key not in file_attrs}
        for number, name in zip(numbers.ravel().tolist(), names, strict=True):
            file.set_band_description(number, name)
            file.update_tags(number, **_format_tags(band_attrs))
            file.set_band_unit(number, str(layer.attrs.get("units", "")))


def _format_tags(attrs: Mapping[Hashable, object]) -> dict[str, str]:
    return {
        str(key): str(np.asarray(value).tolist())
        for key, value in attrs.items()
        if key not in _RESERVED_TAGS
    }


class _ChunkWriter:
    """Writes chunks to their bands and windows, and records their checksums."""

    def __init__(self, file: DatasetWriter, layout: _BandLayout) -> None:
        self._file = file
        self._layout = layout
        # Indexed by layer, dimension and chunk.
        self._chunk_offsets = [
            [list(accumulate(sizes, initial=0)) for sizes in layer.data.chunks]
            for layer in layout.layers
        ]
        self.checksums: Checksums = {}

    def write_chunk(self, layer_index: int, chunk_index: tuple[int, ...], chunk: Array) -> None:
        """Write a (..., y, x) chunk of the layer at `layer_index`."""
        layout = self._layout
        *leading, rows, columns = (
            slice(offsets[index], offsets[index + 1])
            for offsets, index in zip(self._chunk_offsets[layer_index], chunk_index, strict=True)
        )
        band_numbers = np.ravel(layout.band_numbers[layer_index][tuple(leading)]).tolist()
        if layout.palette:
            chunk = np.where(np.isnan(chunk), float(layout.nodata or 0), chunk)
        values = np.ascontiguousarray(chunk, layout.dtype).reshape(-1, *chunk.shape[-2:])
        window = Window.from_slices(rows, columns)
        self._file.write(values, band_numbers, window)
        checksum = _ChunkChecksum(band_numbers, _compute_crc(values))
        self.checksums.setdefault(window, []).append(checksum)


def _convert_to_cog(output: OutputRaster, tiled_path: Path, cog_path: Path) -> None:
    with rasterio.open(tiled_path, "r+") as file:
        block_size = _choose_block_size(file.count)
        # The COG driver's own overviews take time that is quadratic in the band count.
        level_count = ((max(file.shape) - 1) // block_size).bit_length()
        factors = [2 ** (level + 1) for level in range(level_count)]
        resampling = Resampling.average if output.is_continuous else Resampling.nearest
        file.build_overviews(factors, resampling)
    rasterio.shutil.copy(
        tiled_path,
        cog_path,
        driver="COG",
        compress="deflate",
        level=1,
        predictor="yes",
        bigtiff="if_safer",
        num_threads="all_cpus",
        blocksize=block_size,
    )


def _choose_block_size(band_count: int) -> int:
    """Return a tile's side. A tile contains all bands, so more bands need smaller tiles."""
    if band_count <= 8:
        return 512
    return 256 if band_count <= 64 else 128


def _verify_checksums(path: Path, checksums: Checksums) -> None:
    """Read the file back, because GDAL reports no error if the disk fills as it closes a file."""
    rows: dict[int, Checksums] = {}
    for window, chunk_checksums in checksums.items():
        rows.setdefault(window.row_off, {})[window] = chunk_checksums
    if not all(map_in_threads(partial(_matches_checksums, path), list(rows.values()), "Checking")):
        raise rasterio.RasterioIOError("it does not read back as written. Is the disk full?")


def _matches_checksums(path: Path, checksums: Checksums) -> bool:
    with rasterio.open(path) as file:
        for window, chunk_checksums in checksums.items():
            values = file.read(window=window)
            for band_numbers, crc in chunk_checksums:
                if _compute_crc(values[np.array(band_numbers) - 1]) != crc:
                    return False
    return True


def _compute_crc(values: Array) -> int:
    if values.dtype.kind == "f":
        # A tile of only NaN or zero is not stored, and is read back without its sign bits.
        values = np.where(np.isnan(values), np.nan, values + 0)
    return zlib.crc32(values.data)
