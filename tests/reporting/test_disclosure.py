"""Maps do not reveal the samples' locations unless the samples are requested."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

from tests.helpers import make_points, make_raster, make_smooth_field
from xspatial2d.cli.commands import main
from xspatial2d.reporting.disclosure import remove_sampled_islands
from xspatial2d.reporting.model import ReportOptions, build_model_document


def test_interval_map_has_no_minimum_at_isolated_samples():
    rasters = xr.Dataset({"a": make_smooth_field(1, 3, (80, 80))})
    clustered_cells = np.random.default_rng(0).integers(0, 25, (60, 2))
    isolated_cells = np.array([(60, 15), (45, 50), (68, 66), (12, 62)])
    rows, columns = np.vstack([clustered_cells, isolated_cells]).T
    response = make_smooth_field(2, 8, (80, 80)).values[rows, columns]
    table = make_points(rasters.x.values[columns], rasters.y.values[rows], v=response)
    model = rasters.s2d.fit(table, "v", b=0.3)

    def count_minima(*, with_samples):
        """Count the isolated samples among the four narrowest intervals of their 9 × 9 window."""
        options = ReportOptions(rasters=rasters, samples=with_samples)
        document = build_model_document(model, options, districts=None)
        lower, upper = document.parts["interval"].draw_figure.args[0].values
        width = upper - lower
        windows = [
            width[row - 4 : row + 5, column - 4 : column + 5] for row, column in isolated_cells
        ]
        centre_ranks = np.array([np.count_nonzero(window <= window[4, 4]) for window in windows])
        return np.count_nonzero(centre_ranks <= 4)

    assert count_minima(with_samples=True) == 4
    assert count_minima(with_samples=False) == 0


def test_only_small_islands_with_few_samples_are_removed():
    applicable = np.zeros((40, 40))
    applicable[:, :15] = 1  # a large region, which nodata columns cross
    applicable[:, [10, 13]] = np.nan
    applicable[5:8, 30:33] = 1  # an island without samples
    expected = applicable.copy()
    applicable[20:25, 25:30] = 1  # an island with one sample
    is_sampled = np.zeros((40, 40), bool)
    is_sampled[[22, 3, 3], [27, 3, 11]] = True
    assert_array_equal(remove_sampled_islands(make_raster(applicable), is_sampled), expected)


@pytest.mark.parametrize("samples_flag", ["", "--samples"])
def test_written_dissimilarity_is_floored_without_samples(
    variety_model, rasters, tmp_path, monkeypatch, samples_flag
):
    monkeypatch.chdir(tmp_path)
    rasters["a"].s2d.to_geotiff("a.tif")
    variety_model.save("model.s2d")
    command = "predict model.s2d a.tif --at variety=tame --applicability --interval 90 --out out"
    output = CliRunner().invoke(main, f"{command} {samples_flag}", catch_exceptions=False).output
    expected = variety_model.applicability(rasters, at={"variety": "tame"})
    dissimilarity = expected["dissimilarity"]
    assert dissimilarity.min() < dissimilarity.threshold / 2
    floor = 0 if samples_flag else dissimilarity.threshold
    with rasterio.open("out/applicability.tif") as file:
        assert_allclose(file.read(1), np.maximum(dissimilarity, floor), atol=1e-5)
        assert_array_equal(file.read(2), expected["applicable"])
    safe_line, unsafe_line = output.splitlines()[-2:]
    assert "prediction.tif" in safe_line
    assert "interval.tif" in unsafe_line
    assert "applicability.tif" in (unsafe_line if samples_flag else safe_line)
