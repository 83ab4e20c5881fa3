"""Ready-made checks. Each takes a `hint`, which should point the way and not give the answer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellcraft.api.design import Design
from cellcraft.design.document.instances import NodeInfo
from cellcraft.lessons.exercise import Check
from cellcraft_kernel.graph import Array, format_shape, substitute
from cellcraft_kernel.graph.dims import symbols_in

__all__ = [
    "accuracy",
    "computes",
    "has",
    "has_parameter",
    "parameters_at_most",
    "runs",
    "shape",
]

MAX_MULTIPLY_ADDS = 2 * 10**9
"""For one sample. A costlier network is not run, so that one submission cannot hold up the rest."""


def in_use(design: Design) -> list[NodeInfo]:
    """The nodes that an output depends on. One that is left lying on the canvas does not count."""
    return [node for node in design.nodes if any(inner.live for inner in node.walk())]


def runs(hint: str = "Find the first node that is marked, and compare it with its input.") -> Check:
    def test(design: Design) -> tuple[bool, str]:
        faulty = [problem.node for problem in design.problems if problem.severity == "error"]
        return not faulty, f"it stops at {faulty[0] or 'its end'}" if faulty else ""

    return Check("The network runs", test, hint)


def has(*types: str, at_least: int = 1, at_most: int | None = None, hint: str = "") -> Check:
    """Check that the design has so many nodes of any of these types."""

    def test(design: Design) -> tuple[bool, str]:
        count = sum(node.type.rpartition(".")[2] in types for node in in_use(design))
        passed = at_least <= count <= (count if at_most is None else at_most)
        return passed, "" if passed else f"it has {count}"

    amount = f"at least {at_least}" if at_most is None else f"{at_least} to {at_most}"
    amount = "no" if at_most == 0 else f"exactly {at_most}" if at_most == at_least else amount
    return Check(f"It uses {amount} {' or '.join(types)}", test, hint)


def shape(node: str | None, sizes: Sequence[int | str], hint: str = "") -> Check:
    """The shape that a node gives, or with None the network. A name such as "N" is any size."""

    def test(design: Design) -> tuple[bool, str]:
        descs = design.node(node).outputs if node else list(design.outputs.values())
        if not descs or descs[0] is None:
            return False, "its shape is not known yet"
        found = descs[0].shape
        pairs = zip(sizes, found, strict=False)
        passed = len(found) == len(sizes) and all(isinstance(a, str) or a == b for a, b in pairs)
        return passed, "" if passed else f"it gives {format_shape(found)}"

    return Check(f"{node or 'The network'} gives {format_shape(sizes)}", test, hint)


def has_parameter(name: str, hint: str = "") -> Check:
    def test(design: Design) -> bool:
        return any(name in node.parameters for node in in_use(design))

    return Check(f"It has a parameter named {name}", test, hint)


def parameters_at_most(count: int, hint: str = "The Summary tab shows where they are.") -> Check:
    def test(design: Design) -> tuple[bool, str]:
        design.require_runnable()
        return (found := design.summary().parameters) <= count, f"it has {found:,}"

    return Check(f"It has at most {count:,} parameters", test, hint)


def computes(goal: str, function: Callable[..., Array], hint: str = "") -> Check:
    """The first output equals `function` of the inputs, which are random arrays."""

    def test(design: Design) -> bool:
        random, descs = np.random.default_rng(0), design.inputs
        sizes = dict.fromkeys(symbols_in(tuple(desc.shape for desc in descs.values())), 5)
        inputs = {
            name: random.standard_normal(substitute(desc.shape, sizes)).astype(desc.dtype)
            for name, desc in descs.items()
        }
        got = next(iter(design.run(inputs).values()))
        try:
            wanted = function(*inputs.values())
        except (TypeError, ValueError):  # The design has other inputs than the task asks for.
            return False
        return got.shape == wanted.shape and np.allclose(got, wanted, 1e-3, 1e-4)

    return Check(goal, test, hint)


def accuracy(data: Callable[[], Any], at_least: float, hint: str = "Train it.") -> Check:
    """Check the accuracy of the design's present weights, on the Dataset that `data` returns."""

    def test(design: Design) -> tuple[bool, str]:
        if design.summary().multiply_adds > MAX_MULTIPLY_ADDS:
            return False, "it is too large to be checked"
        samples, right = data(), 0
        for start in range(0, len(samples), 250):
            part = samples[start : start + 250]
            scores = next(iter(design.run(part.inputs).values()))
            if scores.ndim != 2 or len(scores) != len(part):
                return False, "it does not give a score for each class"
            right += int((scores.argmax(1) == part.labels).sum())
        return right / len(samples) >= at_least, f"it gets {right / len(samples):.1%}"

    return Check(f"It gets {at_least:.0%} of unseen samples right", test, hint, is_slow=True)
