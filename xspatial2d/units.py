"""Units of measurement in free text: comparison, and splitting into a quantity and an area.

Pint knows the unit names and sizes. Its expression parser is not used, because it rejects nouns
("plants per acre") and CF exponents ("kg m-2"), and cannot say which part of the text is the area.
"""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, cast

from xspatial2d.arguments import check_choice
from xspatial2d.errors import InputError, Option

if TYPE_CHECKING:
    import pint

# The choices of `per=`, in square metres.
SQUARE_METRES = {"ha": 1e4, "m2": 1.0, "km2": 1e6, "acre": 4046.8564224}

# One character each, so that a match has the same span in the text as typed.
_TO_ASCII = str.maketrans("⁰¹²³⁴₂₃₄₅⁻−–‐‑⁄∕º_", "012342345-----//° ")
_FACTOR = re.compile(
    r"""
    (?P<division> (?: / | \bper\b(?!\s*cent\b) ) [\s(\[-]* )?
    (?: (?<![\w^.,-]) (?P<scale> \d+ (?:[.,]\d+)* (?:e-?\d\d?)? ) \s* )?
    (?P<unit>
        (?P<power> square | sq | cubic )? (?(power)[\s.-]*)
        (?: (?: degrees? | deg | ° ) \s* (?P<temperature> celsius | fahrenheit | kelvin | [cfk] ) \b
          | (?P<word> per\s*cent\b | [^\W\d]+ | [%‰°] ) )
        (?: (?: \^ | \*\* | \s(?=-\d\b) )? (?P<bracket>[({])?
            (?P<exponent> -?\d ) (?!\d) (?(bracket)[)}])
          | \s+ (?P<suffix> squared | cubed ) )?
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_POWERS = {"square": 2, "sq": 2, "squared": 2, "cubic": 3, "cubed": 3}
_SEPARATORS = r"[\s.·⋅*×()\[\]]"
_UNSPECIFIED = ("", "1", "-", "none", "unitless", "dimensionless", "unknown")
# Pint reads these as physical constants, or not at all.
_ALIASES = {"ac": "acre", "c": "degC", "C": "degC", "k": "K", "°": "deg", "percentage": "percent"}
# In square metres. Excludes Pint's areas of nuclear physics: "cattle per barn" is not per area.
_MIN_AREA = 1e-13


@dataclass(frozen=True, kw_only=True)
class AreaDensity:
    """A unit per area. Value × area / `square_metres` is a total in `total_unit`."""

    square_metres: float
    total_unit: str


@dataclass(frozen=True, kw_only=True)
class _Factor:
    """`scale` × `word` ** `exponent`, where `scale` is inverted along with a denominator."""

    word: str
    exponent: int
    scale: float
    match: re.Match[str]


@dataclass(frozen=True, kw_only=True)
class _RootForm:
    """A unit as a multiple of Pint's root units, with exponents of the words that Pint lacks."""

    magnitude: float
    exponents: dict[str, float]


def resolve_area_density(unit: str, per: str | None) -> AreaDensity | None:
    """Return the area density of `unit`, or else of `per`. None if neither specifies an area."""
    density = parse_area_density(unit)
    if per is None:
        return density
    check_choice("per", per, *SQUARE_METRES)
    if density is None:
        return AreaDensity(square_metres=SQUARE_METRES[per], total_unit="")
    if not math.isclose(density.square_metres, SQUARE_METRES[per], rel_tol=1e-5):
        raise InputError(
            t"{Option('per', per)} contradicts the unit {unit!r}, which is per "
            t"{density.square_metres:.10g} m². Omit {Option('per', python='per')}, or correct "
            t"{Option('unit', python='the unit')}."
        )
    return density


def parse_area_density(unit: str) -> AreaDensity | None:
    """Return the area in the denominator of `unit`, or None unless there is exactly one.

    >>> parse_area_density("t C/ha/yr")
    AreaDensity(square_metres=10000.0, total_unit='t C/yr')
    >>> parse_area_density("g/cm3") is None
    True
    """
    factors = _parse_factors(unit)
    areas = {index: _measure_denominator(factor) for index, factor in enumerate(factors)}
    areas = {index: area for index, area in areas.items() if area > _MIN_AREA}
    if len(areas) != 1:
        return None
    index, square_metres = areas.popitem()
    total_unit = _remove_factor(unit, factors, index)
    return AreaDensity(square_metres=square_metres, total_unit=total_unit)


def are_units_compatible(first: str, second: str) -> bool:
    """Return whether two units need no conversion. An unspecified unit matches any other.

    >>> are_units_compatible("t/ha", "Mg ha-1"), are_units_compatible("Mg/ha", "mg/ha")
    (True, False)
    """
    if first == second or any(unit.strip().lower() in _UNSPECIFIED for unit in (first, second)):
        return True
    if _reduce_unit(first).exponents != _reduce_unit(second).exponents:
        # Letter case then denotes no SI prefix: "M" compared with "m" means metres, not molar.
        if re.sub(r"[\s_]", "", first.lower()) == re.sub(r"[\s_]", "", second.lower()):
            return True
        first = first.lower() if first.isupper() else first
        second = second.lower() if second.isupper() else second
    first_form = _reduce_unit(first)
    second_form = _reduce_unit(second)
    return first_form.exponents == second_form.exponents and math.isclose(
        first_form.magnitude, second_form.magnitude, rel_tol=1e-9
    )


def _parse_factors(unit: str) -> list[_Factor]:
    factors: list[_Factor] = []
    for match in _FACTOR.finditer(unit.translate(_TO_ASCII)):
        power = _POWERS.get((match["power"] or match["suffix"] or "").lower(), 1)
        exponent = int(match["exponent"] or power)
        word = match["word"] or f"deg{match['temperature'][0].upper()}"
        word = "".join(word.split())
        if match["division"] or (factors and _shares_denominator(factors[-1], word)):
            exponent = -abs(exponent)
        scale = _parse_scale(match["scale"] or "1")
        if exponent < 0 and not _has_numerator_scale(match):
            scale = 1 / scale
        factors.append(_Factor(word=word, exponent=exponent, scale=scale, match=match))
    return factors


def _shares_denominator(previous: _Factor, word: str) -> bool:
    """Return whether `word` continues a division, as in "kg/ha yr" but not in "kg/ha N"."""
    if not previous.match["division"]:
        return False
    return any(_reduce_word(name).exponents == {"second": 1} for name in (previous.word, word))


def _has_numerator_scale(match: re.Match[str]) -> bool:
    """Return True for "1000 ha-1" and "plants × 1000 ha-1", but not for "plants 100 m-2"."""
    if match["division"] or not match["scale"]:
        return False
    return re.search(r"(^|[×*]|\bx)\s*$", match.string[: match.start()]) is not None


def _parse_scale(text: str) -> float:
    """Parse a multiplier such as 1,000 or 0,25. Return NaN unless it is a positive number."""
    has_thousands = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text)
    try:
        return float(text.replace(",", "" if has_thousands else ".")) or math.nan
    except ValueError:
        return math.nan


