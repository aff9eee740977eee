"""Validation and normalisation of the arguments of public functions.

A parameter called `name` is the argument's keyword, which the error message quotes.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from xspatial2d.errors import InputError, Option, format_list

_MAX_LISTED_NAMES = 40


def parse_ranges(b: ArrayLike) -> tuple[float, ...]:
    """Return the searching ranges `b` as distinct positive floats, rounded to serve as labels."""
    ranges = _parse_numbers("b", b, example=[1, 3, 5])
    invalid = [value for value in ranges if not 0 < value < np.inf]
    if invalid:
        raise InputError(f"The ranges b must be positive and finite; got {format_list(invalid)}.")
    return ranges


def parse_levels(name: str, levels: ArrayLike) -> tuple[float, ...]:
    """Return quantile `levels` as distinct floats in [0, 1], rounded to serve as labels.

    >>> parse_levels("tau", np.arange(0.1, 0.35, 0.1))
    (0.1, 0.2, 0.3)
    """
    values = _parse_numbers(name, levels, example=[0.1, 0.5, 0.9])
    invalid = [value for value in values if not 0 <= value <= 1]
    if invalid:
        raise InputError(
            t"{name} must lie between 0 and 1, but contains {format_list(invalid)}. For the "
            t"median, pass {Option(name, 0.5)}."
        )
    return values


def parse_count(name: str, value: object, min_value: int) -> int:
    """Return `value` as an integer of at least `min_value`. A float such as 3.0 is accepted."""
    if isinstance(value, Real) and float(value).is_integer() and float(value) >= min_value:
        return int(float(value))
    raise InputError(f"{name} must be an integer of at least {min_value}; got {value!r}.")


def parse_positive(name: str, value: object) -> float:
    """Return `value` as a positive, finite float."""
    if isinstance(value, Real) and 0 < float(value) < np.inf:
        return float(value)
    raise InputError(f"{name} must be a positive number; got {value!r}.")


def parse_names(names: str | Iterable[str] | None) -> list[str]:
    """Return a list from a single name, an iterable of names, or None."""
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    return list(names)


def check_choice(name: str, value: object, *choices: str | None) -> None:
    """Raise `InputError` unless `value` is among `choices`.

    The keyword in `name` may follow some context, as in "For 'dem', resampling".
    """
    if isinstance(value, str | None) and value in choices:
        return
    context, space, keyword = name.rpartition(" ")
    option = Option(keyword, value, python=f"{keyword}={value!r}")
    raise InputError(t"{context}{space}{option} is unknown. Use one of {format_list(choices)}.")


def check_known_names(
    noun: str, names: Iterable[Hashable], known_names: Iterable[Hashable]
) -> None:
    """Raise `InputError` unless all `names` are in `known_names`. `noun` is such as "column"."""
    known_names = list(known_names)
    unknown_names = [name for name in names if name not in known_names]
    if unknown_names:
        raise InputError(
            f"There is no {noun} {format_list(unknown_names)}. Choose from "
            f"{format_list(known_names, _MAX_LISTED_NAMES)}."
        )


def find_duplicates(values: Iterable[Hashable]) -> list[Hashable]:
    """Return the values that occur more than once, in order of first occurrence."""
    return [value for value, count in Counter(values).items() if count > 1]


def _parse_numbers(name: str, numbers: ArrayLike, *, example: list[float]) -> tuple[float, ...]:
    """Return a scalar or a non-empty 1-D sequence as distinct, rounded floats."""
    array = np.atleast_1d(numbers)
    if array.dtype.kind not in "iuf" or array.ndim > 1 or array.size == 0:
        raise InputError(
            t"{name} must be a number or a list of them, as in {Option(name, example)}; "
            t"got {numbers!r}."
        )
    values = tuple(map(_round_label, array))
    duplicates = find_duplicates(values)
    if duplicates:
        raise InputError(f"{name} repeats {format_list(duplicates)}. Pass each value once.")
    return values


def _round_label(number: np.number) -> float:
    """Remove floating-point noise, so that 0.30000000000000004 and 0.3 are the same label."""
    # Converting through the shortest decimal representation keeps a float32 0.1 at 0.1.
    value = float(str(number))
    rounded = round(float(f"{value:.12g}"), 14)
    return rounded + 0.0  # converts -0.0 to 0.0
