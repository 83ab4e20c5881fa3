"""The tuned kernels against the operators' NumPy definitions: values and gradients."""

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from cellcraft_kernel.devices.cpu import CpuPlan
from cellcraft_kernel.devices.cpu.target import host
from cellcraft_kernel.devices.reference import ReferencePlan
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import OPERATORS, constant
from cellcraft_kernel.operators import activations, dropout, indexing, logic, losses, shape
from cellcraft_kernel.operators.activations import Clip, LogSoftmax, Relu, Softmax
from cellcraft_kernel.operators.broadcasting import Expand, ReduceSum
from cellcraft_kernel.operators.convolution import Conv, ConvTranspose
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.normalization import (
    BatchNormalization,
    BatchNormTraining,
    LayerNormalization,
)
from cellcraft_kernel.operators.pooling import AveragePool, MaxPool
from cellcraft_kernel.operators.recurrent import GRU, LSTM
from cellcraft_kernel.operators.reductions import CumSum, ReduceMax, ReduceMean, ReduceMin
from cellcraft_kernel.operators.resize import Resize
from cellcraft_kernel.operators.shape import Reshape, Transpose
from tests.kernel.cpu.comparison import check, normal, note_kernels, record

seeded = settings(max_examples=40, derandomize=True, deadline=None, phases=[Phase.generate])
batches = st.sampled_from([1, 2, 3, 5, 8])
threads = st.integers(1, 3)
widths = st.sampled_from([1, 2, 3, 6, 8, 15, 16, 17, 32, 37, 48, 70])
shapes = st.lists(st.sampled_from([1, 2, 3, 5, 16, 19, 40]), min_size=1, max_size=3).map(tuple)


def each_axis(draw, rank, low, high):
    return tuple(draw(st.integers(low, high)) for _ in range(rank))


def check_if_it_fits(*arguments, **options):
    try:
        check(*arguments, **options)
    except ShapeError:
        assume(False)


@settings(seeded, max_examples=150)
@given(st.data(), batches, threads, st.booleans(), st.sampled_from([1, 2, 2, 2, 3]))
def test_convolutions(data, batch, threads, transposed, rank):
    draw = data.draw
    groups = draw(st.sampled_from([1, 1, 1, 2, 5, 19]))
    inner = widths if groups == 1 and rank < 3 else st.sampled_from([1, 1, 2, 5])
    inputs, outputs, kernel = draw(inner), draw(inner), each_axis(draw, rank, 1, 4)
    geometry = [each_axis(draw, *each) for each in [(rank, 1, 3), (2 * rank, 0, 2), (rank, 1, 2)]]
    operator = (ConvTranspose if transposed else Conv)(*geometry, groups)
    filters = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    x = normal(batch, groups * inputs, *each_axis(draw, rank, 1, 9))
    weights = [normal(*filters, *kernel), normal(groups * outputs)][: draw(st.integers(1, 2))]
    check_if_it_fits(operator, [x], weights, threads)


@seeded
@given(st.data(), batches, threads, st.sampled_from([16, 24, 37, 64]), st.sampled_from([16, 35]))
def test_residual_blocks_by_winograd(data, batch, threads, outer, inner):
    def block(x, first, second, bias):
        hidden = activations.Tanh()(Conv((1, 1), (1, 1, 1, 1), (1, 1))(x, first))
        return Conv((1, 1), (pad, 2 - pad, 2 - pad, pad), (1, 1))(hidden, second, bias) + x

    pad, x = data.draw(st.integers(0, 2)), normal(batch, outer, *each_axis(data.draw, 2, 7, 17))
    weights = normal(inner, outer, 3, 3) / 16, normal(outer, inner, 3, 3) / 16, normal(outer)
    check(block, [x], weights, threads)


