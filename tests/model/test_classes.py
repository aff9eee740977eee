"""Categorical responses."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import xspatial2d as s2d
from tests.helpers import generate_noise, make_random_points, make_smooth_field, read_at_points
from tests.simulations import make_square_districts
from xspatial2d.estimators.gp.settings import GaussianProcessSettings
from xspatial2d.model.model import fit_model

SOIL_CLASSES = ["brown earth", "gley", "peat"]
SOIL_THRESHOLDS = [-0.5, 0.6]


@pytest.fixture(scope="module")
def rasters():
    return xr.Dataset(
        {name: make_smooth_field(seed, 4, (60, 70), 0.3) for seed, name in enumerate("ab")}
    )


@pytest.fixture(scope="module")
def samples(rasters):
    """The three classes of `soil` and the boolean `slide` both depend on the covariate a."""
    points = make_random_points(rasters, 240)
    latent = read_at_points(rasters["a"], points) + 0.4 * generate_noise(240, 5)
    soil = np.take(SOIL_CLASSES, np.digitize(latent, SOIL_THRESHOLDS))
    return points.assign(soil=soil, slide=latent > 0.3)


@pytest.fixture(scope="module")
def soil_model(rasters, samples):
    return rasters.s2d.fit(samples, "soil")


def relabel_soil(samples, labels):
    return samples.assign(soil=samples["soil"].map(dict(zip(SOIL_CLASSES, labels, strict=True))))


def test_class_map_is_argmax_with_names_and_colours(rasters, soil_model, tmp_path):
    rasters = rasters.where(rasters.x > 500_100)  # the first column is missing
    probabilities = soil_model.predict(rasters, statistic="probability")
    class_map = soil_model.predict(rasters)
    assert probabilities.dims == ("class", "y", "x")
    assert probabilities["class"].values.tolist() == SOIL_CLASSES
    valid_probabilities = probabilities.values[..., 1:]
    assert valid_probabilities.min() >= 0
    assert valid_probabilities.max() <= 1
    assert_allclose(valid_probabilities.sum(axis=0), 1)
    assert_array_equal(class_map[:, 1:], valid_probabilities.argmax(axis=0) + 1)
    assert np.mean(class_map.values == np.digitize(rasters["a"], SOIL_THRESHOLDS) + 1) > 0.8

    path = class_map.s2d.to_geotiff(tmp_path / "soil.tif")
    with rasterio.open(path) as file:
        assert json.loads(file.tags(1)["class_names"]) == SOIL_CLASSES
        assert file.colormap(1)[2] == (0xE6, 0x9F, 0x00, 255)
        assert_array_equal(file.read(1, masked=True).astype(float).filled(np.nan), class_map)
    assert s2d.open_covariates(path)["soil"].attrs["flag_meanings"] == "brown_earth gley peat"
    band_names = list(s2d.open_covariates(probabilities.s2d.to_geotiff(tmp_path / "p.tif")))
    assert band_names[1].endswith("=gley")


@pytest.mark.parametrize("options", [{}, {"method": "sda", "b": 0.3, "tau": 0.5}])
def test_relabelling_classes_does_not_change_probabilities(rasters, samples, options):
    codes = [30, 7, 12]
    named_model = rasters.s2d.fit(samples, "soil", kind="classes", **options)
    coded_model = rasters.s2d.fit(relabel_soil(samples, codes), "soil", kind="classes", **options)
    expected = named_model.predict(rasters, statistic="probability")
    actual = coded_model.predict(rasters, statistic="probability")
    assert_array_equal(actual.sel({"class": codes}), expected)
    assert set(np.unique(coded_model.predict(rasters))) == set(codes)


@pytest.mark.parametrize("dtype", [bool, int, float, "category"])
def test_binary_response_predicts_probability_of_positive_class(rasters, samples, dtype):
    model = rasters.s2d.fit(samples.astype({"slide": dtype}), "slide")
    predicted = model.predict(rasters)
    assert_array_equal(predicted, model.predict(rasters, statistic="probability")[1])
    truth = 1 / (1 + np.exp(-4.25 * (rasters["a"] - 0.3)))  # close to the normal CDF with SD 0.4
    assert abs(predicted - truth).mean() < 0.08


def test_regressor_of_binary_response_is_clipped_to_unit_interval(rasters, samples):
    model = rasters.s2d.fit(
        samples.astype({"slide": int}), "slide", method="sda", estimator=LinearRegression()
    )
    predicted = model.predict(rasters).values
    assert predicted.min() == 0
    assert predicted.max() == 1


def test_multiclass_scores_equal_sklearn(soil_model):
    validation = soil_model.cross_validate()
    scores = validation.summary.loc["model"]
    observed = validation.predictions["observed"]
    predicted = validation.predictions["model"]
    probabilities = validation.predictions[[f"model={name}" for name in SOIL_CLASSES]].to_numpy()
    assert scores["accuracy_pooled"] == pytest.approx(metrics.accuracy_score(observed, predicted))
    assert scores["log_loss_pooled"] == pytest.approx(metrics.log_loss(observed, probabilities))
    brier_scores = [
        metrics.brier_score_loss(observed == name, probabilities[:, index])
        for index, name in enumerate(SOIL_CLASSES)
    ]
    assert scores["brier_pooled"] == pytest.approx(sum(brier_scores))
    assert_array_equal(validation.confusion, metrics.confusion_matrix(observed, predicted))
    assert soil_model.importance(3, repeats=2, by="covariate").index[0] == "a"


def test_binary_scores_equal_sklearn(rasters, samples):
    validation = rasters.s2d.fit(samples, "slide").cross_validate()
    scores = validation.summary.loc["model"]
    observed = validation.predictions["observed"]
    predicted = validation.predictions["model"]
    assert scores["auc_pooled"] == pytest.approx(metrics.roc_auc_score(observed, predicted))
    assert scores["brier_pooled"] == pytest.approx(metrics.brier_score_loss(observed, predicted))


@pytest.mark.parametrize(
    "estimator", [None, LogisticRegression(), LinearSVC(), ExtraTreesClassifier(9)]
)
def test_class_with_single_sample_is_fitted_and_validated(rasters, samples, estimator, tmp_path):
    training = samples[:60].copy()
    training.loc[0, "soil"] = "moor"
    training["slide"] = training.index == 0
    method = "auto" if estimator is None else "sda"
    for response in ("slide", "soil"):
        model = rasters.s2d.fit(training, response, method, b=0.3, estimator=estimator)
        assert np.isfinite(model.cross_validate(3).summary["brier_pooled"]).all()
    probabilities = model.predict(rasters, statistic="probability")
    assert_allclose(probabilities.sum("class"), 1)

    with pytest.warns(UserWarning, match="'new'.*count as misclassified"):
        validation = model.validate(rasters, samples[60:].replace({"soil": {"peat": "new"}}))
    assert validation.confusion["new"].sum() == 0
    assert validation.confusion.loc["new"].sum() > 0
    if not isinstance(estimator, LinearSVC):
        loaded = s2d.load(model.save(tmp_path / "a.s2d"))
        assert_array_equal(loaded.predict(rasters, statistic="probability"), probabilities)


def test_sparse_classifier_agrees_with_exact_classifier(rasters, soil_model):
    settings = GaussianProcessSettings(max_inducing_points=60, max_likelihood_samples=90)
    config = replace(soil_model.config, gaussian_process=settings)
    sparse_model = fit_model(soil_model.samples, soil_model.response, config)
    assert len(sparse_model.fitted.gaussian_process.residual_models) == 3
    assert np.mean(sparse_model.predict(rasters) == soil_model.predict(rasters)) > 0.9


def test_district_class_areas_equal_mean_probabilities(rasters, soil_model):
    districts = make_square_districts(rasters["a"], 20)[:3]
    table = soil_model.by_district(rasters, districts)
    class_areas = table[[f"{name}_ha" for name in SOIL_CLASSES]]
    assert_allclose(class_areas.sum(axis=1), table["area_ha"])
    probabilities = soil_model.predict(rasters, statistic="probability", area=districts[:1])
    expected = probabilities.mean(["y", "x"])
    assert_allclose(class_areas.iloc[0] / table["area_ha"][0], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([f"S{index}" for index in range(240)], {}, "like identifiers"),
        (range(240), {"kind": "classes"}, "like identifiers"),
        ("peat", {}, "fewer than two classes"),
        (["1.5", "<0.2", "3"] * 80, {}, "must hold numbers"),
        (["a", "b"] * 120, {"transform": "log"}, "take no transform"),
        (["a", "b"] * 120, {"estimator": LinearRegression()}, "pass a classifier"),
        ([1, 2, 3] * 80, {"estimator": LogisticRegression()}, 'kind="classes"'),
    ],
)
def test_invalid_class_response_raises(rasters, samples, values, options, message):
    with pytest.raises(s2d.InputError, match=message):
        rasters.s2d.fit(samples.assign(z=values), "z", **options)


def test_labels_are_stripped_and_empty_labels_are_missing(rasters, samples, soil_model):
    padded = samples.assign(soil=samples["soil"] + " ")
    unlabelled = samples[:2].assign(soil=["", None])
    with pytest.warns(UserWarning, match="2 with no response"):
        model = rasters.s2d.fit(pd.concat([padded, unlabelled]), "soil")
    assert_array_equal(model.predict(rasters), soil_model.predict(rasters))


def test_quantiles_of_classes_raise(rasters, soil_model):
    with pytest.raises(s2d.InputError, match='statistic="probability"'):
        soil_model.predict(rasters, quantiles=0.5)


@pytest.mark.parametrize("codes", [[-3, -1, 2], [461201, 461202, 20_000_001]])
def test_class_codes_round_trip_through_both_writers(rasters, samples, codes, tmp_path):
    model = rasters.s2d.fit(relabel_soil(samples[:60], codes), "soil", b=0.2, kind="classes")
    predicted = model.predict(rasters).compute()
    assert np.unique(predicted).tolist() == codes
    for path in (
        predicted.s2d.to_geotiff(tmp_path / "soil.tif"),
        predicted.s2d.to_zarr(tmp_path / "soil.zarr"),
    ):
        stored = s2d.open_covariates(path)
        assert_array_equal(stored["soil"], predicted)
        assert stored.s2d.class_shares(b=0.1)["class"].size == len(codes)
