"""How a function on Tensors is declared: once, for calls, for tracing and for the palette."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, replace
from typing import Any, ParamSpec, TypeVar

from cellcraft.catalogue import Attribute, NodeType, Port, observer, register, suggestion
from cellcraft_kernel.errors import CellcraftError, InvalidTypeError, TraceError
from cellcraft_kernel.graph import Origin, current_builder, is_executing, located

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def function(
    name: str,
    family: str,
    /,
    *,
    operator: str | None = None,
    outputs: tuple[str, ...] = ("y",),
    **declared: Attribute,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Register a function as the node type `name`.

    The parameters named in `declared` are attributes, with the signature's defaults; the rest are
    ports, of which one called `tensors` takes several. The docstring's first line is the help.
    """

    def declare(body: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        parameters = inspect.signature(body).parameters
        owner = body.__name__
        positional = [key for key, p in parameters.items() if p.kind is not p.KEYWORD_ONLY]
        defaults = {key: p.default for key, p in parameters.items() if p.default is not p.empty}
        attributes = {
            key: replace(declared[key], name=key, default=defaults.get(key, MISSING))
            for key in parameters
            if key in declared
        }
        run: Callable[..., Result] = body

        def proceed(arguments: Mapping[str, Any]) -> Result:
            if current_builder() is not None:
                with located(owner, name):
                    return run(**arguments)
            try:
                return run(**arguments)
            except CellcraftError as error:
                error.origin = Origin("", node_type.python_name)
                raise

        def unobserved(arguments: Mapping[str, Any]) -> Result:
            token = observer.set(None)
            try:
                return proceed(arguments)
            finally:
                observer.reset(token)

        @functools.wraps(body)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            given = bind(owner, positional, parameters, defaults, args, kwargs)
            for key, attribute in attributes.items():
                if key in given:
                    given[key] = attribute.parse(given[key], owner)
            arguments = defaults | given
            if (watching := observer.get()) is None:
                return proceed(arguments)
            arguments = {key: arguments[key] for key in parameters}
            result: Result = watching.call_function(
                node_type, arguments, lambda: unobserved(arguments)
            )
            return result

        node_type = NodeType(
            name=name,
            family=family,
            help=(inspect.getdoc(body) or "").partition("\n")[0],
            python_name=f"ops.{owner}",
            target=call,
            is_layer=False,
            ports=tuple(
                Port(key, optional=key in defaults, many=key == "tensors")
                for key in parameters
                if key not in declared
            ),
            attributes=attributes,
            outputs=outputs,
            operator=operator,
        )
        register(node_type)
        return call

    return declare


def bind(
    owner: str,
    positional: list[str],
    known: Collection[str],
    optional: Collection[str],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
) -> dict[str, Any]:
    """The arguments of a call by name, or an error that says what `owner` takes."""
    if len(args) > len(positional):
        raise InvalidTypeError(
            f"{owner} takes up to {len(positional)} arguments by position "
            f"({', '.join(positional)}), but got {len(args)}."
        )
    given = dict(zip(positional, args, strict=False))
    for key, value in kwargs.items():
        if key not in known:
            hint = suggestion(key, known) or f" It takes: {', '.join(known) or 'nothing'}."
            raise InvalidTypeError(f"{owner} has no argument {key!r}.{hint}")
        if key in given:
            raise InvalidTypeError(f"{owner} got {key} twice, by position and by name.")
        given[key] = value
    if len(given) < len(known) and (
        missing := [key for key in known if key not in given and key not in optional]
    ):
        raise InvalidTypeError(f"{owner} needs {' and '.join(missing)}.")
    return given


def require_eager(what: str) -> None:
    """Refuse to put into a graph or a design what can only be done with values at hand."""
    if not is_executing() or observer.get() is not None:
        raise TraceError(f"{what} works only in eager calls, and cannot be part of a graph.")
