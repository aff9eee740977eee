"""Grids, distances and footprints, as small values with no xarray in them."""