@seeded
@given(st.data(), batches, threads, st.sampled_from([1, 3, 16, 19]), st.sampled_from([5, 16, 20]))
def test_layers_that_write_inside_the_next_ones_border(data, batch, threads, inputs, width):
    def layers(x, first, second):
        x = Relu()(Conv((1, 1), (1, 0, 1, 0), (1, 1))(x, first))
        x = Conv(each_axis(data.draw, 2, 1, 2), each_axis(data.draw, 4, 0, 2), (1, 1), width)(
            x, second
        )
        return MaxPool((2, 2), (2, 2), each_axis(data.draw, 4, 0, 1))(x)

    weights = normal(width, inputs, 2, 2), normal(width, 1, 3, 3)
    check(layers, [normal(batch, inputs, 9, 8)], weights, threads, differentiate=False)


@pytest.mark.parametrize("batch", [1, 3])
def test_winograd_takes_a_large_image_in_bands(batch):
    operator = Conv((1, 1), (1, 1, 1, 1), (1, 1))
    check(operator, [normal(batch, 16, 150, 101)], [normal(24, 16, 3, 3)])


def test_overlapping_windows_are_not_divided_when_the_batch_becomes_the_height():
    def function(x, filters):
        image = Transpose((0, 3, 1, 2))(Reshape((1, *x.shape))(x))
        return MaxPool((3, 3), (1, 1), (1, 1, 1, 1))(Conv((1, 1), (1,) * 4, (1, 1))(image, filters))

    check(function, [normal(64, 200, 3)], [normal(4, 3, 3, 3)])


@settings(seeded, max_examples=80)
@given(st.data(), batches, threads, widths, st.integers(1, 3), st.booleans())
def test_pooling(data, batch, threads, channels, rank, ceil_mode):
    draw = data.draw
    geometry = [each_axis(draw, *each) for each in [(rank, 1, 3), (rank, 1, 3), (2 * rank, 0, 1)]]
    operator = draw(
        st.sampled_from(
            [
                MaxPool(*geometry, ceil_mode=ceil_mode),
                AveragePool(*geometry, ceil_mode=ceil_mode, count_include_pad=draw(st.booleans())),
            ]
        )
    )
    before = draw(st.sampled_from([Relu(), shape.Identity()]))
    x = normal(batch, channels, *each_axis(draw, rank, 2, 7))
    check_if_it_fits(lambda x: operator(before(x)), [x], threads=threads)


@seeded
@given(batches, widths, widths, threads, st.booleans(), st.booleans(), st.sampled_from([1.0, 0.5]))
def test_dense_layers(batch, inputs, outputs, threads, flip_a, flip_b, alpha):
    def layers(x, first, bias, second):
        hidden = Clip(-1, 2)(Gemm(alpha, transA=flip_a, transB=flip_b)(x, first, bias))
        return Relu()(Gemm()(hidden, second) + (Transpose((1, 0))(x) if flip_a else x))

    x, first = normal(batch, 9 * inputs), normal(9 * inputs, outputs) / 8
    weights = first.T if flip_b else first, normal(outputs), normal(outputs, 9 * inputs)
    check(layers, [x.T if flip_a else x], weights, threads)


@seeded
@given(
    st.sampled_from([((), ()), ((4,), ()), ((), (3,)), ((4, 3), (4, 3)), ((4, 1), (3,))]),
    st.lists(widths, max_size=1), widths, st.lists(widths, max_size=1), threads,
)  # fmt: skip
def test_matrix_stacks(stacks, rows, terms, columns, threads):
    assume(rows or columns)
    a = normal(*stacks[0], *rows, terms) if rows else normal(terms)
    b = normal(*stacks[1], terms, *columns, seed=2) if columns else normal(terms)
    check(lambda a, b: MatMul()(a, b) * 0.3, [a, b], threads=threads)


@seeded
@given(batches, st.sampled_from([1, 5, 16]), st.integers(1, 3), widths, threads)
def test_attention(batch, length, heads, size, threads):
    def attend(x, projection):
        flat = Gemm(transB=True)(Reshape((batch * length, heads * size))(x), projection)
        parts = shape.Split(1, (heads * size,) * 3).all_outputs(flat)
        q, k, v = (Reshape((batch, length, heads, size))(part) for part in parts)
        scores = MatMul()(Transpose((0, 2, 1, 3))(q), Transpose((0, 2, 3, 1))(k)) * 0.2
        mixed = MatMul()(Softmax()(scores), Transpose((0, 2, 1, 3))(v))
        return Reshape(x.shape)(Transpose((0, 2, 1, 3))(mixed))

    projection = normal(3 * heads * size, heads * size) / 8
    check(attend, [normal(batch, length, heads * size)], [projection], threads)


