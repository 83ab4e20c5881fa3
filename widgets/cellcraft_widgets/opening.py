"""From the arguments of `Designer` to a source and a file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cellcraft import pytorch
from cellcraft.api.design import Design
from cellcraft.design.storage import DesignFile
from cellcraft.nn.cell import Cell
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import TensorDesc
from cellcraft_widgets.file_names import DESIGN_SUFFIX


class Opening:
    """What a cell asks a designer to show, and where to keep it."""

    def __init__(self, source: Any, path: str | os.PathLike[str] | None, inputs: Any) -> None:
        is_path = isinstance(source, str | os.PathLike)
        is_own_file = is_path and str(source).lower().endswith(DESIGN_SUFFIX)
        if is_own_file and path is None and inputs is None and DesignFile(source).exists():
            source, path = None, source
        if path is not None and (
            not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() != ".json"
        ):
            raise InvalidValueError(
                f"path is where the design is saved, as NAME{DESIGN_SUFFIX}, not {path!r:.80}. To "
                "open another kind of file, pass it as the source."
            )
        self.path = None if path is None else Path(path).absolute()
        self.has_source = source is not None
        self.source = _from_source(source, inputs)
        """The source as a design, or else an empty one."""
        self._shapeless = source if isinstance(source, Cell) and inputs is None else None

    def trace_later(self, design: Design) -> None:
        """Have a Cell that came without shapes traced again, if `design` still waits for them."""
        if self._shapeless is not None and not (_is_wired(design) or _has_shapes(design)):
            _trace_when_shapes_are_known(design, self._shapeless)


def _from_source(source: Any, inputs: Any) -> Design:
    if isinstance(source, Cell):
        return Design.from_cell(source, *_examples(inputs))
    if pytorch.is_module(source):
        if isinstance(inputs, Mapping):
            return Design.from_torch(source, **dict(zip(inputs, _examples(inputs), strict=True)))
        return Design.from_torch(source, *_examples(inputs))
    if isinstance(source, str | bytes | os.PathLike):
        return Design.open(source, inputs=inputs)
    if source is not None and not isinstance(source, Design):
        hint = " Call it to make one." if callable(source) else ""
        raise InvalidTypeError(
            f"A Designer opens a Design, a Cell, a PyTorch module or a file, not "
            f"{source!r:.80}.{hint}"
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


def _has_shapes(design: Design) -> bool:
    return len(design.inputs) == sum(info.kind == "input" for info in design.root.children)


def _trace_when_shapes_are_known(design: Design, cell: Cell) -> None:
    """Trace a Cell again once its Inputs have shapes.

    Some Cells show how they are wired only when called on tensors of the right shape.
    """

    def trace() -> None:
        if _is_wired(design):
            unsubscribe()
        elif _has_shapes(design):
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
