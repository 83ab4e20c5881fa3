"""Which devices this computer has, and why it lacks the others."""

import ctypes
import importlib.util
import os
import sys
from functools import cache
from typing import NamedTuple

DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


class DeviceStatus(NamedTuple):
    name: str
    available: bool
    detail: str
    """What the device is, or else why it is absent and what to do about that."""


def list_devices() -> list[DeviceStatus]:
    """The devices that a user may ask for, each with what it is or why it is absent."""
    return [device_status(name) for name in ("CPU", "GPU", "Ascend")]


def device_status(name: str) -> DeviceStatus:
    match name.upper():
        case "CPU":
            return DeviceStatus("CPU", True, "This computer's processor.")
        case "REFERENCE":
            return DeviceStatus("Reference", True, "The operators' plain NumPy definitions.")
        case "GPU":
            return DeviceStatus("GPU", *_find_card())
        case "ASCEND":
            advice = "Export the design as MindSpore code or as ONNX, and run that on Ascend."
            return DeviceStatus("Ascend", False, f"Cellcraft has no Ascend device. {advice}")
    return DeviceStatus(name, False, 'The devices are "CPU", "GPU" and "Reference".')


@cache
def _find_card() -> tuple[bool, str]:
    """Whether there is a GPU to use, and its name or the reason why not.

    The quick checks come first, since importing numba-cuda takes seconds.
    """
    lacking = []
    if os.environ.get("NUMBA_ENABLE_CUDASIM") != "1":
        try:
            ctypes.CDLL(DRIVER_LIBRARY)
        except OSError:
            lacking.append("No NVIDIA driver was found. With an NVIDIA card, install its driver.")
    if importlib.util.find_spec("numba_cuda") is None:
        lacking.append("The gpu extra is not installed. Install cellcraft[gpu], and restart.")
    if lacking:
        return False, " ".join(lacking)
    try:
        from cellcraft_kernel.devices.cuda import driver

        name = driver.card_name()
    except Exception as error:  # Each of NVIDIA's packages has error classes of its own.
        return False, f"CUDA did not start ({_line(error)}). Check that nvidia-smi lists a card."
    try:
        driver.try_a_kernel()
    except Exception as error:
        return False, (
            f"{name} was found, but no kernel compiles and runs on it ({_line(error)}). Update its "
            "driver to one for CUDA 12, and install cellcraft[gpu] again."
        )
    return True, name


def _line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
