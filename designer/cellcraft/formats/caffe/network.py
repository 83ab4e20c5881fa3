"""From a NetParameter to a graph: the phase, the inputs, and a tensor for each write of a blob."""

import contextlib
import math
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from cellcraft.design.document.limits import check_count
from cellcraft.design.importing import GraphImport, ModelSource
from cellcraft.formats.caffe.layer import Layer, NotImplementedHere, Weights
from cellcraft.formats.caffe.layers import RULES
from cellcraft.formats.caffe.schema import NET
from cellcraft.formats.messages import Message, is_text
from cellcraft.formats.model_bytes import read_model_file
from cellcraft_kernel.errors import FileError, InvalidValueError
from cellcraft_kernel.graph import Array

SOURCES = ("Input", "Data", "ImageData", "MemoryData", "HDF5Data", "WindowData", "DummyData")
MAX_STAGES = 16
SINKS = ("Silence", "HDF5Output")
REASONS = {
    "Python": "is a Python layer, and opening a file never runs code.",
    "Filter": "gives a batch whose size depends on the data, which is not implemented.",
}
CLASSIFYING = (
    "SoftmaxWithLoss",
    "Accuracy",
    "HingeLoss",
    "MultinomialLogisticLoss",
    "InfogainLoss",
)


def read(source: ModelSource) -> GraphImport:
    if source.key is not None:
        raise InvalidValueError("A Caffe file is not encrypted, so it takes no key.")
    if source.phase not in ("TRAIN", "TEST"):
        raise InvalidValueError(f'phase is "TRAIN" or "TEST", not {source.phase!r:.80}.')
    content, name, weights = source.content, source.name, source.weights
    weights_name = weights.name if isinstance(weights, Path) else "the weights file"
    beside = _partner(source.path, ".prototxt")
    if weights is None and not is_text(content) and beside and beside != source.path:
        content, name, weights, weights_name = read_model_file(beside), beside.name, content, name
    net, layers = _parse(content, name)
    state = net.child("state")
    level, stages = state.get("level", 0), set(state.all("stage", str))
    layers = _included(layers, source.phase, level, stages, set(net.all("input", str)))
    if weights is None:
        trained, weights_name = None, name
    else:
        stored = _parse(read_model_file(weights), weights_name)[1]
        trained = {layer.name: blobs for layer in stored if (blobs := layer.blobs())}
    reading = _Reading(net, layers, name)
    for layer in layers:
        own = layer.blobs()
        reading.add(layer, own if trained is None else trained.get(layer.name, own), weights_name)
    if trained is not None and reading.untrained:
        missing = ", ".join(reading.untrained[:5]) + ", …" * len(reading.untrained[5:6])
        if not any(layer.name in trained for layer in layers):
            raise FileError(f"{weights_name} has weights for none of {name}'s layers ({missing}).")
        message = f"{weights_name} has no weights for {missing}, which start from their fillers."
        warnings.warn(message, stacklevel=4)
    elif reading.untrained and (unused := _partner(source.path, ".caffemodel")):
        message = (
            f"{name} starts from its fillers. For trained weights, open it with {unused.name}."
        )
        warnings.warn(message, stacklevel=4)
    return reading.finish()


def _partner(path: Path | None, suffix: str) -> Path | None:
    """The file of the same stem with this suffix, which may be in capitals."""
    spelled = [path.with_suffix(each) for each in (suffix, suffix.upper())] if path else []
    return next(filter(Path.is_file, spelled), None)


def _included(
    layers: list[Layer], phase: str, level: int, stages: set[str], inputs: set[str]
) -> list[Layer]:
    """The layers of a phase. If it is only whole at some stage, the first such stage is taken."""
    offered = dict.fromkeys(frozenset(layer.stages) for layer in layers if layer.stages)
    for tried in [stages] if stages else [stages, *list(offered)[:MAX_STAGES]]:
        included = [layer for layer in layers if layer.is_in(phase, level, set(tried))]
        written = inputs.union(*(layer.tops for layer in included))
        if all(written.issuperset(layer.bottoms) for layer in included):
            if tried != stages:
                warnings.warn(
                    f"{layers[0].file_name} is opened at the stage {', '.join(sorted(tried))}. "
                    'For another, add state { stage: "…" } to the file.',
                    stacklevel=5,
                )
            return included
    included = [layer for layer in layers if layer.is_in(phase, level, stages)]
    written = inputs.union(*(layer.tops for layer in included))
    missing = {blob for layer in included for blob in layer.bottoms} - written
    for layer in layers:
        if layer.stages and (blobs := missing.intersection(layer.tops)):
            raise layer.message.fault(
                f"writes {min(blobs)!r:.80} only at the stage {', '.join(sorted(layer.stages))}, "
                f'and the phase {phase} needs it. Name the stages with state {{ stage: "…" }}.'
            )
    return included


