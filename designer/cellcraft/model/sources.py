"""What a Model is made from: a Cell, a design, a model file, or a backbone and a head."""

import os
from typing import TypeAlias
from weakref import WeakKeyDictionary

import cellcraft.formats.onnx.registration  # noqa: F401  (a model file may use its operator)
from cellcraft.design.editor import DesignEditor
from cellcraft.model.design_network import DesignNetwork
from cellcraft.nn.cell import Cell
from cellcraft.nn.networks import CellNetwork
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.files import read_bytes
from cellcraft_kernel.runtime.context import Context
from cellcraft_kernel.runtime.network import Network
from cellcraft_kernel.runtime.session import Session
from cellcraft_kernel.training.state import TrainingState
from cellcraft_kernel.training.stepper import Stepper
from cellcraft_kernel.training.updater import Updater

File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

ENCODINGS: WeakKeyDictionary[DesignEditor, Encoding] = WeakKeyDictionary()
"""The Encoding of the data that each design last trained on."""


def as_network(source: object) -> Network:
    match source:
        case Cell():
            return CellNetwork(source)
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
) -> tuple[TrainingState, str | None]:
    """A model file's state and design. A `loss` or an `updater` takes the place of the file's."""
    from cellcraft_kernel.model_file import read_model

    if isinstance(file, str | os.PathLike):
        saved = read_model(read_bytes(file), key, os.fspath(file))
    else:
        saved = read_model(bytes(file), key, "The model")
    session = Session(saved.network, context)
    inputs = session.inputs
    inputs.resized, inputs.given_steps = saved.inputs, saved.preprocessing
    inputs.encoding = saved.labelling
    state = TrainingState(session, loss or saved.loss, updater or saved.updater)
    state.loss_name = saved.loss_name
    if updater is None:
        saved.resume(state)
    return state, saved.design


def inherit(state: TrainingState, backbone: TrainingState, head: TrainingState) -> None:
    """Give a transfer model what it lacks: the backbone's inputs, the head's loss and optimizer."""
    inputs, first = state.session.inputs, backbone.session.inputs
    inputs.resized, inputs.seen = inputs.resized or first.resized, inputs.seen or first.seen
    inputs.given_steps = first.steps() | inputs.given_steps
    state.loss, state.updater = state.loss or head.loss, state.updater or head.updater
    state.train_mode = state.updater is not None


def adopt_encoding(stepper: Stepper, data: Dataset) -> None:
    """Have the model read raw samples, and name its outputs, as the data that it learns from."""
    if any(data.encoding):
        network = stepper.session.network
        names = network.input_names(stepper.train.count_inputs(len(data.columns)))
        stepper.session.inputs.adopt(data.encoding, names[0])
        if isinstance(network, DesignNetwork):
            ENCODINGS[network.design] = data.encoding
