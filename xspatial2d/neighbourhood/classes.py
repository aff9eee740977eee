"""Finding the classes of a categorical layer."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from dask.task_spec import Task
from dask.typing import Key

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.neighbourhood.grid import Tiling
from xspatial2d.neighbourhood.windows import Window, WindowReader
from xspatial2d.raster.covariates import normalise_class_code
from xspatial2d.raster.stack import Layer
from xspatial2d.runtime.graph import LazyTaskLayer
from xspatial2d.samples.labels import Label

MAX_CLASSES = 1000
# One code more than the limit is enough to detect that it is exceeded.
_CODES_PER_WINDOW = MAX_CLASSES + 1
_SCAN_TILE_SHAPE = (1024, 1024)


def find_layer_classes(
    grid_metric: GridMetric, layer: Layer, windows: Sequence[Window] | None = None
) -> list[Label]:
    """Return the sorted labels of the classes of `layer` that occur in `windows`.

    Without `windows`, return the classes that the layer declares, or else scan all its cells.
    """
    if windows is None:
        if layer.classes:
            return sorted(layer.classes)
        tiling = Tiling(grid_metric=grid_metric, tile_shape=_SCAN_TILE_SHAPE)
        windows = [tiling.get_window(*index) for index in product(*map(range, tiling.tile_counts))]
    codes = _scan_codes(grid_metric, layer, windows)
    if len(codes) > MAX_CLASSES:
        raise InputError(
            t"Categorical covariate {layer.name!r} has more than {MAX_CLASSES:,} classes. Merge "
            t"classes or, if it is continuous, pass {Option('continuous', layer.name)}."
        )
    labels_by_code = {code: label for label, code in (layer.classes or {}).items()}
    return sorted(labels_by_code.get(code, normalise_class_code(code)) for code in codes)


def _scan_codes(grid_metric: GridMetric, layer: Layer, windows: Sequence[Window]) -> list[float]:
    """Read `windows`, and return the distinct valid values in them."""
    reader = WindowReader(layer, grid_metric)
    scans = LazyTaskLayer("classes", (len(windows),), partial(_create_scan_task, reader, windows))
    chunks = ((_CODES_PER_WINDOW,) * len(windows),)
    padded_codes = scans.build_array(chunks, layer.dtype, [reader.graph]).compute()
    return np.unique(padded_codes[~np.isnan(padded_codes)]).tolist()


def _create_scan_task(
    reader: WindowReader, windows: Sequence[Window], key: Key, index: tuple[int]
) -> Task:
    return Task(key, _find_distinct_codes, reader.build_read_task(windows[index[0]]))


def _find_distinct_codes(values: Array) -> Array:
    """Return distinct valid `values`, truncated or padded with NaN to `_CODES_PER_WINDOW`."""
    codes = pd.unique(values[~np.isnan(values)])[:_CODES_PER_WINDOW]
    return np.pad(codes, (0, _CODES_PER_WINDOW - len(codes)), constant_values=np.nan)
