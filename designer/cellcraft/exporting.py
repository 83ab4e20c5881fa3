"""Writing a design as a file of another kind. A model file is run before it replaces anything."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cellcraft.codegen import generate
from cellcraft.design.editor import DesignEditor
from cellcraft.model import Model
from cellcraft.nn.recording import record
from cellcraft.render import picture
from cellcraft_kernel.devices.reference import ReferencePlan
from cellcraft_kernel.errors import CellcraftError, FileError, InvalidValueError
from cellcraft_kernel.files import write_atomically
from cellcraft_kernel.graph import Array, Graph, TensorDesc, specialise, substitute
from cellcraft_kernel.graph.dims import symbols_in

BATCH_SIZES = (1, 3)
OTHER_SIZES = 32
"""What a symbolic size that is not on the first axis is, during the check."""

Runner = Callable[[Mapping[str, Array]], Sequence[Any]]


@dataclass(frozen=True, repr=False)
class ExportReport:
    files: tuple[Path, ...]
    checked_with: str | None = None
    """What ran the file beside the design, if anything did."""
    largest_difference: float | None = None
    unchecked_because: str | None = None

    def __repr__(self) -> str:
        written = f"Wrote {' and '.join(file.name for file in self.files)}."
        if self.checked_with:
            return (
                f"{written} Run in {self.checked_with}, it differs from the design by at most "
                f"{self.largest_difference:.1e}."
            )
        return (
            f"{written} Not checked: {self.unchecked_because}"
            if self.unchecked_because
            else written
        )


def export(design: DesignEditor, path: Path, target: str | None, training: bool) -> ExportReport:
    suffix = path.suffix.lower().lstrip(".")
    if suffix == "py":
        return _code(design, path, target or "cellcraft", training)
    if target is not None or training:
        raise InvalidValueError(f"target and training are for a .py file, and not for {path.name}.")
    if suffix in picture.FORMATS:
        write_atomically(path, picture.picture(design, suffix))
        return ExportReport((path,))
    if suffix not in _MODEL_FILES:
        known = ", ".join(f".{name}" for name in ("py", *_MODEL_FILES, *picture.FORMATS))
        raise InvalidValueError(
            f"The suffix says what to export: {known}. {path.name} has none of them."
        )
    with design.lock:
        graph = record(design.cell, design.inputs, training=False)
        graph.outputs = dict(zip(design.outputs, graph.outputs.values(), strict=True))
        content, checker, load = _MODEL_FILES[suffix](design, graph)
    return _checked(path, content, graph, checker, load)


def _code(design: DesignEditor, path: Path, target: str, training: bool) -> ExportReport:
    program = generate(design, target, training, path.stem)
    weights = path.with_name(program.weights_name)
    write_atomically(weights, program.weights())
    write_atomically(path, program.listing.encode())
    return ExportReport((path, weights), unchecked_because="exported code is not run.")


def _onnx(design: DesignEditor, graph: Graph) -> tuple[bytes, str, Callable[[], Runner]]:
    from cellcraft.formats.onnx_writer import to_onnx

    content = to_onnx(graph, design.name).SerializeToString()

    def in_onnxruntime() -> Runner:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return lambda inputs: session.run(None, dict(inputs))

    def in_onnx() -> Runner:
        from onnx.reference import ReferenceEvaluator

        evaluator = ReferenceEvaluator(content)
        return lambda inputs: list(evaluator.run(None, dict(inputs)))

    if importlib.util.find_spec("onnxruntime"):
        return content, "onnxruntime", in_onnxruntime
    return content, "onnx's reference evaluator", in_onnx


def _model(design: DesignEditor, graph: Graph) -> tuple[bytes, str, Callable[[], Runner]]:
    content = Model(design).save()

    def load() -> Runner:
        model = Model.load(content)

        def run(inputs: Mapping[str, Array]) -> Sequence[Any]:
            result = model.predict(*inputs.values())
            return result if isinstance(result, tuple | list) else [result]

        return run

    return content, "Cellcraft", load


_MODEL_FILES = {"onnx": _onnx, "cellcraft": _model}


def _checked(
    path: Path, content: bytes, graph: Graph, checker: str, load: Callable[[], Runner]
) -> ExportReport:
    try:
        cases = [(inputs, _expected(graph, inputs)) for inputs in _sample_inputs(graph)]
    except CellcraftError as error:
        write_atomically(path, content)
        return ExportReport((path,), unchecked_because=f"random inputs do not suit it. {error}")
    try:
        run = load()
        results = [run(inputs) for inputs, _ in cases]
    except Exception as error:  # Other runtimes have exception classes of their own.
        write_atomically(path, content)
        return ExportReport((path,), unchecked_because=f"{checker} cannot run it. {error}")
    largest = 0.0
    for (_, expected), result in zip(cases, results, strict=True):
        for name, want, got in zip(graph.outputs, expected, result, strict=True):
            difference, allowed = _compare(np.asarray(got), want)
            if difference > allowed:
                raise FileError(
                    f"{path.name} was not written: run in {checker}, its output {name} differs "
                    f"from the design's by {difference:.2g}."
                )
            largest = max(largest, difference)
    write_atomically(path, content)
    return ExportReport((path,), checker, largest)


def _sample_inputs(graph: Graph) -> Iterator[dict[str, Array]]:
    random = np.random.default_rng(0)
    shapes = tuple(value.shape for value in graph.inputs.values())
    leading = symbols_in(tuple(shape[:1] for shape in shapes))
    for batch in BATCH_SIZES if leading else BATCH_SIZES[:1]:
        sizes = dict.fromkeys(symbols_in(shapes), OTHER_SIZES) | dict.fromkeys(leading, batch)
        yield {
            name: np.asarray(
                random.standard_normal(shape)
                if value.dtype.kind == "f"
                else random.integers(2, size=shape),
                value.dtype,
            )
            for (name, value), shape in zip(
                graph.inputs.items(), substitute(shapes, sizes), strict=True
            )
        }


def _expected(graph: Graph, inputs: Mapping[str, Array]) -> list[Array]:
    concrete = specialise(graph, [TensorDesc(a.shape, a.dtype) for a in inputs.values()])
    concrete.updates = {}
    return ReferencePlan(concrete).run(list(inputs.values()))


def _compare(got: Array, want: Array) -> tuple[float, float]:
    """The largest difference, and how large rounding may make it."""
    finite = np.isfinite(want)
    if got.shape != want.shape or not np.array_equal(np.isfinite(got), finite):
        return np.inf, 0.0
    wanted = want[finite].astype(np.float64)
    difference = np.abs(got[finite] - wanted).max(initial=0)
    precision = 5e-2 if want.dtype == np.float16 else 1e-3
    return float(difference), precision * float(np.abs(wanted).max(initial=1))
