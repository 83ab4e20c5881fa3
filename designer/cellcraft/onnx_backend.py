"""Cellcraft as a backend of ONNX's, which is how ONNX's own tests are run on it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from cellcraft.design.operators.held import MAX_KNOWN
from cellcraft.formats.onnx import borrowing, messages
from cellcraft.formats.onnx.loading import prepared
from cellcraft.formats.onnx.operators import apply_graph, as_node
from cellcraft.formats.onnx.reader import settings_of
from cellcraft.formats.onnx.rules.operands import dtype_of
from cellcraft_kernel.errors import InvalidValueError, TraceError, UnsupportedError
from cellcraft_kernel.graph import Array, Builder, constant
from cellcraft_kernel.runtime.context import Context

__all__ = ["CellcraftBackend", "prepare", "run_model", "supports_device"]


class PreparedModel(BackendRep):
    def __init__(self, model: onnx.ModelProto, reference: bool) -> None:
        self._model, self._may_borrow = prepared(model, "The model"), reference
        graph = self._model.graph
        stored = {tensor.name for tensor in graph.initializer}
        self._names = [each.name for each in graph.input if each.name not in stored]
        calls = [
            as_node(node, messages.opsets_of(self._model), lambda _: "") for node in graph.node
        ]
        self._settings = settings_of(calls)
        self._plans: dict[tuple[Any, ...], Any] = {}
        for each in [*graph.input, *graph.output]:
            if kind := each.type.WhichOneof("value"):
                if kind != "tensor_type":
                    raise UnsupportedError(f"{each.name} has a {kind}, and is not a tensor.")
                dtype_of(each.type.tensor_type.elem_type)

    def run(self, inputs: Any, **_: Any) -> tuple[Array, ...]:
        """Takes a sequence of arrays, or a dict of them by name."""
        if not isinstance(inputs, Mapping):
            items = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            inputs = dict(zip([*self._names, *range(len(items))], items, strict=False))
        if inputs.keys() != set(self._names):
            raise InvalidValueError(f"The model takes the inputs {self._names}.")
        token = borrowing.may_borrow.set(self._may_borrow)
        try:
            outputs = self._run({name: np.asarray(inputs[name]) for name in self._names})
        finally:
            borrowing.may_borrow.reset(token)
        names = [each.name for each in self._model.graph.output]
        results: tuple[Array, ...] = namedtupledict("Outputs", names)(*outputs)
        return results

    def _run(self, arrays: Mapping[str, Array]) -> Sequence[Array]:
        """Run in a plan, which is made for the values of inputs such as Reshape's shape.

        If a shape depends on the data itself, the operators run one by one.
        """
        graph, opsets = self._model.graph, messages.opsets_of(self._model)
        given = {name: constant(array) for name, array in arrays.items()}
        fixed = [
            n for n, array in arrays.items() if n in self._settings and array.size <= MAX_KNOWN
        ]
        data = {name: array for name, array in arrays.items() if name not in fixed}
        key = *(value.desc for value in given.values()), *(arrays[n].tobytes() for n in fixed)
        try:
            if not data:
                raise TraceError("With no inputs, there is nothing to plan for.")
            if key not in self._plans:
                with Builder() as builder:
                    inputs = {name: builder.input(name, given[name].desc) for name in data}
                    results = apply_graph(graph, given | inputs, opsets)
                builder.graph.outputs = {f"{i}": value for i, value in enumerate(results)}
                self._plans = {key: Context().compile(builder.graph)}
        except TraceError:
            return [value.array.copy() for value in apply_graph(graph, given, opsets)]
        outputs: Sequence[Array] = self._plans[key].run(list(data.values()))
        return outputs


class CellcraftBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto, device: str = "CPU", reference: bool = True, **_: Any
    ) -> PreparedModel:
        """Make an ONNX model ready to run.

        Without `reference`, an operator that would run in onnx's implementation is refused.
        """
        if not cls.supports_device(device):
            raise UnsupportedError(f'The backend has only the device "CPU", not {device!r}.')
        return PreparedModel(model, reference)


prepare = CellcraftBackend.prepare
run_model = CellcraftBackend.run_model
supports_device = CellcraftBackend.supports_device
