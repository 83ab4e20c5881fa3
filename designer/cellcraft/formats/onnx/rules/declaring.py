"""How a rule is declared.

A rule is a function on kernel Values. Its positional parameters are the operator's inputs, and its
keyword-only ones the attributes, both as in the newest opset (see `opsets`). `outputs`, where a
rule has it, is the number of outputs that the node asks for. A rule that meets a variant which it
does not cover raises UnsupportedError.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    function: Callable[..., Any]
    static: tuple[str, ...]
    """The inputs whose values it reads, such as Reshape's shape."""
    statistics: tuple[str, ...]
    """The inputs that do not train, although they are floats."""
    widens: bool
    """Whether float16 inputs are computed in float32, and the outputs narrowed again."""
    like: str
    """The operator whose attributes it has, if not its own."""
    also: Mapping[str, Any]
    """Further attributes, with their defaults."""


RULES: dict[str, Rule] = {}


def rule(
    name: str,
    static: str = "",
    statistics: str = "",
    widens: bool = True,
    like: str = "",
    also: Mapping[str, Any] | None = None,
) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        RULES[name] = Rule(
            function,
            tuple(static.split()),
            tuple(statistics.split()),
            widens,
            like or name,
            also or {},
        )
        return function

    return declare
