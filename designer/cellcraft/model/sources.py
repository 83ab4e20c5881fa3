"""What a Model is made from: a Cell, a design, a model file, or a backbone and a head."""

import os
from typing import NamedTuple, TypeAlias

import cellcraft.formats.onnx.registration  # noqa: F401  (a model file may use its operator)
from cellcraft.design.editor import DesignEditor
from cellcraft.design.weights.meaning import Meaning, TrainedLoss
from cellcraft.model.design_network import DesignNetwork, TraceableNetwork
from cellcraft.nn.cell import Cell
from cellcraft.nn.networks import LossNetwork
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.files import read_bytes
from cellcraft_kernel.runtime.context import Context
from cellcraft_kernel.runtime.network import Network
from cellcraft_kernel.runtime.session import Session
from cellcraft_kernel.training.state import TrainingState
from cellcraft_kernel.training.updater import Updater

File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


class StoredDesign(NamedTuple):
    """What a model file holds of a design, beside its weights and its Encoding."""

    json: str
    loss: TrainedLoss | None


def as_network(source: object) -> Network:
    match source:
        case Cell():
            return TraceableNetwork(source)
        case DesignEditor():
            return DesignNetwork(source)
        case Network():
            return source
    raise InvalidTypeError(
        "A Model is built from a Cell, a Design, or a .cellcraft file's path or bytes, not "
        f"{source!r:.60}."
    )


def open_file(
    file: File, key: bytes | None, loss: Network | None, updater: Updater | None, context: Context
) -> tuple[TrainingState, StoredDesign | None]:
    """A model file's state and design. A `loss` or an `updater` takes the place of the file's."""
    from cellcraft_kernel.model_file import read_model

    if isinstance(file, str | os.PathLike):
        saved = read_model(read_bytes(file), key, os.fspath(file))
    else:
        saved = read_model(bytes(file), key, "The model")
    session = Session(saved.network, context)
    inputs = session.inputs
    inputs.resized, inputs.given_steps = saved.inputs, dict(saved.preprocessing)
    inputs.own_encoding = saved.encoding
    state = TrainingState(session, loss or saved.loss, updater or saved.updater)
    state.loss_name = saved.loss_name
    if updater is None:
        saved.resume(state)
    noted = Meaning.from_text(saved.design_loss, "The model").loss
    return state, None if saved.design is None else StoredDesign(saved.design, noted)


def stored_design(state: TrainingState, opened: StoredDesign | None) -> StoredDesign | None:
    """The design that a model follows, or the one that it `opened`, with its present loss."""
    if isinstance(network := state.session.network, DesignNetwork):
        return StoredDesign(network.design.to_json(), network.design.loss)
    if opened and isinstance(state.loss, LossNetwork) and state.position.step:
        loss = TrainedLoss.of(state.loss.loss_fn)
        if loss and state.updater:
            loss = loss.trained_by(state.updater, opened.loss.recipe if opened.loss else {})
        return opened._replace(loss=loss)
    return opened


def inherit(state: TrainingState, backbone: TrainingState, head: TrainingState) -> None:
    """Give a transfer model what it lacks: the backbone's inputs, the head's loss and optimizer."""
    inputs, first = state.session.inputs, backbone.session.inputs
    inputs.resized, inputs.seen = inputs.resized or first.resized, inputs.seen or first.seen
    inputs.given_steps = first.given_steps | inputs.given_steps
    inputs.own_encoding = Encoding(first.encoding.steps)
    state.loss, state.updater = state.loss or head.loss, state.updater or head.updater
    state.train_mode = state.updater is not None
