"""Reproduce Table 3 of Liu, Song and Yi (2026): the DSI of a linear model of plant richness."""

import os
from pathlib import Path

import xspatial2d as s2d

data_directory = Path(os.environ.get("XSPATIAL2D_DATA", "../shared/data")) / "richness"
points = s2d.read_samples(data_directory / "test_points.csv").to_crs(3577)
predictors = points.columns.drop(["lon", "lat", "y", "residual", "geometry"])
points["linear"] = points["y"] - points["residual"]

result = s2d.dsi(points, "y", ["linear"], predictors).sel(model="linear")
published = {
    "moran_response": 0.409,
    "moran_residual": 0.189,
    "q_response": 0.513,
    "q_residual": 0.203,
    "eta_autocorrelation": 0.538,
    "eta_heterogeneity": 0.604,
    "theta_max": 0.817,
}
for name, value in published.items():
    print(f"{name:20} {result[name].item():.3f} (published {value})")
