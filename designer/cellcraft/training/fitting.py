"""Whether a design fits a set of data, and how to make it."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from cellcraft.design.analysis.problems import Fix, Problem, about, first_signal
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.editor import DesignEditor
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
    if len(inputs) != len(samples) or (wanted is not None and len(outputs) != 1):
        needs = f"{len(samples)} input(s){' and one output' * (wanted is not None)}"
        counts = f"{len(inputs)} input(s) and {len(outputs)} output(s)"
        yield Problem("", f"The data needs {needs}, but the network has {counts}.")
        return
    for start, sample in zip(inputs, samples, strict=True):
        desc, shape = start.outputs[0], ("N", *sample.shape)
        dtype = "float32" if sample.dtype.kind == "f" else sample.dtype.name
        if not desc or not _takes(desc, sample):
            label = f"Set its shape to {format_shape(shape)}"
            yield about(
                start,
                f"The data is {format_shape(shape)} {dtype}, but {start} is {desc or 'unknown'}.",
                Fix(label, design, partial(design.set, start.id, shape=shape, dtype=dtype)),
                error=True,
            )
            return
    signal = None if wanted is None else first_signal(outputs[0])
    if wanted is not None and signal and signal.desc and not _agrees(signal.desc.shape[1:], wanted):
        message = (
            f"{reason}, so the network must give {format_shape(('N', *wanted))}, but "
            f"{signal.source.address} gives {format_shape(signal.desc.shape)}."
        )
        yield about(outputs[0], message, _give(design, signal, outputs[0], wanted), error=True)


def _agrees(declared: Shape, sizes: Shape) -> bool:
    pairs = zip(declared, sizes, strict=False)
    return len(declared) == len(sizes) and all(a == b or not isinstance(a, int) for a, b in pairs)


def _takes(desc: TensorDesc, sample: TensorDesc) -> bool:
    same_kind = (desc.dtype.kind == "f") == (sample.dtype.kind == "f")
    has_batch = bool(desc.shape) and not isinstance(desc.shape[0], int)
    return same_kind and has_batch and _agrees(desc.shape[1:], sample.shape)


def _give(design: DesignEditor, signal: Signal, end: NodeInfo, wanted: Shape) -> Fix:
    assert signal.desc is not None
    last, given, softmaxes = signal.source, signal.desc.shape[1:], []
    if "Softmax" in last.type and (scores := first_signal(last)):
        last, softmaxes = scores.source, [last]
    is_last_enough = (last.type == "Dense" and len(given) == 1) or last.type.startswith("Conv")
    if is_last_enough and wanted and given[1:] == wanted[1:] and "out_channels" in last.attributes:
        label = f"Set {last.address}'s out_channels to {wanted[0]}"
        return Fix(label, design, lambda: design.set(last.id, out_channels=wanted[0]))
    size = math.prod(map(int, wanted))
    replaced = [last] * (last.type in DENSE_OPERATORS and len(wanted) == 1)
    if replaced and (features := first_signal(last)) and features.desc:
        given = features.desc.shape[1:]

    def append() -> None:
        design.remove(*(info.id for info in (*softmaxes, *replaced)))
        if len(given) != 1:
            design.add("Flatten", before=end.id)
        design.add("Dense", before=end.id, out_channels=size)
        if len(wanted) != 1:
            design.add("Reshape", before=end.id, shape=(-1, *wanted))

    if replaced:
        return Fix(f"Replace {last.address} with a Dense layer of {size}", design, append)
    return Fix(f"Add {'a Flatten and ' * (len(given) != 1)}a Dense layer of {size}", design, append)
