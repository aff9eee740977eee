"""Writing a Zarr store from the workers, so that it appears complete or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import fsspec
import numpy as np
import xarray as xr
import zarr
from zarr.core.buffer import Buffer, cpu

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, OutputExistsError
from xspatial2d.io.cf import ZARR_METADATA_FILES
from xspatial2d.io.outputs import get_input_files, prepare_output
from xspatial2d.io.remote_zarr import (
    RemoteStore,
    list_writes,
    open_remote_store,
    remove_orphaned_writes,
    remove_unreferenced_chunks,
)
from xspatial2d.io.streaming import Sink, write_sinks
from xspatial2d.raster.georeference import Spatial
from xspatial2d.storage.files import check_not_input
from xspatial2d.storage.paths import StorageOptions, StoragePath
from xspatial2d.storage.staging import create_staging
from xspatial2d.storage.transaction import begin_transaction

# Zarr's default is Blosc, which the GDAL in rasterio for Windows cannot read.
_COMPRESSOR = {"id": "zstd", "level": 1}


def to_zarr(
    result: Spatial,
    store: str | os.PathLike[str] | fsspec.FSMap,
    *,
    overwrite: bool,
    storage_options: StorageOptions,
) -> str:
    """Compute `result`, write it to `store`, and return the store's path or URL."""
    if isinstance(store, fsspec.FSMap):
        path = StoragePath(filesystem=store.fs, path=store.root)
        store = store.fs.unstrip_protocol(store.root)
    else:
        path = StoragePath.from_argument(store, storage_options)
    write_sinks([open_zarr_sink(result, path, overwrite=overwrite)], f"Writing {path.name}")
    return os.fspath(store)


@contextmanager
def open_zarr_sink(result: Spatial, path: StoragePath, *, overwrite: bool) -> Iterator[Sink]:
    """Yield the sink for the chunks of `result`, and publish the store at `path` on exit."""
    path = path.resolve()  # a symbolic link stays, and its target is replaced
    check_not_input([path], get_input_files(result))
    if not path.is_local:
        remove_orphaned_writes(path)
        _check_store_writable(path, overwrite=overwrite)
        with open_remote_store(path, overwrite=overwrite) as store:
            yield create_remote_sink(result, store)
            with begin_transaction() as transaction:
                store.commit(transaction)
        return
    _check_store_writable(path, overwrite=overwrite)
    dataset = _prepare_dataset(result)
    with create_staging(path.parent, path.name) as staging:
        staged_store = staging.directory / "finished.zarr"
        yield _create_sink(dataset, Path(staged_store.path), staged_store, staging.marker)
        _check_store_writable(path, overwrite=overwrite)
        with begin_transaction() as transaction:
            transaction.replace(staged_store, path)


def create_remote_sink(result: Spatial, store: RemoteStore) -> Sink:
    """Return the sink for the chunks of `result`. They become readable with `store.commit`."""
    dataset = _prepare_dataset(result)
    for name, layer in dataset.data_vars.items():
        separator = store.choose_separator(str(name))
        layer.encoding["chunk_key_encoding"] = {"name": "v2", "separator": separator}
    return _create_sink(dataset, store.staging.local, store.path, store.staging.marker)


def _check_store_writable(path: StoragePath, *, overwrite: bool) -> None:
    if not path.exists():
        return
    if not path.is_local and list_writes(path):
        return  # `open_remote_store` decides
    if not overwrite:
        raise OutputExistsError(
            t"{path} exists. Pass {Option('overwrite', value=True)} to replace it."
        )
    names = path.list_names()
    is_empty = path.is_directory() and not names
    if not is_empty and set(names).isdisjoint(ZARR_METADATA_FILES):
        raise OutputExistsError(
            f"{path} is not a Zarr store, so it is never replaced. Choose another path."
        )


