"""From a file to a model that stands alone: its external data loaded, its functions inlined."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message
from onnx import ModelProto, TensorProto

from cellcraft.formats.onnx.messages import NEWEST, all_graphs, domain_of, opsets_of
from cellcraft.formats.onnx.opsets import OLDEST
from cellcraft_kernel.errors import FileError, LimitError, UnsupportedError
from cellcraft_kernel.graph import MAX_NODES
from cellcraft_kernel.graph.desc import MAX_TENSOR_BYTES


def load(content: bytes, name: str, path: Path | None) -> tuple[ModelProto, bool]:
    """The model, and whether it had external data."""
    try:
        model = ModelProto.FromString(content)
    except DecodeError as error:
        raise FileError(f"{name} is damaged, cut short, or not an ONNX model.") from error
    domains = {domain_of(node.domain) for node in model.graph.node}
    has_opset = "" in opsets_of(model) or (model.opset_import and "" not in domains)
    if not model.graph.output or not has_opset:
        raise FileError(f"{name} is cut short or not an ONNX model: it lacks outputs or an opset.")
    if opsets_of(model).get("", OLDEST) < OLDEST:
        raise UnsupportedError(
            f"{name} is of opset {opsets_of(model)['']}, and Cellcraft opens those from {OLDEST} "
            "on. Convert it with onnx.version_converter."
        )
    external = [t for t in _tensors(model, name) if t.data_location == TensorProto.EXTERNAL]
    for tensor in external:
        _load_external(tensor, name, path)
    return prepared(model, name), bool(external)


def prepared(model: ModelProto, name: str) -> ModelProto:
    if opsets_of(model).get("", 0) > NEWEST:
        raise UnsupportedError(
            f"{name} is of opset {opsets_of(model)['']}, and the newest that is known here is "
            f"{NEWEST}. Upgrade onnx and Cellcraft."
        )
    if not model.functions:
        return model
    _check_inlined_size(model, name)
    from onnx import inliner

    try:
        return inliner.inline_local_functions(model, convert_version=True)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise FileError(f"The functions in {name} cannot be inlined: {error}") from error


def _check_inlined_size(model: ModelProto, name: str) -> None:
    bodies = {(f.domain, f.name, f.overload): f.node for f in model.functions}

    def size(nodes: object, depth: int) -> int:
        graphs = all_graphs(onnx.GraphProto(node=nodes))  # type: ignore[arg-type]
        keys = [(n.domain, n.op_type, n.overload) for graph in graphs for n in graph.node]
        return sum(size_of(key, depth + 1) if key in bodies else 1 for key in keys)

    @functools.cache
    def size_of(key: tuple[str, str, str], depth: int) -> int:
        if depth > 32:
            raise FileError(f"In {name}, the function {key[1]!r:.80} is nested without end.")
        return size(bodies[key], depth)

    if size(model.graph.node, 0) > MAX_NODES:
        raise LimitError(f"With its functions inlined, {name} has over {MAX_NODES:,} nodes.")


def _tensors(message: Message, name: str) -> Iterator[TensorProto]:
    """Every tensor. On the way it refuses a name that is not UTF-8, which arrives as bytes."""
    fields: list[tuple[Any, Any]]
    if isinstance(message, TensorProto):
        yield message
        fields = [(None, [message.name, *[e.value for e in message.external_data]])]
    else:
        fields = [
            (f, v) for f, v in message.ListFields() if f.type in (f.TYPE_STRING, f.TYPE_MESSAGE)
        ]
    for _, value in fields:
        for item in [value] if isinstance(value, str | bytes | Message) else value:
            if isinstance(item, bytes):
                raise FileError(f"{name} is damaged: {item!r:.60} is not text.")
            if isinstance(item, Message):
                yield from _tensors(item, name)


def _load_external(tensor: TensorProto, name: str, model_path: Path | None) -> None:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    subject = f"{name} keeps the tensor {tensor.name!r:.80} in {location!r:.200}"
    if model_path is None:
        raise FileError(f"{subject}. Open it from its path, so that this can be found.")
    try:
        path = (model_path.parent / location).resolve()
        # In Hugging Face's cache the model and its data are both links, into one other folder.
        folders = model_path.parent.resolve(), model_path.resolve().parent
        stays = not Path(location).is_absolute() and ".." not in Path(location).parts
        if not stays or not any(map(path.is_relative_to, folders)):
            raise FileError(f"{subject}, which is outside the model's folder.")
        if not path.is_file():
            raise FileError(f"{subject}, which is missing.")
        offset, size = int(entries.get("offset", 0)), path.stat().st_size
        length = int(entries.get("length", size - offset))
        if not 0 <= offset <= offset + length <= size:
            raise FileError(f"{subject}, which is cut short.")
        if length > MAX_TENSOR_BYTES:
            raise LimitError(f"{subject}, and it is past the limit of 2 GB for one tensor.")
        with path.open("rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
    except (FileError, LimitError):
        raise
    except (OSError, ValueError) as error:
        raise FileError(f"{subject}, which cannot be read: {error}") from error
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
