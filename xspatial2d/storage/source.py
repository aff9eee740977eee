"""An input file: how any process opens it, and whether it has changed since it was opened."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Self

import fsspec
import rasterio

from xspatial2d.errors import InputError
from xspatial2d.storage.gdal_opener import open_through_fsspec
from xspatial2d.storage.paths import StorageOptions, redact_secrets, resolve_url

_GDAL_SCHEMES = {"file", "zip", "tar", "gzip", "http", "https", "ftp", "s3", "gs", "az"}
# GDAL reads these too, but with its own endpoint and credentials, and not with fsspec's.
_OBJECT_STORE_SCHEMES = {"s3", "gs", "az"}
_DEFAULT_GDAL_CONFIG = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "GDAL_HTTP_MAX_RETRY": "5",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
}
# A path within a longer name: zip://survey.zip!dem.tif, zip://dem.tif::survey.zip, or
# NETCDF:"climate.nc":rain.
_WRAPPED_PATH = re.compile(
    r'(?P<prefix>.*::|(?:zip|tar|gzip)(?:\+file)?://|\w{3,}:(?!//)"?)'
    r'(?P<path>(?:[A-Za-z]:)?[^!":]+)'
    r"(?P<suffix>.*)"
)


class _ThreadLocalHandle(threading.local):
    """An open file for each thread. A pickled copy has none."""

    file: rasterio.DatasetReader | None = None

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


class DataSource:
    """A path, a URL or a GDAL dataset name. `str` redacts its credentials.

    Attributes:
        path: The full name. A local path in it is absolute, so that it is valid on workers that
            have another working directory.
        options: The storage options for fsspec.
        local_path: The local file or directory that `path` refers to, if there is one.
    """

    def __init__(self, path: str | os.PathLike[str], options: StorageOptions = None) -> None:
        self.path = os.path.expanduser(path).removeprefix("file://")
        self.options = dict(options or {})
        self.local_path: str | None = None
        wrapped = _WRAPPED_PATH.fullmatch(self.path)
        if os.path.exists(self.path):
            self.path = self.local_path = os.path.abspath(self.path)
        elif wrapped and os.path.exists(wrapped["path"]):
            self.local_path = os.path.abspath(wrapped["path"])
            self.path = f"{wrapped['prefix']}{self.local_path}{wrapped['suffix']}"
        self._gdal_config = _get_gdal_config()
        self._fingerprint = self._read_fingerprint()
        self._handle = _ThreadLocalHandle()
        self._absent_sidecars: set[str] = set()

    def __str__(self) -> str:
        return self.path if self.local_path else redact_secrets(self.path)

    def __getstate__(self) -> dict[str, object]:
        """Include the options of the active `rasterio.Env`, which applies to one process only."""
        return vars(self) | {"_gdal_config": self._gdal_config | _get_gdal_config()}

    @property
    def stem(self) -> str:
        """The name of the innermost file or subdataset, without its suffix."""
        name = str(self).partition("::")[0]
        return PurePath(re.split("[!:]", name)[-1]).stem

    def has_suffix(self, pattern: str) -> bool:
        """Return whether the suffix matches the regular expression `pattern`, in any case."""
        name = str(self).partition("::")[0]
        return re.search(rf"\.({pattern})/?$", name, re.IGNORECASE) is not None

    def get_filesystem(self) -> tuple[fsspec.AbstractFileSystem, str]:
        """Return the fsspec filesystem, and the path within it."""
        return resolve_url(self.path, self.options)

    @contextmanager
    def open_raster(self, *, keep_open: bool = False) -> Iterator[rasterio.DatasetReader]:
        """Open the file with GDAL. fsspec fetches the bytes from an object store.

        With `keep_open`, each thread keeps a local VRT open for its next read, because opening one
        parses the entry of every tile.
        """
        defaults = {
            key: value for key, value in _DEFAULT_GDAL_CONFIG.items() if key not in os.environ
        }
        with rasterio.Env():
            # `Env` itself rejects credentials, even those that it made from a session.
            rasterio.env.setenv(**defaults | self._gdal_config | _get_gdal_config())
            if self._needs_fsspec():
                filesystem, path = self.get_filesystem()
                with open_through_fsspec(filesystem, path, self._absent_sidecars) as file:
                    yield file
            elif keep_open and self.local_path and self.has_suffix("vrt"):
                if self._handle.file is None:
                    self._handle.file = rasterio.open(self.path)
                yield self._handle.file
            else:
                with rasterio.open(self.path) as file:
                    yield file

    @contextmanager
    def guard_read(self) -> Iterator[None]:
        """Raise `InputError` if the read in the block fails, or if the file has changed.

        The cells of a replaced file would otherwise be assigned to the original's grid.
        """
        try:
            yield
        except (OSError, RuntimeError, LookupError) as error:
            self.check_unchanged()
            cause = redact_secrets(str(error.__cause__ or error))
            raise InputError(f"Cannot read the cells of {self}: {cause}") from error
        self.check_unchanged()

    def check_unchanged(self, *, has_same_metadata: bool = True) -> None:
        """Raise if the local file has changed, or if the caller's `has_same_metadata` is false."""
        if self._read_fingerprint() != self._fingerprint or not has_same_metadata:
            raise InputError(
                f"{self} was replaced or deleted after it was opened, or a worker sees another "
                "file there. Open it again."
            )

    def _needs_fsspec(self) -> bool:
        scheme = fsspec.core.split_protocol(self.path)[0] or "file"
        is_native = set(scheme.split("+")) <= _GDAL_SCHEMES and "::" not in self.path
        has_remote_options = bool(self.options) and scheme != "file" and not self.local_path
        return not is_native or has_remote_options or scheme in _OBJECT_STORE_SCHEMES

    def _read_fingerprint(self) -> tuple[int, ...] | None:
        """Return a local file's size and modification time, () for a directory, or else None."""
        if self.local_path is None or not os.path.exists(self.local_path):
            return None
        if os.path.isdir(self.local_path):
            return ()
        status = os.stat(self.local_path)
        return status.st_size, status.st_mtime_ns


def _get_gdal_config() -> dict[str, object]:
    """Return the options of the active `rasterio.Env`."""
    config = rasterio.env.getenv() if rasterio.env.hasenv() else {}
    # The block cache is global to a process, so a read must not resize it.
    return {key: value for key, value in config.items() if key != "GDAL_CACHEMAX"}
