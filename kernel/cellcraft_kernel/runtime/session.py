"""Inference: a network, the plans compiled for it, and its inputs, outputs and weights by name."""

import contextlib
import dataclasses
import os
import threading
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from cellcraft_kernel.arguments import as_array, converted, look_up
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.preprocessing import Transform, make_batch
from cellcraft_kernel.devices.cuda.borrowed import BorrowedArray
from cellcraft_kernel.errors import (
    InvalidTypeError,
    InvalidValueError,
    ShapeError,
    TraceError,
    UnsupportedError,
)
from cellcraft_kernel.graph import Array, Builder, Graph, TensorDesc, Weight, format_shape, next_key
from cellcraft_kernel.runtime.compiled_steps import CompiledStep, StepCache
from cellcraft_kernel.runtime.context import Context, parse_flag, read_config
from cellcraft_kernel.runtime.network import Network, check_input_count
from cellcraft_kernel.runtime.ports import (
    InputPort,
    Port,
    check_inputs,
    fill_bound,
    redeclared,
    shared_view,
    target_dtype,
)
from cellcraft_kernel.runtime.reshaping import resized_array, with_weights
from cellcraft_kernel.runtime.stepwise import EagerPlan, NodeCallback, Step, users_line

PREDICT = "predict"
READY = (np.ndarray, BorrowedArray)
"""What a plan takes as it is."""


class EagerWarning(UserWarning):
    """A network cannot be traced, so it runs operator by operator."""


