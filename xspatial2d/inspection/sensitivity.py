"""Held-out accuracy with the neighbourhood features of one range at a time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from xspatial2d.features.table import FeatureTable
from xspatial2d.pipeline.config import ModelConfig
from xspatial2d.samples.response import Response
from xspatial2d.validation.scoring import predict_held_out, score_folds, summarise_scores
from xspatial2d.validation.splits import Folds

# No candidate has this range, so it gives the model without neighbourhoods.
_BASELINE_RANGE = 0.0


def compute_range_sensitivity(
    table: FeatureTable, response: Response, config: ModelConfig, folds: Folds
) -> pd.DataFrame:
    """Return `Model.range_sensitivity`."""
    configs = {
        b: replace(config, candidates=tuple(item for item in config.candidates if item.b == b))
        for b in (_BASELINE_RANGE, *table.ranges)
    }
    results, selected_names = predict_held_out(table, response, configs, folds)
    baselines = dict.fromkeys(configs, _BASELINE_RANGE)
    summary = summarise_scores(results, score_folds(results), baselines)
    mean_counts = [np.mean([len(names) for names in selected_names[b]]) for b in configs]
    summary.insert(0, "variables", mean_counts)
    summary["r2_baseline"] = summary.loc[_BASELINE_RANGE, "r2"]
    summary.attrs["units"] = table.units
    return summary.drop(_BASELINE_RANGE).rename_axis("b")
