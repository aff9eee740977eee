"""Dask graphs, the memory budget, cancellation and parallel execution."""
