"""Which of a file's tensors learn. Most formats do not say, so their use decides."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cellcraft_kernel.graph import Array

REARRANGING = frozenset(
    "Identity Cast Reshape Transpose Squeeze Unsqueeze ExpandDims Flatten Slice StridedSlice "  # noqa: SIM905
    "Split Expand Tile BroadcastTo".split()
)
ARITHMETIC = frozenset(("Add", "Sub", "Mul", "Div", "RealDiv"))
COMPARISON = re.compile("Equal|NotEqual|Less|Greater")
PRODUCT = re.compile("Conv|Gemm|MatMul|Einsum|FullyConnection|LSTM|GRU|RNN")
LAYER = re.compile(f"{PRODUCT.pattern}|Norm|BNInference|PRelu|BiasAdd|Embed|Gather")
"""The operators whose stored operands are weights."""

WEIGHT_NAME = re.compile(
    "weight|bias|gamma|beta|alpha|kernel|emb|token|lambda|gain|_scale$|^[wb][0-9]*$", re.I
)
BUFFER_NAME = re.compile(
    "running_|moving_|inv_freq|buffer|(^|_)(mask|mean|std|var|variance|eps|epsilon)$", re.I
)
MADE_UP_NAME = re.compile(
    r"(?i)(^|[/_.:])(const|val_|scalar|tensor|literal)|^[^a-z]|::|/[xy](:\d+)?$|"
    r"^(scale|scaling|half|zero|one|two|three|six|sqrt\w*|.\d*)$"
)
"""What an exporter calls a tensor that had no name, or a person a plain number."""


class Use(NamedTuple):
    """A node, with the tensors at its ports."""

    type: str
    """Without its namespace."""
    ports: Mapping[str, tuple[str, ...]]
    outputs: Sequence[str]

    @property
    def inputs(self) -> list[str]:
        return [tensor for tensors in self.ports.values() for tensor in tensors]


class Verdict(NamedTuple):
    learns: bool
    is_guess: bool = False


class Uses:
    """How a graph uses its tensors. `nodes` are in running order, and `samples` are the inputs
    that hold floats."""

    def __init__(self, nodes: Sequence[Use], samples: Collection[str], stored: Collection[str]):
        self._readers: dict[str, list[Use]] = {}
        self._products: set[str] = set()
        self._raw = set(samples)
        """The samples, until a layer has read them."""
        signals = set(samples)
        for node in nodes:
            inputs = node.inputs
            for tensor in dict.fromkeys(inputs):
                self._readers.setdefault(tensor, []).append(node)
            is_lookup = node.type in ("Gather", "GatherV2", "Embed") and any(
                tensor in stored for tensor in inputs[: 2 if node.type == "Embed" else 1]
            )
            if is_lookup or (node.type not in ("Shape", "Size") and not signals.isdisjoint(inputs)):
                signals.update(node.outputs)
            moving = [tensor for tensor in inputs if tensor in signals]
            if node.type in REARRANGING | ARITHMETIC and moving and self._raw.issuperset(moving):
                self._raw.update(node.outputs)
            if PRODUCT.search(node.type):
                self._products.update(node.outputs)
        self._angles: set[str] = set()
        """What a sine is taken of that no sample has a part in: positions and their frequencies."""
        for node in reversed(nodes):
            is_angle = node.type in ("Sin", "Cos") or not self._angles.isdisjoint(node.outputs)
            if is_angle and node.type not in ("Shape", "Size") and signals.isdisjoint(node.inputs):
                self._angles.update(node.inputs)

    def verdict(self, name: str, array: Array) -> Verdict:
        """Whether a stored tensor of floats learns."""
        word = re.sub(r"(/read\w*)?(:\d+)?$", "", name, flags=re.I).rpartition("/")[2]
        word = word.rpartition(".")[2]
        is_named_weight = bool(WEIGHT_NAME.search(word))
        is_made_up = bool(MADE_UP_NAME.search(name)) and not is_named_weight
        if is_made_up and not array.ndim:
            return Verdict(False)
        if name in self._angles or BUFFER_NAME.search(word) or _is_sinusoid_table(array):
            return Verdict(False)
        reads = list(self._reads(name))
        if layers := [(node, tensor) for node, tensor in reads if LAYER.search(node.type)]:
            is_filler = is_made_up and is_uniform(array) and all(_may_be_filled(*r) for r in layers)
            return Verdict(not is_filler)
        is_compared = bool(reads) and all(COMPARISON.match(node.type) for node, _ in reads)
        is_captured = any(node.type in ("If", "Loop", "Scan") for node, _ in reads)
        if (
            is_compared
            or (is_captured and not array.ndim)
            or _is_mask(array)
            or (array.size == 1 and is_made_up)
        ):
            return Verdict(False)
        if is_named_weight and (array.ndim or len(word) > 1):
            return Verdict(True)
        others = [each for node, tensor in reads for each in node.inputs if each != tensor]
        if others and self._raw.issuperset(others):
            return Verdict(False, is_guess=array.size > 1 and not is_made_up)
        is_bias = array.ndim > 0 and bool(others) and self._products.issuperset(others)
        is_vector = array.size > 1 and array.size in array.shape
        if is_vector or (is_bias and array.size == 1 and all(n.type == "Add" for n, _ in reads)):
            return Verdict(True)
        return Verdict(False) if word.lower().startswith("const") else Verdict(True, is_guess=True)

    def _reads(self, tensor: str) -> Iterator[tuple[Use, str]]:
        """The nodes that compute with a tensor or a rearrangement of it, and what each reads."""
        pending, seen = [tensor], {tensor}
        for each in pending:
            for node in self._readers.get(each, ()):
                if node.type in REARRANGING:
                    pending += [output for output in node.outputs if output not in seen]
                    seen.update(node.outputs)
                else:
                    yield node, each


def is_uniform(array: Array) -> bool:
    """Whether all elements are one number, as in a norm or a bias that has not been trained."""
    return bool(array.size and array.flat[0] == array.flat[-1] and (array == array.flat[0]).all())


def _may_be_filled(node: Use, tensor: str) -> bool:
    """Whether exporters put ones or zeros there for want of a parameter or an initial state."""
    states = (*node.ports.get("initial_h", ()), *node.ports.get("initial_c", ()))
    return node.type == "InstanceNormalization" or tensor in states


def _is_mask(array: Array) -> bool:
    """Zeros among ones, or among numbers so low that a softmax makes zeros of them."""
    others = array[array != 0]
    is_mixed = array.ndim > 1 and 0 < others.size < array.size
    return is_mixed and bool((others == 1).all() or (others <= -1e3).all())


def _is_sinusoid_table(array: Array) -> bool:
    """A row of sines and cosines for each position: the squares of each pair add up to 1."""
    if array.ndim < 2 or array.shape[-1] < 4 or array.size < 3 * array.shape[-1]:
        return False
    rows = array.reshape(-1, array.shape[-1])[-3:].astype(np.float64)
    is_pairs = np.allclose((rows**2).sum(1), rows.shape[1] / 2, rtol=1e-4)
    return bool(is_pairs and np.abs(rows).max() <= 1)
