"""Held-out scores at the depth or date that a report maps."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import accuracy_score

from tests.helpers import generate_noise
from xspatial2d.reporting.headline import compute_headline


@pytest.mark.parametrize(("spatial_weight", "min_r2", "max_r2"), [(0, -np.inf, 0.15), (1, 0.6, 1)])
def test_r_squared_at_continuous_depth_excludes_depth_trend(
    rasters, samples, spatial_weight, min_r2, max_r2
):
    depth = np.random.default_rng(3).uniform(0, 100, 120)
    response = depth / 2 + spatial_weight * samples["a_value"] + 0.2 * generate_noise(120)
    table = samples.assign(v=response, depth=depth)
    model = rasters.s2d.fit(
        table, "v", method="sda", b=0.3, columns="depth", estimator=LinearRegression()
    )
    validation = model.cross_validate("random")
    headline = compute_headline(validation, {"depth": 50})
    nearest_depths = depth[np.argsort(abs(depth - 50))[:30]]
    assert headline.windows == [f"depth {nearest_depths.min():.4g} to {nearest_depths.max():.4g}"]
    assert min_r2 < headline.scores["r2"] < max_r2
    assert compute_headline(validation, {"depth": 150}).is_pooled


def test_accuracy_is_that_of_mapped_date(rasters, samples):
    day = pd.to_datetime(["2020-03-01", "2021-03-01"] * 60)
    latent = np.where(day.year == 2020, samples["a_value"], generate_noise(120))
    cover = np.where(latent > 0, "oak", "ash")
    model = rasters.s2d.fit(samples.assign(cover=cover, day=day), "cover", b=0.3, columns="day")
    validation = model.cross_validate(2)
    in_2021 = validation.predictions[1::2]
    scores = compute_headline(validation, {"day": "2021-03-01"}).scores
    assert scores["accuracy"] == accuracy_score(in_2021["observed"], in_2021["model"])
    assert scores["majority_fraction"] == in_2021["observed"].value_counts(normalize=True).max()
