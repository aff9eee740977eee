"""The example data. The publications' data is fetched from a server on loopback."""

import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import xspatial2d as s2d
from tests.helpers import serve_directory


@pytest.mark.parametrize(("name", "response"), [("chromium", "Cr_ppm"), ("zinc", "Zn")])
def test_data_is_fetched_once_and_credited(tmp_path, data, name, response):
    fetch_dataset = getattr(s2d.datasets, name)
    with serve_directory(data / name / "source") as (url, served_responses):
        fetch_dataset(tmp_path, url)
        rasters, samples = fetch_dataset(tmp_path, url)
        assert len(served_responses) == 2
    expected = s2d.from_table(pd.read_csv(data / name / "grid.csv.gz"))
    xr.testing.assert_allclose(rasters.reset_coords(drop=True), expected.reset_coords(drop=True))
    assert_allclose(samples[response], pd.read_csv(data / name / "samples.csv")[response])
    assert "Yongze Song" in rasters.attrs["credit"]
    assert samples.crs == 4326


def test_checksum_mismatch_raises_and_caches_nothing(tmp_path):
    (tmp_path / "grid.rda").write_text("wrong content")
    with serve_directory(tmp_path) as (url, _), pytest.raises(ValueError, match="SHA256"):
        s2d.datasets.zinc(tmp_path / "cache", url)
    assert not list((tmp_path / "cache").iterdir())


def test_landscape_is_determined_by_seed():
    def generate_samples(seed):
        _, samples = s2d.datasets.landscape((40, 50), 30, seed)
        return samples

    assert generate_samples(1).equals(generate_samples(1))
    assert not generate_samples(1).equals(generate_samples(2))
