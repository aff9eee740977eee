"""Fitting and mapping with the published methods, SDA and SDO."""

import pickle

import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import xspatial2d as s2d
from tests.helpers import (
    forbid_computing,
    generate_noise,
    make_centre_points,
    make_random_points,
    make_raster,
    make_sklearn_forest,
)


def fit_linear_model(rasters, samples, *, response="carbon", method="sda", **options):
    options = {"b": 1, "estimator": LinearRegression()} | options
    return rasters.s2d.fit(samples, response, method, **options)


def test_zinc_map_equals_point_predictions_and_geotiff(zinc, tmp_path):
    rasters, samples = zinc
    rasters = rasters.drop_vars("Mine")
    model = rasters.s2d.fit(samples, "Zn", "sda", b=[1, 3, 5, 7, 9], transform="log")
    assert model.candidates.r[["NDVI_b5t0.3", "Water_b9t0.5"]].round(2).tolist() == [-0.41, -0.35]
    predicted = model.predict(rasters).compute()
    is_valid = rasters.pH.notnull().values
    assert predicted.name == "Zn_median"
    assert_array_equal(predicted.notnull(), is_valid)
    centres = make_centre_points(rasters)[is_valid.ravel()]
    assert_array_equal(predicted.values[is_valid], model.predict(rasters, centres))
    assert samples.Zn.min() <= predicted.min() < predicted.max() <= samples.Zn.max()

    with rasterio.open(predicted.s2d.to_geotiff(tmp_path / "zinc.tif")) as file:
        assert file.crs == 4326
        stored_values = np.ravel(list(file.sample(samples.get_coordinates().values)))
    expected = predicted.sel(
        x=xr.DataArray(samples.Lon), y=xr.DataArray(samples.Lat), method="nearest"
    )
    assert_array_equal(stored_values, expected)


@pytest.mark.parametrize(
    "estimator",
    [
        make_sklearn_forest(),
        LinearRegression(),
        make_pipeline(StandardScaler(), SVR()),
        HistGradientBoostingRegressor(max_iter=10),
    ],
)
def test_map_equals_estimator_predictions_for_any_chunks(landscape, estimator):
    rasters, samples = landscape
    model = rasters.s2d.fit(samples, "carbon", method="sda", b=[0.3, 1], estimator=estimator)
    masked = rasters.where(generate_noise(rasters.elevation.shape) < 1)
    masked = masked.where(rasters.x > rasters.x[20])
    with forbid_computing():
        lazy_map = model.predict(masked.chunk(17), chunks=(19, 13))
        assert model.predict(masked.chunk(17), samples).chunks
    chunked_map = lazy_map.compute()
    assert chunked_map.values.tobytes() == model.predict(masked).values.tobytes()

    table = xr.merge([masked, model.variables(masked)], compat="equals").s2d.to_frame().dropna()
    expected = model.estimator.predict(table[model.estimator.feature_names_in_].astype(float))
    assert_allclose(chunked_map.to_series().dropna(), expected, rtol=1e-12)
    assert not hasattr(estimator, "n_features_in_")


def test_covariates_are_matched_by_name(model, landscape):
    rasters, samples = landscape
    reordered = rasters[["moisture", "vegetation", "elevation"]]
    reordered = reordered.assign(extra=rasters.moisture.expand_dims(time=2))
    assert_array_equal(model.predict(reordered), model.predict(rasters))
    with pytest.raises(s2d.InputError, match="lack the covariate 'moisture'"):
        model.predict(rasters.drop_vars("moisture"))
    with pytest.raises(s2d.InputError, match=r"'extra' varies along 'time'.*isel"):
        reordered.s2d.fit(samples, "carbon")


def test_different_cell_size_is_accepted_by_sda_and_rejected_by_sdo(model, landscape):
    rasters, samples = landscape
    coarse = rasters.coarsen(x=2, y=2).mean()
    assert np.isfinite(model.predict(coarse)).all()
    sdo_model = fit_linear_model(rasters, samples, method="sdo", selector=s2d.CorrelationSelector())
    with pytest.raises(s2d.InputError, match=r"cell size of 100 × 100.*200 × 200"):
        sdo_model.predict(coarse)
    assert np.isfinite(sdo_model.baseline.predict(coarse)).all()


def test_refitted_and_unpickled_models_give_identical_maps(model, landscape):
    rasters, samples = landscape
    refitted = rasters.chunk(23).s2d.fit(
        samples,
        "carbon",
        method="sda",
        b=[0.3, 1],
        tau=[0.1, 0.5, 0.9],
        estimator=make_sklearn_forest(),
    )
    expected = model.predict(rasters).compute()
    assert_array_equal(refitted.predict(rasters), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(rasters), expected)
    assert "vegetation_b1t0.9" in repr(model)


