"""Staging directories, and the removal of those that a dead process left.

The owner of a staging directory holds a lock on a local file, which the operating system releases
when the process dies. A remote staging directory records the host and the path of that lock.
"""

import errno
import json
import re
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from uuid import uuid4

import locket

from xspatial2d.storage.paths import StoragePath

_STAGING_NAME = re.compile(r"\..+\.[a-z0-9_]{8}\.partial")
_OWNER_FILE = ".owner"
# A local staging directory without a lock file is orphaned once it is unmodified for this long.
_UNLOCKED_TIMEOUT_SECONDS = 24 * 3600
_MAX_REMOVAL_ATTEMPTS = 100


@dataclass(frozen=True, kw_only=True)
class Staging:
    """Files are written to `local`, and published from `directory`, which is beside their target.

    The two differ only for a remote target. `marker` exists for as long as the write is active.
    """

    local: Path
    directory: StoragePath
    marker: StoragePath

    def upload(self, name: str) -> StoragePath:
        """Return the path in `directory` of the file `name` in `local`."""
        if not self.directory.is_local:
            (self.directory / name).upload(self.local / name)
        return self.directory / name


@contextmanager
def create_staging(parent: StoragePath, label: str) -> Iterator[Staging]:
    """Create a staging directory in `parent`, after removing the orphaned ones there."""
    parent = parent.resolve()
    remove_orphaned_staging(parent)
    directory = parent / f".{label}.{uuid4().hex[:8]}.partial"
    with ExitStack() as cleanup:
        if parent.is_local:
            local = Path(directory.path)
            local.parent.mkdir(parents=True, exist_ok=True)
            # The lock precedes the directory, so no other process finds it unlocked.
            marker = StoragePath.from_argument(_get_lock_path(local))
            cleanup.callback(_remove_quietly, marker)
            with suppress(OSError):  # a filesystem without locks; get_owner_state gives "unknown"
                cleanup.enter_context(locket.lock_file(marker.path))
            cleanup.callback(_remove_quietly, directory)
            local.mkdir()
        else:
            temporary = StoragePath.from_argument(tempfile.gettempdir())
            local_staging = cleanup.enter_context(create_staging(temporary, "xspatial2d"))
            local = local_staging.local
            marker = directory / _OWNER_FILE
            owner = {"host": socket.gethostname(), "lock": local_staging.marker.path}
            marker.write_bytes(json.dumps(owner).encode())
            cleanup.callback(_remove_quietly, directory)
        yield Staging(local=local, directory=directory, marker=marker)


def is_staging_name(name: str) -> bool:
    return _STAGING_NAME.fullmatch(name) is not None


def list_staging(parent: StoragePath) -> list[StoragePath]:
    return [parent / name for name in parent.list_names() if is_staging_name(name)]


def get_owner_state(directory: StoragePath) -> Literal["live", "dead", "unknown"]:
    """Return the state of a staging directory's owner. It is unknown on another host."""
    try:
        if directory.is_local:
            lock_path = _get_lock_path(Path(directory.path))
            if not lock_path.exists():
                return "dead" if _is_stale(Path(directory.path)) else "unknown"
        else:
            owner = json.loads((directory / _OWNER_FILE).read_bytes())
            if owner["host"] != socket.gethostname():
                return "unknown"
            lock_path = Path(owner["lock"])
            # The record is remote data, and taking a lock truncates the file.
            if not is_staging_name(lock_path.name.removesuffix(".lock")):
                return "unknown"
            if not lock_path.exists():
                return "dead"
        with locket.lock_file(lock_path.as_posix(), timeout=0):
            return "dead"
    except locket.LockError:
        return "live"
    except OSError, ValueError, KeyError:
        return "unknown"


def remove_orphaned_staging(parent: StoragePath) -> None:
    with suppress(PermissionError):  # a directory can be writable without being readable
        for directory in list_staging(parent):
            if get_owner_state(directory) == "dead" and directory.is_directory():
                _remove_quietly(directory)
                if directory.is_local:
                    _get_lock_path(Path(directory.path)).unlink(missing_ok=True)


def _get_lock_path(directory: Path) -> Path:
    return directory.with_name(f"{directory.name}.lock")


def _is_stale(directory: Path) -> bool:
    modified = max(path.stat().st_mtime for path in (directory, *directory.rglob("*")))
    return time.time() - modified > _UNLOCKED_TIMEOUT_SECONDS


def _remove_quietly(path: StoragePath) -> None:
    """A failed cleanup must not hide the result of the write. A later run tries again."""
    for _ in range(_MAX_REMOVAL_ATTEMPTS):
        try:
            path.remove()
        except OSError as error:
            if error.errno == errno.ENOTEMPTY:  # a task that is still running added a file
                continue
        return
