"""Small PyTorch networks, exported with both ONNX exporters beside one step of SGD.

As a script in the PyTorch peer, it writes `NAME.legacy.onnx`, `NAME.dynamo.onnx` and `NAME.npz`.
"""

import sys

import numpy as np
import torch
from torch import nn

RATE = 0.1
IMAGES, ROWS, SEQUENCES = (3, 8, 8), (6,), (5, 8)


class Network(nn.Module):
    """`forward(self, x)` on these members. A plain tensor among them is a buffer."""

    def __init__(self, forward, **members):
        super().__init__()
        self.run = forward
        for name, member in members.items():
            if type(member) is torch.Tensor:
                self.register_buffer(name, member)
            else:
                setattr(self, name, member)

    def forward(self, x):
        return self.run(self, x)


def chain(*layers):
    return Network(lambda m, x: m.layers(x), layers=nn.Sequential(*layers))


def residual():
    return Network(lambda m, x: torch.relu(x + m.conv(x)), conv=nn.Conv2d(3, 3, 3, padding=1))


def rotary(m, x):
    angles = torch.arange(x.shape[1]).float()[:, None] @ m.frequencies[None]
    angles = torch.cat([angles, angles], -1)
    x = m.project(x)
    return x * angles.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * angles.sin()


def masked(m, x):
    q, k, v = m.qkv(x).chunk(3, -1)
    scores = q @ k.transpose(1, 2) / 8**0.5 + m.future[: x.shape[1], : x.shape[1]]
    return scores.softmax(-1) @ v


def sinusoids():
    angles = torch.arange(5.0)[:, None] * 0.1 ** torch.arange(4.0)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def tied_head():
    network = Network(
        lambda m, x: m.head(torch.tanh(m.embed(x)).mean(1)),
        embed=nn.Embedding(11, 8),
        head=nn.Linear(8, 11, bias=False),
    )
    network.head.weight = network.embed.weight
    return network


def root_mean_square(m, x):
    x = m.project(x)
    return m.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


def encoder():
    layer = nn.TransformerEncoderLayer(8, 2, 12, dropout=0.0, batch_first=True)
    nn.init.normal_(layer.self_attn.out_proj.bias)  # The default exporter leaves out zeros.
    return chain(nn.TransformerEncoder(layer, 2, enable_nested_tensor=False))


def recurrent(kind):
    layer = kind(8, 4, batch_first=True)
    return Network(lambda m, x: m.head(m.read(x)[0][:, -1]), read=layer, head=nn.Linear(4, 2))


def with_linear(forward, width=6, **members):
    return Network(forward, project=nn.Linear(width, width), **members)


def learned(*shape):
    return nn.Parameter(torch.randn(shape))


NETWORKS = {
    "perceptron": (ROWS, lambda: chain(nn.Linear(6, 5), nn.GELU(), nn.Linear(5, 2))),
    "convolutions": (
        IMAGES,
        lambda: chain(
            nn.Conv2d(3, 4, 3), nn.ReLU6(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 2)
        ),
    ),
    "residual": (IMAGES, lambda: chain(residual(), residual())),
    "fresh_batch_norm": (ROWS, lambda: chain(nn.BatchNorm1d(6), nn.Tanh(), nn.BatchNorm1d(6))),
    "fresh_layer_norms": (
        SEQUENCES,
        lambda: chain(nn.LayerNorm(8), nn.Linear(8, 8), nn.SiLU(), nn.LayerNorm(8)),
    ),
    "instance_norm": (IMAGES, lambda: chain(nn.Conv2d(3, 4, 3), nn.InstanceNorm2d(4))),
    "group_norm": (IMAGES, lambda: chain(nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4))),
    "slopes": (IMAGES, lambda: chain(nn.PReLU(3), nn.ConvTranspose2d(3, 3, 2, 2), nn.PReLU(3))),
    "scaled_input": (
        IMAGES,
        lambda: Network(
            lambda m, x: m.conv((x - m.mean) / m.std),
            conv=nn.Conv2d(3, 2, 3),
            mean=torch.rand(1, 3, 1, 1),
            std=torch.rand(1, 3, 1, 1) + 0.5,
        ),
    ),
    "temperature": (
        ROWS,
        lambda: with_linear(lambda m, x: m.project(x) * m.heat.exp() * 0.5, heat=learned()),
    ),
    "layer_scale": (
        ROWS,
        lambda: with_linear(lambda m, x: x + m.project(x) * m.gain, gain=learned(6)),
    ),
    "rotary": (SEQUENCES, lambda: with_linear(rotary, 8, frequencies=0.1 ** torch.arange(4.0))),
    "causal_mask": (
        SEQUENCES,
        lambda: Network(masked, qkv=nn.Linear(8, 24), future=torch.full((7, 7), -1e4).triu(1)),
    ),
    "sinusoids": (
        SEQUENCES,
        lambda: with_linear(lambda m, x: m.project(x) + m.table, 8, table=sinusoids()),
    ),
    "learned_places": (
        SEQUENCES,
        lambda: with_linear(lambda m, x: m.project(x) + m.places, 8, places=learned(1, 5, 8)),
    ),
    "called_twice": (
        SEQUENCES,
        lambda: with_linear(
            lambda m, x: m.norm(m.project(torch.tanh(m.norm(m.project(x))))),
            8,
            norm=nn.LayerNorm(8),
        ),
    ),
    "tied_head": (None, tied_head),
    "root_mean_square": (
        SEQUENCES,
        lambda: with_linear(root_mean_square, 8, weight=nn.Parameter(torch.ones(8))),
    ),
    "copied_encoder_layers": (SEQUENCES, encoder),
    "lstm": (SEQUENCES, lambda: recurrent(nn.LSTM)),
    "gru": (SEQUENCES, lambda: recurrent(nn.GRU)),
}


def record(name):
    torch.manual_seed(0)
    shape, build = NETWORKS[name]
    network = build().eval()
    x = torch.randn(4, *shape) if shape else torch.randint(11, (4, 5))
    names = {"input_names": ["x"], "output_names": ["y"]}
    free = {"x": {0: "N"}}
    torch.onnx.export(
        network, (x,), f"{name}.legacy.onnx", dynamo=False, dynamic_axes=free, **names
    )
    torch.onnx.export(
        network, (x,), f"{name}.dynamo.onnx", dynamic_shapes=free, external_data=False, **names
    )
    before = network(x)
    target = torch.randn_like(before)
    nn.functional.mse_loss(before, target).backward()
    torch.optim.SGD(network.parameters(), RATE).step()
    arrays = {"x": x, "target": target, "before": before, "after": network(x)}
    keys = np.array(list(network.state_dict()))
    np.savez(name, keys=keys, **{key: each.detach().numpy() for key, each in arrays.items()})


if __name__ == "__main__":
    for name in sys.argv[1:] or NETWORKS:
        record(name)