def _measure_denominator(factor: _Factor) -> float:
    """Return the square metres that `factor` divides by, or 0 if it is not a reciprocal area."""
    if factor.exponent not in (-1, -2):
        return 0.0
    for word in (factor.word, factor.word.lower()):
        form = _reduce_word(word)
        if form.exponents == {"meter": -2 / factor.exponent}:
            scale = 1.0 if _has_numerator_scale(factor.match) else factor.scale
            return form.magnitude**-factor.exponent / scale
    return 0.0


def _remove_factor(unit: str, factors: list[_Factor], index: int) -> str:
    """Return the text of `unit` as typed, without `factors[index]`."""
    match = factors[index].match
    start = match.start("unit") if _has_numerator_scale(match) else match.start()
    before = unit[:start].rstrip(" .·⋅*_-")
    after = unit[match.end() :]
    if match["division"] and index + 1 < len(factors):
        following = factors[index + 1]
        if not following.match["division"] and _shares_denominator(factors[index], following.word):
            before = unit[: match.end("division")]
            after = unit[following.match.start() :]
    if match["division"] and "(" in match["division"] and "(" not in before:
        after = after.replace(")", "", 1)
    return re.sub(r"/\((\w+)\)", r"/\1", before + after).strip()


def _reduce_unit(unit: str) -> _RootForm:
    """Return the product of the factors of `unit`. Unparsed text counts as one more root unit."""
    magnitude = 1.0
    exponents: defaultdict[str, float] = defaultdict(float)
    for factor in _parse_factors(unit):
        form = _reduce_word(factor.word)
        magnitude *= factor.scale * form.magnitude**factor.exponent
        for name, power in form.exponents.items():
            exponents[name] += power * factor.exponent
    unparsed = re.sub(_SEPARATORS, "", _FACTOR.sub("", unit.translate(_TO_ASCII)))
    if unparsed not in ("", "1"):
        exponents[unparsed] += 1
    nonzero = {name: exponent for name, exponent in exponents.items() if exponent}
    return _RootForm(magnitude=magnitude, exponents=nonzero)


def _reduce_word(word: str) -> _RootForm:
    """Return `word` in root units. A word that Pint does not define is itself a root unit."""
    registry = _load_registry()
    for spelling in (word, word.lower()):
        for prefix, name, _ in registry.parse_unit_name(_ALIASES.get(spelling, spelling)):
            if registry.Quantity(0.0, name).to_root_units().magnitude != 0:
                # An offset or logarithmic unit, such as °C or dB, is not a multiple of another.
                return _RootForm(magnitude=1.0, exponents={prefix + name: 1})
            quantity = registry.Quantity(1.0, prefix + name).to_root_units()
            exponents = {root: cast("float", power) for root, power in quantity.unit_items()}
            return _RootForm(magnitude=quantity.magnitude, exponents=exponents)
    return _RootForm(magnitude=1.0, exponents={word.lower(): 1})


@cache
def _load_registry() -> pint.UnitRegistry:
    """Load Pint on first use, because importing it and reading its definitions takes a second."""
    import pint

    registry: pint.UnitRegistry = pint.UnitRegistry()
    registry.define("decare = 1000 * meter ** 2 = daa")
    return registry
