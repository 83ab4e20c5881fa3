"""Attention's two products against a cache, a head at a time."""

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cpu.calls import Work, shared
from cellcraft_kernel.devices.cpu.lowering.context import LoweringContext, lowers
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish
from cellcraft_kernel.devices.cpu.program import FLOAT
from cellcraft_kernel.graph import Node
from cellcraft_kernel.operators.decoding import CachedMix, CachedScores


@lowers(CachedScores, CachedMix, accepts=lambda node: node.output.dtype == FLOAT)
def cached_product(context: LoweringContext, node: Node, _: Finish) -> View:
    program, (own, new, cache, positions) = context.program, map(context.dense, node.inputs)
    (heads, rows), (groups, capacity, features) = own.shape[:2], cache.shape
    result, work = program.allocate(node.output.sizes), Work.of(heads, rows * cache.size // 8 + 1)
    program.call(
        "decoding.scores" if isinstance(node.operator, CachedScores) else "decoding.mix", work,
        own=work.reads(own), new=shared(new), cache=shared(cache), positions=shared(positions),
        result=work.writes(result), first_head=work.start(heads), heads=work.portion(heads),
        heads_per_group=heads // groups, rows=rows, capacity=capacity, features=features,
        fault=program.fault,
    )  # fmt: skip
    return result
