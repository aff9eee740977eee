"""Resampling requires a layer's kind where the result depends on it."""

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import xspatial2d as s2d
from tests.helpers import (
    forbid_computing,
    generate_noise,
    make_random_points,
    make_raster,
    make_smooth_field,
    retry_with_hint,
    write_tiff,
)
from xspatial2d.cli.commands import main

SHAPE = (96, 96)
TERRAIN = make_smooth_field(0, shape=SHAPE).values
ASPECT = np.degrees(np.arctan2(*np.gradient(TERRAIN)))
FINE_GRID = make_raster(np.zeros((192, 192)), cell=(50, 50))


def make_patches(class_count, width=3):
    return np.argmax(
        [make_smooth_field(seed, width, SHAPE).values for seed in range(class_count)], axis=0
    )


CODES = {
    "bytes": (10 * make_patches(7)).astype("u1"),
    "floats_with_gaps": np.where(TERRAIN > 1, np.nan, make_patches(5)).astype("f4"),
    "ordered_zones": np.digitize(TERRAIN, [-1, 0, 1]).astype("i2"),
    "speckle": np.random.default_rng(0).choice([11, 42, 90], SHAPE).astype("u1"),
    "forty_classes": (111 + make_patches(40)).astype("i2"),
    "map_units": (600_000 + make_patches(150)).astype("i4"),
}
ANGLES = {
    "unsigned": ASPECT % 360,
    "signed": ASPECT,
    "integers_with_flat_cells": np.where(TERRAIN > 1, -1, ASPECT % 360).astype("i2"),
    "northerly": (15 * TERRAIN) % 360,
}
CONTINUOUS = {
    "dem": (500 + 100 * TERRAIN).astype("i2"),
    "flat_dem": (20 + 4 * TERRAIN).astype("i2"),
    "dem_from_0_to_360": np.interp(TERRAIN, [TERRAIN.min(), TERRAIN.max()], [0, 360]),
    "dem_refined_by_nearest": np.kron(500 + 100 * TERRAIN[::4, ::4], np.ones((4, 4))).astype("i2"),
    "imagery": np.clip(120 + 30 * TERRAIN + 20 * generate_noise(SHAPE), 0, 255).astype("u1"),
    "sparse_tree_cover": np.clip(20 * TERRAIN + 5 * generate_noise(SHAPE) - 20, 0, 50).astype("u1"),
    "indicator": (TERRAIN > 0).astype("u1"),
    "constant": np.full(SHAPE, 7, "u1"),
}


@pytest.mark.parametrize("name", CODES)
def test_codes_require_kind(tmp_path, name):
    path = write_tiff(tmp_path / "layer.tif", CODES[name])
    refined = retry_with_hint(
        lambda **kinds: s2d.open_covariates(path, like=FINE_GRID, **kinds), "categorical"
    )
    assert_array_equal(refined.layer, np.kron(CODES[name], np.ones((2, 2))))
    with pytest.raises(s2d.InputError, match='categorical="layer"'), forbid_computing():
        s2d.open_covariates(path).s2d.coarsen(2)


@pytest.mark.parametrize("name", ANGLES)
def test_angles_require_kind(name):
    source = make_raster(ANGLES[name])
    coarse = retry_with_hint(lambda **kinds: source.s2d.declare(**kinds).s2d.coarsen(2), "circular")
    expected = np.exp(1j * np.radians(ANGLES[name], dtype="f8")).reshape(48, 2, 48, 2).mean((1, 3))
    direction = np.exp(1j * np.radians(coarse.v.values))
    assert_allclose(direction * abs(expected), expected, atol=1e-5)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_layers_require_no_option(name):
    expected = CONTINUOUS[name].reshape(48, 2, 48, 2).mean((1, 3))
    assert_allclose(make_raster(CONTINUOUS[name]).s2d.coarsen(2).v, expected, rtol=1e-6)


def test_continuous_option_averages_codes():
    source = make_raster(CODES["bytes"])
    coarse = retry_with_hint(
        lambda **kinds: source.s2d.declare(**kinds).s2d.coarsen(2), "continuous"
    )
    assert_allclose(coarse.v, CODES["bytes"].reshape(48, 2, 48, 2).mean((1, 3)))


def test_no_kind_is_required_where_cells_are_copied(tmp_path):
    codes = CODES["bytes"]
    path = write_tiff(tmp_path / "layer.tif", codes)
    cropped = s2d.open_covariates(path, like=make_raster(codes)[10:30, 5:50])
    assert_array_equal(cropped.layer, codes[10:30, 5:50])
    refined = s2d.open_covariates(path, like=FINE_GRID, resampling="nearest")
    assert_array_equal(refined.layer[::2, ::2], codes)


def test_computed_layers_are_checked_when_computed():
    with forbid_computing():
        codes = (make_raster(CODES["bytes"]).chunk(40) + 1).s2d.coarsen(2)
        dem = (make_raster(CONTINUOUS["dem"]).chunk(40) + 1).s2d.coarsen(2)
    with pytest.raises(s2d.InputError, match='categorical="v"'):
        codes.compute()
    assert_allclose(dem.v, CONTINUOUS["dem"].reshape(48, 2, 48, 2).mean((1, 3)) + 1)


@pytest.mark.parametrize("tile_count", [6, 12])
def test_large_layer_is_checked_by_subsample(tile_count):
    with pytest.raises(s2d.InputError, match='categorical="v"'):
        make_raster(np.tile(CODES["bytes"], (tile_count, tile_count))).s2d.coarsen(8)


def test_command_names_its_options(tmp_path):
    path = write_tiff(tmp_path / "cover.tif", CODES["bytes"])
    make_random_points(make_raster(TERRAIN), 40).assign(ph=generate_noise(40)).to_file(
        tmp_path / "samples.gpkg"
    )
    arguments = ["map", tmp_path / "samples.gpkg", path, "--response", "ph", "--coarsen", 2]
    result = CliRunner().invoke(main, list(map(str, [*arguments, "--out", tmp_path / "out"])))
    assert "--categorical cover" in result.output
    assert "--continuous cover" in result.output