def _parse(content: bytes, name: str) -> tuple[Message, list[Layer]]:
    net = NET.parse(content, name, "a Caffe model")
    if ("layer" in net) == ("layers" in net):
        kind = (
            "a solver. Open the network that it names" if "base_lr" in net else "no Caffe network"
        )
        raise net.fault(
            "mixes layer and layers." if "layer" in net else f"has no layers: it is {kind}."
        )
    messages = net.children("layer") or net.children("layers")
    check_count(len(messages))
    return net, [Layer(message, is_v1="layers" in net) for message in messages]


class _Reading:
    """The last write of a blob has the blob's name, and earlier ones are `blob#1`, `blob#2`, …."""

    def __init__(self, net: Message, layers: list[Layer], file_name: str) -> None:
        self.graph = GraphImport(net.get("name", "") or Path(file_name).stem, file_name)
        self.untrained: list[str] = []
        declared = net.all("input", str)
        self._writes = Counter([*declared, *(top for layer in layers for top in layer.tops)])
        self._written: Counter[str] = Counter()
        self._tensors: dict[str, str] = {}
        self._unread: dict[str, None] = {}
        """The blobs that nothing has read since they were written, in order."""
        self._scopes: dict[str, str] = {}
        """For each blob, the name scope of the layer that made it."""
        self._losses: dict[str, float] = {}
        """The tensors whose weighted sum training lessens."""
        self._unsummed: set[str] = set()
        """Those of them that no loss layer made, and that may be of any shape."""
        self._labels = {b for each in layers if each.type in CLASSIFYING for b in each.bottoms[1:2]}
        self._weights = Weights(self.graph, set(self._writes), {})
        flat = net.all("input_dim", int)
        shapes = [shape.all("dim", int) for shape in net.children("input_shape")]
        shapes = shapes or [flat[start : start + 4] for start in range(0, len(flat), 4)]
        if shapes and (len(shapes) != len(declared) or len(flat) % 4):
            raise net.fault("needs one input_shape, or four input_dim, for each input.")
        for index, name in enumerate(declared):
            self._input(name, shapes[index] if shapes else None)

    def _write(self, blob: str) -> str:
        self._written[blob] += 1
        is_last = self._written[blob] == self._writes[blob]
        self._tensors[blob] = blob if is_last else f"{blob}#{self._written[blob]}"
        return self._tensors[blob]

    def _input(self, blob: str, shape: list[Any] | None, dtype: str = "float32") -> None:
        self.graph.input(blob, shape, dtype, self._write(blob))

    def _add_source(self, layer: Layer) -> None:
        """Add a data layer's tops as inputs.

        They are what it gives after its own transformation.
        """
        shapes = _declared_shapes(layer)
        for index, top in enumerate(layer.tops):
            if layer.type != "Input" and top in self._labels and index >= len(shapes):
                self._input(top, ["N"], "int32")
            elif layer.type in ("Input", "DummyData") and len(shapes) == 1:
                self._input(top, shapes[0])
            else:
                self._input(top, shapes[index] if index < len(shapes) else None)
        if transform := layer.message.child("transform_param").unread():
            self.graph.metadata["caffe.transform_param"] = {k: f"{v}" for k, v in transform.items()}

    def add(self, layer: Layer, blobs: list[Array], weights_name: str) -> None:
        for blob in layer.bottoms:
            if blob not in self._tensors:
                raise layer.message.fault(f"reads {blob!r:.80}, which no layer before it writes.")
            self._unread.pop(blob, None)
        if layer.type in SOURCES:
            self._add_source(layer)
        elif layer.type not in SINKS:
            self._add_operator(layer, blobs, weights_name)

    def _add_operator(self, layer: Layer, blobs: list[Array], weights_name: str) -> None:
        message, weights, rule = layer.message, self._weights, RULES.get(layer.type)
        # A layer that works in place stays with its blob, whatever it is called. MobileNet's
        # `relu2/a` would otherwise be a group that the wires of `conv2/` leave and come back from.
        scope = layer.name.rpartition("/")[0]
        if layer.tops and layer.tops[:1] == layer.bottoms[:1]:
            outer = self._scopes.get(layer.tops[0], "")
            scope = scope if f"{scope}/".startswith(f"{outer}/") or not outer else outer
        self._scopes |= dict.fromkeys(layer.tops, scope)
        layer.bottoms = inputs = [self._tensors[blob] for blob in layer.bottoms]
        is_loss = layer.type.endswith("Loss")
        tops = layer.tops or [layer.name] * is_loss
        self._writes.update(() if layer.tops else tops)
        if not layer.type or not tops:
            raise message.fault(f"has no {'top' if layer.type else 'type'}.")
        if all(message.all("propagate_down", bool)) or is_loss:
            message.skip("propagate_down")
        else:
            message.fields["stops gradients"] = [True]
        weights.begin(layer, blobs, weights_name)
        try:
            if rule is None:
                raise NotImplementedHere(
                    REASONS.get(layer.type, "is not one of Caffe's own layers.")
                )
            if len(inputs) not in rule.bottoms:
                raise NotImplementedHere(f"has {len(inputs)} bottom(s), which is not implemented.")
            fields = message.child(f"{rule.parameters}_param")
            fields.skip("engine")
            made = rule.translate(fields, layer, weights)
            weights.end()
        except NotImplementedHere as error:
            weights.count = 0
            held = [weights.next(f"blob_{n}", None, None, None) for n in range(len(blobs))]
            type_name, reason, inputs = f"caffe.{layer.type}", str(error), [*inputs, *held]
            attributes = _all_parameters(message)
        else:
            type_name, reason = f"ge.{made.type}", ""
            inputs = [*(made.inputs or (*inputs, *made.weights))]
            attributes = {**made.attributes, **message.unread()}
            self.untrained += [layer.name] if weights.count and not blobs else []
        outputs = [self._write(top) for top in tops]
        self._note_losses(layer, outputs, is_loss)
        if layer.type == "Split":
            for output in outputs[1:]:
                self.graph.alias(output, outputs[0])
            del outputs[1:]
        self.graph.node(type_name, layer.name, inputs, outputs, attributes, None, scope, reason)
        self._unread |= dict.fromkeys(tops)

    def _note_losses(self, layer: Layer, outputs: list[str], is_loss: bool) -> None:
        weights = layer.loss_weights
        if weights and (len(weights) != len(outputs) or not all(map(math.isfinite, weights))):
            raise layer.message.fault("needs one finite loss_weight for each top, or none.")
        for output, weight in zip(outputs, weights or [1.0] * is_loss, strict=False):
            if weight:
                self._losses[output] = weight
                self._unsummed |= set() if is_loss else {output}

    def _add_objective(self) -> str:
        """Caffe sums each blob that has a loss weight, and adds up the weighted sums."""
        terms = []
        for tensor in self._losses:
            if tensor in self._unsummed:
                name = self._weights.unique(f"{tensor}_sum")
                self.graph.node("ge.ReduceSumD", name, [tensor], [name], {"axes": ()})
            terms.append(name if tensor in self._unsummed else tensor)
        name, weights = self._weights.unique("total_loss"), tuple(self._losses.values())
        self.graph.node("ge.Eltwise", name, terms, [name], {"coeff": weights})
        return name

    def finish(self) -> GraphImport:
        """What nothing reads is returned. The loss comes first, since training takes that one."""
        if list(self._losses.values()) == [1] and not self._unsummed:
            (loss,) = self._losses
            self.graph.output(loss)
        elif self._losses:
            self.graph.output(self._add_objective())
        for blob in self._unread:
            self.graph.output(blob, self._tensors[blob])
        return self.graph


