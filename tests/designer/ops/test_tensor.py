"""Tensors and Parameters: making them, promotion, indexing, and exchange with NumPy."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellcraft import context, ops
from cellcraft.ops import dtypes
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import CellcraftError
from tests import reference

CPU_FAULTS = {
    ("Add", "bool", 2): ("int64", [3, 3, 3]),
    ("Add", "bool", 2.5): ("float32", [3.5, 3.5, 3.5]),
    ("Add", "uint8", "bool"): ("uint8", [2, 3, 4]),
    ("Add", "uint8", "uint8"): ("uint8", [3, 4, 5]),
    ("Add", "uint8", "int8"): ("int16", [3, 4, 5]),
    ("Mul", "uint8", 2): ("uint8", [2, 4, 6]),
    ("Mul", "int8", 2): ("int8", [2, 4, 6]),
}
"""Where MindSpore has no CPU kernel or a faulty one, what its other rows imply."""


@pytest.mark.parametrize("case", reference.cases("dtype"))
def test_promotion_is_mindspores(case):
    operator = getattr(ops, case["op"])()
    for left, right, *recorded in case["rows"]:
        dtype, values = CPU_FAULTS.get((case["op"], left, right), recorded)
        x, other = Tensor(np.array([1, 2, 3], left)), right
        if isinstance(right, str):
            other = (Parameter if ":" in right else Tensor)(np.full(3, 2, right.split(":")[-1]))
        if dtype == "error":
            with pytest.raises(TypeError):
                operator(x, other)
        else:
            result = operator(x, other)
            assert result.dtype.name == dtype, (left, right)
            assert result.tolist() == pytest.approx(values, rel=1e-3), (left, right)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [(1, "int64"), ([1.5], "float32"), ([True], "bool"), (np.ones(2), "float64")],
)
def test_a_new_tensors_dtype(data, dtype):
    assert Tensor(data).dtype == dtype


def test_dtypes_are_numpys_too():
    assert np.ones(1, dtypes.int8).dtype == Tensor([1], np.int8).dtype == np.int8
    assert (str(dtypes.uint8), str(dtypes.bool_)) == ("UInt8", "Bool")


def test_a_tensor_shares_no_writable_memory():
    source = np.ones(2, np.float32)
    tensor = Tensor(source)
    for array in source, tensor.asnumpy(), np.asarray(tensor), np.from_dlpack(tensor):
        assert array.tolist() == [1, 1]
        array[:] = 0
    assert tensor.tolist() == [1, 1]
    assert not np.asarray(tensor, copy=False).flags.writeable
    assert Tensor.from_dlpack(np.int32([4])).tolist() == [4]


def test_a_tensor_of_one_element_is_a_number():
    loss = Tensor(0.256)
    assert (f"{loss:.2f}", bool(loss), int(loss), "abc"[Tensor(1)]) == ("0.26", True, 0, "b")


def test_a_tensor_made_from_a_parameter_keeps_that_moments_values():
    parameter = Parameter([1.0, 2.0])
    before = Tensor(parameter)
    parameter -= 1
    parameter[0] = 7
    assert (before.tolist(), parameter.tolist()) == ([1, 2], [7, 1])


CUBE = np.arange(60.0).reshape(3, 4, 5)
BOUNDS = st.none() | st.integers(-6, 6)
ITEMS = st.one_of(
    st.integers(-4, 3),
    st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, 2, -1, -3])),
    st.sampled_from([None, ..., [], [1, -1], [[0], [2]], [3, 0], CUBE[0] > 7, CUBE[:, 0, 0] > 7]),
)


@settings(derandomize=True, max_examples=600, deadline=None)
@given(st.lists(ITEMS, max_size=4).map(tuple))
def test_reading_and_writing_parts_follow_numpy(index):
    tensor, array = Tensor(CUBE), CUBE.copy()
    try:
        part = array[index]
    except IndexError:
        with pytest.raises(CellcraftError):
            tensor[index]
        return
    reference.assert_close(tensor[index], part, 0)
    tensor[index] = array[index] = -part
    reference.assert_close(tensor, array, 0)


def test_set_context_is_checked_before_anything_changes():
    with pytest.raises(CellcraftError, match="no Ascend device"):
        context.set_context(mode=context.GRAPH_MODE, device_target="Ascend")
    assert context.get_context("mode") == context.PYNATIVE_MODE
    context.set_device("cpu")
    assert context.get_context("device_target") == "CPU"
    assert context.jit(abs) is context.jit()(abs) is abs


REFUSALS = {
    "Tensor('text')": "made of numbers",
    "Tensor([[1], [1, 2]])": "equal length",
    "Tensor([1], 'complex64')": "must be a dtype",
    "x + None": "made of numbers",
    "x + x.T": "ops.add cannot combine 2×3 with 3×2",
    "bool(x)": "Reduce it first",
    "x & x": "expects integers",
    "x[2]": "no index 2 along axis 0",
    "x[0.5]": "must be whole numbers",
    "x[::0]": "step other than 0",
    "x.reshape(4, -1)": "cannot reshape 2×3",
    "x.reshape(-1, -1)": "cannot reshape 2×3",
    "x.sum(axis=2)": "no axis 2",
    "x.sum(axis=(0, -2))": "names an axis twice",
    "x.sum(axis=0, dim=1)": "two names",
    "x[:0].max()": "nothing to choose from",
    "x.astype('uint8') + 300": "cannot hold 300 in uint8",
    "x.int() ** -1": "negative power",
    "ops.softmax(x, dim=1)": "no argument 'dim'",
    "ops.concat(x)": "tuple or a list",
    "ops.concat((x, x.T))": "cannot join 2×3 and 3×2",
    "ops.Split(1, 2)(x)": "equal parts",
    "ops.zeros((10**6, 10**6))": "2 GB",
    "ops.arange(10**12)": "2 GB",
    "ops.randn(10**6, 10**6)": "2 GB",
    "Parameter(x).set_data(x.T)": "is 2×3, but the new values are 3×2",
    "context.set_context(max_depth=9)": "no setting 'max_depth'",
    "context.jit(level='O1')": "no option level",
}


@pytest.mark.parametrize("code", REFUSALS)
def test_a_refusal_names_the_cause(code):
    with pytest.raises(CellcraftError, match=re.escape(REFUSALS[code])):
        eval(code, {**globals(), "x": ops.ones((2, 3))})
