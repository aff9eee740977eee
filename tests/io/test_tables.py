"""Reading samples from each file format, layout and notation."""

import zipfile

import numpy as np
import pandas as pd
import pyogrio
import pytest
import xlwt
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests.helpers import generate_noise, make_raster, retry_with_hint

EXPECTED = pd.DataFrame(
    {
        "site": ["a", "b, c", "é"],
        "Lon": [117.25, 117.5, 118.125],
        "Lat": [-24.5, -24.75, -25.0],
        "Zn": [1.5, 1234.0, np.nan],
    }
)


TEXTS = {
    "semicolons and decimal commas": (
        "site;Lon;Lat;Zn\na;117,25;-24,5;1,5\nb, c;117,5;-24,75;1234\né;118,125;-25;\n"
    ),
    "grouped thousands": (
        "site;Lon;Lat;Zn\na;117,25;-24,5;1,5\nb, c;117,5;-24,75;1.234\né;118,125;-25;NA\n"
    ),
    "quoted decimal commas": (
        'site,Lon,Lat,Zn\na,"117,25","-24,5","1,5"\n'
        '"b, c","117,5","-24,75",1234\né,"118,125",-25,\n'
    ),
    "quoted thousands": (
        'site,Lon,Lat,Zn\na,117.25,-24.5,1.5\n"b, c",117.5,-24.75,"1,234"\né,118.125,-25,\n'
    ),
    "tabs, BOM and CRLF": (
        "\ufeffsite\tLON\t Latitude \tZn\r\na\t117.25\t−24.5\t1.5\r\n"
        "b, c\t117.5\t-24.75\t1234\r\né\t118.125\t-25\t\r\n"
    ),
    "title and empty rows": (
        "Zinc survey, 2020,,\n\n,,,\nsite,Longitude (°E),Latitude (°N),Zn\n"
        'a,117.25,-24.5,1.5\n,,,\n"b, c",117.5,-24.75,1234\n\né,118.125,-25,\n,,,\n'
    ),
    "R's row names": (
        '"site" "Lon" "Lat" "Zn"\n"4" "a" 117.25 -24.5 1.5\n"7" "b, c" 117.5 -24.75 1234\n'
        '"9" "é" 118.125 -25 NA\n'
    ),
    "R's row names without quotes": (
        "site\tLon\tLat\tZn\n1\ta\t117.25\t-24.5\t1.5\n2\tb, c\t117.5\t-24.75\t1234\n"
        "3\té\t118.125\t-25\t\n"
    ),
    "a header in a comment": (
        '# Zinc\n# Lon Lat Zn site\n117.25 -24.5 1.5 a\n117.5  -24.75 1234 "b, c" \n'
        "118.125 -25 nan é\n"
    ),
    "omitted final note, and multi-line note": (
        'site,Lon,Lat,Zn,note\na,117.25,-24.5,1.5\n"b, c",117.5,-24.75,1234,"wet,\nstony"\n'
        'é,118.125,-25,\t,5" core\n'
    ),
    "degrees, minutes and seconds": (
        "site;Lon;Lat;Zn\na;117°15′E;24°30'0\"S;1.5\nb, c;E 117 30;-24:45:00;1234\n"
        "é;118d07m30s;25 s;\n"
    ),
    "hemispheres in the header": (
        "site;Longitude_E;Lat (°S);Zn\na;117.25;24.5;1.5\nb, c;117.5;24.75;1234\né;118.125;25;\n"
    ),
    "hemispheres in columns": (
        "site;Lat;;Lon;;Zn\na;24.5;S;117.25;E;1.5\nb, c;24.75;S;117.5;E;1234\né;25;S;118.125;E;\n"
    ),
    "minutes in columns": (
        "site;lon_deg;lon_min;lon_sec;lat_deg;lat_min;Zn;Hemisphere\na;117;15;0;24;30;1.5;South\n"
        "b, c;117;30;0;24;45;1234;South\né;118;7;30;25;0;;South\n"
    ),
    "affixed names, and aspect column": (
        "site;Longitude_DD;GPS Lat;aspect;Zn\na;117.25;-24.5;N;1.5\nb, c;117.5;-24.75;S;1234\n"
        "é;118.125;-25;N;\n"
    ),
    "WKT below a title": (
        "Zinc\nsite,shape,Zn\na,SRID=4326;POINT(117.25 -24.5),1.5\n"
        '"b, c",SRID=4326;POINT Z (117.5 -24.75 3),1234\né,SRID=4326;point(118.125 -25),\n'
    ),
    "GeoJSON": "site\tZn\t.geo\n"
    + "".join(
        f'{site}\t{zn}\t{{"geodesic":false,"type":"Point","coordinates":[{lon},{lat}]}}\n'
        for site, lon, lat, zn in EXPECTED.to_numpy()
    ),
    "spaces and trailing delimiters": (
        "site, lon, lat, Zn,\na, 117.25, -24.5, 1.5,\n"
        '"b, c", 117.5, -24.75, 1234,\né, 118.125, -25, ,\n'
    ),
}


