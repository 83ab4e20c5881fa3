"""The Parameters of a design's nodes, kept by instance id and so across renames and moves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Document
from cellcraft.design.operators.held import Elements
from cellcraft.design.probe import Slot, construct, parameters_of
from cellcraft.design.weights.meaning import Meaning
from cellcraft.design.weights.resizing import Runs, WeightChanges, input_runs, resize
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.graph import Array, TensorDesc, Weight


@dataclass(eq=False)
class _Held:
    slot: str
    parameter: Parameter
    recipe: str | None
    """The initializer that it started from. None until a node claims an adopted Parameter."""
    last_used: int
    born: int = 0
    """The revision of the edit that it was made for."""
    runs: Runs = ()


@dataclass
class _Shared:
    """What pools on the same Parameters have in common, since training one trains them all."""

    meaning: Meaning


_asked: WeakKeyDictionary[Weight, bool] = WeakKeyDictionary()
"""Whether a design last made a weight trainable, so that a change made on the Parameter stays."""
_blanks: WeakSet[Weight] = WeakSet()


def parameter_of(array: Array) -> Parameter:
    """A Parameter on this very array, which nobody may change afterwards."""
    desc = TensorDesc(array.shape, array.dtype)
    return Parameter.from_weight(Weight(desc, lambda: np.asarray(array, order="C")))


def is_blank(parameter: Parameter) -> bool:
    """Whether it has zeros in place of imported values that were not found."""
    return parameter.value in _blanks and not parameter.value.version


def _start(slot: Slot) -> Parameter:
    if isinstance(slot.init, Elements):
        return parameter_of(np.resize(slot.init.array, slot.desc.sizes))
    start = 0.0 if slot.init is None else slot.init
    parameter = Parameter.starting_as(start, slot.desc.sizes, slot.desc.dtype)
    if slot.init is None:
        _blanks.add(parameter.value)
    return parameter


class WeightPool:
    """For each instance, the Parameters that it has now and those that undo may bring back."""

    def __init__(self) -> None:
        self._held: dict[str, list[_Held]] = {}
        self._now = self._last_serial = 0
        self._claimed: set[Weight] = set()
        self._shared = _Shared(Meaning())
        self.changes = WeightChanges()
        """What the latest claim did to weights that had been used."""

    @classmethod
    def of(cls, arrays: Mapping[str, Array], meaning: Meaning) -> WeightPool:
        """A pool on these very arrays, each keyed as "id:slot"."""
        pool = cls()
        for key, array in arrays.items():
            instance_id, _, slot = key.partition(":")
            pool.adopt(instance_id, slot, parameter_of(array))
        pool.meaning = meaning
        return pool

    @property
    def meaning(self) -> Meaning:
        return self._shared.meaning

    @meaning.setter
    def meaning(self, meaning: Meaning) -> None:
        self._shared.meaning = meaning

    def adopt(
        self, instance_id: str, slot: str, parameter: Parameter, recipe: str | None = None
    ) -> None:
        self._held.setdefault(instance_id, []).append(_Held(slot, parameter, recipe, self._now))

    def adopt_named(
        self, nodes: Sequence[NodeInfo], ties: Mapping[str, str], arrays: Mapping[str, Array]
    ) -> None:
        """Take copies of arrays by printed name. A shared weight goes by any of its names."""
        named = {
            (info.id, slot): np.array(arrays[name])
            for info in nodes
            for slot in info.slots
            if (name := info.parameter_name(slot)) in arrays
        }
        for key, array in list(named.items()):
            for owner in _owners(ties, *key):
                named.setdefault(owner, array)
        for (instance_id, slot), array in named.items():
            self.adopt(instance_id, slot, parameter_of(array))

    def rekey(self, moved: Callable[[str], str], present: Iterable[str]) -> None:
        """Let instances that get new ids go on with their weights, under the old ids too."""
        for id in present:
            if moved(id) != id:
                self._held[moved(id)] = self._held.setdefault(id, [])

    def copy(self) -> WeightPool:
        """Another pool on the same Parameters, and on one Meaning until either gets new ones."""
        twin = WeightPool()
        twin._held = {id: [replace(held, born=0) for held in all] for id, all in self._held.items()}
        twin._now, twin._shared = self._now, self._shared
        return twin

    def latest(self, instance_id: str) -> dict[str, Parameter]:
        """What an instance had when its sizes were last known."""
        held = sorted(self._held.get(instance_id, ()), key=lambda held: held.last_used)
        return {entry.slot: entry.parameter for entry in held}

    def claim(
        self, document: Document, nodes: Sequence[NodeInfo], serial: int, born: int
    ) -> dict[str, dict[str, Parameter]]:
        """Each instance's Parameters by slot: those that still fit, and otherwise new ones.

        `serial` is the design's revision, and `born` that of the edit which made the document.
        """
        self._now = max(self._now + 1, serial)
        holders = [info for info in nodes if info.slots]
        joins = any(info.type == "Concat" for info in nodes)
        owned, outcomes = {}, {}
        for info in holders:
            runs = input_runs(info) if joins else ()
            owned[info.id], outcomes[info.address] = self._own(document, info, born, runs)
        were_used = not all(weight.is_unused for weight in self._claimed)
        self.changes = WeightChanges.of(outcomes) if were_used else WeightChanges()
        self._claimed = {p.value for slots in owned.values() for p in slots.values()}
        self._last_serial = serial
        if not document.ties:
            return owned
        return {
            id: {slot: _tied(document.ties, owned, id, slot) for slot in parameters}
            for id, parameters in owned.items()
        }

    def _choose(self, alike: list[_Held], desc: TensorDesc, born: int) -> _Held | None:
        """Undo goes back to the weights of that time. An edit does so only if the present ones,
        of another size, have learned nothing since."""
        fitting = [held for held in alike if held.parameter.value.desc == desc]
        if born <= self._last_serial:
            return next(reversed([held for held in fitting if held.born <= born] or fitting), None)
        if fitting and (fitting[-1] is alike[-1] or not alike[-1].parameter.value.version):
            return fitting[-1]
        return None

    def _own(
        self, document: Document, info: NodeInfo, born: int, runs: Runs
    ) -> tuple[dict[str, Parameter], set[str]]:
        resolved = info.resolved or {}
        kept = self._held.setdefault(info.id, [])
        recipes = {
            attribute.initializes: repr(resolved[name])
            for name, attribute in info.node_type.attributes.items()
            if attribute.initializes is not None
        }
        fresh, parameters, outcomes = None, {}, set()
        for name, slot in info.slots.items():
            recipe = repr(slot.init) if info.is_operator else recipes.get(name, "")
            alike = [held for held in kept if held.slot == name and held.recipe in (None, recipe)]
            alike.sort(key=lambda held: held.last_used)
            if held := self._choose(alike, slot.desc, born):
                outcomes.add("kept" if held.parameter.value in self._claimed else "restored")
            else:
                if info.is_operator:
                    fresh = {name: _start(slot)}
                fresh = fresh or parameters_of(construct(info.node_type, resolved))
                carried = None
                if alike and not info.is_operator:
                    last = alike[-1]
                    carried = resize(info, name, last.parameter, fresh[name], last.runs, runs)
                held = _Held(name, fresh[name] if carried is None else carried, recipe, 0, born)
                outcomes.add("reset" if carried is None else "resized")
                kept.append(held)
                self._shared = _Shared(self.meaning)
            held.recipe, held.last_used, held.runs = recipe, self._now, runs
            trainable = slot.trainable and not is_frozen(document, info.id, name)
            if _asked.get(held.parameter.value) != trainable:
                held.parameter.requires_grad = _asked[held.parameter.value] = trainable
            parameters[name] = held.parameter
        return parameters, outcomes

    def forget(self, before: int, present: Mapping[str, object]) -> None:
        """Drop what no revision from `before` on has used, but a present node's latest weights."""
        for id, kept in list(self._held.items()):
            newest = max((held.last_used for held in kept), default=0) if id in present else before
            kept[:] = [held for held in kept if held.last_used >= min(before, newest)]


