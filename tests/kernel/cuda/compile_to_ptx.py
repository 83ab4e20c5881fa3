"""Compiles each kernel of a list to PTX, which needs no driver. Prints how many there were."""

import json
import sys
from pathlib import Path

from cellcraft_kernel.devices.cuda import driver, placement
from cellcraft_kernel.devices.cuda.program import Tiling

kernels = {}
for kernel, signature in json.loads(Path(sys.argv[1]).read_text()):
    if isinstance(kernel, str):
        kernels[kernel, signature] = None
    else:
        kernels |= {(Tiling(256 // columns, columns), signature): None for columns in (4, 8, 16)}

for kernel, signature in kernels:
    try:
        ptx, _ = driver.cuda.compile_ptx(placement.function_of(kernel), signature, cc=(7, 5))
        assert ".entry" in ptx
        assert ".f64" not in ptx or "float64" in f"{kernel} {signature}" or "math." in kernel
        assert isinstance(kernel, str) or ".local" not in ptx, "The sums are not in registers."
    except Exception as error:
        error.add_note(f"{signature}\n{kernel}")
        raise
print(len(kernels))
