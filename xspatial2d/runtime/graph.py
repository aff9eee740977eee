"""Lazy arrays and task graphs. Only this module uses the private APIs of xarray and Dask."""

import math
import os
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import xarray as xr
from dask._task_spec import convert_legacy_graph
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph as Graph
from dask.highlevelgraph import Layer as GraphLayer
from dask.highlevelgraph import MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key
from numpy.typing import DTypeLike
from xarray.backends import BackendArray
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK
from xarray.core import indexing

from xspatial2d.arrays import Array

# The netCDF C library is not thread-safe, so every caller shares xarray's lock.
NETCDF_LOCK = NETCDF4_PYTHON_LOCK
# A file whose blocks have a longer side is read by chunk, so that adjacent tasks share a block.
_MAX_DIRECT_BLOCK_SIDE = 1024

# An ascending slice for each dimension.
type Box = tuple[slice, ...]
type BoxReader = Callable[[Box], Array]
# Any array that can be sliced: NumPy's, Dask's, or one that reads from a file.
type WindowSource = Array | da.Array | xr.Variable | indexing.ImplicitToExplicitIndexingAdapter


class _BoxBackendArray(BackendArray):
    """An xarray backend array that delegates each read to `read_box`."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, read_box: BoxReader) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self._read_box = read_box

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        # xarray 2026.12 raises IndexError for an empty slice with a negative step.
        indexers = (
            slice(0, 0) if isinstance(indexer, slice) and not range(size)[indexer] else indexer
            for indexer, size in zip(key.tuple, self.shape, strict=True)
        )
        key = type(key)(tuple(indexers))
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read_basic_index)

    def _read_basic_index(self, key: tuple[int | slice, ...]) -> Array:
        spans = [
            range(*indexer.indices(size))
            if isinstance(indexer, slice)
            else range(indexer, indexer + 1)
            for indexer, size in zip(key, self.shape, strict=True)
        ]
        shape = [len(span) for span in spans]
        if 0 in shape:
            values = np.empty(shape, self.dtype)
        else:
            box = tuple(slice(span[0], span[-1] + 1, span.step) for span in spans)
            values = self._read_box(box)
        # An integer indexer drops its dimension.
        return values[tuple(slice(None) if isinstance(indexer, slice) else 0 for indexer in key)]


def create_lazy_variable(
    sizes: Mapping[Hashable, int], dtype: DTypeLike, read_box: BoxReader
) -> xr.Variable:
    """Return a variable of `sizes` that calls `read_box` when its values are needed."""
    backend_array = _BoxBackendArray(tuple(sizes.values()), dtype, read_box)
    return xr.Variable(tuple(sizes), indexing.LazilyIndexedArray(backend_array))


def is_in_memory(variable: xr.Variable) -> bool:
    return variable._in_memory


def is_file_backed(variable: xr.Variable) -> bool:
    """Return whether xarray has yet to read the values of `variable` from a file."""
    if variable.chunks is None:
        return not is_in_memory(variable)
    return any(name.startswith("original-open_dataset") for name in variable.data.dask.layers)


def chunk_variable(
    variable: xr.Variable, chunks: int | str | tuple[int, ...] | Mapping[Any, Any]
) -> xr.Variable:
    """Return `variable.chunk(chunks)`, without hashing the values to name the Dask array."""
    return variable.chunk(chunks, name=False)  # type: ignore[arg-type]


def get_window_source(variable: xr.Variable) -> Any:
    """Return the `WindowSource` from which windows of `variable` are cheapest to slice."""
    if variable.chunks is None:
        return variable.data if is_in_memory(variable) else variable
    array = variable.data
    block_sizes = variable.encoding.get("preferred_chunks", {}).values()
    has_small_blocks = all(np.max(size) <= _MAX_DIRECT_BLOCK_SIDE for size in block_sizes)
    # Bypass a Dask array that only wraps a file, so that a window reads no other cells.
    source_key = f"original-{array.name}"
    if has_small_blocks and source_key in array.dask.layers and _is_unlocked_getter(array):
        return array.dask.layers[source_key][source_key]
    return array


def _is_unlocked_getter(array: da.Array) -> bool:
    """Return whether the tasks of `array` only slice another array, without taking a lock."""
    task = getattr(array.dask.layers.get(array.name), "task", None)
    if task is None or task.func not in (da.core.getter, da.core.getter_nofancy):
        return False
    return not task.kwargs.get("lock")


def clone_array_tasks(array: da.Array) -> da.Array:
    """Return an equal array that shares no task with `array`.

    `dask.graph_manipulation.clone` is not enough: it still shares the dependencies of a slice.
    """
    token = uuid4().hex
    # Literal data and futures, which depend on their own key, need no copy.
    tasks = {
        key: node
        for key, node in convert_legacy_graph(dict(array.dask)).items()
        if not isinstance(node, DataNode) and key not in node.dependencies
    }
    if not all(key in tasks for key in flatten(array.__dask_keys__())):
        return array
    new_keys = {key: _append_token(key, token) for key in tasks}
    clones = {
        new_keys[key]: node.substitute(new_keys, new_keys[key]) for key, node in tasks.items()
    }
    name = f"{array.name}-{token}"
    graph = Graph.from_collections(name, clones, [array])
    return da.Array(graph, name, array.chunks, meta=array._meta)


def _append_token(key: Key, token: str) -> Key:
    if isinstance(key, tuple):
        return (f"{key[0]}-{token}", *key[1:])
    return f"{key}-{token}"


def map_elementwise(
    variable: xr.Variable, function: Callable[[Array], Array], dtype: DTypeLike
) -> xr.Variable:
    """Apply an elementwise `function`, keeping `variable` as lazy and as cheap to slice."""
    source = get_window_source(variable)
    if isinstance(source, da.Array):
        return variable.copy(deep=False, data=source.map_blocks(function, meta=np.empty(0, dtype)))
    if is_in_memory(variable):
        return variable.copy(deep=False, data=function(variable.data))
    result = create_lazy_variable(variable.sizes, dtype, partial(_apply_to_box, function, source))
    if variable.chunks is not None:
        result = chunk_variable(result, variable.chunksizes)
        result = annotate_variable_files(result, get_source_files(variable))
    result.attrs = variable.attrs
    result.encoding = variable.encoding
    return result


def _apply_to_box(function: Callable[[Array], Array], source: WindowSource, box: Box) -> Array:
    return function(np.asarray(source[box]))


class _SourceFilesLayer(MaterializedLayer):
    """A layer without tasks that records file `paths`. Every derived graph inherits it."""

    def __init__(self, paths: Iterable[str]) -> None:
        super().__init__({})
        self.paths = frozenset(paths)


def annotate_graph_files(graph: Graph, paths: Iterable[str]) -> Graph:
    """Return `graph` with a record that it reads the local files `paths`."""
    return _add_independent_layer(graph, f"files-{uuid4().hex}", _SourceFilesLayer(paths))


def annotate_variable_files(variable: xr.Variable, paths: Iterable[str]) -> xr.Variable:
    """Return the chunked `variable` with a record that it reads the local files `paths`."""
    array = variable.data
    graph = annotate_graph_files(array.dask, paths)
    return variable.copy(deep=False, data=_replace_graph(array, graph))


def get_source_files(*variables: xr.Variable) -> Sequence[str]:
    """Return the local files and stores that the lazy ones of `variables` are known to read."""
    paths: set[str] = set()
    for variable in variables:
        if variable.chunks is not None:
            layers = variable.data.dask.layers.values()
            paths.update(*(layer.paths for layer in layers if isinstance(layer, _SourceFilesLayer)))
        source_path = variable.encoding.get("source", "")
        if not is_in_memory(variable) and os.path.exists(source_path):
            paths.add(source_path)
    return sorted(paths)


class _LocalValueLayer(MaterializedLayer):
    """A layer without tasks that stores a value in this process. Pickling drops the value."""

    def __init__(self, value: object = None) -> None:
        super().__init__({})
        self.value = value

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _LocalValueLayer, ()


def attach_local_value(array: da.Array, value: object) -> da.Array:
    """Return `array` with a `value` that no array derived from it has."""
    graph = _add_independent_layer(array.dask, f"value-{array.name}", _LocalValueLayer(value))
    return _replace_graph(array, graph)


def get_local_value(array: da.Array) -> object:
    """Return the value that was attached to `array` itself, or None."""
    return getattr(array.dask.layers.get(f"value-{array.name}"), "value", None)


def _add_independent_layer(graph: Graph, name: str, layer: GraphLayer) -> Graph:
    return Graph({**graph.layers, name: layer}, {**graph.dependencies, name: set()})


def _replace_graph(array: da.Array, graph: Graph) -> da.Array:
    return da.Array(graph, array.name, array.chunks, meta=array._meta)


class LazyTaskLayer(GraphLayer):
    """An N-dimensional grid of tasks, each created on demand by `create_task(key, index)`."""

    has_legacy_tasks = False

    def __init__(
        self, label: str, shape: tuple[int, ...], create_task: Callable[..., Task]
    ) -> None:
        super().__init__()
        self.name = f"{label}-{uuid4().hex}"
        self.shape = shape
        self.create_task = create_task

    def __getitem__(self, key: Key) -> Task:
        if key not in self:
            raise KeyError(key)
        return self.create_task(key, key[1:])

    def __contains__(self, key: object) -> bool:
        return isinstance(key, tuple) and key[0] == self.name

    def __iter__(self) -> Iterator[Key]:
        return product([self.name], *map(range, self.shape))

    def __len__(self) -> int:
        return math.prod(self.shape)

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> set[Key]:
        return set(self)

    def cull(
        self, keys: set[Key], all_hlg_keys: Collection[Key]
    ) -> tuple[GraphLayer, dict[Key, set[Key]]]:
        """Create only the tasks for `keys`. Dask calls this when it optimises a graph."""
        tasks = {key: self[key] for key in keys if key in self}
        dependencies = {key: set(task.dependencies) for key, task in tasks.items()}
        return MaterializedLayer(tasks, annotations=self.annotations), dependencies

    def get_ref(self, *index: int) -> TaskRef:
        """Return a reference to the result of the task at `index`."""
        return TaskRef((self.name, *index))

    def build_graph(self, input_graphs: Iterable[Graph]) -> Graph:
        """Return a graph of this layer and the `input_graphs` on which its tasks depend."""
        inputs = Graph.merge(*input_graphs)
        dependencies = {**inputs.dependencies, self.name: set(inputs.layers)}
        return Graph({**inputs.layers, self.name: self}, dependencies)

    def build_array(
        self, chunks: Sequence[Sequence[int]], dtype: DTypeLike, input_graphs: Iterable[Graph]
    ) -> da.Array:
        """Return the Dask array that has one chunk for each task."""
        meta = np.empty((0,) * len(chunks), dtype)
        return da.Array(self.build_graph(input_graphs), self.name, chunks, meta=meta)


def create_shared_node(label: str, value: object) -> tuple[TaskRef, Graph]:
    """Return a reference to `value` for many tasks, and the graph that contains it.

    The value is sent to each worker once, and survives the loss of any worker.
    """
    key = f"{label}-{uuid4().hex}"
    layer = MaterializedLayer({key: DataNode(key, value)})
    return TaskRef(key), Graph({key: layer}, {key: set()})