def is_frozen(document: Document, instance_id: str, slot: str) -> bool:
    frozen = document.frozen
    return bool(frozen) and (instance_id in frozen or f"{instance_id}:{slot}" in frozen)


def tie_target(ties: Mapping[str, str], instance_id: str, slot: str) -> tuple[str, str] | None:
    """The instance and the slot whose Parameter this slot uses in place of its own."""
    if target := ties.get(f"{instance_id}:{slot}"):
        owner, _, owner_slot = target.partition(":")
        return owner, owner_slot
    return (ties[instance_id], slot) if instance_id in ties else None


def _owners(ties: Mapping[str, str], id: str, slot: str) -> Iterator[tuple[str, str]]:
    """The slot that this one is tied to, then the one that that is tied to, and so on."""
    seen = set()
    while (target := tie_target(ties, id, slot)) and target not in seen:
        seen.add(target)
        yield target
        id, slot = target


def _tied(
    ties: Mapping[str, str], owned: Mapping[str, Mapping[str, Parameter]], id: str, slot: str
) -> Parameter:
    parameter = owned[id][slot]
    for owner, owner_slot in _owners(ties, id, slot):
        other = owned.get(owner, {}).get(owner_slot)
        if other is None or other.value.desc != parameter.value.desc:
            break
        parameter = other
    return parameter
