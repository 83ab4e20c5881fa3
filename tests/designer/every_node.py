"""A small Cell for every node type, and for the arguments where frameworks differ."""

import numpy as np

import cellcraft as cc
from cellcraft import nn, ops
from tests import reference
from tests.designer import designs

SIGNALS, IMAGES, VOLUMES = (2, 4, 7), (2, 4, 5, 6), (2, 3, 4, 5, 6)


def whole(x):
    return (x.abs() * 2).clamp(0, 3).astype(cc.int32)


def last(x):
    return x[0, 0, 0]


SIMPLE = (
    "relu relu6 leaky_relu elu gelu silu sigmoid tanh hardswish hardsigmoid softplus softmax "
    "log_softmax sum mean amax amin var std norm argmax argmin stop_gradient flatten tril triu "
    "zeros_like ones_like neg square abs sign exp sin cos erf floor ceil round isnan "
    "isfinite unstack sinh cosh expm1"
)
FUNCTIONS = {
    **{name: getattr(ops, name) for name in SIMPLE.split()},
    "losses": lambda x: [
        *(ops.mse_loss(x, x * x), ops.l1_loss(x, x * x, "sum"), ops.smooth_l1_loss(x, -x, 0.5)),
        *(ops.huber_loss(x, -x, "none", 0.5), ops.kl_div(x, ops.softmax(-x), "batchmean")),
        ops.binary_cross_entropy(x.sigmoid(), (x > 1).float(), x.abs()),
        ops.binary_cross_entropy_with_logits(x, (x > 1).float(), pos_weight=last(x).abs()),
        ops.cross_entropy(x[:, :, 0, 0], ops.softmax(x[:, :, 0, 1])),
    ],
    "positive": lambda x: [f(x * x + 1) for f in (ops.sqrt, ops.rsqrt, ops.log, ops.reciprocal)],
    "arithmetic": lambda x: [
        x + 1,
        2 - x,
        x * x,
        x / 3,
        x // 0.7,
        x % 0.7,
        x**2,
        2**x,
        x @ x.swapaxes(2, 3),
    ],
    "comparisons": lambda x: [x == x, x != 0, x < 0, x <= 0, x > 0.5, x >= 0.5],
    "logic": lambda x: [
        ops.logical_and(x > 0, x < 1),
        ops.logical_or(x > 1, x < 0),
        ops.logical_not(x > 0),
    ],
    "any_all": lambda x: [ops.any(x > 1, 1), ops.all(x < 1, (2, 3), True)],
    "extremes": lambda x: [ops.maximum(x, -x), ops.minimum(x, 0.5), ops.clamp(x, -0.5, 0.7)],
    "choices": lambda x: [ops.where(x > 0, x, -2 * x), ops.masked_fill(x, x > 0, 3.0)],
    "reductions": lambda x: [
        ops.prod(x, (1, 2)),
        ops.sum(x, 1, True),
        ops.var(x, 2, 1),
        ops.logsumexp(x, 1),
    ],
    "along_axes": lambda x: [
        ops.cumsum(x, 2),
        ops.argmax(x, 1),
        ops.norm(x, 1, 3),
        *ops.topk(x, 2),
    ],
    "shapes": lambda x: [
        *(
            x.reshape(x.shape[0], -1),
            x.transpose(0, 2, 3, 1),
            ops.expand_dims(x, 1),
            x[:, :1].squeeze(1),
        ),
        *(ops.broadcast_to(x[:, :1], x.shape), ops.tile(x, (1, 2, 1, 2)), ops.flip(x, (1, 3))),
    ],
    "joins": lambda x: [
        ops.concat((x, -x), 1),
        ops.stack((x, -x), 2),
        *ops.split(x, 3, 1),
        *ops.chunk(x, 2, 3),
    ],
    "indexing": lambda x: [x[:, 1:3], x[..., -1], x[:, None, ::2], x[:, :, 3:0:-2], x[..., ::-1]],
    "creation": lambda x: [
        *(x + ops.zeros((x.shape[0], 1, 1, 1)), x * ops.ones((6,)), x + ops.full((6,), 2.0)),
        *(x + ops.arange(6), x + ops.arange(1, 13, 2), x + ops.eye(5, 6)),
    ],
    "gathers": lambda x: [
        *(ops.gather(x, whole(last(x)), 1), ops.gather_elements(x, 1, whole(x))),
        *(ops.gather_nd(x[0], whole(x[0, 0, :, :2])), ops.one_hot(whole(x), 4)),
    ],
    "weights": lambda x: [
        *(
            ops.prelu(x, x[0, :, 0, 0]),
            ops.dense(x, x[0, 0], x[0, 0, :, 0]),
            ops.bias_add(x, x[0, :, 0, 0]),
        ),
        ops.dropout(x, 0.5, False),
    ],
    "layer_norm": lambda x: ops.layer_norm(x, (6,), last(x), last(x)),
    "attention": lambda x: [
        ops.scaled_dot_product_attention(x, -x, x * x, is_causal=True, scale=0.5),
        ops.scaled_dot_product_attention(x, x, x, x[:, :1, :, :5] > 1, 0.5, training=False),
        ops.scaled_dot_product_attention(x[:, :, :3], x, x, x[0, 0, :3, :5]),
        ops.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], enable_gqa=True),
    ],
    "modes": lambda x: [
        ops.if_training(x, -x, False),
        ops.batch_norm(x, *np.float32([[0, 1, 2, 3], [4, 3, 2, 1], [1, 2, 1, 2], [0, 5, 0, 5]])),
    ],
    "windows": lambda x: [
        ops.conv2d(x, ops.stack((x[0, :, :2, :3],) * 2), stride=2, pad_mode="same"),
        ops.conv2d(x, ops.stack((x[0, :, :3, :3],) * 2), pad_mode="pad", padding=1),
        *(ops.max_pool2d(x, 2), ops.avg_pool2d(x, 2, 2), ops.adaptive_avg_pool2d(x, (2, 3))),
    ],
    "resizing": lambda x: [
        *(ops.pad(x, (1, 2, 0, 1)), ops.pad(x, (1, 1, 2, 0), "reflect"), ops.pixel_shuffle(x, 2)),
        *(ops.interpolate(x, (7, 8)), ops.interpolate(x, (7, 8), mode="bilinear")),
    ],
    "log1p": lambda x: ops.log1p(x.abs()),
    "products": lambda x: [ops.outer(last(x), x[0, :, 0, 0]), ops.cumprod(x, 2)],
    "roll": lambda x: [ops.roll(x, 2, 1), ops.roll(x, (1, -2), (2, 3))],
    "repeats": lambda x: [
        ops.repeat_interleave(x, 2, 1),
        ops.repeat_interleave(x, (2, 0, 1, 3), 1),
    ],
    "patches": lambda x: [ops.unfold(x, (2, 3), 1, 1, 2), ops.pixel_unshuffle(x[:, :, :4], 2)],
    "group_norm": lambda x: ops.group_norm(x, 2, x[0, :, 0, 0], x[0, :, 0, 1]),
    "adaptive_max": lambda x: ops.adaptive_max_pool2d(x, (2, 3)),
    "conv3d": lambda x: ops.conv3d(x[:, None], x[:1, None, :2, :2, :3], None, 2, "pad", 1),
    "conv_transpose2d": lambda x: ops.conv_transpose2d(x, x[0, :, None, :3, :3], None, 2, 1, 1),
}
# Code has these, and not every model file has operators for them.
ONLY_AS_CODE = {
    "class_losses": lambda x: [
        ops.cross_entropy(x[:, :, 0, 0], whole(x[:, 0, 0, 1])),
        ops.nll_loss(x, whole(x[:, 0]), x[0, :, 0, 0].abs(), ignore_index=1),
        ops.cross_entropy(x, whole(x[:, 0]), reduction="sum", label_smoothing=0.1),
    ],
    "noise": lambda x: [x + ops.rand_like(x).floor(), ops.randn(x.shape).abs() < 100],
    "draws": lambda x: [
        x + ops.randint(3, 4, (6,)),
        ops.multinomial(ops.eye(3) + x[0, 0, 0, 0] * 0, 2),
    ],
    "angles": lambda x: [f(x.tanh() * 0.9) for f in (ops.asin, ops.acos, ops.atan)],
    "scatter": lambda x: ops.tensor_scatter_elements(x, whole(x), x * x, 1, "add"),
}
LAYERS = {
    "identity": (nn.Identity, IMAGES),
    "rms_norm": (lambda: nn.RMSNorm((5, 6), 0.01, "he_normal"), IMAGES),
    "learned_positions": (lambda: nn.LearnedPositions(6, 7, "he_normal"), SIGNALS),
    "sinusoidal_positions": (lambda: nn.SinusoidalPositions(100), (2, 5, 8)),
    "rotary_positions": (lambda: nn.RotaryPositions(100), IMAGES),
    "self_attention": (lambda: nn.SelfAttention(8, 2, output_init="he_normal"), (2, 5, 8)),
    "causal_self_attention": (
        lambda: nn.CausalSelfAttention(8, 4, 2, 100, 0.1, output_init="he_normal"),
        (2, 5, 8),
    ),
    "gated_mlp": (lambda: nn.GatedMLP(7, 5, output_init="he_normal"), SIGNALS),
    "diffusion_noise": (nn.DiffusionNoise, IMAGES),
    "dropout": (lambda: nn.Dropout(0.8), IMAGES),
    "dropout2d": (nn.Dropout2d, IMAGES),
    "pixel_shuffle": (lambda: nn.PixelShuffle(2), IMAGES),
    "maxpool1d": (lambda: nn.MaxPool1d(3, 2, "same"), (2, 3, 8)),
    "avgpool1d": (lambda: nn.AvgPool1d(3, 2, "same"), (2, 3, 8)),
    "conv1d_strided": (lambda: nn.Conv1d(3, 2, 3, 2, weight_init="he_normal"), (2, 3, 8)),
    "upsample": (lambda: nn.Upsample(scale_factor=2.0), IMAGES),
    "ceil_mode": (lambda: nn.MaxPool2d(2, 2, "pad", 1, ceil_mode=True), (2, 3, 5, 5)),
    **{name: (getattr(nn, name), IMAGES) for name in ("Softsign", "LogSigmoid")},
    "hardtanh": (lambda: nn.Hardtanh(-0.5, 0.7), IMAGES),
    "dropout1d": (nn.Dropout1d, SIGNALS),
    "dropout3d": (nn.Dropout3d, VOLUMES),
    "adaptiveavgpool1d": (lambda: nn.AdaptiveAvgPool1d(3), (2, 4, 6)),
    "adaptivemaxpool1d": (lambda: nn.AdaptiveMaxPool1d(1), SIGNALS),
    "instancenorm1d": (lambda: nn.InstanceNorm1d(4, gamma_init="uniform"), SIGNALS),
    "instancenorm2d": (lambda: nn.InstanceNorm2d(4, beta_init="uniform"), IMAGES),
    "instancenorm3d": (lambda: nn.InstanceNorm3d(3, affine=False), VOLUMES),
    "constantpad3d": (lambda: nn.ConstantPad3d(1, 0.5), VOLUMES),
    "zeropad2d": (lambda: nn.ZeroPad2d(1), IMAGES),
    "reflectionpad1d": (lambda: nn.ReflectionPad1d(2), SIGNALS),
    "replicationpad1d": (lambda: nn.ReplicationPad1d(2), SIGNALS),
    "unflatten": (lambda: nn.Unflatten(1, (2, 2)), SIGNALS),
    "unfold": (lambda: nn.Unfold((1, 2, 3, 1), (1, 2, 2, 1), (1, 2, 1, 1), "same"), IMAGES),
}
# GE and MindIR are written with no window of three axes, but for GE's Conv3D.
IN_THREE_AXES = ("conv3d", "maxpool3d", "avgpool3d")


