"""ONNX's own node tests. A case passes or is refused, and none gives a wrong answer."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import cellcraft as cc
from cellcraft_kernel.devices.cpu.jobs import Job
from tests.designer.files import models

EXCEPTIONS = {
    "test_logsoftmax_small_log_probability.*_expanded(_ver18)?": (
        "The expanded graph itself rounds the answer to 0, in onnx's reference too."
    ),
    "test_bernoulli.*": "It is random by definition.",
    "test_geglu_tanh.*": "One float32 element of 1e-4 is off by 3e-7, where 1e-7 is allowed.",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "The case counts cells past the padding. onnxruntime does not, and agrees with us."
    ),
}


def as_array(item):
    return onnx.numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else item


def passes(case, prepared):
    for inputs, outputs in case.data_sets:
        results = prepared.run(list(map(as_array, inputs)))
        for got, want in zip(results, map(as_array, outputs), strict=True):
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                return False
            if not np.allclose(got, want, case.rtol, case.atol, equal_nan=True):
                return False
    return True


def is_native(prepared):
    """Whether it has a plan, and no step of that is an operator's NumPy definition."""
    steps = [step for plan in prepared._plans.values() for step in plan._step]
    return bool(prepared._plans) and all(isinstance(step, Job) for step in steps)


def outcome(case):
    for reference in (False, True):
        try:
            prepared = cc.onnx_backend.prepare(case.model, reference=reference)
            if not passes(case, prepared):
                return "wrong"
        except cc.CellcraftError:
            continue
        return "reference" if reference else "native" if is_native(prepared) else "numpy"
    return "refused"


def test_the_node_tests():
    names = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        for case in collect_testcases(None):
            names[outcome(case)].append(case.name)
    print({place: len(cases) for place, cases in names.items()})
    assert [name for name in names["wrong"] if not re.fullmatch("|".join(EXCEPTIONS), name)] == []
    assert len(names["native"]) >= 900
    assert len(names["native"] + names["numpy"]) >= 1700
    assert len(names["native"] + names["numpy"] + names["reference"]) >= 1900


def test_without_the_reference_a_rare_operator_is_refused_by_name():
    model = models.parse("g (float[2, 2] x) => (float y) { y = Det(x) }")
    x = np.float32([[1, 2], [3, 4]])
    assert cc.onnx_backend.run_model(model, [x]).y == pytest.approx(-2)
    with pytest.raises(cc.CellcraftError, match="Det runs only in onnx's reference"):
        cc.onnx_backend.prepare(model, reference=False).run([x])


def test_the_backend_follows_an_input_that_decides_a_shape():
    model = models.parse(
        "g (float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }"
    )
    prepared, x = cc.onnx_backend.prepare(model), models.normal(6)
    for shape in ((2, 3), (3, 2)):
        np.testing.assert_array_equal(prepared.run([x, np.int64(shape)]).y, x.reshape(shape))
