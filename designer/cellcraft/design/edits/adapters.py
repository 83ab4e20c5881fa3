"""Giving Dense layers low-rank adapters, and merging those into their weights."""

import glob
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np

from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.document.structure import Link
from cellcraft.design.edits import attributes
from cellcraft.design.edits.draft import Draft
from cellcraft.design.edits.variants import make_variant
from cellcraft.design.probe import construct_blank
from cellcraft.design.view import DesignView
from cellcraft.design.weights.pool import tie_target
from cellcraft.nn.dense import ADAPTER_SLOTS, Dense
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array, TensorDesc, Weight

Weights = Mapping[str, Mapping[str, Parameter]]
RANK = "adapter_rank"


def has_adapter(info: NodeInfo) -> bool:
    return ADAPTER_SLOTS[0] in info.slots


def choose(design: DesignView, references: Sequence[Any] | None) -> set[str]:
    """The addresses of the Dense layers that these addresses, ids or patterns name or hold."""
    found = {each: info for info in design.nodes for each in _dense_addresses(info)}
    if not found:
        has_operators = any(info.is_operator for info in design.nodes)
        remedy = " Turn its operators into layers first." * has_operators
        raise InvalidValueError(f"{design.name} has no Dense layer to adapt.{remedy}")
    if references is None:
        return {each for each, info in found.items() if not info.shares}
    if not references:
        raise InvalidValueError("Choose at least one Dense layer to adapt.")
    addresses: set[str] = set()
    for given in references:
        pattern = name = given
        if not (isinstance(given, str) and (given in found or "*" in given)):
            info = design.node(given)
            pattern, name = glob.escape((info.reuses or info).address) or "*", info
        matched = {a for a in found if fnmatchcase(a, pattern) or fnmatchcase(a, f"{pattern}.*")}
        if not matched:
            raise InvalidValueError(
                f"Adapters go on Dense layers, such as {next(iter(found))}, and there is none in "
                f"{name}."
            )
        addresses |= matched
    return addresses


def closed_holder(nodes: Sequence[NodeInfo], addresses: Set[str]) -> NodeInfo | None:
    """A layer, such as attention, that has to become a block for a Dense in it to be reached."""
    return next((i for i in nodes if ({*_dense_addresses(i)} - {i.address}) & addresses), None)


def _dense_addresses(info: NodeInfo) -> Iterator[str]:
    """The node's own if it is or acts as a Dense layer, or else those of the ones in a layer."""
    if (info.kind == "layer" and info.type == "Dense") or _product_parts(info):
        yield info.address
    elif info.kind == "layer" and any("." in slot for slot in info.slots):
        layer = construct_blank(info.node_type, info.resolved or {})
        for name, cell in layer.cells_and_names():
            if isinstance(cell, Dense):
                yield f"{info.address}.{name}".removeprefix(".")


def _product_parts(info: NodeInfo) -> tuple[NodeInfo, NodeInfo | None] | None:
    """The matrix and the bias of a block that is only `x @ matrix + bias`, as GPT-2's Conv1D is."""
    if info.kind != "block":
        return None
    parts: dict[str, list[NodeInfo]] = {}
    for each in info.children:
        rank = f"rank {each.slots[''].desc.rank}" if "" in each.slots else None
        parts.setdefault(rank or each.node_type.operator or each.type, []).append(each)
    for rearranging in ("Reshape", "FlattenFunction"):
        parts.pop(rearranging, None)
    plain = {"Input", "Output", "@", "rank 2"}
    if parts.keys() not in (plain, plain | {"+", "rank 1"}) or any(p[1:] for p in parts.values()):
        return None
    found = {role: each for role, (each,) in parts.items()}
    matrix, bias, (*_, factor) = found["rank 2"], found.get("rank 1"), found["@"].node.links()
    given, result = (_first_desc(each) for each in (found["Input"].signals, info.signals))
    inputs, outputs = matrix.slots[""].desc.shape
    fits = (
        all(each.live for each in found.values())
        and factor == Link(matrix.node.id)
        and (bias is None or bias.slots[""].desc.shape == (outputs,))
        and given
        and result
        and (given.shape[-1:], result.shape) == ((inputs,), (*given.shape[:-1], outputs))
    )
    return (matrix, bias) if fits else None


