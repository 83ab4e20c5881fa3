"""Every function, primitive and Tensor method: one line a case.

A case is an expression and the same thing in NumPy. Each is checked for values and dtype, for its
gradient, with a symbolic batch and, as a `peer` test, in MindSpore itself.
"""

import inspect
import json
import math
import re
from dataclasses import MISSING
from statistics import NormalDist

import numpy as np
import pytest

from cellcraft import CellcraftError, nn, ops
from cellcraft.catalogue import NODE_TYPES, observer
from cellcraft.nn.recording import flatten_outputs, record
from cellcraft.ops import dtypes
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.devices.reference import ReferencePlan
from cellcraft_kernel.graph import TensorDesc, specialise
from tests import reference

random = np.random.default_rng(0)
INPUTS = {
    "x": random.normal(size=(5, 4, 6)) * 2,
    "y": random.normal(size=(5, 4, 6)),
    "p": random.uniform(0.5, 2, (5, 4, 6)),
    "image": random.normal(size=(5, 4, 6, 6)),
    "w": random.normal(size=(3, 6)),
    "b": random.normal(size=4),
    "filters": random.normal(size=(2, 4, 3, 3)),
    "i": random.integers(0, 4, (5, 2)).astype(np.int32),
}
BATCHED = ("x", "y", "p", "image", "i")
SINGLE = {name: a.astype(np.float32) if a.dtype.kind == "f" else a for name, a in INPUTS.items()}

