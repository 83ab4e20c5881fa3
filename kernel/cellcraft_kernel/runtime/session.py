"""A network on a device: the steps compiled for it, and its inputs, outputs and weights."""

import contextlib
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cellcraft_kernel.arguments import as_array, converted, look_up
from cellcraft_kernel.devices.cuda.borrowed import BorrowedArray
from cellcraft_kernel.errors import InvalidTypeError, ShapeError, TraceError, UnsupportedError
from cellcraft_kernel.graph import Array, Builder, Graph, TensorDesc, Weight, format_shape, next_key
from cellcraft_kernel.runtime.compiled_steps import CompiledStep, StepCache
from cellcraft_kernel.runtime.context import Context
from cellcraft_kernel.runtime.inputs import Inputs
from cellcraft_kernel.runtime.network import Network, check_input_count
from cellcraft_kernel.runtime.outputs import Outputs
from cellcraft_kernel.runtime.ports import (
    check_inputs,
    fill_bound,
    redeclared,
    shared_view,
    target_dtype,
)
from cellcraft_kernel.runtime.recipe import PREDICT, Recipe
from cellcraft_kernel.runtime.reshaping import resized_array, with_weights
from cellcraft_kernel.runtime.stepwise import EagerPlan, NodeCallback, users_line
from cellcraft_kernel.runtime.textures import Textures

READY = (np.ndarray, BorrowedArray)
"""What a plan takes as it is."""


class EagerWarning(UserWarning):
    """A network cannot be traced, so it runs operator by operator."""


