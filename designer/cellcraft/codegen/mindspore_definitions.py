"""What exported MindSpore code defines for itself, where MindSpore has nothing that does the same.

Each has the name and the arguments of our own, and is called in its place.
"""

DEFINITIONS = {
    "scaled_dot_product_attention": '''
def scaled_dot_product_attention(
    query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, training=True,
    enable_gqa=False,
):
    """A mask of booleans is true where a query may see a key. One of floats is added."""
    if enable_gqa:
        copies = query.shape[-3] // key.shape[-3]
        key = ops.repeat_interleave(key, copies, key.ndim - 3)
        value = ops.repeat_interleave(value, copies, value.ndim - 3)
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    scores = ops.matmul(query, key.swapaxes(-2, -1)) * scale
    visible = ops.ones(scores.shape[-2:])
    if is_causal:
        visible = ops.tril(visible)
    if attn_mask is not None and attn_mask.dtype == ms.bool_:
        visible = visible * attn_mask.astype(scores.dtype)
    elif attn_mask is not None:
        visible = visible * (attn_mask > -np.inf).astype(scores.dtype)
        scores = scores + ops.maximum(attn_mask, -1e38)
    weights = ops.softmax(scores + (visible - 1) * 2e38, -1) * visible
    return ops.matmul(ops.dropout(weights, dropout_p, training), value)
''',
    "if_training": """
def if_training(in_training, otherwise, training=True):
    return in_training if training else otherwise
""",
    "layer_norm": '''
def layer_norm(x, normalized_shape, weight=None, bias=None, eps=1e-5):
    """As ops.layer_norm, which does not run on the CPU."""
    axes = tuple(range(-np.size(normalized_shape), 0))
    x = x - x.mean(axes, True)
    x = x * ops.rsqrt((x * x).mean(axes, True) + eps)
    x = x if weight is None else x * weight
    return x if bias is None else x + bias
''',
    "RMSNorm": """
class RMSNorm(nn.Cell):
    def __init__(self, normalized_shape, eps=1e-6, gamma_init="ones", dtype=ms.float32):
        super().__init__()
        self.axes, self.eps = tuple(range(-len(normalized_shape), 0)), eps
        self.gamma = Parameter(initializer(gamma_init, normalized_shape, dtype))

    def construct(self, x):
        return x * ops.rsqrt((x * x).mean(self.axes, True) + self.eps) * self.gamma
""",
    "Penalty": '''
class Penalty(nn.Cell):
    """Gives x. The gradients are as if `term` had been added to the loss."""

    def construct(self, x, term):
        return x * 1

    def bprop(self, x, term, output, gradient):
        return gradient, ops.ones_like(term)
''',
    "GaussianLatent": '''
class GaussianLatent(nn.Cell):
    """A VAE's code. Training also draws the codes toward a standard normal distribution."""

    def __init__(self, divergence_weight=0.0003):
        super().__init__()
        self.divergence_weight, self.penalty = divergence_weight, Penalty()

    def construct(self, mean, log_variance):
        if not self.training:
            return mean
        code = mean + ops.exp(log_variance / 2) * ops.randn_like(mean)
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).mean(0).sum() / 2
        return self.penalty(code, self.divergence_weight * divergence)
''',
    "DiffusionNoise": '''
class DiffusionNoise(nn.Cell):
    """In training, mixes each sample with noise, by a random share from none to all."""

    def construct(self, x):
        if not self.training:
            return x
        angle = ops.rand(x.shape[:1] + (1,) * (x.ndim - 1), dtype=x.dtype) * (np.pi / 2)
        return ops.cos(angle) * x + ops.sin(angle) * ops.randn_like(x)
''',
    "roll": '''
def roll(x, shifts, dims=None):
    """As ops.roll, which does not run on the CPU."""
    return ms.numpy.roll(x, shifts, dims)
''',
    "conv_transpose2d": '''
def conv_transpose2d(
    x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    """As ops.conv_transpose2d, which does not run on the CPU."""
    pairs = (np.broadcast_to(n, 2) for n in (stride, padding, output_padding, dilation))
    steps, cuts, extras, gaps = pairs
    sizes = (np.array(x.shape[2:]) - 1) * steps + (np.array(weight.shape[2:]) - 1) * gaps + 1
    whole = ops.Conv2DTranspose(
        weight.shape[0], weight.shape[2:], stride=stride, dilation=dilation, group=groups
    )(x, weight, (x.shape[0], weight.shape[1] * groups, *sizes.tolist()))
    (top, left), (bottom, right) = (-cuts).tolist(), (extras - cuts).tolist()
    y = ops.pad(whole, (left, right, top, bottom))
    return y if bias is None else y + bias.reshape(-1, 1, 1)
''',
    **{
        f"InstanceNorm{axes}d": f'''
class InstanceNorm{axes}d(nn.InstanceNorm{axes}d):
    """Also runs on the CPU. It leaves the moving statistics, which nothing reads, as they are."""

    def construct(self, x):
        return ops.group_norm(x, self.num_features, self.gamma, self.beta, self.eps)
'''
        for axes in "123"
    },
    "Unfold": '''
class Unfold(nn.Cell):
    """As nn.Unfold, which does not run on the CPU."""

    def __init__(self, ksizes, strides, rates, padding="valid"):
        super().__init__()
        self.kernel, self.steps, self.gaps = ksizes[1:3], strides[1:3], rates[1:3]
        self.padding = padding

    def construct(self, x):
        amounts, counts = (), ()
        for size, kernel, step, gap in zip(x.shape[2:], self.kernel, self.steps, self.gaps):
            span = (kernel - 1) * gap + 1
            total = max(span - (size % step or step), 0) if self.padding == "same" else 0
            amounts = (total // 2, total - total // 2, *amounts)
            counts += ((size + total - span) // step + 1,)
        patches = ops.unfold(ops.pad(x, amounts), self.kernel, self.gaps, 0, self.steps)
        by_cell = patches.reshape(*x.shape[:2], -1, *counts).swapaxes(1, 2)
        return by_cell.reshape(x.shape[0], -1, *counts)
''',
    "PaddedEmbedding": '''
class PaddedEmbedding(nn.Embedding):
    """The vector at padding_idx does not learn."""

    def __init__(self, *args, padding_learns, **kwargs):
        super().__init__(*args, **kwargs)

    def construct(self, ids):
        vectors = super().construct(ids)
        if self.padding_idx is None:
            return vectors
        is_padding = ops.expand_dims(ids == self.padding_idx, -1).astype(vectors.dtype)
        return vectors * (1 - is_padding) + ops.stop_gradient(vectors) * is_padding
''',
}
