"""Batch sizes that are built into nodes, as in a file that was exported for one size."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from cellcraft.design.analysis.problems import first_signal
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.document.structure import Fixed
from cellcraft.design.edits import cutting, holding, placing, wiring
from cellcraft.design.edits.draft import Draft
from cellcraft.design.edits.placing import Where
from cellcraft.design.operators.held import slot_name
from cellcraft.design.review.network import Network, feeds
from cellcraft.design.review.remedies import Finding, Remedy, setting
from cellcraft.design.weights.pool import WeightPool
from cellcraft_kernel.graph import Shape, format_shape, product, substitute, symbol
from cellcraft_kernel.graph.dims import symbols_in
from cellcraft_kernel.operators.shape import splice

RESHAPES = ("onnx.Reshape", "ge.Reshape", "Reshape")
JOINS = ("onnx.Concat", "ge.Concat", "ge.ConcatD", "ge.ConcatV2", "ge.ConcatV2D", "Concat")
STATES = ("initial_h", "initial_c")


class BuiltIn(NamedTuple):
    """A batch size in a node, and the edit that frees it, if one is known."""

    node: NodeInfo
    size: int
    where: str
    remedy: Remedy | None = None

    @property
    def message(self) -> str:
        given = next((f for f in feeds(self.node) if symbols_in(f.desc.shape)), None)
        return (
            f"{self.node} has a batch of {'one' if self.size == 1 else self.size} built into "
            f"{self.where}, but gets {format_shape(given.desc.shape) if given else 'any number'}."
        )


def built_in_batch(network: Network, info: NodeInfo, built_for: int = 0) -> BuiltIn | None:
    """`built_for` is the batch size that the network had, if that is known."""
    if not (info.is_operator or info.type in (*RESHAPES, *JOINS)) or not (batch := network.batch):
        return None
    signal = first_signal(info)
    shape = signal.desc.shape if signal and signal.desc else ()
    if info.type in JOINS or any(port in info.inputs for port in STATES):
        return _in_a_single_row(info, batch)
    if batch not in symbols_in(shape):
        return None
    if info.type in RESHAPES:
        return _in_a_shape(info, shape, batch, built_for)
    if shape[0] != symbol(batch):
        return None
    if info.type == "onnx.Resize" and len(sizes := _numbers(info, "sizes")) == len(shape):
        axes = tuple(range(1, len(shape)))
        return BuiltIn(info, sizes[0], "its sizes", _writing(info, "sizes", sizes[1:], axes=axes))
    if info.type in ("onnx.Flatten", "ge.Flatten") and info.attributes.get("axis") == 0:
        return BuiltIn(info, 1, "its axis", setting(info, axis=1))
    for node in info.probe.graph.nodes if info.probe else ():
        if node.operator.name == "AssumeShape" and node.inputs[0].shape[:1] == shape[:1]:
            size = node.output.shape[0]
            return BuiltIn(info, size, "it") if isinstance(size, int) else None
    return None


def batch_advice(network: Network, info: NodeInfo) -> Iterator[Finding]:
    """For a node whose shapes work out, but that mixes the samples or fails on a real batch.

    It is an error where an ONNX Reshape can take nothing but a single sample.
    """
    if info.live and (found := built_in_batch(network, info)):
        sizes = _numbers(info, "shape") if info.type == "onnx.Reshape" else ()
        is_fixed = min(sizes, default=0) > 0 and found.size == 1
        is_error = is_fixed and bool(symbols_in(feeds(info)[0].desc.shape[:1]))
        yield Finding(info, found.message, lambda: batch_remedies(network, found), is_error)


def batch_remedies(network: Network, found: BuiltIn) -> Iterator[Remedy]:
    """The node's own remedy or, if it is one of several, one for them all."""
    if found.remedy:
        ids = itertools.count(network.document.highest_id() + 1)
        draft = Draft(network.document, WeightPool(), ids)
        if free_batch(draft, found.size) > 1:
            label = "Free the batch size in every node"
            yield Remedy(label, lambda draft: free_batch(draft, found.size), (found.node,))
        else:
            yield found.remedy


def free_batch(draft: Draft, built_for: int) -> int:
    """Mend each node that has this batch size built in, and return how many there were."""
    mended: set[str] = set()
    while True:  # Each round lets shapes reach further.
        network, count = Network(draft.finish()), len(mended)
        for info in network.inference.nodes:
            found = built_in_batch(network, info, built_for) if info.live else None
            if found and found.remedy and info.id not in mended:
                found.remedy.edit(draft)
                mended.add(info.id)
                # The shapes after it are wrong, or other instances of its block have changed too.
                if info.id not in network.inference.faults or network.around(info):
                    break
        if len(mended) == count:
            return count


def _numbers(info: NodeInfo, name: str) -> tuple[int, ...]:
    """An attribute, or what reaches the port of that name, if it is plain whole numbers."""
    source = next(iter(info.inputs.get(name, ())), None)
    known = source.known if isinstance(source, Signal) else None
    given = known.items if known else info.attributes.get(name, ())
    return given if isinstance(given, tuple) and all(type(n) is int for n in given) else ()


