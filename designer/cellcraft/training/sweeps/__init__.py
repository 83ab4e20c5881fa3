"""Trying many variants of a design, on Dask workers, as Optuna suggests."""

from cellcraft.training.sweeps.search import Sweep, sweep

__all__ = ["Sweep", "sweep"]
