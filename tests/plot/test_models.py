"""Figures of a model and of the results that it computes."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import xspatial2d as s2d
from xspatial2d import plot


@pytest.fixture(scope="module")
def importance(model):
    return model.importance()


def test_importance_draws_table_on_supplied_axes(importance):
    figure, (_, ax) = plt.subplots(2)
    assert plot.importance(importance, ax=ax) is figure
    assert_allclose([bar.get_width() for bar in ax.patches], importance["importance"])
    assert [label.get_text() for label in ax.get_yticklabels()] == list(importance.index)


def test_selected_markers_are_hollow_for_negative_correlation(model):
    collections = plot.selected(model).axes[0].collections
    alphas = np.concatenate([markers.get_facecolors()[:, 3] for markers in collections])
    assert np.sum(alphas == 0) == np.sum(model.selected["r"] < 0) > 0
    assert np.sum(alphas == 1) == np.sum(model.selected["r"] > 0) > 0


def test_figures_accept_model_or_evaluation_instead_of_result(model, importance):
    validation = model.cross_validate(5)
    assert plot.numbers(plot.importance(model)).equals(importance)
    assert_allclose(plot.numbers(plot.comparison(model))["r2"], validation.summary["r2"])
    expected = np.sort(s2d.sie(validation.predictions)["sie"])[::-1]
    assert_allclose(plot.numbers(plot.sie(validation.evaluate()))["sie"], expected)
    with pytest.raises(s2d.InputError, match=r"s2d\.dsi"):
        plot.eta(s2d.dg(validation.predictions))
