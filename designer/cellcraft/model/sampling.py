"""New samples from a VAE or a diffusion model, which are known by a layer in their graph."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from cellcraft.nn.generative import DiffusionNoise, GaussianLatent
from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.errors import InvalidValueError, ShapeError, TraceError
from cellcraft_kernel.graph import Array, Graph, Node, TensorDesc, format_shape
from cellcraft_kernel.graph.dims import symbols_in
from cellcraft_kernel.graph.randomness import next_key
from cellcraft_kernel.runtime.network import GraphNetwork
from cellcraft_kernel.runtime.session import Session

BATCH_SIZE = 64
"""How many are drawn at a time, which bounds the memory."""
FRESH_NOISE = 0.5
"""At each step of diffusion, the share of the noise's variance that is drawn anew."""

_LAYERS = (GaussianLatent.__name__, DiffusionNoise.__name__)
_NO_GENERATOR = (
    "Only a VAE or a diffusion model can sample, and this network has no GaussianLatent or "
    "DiffusionNoise layer. Start from the vae or the diffusion template. For text, use generate."
)


def can_sample(session: Session) -> bool:
    try:
        _generator(session, 1)
    except (InvalidValueError, ShapeError, TraceError):
        return False
    return True


def sample(session: Session, count: int, seed: int | None, steps: int) -> Array:
    generator, source = _generator(session, min(count, BATCH_SIZE))
    (start,), (result,) = generator.inputs.values(), generator.outputs.values()
    TensorDesc((count, *result.shape[1:]), result.dtype).check_size()
    runner = Session(GraphNetwork([generator]), session.context)
    random = np.random.default_rng(next_key() if seed is None else seed)

    def noise() -> Array:
        return random.standard_normal(start.sizes, np.float32).astype(start.dtype)

    def run(x: Array) -> Array:
        with session.lock:  # Training may be changing the weights.
            return np.array(runner.predict([x])[0])

    batches = [
        _denoise(run, noise, steps) if source == DiffusionNoise.__name__ else run(noise())
        for _ in range(0, count, start.sizes[0])
    ]
    return np.concatenate(batches)[:count]


def _denoise(clean: Callable[[Array], Array], noise: Callable[[], Array], steps: int) -> Array:
    """From pure noise, guess the clean sample, and mix the guess with less noise each time."""
    x = noise()
    for angle, smaller in pairwise(np.linspace(math.pi / 2, 0, steps + 1).tolist()):
        guess = clean(x)
        old = (x - math.cos(angle) * guess) / math.sin(angle)
        new = math.sqrt(1 - FRESH_NOISE) * old + math.sqrt(FRESH_NOISE) * noise()
        x = math.cos(smaller) * guess + math.sin(smaller) * new
    return x


def _generator(session: Session, count: int) -> tuple[Graph, str]:
    """The network from its generative layer to its first output, and that layer's type."""
    graph = session.network.record(_input_descs(session, count), training=False)
    source, (name, result) = _source(graph), next(iter(graph.outputs.items()))
    after = [node for node in graph.nodes if node is not source]
    part = remove_dead_code(
        replace(graph, inputs={"start": source.output}, nodes=after, outputs={name: result})
    )
    _check(graph, part, source)
    assert source.origin
    return part, source.origin.type


def _source(graph: Graph) -> Node:
    """The one operator that the generative layer is in eval mode."""
    sources = [node for node in graph.nodes if node.origin and node.origin.type in _LAYERS]
    if not sources:
        raise InvalidValueError(_NO_GENERATOR)
    if len(sources) > 1:
        names = " and ".join(str(node.origin) for node in sources[:2])
        raise InvalidValueError(f"Sampling starts at one layer, but there are {names}. Remove one.")
    return sources[0]


def _check(whole: Graph, part: Graph, source: Node) -> None:
    (result,), given = part.outputs.values(), set(whole.inputs.values())
    if given & {result, *(value for node in part.nodes for value in node.inputs)}:
        raise InvalidValueError(
            f"The output also depends on the input by a way around {source.origin}, and a new "
            "sample has no input. Remove the wire that goes around it."
        )
    if source.origin and source.origin.type == DiffusionNoise.__name__:
        if source.inputs[0] not in given:
            raise InvalidValueError(
                f"{source.origin} must come first, since each step's result is mixed with noise "
                "and fed to it again. Move it to just after the Input."
            )
        if result.shape != source.output.shape:
            raise ShapeError(
                f"A diffusion model's output must have its input's shape, "
                f"{format_shape(source.output.shape[1:])}, but is {format_shape(result.shape[1:])}."
            )


def _input_descs(session: Session, count: int) -> Sequence[TensorDesc]:
    """The inputs for `count` samples. Other free sizes are those of the last batch."""
    known = session.inputs
    for descs in filter(None, (known.declared(), known.seen)):
        batched = [TensorDesc((count, *desc.shape[1:]), desc.dtype) for desc in descs.values()]
        if not symbols_in(tuple(desc.shape for desc in batched)):
            return batched
    if declared := known.declared():  # Being no generator is the more telling reason.
        _source(session.network.record(list(declared.values()), training=False))
    raise InvalidValueError(
        "The size of a sample is not known. Give the Input a shape of numbers, or Model its "
        "`inputs`, or run the model once."
    )
