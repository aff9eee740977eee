"""The results of the neighbourhood drivers as labelled xarray objects."""

from collections.abc import Hashable, Mapping, Sequence, Sized
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list, warn
from xspatial2d.features.definitions import (
    CellFeature,
    build_cell_features,
    build_neighbourhood_features,
)
from xspatial2d.features.reader import choose_ranges, read_at_samples
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.neighbourhood.classes import find_layer_classes
from xspatial2d.neighbourhood.grid import Chunks, map_steps
from xspatial2d.neighbourhood.plan import Plan
from xspatial2d.neighbourhood.statistics import Statistic, format_number
from xspatial2d.raster.georeference import Spatial
from xspatial2d.raster.stack import Layer, RasterStack, build_raster_stack
from xspatial2d.samples.labels import Label
from xspatial2d.samples.table import Samples, locate_samples

# The labels of each dimension. As in xarray, keys are `Any`, since `Mapping` is invariant in them.
type _Coords = Mapping[Any, Sized]


def extract_cell_values(source: Spatial, points: object) -> xr.DataArray:
    """Return the cell values of `source` at `points`, (sample, covariate, *extra dimensions).

    A categorical covariate has an indicator for each class. The coordinate `filled` marks the
    values that came from a nearby cell.
    """
    raster = build_raster_stack(source)
    grid_metric = GridMetric.from_grid(raster.grid, None)
    samples = locate_samples(points, raster.grid)
    names = []
    features: list[CellFeature] = []
    # Each plane of each covariate is a separate layer, keyed by its index.
    layers: dict[str, Layer] = {}
    for covariate, planes in raster.planes.items():
        classes = None if planes[0].classes is None else _find_classes(grid_metric, planes)
        names += [feature.name for feature in build_cell_features(covariate, classes)]
        covariate_layers = {str(index): plane for index, plane in enumerate(planes, len(layers))}
        layers |= covariate_layers
        features_by_plane = [build_cell_features(key, classes) for key in covariate_layers]
        # The planes vary fastest, as the extra dimensions come last.
        for label_features in zip(*features_by_plane, strict=True):
            features += label_features
    values, is_filled = read_at_samples(grid_metric, layers, samples, features)
    result = build_sample_array(values, samples, {"covariate": names, **raster.extra_dims}, "fda")
    result.coords["filled"] = (result.dims, is_filled.reshape(result.shape))
    return result if raster.is_lazy else result.compute()


def extract_neighbourhoods(
    source: Spatial,
    points: object,
    statistic: Statistic,
    labels: Sequence[Label] | None,
    b: ArrayLike | None,
    units: str,
    support: str,
    chunks: Chunks,
) -> xr.DataArray:
    """Return `statistic` of each applicable covariate, at `points` or, if None, on the grid.

    The dimensions are (covariate, *extra dimensions, b, label), preceded by `sample` or followed
    by (y, x). If `labels` is None, they are the classes of the covariates.
    """
    raster = build_raster_stack(source)
    covariates = _select_covariates(raster, statistic)
    planes = [plane for covariate in covariates for plane in raster.planes[covariate]]
    grid_metric = GridMetric.from_grid(raster.grid, units)
    samples = None if points is None else locate_samples(points, raster.grid)
    ranges = choose_ranges(grid_metric, b, samples)
    warn_of_small_footprints(grid_metric, statistic, planes, ranges)
    if labels is None:
        labels = _find_classes(grid_metric, planes)
    layers = {str(index): plane for index, plane in enumerate(planes)}
    features = [
        feature
        for key in layers
        for feature in build_neighbourhood_features(key, statistic, ranges, labels)
    ]
    coords: _Coords = {
        "covariate": covariates,
        **raster.extra_dims,
        "b": xr.Variable("b", list(ranges), {"units": units, "long_name": "searching range"}),
        statistic.dim: list(labels),
    }
    if samples is None:
        maps = map_steps(grid_metric, Plan.from_features(layers, features), chunks)
        return build_map_array(maps, raster, coords, statistic.method)
    values, _ = read_at_samples(grid_metric, layers, samples, features, support=support)
    if not raster.is_lazy:
        values = values.compute()
    return build_sample_array(values, samples, coords, statistic.method)


