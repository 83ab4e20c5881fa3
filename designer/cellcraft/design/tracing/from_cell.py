"""From a hand-written Cell to a Document."""

import inspect
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cellcraft.catalogue import observer
from cellcraft.design.analysis.inference import Inference
from cellcraft.design.document.structure import INPUT, OUTPUT, Document, Link
from cellcraft.design.history import State
from cellcraft.design.probe import leaves
from cellcraft.design.tracing.generalise import Generaliser
from cellcraft.design.tracing.modes import OutputsDiffer, merge_modes
from cellcraft.design.tracing.recorder import Frame, Shapeless, Tracer
from cellcraft.design.tracing.sketch import Sketch, container_type, layer_type
from cellcraft.design.weights.meaning import SharedMeaning
from cellcraft.nn import members
from cellcraft.nn.cell import Cell, in_mode
from cellcraft.ops.tensor import Tensor, as_tensor
from cellcraft_kernel.errors import (
    CellcraftError,
    InvalidTypeError,
    LimitError,
    ShapeError,
    TraceError,
)
from cellcraft_kernel.graph import Builder, TensorDesc, Value

_FAILURES = (CellcraftError, TypeError, ValueError, IndexError, AttributeError, AssertionError)
"""What a `construct` may raise on meeting a size that is only a symbol, or no shape at all."""


def trace(cell: Cell, examples: Sequence[Any]) -> State:
    """The first axis of example arrays becomes the symbol N, unless the Cell needs it fixed."""
    state = state_of(sketch_of(cell, examples))
    state.pool.shared = SharedMeaning.of(cell)
    return state


def sketch_of(cell: Cell, examples: Sequence[Any]) -> Sketch:
    if not isinstance(cell, Cell):
        hint = " Call the class to make one." if isinstance(cell, type) else ""
        raise InvalidTypeError(f"A design is traced from a Cell, not from {cell!r:.80}.{hint}")
    if not examples:
        return _without_inputs(cell)
    dtype = members.float_dtype(cell)
    arrays = [item for item in leaves(examples) if not isinstance(item, TensorDesc)]
    batch = next((as_tensor(item).shape[:1] for item in arrays if hasattr(item, "shape")), ())
    symbolic, fixed = (_stand_ins(tuple(examples), dtype, each) for each in (batch, ()))
    with suppress(*_FAILURES):
        return _sketch(cell, symbolic)
    with suppress(ShapeError):
        return _sketch(cell, fixed)
    return _sketch(cell, symbolic, forgiving=True)


def _stand_ins(example: Any, dtype: Any, batch: tuple[int, ...]) -> Any:
    if isinstance(example, tuple | list) and any(
        hasattr(item, "shape") for item in leaves(example)
    ):
        return type(example)(_stand_ins(item, dtype, batch) for item in example)
    if isinstance(example, TensorDesc):
        return Tensor.wrap(Value(example))
    if not hasattr(example, "shape"):
        return example
    desc = as_tensor(example).value.desc
    shape = ("N", *desc.shape[1:]) if batch and desc.shape[:1] == batch else desc.shape
    converts = desc.dtype.kind == "f" and dtype is not None and not isinstance(example, Tensor)
    return Tensor.wrap(Value(TensorDesc(shape, dtype if converts else desc.dtype)))


def state_of(sketch: Sketch) -> State:
    made = Generaliser(sketch)
    return State(_tidy_frozen(made.document), made.pool)


def _tidy_frozen(document: Document) -> Document:
    """Moving statistics are never trained, which is not the same as being frozen."""
    if not document.frozen:
        return document
    nodes = Inference(replace(document, frozen=frozenset())).nodes
    fixed = {
        f"{n.id}:{name}" for n in nodes for name, slot in n.slots.items() if not slot.trainable
    }
    return replace(document, frozen=document.frozen - fixed)


