"""The table and the maps that `xspatial2d variables` writes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import geopandas as gpd
import pandas as pd
import xarray as xr

from xspatial2d.cli.options import NeighbourhoodOptions
from xspatial2d.cli.output_directory import OutputDirectory
from xspatial2d.features.xarray_results import extract_neighbourhoods
from xspatial2d.neighbourhood.statistics import ClassShares, Statistic, build_statistics
from xspatial2d.raster.covariates import list_covariates
from xspatial2d.samples.labels import Label

# `extract_neighbourhoods` for one statistic. It takes `points`, and optionally other ranges `b`.
type Extractor = Callable[..., xr.DataArray]


def build_extractors(rasters: xr.Dataset, options: NeighbourhoodOptions) -> dict[str, Extractor]:
    """Return an extractor for each of `options.method`, and one for any class shares."""

    def build_extractor(
        source: xr.Dataset, statistic: Statistic, labels: Sequence[Label] | None
    ) -> Extractor:
        return partial(
            extract_neighbourhoods,
            source,
            statistic=statistic,
            labels=labels,
            b=options.b,
            units=options.units,
            support=options.support,
            chunks=None,
        )

    statistics = build_statistics(
        options.method, tau=options.tau, threshold=options.threshold, min_cells=options.min_cells
    )
    categorical_names = [
        covariate.name for covariate in list_covariates(rasters) if covariate.kind == "categorical"
    ]
    continuous_rasters = rasters.drop_vars(categorical_names)
    extractors = {}
    if continuous_rasters.data_vars:
        for statistic, labels in statistics.items():
            extractors[statistic.method] = build_extractor(continuous_rasters, statistic, labels)
    if categorical_names:
        extractors[ClassShares.method] = build_extractor(rasters, ClassShares(), None)
    return extractors


def write_features(
    rasters: xr.Dataset,
    points: gpd.GeoDataFrame,
    extractors: Mapping[str, Extractor],
    output: OutputDirectory,
    *,
    with_maps: bool,
) -> int:
    """Write variables.csv, and optionally a map for each method. Return the feature count."""
    tables = [rasters.s2d.fda(points).s2d.to_frame()]
    for method, extract in extractors.items():
        sample_features = extract(points=points)
        tables.append(sample_features.s2d.to_frame())
        if with_maps:
            # The default ranges depend on the samples, so the map takes them from their result.
            output.write_maps({method: extract(points=None, b=sample_features["b"].values)})
    feature_table = pd.concat(tables, axis=1)
    output.write_table("variables", _join_sample_columns(points, feature_table))
    return len(feature_table.columns)


def _join_sample_columns(points: gpd.GeoDataFrame, feature_table: pd.DataFrame) -> pd.DataFrame:
    """Prepend the columns of `points`. One with the name of a feature gets the suffix _sample."""
    sample_table = points.drop(columns=points.active_geometry_name)
    renames = {name: f"{name}_sample" for name in sample_table if name in feature_table}
    table = pd.concat([sample_table.rename(columns=renames), feature_table], axis=1)
    return table.reset_index(drop=True)
