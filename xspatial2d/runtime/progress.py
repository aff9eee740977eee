"""Progress bars for terminals and notebooks."""

import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from dask.base import get_scheduler
from dask.typing import DaskCollection
from tqdm.auto import tqdm
from tqdm.dask import TqdmCallback

if TYPE_CHECKING:
    from distributed import Client

_PROGRESS_DELAY_SECONDS = 2
_POLL_INTERVAL_SECONDS = 0.05


def create_progress_bar(
    description: str, total: int, items: Iterable[object] | None = None
) -> tqdm:
    """Return a progress bar that appears after a delay, on a terminal or in a notebook only."""
    return tqdm(
        items,
        desc=description,
        total=total,
        leave=False,
        delay=_PROGRESS_DELAY_SECONDS,
        disable=not _is_interactive(),
    )


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def get_active_client() -> Client | None:
    """Return the `distributed` client that Dask would compute on, or None."""
    scheduler_owner = getattr(get_scheduler(), "__self__", None)
    return scheduler_owner if hasattr(scheduler_owner, "scheduler_info") else None


def compute_with_progress(collection: DaskCollection, description: str) -> Any:
    """Compute `collection` on the active scheduler, with a progress bar if interactive."""
    if not _is_interactive():
        return collection.compute()
    client = get_active_client()
    if client is None:
        with TqdmCallback(desc=description, leave=False, delay=_PROGRESS_DELAY_SECONDS):
            return collection.compute()
    # Local callbacks do not see a cluster's tasks, so the bar shows only the elapsed time.
    future = client.compute(collection)
    with create_progress_bar(description, 0) as progress:
        while not future.done():
            time.sleep(_POLL_INTERVAL_SECONDS)
            progress.update(0)
    return future.result()
