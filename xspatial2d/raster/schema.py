"""The kind, unit, range and classes that a model expects of a covariate in other rasters."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xspatial2d.arrays import Array
from xspatial2d.errors import InputError, Option, format_list
from xspatial2d.raster.covariates import Covariate, normalise_class_code
from xspatial2d.raster.encoding import ValueEncoding
from xspatial2d.raster.nodata import ValueRange
from xspatial2d.raster.stack import ClassLabel, Layer
from xspatial2d.raster.tags import CATEGORICAL, CIRCULAR
from xspatial2d.units import are_units_compatible

# A region may have this many classes that the model has not seen, however many cells they cover.
_MAX_UNCHECKED_NEW_CLASS_COUNT = 1


@dataclass(frozen=True, kw_only=True)
class CovariateSchema:
    """The properties of a covariate in the training rasters.

    Attributes:
        classes: The meaning of each known class label, or "" for a class with only a code.
    """

    kind: str
    unit: str
    value_range: ValueRange
    classes: dict[Any, str]

    @classmethod
    def from_covariate(cls, covariate: Covariate, kind: str, layer: Layer) -> CovariateSchema:
        """Build the schema from a subsample of the cells, and reject implausible values."""
        name = covariate.name
        # Any positive number may be a class code, so none of them counts as a sentinel.
        value_range = ValueRange(name=name, high=np.inf if kind == CATEGORICAL else np.nan)
        classes: dict[Any, str] = {}
        if not covariate.is_text:
            cells = covariate.encoding.decode_values(covariate.read_subsample())
            value_range = value_range.extend_range(cells)
            if kind == CIRCULAR:
                _check_degrees(value_range)
            elif kind == CATEGORICAL:
                codes = pd.unique(cells[~np.isnan(cells)]).tolist()
                classes = dict.fromkeys(map(normalise_class_code, codes), "")
        classes |= _get_class_meanings(covariate, layer)
        return cls(kind=kind, unit=_get_unit(covariate), value_range=value_range, classes=classes)

    def add_classes(self, labels: list[Any]) -> CovariateSchema:
        """Return a copy that also knows the classes `labels`."""
        return replace(self, classes=dict.fromkeys(labels, "") | self.classes)

    def add_range_check(self, layer: Layer) -> Layer:
        """Return a copy of `layer` that raises `InputError` on reading an undeclared sentinel."""
        decoder = replace(layer.decoder, checks=(*layer.decoder.checks, self.value_range))
        return replace(layer, decoder=decoder)

    def conform_layer(self, covariate: Covariate, layer: Layer) -> Layer:
        """Return `layer` with the training labels for its classes, after checking compatibility."""
        if self.kind == CATEGORICAL:
            layer = self._conform_classes(covariate, layer)
        else:
            self._check_unit(covariate)
        return self.add_range_check(layer)

    def _check_unit(self, covariate: Covariate) -> None:
        name = covariate.name
        unit = _get_unit(covariate)
        if not are_units_compatible(unit, self.unit):
            raise InputError(
                f"Covariate {name!r} is in {unit!r} here, but the model was fitted in "
                f"{self.unit!r}. Convert it, and set ds[{name!r}].attrs['units'] = {self.unit!r}."
            )

    def _conform_classes(self, covariate: Covariate, layer: Layer) -> Layer:
        codes = self._match_class_codes(covariate, layer)
        if np.isnan(list(codes.values())).all():
            names = [meaning or label for label, meaning in self.classes.items()]
            raise _build_class_mismatch_error(covariate.name, names)
        check_windows = partial(_check_known_classes, covariate.name, layer.decoder.encoding, codes)
        source = layer.source
        windows = [source] if covariate.is_text else covariate.get_subsample_windows()
        if isinstance(source, da.Array):
            # Every block depends on the check, which therefore runs when the map is computed.
            check = da.from_delayed(dask.delayed(check_windows)(*windows), shape=(), dtype=bool)
            source = da.map_blocks(
                _get_checked_block, source, check, meta=np.empty(0, source.dtype)
            )
        else:
            check_windows(*windows)
        return replace(layer, source=source, classes=codes)

    def _match_class_codes(self, covariate: Covariate, layer: Layer) -> dict[ClassLabel, float]:
        """Return the code in `layer` of each known class, or NaN for a class without a match.

        Classes are matched by meaning if both sides have meanings, and otherwise by code.
        """
        layer_codes = layer.classes or {}
        layer_meanings = _get_class_meanings(covariate, layer)
        if any(self.classes.values()) and any(layer_meanings.values()):
            code_by_meaning = {
                meaning: layer_codes[label] for label, meaning in layer_meanings.items() if meaning
            }
            codes = {}
            for label, meaning in self.classes.items():
                if not meaning and not covariate.is_text and label not in layer_codes:
                    codes[label] = _parse_number(label)  # Neither legend lists this code.
                else:
                    codes[label] = code_by_meaning.get(meaning, np.nan)
            return codes
        if covariate.is_text:
            code_by_number = {_parse_number(label): code for label, code in layer_codes.items()}
            return {
                label: code_by_number.get(_parse_number(label), np.nan) for label in self.classes
            }
        return {label: _parse_number(label) for label in self.classes}


def _get_unit(covariate: Covariate) -> str:
    return str(covariate.attrs.get("units", ""))


def _check_degrees(value_range: ValueRange) -> None:
    """Raise `InputError` if a circular covariate's range suggests radians, a sine or a cosine."""
    if -2 * np.pi <= value_range.low < value_range.high <= 2 * np.pi:
        raise InputError(
            t"{value_range.name!r} is declared as angles in degrees, but lies between "
            t"{value_range.low:.3g} and {value_range.high:.3g}. Convert radians with "
            t"numpy.degrees; for a sine or cosine, pass {Option('continuous', value_range.name)}."
        )


