"""Finding the blocks that a graph repeats, where it has no scopes to tell them."""

from collections.abc import Iterator, Sequence

from cellcraft.convert.raising.placing import (
    ENDING_A_BLOCK,
    LONGEST_BRANCH,
    Placing,
    common_prefix,
    has_weights,
)
from cellcraft.convert.raising.selection import Step
from cellcraft.design.tracing.programs.program import Return

SHORTEST_CHAIN = FEWEST_CHAINS = 3
"""Layers in a row are a block if they are this many, and occur this often. Branches need twice."""


def group_repeats(steps: Sequence[Step], placing: Placing) -> None:
    """Give each stretch of the top level that occurs again a scope, of one class with its likes."""
    main = [s for s in steps if s not in placing.sideline and not isinstance(s.call.target, Return)]
    likes: dict[tuple[object, ...], list[list[Step]]] = {}
    for stretch, has_branches in _stretches(main, placing):
        is_free = all(not step.scope and not step.is_settled for step in stretch)
        if is_free and len(stretch) >= SHORTEST_CHAIN and any(map(has_weights, stretch)):
            likes.setdefault((has_branches, *_outline(stretch)), []).append(stretch)
    repeated = [
        each for key, each in likes.items() if len(each) >= (2 if key[0] else FEWEST_CHAINS)
    ]
    ranks = {step: rank for rank, step in enumerate(steps)}
    blocks = sorted((stretch for each in repeated for stretch in each), key=lambda s: ranks[s[0]])
    names = list(map(_shared_name, blocks))
    taken = {step.scope[0] for step in steps if step.scope}
    if len(set(names) - {""} - taken) < len(names):
        numbered = (f"block{number + 1}" for number in range(len(blocks) + len(taken)))
        names = [name for name in numbered if name not in taken]
    for stretch, name in zip(blocks, names, strict=False):
        for step in stretch:
            step.scope, step.name = (name,), ""
    classes: list[str] = []
    for each in repeated:
        classes.append(kind := _class_name(each[0]))
        name = f"{kind}{classes.count(kind)}" if classes.count(kind) > 1 else kind
        placing.classes |= {stretch[0].scope or (): name for stretch in each}


def _stretches(steps: Sequence[Step], placing: Placing) -> Iterator[tuple[list[Step], bool]]:
    """The parts between the places where one tensor carries everything, each with the activations
    and norms that follow it, and whether it has branches."""
    ranks = {step: rank for rank, step in enumerate(steps)}
    last_reads: dict[object, int] = {}
    first_reads: dict[object, int] = {}
    for rank, step in enumerate(steps):
        for tensor in (t for t in step.call.reads if not t.value.has_array):
            if rank - first_reads.setdefault(tensor.value, rank) <= LONGEST_BRANCH:
                last_reads[tensor.value] = rank
    sideline = {tensor.value for step in placing.sideline for tensor in step.call.results}
    live: set[object] = set()
    stretch: list[Step] = []
    start, has_branches = 0, False
    for step, rank in ranks.items():
        made = (
            t.value
            for t in step.call.results
            if first_reads.get(t.value, rank) <= rank + LONGEST_BRANCH
        )
        live |= {*made, *(tensor.value for tensor in step.call.reads)} - sideline
        live = {value for value in live if last_reads.get(value, rank) > rank}
        if len(live) > 1 and rank < len(steps) - 1:
            continue
        part, start = steps[start : rank + 1], rank + 1
        if len(part) > 1 or _family(step) not in ENDING_A_BLOCK:
            yield stretch, has_branches
            stretch, has_branches = [], len(part) > 1
        stretch += part
    yield stretch, has_branches


def _family(step: Step) -> str:
    return step.node_type.family if step.node_type else ""


def _outline(stretch: Sequence[Step]) -> Iterator[tuple[object, ...]]:
    places = {t.value: place for place, step in enumerate(stretch) for t in step.call.results}
    return ((step.type, *(places.get(t.value) for t in step.call.reads)) for step in stretch)


def _shared_name(stretch: Sequence[Step]) -> str:
    """The whole words with which the names of its matrices' layers begin: `res2a` of `res2a_b`."""
    named = (step for step in stretch if _family(step) in ("convolution", "dense"))
    return "_".join(common_prefix(tuple(step.name.split("_")) for step in named))


def _class_name(stretch: Sequence[Step]) -> str:
    types = {step.type for step in stretch}
    by_type = {"ScaledDotProductAttention": "Attention", "Concat": "Branches", "Add": "Residual"}
    chain = "ConvBlock" if "convolution" in map(_family, stretch) else "DenseBlock"
    return next((name for type, name in by_type.items() if type in types), chain)
