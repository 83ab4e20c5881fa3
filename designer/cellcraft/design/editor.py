"""Changing a design. The canvas and Python use these same edits."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from cellcraft.design.analysis.problems import Fix, Problem
from cellcraft.design.document.structure import (
    PACKINGS,
    ROOT,
    Note,
    follow,
)
from cellcraft.design.edits import (
    adapters,
    arguments,
    attributes,
    branches,
    composites,
    copying,
    cutting,
    grouping,
    holding,
    placing,
    sharing,
    swapping,
    ungrouping,
    wiring,
)
from cellcraft.design.edits.draft import Draft
from cellcraft.design.edits.placing import Where
from cellcraft.design.history import State
from cellcraft.design.review.checks import blank_weights
from cellcraft.design.review.network import Network
from cellcraft.design.review.remedies import Finding, Remedy
from cellcraft.design.review.trial import Review
from cellcraft.design.undoable import UndoableDesign
from cellcraft.design.weights import redrawing, resetting
from cellcraft.nn.cell import Cell
from cellcraft.nn.recording import record
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.errors import CellcraftError, InvalidTypeError, InvalidValueError


class DesignEditor(UndoableDesign):
    """Each edit is one step of undo. One that is refused raises, and changes nothing.

    A node is named by its address or its id. Edits that make a node return its id.
    """

    _reviewed: tuple[object, Review, list[Problem]] | None = None

    @property
    def problems(self) -> list[Problem]:
        """Errors, then warnings. Each is a first cause, and not an echo of another."""
        return list(self._review()[1])

    def _review(self) -> tuple[Review, list[Problem]]:
        with self.lock:
            key = (self.derived, self.document.settings)
            if self._reviewed is None or self._reviewed[0] != key:
                review = Review(Network(self.document, self.derived.inference))
                found = (*review.findings, *blank_weights(self.derived))
                self._reviewed = key, review, [self._problem(review, each) for each in found]
            return self._reviewed[1:]

    def _problem(self, review: Review, finding: Finding) -> Problem:
        return Problem(
            finding.node.address if finding.node else "",
            finding.message,
            "error" if finding.is_error else "warning",
            lambda: map(self._fix, review.working_remedies(finding)),
            finding.node_id,
        )

    def _fix(self, remedy: Remedy) -> Fix:
        def edit() -> None:
            with self.drafting() as draft:
                remedy.edit(draft)

        return Fix(remedy.label, self, edit)

    def fixes_from(self, *remedies: Remedy) -> Callable[[], list[Fix]]:
        """A function that tries remedies on the design as it is now, and gives those that work."""
        review = self._review()[0]
        return lambda: [self._fix(each) for each in map(review.tried, remedies) if each]

    def require_runnable(self) -> None:
        errors = [problem for problem in self.problems if problem.severity == "error"]
        if errors:
            more = f" ({len(errors) - 1} more in design.problems.)" if errors[1:] else ""
            raise InvalidValueError(f"{errors[0].message}{more}")

    @property
    def cell(self) -> Cell:
        """The network as it is now, on the design's own Parameters. Edits do not change it."""
        with self.lock:
            self.require_runnable()
            return self.derived.assembly.cell

    # Nodes and wires.

    def add(
        self,
        type: str,
        /,
        name: str | None = None,
        *,
        after: str | None = None,
        before: str | None = None,
        into: str | None = None,
        position: int | None = None,
        port: str | None = None,
        output: int = 0,
        loose: bool = False,
        **values: Any,
    ) -> str:
        """Add a node of a type from `palette()`, with these attribute values.

        It goes `after` a node's `output`; or on the wire that enters the node `before` at `port`
        (the wire at `position`, if several do); or `into` a container, at `position` or last; or
        else before the only Output. With `loose`, a node outside containers is left unwired.
        """
        if not isinstance(type, str):
            raise InvalidTypeError(
                f'A type is given by name, such as "Dense", not as {type!r:.80}.'
            )
        where = Where(after, before, into, position, port, output, loose)
        with self.drafting() as draft:
            return placing.add(draft, type, name, where, values).id

    def call_again(self, member: str, **where: Any) -> str:
        """Add a further call of a Cell, such as `relu#2`, at a place given as for `add`."""
        with self.drafting() as draft:
            return placing.call_again(draft, member, Where(**where)).id

    def move(self, node: str, **where: Any) -> str:
        """Take a node out of the wiring, and put it at a place given as for `add`."""
        return self.move_together([node], **where)[0]

    def move_together(self, nodes: Iterable[str], **where: Any) -> list[str]:
        """Move nodes with the wires among them. A SequentialCell gets branches as a new block."""
        with self.drafting() as draft:
            places = grouping.outermost(draft, _listed(nodes))
            return [place.id for place in branches.move(draft, places, Where(**where))]

    def swap(self, node: str, type: str, /, **values: Any) -> str:
        """Give a node another type, in place. Its wires stay, and attributes and weights that fit.

        A name that only says the old type follows: `relu2` becomes `gelu2`.
        """
        with self.drafting() as draft:
            return swapping.swap(draft, draft.find(node), type, values).id

    def swap_all(self, old_type: str, type: str, /, **values: Any) -> list[str]:
        """Swap every node of one type."""
        with self.drafting() as draft:
            return swapping.swap_all(draft, self.nodes, old_type, type, values)

    def remove(self, *nodes: str) -> None:
        """Remove nodes, and join what fed each to what it fed: at a merge, the main branch."""
        with self.drafting() as draft:
            for place in [draft.find(node) for node in nodes]:
                if follow(draft.blocks, draft.blocks[ROOT], (*place.chain, place.node_id)):
                    placing.remove(draft, place)

    def cut_before(self, node: str, keep_name: bool | None = None) -> None:
        """Remove a node and all that depends on it. What fed the node becomes the outputs.

        An Output is called as its tensor is, or with `keep_name` as the one that it replaces. That
        is the default where the node reads weights by wires, as an imported head does.
        """
        with self.drafting() as draft:
            cutting.cut_before(draft, draft.find(node), keep_name)

    def connect(
        self,
        source: str | float,
        target: str,
        port: str | None = None,
        output: int = 0,
        position: int | None = None,
    ) -> None:
        """Wire a node's output, or a number, to a port: by default the first that is free.

        It replaces what was there. A port that takes many, as Concat's does, gains a wire, unless
        `position` names one to replace.
        """
        with self.drafting() as draft:
            wiring.connect(draft, source, target, port, output, position)

    def disconnect(self, target: str, port: str | None = None, position: int | None = None) -> None:
        with self.drafting() as draft:
            wiring.disconnect(draft, target, port, position)

    def set(self, node: str, /, **values: Any) -> None:
        """Set attributes. Inside a block this changes every instance, but for its arguments."""
        with self.drafting() as draft:
            attributes.set_values(draft, draft.find(node), values)

    def unset(self, node: str, *names: str) -> None:
        """Return attributes to their defaults, or let sizes follow the input again.

        Any other argument of a block takes the argument's default, in this instance only.
        """
        with self.drafting() as draft:
            attributes.unset(draft, draft.find(node), names)

    def expose(self, node: str, attribute: str, argument: str | None = None) -> None:
        """Make an attribute an argument of the block around it, so that instances can differ.

        The argument is called as the attribute is, or if that is taken, as `conv2_stride`.
        """
        with self.drafting() as draft:
            info = self.node(node).reuses or self.node(node)
            name = argument or arguments.free_argument(info, attribute)
            arguments.expose(draft, info, attribute, name, self.nodes)

    def unexpose(self, node: str, attribute: str) -> None:
        """Turn an argument back into a value that all instances share: this instance's."""
        with self.drafting() as draft:
            arguments.unexpose(draft, self.node(node).reuses or self.node(node), attribute)

    def rename(self, node: str, name: str) -> None:
        with self.drafting() as draft:
            attributes.rename(draft, draft.find(node), name)

    def rename_class(self, name: str, instance: str | None = None) -> None:
        """Rename the class of a block instance, or else the network's own."""
        with self.drafting() as draft:
            block = ROOT if instance is None else draft.find(instance).node.block
            if not block:
                raise InvalidValueError(f"{instance} is not an instance of one of your blocks.")
            grouping.rename_block(draft, block, name)

    def set_packing(self, packing: str, instance: str | None = None) -> None:
        """Let a block instance's class, or else the network, take its inputs in another way.

        "separate" is `construct(a, b)`, "tuple" is `construct(inputs)`, "variadic" `(*inputs)`.
        """
        if packing not in PACKINGS:
            raise InvalidValueError(f"packing is one of {PACKINGS}, not {packing!r:.80}.")
        with self.drafting() as draft:
            block = ROOT if instance is None else draft.find(instance).node.block
            if not block:
                raise InvalidValueError(f"{instance} is not an instance of one of your blocks.")
            draft.block(block).packing = packing

    # Groups.

    def group(self, nodes: Iterable[str], name: str | None = None, kind: str = "Cell") -> str:
        """Make nodes a new "Cell" class of this name, or a "SequentialCell" or "CellList"."""
        with self.drafting() as draft:
            return grouping.group(draft, _listed(nodes), kind, name).id

    def ungroup(self, node: str) -> list[str]:
        with self.drafting() as draft:
            return [place.id for place in ungrouping.ungroup(draft, draft.find(node))]

    def unchain(self, node: str) -> None:
        """Turn the SequentialCells around a node into CellLists with wires, so it can branch."""
        with self.drafting() as draft:
            ungrouping.unchain(draft, draft.find(node))

    def look_inside(self, node: str) -> Self:
        """The inside of a layer that is made of others, as a design on the same Parameters."""
        with self.lock:
            info = self.node(node).reuses or self.node(node)
            return self.from_state(composites.opened(info, self.derived.weights.get(info.id, {})))

    def to_block(self, node: str, name: str | None = None) -> str:
        """Turn such a layer into a block that can be edited, of the class `name`.

        Its weights, their names and the network's outputs stay as they are.
        """
        with self.drafting() as draft:
            info = self.node(node).reuses or self.node(node)
            composites.to_block(draft, info, name, self.derived)
            return info.id

    def repeat(self, node: str, count: int) -> str:
        """Make `count` of a Cell in a chain, in a CellList unless it is in a container already."""
        with self.drafting() as draft:
            return grouping.repeat(draft, draft.find(node), count).id

    def copy(self, nodes: Iterable[str], weights: bool = False) -> str:
        """The nodes as text for `paste` in any design, with their `weights` if asked."""
        with self.drafting() as draft:
            places = grouping.selection(draft, _listed(nodes))
            return copying.copy(draft, places, self.held_arrays() if weights else {})

    def paste(self, text: str, **where: Any) -> list[str]:
        """Add copied nodes with the wires among them: loose, or at a place given as for `add`."""
        with self.drafting() as draft:
            return [place.id for place in copying.paste(draft, text, Where(**where))]

    def duplicate(self, nodes: Iterable[str], weights: bool = False) -> list[str]:
        """Copy nodes. In a container the copies follow the originals; elsewhere they are loose."""
        with self.editing():
            with self.drafting() as draft:
                places = grouping.selection(draft, _listed(nodes))
                last, parents = places[-1], [place.node.parent for place in places]
                contained = all(parents) and not any(map(last.block.is_scope, parents))
            text = self.copy([place.id for place in places], weights)
            if not contained:
                return self.paste(text, into="/".join(last.chain) or None)
            copies = self.paste(text, after=last.id)
            with self.drafting() as draft:
                for place, copy in zip(places, copies, strict=False):
                    wiring.copy_side_wires(draft.find(place.id), draft.find(copy))
            return copies

    # Weights.

    def reset_weights(self) -> None:
        """Start every layer that is not frozen afresh, on new Parameters.

        An imported model's weights are drawn to suit the operators that read them. That takes a
        network that runs; `weight_changes` tells which stayed.
        """
        with self.editing():
            self.derived.claim_weights()
            pool, starts = self.state.pool.copy(), {}
            if any(i.is_operator and s.init is None for i in self.nodes for s in i.slots.values()):
                with suppress(CellcraftError):
                    starts = redrawing.starts(record(self.cell, self.inputs, training=False))
            resetting.reset(pool, self.document, self.nodes, starts)
            self._become(State(self.document, pool))

    def assign(self, node: str, values: Any, port: str | None = None) -> None:
        """Give a copy of an array to a Const, or to the `port` of an operator, which holds it."""
        with self.drafting() as draft:
            holding.assign(draft, draft.find(node), values, port)

    def release(self, node: str, port: str, position: int = 0) -> str:
        """Make the constant or the weight that an operator holds at `port` a Const node."""
        with self.drafting() as draft:
            self.derived.claim_weights()
            place = draft.find(node)
            link = holding.release(draft, place, port, position)
            if link is None:
                raise InvalidValueError(f"{draft.label(place)} holds nothing at {port!r:.80}.")
            return place._replace(node_id=link.node).id

    def freeze(self, node: str, frozen: bool = True) -> None:
        """Keep training from changing the weights of a node, and of all inside it."""
        with self.drafting() as draft:
            sharing.freeze(draft, self.node(node), frozen)

    def share(self, node: str, owner: str | None) -> None:
        """Let a node use the weights of another of its type, or with None its own again."""
        with self.drafting() as draft:
            sharing.share(draft, self.node(node), None if owner is None else self.node(owner))

    def adapt(self, nodes: Iterable[str] | None = None, rank: int = 8) -> list[str]:
        """Give Dense layers low-rank adapters, freeze all else, and return the layers' addresses.

        Each of `nodes` is a Dense layer, something that holds some, or a pattern of addresses such
        as "*.query". Without them, it is every Dense layer whose weight is its own.
        """
        rank = check_count("rank", rank)
        with self.editing():
            self.require_runnable()
            addresses = adapters.choose(self, None if nodes is None else _listed(nodes))
            while holder := adapters.closed_holder(self.nodes, addresses):
                self.to_block(holder.id)
            chosen = [info for info in self.nodes if info.address in addresses and not info.reuses]
            weights = self.derived.weights
            with self.drafting() as draft:
                adapters.adapt(draft, self.nodes, chosen, rank, weights)
        return [info.address for info in chosen]

    def merge_adapters(self) -> None:
        """Add every adapter to its layer's weight, and remove it. The outputs stay as they are."""
        with self.lock:
            if any(map(adapters.has_adapter, self.nodes)):
                weights = self.derived.weights
                with self.drafting() as draft:
                    adapters.merge(draft, self.nodes, weights)

    # The canvas.

    def place(self, positions: Mapping[str, tuple[float, float] | None]) -> None:
        """Pin nodes at positions on the canvas. None lets the layout choose again."""
        with self.drafting() as draft:
            for node, position in positions.items():
                id = draft.find(node).id
                draft.positions.pop(id, None)
                draft.positions |= {id: _point(position)} if position else {}

    def tidy(self) -> None:
        with self.drafting() as draft:
            draft.positions.clear()

    def add_note(self, text: str, position: tuple[float, float] = (0, 0), inside: str = "") -> str:
        with self.drafting() as draft:
            id, holder = draft.new_id(), draft.find(inside).id if inside else ""
            draft.notes[id] = Note(_plain(str(text)), *_point(position), holder)
            return id

    def edit_note(
        self, note: str, text: str | None = None, position: tuple[float, float] | None = None
    ) -> None:
        with self.drafting() as draft:
            old = _take_note(draft, note)
            x, y = _point(position or (old.x, old.y))
            draft.notes[note] = replace(
                old, text=old.text if text is None else _plain(text), x=x, y=y
            )

    def remove_note(self, note: str) -> None:
        with self.drafting() as draft:
            _take_note(draft, note)

    def configure(self, **settings: Any) -> None:
        """Change `settings`. None removes one."""
        with self.drafting() as draft:
            merged = draft.settings | _plain(settings)
            draft.settings = {name: value for name, value in merged.items() if value is not None}


def _listed(nodes: Iterable[str]) -> list[object]:
    return [nodes] if isinstance(nodes, str) else list(nodes)


def _take_note(draft: Draft, note: str) -> Note:
    if note not in draft.notes:
        raise InvalidValueError(f"The design has no note {note!r:.80}.")
    return draft.notes.pop(note)


def _point(position: Any) -> tuple[float, float]:
    match position:
        case (int() | float() as x, int() | float() as y) if math.isfinite(x + y):
            return round(float(x), 1), round(float(y), 1)
    raise InvalidValueError(f"A position is two finite numbers, not {position!r:.80}.")


def _plain(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"{value!r:.80} cannot be saved in a design: {error}.") from None
