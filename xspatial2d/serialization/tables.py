"""The schema of the training samples: their features, grid, covariates and response."""

from collections.abc import Hashable

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely

from xspatial2d.features.definitions import (
    CellFeature,
    ColumnFeature,
    Feature,
    NeighbourhoodFeature,
)
from xspatial2d.features.table import FeatureTable
from xspatial2d.geometry.crs import parse_crs
from xspatial2d.geometry.footprints import GridMetric
from xspatial2d.geometry.grid import Axis, Grid
from xspatial2d.neighbourhood.statistics import (
    ClassShares,
    CoarseQuantiles,
    CoarseShares,
    Moments,
    NeighbourhoodQuantiles,
    OutlierStrengths,
    Statistic,
)
from xspatial2d.raster.nodata import ValueRange
from xspatial2d.raster.schema import CovariateSchema
from xspatial2d.samples.response import Response
from xspatial2d.samples.transforms import TRANSFORMS
from xspatial2d.serialization.archive import Document
from xspatial2d.serialization.checks import get_array, parse_indices

_STATISTICS_BY_TAG: dict[str, type[Statistic]] = {
    "quantiles": NeighbourhoodQuantiles,
    "outlier_strengths": OutlierStrengths,
    "moments": Moments,
    "class_shares": ClassShares,
    "coarse_quantiles": CoarseQuantiles,
    "coarse_class_shares": CoarseShares,
}
_TAGS_BY_STATISTIC = {statistic_type: tag for tag, statistic_type in _STATISTICS_BY_TAG.items()}


def encode_table(table: FeatureTable) -> Document:
    """Encode the usable samples, and what a map needs to know of the training rasters."""
    grid = table.grid_metric.grid
    return {
        "geometry": table.geometry.to_wkb(hex=True).tolist(),
        "geometry_crs": _encode_crs(table.geometry.crs),
        "index": _encode_index(table.geometry.index),
        "x": table.x,
        "y": table.y,
        "features": [_encode_feature(feature) for feature in table.features],
        "values": table.values,
        "ranges": list(table.ranges),
        "units": table.units,
        "grid": {
            "y": _encode_axis(grid.y),
            "x": _encode_axis(grid.x),
            "crs": _encode_crs(grid.crs),
        },
        "support": table.support,
        "source_covariates": [list(pair) for pair in table.source_covariates.items()],
        "covariates": [_encode_covariate(*pair) for pair in table.covariate_schemas.items()],
        "left_out_index": _encode_index(table.left_out.index),
        "left_out_reasons": table.left_out.tolist(),
        "is_row_used": table.is_row_used,
        "cell_features_from_columns": table.cell_features_from_columns,
        "time_dim": table.time_dim,
    }


def decode_table(document: Document) -> FeatureTable:
    """The inverse of `encode_table`."""
    geometry = gpd.GeoSeries(
        shapely.from_wkb(document["geometry"]),
        index=_decode_index(document["index"]),
        crs=_decode_crs(document["geometry_crs"]),
    )
    features = [_decode_feature(feature) for feature in document["features"]]
    is_row_used = get_array(document, "is_row_used", bool, [None])
    if document["values"].shape != (len(geometry), len(features)):
        raise ValueError("values must have a row for each sample and a column for each feature")
    if is_row_used.sum() != len(geometry):
        raise ValueError("is_row_used does not match the number of samples")
    grid = document["grid"]
    training_grid = Grid(
        y=_decode_axis(grid["y"]), x=_decode_axis(grid["x"]), crs=_decode_crs(grid["crs"])
    )
    left_out_index = _decode_index(document["left_out_index"])
    return FeatureTable(
        geometry=geometry,
        x=get_array(document, "x", np.float64, [len(geometry)]),
        y=get_array(document, "y", np.float64, [len(geometry)]),
        features=features,
        values=document["values"],
        ranges=tuple(document["ranges"]),
        grid_metric=GridMetric.from_grid(training_grid, document["units"]),
        support=document["support"],
        source_covariates=dict(document["source_covariates"]),
        covariate_schemas={
            item["name"]: _decode_covariate(item) for item in document["covariates"]
        },
        left_out=pd.Series(document["left_out_reasons"], left_out_index, object, "reason"),
        is_row_used=is_row_used,
        cell_features_from_columns=document["cell_features_from_columns"],
        time_dim=document["time_dim"],
    )


