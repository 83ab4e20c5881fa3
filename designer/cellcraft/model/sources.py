"""What a Model is made from: a Cell, a design, a model file, or a backbone and a head."""

import os
from typing import TypeAlias

import cellcraft.formats.onnx.registration  # noqa: F401  (a model file may use its operator)
from cellcraft.design.editor import DesignEditor
from cellcraft.model.design_network import DesignNetwork
from cellcraft.nn.cell import Cell
from cellcraft.nn.networks import CellNetwork
from cellcraft_kernel.data.encoding import EncodeRow, Encoding, FitPicture, Standardize
from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.files import read_bytes
from cellcraft_kernel.runtime.context import Context
from cellcraft_kernel.runtime.network import Network
from cellcraft_kernel.runtime.session import Session
from cellcraft_kernel.training.state import TrainingState
from cellcraft_kernel.training.updater import Updater

File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

DATASET_STEPS = (EncodeRow, FitPicture, Standardize)
"""In a model file these came from a Dataset, and any others from `set_preprocess`."""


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
    inputs.resized, inputs.given_steps = saved.inputs, dict(saved.preprocessing)
    inputs.own_encoding, first = saved.labelling, next(iter(inputs.known()), "")
    if all(isinstance(step, DATASET_STEPS) for step in inputs.given_steps.get(first, ())):
        inputs.own_encoding = saved.labelling._replace(
            steps=tuple(inputs.given_steps.pop(first, ()))
        )
    state = TrainingState(session, loss or saved.loss, updater or saved.updater)
    state.loss_name = saved.loss_name
    if updater is None:
        saved.resume(state)
    return state, saved.design


def inherit(state: TrainingState, backbone: TrainingState, head: TrainingState) -> None:
    """Give a transfer model what it lacks: the backbone's inputs, the head's loss and optimizer."""
    inputs, first = state.session.inputs, backbone.session.inputs
    inputs.resized, inputs.seen = inputs.resized or first.resized, inputs.seen or first.seen
    inputs.given_steps = first.given_steps | inputs.given_steps
    inputs.own_encoding = Encoding(first.encoding.steps)
    state.loss, state.updater = state.loss or head.loss, state.updater or head.updater
    state.train_mode = state.updater is not None
