"""The type and values of a sample column, in each file format and notation."""

import warnings
import zipfile
from datetime import datetime

import fsspec
import numpy as np
import pandas as pd
import pyogrio
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from xspatial2d.features.columns import build_column_features, read_column_features
from xspatial2d.features.times import match_times
from xspatial2d.samples.response import Response

ROW_COUNT = 12
FORMATS = ["csv", "xlsx", "ods", "gpkg", "parquet"]


def make_table(**columns):
    table = pd.DataFrame({"lon": np.linspace(117.1, 117.9, ROW_COUNT), "lat": -24.5})
    for name, cells in columns.items():
        table[name] = (list(cells) * ROW_COUNT)[:ROW_COUNT]
    return table


@pytest.fixture
def round_trip(tmp_path):
    def write_and_read(suffix="csv", **columns):
        table = make_table(**columns)
        path = tmp_path / f"samples.{suffix}"
        if suffix == "ods":
            pyogrio.write_dataframe(table, path)
        elif suffix == "gpkg":
            s2d.read_samples(table).to_file(path)
        else:
            writers = {"csv": table.to_csv, "xlsx": table.to_excel, "parquet": table.to_parquet}
            writers[suffix](path, index=False)
        return s2d.read_samples(path)

    return write_and_read


def parse_response(samples, name="v", kind=None):
    return Response.from_column(samples, name, None, kind)


def parse_predictor(samples, name="v"):
    return read_column_features(samples, build_column_features(samples, name), None)


def get_labels(response):
    return [None if np.isnan(index) else response.classes[int(index)] for index in response.values]


@pytest.mark.parametrize("suffix", FORMATS)
def test_formats_preserve_typed_values(round_trip, suffix):
    samples = round_trip(
        suffix,
        lead=["1.1", "1.10", "NA", "5.50"],
        erosion=["None", "Slight", "#N/A"],
        region=["NA", "EU"],
        county=["01001", "12086"],
        unit=["1.1", "1.10", "1.2"],
        wet=["TRUE", "false", "NA", ""],
        date=["2000-01-03", "5 Jan 2000", "NA"],
        depth=["0 - 5", "5 – 15", ">15"],
    )
    assert_array_equal(parse_response(samples, "lead").values[:4], [1.1, 1.1, np.nan, 5.5])
    assert get_labels(parse_response(samples, "erosion"))[:3] == ["None", "Slight", None]
    assert parse_response(samples, "region").classes == ("EU", "NA")
    assert parse_response(samples, "county").classes == ("01001", "12086")
    assert get_labels(parse_response(samples, "unit", "classes"))[:3] == ["1.1", "1.10", "1.2"]
    assert get_labels(parse_response(samples, "wet"))[:4] == [True, False, None, None]
    assert_array_equal(parse_response(samples, "wet", "amount").values[:3], [1, 0, np.nan])
    assert_array_equal(parse_predictor(samples, "date")[:3, 0], [2, 4, np.nan])
    assert_array_equal(parse_predictor(samples, "depth")[:3], np.eye(3))


def test_measurements_are_numeric_and_identifiers_are_text(round_trip):
    samples = round_trip(v=["1.1", "1.10", "5.50"], n=["+3", "4"], plot_id=["1.1", "1.10"])
    assert samples.dtypes[["v", "n"]].tolist() == [np.float64, np.int64]
    assert samples["plot_id"][:2].tolist() == ["1.1", "1.10"]
    assert_array_equal(parse_predictor(round_trip(v=["05", "15"]))[:2, 0], [5, 15])


def test_long_table_keeps_codes_next_to_continuous_columns(tmp_path):
    values = np.random.default_rng(0).random(600).round(4)
    values[3] = np.nan
    codes = [f"{index:05}" for index in range(600)]
    identifiers = [f"1.{index}" for index in range(600)]
    table = pd.DataFrame({"x": values, "y": 1, "v": values, "farm": codes, "id": identifiers})
    table.to_csv(tmp_path / "a.csv", index=False, na_rep="NA")
    samples = s2d.read_samples(tmp_path / "a.csv")
    assert_array_equal(samples["v"], values)
    assert samples["farm"].tolist() == codes
    assert samples["id"].tolist() == identifiers


def test_dotted_codes_survive_row_selection_or_raise(round_trip):
    samples = round_trip(v=["1.1", "1.10", "1.2"], w=["2.10", "2.3"])
    assert get_labels(parse_response(samples[::-1], kind="classes"))[:3] == ["1.2", "1.10", "1.1"]
    reindexed = samples[::-1].reset_index(drop=True)
    assert parse_response(reindexed, "w", "classes").classes == ("2.10", "2.3")
    with pytest.raises(s2d.InputError, match=r"'1\.1', '1\.10'.*dtype="):
        parse_response(reindexed, kind="classes")


def test_unquoted_na_from_r_is_missing(tmp_path):
    (tmp_path / "r.csv").write_text('"x","y","v"\n1,2,"sand"\n1,3,NA\n')
    assert s2d.read_samples(tmp_path / "r.csv")["v"].isna().tolist() == [False, True]


