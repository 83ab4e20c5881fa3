"""Ready-made designs to start from. Each call gives a new one, with new weights.

`shape` is one sample's, without the batch axis. Input sizes follow from it, so a template can be
edited without mending every later layer.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from cellcraft.api.design import Design
from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Integer, TupleOf
from cellcraft.design.edits.attributes import let_sizes_follow, prune_arguments
from cellcraft.design.edits.draft import Draft, Place
from cellcraft.design.tracing.from_cell import trace
from cellcraft.nn.cell import Cell
from cellcraft.templates import generators, networks, transformers
from cellcraft_kernel.graph import TensorDesc

__all__ = [
    "TEMPLATES",
    "autoencoder",
    "conv_bn_relu",
    "diffusion",
    "forecaster",
    "gpt",
    "lenet5",
    "llama",
    "lstm_classifier",
    "mlp",
    "mobilenet",
    "resnet8",
    "resnet18",
    "text_classifier",
    "transformer_encoder",
    "unet",
    "vae",
    "vgg",
    "vision_transformer",
]

FASHION = (1, 28, 28)
ROWS = (28, 28)
TOKENS = TensorDesc(("N", "T"), "int32")


def _checked(shape: Sequence[int], axes: int | None) -> tuple[int, ...]:
    sizes = Attribute(TupleOf(Integer(1), axes), "", name="shape").parse(shape, "The template")
    return tuple(sizes)


def _check_counts(**counts: int) -> None:
    for name, count in counts.items():
        Attribute(Integer(1), "", name=name).parse(count, "The template")


def _design(net: Cell, *inputs: Sequence[int] | TensorDesc, **settings: Any) -> Design:
    """The design of a network, for inputs that are described or have these shapes per sample."""
    descs = [each if isinstance(each, TensorDesc) else TensorDesc(("N", *each)) for each in inputs]
    state = trace(net, descs)
    draft = Draft(state.document, state.pool, iter(()))
    for block in map(draft.block, list(draft.blocks)):
        for id in list(block.nodes):
            let_sizes_follow(draft, Place((), block, id))
        prune_arguments(draft, block)
    draft.settings |= settings
    return Design.from_state(state._replace(document=draft.finish()))


def mlp(shape: Sequence[int] = FASHION, classes: int = 10) -> Design:
    """MLP: three Dense layers."""
    return _design(networks.MLP(math.prod(_checked(shape, None)), classes), shape)


def lenet5(shape: Sequence[int] = FASHION, classes: int = 10) -> Design:
    """LeNet-5: two convolutions and three Dense layers."""
    channels, height, width = _checked(shape, 3)
    return _design(networks.LeNet5(channels, height, width, classes), shape)


def conv_bn_relu(shape: Sequence[int] = (3, 64, 32)) -> Design:
    """ConvBNReLU: the container example of MindSpore's manual."""
    return _design(networks.MyNet(_checked(shape, 3)[0]), shape)


def vgg(shape: Sequence[int] = FASHION, classes: int = 10) -> Design:
    """Small VGG: pairs of 3×3 convolutions between poolings."""
    channels, height, width = _checked(shape, 3)
    return _design(networks.SmallVGG(channels, height, width, classes), shape)


def resnet8(shape: Sequence[int] = FASHION, classes: int = 10) -> Design:
    """ResNet-8: three residual blocks."""
    return _design(networks.ResNet8(_checked(shape, 3)[0], classes), shape)


def resnet18(shape: Sequence[int] = (3, 224, 224), classes: int = 1000) -> Design:
    """ResNet-18: the ImageNet network, with the usual layer names."""
    return _design(networks.ResNet18(_checked(shape, 3)[0], classes), shape)


def mobilenet(shape: Sequence[int] = FASHION, classes: int = 10) -> Design:
    """MobileNet-style: depthwise and pointwise convolutions in turn."""
    return _design(networks.MobileNet(_checked(shape, 3)[0], classes), shape)


def unet(shape: Sequence[int] = FASHION, classes: int = 2) -> Design:
    """U-Net: a score for each pixel and class, with skips from the way down to the way up."""
    return _design(networks.UNet(_checked(shape, 3)[0], classes), shape)