# An expression alone is also NumPy's, with np for ops.
TABLE = """
x + y[:, :1]
2 - x
x * b[:, None]
3 / p
x // p
x % -p
(i - 2) // 3
(i - 2) % 3
p ** y
x ** 2
-x
abs(x)
x @ w.T
x < y
x <= 0.5
x > y
x >= 0
i == 1
i != 1
ops.maximum(x, y)
ops.minimum(x, y)
ops.sign(x)
ops.exp(x)
ops.log(p)
ops.sqrt(p)
ops.square(x)
ops.reciprocal(p)
ops.sin(x)
ops.cos(x)
ops.floor(x)
ops.ceil(x)
ops.round(x)
ops.tanh(x)
ops.rsqrt(p) | p ** -0.5
ops.erf(x) | erf(x)
ops.mse_loss(x, y) | ((x - y) ** 2).mean()
ops.cross_entropy(x[:, 0], i[:, 0]) | -log_softmax(x)[range(5), 0, i[:, 0]].mean()
ops.l1_loss(x, y, "sum") | abs(x - y).sum()
ops.huber_loss(x, y, "none", 2.0) | np.where(abs(x - y) < 2, (x - y) ** 2 / 2, 2 * abs(x - y) - 2)
ops.smooth_l1_loss(x, y) | np.where(abs(x - y) < 1, (x - y) ** 2 / 2, abs(x - y) - 0.5)
ops.kl_div(x, p, "sum") | (p * (np.log(p) - x)).sum()
ops.nll_loss(x[:, 0], i[:, 0]) | -x[range(5), 0, i[:, 0]].mean()
ops.binary_cross_entropy(p / 3, p * 0) | -np.log(1 - p / 3).mean()
ops.binary_cross_entropy_with_logits(x, p / 2) | (np.log1p(np.exp(x)) - x * p / 2).mean()
ops.cosine_similarity(x, y) | (x * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)
ops.rand_like(x).floor() + x | x
ops.randn_like(x).abs() < 100 | x == x
x.contiguous() | x
i.type_as(x) | i.astype(x.dtype)
ops.einsum("bij,bkj->bik", x, y)
ops.einsum("bij,bij->b", x, y)
ops.einsum("bij,bij->jib", x, y)
ops.einsum("...j,...j,...j", x, y, p)
ops.einsum("bij,bkl->blik", x, y)
ops.einsum("bij->jb", x)
ops.clamp(x, -1.0, 0.5) | np.clip(x, -1, 0.5)
ops.clip_by_value(x, -p, p) | np.clip(x, -p, p)
ops.logical_and(x > 0, y > 0)
ops.logical_or(x > 0, y > 0)
ops.logical_not(x > 0)
ops.isnan(ops.log(x.copy())) | x < 0
ops.isfinite(ops.log(x.copy())) | x > 0
ops.bmm(x, y.swapaxes(1, 2)) | x @ y.swapaxes(1, 2)
x.sum()
(x > 0).sum(axis=1)
x.sum(axis=(0, 2), keepdims=True)
x.mean(axis=-1)
p.prod(1)
x.max(axis=1)
x.min()
x.var(0, 1) | x.var(0, ddof=1)
x.std(axis=2)
ops.amax(x, (1, 2), True) | x.max((1, 2), keepdims=True)
ops.max(x, 1) | x.max(1), x.argmax(1)
ops.min(x, 1) | x.min(1), x.argmin(1)
(x > -2).all(1)
(x > 2).any(2)
ops.norm(x, dim=2) | np.linalg.norm(x, axis=2)
ops.norm(x, 3, 1, True) | np.linalg.norm(x, 3, 1, True)
ops.logsumexp(x, 1) | np.log(np.exp(x).sum(1))
ops.cumsum(x, 1)
x.argmax()
ops.argmin(x, 2) | x.argmin(2).astype(np.int32)
ops.topk(x, 2) | -np.sort(-x)[..., :2], np.argsort(-x)[..., :2].astype(np.int32)
ops.sort(x, 1) | np.sort(x, 1), np.argsort(x, 1).astype(np.int32)
x.astype(int32)
ops.stop_gradient(x) | x
x.reshape(x.shape[0], -1)
x.view(-1, 3, 8) | x.reshape(-1, 3, 8)
x / x.shape[0]
x.flatten()
ops.flatten(image) | image.reshape(5, -1)
x[:, :1].squeeze(1)
ops.expand_dims(x, -2)
x.transpose(2, 0, 1)
x.T
x.swapaxes(0, -1)
ops.broadcast_to(b, (x.shape[0], 4))
ops.tile(x, (2, 1, 3))
ops.tile(b, (x.shape[0], 2))
ops.flip(x, (0, 2))
ops.concat((x, y[:, :2]), 1) | np.concatenate((x, y[:, :2]), 1)
ops.stack([x, y], -1)
ops.split(x, 4, 2) | x[..., :4], x[..., 4:]
ops.split(x, [1, 3], 1) | x[:, :1], x[:, 1:]
ops.chunk(x, 3, -1) | tuple(np.split(x, 3, -1))
ops.unstack(x, 1) | tuple(x.swapaxes(0, 1))
ops.where(x > 0, x, y)
x.masked_fill(y > 0, -9.0) | np.where(y > 0, np.float32(-9), x)
ops.tril(x, 1)
ops.triu(x, -1)
ops.zeros((x.shape[0], 2)) | np.zeros((5, 2), np.float32)
ops.ones(3, int32)
ops.full((x.shape[0],), 2.5) | np.full(5, 2.5, np.float32)
ops.zeros_like(i)
ops.ones_like(x)
ops.arange(x.shape[0])
ops.arange(0.5, 2, 0.4) | np.arange(0.5, 2, 0.4, dtype=np.float32)
ops.eye(2, 3) | np.eye(2, 3, dtype=np.float32)
x[:, -1]
x[1:, None, ..., ::2]
x[::-1, 3:0:-2]
x[-1, 2, 3]
x[:, [2, 0, 2]]
w[i % 3]
x[ops.arange(x.shape[0]), i[:, 0]]
x[:, i[:, 0], i[:, 1]]
image[:, i[:, 0], :, 1]
ops.gather(x, i, 1) | x[:, i]
ops.gather_elements(x[:, 0], 1, i) | np.take_along_axis(x[:, 0], i, 1)
ops.gather_nd(image[0], i) | image[0][i[:, 0], i[:, 1]]
ops.one_hot(i, 4) | np.eye(4, dtype=np.int64)[i]
ops.relu(x) | np.maximum(x, 0)
ops.relu6(x * 3) | np.clip(x * 3, 0, 6)
ops.leaky_relu(x) | np.maximum(x, 0.2 * x)
ops.prelu(x, b) | np.where(x > 0, x, x * b[:, None])
ops.elu(x) | np.where(x > 0, x, np.exp(x) - 1)
ops.gelu(x) | x * (1 + erf(x / 2**0.5)) / 2
ops.silu(x) | x / (1 + np.exp(-x))
ops.sigmoid(x) | 1 / (1 + np.exp(-x))
ops.hardswish(x) | x * np.clip(x + 3, 0, 6) / 6
ops.hardsigmoid(x) | np.clip(x + 3, 0, 6) / 6
ops.softplus(x) | np.log1p(np.exp(x))
ops.softmax(x, 1) | np.exp(x) / np.exp(x).sum(1, keepdims=True)
ops.log_softmax(x) | log_softmax(x)
ops.dense(x, w, b[:3]) | x @ w.T + b[:3]
ops.bias_add(image, b) | image + b[:, None, None]
ops.conv2d(image, filters) | convolved(image, filters)
ops.max_pool2d(image, 2) | windows(image, 2)[:, :, ::2, ::2].max((4, 5))
ops.avg_pool2d(image, 3) | windows(image, 3).mean((4, 5))
ops.adaptive_avg_pool2d(image, (2, None)) | image.reshape(5, 4, 2, 3, 6).mean(3)
ops.dropout(x, 0.5, False) | x
ops.if_training(x, y, False) | y
ops.batch_norm(x[..., 0], b, b * b, b, -b, eps=1.0) | (x[..., 0] - b) * b / (b * b + 1) ** 0.5 - b
ops.scaled_dot_product_attention(x, y, p, scale=1) | np.exp(log_softmax(x @ y.mT)) @ p
ops.layer_norm(x, (6,), eps=0.1) | (x - x.mean(2)[..., None]) / (x.var(2)[..., None] + 0.1) ** 0.5
ops.pad(x, (1, 2, 0, -1), value=3.0) | np.pad(x[:, :3], ((0, 0), (0, 0), (1, 2)), constant_values=3)
ops.pad(x, (2, 1), "reflect") | np.pad(x, ((0, 0), (0, 0), (2, 1)), "reflect")
ops.pad(x, (2, 1), "replicate") | np.pad(x, ((0, 0), (0, 0), (2, 1)), "edge")
ops.pad(x, (2, 1), "circular") | np.pad(x, ((0, 0), (0, 0), (2, 1)), "wrap")
ops.interpolate(image, (12, 3)) | image.repeat(2, 2)[..., ::2]
ops.interpolate(x, 3, mode="linear") | (x[..., ::2] + x[..., 1::2]) / 2
ops.pixel_shuffle(image, 2)[:, 0, 1::2, ::2] | image[:, 2]
ops.sinh(y)
ops.cosh(y)
ops.expm1(y)
ops.log1p(p)
ops.atan(x) | np.arctan(x)
ops.asin(p / 3) | np.arcsin(p / 3)
ops.acos(p / 3) | np.arccos(p / 3)
ops.outer(x[:, 0, 0], b)
ops.cumprod(x, 2)
ops.cumprod(x * (y > -1), 1)
ops.roll(x, (1, -2), (1, 2))
ops.roll(w, 4)
ops.repeat_interleave(x, 2, 1) | x.repeat(2, 1)
ops.repeat_interleave(x, (2, 0, 1, 3), 1) | x.repeat((2, 0, 1, 3), 1)
ops.unfold(image, 3) | windows(image, 3).transpose(0, 1, 4, 5, 2, 3).reshape(5, 36, 16)
ops.pixel_unshuffle(image, 2)[:, 2::4] | image[:, :, 1::2, ::2]
ops.adaptive_max_pool2d(image, 2) | windows(image, 3)[:, :, ::3, ::3].max((4, 5))
ops.group_norm(x, 4) | (x - x.mean(2)[..., None]) / (x.var(2)[..., None] + 1e-5) ** 0.5
ops.conv3d(image[:, None], filters[:, None])[:, :, 0] | convolved(image, filters)
ops.conv_transpose2d(image[:, :2], filters)[..., 2:6, 2:6] | convolved(image[:, :2], turned)
ops.tensor_scatter_elements(x[:, 0] * 0, i, y[:, 0, :2], 1, "add").sum(1) | y[:, 0, :2].sum(1)
ops.randint(3, 4, (2, 2)) | np.full((2, 2), 3)
ops.multinomial(ops.eye(3), 2) | np.int32([[0, 0], [1, 1], [2, 2]])
ops.if_training(x, y, False) | y
ops.batch_norm(x, b, b * b, b, b * 0, eps=1e-12) | (x - b[:, None]) * np.sign(b)[:, None]
ops.scaled_dot_product_attention(x, y, p, scale=1.0) | np.exp(log_softmax(x @ y.swapaxes(1, 2))) @ p
ops.Add()(x, ops.Mul()(y, 2)) | x + y * 2
ops.MatMul(transpose_b=True)(x[:, 0], w) | x[:, 0] @ w.T
ops.BatchMatMul(transpose_a=True)(x, y) | x.swapaxes(1, 2) @ y
ops.ReduceMean(keep_dims=True)(image, (2, 3)) | image.mean((2, 3), keepdims=True)
ops.ReduceSum()(x) | x.sum()
ops.Argmax(1)(x) | x.argmax(1).astype(np.int32)
ops.CumSum(True, True)(x, 1) | x[:, ::-1].cumsum(1)[:, ::-1] - x
ops.Concat(2)((x, y)) | np.concatenate((x, y), 2)
ops.Split(1, 2)(x) | x[:, :2], x[:, 2:]
ops.Slice()(x, (0, 1, 2), (-1, 2, 3)) | x[:, 1:3, 2:5]
ops.StridedSlice()(x, (0, 1), (2, 4), (1, 2)) | x[:2, 1:4:2]
ops.Reshape()(x, (ops.Shape()(x)[0], -1)) | x.reshape(5, -1)
ops.OneHot(1)(i, 4, b[0], b[1]) | np.where(np.eye(4)[i].swapaxes(1, 2), b[0], b[1])
ops.GeLU()(x) | x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
ops.L2Normalize(2)(x) | x / np.linalg.norm(x, axis=2, keepdims=True)
ops.Pad(((0, 0), (1, 0), (0, 2)))(x) | np.pad(x, ((0, 0), (1, 0), (0, 2)))
ops.Conv2D(2, 3)(image, filters) | convolved(image, filters)
ops.MaxPool(3)(image) | windows(image, 3).max((4, 5))
ops.AvgPool(2, 2)(image) | windows(image, 2)[:, :, ::2, ::2].mean((4, 5))
ops.clip_by_global_norm((b, w), 2.0)[0] | 2 * b / np.linalg.norm(np.r_[b, w.ravel()])
"""
CASES = {
    ours: theirs or ours.replace("ops.", "np.")
    for ours, _, theirs in (line.partition(" | ") for line in TABLE.strip().splitlines())
}
every_case = pytest.mark.parametrize("expression", CASES)


