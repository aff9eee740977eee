"""The rows, identifiers, column names and totals of districts in files and in the report."""

import io
import re
from base64 import b64decode
from html import unescape
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from tests.helpers import UTM, generate_noise, make_random_points, make_raster, read_at_points
from xspatial2d.cli.commands import main
from xspatial2d.prediction.district_table import build_district_table, build_file_tables
from xspatial2d.reporting.document import ReportDocument
from xspatial2d.reporting.page import render_page
from xspatial2d.reporting.zonal import add_districts, compute_district_table

SOURCE = make_raster(generate_noise((20, 30)))
BOXES = [shapely.box(x, 6_998_000, x + 1000, 7_000_000) for x in (500_000, 501_000, 502_000)]


def create_districts(**columns):
    return gpd.GeoDataFrame(columns, geometry=BOXES, crs=UTM)


@pytest.fixture(scope="module")
def models():
    """Two responses, with a predictor column that is named like a result column."""
    samples = make_random_points(SOURCE, 80)
    values = read_at_points(SOURCE, samples)
    samples["mean"] = [5, 30] * 40
    samples["carbon"] = 10 + values + samples["mean"] / 5
    samples["cover"] = np.array(["area", "geom", "peat"])[np.digitize(values, [-0.4, 0.4])]
    return SOURCE.s2d.fit(samples, ["carbon", "cover"], b=0.3, columns="mean")


@pytest.fixture
def run_predict(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SOURCE.rio.to_raster("v.tif")

    def run_command(model, districts, *options):
        model.save("model.s2d")
        Path("districts.geojson").write_text(districts.to_json(drop_id=True))
        command = "predict model.s2d v.tif --districts districts.geojson --at mean=5,30 --out out"
        return CliRunner().invoke(main, [*command.split(), *options], catch_exceptions=False)

    return run_command


def parse_html_row(row):
    return [unescape(cell) for cell in re.findall(r"<t[hd](?: [^>]*)?>(.*?)</t[hd]>", row)]


def render_table(model, districts, unit=""):
    """Return the districts' table on the report page, and its embedded CSV, as data frames."""
    table = compute_district_table(
        model, SOURCE, districts, unit=unit, per=None, area=None, at={"mean": [5, 30]}
    )
    document = ReportDocument(title="", verdict=[], settings={}, methods=[], citations=[])
    add_districts(document, table, model.response, unit)
    document.parts.pop("districts_figure", None)
    page, _ = render_page([document], samples=False, title=None, export=())
    section = re.search(r'id="districts".*?</section>', page, re.DOTALL)[0]
    headings, *rows = [parse_html_row(row) for row in re.findall(r"<tr>.*?</tr>", section)]
    csv_bytes = b64decode(re.search(r'base64,([^"]*)', section)[1])
    return pd.DataFrame(rows, columns=headings), pd.read_csv(io.BytesIO(csv_bytes), dtype=str)


def test_result_columns_keep_their_names_in_python(models):
    districts = create_districts(mean=[1, 2, 3], mean_district=[4, 5, 6], peat_ha=7)
    numeric = models["carbon"].by_district(SOURCE, districts, at={"mean": [5, 30]})
    assert numeric["mean_at"].tolist() == [5, 5, 5, 30, 30, 30]
    assert_allclose(numeric["mean"], 10 + numeric["mean_at"] / 5, atol=0.5)
    assert numeric["mean_district_2"].tolist() == [1, 2, 3] * 2
    assert numeric["mean_district"].tolist() == [4, 5, 6] * 2
    classes = models["cover"].by_district(SOURCE, districts, at={"mean": 5})
    assert_allclose(classes["area_ha"], 200, rtol=1e-3)
    class_areas = classes[["area_ha_class", "geom_ha", "peat_ha"]]
    assert_allclose(class_areas.sum(axis=1), classes["area_ha"], rtol=1e-6)
    assert classes["peat_ha_district"].tolist() == [7] * 3


def test_csv_and_geopackage_have_same_rows_and_columns(models, run_predict):
    codes = ["007", "010", "001"]
    districts = create_districts(
        code=codes, CODE=list("abc"), fid=[9, 9, 8], Geom=list("xyz"), carbon_total=[1, 2, 3]
    )
    result = run_predict(models, districts, "--unit", "carbon=lb per 1000 ft2")
    assert result.exit_code == 0, result.output
    layer = gpd.read_file("out/districts.gpkg")
    table = pd.read_csv("out/districts.csv", dtype={"District": str, "code": str})
    assert table.pop("District").tolist() == codes * 2
    assert_frame_equal(table, layer.drop(columns="geometry"), check_dtype=False)
    attributes = ["code", "CODE_2", "fid_district", "Geom_district", "carbon_total_district"]
    assert table[attributes][3:].values.tolist() == districts.iloc[:, :5].values.tolist()
    assert table["mean_at"].tolist() == [5, 5, 5, 30, 30, 30]
    expected = table["carbon_mean"] * table["area_ha"] * 1e4 / (1000 * 0.3048**2)
    assert_allclose(table["carbon_total"], expected)


@pytest.mark.parametrize(
    ("options", "square_metres"),
    [("", None), ("--unit mg/kg", None), ("--unit stock --per km2", 1e6), ("--unit t/ha/yr", 1e4)],
)
def test_files_have_totals_only_for_unit_per_area(models, run_predict, options, square_metres):
    assert run_predict(models["carbon"], create_districts(), *options.split()).exit_code == 0
    for table in (gpd.read_file("out/districts.gpkg"), pd.read_csv("out/districts.csv")):
        assert table["District"].tolist() == [1, 2, 3] * 2
        if square_metres is None:
            assert table.filter(like="total").columns.empty
        else:
            assert_allclose(table["total"], table["mean"] * table["area_ha"] * 1e4 / square_metres)


def test_per_that_contradicts_unit_fails_without_output(models, run_predict):
    result = run_predict(models["carbon"], create_districts(), "--unit", "kg/m2", "--per", "ha")
    assert result.exit_code == 1
    assert "contradicts the unit 'kg/m2'" in result.output
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"zone": [30, 10, 20]}, ["30", "10", "20"]),
        ({"state": "WA", "lot": [53_033_000_100, 7, 8]}, ["53033000100", "7", "8"]),
        ({"plot_id": [12345.0, np.nan, 2.0]}, ["12345", "", "2"]),
        ({"plot": [1.1, 1.2, 2.1]}, ["1.1", "1.2", "2.1"]),
        ({"population": [5, 6, 7], "fips": ["01001", "01003", "02"]}, ["01001", "01003", "02"]),
        ({"shape_length": [0.5, 0.6, 0.7]}, ["1", "2", "3"]),
    ],
)
def test_report_has_row_identifiers(models, columns, expected):
    page_table, download = render_table(models["carbon"], create_districts(**columns))
    assert page_table["District"].tolist() == expected * 2
    assert download["District"].fillna("").tolist() == expected * 2
    assert page_table["mean_at"].tolist() == download["mean_at"].tolist() == ["5"] * 3 + ["30"] * 3


