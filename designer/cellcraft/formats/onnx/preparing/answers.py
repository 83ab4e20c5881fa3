"""From a network's first output to what `Encoding.answers` makes of it, with the chances."""

from typing import NamedTuple

import numpy as np

from cellcraft.formats.onnx.preparing.pictures import along
from cellcraft.formats.onnx.preparing.sketch import TEXT, Term
from cellcraft_kernel.data.encoding import Encoding, Standardize
from cellcraft_kernel.graph import Array, Shape, TensorDesc

LABEL, CHANCES = "label", "probabilities"
SUM_TOLERANCE = 1e-4
"""Scores that are not negative and add up to 1 within this are chances already."""


class Result(NamedTuple):
    name: str
    term: Term
    shape: Shape


class Choice(NamedTuple):
    """The likeliest of several, along the scores' axis 1."""

    encoding: Encoding
    words: str
    names: tuple[str, ...]
    """Without names, the label is an index."""
    is_of_last_step: bool = False

    def results(self, name: str, scores: Term, desc: TensorDesc) -> list[Result]:
        shape = desc.shape
        if self.is_of_last_step:
            shape = (shape[0], len(self.names))
            scores = scores.op("Gather", np.array(-1), axis=1).op("Slice", [0], [shape[1]], [1])
        scores = scores.to(np.float32)
        is_whole = (scores.op("ReduceSum", [1], keepdims=1) - 1).op("Abs") < SUM_TOLERANCE
        are_chances = is_whole & (scores.op("ReduceMin", [1], keepdims=1) >= 0)
        label = scores.op("ArgMax", gives=np.int64, axis=1, keepdims=0)
        if self.names:
            label = scores.sketch.hold(self.names, TEXT).op("Gather", label)
        return [
            Result(LABEL, label, (shape[0], *shape[2:])),
            Result(CHANCES, scores.where(are_chances, scores.op("Softmax", axis=1)), shape),
        ]

    def expected(self, output: Array) -> list[Array]:
        scores = np.float64(output[:, -1, : len(self.names)] if self.is_of_last_step else output)
        is_whole = abs(scores.sum(1, keepdims=True) - 1) < SUM_TOLERANCE
        powers = np.exp(scores - scores.max(1, keepdims=True))
        softmax = powers / powers.sum(1, keepdims=True)
        chances = np.where(is_whole & (scores.min(1, keepdims=True) >= 0), scores, softmax)
        return [np.array(self.encoding.answers(output), TEXT if self.names else None), chances]

    def as_numbers(self, label: Array, chances: Array) -> list[Array]:
        """A label as the chance that it has, so that a near tie may go either way."""
        if not self.names:
            return [np.take_along_axis(chances, label[:, None], 1), chances]
        is_named = label[:, None] == np.array(self.names, TEXT)
        return [np.where(is_named, chances, 0).max(1), chances]


class Quantity(NamedTuple):
    """Numbers in the units of the labels."""

    scale: Standardize
    words: str

    def results(self, name: str, output: Term, desc: TensorDesc) -> list[Result]:
        std, mean = (along(self.scale, each, output) for each in (self.scale.std, self.scale.mean))
        return [Result(name, output.to(np.float32) * std + mean, desc.shape)]

    def expected(self, output: Array) -> list[Array]:
        return [self.scale.backward(output)]

    def as_numbers(self, numbers: Array) -> list[Array]:
        return [numbers]


def answer_of(encoding: Encoding, output: TensorDesc) -> Choice | Quantity | None:
    """What the output stands for. None if it is the answer as it is."""
    tokenizer = encoding.tokenizer
    if encoding.task == "segment" and output.rank > 2:
        return Choice(encoding, "the number of each pixel's class, and the classes' chances", ())
    if encoding.task == "next_token" and tokenizer and output.rank == 3:
        count = min(tokenizer.size, int(output.shape[2]))
        pieces = tuple(tokenizer.pieces(np.arange(count)))
        return Choice(encoding, "the next token, and each token's chance", pieces, True)
    if encoding.classes and output.shape[1:] == (len(encoding.classes),):
        return Choice(encoding, "the class, and each class's chance", encoding.classes)
    if encoding.label_scale:
        return Quantity(encoding.label_scale, f"{encoding.label or 'the label'} in its own units")
    return None
