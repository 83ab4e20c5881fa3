"""The kernels against the operators' NumPy definitions: values and gradients."""

import numpy as np
import pytest

from cellcraft_kernel.devices.cuda import driver
from cellcraft_kernel.devices.cuda.program import Geometry
from cellcraft_kernel.graph import OPERATORS, constant, random_source
from cellcraft_kernel.operators import dropout, indexing, logic, losses, reductions, shape
from cellcraft_kernel.operators.activations import Clip, Gelu, LogSoftmax, Relu, Softmax
from cellcraft_kernel.operators.attention import attention
from cellcraft_kernel.operators.broadcasting import Expand, ReduceSum
from cellcraft_kernel.operators.convolution import Conv, ConvTranspose
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.noise import Noise
from cellcraft_kernel.operators.normalization import (
    BatchNormalization,
    BatchNormTraining,
    LayerNormalization,
)
from cellcraft_kernel.operators.pooling import AveragePool, MaxPool
from cellcraft_kernel.operators.recurrent import GRU, LSTM
from cellcraft_kernel.operators.resize import Resize
from tests.kernel.cpu.comparison import normal
from tests.kernel.cuda.on_device.comparison import check, size

N, WIDE = size(2, 67), size(1, 13)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("kind", "strides", "pads", "dilations", "groups", "channels", "kernel", "sizes"),
    [
        (Conv, (2, 1), (0, 1, 1, 2), (1, 1), 1, (4, 5), (3, 2), (5, 3)),
        (Conv, (1, 1), (1, 1, 1, 1), (1, 1), 3, (1, 1), (3, 3), (3, 4)),
        (ConvTranspose, (2,), (1, 0), (1,), 2, (4, 4), (3,), (5,)),
        slow(Conv, (3, 2), (2, 0, 0, 1), (2, 2), 2, (2, 4), (2, 2), (7, 6)),
        slow(Conv, (2, 2), (0, 0, 0, 0), (1, 1), 1, (4, 4), (1, 1), (4, 5)),
        slow(Conv, (1, 2, 1), (1, 0, 0, 0, 1, 1), (1, 1, 2), 1, (2, 4), (2, 2, 2), (2, 3, 3)),
        slow(ConvTranspose, (4, 3), (0, 2, 1, 0), (2, 1), 1, (2, 4), (3, 2), (3, 4)),
    ],
)
def test_convolutions(kind, strides, pads, dilations, groups, channels, kernel, sizes):
    inputs, outputs = (count * (WIDE if count > 1 else 1) for count in channels)
    filters = (groups * outputs, inputs) if kind is Conv else (groups * inputs, outputs)
    weights = normal(*filters, *kernel), normal(groups * outputs)
    check(kind(strides, pads, dilations, groups), [normal(N, groups * inputs, *sizes)], weights)


@pytest.mark.parametrize(("flipped", "alpha"), [(False, 1.0), slow(True, 0.5)])
def test_dense_layers_with_epilogues(flipped, alpha):
    def layers(x, first, bias, second):
        hidden = Clip(-1, 2)(Gemm(alpha, 1 / alpha, flipped, not flipped)(x, first, bias))
        return Relu()(Gemm()(hidden, second) + (shape.Transpose((1, 0))(x) if flipped else x))

    x, first = normal(size(5, 130), 35 * WIDE), normal(35 * WIDE, 6 * WIDE) / 8
    weights = first if flipped else first.T, normal(6 * WIDE), normal(6 * WIDE, 35 * WIDE)
    check(layers, [x.T if flipped else x], weights)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(70, 18, 66), (140, 5, 20), (20, 300, 6)])
def test_products_in_the_blocks_that_a_card_gets(sizes, monkeypatch):
    monkeypatch.setattr(driver, "GEOMETRY", Geometry())
    check(MatMul(), [normal(*sizes[:2]), normal(*sizes[1:])], differentiate=False)


