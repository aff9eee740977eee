"""Example data: a synthetic landscape, and the data sets of the publications."""

import warnings
from os import PathLike

import geopandas as gpd
import numpy as np
import pandas as pd
import pooch
import rdata
import shapely
import xarray as xr
from scipy.ndimage import gaussian_filter

from xspatial2d.arrays import Array
from xspatial2d.features.xarray_results import extract_cell_values, extract_neighbourhoods
from xspatial2d.io.cells import from_table
from xspatial2d.io.tables import read_samples
from xspatial2d.neighbourhood.statistics import NeighbourhoodQuantiles

type RastersAndSamples = tuple[xr.Dataset, gpd.GeoDataFrame]
type CacheDirectory = str | PathLike[str] | None

_GITHUB_URL = "https://raw.githubusercontent.com"
_SHA256_CHECKSUMS = {
    "grids": "04c4a4fb83776ee671dddde1437aa30432e893a10840f78984b5c0e53e039be9",
    "obs": "04d7c2ca9c8f836b1a6b925466e0da13374bf9a122b8563f1a813e60ee5a57df",
    "grid": "310f43782153c5ef521e78484d45352a7450624a2003ca2ee3245561e682ef5b",
    "zn": "f2b3896f2829ee5bc9a77f1b138ef000f44a775ae78910982e313fae5e2b555b",
}

# The grid of the synthetic landscape, in metres of UTM zone 50S.
_EPSG_CODE = 32750
_CELL_SIZE = 100
_WEST_EDGE = 400_000
_NORTH_EDGE = 6_500_000


def landscape(
    shape: tuple[int, int] = (240, 320), samples: int = 500, seed: int = 0
) -> RastersAndSamples:
    """Generate a synthetic landscape of 100 m cells with a known neighbourhood effect.

    The samples' `carbon` falls with `elevation` at the sample, and rises with the 0.9 quantile of
    `vegetation` within 1 km. `moisture` has no effect.

    Args:
        shape: The rows and columns of cells.
        samples: The number of samples.
        seed: The random seed.

    Returns:
        The rasters and the samples.

    >>> ds, points = landscape((60, 80), 100)
    >>> list(ds), len(points)
    (['elevation', 'vegetation', 'moisture'], 100)
    """
    rng = np.random.default_rng(seed)
    rasters = _generate_rasters(shape, rng)
    x = rng.uniform(rasters["x"].values.min(), rasters["x"].values.max(), samples)
    y = rng.uniform(rasters["y"].values.min(), rasters["y"].values.max(), samples)
    points = read_samples(pd.DataFrame({"x": x, "y": y}), crs=_EPSG_CODE)
    points["carbon"] = _generate_carbon(rasters, points, rng)
    return rasters, points


def districts(rasters: xr.Dataset, count: int = 6, seed: int = 0) -> gpd.GeoDataFrame:
    """Generate synthetic districts, each with a `name`, that partition a polygon in the rasters.

    Args:
        rasters: The rasters whose extent contains the districts.
        count: The number of districts.
        seed: The random seed.

    Returns:
        The polygons, in the rasters' CRS.

    >>> districts(landscape((60, 80), 100)[0], 2)["name"].tolist()
    ['District 1', 'District 2']
    """
    rng = np.random.default_rng(seed)
    bounds = np.reshape(rasters.rio.bounds(), (2, 2))
    outline = shapely.Polygon(_generate_ring(bounds, rng, vertex_count=24, max_radius=0.98))
    sites = shapely.MultiPoint(_generate_ring(bounds, rng, vertex_count=count, max_radius=0.5))
    voronoi_cells = shapely.get_parts(shapely.voronoi_polygons(sites, extend_to=outline))
    polygons = shapely.intersection(voronoi_cells, outline)
    names = [f"District {index + 1}" for index in range(count)]
    return gpd.GeoDataFrame({"name": names}, geometry=polygons, crs=rasters.rio.crs)


def chromium(
    cache: CacheDirectory = None,
    url: str = f"{_GITHUB_URL}/cran/SecDim/26e688b0500cd9639cddb78df7bc62a3d25de597/data/",
) -> RastersAndSamples:
    """Load elevation, and 614 samples of chromium and copper in Western Australia (Song 2022).

    Fetched once from the R package SecDim 3.2, by Yongze Song, under the GPL-2.

    Args:
        cache: The directory of the downloaded files. By default, the user's cache directory.
        url: The base URL of the files, to use a mirror.

    Returns:
        The rasters and the samples.

    >>> ds, points = chromium()
    >>> len(points)
    614
    """
    credit = "SecDim 3.2 (Yongze Song, GPL-2); Song (2022)"
    return _fetch_dataset(url, cache, cells_name="grids", samples_name="obs", credit=credit)