def assert_expected_samples(samples):
    assert samples.crs.equals(4326, ignore_axis_order=True)
    assert_array_equal(samples.get_coordinates(), EXPECTED[["Lon", "Lat"]])
    assert_array_equal(samples.Zn, EXPECTED.Zn)
    assert samples.site.tolist() == EXPECTED.site.tolist()


@pytest.mark.parametrize(
    "suffix", ["csv", "csv.gz", "xlsx", "parquet", "gpkg", "shp", "geojson", "geoparquet"]
)
def test_file_formats_give_same_samples(tmp_path, suffix):
    path = tmp_path / f"samples.{suffix}"
    frame = s2d.read_samples(EXPECTED)
    writers = {
        "csv": EXPECTED.to_csv,
        "csv.gz": EXPECTED.to_csv,
        "xlsx": EXPECTED.to_excel,
        "parquet": EXPECTED.to_parquet,
        "geoparquet": frame.to_parquet,
    }
    write_file = writers.get(suffix, frame.to_file)
    write_file(path, index=False)
    assert_expected_samples(s2d.read_samples(path))


@pytest.mark.parametrize("variant", TEXTS)
def test_text_variants_give_same_samples(tmp_path, variant):
    (tmp_path / "a.csv").write_bytes(TEXTS[variant].encode())
    assert_expected_samples(s2d.read_samples(tmp_path / "a.csv"))