class Session:
    """Any thread may call it. What `predict` returns belongs to the caller."""

    def __init__(self, network: Network, context: Context | None = None) -> None:
        if not isinstance(context, Context | None):
            raise InvalidTypeError(f"context must be a Context, not {context!r:.60}.")
        self.eager_reason: str | None = None
        """Why the network could not be traced, if it could not."""
        self._network = network
        self._context = context or Context()
        self._cache = StepCache()
        self._lock = threading.RLock()
        self._resized: dict[str, TensorDesc] | None = None
        self._preprocessing: dict[str, list[Transform]] = {}
        self._labelling = Encoding()
        self._bound_inputs: dict[str, Array] = {}
        self._bound_outputs: dict[str, Array] = {}
        self._seen: dict[str, TensorDesc] = {}
        self._last: tuple[CompiledStep, list[Array]] | None = None

    # Running

    def predict(
        self, *inputs: Any, before: NodeCallback | None = None, after: NodeCallback | None = None
    ) -> Any:
        """Run the network in eval mode, and return its output, or a tuple of several."""
        outputs = self._predict(inputs, before, after)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _predict(
        self, inputs: Sequence[Any], before: NodeCallback | None, after: NodeCallback | None
    ) -> list[Array]:
        program, arrays = self._prepare(PREDICT, inputs or self._bound_batch())
        plan = program.watched(before, after) if before or after else program.plan
        outputs = plan.run(arrays, *next_key()) if program.is_random else plan.run(arrays)
        if self._bound_outputs:
            fill_bound(self._bound_outputs, dict(zip(program.output_names, outputs, strict=True)))
        self._last = program, outputs
        return outputs

    def _prepare(self, kind: str, batch: Sequence[Any]) -> tuple[CompiledStep, list[Array]]:
        """The program for these arrays, and the arrays in its dtypes. Every step passes here."""
        arrays, key = [], (self._revision(), kind)
        for data in batch:
            array = data if type(data) in READY else as_array(data, "An input")
            arrays.append(array)
            key += (array.shape, array.dtype)  # type: ignore[assignment]
        cache = self._cache
        program = cache.programs.get(key) or cache.add(key, lambda: self._record(kind, arrays))
        program.last_used, self._seen = next(cache.ticks), program.inputs
        if program.casts:
            arrays = [
                converted(a, d, "An input") for a, d in zip(arrays, program.casts, strict=True)
            ]
        return program, arrays

    def _revision(self) -> Hashable:
        return self._network.revision()

    def _record(self, kind: str, arrays: list[Array]) -> CompiledStep:
        count = self._count_inputs(kind, len(arrays))
        names, declared = self._network.input_names(count), self._declared()
        floats = (w.dtype for w in self._network.weights().values() if w.dtype.kind == "f")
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
        step, extras = self._step(kind, len(descs))
        source: Graph | EagerPlan
        try:
            with Builder() as builder:
                inputs = [builder.input(f"{i}", desc) for i, desc in enumerate(descs + extras)]
                builder.graph.outputs = step(inputs)
            source = self._adjusted(kind, builder.graph)
        except TraceError as error:
            if self._context.device.upper() == "GPU":
                raise UnsupportedError(
                    f"The GPU needs a network that can be traced: {error}{users_line(error)} "
                    'Use device="CPU".'
                ) from error
            source = EagerPlan(step, self._changing_weights)
            if self.eager_reason is None:
                self.eager_reason = f"{error}{users_line(error)}"
                advice = "The network runs eagerly, which is slower, because it cannot be traced"
                warnings.warn(f"{advice}: {self.eager_reason}", EagerWarning, stacklevel=6)
        dtypes = [desc.dtype for desc in descs]
        return CompiledStep(
            source,
            self._context,
            dict(zip(names, descs, strict=False)),
            descs[count] if count < len(descs) else None,
            None if dtypes == [array.dtype for array in arrays] else dtypes,
        )

    def _count_inputs(self, kind: str, arrays: int) -> int:
        """How many of a batch's arrays go to the network."""
        return arrays

    def _step(self, kind: str, arrays: int) -> tuple[Step, list[TensorDesc]]:
        """What a program of this kind does, and the inputs that it takes after the batch."""
        return lambda inputs: self._network.apply(inputs, False), []

    def _adjusted(self, kind: str, graph: Graph) -> Graph:
        return graph

    def _changing_weights(self) -> list[Weight]:
        return list(self._network.weights().values())

    # Inputs and outputs

    def _declared(self) -> dict[str, TensorDesc] | None:
        return self._resized or self._network.input_descs()

    def _known_inputs(self) -> dict[str, TensorDesc]:
        return self._declared() or self._seen

    def _input_descs(self) -> dict[str, TensorDesc]:
        if not (descs := self._known_inputs()):
            raise InvalidValueError(
                "The shapes of the model's inputs are not known yet. Run it once, or declare "
                'them, as in Model(net, inputs=[("N", 1, 28, 28)]).'
            )
        return descs

    def get_inputs(self) -> list[InputPort]:
        return [InputPort(name, d, self._bound_inputs) for name, d in self._input_descs().items()]

    def get_input_by_tensor_name(self, name: str) -> InputPort:
        return look_up({port.name: port for port in self.get_inputs()}, name, "input")

    def get_outputs(self) -> list[Port]:
        return [port for port, _ in self._outputs_and_nodes()]

    def get_output_tensor_names(self) -> list[str]:
        return [port.name for port in self.get_outputs()]

    def get_output_by_tensor_name(self, name: str) -> Port:
        return look_up({port.name: port for port in self.get_outputs()}, name, "output")

    def get_outputs_by_node_name(self, name: str) -> list[Port]:
        """The model's outputs that come from the node at this address."""
        nodes: dict[str, list[Port]] = {}
        for port, address in self._outputs_and_nodes():
            nodes.setdefault(address, []).append(port)
        return look_up(nodes, name, "node that gives an output and is named")

    def _last_outputs(self) -> dict[str, Array]:
        program, arrays = self._last or (None, [])
        return dict(zip(program.output_names, arrays, strict=True)) if program else {}

    def _outputs_and_nodes(self) -> list[tuple[Port, str]]:
        arrays = self._last_outputs()
        try:
            graph = self._network.record(list(self._input_descs().values()), False)
        except TraceError:
            if not arrays:
                raise
            descs = {name: TensorDesc(a.shape, a.dtype) for name, a in arrays.items() if name}
            return [(Port(name, desc, arrays), name) for name, desc in descs.items()]
        origins = {value: node.origin for value, node in graph.producers().items()}
        return [
            (
                Port(name, value.desc, arrays),
                origin.address if (origin := origins.get(value)) else name,
            )
            for name, value in graph.outputs.items()
        ]

    def resize(self, dims: Mapping[str, Any] | Sequence[Any]) -> None:
        """Declare the inputs' shapes: a list in order, or a dict by name. A name is a free size."""
        with self._lock:
            descs = redeclared(self._known_inputs(), dims, self._network.input_names)
            with contextlib.suppress(TraceError):  # Such a network needs real values to be tried.
                self._network.record(list(descs.values()), False)
            self._resized, self._last = descs, None
            self._bound_inputs.clear()
            self._bound_outputs = {}
            self._cache.clear()

    def bind(
        self, inputs: Mapping[str, Any] | None = None, outputs: Mapping[str, Any] | None = None
    ) -> None:
        """Use the caller's own memory, in place of any bound before.

        A run without inputs reads `inputs` as they then are, and `predict` fills `outputs`.
        """
        given_inputs, given_outputs = (_by_name(g or {}, "tensor") for g in (inputs, outputs))
        sources = {name: shared_view(data, name, False) for name, data in given_inputs.items()}
        targets = {name: shared_view(data, name, True) for name, data in given_outputs.items()}
        ports = dict.fromkeys(self._bindable_names())
        for name in sources:
            look_up(ports, name, "input")
        for name in targets:
            self.get_output_by_tensor_name(name)
        self._bound_inputs.clear()
        self._bound_inputs.update(sources)
        self._bound_outputs = targets

    def _bindable_names(self) -> list[str]:
        return list(self._input_descs())

    def _bound_batch(self, names: Sequence[str] | None = None) -> list[Array]:
        if self._bound_inputs:
            names = names or list(self._input_descs())
        if missing := [name for name in names or ["the inputs"] if name not in self._bound_inputs]:
            raise InvalidValueError(
                f"There are no values for {', '.join(missing)}. Pass them, or bind them."
            )
        return [self._bound_inputs[name] for name in names or ()]

    # Preprocessing

    def set_preprocess(self, steps: Sequence[Transform], name: str | None = None) -> None:
        """Give the input `name`, or else the first, steps that are saved with the model."""
        if not isinstance(steps, list | tuple) or not all(isinstance(s, Transform) for s in steps):
            raise InvalidTypeError(
                f"Expected a list of steps from cellcraft.dataset.vision, not {steps!r:.60}."
            )
        name = (
            self.get_inputs()[0].name if name is None else self.get_input_by_tensor_name(name).name
        )
        self._preprocessing[name] = list(steps)

    def has_preprocess(self) -> bool:
        return any(self._preprocessing.values())

    def preprocess(self, *inputs: Any) -> Any:
        """From a sequence of raw samples for each input, the batch for it (or a tuple of them)."""
        if not self.has_preprocess():
            raise InvalidValueError("The model has no preprocessing. Give it some: set_preprocess.")
        names = check_input_count(list(self._input_descs()), len(inputs))
        batches = [
            make_batch(samples, self._preprocessing.get(name, ()), name)
            for name, samples in zip(names, inputs, strict=True)
        ]
        return batches[0] if len(batches) == 1 else tuple(batches)

    def predict_with_preprocess(
        self, *inputs: Any, before: NodeCallback | None = None, after: NodeCallback | None = None
    ) -> Any:
        batches = self.preprocess(*inputs)
        return self.predict(
            *(batches if len(inputs) > 1 else [batches]), before=before, after=after
        )

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each score, from the Dataset that the model was trained on."""
        return self._labelling.classes

    def predict_labels(self, *inputs: Any) -> Any:
        """For raw samples, a list of class names, or numbers in the units of the labels."""
        batches = self.preprocess(*inputs) if self.has_preprocess() else None
        if batches is not None:
            inputs = batches if len(inputs) > 1 else (batches,)
        return self._labelling.answers(self._predict(inputs, None, None)[0])

    # Weights

    def get_feature_maps(self) -> dict[str, Array]:
        """A copy of every weight, moving statistics included, as of one step."""
        with self._lock:
            return {name: weight.array.copy() for name, weight in self._network.weights().items()}

    def update_feature_maps(self, new_weights: Mapping[str, Any]) -> None:
        """Give the named weights new values of the same shapes: all of them, or none."""
        with self._lock:
            for weight, array in fitted(self._network.weights(), new_weights, "weight").items():
                weight.assign(array)

    def update_weights(self, new_weights: Mapping[str, Any]) -> None:
        """Like `update_feature_maps`, but shapes may change. A TensorDesc keeps what still fits.

        With new shapes, the model goes on with a graph of its own, apart from its source.
        """
        with self._lock:
            weights, arrays = self._network.weights(), {}
            for name, new in _by_name(new_weights, "weight").items():
                old = look_up(weights, name, "weight")
                is_desc = isinstance(new, TensorDesc)
                arrays[name] = resized_array(old.array, new) if is_desc else as_array(new, name)
            reshaped = {weights[n]: a for n, a in arrays.items() if a.shape != weights[n].shape}
            if reshaped:
                self._adopt(*with_weights(self._network, self._input_descs(), reshaped))
            self.update_feature_maps(arrays)

    def _adopt(self, network: Network, replaced: Mapping[Weight, Weight]) -> None:
        self._resized, self._network = self._declared(), network
        self._cache.clear()

    # Settings

    @property
    def context(self) -> Context:
        return self._context

    @context.setter
    def context(self, context: Context) -> None:
        if not isinstance(context, Context):
            raise InvalidTypeError(f"context must be a Context, not {context!r:.60}.")
        self._context = context
        self._cache.clear()

    def bind_thread(self, if_bind: bool) -> None:
        """Pin the worker threads to cores, or set them free."""
        self.context = dataclasses.replace(self._context, bind_threads=if_bind)

    def load_config(self, path: str | os.PathLike[str]) -> None:
        """Apply every setting of an INI file, or none if one is wrong."""
        self._configure(read_config(path))

    def update_config(self, section: str, config: Mapping[str, Any] | tuple[str, Any]) -> None:
        """Apply a dict of settings, or one (name, value) pair. Values may be text, as in a file."""
        look_up(self._settings(), section, "section")
        pairs = dict([config]) if isinstance(config, tuple) and len(config) == 2 else config
        self._configure({section: _by_name(pairs, "setting")})

    def _settings(self) -> dict[str, dict[str, Callable[[str], Any]]]:
        """For each section, how each setting's text is read."""
        flags = dict.fromkeys(("bind_threads", "winograd"), parse_flag)
        return {"context": {"device": str, "threads": int, "max_plans": int, **flags}}

    def _configure(self, sections: Mapping[str, Mapping[str, Any]]) -> None:
        values: dict[str, dict[str, Any]] = {section: {} for section in self._settings()}
        for section, settings in sections.items():
            parsers = look_up(self._settings(), section, "section")
            for name, value in settings.items():
                parse = look_up(parsers, name, f"[{section}] setting")
                try:
                    values[section][name] = parse(value) if isinstance(value, str) else value
                except (ValueError, KeyError):
                    raise InvalidValueError(f"[{section}] {name} cannot be {value!r}.") from None
        with self._lock:
            context = dataclasses.replace(self._context, **values.pop("context"))
            self._configure_rest(values)
            if context != self._context:
                self.context = context

    def _configure_rest(self, values: Mapping[str, Mapping[str, Any]]) -> None:
        """Apply the sections that a subclass adds."""


def fitted(weights: Mapping[str, Weight], given: Any, noun: str) -> dict[Weight, Array]:
    """Arrays by name, each checked against the weight of that name and put in its dtype."""
    arrays = {}
    for name, data in _by_name(given, noun).items():
        weight, array = look_up(weights, name, noun), as_array(data, name)
        if array.shape != weight.shape:
            raise ShapeError(
                f"The {noun} {name} must be {format_shape(weight.shape)}, but is "
                f"{format_shape(array.shape)}."
            )
        arrays[weight] = converted(array, weight.dtype, name)
    return arrays


def _by_name(given: Any, noun: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InvalidTypeError(f"Expected a dict with a name for each {noun}, not {given!r:.60}.")
    return given
