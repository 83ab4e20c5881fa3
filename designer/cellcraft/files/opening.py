"""Opening a design from a file of any supported kind, and cutting it down to a part."""

from __future__ import annotations

import importlib
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import safetensors

from cellcraft import pytorch
from cellcraft.design.document import json_format
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.names import free_name
from cellcraft.design.editor import DesignEditor
from cellcraft.design.history import State
from cellcraft.design.importing import ModelSource
from cellcraft.design.storage import DesignFile, MissingWeightsWarning, read_weights
from cellcraft.design.weights.meaning import Meaning
from cellcraft.design.weights.pool import WeightPool
from cellcraft.files.checkpoints import SUFFIXES, load_checkpoint, load_param_into_net
from cellcraft.formats.model_bytes import LFS_POINTER, read_model_file
from cellcraft_kernel.encryption import decrypt, is_encrypted
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError

D = TypeVar("D", bound=DesignEditor)
PathLike = str | os.PathLike[str]


class Reader(NamedTuple):
    """A foreign format. Its module is imported when a file of it is opened."""

    title: str
    suffixes: tuple[str, ...]
    module: str
    function: str = "read"
    """It takes a ModelSource and returns a GraphImport."""
    recognises: Callable[[bytes], object] = lambda head: False
    """Whether a file's first bytes are of this format, for where the suffix does not decide."""


LINE_START = rb"(?s)(\A(\xef\xbb\xbf)?|[\r\n])[ \t]*"
READERS = [
    Reader(
        "ONNX",
        (".onnx",),
        "cellcraft.formats.onnx.reader",
        recognises=re.compile(rb"\x08[\x02-\x7f][\x12\x1a\x22\x28\x32\x3a]").match,
    ),
    Reader(
        "MindIR",
        (".mindir",),
        "cellcraft.formats.mindir.reader",
        recognises=re.compile(rb"(?s)\n.{0,5}\x12\t?MindSpore|\n\x031\.1\x12").match,
    ),
    Reader(
        "MindSpore Lite",
        (".ms",),
        "cellcraft.formats.lite.reader",
        recognises=lambda head: head[4:8] == b"MSL2",
    ),
    Reader(
        "Caffe",
        (".prototxt", ".caffemodel", ".pbtxt"),
        "cellcraft.formats.caffe",
        recognises=re.compile(LINE_START + rb"(layers?\s*:?\s*\{|input_dim\s*:)").search,
    ),
    Reader(
        "TensorFlow",
        (".pb", ".pbtxt"),
        "cellcraft.formats.tensorflow",
        recognises=re.compile(
            LINE_START + rb"node\s*:?\s*\{|\A\n.{1,5}\n.{2,300}\x12.(Placeholder|Const)"
        ).search,
    ),
]
OWN_SUFFIXES = (".json", ".cellcraft")
HEAD_BYTES = 65_536


