"""A complete workflow: maps inside a boundary, totals by district, and a report for a client.

The first half writes the input files, which are synthetic: terrain at 100 m, rainfall at 0.01° in
longitude and latitude, land cover at 50 m, samples, a boundary and districts.
"""

from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

import xspatial2d as s2d

output_directory = Path("output/client")
landscape, samples = s2d.datasets.landscape()

elevation = landscape["elevation"]
slope_east = elevation.differentiate("x")
slope_north = elevation.differentiate("y")
aspect = np.degrees(np.arctan2(-slope_east, -slope_north)) % 360
rainfall = 20 * landscape["moisture"].rio.reproject(4326, resolution=0.01, nodata=np.nan)
fine_grid = landscape["vegetation"].rio.reproject(landscape.rio.crs, resolution=50)
smooth_noise = gaussian_filter(np.random.default_rng(0).normal(size=fine_grid.shape), 12)
classes = np.array([10, 30, 40], "uint8")[np.digitize(smooth_noise, [-0.01, 0.015])]
cover = xr.DataArray(classes, coords=fine_grid.coords, dims=fine_grid.dims, name="cover")
layers = {
    "elevation": elevation,
    "vegetation": landscape["vegetation"],
    "aspect": aspect,
    "rainfall": rainfall,
    "cover": cover,
}
for name, layer in layers.items():
    layer.rename(name).s2d.to_geotiff(output_directory / "layers" / f"{name}.tif", overwrite=True)

cover = cover.s2d.declare(categorical="cover")
woodland_share = cover.s2d.class_shares(samples, b=0.5, classes=[10])
northness = np.cos(np.radians(aspect.s2d.fda(samples)))
samples["carbon"] += 3 * woodland_share.values.ravel() - 0.8 * northness.values.ravel()
samples.drop(columns=["x", "y"]).to_crs(4326).to_file(output_directory / "samples.gpkg")
districts = s2d.datasets.districts(landscape).to_crs(4326)
districts.to_file(output_directory / "districts.geojson")
districts.dissolve().to_file(output_directory / "boundary.geojson")

# The workflow starts here, from the files alone.
ds = s2d.open_covariates(
    output_directory / "layers/*.tif", like="elevation", categorical="cover", circular="aspect"
)
area = output_directory / "boundary.geojson"
districts = output_directory / "districts.geojson"
model = ds.s2d.fit(s2d.read_samples(output_directory / "samples.gpkg"), "carbon")
model.save(output_directory / "carbon.s2d", overwrite=True)
print(model)
print(model.cross_validate(rasters=ds, area=area))

maps = model.applicability(ds, area=area).assign(
    prediction=model.predict(ds, area=area),
    interval=model.predict(ds, quantiles=[0.05, 0.95], area=area),
)
print("Wrote", maps.s2d.to_geotiff(output_directory / "carbon.tif", overwrite=True))

stocks = model.by_district(ds, districts)
s2d.plot.districts(stocks, stocks["name"], "Carbon (t/ha)")
stocks.to_file(output_directory / "stocks.gpkg")
print(stocks[["name", "area_ha", "total", "total_lower", "total_upper"]].round())

report_path = s2d.report(
    model,
    output_directory / "carbon.html",
    rasters=ds,
    area=area,
    districts=districts,
    title="Soil carbon stocks",
    unit="t/ha",
    overwrite=True,
)
print("Wrote", report_path)