def _all_parameters(message: Message) -> dict[str, Any]:
    """The parameters of a layer that cannot run, for a custom operator: `step`, not `p.step`."""
    found = message.unread()
    for name in [name for name in message.fields if name.endswith("_param")]:
        found = {key: value for key, value in found.items() if key.partition(".")[0] != name}
        with contextlib.suppress(FileError):
            found |= Message(message.child(name).fields, message.where).unread()
    return found


def _declared_shapes(layer: Layer) -> list[list[Any]]:
    message = layer.message
    if layer.type in ("Input", "DummyData"):
        fields = message.child("input_param" if layer.type == "Input" else "dummy_data_param")
        legacy = [fields.all(name, int) for name in ("num", "channels", "height", "width")]
        shapes = [shape.all("dim", int) for shape in fields.children("shape")]
        return shapes or list(map(list, zip(*legacy, strict=False)))
    if layer.type == "MemoryData":
        fields = message.child("memory_data_param")
        return [["N", *(fields.get(name, 0) for name in ("channels", "height", "width"))]]
    fields = message.child("image_data_param")
    crop = Message(message.child("transform_param").fields, message.where).get("crop_size", 0)
    sizes = [crop or fields.get(name, 0) for name in ("new_height", "new_width")]
    if layer.type == "ImageData" and all(sizes):
        return [["N", 3 if fields.get("is_color", True) else 1, *sizes]]
    return []
