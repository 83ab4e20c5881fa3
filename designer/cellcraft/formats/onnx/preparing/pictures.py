"""The steps that take pictures. A batch of them is N×H×W×C, of any height and width."""

from typing import Any

import numpy as np

from cellcraft.formats.onnx.preparing.forms import Form, Raw, Start
from cellcraft.formats.onnx.preparing.resampling import Span, resized
from cellcraft.formats.onnx.preparing.sketch import Term, joined
from cellcraft_kernel.data import preprocessing as vision
from cellcraft_kernel.data.encoding import FitDeepPicture, FitPicture, Standardize
from cellcraft_kernel.data.published import FitAsPublished
from cellcraft_kernel.graph import Array, Shape
from cellcraft_kernel.graph.dims import substitute, symbols_in

CHANNELS_FIRST, CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
BRIGHTNESS = np.array([19_595, 38_470, 7471], np.float32).reshape(3, 1, 1) / 2**16
"""The shares of red, green and blue in Pillow's grey."""
EXAMPLE_SIZE = 32
"""What a free size is in a made-up input."""


def _on_white(pictures: Term, channels: int) -> Term:
    """Grey, RGB or RGBA bytes as N×channels×H×W, without transparency."""
    count = pictures.size(3)
    is_known = count.equals(1) | count.equals(3) | count.equals(4)
    last = count.required(is_known, "a picture is N×H×W×C, with 1, 3 or 4 channels") - 1
    planes = pictures.op("Transpose", perm=CHANNELS_FIRST)
    colours = planes.op("Gather", last.at_most([0, 1, 2]), axis=1).to(np.float32)
    opacity = planes.op("Gather", last.column(), axis=1).to(np.float32).where(last.equals(3), 255)
    colours = (255 - (255 - colours) * opacity / 255).op("Round")
    if channels == 3:
        return colours
    return ((colours * BRIGHTNESS).op("ReduceSum", [1], keepdims=1) + 0.5).op("Floor")


def _fitted(step: FitPicture, planes: Term, in_bytes: bool = True) -> Term:
    """The largest part in the middle that has the network's proportions, at the network's size."""

    def middle(side: Term, wanted: Term) -> Span:
        length = side.at_most(wanted)
        start = (side - length) * 0.5
        first, last = start.to(np.float32), (start + length).to(np.float32)  # As Pillow holds them.
        return first.to(np.float64), (last - first).to(np.float64)

    height, width = (planes.size(axis).to(np.float64) for axis in (2, 3))
    ratio, hold = step.width / step.height, planes.sketch.hold
    spans = middle(height, width / ratio), middle(width, height * ratio)
    return resized(planes, (hold(step.height), hold(step.width)), "bilinear", in_bytes, spans)


def _of_known_size(step: FitPicture, planes: Term) -> Term:
    return planes.op("Reshape", [-1, step.channels, step.height, step.width])


def _fit(step: FitPicture, pictures: Term) -> Term:
    levels = _fitted(step, _on_white(pictures, step.channels))
    return _of_known_size(step, levels.to(np.float32) / 255)


def _fit_deep(step: FitDeepPicture, levels: Term) -> Term:
    shares = (levels.to(np.float64) - step.black) / (step.white - step.black)
    plane = _fitted(step, shares.op("Unsqueeze", [1]), in_bytes=False).to(np.float32)
    return _of_known_size(step, joined([plane] * step.channels, axis=1))


def _scaled_sizes(planes: Term, size: tuple[int, ...]) -> tuple[Term, Term]:
    """A height and a width, or those at which the shorter side has the one size given."""
    if len(size) == 2:
        return planes.sketch.hold(size[0]), planes.sketch.hold(size[1])
    height, width = planes.size(2), planes.size(3)
    shorter = height.at_most(width)
    return height * size[0] / shorter, width * size[0] / shorter


def _middle(x: Term, axis: int, size: tuple[int, int]) -> Term:
    for side, wanted in enumerate(size, axis):
        spare = x.size(side) - wanted
        start = spare.required(spare >= 0, f"a picture must be at least {size[0]}×{size[1]}") / 2
        x = x.op("Gather", start + np.arange(wanted), axis=side)
    return x


def _fit_as_published(step: FitAsPublished, pictures: Term) -> Term:
    planes = _on_white(pictures, step.channels)
    planes = resized(planes, _scaled_sizes(planes, step.scaled), step.filter, in_bytes=True)
    planes = planes.to(np.float32) / 255
    if margin := max(max(step.height, step.width) - min(step.scaled), 0):
        planes = planes.op("Pad", [0, 0, margin, margin] * 2)  # Pillow crops past an edge in black.
    return _of_known_size(step, _middle(planes, 2, (step.height, step.width)))


def _resize(step: vision.Resize, pictures: Term) -> Term:
    planes, filter = pictures.op("Transpose", perm=CHANNELS_FIRST), vision.Inter(step.interpolation)
    sizes = _scaled_sizes(planes, (step.size,) if isinstance(step.size, int) else step.size)
    planes = resized(planes, sizes, filter.in_pillow.name.lower(), in_bytes=False).to(np.float32)
    if pictures.dtype == np.uint8:
        planes = planes.op("Round").at_least(0).at_most(255).to(np.uint8)
    return planes.op("Transpose", perm=CHANNELS_LAST)


