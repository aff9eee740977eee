"""A model's features: their definitions, and their extraction from rasters and sample tables."""
