"""SOH on districts, where each sample is a polygon. The data is synthetic.

Yield is simulated from the positive outliers of vegetation within 1 km, averaged over each
district. That pattern has the highest PD on held-out blocks.
"""

import geopandas as gpd
import numpy as np
import shapely

import xspatial2d as s2d

ds, towns = s2d.datasets.landscape(samples=300)
region = shapely.box(*ds.rio.bounds())
districts = gpd.GeoDataFrame(geometry=towns.voronoi_polygons(extend_to=region).intersection(region))

outliers = ds["vegetation"].s2d.sdo(districts, b=1, support="area").sel(sign="positive")
noise = np.random.default_rng(0).normal(0, 0.1, len(districts))
districts["yield"] = 3 + 0.3 * (outliers / outliers.std()).values.ravel() + noise

soh = ds.s2d.soh(districts, "yield", b=[0.5, 1, 2], support="area")
print(soh.individual.sort_values("pd_heldout", ascending=False).round(3).to_string(index=False))
print(soh.verdict)