def open_design(
    cls: type[D],
    source: PathLike | bytes,
    weights: PathLike | bytes | None,
    inputs: Mapping[str, Sequence[int | str]] | None,
    outputs: Sequence[str] | None,
    key: bytes | None,
    reader: Reader | None = None,
    phase: str = "TEST",
) -> D:
    """Open a file of any supported kind as a design: see `Design.open`.

    With `reader`, the file is read as that format, whatever its name.
    """
    if not isinstance(source, str | os.PathLike | bytes):
        raise InvalidTypeError(f"A design is opened from a path or bytes, not from {source!r:.80}.")
    if not isinstance(weights, str | os.PathLike | bytes | None):
        raise InvalidTypeError(f"weights is a file's path or bytes, not {weights!r:.80}.")
    if not isinstance(inputs, Mapping | None):
        raise InvalidTypeError(f"inputs is a dict of names and shapes, not {inputs!r:.80}.")
    outputs = [outputs] if isinstance(outputs, str) else outputs
    suffix = None if isinstance(source, bytes) else Path(source).suffix.lower()
    if not isinstance(source, bytes) and os.path.isdir(source):  # noqa: PTH112  (never raises)
        if not Path(source, pytorch.CONFIG).is_file():
            raise FileError(f"{os.fspath(source)} is a folder. Give the path of a file in it.")
        if any(each is not None for each in (weights, inputs, outputs, key)):
            raise InvalidValueError("A transformers model's folder opens whole, with no options.")
        pytorch.require("torch", "transformers")
        from cellcraft.pytorch.pretrained import from_pretrained

        return cls.from_state(from_pretrained(source))
    if isinstance(weights, str | os.PathLike) and _is_checkpoint(Path(weights)):
        # The key is for whichever of the two files is encrypted.
        weights_key = key if is_encrypted(read_model_file(weights)) else None
        key = None if weights_key and not is_encrypted(read_model_file(source)) else key
        with warnings.catch_warnings(action="ignore", category=MissingWeightsWarning):
            design = open_design(cls, source, None, inputs, outputs, key, reader, phase)
        load_param_into_net(design, weights_by_name(Path(weights), design, weights_key))
        return design
    if isinstance(source, bytes) and key and is_encrypted(source):
        source, key = decrypt(source, key, "The model"), None
    if reader or not (_is_own(source) if isinstance(source, bytes) else suffix in OWN_SUFFIXES):
        path = None if isinstance(source, bytes) else Path(source)
        name = path.name if path else "The model"
        if not reader and path and not any(suffix in each.suffixes for each in READERS):
            raise _unknown_kind(name)
        content = read_model_file(source)
        reader = reader or _choose_reader(name, suffix, content[:HEAD_BYTES])
        beside = weights if isinstance(weights, bytes | None) else Path(weights)
        read = getattr(importlib.import_module(reader.module), reader.function)
        return cls.from_state(
            read(ModelSource(content, name, path, beside, key, phase)).finish(inputs, outputs)
        )
    if isinstance(weights, bytes):
        raise InvalidTypeError("A design's weights are given as the path of their file.")
    is_design = _is_design(source) if isinstance(source, bytes) else suffix == ".json"
    if is_design and key is not None:
        raise InvalidValueError("A design file is not encrypted, so it takes no key.")
    if not is_design:
        design = _from_model(cls, source, key)
        if weights is not None:
            design = cls.from_state(State(design.document, read_weights(Path(weights))))
    elif isinstance(source, bytes):
        document, named = json_format.from_text(source, "The design")
        if named is not None and weights is None:
            warnings.warn(
                f"The design's weights are in {named}, so without weights= it starts untrained.",
                MissingWeightsWarning,
                stacklevel=3,
            )
        pool = WeightPool() if weights is None else read_weights(Path(weights))
        design = cls.from_state(State(document, pool))
    else:
        design = cls.from_file(DesignFile(source), weights)
    if inputs or outputs:
        has_inputs = all(design.node(name).kind == "input" for name in inputs or ())
        has_outputs = not outputs or any(design.node(name).kind == "output" for name in outputs)
        _cut(design, inputs or {}, outputs or ())
        design = cls.from_state(design.state)
        design.meaning = design.meaning.for_part(has_inputs, has_outputs)
    return design