def evaluate(expression, inputs):
    scope = {"ops": ops, "int32": dtypes.int32, **inputs}
    return list(flatten_outputs(eval(expression, scope)))


def tensors(arrays):
    return {name: Tensor(array) for name, array in arrays.items()}


def in_numpy(expression):
    scope = {
        "np": np,
        "log_softmax": lambda x: x - np.log(np.exp(x).sum(-1, keepdims=True)),
        "int32": np.int32,
        "erf": lambda x: np.vectorize(math.erf)(x).astype(x.dtype),
        "windows": lambda x, size: np.lib.stride_tricks.sliding_window_view(x, (size,) * 2, (2, 3)),
    }
    scope["convolved"] = lambda x, w: np.einsum("nchwij,ocij->nohw", scope["windows"](x, 3), w)
    scope["turned"] = SINGLE["filters"].swapaxes(0, 1)[..., ::-1, ::-1]
    result = eval(CASES[expression], scope | SINGLE)
    return result if isinstance(result, tuple) else (result,)


def assert_same(got, want, tolerance=2e-5):
    for one, other in zip(got, want, strict=True):
        assert one.dtype == other.dtype
        reference.assert_close(np.asarray(one, float), np.asarray(other, float), tolerance)


@every_case
def test_values_and_dtypes_are_numpys(expression):
    assert_same(evaluate(expression, tensors(SINGLE)), in_numpy(expression))


