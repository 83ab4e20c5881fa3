"""From calls that know their scopes to a program: a tree of modules, and an order of the calls."""

import heapq
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from cellcraft.catalogue import NODE_TYPES
from cellcraft.convert.identifiers import Namespace
from cellcraft.convert.raising.placing import MAX_DEPTH, Path, Placing, signature
from cellcraft.convert.raising.selection import Step
from cellcraft.design.document.names import MAX_NAME, default_name
from cellcraft.design.tracing.programs.program import Module, Program, Scope
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.graph import Value

CONTAINERS = ("Sequential", "SequentialCell", "ModuleList", "CellList")


def arrange(
    program: Program, steps: Sequence[Step], placing: Placing, names: Mapping[Value, str]
) -> dict[str, str]:
    """Fill in a program's modules and calls. Returns each layer's address, by its node's id."""
    tree = _Tree(program.root.module, placing.classes)
    ordered = list(_in_order(steps, 0, placing.sources))
    addresses = tree.add_members(ordered, names)
    program.constant_names |= _side_names(steps, placing, names)
    open_scopes = [program.root]
    path: Path = ()
    for step in ordered:
        while path != (step.scope or ())[: len(path)]:
            path, _ = path[:-1], open_scopes.pop()
        while path != (step.scope or ()):
            path = (step.scope or ())[: len(path) + 1]
            open_scopes.append(Scope(tree.modules[path], open_scopes[-1]))
        step.call.scope = open_scopes[-1]
        program.calls.append(step.call)
    return addresses


def _side_names(
    steps: Sequence[Step], placing: Placing, names: Mapping[Value, str]
) -> dict[Value, str]:
    """What to call constants, and the masks and ids that go from block to block."""
    found = {value: word for value, name in names.items() if (word := _word(name))}
    for step in steps:
        is_attention = step.type == "ScaledDotProductAttention"
        masks = [step.call.arguments["attn_mask"]] if is_attention else []
        masks += [t for t in step.call.results if step in placing.sideline and t.dtype == "bool"]
        for mask in (mask for mask in masks if mask is not None):
            found.setdefault(mask.value, "mask")
    return found


def _in_order(
    steps: Sequence[Step], depth: int, sources: Callable[[Step], list[Step]]
) -> Iterator[Step]:
    """The steps in a running order in which each scope's are together, wherever that can be."""
    ranks = {step: rank for rank, step in enumerate(steps)}
    keys = {step: (step.scope or ())[depth : depth + 1] or ranks[step] for step in steps}
    groups: dict[Path | int, list[Step]] = {}
    users: dict[Step, list[Step]] = {step: [] for step in steps}
    waiting = dict.fromkeys(keys.values(), 0)
    for step in steps:
        groups.setdefault(keys[step], []).append(step)
        for source in (s for s in sources(step) if s in ranks and keys[s] != keys[step]):
            users[source].append(step)
            waiting[keys[step]] += 1
    ready = [ranks[group[0]] for key, group in groups.items() if not waiting[key]]
    left, earliest = set(steps), iter(steps)
    while left:
        # Where scopes feed each other, the earliest does as much as it can, and is entered again.
        first = steps[heapq.heappop(ready)] if ready else next(s for s in earliest if s in left)
        part = []
        for step in groups[keys[first]]:
            if step in left and left.isdisjoint(sources(step)):
                part.append(step)
                left.remove(step)
        yield from _in_order(part, depth + 1, sources) if part[1:] else part
        for user in (user for step in part for user in users[step]):
            waiting[keys[user]] -= 1
            if not waiting[keys[user]]:
                heapq.heappush(ready, ranks[groups[keys[user]][0]])


