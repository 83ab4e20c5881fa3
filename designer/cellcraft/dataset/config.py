"""`mindspore.dataset.config`. Rows are made in the calling thread, so only the seed matters."""

from typing import TYPE_CHECKING

from cellcraft.catalogue.absent import module_getattr
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.graph import next_key

__all__ = [
    "get_num_parallel_workers", "get_prefetch_size", "get_seed", "set_enable_shared_mem",
    "set_num_parallel_workers", "set_numa_enable", "set_prefetch_size", "set_seed",
]  # fmt: skip

_chosen = {"num_parallel_workers": 8, "prefetch_size": 16}


def set_seed(seed: int) -> None:
    """Make the passes over pipelines repeatable, whatever else draws random numbers."""
    _chosen.update(seed=check_count("seed", seed, 0), passes=0)


def get_seed() -> int:
    return _chosen.get("seed", 5489)


def pass_key() -> tuple[int, int]:
    """What decides the order and the transforms of the next pass."""
    if "seed" not in _chosen:
        return next_key()
    _chosen["passes"] += 1
    return _chosen["seed"], _chosen["passes"]


def set_num_parallel_workers(num: int) -> None:
    _chosen["num_parallel_workers"] = check_count("num", num)


def get_num_parallel_workers() -> int:
    return _chosen["num_parallel_workers"]


def set_prefetch_size(size: int) -> None:
    _chosen["prefetch_size"] = check_count("size", size)


def get_prefetch_size() -> int:
    return _chosen["prefetch_size"]


def set_enable_shared_mem(enable: bool) -> None:
    """There are no worker processes to share memory with."""


def set_numa_enable(numa_enable: bool) -> None:
    """There are no worker processes to pin."""


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)