@every_case
def test_a_symbolic_batch_gives_the_same(expression):
    class Expression(nn.Cell):
        def construct(self, *inputs):
            return evaluate(expression, dict(zip(SINGLE, inputs, strict=True)))

    concrete = {name: TensorDesc(array.shape, array.dtype) for name, array in SINGLE.items()}
    symbolic = concrete | {
        name: TensorDesc(("N", *concrete[name].shape[1:]), concrete[name].dtype) for name in BATCHED
    }
    graph = specialise(record(Expression(), symbolic, training=False), list(concrete.values()))
    outputs = ReferencePlan(graph).run(list(SINGLE.values()))
    assert_same(outputs, in_numpy(expression))
    assert [y.shape for y in outputs] == [value.shape for value in graph.outputs.values()]


@pytest.mark.parametrize("expression", [case for case in CASES if "stop_gradient" not in case])
def test_gradients_are_the_slopes_along_a_random_direction(expression):
    floats = {name: array for name, array in INPUTS.items() if array.dtype.kind == "f"}

    def total(moved):
        outputs = evaluate(expression, tensors(INPUTS) | dict(zip(floats, moved, strict=True)))
        draw = np.random.default_rng(1).normal
        return sum((y * Tensor(draw(size=y.shape))).sum() for y in outputs)

    draw = np.random.default_rng(2).normal
    steps = [draw(size=array.shape) * 1e-7 for array in floats.values()]
    ahead, behind = (
        float(total([Tensor(a + sign * s) for a, s in zip(floats.values(), steps, strict=True)]))
        for sign in (1, -1)
    )
    found = ops.grad(total)(list(floats.values()))
    slope = sum((np.asarray(g) * step).sum() for g, step in zip(found, steps, strict=True))
    assert slope == pytest.approx((ahead - behind) / 2, rel=1e-5, abs=1e-12)