@seeded
@given(batches, widths, st.sampled_from([(), (7,), (5, 9)]), threads, st.booleans())
def test_batch_norm_with_a_residual(batch, channels, sizes, threads, training):
    def block(x, shortcut, *parameters):
        y, *others = (BatchNormTraining if training else BatchNormalization)().all_outputs(
            x, *parameters
        )
        return Clip(0, 6)(y + shortcut), *others

    assume(sizes or batch > 3)
    x, shortcut = (normal(batch, channels, *sizes, seed=seed) for seed in (2, 3))
    parameters = [normal(channels, seed=seed) for seed in (4, 5, 6)] + [1 + normal(channels) ** 2]
    check(block, [x, shortcut], parameters, threads, tolerance=2e-4)


def test_batch_norm_keeps_the_variance_of_values_far_from_zero():
    x, ones = normal(8, 5, 9, 9) + 1000, np.ones(5, np.float32)
    check(BatchNormTraining().all_outputs, [x], [ones] * 4, differentiate=False, tolerance=2e-4)


@seeded
@given(batches, threads, st.sampled_from([(5,), (16,), (37,), (3, 20)]), st.booleans())
def test_layer_norm(batch, threads, sizes, time_first):
    def normalize(x, gamma, beta):
        x = Transpose((1, 0, *range(2, x.desc.rank)))(x) if time_first else x
        return LayerNormalization(2)(x, gamma, beta)

    check(normalize, [normal(batch, 3, *sizes)], [normal(*sizes), normal(*sizes, seed=2)], threads)


@seeded
@given(st.data(), batches, shapes, threads, st.sampled_from([Softmax, LogSoftmax]))
def test_softmax(data, batch, sizes, threads, operator):
    axis = data.draw(st.integers(-1, len(sizes)))
    check(operator(axis), [10 * normal(batch, *sizes)], threads=threads)


@seeded
@given(
    batches, widths, st.sampled_from([(), (3, 4)]), threads, st.sampled_from([None, 0, -100]),
    st.sampled_from(["mean", "sum", "none", "mask"]), st.sampled_from([np.int32, np.int64]),
)  # fmt: skip
def test_cross_entropy(batch, classes, sizes, threads, ignored, reduction, dtype):
    labels = np.random.default_rng(0).integers(classes, size=(batch, *sizes), dtype=dtype)
    labels.flat[0] = ignored or 0
    loss = losses.SoftmaxCrossEntropyLoss(ignored, reduction)
    operator = (lambda *x: x[0] * losses.LabelMask(ignored)(*x)) if reduction == "mask" else loss
    check(operator, [5 * normal(batch, classes, *sizes), labels], threads=threads)


