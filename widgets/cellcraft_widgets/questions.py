"""What the inspector, Find and the text tabs ask about a design."""

import math
from collections import Counter

from cellcraft.api.design import Design
from cellcraft.design.analysis.listing import Listing
from cellcraft.design.analysis.wires import is_innermost
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.names import check_name
from cellcraft.design.document.structure import ROOT, Argument
from cellcraft.design.edits.arguments import free_argument
from cellcraft.design.edits.composites import is_composite
from cellcraft.design.probe import per_sample
from cellcraft.render.summary import cost_unit
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import TensorDesc, format_shape, product
from cellcraft_widgets import fields, settings
from cellcraft_widgets.canvas.cards import CONTAINERS, parameter_count
from cellcraft_widgets.protocol import action
from cellcraft_widgets.protocol.panels import (
    Details,
    Field,
    ListingText,
    Match,
    Origin,
    SummaryRow,
    SummaryTable,
)

MOST_MATCHES = 50
CODE_TARGETS = {"Cellcraft": "cellcraft", "MindSpore": "mindspore", "PyTorch": "torch", "GE": "ge"}


class Questions:
    def __init__(self, design: Design) -> None:
        self._design = design

    def _info(self, node: str) -> NodeInfo:
        return self._design.node(node) if node else self._design.root

    @action
    def inspect(self, node: str) -> Details:
        info = self._info(node)
        member = info.reuses or info
        # A block's Input takes whatever it is given, so its shape and dtype mean nothing.
        is_port = member.kind == "input" and member.parent is not None
        described = [] if is_port else _attribute_fields(member)
        if member.kind == "block":
            described.append(fields.class_name(member.type))
            packing = self._design.document.blocks[member.node.block].packing
            if len(member.ports) > 1 or packing != "separate":
                described.append(fields.describe(fields.PACKING, packing, "set", "Takes inputs"))
        if not node:
            described += settings.describe(self._design, {"fixes": True})
        help = info.node_type.help if node else "Select a node to see and change its attributes."
        return {
            "id": node,
            "help": help.replace("`", ""),
            "fields": described,
            "composite": is_composite(member),
            "facts": _facts(info, cost_unit(self._design.root)),
        }

    @action
    def check(self, node: str, name: str, text: str) -> None:
        info = self._info(node)
        if name == fields.CLASS_NAME:
            check_name(text.strip())
        elif not node:
            settings.from_text(self._design, name, text)
        elif name in info.node_type.attributes:
            fields.parse(info.node_type.attributes[name], text, info.address)

    @action
    def find(self, query: str, like: str | None) -> list[Match]:
        """The nodes that match a search.

        With `like`, only the other members of that node's type.
        """
        wanted = query.strip().lower()
        model = None if like is None else self._design.node(like)
        ranked: list[tuple[int, Match]] = []
        for info in self._design.nodes:
            if model and (info is model or info.type != model.type or info.reuses):
                continue
            address = info.address.lower()
            parameter = next((name for name in info.parameters if wanted in name.lower()), None)
            ways = [address == wanted, wanted in address, wanted in info.type.lower(), parameter]
            rank = next((rank for rank, matches in enumerate(ways) if matches), None)
            if rank is not None:
                detail = parameter if parameter and rank == 3 else info.type
                ranked.append((rank, {"id": info.id, "address": info.address, "detail": detail}))
        return [match for _, match in sorted(ranked, key=lambda pair: pair[0])[:MOST_MATCHES]]

    @action
    def tree(self) -> ListingText:
        return _listing(self._design.tree())

    @action
    def code(self, target: str) -> ListingText:
        if target not in CODE_TARGETS:
            raise InvalidValueError(f"There is no code for {target!r:.80}.")
        return _listing(self._design.to_code(CODE_TARGETS[target]))

    @action
    def summary(self) -> SummaryTable:
        summary = self._design.summary()

        def counts(*figures: int) -> list[str]:
            return [f"{figure:,}" if figure else "" for figure in figures]

        rows: list[SummaryRow] = [
            {
                "node": row.node_id,
                "cells": [
                    *("  " * row.depth + row.address, row.type, row.output),
                    *counts(row.parameters, row.multiply_adds),
                ],
            }
            for row in summary.rows
        ]
        total = ["Total", f"{summary.trainable:,} trainable", ""]
        rows.append(
            {"node": None, "cells": total + counts(summary.parameters, summary.multiply_adds)}
        )
        return {"columns": ["Node", "Type", "Output", "Parameters", "Multiply-adds"], "rows": rows}


def _listing(listing: Listing) -> ListingText:
    return {"text": str(listing), "lines": dict(listing.lines)}


def _attribute_fields(info: NodeInfo) -> list[Field]:
    """The common ones first, and among them the sizes that follow the input last."""
    described = []
    for name, attribute in sorted(
        info.node_type.attributes.items(), key=lambda a: a[1].is_inferred
    ):
        origin: Origin = "follows" if attribute.is_inferred else "default"
        value = (info.resolved or {}).get(name, attribute.default)
        if name in info.attributes:
            origin, value = "set", info.attributes[name]
        if isinstance(info.node.attributes.get(name), Argument):
            origin = "argument"
        field = fields.describe(attribute, value, origin)
        if info.block.id != ROOT and not info.is_operator and origin != "follows":
            field["argument"] = free_argument(info, name)
        described.append(field)
    return described


def _size(descs: list[TensorDesc]) -> str:
    size = sum(
        count * per_sample(product(desc.shape)) * desc.dtype.itemsize
        for desc, count in Counter(descs).items()
    )
    power = min(3, int(math.log10(size or 1)) // 3)
    return f"{size / 1000**power:.3g} {('B', 'kB', 'MB', 'GB')[power]}"


def _facts(info: NodeInfo, unit: str) -> list[tuple[str, str]]:
    inside = info.walk()
    outputs = (
        info.outputs if info.id else [o.outputs[0] for o in info.children if o.kind == "output"]
    )
    weights = [slot.desc for node in inside if not node.shares for slot in node.slots.values()]
    computed = [desc for node in inside if is_innermost(node) for desc in node.outputs if desc]
    shapes = ", ".join(format_shape(desc.shape) if desc else "unknown" for desc in outputs)
    has_images = any(desc and desc.rank == 4 for desc in outputs)
    field = info.receptive_field if has_images or info.receptive_field != 1 else None
    facts = {
        # A CellList is never called, so only its members have outputs.
        "Output": "" if info.kind == "list" else shapes,
        "Parameters": f"{parameter_count(info):,}" if weights or info.kind in CONTAINERS else "",
        **{name: format_shape(slot.desc.shape) for name, slot in info.slots.items()},
        "Shares the weights of": info.shares.address if info.shares else "",
        "Calls again": info.reuses.address if info.reuses else "",
        f"Multiply-adds a {unit}": f"{info.multiply_adds:,}" if info.multiply_adds else "",
        "Memory, weights": _size(weights) if weights else "",
        f"Memory a {unit}": _size(computed) if computed else "",
        "Receptive field": f"{field:,} px" if field else "",
    }
    return [(name, value) for name, value in facts.items() if value]
