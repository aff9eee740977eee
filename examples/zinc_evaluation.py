"""DSI, DG and SIE of a forest and a linear model, from one cross-validation on zinc."""

import os
from pathlib import Path

from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

import xspatial2d as s2d

data_directory = Path(os.environ.get("XSPATIAL2D_DATA", "../shared/data")) / "zinc"
ds = s2d.open_covariates(data_directory / "grid.csv.gz").drop_vars("Mine")
model = ds.s2d.fit(
    s2d.read_samples(data_directory / "samples.csv"), "Zn", "sda", b=[1, 5, 9], transform="log"
)

forest = RandomForestRegressor(100, max_features=1 / 3, min_samples_split=6)
cv = model.cross_validate(estimators={"forest": forest, "linear": LinearRegression()})
evaluation = s2d.evaluate(cv.predictions)
print(evaluation.table[["r2", "theta_probable", "dg_median", "sie"]].round(3))
s2d.plot.accuracy_theta(evaluation)
print("Wrote", s2d.report(evaluation, "output/zinc_evaluation.html", overwrite=True))
