"""Trying remedies on a copy of the document, so that only those that help are offered.

Documents do not change and a trial has no weights, so it needs no lock and leaves no trace.
"""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Document
from cellcraft.design.edits.draft import Draft
from cellcraft.design.edits.variants import make_variant
from cellcraft.design.review.checks import findings
from cellcraft.design.review.network import Network
from cellcraft.design.review.remedies import Finding, Remedy
from cellcraft.design.weights.pool import WeightPool
from cellcraft_kernel.errors import CellcraftError

MOST_STEPS = 3
"""Of a fix that also mends the errors which its first step brings to light."""
MOST_ROUNDS = 8
"""Of looking for a further step, for one problem."""
MOST_NAMED = 3


class Review:
    """The findings of one document, and the remedies that work on it."""

    def __init__(self, network: Network) -> None:
        self.network, self.findings = network, findings(network)
        self.errors = {finding.node_id for finding in self.findings if finding.is_error}

    def working_remedies(self, finding: Finding) -> list[Remedy]:
        """Those that end the finding, and leave no node in error that is not so now."""
        attempts = list(self.attempts(finding))
        working = [each.remedy for each in attempts if self._ends(finding, each.review)]
        if working or not finding.is_error:
            return working
        whole = self._completed(attempts, finding)
        return [whole] if whole else []

    def tried(self, remedy: Remedy) -> Remedy | None:
        """A remedy for something that is no finding, if it can be had without new errors."""
        attempt = self._attempt(remedy, None)
        if attempt is None or self._ends(None, attempt.review):
            return attempt and attempt.remedy
        return self._completed([attempt], None)

    def _ends(self, finding: Finding | None, after: "Review") -> bool:
        if finding and finding.is_error:
            return after.errors <= self.errors - {finding.node_id}
        stays = finding and any(each.message == finding.message for each in after.findings)
        return not stays and after.errors <= self.errors

    def _completed(self, attempts: list["Attempt"], finding: Finding | None) -> Remedy | None:
        """The shortest way on from one of the attempts that also mends the errors in its wake."""
        tolerated = self.errors - ({finding.node_id} if finding else set())
        pending = deque((attempt, finding, 1) for attempt in attempts)
        for _ in range(MOST_ROUNDS):
            if not pending:
                break
            (remedy, after), mended, steps = pending.popleft()
            left = [f for f in after.findings if f.is_error and f.node_id not in tolerated]
            if steps + len(left) > MOST_STEPS or (mended and mended.node_id in after.errors):
                continue
            for further, review in after.attempts(left[0]):
                # The nodes that a step makes get other ids when it is applied to the design itself.
                if all(info.id in self.network.inference.by_id for info in further.nodes):
                    if self._ends(finding, review):
                        return remedy.then(further)
                    pending.append((Attempt(remedy.then(further), review), left[0], steps + 1))
        return None

    def attempts(self, finding: Finding) -> Iterator["Attempt"]:
        return filter(None, (self._attempt(remedy, finding) for remedy in finding.remedies()))

    def _attempt(self, remedy: Remedy, finding: Finding | None) -> "Attempt | None":
        """In a block with several instances, a remedy acts in all only if none is the worse."""
        try:
            document = self._edited(remedy)
            instances, before = self.network.instances, self.network.document.blocks
            edited = [id for id, block in before.items() if document.blocks[id] is not block]
            shared = next((instances[id] for id in edited if len(instances.get(id, ())) > 1), [])
            if not shared:
                return self._reviewed(remedy, document)
            reach = f"in all {len(shared)} instances of {shared[0].type}"
            in_all = replace(remedy, label=f"{remedy.label}, {reach}")
            if remedy.is_harmless or not remedy.nodes or self._is_in_every_instance(finding):
                return self._reviewed(in_all, document)
            in_one = _alone(remedy, shared[0].type)
            alone = self._reviewed(in_one, self._edited(in_one))
        except CellcraftError:
            return None
        if finding and not self._ends(finding, alone.review):
            # The first instance's error may have hidden the same in those that it feeds.
            everywhere = self._reviewed(in_all, document)
            return everywhere if self._ends(finding, everywhere.review) else alone
        return alone

    def _reviewed(self, remedy: Remedy, document: Document) -> "Attempt":
        after = Review(Network(document))
        return Attempt(self._with_side_effects(remedy, after.network), after)

    @cached_property
    def _first_free_id(self) -> int:
        return self.network.document.highest_id() + 1

    def _edited(self, remedy: Remedy) -> Document:
        draft = Draft(self.network.document, WeightPool(), itertools.count(self._first_free_id))
        remedy.edit(draft)
        return draft.finish()

    def _is_in_every_instance(self, finding: Finding | None) -> bool:
        if finding is None or finding.node is None:
            return False
        instances = self.network.instances[finding.node.block.id]
        troubled = {each.node_id for each in self.findings}
        twins = [instance.members[finding.node.node.id] for instance in instances]
        return len(twins) > 1 and all(twin.id in troubled for twin in twins)

    def _with_side_effects(self, remedy: Remedy, after: Network) -> Remedy:
        """Name the other layers that take their attributes from an argument that it sets."""
        named = {(info.block.id, info.node.id) for info in remedy.nodes}

        def changes(info: NodeInfo) -> bool:
            now = after.inference.by_id.get(info.id)
            return now is not None and now.attributes != info.attributes

        others = [
            info.address
            for info in self.network.inference.nodes
            if info.kind != "block" and changes(info) and (info.block.id, info.node.id) not in named
        ]
        if not others:
            return remedy
        more = f" and {len(others) - MOST_NAMED} more" * (len(others) > MOST_NAMED)
        also = f"also for {', '.join(others[:MOST_NAMED])}{more}"
        return replace(remedy, label=f"{remedy.label} ({also})")


class Attempt(NamedTuple):
    remedy: Remedy
    review: Review
    """Of the document that it leads to."""


def _alone(remedy: Remedy, block_name: str) -> Remedy:
    def edit(draft: Draft) -> None:
        make_variant(draft, draft.find(remedy.nodes[0]).chain)
        remedy.edit(draft)

    return replace(remedy, label=f"{remedy.label}, in this {block_name} only", edit=edit)
