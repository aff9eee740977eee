"""The class shares of categorical covariates. `test_drivers` compares all statistics' values."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import xspatial2d as s2d
from tests import oracle
from tests.helpers import generate_noise, make_random_points, make_raster, make_sklearn_forest


@pytest.fixture(scope="module")
def cover():
    """Patches of the classes 0, 1 and 2."""
    field = gaussian_filter(generate_noise((70, 90)), 1.5)
    return make_raster(np.digitize(field, [-0.1, 0.1]).astype("u1"), name="cover")


def test_shares_are_invariant_to_class_codes(cover):
    def compute_shares(raster):
        return raster.s2d.declare(categorical="cover").s2d.class_shares(b=[0.3, 1])

    recoded = cover.copy(data=np.array([40, 7, 200], "u1")[cover])
    shares = compute_shares(cover)
    assert_array_equal(shares, compute_shares(recoded).sel({"class": [40, 7, 200]}))
    assert_allclose(shares.sum("class"), 1, rtol=1e-6)


def test_shares_of_undeclared_covariate_raise(cover):
    with pytest.raises(s2d.InputError, match="declare"):
        cover.s2d.class_shares(b=1)


@pytest.mark.parametrize(
    "labels", [np.array([0, 1, 2, 9]), np.array(["clay", "sand", "silt", "peat"])]
)
def test_model_selects_shares_and_flags_unseen_class(cover, labels):
    rasters = xr.Dataset(
        {"cover": cover.copy(data=labels[cover]), "other": make_raster(generate_noise((70, 90)))}
    )
    samples = make_random_points(cover, 200)
    shares = [
        oracle.compute_shares(oracle.get_neighbourhood(cover, point.x, point.y, 0.6, "km"), [2])[0]
        for point in samples.geometry
    ]
    samples["z"] = shares + 0.02 * generate_noise(200)
    model = rasters.s2d.declare(categorical="cover").s2d.fit(
        samples,
        "z",
        method="sda",
        b=[0.3, 0.6],
        neighbourhood="cover",
        estimator=make_sklearn_forest(),
    )
    assert model.selected.index[0] == f"cover_b0.6={labels[2]}"
    assert set(model.candidates.covariate) == {"cover"}
    assert "other" in model.table

    # The unseen class includes the first cell, which changes the codes assigned to text labels.
    is_unchanged = (rasters.x > rasters.x[4]) | (rasters.y < rasters.y[4])
    modified = rasters.assign(cover=rasters.cover.where(is_unchanged, labels[3]))
    modified_map = model.predict(modified).compute()
    assert_array_equal(modified_map[12:], model.predict(rasters)[12:])
    assert np.isfinite(modified_map).all()
    applicable = model.applicability(modified).applicable
    assert not applicable[:5, :5].any()
    assert applicable.mean() > 0.8
