"""Tables that describe features: their covariate, range and label, and their correlation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from xspatial2d.features.definitions import Feature, NeighbourhoodFeature
from xspatial2d.features.table import FeatureTable
from xspatial2d.neighbourhood.statistics import STATISTICS, ClassShares
from xspatial2d.pipeline.selectors import normalise_columns
from xspatial2d.pipeline.training import FittedPipeline
from xspatial2d.samples.response import Response


def tabulate_features(features: Sequence[Feature], units: str) -> pd.DataFrame:
    """Return, by name, each feature's `covariate`, `b`, and label (`tau`, `sign` and so on)."""
    index = pd.Index([feature.name for feature in features], name="name", dtype=str)
    columns = ["covariate", "b", *(statistic.dim for statistic in STATISTICS.values())]
    rows = [_describe_feature(feature) for feature in features]
    labels = pd.DataFrame(rows, index, columns).astype({"b": float})
    labels.attrs["units"] = units
    return labels


def tabulate_candidates(
    table: FeatureTable,
    response: Response,
    candidates: Sequence[NeighbourhoodFeature],
    fitted: FittedPipeline,
) -> pd.DataFrame:
    """Return `Model.candidates`."""
    targets = response.targets[fitted.rows]
    if len(response.classes) == 2:  # the two indicators differ only in sign
        targets = targets[:, 1:]
    values = table.get_matrix(fitted.rows, candidates)
    correlations = normalise_columns(targets).T @ normalise_columns(values)
    strongest_targets = np.nan_to_num(abs(correlations)).argmax(axis=0)

    labels = tabulate_features(candidates, table.units)
    labels["r"] = correlations[strongest_targets, range(len(candidates))]
    labels["frequency"] = pd.Series(fitted.frequencies, dtype=float)
    return labels


def _describe_feature(feature: Feature) -> dict[str, object]:
    if isinstance(feature, NeighbourhoodFeature):
        return {
            "covariate": feature.covariate,
            "b": feature.b,
            feature.statistic.dim: feature.label,
        }
    if feature.is_categorical:
        return {"covariate": feature.covariate, ClassShares.dim: feature.label}
    return {"covariate": feature.covariate}
