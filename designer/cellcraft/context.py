"""The settings that MindSpore scripts open with."""

from collections.abc import Callable
from typing import Any, TypeVar

from cellcraft.catalogue import Attribute, suggestion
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

_SETTINGS = {
    "mode": Attribute(Integer(GRAPH_MODE, PYNATIVE_MODE), "", PYNATIVE_MODE, name="mode"),
    "device_target": Attribute(Choice("CPU", "GPU", "Ascend"), "", "CPU", name="device_target"),
    "device_id": Attribute(Integer(0, 0), "", 0, name="device_id"),
}
_chosen = {name: setting.default for name, setting in _SETTINGS.items()}


def _setting(name: str) -> Attribute:
    if name not in _SETTINGS:
        hint = suggestion(name, _SETTINGS) or f" The settings are {', '.join(_SETTINGS)}."
        raise InvalidValueError(f"Cellcraft has no setting {name!r}.{hint}")
    return _SETTINGS[name]


def set_context(**settings: Any) -> None:
    """Choose `mode`, `device_target` or `device_id`.

    Both modes give the same results: direct calls run eagerly, and `Model` compiles what it can.
    """
    parsed = {name: _setting(name).parse(value, "set_context") for name, value in settings.items()}
    if not (status := device_status(parsed.get("device_target", "CPU"))).available:
        raise UnsupportedError(f"device_target cannot be {status.name!r}. {status.detail}")
    _chosen.update(parsed)


def get_context(attr_key: str) -> Any:
    return _chosen[_setting(attr_key).name]


def set_device(device_target: str, device_id: int | None = None) -> None:
    """Choose the device for each `Model` that is not given a Context of its own."""
    set_context(device_target=device_target, device_id=device_id or 0)


def jit(function: Function | None = None, **options: Any) -> Any:
    """Lets `@jit` and `@jit()` stand. The function runs eagerly; `Model` is what compiles."""
    if options:
        raise UnsupportedError(
            f"jit has no compiler options here, so remove {', '.join(options)}. To train a "
            "compiled network, use Model."
        )
    if function is not None and not callable(function):
        raise InvalidTypeError(f"jit takes a function, not {function!r:.80}.")
    return jit if function is None else function
