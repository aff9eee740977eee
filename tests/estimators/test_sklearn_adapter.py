"""What `estimator=` receives, and options that the chosen method does not use."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge

import xspatial2d as s2d


@pytest.fixture(scope="module")
def scene():
    return s2d.datasets.landscape((40, 50), 120)


@pytest.mark.parametrize("labels", [(0, 1), ("peat", "clay"), (30, -5), (False, True)])
@pytest.mark.parametrize("classifier_type", [LogisticRegression, RandomForestClassifier])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_class_weight_refers_to_user_labels(scene, labels, classifier_type):
    rasters, samples = scene
    is_rich = samples["carbon"] > samples["carbon"].quantile(0.7)
    samples = samples.assign(soil=np.where(is_rich, labels[1], labels[0]))
    classifier = classifier_type(class_weight={labels[0]: 1, labels[1]: 10}, random_state=0)
    for ascending in (True, False):
        ordered = samples.sort_values("soil", ascending=ascending)
        model = rasters.s2d.fit(ordered, "soil", "sda", b=0.3, kind="classes", estimator=classifier)
        features = model.table[model.estimator.feature_names_in_].astype(float)
        expected = classifier.fit(features, ordered["soil"]).predict_proba(features)
        actual = model.predict(rasters, ordered, statistic="probability")
        assert actual["class"].values.tolist() == classifier.classes_.tolist()
        assert_allclose(actual.T, expected, atol=1e-6)


class StrictNamesRidge(Ridge):
    """Has the restrictions of LightGBM and XGBoost on feature names."""

    def fit(self, X, y):
        assert not re.search(r'[\[\]{}<,:"]', "".join(X.columns))
        assert X.columns.str.replace(" ", "_").is_unique
        return super().fit(X, y)


def test_punctuation_in_feature_names_does_not_change_predictions(scene):
    rasters, samples = scene
    renamed = rasters.rename(elevation="z[m]", vegetation="z{m}", moisture="z m_")
    options = {"method": "sda", "b": 0.3, "estimator": StrictNamesRidge()}
    model = renamed.s2d.fit(samples, "carbon", **options)
    expected = rasters.s2d.fit(samples, "carbon", **options).predict(rasters)
    assert_allclose(model.predict(renamed), expected)
    assert "z[m]" in model.importance(3)["covariate"].tolist()


@pytest.mark.parametrize(
    ("method", "option", "required_method"),
    [
        ("sda", {"threshold": 500}, "sdo"),
        ("auto", {"min_cells": 4}, "sdo"),
        (["sda", "moments"], {"min_cells": 4}, "sdo"),
        ("sdo", {"tau": 0.5}, "sda"),
        ("moments", {"tau": 0.5}, "sda"),
    ],
)
def test_unused_option_names_method_that_uses_it(scene, method, option, required_method):
    rasters, samples = scene
    (option_name,) = option
    with pytest.raises(s2d.InputError, match=f'{option_name}=.*"{required_method}"'):
        rasters.s2d.fit(samples, "carbon", method, b=0.4, **option)


def test_constant_covariate_warning_mentions_location(scene):
    rasters, samples = scene
    with pytest.warns(UserWarning, match="constant over the samples.*covariates and location"):
        (rasters[["moisture"]] * 0).s2d.fit(samples, "carbon")
