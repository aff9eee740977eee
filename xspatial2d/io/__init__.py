"""Reading covariates and samples, and writing GeoTIFF, Zarr and CSV."""
