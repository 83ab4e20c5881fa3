"""From bytes that anybody may have written to a model that is safe to compile.

No graph is taken on trust: each is built again by applying its operators, so every shape rule runs.
"""

import json
from dataclasses import dataclass

import numpy as np
import pydantic
import safetensors.numpy

from cellcraft_kernel.data.encoding import EncodeRow, Encoding, FitPicture, Standardize
from cellcraft_kernel.data.preprocessing import TRANSFORMS, Transform
from cellcraft_kernel.encryption import decrypt
from cellcraft_kernel.errors import CellcraftError, FileError
from cellcraft_kernel.graph import (
    OPERATORS,
    Array,
    Builder,
    Graph,
    Origin,
    TensorDesc,
    Value,
    Weight,
    constant,
)
from cellcraft_kernel.model_file import schema
from cellcraft_kernel.model_file.encodings import encoding_from_json
from cellcraft_kernel.model_file.records import from_record
from cellcraft_kernel.operators.optimizer_steps import OptimizerStep
from cellcraft_kernel.runtime.network import GraphNetwork
from cellcraft_kernel.training.schedules import SCHEDULES
from cellcraft_kernel.training.state import Position, TrainingState, VirtualBatch
from cellcraft_kernel.training.updater import ParameterGroup, Updater

DTYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}
_NONSENSE = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, CellcraftError)


@dataclass
class SavedModel:
    network: GraphNetwork
    inputs: dict[str, TensorDesc] | None
    preprocessing: dict[str, list[Transform]]
    design: str | None
    design_loss: str | None
    encoding: Encoding
    loss: GraphNetwork | None = None
    loss_name: str | None = None
    updater: Updater | None = None
    position: Position | None = None
    virtual: VirtualBatch | None = None
    train_mode: bool = False

    def resume(self, state: TrainingState) -> None:
        """Put a run with this network, loss and updater where the saved one was."""
        if self.position and self.virtual:
            state.position, state.virtual = self.position, self.virtual
            state.train_mode = self.train_mode


