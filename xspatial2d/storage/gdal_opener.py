"""Opening a raster in GDAL, with bytes from an fsspec filesystem."""

import glob
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from io import RawIOBase
from typing import IO, Any

import fsspec
import rasterio
from fsspec.implementations.http import HTTPFileSystem
from rasterio.abc import FileContainer

# fsspec reads up to 50 MB ahead by default, which is far more than a sample's window.
_BLOCK_BYTES = 2**17
# rasterio tests an opener with this path, which on S3 would be a request to a third party's bucket.
_PROBE_PATH = "test/test"


@contextmanager
def open_through_fsspec(
    filesystem: fsspec.AbstractFileSystem, path: str, absent_paths: set[str]
) -> Iterator[rasterio.DatasetReader]:
    """Open `path`, and add the missing sidecars that GDAL probes for to `absent_paths`.

    A file is opened again for each window, and each probe would otherwise cost two requests.
    """
    opener = _Opener(filesystem, path, absent_paths)
    try:
        with rasterio.open(path, opener=opener) as dataset:
            yield dataset
    finally:
        absent_paths.discard(path)  # the raster itself can reappear
        # An exception cannot pass through GDAL, and some drivers fill a short read with zeros.
        for error in opener.errors:
            if isinstance(error, Exception):
                raise rasterio.RasterioIOError(str(error)) from error
            raise error


class _Opener(FileContainer):
    def __init__(
        self, filesystem: fsspec.AbstractFileSystem, path: str, absent_paths: set[str]
    ) -> None:
        self._filesystem = filesystem
        self._path = path
        self._stem = posixpath.splitext(path)[0]
        self._absent_paths = absent_paths
        self._details: dict[str, dict[str, Any]] = {}
        self.errors: list[BaseException] = []

    @cached_property
    def _sidecar_paths(self) -> list[str] | None:
        """The paths that share the raster's stem, from one listing, if the server allows that."""
        if isinstance(self._filesystem, HTTPFileSystem):
            return None
        try:
            paths = list(self._filesystem.glob(f"{glob.escape(self._stem)}*"))
        except PermissionError:
            return None
        return paths if self._path in paths else None

    def _fetch_details(self, path: str) -> dict[str, Any]:
        suffix = path.removeprefix(self._stem)
        is_sidecar = path not in (self._path, suffix) and "/" not in suffix
        if is_sidecar and self._sidecar_paths and path not in self._sidecar_paths:
            raise FileNotFoundError(path)
        return dict(self._filesystem.info(path))

    def _get_details(self, path: str) -> dict[str, Any]:
        """Return fsspec's details of `path`, or an empty dict if it is absent."""
        is_known = path in self._details or path in self._absent_paths or path == _PROBE_PATH
        if not is_known and not self.errors:
            try:
                self._details[path] = self._fetch_details(path)
            except FileNotFoundError, PermissionError:  # S3's answer without the right to list
                self._absent_paths.add(path)
            except BaseException as error:
                self.errors.append(error)
        return self._details.get(path, {})

    def open(self, path: str, mode: str = "rb", **options: object) -> RawIOBase:
        if not self.isfile(path):
            raise FileNotFoundError(path)
        try:
            return _Reader(self._filesystem.open(path, block_size=_BLOCK_BYTES), self.errors)
        except BaseException as error:
            self.errors.append(error)
            raise

    def isfile(self, path: str) -> bool:
        return self._get_details(path).get("type") == "file"

    def isdir(self, path: str) -> bool:
        return self._get_details(path).get("type") == "directory"

    def ls(self, path: str) -> list[str]:
        return list(self._filesystem.ls(path, detail=False))

    def mtime(self, path: str) -> int:
        return 0

    def size(self, path: str) -> int:
        return int(self._get_details(path).get("size") or 0)

    def rm(self, path: str) -> None:
        raise PermissionError(f"{path} is an input, and is read-only.")


class _Reader(RawIOBase):
    """A file that is equal only to itself, and records read errors in `errors`.

    rasterio keeps open files alive as the keys of a dict. Two fsspec files of one path are equal,
    so one of them would be freed while GDAL still reads it.
    """

    def __init__(self, file: IO[bytes], errors: list[BaseException]) -> None:
        self._file = file
        self._errors = errors

    def read(self, size: int = -1) -> bytes:
        try:
            return self._file.read(size)
        except BaseException as error:
            self._errors.append(error)
            return b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def close(self) -> None:
        self._file.close()
        super().close()