def zinc(
    cache: CacheDirectory = None,
    url: str = f"{_GITHUB_URL}/ausgis/geosimilarity/cd3b796d548f93982b068aaae7c7bd602533146f/data/",
) -> RastersAndSamples:
    """Load nine covariates, and 894 samples of zinc in Western Australia.

    Fetched once from the R package geosimilarity 3.10, by Yongze Song and contributors, under the
    GPL-3.

    Args:
        cache: The directory of the downloaded files. By default, the user's cache directory.
        url: The base URL of the files, to use a mirror.

    Returns:
        The rasters and the samples.

    >>> ds, points = zinc()
    >>> len(points)
    894
    """
    credit = "geosimilarity 3.10 (Yongze Song and contributors, GPL-3)"
    return _fetch_dataset(url, cache, cells_name="grid", samples_name="zn", credit=credit)


def _generate_rasters(shape: tuple[int, int], rng: np.random.Generator) -> xr.Dataset:
    def generate_field(sigma: float) -> Array:
        """Return (y, x) standardised white noise, smoothed by a Gaussian of `sigma` cells."""
        values = gaussian_filter(rng.standard_normal(shape, np.float32), sigma)
        return (values - values.mean()) / values.std()

    elevation = 400 + 60 * generate_field(20) + 8 * generate_field(3)
    # The local variance of vegetation varies in space, which the value of one cell cannot show.
    vegetation_trend = 0.4 + 0.03 * generate_field(10)
    vegetation = vegetation_trend + 0.07 * generate_field(1) * np.exp(0.5 * generate_field(9))
    moisture = 25 + 4 * generate_field(6)

    layers = {"elevation": elevation, "vegetation": vegetation, "moisture": moisture}
    row_count, column_count = shape
    coordinates = {
        "y": _NORTH_EDGE - _CELL_SIZE * (np.arange(row_count) + 0.5),
        "x": _WEST_EDGE + _CELL_SIZE * (np.arange(column_count) + 0.5),
    }
    variables = {name: (("y", "x"), values) for name, values in layers.items()}
    return xr.Dataset(variables, coordinates).rio.write_crs(_EPSG_CODE)


def _generate_carbon(
    rasters: xr.Dataset, points: gpd.GeoDataFrame, rng: np.random.Generator
) -> Array:
    """Return the (sample,) response that `landscape` describes, with Gaussian noise."""
    elevation = extract_cell_values(rasters["elevation"], points).values.ravel()
    statistic, labels = NeighbourhoodQuantiles.from_options(tau=0.9)
    vegetation_quantile = extract_neighbourhoods(
        rasters["vegetation"],
        points,
        statistic=statistic,
        labels=labels,
        b=1,
        units="km",
        support="point",
        chunks=None,
    ).values.ravel()
    vegetation_effect = (
        vegetation_quantile - vegetation_quantile.mean()
    ) / vegetation_quantile.std()
    signal = vegetation_effect - 0.5 * (elevation - 400) / 60
    return 12 + 2 * signal + rng.normal(0, 0.7, len(points))


def _generate_ring(
    bounds: Array, rng: np.random.Generator, *, vertex_count: int, max_radius: float
) -> Array:
    """Return (vertex, 2) coordinates at equal angles and random radii around the centre.

    `bounds` is [[min x, min y], [max x, max y]], and `max_radius` a fraction of its half extent.
    """
    centre = bounds.mean(axis=0)
    half_extent = np.diff(bounds, axis=0) / 2
    angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    radii = max_radius * rng.uniform(0.82, 1, (vertex_count, 1))
    return centre + half_extent * radii * np.column_stack([np.cos(angles), np.sin(angles)])


def _fetch_dataset(
    url: str, cache: CacheDirectory, *, cells_name: str, samples_name: str, credit: str
) -> RastersAndSamples:
    rasters = from_table(_fetch_table(url, cache, cells_name))
    points = read_samples(_fetch_table(url, cache, samples_name))
    for result in (rasters, points):
        result.attrs["credit"] = f"From the R package {credit}"
    return rasters, points


def _fetch_table(url: str, cache: CacheDirectory, name: str) -> pd.DataFrame:
    """Return the R data frame in `name`.rda, which is downloaded unless it is in `cache`."""
    file_name = f"{name}.rda"
    path = pooch.retrieve(
        f"{url.rstrip('/')}/{file_name}",
        known_hash=_SHA256_CHECKSUMS[name],
        fname=file_name,
        path=cache or pooch.os_cache("xspatial2d"),
    )
    with warnings.catch_warnings():
        # rdata has no constructor for a tibble, and correctly reads it as a data frame.
        warnings.filterwarnings("ignore", "Missing constructor for R class")
        table = rdata.read_rda(path)[name]
    return table.rename(columns=str).reset_index(drop=True)
