"""These tests run on a card, or with NUMBA_ENABLE_CUDASIM=1 on small cases in the simulator.

Fresh memory has NaN in every byte. With CELLCRAFT_KERNEL_LIST, the kernels used go to that file.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from cellcraft_kernel.devices.availability import device_status

if not (status := device_status("GPU")).available:
    raise pytest.UsageError(status.detail)

from cellcraft_kernel.devices.cuda import driver, placement


def shared_array(shared, shape, dtype):
    """The simulator's own looks first and then stores, so two threads can each get an array."""
    return shared._allocations.setdefault(sys._getframe(1).f_lineno, np.full(shape, np.nan, dtype))


@pytest.fixture(autouse=True, scope="session")
def watched_device():
    kernels, compiled, allocate = {}, placement.compiled, driver.allocate

    def noted(*kernel):
        return kernels.setdefault(kernel, compiled(*kernel))

    def poisoned(size, dtype):
        array = allocate(size, dtype)
        driver.upload(array.view(np.uint8), np.full(array.nbytes, 0xFF, np.uint8))
        return array

    with pytest.MonkeyPatch.context() as patch:
        if driver.IS_SIMULATED:
            sys.setswitchinterval(1e-5)  # The simulator waits for its threads in a busy loop.
            patch.setattr("numba.cuda.simulator.kernelapi.FakeCUDAShared.array", shared_array)
        patch.setattr(placement, "compiled", noted)
        patch.setattr(driver, "allocate", poisoned)
        yield
    if path := os.environ.get("CELLCRAFT_KERNEL_LIST"):
        Path(path).write_text(json.dumps(list(kernels)))
