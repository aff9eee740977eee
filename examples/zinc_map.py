"""An SDA map of zinc from eight real covariates, and its spatially cross-validated accuracy."""

import os
from pathlib import Path

import xspatial2d as s2d

data_directory = Path(os.environ.get("XSPATIAL2D_DATA", "../shared/data")) / "zinc"
ds = s2d.open_covariates(data_directory / "grid.csv.gz").drop_vars("Mine")
points = s2d.read_samples(data_directory / "samples.csv")

model = ds.s2d.fit(points, "Zn", "sda", b=[1, 3, 5, 7, 9], transform="log")
print(model.selected[["b", "tau", "r"]].round(2))
print(model.cross_validate())

predicted = model.predict(ds)
print("Wrote", predicted.s2d.to_geotiff("output/zinc.tif", overwrite=True))
s2d.plot.prediction(predicted, model.baseline.predict(ds)).savefig("output/zinc.png")
