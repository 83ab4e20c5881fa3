"""Comparing two designs: their nodes, attributes, wires and weights, and what they compute."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Fixed
from cellcraft.design.editor import DesignEditor
from cellcraft.design.operators.held import Stored
from cellcraft.files import reference_run
from cellcraft.files.checkpoints import load_checkpoint
from cellcraft.files.opening import holds_only_weights, open_design
from cellcraft.formats.model_bytes import read_model_file
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.encryption import is_encrypted
from cellcraft_kernel.errors import CellcraftError, InvalidTypeError

MAX_LINES = 60
Source = DesignEditor | str | os.PathLike[str]


class Change(NamedTuple):
    kind: str
    """One of "node", "attribute", "wire", "weight" and "output"."""
    name: str
    """The node's address, or the name of the weight or the output."""
    message: str


@dataclass(frozen=True, repr=False)
class Difference:
    """True if the designs differ."""

    changes: list[Change]
    first_differing_node: str | None = None
    """The first node of `a` whose result `b` does not have, if their outputs differ."""
    largest_difference: float | None = None
    """Between their outputs, on seeded inputs."""
    not_run_because: str | None = None

    def __bool__(self) -> bool:
        return bool(self.changes)

    def __repr__(self) -> str:
        lines = [change.message for change in self.changes]
        if len(lines) > MAX_LINES:
            lines[MAX_LINES - 1 : -1] = [f"… and {len(lines) - MAX_LINES} more, in .changes."]
        if self.first_differing_node is not None:
            lines.append(f"The first node whose result differs is {self.first_differing_node}.")
        elif self.not_run_because:
            lines.append(f"Their outputs were not compared: {self.not_run_because}")
        elif not any(change.kind == "output" for change in self.changes):
            lines.append(f"Their outputs agree to {self.largest_difference:.1e}.")
        return "\n".join(lines if self else ["They are the same.", *lines])


def diff(a: Source, b: Source, *, key: bytes | None = None) -> Difference:
    """What changed from `a` to `b`, each a Design, a file that opens as one, or a checkpoint.

    `key` opens those that are encrypted.
    """
    old, new = _opened(a, key), _opened(b, key)
    if not (isinstance(old, DesignEditor) and isinstance(new, DesignEditor)):
        before, after = (x.parameters if isinstance(x, DesignEditor) else x for x in (old, new))
        changes = list(_weight_changes(before, after))
        return Difference(changes, not_run_because="a checkpoint holds no network.")
    changes = [*_node_changes(old, new), *_weight_changes(old.parameters, new.parameters)]
    try:
        old_trial, new_trial = _trials(old, new)
    except CellcraftError as error:
        return Difference(changes, not_run_because=str(error))
    largest, first, rounds = 0.0, None, old_trial.rounds or new_trial.rounds
    for (name, want), got in zip(
        old_trial.outputs.items(), new_trial.outputs.values(), strict=False
    ):
        gap = reference_run.difference(got, want)
        largest = max(largest, gap)
        if gap > reference_run.allowance(want, rounds):
            how = f"by up to {gap:.3g}" if got.shape == want.shape else "in shape"
            changes.append(Change("output", name, f"The output {name!r} differs {how}."))
            first = first or reference_run.first_without_equal(
                old_trial, new_trial.everything, rounds
            )
    return Difference(changes, first.address if first else None, largest)


def _opened(source: Source, key: bytes | None) -> DesignEditor | Mapping[str, Parameter]:
    if isinstance(source, DesignEditor):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InvalidTypeError(f"diff takes Designs or the paths of files, not {source!r:.60}.")
    key = key if key and is_encrypted(read_model_file(source)) else None
    if not holds_only_weights(source):
        return open_design(DesignEditor, source, None, None, None, key)
    found = load_checkpoint(source, dec_key=key)
    return {name: value for name, value in found.items() if isinstance(value, Parameter)}


def _trials(
    old: DesignEditor, new: DesignEditor
) -> tuple[reference_run.Trial, reference_run.Trial]:
    first = reference_run.trials(old)[0]
    new.require_runnable()
    if len(new.inputs) != len(first.inputs):
        raise CellcraftError("they take different numbers of inputs.")
    is_by_name = new.inputs.keys() == first.inputs.keys()
    inputs = (
        first.inputs if is_by_name else dict(zip(new.inputs, first.inputs.values(), strict=True))
    )
    second = reference_run.trials(new, inputs)[0]
    if first.is_random or second.is_random:
        raise CellcraftError("their results are random.")
    return first, second


def _by_address(design: DesignEditor) -> dict[tuple[str, bool], NodeInfo]:
    """An imported graph's output may have the name of one of its nodes."""
    return {(info.address, info.kind in ("input", "output")): info for info in design.nodes}


def _settings(info: NodeInfo) -> dict[str, Any]:
    given = info.attributes | (info.resolved or {})
    held = {port: sources for port, sources in info.node.inputs.items() if port in given}
    return {name: value for name, value in given.items() if name not in held}


def _sources(info: NodeInfo) -> dict[str, str]:
    def words(source: Any) -> str:
        if isinstance(source, Fixed):
            return source.value.name if isinstance(source.value, Stored) else str(source.value)
        return (
            "nothing"
            if source is None
            else source.source.address + f":{source.output}" * bool(source.output)
        )

    return {port: ", ".join(map(words, sources)) for port, sources in info.inputs.items()}


def _node_changes(old: DesignEditor, new: DesignEditor) -> Iterator[Change]:
    before, after = _by_address(old), _by_address(new)
    for key in before | after:
        a, b, address = before.get(key), after.get(key), key[0]
        if a is None or b is None:
            yield Change("node", address, f"{a or b} was {'removed' if a else 'added'}.")
        elif a.type != b.type:
            yield Change("node", address, f"{a} became a {b.type}.")
        else:
            for kind, read, shown in (("attribute", _settings, repr), ("wire", _sources, str)):
                was, now = read(a), read(b)
                for name in was | now:
                    values = [
                        shown(each[name]) if name in each else "not set" for each in (was, now)
                    ]
                    if values[0] != values[1]:
                        text = f"{a}: {name} was {values[0]:.80} and is {values[1]:.80}."
                        yield Change(kind, address, text)
            if a.frozen != b.frozen and not a.children:
                yield Change("attribute", address, f"{a} was {'frozen' if b.frozen else 'thawed'}.")


def _weight_changes(
    before: Mapping[str, Parameter], after: Mapping[str, Parameter]
) -> Iterator[Change]:
    for name in {**before, **after}:
        if name not in before or name not in after:
            how = "was removed" if name in before else "was added"
        elif (a := before[name].value).desc != (b := after[name].value).desc:
            how = f"was {a.desc} and is {b.desc}"
        elif not np.array_equal(a.array, b.array, equal_nan=True):
            how = f"differs by up to {reference_run.difference(b.array, a.array):.3g}"
        else:
            continue
        yield Change("weight", name, f"The weight {name} {how}.")
