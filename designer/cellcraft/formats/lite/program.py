"""The tensors and nodes of a `.ms` file that is being written.

Lite convolves and pools NHWC images. A value is turned to NHWC where an operator needs that, and
stays so through the operators that do not care. Lite computes little in int64, so that is int32.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from cellcraft.formats.lite.tables import PRIMITIVES, TO_NCHW, TO_NHWC, Entry
from cellcraft.formats.mindir.messages import TYPE_IDS
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Array, Graph, Shape, Symbolic, TensorDesc, Value, symbol
from cellcraft_kernel.graph.dims import Quotient

NHWC = 1
STORED, COMPUTED = 0, 2
INT32 = np.iinfo(np.int32)
ONE_SIZE = TensorDesc((1,), "int32")


class Ref(NamedTuple):
    """A tensor of the file. If it `is_turned`, it is NHWC, and `desc` describes it so."""

    number: int
    desc: TensorDesc
    is_turned: bool = False


def narrowed(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.int32) if dtype == np.int64 else dtype


def turned(desc: TensorDesc) -> TensorDesc:
    return TensorDesc([desc.shape[axis] for axis in TO_NHWC], desc.dtype)


def _may_look_unmoved(before: Shape, after: Shape) -> bool:
    """Lite wrongly drops such a Transpose before a Reshape, so a copy must lie between them."""
    return all(
        new in (old, 1) or Symbolic in (type(old), type(new))
        for old, new in zip(before, after, strict=True)
    )


class Program:
    def __init__(self, graph: Graph) -> None:
        self.tensors: list[dict[str, Any]] = []
        self.nodes: list[dict[str, Any]] = []
        self.scope = ""
        """The address of the design's node that is being written."""
        self._stems: dict[Value, str] = {w: name for name, w in graph.weights.items()}
        self._inputs, self._taken = list(graph.inputs.values()), {*graph.inputs, *graph.outputs}
        # A file that has -1 among its sizes cannot run until it is resized.
        only_batch = all(isinstance(n, int) for v in self._inputs for n in v.shape[1:])
        self._free_size = 1 if only_batch else -1
        self._refs: dict[tuple[Value, bool], Ref] = {}
        self._sizes: dict[Any, Ref] = {}
        self._shuffled: set[int] = set()
        for name, value in graph.inputs.items():
            self.bind(value, self._tensor(name, value.desc, STORED))

    def bind(self, value: Value, ref: Ref) -> None:
        self._refs[value, ref.is_turned] = ref

    def _tensor(self, name: str, desc: TensorDesc, kind: int, **more: Any) -> Ref:
        shape = [size if isinstance(size, int) else self._free_size for size in desc.shape]
        dtype = TYPE_IDS[narrowed(desc.dtype).name]
        self.tensors.append(
            {"name": name, "kind": kind, "dtype": dtype, "shape": shape, "format": NHWC, **more}
        )
        return Ref(len(self.tensors) - 1, desc)

    def _unique(self, stem: str) -> str:
        name = f"{stem}:{len(self.tensors)}" if stem in self._taken else stem
        self._taken.add(name)
        return name

    def hold(self, values: Array | Sequence[int] | int, stem: str = "") -> Ref:
        array = np.asarray(values, getattr(values, "dtype", np.int64))
        array = array.clip(INT32.min, INT32.max) if array.dtype == np.int64 else array
        data = np.ascontiguousarray(array, narrowed(array.dtype).newbyteorder("<"))
        name, desc = (
            self._unique(stem or f"{self.scope}/constant"),
            TensorDesc(array.shape, data.dtype),
        )
        return self._tensor(name, desc, STORED, data=data.reshape(-1).view(np.uint8))

    def call(self, primitive: str, result: TensorDesc, *operands: Ref, **options: Any) -> Ref:
        name = self._unique(f"{self.scope}/{primitive}".lstrip("/"))
        made = self._tensor(name, result, COMPUTED)
        if primitive == "Transpose" and _may_look_unmoved(operands[0].desc.shape, result.shape):
            self._shuffled.add(made.number)
        body = {"code": PRIMITIVES[primitive], "options": Entry(primitive, options)}
        self.nodes.append(
            {
                "name": name,
                "primitive": Entry("Primitive", body),
                "inputs": [each.number for each in operands],
                "outputs": [made.number],
            }
        )
        return made

    def on_images(self, primitive: str, result: TensorDesc, *operands: Ref, **options: Any) -> Ref:
        """A call that gives as NHWC what `result` describes as NCHW."""
        return self.call(primitive, turned(result), *operands, **options)._replace(is_turned=True)

    def plain(self, value: Value) -> Ref:
        """The value in the design's layout."""
        if (value, False) not in self._refs:
            if value.has_array:
                made = self.hold(value.array, self._stems.get(value, ""))
            elif (value, True) in self._refs:
                made = self.call("Transpose", value.desc, self.images(value), self.hold(TO_NCHW))
            else:
                raise UnsupportedError("reads a result that Lite's operator does not give.")
            self.bind(value, made)
        return self._refs[value, False]

    def images(self, value: Value) -> Ref:
        """The value as NHWC."""
        if (value, True) not in self._refs:
            if value.has_array:
                array = np.array(value.array, ndmin=4, copy=None).transpose(TO_NHWC)
                made = self.hold(array, self._stems.get(value, ""))._replace(is_turned=True)
            else:
                made = self.on_images(
                    "Transpose", value.desc, self.plain(value), self.hold(TO_NHWC)
                )
            self.bind(value, made)
        return self._refs[value, True]

    def prefers_images(self, *values: Value) -> bool:
        """Whether an operator that takes any layout is best given these values as NHWC."""
        moving = [value for value in values if not value.has_array]
        return (
            all(value.desc.rank <= 4 for value in values)
            and all(value.desc.rank == 4 for value in moving)
            and any((value, False) not in self._refs for value in moving)
        )

    def reshaped(self, x: Ref, shape: Shape) -> Ref:
        """One size that is not known is left for Lite to work out."""
        if not shape:  # A tensor without elements cannot be stored, so there is no such Reshape.
            return self.call("Squeeze", TensorDesc((), x.desc.dtype), x, axis=range(x.desc.rank))
        if x.number in self._shuffled:
            x = self.call("Concat", x.desc, x, axis=0)
        free = [size for size in shape if isinstance(size, Symbolic)]
        given = tuple(-1 if size in free else size for size in shape) if len(free) == 1 else shape
        return self.call("Reshape", TensorDesc(shape, x.desc.dtype), x, self.sizes(given))

    def sizes(self, sizes: Shape) -> Ref:
        """A vector that holds these sizes at run time."""
        if all(isinstance(size, int) for size in sizes):
            return self.hold(np.array(sizes, np.int64))
        parts = list(map(self._size, sizes))
        desc = TensorDesc((len(parts),), "int32")
        return self.call("Concat", desc, *parts, axis=0) if parts[1:] else parts[0]

    def _size(self, size: Any) -> Ref:
        if size not in self._sizes:
            self._sizes[size] = self._compute_size(size)
        return self._sizes[size]

    def _compute_size(self, size: Any) -> Ref:
        def joined(primitive: str, parts: list[Ref]) -> Ref:
            return reduce(lambda a, b: self.call(primitive, ONE_SIZE, a, b), parts)

        if isinstance(size, int):
            return self.hold([size])
        if isinstance(size, Quotient):
            return joined("FloorDiv", [self._size(size.dividend), self._size(size.divisor)])
        if isinstance(size, Symbolic):
            products = [(*factors, *[n] * (n != 1 or not factors)) for factors, n in size.terms]
            return joined("Add", [joined("Mul", list(map(self._size, p))) for p in products])
        source = next((each for each in self._inputs if symbol(size) in each.shape), None)
        if source is None:
            raise UnsupportedError(f"needs the size {size}, which no input has.")
        shape = self.call("Shape", TensorDesc((source.desc.rank,), "int32"), self.plain(source))
        place = self.hold([source.shape.index(symbol(size))])
        return self.call("Gather", ONE_SIZE, shape, place, self.hold([0]))
