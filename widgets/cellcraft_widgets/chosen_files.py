"""Opening the files that someone chose or dropped, and saying what became of each."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from cellcraft import pytorch
from cellcraft.api.design import Design
from cellcraft.design.storage import MissingWeightsWarning, is_weights_file
from cellcraft.design.weights.pool import is_blank
from cellcraft.files.checkpoints import CheckpointWarning, load_param_into_net
from cellcraft.files.opening import OWN_SUFFIXES, READERS, holds_only_weights, weights_by_name
from cellcraft_kernel.errors import FileError, InvalidValueError
from cellcraft_widgets.file_names import listed

CAFFE_WEIGHTS, CAFFE_NETWORKS = ".caffemodel", (".prototxt", ".pbtxt")


def open_chosen(files: Sequence[Path]) -> tuple[Design, str]:
    """The one network among the files, with its weights. The message names every file."""
    if config := next((file for file in files if file.name == pytorch.CONFIG), None):
        return _open_folder(config.parent)
    network, weights = _network_and_weights(files)
    is_checkpoint = weights is not None and _is_checkpoint(weights)
    partner = weights if weights and not is_checkpoint and _belong(network, weights) else None
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("ignore", MissingWeightsWarning)
        warnings.simplefilter("ignore", CheckpointWarning)
        design = Design.open(network, partner)
        if weights and is_checkpoint:
            said = [_account(design, network, weights, _load_what_fits(design, weights))]
        elif partner:
            said = [_account(design, network, partner, _untrained(design))]
        else:
            said = _without_weights(design, network)
    others = [file for file in files if file not in (network, weights)]
    content = network.read_bytes() if others else b""
    beside = [file.name for file in others if file.name.encode() in content]
    unused = [file.name for file in others if file.name not in beside]
    unused += [weights.name] if weights and not (partner or is_checkpoint) else []
    said += [f"Its weights are from {listed(beside)}."] if beside else []
    said += [f"It has no use for {listed(unused)}."] if unused else []
    said += [str(each.message) for each in warned if each.category is UserWarning]
    return design, " ".join([f"Opened {network.name}.", *said])


def _open_folder(folder: Path) -> tuple[Design, str]:
    """The files of a `transformers` model, which were chosen together."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", pytorch.ImportRemark)
        design = Design.from_pretrained(folder)
    remarks = [str(each.message) for each in warned if each.category is pytorch.ImportRemark]
    return design, " ".join([f"Opened {design.name}.", *remarks])


def _suffix(file: Path) -> str:
    return file.suffix.lower()


def _network_and_weights(files: Sequence[Path]) -> tuple[Path, Path | None]:
    known = {*OWN_SUFFIXES, *(suffix for reader in READERS for suffix in reader.suffixes)}
    weights = [f for f in files if holds_only_weights(f) or _suffix(f) == CAFFE_WEIGHTS]
    networks = [f for f in files if _suffix(f) in known and f not in weights]
    for several, what in ((networks, "a network"), (weights, "weights")):
        if several[1:]:
            raise InvalidValueError(
                f"Nothing was opened: {listed(file.name for file in several)} each hold {what}. "
                "Choose one network, with at most one file of weights."
            )
    if weights and not networks:
        wanted = "the file of its network, such as a .design.json, .onnx or .mindir"
        if _suffix(weights[0]) == CAFFE_WEIGHTS:
            wanted = "its .prototxt"
        elif is_weights_file(weights[0]):
            wanted = "its .design.json"
        raise InvalidValueError(
            f"{weights[0].name} holds only weights. Choose it together with {wanted}."
        )
    # With no network among them, opening the first says which kinds of file there are.
    return (networks or files)[0], weights[0] if weights else None


def _is_checkpoint(weights: Path) -> bool:
    return holds_only_weights(weights) and not is_weights_file(weights)


def _belong(network: Path, weights: Path) -> bool:
    is_caffe = _suffix(weights) == CAFFE_WEIGHTS
    return _suffix(network) in (CAFFE_NETWORKS if is_caffe else OWN_SUFFIXES)


def _load_what_fits(design: Design, checkpoint: Path) -> list[str]:
    """Load the tensors that have a weight's name and shape. Returns the weights that got none."""
    own = design.parameters
    fitting = {
        name: tensor
        for name, tensor in weights_by_name(checkpoint, design).items()
        if not isinstance(tensor, str) and (name not in own or tensor.shape == own[name].shape)
    }
    return load_param_into_net(design, fitting)[0]


def _untrained(design: Design) -> list[str]:
    return [name for name, p in design.parameters.items() if p.value.is_drawn or is_blank(p)]


def _account(design: Design, network: Path, weights: Path, missing: list[str]) -> str:
    total = len(design.parameters)
    if not total:
        return f"It has no weights to take from {weights.name}."
    if not missing:
        return f"All {total:,} of its weights are from {weights.name}."
    if len(missing) == total:
        raise FileError(
            f"Nothing was opened: {weights.name} fits none of the weights of {network.name}, such "
            f"as {missing[0]}. Choose that network's own weights, or the network alone."
        )
    return (
        f"{total - len(missing):,} of its {total:,} weights are from {weights.name}, which has "
        f"nothing that fits {listed(missing)}."
    )


def _without_weights(design: Design, network: Path) -> list[str]:
    if not design.parameters or len(_untrained(design)) < len(design.parameters):
        return []
    partner = CAFFE_WEIGHTS if _suffix(network) in CAFFE_NETWORKS else "weights file"
    return [f"Its layers start untrained: for its weights, choose its {partner} together with it."]