def test_numeric_workbook_cells_ignore_decimal_separator_of_text(round_trip):
    assert round_trip("xlsx", v=[1.234, "2,5"])["v"][:2].tolist() == [1.234, 2.5]


@pytest.mark.parametrize("censored_count", [1, 8, ROW_COUNT])
@pytest.mark.parametrize("text", ["<5", "< 0,5", "≤2", ">2000", "n.d.", "BDL", "0.5U", "<LOQ"])
def test_censored_values_raise_in_any_proportion(text, censored_count):
    samples = make_table(v=[text] * censored_count + ["7", "8"] * ROW_COUNT)
    for parse in (parse_response, parse_predictor):
        with pytest.raises(s2d.InputError, match=r"in row 0.*censored") as caught:
            parse(samples)
        assert "blank" not in str(caught.value)


@pytest.mark.parametrize(
    "cells",
    [
        ["unter NWG"] * 10 + ["7", "8"],
        ["lost", "broken", "pending", "2.5"],
        ["5 cm", "15 cm"],
        ["12%", "30%"],
        ["1.5ppm", "2ppm"],
        ["3 worms", "1 worm"],
        [2.5, datetime(2024, 5, 1), 3.5],
    ],
)
def test_measurements_with_text_never_become_classes(cells):
    with pytest.raises(s2d.InputError, match="must hold numbers"):
        parse_response(make_table(v=cells))


@pytest.mark.parametrize(
    "labels",
    [
        ["1 Forest", "2 Grass"],
        ["0 to 5 cm", "5 to 15 cm"],
        ["0.0-0.1 m", "0.1-0.3 m"],
        ["1.1.1", "1.1.10", "2.3.1"],
        ["1", "2a", "2b"],
        ["MN", "ND", "SD"],
        ["absent", "present", "trace"],
    ],
)
def test_labels_that_resemble_measurements_are_classes(round_trip, labels):
    assert parse_response(round_trip(v=labels)).classes == tuple(labels)


def test_spelling_variants_are_merged():
    spellings = ["forêt dense", "fore\u0302t\u00a0dense", "FORÊT  DENSE\u200b", "marais"]
    assert parse_response(make_table(v=spellings)).classes == ("forêt dense", "marais")
    intervals = ["0-5 cm", "0 - 5cm", "0–5 cm", "5-15 cm"]
    assert get_labels(parse_response(make_table(v=intervals)))[:4] == ["0 - 5cm"] * 3 + ["5-15 cm"]


@pytest.mark.parametrize(
    ("labels", "message"), [(("BA", "Ba"), "'BA', 'Ba'"), (("NA", "sand"), "'NA' in rows 0, 2")]
)
def test_ambiguous_labels_are_kept_with_warning(labels, message):
    with pytest.warns(UserWarning, match=message):
        assert parse_response(make_table(v=labels)).classes == labels


@pytest.mark.parametrize(
    "cells", [[10, 20, -9999], [1.0, 2.0, 65535.0], ["sand", "peat", "-999"], [-1, 461201, -32768]]
)
def test_sentinel_values_are_not_classes(cells):
    with pytest.raises(s2d.InputError, match="in rows 2, 5, 8, 11, like a code"):
        parse_response(make_table(v=cells), kind="classes")


@pytest.mark.parametrize(
    ("training", "test"),
    [
        ([10, 20], ["10", "20.0"]),
        (["oak", "Scots pine"], ["OAK", "scots\u00a0PINE"]),
        (["01001", "01003"], [1001, 1003]),
        ([False, True], ["FALSE", "1"]),
        (["1", "None", "x"], ["1", "None"]),
    ],
)
def test_validation_labels_match_training_labels(training, test):
    response = parse_response(make_table(v=training), kind="classes")
    with warnings.catch_warnings(action="error"):
        assert get_labels(response.read_test_column(make_table(v=test)))[:2] == training[:2]
    with pytest.raises(s2d.InputError, match="'p', 'q', but the model's classes"):
        response.read_test_column(make_table(v=["p", "q"]))


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-03-05", "2024/3/21"],
        ["5 Mar 2024", "March 21st, 2024"],
        ["05-Mar-24", "Thursday, 21 March 2024"],
        ["05/03/2024", "21/03/2024"],
        ["3/5/24 12:00 AM", "3/21/24 0:00"],
        ["05.03.2024", "21.03.2024"],
        [20240305, 20240321],
        ["2024-03-05T01:00:00+01:00", "2024-03-20 19:00-0500"],
        ["2024-03-05T00:00Z", "21 Mar 2024 02:00 GMT+2"],
        [datetime(2024, 3, 5), "2024-03-21"],
    ],
)
def test_date_notations_give_same_days(cells):
    samples = make_table(v=cells)
    dates = pd.DatetimeIndex(["2024-03-21", "2024-03-05"], name="v")
    expected = (dates[::-1] - pd.Timestamp("2000-01-01")).days
    assert_array_equal(parse_predictor(samples)[:2, 0], expected)
    assert_array_equal(match_times(samples["v"], dates)[:2], [1, 0])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "2024-02-01 or 2024-01-02.*YYYY-MM-DD"),
        (["21/03/24", "22/03/24"], "ambiguous dates"),
        (["21/03/2024", "03/22/2024"], "No single order"),
        ([datetime(2024, 5, 3), "21/03/2024"], "swapped day and month"),
        (["5. Mai 2024", "7. Okt. 2024"], "must hold complete dates such as 2020-01-31"),
        (["2024-02-30", "2024-03-01"], "'2024-02-30' in row 0"),
        (["2024-03-01", "2024-03-02", "spring"], "'spring' in row 2"),
    ],
)
def test_ambiguous_or_invalid_dates_raise(round_trip, cells, message):
    with pytest.raises(s2d.InputError, match=message):
        parse_predictor(round_trip("xlsx", v=cells))


