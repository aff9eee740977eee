"""Raster attribute tables and category names declare classes."""

import fsspec
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio.shutil
from numpy.testing import assert_array_equal

import xspatial2d as s2d
from tests.helpers import OPENERS, write_tiff

CODES = np.tile(np.array([1, 1, 2, 5], "u1"), (4, 2))
NAMES = {1: "Open water", 2: "Forêt, mixte", 5: "Urban"}
MEANINGS = "Open_water Forêt_mixte Urban"
# The name, GDAL type and GDAL usage of a column.
VALUE = ("Value", 0, 5)
NAME = ("Class", 2, 2)
COUNT = ("Count", 1, 1)
MINIMUM = ("Low", 1, 3)
MAXIMUM = ("High", 1, 4)


def format_table(fields, rows, attributes='tableType="thematic"'):
    xml = f"<GDALRasterAttributeTable {attributes}>"
    for index, (name, field_type, usage) in enumerate(fields):
        xml += f'<FieldDefn index="{index}"><Name>{name}</Name><Type>{field_type}</Type>'
        xml += f"<Usage>{usage}</Usage></FieldDefn>"
    for index, row in enumerate(rows):
        xml += f'<Row index="{index}">' + "".join(f"<F>{cell}</F>" for cell in row) + "</Row>"
    return xml + "</GDALRasterAttributeTable>"


def format_categories(names):
    elements = (f"<Category>{names.get(code, '')}</Category>" for code in range(max(names) + 1))
    return f"<CategoryNames>{''.join(elements)}</CategoryNames>"


def write_with_sidecar(directory, xml, cells=CODES, band=1, **options):
    path = write_tiff(directory / "cover.tif", cells, **options)
    sidecar = f'<PAMDataset><PAMRasterBand band="{band}">{xml}</PAMRasterBand></PAMDataset>'
    (directory / "cover.tif.aux.xml").write_text(sidecar, "utf-8")
    return path


def write_with_dbf(directory, **columns):
    table = pd.DataFrame({"Value": np.array(list(NAMES), "i4"), "Count": 8.0, **columns})
    pyogrio.write_dataframe(table, directory / "cover.tif.vat.dbf", driver="ESRI Shapefile")
    return write_tiff(directory / "cover.tif", CODES)


def write_embedded(directory):
    source = write_with_sidecar(directory, TABLES["values"])
    with rasterio.Env(GTIFF_WRITE_RAT_TO_PAM="NO"):
        rasterio.shutil.copy(source, directory / "embedded.tif")
    assert not (directory / "embedded.tif.aux.xml").exists()
    return directory / "embedded.tif"


def assert_classes(source, meanings=MEANINGS):
    (layer,) = source.s2d.declare().values()
    assert layer.flag_values == list(NAMES)
    assert layer.flag_meanings == meanings
    assert_array_equal(source.s2d.coarsen(4).to_dataarray().squeeze(), [1, 1])


TABLES = {
    "values": format_table([VALUE, NAME], reversed(NAMES.items())),
    "row_indices": format_table([NAME], [[NAMES.get(code, "")] for code in range(8)]),
    "bins": format_table(
        [NAME],
        [[NAMES.get(code, "")] for code in range(1, 8)],
        'tableType="thematic" Row0Min="0.5" BinSize="1"',
    ),
    "equal_limits": format_table(
        [MINIMUM, MAXIMUM, NAME], [(code, code, name) for code, name in NAMES.items()]
    ),
    "categories": format_categories(NAMES),
}


@pytest.mark.parametrize("table", TABLES)
def test_sidecar_forms(tmp_path, table):
    assert_classes(s2d.open_covariates(write_with_sidecar(tmp_path, TABLES[table])))


@pytest.mark.parametrize("opener", OPENERS)
def test_all_openers_read_embedded_and_arcgis_tables(tmp_path, opener):
    assert_classes(OPENERS[opener](write_embedded(tmp_path)))
    rasterio.shutil.delete(tmp_path / "cover.tif")
    path = write_with_dbf(tmp_path, Hex=["#00f", "#0f0", "#f00"], LC_Label=list(NAMES.values()))
    assert_classes(OPENERS[opener](path))


def test_sidecar_is_read_through_fsspec(tmp_path):
    write_with_sidecar(tmp_path, TABLES["values"])
    fsspec.filesystem("memory").put(f"{tmp_path}/", f"/{tmp_path.name}", recursive=True)
    assert_classes(s2d.open_covariates(f"memory://{tmp_path.name}/cover.tif"))


def test_thematic_table_without_names(tmp_path):
    table = format_table([VALUE, COUNT], [(code, 8) for code in NAMES])
    assert_classes(s2d.open_covariates(write_with_sidecar(tmp_path, table)), "1 2 5")


def test_nodata_is_excluded_from_classes_and_names_survive_writing(tmp_path):
    path = write_with_sidecar(tmp_path, format_categories({0: "No data"} | NAMES), nodata=0)
    assert_classes(
        s2d.open_covariates(s2d.open_covariates(path).s2d.to_geotiff(tmp_path / "b.tif"))
    )


@pytest.mark.parametrize("opener", ["open_covariates", "rioxarray"])
def test_table_applies_to_its_band_only(tmp_path, opener):
    path = write_with_sidecar(tmp_path, TABLES["values"], np.stack([CODES, CODES]), band=2)
    first, second = OPENERS[opener](path).s2d.declare().values()
    assert "flag_values" not in first.attrs
    assert second.flag_meanings == MEANINGS


@pytest.mark.parametrize(
    "table",
    [
        format_table([VALUE, NAME], NAMES.items(), 'tableType="athematic"'),
        format_table([MINIMUM, MAXIMUM, NAME], [(0, 3, "low"), (3, 9, "high")]),
        format_table([COUNT], [[4]] * 8),
        format_table([VALUE, COUNT], [(value, 1) for value in range(200)]),
        None,
    ],
    ids=["athematic", "intervals", "histogram", "value_counts", "arcgis_value_counts"],
)
def test_tables_of_continuous_layers_are_ignored(tmp_path, table):
    path = write_with_sidecar(tmp_path, table) if table else write_with_dbf(tmp_path)
    assert not {"covariate_kind", "flag_values"} & set(s2d.open_covariates(path).cover.attrs)


def test_named_fill_code_is_missing_in_continuous_layer(tmp_path):
    cells = np.append(np.arange(99), 254).astype("u1").reshape(10, 10)
    path = write_with_sidecar(tmp_path, format_categories({254: "water"}), cells)
    assert_array_equal(s2d.open_covariates(path).cover, np.where(cells == 254, np.nan, cells))


def test_continuous_overrides_table(tmp_path):
    source = s2d.open_covariates(write_with_sidecar(tmp_path, TABLES["values"]), continuous="cover")
    assert_array_equal(source.s2d.coarsen(4).cover, [[2.25, 2.25]])
