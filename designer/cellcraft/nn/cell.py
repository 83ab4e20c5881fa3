"""The Cell: a part of a network, which holds Parameters and other Cells in a tree."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cellcraft.catalogue import Attribute, observer
from cellcraft.catalogue.kinds import Flag
from cellcraft.nn.hooks import Hook, HookHandle, Hooks, with_bprop
from cellcraft.nn.mindspore_methods import MindSporeMethods
from cellcraft.ops.membership import Place, changes
from cellcraft.ops.parameter import Parameter, ParameterTuple
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, UnsupportedError

__all__ = ["Cell", "changes", "check_cell", "check_name", "in_mode"]

_MODE = Attribute(Flag(), "", name="mode")

_imposed: ContextVar[tuple[bool, dict[int, bool]] | None] = ContextVar("mode", default=None)


@contextmanager
def in_mode(training: bool) -> Iterator[None]:
    """Put every Cell in this mode, for this thread alone. Modes that are set inside end with it."""
    token = _imposed.set((training, {}))
    try:
        yield
    finally:
        _imposed.reset(token)


class Cell(MindSporeMethods):
    """Subclass it, assign layers and Parameters in `__init__`, and connect them in `construct`.

    A new Cell is in eval mode until `set_train()`. With `auto_prefix=False` it wraps a network
    without becoming a part of its parameters' names.
    """

    _training: bool
    _cells: dict[str, Cell]
    """Every child by name, with a shared Cell under each of its names."""
    _params: dict[str, Parameter]
    _init_arguments: tuple[tuple[Any, ...], dict[str, Any]]
    _keys: dict[int, str] | None
    _place: Place
    _hooks: Hooks | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        cell = super().__new__(cls)
        vars(cell).update(
            _training=False,
            auto_prefix=True,
            _cells={},
            _params={},
            _keys=None,
            _place=Place(),
            _init_arguments=(args, kwargs),
        )
        return cell

    def __init__(self, auto_prefix: bool = True, flags: Mapping[str, Any] | None = None) -> None:
        self.auto_prefix = auto_prefix
        self.add_flags(**flags or {})

    @property
    def training(self) -> bool:
        imposed = _imposed.get()
        return self._training if imposed is None else imposed[1].get(id(self), imposed[0])

    @training.setter
    def training(self, mode: bool) -> None:
        if imposed := _imposed.get():
            imposed[1][id(self)] = mode
        elif mode != self._training:
            self._training = mode

    def _undefined(self, *args: Any, **kwargs: Any) -> Any:
        hint = " Rename its forward to construct." if hasattr(self, "forward") else ""
        raise UnsupportedError(
            f"{type(self).__name__} has no construct method, so it cannot be called.{hint}"
        )

    construct: Callable[..., Any] = _undefined

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args = tuple([each if type(each) is Tensor else self._admit(each) for each in args])
        if kwargs:
            kwargs = {name: self._admit(each) for name, each in kwargs.items()}
        if (watching := observer.get()) is None:
            if self._hooks:
                return self._hooks.around(self, args, lambda given: self._run(given, kwargs))
            return self._run(args, kwargs)
        return watching.call_cell(self, args, kwargs, lambda: self._run(args, kwargs))

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self.construct(*args, **kwargs)
        return with_bprop(self, args, result) if hasattr(type(self), "bprop") else result

    def _admit(self, argument: Any) -> Any:
        """Arrays become Tensors, and floating-point ones take the dtype of the Parameters."""
        if isinstance(argument, np.ndarray):
            return Tensor(argument, self._float_dtype() if argument.dtype.kind == "f" else None)
        if type(argument) in (tuple, list):
            admitted = [self._admit(item) for item in argument]
            if any(new is not old for new, old in zip(admitted, argument, strict=True)):
                return type(argument)(admitted)
        return argument

    def _float_dtype(self) -> Any:
        """The dtype of its largest floating-point Parameter, if it has any."""
        floats = (p for _, p in self._named_parameters() if p.value.dtype.kind == "f")
        largest = max(floats, key=lambda parameter: parameter.size, default=None)
        return None if largest is None else largest.value.dtype

    # Membership

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._params and isinstance(value, Tensor) and not isinstance(value, Parameter):
            self._params[name].set_data(value)
            return
        if isinstance(value, Cell | Parameter):
            if name in _RESERVED:
                raise InvalidValueError(
                    f"A member cannot be called {name!r}, which every Cell needs. Rename it."
                )
            self._adopt(value)
        held = vars(self).get(name)
        super().__setattr__(name, value)
        changes.count += name != "training"
        if isinstance(held, _MEMBERS) or isinstance(value, _MEMBERS):
            self._register(name, held, value)

    def __delattr__(self, name: str) -> None:
        held = vars(self).get(name)
        super().__delattr__(name)
        changes.count += 1
        self._register(name, held, None)

    def _register(self, name: str, held: object, value: object) -> None:
        """A member that replaces another of its kind keeps that one's place in the order."""
        if isinstance(held, ParameterTuple):
            for position in range(len(held)):
                self._params.pop(f"{name}.{position}", None)
        if isinstance(value, Cell):
            self._cells[name] = value
        else:
            self._cells.pop(name, None)
        if isinstance(value, Parameter):
            self._params[name] = value
        else:
            self._params.pop(name, None)
        if isinstance(value, ParameterTuple):
            # A tuple of Parameters that Cells already hold, such as an optimizer's, only refers.
            for position, parameter in enumerate(value):
                if parameter._place.find(parameter) is None:
                    self._params[f"{name}.{position}"] = parameter
                    self._adopt(parameter)
        vars(self)["_keys"] = None

    def _adopt(self, member: Cell | Parameter) -> None:
        may_loop = member is self or self._place.holders
        if may_loop and isinstance(member, Cell) and any(c is self for _, c in member._walk()):
            raise InvalidValueError(f"A {type(self).__name__} cannot be a part of itself.")
        member._place.join(self)

    def _key_of(self, member: object) -> str | None:
        if not self.auto_prefix and isinstance(member, Cell):
            return None
        keys = self._keys
        if keys is None:
            members = [*self._params.items(), *self._cells.items()]
            keys = vars(self)["_keys"] = {id(each): key for key, each in reversed(members)}
        return keys.get(id(member))

    def insert_child_to_cell(self, child_name: str, child_cell: Cell) -> None:
        setattr(self, check_name(child_name), check_cell(child_cell, self))

    def insert_param_to_cell(self, param_name: str, param: Parameter) -> None:
        if not isinstance(param, Parameter):
            raise InvalidTypeError(f"{param_name} must be a Parameter, not {type(param).__name__}.")
        setattr(self, check_name(param_name), param)

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name not in ("_keys", "_place")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _cells=dict(state["_cells"]), _params=dict(state["_params"]))
        for child in self._cells.values():
            child._place.join(self)
        for parameter in self._params.values():
            parameter._place.join(self)

    # The tree

    def _walk(self, prefix: str = "", claim: bool = False) -> Iterator[tuple[str, Cell]]:
        """Each Cell once, parents first. With `claim`, they go by this tree's names from now on."""
        seen: set[int] = set()
        pending: list[tuple[str, Cell, Cell | None]] = [(prefix, self, None)]
        while pending:
            path, cell, parent = pending.pop()
            if id(cell) in seen:
                continue
            seen.add(id(cell))
            if claim and parent is not None and parent.auto_prefix:
                cell._place.prefer(parent)
            yield path, cell
            children = reversed(cell._cells.items())
            pending += [(f"{path}.{key}" if path else key, child, cell) for key, child in children]

    def _named_parameters(
        self, prefix: str = "", claim: bool = False
    ) -> Iterator[tuple[str, Parameter]]:
        seen: set[int] = set()
        for path, cell in self._walk(prefix, claim):
            for key, parameter in list(cell._params.items()):
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    if claim:
                        parameter._place.prefer(cell)
                    yield f"{path}.{key}" if path else key, parameter

    def _names_its_members(self) -> bool:
        return True

    def cells_and_names(self, name_prefix: str = "") -> Iterator[tuple[str, Cell]]:
        """This Cell and all below it, each once, with its path."""
        return self._walk(name_prefix, self._names_its_members())

    def parameters_and_names(
        self, name_prefix: str = "", expand: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each Parameter once, with its path. Without `expand`, only this Cell's own."""
        named = self._named_parameters(name_prefix, self._names_its_members())
        own = {id(parameter) for parameter in self._params.values()}
        return (pair for pair in named if expand or id(pair[1]) in own)

    def name_cells(self) -> dict[str, Cell]:
        """The children by name. A shared Cell is listed under its first name."""
        first = {id(cell): name for name, cell in reversed(self._cells.items())}
        return {name: cell for name, cell in self._cells.items() if first[id(cell)] == name}

    def cells(self) -> list[Cell]:
        return list(self.name_cells().values())

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [parameter for parameter in self.get_parameters(recurse) if parameter.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [p for p in self.get_parameters(recurse) if not p.requires_grad]

    def parameters_dict(self, recurse: bool = True) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in self.get_parameters(recurse)}

    def set_train(self, mode: bool = True) -> Self:
        """Choose between training and eval behaviour, for this Cell and all below it."""
        mode = _MODE.parse(mode, "set_train")
        for _, cell in self._walk():
            object.__setattr__(cell, "training", mode)
        return self

    def set_grad(self, requires_grad: bool = True) -> Self:
        """MindSpore asks for this before taking gradients. Here they can always be taken."""
        return self

    def apply(self, fn: Callable[[Cell], object]) -> Self:
        """Call `fn` on every Cell, children before their parent."""
        for child in self.cells():
            child.apply(fn)
        fn(self)
        return self

    def update_parameters_name(self, prefix: str = "") -> None:
        """Put a prefix before the names of its Parameters, until another Cell holds this one."""
        self._place.prefix = prefix

    # Hooks

    def _hook(self, kind: str, hook: Hook) -> HookHandle:
        if self._hooks is None:
            self._hooks = Hooks()
        return self._hooks.add(kind, hook)

    def register_forward_pre_hook(self, hook_fn: Hook) -> HookHandle:
        """Call `hook_fn(cell, inputs)` before each call. It may return other inputs."""
        return self._hook("forward_pre", hook_fn)

    def register_forward_hook(self, hook_fn: Hook) -> HookHandle:
        """Call `hook_fn(cell, inputs, output)` after each call. It may return another output."""
        return self._hook("forward", hook_fn)

    def register_backward_pre_hook(self, hook_fn: Hook) -> HookHandle:
        """Call `hook_fn(cell, grad_output)` on the way back. It may return other gradients."""
        return self._hook("backward_pre", hook_fn)

    def register_backward_hook(self, hook_fn: Hook) -> HookHandle:
        """Call `hook_fn(cell, grad_input, grad_output)`. It may return another `grad_input`."""
        return self._hook("backward", hook_fn)

    # The printed tree

    def extend_repr(self) -> str:
        """What the printed tree shows between this Cell's brackets, before its children."""
        return ""

    def __repr__(self) -> str:
        for _ in self.parameters_and_names():
            pass  # Listing makes shared Parameters go by this tree's names.
        return self._tree()

    def _tree(self) -> str:
        name, details = type(self).__name__, self.extend_repr()
        if not self._cells:
            return f"{name}<{details}>"
        lines = [f"({key}): {child._tree()}" for key, child in self._cells.items()]
        inside = "\n".join([*filter(None, [details]), *lines, ">"])
        return f"{name}<\n{textwrap.indent(inside, '  ')}"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


_MEMBERS = (Cell, Parameter, ParameterTuple)
_RESERVED = frozenset(
    ("training", "auto_prefix", "construct", "_cells", "_params", "_keys", "_place", "_hooks")
)


def check_cell(candidate: object, holder: Cell) -> Cell:
    if not isinstance(candidate, Cell):
        is_class = isinstance(candidate, type) and issubclass(candidate, Cell)
        hint = " Call the class to make one." if is_class else ""
        raise InvalidTypeError(f"{type(holder).__name__} holds Cells, not {candidate!r:.80}.{hint}")
    return candidate


def check_name(name: object) -> str:
    if not isinstance(name, str) or not name or "." in name:
        raise InvalidValueError(f"A member's name is text without dots, not {name!r:.80}.")
    return name
