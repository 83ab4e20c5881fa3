"""The readers by name, which start as code export's table of spellings read backward."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from cellcraft.catalogue import NodeType, find
from cellcraft.codegen.torch_functions import FUNCTIONS
from cellcraft.codegen.torch_spelling import Like
from cellcraft.design.tracing.programs.program import is_constant
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import UnsupportedError

Reader = TypeVar("Reader", bound=Callable[..., Any])


def _reverse(node_type: NodeType, spelling: Like, /, *args: Any, **kwargs: Any) -> Any:
    """Arguments fill our ports and attributes in the order in which code export writes them."""
    keywords = {key: ours for key, (ours, _) in spelling.by_keyword.items()}
    slots = [*(port.name for port in node_type.ports), *spelling.by_position, *keywords.values()]
    given = dict(zip(slots, args, strict=False))
    left_over = list(args[len(slots) :])
    for key, value in kwargs.items():
        free = [slot for slot in slots if slot not in given and slot not in keywords.values()]
        if key in keywords or key in free:
            given[keywords.get(key, key)] = value
        elif free and key != "dtype":
            given[free[0]] = value
        elif key != "dtype":  # Results are cast to PyTorch's dtype in any case.
            left_over.append(value)
    refuse_if(any(left_over), "an argument that Cellcraft's own lacks")
    return node_type.target(**{**dict(spelling.by_keyword.values()), **given})


READERS: dict[str, Callable[..., Any]] = {
    spelling.name.rpartition(".")[2]: partial(_reverse, find(name), spelling)
    for name, spelling in FUNCTIONS.items()
    if isinstance(spelling, Like) and "." in spelling.name
}


def reads(names: str) -> Callable[[Reader], Reader]:
    """Enter a reader under each of these names."""

    def enter(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(names.split(), reader))
        return reader

    return enter


def refuse_if(condition: object, what: str) -> None:
    if condition:
        raise UnsupportedError(f"It has {what}.")


def number(operand: Any) -> Any:
    """A constant without axes as the Python number that it is, and anything else as it is."""
    is_number = isinstance(operand, Tensor) and is_constant(operand) and not operand.shape
    return operand.value.array.item() if is_number else operand


def sizes(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """From `view(2, 3)` or `view((2, 3))`, the sizes."""
    packed = len(given) == 1 and isinstance(given[0], tuple | list)
    return tuple(map(number, given[0] if packed else given))
