"""SOH on zinc: do outliers around a sample explain its zinc?

Together the patterns have a fitted PD of 0.51, well above the 0.22 of shuffled patterns. That shows
only that they vary smoothly, as zinc does. On held-out blocks they explain nothing, alone or with
the covariates, while Mine and NDVI themselves explain a little. So the result supports no claim
that outliers drive zinc here. Nor does it rule out a weak effect: a single tree has low power.
"""

import os
from pathlib import Path

import xspatial2d as s2d

data_directory = Path(os.environ.get("XSPATIAL2D_DATA", "../shared/data")) / "zinc"
ds = s2d.open_covariates(data_directory / "grid.csv.gz")
points = s2d.read_samples(data_directory / "samples.csv")

categories = {"terrain": ["Elevation", "Slope", "Aspect"], "soil": ["SOC", "pH"]}
soh = ds.s2d.soh(points, "Zn", b=range(2, 21, 2), transform="log", categories=categories)
print(soh)
print(soh.individual.sort_values("pd_heldout", ascending=False).round(3).to_string(index=False))
s2d.plot.with_patterns(soh)
print("Wrote", s2d.report(soh, "output/zinc_soh.html", overwrite=True))
