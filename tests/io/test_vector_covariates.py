"""Vector files among the covariates: only a regular grid of cells is a raster."""

import geopandas as gpd
import pytest
import shapely
from numpy.testing import assert_array_equal

import xspatial2d as s2d

CELLS = [shapely.box(x, y, x + 10, y + 10) for y in (10, 0) for x in (0, 10, 20)]


def write_shapes(path, shapes):
    values = [0.5 * index for index in range(len(shapes))]
    table = gpd.GeoDataFrame({"value": values}, geometry=list(shapes), crs=32750)
    write_table = table.to_parquet if path.suffix == ".parquet" else table.to_file
    write_table(path)
    return path


@pytest.mark.parametrize("name", ["units.gpkg", "units.parquet"])
@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        (CELLS[:1], "polygons"),
        # Their centres alone would make a grid of two cells.
        ([shapely.box(0, 0, 10, 10), shapely.box(10, 0, 90, 10)], "polygons"),
        (shapely.buffer(shapely.centroid(CELLS), 4), "polygons"),
        (shapely.boundary(CELLS), "lines"),
        (shapely.points([(0, 0), (10, 3), (23, 17), (47, 5), (31, 29)]), "no regular grid"),
    ],
)
def test_error_names_file_and_geometry_type(tmp_path, name, shapes, expected):
    with pytest.raises(s2d.InputError, match=f"{name}.*{expected}"):
        s2d.open_covariates(write_shapes(tmp_path / name, shapes))


@pytest.mark.parametrize("shapes", [CELLS, shapely.centroid(CELLS)])
def test_grid_of_polygons_or_points_opens(tmp_path, shapes):
    layer = s2d.open_covariates(write_shapes(tmp_path / "cells.gpkg", shapes))["value"]
    assert_array_equal(layer, [[0, 0.5, 1], [1.5, 2, 2.5]])
