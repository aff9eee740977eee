"""Keep the samples' locations out of a report's maps, and list the files that reveal them."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

from xspatial2d.arrays import Array
from xspatial2d.features.table import FeatureTable
from xspatial2d.reporting.formatting import join_words

_LOCATIONS_PER_BLOCK = 5
_MIN_BLOCK_COUNT = 4
_MAX_BLOCK_COUNT = 64
_MIN_ISLAND_SAMPLE_COUNT = 10
_MAX_ISLAND_FRACTION = 0.1

# File stems. Safe outputs reveal no sample's location, some of them only without --samples.
_SAFE_STEMS = (
    "prediction",
    "baseline",
    "districts",
    "summary",
    "by_fold",
    "selected",
    "importance",
    "range_sensitivity",
    "left_out",
)
_SAFE_STEMS_WITHOUT_SAMPLES = ("report", "applicability")
_UNSAFE_STEMS = ("interval", "probability", "model", "predictions")
_EXPORT_SUFFIXES = (".tex", ".pdf", ".svg", ".png")


def average_in_blocks(layer: xr.DataArray, samples: FeatureTable) -> xr.DataArray:
    """Replace each valid cell of a (y, x) layer by the mean of its block in a regular lattice.

    A blur of any width would keep an extremum at each isolated sample. Block means have none, and
    the lattice depends on the number of sampled locations, not on their positions.
    """
    is_valid = layer.notnull().values
    location_count = len(np.unique(samples.sample_geometry.location_ids))
    block_count = np.clip(location_count / _LOCATIONS_PER_BLOCK, _MIN_BLOCK_COUNT, _MAX_BLOCK_COUNT)
    block_side = max(np.sqrt(is_valid.sum() / block_count), 1)
    row_count, column_count = layer.shape
    block_rows = _assign_axis_blocks(row_count, block_side)
    block_columns = _assign_axis_blocks(column_count, block_side)
    block_ids = block_rows[:, None] * column_count + block_columns
    means = pd.Series(layer.values.ravel()).groupby(block_ids.ravel()).transform("mean")
    return layer.copy(data=np.where(is_valid, means.to_numpy().reshape(layer.shape), np.nan))


def remove_sampled_islands(applicable: xr.DataArray, is_sampled: Array) -> xr.DataArray:
    """Set to 0 each small connected region of applicability that contains only a few samples.

    With smooth covariates, such a region is a disc centred on an isolated sample. Both arguments
    are (y, x).
    """
    is_valid = applicable.notnull().values
    # Nodata cells take the nearest valid value, so that a gap in the map splits no region.
    nearest = ndimage.distance_transform_edt(~is_valid, return_distances=False, return_indices=True)
    labels, region_count = ndimage.label(applicable.values[*nearest] == 1)
    cell_counts = np.bincount(labels[is_valid], minlength=region_count + 1)
    sample_counts = np.bincount(labels[is_sampled], minlength=region_count + 1)
    is_island = (
        (sample_counts > 0)
        & (sample_counts < _MIN_ISLAND_SAMPLE_COUNT)
        & (cell_counts < _MAX_ISLAND_FRACTION * is_valid.sum())
    )
    return applicable.where(~(is_island[labels] & is_valid), 0)


def describe_disclosure(file_names: Sequence[str], *, with_samples: bool) -> str:
    """List which of a command's `file_names` are safe to send, and which are not.

    Exported figures and tables are not listed: they disclose the same as the report.

    >>> print(describe_disclosure(["report.html", "model.s2d"], with_samples=False))
    Safe to send: report.html.
    Not safe to send if the samples' locations are confidential: model.s2d.
    """
    safe_stems = [*_SAFE_STEMS]
    unsafe_stems = [*_UNSAFE_STEMS]
    if with_samples:
        unsafe_stems += _SAFE_STEMS_WITHOUT_SAMPLES
    else:
        safe_stems += _SAFE_STEMS_WITHOUT_SAMPLES
    stems_by_heading = {
        "Safe to send": safe_stems,
        "Not safe to send if the samples' locations are confidential": unsafe_stems,
    }
    lines = []
    for heading, stems in stems_by_heading.items():
        names = [name for name in file_names if _is_output(name, stems)]
        if names:
            lines.append(f"{heading}: {join_words(names, max_count=len(names))}.")
    return "\n".join(lines)


def _assign_axis_blocks(cell_count: int, block_side: float) -> Array:
    """Return the block index of each cell along an axis, for blocks of about `block_side` cells."""
    block_count = max(round(cell_count / block_side), 1)
    return np.arange(cell_count) * block_count // cell_count


def _is_output(file_name: str, stems: Sequence[str]) -> bool:
    """Return whether `file_name` has one of `stems` and is not an exported figure or table."""
    path = PurePath(file_name)
    return path.stem in stems and path.suffix not in _EXPORT_SUFFIXES
