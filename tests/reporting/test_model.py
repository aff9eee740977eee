"""The statements of a model's report are true of its map."""

import re

import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, r2_score

import xspatial2d as s2d
from tests.helpers import (
    generate_noise,
    make_points,
    make_raster,
    make_smooth_field,
    read_at_points,
)
from xspatial2d.reporting.model import ReportOptions, build_model_document


def build_document(model, **options):
    return build_model_document(model, ReportOptions(**options), districts=None)


def test_headline_scores_only_mapped_variety(variety_model, rasters):
    predictions = variety_model.cross_validate(rasters=rasters).predictions
    wild = predictions[predictions["variety=wild"] == 1]
    document = build_document(variety_model, rasters=rasters, at={"variety": "wild"})
    verdict = " ".join(document.verdict)
    assert "the 58 samples for variety wild" in verdict
    assert f"explains {r2_score(wild['observed'], wild['model']):.0%} of" in verdict
    error = float(re.search(r"off by (\d+\.\d+)", verdict)[1])
    assert error == pytest.approx(mean_absolute_error(wild["observed"], wild["model"]), rel=0.05)
    assert "draws most on variety" not in " ".join(document.parts["drivers"].paragraphs)


def test_headline_omits_r_squared_for_rare_variety(variety_model, rasters):
    document = build_document(variety_model, rasters=rasters, at={"variety": "rare"})
    assert "its error is unknown" in document.verdict[1]
    assert "explains" not in document.verdict[1]


@pytest.mark.parametrize("options", [{}, {"method": "sda", "estimator": LinearRegression()}])
def test_effect_curves_start_with_leading_feature_per_covariate(samples, options):
    shape = (40, 50)
    layers = xr.Dataset(
        {
            "noise": make_smooth_field(4, 2, shape),
            "weak": make_raster(generate_noise(shape, 5)),
            "strong": make_smooth_field(6, 6, shape),
        }
    )
    strong = read_at_points(layers[["strong"]], samples)
    weak = read_at_points(layers[["weak"]], samples)
    model = layers.s2d.fit(samples.assign(v=5 * strong + weak), "v", b=[0.3, 0.6], **options)
    curves = model.partial_dependence().drop_duplicates("name")
    assert curves["covariate"][:3].tolist() == ["strong", "weak", "noise"]
    assert curves["name"].iloc[1] == "weak"


def test_clustered_samples_omit_only_items_that_need_spatial_folds(rasters):
    rows, columns = np.indices((3, 4)).reshape(2, -1) + 15
    table = make_points(rasters.x.values[columns], rasters.y.values[rows], v=generate_noise(12))
    model = rasters.s2d.fit(table, "v", b=1, block_size=5)
    with pytest.raises(s2d.InputError, match="too few for 5 folds"):
        model.cross_validate("spatial")
    document = build_document(model, rasters=rasters, paper=True)
    assert document.tables["summary"].index.unique("folds").tolist() == ["matched", "random"]
    assert document.tables["regressors"].index.unique("folds").tolist() == ["70/30"]
    assert "block_sensitivity" not in document.parts
    assert {"map", "interval", "importance", "difference"} <= document.parts.keys()
    assert "Do not trust it far from the samples" in document.verdict[-1]
