"""The end of a network that belongs to its old task, and the layers that take its place."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any

from cellcraft.design.analysis.problems import first_signal
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.edits import cutting, placing, wiring
from cellcraft.design.edits.draft import Draft
from cellcraft.design.edits.placing import Where
from cellcraft.design.review.advice import PASSING
from cellcraft.design.review.network import feeds
from cellcraft.design.review.remedies import Remedy, inserting, setting
from cellcraft_kernel.graph import Shape, TensorDesc

MOST_STEPS = 256
SOFTMAXES = frozenset(("Softmax", "LogSoftmax"))
POOLING = frozenset(("ReduceMean", "AveragePool", "Relu"))
WIDE = 256
"""Channels. Images of this many are a backbone's features, which are pooled and not flattened."""


def _before(signal: Signal | None) -> Iterator[Signal]:
    """A tensor and those that it was made from, along the wires that carry the samples."""
    for _ in range(MOST_STEPS):
        if signal is None or signal.desc is None:
            return
        yield signal
        given = [feed.signal for feed in feeds(signal.source) if feed.desc.dtype.kind == "f"]
        moving = [
            each for each in given if each.desc and not all(type(n) is int for n in each.desc.shape)
        ]
        signal = next(iter(moving or given), None)


def _does(info: NodeInfo) -> set[str]:
    """The kernel's operators by which a node changes values."""
    return set(info.probe.operators) - PASSING if info.probe else {"unknown"}


def is_passing(info: NodeInfo) -> bool:
    """Whether a node hands on the values that it gets, at most in another shape."""
    return info.kind != "input" and not _does(info)


def _is_product(info: NodeInfo) -> bool:
    return (
        bool(_does(info) & {"Gemm", "MatMul"})
        and _does(info) <= {"Gemm", "MatMul", "Add"}
        and _has_weights(info)
    )


def _has_weights(info: NodeInfo) -> bool:
    """Whether all but one of its operands are stored, in it or in nodes of their own."""
    return sum(not _is_stored(feed.source) for feed in feeds(info)) == 1 and bool(
        info.slots or feeds(info)[1:]
    )


def _is_stored(info: NodeInfo) -> bool:
    is_passing = info.kind != "input" and not (info.probe and _does(info))
    return is_passing and all(_is_stored(feed.source) for feed in feeds(info))


def old_head(signal: Signal) -> tuple[list[NodeInfo], Signal]:
    """The nodes from a classifier's last weights to its output, last first, and what they read.

    Without such a head, they are the softmax that ends the network, if there is one.
    """
    nodes: list[NodeInfo] = []
    fallback: tuple[list[NodeInfo], Signal] = [], signal
    for result, given in pairwise(_before(signal)):
        info, does = result.source, _does(result.source)
        nodes.append(info)
        is_classifier = bool(fallback[0])
        is_single = given.desc and given.desc.shape[2:] == (1, 1)
        if _is_product(info) and (info.is_operator or is_classifier):
            return nodes, given
        if "Conv" in does and (is_classifier or (info.is_operator and is_single)):
            return nodes, given
        if does and (does <= SOFTMAXES or (info.is_operator and does == {"Sigmoid"})):
            fallback = (list(nodes), given) if does <= SOFTMAXES else fallback
        elif (
            does
            and not (does == {"Add"} and _has_weights(info))
            and not (is_classifier and does <= POOLING)
        ):
            break
    return fallback


def giving(signal: Signal, end: NodeInfo, wanted: Shape, inputs: list[NodeInfo]) -> Remedy:
    """The edit that makes an Output give this shape for each sample."""
    assert signal.desc is not None
    scores = first_signal(signal.source) if _does(signal.source) & SOFTMAXES else None
    last = (scores or signal).source if "Softmax" in signal.source.type else signal.source
    given = signal.desc.shape[1:]
    is_last_enough = (last.type == "Dense" and len(given) == 1) or last.type.startswith("Conv")
    if is_last_enough and wanted and given[1:] == wanted[1:] and "out_channels" in last.attributes:
        return setting(last, out_channels=wanted[0])
    if len(wanted) == 3 and given[1:] == wanted[1:] and not scores:
        label = f"Add a 1×1 Conv2d of {wanted[0]} before {end.address}"
        return inserting("Conv2d", end, label=label, out_channels=wanted[0], kernel_size=1)
    gone, features = old_head(signal)
    if len(wanted) != 1:
        gone, features = (
            ([signal.source], scores) if scores and last is not signal.source else ([], signal)
        )
    assert features.desc is not None
    size = math.prod(map(int, wanted))
    layers = _to_vectors(features, end, inputs, may_pool=len(wanted) == 1)
    values: dict[str, Any] = {"out_channels": size}
    if features.desc.dtype in ("float16", "float64"):
        values["dtype"] = features.desc.dtype.name
    layers += [(f"a Dense layer of {size}", inserting("Dense", end, **values))]
    layers += [("a Reshape", inserting("Reshape", end, shape=(-1, *wanted)))] * (len(wanted) != 1)
    added = " and ".join(name for name, _ in layers)
    label = f"Add {added} before {end.address}"
    if named := [info.address for info in reversed(gone)]:
        span = " and ".join(named) if len(named) < 3 else f"{named[0]} and all after it"
        label = f"Replace {span} with {added}"
    steps = [*map(dropping_node, gone), *(remedy for _, remedy in layers)]
    return replace(reduce(Remedy.then, steps), label=label)