def _get_class_meanings(covariate: Covariate, layer: Layer) -> dict[ClassLabel, str]:
    """Return the normalised name of each listed class, or "" if it is numeric or not unique."""
    labels = list(layer.classes or ())
    raw_names = labels if covariate.is_text else covariate.attrs.get("flag_meanings", "")
    names = re.findall(r"[^\s,]+", raw_names) if isinstance(raw_names, str) else list(raw_names)
    if len(names) != len(labels):
        return dict.fromkeys(labels, "")
    meanings = [re.sub(r"[\W_]+", "_", str(name).lower()).strip("_") for name in names]
    if len(set(meanings)) < len(set(names)):
        meanings = names  # Normalising would merge distinct names.
    return {
        label: meaning if meanings.count(meaning) == 1 and np.isnan(_parse_number(name)) else ""
        for label, name, meaning in zip(labels, names, meanings, strict=True)
    }


def _parse_number(label: ClassLabel) -> float:
    try:
        return float(label)
    except ValueError:
        return np.nan


def _check_known_classes(
    name: str, encoding: ValueEncoding, codes: dict[ClassLabel, float], *windows: ArrayLike
) -> Array:
    """Raise `InputError` if the majority of the classes and cells in `windows` are not in `codes`.

    Such a layer probably uses another coding. The result is a placeholder for Dask.
    """
    cells = np.concatenate(
        [encoding.decode_values(np.asarray(window)).ravel() for window in windows]
    )
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    is_known = np.isin(values, list(codes.values()))
    new_class_count = np.count_nonzero(~is_known)
    if (
        new_class_count > _MAX_UNCHECKED_NEW_CLASS_COUNT
        and new_class_count >= np.count_nonzero(is_known)
        and counts[~is_known].sum() > counts[is_known].sum()
    ):
        raise _build_class_mismatch_error(name, list(codes))
    return np.array(1, dtype=bool)


def _get_checked_block(block: Array, _check_result: Array) -> Array:
    return block


def _build_class_mismatch_error(name: str, labels: list[ClassLabel]) -> InputError:
    return InputError(
        f"Covariate {name!r} has other classes here than those that the model knows "
        f"({format_list(labels)}). Recode it, or name the classes of both with flag_values and "
        "flag_meanings."
    )
