"""Sweeps and data-parallel training, on Dask. They need the `cluster` extra."""
