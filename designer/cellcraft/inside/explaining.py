"""Which parts of a sample decided a class's score."""

from typing import Any

import numpy as np

from cellcraft.inside.passes import Pass, as_model, run_pass
from cellcraft.inside.pictures import HEAT, Picture, coloured, largest, photo, planes
from cellcraft_kernel.arguments import as_array, check_count, look_up
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, format_shape


def _score_pass(network: Any, sample: Any, target: int | str | None) -> Pass:
    """A pass whose gradients are those of one class's score: by default, the highest."""
    model = as_model(network)
    if isinstance(target, str):
        target = look_up({name: i for i, name in enumerate(model.classes)}, target, "class")

    def seed(scores: Array) -> Array:
        if scores.ndim != 2:
            raise ShapeError(f"Expected scores of N×classes, not {format_shape(scores.shape)}.")
        chosen = scores[0].argmax() if target is None else target
        return np.asarray(
            np.arange(scores.shape[1]) == check_count("target", chosen, 0, scores.shape[1] - 1)
        )[None]

    return run_pass(model, [as_array(sample, "The sample")[None]], False, False, seed)


def saliency(network: Any, sample: Any, target: int | str | None = None) -> Picture:
    """The size of the score's gradient at each input. For an image, the largest over channels."""
    gradient = _score_pass(network, sample, target).input_gradients[0]
    if gradient is None:
        raise InvalidValueError("Saliency needs an input of floats.")
    sizes = np.abs(gradient[0]).max(0) if gradient.ndim == 4 else np.abs(gradient[0])
    return Picture(sizes, coloured(planes(sizes)[0] / largest(sizes), HEAT), "Saliency")


def grad_cam(
    network: Any, sample: Any, node: str | None = None, target: int | str | None = None
) -> Picture:
    """A node's feature maps, weighted by their mean gradients, summed, and cut off at zero.

    By default it is the last node that gives maps larger than one pixel and is no pooling. `.array`
    has the size of those maps, and the picture lays it over the sample.
    """
    from PIL import Image

    seen = _score_pass(network, sample, target)
    with_maps = [n for n in seen if n.output.ndim == 4 and min(n.output.shape[2:]) > 1]
    candidates = [n for n in with_maps if "Pool" not in n.type]
    chosen = seen[node] if node is not None else next(reversed(candidates), None)
    if (
        chosen is None
        or chosen.output.ndim != 4
        or chosen.gradient is None
        or seen.inputs[0].ndim != 4
    ):
        raise InvalidValueError("Grad-CAM needs images, and a node that gives N×C×H×W.")
    importance = chosen.gradient[0].mean((1, 2), keepdims=True)
    evidence = np.maximum((importance * chosen.output[0]).sum(0), 0)
    backdrop = photo(seen.inputs[0][0])
    shares = Image.fromarray((evidence / largest(evidence)).astype(np.float32))
    enlarged = np.asarray(shares.resize(backdrop.shape[1::-1], Image.Resampling.BILINEAR))
    pixels = 0.35 * backdrop + 0.65 * coloured(enlarged, HEAT)
    return Picture(evidence, pixels.astype(np.uint8), f"at {chosen.address}")
