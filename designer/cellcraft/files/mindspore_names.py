"""The names in a MindSpore checkpoint that are not its parameters' paths.

MindSpore names a Parameter when it is assigned, so two habits give other names. One that is held
in several places has the path of its last. And those of a container that was filled after it was
assigned lack the container's own name: `0.weight` for `blocks.0.weight`.
"""

import re
from collections.abc import Collection, Iterator, Mapping

from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.ops.parameter import Parameter


def _every_path(cell: Cell, prefix: str = "") -> Iterator[tuple[str, Parameter]]:
    for key, parameter in members.own_parameters(cell).items():
        yield prefix + key, parameter
        # A design calls the members of a ParameterTuple `name_0`, where a Cell has `name.0`.
        if (dotted := re.sub(r"_(\d+)$", r".\1", key)) != key:
            yield prefix + dotted, parameter
    for key, child in members.children(cell).items():
        yield from _every_path(child, f"{prefix}{key}.")


def _filled_late(container: Cell) -> Iterator[tuple[str, Parameter]]:
    """The names that MindSpore gives in a container that was empty when it was assigned.

    It looks for the later members' prefix in the first parameter's name, and takes what stands
    before the last part that equals the first member's key.
    """
    first = next(_every_path(container), ("", None))[0].split(".")
    prefix = "".join(f"{part}." for part in first[: len(first) - 1 - first[::-1].index(first[0])])
    for key, child in members.children(container).items():
        if key.isdigit():
            yield from _every_path(child, f"{key}." if key == first[0] else f"{prefix}{key}.")


def other_names(
    net: Cell, missing: Mapping[str, Parameter], unused: Collection[str]
) -> dict[str, str]:
    """For parameters that a checkpoint seems to lack, the unused names that it has them under."""
    names = {id(parameter): name for name, parameter in missing.items()}
    found = {
        names[id(p)]: path for path, p in _every_path(net) if id(p) in names and path in unused
    }
    for child in members.children(net).values():
        candidates = [(names[id(p)], path) for path, p in _filled_late(child) if id(p) in names]
        present = {name: path for name, path in candidates if path in unused}
        if all(name in present or name in found for name, _ in candidates):
            found = present | found
    return found