def test_workbook_sheet_and_header_are_detected(tmp_path):
    path = tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"notes": ["about the survey"]}).to_excel(workbook, sheet_name="About")
        EXPECTED.astype({"Lon": str}).to_excel(
            workbook, sheet_name="Data", startrow=3, startcol=1, index=False
        )
    assert_expected_samples(s2d.read_samples(path))
    with pd.ExcelWriter(path, mode="a") as workbook:
        EXPECTED[:1].to_excel(workbook, sheet_name="Pilot")
    with pytest.raises(s2d.InputError, match=r'several tables.*layer="Data"'):
        s2d.read_samples(path)
    assert_expected_samples(s2d.read_samples(path, layer="Data"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'x,y,Zn\n1,2,"1,234"\n', "'1,234' could have a decimal separator.*decimal="),
        (b"Lon,Lat,Zn\n117,25,-24,5,3\n", "does not match its header"),
        ("site,Lon,Lat\né,1,2\n".encode("cp1252"), "not UTF-8.*encoding="),
        (b"a,b\n1,2\n", "Cannot identify the coordinates among the columns 'a', 'b'"),
        (b"Lon,Lat,lon,Zn\n1,2,3,4\n", "Cannot identify the coordinates"),
        ("Lon,Lat\n117°75'E,24°S\n".encode(), "'Lon' must hold numbers"),
        (b"Lon,Lat\n117,24.5-\n", "'Lat' must hold numbers"),
        (b'"id","lon","lat"\n"1","38.5","-34.5","9"\n', "4 values for 3 names"),
        (b"Lon,Lat\n24 S,117 E\n", "'Lon' must hold numbers"),
        (b"Lon,Lat (S)\n117,24\n117,-24\n", "negative in rows 1, which its hemisphere"),
        (b"lon lat Zn ppm\n117.5 -24.5 3\n117.6 -24.5 4\n", "line 2 has 3 values for 4 names"),
        (b"lon lat Cu Zn\n117.5 -24.5 3 1\n117.6 -24.5 4\n", "line 3 has 3 values for 4 names"),
        (b"lon,lat,Cu,Zn\n117.5,-24.5,3,1\n117.6,-24.5,4\n", "line 3 has 3 values for 4 names"),
        (b"depth, cm,lon,lat\n5,117.5,-24.5\n6,117.6,-24.5\n", "3 values for 4 names"),
        (b"id,lon,lat\n1,117.5,-24.5,7\n2,117.6,-24.5,8\n", "4 values for 3 names"),
        (b"lon,lat,Zn,note\n117.5,-24.5,3,\n117.6,-24.5,1,5,\n", "line 3 has 5 values"),
        (b'lon,lat,note\n1.5,2.5,"\n1.6,2.5,a\n1.7,2.5,"\n', "quote in line 2 is not closed"),
        (b'lon,lat,note\n1.5,2.5,"deep\n1.6,2.5,a\n', "pair of quotes"),
        (b"lon;lat;Zn\n117,5;-24,5;1.234\n", "'1.234' could have a decimal separator"),
        (b"x\ty\tZn\thorizons\n5\t6\t1,234\t1,2\n", "'1,234' could have a decimal separator"),
        (b"WKT\nPOINT (1 2)\nPOINT (1\n", "must hold geometries"),
        (b"\n", "is empty"),
    ],
)
def test_ambiguous_or_malformed_file_raises_with_cause(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(s2d.InputError, match=message):
        s2d.read_samples(tmp_path / "a.csv")


def test_options_resolve_ambiguous_file(tmp_path):
    (tmp_path / "a.csv").write_bytes('E,N,Zn,é\n1,2,"1,234",\n'.encode("cp1252"))
    for decimal, expected in ((",", 1.234), (".", 1234)):
        samples = s2d.read_samples(
            tmp_path / "a.csv", "E", "N", 32750, encoding="cp1252", decimal=decimal
        )
        assert (samples.Zn[0], samples.crs, samples.geometry.y[0]) == (expected, 32750, 2)


@pytest.mark.parametrize("label", ["Total", "MEAN:", " Grand total", "Average (n = 3)"])
def test_summary_row_raises(tmp_path, label):
    means = EXPECTED.mean(numeric_only=True).to_dict()
    with_footer = pd.concat(
        [EXPECTED, pd.DataFrame([{"site": label, **means}, {"site": "Source: ours"}])]
    )
    with_footer.to_csv(tmp_path / "a.csv", index=False)
    with_footer.to_excel(tmp_path / "a.xlsx", index=False)
    for source in (tmp_path / "a.csv", tmp_path / "a.xlsx", with_footer.set_index("site")):
        with pytest.raises(s2d.InputError, match=r"Row .* is labelled .* Delete"):
            s2d.read_samples(source)


def test_rows_that_only_resemble_summary_are_kept():
    assert_expected_samples(
        s2d.read_samples(EXPECTED.assign(fraction=["total", "labile", "total"]))
    )
    with_total = pd.concat([EXPECTED, pd.DataFrame([{"site": "Total", "Zn": 1235.5}])])
    assert s2d.read_samples(with_total).geometry.isna().tolist() == [False, False, False, True]


def test_site_named_median_raises_only_with_median_values():
    table = pd.DataFrame({"site": ["a", "b", "c", "Median"], "x": [1, 5, 6, 9], "y": [3, 4, 8, 1]})
    assert len(s2d.read_samples(table)) == 4
    with pytest.raises(s2d.InputError, match="summarises the rows above"):
        s2d.read_samples(table.assign(x=[1, 5, 6, 5], y=[3, 4, 8, 4]))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_comma_separated_list_does_not_affect_other_columns(tmp_path, delimiter):
    table = pd.DataFrame({"x": [5.5, 6], "y": 7, "density": [1.234, 1.345], "horizons": "1,2"})
    table.to_csv(tmp_path / "a.csv", sep=delimiter, index=False)
    assert s2d.read_samples(tmp_path / "a.csv").density.tolist() == [1.234, 1.345]


def test_row_width_is_checked_beyond_header_search(tmp_path):
    rows = ["1.5,2.5,3,4"] * 500
    rows[400] = "1.5,2.5,3"
    (tmp_path / "a.csv").write_text("\n".join(["x,y,a,b", *rows]))
    with pytest.raises(s2d.InputError, match="line 402 has 3 values"):
        s2d.read_samples(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "names", [("UTM_E", "UTM_N"), ("X_UTM50", "Y_UTM50"), ("Easting_m", "Northing_m")]
)
def test_projected_coordinate_names_may_have_affixes(names):
    table = pd.DataFrame({"N": [0.3], "lat_error": [2], names[0]: [5e5], names[1]: [7e6]})
    samples = s2d.read_samples(table)
    assert (samples.crs, samples.geometry[0].coords[0]) == (None, (5e5, 7e6))


@pytest.mark.parametrize(
    ("header", "sign"),
    [
        ("Long (W)", -1),
        ("LonWest", -1),
        ("Lon (E/W)", 1),
        ("Lon (W negative)", 1),
        ("lon_wgs84", 1),
    ],
)
def test_header_sets_sign_only_if_it_declares_hemisphere(header, sign):
    assert s2d.read_samples(pd.DataFrame({header: [3.5], "lat": [50]})).geometry.x[0] == sign * 3.5


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_hinted_encoding_reads_samples_and_cells(tmp_path, encoding):
    path = tmp_path / "a.txt"
    EXPECTED.to_csv(path, sep="\t", index=False, encoding=encoding)
    assert_expected_samples(
        retry_with_hint(lambda **options: s2d.read_samples(path, **options), "encoding")
    )
    layer = make_raster(generate_noise().round(3))
    cells = layer.to_dataframe("é")[["é"]].dropna().reset_index()
    cells.to_csv(path, encoding=encoding)
    assert_array_equal(
        retry_with_hint(lambda **options: s2d.open_covariates(path, **options), "encoding").é, layer
    )


def test_xls_workbook_is_read(tmp_path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("samples")
    rows = [["Zinc"], EXPECTED.columns, *EXPECTED.astype(object).fillna("").to_numpy()]
    for row, values in enumerate(rows):
        for column, value in enumerate(values):
            sheet.write(row, column, value)
    workbook.save(tmp_path / "a.xls")
    assert_expected_samples(s2d.read_samples(tmp_path / "a.xls"))


def test_tab_suffix_reads_mapinfo_and_delimited_text(tmp_path):
    s2d.read_samples(EXPECTED).to_file(tmp_path / "a.tab", driver="MapInfo File")
    EXPECTED.to_csv(tmp_path / "b.tab", sep="\t")
    for name in ("a.tab", "b.tab"):
        assert_allclose(
            s2d.read_samples(tmp_path / name).get_coordinates(), EXPECTED[["Lon", "Lat"]]
        )


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "csv", "xlsx"])
def test_table_in_zip_archive_is_detected(tmp_path, suffix):
    directory = tmp_path / "survey" / "2020"
    directory.mkdir(parents=True)
    writers = {"csv": EXPECTED.to_csv, "xlsx": EXPECTED.to_excel}

    def add_table_and_zip(name):
        write_file = writers.get(suffix, s2d.read_samples(EXPECTED).to_file)
        write_file(directory / f"{name}.{suffix}", index=False)
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            archive.writestr("README.txt", "About the survey")
            archive.writestr(f"__MACOSX/._{name}.{suffix}", "")
            for path in directory.iterdir():
                archive.write(path, path.relative_to(tmp_path))
        return tmp_path / "a.zip"

    assert_expected_samples(s2d.read_samples(add_table_and_zip("soil")))
    path = add_table_and_zip("water")
    assert_expected_samples(
        retry_with_hint(lambda **options: s2d.read_samples(path, **options), "layer")
    )


