"""Where each call belongs in a tree of modules, by its weights' names and its node's scope."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from cellcraft.catalogue import NodeType
from cellcraft.convert.raising.selection import Step
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.importing import SCOPE_PATH
from cellcraft.design.tracing.programs.program import is_constant
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft_kernel.graph import Value

Path: TypeAlias = tuple[str, ...]

MAX_DEPTH = 32
KEY = re.compile(
    r"([^/:]+)\.(?:(\w+)_(?:weight|bias)|(?:weight|bias|running|moving)\w*|gamma|beta|w|embedding_table)"
)
"""The key of a layer's weight in a `state_dict`: the layer's path, and perhaps a part's name."""
WITH_CLASS = re.compile(r"(.+)-([A-Z]\w*)")
"""A scope as MindSpore writes it: `conv1-Conv2d`."""
NUMBERED = re.compile(r"node_.*|.*-op\d+.*|\d+[A-Z]?.*|.*:.*|")
"""The name of a node that an exporter only counted."""
REARRANGING = ("Reshape", "Transpose", "Squeeze", "ExpandDims", "Cast")
ENDING_A_BLOCK = ("activation", "normalization")
"""The families of layers that belong to the block before them."""
LONGEST_BRANCH = 64
"""Calls. A tensor that is read later than this is a skip past blocks, and no branch of one."""


def parse_scope(text: str) -> dict[Path, str]:
    """The path of each module in a scope, outermost first, with its class where the text has it."""
    found: dict[Path, str] = {(): ""}
    path: Path = ()
    outer = ""
    for piece in filter(None, text.split("/")):
        name, kind = match.groups() if (match := WITH_CLASS.fullmatch(piece)) else (piece, "")
        # PyTorch's older exporter writes the second member of `features` as `/features/features.1`.
        name = name.removeprefix(f"{outer}.") if text.startswith("/") else name
        path, outer = (*path, *filter(None, name.split(".")))[:MAX_DEPTH], piece
        found[path] = kind
    return found


def common_prefix(paths: Iterable[Path]) -> Path:
    columns = list(zip(*paths, strict=False))
    count = next((at for at, names in enumerate(columns) if len(set(names)) > 1), len(columns))
    return tuple(names[0] for names in columns[:count])


def signature(step: Step) -> tuple[object, ...] | None:
    """What is equal for calls that can be calls of one layer, or None for a call of no layer."""
    if not isinstance(layer := step.call.target, Cell):
        return None
    weights = (parameter.value for _, parameter in members.named_parameters(layer))
    return type(layer), repr(layer.attribute_values), *weights


def has_weights(step: Step) -> bool:
    return len(signature(step) or ()) > 2


