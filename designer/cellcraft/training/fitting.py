"""Whether a design fits a set of data, and how to make it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from cellcraft.design.analysis.problems import Fix, Problem, about, first_signal
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.editor import DesignEditor
from cellcraft.design.review.advice import first_dense_on_images
from cellcraft.design.review.remedies import Remedy, inserting, removing, setting
from cellcraft_kernel.graph import Shape, TensorDesc, format_shape

DENSE_OPERATORS = ("ge.FullyConnection", "onnx.Gemm")
"""The last layer of an imported classifier. Its size is its weights', so it cannot be set."""


def terminals(design: DesignEditor, kind: str) -> list[NodeInfo]:
    return [info for info in design.root.children if info.kind == kind]


def fit_problems(design: DesignEditor, sample: Shape, classes: int) -> Iterator[Problem]:
    reason = f"The data has {classes} classes"
    yield from misfits(design, [TensorDesc(sample)], (classes,), reason)


def misfits(
    design: DesignEditor, samples: Sequence[TensorDesc], wanted: Shape | None, reason: str = ""
) -> Iterator[Problem]:
    """`samples` describes one sample for each input, and `wanted` is the output's shape for one."""
    inputs, outputs = terminals(design, "input"), terminals(design, "output")
    if len(inputs) != len(samples):
        message = f"The data has {len(samples)} input(s), but the network has {_listed(inputs)}."
        yield Problem("", message)
        return
    if wanted is not None and len(outputs) != 1:
        message = f"The data needs one output, but the network has {_listed(outputs)}."
        spare = [removing(end) for end in outputs] if len(outputs) == 2 else []
        yield Problem("", message, fixes=_tried(design, *spare))
        return
    for start, sample in zip(inputs, samples, strict=True):
        desc = start.outputs[0]
        if not desc or not _takes(desc, sample):
            data = f"{format_shape(('N', *sample.shape))} {sample.dtype}"
            message = f"The data is {data}, but {start} is {desc or 'unknown'}."
            yield about(start, message, *_tried(design, _take(start, sample)), error=True)
            return
    signal = None if wanted is None else first_signal(outputs[0])
    if wanted is not None and signal and signal.desc and not _agrees(signal.desc.shape[1:], wanted):
        message = (
            f"{reason}, so the network must give {format_shape(('N', *wanted))}, but "
            f"{signal.source.address} gives {format_shape(signal.desc.shape)}."
        )
        if len(wanted) == 1 and (dense := first_dense_on_images(signal)):
            message += f" {dense} acts only on the last axis of its images."
            remedy = inserting("Flatten", dense)
        else:
            remedy = _give(signal, outputs[0], wanted)
        yield about(outputs[0], message, *_tried(design, remedy), error=True)


def _listed(ends: list[NodeInfo]) -> str:
    return f"{len(ends)}: {', '.join(end.address for end in ends)}" if ends else "none"


def _tried(design: DesignEditor, *remedies: Remedy) -> list[Fix]:
    return [fix for remedy in remedies if (fix := design.tried(remedy))]


def _take(start: NodeInfo, sample: TensorDesc) -> Remedy:
    """An Input keeps its dtype unless that is of the wrong kind: float16 takes any floats."""
    values: dict[str, object] = {"shape": ("N", *sample.shape)}
    label = f"Set {start.address}'s shape to {format_shape(('N', *sample.shape))}"
    takes_floats = np.dtype(start.attributes.get("dtype", "float32")).kind == "f"
    if takes_floats != (sample.dtype.kind == "f"):
        values["dtype"] = sample.dtype.name if takes_floats else "float32"
        label += f" and its dtype to {values['dtype']}"
    return replace(setting(start, **values), label=label)


def _agrees(declared: Shape, sizes: Shape) -> bool:
    pairs = zip(declared, sizes, strict=False)
    return len(declared) == len(sizes) and all(a == b or not isinstance(a, int) for a, b in pairs)


def _takes(desc: TensorDesc, sample: TensorDesc) -> bool:
    same_kind = (desc.dtype.kind == "f") == (sample.dtype.kind == "f")
    has_batch = bool(desc.shape) and not isinstance(desc.shape[0], int)
    return same_kind and has_batch and _agrees(desc.shape[1:], sample.shape)


def _give(signal: Signal, end: NodeInfo, wanted: Shape) -> Remedy:
    assert signal.desc is not None
    last, given, softmaxes = signal.source, signal.desc.shape[1:], []
    if "Softmax" in last.type and (scores := first_signal(last)):
        last, softmaxes = scores.source, [last]
    is_last_enough = (last.type == "Dense" and len(given) == 1) or last.type.startswith("Conv")
    if is_last_enough and wanted and given[1:] == wanted[1:] and "out_channels" in last.attributes:
        return setting(last, out_channels=wanted[0])
    size = math.prod(map(int, wanted))
    replaced = [last] * (last.type in DENSE_OPERATORS and len(wanted) == 1)
    if replaced and (features := first_signal(last)) and features.desc:
        given = features.desc.shape[1:]
    layers = [("a Flatten", inserting("Flatten", end))] * (len(given) != 1)
    values: dict[str, Any] = {"out_channels": size}
    if signal.desc.dtype in ("float16", "float64"):
        values["dtype"] = signal.desc.dtype.name
    layers += [(f"a Dense layer of {size}", inserting("Dense", end, **values))]
    layers += [("a Reshape", inserting("Reshape", end, shape=(-1, *wanted)))] * (len(wanted) != 1)
    gone, added = [*replaced, *softmaxes], " and ".join(name for name, _ in layers)
    label = f"Add {added} before {end.address}"
    if gone:
        label = f"Replace {' and '.join(info.address for info in gone)} with {added}"
    steps = [*map(removing, gone), *(remedy for _, remedy in layers)]
    return replace(reduce(Remedy.then, steps), label=label)
