"""Applying a fitted pipeline to rasters: maps, values at points, and figures by district."""
