"""The area of applicability."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist


def test_region_outside_training_range_is_not_applicable(model, landscape):
    rasters, _ = landscape
    vegetation = rasters.vegetation.where(rasters.x <= rasters.x[100], rasters.vegetation + 1)
    # The first row is missing.
    shifted = rasters.assign(vegetation=vegetation).where(rasters.y < rasters.y[0])
    result = model.applicability(shifted)
    assert result.dissimilarity.chunks
    assert result.applicable.dtype == bool
    is_applicable = result.applicable.values
    assert not is_applicable[:, 101:].any()
    assert not is_applicable[0].any()
    assert is_applicable[:, :90].mean() > 0.8


def test_dissimilarity_and_threshold_equal_definition(model, landscape):
    rasters, _ = landscape
    weights = model.importance().importance.clip(lower=0)
    cell_table = xr.merge([rasters, model.variables(rasters)], compat="equals").s2d.to_frame()
    training_table = model.table[weights.index].astype(float)
    scales = weights / training_table.std()
    training = training_table * scales
    cells = cell_table[weights.index].astype(float) * scales
    mean_distance = pdist(training).mean()
    dissimilarity = model.applicability(rasters).dissimilarity
    expected = cdist(cells, training).min(axis=1) / mean_distance
    assert_allclose(dissimilarity.values.ravel(), expected, rtol=1e-6)

    folds = model.cross_validate().predictions.fold.values
    distances_between_folds = np.where(folds[:, None] == folds, np.inf, cdist(training, training))
    test_dissimilarities = distances_between_folds.min(axis=1) / mean_distance
    lower_quartile, upper_quartile = np.quantile(test_dissimilarities, [0.25, 0.75])
    upper_fence = upper_quartile + 1.5 * (upper_quartile - lower_quartile)
    assert dissimilarity.threshold == pytest.approx(min(upper_fence, test_dissimilarities.max()))