def holds_only_weights(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (*SUFFIXES.values(), *pytorch.STATE_DICT_SUFFIXES)


def weights_by_name(path: Path, design: DesignEditor, key: bytes | None = None) -> dict[str, Any]:
    """What a checkpoint or a PyTorch state_dict holds, under the design's names."""
    if path.suffix.lower() not in pytorch.STATE_DICT_SUFFIXES:
        return load_checkpoint(path, dec_key=key)
    pytorch.require("torch")
    from cellcraft.pytorch.state_dicts import weights_for

    return weights_for(design, path)


def _is_checkpoint(path: Path) -> bool:
    """Whether the file holds weights by name. A design's own file has them by node."""
    if path.suffix.lower() != ".safetensors" or not path.is_file():
        return path.suffix.lower() in (".ckpt", *pytorch.STATE_DICT_SUFFIXES)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return "owners" not in (file.metadata() or {})
    except (safetensors.SafetensorError, OSError):
        return is_encrypted(read_model_file(path))


def _is_design(content: bytes) -> bool:
    starts_json = content[:64].translate(None, b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:2] == b'{"'
    return starts_json and content[8:10] != b'{"'


def _is_own(content: bytes) -> bool:
    """Bytes that no reader recognises are taken for a model file, which may be encrypted."""
    if _is_design(content) or content[8:10] == b'{"':
        return True
    head = content[:HEAD_BYTES]
    return not head.startswith(LFS_POINTER) and not any(each.recognises(head) for each in READERS)


def _choose_reader(name: str, suffix: str | None, head: bytes) -> Reader:
    candidates = [each for each in READERS if suffix is None or suffix in each.suffixes]
    recognised = [each for each in candidates if each.recognises(head)]
    if not recognised and suffix is None:
        raise _unknown_kind(name)
    for other in () if recognised else (each for each in READERS if each.recognises(head)):
        raise FileError(
            f"{name} is named as a file of {candidates[0].title}, but holds one of {other.title}. "
            f"Give it the suffix {other.suffixes[0]}."
        )
    return (recognised or candidates)[0]


def _unknown_kind(name: str) -> FileError:
    if Path(name).suffix.lower() in (".pt2", *pytorch.STATE_DICT_SUFFIXES):
        return FileError(
            f"{name} is PyTorch's, and reading a network from it would run its code. Make the "
            "module in Python and use Design.from_torch, or give a state_dict as "
            "a design's weights."
        )
    if holds_only_weights(name):
        return FileError(
            f"{name} holds weights, and no network. Open the network's file with weights={name!r}, "
            "or use load_checkpoint."
        )
    kinds = "; ".join(f"{each.title} ({', '.join(each.suffixes)})" for each in READERS)
    return FileError(
        f"{name} is not a kind of file that opens as a design. Those are .design.json and "
        f".cellcraft files, and these formats: {kinds}."
    )


def _from_model(cls: type[D], source: PathLike | bytes, key: bytes | None) -> D:
    from cellcraft.model import Model

    model = Model.load(source, key=key)
    if (stored := model.stored_design) is None:
        raise FileError(
            "This model was saved from a Cell, so it holds a graph to run but no design. Run it "
            "with Model.load, or save Model(Design.from_cell(net, x)) in its place."
        )
    design, inputs = cls.from_json(stored.json, model.get_feature_maps()), model.session.inputs
    steps = inputs.steps().get(next(iter(design.inputs), ""), ())
    design.meaning = Meaning(inputs.encoding._replace(steps=tuple(steps)), stored.loss)
    return design


def _cut(
    design: DesignEditor, inputs: Mapping[str, Sequence[int | str]], outputs: Sequence[str]
) -> None:
    ends = [design.node(name).id for name in outputs]
    starts = {design.node(name).id: shape for name, shape in inputs.items()}
    old_outputs = [info.id for info in design.root.children if info.kind == "output"]
    added = {}
    for name, id in zip(outputs, ends, strict=True):
        info = _surface(design, id)
        if info.kind == "output":
            old_outputs.remove(info.id)
        else:
            added[name] = design.add("Output", loose=True)
            design.connect(info.id, added[name])
    design.remove(*(old_outputs if outputs else ()))
    for name, id in added.items():
        stem = "output" if len(outputs) == 1 else re.sub(r"\W+", "_", f"{name}_output").strip("_")
        if design.node(id).node.name != stem:
            design.rename(id, free_name(design.document.root, stem))
    for id, shape in starts.items():
        info = _surface(design, id)
        if info.kind == "input":
            design.set(info.id, shape=shape)
            continue
        dtype = info.outputs[0].dtype.name if info.outputs[0] else "float32"
        start = design.add("Input", loose=True, shape=shape, dtype=dtype)
        for wire in design.wires:
            if wire.source.id == info.id and not wire.output:
                design.connect(start, wire.target.id, wire.port, position=wire.position)
    needed = design.document.root.upstream(*(design.node(name).id for name in design.outputs))
    unused = [i for i in design.root.children if not any(n.id in needed for n in i.walk())]
    calls = [info for info in unused if info.reuses]
    design.remove(*(info.id for info in calls))
    reused = {info.reuses.id for info in design.nodes if info.reuses}
    design.remove(*(i.id for i in unused if not i.reuses and i.id not in reused))


def _surface(design: DesignEditor, id: str) -> NodeInfo:
    """The node, once the containers and blocks around it are ungrouped."""
    info = design.node(id)
    while info.parent is not None:
        route = [info]
        while route[-1].parent is not None:
            route.append(route[-1].parent)
        outer, inner = route[-1], route[-2]
        if inner.kind in ("input", "output"):
            raise InvalidValueError(f"Cut at a layer, and not at {info}, which is a block's port.")
        siblings = [child for child in outer.children if child.kind not in ("input", "output")]
        steps = [node.parent.children.index(node) for node in route[:-2] if node.parent]
        info = design.node(design.ungroup(outer.id)[siblings.index(inner)])
        for step in reversed(steps):
            info = info.children[step]
    return info
