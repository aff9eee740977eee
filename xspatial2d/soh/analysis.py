"""The SOH analysis: extract the features, choose the column sets, and assemble the result.

A covariate's pattern is the set of its outlier strengths, or its class shares, over all ranges.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xspatial2d.arguments import check_choice, check_known_names, parse_count, parse_names
from xspatial2d.arrays import Array
from xspatial2d.errors import InputError
from xspatial2d.features.extraction import extract_features, warn_of_zero_features
from xspatial2d.features.table import FeatureTable
from xspatial2d.neighbourhood.statistics import OutlierStrengths
from xspatial2d.raster.covariates import list_covariates
from xspatial2d.raster.georeference import Spatial
from xspatial2d.samples.response import Response
from xspatial2d.samples.table import parse_sample_frame
from xspatial2d.soh.determinants import ColumnSet, DeterminantScorer
from xspatial2d.soh.result import Heterogeneity
from xspatial2d.soh.tables import (
    Factor,
    Grouping,
    build_gain_table,
    build_individual_table,
    build_interaction_table,
    build_overall_table,
    build_sweep_table,
)
from xspatial2d.stats.blocks import SampleGeometry, build_splits
from xspatial2d.stats.moran import Moran, SpatialWeights
from xspatial2d.stats.neighbours import (
    average_by_location,
    compute_canonical_order,
    find_nearest_neighbours,
    number_locations,
    unwrap_longitudes,
)
from xspatial2d.stats.strata import check_splittable

# The outlier thresholds that `by_threshold` always has, in standard deviations.
_SWEEP_THRESHOLDS = (1.5, 2.0, 2.5)
_MORAN_NEIGHBOUR_COUNT = 8
_MORAN_PERMUTATION_COUNT = 999


def analyse_heterogeneity(
    source: Spatial,
    points: pd.DataFrame,
    response: str,
    *,
    b: ArrayLike | None,
    units: str,
    threshold: float,
    min_cells: int,
    transform: str | None,
    categories: Mapping[str, Iterable[str]] | None,
    first_dimension: str,
    support: str,
    block_size: float | None,
    n_splits: int,
    n_shuffles: int,
    check_all: bool,
    random_state: int | None,
) -> Heterogeneity:
    """Run the analysis on the rasters `source`. `ds.s2d.soh` documents the other parameters."""
    check_choice("first_dimension", first_dimension, "raster", "samples")
    category_members = _parse_categories(categories, source)
    statistics = dict(
        OutlierStrengths.from_options(value, min_cells) for value in (threshold, *_SWEEP_THRESHOLDS)
    )
    points = parse_sample_frame(points)
    target = Response.from_column(points, response, transform)
    cell_features_from_columns = first_dimension == "samples"
    extraction = extract_features(
        source,
        points,
        statistics,
        b=b,
        units=units,
        support=support,
        cell_features_from_columns=cell_features_from_columns,
    )
    samples = extraction.select_usable_samples(~np.isnan(target.values))
    target = target.select_rows(samples.is_row_used)
    check_splittable(target.values)

    # The canonical order makes permutations and folds independent of the order of the input rows.
    order, x, y = _sort_samples(samples, target.values)
    geometry = SampleGeometry(samples.grid_metric.distance_metric, x, y, max(samples.ranges))
    splits = build_splits(geometry.assign_spatial_folds(block_size, n_splits, random_state))
    rng = np.random.default_rng(random_state)
    permutation_count = parse_count("n_shuffles", n_shuffles, 1)
    scorer = DeterminantScorer(
        feature_matrix=samples.values[order],
        covariate_count=len(samples.point_features),
        response=target.values[order],
        splits=splits,
        permutations=[rng.permutation(len(samples)) for _ in range(permutation_count)],
    )
    moran = _run_moran_test(samples, target.values[order], order=order, x=x, y=y, rng=rng)

    columns = _select_columns(samples, threshold)
    groupings = _build_groupings(samples, columns, category_members)
    pattern_features = [samples.features[column] for column in columns.patterns]
    columns_by_range = {
        max_range: _limit_range(samples, columns, max_range) for max_range in sorted(samples.ranges)
    }
    columns_by_threshold = {
        value: _select_columns(samples, value) for value in sorted({threshold, *_SWEEP_THRESHOLDS})
    }
    return Heterogeneity(
        overall=build_overall_table(scorer, columns),
        individual=build_individual_table(scorer, groupings),
        interactions=build_interaction_table(scorer, groupings, validate=check_all),
        gains=build_gain_table(scorer, groupings),
        by_range=build_sweep_table(
            scorer, columns_by_range, parameter="b", units=samples.units, validate=check_all
        ),
        by_threshold=build_sweep_table(
            scorer,
            columns_by_threshold,
            parameter="threshold",
            units=samples.units,
            validate=check_all,
        ),
        moran=moran,
        patterns=samples.get_frame(pattern_features),
        constant=warn_of_zero_features(samples, pattern_features),
        samples=samples,
        response=target,
        settings={
            "threshold": threshold,
            "min_cells": min_cells,
            "block_size": geometry.resolve_block_size(block_size),
            "n_splits": n_splits,
            "n_shuffles": n_shuffles,
            "random_state": random_state,
        },
    )


def _parse_categories(
    categories: Mapping[str, Iterable[str]] | None, source: Spatial
) -> dict[str, list[str]]:
    """Return the members of each category, which must be covariates of `source`."""
    if categories is None:
        return {}
    if not isinstance(categories, Mapping) or not all(map(parse_names, categories.values())):
        raise InputError(
            "categories must map each name to one or more covariates, as in "
            f'{{"soil": ["pH", "SOC"]}}; got {categories!r}.'
        )
    category_members = {name: parse_names(members) for name, members in categories.items()}
    check_known_names(
        "covariate",
        [member for members in category_members.values() for member in members],
        [covariate.name for covariate in list_covariates(source)],
    )
    return category_members


def _sort_samples(samples: FeatureTable, observed: Array) -> tuple[Array, Array, Array]:
    """Return the canonical order of the samples, and their unwrapped x and y in that order."""
    x = unwrap_longitudes(samples.x, samples.grid_metric.grid.crs)
    covariates = samples.values[:, samples.get_column_indices(samples.point_features)]
    order = compute_canonical_order(x, samples.y, observed, *covariates.T)
    return order, x[order], samples.y[order]


def _run_moran_test(
    samples: FeatureTable,
    observed: Array,
    *,
    order: Array,
    x: Array,
    y: Array,
    rng: np.random.Generator,
) -> Moran:
    """Test the autocorrelation of the mean response at each distinct location.

    `observed`, `x` and `y` are in the canonical `order`. The result's `z` and `lag` are in the
    order of `samples`.
    """
    locations = number_locations(x, y)
    x, y, location_means = average_by_location(locations, np.array([x, y, observed]))
    neighbours = find_nearest_neighbours(x, y, samples.grid_metric.grid.crs, _MORAN_NEIGHBOUR_COUNT)
    weights = SpatialWeights(neighbours)
    moran = weights.run_permutation_test(location_means, _MORAN_PERMUTATION_COUNT, rng)
    sample_locations = locations[np.argsort(order)]
    return replace(
        moran,
        z=moran.z[sample_locations],
        lag=moran.lag[sample_locations],
        merged=len(samples) - len(location_means),
    )


def _select_columns(samples: FeatureTable, threshold: float) -> ColumnSet:
    """Return the covariates, the outlier strengths at `threshold`, and the class shares."""
    # Class shares have no threshold, so they match every one.
    pattern_features = [
        feature
        for feature in samples.neighbourhood_features
        if getattr(feature.statistic, "threshold", threshold) == threshold
    ]
    return ColumnSet(
        covariates=tuple(samples.get_column_indices(samples.point_features)),
        patterns=tuple(samples.get_column_indices(pattern_features)),
    )


def _limit_range(samples: FeatureTable, columns: ColumnSet, max_range: float) -> ColumnSet:
    """Return `columns` without the patterns whose range exceeds `max_range`."""
    features = [feature for feature in samples.neighbourhood_features if feature.b <= max_range]
    columns_in_range = set(samples.get_column_indices(features))
    patterns = [column for column in columns.patterns if column in columns_in_range]
    return replace(columns, patterns=tuple(patterns))


def _build_groupings(
    samples: FeatureTable, columns: ColumnSet, category_members: dict[str, list[str]]
) -> list[Grouping]:
    """Group `columns` by covariate and, if there are categories, also by category."""

    def filter_columns(indices: tuple[int, ...], covariates: list[str]) -> tuple[int, ...]:
        return tuple(
            index
            for index in indices
            if samples.source_covariates[samples.features[index].covariate] in covariates
        )

    def build_grouping(groups: dict[str, list[str]], kind: str, pattern_kind: str) -> Grouping:
        covariate_factors = []
        pattern_factors = []
        for name, members in groups.items():
            covariates = ColumnSet(covariates=filter_columns(columns.covariates, members))
            patterns = ColumnSet(patterns=filter_columns(columns.patterns, members))
            covariate_factors.append(Factor(name, kind, covariates))
            pattern_factors.append(Factor(name, pattern_kind, patterns))
        return Grouping(covariates=covariate_factors, patterns=pattern_factors)

    single_covariates = {name: [name] for name in samples.covariate_schemas}
    groupings = [build_grouping(single_covariates, "covariate", "pattern")]
    if category_members:
        groupings.append(build_grouping(category_members, "category", "category pattern"))
    return groupings
