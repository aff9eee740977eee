"""Estimators and predictors on plain arrays. Nothing here knows of rasters or files."""