def _writing(info: NodeInfo, port: str, numbers: tuple[Any, ...], **others: Any) -> Remedy:
    """Set numbers that an operator may have been getting by a wire."""
    remedy = setting(info, **{port: numbers}, **others)

    def edit(draft: Draft) -> None:
        place = draft.find(info)
        for link in (
            each for each in place.node.inputs.get(port, ()) if not isinstance(each, Fixed)
        ):
            wiring.disconnect(draft, info, port, None)
            cutting.remove_unread(draft, place._replace(node_id=link.node))
        remedy.edit(draft)

    return replace(remedy, edit=edit)


def _in_a_shape(info: NodeInfo, old: Shape, batch: str, built_for: int) -> BuiltIn | None:
    given = _numbers(info, "shape")
    axis = next(at for at, size in enumerate(old) if batch in symbols_in(size))
    may_copy = info.is_operator and not info.attributes.get("allowzero")
    if not given or (not axis and given[0] in (-1, 0)) or info.attributes.get("axis"):
        return None
    sizes = [old[at] if n == 0 and may_copy and at < len(old) else n for at, n in enumerate(given)]
    rest, one = product(n for n in sizes if n != -1), substitute(old, {batch: 1})
    if rest == 0 or batch in symbols_in(rest):
        return None
    if -1 in sizes and sizes[-1] != -1 and product(one) == rest:
        return None  # The -1 is the batch itself, before the features.
    size = built_for or (
        rest // product(one) if -1 not in sizes else 0 if axis else sizes[0] // one[0]
    )
    if not isinstance(size, int) or size < 1:
        return None
    built = substitute(old, {batch: size})
    new = tuple(product(built) // rest if n == -1 else n for n in sizes)
    if product(new) != product(built):
        return None
    free: Shape | None
    if symbols_in(new):  # The size that is worked out is another, so the batch is copied.
        can_copy = may_copy and old[0] == symbol(batch) and given[0] == size
        free = (0, *given[1:]) if can_copy else None
    else:
        free = _with_free_batch(built, axis, new, size)
    if free and not info.is_operator and len(free) == len(given) and -1 in given:
        # A function can name the batch, and so keep the -1 with which it follows a layer's size.
        at = free.index(-1)
        free = given if given[at] == -1 else splice(given, at, given[at] // size * symbol(batch))
    if free == given:
        return None
    return BuiltIn(
        info, size, f"its shape {given}", _writing(info, "shape", free) if free else None
    )


def _with_free_batch(old: Shape, axis: int, new: Shape, size: int) -> Shape | None:
    """The new shape with -1 at the axis in which the old one's batch ends up."""
    before, through = product(old[:axis]), product(old[: axis + 1])
    if not isinstance(before, int) or not isinstance(through, int):
        return None
    starts = [int(product(new[:at])) for at in range(len(new))]
    own = [at for at, n in enumerate(new) if n == size and before <= starts[at] <= through // size]
    around = [at for at, n in enumerate(new) if starts[at] <= before < starts[at] * int(n)]
    if not own and len(new) == 1 and size == 1:
        return -1, *new
    if not own and around and around[0] and starts[around[0]] == before == through:
        # A batch of one was joined with the steps before it if only the features follow.
        around[0] -= new[around[0] :] == old[axis + 1 :] or around[0] == len(new) - 1
    at = next(iter(own or around), None)
    return None if at is None or new[at] % size else (*new[:at], -1, *new[at + 1 :])


def _in_a_single_row(info: NodeInfo, batch: str) -> BuiltIn | None:
    """A class token or an initial state, which must be repeated for each sample."""
    is_join, many = info.type in JOINS, symbol(batch)
    axis = 0 if is_join or info.attributes.get("layout") else 1
    if not any(feed.desc.shape[axis : axis + 1] == (many,) for feed in feeds(info)):
        return None
    rows, sizes = [], set[int]()
    for port in info.inputs if is_join else STATES:
        for at, source in enumerate(info.inputs.get(port, ())):
            held: Any = source.value if isinstance(source, Fixed) else source
            desc = getattr(info.slots.get(slot_name(port, at), held), "desc", None)
            shape = desc.shape if desc else ()
            if len(shape) > 1 and isinstance(shape[axis], int):
                sizes.add(shape[axis])
                rows.append((port, at, (*shape[:axis], many, *shape[axis + 1 :])))
    joined = info.attributes.get(
        "axis", info.attributes.get("concat_dim", 0 if info.type == "Concat" else 1)
    )
    if not rows or (is_join and joined % len(rows[0][2]) == 0):
        return None

    def edit(draft: Draft) -> None:
        for port, at, shape in rows:
            holding.release(draft, draft.find(info), port, at)
            where = Where(before=info.id, port=port, position=at)
            placing.add(draft, "BroadcastTo", None, where, {"shape": shape})

    what = "one of its inputs" if is_join else "its initial state"
    label = f"Repeat {'that input' if is_join else what} for each sample"
    return BuiltIn(info, max(sizes), what, Remedy(label, edit, (info,)) if sizes == {1} else None)
