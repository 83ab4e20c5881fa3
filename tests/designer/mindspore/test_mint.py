"""`mint` has PyTorch's meanings, so each expression is evaluated in both."""

import numpy as np
import pytest
import torch

import cellcraft as cc
from cellcraft import mint
from cellcraft_kernel.errors import CellcraftError

RANDOM = np.random.default_rng(0)
SHAPES = {
    "x": (3, 4), "y": (3, 4), "v": (4,), "u": (4,), "cube": (2, 4, 4), "images": (2, 4, 7, 6),
    "kernel": (4, 2, 3, 2), "volume": (2, 2, 4, 4, 4),
}  # fmt: skip
ARRAYS = {name: RANDOM.standard_normal(shape, "float32") for name, shape in SHAPES.items()} | {
    "p": RANDOM.uniform(0.1, 0.9, (3, 4)).astype("float32"),
    "i": np.array([[1, 0, 3, 2], [-7, 5, 5, -2], [2, 2, 0, 9]]),
    "index": np.array([[1, 0], [3, 2], [0, 3]]),
    "labels": np.array([1, 0, 3]),
    "odd": np.array([np.nan, np.inf, -np.inf, 0, 0.5, 1.5, 2.5, -0.5], "float32"),
}


def each(names, *forms):
    return [form.replace("?", name) for name in names.split() for form in forms]


