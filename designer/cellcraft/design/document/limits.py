"""The limits on a design's size, checked before anything is expanded."""

from collections.abc import Mapping

from cellcraft.design.document.structure import ROOT, Block
from cellcraft_kernel.errors import InvalidValueError, LimitError
from cellcraft_kernel.graph import MAX_NODES

MAX_DEPTH = 64


def check_count(count: int) -> None:
    if count > MAX_NODES:
        raise LimitError(f"A design holds at most {MAX_NODES:,} nodes, and this has {count:,}.")


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(f"Blocks and containers nest at most {MAX_DEPTH} levels deep.")


def check_limits(blocks: Mapping[str, Block]) -> None:
    measured: dict[str, tuple[int, int]] = {}

    def measure(block: Block, enclosing: tuple[str, ...]) -> tuple[int, int]:
        if block.id in enclosing:
            raise InvalidValueError(f"The block {block.name} cannot contain itself.")
        check_depth(len(enclosing))
        if block.id not in measured:
            count, deepest = len(block.nodes), 0
            for node in block.composites.values():
                inner = (
                    measure(blocks[node.block], (*enclosing, block.id)) if node.block else (0, 0)
                )
                depth, parent = inner[1] + 1, node.parent
                while parent is not None:
                    depth, parent = depth + 1, block.nodes[parent].parent
                    check_depth(depth)
                count, deepest = count + inner[0], max(deepest, depth)
            check_count(count)
            check_depth(deepest)
            measured[block.id] = count, deepest
        return measured[block.id]

    for block in (blocks[ROOT], *blocks.values()):
        measure(block, ())
