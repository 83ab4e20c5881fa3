"""Networks as MindSpore's users write them, each with the shapes of its inputs."""

import math
from collections import OrderedDict

import numpy as np

import cellcraft as ms
from cellcraft import Parameter, Tensor, nn, ops
from cellcraft.common.initializer import Normal, TruncatedNormal, initializer


class Bottleneck(nn.Cell):
    expansion = 4

    def __init__(self, in_channel, out_channel, stride=1, down_sample=None):
        super().__init__()
        self.conv1 = nn.Conv2d(in_channel, out_channel, kernel_size=1, weight_init=Normal(0.02))
        self.norm1 = nn.BatchNorm2d(out_channel)
        self.conv2 = nn.Conv2d(out_channel, out_channel, 3, stride, weight_init=Normal(0.02))
        self.norm2 = nn.BatchNorm2d(out_channel)
        self.conv3 = nn.Conv2d(out_channel, out_channel * self.expansion, kernel_size=1)
        self.norm3 = nn.BatchNorm2d(out_channel * self.expansion)
        self.relu = nn.ReLU()
        self.down_sample = down_sample

    def construct(self, x):
        identity = x
        out = self.relu(self.norm1(self.conv1(x)))
        out = self.relu(self.norm2(self.conv2(out)))
        out = self.norm3(self.conv3(out))
        if self.down_sample is not None:
            identity = self.down_sample(x)
        out += identity
        return self.relu(out)


class ResNet(nn.Cell):
    def __init__(self, block=Bottleneck, layers=(2, 3), num_classes=5):
        super().__init__()
        self.in_channel = 8
        self.conv1 = nn.Conv2d(3, 8, kernel_size=7, stride=2, pad_mode="pad", padding=3)
        self.norm = nn.BatchNorm2d(8)
        self.relu = nn.ReLU()
        self.max_pool = nn.MaxPool2d(kernel_size=3, stride=2, pad_mode="same")
        self.layer1 = self._make_layer(block, 4, layers[0])
        self.layer2 = self._make_layer(block, 8, layers[1], stride=2)
        self.mean = ops.ReduceMean(keep_dims=True)
        self.flatten = nn.Flatten()
        self.fc = nn.Dense(8 * block.expansion, num_classes)

    def _make_layer(self, block, channel, count, stride=1):
        wide, down_sample = channel * block.expansion, None
        if stride != 1 or self.in_channel != wide:
            down_sample = nn.SequentialCell(
                [nn.Conv2d(self.in_channel, wide, 1, stride), nn.BatchNorm2d(wide)]
            )
        layers = [block(self.in_channel, channel, stride, down_sample)]
        self.in_channel = wide
        layers += [block(wide, channel) for _ in range(1, count)]
        return nn.SequentialCell(layers)

    def construct(self, x):
        x = self.max_pool(self.relu(self.norm(self.conv1(x))))
        x = self.layer2(self.layer1(x))
        return self.fc(self.flatten(self.mean(x, (2, 3))))


class DenseLayer(nn.Cell):
    def __init__(self, num_input_features, growth_rate, drop_rate):
        super().__init__()
        self.norm = nn.BatchNorm2d(num_input_features)
        self.conv = nn.Conv2d(num_input_features, growth_rate, 3, pad_mode="pad", padding=1)
        self.dropout = nn.Dropout(p=drop_rate)

    def construct(self, features):
        return self.dropout(self.conv(ops.relu(self.norm(features))))


class DenseBlock(nn.Cell):
    def __init__(self, num_layers, num_input_features, growth_rate):
        super().__init__()
        self.cell_list = nn.CellList()
        for i in range(num_layers):
            self.cell_list.append(
                DenseLayer(num_input_features + i * growth_rate, growth_rate, 0.1)
            )

    def construct(self, features):
        for layer in self.cell_list:
            new_features = layer(features)
            features = ops.concat((features, new_features), axis=1)
        return features


class DenseNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(
            OrderedDict(
                conv0=nn.Conv2d(3, 6, 3),
                denseblock1=DenseBlock(3, 6, 4),
                transition=nn.SequentialCell(nn.Conv2d(18, 9, 1), nn.AvgPool2d(2, 2)),
                denseblock2=DenseBlock(4, 9, 4),
            )
        )
        self.classifier = nn.Dense(25, 5)

    def construct(self, x):
        return self.classifier(self.features(x).mean(axis=(2, 3)))


