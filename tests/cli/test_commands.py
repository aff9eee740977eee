"""Each command, on real files, compared with the library."""

import os
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray as xr
from distributed import LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import xspatial2d as s2d
from tests.cli.helpers import CORNER, EXECUTABLE, MAP_COMMAND, run_command
from tests.helpers import generate_noise, write_tiff


def test_map_matches_library(input_files):
    output = run_command(f"{MAP_COMMAND} --log --interval 90 --applicability")
    assert "typically off by" in output
    map_names = {f"{stem}.tif" for stem in ("prediction", "baseline", "interval", "applicability")}
    assert map_names | {"report.html", "summary.csv", "selected.csv"} < set(os.listdir("out"))

    rasters = s2d.open_covariates("v/*.tif")
    model = rasters.s2d.fit(s2d.read_samples("samples.csv"), "carbon", b=[0.3, 1], transform="log")
    expected_maps = {
        "prediction": model.predict(rasters),
        "baseline": model.baseline.predict(rasters),
        "interval": model.predict(rasters, quantiles=[0.05, 0.95]),
    }
    for stem, expected in expected_maps.items():
        with rasterio.open(f"out/{stem}.tif") as file:
            assert_array_equal(file.read().squeeze(), expected)
    summary = pd.read_csv("out/summary.csv", index_col="folds")
    for folds in ("matched", "spatial", "random"):
        expected = model.cross_validate(folds, rasters=rasters).summary
        assert_allclose(summary.loc[folds, "r2"], expected["r2"])


def test_map_and_predict_with_area_districts_and_test_samples(input_files, landscape):
    rasters, _ = landscape
    districts = s2d.datasets.districts(rasters, 4).to_crs(4326).assign(fid=7, TOTAL="user value")
    districts.to_file("land.geojson")
    for layer, row_count in (("farm", 3), ("other", 1)):
        districts[:row_count].drop(columns="fid").dissolve().to_file("land.gpkg", layer=layer)
    header, *rows = Path("samples.csv").read_text().splitlines(keepends=True)
    Path("samples.csv").write_text("".join([header, *rows[:120]]))
    Path("test.csv").write_text("".join([header, *rows[120:]]))
    options = "--districts land.geojson --unit kg/m2 --area land.gpkg --area-layer farm"
    output = run_command(f"{MAP_COMMAND} {options} --test test.csv --title Ölberg")
    assert "180 independent test samples" in output
    assert "<h1>Ölberg</h1>" in Path("out/report.html").read_text("utf-8")

    model = s2d.load("out/model.s2d")
    actual = gpd.read_file("out/districts.gpkg")
    expected = model.by_district(rasters, districts, per="m2", area=districts[:3])
    assert_allclose(actual[["mean", "total_upper"]], expected[["mean", "total_upper"]], rtol=1e-6)
    assert actual["TOTAL_district"][0] == "user value"
    assert actual.crs == 4326
    with rasterio.open("out/prediction.tif") as file:
        assert_array_equal(file.read(1), model.predict(rasters, area=districts[:3]))
        assert file.units == ("kg/m2",)

    run_command(f"predict out/model.s2d v/*.tif {options} --out predicted")
    assert gpd.read_file("predicted/districts.gpkg").equals(actual)
    command = f"{MAP_COMMAND} --districts out/districts.gpkg --overwrite"
    assert "is an input" in run_command(command, exit_code=1)


def test_predict_reproduces_files_of_map(input_files):
    class_codes = generate_noise((18, 26)).astype("i2") * 10
    write_tiff("v/cover.tif", class_codes, corner=CORNER, cell=(500, 500))
    options = "--like elevation --interval 80 --applicability"
    run_command(f"{MAP_COMMAND} --method sda,moments --categorical cover {options}")
    run_command(f"predict out/model.s2d v/*.tif {options} --out predicted")
    names = ["applicability.tif", "baseline.tif", "interval.tif", "prediction.tif"]
    assert sorted(path.name for path in Path("predicted").glob("*.tif")) == names
    for name in names:
        assert Path("predicted", name).read_bytes() == Path("out", name).read_bytes()
    command = "predict out/model.s2d v/*.tif --out out --overwrite"
    assert "is an input" in run_command(command, exit_code=1)


