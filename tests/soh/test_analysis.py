import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import xspatial2d as s2d
from tests import oracle
from tests.helpers import generate_noise, make_heavy_tailed_rasters, make_random_points, make_raster

SHAPE = (110, 140)
SAMPLE_COUNT = 300
RANGES = [0.3, 0.5, 0.8]
CATEGORIES = {"ab": ["a", "b"], "rest": "c"}
TABLE_NAMES = ("individual", "interactions", "gains", "overall", "by_range", "by_threshold")


@pytest.fixture(scope="module")
def rasters():
    return make_heavy_tailed_rasters(SHAPE)


@pytest.fixture(scope="module")
def samples(rasters):
    """The response z is the positive outlier strength of covariate b within 0.5 km, plus noise."""
    locations = make_random_points(rasters, SAMPLE_COUNT)
    strengths = [
        oracle.compute_strengths(oracle.get_neighbourhood(rasters.b, point.x, point.y, 0.5, "km"))[
            0
        ]
        for point in locations.geometry
    ]
    return locations.assign(z=strengths + generate_noise(SAMPLE_COUNT))


@pytest.fixture(scope="module")
def soh(rasters, samples):
    return rasters.s2d.soh(samples, "z", RANGES, categories=CATEGORIES, check_all=True)


def test_true_pattern_ranks_first_in_sample_and_on_heldout_blocks(soh):
    scores = soh.individual.query("kind in ('covariate', 'pattern')").set_index(["name", "kind"])
    assert scores.pd.idxmax() == scores.pd_heldout.idxmax() == ("b", "pattern")
    assert soh.gains.set_index("name").gain_heldout[["b", "ab"]].min() > 0.5
    assert "patterns add to" in repr(soh)


@pytest.mark.parametrize("kind", ["shuffled", "autocorrelated"])
def test_unrelated_response_has_high_pd_but_no_heldout_skill(rasters, samples, kind):
    if kind == "shuffled":
        response = np.random.default_rng(0).permutation(samples.z)
    else:
        response = (
            make_raster(gaussian_filter(generate_noise(SHAPE, 5), 4))
            .s2d.fda(samples)
            .values.ravel()
        )
    result = rasters.s2d.soh(samples.assign(z=response), "z", RANGES)
    assert result.overall.pd["A1"] > 0.3
    assert result.overall.pd_null["A1"] > 0.3
    assert result.overall.pd_heldout.max() < 0.02
    assert result.individual.pd_heldout.max() < 0.02


def test_tables_match_separately_fitted_trees(rasters, samples, soh):
    cell_values = rasters.s2d.fda(samples).s2d.to_frame()

    def compute_pd(*, covariates="", patterns="", b=RANGES, **options):
        """`covariates` and `patterns` are strings of single-letter covariate names."""
        strengths = [
            rasters[name].s2d.sdo(samples, b=b, **options).s2d.to_frame() for name in patterns
        ]
        columns = pd.concat([cell_values[list(covariates)], *strengths], axis=1)
        return s2d.power_of_determinant(columns, samples.z).pd

    up_to_half_km = soh.by_range.loc[0.5]
    assert_allclose(up_to_half_km.A1, compute_pd(patterns="abc", b=RANGES[:2]))
    assert_allclose(up_to_half_km.A2, compute_pd(covariates="abc", patterns="abc", b=RANGES[:2]))
    assert_allclose(up_to_half_km.A3, compute_pd(covariates="abc"))
    assert_allclose(
        soh.by_threshold.A1,
        [compute_pd(patterns="abc", threshold=threshold) for threshold in (1.5, 2, 2.5)],
    )

    gain = soh.gains.set_index("name").loc["ab"]
    assert_allclose(gain.pd_without, compute_pd(covariates="ab"))
    assert_allclose(gain.pd_with, compute_pd(covariates="ab", patterns="ab"))
    assert_allclose(gain.gain, gain.pd_with - gain.pd_without)

    pair = soh.interactions.query("first == 'rest' and first_kind == 'category' and second == 'ab'")
    assert_allclose(pair.pd.item(), compute_pd(covariates="c", patterns="ab"))
    # Pattern pairs plus covariate-pattern pairs, for three covariates and for two categories.
    assert len(soh.interactions) == (3 + 9) + (1 + 4)


def test_check_all_validates_interactions_and_sweeps(soh):
    assert {"pd_null", "pd_heldout"} <= set(soh.interactions)
    assert "A2_heldout" in soh.by_range


def test_gain_null_permutes_only_patterns(rasters, samples):
    response = np.tanh(rasters.a.s2d.fda(samples).values.ravel())
    result = rasters.s2d.soh(samples.assign(z=response), "z", RANGES)
    assert result.gains.pd_null[0] > 0.9
    assert result.overall.pd_null["A2"] > 0.9
    assert result.gains.pd_null_without[0] < 0.4
    assert result.overall.pd_null["A3"] < 0.4


def test_results_ignore_row_order(rasters, samples, soh):
    shuffled = samples.sample(frac=1, random_state=0)
    result = rasters.s2d.soh(shuffled, "z", RANGES, categories=CATEGORIES, check_all=True)
    for name in TABLE_NAMES:
        pd.testing.assert_frame_equal(getattr(result, name), getattr(soh, name), check_exact=True)
    assert_array_equal(result.moran.permutations, soh.moran.permutations)


def test_moran_matches_oracle_and_has_permutation_distribution(samples, soh):
    neighbours = oracle.find_nearest_neighbours(
        samples.geometry.x.values, samples.geometry.y.values, samples.z.values, 8
    )
    assert soh.moran.i == pytest.approx(oracle.compute_moran(samples.z.values, neighbours))
    assert_allclose(soh.moran.lag, soh.moran.z[neighbours].mean(axis=1))
    assert len(soh.moran.permutations) == 999
    assert soh.moran.p_permutation == 0.001
    assert soh.moran.permutations.mean() == pytest.approx(-1 / (SAMPLE_COUNT - 1), abs=0.003)


def test_moran_merges_duplicate_locations(landscape):
    rasters, samples = landscape
    expected = rasters.s2d.soh(samples, "carbon", 0.5, n_shuffles=1).moran
    duplicated = rasters.s2d.soh(pd.concat([samples, samples]), "carbon", 0.5, n_shuffles=1).moran
    assert duplicated.i == expected.i
    assert duplicated.merged == 300


def test_polygons_and_categorical_and_circular_covariates_are_supported(rasters, samples):
    rasters = rasters.assign(c=(rasters.c > 0).astype("u1"))
    rasters = rasters.s2d.declare(categorical="c", circular="a")
    polygons = samples.set_geometry(samples.buffer(150))
    result = rasters.s2d.soh(polygons, "z", RANGES, n_shuffles=2)
    assert result.individual.name[result.individual.pd.idxmax()] == "b"
    assert {"c_b0.3=1", "a_sin_p_b0.3"} <= set(result.patterns)


def test_invalid_input_raises_error_with_cause(rasters, samples):
    unknown_covariate = {"categories": {"soil": ["a", "pH"]}}
    for table, options, message in [
        (samples[:19], {}, "19 usable samples are too few"),
        (samples.assign(z=2), {}, "constant"),
        (samples, unknown_covariate, "no covariate 'pH'. Choose from 'a', 'b', 'c'"),
    ]:
        with pytest.raises(s2d.InputError, match=message):
            rasters.s2d.soh(table, "z", RANGES, **options)
