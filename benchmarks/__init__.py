"""Timings compared with the fastest peers. `make bench` runs all of them."""