def test_report_shows_named_index_and_total_unit(models):
    districts = create_districts(name=list("abc"), zone_id=[9, 8, 7]).set_index("zone_id")
    page_table, _ = render_table(models["carbon"], districts, "t C/hectare/yr")
    assert page_table["District"][:3].tolist() == ["a", "b", "c"]
    assert page_table["zone_id"][:3].tolist() == ["9", "8", "7"]
    assert page_table.columns[-1] == "Total (t C/yr)"
    page_table, _ = render_table(models["cover"], districts)
    assert {"Area (ha)", "area (ha)", "geom (ha)", "peat (ha)"} < set(page_table)


def test_files_align_responses_with_different_scenarios_and_coverage(tmp_path):
    def build_table(at, unmapped, class_areas):
        results = {"area_ha": np.full(3, 200.0), "unmapped": np.full(3, unmapped)}
        return build_district_table(
            create_districts(), at=at, results=results, class_areas=class_areas
        )

    static = build_table({}, 0.5, [("Clay", np.array([1, 2, 3])), ("clay", np.array([4, 5, 6]))])
    dated = pd.concat(build_table({"year": year}, 0, [("wet", year)]) for year in (2020, 2021))
    features, _ = build_file_tables({"soil": static, "water": dated})
    features.to_file(tmp_path / "districts.gpkg")
    layer = gpd.read_file(tmp_path / "districts.gpkg")
    assert layer["year"].tolist() == layer["water_wet_ha"].tolist() == [2020] * 3 + [2021] * 3
    assert layer["soil_Clay_ha"].tolist() == [1, 2, 3] * 2
    assert layer["soil_clay_ha_2"].tolist() == [4, 5, 6] * 2
    assert layer[["unmapped", "soil_unmapped"]].drop_duplicates().values.tolist() == [[0, 0.5]]
