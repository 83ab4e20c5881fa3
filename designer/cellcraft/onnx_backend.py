"""Cellcraft as a backend of ONNX's, which is how ONNX's own tests are run on it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from cellcraft.formats.onnx import borrowing, messages
from cellcraft.formats.onnx.loading import prepared
from cellcraft.formats.onnx.operators import apply_graph
from cellcraft.formats.onnx.rules.operands import dtype_of
from cellcraft_kernel.errors import InvalidValueError, TraceError, UnsupportedError
from cellcraft_kernel.graph import Array, Builder, TensorDesc, constant
from cellcraft_kernel.runtime.context import Context

__all__ = ["CellcraftBackend", "prepare", "run_model", "supports_device"]


class PreparedModel(BackendRep):
    def __init__(self, model: onnx.ModelProto, reference: bool) -> None:
        self._model, self._may_borrow = prepared(model, "The model"), reference
        graph = self._model.graph
        stored = {tensor.name for tensor in graph.initializer}
        self._names = [each.name for each in graph.input if each.name not in stored]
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
        """In a plan, unless a shape depends on the values of the inputs."""
        graph, opsets = self._model.graph, messages.opsets_of(self._model)
        descs = tuple(TensorDesc(array.shape, array.dtype) for array in arrays.values())
        try:
            if descs not in self._plans:
                with Builder() as builder:
                    given = dict(zip(arrays, map(builder.input, arrays, descs), strict=True))
                    if not given:
                        raise TraceError("With no inputs, there is nothing to plan for.")
                    results = apply_graph(graph, given, opsets)
                builder.graph.outputs = {f"{i}": value for i, value in enumerate(results)}
                self._plans = {descs: Context().compile(builder.graph)}
        except TraceError:
            given = {name: constant(array) for name, array in arrays.items()}
            return [value.array.copy() for value in apply_graph(graph, given, opsets)]
        outputs: Sequence[Array] = self._plans[descs].run(list(arrays.values()))
        return outputs


class CellcraftBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU"

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto, device: str = "CPU", reference: bool = True, **_: Any
    ) -> PreparedModel:
        """Without `reference`, an operator that would run in onnx's implementation is refused."""
        if not cls.supports_device(device):
            raise UnsupportedError(f'The backend has only the device "CPU", not {device!r}.')
        return PreparedModel(model, reference)


prepare = CellcraftBackend.prepare
run_model = CellcraftBackend.run_model
supports_device = CellcraftBackend.supports_device