def scoring_tokens(signal: Signal, end: NodeInfo, count: int) -> Remedy | None:
    """The edit that makes an Output give so many scores at each step, if it has the steps.

    A layer across the steps would see the tokens that it is to predict, so none is added.
    """
    if signal.desc is None or signal.desc.rank != 3:
        return None
    if signal.source.type == "Dense" and "out_channels" in signal.source.attributes:
        return setting(signal.source, out_channels=count)
    label = f"Add a Dense layer of {count} before {end.address}"
    return inserting("Dense", end, label=label, out_channels=count)


def dropping_node(info: NodeInfo) -> Remedy:
    """Remove a node from the samples' way, with the weights and sizes that were wired to it."""

    def edit(draft: Draft) -> None:
        place = draft.find(info)
        links = list(place.node.links())
        kept = [f for f in feeds(info) if not _is_stored(f.source) and f.desc.dtype.kind == "f"][:1]
        if kept and links[1:]:
            main = place.node.inputs[kept[0].port][kept[0].position]
            place.block.put(replace(place.node, inputs={kept[0].port: (main,)}))
        placing.remove(draft, place)
        for link in links:
            cutting.remove_unread(draft, place._replace(node_id=link.node))

    return Remedy(f"Remove {info.address}", edit, (info,))


def _to_vectors(
    features: Signal, end: NodeInfo, inputs: list[NodeInfo], may_pool: bool
) -> list[tuple[str, Remedy]]:
    """The layers that make a vector of each sample's features. An encoder's are averaged."""
    desc = features.desc
    assert desc is not None
    flatten = [("a Flatten", inserting("Flatten", end))] * (desc.rank != 2)
    earlier = [each.source for each in _before(features)]
    is_free = not all(type(size) is int for size in desc.shape[1:])
    is_encoder = is_free or any(info.is_operator for info in earlier)
    if may_pool and desc.rank == 4 and desc.shape[2:] != (1, 1):
        if not (is_encoder or int(desc.shape[1]) >= WIDE):
            return flatten
        if _has_channels_last(earlier):
            return [("a mean over the image", inserting("ReduceMean", end, axis=(1, 2)))]
        return [
            ("an AdaptiveAvgPool2d", inserting("AdaptiveAvgPool2d", end, output_size=1)),
            *flatten,
        ]
    attends = any(
        {"Attention", "LayerNormalization", "Softmax"} & _does(info) or info.type == "RMSNorm"
        for info in earlier
    )
    if not (may_pool and desc.rank == 3 and (is_encoder or attends)):
        return flatten
    nearest = next(
        (info for info in earlier if info.multiply_adds or "Transpose" in info.type), end
    )
    axis = 2 if "Conv" in _does(nearest) else 1
    masks = [
        i
        for i in inputs
        if "mask" in i.name.lower() and i.outputs[0] and i.outputs[0].shape == desc.shape[:2]
    ]
    if masks and axis == 1:
        return [(f"a mean over the steps in {masks[0].address}", _masked_mean(masks[0], end, desc))]
    return [("a mean over the steps", inserting("ReduceMean", end, axis=axis))]


def _has_channels_last(earlier: list[NodeInfo]) -> bool:
    """Whether the images were transposed after the last convolution."""
    for info in earlier:
        for node in reversed(info.probe.graph.nodes if info.probe else ()):
            if node.operator.name in ("Conv", "Transpose") and node.output.desc.rank == 4:
                return node.operator.attributes.get("perm") == (0, 2, 3, 1)
    return False


def _masked_mean(mask: NodeInfo, end: NodeInfo, desc: TensorDesc) -> Remedy:
    def edit(draft: Draft) -> None:
        def after(source: object, type: str, **values: Any) -> str:
            added = placing.add(draft, type, None, Where(loose=True), values).id
            wiring.connect(draft, source, added, None, 0, None)
            return added

        def before_end(type: str, other: str | None = None, **values: Any) -> None:
            added = placing.add(draft, type, None, Where(before=end.id), values).id
            if other:
                wiring.connect(draft, other, added, "other", 0, None)

        shares = after(after(mask, "Cast", dtype=desc.dtype.name), "ExpandDims", axis=2)
        before_end("Mul", shares)
        before_end("ReduceSum", dim=1)
        before_end("Div", after(shares, "ReduceSum", dim=1))

    return Remedy("Average over the steps", edit, (end, mask))