class Calls(list):
    def call_function(self, node_type, arguments, proceed):
        assert set(arguments) == {port.name for port in node_type.ports} | set(node_type.attributes)
        self.append(node_type.name)
        return proceed()


def observed(*expressions):
    token = observer.set(calls := Calls())
    try:
        for expression in expressions:
            evaluate(expression, tensors(SINGLE))
    finally:
        observer.reset(token)
    return calls


def test_every_registered_function_has_a_case():
    registered = {name for name, each in NODE_TYPES.items() if each.python_name.startswith("ops.")}
    assert set(observed(*CASES)) == registered


def test_an_observer_sees_each_call_once():
    assert observed("ops.ReduceMean()(x[:, 0] + 1)") == ["GetItem", "Add", "ReduceMean"]


@pytest.mark.parametrize("node_type", NODE_TYPES.values(), ids=NODE_TYPES)
def test_every_attribute_starts_with_a_value_that_it_accepts(node_type):
    assert node_type.help
    for attribute in node_type.attributes.values():
        starts = [each for each in (attribute.default, attribute.palette) if each is not MISSING]
        assert attribute.help
        assert starts or attribute.follows
        for start in starts:
            assert attribute.parse(start, node_type.name) == start


PRIMITIVES = {
    "x": "Neg Abs Sign Exp Square Sin Cos Erf Floor Ceil Round IsNan IsFinite ReLU ReLU6 Sigmoid "
    "Tanh HSwish HSigmoid Softplus Elu Softmax LogSoftmax Flatten ZerosLike OnesLike Argmin "
    "ReduceMax ReduceMin Squeeze Unstack",
    "p": "Log Sqrt Rsqrt Reciprocal",
    "x, p": "Sub Div RealDiv FloorDiv FloorMod Maximum Minimum Equal NotEqual Less LessEqual "
    "Greater GreaterEqual",
    "p, y": "Pow",
    "x > 0, y > 0": "LogicalAnd LogicalOr",
    "x > 0": "LogicalNot ReduceAll ReduceAny",
    "x, 1": "ExpandDims ReduceProd CumSum TopK",
    "i, 1": "ReduceSum",
    "x, (2, 0, 1)": "Transpose Tile",
    "x, b": "PReLU BiasAdd",
    "x > 0, x, y": "Select",
    "x, y > 0, 2.0": "MaskedFill",
    "x[:, 0], 1, i": "GatherD",
    "x, i, 1": "Gather",
    "x, int32": "Cast",
    "[x, y]": "Stack",
    "(2, 3), int32": "Zeros Ones",
    "int32, (2, 3), 7": "Fill",
}
ASKED = [
    *CASES,
    *[f"ops.{name}()({given})" for given, names in PRIMITIVES.items() for name in names.split()],
]
PEER_SCRIPT = """
import inspect, json
import numpy as np
import mindspore
from mindspore import Tensor, int32, nn, ops

def signature(target):
    if isinstance(target, type):
        target = (target.__mro__[1] if target in (nn.LSTM, nn.GRU, nn.RNN) else target).__init__
    rows = inspect.signature(target).parameters.values()
    rows = [p for p in rows if p.name not in ("self", "mode") or p.default is not p.empty]
    return [[p.name, repr(p.default), p.kind.name] for p in rows]

expressions, names = json.load(open("asked.json"))
inputs, results, failures = dict(np.load("inputs.npz")), {}, {}
for number, expression in enumerate(expressions):
    try:
        tensors = {name: Tensor(array) for name, array in inputs.items()}
        result = eval(expression, {"ops": ops, "int32": int32, **tensors})
        for position, y in enumerate(result if isinstance(result, (tuple, list)) else [result]):
            results[f"{number}/{position}"] = y.asnumpy()
    except Exception as error:
        failures[expression] = str(error)[:200]
np.savez("results.npz", **results)
json.dump([failures, {name: signature(eval(name)) for name in names}], open("answers.json", "w"))
"""
# The first two are our own, and MindSpore takes the third through its **kwargs.
UNDECLARED = (("Dense", "adapter_rank"), ("Embedding", "padding_learns"), ("RNN", "nonlinearity"))
OUR_OWN = (
    "GetItem", "IfTraining", "RMSNorm", "ScaledDotProductAttention", "GaussianLatent",
    "DiffusionNoise", "LearnedPositions", "SinusoidalPositions", "RotaryPositions", "SelfAttention",
    "CausalSelfAttention", "GatedMLP",
)  # fmt: skip
SPELLED_IN_MINDSPORE = [each for each in NODE_TYPES.values() if each.name not in OUR_OWN]


