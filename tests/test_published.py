"""Regression tests against published values, and against values computed in R from definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import xspatial2d as s2d
from xspatial2d.evaluation.sie import combine_scales, compute_plug_in_bias

ZINC_MODELS = ["linear", "tree", "forest"]
ZINC_RANGES = np.arange(2, 21, 2)


@pytest.fixture(scope="module")
def chromium_samples(data):
    return s2d.read_samples(data / "chromium/samples.csv")


@pytest.fixture(scope="module")
def log_chromium(chromium_samples):
    return np.log(chromium_samples.Cr_ppm)


@pytest.fixture(scope="module")
def published_quantiles(data):
    return pd.read_csv(data / "chromium/published_quantiles.csv.gz")


@pytest.fixture(scope="module")
def is_training(data):
    """The mask of the chromium samples that the reference split trains on."""
    return pd.read_csv(data / "chromium/split.csv").train == 1


@pytest.fixture(scope="module")
def zinc_predictions(data):
    return s2d.read_samples(data / "zinc/predictions.csv", crs=3577)


def trim_outliers(response):
    """Drop the values more than 2.5 standard deviations from the mean."""
    return response[(response - response.mean()).abs() <= 2.5 * response.std()]


def score_linear_model(features, response, is_training, *, select):
    """Return the feature count and the test R², to four decimals, of a linear regression."""
    training_response = trim_outliers(response[is_training])
    training_features = features.loc[training_response.index]
    names = list(features)
    if select:
        names = s2d.CorrelationSelector().fit(training_features, training_response).selected_
    regression = LinearRegression().fit(training_features[names], training_response)
    r_squared = regression.score(features.loc[~is_training, names], response[~is_training])
    return len(names), round(r_squared, 4)


def collect_pd_values(soh, covariate_names):
    """Return the PD of all trees in `soh`, by their space-separated covariates and patterns."""
    all_names = " ".join(covariate_names)
    pd_values = {
        ("", all_names): soh.overall.pd["A1"],
        (all_names, all_names): soh.overall.pd["A2"],
        (all_names, ""): soh.overall.pd["A3"],
    }
    for row in soh.individual.itertuples():
        if row.kind == "covariate":
            pd_values[row.name, ""] = row.pd
        else:
            pd_values["", row.name] = row.pd
    for row in soh.interactions.itertuples():
        if row.first_kind == "covariate":
            pd_values[row.first, row.second] = row.pd
        else:
            pd_values["", f"{row.first} {row.second}"] = row.pd
    return pd_values


def test_chromium_quantiles_match_published(data, chromium_samples, published_quantiles):
    rasters = s2d.open_covariates(data / "chromium/grid.csv.gz")
    actual = rasters.s2d.sda(chromium_samples, b=[1, 3, 5, 7, 9]).s2d.to_frame()
    assert list(actual) == list(published_quantiles)[:55]
    assert_allclose(actual, published_quantiles[actual.columns], rtol=0, atol=1e-9)


def test_chromium_selection_matches_reference(published_quantiles, log_chromium):
    response = trim_outliers(log_chromium)
    selector = s2d.CorrelationSelector().fit(published_quantiles.loc[response.index], response)
    assert " ".join(selector.selected_) == (
        "pH_b9t0.9 pH_b9t0.7 NDVI_b9t0.1 pH_b3t0.9 NDVI_b5t0.1 NDVI_b7t0.4 pH_b1t1 Water_b9t1 "
        "Road_b9t0.8 SOC_b9t1"
    )
    assert round(selector.correlations_["pH_b9t0.9"], 4) == 0.5081


def test_chromium_scores_match_reference(data, published_quantiles, log_chromium, is_training):
    cell_values = pd.read_csv(data / "chromium/first_dimension.csv")
    sda = score_linear_model(published_quantiles, log_chromium, is_training, select=True)
    baseline = score_linear_model(cell_values, log_chromium, is_training, select=False)
    assert sda == (9, 0.3002)
    assert baseline == (8, 0.2422)


@pytest.mark.parametrize(
    ("b", "expected"),
    [(1, (13, 0.2428)), (3, (17, 0.2638)), (5, (15, 0.3430)), (7, (10, 0.3508)), (9, (5, 0.3339))],
)
def test_chromium_scores_by_range_match_reference(
    published_quantiles, log_chromium, is_training, b, expected
):
    features = published_quantiles.filter(like=f"_b{b}t")
    assert score_linear_model(features, log_chromium, is_training, select=True) == expected


def test_zinc_outlier_strengths_match_reference(data, zinc):
    rasters, samples = zinc
    expected = pd.read_csv(data / "zinc/outlier_strengths.csv.gz")
    actual = rasters.s2d.sdo(samples, b=ZINC_RANGES).s2d.to_frame()
    assert set(actual) == set(expected)
    assert_allclose(actual[expected.columns], expected, rtol=0, atol=1e-8)


@pytest.mark.filterwarnings("ignore:Variables that are zero at every sample")
def test_zinc_power_of_determinant_matches_reference(data, zinc):
    """Check all 138 trees, both fitted separately and within the full analysis."""
    rasters, samples = zinc
    expected_trees = pd.read_csv(data / "zinc/power_of_determinant.csv").fillna("")
    soh = rasters.s2d.soh(samples, "Zn", ZINC_RANGES, transform="log", first_dimension="samples")
    pd_values = collect_pd_values(soh, rasters.data_vars)

    assert len(expected_trees) == len(pd_values) == 138
    for expected in expected_trees.itertuples():
        patterns = [soh.patterns.filter(regex=f"^{name}_") for name in expected.patterns.split()]
        columns = pd.concat([samples[expected.covariates.split()], *patterns], axis=1)
        result = s2d.power_of_determinant(columns, np.log(samples.Zn))
        expected_pd = pytest.approx(expected.pd, abs=1e-9)
        assert len(set(result.strata)) == expected.strata
        assert result.pd == expected_pd
        assert pd_values[expected.covariates, expected.patterns] == expected_pd


def test_zinc_dsi_matches_reference(data, zinc_predictions):
    expected = pd.read_csv(data / "zinc/evaluation.csv", index_col="model")
    predictors = list(zinc_predictions.loc[:, "Elevation":"Mine"])
    dsi = s2d.dsi(zinc_predictions, "response", ZINC_MODELS, predictors)
    for column in expected.loc[:, :"theta_max"]:
        assert_allclose(dsi[column], expected[column], rtol=1e-8, err_msg=column)


def test_zinc_dg_matches_reference(data, zinc_predictions):
    expected = pd.read_csv(data / "zinc/evaluation.csv", index_col="model")
    complexity = pd.read_csv(data / "zinc/geocomplexity.csv")
    dg = s2d.dg(zinc_predictions, "response", ZINC_MODELS)
    assert_allclose(dg.dg_mean, expected.dg_mean, atol=1e-8, rtol=0)
    assert_allclose(dg.dg_median, expected.dg_median, atol=1e-8, rtol=0)
    assert_allclose(dg.geocomplexity_response, complexity.response, atol=1e-8, rtol=0)
    assert_allclose(dg.geocomplexity_residual.T, complexity[ZINC_MODELS], atol=1e-8, rtol=0)


@pytest.mark.filterwarnings("ignore:With 894 points")
def test_zinc_sie_matches_reference(data, zinc_predictions):
    expected = pd.read_csv(data / "zinc/evaluation.csv", index_col="model")
    sie = s2d.sie(zinc_predictions, "response", ZINC_MODELS, "fold")
    assert_allclose(sie.sie, expected.sie, atol=1e-8, rtol=0)


def test_richness_dsi_matches_published(data):
    points = s2d.read_samples(data / "richness/test_points.csv").to_crs(3577)
    predictors = list(points.loc[:, "Temperature":"Precipitation"])
    result = s2d.dsi(points.assign(linear=points["y"] - points.residual), "y", "linear", predictors)
    expected = {
        "moran_response": 0.409,
        "moran_residual": 0.189,
        "q_response": 0.513,
        "q_residual": 0.203,
        "strata": 16,
        "eta_autocorrelation": 0.538,
        "eta_heterogeneity": 0.604,
        "theta_max": 0.817,
    }
    assert {name: result[name].item() for name in expected} == pytest.approx(expected, abs=0.005)


def test_sie_bias_and_weights_match_published_example():
    bias = compute_plug_in_bias(
        bins=20, occupied_counts=np.array([15, 29, 49, 72]), sample_count=2480
    )
    weights, sie = combine_scales(
        response_information=np.array([0.670, 0.829, 0.971, 1.071]),
        sie_by_scale=np.array([0.615, 0.568, 0.495, 0.379]),
    )
    assert bias[[0, -1]].round(3).tolist() == [0.054, 0.272]
    assert weights.round(3).tolist() == [0.199, 0.234, 0.269, 0.298]
    assert round(float(sie), 3) == 0.501
