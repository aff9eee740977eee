"""Held-out error on real study areas, compared with peers: `python -m benchmarks.accuracy`.

By default it scores the first response of each area, then two categorical responses.
`others` scores the remaining responses, and the large areas with all of their samples.
`synthetic` checks reported errors, verdicts and intervals on simulated maps with known values.
"""

import sys
import time
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from pykrige import OrdinaryKriging
from sklearn.ensemble import RandomForestClassifier

import xspatial2d as s2d
from benchmarks.inputs import LANDSCAPES, load_landscape, make_reference_forest
from tests import simulations
from tests.helpers import make_random_points

PEER = "Forest with x and y, and kriging"
RECORDED_PEERS = {
    "forest": "Forest",
    "ordinary_kriging": "Ordinary kriging",
    "lightgbm_xy": "LightGBM with x and y",
    "cubist_xy": "Cubist with x and y",
    "gpboost": "GPBoost",
}
FOLD_KINDS = "random", "spatial"
INTERVAL_ALPHA = 0.1
# The peer's trees and variogram are refitted here, so its RMSE differs from the recorded one.
PEER_TOLERANCE = 0.02


def predict_with_model(rasters, train, test, **options):
    model = rasters.s2d.fit(train, "z", **options)
    levels = INTERVAL_ALPHA / 2, 1 - INTERVAL_ALPHA / 2
    lower, upper = model.predict(rasters, test, quantiles=levels).values
    return {"mean": model.predict(rasters, test).values, "lower": lower, "upper": upper}


def build_peer_features(rasters, train, test):
    """Return the covariates and coordinates at the training samples and at the test samples."""
    samples = pd.concat([train, test])
    feature_matrix = np.column_stack([rasters.s2d.fda(samples), samples.get_coordinates()])
    return np.split(feature_matrix, [len(train)])


def predict_with_kriged_forest(rasters, train, test):
    """Predict with 500 trees plus ordinary kriging of their out-of-bag residuals."""
    train_features, test_features = build_peer_features(rasters, train, test)
    forest = make_reference_forest(oob_score=True, n_jobs=-1).fit(train_features, train["z"])
    kriging = OrdinaryKriging(
        train.geometry.x.values,
        train.geometry.y.values,
        train["z"].values - forest.oob_prediction_,
        "exponential",
        nlags=40,
        weight=True,
        coordinates_type="geographic" if rasters.rio.crs.is_geographic else "euclidean",
    )
    residuals, _ = kriging.execute("points", test.geometry.x.values, test.geometry.y.values)
    return {"mean": forest.predict(test_features) + residuals}


MODELS = {
    "auto": predict_with_model,
    "auto without neighbourhoods": partial(predict_with_model, neighbourhood=[]),
    "SDA": partial(predict_with_model, method="sda"),
    PEER: predict_with_kriged_forest,
}


def predict_out_of_fold(predict, rasters, samples, fold_kind):
    """Return a data frame of out-of-fold predictions, indexed like `samples`."""
    tables = [
        pd.DataFrame(predict(rasters, samples.drop(test.index), test), index=test.index)
        for _, test in samples.groupby(f"{fold_kind}_fold")
    ]
    return pd.concat(tables).loc[samples.index]


def score_model(predict, rasters, samples, fold_kind):
    start_time = time.perf_counter()
    predictions = predict_out_of_fold(predict, rasters, samples, fold_kind)
    scores = {"seconds": time.perf_counter() - start_time}
    assert np.isfinite(predictions["mean"]).all()
    observed = samples["z"]
    scores["rmse"] = np.sqrt(np.mean((predictions["mean"] - observed) ** 2))
    if "lower" in predictions:
        width = predictions["upper"] - predictions["lower"]
        distance_outside = abs(observed - observed.clip(predictions["lower"], predictions["upper"]))
        scores["coverage"] = np.mean(distance_outside == 0)
        # The interval score of Gneiting and Raftery (2007).
        scores["interval_score"] = np.mean(width + 2 / INTERVAL_ALPHA * distance_outside)
    return scores


def score_cases(cases):
    scores = {}
    for name, rasters, samples, response in cases:
        values = samples[response["name"]]
        samples = samples.assign(z=np.log(values) if response["log"] else values)
        for fold_kind, (model, predict) in product(FOLD_KINDS, MODELS.items()):
            scores[model, fold_kind, name] = score_model(predict, rasters, samples, fold_kind)
    return pd.DataFrame(scores).T.rename_axis(["model", "folds", "landscape"])


def iterate_primary_cases(names):
    for name in names:
        rasters, samples, responses = load_landscape(name)
        yield name, rasters, samples.dropna(subset="random_fold"), responses[0]


def iterate_other_cases(names):
    for name in names:
        rasters, samples, responses = load_landscape(name)
        subsample = samples.dropna(subset="random_fold")
        for response in responses[1:]:
            yield f"{name}, {response['name']}", rasters, subsample, response
        if len(subsample) < len(samples):
            yield f"{name}, all {len(samples)}", rasters, assign_folds(samples), responses[0]


