"""Opening NetCDF files and Zarr stores, whose layers follow the CF conventions."""

import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError
from xspatial2d.raster.covariates import get_natural_sort_key
from xspatial2d.raster.encoding import VALID_RANGE_ATTRIBUTES
from xspatial2d.runtime.graph import NETCDF_LOCK, Box, create_lazy_variable
from xspatial2d.storage.source import DataSource

ZARR_METADATA_FILES = (".zgroup", ".zarray", "zarr.json")
_GDAL_ATTRIBUTES = {"_CRS", "COLOR_INTERPRETATION"}
_OPEN_OPTIONS: dict[str, Any] = {
    "decode_coords": "all",
    "decode_times": False,
    "decode_timedelta": False,
    "chunks": None,
}
# fsspec reads megabytes ahead by default, which is far more than a sample's window.
_REMOTE_BLOCK_BYTES = 2**17
_CLASSIC_NETCDF_SIGNATURE = b"CDF"


def open_netcdf(source: DataSource) -> xr.Dataset:
    """Open a NetCDF file lazily.

    xarray reads the structure of a local file. netCDF4 reads its cells, and masks the missing ones.
    """
    if source.local_path is None:
        return _open_remote_netcdf(source)
    manager = xr.backends.CachingFileManager(_open_netcdf4_handle, source.local_path)
    with (
        warnings.catch_warnings(action="ignore", category=xr.SerializationWarning),
        xr.open_dataset(
            source.local_path, engine="netcdf4", cache=False, **_OPEN_OPTIONS
        ) as dataset,
    ):
        for name, layer in _get_numeric_layers(dataset).items():
            dtype = np.result_type(layer.dtype, np.float32)
            read = partial(_read_netcdf_cells, source, manager, str(name), dtype)
            dataset[name] = _replace_reader(layer, read, dtype)
            for key in VALID_RANGE_ATTRIBUTES:
                dataset[name].attrs.pop(key, None)
        return _decode_times(dataset)


def _open_remote_netcdf(source: DataSource) -> xr.Dataset:
    filesystem, path = source.get_filesystem()
    file = filesystem.open(path, block_size=_REMOTE_BLOCK_BYTES, cache_type="blockcache")
    # SciPy reads the classic format.
    if file.read(len(_CLASSIC_NETCDF_SIGNATURE)) != _CLASSIC_NETCDF_SIGNATURE:
        _check_h5py_installed(source)
    file.seek(0)
    return _decode_times(xr.open_dataset(file, cache=False, **_OPEN_OPTIONS))


def _check_h5py_installed(source: DataSource) -> None:
    try:
        import_module("h5py")
    except ImportError as error:
        raise InputError(
            f"Reading the remote NetCDF file {source} needs h5py, which is not installed. "
            "Download the file and open the copy, or run pip install h5py on a Python version "
            "that it supports, such as 3.14."
        ) from error


def _open_netcdf4_handle(path: str) -> Any:
    """Return a `netCDF4.Dataset`, whose stubs do not satisfy xarray's file protocol."""
    import netCDF4

    file = netCDF4.Dataset(path)
    if file.data_model.startswith("NETCDF4"):
        for variable in file.variables.values():
            variable.set_var_chunk_cache(0)  # each cache would retain 16 MB or more
    return file


def _read_netcdf_cells(
    source: DataSource,
    manager: xr.backends.CachingFileManager,
    name: str,
    dtype: DTypeLike,
    box: Box,
) -> Array:
    """Read `box` of the variable `name`, with NaN for masked cells."""
    with source.guard_read(), NETCDF_LOCK:
        masked = manager.acquire().variables[name][box]
    values = np.ma.getdata(masked).astype(dtype, copy=False)
    np.copyto(values, np.nan, where=np.ma.getmask(masked))
    return values


def open_zarr(source: DataSource) -> xr.Dataset:
    """Open a Zarr store lazily, with its layers in natural sort order."""
    path = source.path
    options = source.options
    is_remote = source.local_path is None
    if is_remote and urlsplit(path).query:  # the request for each key needs the signature
        options = options | {"params": urlsplit(path).query}
        path = path.partition("?")[0]
    dataset = _open_zarr_group(path, options if is_remote and options else None)
    layers = _get_numeric_layers(dataset)
    dataset = dataset.drop_vars(layers)
    for name in sorted(map(str, layers), key=get_natural_sort_key):
        layer = layers[name]
        is_format_3 = "serializer" in layer.encoding
        filename = "zarr.json" if is_format_3 else ".zarray"
        metadata = DataSource(f"{path.rstrip('/')}/{name}/{filename}", options)
        read = partial(_read_zarr_cells, metadata, layer)
        dataset[name] = _replace_reader(layer, read, layer.dtype)
    return _decode_times(dataset)


def _open_zarr_group(path: str, storage_options: dict[str, object] | None) -> xr.Dataset:
    open_group = partial(xr.open_zarr, path, storage_options=storage_options, **_OPEN_OPTIONS)
    try:
        return open_group(consolidated=True)
    except ValueError:
        dataset = open_group(consolidated=False)
    # GDAL stores nodata as the fill value, which xarray does not mask in format 3.
    if any(_GDAL_ATTRIBUTES & set(layer.attrs) for layer in _get_numeric_layers(dataset).values()):
        return open_group(consolidated=False, use_zarr_fill_value_as_mask=True)
    return dataset


def _read_zarr_cells(metadata: DataSource, layer: xr.Variable, box: Box) -> Array:
    """Read `box` of `layer`, and check that the array's `metadata` file is unchanged.

    Zarr returns the fill value for a deleted chunk. The check of a remote store costs a request,
    so it runs only if the values are constant or include NaN.
    """
    with metadata.guard_read():
        values = layer[box].values
    if metadata.local_path is None and not values.min() < values.max():
        filesystem, path = metadata.get_filesystem()
        filesystem.invalidate_cache()
        metadata.check_unchanged(has_same_metadata=filesystem.exists(path))
    return values


def _get_numeric_layers(dataset: xr.Dataset) -> dict[Hashable, xr.Variable]:
    """Return the numeric data variables that have two or more dimensions."""
    variables = {name: dataset.variables[name] for name in dataset.data_vars}
    return {
        name: variable
        for name, variable in variables.items()
        if variable.ndim > 1 and variable.dtype.kind in "iuf"
    }


def _replace_reader(
    layer: xr.Variable, read: Callable[[Box], Array], dtype: DTypeLike
) -> xr.Variable:
    """Return a lazy variable with the metadata of `layer`, whose cells come from `read`."""
    variable = create_lazy_variable(layer.sizes, dtype, read)
    variable.attrs = dict(layer.attrs)
    variable.encoding = dict(layer.encoding)
    return variable


def _decode_times(dataset: xr.Dataset) -> xr.Dataset:
    """Decode the time indexes. Months and years have no fixed length, so they stay numeric."""
    coder = xr.coders.CFDatetimeCoder()
    for name in dataset.indexes:
        with suppress(ValueError, OverflowError):
            times = coder.decode(dataset[name].variable, name).load()
            dataset = dataset.assign_coords({name: times})
    return dataset