def test_baseline_with_log_and_trim_equals_direct_regression(landscape):
    rasters, samples = landscape
    samples = samples.assign(carbon=samples.carbon.where(samples.index != 7, 900))
    model = fit_linear_model(rasters, samples, transform="log", trim=2.5)
    log_values = np.log(samples.carbon)
    is_kept = (log_values - log_values.mean()).abs() <= 2.5 * log_values.std()
    assert 7 in model.trimmed
    assert model.trimmed.equals(samples.index[~is_kept])

    cell_features = rasters.s2d.fda(samples).s2d.to_frame().astype(float)
    regression = LinearRegression().fit(cell_features[is_kept], log_values[is_kept])
    expected = np.exp(regression.predict(cell_features))
    assert_allclose(model.baseline.predict(rasters, samples), expected)
    with pytest.raises(s2d.InputError, match=r"positive response, but 'carbon' is 0\.0 in rows 7"):
        rasters.s2d.fit(samples.replace(900, 0), "carbon", transform="log")


def test_first_dimension_none_omits_cell_features_except_in_baseline(landscape):
    rasters, samples = landscape
    model = fit_linear_model(rasters, samples, first_dimension=None)
    assert list(model.estimator.feature_names_in_) == list(model.selected.index)
    assert list(model.baseline.estimator.feature_names_in_) == list(rasters)


def test_first_dimension_samples_reads_cell_features_from_columns(landscape):
    rasters, samples = landscape
    columns = {name: generate_noise(len(samples), seed, "f4") for seed, name in enumerate(rasters)}
    model = fit_linear_model(rasters, samples.assign(**columns), first_dimension="samples")
    assert_array_equal(model.table.moisture, columns["moisture"])
    with pytest.raises(s2d.InputError, match="no column 'elevation'"):
        rasters.s2d.fit(samples, "carbon", method="sda", first_dimension="samples")


def test_empty_neighbourhood_gives_cell_value_and_zero_strength():
    values = generate_noise()
    values[::2] = np.nan
    source = make_raster(values)
    samples = make_random_points(source, 60).assign(carbon=generate_noise(60))
    selector = s2d.CorrelationSelector()
    with pytest.warns(UserWarning, match="zero at every sample"):
        model = fit_linear_model(
            source, samples, method=["sda", "sdo"], b=0.01, tau=0.5, selector=selector
        )
    assert source.s2d.sda(samples, b=0.01).isnull().any()
    assert_array_equal(model.table["v_b0.01t0.5"], model.table["v"])
    assert_array_equal(model.table["v_p_b0.01"], 0)


def test_combined_methods_use_their_default_selectors(landscape):
    rasters, samples = landscape
    model = fit_linear_model(rasters, samples, method=["sda", "sdo"])
    assert model.selected.tau.notna().any()
    assert model.selected.sign.notna().any()
    assert_array_equal(model.candidates.frequency.notna(), model.candidates.sign.notna())
    at_centres = model.predict(rasters, make_centre_points(rasters))
    assert_allclose(model.predict(rasters).values.ravel(), at_centres, rtol=1e-6)


def test_model_with_empty_selection_equals_baseline(landscape):
    rasters, samples = landscape
    selector = SelectKBest(f_regression, k=0)
    with pytest.warns(UserWarning, match="the model is the baseline"):
        model = fit_linear_model(rasters, samples, selector=selector, first_dimension=None)
    assert_array_equal(model.predict(rasters), model.baseline.predict(rasters))
    assert model.cross_validate().summary.folds_better["model"] == 0


@pytest.mark.parametrize(
    ("sample_count", "options", "message"),
    [
        (300, {"response": "same"}, "'same' is constant"),
        (300, {"response": "Carbon"}, "no column 'Carbon'. Choose from .*'carbon'"),
        (300, {"method": "soh"}, "method=.soh. is unknown"),
        (300, {"transform": "cube"}, "transform=.cube. is unknown"),
        (300, {"estimator": LinearRegression}, "Pass an instance"),
        (300, {"neighbourhood": "ndvi"}, "no covariate 'ndvi'"),
        (300, {"method": "sdo", "block_size": 99}, "only 1 blocks"),
        (3, {}, "Only 3 samples"),
        (5, {}, "5 samples are too few"),
    ],
)
def test_invalid_fit_arguments_raise(landscape, sample_count, options, message):
    rasters, samples = landscape
    with pytest.raises(s2d.InputError, match=message):
        fit_linear_model(rasters, samples[:sample_count].assign(same=1), **options)
