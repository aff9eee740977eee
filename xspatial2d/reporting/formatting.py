"""Formatting of numbers, lists and estimators for a report's prose and tables."""

import math
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from xspatial2d.pipeline.selectors import CorrelationSelector, StabilitySelector

# By class name. Each is formatted with the estimator's parameters.
_ESTIMATOR_DESCRIPTIONS = {
    "RandomForest": "a random forest of {n_estimators} trees",
    "RandomForestRegressor": "a random forest of {n_estimators} trees",
    "RandomForestClassifier": "a random forest of {n_estimators} trees",
    "ExtraTreesClassifier": "{n_estimators} extremely randomised trees",
    "ExtraTreesRegressor": "{n_estimators} extremely randomised trees",
    "HistGradientBoostingRegressor": "gradient boosting on histograms",
    "Ridge": "ridge regression",
    "SVR": "support vector regression",
    CorrelationSelector.__name__: "selection by correlation and variance inflation",
    StabilitySelector.__name__: "stability selection",
}
_OMITTED_PARAMETERS = ("n_jobs", "n_estimators", "random_state", "verbose")
_MISSING_VALUE = "–"


def format_rounded(value: float, reference: float | None = None, digits: int = 2) -> str:
    """Round `value` to the decimal position of the last of `digits` significant digits.

    The digits are those of `reference` if it is finite and non-zero, and otherwise of `value`.

    >>> format_rounded(12345.6), format_rounded(0.04567)
    ('12,000', '0.046')
    >>> format_rounded(6.789, reference=0.31), format_rounded(-0.001, reference=2)
    ('6.79', '0.0')
    """
    if not np.isfinite(value):
        return _MISSING_VALUE
    if not reference or not np.isfinite(reference):
        reference = value or 1
    decimals = digits - 1 - math.floor(math.log10(abs(reference)))
    text = f"{round(value, decimals):z,.{max(decimals, 0)}f}"
    return text.replace("-", "−")


def format_percent(fraction: float) -> str:
    """Format `fraction` as an integer percentage, without rounding a positive one to zero.

    >>> format_percent(0.456), format_percent(0.002), format_percent(0)
    ('46%', 'under 1%', '0%')
    """
    if np.isnan(fraction):
        return _MISSING_VALUE
    if 0 < fraction < 0.005:
        return "under 1%"
    return f"{fraction:.0%}"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or plural of `noun`.

    >>> format_count(1, "sample"), format_count(1200, "map layer")
    ('1 sample', '1,200 map layers')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_table_cell(value: object) -> str:
    """Return the text of a table cell. Floats keep four digits, and missing values are empty."""
    if value is None or value is pd.NA:
        return ""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def format_cell_size(height: float, width: float, units: str) -> str:
    """Return a raster cell's size to three significant digits. A square cell has one length.

    >>> format_cell_size(0.1, 0.1, "km"), format_cell_size(1111.9, 556, "map")
    ('100 m', '1110 × 556 map units')
    """
    sides = [height, width]
    if units == "km" and height < 1:
        sides = [1000 * side for side in sides]
        units = "m"
    rounded_sides = [float(f"{side:.3g}") for side in sides]
    distinct_sides = dict.fromkeys(f"{side:g}" for side in rounded_sides)
    unit_label = "map units" if units == "map" else units
    return f"{' × '.join(distinct_sides)} {unit_label}"


def append_unit(heading: str, unit: str) -> str:
    """Return `heading`, followed by `unit` in parentheses unless that is empty."""
    return f"{heading} ({unit})" if unit else heading


def join_words(items: Iterable[object], max_count: int = 12) -> str:
    """Join `items` as an English list. Two or more beyond `max_count` are replaced by their count.

    >>> join_words("abc"), join_words("abcde", 2)
    ('a, b and c', 'a, b and 3 more')
    """
    words = [str(item) for item in items]
    if len(words) > max_count + 1:
        words = [*words[:max_count], f"{len(words) - max_count} more"]
    phrases = [", ".join(words[:-1]), *words[-1:]]
    return " and ".join(phrase for phrase in phrases if phrase)


def describe_estimator(estimator: object, *, include_defaults: bool = False) -> str:
    """Describe an estimator, a selector or the value of one of their parameters in English.

    Parameters that have their default value are listed only with `include_defaults`.

    >>> from sklearn.ensemble import RandomForestRegressor
    >>> describe_estimator(RandomForestRegressor(500, max_features=1 / 3))
    'a random forest of 500 trees (max features 0.33)'
    """
    if isinstance(estimator, Pipeline):
        return " followed by ".join(describe_estimator(step) for _, step in estimator.steps)
    if not hasattr(estimator, "get_params"):
        return _describe_value(estimator)
    parameters = estimator.get_params(deep=False)
    class_name = type(estimator).__name__
    template = _ESTIMATOR_DESCRIPTIONS.get(class_name, _split_camel_case(class_name))
    description = template.format(**parameters)

    parameter_texts = []
    for name, value in parameters.items():
        # scikit-learn prints only the parameters that differ from their defaults.
        is_changed = re.search(rf"\b{name}=", str(estimator)) is not None
        is_listed = is_changed or (include_defaults and value is not None)
        if is_listed and name not in _OMITTED_PARAMETERS:
            parameter_texts.append(f"{name.replace('_', ' ')} {describe_estimator(value)}")
    return f"{description} ({', '.join(parameter_texts)})" if parameter_texts else description


def _describe_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2g}"
    return str(getattr(value, "__name__", value)).replace("_", " ")


def _split_camel_case(class_name: str) -> str:
    """Return lower-case words, and keep acronyms: "MLPRegressor" gives "MLP regressor"."""
    spaced = re.sub(r"(?<=.)([A-Z][a-z]+)", r" \1", class_name)
    return re.sub(r"[A-Z][a-z]+", lambda match: match[0].lower(), spaced)