class Calling(nn.Cell):
    def __init__(self, call, layer=None):
        super().__init__()
        self.call, self.layer = call, layer

    def construct(self, *inputs):
        return self.call(self, *inputs)


def _recorded(case):
    def tuples(value):
        return tuple(map(tuples, value)) if isinstance(value, list) else value

    def call(self, *inputs):
        def place(slot):
            return (
                tuple(map(place, slot))
                if isinstance(slot, list)
                else None
                if slot is None
                else inputs[slot]
            )

        return self.layer(*place(case["call"]))

    arrays = reference.arrays(case)
    layer = getattr(nn, case["class"])(
        **{key: tuples(value) for key, value in case["args"].items()}
    )
    for name, parameter in layer.parameters_and_names():
        parameter.set_data(arrays[f"param/{name}"])
    return Calling(call, layer), designs.numbered(arrays, "in")


def cases(for_files=True):
    """{name: (design, inputs, the outputs of the Cell that it was traced from)}"""
    cc.set_seed(0)
    random = np.random.default_rng(0)
    made = {
        f"{name}_function": (
            Calling(lambda _, x, f=f: f(x)),
            [random.standard_normal(IMAGES, "float32")],
        )
        for name, f in (FUNCTIONS if for_files else FUNCTIONS | ONLY_AS_CODE).items()
    }
    for name, (make, shape) in LAYERS.items():
        made[name] = (
            Calling(lambda self, x: self.layer(x), make()),
            [random.standard_normal(shape, "float32")],
        )
    made["gaussian_latent"] = (
        Calling(lambda self, x: self.layer(x, -x), nn.GaussianLatent()),
        [random.standard_normal((2, 4), "float32")],
    )
    made |= {case.id: _recorded(case.values[0]) for case in reference.cases("layer")}
    return {
        name: (cc.Design.from_cell(net, *inputs), inputs, designs.outputs(net, inputs))
        for name, (net, inputs) in made.items()
        if not (for_files and name.startswith(IN_THREE_AXES))
    }