def read_model(content: bytes, key: bytes | None, name: str) -> SavedModel:
    content = decrypt(content, key, name)
    try:
        length = int.from_bytes(content[:8], "little")
        metadata = json.loads(content[8 : 8 + min(length, len(content))])["__metadata__"]
        is_ours, version = metadata["format"] == schema.FORMAT, int(metadata["version"])
    except _NONSENSE:
        is_ours = False
    if not is_ours:
        raise FileError(
            f"{name} is not a Cellcraft model file, or its beginning is damaged. For another "
            "format use Model(Design.open(path)), and for weights alone load_checkpoint."
        )
    if version > schema.VERSION:
        raise FileError(
            f"{name} is a model file of version {version}, and this Cellcraft reads up to version "
            f"{schema.VERSION}. Upgrade Cellcraft."
        )
    try:
        tensors = safetensors.numpy.load(content)
        if metadata["checksum"] != schema.checksum(metadata["model"], tensors):
            raise ValueError("its checksum does not match")
        model = schema.Model.model_validate(json.loads(metadata["model"]))
        return _Reader(model, tensors).model(model)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise FileError(f"{name} is damaged at {place:.200}: {first['msg']}.") from error
    except (*_NONSENSE, safetensors.SafetensorError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise FileError(f"{name} is damaged: {reason:.300}.") from error


class _Reader:
    def __init__(self, model: schema.Model, tensors: dict[str, Array]) -> None:
        self.constants = {k: constant(a) for k, a in tensors.items() if k not in model.trainable}
        self.weights = {
            key: _weight(tensors[key], trainable) for key, trainable in model.trainable.items()
        }
        # The compiler's own operators are no part of the format.
        self.operators = {n: c for n, c in OPERATORS.items() if ".operators." in c.__module__}

    def model(self, model: schema.Model) -> SavedModel:
        steps = {n: [from_record(r, TRANSFORMS) for r in rs] for n, rs in model.preprocess.items()}
        stored = model.encoding
        encoding = _of_version_1(model, steps) if stored is None else encoding_from_json(stored)
        saved = SavedModel(
            self.network(model.network),
            _descs(model.inputs) if model.inputs else None,
            steps,
            model.design,
            model.design_loss,
            encoding,
        )
        if saved.inputs:
            saved.network.record(list(saved.inputs.values()), False)
        if training := model.training:
            virtual = training.virtual_batch
            sums = {self.weights[k]: self.state(total, k) for k, total in virtual.sums.items()}
            saved.loss = self.network(training.loss) if training.loss else None
            saved.updater = self.updater(training.optimizer) if training.optimizer else None
            saved.position = Position(**dict(training.position))
            saved.virtual = VirtualBatch(**{**dict(virtual), "sums": sums})
            saved.loss_name, saved.train_mode = training.loss_name, training.train_mode
        return saved

    def network(self, network: schema.Network) -> GraphNetwork:
        return GraphNetwork(
            [self.graph(graph) for graph in network.eval],
            [self.graph(graph) for graph in network.train],
            {name: self.weights[key] for name, key in network.weights.items()},
            [self.weights[key] for key in network.fixed],
            network.class_axis,
        )

    def graph(self, graph: schema.Graph) -> Graph:
        def find(reference: int | str) -> Value:
            if isinstance(reference, int):
                return values[reference]
            return self.weights.get(reference) or self.constants[reference]

        with Builder() as builder:
            values = [builder.graph.clock]
            values += [builder.input(name, desc) for name, desc in _descs(graph.inputs).items()]
            for node in graph.nodes:
                builder.origin = Origin(*node.origin) if node.origin else None
                values += from_record(node, self.operators).all_outputs(*map(find, node.inputs))
        builder.graph.outputs = {name: find(value) for name, value in graph.outputs.items()}
        for key, reference in graph.updates.items():
            weight, value = self.weights[key], find(reference)
            if weight.desc != value.desc:
                raise ValueError(f"the weight {key} is {weight.desc}, and its update {value.desc}")
            builder.graph.updates[weight] = value
        return builder.graph

    def state(self, key: str, owner: str) -> Weight:
        if self.weights[key].desc != self.weights[owner].desc:
            raise ValueError(f"the training state of {owner} does not have its shape")
        return self.weights[key]

    def updater(self, optimizer: schema.Optimizer) -> Updater:
        rules = {n: c for n, c in self.operators.items() if issubclass(c, OptimizerStep)}
        groups, state = [], {}
        for group in optimizer.groups:
            rule, weights = from_record(group.rule, rules), [self.weights[k] for k in group.state]
            groups.append(
                ParameterGroup(rule, from_record(group.rate, SCHEDULES), weights, group.centralize)
            )
            for owner, keys in group.state.items():
                tensors = [self.state(key, owner) for key in keys]
                state[self.weights[owner]] = dict(zip(rule.state, tensors, strict=True))
        if sum(len(group.weights) for group in groups) != len(state):
            raise ValueError("a weight is in two of the optimizer's groups")
        updater = Updater(**{**dict(optimizer), "groups": groups, "state": state})
        updater.figures(updater.updates)
        return updater


def _of_version_1(model: schema.Model, preprocessing: dict[str, list[Transform]]) -> Encoding:
    """The Encoding. Its steps are taken out of `preprocessing`, if a Dataset made them all."""
    record, steps = model.label_scale, []
    scale = from_record(record, {"Standardize": Standardize}) if record else None
    for first in (model.inputs or model.network.eval[0].inputs)[:1]:
        own = preprocessing.get(first.name, [])
        if all(isinstance(step, EncodeRow | FitPicture | Standardize) for step in own):
            steps = preprocessing.pop(first.name, [])
    return Encoding(tuple(steps), tuple(model.classes), scale)


def _weight(array: Array, trainable: bool) -> Weight:
    return Weight(TensorDesc(array.shape, array.dtype), lambda: array, trainable)


def _descs(inputs: list[schema.Input]) -> dict[str, TensorDesc]:
    if len({each.name for each in inputs}) < len(inputs):
        raise ValueError("two inputs have one name")
    descs = {}
    for each in inputs:
        if each.dtype not in DTYPES:
            raise ValueError(f"{each.dtype!r:.60} is not a dtype")
        descs[each.name] = TensorDesc(each.shape, each.dtype)
        descs[each.name].check_size()
    return descs
