"""Dask graph utilities."""

import dask.array as da
import numpy as np

from xspatial2d.runtime.graph import clone_array_tasks


def test_cloned_array_shares_no_task_with_source():
    calls = []

    def record_call(block):
        calls.append(block.shape)
        return block

    source = da.ones((8, 8), chunks=4).map_blocks(record_call, meta=np.ones(0))
    source = source.rechunk(3)[1:]
    assert (source + clone_array_tasks(source)).sum().compute(optimize_graph=False) == 112
    # Each of the four chunks is computed for the source, and again for the clone.
    assert len(calls) == 8
