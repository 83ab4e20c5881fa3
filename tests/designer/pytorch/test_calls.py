"""Each of PyTorch's spellings gives what it gives there, here and in exported code."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cellcraft as cc
from tests.designer.pytorch import agreement

pytestmark = pytest.mark.filterwarnings("error:.*design")

UNARY = (
    "abs neg exp expm1 sin cos tan tanh sinh cosh atan erf erfc sigmoid relu floor ceil round "
    "trunc frac sign square reciprocal exp2 isnan isinf isfinite nan_to_num zeros_like ones_like "
    "clone flatten ravel squeeze sum mean max min std var norm argmax argmin tril triu detach"
)
ACTIVATIONS = (
    "relu6 elu selu celu leaky_relu gelu silu mish hardswish hardsigmoid hardtanh softplus "
    "softsign logsigmoid tanhshrink hardshrink softshrink glu normalize"
)


def whole(x):
    return (x.abs() * 2).clamp(0, 3).long()


def written(x):
    y = torch.zeros(x.shape[0], 4, 5, 6)
    y[:, 1] = x[:, 0]
    y[..., ::2] += x[..., 1::2]
    y[:, 2:, -1, 1:3] = 7
    y[y > 1] = -1
    y[:, [0, 3]] = x[:, :2]
    y[:, 1].copy_(x[:, 2]).mul_(2)
    return y


def changed(x):
    y = x * 1.5
    left, right = y[:, :2], y[:, 2:]
    left.tanh_()
    F.relu(y, inplace=True)
    y -= 1
    return y, right + left


def weights(*shape):
    return torch.linspace(-1, 1, torch.Size(shape).numel()).reshape(shape).cos()


CALLS = {
    "unary": lambda x: [getattr(torch, name)(x) for name in UNARY.split()],
    "activations": lambda x: [getattr(F, name)(x) for name in ACTIVATIONS.split()],
    "activations_with_settings": lambda x: [
        *(F.leaky_relu(x, 0.3), F.gelu(x, approximate="tanh"), F.softplus(x, 2), F.elu(x, 0.5)),
        *(F.threshold(x, 0.1, 2.0), x.softmax(1), torch.log_softmax(x, dim=2), F.softmin(x, -1)),
        F.prelu(x, weights(4)),
    ],
    "positive": lambda x: [
        getattr(x * x + 1, name)() for name in ("sqrt", "rsqrt", "log", "log2", "log10", "log1p")
    ],
    "arithmetic": lambda x: [
        *(1 + x, 2 - x, 3 * x, 2 / (x * x + 1), x // 0.7, x % 0.7, x**2, 2**x, -x, x.fmod(0.7)),
        *(torch.add(x, x, alpha=2), x.sub(x * x, alpha=3), x.div(0.3, rounding_mode="trunc")),
        *(x.lerp(-x, 0.3), x.addcmul(x, x, value=2), x / x.shape[0], sum([x, x]), x.atan2(x + 9)),
        *(x.clamp(min=0.1), x.clamp_max(0.2), x.clip(-x.abs(), x * x), x.maximum(-x), x.min(-x)),
    ],
    "logic": lambda x: [
        *((x > 0) & (x < 1), (x >= 1) | (x <= 0), ~(x == 0), (x != 0) ^ (x > 1), x.gt(0).any(1)),
        *(
            torch.where(x > 0, x, 0.0),
            x.where(x > 0, -x),
            x.masked_fill(x > 0, -1e9),
            x.lt(9).all(),
        ),
    ],
    "products": lambda x: [
        *(x @ x.mT, torch.bmm(x[:, 0], x[:, 1].transpose(1, 2)), F.linear(x, weights(3, 6))),
        *(torch.einsum("nchw,ndhw->ncd", x, x), torch.addmm(x[0, 0, 0, :5], x[0, 0], x[0, 1].t())),
        *(
            torch.baddbmm(x[:, 0, :, :5], x[:, 1], x[:, 2].mT, beta=0, alpha=2),
            x.flatten(2) @ weights(30),
        ),
        *(torch.outer(x[0, 0, 0], x[0, 1, 0]), torch.cdist(x[:, 0], x[:, 1] + 1)),
        *(F.cosine_similarity(x, x * x), F.bilinear(x, x, weights(2, 6, 6))),
    ],
    "reductions": lambda x: [
        *(x.sum((1, 2)), x.mean(dim=[2, 3], keepdim=True), x.mean(axis=1), x.prod(3), x.amax(1)),
        *(*x.max(1), *torch.min(x, dim=2, keepdim=True), x.var(1, unbiased=False), x.std(-1, True)),
        *(*torch.var_mean(x, 2, correction=0), x.norm(p=1, dim=1), x.norm(2, -1), x.logsumexp(1)),
        *(torch.linalg.norm(x, dim=1), torch.linalg.vector_norm(x, 3, 2), x.cumsum(dim=1)),
        *(x.argmax(1), *x.topk(2), *x.sort(1), x.argsort(dim=2, descending=True), x.diff(dim=2)),
    ],
    "shapes": lambda x: [
        *(x.view(x.size(0), -1), x.view(-1, 30), x.reshape(*x.shape[:2], 3, 10), x.flatten(1, 2)),
        *(
            x.unflatten(1, (2, -1)),
            x.permute(0, 2, 3, 1),
            x.movedim(1, -1),
            x.unsqueeze(2),
            x[0, 0].T,
        ),
        *(x[:, :1].squeeze(1), x[:, :1].expand_as(x), x[:1].expand(x.shape[0], -1, -1, -1)),
        *(x.repeat(1, 2, 1, 1), x.tile((2,)), x.repeat_interleave(2, dim=1), x.flip(1, 3)),
        *(x.roll((1, -2), (2, 3)), x.narrow(2, 1, 3), x.select(1, -1), x.unfold(3, 3, 2)),
        *(x.diagonal(0, 2, 3), x.view(x.numel() // 6, 6), x.double().float(), x.to(torch.int32)),
    ],
    "joins": lambda x: [
        *(torch.cat([x, -x], dim=1), torch.stack((x, x), -1), torch.concat([x, torch.empty(0)])),
        *(*x.split(2, 1), *x.split([1, 3], dim=1), *x.chunk(3, -1), *x.unbind(1)),
        *(*x.tensor_split(3, dim=1), *torch.meshgrid(x[0, 0, 0], x[0, 0, :, 0], indexing="ij")),
    ],
    "indexing": lambda x: [
        *(x[:, 1:3], x[..., -1], x[:, None, ::2], x[:, [2, 0]], x[torch.arange(len(x)), 1]),
        *(x[torch.arange(x.size(0)), whole(x[:, 0, 0, 0])], x[:, 0, :, torch.tensor([1, 2])]),
        *(x.gather(1, whole(x)), x.index_select(2, torch.tensor([4, 0])), F.one_hot(whole(x), 4)),
        *(x[:, torch.tensor([True, False, True, True])], F.embedding(whole(x), weights(4, 2))),
        torch.zeros_like(x).scatter(1, whole(x[:, :1]), 1.0),
    ],
    "writing": written,
    "changing_in_place": changed,
    "creation": lambda x: [
        *(x + x.new_ones(len(x), 1, 1, 1), x + torch.full((x.size(0), 1, 1, 1), 2.0)),
        *(torch.eye(len(x)) @ x[:, 0, 0], x * torch.full_like(x, 3), x + torch.linspace(0, 1, 6)),
        *(x * torch.arange(1, len(x) + 1).view(-1, 1, 1, 1), x + torch.tensor(x.shape[0])),
    ],
    "convolutions": lambda x: [
        F.conv2d(x, weights(2, 2, 3, 3), weights(2), stride=2, padding=(1, 0), groups=2),
        *(
            F.conv2d(x, weights(2, 4, 3, 3), padding="same"),
            F.conv1d(x[:, 0], weights(2, 5, 3), None, 2, 1),
        ),
        *(
            F.conv_transpose2d(x, weights(4, 2, 3, 3), stride=2),
            F.conv3d(x[:, None], weights(2, 1, 2, 2, 2)),
        ),
        *(F.conv_transpose1d(x[:, 0], weights(5, 2, 4), None, 2, 1), F.unfold(x, 2, stride=2)),
    ],
    "pools": lambda x: [
        *(
            F.max_pool2d(x, 2),
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, x.shape[2:]),
        ),
        *(
            F.max_pool1d(x[:, 0], 2),
            F.avg_pool1d(x[:, 0], 3, 1, 1),
            F.adaptive_avg_pool2d(x, (2, 3)),
        ),
        *(
            F.adaptive_max_pool2d(x, 1),
            F.adaptive_avg_pool1d(x[:, 0], 1),
            F.lp_pool2d(x.abs(), 2, 2),
        ),
    ],
    "volumes": lambda x: [F.max_pool3d(x[:, None], 2), F.avg_pool3d(x[:, None], 3, 2, 1)],
    "patches": lambda x: F.fold(F.unfold(x, (2, 3), 1, 1, 2), (5, 6), (2, 3), 1, 1, 2),
    "whole_number_fills": lambda x: torch.zeros_like(x).scatter(1, whole(x[:, :1]), 1),
    "bags": lambda x: F.embedding_bag(whole(x[:, 0, 0]), weights(4, 3), mode="sum"),
    "sums_by_index": lambda x: [
        x.index_add(1, torch.tensor([3, 3, 0]), x[:, :3], alpha=2),
        *(torch.tensordot(x, weights(5, 6, 2)), torch.inner(x, weights(6)), x[0, 0].trace()),
    ],
    "resizing": lambda x: [
        *(F.pad(x, (1, 2, 0, -1)), F.pad(x, (1, 1, 2, 0), mode="reflect"), F.pixel_shuffle(x, 2)),
        *(
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, (7, 8), mode="bilinear", align_corners=True),
        ),
        *(
            F.interpolate(x, (7, 9), mode="bicubic"),
            F.interpolate(x, scale_factor=1.5, mode="bilinear"),
        ),
        *(F.interpolate(x, 3, mode="area"), F.interpolate(x[:, 0], 9, mode="linear")),
    ],
    "norms": lambda x: [
        *(F.layer_norm(x, (5, 6)), F.group_norm(x, 2, weights(4), weights(4)), F.instance_norm(x)),
        *(F.rms_norm(x, (6,), weights(6)), F.batch_norm(x, None, None, training=True)),
        F.local_response_norm(x[:, 0], 2),
    ],
    "attention": lambda x: [
        F.scaled_dot_product_attention(x, -x, x, is_causal=True, scale=0.3),
        F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], x[:, :1, :, :5] > 1, enable_gqa=True),
    ],
    "losses": lambda x: [
        *(F.cross_entropy(x[:, :, 0, 0], whole(x[:, 0, 0, 1])), F.mse_loss(x, -x, reduction="sum")),
        F.binary_cross_entropy_with_logits(x, (x > 1).float()),
    ],
}

IMAGES, SIGNALS = (4, 6, 6), (4, 6)
MODULES = {
    "convolutions": (
        IMAGES,
        lambda: [
            *(
                nn.Conv2d(4, 4, (3, 1), (2, 1), (1, 0), groups=2),
                nn.Conv2d(4, 2, 2, padding="same"),
            ),
            *(
                nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular"),
                nn.ConvTranspose2d(4, 2, 3, 2, 1, 1),
            ),
        ],
    ),
    "volumes": (
        (2, 4, 4, 4),
        lambda: [
            *(
                nn.Conv3d(2, 2, 3, padding=(1, 0, 1)),
                nn.BatchNorm3d(2),
                nn.MaxPool3d(2),
                nn.AvgPool3d(2),
            ),
            *(
                nn.ConvTranspose3d(2, 2, 2, 2),
                nn.AdaptiveAvgPool3d(1),
                nn.InstanceNorm3d(2, affine=True),
            ),
        ],
    ),
    "pools": (
        IMAGES,
        lambda: [
            *(
                nn.MaxPool2d(3, 2, 1),
                nn.AvgPool2d(3, 2, 1, count_include_pad=False),
                nn.ZeroPad2d(1),
            ),
            *(nn.AdaptiveMaxPool2d(2), nn.AdaptiveAvgPool2d((None, 1)), nn.PixelUnshuffle(2)),
            *(
                nn.UpsamplingBilinear2d(scale_factor=2),
                nn.Unfold(2),
                nn.ChannelShuffle(2),
                nn.Dropout2d(),
            ),
        ],
    ),
    "norms": (
        IMAGES,
        lambda: [
            *(nn.LayerNorm((6, 6)), nn.LayerNorm(6, elementwise_affine=False), nn.RMSNorm(6)),
            *(nn.GroupNorm(2, 4, affine=False), nn.BatchNorm2d(4, track_running_stats=False)),
            *(nn.InstanceNorm2d(4, track_running_stats=True), nn.SyncBatchNorm(4)),
        ],
    ),
    "activations": (
        SIGNALS,
        lambda: [
            *(nn.PReLU(), nn.ELU(0.5), nn.Softplus(2), nn.Mish(), nn.Softmax(1), nn.GELU("tanh")),
            *(nn.Hardswish(), nn.GLU(), nn.Identity(), nn.Unflatten(2, (2, 3)), nn.Dropout1d()),
        ],
    ),
    "sequences": (
        SIGNALS,
        lambda: [
            *(nn.Conv1d(4, 2, 3, dilation=2), nn.ConvTranspose1d(4, 2, 3, 2, 1), nn.AvgPool1d(2)),
            *(
                nn.ConvTranspose1d(4, 2, 3, 2, 1, 1),
                nn.RNN(6, 3, nonlinearity="relu", batch_first=True),
            ),
            nn.TransformerEncoderLayer(6, 2, 8, activation=F.silu, batch_first=True, bias=False),
        ],
    ),
    "steps": ((6,), lambda: [nn.LSTMCell(6, 3), nn.GRUCell(6, 3), nn.RNNCell(6, 3, bias=False)]),
}


class Calling(nn.Module):
    def __init__(self, function, layers=()):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x) if self.function else [layer(x) for layer in self.layers]


def check(module, shape):
    design = cc.Design.from_torch(module, torch.randn(2, *shape))
    assert [p.message for p in design.problems if p.severity == "error"] == []
    assert str(design.inputs["x"].shape[0]) == "N"
    others = (torch.randn(3, *shape),)
    agreement.assert_same_outputs(design, module, others)
    agreement.assert_goes_back(design, module, others)


@pytest.mark.parametrize("name", CALLS)
def test_functions_and_methods(name):
    torch.manual_seed(0)
    check(Calling(CALLS[name]), (4, 5, 6))


@pytest.mark.parametrize("name", MODULES)
def test_standard_modules(name):
    torch.manual_seed(0)
    shape, layers = MODULES[name]
    check(Calling(None, layers()), shape)
