import pandas as pd
import pytest


@pytest.fixture
def input_files(tmp_path, landscape, monkeypatch):
    """Change to a directory that has the landscape as v/*.tif and samples.csv."""
    rasters, samples = landscape
    monkeypatch.chdir(tmp_path)
    for name, layer in rasters.items():
        layer.s2d.to_geotiff(f"v/{name}.tif")
    table = pd.DataFrame(samples.drop(columns="geometry"))
    table.to_csv("samples.csv", sep=";", decimal=",", index=False)
