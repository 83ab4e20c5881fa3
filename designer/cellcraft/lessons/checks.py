"""Ready-made checks. Each takes a `hint`, which should point the way and not give the answer."""

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cellcraft.api.design import Design
from cellcraft.catalogue.registry import NODE_TYPES, suggestion
from cellcraft.data.aligning import as_trained
from cellcraft.data.loading import load
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.node_types import STRUCTURAL
from cellcraft.design.operators.registry import NAMESPACES, OPERATOR_TYPES, load_namespace
from cellcraft.inside import scores as task_scores
from cellcraft.lessons.exercise import Check, ExerciseError
from cellcraft.model import Model
from cellcraft.model.datasets import meet
from cellcraft.nn.activations import ACTIVATIONS
from cellcraft_kernel.arguments import check_count, check_number
from cellcraft_kernel.data.conversion import converted
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tasks import NEXT_TOKEN, task_of
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array, format_shape, substitute
from cellcraft_kernel.graph.dims import symbols_in
from cellcraft_kernel.training.scoring import ERRORS, SHARES, Score

__all__ = [
    "accuracy",
    "computes",
    "has",
    "has_parameter",
    "parameters_at_most",
    "runs",
    "score",
    "shape",
]

MISSPELT = 0.8
"""How alike a name is to a type's, from 0 to 1, to be taken for a slip."""
MAX_MULTIPLY_ADDS = 2 * 10**9
"""For one sample. A costlier network is not run, so that one submission cannot hold up the rest."""
SCORES = sorted({*SHARES, *ERRORS, "AUC", "R²"})


def in_use(design: Design) -> list[NodeInfo]:
    """The nodes that an output depends on. One that is left lying on the canvas does not count."""
    return [node for node in design.nodes if any(inner.live for inner in node.walk())]


def runs(hint: str = "Find the first node that is marked, and compare it with its input.") -> Check:
    def test(design: Design) -> tuple[bool, str]:
        faulty = [problem.node for problem in design.problems if problem.severity == "error"]
        return not faulty, f"it stops at {faulty[0] or 'its end'}" if faulty else ""

    return Check("The network runs", test, hint)


def has(*types: str, at_least: int = 1, at_most: int | None = None, hint: str = "") -> Check:
    """Check that the design has so many nodes of any of these types, or blocks of these names.

    An activation that is chosen in a layer counts. `at_most=0` asks for none.
    """
    least = 0 if at_most == 0 else check_count("at_least", at_least, 0)
    most = math.inf if at_most is None else check_count("at_most", at_most, least)
    if not types:
        raise InvalidValueError('Name a type of node, as in has("ReLU").')

    def test(design: Design) -> tuple[bool, str]:
        count = sum(name in types for node in in_use(design) for name in _types_in(node))
        passed = least <= count <= most
        return passed, "" if passed else f"it has {count}"

    amount = f"at least {least}" if at_most is None else f"{least} to {at_most}"
    amount = "no" if at_most == 0 else f"exactly {at_most}" if at_most == least else amount
    return Check(f"It uses {amount} {' or '.join(map(_named, types))}", test, hint)


def _types_in(node: NodeInfo) -> set[str]:
    chosen = node.attributes.get("activation") if node.kind == "layer" else None
    activation = ACTIVATIONS[chosen] if isinstance(chosen, str) else type(chosen)
    return {node.type, node.type.rpartition(".")[2], activation.__name__}


def _named(type_name: str) -> str:
    """A type's name in a goal. One that is no type's is a block's, unless it looks misspelt."""
    if type_name in NODE_TYPES or type_name in STRUCTURAL:
        return type_name
    for namespace in NAMESPACES:
        load_namespace(namespace)
    known = [*NODE_TYPES, *STRUCTURAL, *OPERATOR_TYPES]
    if type_name in known or type_name in (name.rpartition(".")[2] for name in known):
        return type_name
    if offer := suggestion(type_name, (name for name in known if "." not in name), MISSPELT):
        raise InvalidValueError(f"There is no node type {type_name!r}.{offer}")
    return f"block named {type_name}"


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
    """Check the accuracy of the design's present weights, on the Dataset that `data` returns.

    The samples are prepared as they were for the design's training.
    """
    check_number("at_least", at_least, 0, 1)

    def test(design: Design) -> tuple[bool, str]:
        samples, right = _as_trained(design, _teachers(data, design)), 0
        if design.summary().multiply_adds > MAX_MULTIPLY_ADDS:
            return False, "it is too large to be checked"
        for start in range(0, len(samples), 250):
            part = samples[start : start + 250]
            scores = next(iter(design.run(part.inputs).values()))
            if scores.ndim != 2 or len(scores) != len(part):
                return False, "it does not give a score for each class"
            right += int((scores.argmax(1) == part.labels).sum())
        # Rounded down, so that a miss is never shown as the threshold.
        return right / len(samples) >= at_least, f"it gets {1000 * right // len(samples) / 10}%"

    goal = f"It gets {100 * at_least:g}% of unseen samples right"
    return Check(goal, test, hint, is_slow=True)


def score(data: Callable[[], Any], name: str, limit: float, hint: str = "Train it.") -> Check:
    """Check that a score of the data's task, such as "MAE" or "IoU", is `limit` or better.

    `data` returns a Dataset, or the path of a file or folder, which is read as the design's
    training data was. A language model that can see the future fails.
    """
    if name not in SCORES:
        raise InvalidValueError(f"A score is one of {', '.join(SCORES)}, not {name!r}.")
    wanted = Score(name, check_number("limit", limit, 0, 1 if name in SHARES else math.inf))

    def test(design: Design) -> tuple[bool, str]:
        design.require_runnable()
        samples, model = _teachers(data, design), Model(design)
        if design.summary().multiply_adds > MAX_MULTIPLY_ADDS:
            return False, "it is too large to be checked"
        if meet(model.session, samples).misfit:
            return False, "it was trained for other data"
        if task_of(samples) is NEXT_TOKEN and model.generator.sees_future:
            return False, "it can see the future"
        if (found := task_scores(model, samples).get(name)) is None:
            return False, f"it has no {name}"
        return found.merit >= wanted.merit, f"it has {found.as_text(found.value)}"

    shown = f"{100 * limit:g}%" if name in SHARES else f"{limit:g}"
    goal = f"Its {name} on unseen samples is at {'most' if name in ERRORS else 'least'} {shown}"
    return Check(goal, test, hint, is_slow=True)


def _teachers(data: Callable[[], Any], design: Design) -> Dataset:
    try:
        samples = converted(data())
    except Exception as error:
        raise ExerciseError(str(error)) from error
    if isinstance(samples, str | os.PathLike):
        if not Path(samples).exists():
            raise ExerciseError(f"Its data, {samples}, does not exist.")
        return load(samples, like=design)
    if not isinstance(samples, Dataset):
        raise ExerciseError(f"Its data must be a Dataset, not {type(samples).__name__}.")
    return samples


def _as_trained(design: Design, samples: Dataset) -> Dataset:
    """The samples in the design's features, classes and scale, or failing that in its scale."""
    trained = design.encoding
    takes, gives = (next(iter(ends.values()), None) for ends in (design.inputs, design.outputs))
    met = as_trained(samples, trained, takes, gives)
    if not met.misfit:
        return met.data
    raw, scale = samples.encoding.unscaled(samples.inputs), trained.input_scale
    return Dataset(scale.forward(raw) if scale else raw, samples.labels)
