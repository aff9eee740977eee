"""The layout of every figure, with many series and with long or special-character names."""

from functools import partial
from itertools import combinations

import geopandas as gpd
import pandas as pd
import pytest
import shapely
import xarray as xr
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import xspatial2d as s2d
from tests.helpers import generate_noise, make_random_points, make_raster, make_sklearn_forest
from tests.plot.rendering import record_labels
from xspatial2d import plot

SAMPLE_COUNT = 500
COVARIATE_NAMES = [
    "Elevation",
    "Topographic wetness index (30 m)",
    "_hidden",
    "$cost_$^",
    *(f"Covariate {letter}" for letter in "ABCDEFGH"),
]
SOH_FIGURES = [
    "by_range",
    "determinants",
    "gains",
    "interactions",
    "leading_covariates",
    "moran",
    "overall",
    "patterns",
    "response",
    "with_patterns",
]
MEASURE_FIGURES = {
    "dsi": ["accuracy_theta", "eta", "residuals", "theta", "theta_by_k"],
    "dg": ["best_model", "dg"],
    "sie": ["sie", "sie_accuracy", "sie_by_scale", "sie_local"],
}


def make_inputs():
    """Return 12 covariates, and samples whose response `z` depends on all of them."""
    layers = {
        name: make_raster(gaussian_filter(generate_noise((60, 90), seed), 1.5))
        for seed, name in enumerate(COVARIATE_NAMES)
    }
    rasters = xr.Dataset(layers)
    samples = make_random_points(rasters, SAMPLE_COUNT)
    signal = rasters.s2d.sda(samples, b=0.5, tau=0.8).sum(["covariate", "b", "tau"]).values
    samples["z"] = 5 * signal + generate_noise(SAMPLE_COUNT)
    return rasters, samples


def evaluate_ten_models(predictions):
    models = {
        f"_Model $number {index}$": predictions["observed"] * (1 - index / 10)
        + generate_noise(SAMPLE_COUNT, index + 1) / 2
        for index in range(10)
    }
    return s2d.evaluate(predictions.assign(**models), models=list(models), sensitivity=True)


@pytest.fixture(scope="module")
def figure_factories():
    """For each figure's name, a function that draws it from 12 covariates or 10 models."""
    rasters, samples = make_inputs()
    fit = partial(rasters.s2d.fit, method="sda", tau=[0.1, 0.5, 0.9])
    model = fit(samples, "z", b=[0.3, 0.5, 1], estimator=make_sklearn_forest(5))
    validation = model.cross_validate()
    class_samples = samples.assign(z=pd.qcut(samples["z"], 12, labels=COVARIATE_NAMES))
    class_validation = fit(class_samples, "z", b=0.3, estimator=GaussianNB()).cross_validate(3)
    circle = shapely.Point(504_500, 6_997_000).buffer(2500)
    boundary = gpd.GeoDataFrame(geometry=[circle], crs=rasters.rio.crs).to_crs(4326)
    ridges = {f"ridge {exponent}": Ridge(10.0**exponent) for exponent in range(3)}
    validate_ridges = partial(model.cross_validate, estimators=ridges)
    selector = s2d.StabilitySelector(3, n_trees=9)
    districts = s2d.datasets.districts(rasters)
    factories = {
        "selected": lambda: plot.selected(model),
        "range_sensitivity": lambda: plot.range_sensitivity(model.range_sensitivity(3)),
        "block_sensitivity": lambda: plot.block_sensitivity(model.block_sensitivity(n_splits=3)),
        "comparison": lambda: plot.comparison(
            validate_ridges("spatial"), validate_ridges("random")
        ),
        "observed_predicted": lambda: plot.observed_predicted(validation),
        "confusion": lambda: plot.confusion(class_validation),
        "calibration": lambda: plot.calibration(class_validation),
        "scatters": lambda: plot.scatters(validate_ridges(0.3)),
        "frequencies": lambda: plot.frequencies(
            rasters.s2d.fit(samples, "z", "sdo", b=[0.3, 0.5], selector=selector)
        ),
        "folds": lambda: plot.folds(validation, boundary),
        "importance": lambda: plot.importance(model.importance(3)),
        "districts": lambda: plot.districts(
            model.by_district(rasters, districts), COVARIATE_NAMES[:6]
        ),
        "effects": lambda: plot.effects(model),
        "maps": lambda: plot.maps(rasters, boundary),
        "prediction": lambda: plot.prediction(
            model.predict(rasters), model.baseline.predict(rasters), boundary
        ),
        "interval": lambda: plot.interval(model.predict(rasters, quantiles=[0.05, 0.95])),
        "applicability": lambda: plot.applicability(model.applicability(rasters)),
    }
    soh = rasters.s2d.soh(samples, "z", [0.3, 0.5], n_shuffles=1)
    for name in SOH_FIGURES:
        factories[name] = partial(getattr(plot, name), soh)
    evaluation = evaluate_ten_models(validation.predictions)
    for measure, names in MEASURE_FIGURES.items():
        for name in names:
            factories[name] = partial(getattr(plot, name), getattr(evaluation, measure))
    return factories


@pytest.mark.parametrize("name", sorted(set(plot.__all__) - {"numbers"}))
def test_labels_are_disjoint_and_inside_figure(figure_factories, name):
    figure = figure_factories[name]()
    labels = record_labels(figure)
    assert len(labels) > 5
    assert len(plot.numbers(figure)) > 0
    overlapping = [
        (first.text, second.text)
        for first, second in combinations(labels, 2)
        if first.box.overlaps(second.box)
    ]
    assert not overlapping
    clipped = [
        label.text for label in labels if figure.bbox.count_contains(label.box.corners()) < 4
    ]
    assert not clipped
