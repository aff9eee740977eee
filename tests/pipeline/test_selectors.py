"""Selection by correlation and VIF, and stability selection."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import xspatial2d as s2d
from tests import oracle
from tests.helpers import make_points


def make_planted_table(row_count=200):
    """Return random features, and a response that depends on `first` and `c3_n_b2` alone."""
    rng = np.random.default_rng(0)
    candidate_names = [
        f"c{covariate}_{sign}_b{b}" for covariate in range(10) for sign in "pn" for b in range(1, 6)
    ]
    names = ["first", *candidate_names]
    table = pd.DataFrame(rng.normal(size=(row_count, len(names))), columns=names)
    return table, table["c3_n_b2"] + table["first"] + 0.3 * rng.normal(size=row_count)


@settings(max_examples=40)
@given(seed=st.integers(0, 9999), row_count=st.integers(6, 60), max_vif=st.sampled_from([2, 5, 10]))
def test_correlation_selection_equals_brute_force_vif_regressions(seed, row_count, max_vif):
    rng = np.random.default_rng(seed)
    grouped_values = rng.normal(size=(row_count, 3, 1)) + rng.normal(0, 0.5, (row_count, 3, 6))
    values = grouped_values.reshape(row_count, -1)
    values[:, 1] = values[:, 0]  # a duplicate
    values[:, 7] = 3  # a constant
    values[:, 14] = values[:, 12] - values[:, 13]  # a linear combination
    table = pd.DataFrame(values, columns=[f"{name}_b{b}t0" for name in "abc" for b in range(6)])
    response = values[:, 0] + rng.normal(size=row_count)
    selector = s2d.CorrelationSelector(max_vif).fit(table, response)
    assert selector.selected_ == oracle.select_by_correlation(table, response, max_vif)
    assert selector.constant_ == ["b_b1t0"]


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([s2d.CorrelationSelector(), s2d.StabilitySelector(n_draws=8, n_trees=10)])
def test_selectors_pass_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "selector", [s2d.CorrelationSelector(), s2d.StabilitySelector(n_draws=20, n_trees=50)]
)
def test_selectors_and_splitter_work_in_sklearn_pipeline(selector):
    table, response = make_planted_table(400)
    x, y = np.random.default_rng(0).uniform(4e5, 5e5, (2, 400))
    splitter = s2d.SpatialBlockKFold(make_points(x, y), 20)
    pipeline = make_pipeline(selector, LinearRegression())
    scores = cross_val_score(pipeline, table, response, cv=splitter)
    assert len(scores) == 5
    assert scores.min() > 0.25


def test_stability_selection_keeps_single_member_of_planted_family():
    table, response = make_planted_table()
    selector = s2d.StabilitySelector(n_draws=20, n_trees=50, n_marked=1)
    selector.fit(table, response, groups=np.arange(200) // 10)
    assert selector.selected_ == ["c3_n_b2"]
    assert selector.frequencies_.sum() == selector.frequencies_["c3_n_b2"] == 1
    assert "first" not in selector.frequencies_
    selector.fit(table, response, families={"first": 1, "c0_p_b1": 2})
    assert selector.selected_ == ["first"]


def test_family_passes_on_combined_frequency_of_its_members():
    table, response = make_planted_table()
    for b in (1, 3):
        table[f"c3_n_b{b}"] = table["c3_n_b2"]
    selector = s2d.StabilitySelector(n_draws=30, n_trees=20, n_marked=1).fit(table, response)
    assert selector.frequencies_.max() < 0.6
    assert selector.selected_ == [selector.frequencies_.idxmax()]


def test_at_most_half_of_candidates_are_marked():
    table, response = make_planted_table()
    selector = s2d.StabilitySelector(n_draws=10, n_trees=10).fit(table.iloc[:, :11], response)
    assert selector.frequencies_.sum() == pytest.approx(5)


def test_too_few_blocks_raise():
    table, response = make_planted_table()
    with pytest.raises(s2d.InputError, match=r"only 2 blocks.*block_size="):
        s2d.StabilitySelector().fit(table, response, groups=np.arange(200) % 2)


def test_constant_response_raises():
    table, response = make_planted_table()
    with pytest.raises(s2d.InputError, match="constant"):
        s2d.CorrelationSelector().fit(table, response * 0)


def test_pipeline_gives_selector_row_major_matrix(landscape):
    """Another memory order changes the last bits of the correlations."""
    is_row_major = []

    class RecordingSelector(s2d.CorrelationSelector):
        def fit(self, X, y):
            is_row_major.append(X.to_numpy().flags.c_contiguous)
            return super().fit(X, y)

    rasters, samples = landscape
    rasters.s2d.fit(samples, "carbon", b=0.3, selector=RecordingSelector())
    assert is_row_major == [True]
