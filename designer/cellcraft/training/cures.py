"""The edits that carry out a diagnosis's remedy."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.editor import DesignEditor
from cellcraft.training.fitting import improvements
from cellcraft.training.settings import Settings, usual_rate
from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.numerals import decimal

SQUASHING = {
    **dict.fromkeys(("Sigmoid", "Tanh", "HSigmoid"), "ReLU"),
    **dict.fromkeys(("SigmoidFunction", "TanhFunction", "HardSigmoid"), "Relu"),
    **dict.fromkeys(("onnx.Sigmoid", "onnx.Tanh", "onnx.HardSigmoid"), "onnx.Relu"),
    **dict.fromkeys(("ge.Sigmoid", "ge.Tanh"), "ge.Relu"),
}
RECTIFYING = {
    **dict.fromkeys(("ReLU", "ReLU6"), "LeakyReLU"),
    **dict.fromkeys(("Relu", "Relu6"), "LeakyRelu"),
    "onnx.Relu": "onnx.LeakyRelu",
}
"""Like SQUASHING, it gives the type of node that takes each type's place."""
HE = "he_uniform"


@dataclass(frozen=True)
class Cure:
    """Changes to a design and its settings, each with its words. Cures add up with `+`."""

    words: tuple[str, ...] = ()
    edits: tuple[Callable[[DesignEditor], object], ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    resets: bool = False
    """Whether the weights are drawn anew afterwards."""

    def __add__(self, other: "Cure") -> "Cure":
        settings, resets = {**self.settings, **other.settings}, self.resets or other.resets
        return Cure(self.words + other.words, self.edits + other.edits, settings, resets)

    @property
    def label(self) -> str:
        *first, last = self.words
        text = f"{', '.join(first)}, and {last}" if first else last
        return text[0].upper() + text[1:]

    def edit(self, design: DesignEditor) -> None:
        for edit in self.edits:
            edit(design)
        design.configure(**self.settings)


RESET = Cure(("reset the weights",), resets=True)


def cures(cause: str, design: DesignEditor, settings: Settings) -> list[Cure]:
    """The cures for a Diagnosis's cause, of those that leave a copy of the design runnable."""
    return [cure for cure in _proposed(cause, design, settings) if _is_sound(cure, design)]


def _proposed(cause: str, design: DesignEditor, settings: Settings) -> Iterator[Cure]:
    usual = usual_rate(settings.optimizer)
    is_fast = settings.learning_rate >= 10 * usual
    calmer = _rate(usual, settings) if is_fast else Cure()
    match cause:
        case "saturation" if (swap := _swapping(design, SQUASHING, "ReLU")).words:
            yield swap + _he_start(design) + RESET
        case "start":
            yield _he_start(design) + calmer + RESET
        case "weights":
            yield calmer + RESET
        case "rate":
            yield _rate(min(usual, settings.learning_rate / 10), settings) + RESET
        case "rectifier":
            yield from [calmer + RESET] * is_fast
            if (swap := _swapping(design, RECTIFYING, "LeakyReLU")).words:
                yield swap + calmer + RESET
        case "float16":
            momentum = {"optimizer": "Momentum", "learning_rate": usual_rate("Momentum")}
            yield Cure(("use Momentum",), settings=momentum)
        case "softmax":
            yield Cure(
                ("remove the softmax",), (lambda it: improvements(it, settings.loss)[0].apply(),)
            )
        case "length":
            yield Cure(("keep the best epoch",), settings={"keep": "best"}) + RESET


def _is_sound(cure: Cure, design: DesignEditor) -> bool:
    trial = copy.copy(design)
    try:
        cure.edit(trial)
        trial.require_runnable()
    except (CellcraftError, IndexError):
        return False
    return True


def _rate(rate: float, settings: Settings) -> Cure:
    rate = float(f"{rate:.3g}")
    if settings.final_learning_rate > rate:
        both = {"learning_rate": rate, "final_learning_rate": 0.0}
        return Cure((f"let the learning rate fall from {decimal(rate)} to 0",), settings=both)
    return Cure((f"lower the learning rate to {decimal(rate)}",), settings={"learning_rate": rate})


def _hidden(design: DesignEditor) -> list[NodeInfo]:
    """The nodes that lead to more weights, but for gates. An output's activation is not one."""
    wires = design.innermost_wires
    feeders: dict[NodeInfo, list[NodeInfo]] = {}
    for wire in wires:
        feeders.setdefault(wire.target, []).append(wire.source)
    found, pending = set[NodeInfo](), [info for info in design.nodes if info.slots]
    while pending:
        fresh = set(feeders.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    gates = {wire.source for wire in wires if wire.target.type.endswith("Mul")}
    gates -= {wire.source for wire in wires if wire.target.type.endswith("MatMul")}
    owners = {info.reuses or info for info in found - gates}
    return [info for info in design.nodes if info in owners]


def _swapping(design: DesignEditor, types: Mapping[str, str], layer: str) -> Cure:
    """Swap the hidden activations of these types, and those that a Dense names, for `layer`."""
    hidden, by_name = _hidden(design), {name.lower(): name for name in reversed(list(types))}
    nodes = [info for info in hidden if info.type in types]
    dense = [i for i in hidden if i.type == "Dense" and i.attributes.get("activation") in by_name]
    names = [info.type.rpartition(".")[2].removesuffix("Function") for info in nodes]
    names += [by_name[info.attributes["activation"]] for info in dense]

    def edit(edited: DesignEditor) -> None:
        for info in nodes:
            edited.swap(info.id, types[info.type])
        for info in dense:
            edited.set(info.id, activation=layer.lower())

    words = f"replace {' and '.join(dict.fromkeys(names))} with {layer}"
    return Cure((words,), (edit,)) if names else Cure()


def _he_start(design: DesignEditor) -> Cure:
    layers = [
        info
        for info in design.nodes
        if info.family in ("dense", "convolution")
        and not (info.reuses or info.frozen)
        and (info.resolved or {}).get("weight_init", HE) not in (HE, "he_normal")
    ]

    def edit(edited: DesignEditor) -> None:
        for info in layers:
            edited.set(info.id, weight_init=HE)

    return Cure((f"set each weight_init to {HE}",), (edit,)) if layers else Cure()