def test_dates_are_not_response():
    with pytest.raises(s2d.InputError, match="holds dates"):
        parse_response(make_table(v=["2024-03-01", "2024-03-02"]))


@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        (["2023", "2024"], [2024.0, 2023.0, 2025.0]),
        ([2023, 2024], ["2024", " 2023", "NA"]),
        (["01", "02"], [2, 1, 3]),
        (["20240101", "20240601"], ["1 Jun 2024", datetime(2024, 1, 1), None]),
        (
            xr.date_range("2024-02-30", periods=2, calendar="360_day"),
            ["2024-03-01", "2024-02-30", "2024-02-29"],
        ),
    ],
)
def test_samples_match_labels_of_dimension(labels, cells):
    indices = match_times(pd.Series(cells), pd.Index(labels, name="time"))
    assert_array_equal(indices, [1, 0, -1])


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("plot", "-24.5 117.25 310.0 4.5"),
        ("geopoint", "-24.5 117.25"),
        ("Lat/Long", '"-24.5, 117.25"'),
        ("lon_lat", '"(117.25, -24.5)"'),
        ("x_dd,y_dd", "117.25,-24.5"),
        ("location-Latitude,location-Longitude", "-24.5,117.25"),
    ],
)
def test_coordinate_notations(tmp_path, header, cell):
    (tmp_path / "a.csv").write_text(f"{header},v\n{cell},1\n{',' * header.count(',')},2\n")
    samples = s2d.read_samples(tmp_path / "a.csv")
    assert samples.crs == 4326
    assert samples.geometry[0].coords[0] == (117.25, -24.5)
    assert samples.geometry[1] is None


def test_ambiguous_geopoints_raise_with_working_fix():
    with pytest.raises(s2d.InputError, match=r"unknown order.*'lat_lon'"):
        s2d.read_samples(pd.DataFrame({"plot": ["24.5 17.25"]}))
    table = pd.DataFrame({"start": ["1.5 2.5 0 0"], "end": ["3.5 4.5 0 0"]})
    with pytest.raises(s2d.InputError, match='x="start", y="start"'):
        s2d.read_samples(table)
    assert s2d.read_samples(table, "end", "end").geometry[0].coords[0] == (4.5, 3.5)


def test_cell_tables_keep_their_labels(tmp_path):
    (tmp_path / "a.csv").write_text(
        "x,y,cover,v\n0,0,None,NA\n1,0,1 Forest,2\n0,1,None ,3\n1,1,,4\n"
    )
    rasters = s2d.open_covariates(tmp_path / "a.csv", crs=32750)
    shares = rasters[["cover"]].s2d.class_shares(b=1, units="map")
    assert shares["class"].values.tolist() == ["1 Forest", "None"]
    assert_array_equal(rasters["v"], [[3, 4], [np.nan, 2]])


@pytest.mark.parametrize("options", [None, {"skip_instance_cache": True}])
@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.tab", "a.zip"])
def test_vector_files_are_read_from_fsspec_url(tmp_path, name, options):
    expected = s2d.read_samples(make_table(v=["é", "b"])).to_crs(32750)
    expected.to_file(tmp_path / name.replace(".zip", ".shp"))
    if name == "a.zip":
        members = list(tmp_path.iterdir())
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for member in members:
                archive.write(member, f"survey/{member.name}")
    filesystem = fsspec.filesystem("memory")
    for path in tmp_path.iterdir():
        filesystem.pipe(f"/{tmp_path.name}/{path.name}", path.read_bytes())
    try:
        samples = s2d.read_samples(f"memory://{tmp_path.name}/{name}", storage_options=options)
    finally:
        filesystem.rm(f"/{tmp_path.name}", recursive=True)
    assert samples.crs.is_projected
    assert samples["v"].tolist() == expected["v"].tolist()
    assert_allclose(samples.get_coordinates(), expected.get_coordinates(), rtol=0, atol=0.05)


def test_chained_url_names_member_of_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "lon,lat,v\n1.5,2.5,3\n")
    assert s2d.read_samples(f"zip://a.csv::{tmp_path / 'a.zip'}")["v"].tolist() == [3]