def _first_desc(signals: Sequence[Signal | None]) -> TensorDesc | None:
    return signals[0].desc if signals and signals[0] else None


def adapt(
    draft: Draft, nodes: Sequence[NodeInfo], chosen: Sequence[NodeInfo], rank: int, weights: Weights
) -> None:
    """Give the chosen Dense layers adapters, and freeze every other node that has none."""

    def twins(info: NodeInfo) -> Iterator[NodeInfo]:
        return (each for each in nodes if each.block is info.block and each.node is info.node)

    def sizes(info: NodeInfo) -> object:
        return [slot.desc for each in info.walk() for slot in each.slots.values()]

    ids = {info.id for info in chosen}
    for info in chosen:
        differs = (
            t.id not in ids or (t.kind == "block" and sizes(t) != sizes(info)) for t in twins(info)
        )
        if any(differs):
            make_variant(draft, draft.find(info).chain)
    for info in chosen:
        if parts := _product_parts(info):
            _as_dense(draft, info, *parts, weights)
        attributes.set_values(draft, draft.find(info), {RANK: rank})
    learning = ids | {info.id for info in nodes if has_adapter(info) and not info.frozen}
    draft.frozen = {info.id for info in nodes if info.slots} - learning


def _as_dense(
    draft: Draft, info: NodeInfo, matrix: NodeInfo, bias: NodeInfo | None, weights: Weights
) -> None:
    place, weight = draft.find(info), weights[matrix.id][""].value
    inputs, outputs = weight.sizes
    values = {"out_channels": outputs, "has_bias": bias is not None, "dtype": weight.dtype.name}
    ports = dict(zip(["x"], place.node.inputs.values(), strict=False))  # None in a sequence.
    place.block.put(replace(place.node, type="Dense", block="", attributes=values, inputs=ports))
    attributes.prune_arguments(draft, place.block)
    fetch, desc = weight.remember(), TensorDesc((outputs, inputs), weight.dtype)
    turned = Weight(desc, lambda: np.ascontiguousarray(fetch().T))
    draft.pool.adopt(info.id, "weight", Parameter.from_weight(turned))
    if bias is not None:
        draft.pool.adopt(info.id, "bias", weights[bias.id][""])


def merge(draft: Draft, nodes: Sequence[NodeInfo], weights: Weights) -> None:
    """Add each adapter's product to a copy of its layer's weight, and remove the adapter.

    A weight that is shared with a layer that has no adapter, or another one, is parted from it.
    """
    adapted = [info for info in nodes if has_adapter(info)]
    ids, ties = {info.id for info in adapted}, dict(draft.ties)
    for info in nodes:
        for slot in info.slots:
            owner = tie_target(ties, info.id, slot)
            ends = [(info.id, slot), owner] if owner and f"{info.id}:{slot}" in ties else []
            if any(id in ids and name == "weight" for id, name in ends):
                del draft.ties[f"{info.id}:{slot}"]
                draft.pool.adopt(info.id, slot, weights[info.id][slot])
    for info in adapted:
        base, down, up = (weights[info.id][slot].value for slot in ("weight", *ADAPTER_SLOTS))
        total = partial(_merged, base.remember(), down.remember(), up.remember())
        draft.pool.adopt(info.id, "weight", Parameter.from_weight(Weight(base.desc, total)))
        for slot in ADAPTER_SLOTS:
            draft.pool.drop(info.id, slot)
        attributes.drop(draft, draft.find(info), (RANK,))


def _merged(base: Callable[[], Array], down: Callable[[], Array], up: Callable[[], Array]) -> Array:
    return np.asarray(base() + up() @ down())