def warn_of_small_footprints(
    grid_metric: GridMetric, statistic: Statistic, layers: Sequence[Layer], ranges: Sequence[float]
) -> None:
    """Warn if the footprint of any of `ranges` has fewer cells than `statistic` needs."""
    min_cells_by_name = {layer.name: statistic.get_min_cells(layer) for layer in layers}
    required_cells = max(min_cells_by_name.values())
    if required_cells == 1:
        return
    cell_counts = {b: _count_footprint_cells(grid_metric, b) for b in ranges}
    short_ranges = [b for b in ranges if cell_counts[b] < required_cells]
    if not short_ranges:
        return
    smallest_count = cell_counts[min(short_ranges)]
    names = [name for name, min_cells in min_cells_by_name.items() if min_cells > smallest_count]
    range_list = format_list(map(format_number, short_ranges), quoted=False)
    range_option = Option("b", short_ranges, python=f"b={range_list}")
    min_cells_option = Option("min_cells", python="min_cells")
    warn(
        t"At {range_option} a footprint has {format_list(cell_counts[b] for b in short_ranges)} "
        t"cells, too few for {min_cells_option}, so the result is mostly zero for "
        t"{format_list(names)}. Use a longer range, or lower {min_cells_option}."
    )


def _count_footprint_cells(grid_metric: GridMetric, b: float) -> int:
    # The count varies with a sample's position. A cell centre in the middle row is typical.
    middle_row = len(grid_metric.grid.y) // 2
    starts, stops = grid_metric.compute_centre_footprints(b, range(middle_row, middle_row + 1))
    return int((stops - starts).sum())


def build_map_array(
    data: da.Array, raster: RasterStack, leading_coords: _Coords, name: str
) -> xr.DataArray:
    """Label `data` as (*leading_coords, y, x), with the dimensions and coordinates of `raster`."""
    shape = (*map(len, leading_coords.values()), *raster.grid.shape)
    result = xr.DataArray(
        data.reshape(shape),
        coords={**leading_coords, **raster.coords},
        dims=(*leading_coords, *raster.dims),
        name=name,
    )
    result.encoding["grid_mapping"] = "spatial_ref"
    return result


def build_sample_array(
    data: Array | da.Array, samples: Samples, trailing_coords: _Coords, name: str
) -> xr.DataArray:
    """Label `data` as (sample, *trailing_coords), with the index of `samples`."""
    shape = (len(samples), *map(len, trailing_coords.values()))
    sample_index = samples.table.index.to_flat_index().rename("sample")
    coords: dict[Hashable, Sized] = {"sample": sample_index, **trailing_coords}
    return xr.DataArray(data.reshape(shape), coords=coords, dims=tuple(coords), name=name)


def _select_covariates(raster: RasterStack, statistic: Statistic) -> list[str]:
    """Return the covariates to which `statistic` applies, or raise if their kind is wrong."""
    categorical = [name for name, planes in raster.planes.items() if planes[0].classes is not None]
    if statistic.is_categorical:
        if not categorical:
            declare = Option("categorical", python="ds.s2d.declare(categorical=[...])")
            raise InputError(
                t"None of {format_list(raster.planes)} is categorical. Declare those that are: "
                t"{declare}."
            )
        return categorical
    if categorical:
        raise InputError(
            t"{statistic.method} is undefined for the categorical {format_list(categorical)}. Use "
            t"ds.s2d.class_shares(...) for classes, and ds.drop_vars({categorical}) for the other "
            t"covariates. If it is continuous, pass {Option('continuous', categorical[0])}."
        )
    return list(raster.planes)


def _find_classes(grid_metric: GridMetric, planes: Sequence[Layer]) -> list[Label]:
    """Return the sorted union of the classes of `planes`, converted to a common type."""
    labels = {label for plane in planes for label in find_layer_classes(grid_metric, plane)}
    text_labels = {label for label in labels if isinstance(label, str)}
    if text_labels and text_labels != labels:
        raise InputError(
            "Some classes are text and others are codes. Process one covariate at a time, as in "
            f"ds[{planes[0].name!r}].s2d.class_shares(...)."
        )
    return np.array(sorted(labels)).tolist()
