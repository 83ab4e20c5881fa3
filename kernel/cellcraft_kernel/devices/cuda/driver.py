"""All that touches numba-cuda and cuda.core, and all that differs in numba's simulator.

Copies and replays go to the legacy default stream of the first card, and so happen in order.
"""

import math
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numba import cuda as cuda
from numba.cuda.core import config
from numba.cuda.cudadrv.driver import CudaAPIError

from cellcraft_kernel.devices.cuda.program import Geometry
from cellcraft_kernel.graph import Array

IS_SIMULATED = bool(config.ENABLE_CUDASIM)
GEOMETRY = Geometry(threads=4, blocks=2, serial=4) if IS_SIMULATED else Geometry()
"""The simulator starts a thread of the system for each of the card's."""
LOCK = threading.RLock()
"""Held for each use of the card, so that a reader of weights finds them between two steps."""
OUT_OF_MEMORY = 2  # CUDA_ERROR_OUT_OF_MEMORY
DLPACK_LEGACY_STREAM = 1

DeviceArray = Any
"""numba's array on the card. Here each has one axis and no gaps."""


class Call(NamedTuple):
    kernel: Any
    blocks: int
    threads: int
    arguments: Sequence[Any]


def card_name() -> str:
    if IS_SIMULATED:
        return "numba's CUDA simulator, which is for tests and very slow."
    return str(cuda.current_context().device.name)


def free_memory() -> float:
    return float(cuda.current_context().get_memory_info().free)


def allocate(size: int, dtype: np.dtype[Any]) -> DeviceArray:
    try:
        return cuda.device_array(max(size, 1), dtype)
    except CudaAPIError as error:
        if error.code == OUT_OF_MEMORY:
            raise MemoryError from error
        raise


def upload(target: DeviceArray, values: Array) -> None:
    """Fill the start of `target`, whose dtype the values take."""
    if values.size:
        flat = np.ascontiguousarray(values, target.dtype).reshape(-1)
        _first(target, flat.size).copy_to_device(flat)


def download(source: DeviceArray, shape: tuple[int, ...]) -> Array:
    """The start of `source`, once all that was launched before is done."""
    values = np.empty(shape, source.dtype)
    if values.size:
        _first(source, values.size).copy_to_host(values.reshape(-1))
    return values


def _first(array: DeviceArray, count: int) -> DeviceArray:
    return array if count == array.size else array[:count]


def function_from(text: str) -> Any:
    """Compile a kernel's source text to a Python function.

    Where a card gives NaN or infinity Python's `math` raises, so the simulator gets NumPy's.
    """
    functions = SimpleNamespace(**vars(np), erf=math.erf) if IS_SIMULATED else math
    scope = {"__name__": __name__, "cuda": cuda, "math": functions, "np": np}
    exec(text, scope)
    return scope["evaluate"]


def compile_kernel(function: Callable[..., None], signature: str, cached: bool = False) -> Any:
    """With `cached`, numba keeps the machine code beside the function's file, or loads it."""
    return cuda.jit(signature, cache=cached)(function)


def try_a_kernel() -> None:
    """Compile and run the least of kernels. A card alone does not show that the compiler works."""
    text = "def evaluate(flag):\n    flag[cuda.grid(1)] = 1\n"
    with LOCK:
        upload(flag := allocate(1, np.dtype(np.int32)), np.zeros(1, np.int32))
        capture([Call(compile_kernel(function_from(text), "void(int32[::1])"), 1, 1, [flag])])()
        if download(flag, ()) != 1:
            raise RuntimeError("a trial kernel gave a wrong result")


@cache
def _capture_stream() -> Any:
    from cuda.core import Device

    device = Device(cuda.current_context().device.id)
    device.set_current()
    return device.create_stream()


def capture(calls: Sequence[Call]) -> Callable[[], None]:
    """A function that starts all the calls as one CUDA graph, and does not wait for them."""

    def launch_each(stream: Any = 0) -> None:
        for kernel, blocks, threads, arguments in calls:
            kernel[blocks, threads, stream](*arguments)

    if IS_SIMULATED or not calls:
        return launch_each
    from cuda.core import LEGACY_DEFAULT_STREAM

    stream = _capture_stream()
    with cuda.defer_cleanup(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # Small layers have small grids.
        builder = stream.create_graph_builder().begin_building()
        try:
            launch_each(stream)
        finally:
            builder.end_building()
    graph = builder.complete()

    def replay(_alive: object = calls) -> None:
        cuda.current_context()  # It makes the context current in this thread.
        graph.launch(LEGACY_DEFAULT_STREAM)

    return replay


def borrow(memory: Any, writable: bool) -> tuple[DeviceArray, tuple[int, ...]]:
    """The elements and the shape of another library's tensor on the card, through DLPack."""
    from cuda.core.utils import StridedMemoryView

    card = cuda.current_context().device.id
    view = StridedMemoryView.from_dlpack(memory, DLPACK_LEGACY_STREAM)
    shape, strides = tuple(view.shape), view.strides or ()
    if view.device_id != card or not view.size or view.dtype.kind not in "biuf":
        raise ValueError(f"it must hold at least one number, on card {card}.")
    if any(shape[n] > 1 and step != math.prod(shape[n + 1 :]) for n, step in enumerate(strides)):
        raise ValueError("it must be contiguous, in row order.")
    if writable and view.readonly:
        raise ValueError("it is read-only.")
    data = view.ptr, view.readonly
    interface = {"version": 2, "shape": (view.size,), "typestr": view.dtype.str, "data": data}
    return cuda.from_cuda_array_interface(interface, owner=view), shape
