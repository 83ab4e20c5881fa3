"""Compiles each kernel of a list to PTX, which needs no driver. Prints how many there were."""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cellcraft_kernel.devices.cuda import driver, kernel_cache
from cellcraft_kernel.devices.cuda.program import Tiling


def as_on_a_card(listed):
    for kernel, signature in listed:
        tilings = [Tiling(256 // columns, columns) for columns in (4, 8, 16)]
        yield from (
            (each, signature) for each in ([kernel] if isinstance(kernel, str) else tilings)
        )


def check(kernel, signature):
    function = kernel_cache.function_of(kernel)
    kernel_cache.give_a_file(function, kernel, signature)
    ptx, _ = driver.cuda.compile_ptx(function, signature, cc=(7, 5))
    text = f"{signature}\n{kernel}"
    assert ".entry" in ptx, text
    assert ".f64" not in ptx or "float64" in text or "math." in text, f"Doubles crept in: {text}"
    assert isinstance(kernel, str) or ".local" not in ptx, "The sums are not in registers."


if __name__ == "__main__":
    kernels = set(as_on_a_card(json.loads(Path(sys.argv[1]).read_text())))
    with ProcessPoolExecutor(2) as pool:
        print(len(list(pool.map(check, *zip(*kernels, strict=True)))))
