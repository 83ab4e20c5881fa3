"""How the time of `Design.draw` grows, for chains, nested blocks, branches and long skips.

    python -m benchmarks.drawing

It counts processor time, Graphviz's process included.
"""

from collections.abc import Callable
from typing import Any

import psutil

import cellcraft as cc
from cellcraft import nn, ops


class Residual(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.inner = nn.SequentialCell([nn.Dense(4, 4), nn.Tanh(), nn.Dense(4, 4)])

    def construct(self, x: Any) -> Any:
        return x + self.inner(x)


class Branches(nn.Cell):
    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.layers = nn.CellList([nn.Dense(4, 4) for _ in range(nodes)])

    def construct(self, x: Any) -> Any:
        return ops.concat([layer(x) for layer in self.layers], 1)


class Skips(nn.Cell):
    """Each layer on the way down is added on the way up, as in a U-Net."""

    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.layers = nn.CellList([nn.Dense(4, 4) for _ in range(nodes // 2)])

    def construct(self, x: Any) -> Any:
        kept = [x := layer(x) for layer in self.layers]
        for earlier in reversed(kept):
            x = x + earlier
        return x


NETWORKS: dict[str, Callable[[int], nn.Cell]] = {
    "chain": lambda nodes: nn.SequentialCell([nn.Dense(4, 4) for _ in range(nodes)]),
    "nested blocks": lambda nodes: nn.SequentialCell([Residual() for _ in range(nodes // 4)]),
    "branches": Branches,
    "long skips": Skips,
}


def design_of(shape: str, nodes: int) -> cc.Design:
    return cc.Design.from_cell(NETWORKS[shape](nodes), cc.TensorDesc(("N", 4)))


def _seconds() -> float:
    """Of this process, and of its children, whether running or ended."""
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (own, *own.children()))


def main() -> None:
    for shape in NETWORKS:
        for nodes in (500, 2000, 8000):
            design = design_of(shape, nodes)
            design.require_runnable()
            design_of("chain", 1).picture()  # This starts Graphviz's process.
            start = _seconds()
            design.picture()
            print(f"{shape:14}{nodes:6,} nodes {_seconds() - start:6.2f} s")


if __name__ == "__main__":
    main()
