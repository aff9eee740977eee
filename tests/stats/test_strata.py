import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import xspatial2d as s2d
from tests.helpers import generate_noise

FEATURES = generate_noise((200, 3))
RESPONSE = np.where(FEATURES[:, 1] > 0.3, 9, 0) + 0.1 * generate_noise(200, 1)


def test_first_split_matches_sklearn_tree():
    tree = DecisionTreeRegressor(max_depth=1).fit(FEATURES, RESPONSE)
    result = s2d.power_of_determinant(FEATURES, RESPONSE)
    assert_array_equal(result.strata, tree.apply(FEATURES) - 1)
    assert result.pd == pytest.approx(tree.score(FEATURES, RESPONSE))


def test_tied_splits_use_first_column():
    strata = s2d.power_of_determinant(FEATURES, RESPONSE).strata
    mirrored = np.column_stack([-FEATURES[:, 1], FEATURES[:, 1]])
    assert_array_equal(s2d.power_of_determinant(mirrored, RESPONSE).strata, 1 - strata)


def test_missing_value_error_names_row():
    column = RESPONSE.copy()
    column[3] = np.nan
    with pytest.raises(s2d.InputError, match="Rows 3 have missing values"):
        s2d.power_of_determinant(column, RESPONSE)
