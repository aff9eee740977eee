"""Numba kernels over NumPy arrays: no xarray, Dask or CRS. See `compile` for the conventions."""
