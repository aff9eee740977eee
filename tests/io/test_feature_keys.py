"""Identifiers that a vector file keeps outside its fields."""

import json

import geopandas as gpd
import pytest
import shapely

import xspatial2d as s2d

SHAPES = [shapely.box(x, 0, x + 1, 1) for x in range(3)]


def test_geopackage_primary_key_becomes_column(tmp_path):
    frame = gpd.GeoDataFrame({"zone": [104, 205, 307]}, geometry=SHAPES, crs=4326)
    frame.to_file(tmp_path / "zones.gpkg", layer_options={"FID": "zone"})
    assert s2d.read_samples(tmp_path / "zones.gpkg")["zone"].tolist() == [104, 205, 307]


@pytest.mark.parametrize(("keys", "expected"), [([3, 1, 2], [3, 1, 2]), ([0, 1, 2], [])])
def test_geojson_id_becomes_column_unless_it_counts_rows(tmp_path, keys, expected):
    features = [
        {"type": "Feature", "id": key, "properties": {}, "geometry": shape.__geo_interface__}
        for key, shape in zip(keys, SHAPES, strict=True)
    ]
    path = tmp_path / "zones.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert list(s2d.read_samples(path).get("id", [])) == expected
