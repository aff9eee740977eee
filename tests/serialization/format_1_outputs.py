"""The outputs that `tests/saved/1/outputs.npz` records, as the release that wrote format 1 gave."""

import geopandas as gpd
import shapely

SCENARIO = {"depth": 10}
_CELL_STRIDE = 3


def compute_recorded_outputs(model, rasters):
    """Return each output of `model` by name. Maps are decimated to keep the file small."""
    maps = {
        "prediction": model.predict(rasters, at=SCENARIO),
        "dissimilarity": model.applicability(rasters, at=SCENARIO)["dissimilarity"],
    }
    if model.response.classes:
        maps["probability"] = model.predict(rasters, at=SCENARIO, statistic="probability")
    else:
        maps["quantiles"] = model.predict(rasters, at=SCENARIO, quantiles=[0.05, 0.95])
        maps["mean"] = model.predict(rasters, at=SCENARIO, statistic="mean")
    outputs = {
        name: array.values[..., ::_CELL_STRIDE, ::_CELL_STRIDE] for name, array in maps.items()
    }
    # The whole raster, so that the rule for partly covered cells plays no part.
    extent = gpd.GeoSeries([shapely.box(*rasters.rio.bounds())], crs=rasters.rio.crs)
    districts = model.by_district(rasters, extent, at=SCENARIO)
    outputs["districts"] = districts.filter(regex="^(mean|lower|upper)$|_ha$").to_numpy(float)
    return outputs
