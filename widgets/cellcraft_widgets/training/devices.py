"""What the toolbar offers to train on: each device, and the CPU in bfloat16 too."""

from typing import Any

from cellcraft_kernel.devices.availability import device_status, list_devices
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_widgets.protocol.training import DeviceChoice

IN_BFLOAT16 = "CPU in bfloat16"
GAIN = "Products are up to twice as fast here. Sums and weights stay float32."
NO_GAIN = "Training is no faster on this processor, so it stays in float32."


def choices() -> list[DeviceChoice]:
    from cellcraft_kernel.devices.cpu.target import host  # loads LLVM

    cpu, *others = (DeviceChoice(name=n, available=a, detail=d) for n, a, d in list_devices())
    detail = GAIN if host().multiplies_bfloat16 else NO_GAIN
    return [cpu, DeviceChoice(name=IN_BFLOAT16, available=True, detail=detail), *others]


def settings_for(name: str) -> dict[str, Any]:
    """The Trainer's settings for a choice, which must be available."""
    if name == IN_BFLOAT16:
        return {"device": "CPU", "precision": "bfloat16"}
    if not (status := device_status(name)).available:
        raise InvalidValueError(status.detail)
    return {"device": status.name, "precision": "float32"}


def label(settings: dict[str, str]) -> str:
    return IN_BFLOAT16 if settings["precision"] == "bfloat16" else settings["device"]