def test_geopackage_style_layer_is_ignored(tmp_path):
    path = tmp_path / "a.gpkg"
    s2d.read_samples(EXPECTED).to_file(path, layer="soil")
    pyogrio.write_dataframe(pd.DataFrame({"styleQML": ["<qgis/>"]}), path, layer="layer_styles")
    assert_expected_samples(s2d.read_samples(path))
    s2d.read_samples(EXPECTED).to_file(path, layer="pilot")
    assert_expected_samples(
        retry_with_hint(lambda **options: s2d.read_samples(path, **options), "layer")
    )


def test_multiline_cell_and_trailing_delimiter_keep_columns_aligned(tmp_path):
    path = tmp_path / "samples.csv"
    path.write_text('x;y;note;lead\n500000;7000000;"wet\nclay";12;\n')
    samples = s2d.read_samples(path)
    assert samples[["x", "note", "lead"]].values.tolist() == [[500_000, "wet\nclay", 12]]


def test_long_row_is_rejected_even_if_a_short_row_balances_the_delimiter_count(tmp_path):
    path = tmp_path / "samples.csv"
    path.write_text("x,y,lead,zinc\n1,2,3,4\n1,2,3,4,5\n1,2,3\n")
    with pytest.raises(s2d.InputError, match="line 3 has 5 values for 4 names"):
        s2d.read_samples(path)
