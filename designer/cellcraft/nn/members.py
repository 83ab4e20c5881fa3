"""What a Cell holds, for the packages that build and trace trees of Cells.

Every plain attribute name of a Cell is free for a user's member, so these are functions and not
methods. Unlike `Cell.cells_and_names` and its like, they never change what anything is called.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from cellcraft.nn.cell import Cell
from cellcraft.ops.parameter import Parameter


def children(cell: Cell) -> Mapping[str, Cell]:
    """Every child by name, with a shared Cell under each of its names."""
    return cell._cells


def own_parameters(cell: Cell) -> Mapping[str, Parameter]:
    return cell._params


def walk(cell: Cell) -> Iterator[tuple[str, Cell]]:
    """This Cell and all below it, each once, with its path."""
    return cell._walk()


def named_parameters(cell: Cell) -> Iterator[tuple[str, Parameter]]:
    """Each Parameter of the tree once, with its path."""
    return cell._named_parameters()


def attach(cell: Cell, name: str, member: Cell | Parameter) -> None:
    """Put a member in the tree under any name, and leave the attribute of that name as it is."""
    cell._adopt(member)
    cell._register(name, None, member)


def constructor_arguments(cell: Cell) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return cell._init_arguments


def call_unobserved(cell: Cell, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a Cell without telling the observer of this call, as the observer itself must."""
    return cell._run(args, kwargs)


def printed(cell: Cell) -> str:
    """The printed tree of a Cell, as a part of its holder's."""
    return cell._tree()


def has_hooks(cell: Cell) -> bool:
    return bool(cell._hooks)


def float_dtype(cell: Cell) -> Any:
    """The dtype that a Cell gives to arrays of floats, or None if it keeps theirs."""
    return cell._float_dtype()
