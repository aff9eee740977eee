"""Replacing several outputs together, with a rollback if any step fails."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

from xspatial2d.storage.paths import StoragePath


class Transaction:
    """A local path is a file or a directory. A remote path given to `replace` is one file."""

    def __init__(self, rollback: ExitStack) -> None:
        self._rollback = rollback
        self.backups: list[StoragePath] = []
        # Remote files to remove after the commit, by directory.
        self.obsolete: dict[StoragePath, list[str]] = {}

    def replace(self, source: StoragePath, target: StoragePath) -> None:
        target = target.resolve()  # a symbolic link stays, and its target is replaced
        if target.is_local:
            self.remove(target)
            self._move(source, target)
            return
        if not self._back_up(target):
            self._rollback.callback(target.remove)
        source.copy_to(target)

    def remove(self, target: StoragePath) -> None:
        """Remove a local path or a remote file now. A rollback restores it."""
        if not target.is_local:
            if self._back_up(target):
                target.remove()
        elif target.exists():
            self._move(target, self._add_backup(target))

    def remove_after_commit(self, directory: StoragePath, names: Iterable[str]) -> None:
        """Remove remote files once no rollback can need them, so that they need no backup."""
        self.obsolete.setdefault(directory, []).extend(names)

    def list_discarded(self, directory: StoragePath) -> list[str]:
        """Return the relative paths in a remote `directory` that will be gone after the commit."""
        prefix = f"{directory.path}/"
        backups = [backup.path for backup in self.backups if backup.path.startswith(prefix)]
        return [*self.obsolete.get(directory, ()), *(path.removeprefix(prefix) for path in backups)]

    def _add_backup(self, target: StoragePath) -> StoragePath:
        self.backups.append(target.parent / f".{target.name}.{uuid4().hex[:8]}.former")
        return self.backups[-1]

    def _back_up(self, target: StoragePath) -> bool:
        if not target.exists():
            return False
        backup = self._add_backup(target)
        target.copy_to(backup)
        self._rollback.callback(backup.copy_to, target)
        return True

    def _move(self, source: StoragePath, target: StoragePath) -> None:
        shutil.move(Path(source.path), Path(target.path))
        self._rollback.callback(shutil.move, Path(target.path), Path(source.path))


@contextmanager
def begin_transaction() -> Iterator[Transaction]:
    """Commit after the block, or roll back if it raises. A failed rollback keeps the backups."""
    rollback = ExitStack()
    transaction = Transaction(rollback)
    try:
        yield transaction
    except BaseException:
        rollback.close()
        _remove_backups(transaction)
        raise
    _remove_backups(transaction)
    for directory, names in transaction.obsolete.items():
        directory.remove_files(names)


def _remove_backups(transaction: Transaction) -> None:
    for backup in transaction.backups:
        backup.remove()