def _prepare_dataset(result: Spatial) -> xr.Dataset:
    """Return `result` with the names, coordinates and encodings that GDAL can read from Zarr."""
    dataset = prepare_output(result, north_up=False).dataset.copy()
    for name in map(str, dataset.variables):
        if name.startswith(".") or {"/", "\\"} & set(name):
            raise InputError(
                f"Zarr cannot name an array {name!r}. Rename it without slashes or a leading dot."
            )
    for layer in dataset.data_vars.values():
        layer.attrs["grid_mapping"] = "spatial_ref"
    for key, coordinate in dataset.coords.items():
        is_datetime = hasattr(coordinate, "dt")  # cftime objects, which xarray encodes as CF time
        if coordinate.dtype.kind in "OT" and not is_datetime:  # GDAL reads only fixed-width text
            dataset.coords[key] = coordinate.dims, coordinate.values.astype(str), coordinate.attrs
    for variable in dataset.variables.values():
        variable.encoding = {"compressors": (_COMPRESSOR,)}
    return dataset


def _create_sink(
    dataset: xr.Dataset, template: Path, store: StoragePath, marker: StoragePath
) -> Sink:
    """Write all but the lazy chunks to `template`. The sink's tasks write those to `store`."""
    # Format 2, which an older GDAL can read too.
    dataset.to_zarr(
        zarr.storage.LocalStore(template), mode="w", compute=False, zarr_format=2, consolidated=True
    )
    writes = []
    for name, layer in dataset.data_vars.items():
        metadata = (template / str(name) / ".zarray").read_bytes()
        writer = _ChunkWriter(store=store, array_name=str(name), metadata=metadata, marker=marker)
        # The declared chunks, which size the batches, stay those of the data.
        writes.append(layer.data.map_blocks(writer.write_chunk, meta=np.empty(0, layer.dtype)))
    return Sink(writes, lambda *_: None)


@dataclass(frozen=True, kw_only=True)
class _ChunkWriter:
    """Writes the chunks of one array, whose `.zarray` document need not be in the store yet."""

    store: StoragePath
    array_name: str
    metadata: bytes
    marker: StoragePath

    def write_chunk(self, chunk: Array, block_id: tuple[int, ...] = ()) -> Array:
        """Write the chunk at `block_id`, and return an empty placeholder."""
        contents = self._encode_chunk(chunk, block_id)
        write = self._write_local if self.store.is_local else self._write_remote
        if not self.marker.exists() or not write(contents):
            raise OSError(
                f"A worker cannot see {self.store}. Write to storage that all the workers share."
            )
        return np.empty((0,) * chunk.ndim, chunk.dtype)

    def _encode_chunk(self, chunk: Array, block_id: tuple[int, ...]) -> dict[str, bytes]:
        """Return the compressed chunk by its key, or no entry if it has only fill values."""
        buffers: dict[str, Buffer] = {".zarray": cpu.Buffer.from_bytes(self.metadata)}
        array = zarr.open_array(zarr.storage.MemoryStore(buffers), mode="r+", zarr_format=2)
        array.blocks[block_id] = chunk
        del buffers[".zarray"]
        return {key: buffer.to_bytes() for key, buffer in buffers.items()}

    def _write_local(self, contents: dict[str, bytes]) -> bool:
        """Write `contents`, and return whether the staging directory still exists.

        A task can outlive a failed write. It creates no directory, so it cannot recreate the
        staging directory after the client has removed it.
        """
        try:
            for key, content in contents.items():
                Path(self.store.path, self.array_name, key).write_bytes(content)
        except FileNotFoundError:
            return False
        return True

    def _write_remote(self, contents: dict[str, bytes]) -> bool:
        """Upload `contents`, and return whether the write is still active."""
        for key, content in contents.items():
            (self.store / self.array_name / key).write_bytes(content)
        if self.marker.exists():
            return True
        # The write was aborted meanwhile, and this chunk may have missed its cleanup.
        if not list_writes(self.store):
            remove_unreferenced_chunks(self.store)
        return False