class Session:
    """Compiles a step for each recipe and shape of batch. Any thread may call it."""

    def __init__(self, network: Network, context: Context | None = None) -> None:
        self.network = network
        self.inputs = Inputs(network)
        self.outputs = Outputs(self.inputs)
        self.textures: Textures | None = None
        self.lock = threading.RLock()
        """Held during a step that changes weights, and by whatever must not see half of one."""
        self.eager_reason: str | None = None
        """Why the network could not be traced, if it could not."""
        self._cache = StepCache()
        self.context = Context() if context is None else context

    @property
    def context(self) -> Context:
        return self._context

    @context.setter
    def context(self, context: Context) -> None:
        if not isinstance(context, Context):
            raise InvalidTypeError(f"context must be a Context, not {context!r:.60}.")
        self._context = context
        self.forget_steps()

    # Running

    def predict(
        self,
        inputs: Sequence[Any],
        before: NodeCallback | None = None,
        after: NodeCallback | None = None,
    ) -> list[Array]:
        """Run the network in eval mode, on the bound inputs if none are given."""
        if self.textures and not inputs:
            self.inputs.bound.update(self.textures.read())
        step, arrays = self.prepare(PREDICT, inputs or self.inputs.bound_batch())
        plan = step.watched(before, after) if before or after else step.plan
        outputs = plan.run(arrays, *next_key()) if step.is_random else plan.run(arrays)
        if self.outputs.bound:
            fill_bound(self.outputs.bound, dict(zip(step.output_names, outputs, strict=True)))
        if self.textures:
            self.textures.write(dict(zip(step.output_names, outputs, strict=True)))
        self.outputs.last = step, outputs
        return outputs

    def prepare(self, recipe: Recipe, batch: Sequence[Any]) -> tuple[CompiledStep, list[Array]]:
        """The step for these arrays, and the arrays in its dtypes. Every step passes here."""
        arrays, key = [], (self.network.revision(), recipe.key())
        for data in batch:
            array = data if type(data) in READY else as_array(data, "An input")
            arrays.append(array)
            key += (array.shape, array.dtype)  # type: ignore[assignment]
        cache = self._cache
        step = cache.steps.get(key) or cache.add(key, lambda: self._record(recipe, arrays))
        step.last_used, self.inputs.seen = next(cache.ticks), step.inputs
        if step.casts:
            arrays = [converted(a, d, "An input") for a, d in zip(arrays, step.casts, strict=True)]
        return step, arrays

    def forget_steps(self) -> None:
        """Have every step recorded again, after a change that no revision shows."""
        self._cache.clear()

    def _record(self, recipe: Recipe, arrays: list[Array]) -> CompiledStep:
        recipe.check(arrays)
        network, count = self.network, recipe.count_inputs(len(arrays))
        names, declared = network.input_names(count), self.inputs.declared()
        floats = (w.dtype for w in network.weights().values() if w.dtype.kind == "f")
        wanted = [next(floats, np.dtype(np.float32))] * len(arrays)
        if declared:
            names = check_input_count(list(declared), count)
            wanted[:count] = [desc.dtype for desc in declared.values()]
        given = [as_array(array, "An input") for array in arrays]
        descs = [
            TensorDesc(array.shape, target_dtype(array.dtype, dtype))
            for array, dtype in zip(given, wanted, strict=True)
        ]
        if declared:
            check_inputs(declared, descs[:count])
        function, extras = recipe.step(network, len(descs))
        source: Graph | EagerPlan
        try:
            with Builder() as builder:
                inputs = [builder.input(f"{i}", desc) for i, desc in enumerate(descs + extras)]
                builder.graph.outputs = function(inputs)
            recipe.adjust(source := builder.graph)
        except TraceError as error:
            self._allow_eager(error)
            source = EagerPlan(function, lambda: recipe.changing_weights(network))
        dtypes = [desc.dtype for desc in descs]
        step = CompiledStep(
            source,
            self._context,
            dict(zip(names, descs, strict=False)),
            descs[count] if count < len(descs) else None,
            None if dtypes == [array.dtype for array in arrays] else dtypes,
        )
        recipe.recorded(step)
        return step

    def _allow_eager(self, error: TraceError) -> None:
        """Warn once that the network runs eagerly, or refuse where the device cannot."""
        reason = f"{error}{users_line(error)}"
        if self._context.device.upper() == "GPU":
            raise UnsupportedError(
                f'The GPU needs a network that can be traced: {reason} Use device="CPU".'
            ) from error
        if self.eager_reason is None:
            self.eager_reason = reason
            advice = "The network runs eagerly, which is slower, because it cannot be traced"
            warnings.warn(f"{advice}: {reason}", EagerWarning, stacklevel=8)

    # Inputs and outputs

    def resize(self, dims: Mapping[str, Any] | Sequence[Any]) -> None:
        """Declare the inputs' shapes, which unbinds all memory."""
        with self.lock:
            descs = redeclared(self.inputs.known(), dims, self.network.input_names)
            with contextlib.suppress(TraceError):  # Such a network needs real values to be tried.
                self.network.record(list(descs.values()), False)
            self.inputs.resized, self.outputs.last = descs, None
            self.inputs.bound.clear()
            self.outputs.bound = {}
            self.forget_steps()

    def bind(self, inputs: Any, outputs: Any, further: Sequence[str] = ()) -> None:
        """Bind memory by name, in place of any bound before. `further` names count as inputs."""
        given_inputs, given_outputs = (by_name(g or {}, "tensor") for g in (inputs, outputs))
        sources = {name: shared_view(data, name, False) for name, data in given_inputs.items()}
        targets = {name: shared_view(data, name, True) for name, data in given_outputs.items()}
        ports = dict.fromkeys([*self.inputs.descs(), *further])
        for name in sources:
            look_up(ports, name, "input")
        for name in targets:
            self.outputs.port(name)
        self.inputs.bound.clear()
        self.inputs.bound.update(sources)
        self.outputs.bound, self.textures = targets, None

    def bind_textures(self, inputs: Any, outputs: Any) -> None:
        """Bind GL textures by name, in place of any bound before."""
        sources, targets = (by_name(given or {}, "texture") for given in (inputs, outputs))
        self.textures = Textures(
            {name: (each, self.inputs.port(name).desc) for name, each in sources.items()},
            {name: (each, self.outputs.port(name).desc) for name, each in targets.items()},
        )

    # Weights

    def copy_weights(self) -> dict[str, Array]:
        with self.lock:
            return {name: weight.array.copy() for name, weight in self.network.weights().items()}

    def assign_weights(self, given: Any) -> None:
        """Give the named weights new values of the same shapes: all of them, or none."""
        with self.lock:
            for weight, array in fitted(self.network.weights(), given, "weight").items():
                weight.assign(array)

    def reshape_weights(self, given: Any) -> dict[Weight, Weight]:
        """Assign values of any shape, and return the weight that took each reshaped one's place."""
        with self.lock:
            weights, arrays = self.network.weights(), {}
            for name, new in by_name(given, "weight").items():
                old = look_up(weights, name, "weight")
                is_desc = isinstance(new, TensorDesc)
                arrays[name] = resized_array(old.array, new) if is_desc else as_array(new, name)
            reshaped = {weights[n]: a for n, a in arrays.items() if a.shape != weights[n].shape}
            network, replaced = self.network, dict[Weight, Weight]()
            if reshaped:
                network, replaced = with_weights(network, self.inputs.descs(), reshaped)
            values = fitted(network.weights(), arrays, "weight")
            if reshaped:
                self.inputs.resized = self.inputs.declared()
                self.inputs.own_encoding = self.inputs.encoding
                self.network = self.inputs.network = network
                self.forget_steps()
            for weight, array in values.items():
                weight.assign(array)
            return replaced


def fitted(weights: Mapping[str, Weight], given: Any, noun: str) -> dict[Weight, Array]:
    """Arrays by name, each checked against the weight of that name and put in its dtype."""
    arrays = {}
    for name, data in by_name(given, noun).items():
        weight, array = look_up(weights, name, noun), as_array(data, name)
        if array.shape != weight.shape:
            raise ShapeError(
                f"The {noun} {name} must be {format_shape(weight.shape)}, but is "
                f"{format_shape(array.shape)}."
            )
        arrays[weight] = converted(array, weight.dtype, name)
    return arrays


def by_name(given: Any, noun: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InvalidTypeError(f"Expected a dict with a name for each {noun}, not {given!r:.60}.")
    return given
