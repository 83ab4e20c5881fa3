"""A whole module: imports, a class for each block, and `load`."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from cellcraft.codegen.body import Body
from cellcraft.codegen.classes import ClassWriter
from cellcraft.codegen.flow import packing
from cellcraft.codegen.members import Members
from cellcraft.codegen.script import Script
from cellcraft.codegen.syntax import Expr, Page, call, literal, text_of
from cellcraft.codegen.target import Target
from cellcraft.common import initializer
from cellcraft.convert.identifiers import GLOBALS, Namespace
from cellcraft.design.analysis.cells import only_member_of
from cellcraft.design.analysis.listing import Listing
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.editor import DesignEditor
from cellcraft.ops.parameter import Parameter

_IMPORTS = (
    *("import itertools", "import json", "import math", "import sys", "import numpy as np"),
    *("from collections import OrderedDict", "from functools import cache"),
    "from pathlib import Path",
)


class SourceFile:
    def __init__(self, design: DesignEditor, target: Target, training: bool, stem: str) -> None:
        design.require_runnable()
        self._target, self._root = target, design.root
        self._members = Members(self._root, target, self._construct_block)
        self._writers: dict[str, ClassWriter] = {}
        self._held, self._meaning = design.held_weights(), design.meaning
        self._included = list(self._members_under(self._root))
        self.weights_name = f"{stem}.{target.weights_suffix}"
        self._script = Script.of(design, target, training, stem)

        page = Page()
        constructor = self._write_network(page)
        file_name = text_of(literal(self.weights_name))
        if any(info.slots for info in self._included):
            page.write_text(target.loader(constructor, file_name))
        else:  # MindSpore refuses to read a checkpoint that is empty.
            page.write_text(f"def load(path=None):\n    return {constructor}(){target.to_eval}")
        if self._script.code:
            page.write_text(f"\n\n{self._script.code}")
        code = "\n".join(page.lines)
        head = self._head(code)
        offset = head.count("\n")
        lines = {id: sorted({row + offset for row in rows}) for id, rows in page.marks.items()}
        self.listing = Listing(f"{head}{code}\n", lines)

    def side_files(self) -> dict[str, bytes]:
        """What the code reads from beside it, by name."""
        return {self.weights_name: self.weights(), **self._script.files}

    def _members_under(self, holder: NodeInfo) -> Iterator[NodeInfo]:
        for info in self._members.of(holder) if holder.kind == "block" else holder.children:
            yield info
            yield from self._members_under(info)

    def _construct_block(self, info: NodeInfo) -> Expr:
        return self._writers[info.id].construct(info)

    def _write_network(self, page: Page) -> str:
        """Write the classes, each before its first use, and return what makes the network."""
        target, whole = self._target, only_member_of(self._root)
        groups = _classes([i for i in self._included if i.kind == "block"], self._members)
        taken = {*GLOBALS, *target.definitions, *initializer.__all__, *self._script.names}
        space = Namespace({*taken, "net", "data", "network"})
        top = "build" if whole else space.claim(self._root.type)
        names = [space.claim(instances[0].type) for instances in groups]
        for name, instances in zip([*names, top], [*groups, [self._root]], strict=True):
            is_root = instances[0] is self._root
            ending = list(self._ending()) if is_root else []
            attributes = {self._members.name(m) for i in instances for m in self._members.of(i)}
            ids = [instance.id for instance in instances]
            writer = ClassWriter(name, instances, attributes | target.reserved, space.taken)
            if is_root and whole:
                page.write("def build():")
                made = writer.fill({"": self._members.construct(whole)}) or ""
                page.write(("net = " if ending else "return ", made), 1)
                for line in [*ending, "return net"] if ending else ():
                    page.write(line, 1)
            elif self._members.is_sequence(instances[0]):
                writer.merge(self._members.assignments(instances), {})
                writer.write(page, target.containers["sequential"], None, ending)
            else:
                optional = self._members.optional(instances)
                bodies = {i.id: Body(i, self._members, space.taken, optional) for i in instances}
                writer.merge(
                    self._members.assignments(instances),
                    {id: body.statements() for id, body in bodies.items()},
                )
                method = call(f"def {target.method}", "self", *bodies[ids[0]].parameters)
                writer.write(page, target.base_class, method, ending)
            self._writers |= dict.fromkeys(ids, writer)
            page.write_text("\n")
        return top

    def _parameters(self) -> Iterator[tuple[NodeInfo, str, Parameter]]:
        for info in self._included:
            for slot in info.slots:
                yield info, slot, self._held[f"{info.id}:{slot}"][1]

    def _ending(self) -> Iterator[str]:
        """Starting values, shared weights and frozen ones, which belong to no one class."""
        target, reach = self._target, self._members.reach
        yield from target.finish(self._root, self._included, reach)
        first: dict[int, str] = {}
        for info, slot, parameter in self._parameters():
            place = ".".join(filter(None, (reach(info), target.slot_name(info, slot))))
            wholly = info.frozen and info.is_cell
            if first.setdefault(id(parameter), place) != place:
                yield f"{place} = {first[id(parameter)]}"
            elif info.slots[slot].trainable and not (parameter.requires_grad or wholly):
                yield f"{place}.requires_grad = False"
        for info in self._included:
            if info.frozen and info.is_cell and not (info.parent and info.parent.frozen):
                yield from target.freeze(reach(info))
            if info.frozen and any(slot.endswith("moving_mean") for slot in info.slots):
                yield from target.hold_statistics(reach(info), info)

    def _weight_name(self, info: NodeInfo, slot: str) -> str:
        parts = (*self._members.path(info), self._target.slot_name(info, slot))
        return ".".join(filter(None, parts))

    def name_map(self) -> dict[str, str]:
        slots = [(info, slot) for info, slot, _ in self._parameters()]
        return {self._weight_name(info, slot): info.parameter_name(slot) for info, slot in slots}

    def weights(self) -> bytes:
        """The weights under the names, and in the shapes, that the code gives them."""
        arrays, shared = {}, {}
        first: dict[int, str] = {}
        for info, slot, parameter in self._parameters():
            name = self._weight_name(info, slot)
            if first.setdefault(id(parameter), name) == name:
                arrays[name] = self._target.convert(info, slot, parameter.value.array)
            else:
                shared[name] = first[id(parameter)]
        return self._target.write_weights(arrays, shared, self._meaning.to_metadata())

    def _head(self, code: str) -> str:
        """The imports and the definitions that the code uses."""
        used = _names_in(code.removesuffix(self._script.code)) | self._script.used
        definitions: list[str] = []
        for name, text in reversed(list(self._target.definitions.items())):
            if name in used:
                definitions.insert(0, f"{text.strip()}\n\n\n")
                used |= _names_in(text)
        known = (*_IMPORTS, *self._target.imports)
        lines = {line for line in known if line.split()[-1] in used} | self._script.imports
        return f"{_import_sections(lines)}\n\n{''.join(definitions)}"


def _import_sections(lines: set[str]) -> str:
    """Python's own modules and then the others, in the order that isort gives."""
    names: dict[str, list[str]] = {}
    for line in lines:
        start, _, name = line.rpartition(" ") if line.startswith("from") else (line, "", "")
        names.setdefault(start, []).append(name)
    sections = ["", ""]
    for start in sorted(names, key=lambda start: (start.startswith("from"), start.lower())):
        ordered = sorted(names[start], key=lambda n: (not n.isupper(), n[:1].islower(), n.lower()))
        is_foreign = start.split()[1].partition(".")[0] not in sys.stdlib_module_names
        sections[is_foreign] += f"{start} {', '.join(ordered)}".rstrip() + "\n"
    return "\n".join(filter(None, sections))