def test_map_on_cluster_with_classes_and_angles_to_zarr(input_files):
    rng = np.random.default_rng(0)
    write_tiff("v/cover.tif", rng.integers(1, 4, (18, 26), "u1"), corner=CORNER, cell=(500, 500))
    write_tiff("v/aspect.tif", rng.uniform(0, 360, (18, 26)), corner=CORNER, cell=(500, 500))
    command = (
        f"{MAP_COMMAND} --like elevation --categorical cover --circular aspect --format zarr "
        "--interval 80 --method sda --kriging"
    )
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as cluster:
        run_command(f"{command} --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 10
    assert xr.open_zarr("out/prediction.zarr")["carbon"].notnull().sum() == 90 * 130
    assert {"cover=2", "aspect_sin"} < set(pd.read_csv("out/importance.csv")["name"])


def test_repeated_list_options_are_concatenated(input_files):
    run_command(f"{MAP_COMMAND} -b 2 --drop moisture --drop elevation")
    selected = pd.read_csv("out/selected.csv")
    assert set(selected["covariate"]) == {"vegetation"}
    assert set(selected["b"]) == {0.3, 1, 2}


def test_map_passes_estimator_and_selector_settings(input_files, landscape):
    rasters, samples = landscape
    options = "--method sda --estimator linear --selector-setting max_vif=2 --first-dimension none"
    run_command(f"{MAP_COMMAND} {options}")
    model = rasters.s2d.fit(
        samples,
        "carbon",
        method="sda",
        b=[0.3, 1],
        estimator=LinearRegression(),
        selector=s2d.CorrelationSelector(2),
        first_dimension=None,
    )
    assert_allclose(s2d.open_covariates("out/prediction.tif")["carbon"], model.predict(rasters))


def test_map_with_classes_depths_years_and_several_responses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rasters, samples = s2d.datasets.landscape((40, 50), 80)
    moisture = rasters["moisture"] + xr.DataArray([0, 3], {"year": [2020, 2021]})
    rasters.assign(moisture=moisture).s2d.to_zarr("layers.zarr")
    s2d.datasets.districts(rasters, 3).to_file("districts.gpkg")
    samples["soil"] = np.array(["=a", "b c", "<d>"])[np.digitize(samples["carbon"], [11, 13])]
    samples.assign(year=[2020, 2021] * 40, depth=[5, 5, 30, 30] * 20).to_file("samples.gpkg")
    shared_arguments = "layers.zarr --interval 90 --applicability --districts districts.gpkg"
    command = (
        f"map samples.gpkg {shared_arguments} --response carbon,soil --columns depth --out out "
        "--transform carbon=sqrt --unit carbon=t/ha -b 0.3"
    )
    assert "--at depth=VALUE" in run_command(command, exit_code=1)
    output = run_command(f"{command} --at depth=5,30")
    assert "shows the likeliest soil for year 2020 and depth 5" in output
    run_command(
        f"predict out/model.s2d {shared_arguments} --at depth=30 --at year=2021 --format zarr "
        "--out predicted"
    )

    models = s2d.load("out/model.s2d")
    expected = models.predict(s2d.open_covariates("layers.zarr"), at={"depth": [5, 30]})
    actual = s2d.open_covariates("out/prediction.tif")
    for name in models:
        assert_array_equal(actual[f"{name}_year2021_depth30"], expected[name][1, 1])
        assert_array_equal(xr.open_zarr("predicted/prediction.zarr")[name], expected[name][1, 1])
    assert len(s2d.open_covariates("out/probability.tif")) == 12
    district_table = gpd.read_file("out/districts.gpkg")
    assert len(district_table) == 12
    assert {"year", "depth", "carbon_total", "soil_b c_ha"} < set(district_table)
    assert set(pd.read_csv("out/summary.csv")["response"]) == {"carbon", "soil"}
    page = Path("out/report.html").read_text("utf-8")
    assert page.count("<h1") == 2
    assert "<d>" not in page


@pytest.mark.parametrize(
    ("area", "options"),
    [
        ("eberg", "--response sand --log --categorical PRMGEO6,LNCCOR6"),
        ("hunter_ph", "--response ph"),
    ],
)
def test_map_of_real_area_aligns_with_inputs(data, tmp_path, monkeypatch, area, options):
    monkeypatch.chdir(data / "landscapes" / area)
    subsample_path = tmp_path / "subsample.csv"
    pd.read_csv("samples.csv").dropna(subset="random_fold")[:300].to_csv(subsample_path)
    run_command(f"map {subsample_path} covariates/*.tif {options} --out {tmp_path}")
    assert (tmp_path / "report.html").stat().st_size < 3e6
    paths = [tmp_path / "prediction.tif", *Path("covariates").iterdir()]
    rasters = [rioxarray.open_rasterio(path, masked=True) for path in paths]
    prediction, *covariates = xr.align(*rasters, join="exact")
    assert_array_equal(prediction.isnull(), sum(covariates).isnull())


def test_variables_matches_library(input_files, landscape):
    rasters, samples = landscape
    run_command("variables samples.csv v/*.tif -b 300 --units m --method sda,sdo --maps --out out")
    table = pd.read_csv("out/variables.csv")
    for extract in (rasters.s2d.sda, rasters.s2d.sdo):
        expected = extract(samples, 300, units="m").s2d.to_frame()
        assert_allclose(table[expected.columns], expected, rtol=1e-6)
    assert len(s2d.open_covariates("out/sda.tif")) == 33


def test_soh_matches_library(input_files, landscape):
    rasters, samples = landscape
    run_command(
        "soh samples.csv v/*.tif --response carbon -b 0.3,1 --category wet moisture --out out"
    )
    expected = rasters.s2d.soh(samples, "carbon", [0.3, 1]).overall
    assert_allclose(pd.read_csv("out/overall.csv")["pd"], expected["pd"])


def test_soh_passes_settings_and_exports(input_files, landscape):
    rasters, samples = landscape
    run_command(
        "soh samples.csv v/*.tif --response carbon -b 0.5 --threshold 1.7 --shuffles 2 "
        "--export tex,pdf --out out"
    )
    expected = rasters.s2d.soh(samples, "carbon", 0.5, threshold=1.7, n_shuffles=2).overall
    assert_allclose(pd.read_csv("out/overall.csv")["pd_null"], expected["pd_null"])
    assert {"overall.tex", "overall_figure.pdf"} < set(os.listdir("out"))
    assert not Path("out/patterns.pdf").exists()  # It shows the sample locations.


def test_evaluate_matches_library(input_files, model):
    validation = model.cross_validate()
    validation.predictions.to_file("held_out.gpkg")
    run_command("evaluate held_out.gpkg --models model,baseline --fold fold --out out")
    assert_allclose(pd.read_csv("out/sie.csv")["sie"], validation.evaluate()["sie"][:2])


def test_evaluate_passes_settings(input_files, model):
    predictions = model.cross_validate().predictions
    predictions.to_file("held_out.gpkg")
    run_command(
        "evaluate held_out.gpkg --models model --predictors elevation --k 5 --strata kmeans "
        "--dg-k 9 --bins 4 --scales 3,5 --sensitivity --out out"
    )
    expected = s2d.evaluate(
        predictions,
        observed="observed",
        models="model",
        predictors="elevation",
        k=5,
        strata="kmeans",
        dg_k=9,
        bins=4,
        scales=[3, 5],
    ).table
    for stem, column in (("dsi", "theta_max"), ("dg", "dg_mean"), ("sie", "sie")):
        assert_allclose(pd.read_csv(f"out/{stem}.csv")[column], expected[column])
    assert len(pd.read_csv("out/dg_points.csv")) == 300


def test_installed_demo_recovers_simulated_effect(tmp_path):
    command = [EXECUTABLE, "demo", "--out", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "vegetation_b0.8t0.9" in result.stdout
    assert "Neighbourhoods help" in result.stdout
    assert result.stderr == ""
    expected_names = {"prediction.png", "prediction.tif", "districts.gpkg", "report.html"}
    assert expected_names < set(os.listdir(tmp_path))


def test_help_imports_no_slow_library():
    script = (
        "import sys; from xspatial2d.cli import main; main(['map', '-h'], standalone_mode=False);"
        "print({'numba', 'sklearn', 'matplotlib', 'distributed', 'geopandas'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "xspatial2d map samples.csv" in output
    assert output.endswith("set()\n")
