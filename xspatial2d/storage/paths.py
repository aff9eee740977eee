"""The fsspec layer: every path and URL is resolved here."""

import glob
import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

import fsspec
from fsspec.implementations.local import LocalFileSystem

from xspatial2d.errors import InputError, Option, StorageError

type StorageOptions = Mapping[str, Any] | None
type PathArgument = str | os.PathLike[str] | StoragePath

_SECRETS = re.compile(r"(?<=://)[^/@\s]+@|\?[^\s'\"]*=[^\s'\"]*")


def redact_secrets(text: str) -> str:
    """Remove user information and query strings from the URLs in `text`.

    >>> redact_secrets("https://me:word@example.org/dem.tif?signature=1 is gone")
    'https://example.org/dem.tif is gone'
    """
    return _SECRETS.sub("", text)


def resolve_url(url: str, options: StorageOptions) -> tuple[fsspec.AbstractFileSystem, str]:
    """Return the filesystem of `url`, without cached listings, and the path within it."""
    try:
        filesystem, path = fsspec.url_to_fs(url, **options or {})
    except ImportError as error:
        hint = str(error)  # fsspec's message names the package
        if re.search(r"\bs3a?://", url):
            hint = 'Install the s3 extra: run pip install ".[s3]" in a clone of xspatial2d.'
        raise InputError(
            f"The filesystem package for {redact_secrets(url)} is not installed. {hint}"
        ) from error
    except ValueError as error:
        raise InputError(redact_secrets(f"Cannot open {url}: {error}")) from error
    filesystem.invalidate_cache()
    return filesystem, path


@contextmanager
def translate_storage_errors(url: object) -> Iterator[None]:
    """Name `url` in the errors of a storage client, whose exceptions share no base class."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = redact_secrets(f"Cannot access {url} ({type(error).__name__}: {error}).")
        if isinstance(error, FileNotFoundError):
            raise FileNotFoundError(f"{cause} Check the URL and the endpoint.") from error
        raise StorageError(
            t"{cause} Check the URL, and the endpoint and credentials in the environment or in "
            t"{Option('storage_options')}."
        ) from error


@dataclass(frozen=True, kw_only=True)
class StoragePath:
    """A file or directory, local or remote. It can be pickled, and prints no credentials."""

    filesystem: fsspec.AbstractFileSystem
    path: str

    @classmethod
    def from_argument(cls, argument: PathArgument, options: StorageOptions = None) -> StoragePath:
        if isinstance(argument, StoragePath):
            return argument
        text = os.fspath(argument)
        # pathlib collapses the slashes of a URL, which would then name a local directory.
        collapsed = re.match(r"(\w{2,}):[/\\](?![/\\])", text)
        if collapsed and collapsed[1] in fsspec.available_protocols():
            text = f"{collapsed[1]}://{Path(text[collapsed.end() :]).as_posix()}"
        if "://" not in text:
            return cls(filesystem=LocalFileSystem(), path=Path(text).expanduser().as_posix())
        filesystem, path = resolve_url(text, options)
        return cls(filesystem=filesystem, path=path.rstrip("/"))

    def __str__(self) -> str:
        if self.is_local:
            return str(Path(self.path))
        return redact_secrets(self.filesystem.unstrip_protocol(self.path))

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def parent(self) -> Self:
        if self.is_local:
            return replace(self, path=Path(self.path).parent.as_posix())
        return replace(self, path=self.path.rpartition("/")[0])

    def to_result(self) -> Path | str:
        """Return what the public writers return: a `Path` if local, or else the URL."""
        return Path(self.path) if self.is_local else self.filesystem.unstrip_protocol(self.path)

    def resolve(self) -> Self:
        """Make a local path absolute, and follow its symbolic links."""
        return replace(self, path=Path(self.path).resolve().as_posix()) if self.is_local else self

    @contextmanager
    def _access(self) -> Iterator[fsspec.AbstractFileSystem]:
        if self.is_local:
            yield self.filesystem
            return
        self.filesystem.invalidate_cache()
        with translate_storage_errors(self):
            yield self.filesystem

    def exists(self) -> bool:
        with self._access() as filesystem:
            return bool(filesystem.exists(self.path))

    def is_directory(self) -> bool:
        with self._access() as filesystem:
            return bool(filesystem.isdir(self.path))

    def list_names(self) -> list[str]:
        """Return the names in a directory, or none if it is absent."""
        with suppress(FileNotFoundError, NotADirectoryError), self._access() as filesystem:
            if self.is_local:
                return sorted(os.listdir(self.path))
            paths = {path.rstrip("/") for path in filesystem.ls(self.path, detail=False)}
            return sorted(PurePosixPath(path).name for path in paths - {self.path})
        return []

    def find_files(self) -> dict[str, dict[str, Any]]:
        """Return fsspec's details of each file below a directory, by relative path."""
        root = self.resolve().path + "/"
        with self._access() as filesystem:
            files = filesystem.find(root, detail=True)
        return {
            path.removeprefix(root): details
            for path, details in files.items()
            if path.startswith(root) and not path.endswith("/")
        }

    def compute_checksum(self, details: Mapping[str, object] | None = None) -> str:
        """Return a file's ETag, which needs no download, or else its MD5, as most ETags are."""
        with self._access() as filesystem:
            details = details or filesystem.info(self.path)
            etag = details.get("ETag") or details.get("etag")
            if etag:
                return str(etag).strip('"')
            with filesystem.open(self.path) as file:
                digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
            return digest.hexdigest()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._access() as filesystem, filesystem.open(self.path) as file:
            yield file

    def read_bytes(self) -> bytes:
        with self._access() as filesystem:
            return bytes(filesystem.cat_file(self.path))

    def write_bytes(self, content: bytes) -> None:
        with self._access() as filesystem:
            if self.is_local:
                Path(self.path).parent.mkdir(parents=True, exist_ok=True)
            filesystem.pipe_file(self.path, content)

    def upload(self, source: Path) -> None:
        with self._access() as filesystem:
            filesystem.put_file(str(source), self.path)

    def copy_to(self, target: StoragePath) -> None:
        """Copy one file within its filesystem. An object store does that on the server."""
        with target._access() as filesystem:
            filesystem.cp_file(self.path, target.path)

    def remove(self) -> None:
        """Remove a file or a directory tree, if it exists."""
        with suppress(FileNotFoundError), self._access() as filesystem:
            if not self.is_local:
                filesystem.rm(glob.escape(self.path), recursive=True)
            elif os.path.isdir(self.path) and not os.path.islink(self.path):
                shutil.rmtree(self.path)
            else:
                os.remove(self.path)

    def remove_files(self, names: Iterable[str]) -> None:
        """Remove files below a remote directory, in bulk."""
        paths = [glob.escape((self / name).path) for name in names]
        if paths:
            with suppress(FileNotFoundError), self._access() as filesystem:
                filesystem.rm(paths)
