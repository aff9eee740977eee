import numpy as np
import pytest
import xarray as xr

from tests.helpers import generate_noise, make_random_points, make_smooth_field, read_at_points


@pytest.fixture(scope="package")
def rasters():
    return xr.Dataset({"a": make_smooth_field(0, 3, (40, 50))})


@pytest.fixture(scope="package")
def samples(rasters):
    locations = make_random_points(rasters, 120)
    return locations.assign(a_value=read_at_points(rasters, locations))


@pytest.fixture(scope="package")
def variety_model(rasters, samples):
    """The variety "wild" has ten times the noise of "tame", and "rare" has four samples."""
    variety = np.array(["tame", "wild"] * 58 + ["rare"] * 4)
    is_wild = variety == "wild"
    noise = np.where(is_wild, 1, 0.1) * generate_noise(120)
    response = samples["a_value"] + np.where(is_wild, 20, 0) + noise
    table = samples.assign(v=response, variety=variety)
    return rasters.s2d.fit(table, "v", b=0.3, columns="variety")
