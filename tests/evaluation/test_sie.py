import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mutual_info_score

import xspatial2d as s2d
from tests.evaluation.prediction_tables import (
    MODELS,
    build_predictions,
    build_uniform_predictions,
    draw_unit_coordinates,
)


def compute_information(values, cells, bins):
    edges = np.sort(values)[(len(values) - 1) * np.arange(1, bins) // bins]
    return mutual_info_score(np.searchsorted(edges, values), cells)


def compute_explained_fraction(table, cells, bins):
    """Return E for the model "half", from its definition."""
    response_information = compute_information(table.observed, cells, bins)
    residual_information = compute_information(table.observed - table.half, cells, bins)
    return np.clip(1 - residual_information / response_information, 0, 1)


def compute_cell_indices(coordinates, scale):
    fractions = (coordinates - coordinates.min()) / np.ptp(coordinates)
    return np.minimum(np.floor(fractions * scale), scale - 1).astype(int)


def test_fold_scores_equal_sie_of_single_folds():
    table = build_predictions(*draw_unit_coordinates(500) ** 2)
    result = s2d.sie(table, models="half", fold="fold").isel(model=0)
    expected = [s2d.sie(fold, models="half").sie.item() for _, fold in table.groupby("fold")]
    assert_allclose(result.sie_by_fold, expected)
    assert_allclose(result.sie_se, np.std(expected, ddof=1) / np.sqrt(4))


def test_local_sie_matches_definition():
    # Squaring makes the density uneven, so that some windows have too few points.
    u, v = draw_unit_coordinates(500) ** 2
    table = build_predictions(u, v)
    result = s2d.sie(table, models="half", fold="fold").isel(model=0)
    scale = int(abs(result.sie_by_scale - result.sie).idxmin())
    rows = compute_cell_indices(v, scale)
    columns = compute_cell_indices(u, scale)
    cells = rows * scale + columns
    for index in range(0, 500, 11):
        window = (abs(rows - rows[index]) <= 1) & (abs(columns - columns[index]) <= 1)
        expected = np.nan
        if window.sum() >= 30:
            bins = np.clip(int(np.sqrt(window.sum() / 5)), 2, 20)
            expected = compute_explained_fraction(table[window], cells[window], bins)
        assert_allclose(result.sie_local[index], expected, atol=1e-12)


def test_small_sample_warns_of_bias():
    with pytest.warns(UserWarning, match="over a quarter"):
        s2d.sie(build_uniform_predictions(200), models=MODELS)
