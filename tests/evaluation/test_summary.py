"""Properties that DSI, DG and SIE share."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests.evaluation.prediction_tables import (
    MODELS,
    NOISE_SD,
    PREDICTORS,
    build_predictions,
    build_uniform_predictions,
    draw_unit_coordinates,
)
from tests.helpers import generate_noise


def evaluate_models(table):
    return s2d.evaluate(table, "observed", MODELS, predictors=PREDICTORS, fold="fold")


def test_white_noise_residuals_score_near_1_and_constant_prediction_0():
    table = build_uniform_predictions(20_000)
    scores = evaluate_models(table).table
    eta_columns = ["eta_autocorrelation", "eta_heterogeneity"]
    columns = [*eta_columns, "dg_median", "sie"]
    assert_allclose(scores.loc["good", columns], 1, atol=0.06)
    assert_allclose(scores.loc["constant", columns], 0, atol=1e-9)
    assert scores.loc["half", ["dg_median", "sie"]].between(0.1, 0.9).all()
    assert scores.share_best.sum() == pytest.approx(1)

    # With neighbours this close, Moran's I is the fraction of the variance that is not noise.
    response_moran = 1 - NOISE_SD**2 / table.observed.var()
    residual_moran = 1 - NOISE_SD**2 / (table.observed - table.half).var()
    assert_allclose(scores.loc["half", eta_columns], 1 - residual_moran / response_moran, atol=0.02)


def test_constant_residuals_score_exactly_1():
    table = build_uniform_predictions(300)
    scores = evaluate_models(table.assign(good=table.observed + 0.1)).table
    assert_array_equal(scores.loc["good", ["theta_min", "dg_mean", "sie"]], 1)


def test_results_ignore_row_order_on_lattice_with_duplicate_locations():
    u, v = np.tile(np.indices((18, 22)).reshape(2, -1) / 22, 2)
    table = build_predictions(u, v)
    table["observed"] = table.observed.round(1)
    table["good"] += generate_noise(len(table))
    expected = evaluate_models(table)
    shuffled = evaluate_models(table.sample(frac=1, random_state=0))
    xr.testing.assert_identical(shuffled.dsi.sortby("sample"), expected.dsi)
    xr.testing.assert_identical(shuffled.dg.sortby("sample"), expected.dg)
    xr.testing.assert_identical(shuffled.sie.sortby("sample"), expected.sie)


def test_duplicate_locations_are_merged_by_mean():
    table = build_uniform_predictions(300)
    copies = [table.assign(observed=table.observed + offset) for offset in (0.5, -0.5)]
    expected = evaluate_models(table)
    duplicated = evaluate_models(pd.concat(copies, ignore_index=True))

    sie_columns = ["sie", "sie_se"]  # SIE does not merge rows
    pd.testing.assert_frame_equal(
        duplicated.table.drop(index="constant", columns=sie_columns),
        expected.table.drop(index="constant", columns=sie_columns),
        check_frame_type=False,
    )
    assert expected.dsi.merged == 0
    assert duplicated.dsi.merged == duplicated.dg.merged == 300
    assert_array_equal(duplicated.dg["best"], np.tile(expected.dg["best"], 2))


def test_scores_are_unchanged_across_antimeridian():
    u, v = draw_unit_coordinates(600)

    def compute_scores(west):
        longitudes = (west + 8 * u + 180) % 360 - 180
        table = build_predictions(u, v, coordinates=(longitudes, 50 + 6 * v), crs=4326)
        return evaluate_models(table).table

    pd.testing.assert_frame_equal(compute_scores(west=176), compute_scores(west=20))


def test_incomplete_rows_are_dropped_for_all_models():
    table = build_uniform_predictions(300)
    incomplete = table.copy()
    incomplete.loc[3, "half"] = np.nan
    incomplete.loc[8, "a"] = np.nan
    incomplete.loc[9, "geometry"] = None
    with pytest.warns(UserWarning) as records:
        result = evaluate_models(incomplete)
    messages = [str(record.message) for record in records]
    assert len([text for text in messages if "3 of 300 rows have a missing value" in text]) == 1
    pd.testing.assert_frame_equal(result.table, evaluate_models(table.drop([3, 8, 9])).table)
    assert np.flatnonzero(result.dg.dg.isnull().all("model")).tolist() == [3, 8, 9]


def test_cross_validation_supplies_default_columns(model):
    cv = model.cross_validate()
    scores = cv.evaluate()
    explicit = s2d.dsi(
        cv.predictions, "observed", cv.summary.index, ["elevation", "vegetation", "moisture"]
    )
    assert_allclose(scores.r2, cv.summary.r2_pooled)
    assert_allclose(scores.theta_max, explicit.theta_max)
    assert_allclose(s2d.sie(cv.predictions).r2, cv.summary.r2)
    assert scores.theta_min.idxmax() == "model"


@pytest.mark.parametrize("measure", [s2d.dsi, s2d.dg, s2d.sie])
def test_invalid_input_raises_error_with_cause(measure):
    table = build_uniform_predictions(100)
    for invalid_table, models, message in [
        (table[:8], MODELS, "8 usable points are too few"),
        (table.assign(observed=1), MODELS, "'observed' is constant"),
        (table, ["good", "best"], "no column 'best'"),
        (table.set_crs(4326, allow_override=True), MODELS, "reach x ="),
    ]:
        with pytest.raises(s2d.InputError, match=message):
            measure(invalid_table, "observed", models)


def test_evaluate_names_dg_k_if_points_are_too_few_for_dg():
    with pytest.raises(s2d.InputError, match=r"too few for dg_k=18 .* smaller dg_k="):
        s2d.evaluate(build_uniform_predictions(15), "observed", MODELS)
