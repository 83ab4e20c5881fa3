"""Opening a design from a file of any supported kind, and cutting it down to a part."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from cellcraft.design import serialisation
from cellcraft.design.editor import DesignEditor
from cellcraft.design.history import State
from cellcraft.design.instances import NodeInfo
from cellcraft.design.storage import DesignFile, read_weights
from cellcraft.design.weights import WeightPool
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError

D = TypeVar("D", bound=DesignEditor)
PathLike = str | os.PathLike[str]


def open_design(
    cls: type[D],
    source: PathLike | bytes,
    weights: PathLike | None,
    inputs: Mapping[str, Sequence[int | str]] | None,
    outputs: Sequence[str] | None,
    key: bytes | None,
) -> D:
    if not isinstance(source, str | os.PathLike | bytes):
        raise InvalidTypeError(f"A design is opened from a path or bytes, not from {source!r:.80}.")
    if isinstance(source, bytes):
        is_design = source[:64].translate(None, b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:2] == b'{"'
        is_design = is_design and source[8:10] != b'{"'
    else:
        suffix = Path(source).suffix.lower()
        if suffix not in (".json", ".cellcraft"):
            raise FileError(
                f"{Path(source).name} is not a kind of file that opens as a design. Those are "
                ".design.json and .cellcraft files."
            )
        is_design = suffix == ".json"
    if is_design and key is not None:
        raise InvalidValueError("A design file is not encrypted, so it takes no key.")
    if not is_design:
        design = _from_model(cls, source, key)
        if weights is not None:
            design = cls._of(State(design.document, read_weights(Path(weights))))
    elif isinstance(source, bytes):
        pool = WeightPool() if weights is None else read_weights(Path(weights))
        design = cls._of(State(serialisation.from_text(source, "The design")[0], pool))
    else:
        design = cls.from_file(DesignFile(source), weights)
    if inputs or outputs:
        _cut(design, inputs or {}, [outputs] if isinstance(outputs, str) else outputs or ())
        design = cls._of(design._history.present)
    return design


def _from_model(cls: type[D], source: PathLike | bytes, key: bytes | None) -> D:
    from cellcraft.model import Model

    model = Model.load(source, key=key)
    if model.design_json is None:
        raise FileError(
            "This model was saved from a Cell, so it holds a graph to run but no design. Run it "
            "with Model.load, or save Model(Design.from_cell(net, x)) in its place."
        )
    return cls.from_json(model.design_json, model.get_feature_maps())


def _cut(
    design: DesignEditor, inputs: Mapping[str, Sequence[int | str]], outputs: Sequence[str]
) -> None:
    ends = [design.node(name).id for name in outputs]
    starts = {design.node(name).id: shape for name, shape in inputs.items()}
    old_outputs = [info.id for info in design.root.children if info.kind == "output"]
    for id in ends:
        info = _surface(design, id)
        if info.kind == "output":
            old_outputs.remove(info.id)
        else:
            design.connect(info.id, design.add("Output", loose=True))
    design.remove(*(old_outputs if outputs else ()))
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