def _without_inputs(cell: Cell) -> Sketch:
    """As much as can be drawn: the calls if they need no shapes, and otherwise the members."""
    parameters = inspect.signature(cell.construct).parameters.values()
    names = [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    try:
        return _sketch(cell, tuple(Shapeless() for _ in names))
    except LimitError:
        raise
    except _FAILURES:
        sketch = _root(cell)
        for index, name in enumerate(names):
            sketch.block.put(sketch.put(INPUT, name), index)
        sketch.put(OUTPUT, "output")
        for node in sketch.block.children():
            if not node.name:
                sketch.block.put(replace(node, name="layers"))
        return sketch


def _root(cell: Cell) -> Sketch:
    if not (layer_type(cell) or container_type(cell)):
        return Sketch(cell, [0])
    sketch = Sketch(None, [0])
    sketch.add_member("", cell)
    return sketch


def _sketch(cell: Cell, inputs: tuple[Any, ...], forgiving: bool = False) -> Sketch:
    sketch = _run(cell, inputs, False, forgiving)
    try:
        merge_modes(sketch, _run(cell, inputs, True, forgiving))
    except OutputsDiffer as error:
        warnings.warn(f"{error} The design has only the calls of eval mode.", stacklevel=2)
        return _run(cell, inputs, False, forgiving)
    return sketch


def _run(cell: Cell, inputs: tuple[Any, ...], training: bool, forgiving: bool) -> Sketch:
    tracer = Tracer(any(isinstance(item, Shapeless) for item in inputs), forgiving)
    sketch = _root(cell)
    try:
        signature = inspect.signature(cell.construct).bind(*inputs)
    except TypeError as error:
        raise InvalidTypeError(
            f"{type(cell).__name__} cannot be called with {len(inputs)} input(s): {error}."
        ) from None
    token = observer.set(tracer)
    try:
        with Builder(), in_mode(training):
            if sketch.cell is cell:
                _, ports = tracer.trace(sketch, inputs, {})
            else:
                ports = _run_only_member(tracer, sketch, cell, signature.args)
    except TraceError as error:
        raise tracer.failure or TraceError(_explain(error, tracer)) from None
    finally:
        observer.reset(token)
    for node in sketch.block.of_type(INPUT):
        if not isinstance(tensor := ports[node.name], Shapeless):
            shape = tuple(dim if isinstance(dim, int) else str(dim) for dim in tensor.shape)
            dtype = {} if tensor.dtype == "float32" else {"dtype": tensor.value.dtype.name}
            sketch.block.put(replace(node, attributes={"shape": shape} | dtype))
    return sketch


def _run_only_member(
    tracer: Tracer, sketch: Sketch, cell: Cell, inputs: tuple[Any, ...]
) -> dict[str, Any]:
    frame = Frame(sketch)
    ports: dict[str, Any] = {}
    for tensor in (item for item in leaves(inputs) if isinstance(item, Tensor)):
        node = sketch.block.put(sketch.put(INPUT, "x"), len(ports))
        ports[node.name], frame.links[tensor.value] = tensor, Link(node.id)
    tracer.frames.append(frame)
    tracer.finish(frame, cell(*inputs), getattr(cell, "output_names", None))
    # The keys of a SequentialCell that is the whole network share addresses with its ends.
    for node in (*sketch.block.of_type(INPUT), *sketch.block.of_type(OUTPUT)):
        if node.name in members.children(cell):
            renamed = sketch.block.put(replace(node, name=f"{node.name}_tensor"))
            ports[renamed.name] = ports.get(node.name)
    return ports


def _explain(error: TraceError, tracer: Tracer) -> str:
    cell = tracer.frames[-1].sketch.cell if tracer.frames else None
    frames = traceback.extract_tb(error.__traceback__)
    code = getattr(getattr(cell, "construct", None), "__code__", None)
    own = [frame for frame in frames if code and frame.filename == code.co_filename]
    where = f" at line {own[-1].lineno}" if own else ""
    where += f" (`{own[-1].line}`)" if own and own[-1].line else ""
    cause = str(error.args[0])
    if "values are not known" in cause:
        cause = (
            "It branches on, or reads, a tensor's values, and a design has one fixed structure. "
            "ops.where can choose between two results. The Cell still runs and trains as it is."
        )
    return (
        f"{type(cell).__name__ if cell is not None else 'The Cell'} cannot be drawn{where}. {cause}"
    )
