"""What exported PyTorch code defines for itself, where PyTorch has no layer that does the same.

A definition comes before those that use it.
"""

_CONVOLUTIONS = {
    "SameConv{axes}d": '''
class SameConv{axes}d(nn.Conv{axes}d):
    """With "same" padding at any stride."""

    def forward(self, x):
        x = pad_same(x, self.kernel_size, self.stride, self.dilation)
        return super().forward(x)
''',
    "PaddedConv{axes}d": '''
class PaddedConv{axes}d(nn.Conv{axes}d):
    """With padding of (left, right, top, bottom, …)."""

    def __init__(self, *args, sides, **kwargs):
        super().__init__(*args, **kwargs)
        self.sides = sides

    def forward(self, x):
        return super().forward(F.pad(x, self.sides))
''',
    "CutConvTranspose{axes}d": '''
class CutConvTranspose{axes}d(nn.ConvTranspose{axes}d):
    """Adds or cuts (left, right, top, bottom, …) cells around the result."""

    def __init__(self, *args, sides, **kwargs):
        super().__init__(*args, **kwargs)
        self.sides = sides

    def forward(self, x):
        x = F.conv_transpose{axes}d(
            x, self.weight, None, self.stride, 0, 0, self.groups, self.dilation
        )
        x = F.pad(x, self.sides)
        return x if self.bias is None else x + self.bias.reshape(-1, *[1] * {axes})
''',
}

DEFINITIONS = {
    "pad_same": '''
def pad_same(x, kernel_size, stride, dilation=None, value=0.0):
    """Pads so that each size becomes ceil(size / stride). An odd cell goes last."""
    amounts = []
    for axis, (kernel, step) in enumerate(zip(kernel_size, stride, strict=True)):
        span = (kernel - 1) * (dilation[axis] if dilation else 1) + 1
        total = max(span - (x.shape[axis + 2] % step or step), 0)
        amounts = [total // 2, total - total // 2, *amounts]
    return F.pad(x, amounts, value=value)
''',
    **{
        name.format(axes=axes): text.format(axes=axes)
        for name, text in _CONVOLUTIONS.items()
        for axes in "123"
    },
    "SameMaxPool": """
class SameMaxPool(nn.Module):
    def __init__(self, kernel_size, stride):
        super().__init__()
        self.window = kernel_size, stride

    def forward(self, x):
        pool = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[x.ndim - 3]
        return pool(pad_same(x, *self.window, value=-torch.inf), *self.window)
""",
    "SameAvgPool": '''
class SameAvgPool(nn.Module):
    """With "same" padding, which is left out of the count."""

    def __init__(self, kernel_size, stride):
        super().__init__()
        self.window = kernel_size, stride

    def forward(self, x):
        pool = (F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)[x.ndim - 3]
        real = pool(pad_same(torch.ones_like(x), *self.window), *self.window)
        return pool(pad_same(x, *self.window), *self.window) / real
''',
    "PaddedAvgPool3d": '''
class PaddedAvgPool3d(nn.AvgPool3d):
    """With "same" padding, which counts."""

    def forward(self, x):
        return super().forward(pad_same(x, self.kernel_size, self.stride))
''',
    "ActivatedLinear": """
class ActivatedLinear(nn.Linear):
    def __init__(self, *args, activation, **kwargs):
        super().__init__(*args, **kwargs)
        self.activation = activation

    def forward(self, x):
        return self.activation(super().forward(x))
""",
    "AxisLayerNorm": '''
class AxisLayerNorm(nn.LayerNorm):
    """Normalises from `axis` on, whatever the shape of the weight."""

    def __init__(self, *args, axis, **kwargs):
        super().__init__(*args, **kwargs)
        self.axis = axis

    def forward(self, x):
        x = F.layer_norm(x, x.shape[self.axis :], eps=self.eps)
        return x * self.weight + self.bias
''',
    "Pad": '''
class Pad(nn.Module):
    """Pads any axes, as np.pad does."""

    def __init__(self, paddings, mode):
        super().__init__()
        self.paddings, self.mode = paddings, mode

    def forward(self, x):
        if self.mode == "constant":
            return F.pad(x, [side for ends in self.paddings[::-1] for side in ends])
        for axis, ends in enumerate(self.paddings):
            sources = np.pad(np.arange(x.shape[axis]), ends, self.mode)
            x = x.index_select(axis, torch.as_tensor(sources, device=x.device))
        return x
''',
    "Patches": '''
class Patches(nn.Module):
    """Lays the patch under each position of a window along the channels, cell after cell."""

    def __init__(self, kernel_size, stride, dilation, padding):
        super().__init__()
        self.window, self.padding = (kernel_size, stride, dilation), padding

    def forward(self, x):
        x = pad_same(x, *self.window) if self.padding == "same" else x
        for axis, (kernel, step, gap) in enumerate(zip(*self.window, strict=True), 2):
            x = x.unfold(axis, (kernel - 1) * gap + 1, step)[..., ::gap]
        return x.permute(0, 4, 5, 1, 2, 3).flatten(1, 3)
''',
    "Penalty": '''
class Penalty(torch.autograd.Function):
    """Gives x. The gradients are as if `term` had been added to the loss."""

    @staticmethod
    def forward(context, x, term):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient, gradient.new_ones(())
''',
    "GaussianLatent": '''
class GaussianLatent(nn.Module):
    """A VAE's code. Training also draws the codes toward a standard normal distribution."""

    def __init__(self, divergence_weight):
        super().__init__()
        self.divergence_weight = divergence_weight

    def forward(self, mean, log_variance):
        if not self.training:
            return mean
        code = mean + torch.exp(log_variance / 2) * torch.randn_like(mean)
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).mean(0).sum() / 2
        return Penalty.apply(code, self.divergence_weight * divergence)
''',
    "DiffusionNoise": '''
class DiffusionNoise(nn.Module):
    """In training, mixes each sample with noise, by a random share from none to all."""

    def forward(self, x):
        if not self.training:
            return x
        angle = torch.rand(len(x), *[1] * (x.ndim - 1)).to(x) * torch.pi / 2
        return angle.cos() * x + angle.sin() * torch.randn_like(x)
''',
    "always": '''
def always(module, training):
    """Keeps a module in one mode, whichever mode the network is in."""
    module.register_forward_pre_hook(lambda self, _: setattr(self, "training", training))
    return module
''',
    "take": '''
def take(x, indices, axis):
    """The slices at `indices` along an axis, as np.take gives them."""
    return x[(slice(None),) * (axis % x.ndim) + (indices.long(),)]
''',
    "load_file": '''
def load_file(path):
    """The tensors of a safetensors file, read with PyTorch alone."""
    content = bytearray(Path(path).read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    entries = json.loads(content[8:start])
    entries.pop("__metadata__", None)
    data = torch.frombuffer(content, dtype=torch.uint8)[start:]
    kinds = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "BOOL": "bool"}
    tensors = {}
    for name, entry in entries.items():
        kind = entry["dtype"].rstrip("0123456789")
        dtype = getattr(torch, entry["dtype"].replace(kind, kinds[kind]))
        own = data[slice(*entry["data_offsets"])].clone()
        tensors[name] = own.view(dtype).reshape(entry["shape"])
    return tensors
''',
    "product": """
def product(x, axes, keepdim):
    for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
        x = x.prod(axis, keepdim)
    return x
""",
}
