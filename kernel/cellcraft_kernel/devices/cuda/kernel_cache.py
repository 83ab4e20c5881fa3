"""Compiles each kernel once for all processes, through numba's cache on disk.

numba keeps a function's machine code beside its source file. Most kernels here have none, so each
gets a file in the user's cache, named after all that it depends on. Nothing reads that file's text.
"""

import contextlib
import hashlib
import inspect
import os
from collections.abc import Callable
from functools import cache
from typing import Any

from cellcraft_kernel.devices.cuda import driver, product
from cellcraft_kernel.devices.cuda.program import CELL, DEPTH, Tiling
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.files import write_atomically
from cellcraft_kernel.machine import cache_folder


def function_of(kernel: str | Tiling) -> Callable[..., None]:
    if isinstance(kernel, Tiling):
        return product.tiled_product(kernel)
    function: Callable[..., None] = driver.function_from(kernel)
    return function


@cache
def compiled(kernel: str | Tiling, signature: str) -> Any:
    function = function_of(kernel)
    return driver.compile_kernel(function, signature, give_a_file(function, kernel, signature))


def give_a_file(function: Callable[..., None], kernel: str | Tiling, signature: str) -> bool:
    """Have the function come from a file in the cache. False where nothing can be written."""
    source = kernel
    if isinstance(kernel, Tiling):
        source = f"{inspect.getsource(product)}# {kernel}, {CELL=}, {DEPTH=}\n"
    content = f"{source}# {signature}\n".encode()
    file = cache_folder() / "gpu" / f"kernel_{hashlib.sha256(content).hexdigest()[:24]}.py"
    # numba forgets the machine code when the file's time changes, so it is written only once.
    if not file.exists():
        with contextlib.suppress(OSError, FileError):
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, content)
    function.__code__ = function.__code__.replace(co_filename=str(file))
    return file.exists() and os.access(file.parent, os.W_OK)