@settings(seeded, max_examples=120)
@given(st.data(), batches, shapes, threads)
def test_chains_of_operators_on_any_layout(data, batch, sizes, threads):
    def step(x):
        draw, rank = data.draw, x.desc.rank
        axis, dims = draw(st.integers(0, rank - 1)), x.sizes
        axes = tuple(sorted(draw(st.sets(st.integers(0, rank - 1)))))
        kept = [1 if n in axes else size for n, size in enumerate(dims)]
        bounds = draw(st.sampled_from([(0, 99, 2), (-1, -99, -1), (-2, 99, 1), (-1, -99, -3)]))
        choices = [
            lambda: Transpose(tuple(draw(st.permutations(range(rank)))))(x),
            lambda: Reshape((int(np.prod(dims[:axis])), int(np.prod(dims[axis:]))))(x),
            lambda: Reshape(dims[::-1])(x),
            lambda: indexing.Slice(bounds[:1], bounds[1:2], (axis,), bounds[2:])(x),
            lambda: indexing.Pad(each_axis(draw, 2 * rank, 0, 1), constant_value=2)(x),
            lambda: shape.Concat(axis)(x, x * 2),
            lambda: Expand((2, *dims))(x),
            lambda: ReduceSum(axes)(x),
            lambda: x - ReduceMean(axes)(x),
            lambda: x * constant(normal(*kept)),
            lambda: Softmax(axis)(x),
            lambda: MatMul()(x, constant(normal(dims[-1], 18) / 4)),
            lambda: indexing.Gather(axis)(x, constant([0, -1, 0])),
            lambda: LayerNormalization(-1, 0.1)(x, *[constant(normal(dims[-1]))] * 2),
        ]
        if rank > 1:
            flipped = Transpose((*range(rank - 2), rank - 1, rank - 2))
            statistics = [constant(normal(dims[1]))] * 4
            choices.append(lambda: MatMul()(x, flipped(x)) * 0.1)
            choices.append(lambda: MatMul()(flipped(x), x) * 0.1)
            choices.append(lambda: BatchNormTraining(0.1)(x, *statistics))
        if 2 < rank < 6:
            ones = (1,) * (rank - 2)
            filters = constant(normal(5, dims[1], *[2] * (rank - 2)) / 4)
            choices.append(lambda: Relu()(Conv(ones, ones * 2, ones)(x, filters)))
        return draw(st.sampled_from(choices))()

    check(lambda x: step(step(step(x))), [normal(batch, *sizes)], threads=threads)


UNARY = (
    "Neg Abs Sign Relu Clip LeakyRelu Elu Sigmoid Tanh Softplus HardSigmoid HardSwish Gelu Erf Exp"
)


@pytest.mark.parametrize("name", [*UNARY.split(), "Log", "Sqrt", "Reciprocal"])
def test_functions_stay_native(name):
    x = 3 * normal(5, 301)
    check(OPERATORS[name](), [x if name in UNARY else np.abs(x) + 0.1], tolerance=2e-6)


@pytest.mark.parametrize(
    "name", [*UNARY.split(), "Log", "Log1p", "Expm1", "Round", "Floor", "Ceil"]
)
def test_functions_at_the_ends_of_their_range(name):
    sizes = [0, 1e-30, 1e-6, 0.5, 1, 1.5, 2.5, 20, 88, 100, 2**23 + 1, 1e18, np.inf, np.nan]
    x = np.array([sizes, np.negative(sizes)], np.float32)
    graph, arrays = record(OPERATORS[name](), [x], differentiate=False)
    (got,), (want,) = CpuPlan(graph).run(arrays), ReferencePlan(graph).run(arrays)
    np.testing.assert_allclose(
        got, want, rtol=2e-6, atol=5e-7 if name in ("Erf", "Gelu") else 1e-37
    )


def test_log_softmax_keeps_small_shares():
    graph, arrays = record(
        LogSoftmax(), [np.float32([[0, -17, -30], [2, 2, -9]])], differentiate=False
    )
    np.testing.assert_allclose(CpuPlan(graph).run(arrays), ReferencePlan(graph).run(arrays), 1e-6)


@pytest.mark.parametrize("name", ["Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"])
@pytest.mark.parametrize("other", [(), (37,), (5, 1, 1), (3, 1), (5, 3, 37)])
def test_binary_operators_broadcast(name, other):
    check(OPERATORS[name](), [normal(5, 3, 37), np.asarray(normal(*other, seed=2) + 4)])


def test_truth_values_pass_between_native_code_and_numpy():
    def choose(x, flags):
        big = logic.And()(logic.Greater()(x, constant(np.float32(0))), logic.Not()(flags))
        counts = CumSum(1)(logic.cast(big, "int16"))
        return logic.Where()(big, x, logic.cast(counts, "float32")), big, counts

    check(choose, [normal(4, 21), normal(4, 21, seed=2) > 0], native=False)


@pytest.mark.parametrize("dtype", ["float64", "float16", "int64", "int32", "uint8"])
def test_other_dtypes_run_in_numpy(dtype):
    def function(x):
        return (
            Reshape((60,))(Transpose((2, 0, 1))(x + x)),
            Transpose((1, 0, 2))(x),
            ReduceMax((1,))(x),
        )

    x = np.abs(9 * normal(3, 4, 5)).astype(dtype)
    check(function, [x], differentiate=False, native=False)


