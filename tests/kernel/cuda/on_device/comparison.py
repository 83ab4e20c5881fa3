"""Runs a graph on the GPU device and on the reference device."""

import numpy as np

from cellcraft_kernel.devices.cuda import driver
from cellcraft_kernel.devices.cuda.plan import CudaPlan
from cellcraft_kernel.devices.reference import ReferencePlan
from tests import reference
from tests.kernel.cpu.comparison import record


def size(simulated, on_a_card):
    return simulated if driver.IS_SIMULATED else on_a_card


def check(function, inputs, weights=(), differentiate=True, tolerance=5e-5):
    graph, arrays = record(function, inputs, weights, differentiate)
    expected = ReferencePlan(graph).run(arrays, 5, 7)
    for got, want in zip(CudaPlan(graph).run(arrays, 5, 7), expected, strict=True):
        assert got.dtype == want.dtype
        is_finite = np.isfinite(want)
        np.testing.assert_array_equal(got[~is_finite], want[~is_finite])
        if want.dtype.kind == "f":
            reference.assert_close(got[is_finite], want[is_finite], tolerance)
        else:
            np.testing.assert_array_equal(got, want)
