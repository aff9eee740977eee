"""Opening an area, districts or test samples from a path or a URL."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely

from xspatial2d.arrays import Array
from xspatial2d.io.opening import open_covariates
from xspatial2d.io.tables import read_samples
from xspatial2d.raster.georeference import Spatial
from xspatial2d.storage.paths import StorageOptions
from xspatial2d.storage.source import DataSource

_RASTER_SUFFIXES = "tiff?|vrt|nc4?|zarr|img|asc|jp2|sdat|rst|bil"

type VectorSource = (
    pd.DataFrame
    | gpd.GeoSeries
    | shapely.Geometry
    | Sequence[shapely.Geometry]
    | str
    | PathLike[str]
)
type AreaSource = VectorSource | Spatial | Array


def open_vector_or_mask(
    source: AreaSource | None, layer: str | None = None, storage_options: StorageOptions = None
) -> Any:
    """Read `source` if it is a path or a URL, and otherwise return it unchanged."""
    if not isinstance(source, str | PathLike):
        return source
    if DataSource(source).has_suffix(_RASTER_SUFFIXES):
        return open_covariates(source, storage_options=storage_options)
    return read_samples(source, layer=layer, storage_options=storage_options)