@seeded
@given(st.data(), batches, shapes, threads)
def test_maxima_and_minima(data, batch, sizes, threads):
    order = tuple(data.draw(st.permutations(range(len(sizes) + 1))))
    axes = tuple(sorted(data.draw(st.sets(st.sampled_from(order)))))
    extremum = data.draw(st.sampled_from([ReduceMax, ReduceMin]))(axes)
    check(lambda x: extremum(Transpose(order)(x)), [normal(batch, *sizes)], threads=threads)


def test_strides_and_dilations_far_beyond_the_image():
    far, near = (2**30, 1), (1, 2**30)
    x, filters = normal(2, 16, 3, 3), normal(4, 16, 2, 1)
    check(MaxPool((2, 1), far, (0,) * 4, near), [x])
    check(Conv(far, (0,) * 4, near), [x], [filters])


def test_empty_tensors():
    check(Reshape((0, 1, 2)), [normal(0, 2)], native=False)
    check(lambda x, w: Relu()(Gemm()(x, w)), [normal(0, 4)], [normal(4, 3)], native=False)


@seeded
@given(batches, widths, st.integers(0, 1), threads, st.sampled_from([np.int32, np.int64]))
def test_embedding(batch, width, axis, threads, dtype):
    indices = np.random.default_rng(0).integers(-7, 7, (batch, 5), dtype)
    table = normal(7, width) if axis == 0 else normal(3, 7, width)
    check(lambda i, table: indexing.Gather(axis)(table, i), [indices], [table], threads)


@seeded
@given(batches, widths, threads, st.sampled_from(["nearest", "linear"]), st.booleans())
def test_resize(batch, channels, threads, mode, channels_last):
    def resize(x):
        return Resize((10, 4), (2, 3), mode)(Transpose((0, 3, 1, 2))(x) if channels_last else x)

    check(resize, [normal(batch, 5, 6, channels)], threads=threads)


@seeded
@given(batches, shapes, threads)
def test_dropout_drops_the_same_elements_as_the_reference(batch, sizes, threads):
    check(
        lambda x: dropout.dropout(dropout.dropout(x, 0.3), 0.5),
        [normal(batch, *sizes)],
        threads=threads,
    )


@seeded
@given(
    st.sampled_from([LSTM, GRU]), batches, st.integers(1, 4), widths, widths, threads,
    st.sampled_from(["forward", "reverse", "bidirectional"]),
)  # fmt: skip
def test_recurrent_layers(kind, batch, steps, inputs, hidden, threads, direction):
    def run(x, state, *weights):
        states = [Transpose((1, 0, 2))(state * scale) for scale in (1, 0.5)[: kind.states]]
        y, *finals = kind(hidden, direction).all_outputs(Transpose((1, 0, 2))(x), *weights, *states)
        return sum(finals, y), *finals

    sides, rows = 1 + (direction == "bidirectional"), kind.gates * hidden
    weights = [normal(sides, *sizes) / 4 for sizes in [(rows, inputs), (rows, hidden), (2 * rows,)]]
    check(run, [normal(batch, steps, inputs), normal(batch, sides, hidden)], weights, threads)


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize(
    ("operator", "x", "weights"),
    [
        (MatMul(), (300, 49), (49, 37)),
        (MatMul(), (5, 131, 70), (70, 530)),
        (MatMul(), (64, 600), (600, 200)),
        (MatMul(), (3, 2, 65, 40), (3, 2, 40, 33)),
        (Conv((2, 2), (1, 1, 1, 1), (1, 1)), (3, 19, 15, 13), (35, 19, 3, 3)),
    ],
)
def test_gradients_of_weights_across_copied_blocks(operator, x, weights, threads, monkeypatch):
    used = note_kernels(monkeypatch)
    check(operator, [normal(*x)], [normal(*weights)], threads)
    assert ("transposed.product" in used) == host().has_small_tiles
