"""Single files that appear complete or not at all, locally or on an object store."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from xspatial2d.errors import Option, OutputExistsError
from xspatial2d.storage.paths import StoragePath
from xspatial2d.storage.staging import create_staging

# GDAL would read these stale files beside a new file, and prefer them to its metadata.
SIDECARS = (".aux.xml", ".ovr", ".msk", ".vat.dbf")


def check_writable(path: StoragePath, *, overwrite: bool) -> None:
    if not path.exists():
        return
    if path.is_directory():
        raise OutputExistsError(f"{path} is a directory. Pass the name of a file to write.")
    if not overwrite:
        raise OutputExistsError(
            t"{path} exists. Pass {Option('overwrite', value=True)} to replace it."
        )


def check_not_input(outputs: Iterable[StoragePath], inputs: Iterable[str]) -> None:
    """Raise if an output is one of `inputs`, or contains one, by any path, link or URL."""
    identities: set[object] = set()
    for source in inputs:
        if os.path.exists(source):
            real_path = Path(source).resolve()
            identities.update(map(_get_inode, (real_path, *real_path.parents)))
        else:
            parts = source.split("/")
            identities.update("/".join(parts[:count]) for count in range(1, len(parts) + 1))
    for output in outputs:
        if output.is_local and not output.exists():
            continue
        identity = _get_inode(Path(output.path)) if output.is_local else str(output)
        if identity in identities:
            raise OutputExistsError(
                f"{output} is an input of this computation, so it is never replaced. Choose "
                "another path."
            )


def _get_inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def stage_file(
    path: StoragePath, *, overwrite: bool, sidecars: Sequence[str] = ()
) -> Iterator[Path]:
    """Yield a local path to write, which then replaces `path` and its `sidecars`."""
    check_writable(path, overwrite=overwrite)
    target = path.resolve()
    with create_staging(target.parent, target.name) as staging:
        staged_file = staging.local / f"finished{Path(target.name).suffix}"
        yield staged_file
        check_writable(target, overwrite=overwrite)
        _publish_file(staged_file, target)
        for suffix in sidecars:
            for stale in {path, target}:
                (stale.parent / f"{stale.name}{suffix}").remove()
            sidecar = Path(f"{staged_file}{suffix}")
            if sidecar.exists():
                _publish_file(sidecar, target.parent / f"{target.name}{suffix}")


def _publish_file(source: Path, target: StoragePath) -> None:
    """Both a rename and an upload to an object store are atomic."""
    if target.is_local:
        source.replace(target.path)
    else:
        target.upload(source)