class Attention(nn.Cell):
    def __init__(self, dim, num_heads):
        super().__init__()
        self.num_heads = num_heads
        self.scale = Tensor((dim // num_heads) ** -0.5)
        self.qkv = nn.Dense(dim, dim * 3)
        self.out = nn.Dense(dim, dim)
        self.attn_matmul_v = ops.BatchMatMul()
        self.q_matmul_k = ops.BatchMatMul(transpose_b=True)
        self.softmax = nn.Softmax(axis=-1)

    def construct(self, x):
        b, n, c = x.shape
        qkv = ops.reshape(self.qkv(x), (b, n, 3, self.num_heads, c // self.num_heads))
        q, k, v = ops.unstack(ops.transpose(qkv, (2, 0, 3, 1, 4)), axis=0)
        attn = self.softmax(ops.mul(self.q_matmul_k(q, k), self.scale))
        out = ops.transpose(self.attn_matmul_v(attn, v), (0, 2, 1, 3))
        return self.out(ops.reshape(out, (b, n, c)))


class ResidualCell(nn.Cell):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def construct(self, x):
        return self.cell(x) + x


class ViT(nn.Cell):
    def __init__(self, dim=16, depth=2):
        super().__init__()
        self.patches = nn.Conv2d(3, dim, 4, 4, has_bias=True)
        self.cls_token = Parameter(initializer(Normal(1.0), (1, 1, dim)), name="cls")
        self.pos_embedding = Parameter(initializer(TruncatedNormal(0.02), (1, 17, dim)), name="pos")
        layers = []
        for _ in range(depth):
            attend = nn.SequentialCell([nn.LayerNorm((dim,)), Attention(dim, 2)])
            feed = nn.SequentialCell(
                [nn.LayerNorm((dim,)), nn.Dense(dim, 32), nn.GELU(), nn.Dense(32, dim)]
            )
            layers.append(nn.SequentialCell([ResidualCell(attend), ResidualCell(feed)]))
        self.layers = nn.SequentialCell(layers)
        self.norm = nn.LayerNorm((dim,))
        self.head = nn.Dense(dim, 5)

    def construct(self, x):
        x = self.patches(x)
        b, c, h, w = x.shape
        x = ops.transpose(ops.reshape(x, (b, c, h * w)), (0, 2, 1))
        cls_tokens = ops.tile(self.cls_token.astype(x.dtype), (x.shape[0], 1, 1))
        x = ops.concat((cls_tokens, x), axis=1)
        x += self.pos_embedding
        return self.head(self.norm(self.layers(x))[:, 0])


class Generator(nn.Cell):
    def __init__(self):
        super().__init__()
        self.generator = nn.SequentialCell(
            nn.Conv2dTranspose(8, 16, 4, 1, "valid", weight_init=Normal(0.02)),
            nn.BatchNorm2d(16, gamma_init=Normal(0.02, 1)),
            nn.ReLU(),
            nn.Conv2dTranspose(16, 3, 4, 2, "pad", 1, weight_init=Normal(0.02)),
            nn.Tanh(),
        )

    def construct(self, z):
        return self.generator(z.view(-1, 8, 1, 1))


class VAE(nn.Cell):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Dense(12, 16, activation="relu")
        self.fc_mu, self.fc_logvar = nn.Dense(16, 4), nn.Dense(16, 4)
        self.decoder = nn.SequentialCell(nn.Dense(4, 16), nn.ReLU(), nn.Dense(16, 12), nn.Sigmoid())

    def reparameterize(self, mu, logvar):
        std = ops.exp(0.5 * logvar)
        return mu + ops.randn_like(std) * std

    def construct(self, x):
        h = self.encoder(x)
        mu, logvar = self.fc_mu(h), self.fc_logvar(h)
        return self.decoder(self.reparameterize(mu, logvar)), mu, logvar


class Encoder(nn.Cell):
    def __init__(self, vocab, size):
        super().__init__()
        self.embedding = nn.Embedding(vocab, size)
        self.rnn = nn.LSTM(size, size, batch_first=True)

    def construct(self, src):
        outputs, (hidden, cell) = self.rnn(self.embedding(src))
        return outputs, (hidden, cell)


class Decoder(nn.Cell):
    def __init__(self, vocab, size):
        super().__init__()
        self.embedding = nn.Embedding(vocab, size)
        self.rnn = nn.LSTM(size, size, batch_first=True)
        self.fc_out = nn.Dense(2 * size, vocab)

    def construct(self, token, state, memory):
        output, state = self.rnn(self.embedding(token.expand_dims(1)), state)
        weights = ops.softmax(ops.bmm(output, memory.swapaxes(1, 2)), axis=-1)
        context = ops.bmm(weights, memory)
        return self.fc_out(ops.cat([output, context], axis=-1).squeeze(1)), state


class Seq2Seq(nn.Cell):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = Encoder(9, 8), Decoder(9, 8)

    def construct(self, src, trg):
        memory, state = self.encoder(src)
        outputs = []
        for t in range(trg.shape[1]):
            logits, state = self.decoder(trg[:, t], state, memory)
            outputs.append(logits)
        return ops.stack(outputs, axis=2)


class Siamese(nn.Cell):
    def __init__(self):
        super().__init__()
        self.tower = nn.SequentialCell(nn.Dense(12, 16), nn.PReLU(), nn.Dense(16, 8))
        self.normalize = ops.L2Normalize(axis=1)
        self.out = nn.Dense(8, 1)

    def forward_once(self, x):
        return self.normalize(self.tower(x))

    def construct(self, left, right):
        distance = ops.abs(self.forward_once(left) - self.forward_once(right))
        return self.out(distance).squeeze(-1)


class MultiTask(nn.Cell):
    def __init__(self):
        super().__init__()
        self.trunk = nn.SequentialCell([nn.Dense(12, 16), nn.BatchNorm1d(16), nn.LeakyReLU(0.1)])
        self.heads = nn.CellList([nn.Dense(16, size) for size in (3, 2, 1)])

    def construct(self, x):
        shared = self.trunk(x)
        return tuple(head(shared) for head in self.heads)


class SqueezeExcite(nn.Cell):
    def __init__(self, channels, reduction=4):
        super().__init__()
        self.fc1 = nn.Dense(channels, channels // reduction)
        self.fc2 = nn.Dense(channels // reduction, channels)

    def construct(self, x):
        b, c, _, _ = x.shape
        scale = ops.sigmoid(self.fc2(ops.relu(self.fc1(x.mean((2, 3))))))
        return x * scale.view(b, c, 1, 1)


class InvertedResidual(nn.Cell):
    def __init__(self, inp, oup, stride, expand_ratio):
        super().__init__()
        hidden = inp * expand_ratio
        self.use_res_connect = stride == 1 and inp == oup
        layers = [nn.Conv2d(inp, hidden, 1), nn.ReLU6()] if expand_ratio != 1 else []
        layers += [nn.Conv2d(hidden, hidden, 3, stride, group=hidden), nn.HSwish()]
        self.conv = nn.SequentialCell([*layers, SqueezeExcite(hidden), nn.Conv2d(hidden, oup, 1)])

    def construct(self, x):
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class ConvBNReLU(nn.SequentialCell):
    def __init__(self, in_planes, out_planes, stride=1):
        super().__init__(
            nn.Conv2d(in_planes, out_planes, 3, stride), nn.BatchNorm2d(out_planes), nn.ReLU6()
        )


class MobileNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.SequentialCell(ConvBNReLU(3, 4, 2), ConvBNReLU(4, 8))
        settings = [(8, 8, 1, 1), (8, 12, 2, 2), (12, 12, 1, 2)]
        self.features = nn.SequentialCell([InvertedResidual(*each) for each in settings])
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.head = nn.Dense(12, 5)

    def construct(self, x):
        x = self.pool(self.features(self.stem(x)))
        return self.head(x.view(x.shape[0], -1))


class CausalBlock(nn.Cell):
    def __init__(self, size):
        super().__init__()
        self.ln = nn.LayerNorm((size,))
        self.attn = nn.MultiheadAttention(size, 2, batch_first=True)

    def construct(self, x, mask=None):
        h = self.ln(x)
        return x + self.attn(h, h, h, attn_mask=mask, need_weights=False)[0]


class LanguageModel(nn.Cell):
    def __init__(self, vocab=9, size=8):
        super().__init__()
        self.size = size
        self.wte = nn.Embedding(vocab, size)
        angles = np.arange(6)[:, None] / 100 ** (np.arange(size) / size)
        self.pe = Tensor(np.sin(angles), ms.float32)
        self.blocks = nn.CellList([CausalBlock(size) for _ in range(3)])

    def construct(self, ids):
        steps = ids.shape[1]
        mask = ops.triu(ops.ones((steps, steps)), 1).astype(ms.bool_)
        x = self.wte(ids) * math.sqrt(self.size) + self.pe[:steps]
        for block in self.blocks:
            x = block(x, mask)
        return ops.matmul(x, self.wte.embedding_table.T).swapaxes(1, 2)


class TextCNN(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(9, 8, padding_idx=0)
        self.convs = nn.CellList([nn.Conv1d(8, 4, k, pad_mode="valid") for k in (2, 3, 4)])
        self.drop = nn.Dropout(p=0.2)
        self.fc = nn.Dense(12, 5)

    def construct(self, ids):
        x = self.embedding(ids).transpose(0, 2, 1)
        pooled = [ops.max(ops.relu(conv(x)), 2)[0] for conv in self.convs]
        return self.fc(self.drop(ops.concat(pooled, 1)))


class Sentiment(nn.Cell):
    def __init__(self):
        super().__init__()
        table = np.random.default_rng(0).standard_normal((9, 6), "float32")
        self.embedding = nn.Embedding(9, 6, embedding_table=Tensor(table))
        self.rnn = nn.LSTM(6, 4, num_layers=2, bidirectional=True, batch_first=True)
        self.fc = nn.Dense(8, 5)

    def construct(self, inputs):
        _, (hidden, _) = self.rnn(self.embedding(inputs))
        hidden = ops.concat((hidden[-2, :, :], hidden[-1, :, :]), axis=1)
        return self.fc(hidden)


class Inception(nn.Cell):
    def __init__(self, channels, width):
        super().__init__()
        self.b1 = nn.Conv2d(channels, width, 1)
        self.b2 = nn.SequentialCell(nn.Conv2d(channels, 2, 1), nn.Conv2d(2, width, 3))
        self.b3 = nn.SequentialCell(nn.MaxPool2d(3, 1, "same"), nn.Conv2d(channels, width, 1))
        self.concat = ops.Concat(axis=1)

    def construct(self, x):
        return self.concat((self.b1(x), self.b2(x), self.b3(x)))


class GoogLeNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.block3a, self.block3b = Inception(3, 4), Inception(12, 6)
        self.classifier = nn.Dense(18, 5)

    def construct(self, x):
        return self.classifier(ops.mean(self.block3b(self.block3a(x)), (2, 3)))


class RMSNorm(nn.Cell):
    def __init__(self, dim, eps=1e-6):
        super().__init__()
        self.eps = eps
        self.weight = Parameter(ops.ones(dim), name="weight")

    def construct(self, x):
        return x * ops.rsqrt(x.pow(2).mean(-1, keep_dims=True) + self.eps) * self.weight


class Scaled(nn.Cell):
    def __init__(self, size, res_scale):
        super().__init__()
        self.res_scale = res_scale
        self.norm = RMSNorm(size)
        self.fc = nn.Dense(size, 2 * size)

    def construct(self, x):
        value, gate = ops.split(self.fc(self.norm(x)), x.shape[-1], axis=-1)
        return x + value * ops.silu(gate) * self.res_scale


class Gated(nn.Cell):
    def __init__(self):
        super().__init__()
        self.body = nn.SequentialCell(Scaled(12, 0.5), nn.Dense(12, 5), Scaled(5, 0.1))

    def construct(self, x):
        return self.body(x)


IMAGES, ROWS, TOKENS = ((3, 16, 16), "float32"), ((12,), "float32"), ((4,), "int32")
NETWORKS = {
    ResNet: [IMAGES],
    DenseNet: [IMAGES],
    ViT: [IMAGES],
    Generator: [((8,), "float32")],
    VAE: [ROWS],
    Seq2Seq: [TOKENS, TOKENS],
    Siamese: [ROWS, ROWS],
    MultiTask: [ROWS],
    MobileNet: [IMAGES],
    LanguageModel: [TOKENS],
    TextCNN: [TOKENS],
    Sentiment: [TOKENS],
    GoogLeNet: [IMAGES],
    Gated: [ROWS],
}


def inputs_for(network, batch):
    random = np.random.default_rng(0)
    return [
        random.standard_normal((batch, *shape), dtype)
        if dtype == "float32"
        else random.integers(0, 9, (batch, *shape), dtype)
        for shape, dtype in NETWORKS[network]
    ]
