"""Small models that between them use every part of the model format."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

import xspatial2d as s2d
from xspatial2d.estimators.gp.settings import GaussianProcessSettings
from xspatial2d.model.model import fit_model

FIT_OPTIONS = {
    "auto": {"transform": "log", "b": [0.4, 1, 7]},
    "sda": {"method": "sda", "transform": "log", "residuals": "kriging", "random_state": None},
    "extra trees": {"method": "moments", "estimator": ExtraTreesRegressor(20), "trim": 2},
    "linear": {
        "method": ["sda", "sdo"],
        "estimator": Ridge(3),
        "selector": s2d.CorrelationSelector(4),
    },
}


@pytest.fixture(scope="package")
def scene():
    """Rasters with classes and angles, and labelled samples of which one has no response."""
    rasters, samples = s2d.datasets.landscape((70, 90), 200)
    cover = rasters.moisture.copy(data=np.digitize(rasters.moisture, [23, 27]))
    rasters = rasters.assign(cover=cover, aspect=rasters.elevation * 7 % 360)
    samples = samples.assign(carbon=samples.carbon.mask(samples.index == 4))
    samples.index = pd.Index([f"s{i}" for i in samples.index], name="site")
    return rasters.s2d.declare("cover", "aspect"), samples


@pytest.fixture(scope="package")
def models(scene):
    rasters, samples = scene
    with pytest.warns(UserWarning):
        fitted_models = {
            name: rasters.s2d.fit(samples, "carbon", **{"b": [0.4, 1]} | options)
            for name, options in FIT_OPTIONS.items()
        }
    auto = fitted_models["auto"]
    config = replace(auto.config, gaussian_process=GaussianProcessSettings(max_inducing_points=40))
    return fitted_models | {"sparse": fit_model(auto.samples, auto.response, config)}


@pytest.fixture(scope="package")
def class_model(scene):
    rasters, samples = scene
    samples = samples.assign(
        soil=np.where(samples["carbon"] > 12, "peat", "clay"),
        depth=np.resize([5, 30], len(samples)),
    )
    return rasters.s2d.fit(samples, "soil", b=0.3, columns="depth")
