"""What PyTorch's default exporter notes in a file: each node's modules, and what learns."""

import re

import onnx

SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"
FOLDED_FROM = "pkg.onnxscript.optimizer.folded_from"
NAMES, CLASSES = "pkg.torch.onnx.name_scopes", "pkg.torch.onnx.class_hierarchy"
CALL = "pkg.torch.onnx.fx_node"
NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"
"""Stands in the place of the modules for a node that the exporter added itself."""
MAX_DEPTH = 24


def _note(holder: onnx.NodeProto | onnx.GraphProto | onnx.ValueInfoProto, key: str) -> str:
    return next((entry.value for entry in holder.metadata_props if entry.key == key), "")


def _listed(text: str) -> list[str]:
    """The items of a Python list of strings."""
    return re.findall(r"'([^']*)'", text)


def classes_around(node: onnx.NodeProto) -> dict[str, str]:
    """The class of each module around a node by its scope, outermost first.

    The network's own scope is empty, and a layer's may be `encoder/layer.0/attention`.
    """
    paths, classes = _listed(_note(node, NAMES)), _listed(_note(node, CLASSES))
    found, scope, outer = {}, "", ""
    for path, name in zip(paths[:-1][:MAX_DEPTH], classes, strict=False):  # The last is the call.
        if path == NO_MODULE:
            break
        is_inside = bool(outer) and path.startswith(f"{outer}.")
        scope, outer = f"{scope}/{path[len(outer) + 1 :]}" if is_inside else path, path
        found[scope] = name.rpartition(".")[2]
    return found


class State:
    """The module's parameters and buffers, and the file's tensors that were made of them."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        lines = re.findall(r"(?m)^(\w+): (\w+) target='([^']*)'", _note(graph, SIGNATURE))
        self._keys = {placeholder: key for placeholder, _, key in lines}
        self._learns = {key: kind == "PARAMETER" for _, kind, key in lines}
        self._sources = {key: [key] for key in self._learns}
        for each in (*graph.value_info, *graph.input) if lines else ():
            if folded := _listed(_note(each, FOLDED_FROM)):
                self._sources[each.name] = [key for key in folded if key in self._learns]

    def keys_of(self, tensor: str) -> list[str]:
        """The `state_dict` keys that a stored tensor was computed from."""
        return self._sources.get(tensor, [])

    def keys_read_by(self, node: onnx.NodeProto) -> list[str]:
        """The keys that the call which a node stands for was given."""
        names = re.findall(r"%(\w+)", _note(node, CALL)) if self._keys else []
        return [self._keys[name] for name in names if name in self._keys]

    def learns(self, tensor: str) -> bool | None:
        """Whether a parameter went into a stored tensor. None if the file does not say."""
        if tensor not in self._sources:
            return None
        return any(self._learns[key] for key in self._sources[tensor])

    def copied(self, tensor: str, copy: str) -> None:
        """Let a copy be made of what its original is made of, unless its name is a key."""
        if tensor in self._sources:
            self._sources.setdefault(copy, self._sources[tensor])
