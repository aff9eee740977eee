"""Features that are read from the columns of the sample table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, format_list
from xspatial2d.features.definitions import CellFeature, ColumnFeature
from xspatial2d.raster.stack import Layer
from xspatial2d.samples.column_types import Role, infer_column_type
from xspatial2d.samples.columns import find_classes, get_column, read_dates, read_labels
from xspatial2d.samples.dates import count_days
from xspatial2d.samples.labels import Label
from xspatial2d.samples.table import parse_measurements


def build_column_features(
    table: pd.DataFrame, name: str, *, is_time_dim: bool = False
) -> list[ColumnFeature]:
    """Return the features of the column `name`: its value, or an indicator for each class.

    The labels of a time dimension are all distinct, and so are not rejected as identifiers.
    """
    role: Role = "dimension" if is_time_dim else "predictor"
    column_type = infer_column_type(get_column(table, name), role)
    if column_type == "dates":
        return [ColumnFeature(covariate=name, kind="date")]
    if column_type == "numbers":
        return [ColumnFeature(covariate=name, kind="number")]
    labels = (
        table[name].unique().tolist() if is_time_dim else find_classes(table, name, min_count=1)
    )
    return [ColumnFeature(covariate=name, kind="indicator", label=label) for label in labels]


def read_column_features(
    table: pd.DataFrame, features: Sequence[ColumnFeature], time_dim: str | None
) -> Array:
    """Return (sample, feature), with NaN for a missing value."""
    values = np.empty((len(table), len(features)))
    labels_by_column: dict[str, pd.Series] = {}
    for index, feature in enumerate(features):
        name = feature.covariate
        if feature.kind == "date":
            values[:, index] = count_days(read_dates(table[name], any_calendar=name == time_dim))
        elif feature.kind == "number":
            values[:, index] = parse_measurements(table, name)
        else:
            if name not in labels_by_column:
                known_labels = _get_labels(features, name)
                labels_by_column[name] = read_labels(table, name, known_labels)
                if name != time_dim:  # a model also maps times that it was not trained on
                    _check_labels_known(name, labels_by_column[name], known_labels)
            values[:, index] = _compute_indicator(labels_by_column[name], feature.label)
    return values


def read_cell_features_from_columns(
    table: pd.DataFrame,
    features: Sequence[CellFeature],
    layers: Mapping[str, Layer],
    source_covariates: Mapping[str, str],
) -> Array:
    """Return (sample, feature): the first dimension, from the columns named as the covariates."""
    columns = []
    for feature in features:
        name = source_covariates[feature.covariate]
        if isinstance(feature.label, str):
            labels = read_labels(table, name, _get_labels(features, feature.covariate))
            columns.append(_compute_indicator(labels, feature.label))
        else:
            decoder = layers[feature.covariate].decoder
            values = decoder.apply_trig_function(parse_measurements(table, name))
            columns.append(feature.statistic.compute_cell_limit(values, [feature.label])[0])
    return np.transpose(columns)


def _get_labels(
    features: Sequence[CellFeature | ColumnFeature], covariate: str
) -> list[Label | None]:
    return [feature.label for feature in features if feature.covariate == covariate]


def _compute_indicator(labels: pd.Series, label: Label | None) -> Array:
    return np.where(labels.isna(), np.nan, labels.isin([label]))


def _check_labels_known(name: str, labels: pd.Series, known_labels: list[Label | None]) -> None:
    unknown_labels = labels[labels.notna() & ~labels.isin(known_labels)].unique()
    if len(unknown_labels):
        raise InputError(
            f"The model knows no {name} {format_list(unknown_labels, 5)}. Use one of "
            f"{format_list(known_labels)}."
        )
