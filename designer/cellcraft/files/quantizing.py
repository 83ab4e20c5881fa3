"""A design with int8 weights and products, calibrated on samples and run beside the original."""

import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from cellcraft.design.editor import DesignEditor
from cellcraft.design.history import State
from cellcraft.design.importing import GraphImport, ModelSource
from cellcraft.formats.onnx import messages, reader
from cellcraft.formats.onnx.qdq import quantize_graph
from cellcraft.formats.onnx.writer import LOWEST, OnnxFile
from cellcraft.model import Model
from cellcraft.model.datasets import to_measure
from cellcraft_kernel.arguments import as_array
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import CellcraftError, InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import Array, TensorDesc

MOST_SAMPLES = 512
BATCH_ELEMENTS = 2**17
"""A batch has about so many inputs, since every layer's result is kept while it is measured."""
LARGEST_QUIET_ERROR = 0.2
PER_CHANNEL_OPSET = 13

Batch = list[Array]


def quantize(design: DesignEditor, samples: Any) -> State:
    original = design.snapshot()
    original.require_runnable()
    original.merge_adapters()
    model = Model(original)
    if model.has_preprocess() and _are_raw(samples):
        samples = model.preprocess(samples)
    batches = _batches(original, samples)
    expected = _outputs(model, batches[0])
    content = _as_onnx(original)
    floats, rewritten = _read(content, original), onnx.load_from_string(content)

    def run(names: Sequence[str]) -> Iterator[Batch]:
        # Naming the inputs keeps those that these tensors do not need.
        probe = Model(DesignEditor.from_state(floats.finish(dict.fromkeys(original.inputs), names)))
        return (_outputs(probe, batch) for batch in batches)

    if not quantize_graph(rewritten.graph, run):
        raise UnsupportedError(
            f"{design.name} has nothing to quantize: no dense layer, convolution, recurrent layer "
            "or embedding of it has float32 weights."
        )
    state = _read(rewritten.SerializeToString(), original).finish()
    state.pool.meaning = original.meaning
    _warn_if_far(design.name, _outputs(Model(DesignEditor.from_state(state)), batches[0]), expected)
    return state


def _as_onnx(design: DesignEditor) -> bytes:
    def written(opset: int | None) -> bytes:
        return b"".join(OnnxFile(design, opset).files("model", False, {})["model"])

    try:
        opsets = messages.opsets_of(onnx.load_from_string(content := written(None)))
        return content if opsets.get("", 0) >= PER_CHANNEL_OPSET else written(LOWEST)
    except CellcraftError as error:
        message = f"{design.name} cannot be quantized, since that needs its ONNX form. {error}"
        raise UnsupportedError(message) from error


def _read(content: bytes, design: DesignEditor) -> GraphImport:
    graph = reader.read(ModelSource(content, design.name))
    graph.name = design.name
    return graph


def _outputs(model: Model, batch: Batch) -> Batch:
    results = model.predict(*batch)
    return list(results) if isinstance(results, tuple) else [results]


def _are_raw(samples: Any) -> bool:
    """Whether they are a DataFrame, or a list of rows, texts or files. Numbers are prepared."""
    first = samples[0] if isinstance(samples, list) and samples else None
    is_frame = hasattr(samples, "columns") and not isinstance(samples, Dataset)
    return is_frame or isinstance(first, Mapping | str | os.PathLike)


def _batches(design: DesignEditor, samples: Any) -> list[Batch]:
    descs = design.inputs
    if isinstance(samples, Dataset):
        data = to_measure(Model(design).session, samples[_spread_over(len(samples))])
        whole = data.with_fields(augmentation=None).batch(MOST_SAMPLES, shuffle=False)
        samples = next(iter(whole), ())[: len(descs)]
    elif isinstance(samples, Mapping):
        samples = tuple(samples[name] for name in descs) if samples.keys() == descs.keys() else ()
    given = samples if isinstance(samples, tuple) else (samples,)
    arrays = [as_array(each, "The samples") for each in given if each is not None]
    if len(arrays) != len(descs) or not all(array.size for array in arrays):
        raise InvalidValueError(
            f"Quantizing {design.name} needs samples like those that it will get: a Dataset, or "
            f"an array of them for each of its inputs ({', '.join(descs)})."
        )
    if not (size := _batch_size(list(descs.values()), arrays)):
        return [arrays]
    starts = _spread_over(len(arrays[0]) // size, max(1, MOST_SAMPLES // size)) * size
    return [[array[start : start + size] for array in arrays] for start in starts]


def _spread_over(count: int, most: int = MOST_SAMPLES) -> Array:
    """At most so many places, evenly spaced, since samples are often sorted by class."""
    return np.arange(min(count, most)) * count // max(1, min(count, most))


def _batch_size(descs: list[TensorDesc], arrays: Batch) -> int:
    """How many samples make a batch, or 0 if the inputs share no first axis to cut along."""
    declared, given = ({each.shape[:1] for each in group} for group in (descs, arrays))
    if len(declared) > 1 or len(given) > 1 or not descs[0].rank or descs[0].rank != arrays[0].ndim:
        return 0
    count, size = len(arrays[0]), descs[0].shape[0]
    if isinstance(size, int):
        return size if size <= count else 0
    most = max(1, min(32, BATCH_ELEMENTS * count // sum(array.size for array in arrays)))
    return count // math.ceil(count / most)


def _warn_if_far(name: str, results: Batch, expected: Batch) -> None:
    errors = [
        np.linalg.norm(got - want) / np.linalg.norm(want)
        for got, want in zip(results, expected, strict=True)
        if want.dtype.kind == "f" and got.shape == want.shape and want.any()
    ]
    if (error := max(errors, default=0)) > LARGEST_QUIET_ERROR:
        warnings.warn(
            f"In int8, {name}'s outputs on the samples differ from those in float32 by "
            f"{error:.0%}. Check its score before you rely on it.",
            stacklevel=4,
        )
