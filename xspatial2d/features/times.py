"""The time dimension of rasters, and the time at which each sample reads them."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, format_list
from xspatial2d.raster.stack import RasterStack
from xspatial2d.samples.column_types import infer_column_type
from xspatial2d.samples.columns import read_dates
from xspatial2d.samples.labels import match_labels, parse_labels


def find_time_dim(raster: RasterStack, table: pd.DataFrame) -> str | None:
    """Return the longest extra dimension of `raster` for which `table` has a column."""
    dims = [dim for dim in raster.extra_dims if dim in table.columns]
    return str(max(dims, key=lambda dim: raster.extra_dims[dim].size)) if dims else None


def get_time_index(raster: RasterStack, time_dim: str) -> pd.Index:
    """Return the labels of `time_dim`, which must be unique."""
    times = pd.Index(raster.extra_dims[time_dim].values, name=time_dim)
    if not times.is_unique:
        raise InputError(
            f"The rasters have {time_dim} {format_list(times[times.duplicated()])} more than once. "
            f"Keep one of each: ds.drop_duplicates({time_dim!r})."
        )
    return times


def match_times(requested: pd.Series, raster_times: pd.Index) -> Array:
    """Return the index of the equal label among `raster_times` for each of `requested`, or −1."""
    requested = requested.rename(raster_times.name)
    if infer_column_type(raster_times.to_series(), "dimension") == "dates":
        # cftime objects make an index of objects, and their calendar may have a 30 February.
        any_calendar = not isinstance(raster_times, pd.DatetimeIndex)
        raster_labels = read_dates(raster_times.to_series(), any_calendar=any_calendar)
        requested_labels = read_dates(requested, any_calendar=any_calendar)
    else:
        raster_labels = raster_times.tolist()
        requested_labels = match_labels(parse_labels(requested), raster_labels).tolist()
    indices: dict[Hashable, int] = {
        label: index for index, label in enumerate(raster_labels) if label is not None
    }
    return np.array([indices.get(label, -1) for label in requested_labels], int)


def build_missing_time_error(requested: pd.Series, raster_times: pd.Index) -> InputError:
    """Return the error for `requested` times that the rasters lack."""
    missing = format_list(requested.astype(str).unique(), 5, quoted=False)
    return InputError(
        f"The rasters have no {raster_times.name} {missing}: they have "
        f"{format_list(raster_times.astype(str), quoted=False)}. Dates must be equal, and are "
        "never matched to the nearest."
    )
