"""From a network and its training state to the bytes of a model file."""

import contextlib
import dataclasses
import json
from collections.abc import Sequence

import numpy as np
import safetensors.numpy

from cellcraft_kernel.errors import CellcraftError, TraceError, UnsupportedError
from cellcraft_kernel.graph import Array, Graph, Symbolic, TensorDesc, Value, Weight
from cellcraft_kernel.model_file import schema
from cellcraft_kernel.model_file.encodings import encoding_to_json
from cellcraft_kernel.model_file.records import to_record
from cellcraft_kernel.runtime.network import GraphNetwork, Network
from cellcraft_kernel.training.schedules import Schedule
from cellcraft_kernel.training.state import TrainingState
from cellcraft_kernel.training.updater import Updater


def write_model(
    state: TrainingState, training: bool, design: str | None, design_loss: str | None = None
) -> bytes:
    """The model as it is at one step's boundary."""
    with state.session.lock:
        writer = _Writer(state.session.network)
        try:
            model = writer.model(state, training, design, design_loss)
        except TraceError as error:
            raise UnsupportedError(
                f"A model file holds a graph, but the network cannot be traced: {error} "
                "save_checkpoint can keep its weights."
            ) from error
    text = json.dumps(model.model_dump(), separators=(",", ":"))
    metadata = {"format": schema.FORMAT, "version": str(schema.VERSION), "model": text}
    metadata["checksum"] = schema.checksum(text, writer.tensors)
    return safetensors.numpy.save(writer.tensors, metadata)


class _Writer:
    def __init__(self, network: Network) -> None:
        self.tensors: dict[str, Array] = {}
        self.keys: dict[Value, str] = {}
        self.trainable: dict[str, bool] = {}
        for name, weight in network.weights().items():
            # Weights keep their names where they can, for any other reader of safetensors.
            self.key(weight, None if name.startswith(("$", "__")) else name)

    def key(self, value: Value, name: str | None = None) -> str:
        if value not in self.keys:
            key = self.keys[value] = name or f"${len(self.keys)}"
            self.tensors[key] = np.asarray(value.array, order="C")
            if isinstance(value, Weight):
                self.trainable[key] = value.trainable
        return self.keys[value]

    def model(
        self, state: TrainingState, training: bool, design: str | None, design_loss: str | None
    ) -> schema.Model:
        inputs = state.session.inputs
        descs, declared = list(inputs.descs().values()), inputs.declared()
        return schema.Model(
            network=self.network(state.session.network, [descs], training),
            inputs=[_input(name, desc) for name, desc in declared.items()] if declared else None,
            preprocess={n: list(map(to_record, s)) for n, s in inputs.given_steps.items()},
            training=self.training(state) if training else None,
            design=design,
            design_loss=design_loss,
            encoding=encoding_to_json(inputs.encoding),
            trainable=self.trainable,
        )

    def network(
        self, network: Network, forms: Sequence[Sequence[TensorDesc]], training: bool
    ) -> schema.Network:
        def graphs(mode: bool) -> list[schema.Graph]:
            if isinstance(network, GraphNetwork):
                return [self.graph(graph) for graph in network.graphs[mode]]
            return [self.graph(network.record_flexibly(descs, mode)) for descs in forms]

        return schema.Network(
            weights={name: self.key(weight) for name, weight in network.weights().items()},
            fixed=sorted(map(self.key, network.fixed_weights())),
            eval=graphs(False),
            train=graphs(True) if training else [],
            class_axis=network.class_axis,
        )

    def graph(self, graph: Graph) -> schema.Graph:
        values = [graph.clock, *graph.inputs.values(), *graph.producers()]
        numbers = {value: number for number, value in enumerate(values)}

        def refer(value: Value) -> int | str:
            return numbers[value] if value in numbers else self.key(value)

        return schema.Graph(
            inputs=[_input(name, value.desc) for name, value in graph.inputs.items()],
            nodes=[
                schema.Node(
                    **dict(to_record(node.operator)),
                    inputs=list(map(refer, node.inputs)),
                    origin=list(node.origin) if node.origin else None,
                )
                for node in graph.nodes
            ],
            outputs={name: refer(value) for name, value in graph.outputs.items()},
            updates={self.key(weight): refer(value) for weight, value in graph.updates.items()},
        )

    def training(self, state: TrainingState) -> schema.Training:
        loss, virtual = state.loss, state.virtual
        if state.updater:
            state.learning()
        forms = _loss_forms(state, loss) if loss and not isinstance(loss, GraphNetwork) else []
        sums = {self.key(weight): self.key(total) for weight, total in virtual.sums.items()}
        return schema.Training(
            loss=self.network(loss, forms, True) if loss else None,
            loss_name=state.loss_name,
            optimizer=self.optimizer(state.updater) if state.updater else None,
            position=schema.Position(**dataclasses.asdict(state.position)),
            virtual_batch=schema.VirtualBatch(**{**vars(virtual), "sums": sums}),
            train_mode=state.train_mode,
        )

    def optimizer(self, updater: Updater) -> schema.Optimizer:
        if not all(_is_built_in(group.rate) for group in updater.groups):
            raise UnsupportedError(
                "A model file holds no code, so it cannot hold a learning-rate schedule of your "
                "own. Give the optimizer a list of rates, or save with training=False."
            )
        groups = [
            schema.StoredGroup(
                rule=to_record(group.rule),
                rate=to_record(group.rate),
                centralize=group.centralize,
                state={
                    self.key(weight): list(map(self.key, updater.state[weight].values()))
                    for weight in group.weights
                },
            )
            for group in updater.groups
        ]
        settings = {name: getattr(updater, name) for name in schema.Optimizer.model_fields}
        return schema.Optimizer(**{**settings, "groups": groups})


def _is_built_in(rate: object) -> bool:
    return type(rate).__module__ == Schedule.__module__


def _input(name: str, desc: TensorDesc) -> schema.Input:
    shape: list[int | str] = [str(n) if isinstance(n, Symbolic) else n for n in desc.shape]
    return schema.Input(name=name, shape=shape, dtype=desc.dtype.name)


def _loss_forms(state: TrainingState, loss: Network) -> list[list[TensorDesc]]:
    """The loss's inputs: as in the last step, or else with each usual form of label that suits."""
    batch = state.last_batch
    graph = state.session.network.record(
        batch[:-1] or list(state.session.inputs.descs().values()), False
    )
    outputs = [
        TensorDesc([n if type(n) is int else str(n) for n in value.shape], value.dtype)
        for value in graph.outputs.values()
    ]
    if batch:
        return [[*outputs, batch[-1]]]
    scores, forms = outputs[0], []
    usual = (1, -1) if scores.rank > 2 else (1,)
    axes = usual if loss.class_axis is None else (loss.class_axis,)
    shapes = dict.fromkeys(scores.shape[:axis] + scores.shape[axis:][1:] for axis in axes)
    for guess in (*(TensorDesc(shape, np.int32) for shape in shapes), scores):
        with contextlib.suppress(CellcraftError):
            loss.record([*outputs, guess], False)
            forms.append([*outputs, guess])
    if not forms:
        raise UnsupportedError("The shape of the labels is not known yet. Run one step first.")
    return forms
