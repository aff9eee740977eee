"""Synthetic and real inputs, and the reference forest."""

import json
import os
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from scipy.ndimage import gaussian_filter
from sklearn.ensemble import RandomForestRegressor

import xspatial2d as s2d

DATA = Path(os.environ.get("XSPATIAL2D_DATA", Path(__file__).parents[2] / "shared" / "data"))
LANDSCAPES = DATA / "landscapes"
RANGES = [2, 6, 10, 14, 18]
_MAX_TERRAIN_SIZE = 4000


def make_reference_forest(**parameters):
    """Return scikit-learn's forest with the defaults of R's randomForest."""
    return RandomForestRegressor(
        500, max_features=1 / 3, min_samples_split=6, random_state=0, **parameters
    )


def make_terrain(shape, seed=0, dtype="f4", roughness=0.3):
    """Return a smooth surface of unit variance plus white noise of deviation `roughness`."""
    rng = np.random.default_rng(seed)
    surface = gaussian_filter(rng.standard_normal(shape, dtype), 8)
    return surface / surface.std() + roughness * rng.standard_normal(shape, dtype)


def make_raster(values, crs=32750, corner=(400_000, 7_000_000), cell_size=1):
    """Georeference `values`. With the default 1 m cells, a range in metres is a range in cells."""
    row_count, column_count = values.shape
    coordinates = {
        "y": corner[1] - cell_size * (np.arange(row_count) + 0.5),
        "x": corner[0] + cell_size * (np.arange(column_count) + 0.5),
    }
    return xr.DataArray(values, coordinates, ("y", "x"), "v").rio.write_crs(crs)


def make_covariates(count, size, **terrain_options):
    """Return `count` independent terrains of `size` × `size` cells, named v0, v1 and so on."""
    return xr.Dataset(
        {
            f"v{index}": make_raster(make_terrain((size, size), index, **terrain_options))
            for index in range(count)
        }
    )


def make_points(rasters, count, seed=0):
    """Return `count` points that are uniformly distributed over `rasters`."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(rasters.x.values.min(), rasters.x.values.max(), count)
    y = rng.uniform(rasters.y.values.min(), rasters.y.values.max(), count)
    return gpd.GeoDataFrame(geometry=gpd.points_from_xy(x, y), crs=rasters.rio.crs)


def make_samples(rasters, count, seed=0):
    """Return points whose response `z` is the sum of the medians within 10 m, plus noise."""
    points = make_points(rasters, count, seed)
    medians = rasters.s2d.sda(points, b=10, tau=0.5, units="m").values.reshape(count, -1)
    noise = np.random.default_rng(seed).normal(size=count)
    return points.assign(z=medians.sum(axis=1) + noise)


def write_covariates(directory, size, count):
    """Write tiled, compressed float32 GeoTIFFs, and return the glob pattern that matches them."""
    directory.mkdir()
    profile = {
        "width": size,
        "height": size,
        "count": 1,
        "dtype": "float32",
        "crs": "EPSG:32750",
        "transform": rasterio.Affine(1, 0, 400_000, 0, -1, 7_000_000),
        "tiled": True,
        "compress": "deflate",
        "zlevel": 1,
        "predictor": 3,
        "num_threads": "all_cpus",
    }
    # Smoothing a larger array is slow, so the terrain repeats.
    terrain_size = min(size, _MAX_TERRAIN_SIZE)
    for index in range(count):
        terrain = make_terrain((terrain_size, terrain_size), index)
        with rasterio.open(directory / f"v{index}.tif", "w", "GTiff", **profile) as file:
            file.write(np.pad(terrain, (0, size - terrain_size), "wrap"), 1)
    return directory / "*.tif"


def load_zinc():
    rasters = s2d.open_covariates(DATA / "zinc/grid.csv.gz").compute()
    return rasters, s2d.read_samples(DATA / "zinc/samples.csv")


def load_landscape(name):
    """Return a study area's rasters, its samples and the metadata of its continuous responses."""
    directory = LANDSCAPES / name
    metadata = json.loads((directory / "about.json").read_text("utf-8"))
    rasters = s2d.open_covariates(
        directory / "covariates/*.tif",
        categorical=metadata["categorical"],
        circular=metadata["circular"],
    ).compute()
    table = pd.read_csv(directory / "samples.csv")
    samples = gpd.GeoDataFrame(
        table, geometry=gpd.points_from_xy(table.x, table.y), crs=rasters.rio.crs
    )
    responses = [response for response in metadata["responses"] if response["kind"] == "continuous"]
    return rasters, samples, responses
