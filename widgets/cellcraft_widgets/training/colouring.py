"""A figure for each node, and where it lies between the least and the greatest."""

import math
from collections.abc import Callable, Iterable, Mapping

from cellcraft.api.design import Design
from cellcraft.design.analysis.wires import is_innermost
from cellcraft.design.probe import per_sample
from cellcraft.inside import timings
from cellcraft.inside.passes import rms, run_pass
from cellcraft.training.stage import Stage
from cellcraft_kernel.graph import product
from cellcraft_kernel.numerals import decimal
from cellcraft_widgets.protocol.training import Colours

MOST_IN_PROFILE = 64
LEAST_DECADES = 2
"""Figures that are close get colours that are close."""


def of_structure(design: Design, measure: str) -> Colours:
    figures: dict[str, float] = {}
    for info in filter(is_innermost, design.nodes):
        descs = [] if info.shares else [slot.desc for slot in info.slots.values()]
        if measure == "memory":
            descs += [desc for desc in info.outputs if desc]
        sizes = [
            per_sample(product(d.shape)) * (d.dtype.itemsize if measure == "memory" else 1)
            for d in descs
        ]
        figures |= {info.address: sum(sizes)} if sum(sizes) else {}
    unit = _scaled(("B", "kB", "MB", "GB"), 1) if measure == "memory" else "{:,.0f}".format
    return _coloured(design, figures, sum, unit)


def of_stage(stage: Stage, measure: str) -> Colours:
    if measure == "time":
        seconds = timings(stage.model, *stage.probe[: len(stage.design.inputs)])
        return _coloured(stage.design, seconds, sum, _scaled(("µs", "ms", "s"), 1e-6))
    seen = run_pass(stage.model, stage.probe, training=True, has_labels=True)
    arrays = {n.address: n.output if measure == "activations" else n.gradient for n in seen}
    figures = {address: rms(array) for address, array in arrays.items() if array is not None}
    return _coloured(stage.design, figures, max, lambda figure: decimal(figure, 2))


def _scaled(units: tuple[str, ...], smallest: float) -> Callable[[float], str]:
    def text(figure: float) -> str:
        power = min(len(units) - 1, int(math.log10(max(figure / smallest, 1))) // 3)
        return f"{decimal(figure / smallest / 1000**power)} {units[power]}"

    return text


def _coloured(
    design: Design,
    by_address: Mapping[str, float],
    combine: Callable[[Iterable[float]], float],
    text: Callable[[float], str],
) -> Colours:
    figures: dict[str, float] = {}
    for info in reversed(design.nodes):
        own = [figures[child.id] for child in info.children if child.id in figures]
        own += [by_address[info.address]] if info.address in by_address else []
        figures |= {info.id: combine(own)} if own else {}
    usable = [figure for figure in figures.values() if 0 < figure < math.inf] or [1]
    high = max(usable)
    decades = max(math.log10(high / min(usable)), LEAST_DECADES)

    def share(figure: float) -> float:
        if not math.isfinite(figure):
            return 1
        return round(1 + math.log10(figure / high) / decades, 3) if figure else 0

    nodes = {id: (share(figure), text(figure)) for id, figure in figures.items()}
    order = [(info.id, info.address) for info in design.nodes if info.address in by_address]
    profile = order if 2 < len(order) <= MOST_IN_PROFILE else []
    return {"nodes": nodes, "ends": (text(high / 10**decades), text(high)), "profile": profile}