@pytest.fixture(scope="module")
def mindspore(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mindspore")
    names = [each.python_name for each in SPELLED_IN_MINDSPORE]
    left_out = {NODE_TYPES[name].python_name for name in OUR_OWN} | {"ops.ResizeBilinear"}
    names += {f"ops.{name}" for name in ops.__all__} - left_out
    # MindSpore runs kernels in the background, so a missing one could fail the next case.
    asked = ["x" if case in MINDSPORE_DIFFERS else case for case in ASKED]
    (folder / "asked.json").write_text(json.dumps([asked, names]))
    np.savez(folder / "inputs.npz", **SINGLE)
    reference.run_in_peer("mindspore", PEER_SCRIPT, folder)
    failures, signatures = json.loads((folder / "answers.json").read_text())
    return failures, signatures, dict(np.load(folder / "results.npz"))


MINDSPORE_DIFFERS = {
    "ops.full((x.shape[0],), 2.5)": "it truncates the value to int64",
    "x[::-1, 3:0:-2]": "it reads other elements than NumPy does",
    "ops.layer_norm(x, (6,), eps=0.1)": "it has no CPU kernel",
    **{case: "it has no CPU kernel" for case in CASES if re.search("einsum|roll|conv_trans", case)},
    **{case: "it lacks this" for case in CASES if re.search("if_training|scaled_dot", case)},
    **{case: "it has no such function" for case in CASES if re.search("if_train|dot_prod", case)},
}


@pytest.mark.peer
@pytest.mark.parametrize("expression", [case for case in ASKED if case not in MINDSPORE_DIFFERS])
def test_mindspore_gives_the_same(expression, mindspore):
    failures, _, results = mindspore
    assert failures.get(expression) is None
    prefix = f"{ASKED.index(expression)}/"
    theirs = [array for key, array in results.items() if key.startswith(prefix)]
    assert_same(evaluate(expression, tensors(SINGLE)), theirs, 2e-4)


@pytest.mark.peer
@pytest.mark.parametrize("node_type", SPELLED_IN_MINDSPORE, ids=lambda each: each.name)
def test_arguments_have_mindspores_names_order_and_defaults(node_type, mindspore):
    theirs = mindspore[1][node_type.python_name]
    if theirs and theirs[0][2] == "VAR_POSITIONAL":
        pytest.skip("MindSpore does not declare these arguments")
    defaults = {name: default for name, default, _ in theirs}
    for position, ours in enumerate(inspect.signature(node_type.target).parameters.values()):
        if (node_type.name, ours.name) in UNDECLARED:
            continue
        assert ours.name in defaults
        assert ours.kind is ours.KEYWORD_ONLY or theirs[position][0] == ours.name
        # The default initializers are those of the manual, where 2.10 has None.
        if not (ours.name.endswith("_init") and defaults[ours.name] == "None"):
            assert re.sub(r"mindspore\.(\w+)", r"'\1'", defaults[ours.name]) == repr(ours.default)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk", "one size for each letter"),
        ("ii,jk", "diagonal"),
        ("ijk,jk", "does not name the axes"),
        ("ij,ij->k", "letters of its operands"),
        ("ij", "a term for each of its 2"),
    ],
)
def test_einsum_names_what_is_wrong(equation, message):
    with pytest.raises(CellcraftError, match=message):
        ops.einsum(equation, np.ones((2, 3)), np.ones((2, 3)))


def test_noise_has_its_distribution():
    uniform, normal = ops.rand(200_000, seed=1).asnumpy(), ops.randn(200_000, seed=1).asnumpy()
    levels = np.linspace(0.01, 0.99, 50)
    np.testing.assert_allclose(np.quantile(uniform, levels), levels, atol=0.005)
    bell = [NormalDist().inv_cdf(level) for level in levels]
    np.testing.assert_allclose(np.quantile(normal, levels), bell, atol=0.03)
    assert abs(np.corrcoef(normal[1:], normal[:-1])[0, 1]) < 0.01
