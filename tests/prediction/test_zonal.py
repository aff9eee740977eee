"""Means and totals of districts, and their intervals."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import lognorm

import xspatial2d as s2d
from tests.helpers import generate_noise, make_random_points, make_raster, read_at_points
from tests.simulations import make_square_districts, simulate_district_estimates
from xspatial2d.prediction.block_kriging import ErrorModel
from xspatial2d.prediction.context import PredictionContext
from xspatial2d.prediction.zonal import summarise_districts

MEAN_COLUMNS = ["mean", "lower", "upper"]
TOTAL_COLUMNS = ["total", "total_lower", "total_upper"]


@pytest.fixture(scope="module")
def rasters(landscape):
    return landscape[0]


@pytest.fixture(scope="module")
def log_model(landscape):
    rasters, samples = landscape
    return rasters.s2d.fit(samples[:120], "carbon", transform="log")


def compute_interval_coverage(table):
    return table["truth"].between(table["lower"], table["upper"]).mean()


def make_cell_box(left, top, right, bottom):
    """Return the box between these column and row edges of the landscape."""
    box = shapely.box(4e5 + 100 * left, 65e5 - 100 * bottom, 4e5 + 100 * right, 65e5 - 100 * top)
    return box.segmentize(10)  # so that it stays on the cell edges in another CRS


def compute_brute_force_width(model, cells):
    """Return the width of the 90% interval of the mean of `cells`, from all their covariances."""
    feature_names = [feature.name for feature in model.fitted.features]
    metric = model.samples.grid_metric.distance_metric
    coordinates = metric.embed_points(cells["x"].to_numpy(), cells["y"].to_numpy())
    log_covariance = model.fitted.gaussian_process.predict_covariance(
        cells[feature_names].to_numpy(float), coordinates
    )
    means = cells["carbon_mean"].to_numpy()
    variance = np.mean(np.outer(means, means) * np.expm1(log_covariance))
    # The lognormal distribution with this mean and variance.
    log_variance = np.log1p(variance / means.mean() ** 2)
    median = means.mean() * np.exp(-log_variance / 2)
    lower, upper = lognorm(np.sqrt(log_variance), scale=median).interval(0.9)
    return upper - lower


@pytest.mark.parametrize("transform", [None, "log"])
def test_intervals_cover_and_totals_are_unbiased(transform):
    for table in simulate_district_estimates(transform, range(30)).values():
        assert 0.85 <= compute_interval_coverage(table) <= 0.95
        true_total = (table["truth"] * table["area_ha"]).sum()
        assert table["total"].sum() == pytest.approx(true_total, rel=0.02)


@pytest.mark.parametrize("residuals", [None, "kriging"])
def test_forest_intervals_cover(residuals):
    tables = simulate_district_estimates("log", range(8), method="sda", residuals=residuals, b=0.5)
    assert 0.85 <= compute_interval_coverage(pd.concat(tables.values())) <= 0.97


def test_subsampled_interval_agrees_with_variance_over_all_cells(log_model, rasters):
    side = 45
    districts = make_square_districts(rasters["elevation"], side)
    layers = [rasters, log_model.variables(rasters), log_model.predict(rasters, statistic="mean")]
    cells = xr.merge(layers, compat="equals").to_dataframe().reset_index()
    expected = [
        compute_brute_force_width(log_model, cells[shapely.contains_xy(square, cells.x, cells.y)])
        for square in districts.geometry
    ]
    default = log_model.by_district(rasters, districts)
    assert_allclose(default["upper"] - default["lower"], expected, rtol=0.15)

    # A small district's subsample is a fifth of `max_sample_size`, so this includes every cell.
    complete = summarise_districts(
        PredictionContext.from_rasters(rasters, log_model.samples, log_model.fitted.features),
        districts,
        fitted=log_model.fitted,
        response=log_model.response,
        error_model=ErrorModel(gaussian_process=log_model.fitted.gaussian_process),
        level=0.9,
        per="ha",
        max_sample_size=5 * side**2,
    )
    assert_allclose(complete["upper"] - complete["lower"], expected, rtol=1e-3)


def test_geographic_grid_gives_true_areas_and_area_weighted_means():
    values = np.linspace(0, 9, 300)[:, None] + generate_noise((300, 40))
    source = make_raster(values, 4326, (10, 75), (0.25, 0.25))
    samples = make_random_points(source, 80)
    model = source.s2d.fit(samples.assign(z=read_at_points(source, samples)), "z", b=60)
    district = gpd.GeoDataFrame(geometry=[shapely.box(10, 0, 20, 75)], crs=4326)
    result = model.by_district(source.chunk(77), district, per="km2").iloc[0]

    row_boxes = gpd.GeoSeries(shapely.box(10, source.y - 0.125, 20, source.y + 0.125), crs=4326)
    row_areas = xr.DataArray(row_boxes.to_crs(6933).area.values, source.y.coords, "y")
    assert result["area_ha"] == pytest.approx(float(row_areas.sum()) / 1e4, rel=1e-5)
    assert result["mean"] == pytest.approx(float(model.predict(source).weighted(row_areas).mean()))
    expected_totals = result[MEAN_COLUMNS].astype(float) * result["area_ha"] / 100
    assert_allclose(result[TOTAL_COLUMNS].astype(float), expected_totals)


def test_invalid_overlapping_and_partly_mapped_districts(log_model, rasters, tmp_path):
    rasters = rasters.copy(deep=True)
    rasters["elevation"][:10, :5] = np.nan
    corners = shapely.get_coordinates(make_cell_box(20, 20, 40, 50).envelope)
    overlapping_parts = [make_cell_box(20, 20, 35, 50), make_cell_box(25, 20, 40, 50)]
    shapes = {
        "simple": make_cell_box(20, 20, 40, 50),
        "overlapping": make_cell_box(30, 20, 60, 50),
        "overlapping parts": shapely.MultiPolygon(overlapping_parts),
        "self-intersecting": shapely.Polygon(corners[[0, 2, 1, 3]]),
        "missing cells": make_cell_box(0, 0, 10, 10),
        "half outside": make_cell_box(120, 0, 140, 10),
        "subcell": make_cell_box(7.1, 30.1, 7.2, 30.2),
        "outside": make_cell_box(200, 0, 210, 10),
        "empty": shapely.Polygon(),
        "null": None,
    }
    districts = gpd.GeoDataFrame(
        {"name": list(shapes), "Mean": 1}, geometry=list(shapes.values()), crs=32750
    )
    districts.to_crs(4326).to_file(tmp_path / "districts.gpkg")
    table = log_model.by_district(rasters, tmp_path / "districts.gpkg").set_index("name")
    assert table.crs == 4326
    assert "Mean_district" in table
    assert_allclose(table["area_ha"], [600, 900, 600, 300, 100, 200, 0.01, 100, 0, 0], rtol=1e-3)
    assert_allclose(table["unmapped"], [0, 0, 0, 0, 0.5, 0.5, 0, 1, 1, 1], atol=1e-4)

    windows = {
        "simple": np.s_[20:50, 20:40],
        "overlapping": np.s_[20:50, 30:60],
        "overlapping parts": np.s_[20:50, 20:40],
        "missing cells": np.s_[:10, :10],
        "half outside": np.s_[:10, 120:],
        "subcell": np.s_[30:31, 7:8],
    }
    projection = pyproj.Proj(32750)
    centres = projection(*np.meshgrid(rasters.x, rasters.y), inverse=True)
    weights = 1 / projection.get_factors(*centres).areal_scale
    means = np.ma.masked_invalid(log_model.predict(rasters, statistic="mean").values)
    for name, window in windows.items():
        expected = np.ma.average(means[window], weights=weights[window])
        assert_allclose(table.loc[name, "mean"], expected)
    assert table.loc["missing cells", "total"] == pytest.approx(means[:10, :10].sum(), rel=1e-3)
    unmapped_rows = table.loc[["outside", "empty", "null"], MEAN_COLUMNS + TOTAL_COLUMNS]
    assert unmapped_rows.isna().all(axis=None)

    chunked = log_model.by_district(rasters.chunk(17), districts[:1])
    assert_allclose(chunked[MEAN_COLUMNS], table[MEAN_COLUMNS][:1], rtol=1e-6)
    clipped = log_model.by_district(rasters, districts[:1], area=make_cell_box(0, 0, 30, 90))
    assert_allclose(clipped[["unmapped", "mean"]], [[0.5, means[20:50, 20:30].mean()]], rtol=1e-4)


def test_totals_of_adjacent_districts_sum_to_total_of_union(log_model, rasters):
    squares = make_square_districts(rasters["elevation"], 30).translate(50, -50)[:2]
    parts = log_model.by_district(rasters, squares)
    union = log_model.by_district(rasters, squares.union_all())
    assert parts["total"].sum() == pytest.approx(union["total"][0], rel=1e-6)


def test_loaded_model_gives_same_district_table(log_model, rasters, tmp_path):
    districts = s2d.datasets.districts(rasters)
    loaded = s2d.load(log_model.save(tmp_path / "a.s2d"))
    expected = log_model.by_district(rasters, districts)
    assert_frame_equal(loaded.by_district(rasters, districts), expected)


@pytest.mark.parametrize(
    ("options", "message"), [({"level": 90}, "level=0.9"), ({"per": "t/ha"}, "'ha', 'm2'")]
)
def test_invalid_district_arguments_raise(log_model, rasters, options, message):
    with pytest.raises(s2d.InputError, match=message):
        log_model.by_district(rasters, s2d.datasets.districts(rasters), **options)


@pytest.mark.filterwarnings("ignore:Non closed ring")
def test_unclosed_ring_error_names_its_file(log_model, rasters, tmp_path):
    path = tmp_path / "open.geojson"
    path.write_text(
        '{"type": "Polygon", "coordinates": [[[116, -31.7], [116.1, -31.7], [116, -31.6]]]}'
    )
    with pytest.raises(s2d.InputError, match=r"open\.geojson.*closed"):
        log_model.by_district(rasters, path)
