"""What a step of an Encoding must provide in order to go into an ONNX graph."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cellcraft.formats.onnx.preparing.sketch import Sketch, Term
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.graph import Array, TensorDesc

Feeds = Mapping[str, Array]
"""What a runtime is given, by the names of the file's inputs."""


class Start(NamedTuple):
    """Where an Encoding's first step stands: before the network's input of this name."""

    sketch: Sketch
    name: str
    desc: TensorDesc
    encoding: Encoding


class Raw(NamedTuple):
    """The inputs of a prepared file, which its first step declares."""

    tensors: Any
    """What that step's `apply` takes."""
    words: str
    """What they are, for the report."""
    example: Callable[[np.random.Generator, int], Feeds]
    """Made-up inputs for a batch of this size."""
    samples: Callable[[Feeds], Any]
    """The same inputs, as Cellcraft's step takes them."""


class Form(NamedTuple):
    apply: Callable[[Any, Any], Term]
    """From the step and a batch, the batch that comes of it."""
    raw: Callable[[Any, Start], Raw]
    """Declares the file's inputs, if the step is the first."""
