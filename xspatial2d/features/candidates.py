"""The features that a fit generates from each covariate."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from xspatial2d.features.definitions import (
    CellFeature,
    NeighbourhoodFeature,
    build_cell_features,
    build_neighbourhood_features,
)
from xspatial2d.features.reader import FeatureReader
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.neighbourhood.classes import find_layer_classes
from xspatial2d.neighbourhood.plan import Plan
from xspatial2d.neighbourhood.points import compute_at_points, get_group_window, group_by_tile
from xspatial2d.neighbourhood.pyramid import get_block_factor
from xspatial2d.neighbourhood.statistics import COARSE_STATISTICS, ClassShares, Statistic
from xspatial2d.raster.stack import Layer
from xspatial2d.runtime.progress import compute_with_progress
from xspatial2d.samples.labels import Label
from xspatial2d.samples.table import Samples

# The share of a rare class causes circular artefacts in maps, so the default model omits it.
_MAX_CLASS_SHARES = 16
_MIN_CLASS_FREQUENCY = 0.01


class RasterFeatures(NamedTuple):
    """The generated features, and by categorical covariate the classes near the samples."""

    cell_features: list[CellFeature]
    neighbourhood_features: list[NeighbourhoodFeature]
    classes: dict[str, list[Label]]


def build_raster_features(
    reader: FeatureReader,
    samples: Samples,
    statistics: Mapping[Statistic, Sequence[Label]],
    *,
    ranges: Sequence[float],
    expanded_covariates: Collection[str],
    uses_pyramid: bool,
) -> RasterFeatures:
    """Give each covariate its cell features, and each of `expanded_covariates` its neighbourhoods.

    A continuous covariate gets each of `statistics`, and a categorical one its class shares. With
    `uses_pyramid`, long ranges use block means, and only the commonest classes have shares.
    """
    grid_metric = reader.grid_metric
    coarse_ranges = [b for b in ranges if uses_pyramid and get_block_factor(grid_metric, b) > 1]
    exact_ranges = [b for b in ranges if b not in coarse_ranges]
    samples_by_time = [
        (reader.get_layers(time_index), samples.select_rows(rows))
        for time_index, rows in reader.group_by_time(samples)
    ]

    result = RasterFeatures([], [], {})
    for name, covariate in reader.raster.source_covariates.items():
        layer_samples = [(layers[name], time_samples) for layers, time_samples in samples_by_time]
        classes = None
        if reader.raster.kinds[covariate] == "categorical":
            classes = _find_nearby_classes(grid_metric, layer_samples, max(exact_ranges, default=0))
            result.classes[covariate] = classes
        result.cell_features.extend(build_cell_features(name, classes))
        if covariate not in expanded_covariates:
            continue
        if classes is not None and uses_pyramid:
            classes = _select_common_classes(grid_metric, layer_samples, classes)
        layer_statistics = statistics if classes is None else {ClassShares(): classes}
        for statistic, labels in layer_statistics.items():
            features = build_neighbourhood_features(name, statistic, exact_ranges, labels)
            if coarse_ranges:
                coarse = COARSE_STATISTICS[statistic]
                features += build_neighbourhood_features(name, coarse, coarse_ranges, labels)
            result.neighbourhood_features.extend(features)
    return result


def _find_nearby_classes(
    grid_metric: GridMetric, layer_samples: Sequence[tuple[Layer, Samples]], b: float
) -> list[Label]:
    """Return the classes in the windows within `b` of the samples, or for polygons all classes."""
    classes: set[Label] = set()
    for layer, samples in layer_samples:
        windows = None
        if not len(samples.polygon_rows):
            groups = group_by_tile(grid_metric, samples.positions)
            windows = [get_group_window(grid_metric, group, b) for group in groups]
        classes.update(find_layer_classes(grid_metric, layer, windows))
    return sorted(classes)


def _select_common_classes(
    grid_metric: GridMetric, layer_samples: Sequence[tuple[Layer, Samples]], classes: list[Label]
) -> list[Label]:
    """Return the `classes` that contain the most samples, in their original order."""
    counts = np.zeros(len(classes))
    for layer, samples in layer_samples:
        lazy_codes = compute_at_points(grid_metric, samples.positions, Plan.from_layer(layer))
        codes = compute_with_progress(lazy_codes, "Reading classes")[:, 0]
        code_counts = pd.Series(codes, dtype=float).value_counts()
        counts += [code_counts.get(layer.get_class_code(label), 0) for label in classes]
    commonest = np.argsort(-counts, kind="stable")[:_MAX_CLASS_SHARES]
    return [
        classes[i] for i in sorted(commonest) if counts[i] >= _MIN_CLASS_FREQUENCY * counts.sum()
    ]
