"""The Parameters of a design's nodes, kept by instance id and so across renames and moves."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Document
from cellcraft.design.operators.held import Elements
from cellcraft.design.probe import Slot, construct, parameters_of
from cellcraft.design.weights.meaning import Meaning, SharedMeaning
from cellcraft.design.weights.resizing import Runs, WeightChanges, input_runs, resize
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.graph import Array, TensorDesc, Weight

MOST_SPARES = 2
"""Beside a slot's last trained Parameter, those that a run of edits without training returns to."""


class _Held(NamedTuple):
    parameter: Parameter
    recipe: str | None
    """The initializer that it started from. None until a node claims an adopted Parameter."""
    runs: Runs = ()
    first: Callable[[], Array] | None = None
    """The values that it was made with, if a pool made it."""

    def suits(self, desc: TensorDesc, recipe: str) -> bool:
        return self.parameter.value.desc == desc and self.recipe in (None, recipe)


_Slots: TypeAlias = Mapping[str, tuple[_Held, ...]]
"""For each slot its spares, and last its present Parameter. Pools share these, unchanged."""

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
    """The Parameters of one state of a design. An edit works on a copy, so undo finds them all.

    Nodes get theirs when the pool is claimed, which waits until somebody asks for weights.
    """

    def __init__(self) -> None:
        self._held: dict[object, _Slots] = {}
        self._keys: dict[str, object] = {}
        """An instance's key in `_held`, where that is not its id: it stays when the id changes."""
        self._hints: Mapping[object, _Slots] = {}
        self.shared = SharedMeaning()
        self.in_use: Set[Weight] = frozenset()
        """The weights that the nodes computed with at the latest claim."""
        self.changes = WeightChanges()
        """What the latest claim did to weights that had been used."""
        self.is_edited = False
        """Whether it got or lost a Parameter since it was copied."""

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
        return self.shared.meaning

    @meaning.setter
    def meaning(self, meaning: Meaning) -> None:
        self.shared.meaning = meaning

    def part(self) -> None:
        """From here on, have a Meaning that training the pool's copies does not change."""
        self.shared = SharedMeaning(self.meaning)

    def _key(self, instance_id: str) -> object:
        return self._keys.get(instance_id, instance_id)

    def adopt(
        self, instance_id: str, slot: str, parameter: Parameter, recipe: str | None = None
    ) -> None:
        key, self.is_edited = self._key(instance_id), True
        self._held[key] = {**self._held.get(key, {}), slot: (_Held(parameter, recipe),)}

    def drop(self, instance_id: str, slot: str) -> None:
        key, self.is_edited = self._key(instance_id), True
        self._held[key] = {name: held for name, held in self._held[key].items() if name != slot}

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
        """Let instances that get new ids go on with their weights. The old ids are left empty."""
        moves = {id: new for id in present if (new := moved(id)) != id}
        keys = {new: self._key(id) for id, new in moves.items()}
        self._keys = self._keys | {id: object() for id in moves} | keys

    def copy(self) -> WeightPool:
        """Another pool on the same Parameters, and on one Meaning until either gets new ones."""
        twin = copy.copy(self)
        vars(twin).update(_held=dict(self._held), is_edited=False)
        return twin

    def follow(self, other: WeightPool) -> None:
        """Come after a neighbour in history. What only that one has claimed, this one takes too."""
        self._hints, self.in_use = other._held, other.in_use

    def latest(self, instance_id: str) -> dict[str, Parameter]:
        """What an instance had when its sizes were last known."""
        slots = self._held.get(self._key(instance_id), {})
        return {slot: held[-1].parameter for slot, held in slots.items()}

    def weights(self) -> list[Weight]:
        return [h[-1].parameter.value for slots in self._held.values() for h in slots.values()]

    def first_values(self) -> dict[Weight, Callable[[], Array] | None]:
        """Each weight, with what gives the values that it was made with, if the pool made it."""
        present = (held[-1] for slots in self._held.values() for held in slots.values())
        return {held.parameter.value: held.first for held in present}

    def claim(
        self, document: Document, nodes: Sequence[NodeInfo]
    ) -> dict[str, dict[str, Parameter]]:
        """Each instance's Parameters by slot: those that still fit, and otherwise new ones."""
        holders = [info for info in nodes if info.slots]
        joins = any(info.type == "Concat" for info in nodes)
        owned, made = {}, dict[Weight, str]()
        for info in holders:
            owned[info.id] = self._own(document, info, input_runs(info) if joins else (), made)
        if document.ties:
            owned = {
                id: {slot: _tied(document.ties, owned, id, slot) for slot in parameters}
                for id, parameters in owned.items()
            }
        keys = (self._key(info.id) for info in nodes)
        self._held, self._hints = {key: self._held[key] for key in keys if key in self._held}, {}
        users = {i.address: [p.value for p in owned[i.id].values()] for i in holders}
        outcomes = {
            address: {"kept" if w in self.in_use else made.get(w, "restored") for w in weights}
            for address, weights in users.items()
        }
        were_used = not all(weight.is_unused for weight in self.in_use)
        self.changes = WeightChanges.of(outcomes) if were_used else WeightChanges()
        self.in_use = {weight for weights in users.values() for weight in weights}
        return owned

    def _own(
        self, document: Document, info: NodeInfo, runs: Runs, made: dict[Weight, str]
    ) -> dict[str, Parameter]:
        """A node's own Parameters. `made` is told how each that is new came about."""
        resolved, key = info.resolved or {}, self._key(info.id)
        slots = dict(self._held.get(key, {}))
        recipes = {
            slot: repr(resolved[name])
            for name, attribute in info.node_type.attributes.items()
            if attribute.initializes is not None
            for slot in attribute.initializes.split(" ")
        }
        fresh = None
        for name, slot in info.slots.items():
            recipe = repr(slot.init) if info.is_operator else recipes.get(name, "")
            earlier = slots.get(name, ())
            # An edit returns to a spare only if the present Parameter has learned nothing since.
            earlier = earlier[-1:] if earlier and earlier[-1].parameter.value.version else earlier
            hints = [held for held in self._hints.get(key, {}).get(name, ())[-1:] if held.first]
            held = next((h for h in (*earlier[::-1], *hints) if h.suits(slot.desc, recipe)), None)
            if held is None:
                if info.is_operator:
                    fresh = {name: _start(slot)}
                fresh = fresh or parameters_of(construct(info.node_type, resolved))
                carried = None
                if earlier and not info.is_operator and earlier[-1].recipe in (None, recipe):
                    last = earlier[-1]
                    carried = resize(info, name, last.parameter, fresh[name], last.runs, runs)
                parameter = fresh[name] if carried is None else carried
                held = _Held(parameter, recipe, runs, parameter.value.remember())
                made[parameter.value] = "reset" if carried is None else "resized"
                self.part()
            elif held.recipe is None and held.parameter.value.is_unused:
                made[held.parameter.value] = "reset"
            spares = [each for each in earlier if each is not held]
            if (held.recipe, held.runs) != (recipe, runs):
                held = held._replace(recipe=recipe, runs=runs)
            slots[name] = (*spares[:1], *spares[1:][-MOST_SPARES:], held)
            trainable = slot.trainable and not is_frozen(document, info.id, name)
            if _asked.get(held.parameter.value) != trainable:
                held.parameter.requires_grad = _asked[held.parameter.value] = trainable
        if not _same(slots, self._held.get(key, {})):  # States of history share what they can.
            self._held[key] = slots
        return {name: slots[name][-1].parameter for name in info.slots}


def _same(one: _Slots, other: _Slots) -> bool:
    def identities(slots: _Slots) -> list[int]:
        return [id(held) for chain in slots.values() for held in chain]

    return identities(one) == identities(other)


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