@pytest.mark.parametrize(
    ("a", "b"),
    [((2, 1, 4, 3), (2, 3, 5)), slow((3,), (2, 3, 4)), slow((2, 4, 3), (3,)), slow((3,), (3,))],
)
def test_matrix_stacks(a, b):
    check(lambda a, b: MatMul()(a, b) * 0.3, [normal(*a), normal(*b, seed=2)])


@pytest.mark.parametrize(
    "operator",
    [
        MaxPool((3, 2), (2, 1), (1, 0, 1, 1), ceil_mode=True),
        AveragePool((2, 3), (2, 2), (1, 1, 1, 1), ceil_mode=True),
        slow(MaxPool((2, 2), (1, 3), (0, 0, 0, 0), (2, 1))),
        slow(MaxPool((1, 1), (2, 2), (0, 0, 0, 0))),
        slow(AveragePool((5, 4), (1, 1), (1, 0, 0, 0), count_include_pad=True)),
    ],
)
def test_pooling_where_elements_tie(operator):
    check(lambda x: operator(Relu()(x)), [normal(N, 2, 5, 4).round()])


@pytest.mark.parametrize("kind", [BatchNormTraining, BatchNormalization])
def test_batch_norm_with_a_residual(kind):
    def block(x, shortcut, *parameters):
        y, *others = kind().all_outputs(x, *parameters)
        return Clip(0, 6)(y + shortcut), *others

    x, shortcut = (normal(N, 2 * WIDE, 3, 4 * WIDE, seed=seed) for seed in (2, 3))
    parameters = [normal(2 * WIDE, seed=seed) for seed in (4, 5, 6)] + [1 + normal(2 * WIDE) ** 2]
    check(block, [x + 100 * (kind is BatchNormTraining), shortcut], parameters, tolerance=1e-3)


def test_layer_norm():
    weights = [normal(2, 3 * WIDE, seed=seed) for seed in (2, 3)]
    check(LayerNormalization(1), [normal(N, 2, 3 * WIDE)], weights)


@pytest.mark.parametrize("operator", [Softmax(), slow(LogSoftmax(1))])
def test_softmax(operator):
    check(operator, [50 * normal(N, 3, 4 * WIDE)])


@pytest.mark.parametrize(
    ("ignored", "reduction", "sizes"),
    [(0, "mean", ()), slow(-100, "none", (2,)), slow(None, "sum", ())],
)
def test_cross_entropy(ignored, reduction, sizes):
    labels = np.random.default_rng(0).integers(4, size=(2 * N, *sizes), dtype=np.int32)
    labels.flat[0] = ignored or 0
    loss, mask = losses.SoftmaxCrossEntropyLoss(ignored, reduction), losses.LabelMask(ignored)
    check(lambda *both: (loss(*both), mask(*both)), [5 * normal(2 * N, 4, *sizes), labels])


def indices(*sizes):
    return constant(np.random.default_rng(0).integers(-2, 2, sizes))


REARRANGEMENTS = {
    "transposed": lambda x: shape.Reshape((12, N))(shape.Transpose((2, 1, 0))(x)),
    "reversed": lambda x: indexing.Slice((-1,), (-99,), (2,), (-3,))(x),
    "joined": lambda x: shape.Concat(1)(*shape.Split(1, (1, 2)).all_outputs(x)[::-1]),
    "padded": indexing.Pad((0, 1, 0, 1, 0, 2), constant_value=2),
    "reflected": indexing.Pad((0, 1, 2, 0, 2, 0), "reflect"),
    "gathered": lambda x: indexing.Gather(1)(x, indices(2, 3)),
    "elements": lambda x: indexing.GatherElements(-1)(x, indices(2, 2, 5)),
    "points": lambda x: indexing.GatherND()(x, indices(5, 2)),
    "expanded": lambda x: ReduceSum((0, 1, 2, 3))(Expand((3, N, 3, 4))(x)),
    "centred": lambda x: x - reductions.ReduceMean((0, 2))(x),
    "largest": reductions.ReduceMax((1,), False),
    "multiplied": reductions.ReduceProd((2,)),
    "running": lambda x: reductions.CumSum(1)(reductions.CumSum(2, True)(x)),
    "found": lambda x: (x, reductions.ArgMax(1)(x), reductions.ArgMin(2, False)(x)),
    "best": lambda x: reductions.TopK(2, 1).all_outputs(Relu()(x)),
    "worst": lambda x: reductions.TopK(3, -1, False).all_outputs(OPERATORS["Sqrt"]()(x)),
    "nearest": Resize((5, 3), (1, 2)),
    "linear": Resize((5, 3), (1, 2), "linear"),
    "dropped": lambda x: dropout.dropout(dropout.dropout(x, 0.3), 0.5),
    "noisy": lambda x: x * Noise(3)(x, random_source()[0]),
    "empty": lambda x: MatMul()(*[indexing.Slice((0,), (0,), (n,), (1,))(x) for n in (2, 1)]),
}
QUICK = ("gathered", "dropped", "noisy", "transposed")


