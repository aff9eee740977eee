import esda
import libpysal
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests.evaluation.prediction_tables import MODELS, PREDICTORS, build_uniform_predictions
from tests.helpers import generate_noise


@pytest.fixture(scope="module")
def predictions():
    """With a collinear, an unrelated and a categorical column, and a model that adds structure."""
    table = build_uniform_predictions(3000)
    return table.assign(
        collinear=table.a + 0.1 * table.b,
        unrelated=generate_noise(3000, 3),
        rock=np.where(table.a > 0, "granite", "basalt"),
        inverted=-2 * table.good,
    )


@pytest.mark.filterwarnings("ignore:The weights matrix is not fully connected")
@pytest.mark.parametrize("k", [3, 8])
def test_moran_matches_esda(k):
    table = build_uniform_predictions(300)
    weights = libpysal.weights.KNN.from_dataframe(table, k=k)
    result = s2d.dsi(table, models=MODELS, k=k)
    for model in MODELS:
        expected = esda.Moran((table.observed - table[model]).values, weights, permutations=0)
        actual = result.sel(model=model)
        assert_allclose(actual.moran_residual, expected.I, rtol=1e-9)
        assert_allclose(actual.moran_residual_p, scipy.stats.norm.sf(expected.z_rand), rtol=1e-9)


def test_sensitivity_varies_k_and_strata_separately():
    table = build_uniform_predictions(600)
    models = [f"m{index}" for index in range(8)]
    for index, model in enumerate(models):
        signal = index / 7 * table.a + (1 - index / 9) * table.b
        table[model] = signal + 0.3 * (index % 3) * generate_noise(600, index)

    def run_dsi(**options):
        return s2d.dsi(table, models=models, predictors=PREDICTORS, **options)

    result = run_dsi(sensitivity=True)
    kmeans = run_dsi(strata="kmeans")
    eta_correlation, _ = scipy.stats.spearmanr(result.eta_heterogeneity, kmeans.eta_heterogeneity)
    theta_correlation, _ = scipy.stats.spearmanr(result.theta_probable, kmeans.theta_probable)
    assert result.strata_rank_correlation == pytest.approx(eta_correlation)
    assert theta_correlation != pytest.approx(eta_correlation)

    changes = [abs(run_dsi(k=k).theta_probable - result.theta_probable) for k in result.k.values]
    expected_change = np.max(changes, axis=0)
    expected_percent = 100 * expected_change / abs(result.theta_probable)
    assert_allclose(result.theta_change, expected_change, atol=1e-12)
    assert_allclose(result.theta_change_percent, expected_percent, atol=1e-9)
    assert_array_equal(result.theta_stable, result.theta_change_percent < 5)
    assert "θ (probable)" in result.flags[-1]


def test_flags_and_sensitivity_with_collinear_predictors(predictions):
    options = {"models": [*MODELS, "inverted"], "predictors": [*PREDICTORS, "collinear"]}
    result = s2d.dsi(predictions, sensitivity=True, **options)
    assert result.flag_negative_eta.sel(model="inverted")
    assert not result.flag_negative_eta.sel(model="good")
    assert "'a' and 'collinear' are collinear" in result.flags[0]

    larger_k = s2d.dsi(predictions, k=18, **options)
    assert_allclose(result.theta_by_k.sel(k=18), larger_k.theta_probable)

    kmeans = s2d.dsi(predictions, strata="kmeans", **options)
    assert_allclose(result.theta_other_strata, kmeans.theta_probable)
    assert kmeans.strata[0] == 12
    assert result.rank_correlation == pytest.approx(1)
    assert result.strata_rank_correlation == pytest.approx(1)


def test_single_leaf_tree_is_replaced_by_kmeans(predictions):
    assert s2d.dsi(predictions, models=MODELS, predictors="unrelated").strata_kind == "kmeans"


def test_binary_categorical_predictor_gives_two_strata(predictions):
    assert s2d.dsi(predictions, models=MODELS, predictors="rock").strata[0] == 2


def test_response_without_autocorrelation_is_flagged(predictions):
    assert s2d.dsi(predictions, "unrelated", MODELS).flag_nothing_to_explain.all()
