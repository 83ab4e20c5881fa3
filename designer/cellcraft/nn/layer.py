"""How a built-in layer is declared: typed fields, `setup` for its Parameters, and `construct`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, replace
from typing import Any, ClassVar, dataclass_transform

from cellcraft.catalogue import Attribute, Follows, NodeType, Port, register
from cellcraft.catalogue.kinds import Choice, Integer, Kind
from cellcraft.nn.cell import Cell, changes
from cellcraft.ops.dtypes import FLOATS, DType
from cellcraft.ops.function import bind
from cellcraft.ops.initializers import Initial
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.errors import CellcraftError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Dim, Origin, Shape, Value, current_builder, format_shape, located

COUNT = Integer(1)


def attribute(kind: Kind, help: str, *, default: Any = MISSING, **details: Any) -> Any:
    """Declares a field of a layer. The arguments are those of `Attribute`."""
    return Attribute(kind, help, default, **details)


def initial(parameter: str, *, default: str | float, palette: Any = MISSING) -> Any:
    """Declares the field that chooses a Parameter's starting values."""
    help = f"The starting values of {parameter}."
    return Attribute(Initial(default), help, default, palette, initializes=parameter)


def weights_dtype(*, default: str) -> Any:
    return Attribute(DType(*FLOATS), "The dtype of the parameters.", default)


def channels_first(*, default: str) -> Any:
    return Attribute(Choice(default), "The order of the axes: channels come first.", default)


def size_of_axis(axis: int, noun: str) -> Follows:
    return Follows(lambda shape, attributes: shape[axis], noun)


class primitive:
    """Declares the primitive that MindSpore's layer holds, which subclasses call or replace."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make, self.__doc__ = make, make.__doc__

    def __get__(self, layer: Any, owner: type) -> Any:
        return self if layer is None else self._make(layer)


@dataclass_transform(eq_default=False, field_specifiers=(attribute, initial))
class Layer(Cell):
    """A Cell that is one node of a design. Naming a `family` registers it in the catalogue."""

    node_type: ClassVar[NodeType]
    attributes: ClassVar[Mapping[str, Attribute]] = {}
    adjustable: ClassVar[tuple[str, ...]] = ()
    """The attributes that may change later although the layer has Parameters."""
    attribute_values: dict[str, Any]

    def __init_subclass__(
        cls,
        family: str | None = None,
        outputs: tuple[str, ...] = ("y",),
        tuple_ports: tuple[str, ...] = (),
        **options: Any,
    ) -> None:
        super().__init_subclass__(**options)
        own = {name: each for name, each in vars(cls).items() if isinstance(each, Attribute)}
        for name in own:
            delattr(cls, name)
        cls.attributes = {**cls.attributes, **{n: replace(a, name=n) for n, a in own.items()}}
        if family is None:
            return
        _, *ports = inspect.signature(cls.construct).parameters.values()
        node_type = NodeType(
            name=cls.__name__,
            family=family,
            help=(inspect.getdoc(cls) or "").partition("\n")[0],
            python_name=f"nn.{cls.__name__}",
            target=cls,
            is_layer=True,
            ports=tuple(
                Port(port.name, port.default is not port.empty, port.name in tuple_ports)
                for port in ports
            ),
            attributes=cls.attributes,
            outputs=outputs,
        )
        cls.node_type = register(node_type)
        cls.__init__ = _constructor(cls.attributes)  # type: ignore[method-assign]

    def setup(self) -> None:
        """Make the Parameters and the children."""

    def check(self) -> None:
        """Refuse attributes that do not go together, in words that continue the layer's name."""

    def parameter(self, field: str, shape: Sequence[int], trainable: bool = True) -> Parameter:
        """A new Parameter, which starts as the attribute `field` says."""
        values = self.attribute_values
        try:
            return Parameter.starting_as(
                values[field], shape, values.get("dtype", "float32"), trainable
            )
        except ShapeError as error:
            raise ShapeError(f"cannot use this {field}. {error}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.attributes or name in self._params or isinstance(value, Parameter):
            super().__setattr__(name, value)
            return
        owner, before = type(self).__name__, self.attribute_values[name]
        if (self._params or self._cells) and name not in self.adjustable:
            raise InvalidValueError(f"{owner}'s {name} cannot change. Make a new {owner}.")
        vars(self)[name] = self.attribute_values[name] = self.attributes[name].parse(value, owner)
        try:
            self.check()
        except CellcraftError as error:
            vars(self)[name] = self.attribute_values[name] = before
            error.origin = self._origin()
            raise
        changes.count += 1

    def set_child(self, name: str, child: object) -> None:
        """Hold a child under the name of the attribute that describes it."""
        if name in self._cells:
            self._register(name, None, None)
        super().__setattr__(name, child)

    def _origin(self) -> Origin:
        return Origin(self._place.path(self), type(self).__name__)

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if current_builder() is not None:
            with located(*self._origin()):
                return self.construct(*args, **kwargs)
        try:
            return self.construct(*args, **kwargs)
        except CellcraftError as error:
            error.origin = self._origin()
            raise

    def expect_axes(self, x: Value, *layouts: str) -> None:
        """Refuse an input whose number of axes fits none of the layouts, such as "N×C×H×W"."""
        if all(len(x.shape) != layout.count("×") + 1 for layout in layouts):
            raise ShapeError(
                f"expects input of shape {' or '.join(layouts)}, but got {format_shape(x.shape)}."
            )

    def expect_size(self, field: str, expected: Dim | Shape, found: Dim | Shape) -> None:
        """Refuse an input that does not have the size which the attribute `field` promises."""
        if expected != found:
            follows = self.attributes[field].follows
            raise ShapeError(
                f"expects {expected} {follows.noun if follows else 'features'}, but got {found}. "
                f"Set its {field} to {found}."
            )


def _constructor(attributes: Mapping[str, Attribute]) -> Any:
    names = list(attributes)
    defaults = {name: a.default for name, a in attributes.items() if a.default is not MISSING}

    def __init__(self: Layer, *args: Any, **kwargs: Any) -> None:
        owner = type(self).__name__
        given = bind(owner, names, names, defaults, args, kwargs)
        values = {
            name: each.parse(given[name], owner) if name in given else each.default
            for name, each in attributes.items()
        }
        vars(self).update(values, attribute_values=values)
        try:
            self.check()
            self.setup()
        except CellcraftError as error:
            error.origin = Origin("", owner)
            raise

    positional, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(n, positional, default=defaults.get(n, empty)) for n in ["self", *names]]
    )
    __init__.__doc__ = "\n".join(f"{name}: {each.help}" for name, each in attributes.items())
    return __init__
