"""Ordinary kriging, the variogram fit, and kriging of a model's residuals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pykrige import OrdinaryKriging
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression

from tests.helpers import generate_noise, make_points, make_sklearn_forest
from xspatial2d.estimators.kriging import Kriging
from xspatial2d.estimators.variogram import Variogram, fit_variogram


@pytest.mark.parametrize(("sample_count", "target_count"), [(20, 300), (400, 9), (400, 900)])
def test_kriging_equals_pykrige(sample_count, target_count):
    rng = np.random.default_rng(0)
    coordinates = np.column_stack([rng.uniform(0, 50, (sample_count, 2)), np.zeros(sample_count)])
    values = rng.normal(size=sample_count)
    targets = np.linspace([-5, 0, 0], [55, 40, 0], target_count)
    # PyKrige's range is three times the exponential's scale.
    reference = OrdinaryKriging(
        *coordinates.T[:2], values, "exponential", {"psill": 2, "range": 18, "nugget": 0.3}
    )
    expected, _ = reference.execute(
        "points", *targets.T[:2], backend="loop", n_closest_points=min(32, sample_count)
    )
    variogram = Variogram(nugget=0.3, partial_sill=2, range=6)
    kriging = Kriging(coordinates=coordinates, values=values, variogram=variogram)
    assert_allclose(kriging.predict(targets), expected, atol=1e-10)


def test_kriging_on_lattice_with_duplicates_is_independent_of_target_order():
    lattice = np.array([(x, y, 0.0) for x in range(12) for y in range(12)] * 2)
    variogram = Variogram(nugget=0, partial_sill=1, range=3)
    kriging = Kriging(coordinates=lattice, values=generate_noise(288), variogram=variogram)
    targets = lattice / 4
    order = np.random.default_rng(0).permutation(288)
    assert_array_equal(kriging.predict(targets)[order], kriging.predict(targets[order]))


def test_variogram_fit_recovers_simulated_parameters():
    rng = np.random.default_rng(0)
    coordinates = rng.uniform(0, 100, (2000, 2))
    covariance = 2 * np.exp(-cdist(coordinates, coordinates) / 4) + 0.5 * np.eye(2000)
    fitted = fit_variogram(coordinates, np.linalg.cholesky(covariance) @ rng.normal(size=2000))
    assert_allclose([fitted.nugget, fitted.partial_sill, fitted.range], [0.5, 2, 4], rtol=0.3)


@pytest.mark.parametrize("estimator", [make_sklearn_forest(60), LinearRegression()])
def test_kriging_improves_r2_when_residuals_are_autocorrelated(landscape, estimator):
    rasters, samples = landscape
    spatial_trend = 4 * np.sin(samples.x / 600) * np.cos(samples.y / 700)
    samples = samples.assign(carbon=samples.carbon + spatial_trend)

    def compute_r2(residuals):
        model = rasters.s2d.fit(
            samples, "carbon", method="sda", b=1, tau=0.9, estimator=estimator, residuals=residuals
        )
        return model.cross_validate("random").summary.r2["model"]

    assert compute_r2("kriging") > compute_r2(None) + 0.1


def test_kriged_predictions_are_independent_of_raster_crs(landscape):
    rasters, samples = landscape
    samples = samples.assign(carbon=np.sin(samples.x / 900) + np.cos(samples.y / 900))
    model = rasters.s2d.fit(
        samples,
        "carbon",
        method="sda",
        b=1,
        neighbourhood=[],
        estimator=LinearRegression(),
        residuals="kriging",
    )
    points = make_points([404_000, 408_000], [6_496_000, 6_494_000])
    expected = model.predict(rasters, points)
    assert_allclose(model.predict(rasters.rio.reproject(4326), points), expected, atol=0.1)