def _names_in(code: str) -> set[str]:
    without_text = re.sub(r'""".*?"""|"(?:\\.|[^"\\\n])*"', "", code, flags=re.DOTALL)
    return set(re.findall(r"(?<![\w.])[A-Za-z_]\w*\b(?!=)", without_text))


def _classes(instances: list[NodeInfo], members: Members) -> list[list[NodeInfo]]:
    """Instances grouped by class, with a class before any that holds it."""

    def holder(info: NodeInfo) -> NodeInfo | None:
        parent = info.parent
        return holder(parent) if parent and parent.kind != "block" else parent

    def ordered(keys: dict[str, Any]) -> list[list[NodeInfo]]:
        groups: dict[Any, list[NodeInfo]] = {}
        sorter: TopologicalSorter[Any] = TopologicalSorter()
        for info in instances:
            groups.setdefault(keys[info.id], []).append(info)
            sorter.add(keys[info.id])
            if outer := holder(info):
                sorter.add(keys[outer.id], keys[info.id])
        return [groups[key] for key in sorter.static_order()]

    def sequence(info: NodeInfo) -> list[str] | None:
        """A sequence is one statement, so two with other members have no line to share."""
        return [each.type for each in members.of(info)] if members.is_sequence(info) else None

    signatures = {
        info.id: (info.type, info.ports, packing(info), sequence(info)) for info in instances
    }
    try:
        return ordered({id: repr(signature) for id, signature in signatures.items()})
    except CycleError:  # A class that holds itself becomes one class for each level.
        return ordered({id: repr((each, id.count("/"))) for id, each in signatures.items()})