def _centre_crop(step: vision.CenterCrop, pictures: Term) -> Term:
    height, width = (step.size, step.size) if isinstance(step.size, int) else step.size
    return _middle(pictures, 1, (height, width))


def _normalize(step: vision.Normalize, pictures: Term) -> Term:
    shape = (-1,) if step.is_hwc else (-1, 1, 1)
    return (pictures.to(np.float32) - np.reshape(step.mean, shape)) / np.reshape(step.std, shape)


def _standardize(step: Standardize, batch: Term) -> Term:
    return (batch.to(np.float32) - along(step, step.mean, batch)) / along(step, step.std, batch)


def along(step: Standardize, figures: tuple[float, ...], batch: Term) -> Term:
    """A Standardize's means or deviations, shaped to be broadcast over a batch."""
    held = batch.sketch.hold(figures, np.float32)
    if step.axis == -1 or len(figures) == 1:
        return held
    ones = batch.op("Shape", gives=np.int64).op("Slice", [2], [2**62]) * 0 + 1
    return held.op("Reshape", joined([batch.sketch.hold([-1]), ones]))


def _declared(
    start: Start, dtype: Any, shape: Shape | tuple[Any, ...], words: str, draw: Any
) -> Raw:
    return Raw(
        start.sketch.declare(start.name, dtype, (start.desc.shape[0], *shape)),
        f"{start.name}: {words}",
        lambda random, batch: {start.name: np.asarray(draw(random, batch), dtype)},
        lambda feeds: list(feeds[start.name]),
    )


def _sides(step: FitPicture, batch: int) -> tuple[int, int]:
    """Those of a made-up picture, which is shrunk for one sample and stretched for several."""
    height, width = step.height, step.width
    return (
        (height * 3 // 2 + 1, width * 2 + 3)
        if batch == 1
        else (height // 2 + 1, width - width // 3)
    )


def _any_pictures(step: FitPicture, start: Start) -> Raw:
    def draw(random: np.random.Generator, batch: int) -> Array:
        return random.integers(256, size=(batch, *_sides(step, batch), 3 if batch == 1 else 4))

    words = "N×H×W×C bytes of any height and width, in grey, RGB or RGBA"
    return _declared(start, np.uint8, ("height", "width", "channels"), words, draw)


def _deep_pictures(step: FitDeepPicture, start: Start) -> Raw:
    def draw(random: np.random.Generator, batch: int) -> Array:
        return random.uniform(step.black, step.white, (batch, *_sides(step, batch)))

    words = f"N×H×W float32 levels from {step.black:g} to {step.white:g}, of any height and width"
    return _declared(start, np.float32, ("height", "width"), words, draw)


def _pictures(step: vision.Transform, start: Start) -> Raw:
    """The raw input of MindSpore's steps. Only a Resize or a CenterCrop frees its sides."""
    steps, sample = start.encoding.steps, list(start.desc.shape[1:])
    is_turned = any(isinstance(each, vision.HWC2CHW) for each in steps)
    *sides, channels = [*sample[1:], sample[0]] if is_turned else [*sample, 1][:3]
    sizes = [each.size for each in steps if isinstance(each, vision.Resize | vision.CenterCrop)]
    example = [max(np.hstack(sizes).tolist()) + 5] * 2 if sizes else _concrete(tuple(sides))
    dtype = np.float32 if isinstance(step, vision.Normalize | vision.HWC2CHW) else np.uint8
    shape = (*(("height", "width") if sizes else sides), channels)

    def draw(random: np.random.Generator, batch: int) -> Array:
        levels = random.integers(256, size=(batch, *example, *_concrete((channels,))))
        return levels if dtype is np.uint8 else levels / 255

    words = f"N×{'×'.join(map(str, shape))} {np.dtype(dtype)}"
    return _declared(start, dtype, shape, words, draw)


def _concrete(shape: Shape) -> tuple[int, ...]:
    return tuple(substitute(shape, dict.fromkeys(symbols_in(shape), EXAMPLE_SIZE)))


def _arrays(step: Standardize, start: Start) -> Raw:
    def draw(random: np.random.Generator, batch: int) -> Array:
        return step.backward(random.standard_normal((batch, *_concrete(start.desc.shape[1:]))))

    return _declared(start, np.float32, start.desc.shape[1:], "unscaled float32", draw)


FORMS = {
    FitPicture: Form(_fit, _any_pictures),
    FitAsPublished: Form(_fit_as_published, _any_pictures),
    FitDeepPicture: Form(_fit_deep, _deep_pictures),
    Standardize: Form(_standardize, _arrays),
    vision.Resize: Form(_resize, _pictures),
    vision.CenterCrop: Form(_centre_crop, _pictures),
    vision.Normalize: Form(_normalize, _pictures),
    vision.Rescale: Form(lambda step, x: x.to(np.float32) * step.rescale + step.shift, _pictures),
    vision.HWC2CHW: Form(lambda _, x: x.op("Transpose", perm=CHANNELS_FIRST), _pictures),
}