@pytest.mark.parametrize("name", [n if n in QUICK else slow(n) for n in REARRANGEMENTS])
def test_views_picks_and_reductions(name):
    check(REARRANGEMENTS[name], [normal(N, 3, 4)])


@pytest.mark.parametrize(
    "names",
    [
        "Gelu Sigmoid Tanh",
        slow("Neg Abs Sign LeakyRelu Elu Softplus HardSigmoid HardSwish Erf Exp Log Sqrt Expm1"),
        slow("Log1p Reciprocal Sin Cos Floor Ceil Round Tan Asin Acos Atan Sinh Cosh Asinh Acosh"),
    ],
)
def test_functions(names):
    x = np.float32([-2.5, -1.2, -0.5, 0.3, 0.5, 1.5, 2.7, np.nan])
    for operator in [Gelu("tanh"), *[OPERATORS[name]() for name in names.split()]]:
        check(operator, [x], tolerance=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint8"])
def test_arithmetic_and_logic_in_each_dtype(dtype):
    def everything(a, b):
        names = "Add Sub Mul Div Max Min Equal Less Greater And Or Xor"
        results = [OPERATORS[name]()(a, b) for name in names.split()]
        results += [OPERATORS["Mod"](fmod)(a, b) for fmod in (True, dtype[0] == "f")]
        results += [OPERATORS[name]()(a) for name in ("Abs", "Sign", "Not", "Neg", "IsInf")]
        results += [OPERATORS["Pow"]()(a, b)] if dtype[0] == "f" else []
        chosen = logic.Where()(logic.Less()(a, b), a, b)
        return *results, logic.cast(chosen, "int16"), MatMul()(a, b), reductions.ReduceMin((1,))(a)

    a, b = np.array([[7, -7, 0], [-2, 5, 9]]), np.array([2, -3, 4])
    check(everything, [a.astype(dtype), b.astype(dtype)], differentiate=False)


@pytest.mark.parametrize(
    ("kind", "direction", "is_ragged"),
    [(LSTM, "forward", False), slow(LSTM, "bidirectional", True), slow(GRU, "bidirectional", True)],
)
def test_recurrent_layers(kind, direction, is_ragged):
    def run(x, state, *weights):
        lengths = [constant(np.arange(batch) % 4, np.int32)] * is_ragged
        states = [state * scale for scale in (1, 0.5)[: kind.states]]
        y, *finals = kind(hidden, direction).all_outputs(x, *weights, *states, *lengths)
        return sum(finals, y), *finals

    batch, hidden, sides = 2 * N, size(2 + 2 * is_ragged, 40), 1 + (direction == "bidirectional")
    rows = kind.gates * hidden
    weights = [normal(sides, *sizes) / 4 for sizes in [(rows, 2), (rows, hidden), (2 * rows,)]]
    check(run, [normal(3, batch, 2), normal(sides, batch, hidden)], weights)


@pytest.mark.slow
def test_attention_with_groups_dropout_and_a_query_that_sees_nothing():
    steps = 3 * WIDE
    inputs = [normal(1, heads, steps, 2, seed=n) for n, heads in enumerate((2, 1, 1))]
    check(lambda *values: attention(values, 0.7, True, 0.3), [*inputs, np.arange(steps)[None] > 0])