class Placing:
    """Gives each step its scope, and each layer the name that the file has for it."""

    def __init__(
        self,
        steps: Sequence[Step],
        names: Mapping[Value, str],
        inputs: Iterable[Value],
        classes: Mapping[str, str],
    ) -> None:
        self.classes = {next(reversed(parse_scope(text))): name for text, name in classes.items()}
        self._steps, self._names = steps, names
        self._makers = {result.value: step for step in steps for result in step.call.results}
        self._users: dict[Step, list[Step]] = {step: [] for step in steps}
        self.sideline: set[Step] = set()
        """The arithmetic on masks and positions, in which no weight and no sample has a part."""
        signals = {value for value in inputs if value.dtype.kind == "f"}
        for step in steps:
            for maker in self.sources(step):
                self._users[maker].append(step)
            reads = [tensor for tensor in step.call.reads if not is_constant(tensor)]
            is_signal = any(t.value in signals or t.value.has_array for t in reads)
            if is_signal or not isinstance(step.call.target, NodeType):
                signals.update(result.value for result in step.call.results)
            else:
                self.sideline.add(step)
            if step.origins:
                scopes = [s for s in map(self._scope_of, step.origins) if s is not None]
                step.scope = common_prefix(scopes) if scopes else None
                step.name = _own_name(step.origins[0])
        self.has_keys = self._settle_by_keys()
        if self.has_keys:
            self._place_the_unscoped()
        self._hoist_the_sideline()
        self._collapse()
        if not self.has_keys:
            self._unwrap()

    def sources(self, step: Step) -> list[Step]:
        return [self._makers[t.value] for t in step.call.reads if t.value in self._makers]

    def _scope_of(self, info: NodeInfo) -> Path | None:
        """A node's scope, or None if nothing tells it."""
        holder = info.parent
        while holder:
            if holder.kind == "block":
                self.classes.setdefault(holder.path, holder.type)
            holder = holder.parent
        if not info.is_operator:
            text = info.parent.node.name if info.parent and info.parent.is_scope else ""
        elif SCOPE_PATH in info.node.metadata:
            text = str(info.node.metadata[SCOPE_PATH])
        elif "/" in info.node.name or info.path[:-1]:
            text = info.node.name.rpartition("/")[0]
        else:
            return None
        found = {(*info.path[:-1], *path): kind for path, kind in parse_scope(text).items()}
        self.classes |= {path: kind for path, kind in found.items() if kind}
        return next(reversed(found))

    def _keys_of(self, step: Step) -> list[Path]:
        """The paths that the names of a layer's weights give it. A drawn layer keeps its own."""
        layer, info = step.call.target, next(iter(step.origins), None)
        if not isinstance(layer, Cell) or info is None:
            return []
        if not info.is_operator:
            return [(*(step.scope or ()), info.path[-1])]
        names = (self._names.get(p.value, "") for _, p in members.named_parameters(layer))
        matches = filter(None, map(KEY.fullmatch, names))
        keys = (tuple(filter(None, (*m[1].split("."), m[2]))) for m in matches)
        return [key for key in keys if 0 < len(key) <= MAX_DEPTH]

    def _settle_by_keys(self) -> bool:
        """Put layers where their weights' names say. Returns whether the file has such names."""
        keys = {step: self._keys_of(step) for step in self._steps}
        owners: dict[Path, object] = {}
        outer = {key[:at] for each in keys.values() for key in each for at in range(len(key))}
        moves: dict[Path, Path] = {}
        for step in sorted(keys, key=lambda step: step.scope not in keys[step]):
            for key in sorted(keys[step], key=lambda key: key != step.scope):
                if key not in outer and owners.setdefault(key, signature(step)) == signature(step):
                    old, new = step.scope or (), key
                    while old[1:] and old[-1:] == new[-1:]:
                        moves.setdefault(old := old[:-1], new := new[:-1])
                    step.scope, step.name, step.is_settled = key[:-1], key[-1], True
                    break
        for step in self._steps:
            if step.scope and not step.is_settled:
                prefixes = [step.scope[: at + 1] for at in range(len(step.scope))]
                if old := next((each for each in reversed(prefixes) if each in moves), ()):
                    step.scope = moves[old] + step.scope[len(old) :]
                inside = (at for at in range(len(step.scope)) if step.scope[: at + 1] in owners)
                step.scope = step.scope[: next(inside, None)]
        return any(step.is_settled and step.origins[0].is_operator for step in self._steps)

    def _place_the_unscoped(self) -> None:
        """A node without a scope ends the module of the layer before it, or lies between two."""
        ranks = {step: rank for rank, step in enumerate(self._steps)}
        ahead: dict[Step, set[Path]] = {}
        for step in reversed(self._steps):
            later = (scope for user in self._users[step] for scope in ahead[user])
            ahead[step] = set(later) if step.scope is None else {step.scope}
        for step in self._steps:
            if step.scope is not None:
                continue
            before = common_prefix(each.scope or () for each in self._branches(step, ranks))
            family = step.node_type.family if step.node_type else ""
            if step in self.sideline:
                step.scope = common_prefix(ahead[step])
            elif step.type == "Add" or family in ENDING_A_BLOCK:
                step.scope = before
            else:
                between = (common_prefix((before, scope)) for scope in ahead[step])
                scope = max(between, key=len, default=())
                is_list = scope != before and before[len(scope)].isdecimal()
                step.scope = scope[:-1] if is_list else scope

    def _branches(self, step: Step, ranks: Mapping[Step, int]) -> list[Step]:
        """The steps on the branches that meet in a step, or else the one that it follows."""
        ends = {each for each in self.sources(step) if each not in self.sideline}
        found: list[Step] = []
        while ends and len(found) < LONGEST_BRANCH and (len(ends) > 1 or not found):
            found.append(last := max(ends, key=ranks.__getitem__))
            ends = (ends | {s for s in self.sources(last) if s not in self.sideline}) - {last}
        return found if len(found) < LONGEST_BRANCH else found[:1]

    def _hoist_the_sideline(self) -> None:
        """A mask that several modules read is made by the module around them, and not the first."""
        hoisted = []
        for step in filter(self.sideline.__contains__, reversed(self._steps)):
            scope = common_prefix(each.scope or () for each in (step, *self._users[step]))
            hoisted += [step] * (scope != step.scope)
            step.scope = scope
        for step in reversed(hoisted):  # It goes on up, to the arithmetic that it continues.
            step.scope = common_prefix(each.scope or () for each in (step, *self.sources(step)))

    def _collapse(self) -> None:
        """A scope with one layer becomes that layer, and one with a single function goes."""
        inside: dict[Path, list[Step]] = {}
        for step in self._steps:
            for at in range(len(scope := step.scope or ())):
                inside.setdefault(scope[: at + 1], []).append(step)
        settled = ((*(step.scope or ()), step.name) for step in self._steps if step.is_settled)
        numbered = Counter(path[:-1] for path in {*inside, *settled} if path[-1].isdecimal())
        named: set[Step] = set()
        for path in sorted(inside, key=len, reverse=True):
            steps = inside[path]
            if any(step.scope != path or step.is_settled or step in named for step in steps):
                continue
            layers = [step for step in steps if signature(step)]
            others = [step for step in steps if not signature(step) and step not in self.sideline]
            may_go = REARRANGING if any(map(has_weights, layers)) else ("Transpose",)
            is_layer = len(set(map(signature, layers))) == 1 and all(
                s.type in may_go for s in others
            )
            is_listed = path[-1].isdecimal() and numbered[path[:-1]] > 1
            if is_layer or (len(steps) == 1 and not is_listed):
                for step in steps:
                    step.scope, step.name = path[:-1], path[-1]
                named.update(layers if self.has_keys else ())

    def _unwrap(self) -> None:
        """Drop the scopes that are around everything, but for one that numbers its members."""
        steps = [step for step in self._steps if step.origins and step not in self.sideline]
        shared = common_prefix(step.scope or () for step in steps)
        while shared and any((*(s.scope or ()), s.name)[len(shared)].isdecimal() for s in steps):
            shared = shared[:-1]
        self.classes = {path[len(shared) :]: kind for path, kind in self.classes.items()}
        for step in self._steps:
            step.scope = (step.scope or ())[len(shared) :]


def _own_name(info: NodeInfo) -> str:
    """The last part of a node's name, unless that is only its type and a number."""
    name = info.node.name.rpartition("/")[2]
    is_counted = NUMBERED.fullmatch(name) and (name == info.node.name or "-op" in name)
    is_its_type = info.is_operator and name.rstrip("_0123456789") == info.type.rpartition(".")[2]
    return "" if is_counted or is_its_type or info.node.name.startswith("/") else name
