"""Checks of the arrays in a model file. Kernels check no bounds, so no index may be trusted."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from xspatial2d.arrays import Array
from xspatial2d.kernels.forest import Trees
from xspatial2d.serialization.archive import Document


def get_array(document: Document, key: str, dtype: DTypeLike, shape: Sequence[int | None]) -> Array:
    """Return the array `document[key]`, which must be finite. None in `shape` allows any size."""
    array = document[key]
    has_shape = np.ndim(array) == len(shape) and all(
        expected in (None, size) for expected, size in zip(shape, np.shape(array), strict=True)
    )
    if not isinstance(array, np.ndarray) or array.dtype != dtype or not has_shape:
        raise ValueError(f"{key} must be an array of {np.dtype(dtype)} with shape {tuple(shape)}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{key} has missing values")
    return np.ascontiguousarray(array)


def parse_indices(name: str, indices: ArrayLike, count: int) -> Array:
    """Return `indices` as an array, each of which must be an integer from 0 to `count` − 1."""
    array = np.asarray(indices)
    if array.ndim != 1 or not np.isin(array, np.arange(count)).all():
        raise ValueError(f"{name} has an index outside 0 to {count - 1}")
    return array.astype(np.int64)


def check_trees(trees: Trees, feature_count: int) -> None:
    """Check that each node is reached at most once from the roots, and splits on a feature."""
    is_reached = np.zeros(len(trees.nodes), bool)
    references = trees.roots
    if not len(references):
        raise ValueError("the forest has no trees")
    while len(references):
        indices = np.where(references < 0, ~references, references)
        if indices.max() >= len(trees.nodes):
            raise ValueError("a node of the forest is out of range")
        if is_reached[indices].any() or len(np.unique(indices)) < len(indices):
            raise ValueError("the nodes of the forest do not form trees")
        is_reached[indices] = True
        splits = trees.nodes[references[references >= 0]]
        parse_indices("a tree's split feature", splits["variable"], feature_count)
        references = np.concatenate([splits["left"], splits["right"]])
