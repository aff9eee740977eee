"""Parsing and comparing units of measurement."""

import pytest

import xspatial2d as s2d
from xspatial2d.units import are_units_compatible, parse_area_density, resolve_area_density

FOOT = 0.3048
ACRE = 43_560 * FOOT**2


@pytest.mark.parametrize(
    ("unit", "square_metres", "total_unit"),
    [
        ("t/ha", 1e4, "t"),
        ("T/HA", 1e4, "T"),
        ("tonnes per Hectare", 1e4, "tonnes"),
        ("t / hectare", 1e4, "t"),
        ("Mg ha-1", 1e4, "Mg"),
        ("Mg·ha⁻¹·yr⁻¹", 1e4, "Mg·yr⁻¹"),
        ("t ha\N{EN DASH}1", 1e4, "t"),
        ("kg/ha-1", 1e4, "kg"),
        ("t/ha/yr", 1e4, "t/yr"),
        ("t/yr/ha", 1e4, "t/yr"),
        ("kg/(ha yr)", 1e4, "kg/yr"),
        ("kg/(yr·ha)", 1e4, "kg/yr"),
        ("kg/ha.yr", 1e4, "kg/yr"),
        ("kg/ha N", 1e4, "kg N"),
        ("t CO₂e per ha per year", 1e4, "t CO₂e per year"),
        ("kg P2O5 ha-1", 1e4, "kg P2O5"),
        ("t/ha (0-30 cm)", 1e4, "t (0-30 cm)"),
        ("m³/ha", 1e4, "m³"),
        ("m2/ha", 1e4, "m2"),
        ("$/ha", 1e4, "$"),
        ("1000 ha-1", 1e4, "1000"),
        ("kg/hm2", 1e4, "kg"),
        ("kg per square metre", 1, "kg"),
        ("kg per metre squared", 1, "kg"),
        ("kg/sq. m", 1, "kg"),
        ("kg/sqm", 1, "kg"),
        ("kg C m⁻²", 1, "kg C"),
        ("kg m-2", 1, "kg"),
        ("kg m**-2 s**-1", 1, "kg s**-1"),
        ("kg.m^{-2}", 1, "kg"),
        ("kg_m-2", 1, "kg"),
        ("KG/M^2", 1, "KG"),
        ("m-2", 1, ""),
        ("eggs/100 m2", 100, "eggs"),
        ("eggs 100 m-2", 100, "eggs"),
        ("weeds per 0,25 m²", 0.25, "weeds"),
        ("lb per 1,000 sq ft", 1000 * FOOT**2, "lb"),
        ("mg/cm2", 1e-4, "mg"),
        ("people/km²", 1e6, "people"),
        ("deer per square mile", 640 * ACRE, "deer"),
        ("plants per acre", ACRE, "plants"),
        ("bu/ac", ACRE, "bu"),
        ("kg/daa", 1000, "kg"),
    ],
)
def test_area_density_is_parsed(unit, square_metres, total_unit):
    density = parse_area_density(unit)
    assert density.square_metres == pytest.approx(square_metres, rel=1e-12)
    assert density.total_unit == total_unit


@pytest.mark.parametrize(
    "unit",
    [
        *("", "mm", "%", "pH", "m2", "ha", "°C", "mg/kg", "g/cm3", "kg m-3", "dS/m", "mm/a"),
        *("cmol(+)/kg", "kg/head", "cattle per barn", "mg/kg in 1 ha plots", "kg/0 m2"),
        *("((/", "//"),
        *("t/ha/m2", "kg/m-20", "nan", "kg/1.2.3 ha", "per cent"),
    ],
)
def test_other_units_have_no_area_density(unit):
    assert parse_area_density(unit) is None


def test_per_supplies_area_but_must_not_contradict_unit():
    assert resolve_area_density("carbon stock", "km2").square_metres == 1e6
    assert resolve_area_density("bu/ac", "acre").total_unit == "bu"
    with pytest.raises(s2d.InputError, match=r"per=\"ha\" contradicts the unit 'g m-2'.*Omit per"):
        resolve_area_density("g m-2", "ha")


EQUIVALENT_UNITS = [
    ["m", "Meter", "metres", "M", "METRES"],
    ["mm", "millimetres", "MM"],
    ["km", "Kilometers", "Km"],
    ["ft", "feet", "Foot"],
    ["%", "percent", "Percentage", "per cent"],
    ["K", "kelvin", "k", "degrees_K"],
    ["°C", "degC", "degrees_Celsius", "celsius", "C", "deg c"],
    ["°F", "degF", "degrees Fahrenheit"],
    ["°", "deg", "degrees"],
    ["rad", "radians"],
    ["t/ha", "Mg ha-1", "tonnes per hectare", "Mg/ha"],
    ["mg/ha"],
    ["mg/kg", "ppm", "mg kg⁻¹"],
    ["g/kg"],
    ["mm/yr", "mm year-1"],
    ["mm/day", "mm d-1"],
    ["0.1 mm"],
    ["plants/m2", "Plants per square metre"],
    ["seeds/m2"],
    ["dB"],
]


def test_units_are_compatible_only_with_their_other_spellings():
    for group in EQUIVALENT_UNITS:
        assert [unit for unit in group if not are_units_compatible(group[0], unit)] == []
        others = [unit for other in EQUIVALENT_UNITS if other is not group for unit in other]
        assert [unit for unit in others if are_units_compatible(group[0], unit)] == []
        assert all(are_units_compatible(group[0], blank) for blank in ("", "1", "Unknown"))