FUNCTIONS = [
    *each("abs ceil cos cosh erf erfc exp exp2 expm1 floor neg negative reciprocal round "
          "sigmoid sign sin sinh square tan tanh trunc atan t trace tril triu clone ones_like "
          "zeros_like nonzero logical_not flatten unbind", "m.?(x)", "m.?(i)"),
    *each("frac acos asin atanh log log10 log1p log2 rsqrt sqrt", "m.?(p)"),
    *each("isfinite isinf isnan nan_to_num round", "m.?(odd)"),
    *each("add sub mul div divide floor_divide fmod remainder eq ne not_equal ge gt le lt greater "
          "greater_equal less less_equal", "m.?(x, y)", "m.?(i, -2)", "m.?(i, 1.5)"),
    *each("atan2 logaddexp maximum minimum max min isclose allclose equal", "m.?(x, y)"),
    *each("bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor", "m.?(i, i - 2)"),
    *each("sum prod mean amax amin max min argmax argmin std var all any",
          "m.?(x)", "m.?(x, 1)", "m.?(x, dim=0, keepdim=True)"),
    *each("sum prod max min argmax argmin cumsum cumprod argsort", "m.?(i, dim=1)"),
    *each("sum cumsum any", "m.?(i > 0, dim=1)"),
    *each("cumsum cumprod logsumexp softmax unsqueeze unbind sort argsort", "m.?(x, dim=0)"),
    *each("0 1 2 3 float('inf') -float('inf')", "m.norm(x, ?)", "m.norm(x, ?, 1, True)",
          "F.normalize(x, ?)"),
    *each("'floor' 'trunc'", "m.div(x, y, rounding_mode=?)", "m.div(i, 2, rounding_mode=?)"),
    *each("tril triu", "m.?(x, diagonal=1)"),
    *each("cat stack", "m.?([x, y], dim=1)"),
    *"""m.norm(x); m.norm(cube, dim=(1, 2)); m.norm(cube, 2, (1, 2)); m.add(x, y, alpha=2)
    m.sub(x, y, alpha=2); m.pow(p, x); m.pow(i, 2); m.pow(2, x); m.xlogy(x, p); m.lerp(x, y, 0.3)
    m.addmm(x, y, cube[0], beta=2, alpha=3); m.baddbmm(cube, cube, cube, beta=2, alpha=3)
    m.bmm(cube, cube); m.mm(x, cube[0]); m.matmul(cube, v); m.dot(u, v); m.outer(u, v)
    m.cdist(x, y); m.cdist(x, y, 1.0); m.einsum('ij,kj->ik', x, y); m.arange(5)
    m.arange(1, 2, 0.25); m.eye(2, 3); m.full((2,), 3); m.full((2,), 2.5); m.full_like(i, 2)
    m.linspace(0, 1, 5); m.zeros((2, 3)); m.ones((2,)); m.broadcast_to(x, (2, -1, 4))
    m.flip(x, dims=(1,)); m.roll(x, 1); m.roll(x, (1, 2), dims=(0, 1)); m.tile(x, (2,))
    m.tile(x, dims=(2, 1, 2)); m.reshape(x, (2, -1)); m.swapaxes(cube, 0, 2)
    m.transpose(cube, 0, -1); m.permute(cube, (2, 0, 1)); m.squeeze(x[:1], 0); m.squeeze(x, 0)
    m.squeeze(x[:1, :1], (0, 1)); m.flatten(cube, 1); m.chunk(x, 3, 1); m.split(x, 3, 1)
    m.split(x, [1, 2]); m.narrow(x, 1, -3, 2); m.select(x, 1, -1); m.index_select(x, 1, labels)
    m.gather(x, 1, index); m.gather(x, 1, index[:2]); m.scatter(x, 1, index, y)
    m.scatter(x, 1, index, 2.0); m.scatter_add(x, 1, index, y); m.masked_select(x, x > 0)
    m.where(x > 0); m.where(x > 0, x, 0.0); m.nonzero(i, as_tuple=True); m.meshgrid(u, v[:2])
    m.repeat_interleave(x, 2); m.repeat_interleave(x, labels, 0); m.topk(x, 2)
    m.topk(x, 2, 0, False); m.sort(i, descending=True, stable=True); m.clamp(i, 0.5, 2.5)
    m.clamp(x, max=y); m.searchsorted(m.sort(v)[0], x); m.searchsorted(m.arange(4), i, right=True)
    m.std(x, 1, correction=0); m.sum(cube, (0, 2)); m.max(odd)
    m.argmax(odd); m.maximum(odd, odd * 0); m.nan_to_num(odd, 1.0, 2.0, 3.0)
    """.strip().replace("\n    ", "; ").split("; "),
    *each("elu gelu glu hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu relu6 selu "
          "sigmoid silu softplus tanh", "F.?(x * 4)"),
    *each("softmax log_softmax", "F.?(cube)", "F.?(images)", "F.?(x, dim=0)"),
    *each("l1_loss mse_loss smooth_l1_loss binary_cross_entropy binary_cross_entropy_with_logits",
          "F.?(p, p * p)", "F.?(p, p * p, reduction='none')"),
    *each("cross_entropy nll_loss", "F.?(x, labels)", "F.?(x, labels, p[0], ignore_index=0)"),
    *each("max_pool2d avg_pool2d", "F.?(images, 2)", "F.?(images, 3, 2, 1, ceil_mode=True)",
          "F.?(images, (3, 2), (2, 1), (1, 0))", "F.?(images, 2, 2, 1, ceil_mode=True)"),
    *each("adaptive_avg_pool2d adaptive_max_pool2d", "F.?(images, (3, 4))"),
    *each("'nearest' 'bilinear'", "F.interpolate(images, (5, 9), mode=?)",
          "F.interpolate(images, scale_factor=2.0, mode=?)"),
    *each("'constant' 'reflect' 'replicate' 'circular'", "F.pad(images, (1, 2, 0, 3), ?)"),
    *each("'same' 'valid' 1 (2,1)", "F.conv2d(images, kernel, v, padding=?, groups=2)"),
    *each("dropout dropout2d", "F.?(images, 0.5, False)"),
    *"""F.conv1d(cube, cube, None, 2, 1); F.conv3d(volume, volume, padding=(1, 0, 2))
    F.conv_transpose2d(images, kernel, v, 2, (1, 0), 1, 2); F.linear(x, y, v[:3])
    F.embedding(index, cube[0], 0); F.adaptive_avg_pool1d(cube, 3); F.gelu(x, approximate='tanh')
    F.group_norm(images, 2, u, v); F.layer_norm(cube, (4, 4)); F.batch_norm(images, u, p[0])
    F.one_hot(labels); F.pixel_shuffle(images, 2); F.prelu(images, v); F.softplus(x, 2, 1)
    F.unfold(images, (3, 2), (1, 2), (1, 0), 2); F.cross_entropy(x, p, label_smoothing=0.1)
    F.binary_cross_entropy_with_logits(x, p, v, pos_weight=u); F.pad(x, (-1, 2), value=3.0)
    F.interpolate(images, (5, 9), mode='bilinear', align_corners=True); F.elu(x, 2.0)
    """.strip().replace("\n    ", "; ").split("; "),
]  # fmt: skip

