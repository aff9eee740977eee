"""Replacing a Zarr store on an object store, which cannot rename, without copying its chunks.

Chunks go straight to their final keys, and the metadata follows last, so a new store is unreadable
until it is complete. In an existing store the new chunks use the other dimension separator
(`0/0` where the old array has `0.0`), so the old metadata does not refer to them.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from xspatial2d.errors import Option, OutputExistsError
from xspatial2d.io.cf import ZARR_METADATA_FILES
from xspatial2d.storage.paths import StoragePath
from xspatial2d.storage.staging import (
    Staging,
    create_staging,
    get_owner_state,
    is_staging_name,
    list_staging,
)
from xspatial2d.storage.transaction import Transaction

_STAGING_LABEL = "zarr-metadata"
_CHUNK_KEY = re.compile(r"(?P<array>[^/]+)/\d+(?P<separator>[./])\d+([./]\d+)*")
# A reader starts from these keys. `.zmetadata` is written last.
_ROOT_KEYS = (".zarray", "zarr.json", ".zgroup", ".zmetadata")


@dataclass(frozen=True, kw_only=True)
class RemoteStore:
    """A write in progress. `staging.local` receives the metadata and the coordinates."""

    path: StoragePath
    staging: Staging
    old_keys: frozenset[str]
    old_separators: dict[str, str]

    def choose_separator(self, array_name: str) -> str:
        return "/" if self.old_separators.get(array_name) == "." else "."

    def commit(self, transaction: Transaction) -> None:
        if not self.staging.marker.exists():
            raise OSError(f"Another process took over {self.path} during the write.")
        template = StoragePath.from_argument(self.staging.local)
        new_keys = sorted(template.find_files(), key=_get_commit_order)
        changed_keys = [
            key
            for key in new_keys
            if key not in self.old_keys
            or (self.path / key).compute_checksum() != (template / key).compute_checksum()
        ]
        sources = {key: self.staging.upload(key) for key in changed_keys}
        # The old chunks must not be read with new coordinates, nor by another format's metadata.
        has_new_coordinates = any("/" in key and "/." not in key for key in changed_keys)
        for key in self.old_keys.intersection(_ROOT_KEYS):
            if has_new_coordinates or key not in new_keys:
                if key in new_keys and key not in sources:
                    sources[key] = self.staging.upload(key)
                transaction.remove(self.path / key)
        for key in sorted(sources, key=_get_commit_order):
            transaction.replace(sources[key], self.path / key)
        transaction.remove_after_commit(self.path, self.old_keys.difference(new_keys, _ROOT_KEYS))


def _get_commit_order(key: str) -> int:
    return _ROOT_KEYS.index(key) if key in _ROOT_KEYS else -1


@contextmanager
def open_remote_store(path: StoragePath, *, overwrite: bool) -> Iterator[RemoteStore]:
    """Begin a write to `path`, which is absent, a Zarr store, or an unfinished write."""
    for directory in list_writes(path):
        if get_owner_state(directory) == "live":
            raise OutputExistsError(f"Another process is writing {path}. Wait for it to finish.")
        if not overwrite:
            raise OutputExistsError(
                t"{path} has an unfinished write from another host. If that process has ended, "
                t"pass {Option('overwrite', value=True)}."
            )
        directory.remove()  # its workers, if there are any, stop at their next chunk
    with create_staging(path, _STAGING_LABEL) as staging:
        remove_unreferenced_chunks(path)
        keys = frozenset(select_store_keys(path, path.find_files()))
        separators = _read_separators(path, keys)
        try:
            yield RemoteStore(path=path, staging=staging, old_keys=keys, old_separators=separators)
        except BaseException:
            with suppress(OSError):
                if staging.marker.exists():
                    remove_unreferenced_chunks(path)
                    staging.marker.remove()
                    remove_unreferenced_chunks(path)  # those that workers wrote in between
            raise


def list_writes(path: StoragePath) -> list[StoragePath]:
    """Return the staging directory of each unfinished write to a remote store."""
    prefix = f".{_STAGING_LABEL}."
    return [directory for directory in list_staging(path) if directory.name.startswith(prefix)]


def remove_orphaned_writes(path: StoragePath) -> None:
    directories = list_writes(path)
    if directories and all(get_owner_state(directory) == "dead" for directory in directories):
        remove_unreferenced_chunks(path)
        for directory in directories:
            directory.remove()


def remove_unreferenced_chunks(path: StoragePath) -> None:
    path.remove_files(_find_unreferenced_chunks(path, path.find_files()))


def select_store_keys(path: StoragePath, keys: Collection[str]) -> list[str]:
    """Return `keys` without those of an unfinished write. Any other directory keeps them all."""
    staged = {key for key in keys if is_staging_name(key.partition("/")[0])}
    if not staged and ".zgroup" not in keys:
        return list(keys)
    unfinished = staged.union(_find_unreferenced_chunks(path, keys))
    return [key for key in keys if key not in unfinished]


def _find_unreferenced_chunks(path: StoragePath, keys: Collection[str]) -> list[str]:
    separators = _read_separators(path, keys)
    if "" in separators:  # the root is an array, whose chunk keys can look like any array's
        return []
    unreferenced = []
    for match in filter(None, map(_CHUNK_KEY.fullmatch, keys)):
        name = match["array"]
        if name in separators:
            is_referenced = separators[name] == match["separator"]
        else:
            is_referenced = any(f"{name}/{file}" in keys for file in ZARR_METADATA_FILES)
        if not is_referenced:
            unreferenced.append(match[0])
    return unreferenced


def _read_separators(path: StoragePath, keys: Collection[str]) -> dict[str, str]:
    """Return the dimension separator of each array that has format 2 chunk keys, by name."""
    consolidated = {}
    if ".zmetadata" in keys:
        with suppress(ValueError, KeyError):
            consolidated = json.loads((path / ".zmetadata").read_bytes())["metadata"]
    separators = {}
    for key in keys:
        name, _, filename = key.rpartition("/")
        if filename not in (".zarray", "zarr.json"):
            continue
        with suppress(ValueError):  # a damaged store can be replaced too
            metadata = consolidated.get(key) or json.loads((path / key).read_bytes())
            encoding = metadata.get("chunk_key_encoding", {})
            if filename == ".zarray":
                separators[name] = metadata.get("dimension_separator") or "."
            elif encoding.get("name") == "v2":
                separators[name] = encoding.get("configuration", {}).get("separator", ".")
            elif encoding and not name:
                separators[name] = "/"
    return separators