def autoencoder(shape: Sequence[int] = FASHION, code: int = 16) -> Design:
    """Autoencoder: squeezes a sample into a few numbers, and rebuilds it."""
    sizes = _checked(shape, None)
    return _design(networks.Autoencoder(sizes, math.prod(sizes), code), shape)


def lstm_classifier(shape: Sequence[int] = ROWS, classes: int = 10) -> Design:
    """LSTM classifier: reads steps × features, and decides after the last step."""
    return _design(networks.LSTMClassifier(_checked(shape, 2)[1], classes), shape)


def transformer_encoder(shape: Sequence[int] = ROWS, classes: int = 10) -> Design:
    """Transformer encoder: two attention layers over steps × features."""
    length, features = _checked(shape, 2)
    return _design(networks.TransformerEncoder(length, features, classes), shape)


def gpt(
    vocabulary: int = 65, context: int = 64, width: int = 128, layers: int = 4, heads: int = 4
) -> Design:
    """GPT: predicts each next token of a text, with the blocks of GPT-2."""
    _check_counts(vocabulary=vocabulary, context=context, width=width, layers=layers, heads=heads)
    return _design(transformers.GPT(vocabulary, context, width, layers, heads), TOKENS)


def llama(
    vocabulary: int = 65,
    width: int = 128,
    layers: int = 4,
    heads: int = 4,
    key_value_heads: int = 2,
) -> Design:
    """Llama-style decoder: rotary positions, RMSNorm, gated MLPs and grouped keys and values."""
    _check_counts(vocabulary=vocabulary, width=width, layers=layers, heads=heads)
    return _design(transformers.Llama(vocabulary, width, layers, heads, key_value_heads), TOKENS)


def text_classifier(
    vocabulary: int = 5000, classes: int = 2, width: int = 32, padding: int = 0
) -> Design:
    """Text classifier: attends over a text of any length, and leaves its padding out."""
    _check_counts(vocabulary=vocabulary, classes=classes, width=width)
    padding = Attribute(Integer(0), "", name="padding").parse(padding, "The template")
    return _design(transformers.TextClassifier(vocabulary, classes, width, padding), TOKENS)


def vision_transformer(
    shape: Sequence[int] = FASHION,
    classes: int = 10,
    patch: int | None = None,
    width: int = 64,
    layers: int = 2,
    heads: int = 4,
) -> Design:
    """Vision transformer: cuts a picture into patches, which attend to each other.

    Without a `patch` size, the longer side has four patches.
    """
    sizes = _checked(shape, 3)
    patch = math.ceil(max(sizes[1:]) / 4) if patch is None else patch
    _check_counts(classes=classes, patch=patch, width=width, layers=layers, heads=heads)
    net = transformers.VisionTransformer(sizes, classes, patch, width, layers, heads)
    return _design(net, shape)


def forecaster(features: int = 1, horizon: int = 1, width: int = 16) -> Design:
    """Forecaster: convolutions over a series' last 32 steps, which predict the next ones."""
    _check_counts(features=features, horizon=horizon, width=width)
    net = networks.Forecaster(features, horizon, width)
    return _design(net, TensorDesc(("N", "T", features)))


def vae(shape: Sequence[int] = FASHION, code: int = 16) -> Design:
    """VAE: an autoencoder whose codes are kept near a normal distribution, so it can sample."""
    _check_counts(code=code)
    return _design(generators.VAE(_checked(shape, None), code), shape, target="inputs", epochs=10)


def diffusion(shape: Sequence[int] = FASHION, width: int = 16) -> Design:
    """Diffusion model: a small U-Net that learns to remove noise, and so draws new pictures."""
    _check_counts(width=width)
    return _design(generators.Diffusion(_checked(shape, 3), width), shape, target="inputs")


TEMPLATES: dict[str, Callable[[], Design]] = {
    template.__name__: template
    for template in (
        *(mlp, lenet5, conv_bn_relu, vgg, resnet8, resnet18, mobilenet),
        *(unet, autoencoder, lstm_classifier, transformer_encoder),
        *(gpt, llama, text_classifier, vision_transformer, forecaster, vae, diffusion),
    )
}
"""Each template by its function's name. Its docstring is "Title: a line of help"."""
