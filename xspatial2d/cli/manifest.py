"""The manifest of an output directory: the checksum of each result of the last run."""

import hashlib
import json
import os
import zlib
from collections.abc import Collection

from xspatial2d.io.remote_zarr import select_store_keys
from xspatial2d.storage.paths import StoragePath

MANIFEST_NAME = ".xspatial2d.json"
_SAMPLED_BYTES = 2**20


def compute_checksum(path: StoragePath, ignored_keys: Collection[str] = ()) -> str:
    """Return a checksum of every byte of a file, or of every name and byte in a store."""
    if not path.is_directory():
        return path.compute_checksum()
    files = path.find_files()
    keys = files.keys() - set(ignored_keys)
    if not path.is_local:
        keys = set(select_store_keys(path, keys))
    checksums = {key: (path / key).compute_checksum(files[key]) for key in keys}
    return hashlib.sha256(json.dumps(checksums, sort_keys=True).encode()).hexdigest()


def list_unedited_results(directory: StoragePath) -> list[str]:
    """Return the names of the last run's results that still match the manifest."""
    names = directory.list_names()
    if MANIFEST_NAME not in names:
        return []
    try:
        manifest = dict(json.loads((directory / MANIFEST_NAME).read_bytes()))
    except ValueError, TypeError:
        return []
    return [
        name
        for name in names
        if name in manifest and _is_unedited(directory / name, manifest[name])
    ]


def _is_unedited(path: StoragePath, entry: object) -> bool:
    try:
        if isinstance(entry, list):
            return entry == _compute_sampled_checksum(path)
        return entry == compute_checksum(path)
    except FileNotFoundError:  # a dangling link, or a store without metadata
        return False


def _compute_sampled_checksum(path: StoragePath) -> list[int]:
    """Return the entry of a 0.1.0 manifest: a size, and the CRC of the two ends of a file."""
    is_store = path.is_directory()
    sampled_path = path / ".zmetadata" if is_store else path
    with sampled_path.open() as file:
        head = file.read(_SAMPLED_BYTES)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _SAMPLED_BYTES, len(head)))
        return [0 if is_store else size, zlib.crc32(head + file.read())]