class _Tree:
    def __init__(self, root: Module, classes: Mapping[Path, str]) -> None:
        self.modules: dict[Path, Module] = {(): root}
        self._classes = classes
        self._addresses: dict[Path, Path] = {(): ()}
        self._spaces: dict[Path, Namespace] = {}
        self._keys: dict[tuple[Path, str], str] = {}

    def add_members(self, steps: Sequence[Step], names: Mapping[Value, str]) -> dict[str, str]:
        """Add the layers in the order of their calls, and the Parameters that functions read."""
        for step in steps:  # The names that the file has come first, so that none is taken.
            scope = step.scope or ()
            for at, name in enumerate((*scope, *[step.name] * step.is_settled)):
                self._reserve(scope[:at], name)
        layers: dict[tuple[object, ...], tuple[Cell, str]] = {}
        addresses: dict[str, str] = {}
        for step in steps:
            scope, layer = step.scope or (), step.call.target
            module = self._module(scope)
            if isinstance(layer, Cell):
                identity = scope, step.name or step, signature(step)
                if identity not in layers:
                    wanted = step.name or default_name(type(layer).__name__)
                    key = (
                        self._reserve(scope, wanted)
                        if step.is_settled
                        else self._claim(scope, wanted)
                    )
                    module.members[key] = layer
                    layers[identity] = layer, ".".join((*self._addresses[scope], key))
                step.call.target, address = layers[identity]
                addresses |= dict.fromkeys((info.id for info in step.origins), address)
        held = {p.value for layer, _ in layers.values() for _, p in members.named_parameters(layer)}
        for step in steps:
            for tensor in step.call.reads:
                if isinstance(tensor, Parameter) and tensor.value not in held:
                    held.add(tensor.value)
                    self._add_parameter(tensor, names[tensor.value], step.scope or ())
        for module in self.modules.values():
            _choose_kind(module, is_root=module is self.modules[()])
        return addresses

    def _add_parameter(self, parameter: Parameter, name: str, scope: Path) -> None:
        """Put it where its key says, or else with the first call that reads it."""
        *path, word = name.split(".")
        if "/" not in name and all(path) and len(path) < MAX_DEPTH:
            while tuple(path) not in self.modules and path[:-1]:
                word = f"{path.pop()}_{word}"
            scope = tuple(path) if path and tuple(path) in self.modules else scope
        self.modules[scope].members[self._claim(scope, _word(word) or "weight")] = parameter

    def _module(self, path: Path) -> Module:
        if path not in self.modules:
            outer, key = self._module(path[:-1]), self._reserve(path[:-1], path[-1])
            outer.members[key] = self.modules[path] = Module(self._class_name(path))
            self._addresses[path] = (*self._addresses[path[:-1]], key)
        return self.modules[path]

    def _class_name(self, path: Path) -> str:
        """The file's, or else the module's name without its number: Fire for `fire2`."""
        if (name := self._classes.get(path, CONTAINERS[0])) in CONTAINERS:
            stem = next((each for each in reversed(path) if not each.isdecimal()), "block")
            stem = stem.removesuffix("s") if path[-1].isdecimal() else stem
            words = re.findall(r"[^\W\d_]{2,}", re.sub(r"\d[a-z]?(?![a-z])", " ", stem))
            name = "".join(word[0].upper() + word[1:] for word in words)
        name = Namespace().claim(name[: MAX_NAME // 2] or "Block")
        return f"{name}Block" if name in NODE_TYPES or name in ("Input", "Output") else name

    def _reserve(self, scope: Path, name: str) -> str:
        """The one member's name in a scope that stands for this name of the file's."""
        if (scope, name) not in self._keys:
            self._keys[scope, name] = self._claim(scope, name)
        return self._keys[scope, name]

    def _claim(self, scope: Path, wanted: str) -> str:
        space = self._spaces.setdefault(scope, Namespace())
        if wanted.isdecimal() and len(wanted) < 9 and wanted not in space.taken:
            space.taken.add(wanted)
            return wanted
        return space.claim(wanted[: MAX_NAME // 2])


def _choose_kind(module: Module, is_root: bool) -> None:
    """Numbered members are taken for a SequentialCell, until their wiring says otherwise."""
    if all(key.isdecimal() for key in module.members):
        module.members = dict(sorted(module.members.items(), key=lambda item: int(item[0])))
    has_numbers = any(key.isdecimal() for key in module.members)
    if has_numbers and not is_root and len(module.children) == len(module.members):
        module.kind = "sequential"


def _word(name: str) -> str:
    """The last word of a tensor's name, if a person gave it."""
    word = re.split(r"[/.]", name)[-1]
    return word if word.isidentifier() and not re.search(r"(?i)const|^val_|_\d+$", word) else ""