LAYERS = [
    *each("ELU GELU SELU Hardsigmoid Hardswish Hardtanh Identity LogSigmoid Mish ReLU ReLU6 SiLU "
          "Sigmoid Tanh Flatten", "?() | images"),
    *each("ReflectionPad2d ReplicationPad2d ZeroPad2d", "?((1, 2, 0, 3)) | images"),
    *each("ReflectionPad1d ReplicationPad1d", "?((1, 2)) | cube"),
    *each("AdaptiveAvgPool1d AdaptiveMaxPool1d", "?(3) | cube"),
    *each("AdaptiveAvgPool2d AdaptiveMaxPool2d", "?((3, None)) | images"),
    *each("MaxPool2d AvgPool2d", "?(2) | images", "?(3, 2, (1, 0), ceil_mode=True) | images"),
    *each("L1Loss MSELoss SmoothL1Loss BCELoss BCEWithLogitsLoss", "?() | p, p * p"),
    *each("CrossEntropyLoss NLLLoss", "?() | x, labels", "?(ignore_index=0) | x, labels"),
    *each("Softmax LogSoftmax", "?(1) | cube"),
    *"""Linear(4, 3) | cube; Conv1d(4, 2, 3, 2, 1) | cube; Conv1d(4, 2, 2, padding='same') | cube
    Conv2d(4, 2, (3, 2), 2, (1, 2), groups=2) | images; Conv2d(4, 2, 2, padding='same') | images
    ConvTranspose2d(4, 6, 3, 2, (1, 0), 1, 2) | images; Embedding(4, 3, 0) | index
    LayerNorm((7, 6)) | images; LayerNorm(6, bias=False) | images; GroupNorm(2, 4) | images
    BatchNorm2d(4, momentum=0.3) | images; BatchNorm3d(2, affine=False) | volume
    BatchNorm2d(4, track_running_stats=False) | images; BatchNorm1d(4) | x
    ConstantPad1d((1, 2), 3.0) | cube; ConstantPad2d((1, 2, 0, 3), 3.0) | images
    ConstantPad3d((1, 2, 0, 3, 2, 1), 3.0) | volume; AdaptiveAvgPool3d(3) | volume
    PixelShuffle(2) | images; Upsample(scale_factor=2.0, mode='bilinear') | images
    Dropout(0.0) | x; Dropout2d(1.0) | images
    """.strip().replace("\n    ", "; ").split("; "),
]  # fmt: skip


def evaluate(expression, library):
    tensor = cc.Tensor if library is mint else torch.tensor
    names = {name: tensor(array) for name, array in ARRAYS.items()}
    return eval(expression, names | {"m": library, "F": library.nn.functional})


def assert_same(ours, theirs):
    if isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, bool):
        assert ours is theirs
    else:
        np.testing.assert_allclose(ours.asnumpy(), theirs.detach().numpy(), 1e-4, 1e-5, strict=True)


@pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, on 'same' and on implicit axes.
@pytest.mark.parametrize("expression", FUNCTIONS)
def test_a_function_gives_pytorchs_result(expression):
    assert_same(evaluate(expression, mint), evaluate(expression, torch))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", LAYERS)
def test_a_layer_gives_pytorchs_result_in_training_and_after(case):
    layer, inputs = case.split(" | ")
    ours, theirs = (evaluate(f"m.nn.{layer}", library) for library in (mint, torch))
    for name, parameter in ours.parameters_and_names():
        if name in (state := theirs.state_dict()):
            parameter.set_data(state[name].numpy())
    for training in (True, False):
        assert_same(
            ours.set_train(training)(*evaluate(f"[{inputs}]", mint)),
            theirs.train(training)(*evaluate(f"[{inputs}]", torch)),
        )


@pytest.mark.parametrize(("axes", "name"), [(1, "cube"), (2, "images"), (3, "volume")])
def test_instance_norm_gives_pytorchs_result_and_statistics(axes, name):
    x, kind = ARRAYS[name], f"InstanceNorm{axes}d"
    ours = getattr(cc.nn, kind)(x.shape[1]).set_train()
    theirs = getattr(torch.nn, kind)(x.shape[1], track_running_stats=True)
    assert_same(ours(x), theirs(torch.tensor(x)))
    assert_same((ours.moving_mean, ours.moving_variance), (theirs.running_mean, theirs.running_var))


def test_unfold_gives_pytorchs_patches_with_the_channels_innermost():
    x = ARRAYS["images"]
    patches = torch.nn.functional.unfold(torch.tensor(x), (3, 2), (1, 2), 0, (2, 1))
    expected = patches.reshape(2, 4, 6, 3, 4).transpose(1, 2).flatten(1, 2)
    assert_same(cc.nn.Unfold((1, 3, 2, 1), (1, 2, 1, 1), (1, 1, 2, 1))(x), expected)


@pytest.mark.parametrize(
    "expression",
    [
        "m.round(x, decimals=1)",
        "F.interpolate(images, (5, 9), mode='area')",
        "F.interpolate(images, scale_factor=1.5)",
        "m.nn.Dropout(1.0)",
    ],
)
def test_what_only_pytorch_computes_is_refused(expression):
    with pytest.raises(CellcraftError):
        evaluate(expression, mint)


@pytest.mark.parametrize("power", [1, 2, 3, float("inf")])
def test_normalizing_a_vector_of_zeros_has_a_finite_gradient(power):
    slopes = cc.grad(lambda x: mint.nn.functional.normalize(x, power, eps=1.0).sum())
    np.testing.assert_array_equal(slopes(mint.zeros(1, 3)).asnumpy(), np.ones((1, 3)))
