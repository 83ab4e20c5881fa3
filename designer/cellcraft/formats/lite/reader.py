"""A `.ms` file as a design of ONNX operators, whose inputs and outputs have the file's layouts."""

import json
import struct

from cellcraft.design.importing import GraphImport, ModelSource
from cellcraft.design.weights.meaning import Meaning
from cellcraft.formats.lite.context import Lite
from cellcraft.formats.lite.primitives import TRANSLATIONS
from cellcraft.formats.lite.tables import MARK, PRIMITIVES, SIZES, Record
from cellcraft.formats.onnx.translation import plain_content
from cellcraft_kernel.errors import CellcraftError, FileError, UnsupportedError

NAMES = {code: name for name, code in PRIMITIVES.items()}
_DAMAGE = (struct.error, TypeError, ValueError, LookupError, ArithmeticError, AttributeError)


def read(source: ModelSource) -> GraphImport:
    content = plain_content(source)
    if content[4:8] != MARK:
        raise FileError(f"{source.name} is not a MindSpore Lite model: it lacks the mark MSL2.")
    try:
        return _translate(source, Record(content, 0, "Model"))
    except CellcraftError:
        raise
    except _DAMAGE as error:
        raise FileError(f"{source.name} is damaged or cut short: {error}.") from error


def _translate(source: ModelSource, model: Record) -> GraphImport:
    g, notes = Lite(source, model.tensors), json.loads(model.notes or "{}")
    if len(model.graphs) > 1:
        raise UnsupportedError(f"{source.name} has control flow, which is not read from Lite.")
    if not model.outputs:
        raise ValueError("it has no outputs")
    shapes = notes.pop(SIZES, {})
    g.meaning = Meaning.from_metadata(notes, source.name)
    for index in model.inputs:
        name = g.plain[index] = g.title(index)
        g.input(name, shapes.get(name, g.tensors[index].shape or None), g.dtype(index))
    for node in model.nodes:
        _add_node(g, node)
    for index in model.outputs:
        g.output(g.title(index), g.as_is(index))
    return g


def _add_node(g: Lite, node: Record) -> None:
    g.begin(node.name.removeprefix("Default/"))
    code, reason = node.primitive.code, ""
    try:
        if code in NAMES and len(node.outputs) == 1:
            options = node.primitive.options.read_as(NAMES[code])
            y, is_turned = TRANSLATIONS[NAMES[code]](g, options, *node.inputs)
            (g.turned if is_turned else g.plain)[node.outputs[0]] = y
            return
    except UnsupportedError as error:
        reason = f"cannot be read: {error}."
    operands = list(map(g.as_is, node.inputs))
    names = g.emit_several(len(node.outputs), f"lite.Operator{code}", *operands, reason=reason)
    g.plain.update(zip(node.outputs, names, strict=True))