def assign_folds(samples):
    return samples.assign(
        random_fold=np.random.default_rng(0).permutation(len(samples)) % 5,
        spatial_fold=s2d.SpatialBlockKFold(samples).folds,
    )


def classify_with_model(rasters, train, test):
    probabilities = rasters.s2d.fit(train, "z").predict(rasters, test, statistic="probability")
    return probabilities.T.to_pandas()


def classify_with_forest(rasters, train, test):
    train_features, test_features = build_peer_features(rasters, train, test)
    forest = RandomForestClassifier(500, n_jobs=-1, random_state=0).fit(train_features, train["z"])
    return pd.DataFrame(forest.predict_proba(test_features), test.index, forest.classes_)


CLASSIFIERS = {"auto": classify_with_model, "Forest with x and y": classify_with_forest}


def compute_brier_scores():
    """Return Brier scores, summed over classes, on the recorded folds where an area has them."""
    scores = {}
    for name, response in (("eberg", "soil_type"), ("ecuador_landslides", "landslide")):
        rasters, samples, _ = load_landscape(name)
        samples = samples.dropna(subset=response)
        if "random_fold" in samples:
            samples = samples.dropna(subset="random_fold")
        else:
            samples = assign_folds(samples)
        samples = samples.assign(z=samples[response])
        indicators = pd.get_dummies(samples["z"], dtype=float)
        for fold_kind, (model, classify) in product(FOLD_KINDS, CLASSIFIERS.items()):
            probabilities = predict_out_of_fold(classify, rasters, samples, fold_kind)
            errors = indicators - probabilities.reindex_like(indicators).fillna(0)
            scores[response, fold_kind, model] = np.square(errors).sum(axis=1).mean()
    return pd.Series(scores).unstack()


def compute_geometric_mean(ratios):
    return np.exp(np.log(ratios).groupby(["model", "folds"], sort=False).mean())


def print_table(title, table):
    print(f"\n{title}\n\n{table.round(3).to_string()}", flush=True)


def report_simulations():
    seeds = range(200, 240)  # Disjoint from the seeds of the tests.
    error_ratios = {
        (design.__name__, folds): simulations.compare_fold_and_map_errors(design, seeds, folds)[0]
        for design in (make_random_points, simulations.make_clustered_points)
        for folds in ("matched", "random", "spatial")
    }
    print_table("Cross-validated RMSE over the map's RMSE", pd.Series(error_ratios).unstack())

    verdict_counts = {
        (response.__name__, method): simulations.count_positive_verdicts(
            response, seeds, method=method
        )
        for response in (simulations.make_unrelated_response, simulations.make_planted_response)
        for method in ("auto", "sda")
    }
    print_table(f"Neighbourhoods help, of {len(seeds)}", pd.Series(verdict_counts).unstack())

    district_scores = {
        (transform or "none", size): {
            "coverage": table["truth"].between(table["lower"], table["upper"]).mean(),
            "total over truth": table["mean"].sum() / table["truth"].sum(),
        }
        for transform in (None, "log")
        for size, table in simulations.simulate_district_estimates(transform, seeds).items()
    }
    print_table("Districts, by transform and size", pd.DataFrame(district_scores).T)


def report_study_areas(*, other_cases):
    recorded_rmse = pd.read_csv(LANDSCAPES / "rmse.csv", index_col=["folds", "landscape"])
    names = recorded_rmse.index.unique("landscape")
    scores = score_cases((iterate_other_cases if other_cases else iterate_primary_cases)(names))
    rmse = scores["rmse"].unstack("model")[list(MODELS)]
    if other_cases:
        peer_rmse = rmse[PEER]
    else:
        peer_rmse = recorded_rmse["forest_xy_kriging"]
        recorded_peers = recorded_rmse[list(RECORDED_PEERS)].rename(columns=RECORDED_PEERS)
        rmse = rmse.join(recorded_peers.add_suffix(", recorded"))
    rmse_ratios = rmse.div(peer_rmse, axis=0).rename_axis(columns="model").stack()
    print_table("RMSE over the peer's, by area", rmse_ratios.unstack("model")[list(MODELS)])

    mean_rmse_ratios = compute_geometric_mean(rmse_ratios)
    interval_scores = scores["interval_score"].unstack("model")
    score_ratios = interval_scores.div(interval_scores["SDA"], axis=0).stack().dropna()
    scores_by_model = scores.groupby(["model", "folds"], sort=False)
    summary = {
        "RMSE over the peer's": mean_rmse_ratios,
        "coverage": scores_by_model["coverage"].mean(),
        "score over SDA's": compute_geometric_mean(score_ratios),
        "seconds": scores_by_model["seconds"].sum(),
    }
    print_table("Over all areas", pd.DataFrame(summary).unstack("folds").loc[rmse.columns])
    if not other_cases:
        print_table("Brier score", compute_brier_scores())
    if (abs(mean_rmse_ratios[PEER] - 1) > PEER_TOLERANCE).any():
        sys.exit(f"The peer's RMSE differs from its recorded RMSE by over {PEER_TOLERANCE:.0%}.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if "synthetic" in sys.argv[1:]:
        report_simulations()
    else:
        report_study_areas(other_cases="others" in sys.argv[1:])
