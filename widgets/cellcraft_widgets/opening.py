"""From the arguments of `Designer` to the design that it shows."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cellcraft.api.design import Design
from cellcraft.design.storage import DesignFile
from cellcraft.nn.cell import Cell
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import TensorDesc
from cellcraft_widgets import autosave


class Opened(NamedTuple):
    design: Design
    file: DesignFile | None = None
    overruled: Design | None = None
    """The source, if an existing file took its place."""


def open_design(source: Any, path: str | os.PathLike[str] | None, inputs: Any) -> Opened:
    is_own_file = isinstance(source, str | os.PathLike) and str(source).endswith(autosave.SUFFIX)
    if is_own_file and path is None and inputs is None and Path(source).is_file():
        source, path = None, source
    if path is None:
        return Opened(_from_source(source, inputs))
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() != ".json":
        raise InvalidValueError(
            f"path is where the design is saved, as NAME{autosave.SUFFIX}, not {path!r:.80}. To "
            "open another kind of file, pass it as the source."
        )
    file = DesignFile(path)
    autosave.release(file.path)
    if not file.path.exists():
        return Opened(_from_source(source, inputs), file)
    saved = Design.from_file(file)
    if source is None:
        return Opened(saved, file)
    # The caller's Design stays the one on the canvas, whether or not the file was there before.
    design, overruled = _from_source(source, inputs), Design()
    overruled.replace(design)
    design.replace(saved)
    return Opened(design, file, overruled)


def _from_source(source: Any, inputs: Any) -> Design:
    if isinstance(source, Cell):
        design = Design.from_cell(source, *_examples(inputs))
        if inputs is None and not _is_wired(design):
            _trace_when_shapes_are_known(design, source)
        return design
    if isinstance(source, str | bytes | os.PathLike):
        return Design.open(source, inputs=inputs)
    if source is not None and not isinstance(source, Design):
        hint = " Call it to make one." if callable(source) else ""
        raise InvalidTypeError(
            f"A Designer opens a Design, a Cell or a file, not {source!r:.80}.{hint}"
        )
    design = Design() if source is None else source
    starts = [info.id for info in design.root.children if info.kind == "input"]
    examples = _examples(inputs)
    if len(examples) > len(starts):
        raise InvalidValueError(f"{design.name} has {len(starts)} input(s), not {len(examples)}.")
    with design.editing():
        for node, example in zip(
            inputs if isinstance(inputs, Mapping) else starts, examples, strict=False
        ):
            desc = example if isinstance(example, TensorDesc) else _described(example)
            shape = tuple(size if isinstance(size, int) else str(size) for size in desc.shape)
            design.set(node, shape=shape, dtype=desc.dtype.name)
    return design


def _is_wired(design: Design) -> bool:
    return any(info.node.inputs for info in design.root.children if info.kind == "output")


def _trace_when_shapes_are_known(design: Design, cell: Cell) -> None:
    """Trace a Cell again once its Inputs have shapes.

    Some Cells show how they are wired only when called on tensors of the right shape.
    """

    def trace() -> None:
        count = sum(info.kind == "input" for info in design.root.children)
        if _is_wired(design):
            unsubscribe()
        elif len(design.inputs) == count:
            design.replace(Design.from_cell(cell, *design.inputs.values()))

    unsubscribe = design.subscribe(trace)


def _described(array: Any) -> TensorDesc:
    if not hasattr(array, "shape"):
        raise InvalidTypeError(f"An input is given as an array or a shape, not as {array!r:.80}.")
    return TensorDesc(("N", *array.shape[1:]))


def _examples(inputs: Any) -> list[Any]:
    """One for each input. `inputs` is an array, TensorDesc or shape, or a list or dict of them."""

    def is_shape(item: Any) -> bool:
        return isinstance(item, tuple | list) and all(isinstance(size, int | str) for size in item)

    if isinstance(inputs, Mapping):
        inputs = list(inputs.values())
    elif is_shape(inputs) or not isinstance(inputs, tuple | list):
        inputs = [] if inputs is None else [inputs]
    return [TensorDesc(item) if is_shape(item) else item for item in inputs]
