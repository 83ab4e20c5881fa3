"""Trying many variants of a design, on Dask workers, as Optuna suggests."""

from cellcraft.sweeps.search import Sweep, sweep

__all__ = ["Sweep", "sweep"]
