"""Computing a large result in batches of chunks, on the active Dask scheduler."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import dask
import dask.array as da
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode
from dask.typing import Key, SchedulerGetCallable

from xspatial2d.arrays import Array
from xspatial2d.runtime.parallel import count_workers
from xspatial2d.runtime.progress import create_progress_bar, get_active_client

if TYPE_CHECKING:
    from dask._task_spec import GraphNode
    from distributed import Client, Future

# A batch ends after the tile at which it reaches either of these, per thread.
_BATCH_TILES = 8
_BATCH_BYTES = 2**26
# Above this size per thread, a batch ends within a tile.
_MAX_BATCH_BYTES = 4 * _BATCH_BYTES

type Graph = dict[Key, GraphNode]
type Batch = list[Key]
# Called with the index of an array, the index of a chunk in that array, and the chunk.
type Consumer = Callable[[int, tuple[int, ...], Array], None]


class Sink(NamedTuple):
    """An open output: the (..., y, x) arrays to compute, and the consumer of their chunks."""

    arrays: Sequence[da.Array]
    consume: Consumer


def write_sinks(outputs: Iterable[AbstractContextManager[Sink]], description: str) -> None:
    """Open `outputs`, fill them in one pass so that they share tasks, and close them."""
    with ExitStack() as stack:
        sinks = [stack.enter_context(output) for output in outputs]
        destinations = [(sink, index) for sink in sinks for index in range(len(sink.arrays))]

        def dispatch_chunk(array_index: int, chunk_index: tuple[int, ...], chunk: Array) -> None:
            sink, index_in_sink = destinations[array_index]
            sink.consume(index_in_sink, chunk_index, chunk)

        arrays = [array for sink in sinks for array in sink.arrays]
        stream_chunks(arrays, dispatch_chunk, description)


def stream_chunks(arrays: Sequence[da.Array], consume: Consumer, description: str) -> None:
    """Pass every chunk to `consume`, in this process. `arrays` must have equal spatial chunks."""
    client = get_active_client()
    thread_count = sum(client.nthreads().values()) if client else count_workers(_MAX_BATCH_BYTES)
    batches = list(_split_into_batches(arrays, max(thread_count, 1)))
    keys = [key for batch in batches for key in batch]
    with dask.config.set({"optimization.fuse.active": True}):
        graph = da.optimize(HighLevelGraph.merge(*(array.dask for array in arrays)), keys)
    indices_by_name: dict[str, list[int]] = {}
    for array_index, array in enumerate(arrays):
        indices_by_name.setdefault(array.name, []).append(array_index)

    with create_progress_bar(description, len(keys)) as progress:

        def deliver_chunk(key: Key, chunk: Array) -> None:
            for array_index in indices_by_name[key[0]]:
                consume(array_index, key[1:], chunk)
            progress.update()

        if client:
            _compute_on_cluster(client, graph, batches, deliver_chunk)
        else:
            _compute_locally(get_scheduler(collections=arrays), graph, batches, deliver_chunk)


def _split_into_batches(arrays: Sequence[da.Array], thread_count: int) -> Iterator[Batch]:
    """Yield the chunk keys in order of tile, because the chunks of a tile share tasks."""
    distinct_arrays = {array.name: array for array in arrays}.values()
    batch: Batch = []
    tile_count = 0
    byte_count = 0
    for tile_index in product(*map(range, arrays[0].numblocks[-2:])):
        for array in distinct_arrays:
            for leading_index in product(*map(range, array.numblocks[:-2])):
                if byte_count > thread_count * _MAX_BATCH_BYTES:
                    yield batch
                    batch = []
                    tile_count = byte_count = 0
                batch.append((array.name, *leading_index, *tile_index))
                byte_count += math.prod(array.chunksize) * array.dtype.itemsize
        tile_count += 1
        if tile_count >= thread_count * _BATCH_TILES or byte_count >= thread_count * _BATCH_BYTES:
            yield batch
            batch = []
            tile_count = byte_count = 0
    if batch:
        yield batch


def _cull_graph(graph: Graph, keys: Iterable[Key], computed_keys: Iterable[Key] = ()) -> Graph:
    """Return the tasks that `keys` depend on. The search stops at `computed_keys`."""
    tasks: Graph = {}
    pending = list(keys)
    excluded = set(computed_keys)
    while pending:
        key = pending.pop()
        if key in graph and key not in tasks and key not in excluded:
            tasks[key] = graph[key]
            pending.extend(graph[key].dependencies)
    return tasks


def _find_shared_keys(graph: Graph, batches: list[Batch]) -> list[Key]:
    """Return the keys, such as a model's, that both the first and the last chunk depend on.

    They are computed once, and sent to each worker once.
    """
    if len(batches) == 1:
        return []
    first_tasks = _cull_graph(graph, batches[0][:1])
    last_tasks = _cull_graph(graph, batches[-1][-1:])
    shared_keys = first_tasks.keys() & last_tasks.keys()
    unshared_keys = first_tasks.keys() - shared_keys
    dependencies = {dependency for key in unshared_keys for dependency in graph[key].dependencies}
    return list(dependencies & shared_keys)


def _compute_locally(
    compute_keys: SchedulerGetCallable,
    graph: Graph,
    batches: list[Batch],
    deliver_chunk: Callable[[Key, Array], None],
) -> None:
    shared_keys = _find_shared_keys(graph, batches)
    if shared_keys:
        values = compute_keys(_cull_graph(graph, shared_keys), shared_keys)
        graph |= {key: DataNode(key, value) for key, value in zip(shared_keys, values, strict=True)}
    for batch in batches:
        # No name is bound to the batch's results, so they are freed before the next batch.
        for key, chunk in zip(batch, compute_keys(_cull_graph(graph, batch), batch), strict=True):
            deliver_chunk(key, chunk)


def _compute_on_cluster(
    client: Client, graph: Graph, batches: list[Batch], deliver_chunk: Callable[[Key, Array], None]
) -> None:
    """Keep two batches in flight. The scheduler stores each task, so a worker may be lost."""
    from distributed import as_completed

    shared_keys = _find_shared_keys(graph, batches)
    shared_futures = []
    if shared_keys:
        shared_futures = client.get(_cull_graph(graph, shared_keys), shared_keys, sync=False)
    completed = as_completed(loop=client.loop)
    pending: dict[Key, Future] = {}
    try:
        for batch in batches:
            futures = client.get(_cull_graph(graph, batch, shared_keys), batch, sync=False)
            pending |= dict(zip(batch, futures, strict=True))
            completed.update(futures)
            del futures  # a reference would keep the delivered chunks on the workers
            max_pending = 0 if batch is batches[-1] else len(batch)
            while len(pending) > max_pending:
                key = next(completed).key
                deliver_chunk(key, pending.pop(key).result())
    finally:
        # Cancelling tasks that others depend on can fail an assertion in the scheduler.
        completed.clear()
        for future in (*pending.values(), *shared_futures):
            future.release()
