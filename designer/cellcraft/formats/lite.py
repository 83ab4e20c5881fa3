"""MindSpore Lite's `.ms` as a design. Its operators become the ONNX ones that do the same.

Lite keeps images as NHWC, and so do the design's inputs and outputs. In between they are turned to
NCHW once, and turned back only where an operator needs that.
"""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from cellcraft.design.document.limits import check_count
from cellcraft.design.importing import GraphImport, ModelSource
from cellcraft.formats.mindir.messages import TYPE_IDS
from cellcraft.formats.onnx.translation import Translation, plain_content
from cellcraft_kernel.errors import CellcraftError, FileError, UnsupportedError
from cellcraft_kernel.graph import Array, TensorDesc

DTYPES = {number: np.dtype(name) for name, number in TYPE_IDS.items()}
TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
ACTIVATIONS = {1: "Relu", 2: "Sigmoid", 6: "Abs", 8: "Softsign", 9: "Softplus", 10: "Tanh"}
ACTIVATIONS |= {12: "HardSwish"}
REDUCTIONS = ("Mean", "Max", "Min", "Prod", "Sum", "SumSquare", "L1")


class Record:
    """A FlatBuffers table, whose fields go by their slot numbers."""

    def __init__(self, content: bytes, pointer: int) -> None:
        self._content = content
        self._table = Table(content, Table(content, 0).Indirect(pointer))

    def _offset(self, slot: int) -> int:
        return int(self._table.Offset(4 + 2 * slot))

    def number(self, slot: int, kind: str = "Int64", default: float = 0) -> Any:
        return self._table.GetSlot(4 + 2 * slot, default, getattr(number_types, f"{kind}Flags"))

    def vector(self, slot: int, dtype: Any = "<i8") -> Array:
        if not (offset := self._offset(slot)):
            return np.zeros(0, dtype)
        count, start = self._table.VectorLen(offset), self._table.Vector(offset)
        return np.frombuffer(self._content, dtype, count, start)

    def numbers(self, slot: int, dtype: str = "<i8") -> tuple[int, ...]:
        return tuple(self.vector(slot, dtype).tolist())

    def text(self, slot: int) -> str:
        return self.vector(slot, np.uint8).tobytes().decode()

    def record(self, slot: int) -> "Record":
        if not self._offset(slot):
            raise ValueError("a table is missing")
        return Record(self._content, self._table.Pos + self._offset(slot))

    def records(self, slot: int) -> list["Record"]:
        count = len(self.vector(slot, "<u4"))
        check_count(count // 4)
        start = self._table.Vector(self._offset(slot)) if count else 0
        return [Record(self._content, start + 4 * index) for index in range(count)]


class Lite(Translation):
    def __init__(self, source: ModelSource, tensors: list[Record]) -> None:
        super().__init__(source)
        self.tensors = tensors
        self.plain: dict[int, str] = {}
        self.turned: dict[int, str] = {}
        """By index, the tensor in the file's layout, and as NCHW."""

    def title(self, index: int) -> str:
        return self.tensors[index].text(9) or f"tensor{index}"

    def dtype(self, index: int) -> np.dtype[Any]:
        tensor = self.tensors[index]
        is_packed = tensor.number(10, "Bool") or tensor.number(11, "Int32") or tensor.records(12)
        is_quantized = any(each.number(6, "Bool") for each in tensor.records(7))
        if is_packed or is_quantized or tensor.number(1, "Int32") not in DTYPES:
            raise FileError(
                f"In {self.file_name}, {self.title(index)!r:.80} is quantized, compressed, in "
                "another file or of a rare type. Convert the model again as plain float32."
            )
        return DTYPES[tensor.number(1, "Int32")]

    def values(self, index: int) -> Array:
        tensor = self.tensors[index]
        desc = TensorDesc(tensor.numbers(2, "<i4"), self.dtype(index))
        return tensor.vector(6, np.uint8).view(desc.dtype).reshape(desc.sizes).copy()

    def is_stored(self, index: int) -> bool:
        return bool(self.tensors[index].vector(6, np.uint8).size)

    def _weight(self, index: int, array: Array) -> str:
        is_taken = self.title(index) in (*self.constants, *self._made)
        self.constant(name := self.title(index) + f":{index}:{array.ndim}" * is_taken, array)
        return name

    def _turn(self, x: str, layout: str, order: tuple[int, ...]) -> str:
        name = f"{x}:{layout}"
        self.node("onnx.Transpose", name, [x], [name], {"perm": order})
        return name

    def as_is(self, index: int) -> str:
        if index not in self.plain and self.is_stored(index):
            self.plain[index] = self._weight(index, self.values(index))
        elif index not in self.plain:
            self.plain[index] = self._turn(self.turned[index], "nhwc", TO_NHWC)
        return self.plain[index]

    def as_nchw(self, index: int) -> str:
        if index not in self.turned and self.is_stored(index):
            array = np.array(self.values(index), ndmin=4).transpose(TO_NCHW)
            self.turned[index] = self._weight(index, np.ascontiguousarray(array))
        elif index not in self.turned:
            self.turned[index] = self._turn(self.plain[index], "nchw", TO_NCHW)
        return self.turned[index]

    def alike(self, indices: tuple[int, ...]) -> tuple[list[str], bool]:
        """The tensors in one layout, and whether that is NCHW."""
        moving = [index for index in indices if not self.is_stored(index)]
        is_turned = bool(moving) and all(index in self.turned for index in moving)
        return list(map(self.as_nchw if is_turned else self.as_is, indices)), is_turned

    def activated(self, x: str, code: int) -> str:
        if code == 3:
            return self.emit("Clip", x, np.array(0, np.float32), np.array(6, np.float32))
        if code == 13:
            return self.emit("HardSigmoid", x, alpha=1 / 6)
        if code and code not in ACTIVATIONS:
            raise UnsupportedError(f"its activation {code} is not read")
        return self.emit(ACTIVATIONS[code], x) if code else x


Result = tuple[str, bool]
"""A tensor, and whether it is turned to NCHW."""
Inputs = tuple[int, ...]


def _padding(mode: int, pads: tuple[int, ...]) -> dict[str, Any]:
    top, bottom, left, right = pads or (0, 0, 0, 0)
    return [{"pads": (top, left, bottom, right)}, {"auto_pad": "SAME_UPPER"}, {}][mode]  # type: ignore[return-value]


def _conv(g: Lite, options: Record, inputs: Inputs) -> Result:
    y = g.emit(
        "Conv", *map(g.as_nchw, inputs[:2]), *map(g.as_is, inputs[2:]),
        strides=options.numbers(2)[-2:], dilations=options.numbers(3)[-2:] or (1, 1),
        group=options.number(7) or 1, **_padding(options.number(4, "Int8"), options.numbers(5)),
    )  # fmt: skip
    return g.activated(y, options.number(10, "Int8")), True


def _pool(type: str) -> Callable[..., Result]:
    def translate(g: Lite, options: Record, inputs: Inputs) -> Result:
        if options.number(6, "Bool"):
            y = g.emit(f"Global{type}", g.as_nchw(*inputs))
        else:
            y = g.emit(
                type, g.as_nchw(*inputs), kernel_shape=options.numbers(0)[-2:],
                strides=options.numbers(1)[-2:], ceil_mode=options.number(4, "Int8"),
                **_padding(options.number(3, "Int8"), options.numbers(2)),
            )  # fmt: skip
        return g.activated(y, options.number(7, "Int8")), True

    return translate


def _activation(g: Lite, options: Record, inputs: Inputs) -> Result:
    (x,), is_turned = g.alike(inputs)
    code = options.number(0, "Int8")
    if code in (4, 5):
        alpha = options.number(1, "Float32")
        return g.emit("Elu" if code == 4 else "LeakyRelu", x, alpha=alpha), is_turned
    if code == 19:
        curve = "tanh" if options.number(4, "Bool") else "none"
        return g.emit("Gelu", x, approximate=curve), is_turned
    return g.activated(x, code), is_turned


def _elementwise(type: str, activates: bool = False) -> Callable[..., Result]:
    def translate(g: Lite, options: Record, inputs: Inputs) -> Result:
        operands, is_turned = g.alike(inputs)
        code = options.number(0, "Int8") if activates else 0
        return g.activated(g.emit(type, *operands), code), is_turned

    return translate


def _matmul(g: Lite, options: Record, inputs: Inputs) -> Result:
    turn_a, turn_b = (int(options.number(slot, "Bool")) for slot in (0, 1))
    a, b, *bias = map(g.as_is, inputs)
    if all(len(g.tensors[index].numbers(2, "<i4")) == 2 for index in inputs[:2]):
        y = g.emit("Gemm", a, b, *bias, transA=turn_a, transB=turn_b)
    else:
        equation = f"...{'ji' if turn_a else 'ij'},...{'kj' if turn_b else 'jk'}->...ik"
        y = g.emit("Einsum", a, b, equation=equation)
        y = g.emit("Add", y, *bias) if bias else y
    return g.activated(y, options.number(2, "Int8")), False


def _concat(g: Lite, options: Record, inputs: Inputs) -> Result:
    (parts, is_turned), axis = g.alike(inputs), options.number(0)
    return g.emit("Concat", *parts, axis=TO_NHWC[axis] if is_turned else axis), is_turned


def _reduce(g: Lite, options: Record, inputs: Inputs) -> Result:
    keep, mode = int(options.number(0, "Bool")), options.number(1, "Int8")
    if options.number(2, "Bool") or options.number(3, "Float32") not in (0, 1) or mode > 6:
        raise UnsupportedError("this kind of reduction is not read")
    type, axes = f"Reduce{REDUCTIONS[mode]}", g.values(inputs[1]).ravel().tolist()
    if inputs[0] in g.turned and (keep or sorted(axes) == [1, 2]):
        turned = [TO_NHWC[axis] for axis in axes]
        return g.emit(type, g.turned[inputs[0]], turned, keepdims=keep), bool(keep)
    return g.emit(type, g.as_is(inputs[0]), axes, keepdims=keep), False


def _transpose(g: Lite, options: Record, inputs: Inputs) -> Result:
    order = tuple(g.values(inputs[1]).tolist())
    if order == TO_NCHW:
        return g.as_nchw(inputs[0]), False
    if order == TO_NHWC:
        return g.as_is(inputs[0]), True
    return g.emit("Transpose", g.as_is(inputs[0]), perm=order), False


def _plain(type: str, settings: Callable[[Record], dict[str, Any]]) -> Callable[..., Result]:
    return lambda g, options, inputs: (g.emit(type, g.as_is(*inputs), **settings(options)), False)


def _reshape(g: Lite, options: Record, inputs: Inputs) -> Result:
    x, shape = inputs
    sizes = g.values(shape).tolist() if g.is_stored(shape) else g.emit("Cast", g.as_is(shape), to=7)
    return g.emit("Reshape", g.as_is(x), sizes), False


OPERATORS: dict[int, Callable[..., Result]] = {
    2: _activation,
    17: _pool("AveragePool"),
    31: _concat,
    35: _conv,
    61: _plain("Flatten", lambda options: {"axis": options.number(0, default=1)}),
    89: _matmul,
    92: _pool("MaxPool"),
    118: _reduce,
    119: _reshape,
    138: _plain("Softmax", lambda options: {"axis": options.numbers(0)[0]}),
    162: _transpose,
    **{
        code: _elementwise(type, activates=True)
        for code, type in {5: "Add", 47: "Div", 99: "Mul", 152: "Sub"}.items()
    },
    **{
        code: _elementwise(type)
        for code, type in {1: "Abs", 90: "Max", 96: "Min", 101: "Neg", 146: "Sqrt"}.items()
    },
}


def read(source: ModelSource) -> GraphImport:
    content = plain_content(source)
    if content[4:8] != b"MSL2":
        raise FileError(f"{source.name} is not a MindSpore Lite model: it lacks the mark MSL2.")
    try:
        return _translate(source, Record(content, 0))
    except CellcraftError:
        raise
    except (struct.error, TypeError, ValueError, LookupError, ArithmeticError) as error:
        raise FileError(f"{source.name} is damaged or cut short: {error}.") from error


def _translate(source: ModelSource, root: Record) -> GraphImport:
    g = Lite(source, root.records(7))
    if len(root.records(8)) > 1:
        raise UnsupportedError(f"{source.name} has control flow, which is not read from Lite.")
    for index in root.numbers(3, "<u4"):
        g.input(g.title(index), g.tensors[index].numbers(2, "<i4") or None, g.dtype(index))
        g.plain[index] = g.title(index)
    for node in root.records(6):
        g.begin(node.text(0).removeprefix("Default/"))
        primitive, inputs, outputs = node.record(2), node.numbers(3, "<u4"), node.numbers(4, "<u4")
        code, reason = primitive.number(0, "Uint8"), ""
        try:
            if code in OPERATORS and len(outputs) == 1:
                y, is_turned = OPERATORS[code](g, primitive.record(1), inputs)
                (g.turned if is_turned else g.plain)[outputs[0]] = y
                continue
        except UnsupportedError as error:
            reason = f"cannot be read: {error}."
        operands = list(map(g.as_is, inputs))
        names = g.emit_several(len(outputs), f"lite.Operator{code}", *operands, reason=reason)
        g.plain.update(zip(outputs, names, strict=True))
    for index in root.numbers(4, "<u4"):
        g.output(g.title(index), g.as_is(index))
    if not root.numbers(4, "<u4"):
        raise ValueError("it has no outputs")
    return g
