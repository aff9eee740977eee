"""Rasters in their normalised form: a grid, and layers of physical values with NaN for nodata."""
