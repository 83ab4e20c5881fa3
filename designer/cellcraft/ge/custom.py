"""Operators that users define in Python."""

import inspect
import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, replace
from typing import Any

from cellcraft.catalogue import Attribute, Port
from cellcraft.catalogue.kinds import Choice, Either, Flag, Integer, one_or
from cellcraft.design.operators import registry
from cellcraft.design.operators.registry import (
    KINDS_BY_DEFAULT,
    OPERATOR_TYPES,
    OperatorType,
    Real,
    Text,
)
from cellcraft.ge import descriptors, op
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import TensorDesc, Value
from cellcraft_kernel.operators.custom import CUSTOM, Custom, Definition

_ANY_SETTING = one_or(None, Either(Choice(None), Flag(), Integer(), Real(), Text()))


def register_operator(
    name: str,
    compute: Callable[..., Any] | None = None,
    *,
    inputs: Sequence[str] = ("x",),
    outputs: Sequence[str] = ("y",),
    attributes: Mapping[str, Any] | None = None,
    shape: Callable[..., Any] | None = None,
    gradient: Callable[..., Any] | None = None,
) -> Any:
    """Add `ge.op.<name>`, and return it. Without `compute`, it is a decorator for that function.

    The prototype is `inputs` (the last may be "name?", optional, or "name*", any number),
    `outputs`, and `attributes`, each with its default, or with its type if it must be given.

    `compute` takes an array for each input and returns one for each output. `shape` does the same
    with TensorDescs, and may return bare shapes; without it, outputs are like the first input.
    `gradient` takes the inputs and then a gradient for each output, and returns one, or None, for
    each input. All three get the attributes by keyword. Registering a name again replaces it.
    """
    if compute is None:
        details: dict[str, Any] = {"inputs": inputs, "outputs": outputs, "attributes": attributes}
        return lambda function: register_operator(
            name, function, shape=shape, gradient=gradient, **details
        )
    for role, function in (("compute", compute), ("shape", shape), ("gradient", gradient)):
        if function is not None and not callable(function):
            raise InvalidTypeError(f"{name}'s {role} must be a function, not {function!r:.80}.")
    if not isinstance(attributes, Mapping | None):
        raise InvalidTypeError(
            f"{name}'s attributes are a dict of defaults, not {attributes!r:.80}."
        )
    ports = tuple(Port(t.rstrip("?*"), t.endswith("?"), t.endswith("*")) for t in _texts(inputs))
    results, declared = (
        _texts(outputs),
        {k: _attribute(k, v) for k, v in (attributes or {}).items()},
    )
    _check_prototype(name, ports, results, declared)

    def lower(*values: Value | None, **settings: Any) -> tuple[Value, ...]:
        given = [value for value in values if value is not None]
        if any(value is None for value in values[: len(given)]):
            raise InvalidValueError("has an optional input, but not the one before it.")
        return Custom(name, tuple(settings.items())).all_outputs(*given)

    def infer(*descs: TensorDesc, **settings: Any) -> list[Any]:
        found = shape(*descs, **settings) if shape else descs[:1] * len(results)
        is_list = isinstance(found, tuple | list) and found and all(map(_is_description, found))
        described = [_described(each, descs[0]) for each in (found if is_list else [found])]
        if len(described) != len(results):
            raise InvalidValueError(
                f"has {len(results)} output(s), but shapes for {len(described)}."
            )
        return described

    CUSTOM[name] = Definition(infer, compute, gradient)
    registry.register_operator_type(
        OperatorType(
            name=f"custom.{name}",
            family=registry.NAMESPACES["custom"],
            help=(inspect.getdoc(compute) or "Your own operator.").partition("\n")[0],
            python_name=f"ge.op.{name}",
            target=lower,
            is_layer=False,
            ports=ports,
            attributes=declared,
            outputs=results,
            signature=ports,
            gathers_last=ports[-1].many,
        )
    )
    registry.registered.append(name)
    for listener in list(registry.registration_listeners):
        listener()
    return getattr(op, name)


def _texts(given: Any) -> tuple[str, ...]:
    texts = (given,) if isinstance(given, str) else given
    if (
        not isinstance(texts, tuple | list)
        or not texts
        or not all(isinstance(t, str) for t in texts)
    ):
        raise InvalidTypeError(
            f"Inputs and outputs are lists of one or more names, not {given!r:.80}."
        )
    return tuple(texts)


def _attribute(name: str, given: Any) -> Attribute:
    is_required = isinstance(given, type)
    kind = KINDS_BY_DEFAULT.get(given if is_required else type(given), _ANY_SETTING)
    attribute = Attribute(kind, f"The operator's {name}.", common=True, name=name)
    return replace(
        attribute, default=MISSING if is_required else attribute.parse(given, "The operator")
    )


def _check_prototype(
    name: Any, ports: tuple[Port, ...], outputs: tuple[str, ...], attributes: Mapping[str, Any]
) -> None:
    keywords = [*(port.name for port in ports), *attributes]
    for each in (name, *keywords, *outputs):
        if (
            not isinstance(each, str)
            or not each.isidentifier()
            or keyword.iskeyword(each)
            or each[0] == "_"
        ):
            raise InvalidValueError(f"{each!r:.80} cannot be a name: use one that Python allows.")
    registry.load_namespace("ge")
    if f"ge.{name}" in OPERATOR_TYPES or name in vars(op):
        raise InvalidValueError(f"There is already a {name} in ge.op. Choose another name.")
    if len({*keywords, "name"}) <= len(keywords) or len(set(outputs)) < len(outputs):
        raise InvalidValueError(f'{name} needs distinct names, and none of them can be "name".')
    kinds = [2 if port.many else int(port.optional) for port in ports]
    if kinds != sorted(kinds) or ports[0].optional or (2 in kinds and {1, 2} & {*kinds[:-1]}):
        raise InvalidValueError(f"{name}'s optional inputs, or its one of any number, come last.")


def _is_description(item: Any) -> bool:
    return isinstance(item, TensorDesc | descriptors.TensorDesc | tuple | list)


def _described(item: Any, first: TensorDesc) -> Any:
    if isinstance(item, descriptors.TensorDesc):
        return TensorDesc(item.shape, item.dtype)
    return TensorDesc(item, first.dtype) if isinstance(item, tuple | list) else item
