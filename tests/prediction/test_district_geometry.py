"""True areas, cell coverage and distant polygons, against Shapely and closed formulas."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import xspatial2d as s2d
from tests.helpers import generate_noise, make_random_points, make_raster, read_at_points
from xspatial2d.geometry.coverage import compute_coverage
from xspatial2d.geometry.geodesy import compute_geodesic_areas, compute_geodesic_cell_areas
from xspatial2d.neighbourhood.area_mask import PolygonMask
from xspatial2d.raster.georeference import get_grid
from xspatial2d.samples.polygons import project_polygons

WGS84 = pyproj.CRS(4326)
WEST = 500_000
NORTH = 7_000_000


def compute_band_area(south, north, width=360):
    """Return the area in m² of a box of meridians and parallels, which stays a box in EPSG:6933."""
    x, y = pyproj.Transformer.from_crs(4326, 6933, always_xy=True).transform([1, 1], [south, north])
    return x[0] * width * (y[1] - y[0])


def create_cell_boxes(source):
    x, y = np.meshgrid(source.x, source.y)
    width, height = np.abs(source.rio.resolution())
    return shapely.box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def create_polar_cap(latitude, crs):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(0, latitude)
    return shapely.Point(0, 0).buffer(np.hypot(x, y), quad_segs=512)


def fit_noise_model(source, b):
    samples = make_random_points(source, 60)
    return source.s2d.fit(samples.assign(z=10 + read_at_points(source, samples)), "z", b=b)


@pytest.fixture(scope="module")
def utm_scene():
    """A raster that is wider than one tile and has a block of missing cells, and its model."""
    source = make_raster(generate_noise((12, 270)))
    model = fit_noise_model(source, 0.3)
    source[4:7, 250:260] = np.nan
    return source, model


@pytest.mark.parametrize(
    "bounds",
    [
        (-180, -90, 180, 90),
        (0, -90, 360, 90),
        (-180, -60, 180, 85),
        (-170, -80, 100, 80),
        (-180, 0, 180, 90),
        (-180, -90, 180, -66.5),
        (-180, 89.9, 180, 90),
        (-180.125, -90.125, 179.875, 90.125),
        (170, 10, 190, 10.01),
    ],
)
def test_geodesic_area_of_geographic_box(bounds):
    west, south, east, north = bounds
    expected = compute_band_area(max(south, -90), min(north, 90), east - west)
    box = shapely.box(*bounds)
    assert_allclose(
        compute_geodesic_areas(np.array([box, box.reverse()]), WGS84), expected, rtol=2e-6
    )


def test_geodesic_area_with_large_hole_or_projected_crs():
    frame = shapely.box(-180, -90, 180, 90) - shapely.box(-150, -70, 150, 70)
    expected = compute_band_area(-90, 90) - compute_band_area(-70, 70, 300)
    assert_allclose(compute_geodesic_areas(np.array([frame]), WGS84), expected, rtol=2e-6)
    for latitude in (70, -30):
        cap = np.array([create_polar_cap(latitude, 3413)])
        expected = compute_band_area(latitude, 90)
        assert_allclose(compute_geodesic_areas(cap, pyproj.CRS(3413)), expected, rtol=1e-5)


def test_cell_areas_vary_along_rows_of_polar_grid():
    source = make_raster(np.zeros((3, 256)), 3413, (0, 0), (5000, 5000))
    cells = gpd.GeoSeries(create_cell_boxes(source).ravel(), crs=3413)
    expected = cells.to_crs(6931).area.to_numpy().reshape(source.shape)
    assert_allclose(
        compute_geodesic_cell_areas(get_grid(source), range(3), range(256)), expected, rtol=1e-5
    )


@pytest.mark.parametrize("direction", [1, -1])
def test_coverage_equals_intersection_with_cell_boxes(direction):
    source = make_raster(np.zeros((9, 11)), None, (0, 18), (1, 2))[::direction]
    cells = create_cell_boxes(source)
    rng = np.random.default_rng(0)
    for trial in range(40):
        vertices = rng.uniform(0, [11, 18], (12, 2))
        if trial % 2 == 1:
            vertices = vertices.round()  # on cell edges and corners
        polygon = shapely.make_valid(shapely.Polygon(vertices), method="structure")
        polygon -= shapely.Point(5, 9).buffer(1.7)
        coverage = compute_coverage(polygon, get_grid(source), range(9), range(11))
        expected = shapely.area(shapely.intersection(cells, polygon)) / 2
        assert_allclose(coverage, expected, atol=1e-9)
        assert_array_equal(coverage > 0, expected > 1e-12)


@pytest.mark.parametrize("area", [None, shapely.Point(WEST + 25_300, NORTH - 500).buffer(777)])
def test_district_results_are_weighted_by_coverage(utm_scene, area):
    source, model = utm_scene
    shapes = [
        shapely.box(130, -410, 26_900, -401),
        shapely.LineString([(24_000, -30), (26_950, -1100)]).buffer(4),
        shapely.Point(25_600, -600).buffer(480) - shapely.Point(25_700, -500).buffer(130),
        shapely.box(24_890, -310, 24_905, -280),
        shapely.Polygon([(24_800, -900), (27_900, -1500), (26_000, 400)]),
    ]
    districts = gpd.GeoSeries(shapes, crs=source.rio.crs).translate(WEST, NORTH)
    table = model.by_district(source, districts, area=area)
    means = model.predict(source, statistic="mean").values
    is_valid = ~np.isnan(means)
    cells = create_cell_boxes(source)[is_valid]
    for district, row in zip(districts, table.itertuples(), strict=True):
        inside = district if area is None else district & area
        weights = shapely.area(shapely.intersection(cells, inside))
        mapped_fraction = weights.sum() / district.area
        mean = np.average(means[is_valid], weights=weights)
        # UTM is not equal-area.
        assert row.unmapped == pytest.approx(1 - mapped_fraction, abs=2e-5)
        assert row.mean == pytest.approx(mean, rel=1e-6)
        assert row.total == pytest.approx(mean * mapped_fraction * row.area_ha, rel=5e-5)
        assert row.lower < row.mean < row.upper
    assert_frame_equal(model.by_district(source.chunk(x=37, y=5), districts, area=area), table)


def test_districts_used_as_area_are_fully_mapped(utm_scene):
    source, model = utm_scene
    circles = gpd.GeoSeries.from_xy([900, 3000], [-600, -500], crs=source.rio.crs).buffer(333)
    districts = circles.translate(WEST, NORTH).to_crs(4326)
    assert model.by_district(source, districts, area=districts)["unmapped"].tolist() == [0, 0]


def test_district_that_only_borders_area_has_no_results(utm_scene):
    source, model = utm_scene
    area = shapely.box(117.01, -27.13, 117.1, -27.125)
    northern_neighbour = shapely.box(117.02, -27.125, 117.05, -27.123)
    southern_neighbour = shapely.box(117.06, -27.131, 117.09, -27.13)
    districts = gpd.GeoSeries([area, northern_neighbour, southern_neighbour], crs=4326)
    table = model.by_district(source, districts, area=districts[:1])
    assert table["unmapped"].tolist() == [0, 1, 1]
    assert table["mean"].notna().tolist() == [True, False, False]


def test_global_districts_on_grid_with_repeated_column_and_polar_rows():
    source = make_raster(generate_noise((19, 37)), 4326, (-5, 95), (10, 10))
    source[:, -1] = source[:, 0]
    model = fit_noise_model(source[1:-1], 2000)
    globe = gpd.GeoSeries(
        [shapely.box(-180, -90, 180, 90), shapely.box(-180, 87, 180, 90)], crs=4326
    )
    table = model.by_district(source, globe)
    expected_areas = [compute_band_area(-90, 90), compute_band_area(87, 90)]
    assert_allclose(table["area_ha"] * 1e4, expected_areas, rtol=2e-6)
    assert table["unmapped"].tolist() == [0, 0]
    row_means = model.predict(source, statistic="mean").values[:, :36].mean(axis=1)
    weights = [compute_band_area(max(y - 5, -90), min(y + 5, 90)) for y in source.y.values]
    expected_means = [np.average(row_means, weights=weights), row_means[0]]
    assert_allclose(table["mean"], expected_means, rtol=1e-5)


@pytest.mark.parametrize("crs", [4326, 3857])
def test_worldwide_districts_on_utm_raster(utm_scene, crs, tmp_path):
    source, model = utm_scene
    west, south = np.meshgrid(np.arange(-180, 180, 45), np.arange(-80, 80, 40))
    countries = gpd.GeoSeries(shapely.box(west, south, west + 45, south + 40).ravel(), crs=4326)
    contains_raster = countries.contains(shapely.Point(117, -27)).to_numpy()
    countries = countries.to_crs(crs)
    table = model.by_district(source, countries)
    assert table["mean"].notna().tolist() == contains_raster.tolist()
    assert (table["unmapped"][~contains_raster] == 1).all()
    expected_areas = [compute_band_area(y, y + 40, 45) for y in south.ravel()]
    assert_allclose(table["area_ha"] * 1e4, expected_areas, rtol=1e-5)
    expected_total = np.nansum(model.predict(source, statistic="mean")) / 0.9996**2
    assert table["total"].sum() == pytest.approx(expected_total, rel=1e-4)
    for area in (countries, gpd.GeoSeries([countries.union_all()], crs=crs)):
        assert_array_equal(model.predict(source, area=area), model.predict(source))
    with pytest.raises(s2d.InputError, match="lies nowhere on the raster"):
        model.by_district(source, countries[~contains_raster])


def test_distant_part_of_district_counts_as_unmapped(utm_scene):
    source, model = utm_scene
    parts = [
        shapely.box(117.01, -27.13, 117.02, -27.125),
        shapely.box(27.01, -27.13, 27.04, -27.125),
    ]
    table = model.by_district(source, gpd.GeoSeries([shapely.MultiPolygon(parts)], crs=4326))
    assert table["unmapped"][0] == pytest.approx(0.75, abs=1e-6)


@pytest.mark.parametrize(
    ("grid_crs", "corner", "cell", "polygon_crs", "polygon"),
    [
        (4326, (-180, 90), 3, 3413, create_polar_cap(62, 3413)),
        (4326, (0, 90), 3, 3031, create_polar_cap(-50, 3031) - create_polar_cap(-71, 3031)),
        (3031, (-3e6, 3e6), 5e4, 4326, shapely.box(-180, -90, 180, -70)),
        (3413, (-3e6, 15e5), 5e4, 4326, shapely.box(-180, -90, 180, 80)),
        (32660, (6e5, 7e6), 2e3, 4326, shapely.box(-179.5, 10, -100, 62.5)),
        (4326, (170, 66), 0.2, 32660, shapely.box(5e5, 66e5, 9e5, 70e5)),
        (3832, (-2e7, 9e6), 3e5, 4326, shapely.box(-61, -90, 11, 40)),
        ("ESRI:54009", (-18e6, 9e6), 3e5, 4326, shapely.box(150, -90, 220, 41)),
    ],
)
def test_reprojected_polygons_contain_same_cell_centres(
    grid_crs, corner, cell, polygon_crs, polygon
):
    source = make_raster(np.zeros((60, 120)), grid_crs, corner, (cell, cell))
    grid = get_grid(source)
    projected = project_polygons(
        grid, gpd.GeoDataFrame(geometry=[polygon], crs=polygon_crs), "area"
    )
    x, y = np.meshgrid(source.x, source.y)
    to_polygon = pyproj.Transformer.from_crs(grid_crs, polygon_crs, always_xy=True)
    polygon_x, polygon_y = to_polygon.transform(x, y)
    expected = shapely.intersects_xy(polygon, polygon_x, polygon_y)
    if polygon_crs == 4326:
        expected |= shapely.intersects_xy(polygon, polygon_x + 360, polygon_y)
    if grid_crs == "ESRI:54009":  # the corners of this grid are not on Earth
        expected &= np.isclose(
            to_polygon.transform(polygon_x, polygon_y, direction="INVERSE")[0], x
        )
    assert 0 < expected.mean() < 1
    assert_array_equal(
        PolygonMask(grid, projected).contains_cells(*np.indices(grid.shape)), expected
    )


@pytest.mark.parametrize(
    "crs", [27700, 27572, "+proj=utm +zone=31 +ellps=intl +towgs84=-87,-98,-121 +units=m"]
)
def test_reprojection_keeps_datum_shift(crs):
    polygon = gpd.GeoDataFrame(geometry=[shapely.box(0.5, 50.9, 0.51, 50.91)], crs=4326)
    expected = polygon.to_crs(crs).total_bounds
    grid = get_grid(make_raster(np.zeros((30, 30)), crs, (expected[0] - 500, expected[3] + 500)))
    grid = replace(grid, crs=pyproj.CRS(crs))
    assert_allclose(project_polygons(grid, polygon, "area")[0].bounds, expected, rtol=0, atol=1e-3)
