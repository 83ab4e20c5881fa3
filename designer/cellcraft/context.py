"""The settings that MindSpore scripts open with."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from cellcraft.catalogue import Attribute, suggestion
from cellcraft.catalogue.absent import module_getattr
from cellcraft.catalogue.kinds import Choice, Integer
from cellcraft_kernel.devices.availability import device_status, list_devices
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, UnsupportedError

__all__ = [
    "GRAPH_MODE",
    "PYNATIVE_MODE",
    "get_context",
    "jit",
    "list_devices",
    "set_context",
    "set_device",
]

Function = TypeVar("Function", bound=Callable[..., Any])

GRAPH_MODE, PYNATIVE_MODE = 0, 1
STRICT, COMPATIBLE, LAX = 0, 1, 2
"""How much of Python MindSpore's compiler is to accept. Here all of it runs."""

_JIT_OPTIONS = ("capture_mode", "jit_level", "dynamic", "fullgraph", "backend")
_TUNING = (
    "ascend_config enable_compile_cache enable_graph_kernel jit_config max_call_depth "
    "max_device_memory memory_optimize_level pynative_synchronize runtime_num_threads"
)
"""Settings of MindSpore's compiler and memory. They are remembered, and change nothing."""

_SETTINGS = {
    "mode": Attribute(Integer(GRAPH_MODE, PYNATIVE_MODE), "", PYNATIVE_MODE, name="mode"),
    "device_target": Attribute(Choice("CPU", "GPU", "Ascend"), "", "CPU", name="device_target"),
    "device_id": Attribute(Integer(0, 0), "", 0, name="device_id"),
    "jit_syntax_level": Attribute(Integer(STRICT, LAX), "", LAX, name="jit_syntax_level"),
    "save_graphs": Attribute(Choice(False), "", False, name="save_graphs"),
}
_chosen = {name: setting.default for name, setting in _SETTINGS.items()}
_chosen |= dict.fromkeys(_TUNING.split())


def _setting(name: str) -> Attribute:
    if name not in _SETTINGS:
        hint = suggestion(name, _SETTINGS) or f" The settings are {', '.join(_SETTINGS)}."
        raise InvalidValueError(f"Cellcraft has no setting {name!r}.{hint}")
    return _SETTINGS[name]


def set_context(**settings: Any) -> None:
    """Choose `mode`, `device_target` or `device_id`.

    Both modes give the same results: direct calls run eagerly, and `Model` compiles what it can.
    """
    parsed = {
        name: value if name in _TUNING.split() else _setting(name).parse(value, "set_context")
        for name, value in settings.items()
    }
    if not (status := device_status(parsed.get("device_target", "CPU"))).available:
        raise UnsupportedError(f"device_target cannot be {status.name!r}. {status.detail}")
    _chosen.update(parsed)


def get_context(attr_key: str) -> Any:
    return _chosen[attr_key if attr_key in _chosen else _setting(attr_key).name]


def set_device(device_target: str, device_id: int | None = None) -> None:
    """Choose the device for each `Model` that is not given a Context of its own."""
    set_context(device_target=device_target, device_id=device_id or 0)


def jit(function: Function | None = None, **options: Any) -> Any:
    """Lets `@jit` and `@jit()` stand. The function runs eagerly; `Model` is what compiles."""
    if unknown := [name for name in options if name not in _JIT_OPTIONS]:
        raise UnsupportedError(
            f"jit has no option {', '.join(unknown)}. It takes {', '.join(_JIT_OPTIONS)}."
        )
    if function is not None and not callable(function):
        raise InvalidTypeError(f"jit takes a function, not {function!r:.80}.")
    return jit if function is None else function


def jit_class(cls: Function) -> Function:
    """Lets `@jit_class` stand. Any class can be used in a `construct`."""
    return cls


def lazy_inline(fn: Function | None = None, attrs: Any = None, policy: Any = None) -> Any:
    """Lets `@lazy_inline` stand. It only shortens MindSpore's compiling."""
    return lazy_inline if fn is None else fn


def mutable(input_data: Any, dynamic_len: bool = False) -> Any:
    """The data itself. Nothing that is passed to a function is compiled in as a constant."""
    return input_data


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)
