"""Reproduce Song (2022): chromium in Western Australia, from the authors' published tables."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import xspatial2d as s2d

data_directory = Path(os.environ.get("XSPATIAL2D_DATA", "../shared/data")) / "chromium"
samples = s2d.read_samples(data_directory / "samples.csv")
published = pd.read_csv(data_directory / "published_quantiles.csv.gz")
first_dimension = pd.read_csv(data_directory / "first_dimension.csv")
response = np.log(samples["Cr_ppm"])

# Elevation is the only raster that was published.
elevation = s2d.open_covariates(data_directory / "grid.csv.gz")
computed = elevation.s2d.sda(samples, b=[1, 3, 5, 7, 9]).s2d.to_frame()
difference = np.abs(computed.to_numpy() - published[computed.columns].to_numpy()).max()
count = computed.shape[1]
print(f"{count} Elevation variables differ from the published by {difference:.0e} at most.")


def trim_outliers(rows):
    """Return the `rows` whose response is within 2.5 SD of the mean, as in the paper."""
    values = response[rows]
    return rows[(values - values.mean()).abs() <= 2.5 * values.std()]


def select_features(rows):
    return s2d.CorrelationSelector().fit(published.loc[rows], response[rows]).selected_


print("Selected:", ", ".join(select_features(trim_outliers(samples.index))))

is_training = pd.read_csv(data_directory / "split.csv")["train"] == 1
train = trim_outliers(samples.index[is_training])
test = samples.index[~is_training]
tables = {"SDA": published[select_features(train)], "First dimension": first_dimension}
for name, table in tables.items():
    linear = LinearRegression().fit(table.loc[train], response[train])
    print(f"{name}: R² {linear.score(table.loc[test], response[test]):.4f}")
