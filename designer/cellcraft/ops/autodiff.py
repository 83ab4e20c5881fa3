"""Gradients of Python functions. The function runs as it is, and its operators go on a tape."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from cellcraft.catalogue import Attribute, observer
from cellcraft.catalogue.kinds import Flag, Integer, one_or, optional
from cellcraft.ops.operands import like
from cellcraft.ops.parameter import Parameter, ParameterTuple
from cellcraft.ops.tensor import Tensor, as_tensor
from cellcraft_kernel.compiler.gradients import gradients
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, ShapeError, TraceError
from cellcraft_kernel.graph import Builder, Value, current_builder
from cellcraft_kernel.operators.broadcasting import full_like
from cellcraft_kernel.operators.shape import Identity

Positions = int | Sequence[int] | None
Weights = Parameter | Iterable[Parameter] | None

_POSITIONS = Attribute(optional(one_or(None, Integer(0))), "", name="grad_position")


def tensors_in(nest: Any) -> Iterator[Tensor]:
    """The tensors in any tuples, lists and dicts, in order."""
    if isinstance(nest, Tensor):
        yield nest
    elif isinstance(nest, tuple | list | Mapping):
        for item in nest.values() if isinstance(nest, Mapping) else nest:
            yield from tensors_in(item)


def _map(change: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, tuple | list):
        return tuple(_map(change, item) for item in nest)
    return change(nest)


def _watch(argument: Any) -> Tensor:
    """A Value of its own, so that one tensor that is passed twice gets two gradients."""
    if not isinstance(argument, Tensor | np.ndarray | np.floating | float):
        raise InvalidTypeError(f"A gradient is taken for a tensor, not for {argument!r:.80}.")
    return Tensor.wrap(Identity()(as_tensor(argument).value))


def _seeds(result: Any, upstream: Any) -> dict[Value, Value]:
    outputs = [tensor.value for tensor in tensors_in(result)]
    if not outputs:
        raise InvalidTypeError(
            f"A function must return a Tensor to have a gradient, not {result!r:.80}."
        )
    if upstream is None:
        shares = [full_like(output, 1) for output in outputs]
    else:
        given = list(tensors_in(_map(as_tensor, upstream)))
        if [each.shape for each in given] != [output.shape for output in outputs]:
            raise ShapeError("The last argument must have the shape of the function's result.")
        shares = [like(each, output) for each, output in zip(given, outputs, strict=True)]
    seeds: dict[Value, Value] = {}
    for output, share in zip(outputs, shares, strict=True):
        if output.dtype.kind == "f":
            seeds[output] = seeds[output] + share if output in seeds else share
    return seeds


def value_and_grad(
    fn: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
    *,
    sens_param: bool = False,
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `fn`'s result and its gradients.

    The gradients are those of the sum of all outputs, or with `has_aux` of the first alone. They
    are for the arguments at `grad_position`, for `weights`, or a pair of both. With `sens_param`,
    an extra last argument weights the sum. Weights that are frozen get zeros.
    """
    positions = _POSITIONS.parse(grad_position, "grad")
    positions = (positions,) if isinstance(positions, int) else positions or ()
    has_aux = Attribute(Flag(), "", name="has_aux").parse(has_aux, "grad")
    if not callable(fn):
        raise InvalidTypeError(f"grad takes a function or a Cell, not {fn!r:.80}.")
    if not positions and weights is None:
        raise InvalidValueError("grad needs a grad_position, weights, or both.")
    alone = isinstance(weights, Tensor) or not isinstance(weights, Iterable | None)
    listed: Any = (weights,) if alone else weights
    parameters = ParameterTuple(listed or ())

    def differentiate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if observer.get() is not None:
            raise TraceError("A gradient cannot be part of a design.")
        arguments = list(args)
        upstream = arguments.pop() if sens_param and arguments else None
        if positions and max(positions) >= len(arguments):
            raise InvalidValueError(
                f"grad_position is {grad_position}, but there are {len(arguments)} arguments."
            )
        # Inside another gradient, both passes go on that one's tape.
        outer = current_builder()
        builder = outer or Builder(execute=True)
        start = len(builder.graph.nodes)
        with nullcontext() if outer else builder:
            for position in set(positions):
                arguments[position] = _map(_watch, arguments[position])
            watched = tuple(_map(lambda tensor: tensor.value, arguments[p]) for p in positions)
            sources = [tensor.value for p in positions for tensor in tensors_in(arguments[p])]
            result = fn(*arguments, **kwargs)
        if has_aux and not (isinstance(result, tuple | list) and len(result) > 1):
            raise InvalidValueError("With has_aux, the function must return two or more results.")

        sources += [parameter.value for parameter in parameters if parameter.requires_grad]
        sources = [source for source in sources if source.dtype.kind == "f"]
        tape = builder.graph.nodes[start:]
        seeds = _seeds(result[0] if has_aux else result, upstream)
        found = dict(zip(sources, gradients(tape, seeds, sources), strict=True))

        def gradient_of(source: Value) -> Tensor:
            return Tensor.wrap(found.get(source) or full_like(source, 0))

        of_inputs = _map(gradient_of, watched[0] if len(watched) == 1 else watched)
        of_weights = tuple(gradient_of(parameter.value) for parameter in parameters)
        if weights is None:
            return result, of_inputs
        chosen = of_weights[0] if alone else of_weights
        return result, (of_inputs, chosen) if positions else chosen

    return differentiate


def grad(
    fn: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
    *,
    sens_param: bool = False,
) -> Callable[..., Any]:
    """Like `value_and_grad`, without the result; with `has_aux`, the other results come second.

    >>> print(grad(lambda x: x * x)(Tensor(3.0)))
    6.0
    """
    both = value_and_grad(fn, grad_position, weights, has_aux, sens_param=sens_param)

    def differentiate(*args: Any, **kwargs: Any) -> Any:
        result, found = both(*args, **kwargs)
        return (found, tuple(result[1:])) if has_aux else found

    return differentiate


class GradOperation:
    """MindSpore's older spelling of `grad`: `GradOperation(get_all=True)(net)(x, y)`."""

    def __init__(
        self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False
    ) -> None:
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param

    def __call__(self, fn: Callable[..., Any], weights: Weights = None) -> Callable[..., Any]:
        if self.get_by_list == (weights is None):
            raise InvalidValueError("GradOperation takes weights exactly when get_by_list is True.")

        def differentiate(*args: Any) -> Any:
            count = len(args) - self.sens_param
            positions = tuple(range(count)) if self.get_all else None if self.get_by_list else 0
            found = grad(fn, positions, weights, sens_param=self.sens_param)(*args)
            if self.get_all and count == 1:
                return ((found[0],), found[1]) if self.get_by_list else (found,)
            return found

        return differentiate