def encode_response(response: Response) -> Document:
    """Encode the response: values on the fitted scale, or indices into its classes."""
    return {
        "name": response.name,
        "transform": response.transform,
        "values": response.values.astype(np.float64),
        "classes": list(response.classes),
    }


def decode_response(document: Document, sample_count: int) -> Response:
    """The inverse of `encode_response`."""
    values = get_array(document, "values", np.float64, [sample_count])
    classes = tuple(document["classes"])
    if classes:
        parse_indices("the response", values, len(classes))
    if document["transform"] not in TRANSFORMS:
        raise ValueError(f"the transform {document['transform']!r} is unknown")
    return Response(
        name=document["name"], transform=document["transform"], values=values, classes=classes
    )


def _encode_feature(feature: Feature) -> Document:
    common = {"covariate": feature.covariate, "label": feature.label}
    match feature:
        case CellFeature():
            return {"type": "cell", **common}
        case ColumnFeature():
            return {"type": "column", **common, "kind": feature.kind}
        case NeighbourhoodFeature():
            statistic = _encode_statistic(feature.statistic)
            return {"type": "neighbourhood", **common, "b": feature.b, "statistic": statistic}


def _decode_feature(document: Document) -> Feature:
    covariate = document["covariate"]
    label = document["label"]
    match document:
        case {"type": "cell"}:
            return CellFeature(covariate=covariate, label=label)
        case {"type": "column", "kind": "number" | "date" | "indicator"}:
            return ColumnFeature(covariate=covariate, kind=document["kind"], label=label)
        case {"type": "neighbourhood"} if 0 < document["b"] < np.inf:
            statistic = _decode_statistic(document["statistic"])
            statistic.check_label(label)
            return NeighbourhoodFeature(
                covariate=covariate, statistic=statistic, b=document["b"], label=label
            )
    raise ValueError(f"a feature of {covariate!r} has an invalid type or range")


def _encode_statistic(statistic: Statistic) -> Document:
    document: Document = {"type": _TAGS_BY_STATISTIC[type(statistic)]}
    if isinstance(statistic, OutlierStrengths):
        document |= {"threshold": statistic.threshold, "min_cells": statistic.min_cells}
    return document


def _decode_statistic(document: Document) -> Statistic:
    statistic_type = _STATISTICS_BY_TAG[document["type"]]
    if statistic_type is OutlierStrengths:
        return OutlierStrengths(threshold=document["threshold"], min_cells=document["min_cells"])
    return statistic_type()


def _encode_covariate(name: str, schema: CovariateSchema) -> Document:
    return {
        "name": name,
        "kind": schema.kind,
        "unit": schema.unit,
        "min": schema.value_range.low,
        "max": schema.value_range.high,
        "classes": [list(pair) for pair in schema.classes.items()],
    }


def _decode_covariate(document: Document) -> CovariateSchema:
    return CovariateSchema(
        kind=document["kind"],
        unit=document["unit"],
        value_range=ValueRange(name=document["name"], low=document["min"], high=document["max"]),
        classes=dict(document["classes"]),
    )


def _encode_axis(axis: Axis) -> Document:
    return {"centres": axis.centres, "step": axis.step, "ulp": axis.ulp}


def _decode_axis(document: Document) -> Axis:
    return Axis(centres=document["centres"], step=document["step"], ulp=document["ulp"])


def _encode_crs(crs: pyproj.CRS | None) -> str | None:
    return None if crs is None else crs.to_wkt()


def _decode_crs(wkt: str | None) -> pyproj.CRS | None:
    return None if wkt is None else parse_crs(wkt)


def _encode_index(index: pd.Index) -> Document:
    return {
        "labels": [_encode_label(label) for label in index.tolist()],
        "name": index.name if isinstance(index.name, str) else None,
    }


def _encode_label(label: Hashable) -> int | float | str:
    """A label of any other type, such as a date, becomes text."""
    return label if isinstance(label, int | float | str) else str(label)


def _decode_index(document: Document) -> pd.Index:
    return pd.Index(document["labels"], name=document["name"])
