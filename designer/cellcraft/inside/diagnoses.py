"""What ails a network that is learning, in plain words, each with its node and a remedy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cellcraft.design.analysis.problems import Fix
from cellcraft.inside.passes import (
    GraphPass,
    NodeValues,
    Pass,
    as_model,
    design_of,
    model_like,
    run_pass,
)
from cellcraft.model import Model
from cellcraft.model.datasets import to_measure
from cellcraft_kernel.data.conversion import converts_data
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tasks import task_of
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, Node, Value
from cellcraft_kernel.graph.randomness import seeded
from cellcraft_kernel.numerals import decimal
from cellcraft_kernel.training.recipes import LOSS

SAMPLES = 64
GRADIENT_RATIO = 1000
"""Healthy networks keep the gradient within a few dozen times its size, from end to end."""
DEAD_SHARE = 0.85
FEWEST_VALUES_A_UNIT = 32
LOSS_GROWTH = 100
OVERFIT_RISE, OVERFIT_READINGS = 1.25, 3
SATURATING = ("Sigmoid", "Tanh", "HardSigmoid")
STUCK_SHARE = 0.4
"""A network whose loss is above this share of that of fresh weights has not got going."""
SILENT_GAIN, WEAK_GAIN = 0.01, 0.5
"""A layer's gain is the factor by which its weights scale a signal. It is 1.4 with he_uniform."""
MOST_REDRAWN = 2 * 10**6
"""A network of more weights is not examined with fresh ones, which would take too long."""
OVERFLOW_REMEDY = "Lower the learning rate and reset the weights. Normalize inputs that are large."

Curve = Sequence[tuple[float, float | None, float | None]]


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    """One of not_finite, vanishing, exploding, dead, labels, softmax, overfitting and future."""
    node: str
    """The address of the node where it shows."""
    message: str
    remedy: str
    cause: str = field(default="", compare=False)
    """What is thought to be behind it, such as "saturation" or "rate". It decides the fixes."""
    fixes: tuple[Fix, ...] = field(default=(), compare=False, repr=False)
    """From a Trainer, the edits that carry out the remedy."""

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


@converts_data
def diagnose(network: Any, data: Dataset, loss_fn: Any = None) -> list[Diagnosis]:
    """Examine a Model, or a network and its loss, on some of the training data."""
    model = as_model(network, loss_fn)
    model.state.require_loss()
    if not isinstance(data, Dataset):
        raise InvalidValueError(f"Expected a Dataset, not {data!r:.60}.")
    data = to_measure(model.session, data)
    batch = probe_batch(data)
    if found := _labels_beyond_scores(model, data, batch):
        return [found]
    try:
        seen = run_pass(model, batch, training=True, has_labels=True)
        return of_pass(seen, start_of(model, batch, seen))
    except (InvalidIndexError, ShapeError) as error:
        if getattr(error.origin, "address", "") != "loss_fn":
            raise
        message = f"The labels do not fit the output: the loss {error.args[0]}"
        remedy = "Give the last layer an output for each class, or for each number in a label."
        return [Diagnosis("labels", _last_node(model, batch).address, message, remedy)]


def probe_batch(data: Dataset, count: int = SAMPLES) -> list[Array]:
    """The same few samples each time, from all over the data."""
    rows = np.random.default_rng(0).choice(len(data), min(count, len(data)), replace=False)
    return data.gather(rows)


def _last_node(model: Model, batch: list[Array]) -> NodeValues:
    nodes = run_pass(model, [array[:1] for array in batch[:-1]], False, has_labels=False).nodes
    return next(reversed(nodes.values()))


def _labels_beyond_scores(model: Model, data: Dataset, batch: list[Array]) -> Diagnosis | None:
    axis = task_of(data).class_axis
    if not model.state.loss or data.labels is None or axis is None:
        return None
    last, highest = _last_node(model, batch), int(np.max(data.labels))
    if last.output.ndim != data.labels.ndim + 1 or not 1 < last.output.shape[axis] <= highest:
        return None
    return Diagnosis(
        "labels",
        last.address,
        f"The labels go up to {highest}, but {last} gives only {last.output.shape[axis]} scores.",
        f"Give it {highest + 1} outputs, or number the classes from 0.",
    )


class Start(NamedTuple):
    """How a network behaves before it has learned anything."""

    loss: float
    vanishing: Diagnosis | None


def start_of(model: Model, batch: list[Array], seen: GraphPass) -> Start:
    """The Start of a model, given a pass with its present weights.

    Trained weights hide it, since Adam scales tiny gradients up. So a design is run with new ones.
    """
    design, weights = design_of(model), [w for w in seen.graph.used_weights() if w.trainable]
    is_fresh = all(weight.is_drawn and not weight.version for weight in weights)
    if design and not is_fresh and sum(weight.array.size for weight in weights) <= MOST_REDRAWN:
        with seeded(0):
            fresh = design.snapshot()
            fresh.reset_weights()
            seen = run_pass(model_like(model, fresh), batch, training=True, has_labels=True)
    flow = next(_dead_units(seen), None) or _gradient_flow(seen)
    return Start(seen.loss or 0, flow if flow and flow.kind == "vanishing" else None)


def of_pass(seen: GraphPass, start: Start) -> list[Diagnosis]:
    """The first cause: a NaN, a gradient that never flowed, dead units, or the flow as it is."""
    if broken := first_not_finite(seen):
        return [broken]
    found = next(_dead_units(seen), None) or _gradient_flow(seen)
    is_stuck = (seen.loss or 0) >= STUCK_SHARE * start.loss
    if is_stuck and (began := start.vanishing):
        message = began.message.replace(" is ", " began ", 1)
        return [
            replace(began, message=found.message if found and found.kind == began.kind else message)
        ]
    if not found or found.kind != "vanishing":
        return [found] if found else []
    remedy = "With fresh weights it flows. Reset them, and lower the learning rate if it is high."
    return [replace(found, remedy=remedy, cause="weights")] if is_stuck else []


def _flaw(array: Array | None) -> str:
    if array is None or np.isfinite(array).all():
        return ""
    return "NaN" if np.isnan(array).any() else "infinity"


def _spoilt(seen: GraphPass) -> dict[Value, str]:
    """The flaws that reach the loss. The −∞ of a mask, which a softmax turns into 0, is none."""
    ends = seen.graph.outputs
    ends = {LOSS: ends[LOSS]} if LOSS in ends else ends
    flaws = {value: flaw for value in ends.values() if (flaw := _flaw(seen.array_of(value)))}
    for node in reversed(seen.graph.nodes):
        if any(value in flaws for value in node.outputs):
            flaws |= {value: flaw for value in node.inputs if (flaw := _flaw(seen.array_of(value)))}
    return flaws


def _made_flaw(node: Node, flaws: dict[Value, str]) -> str:
    """The flaw that an operator gives without having been given it."""
    taken, given = ({flaws.get(value) for value in vs} for vs in (node.inputs, node.outputs))
    if "NaN" in taken:
        return ""
    return "NaN" if "NaN" in given else "infinity" * ("infinity" in given - taken)


def first_not_finite(seen: GraphPass) -> Diagnosis | None:
    lower, flaws = OVERFLOW_REMEDY, _spoilt(seen)
    for value in seen.graph.inputs.values():
        if flaw := flaws.get(value) or "NaN" * (_flaw(seen.array_of(value)) == "NaN"):
            message, first = f"The data holds {flaw}.", next(iter(seen.nodes), "")
            return Diagnosis(
                "not_finite", first, message, "Fill in those values, or drop the rows."
            )
    for node in seen:
        for name, weight in node.weights.items():
            flaw = _flaw(weight)
            if flaw == "NaN" or (flaw and name in node.weight_gradients):
                return Diagnosis("not_finite", node.address, f"{name} holds {flaw}.", lower, "rate")
        if flaw := next(filter(None, (_made_flaw(each, flaws) for each in node.kernel_nodes)), ""):
            is_overflow = any(
                np.abs(a[np.isfinite(a)]).max(initial=0) > 1e6
                for a in (*node.inputs, *node.weights.values())
            )
            domain = (
                "Keep a divisor away from 0, the input of a logarithm or a root above 0, and a "
                "mask from hiding a whole row."
            )
            message = f"{node} is the first node to give {flaw}."
            remedy, cause = (lower, "rate") if is_overflow else (domain, "")
            return Diagnosis("not_finite", _pin(seen, node), message, remedy, cause)
    if not any(_flaw(gradient) for node in seen for gradient in node.weight_gradients.values()):
        return None
    for node in reversed(seen.nodes.values()):
        if flaw := next(
            filter(None, map(_flaw, [node.input_gradient, *node.weight_gradients.values()])), ""
        ):
            message = f"Going backward, {node} is the first node whose gradient is {flaw}."
            remedy = f"If it takes a root or a logarithm, add a small number first. Else: {lower}"
            return Diagnosis("not_finite", _pin(seen, node), message, remedy, "rate")
    return None


def _pin(seen: Pass, node: NodeValues) -> str:
    """The loss is not on the canvas, so the node before it stands in."""
    own = [address for address in seen.nodes if not address.startswith("loss_fn")]
    return node.address if node.address in own or not own else own[-1]


def _dead_units(seen: Pass) -> Iterator[Diagnosis]:
    for node in seen:
        if node.rectified is None or node.rectified.ndim < 2:
            continue
        units = np.moveaxis(node.rectified, 1 if node.rectified.ndim > 3 else -1, 0)
        units = units.reshape(len(units), -1)
        dead = int((~units.any(1)).sum())
        if (
            len(node.rectified) > 1
            and units.shape[1] >= FEWEST_VALUES_A_UNIT
            and dead >= DEAD_SHARE * len(units)
        ):
            yield Diagnosis(
                "dead",
                node.address,
                f"Dead ReLUs: {dead} of the {len(units)} units of {node} give 0 for every sample, "
                "so they pass no gradient and cannot recover.",
                "Reset the weights, with a lower learning rate or with LeakyReLU.",
                "rectifier",
            )


def _gain(weight: Array) -> float:
    return float(np.linalg.norm(weight.astype(np.float64)) / np.sqrt(len(weight) or 1))


def _gradient_flow(seen: Pass) -> Diagnosis | None:
    learning = {
        node: [name for name, gradient in node.weight_gradients.items() if gradient.ndim > 1]
        for node in seen
    }
    layers = [
        (node, float(np.linalg.norm(node.gradient.astype(np.float64))))
        for node, names in learning.items()
        if node.gradient is not None and names
    ]
    if len(layers) < 3 or not (at_end := layers[-1][1]):
        return None
    gains = [
        (_gain(n.weights[name]), n.weight_gradients[name]) for n in seen for name in learning[n]
    ]
    if any(gain < SILENT_GAIN and gradient.any() for gain, gradient in gains):
        return None  # A layer that starts at zero holds the gradient back only until it has grown.
    first, at_start = layers[0]
    if at_start * GRADIENT_RATIO < at_end:
        inner = list(seen)[: list(seen).index(layers[-1][0])]
        operators = {node.kernel_nodes[-1].operator.name for node in inner}
        squashing = " and ".join(name for name in SATURATING if name in operators)
        steps = [f"replace {squashing} with ReLU"] * bool(squashing)
        is_weak = np.median([gain for gain, _ in gains]) < WEAK_GAIN
        steps += ["set each weight_init to he_uniform"] * bool(is_weak or not squashing)
        cure = f"{', '.join(steps)}, and reset the weights."
        size = (
            f"{at_end / at_start:,.0f} times smaller than"
            if at_start > at_end / 1e12
            else "nothing beside that"
        )
        return Diagnosis(
            "vanishing",
            first.address,
            f"Vanishing gradients: the gradient at {first} is {size} at {layers[-1][0].address}, "
            "so the first layers hardly learn.",
            cure[0].upper() + cure[1:],
            "saturation" if squashing else "start",
        )
    if at_start > at_end * GRADIENT_RATIO:
        return Diagnosis(
            "exploding",
            first.address,
            f"Exploding gradients: the gradient at {first} is {decimal(at_start / at_end)} times "
            f"larger than at {layers[-1][0].address}.",
            "Set each weight_init to he_uniform, lower a learning rate that is high, and reset the "
            "weights.",
            "start",
        )
    return None


def of_curves(training: Curve, validation: Curve, seen: Pass) -> list[Diagnosis]:
    """What only the course of a run shows. It is pinned to the layer with the most weights."""
    largest = max(seen, key=lambda node: sum(w.size for w in node.weights.values()), default=None)
    address = largest.address if largest else ""
    losses = [(epoch, loss) for epoch, loss, _ in training if loss is not None]
    checks = [(epoch, loss) for epoch, loss, _ in validation if loss is not None]
    if losses and losses[-1][1] > LOSS_GROWTH * losses[0][1] > 0 and losses[-1][1] > 10:
        message = (
            f"Exploding gradients: the loss has grown from {decimal(losses[0][1])} to "
            f"{decimal(losses[-1][1])}, so each step overshoots."
        )
        remedy = "Lower the learning rate, and reset the weights."
        return [Diagnosis("exploding", address, message, remedy, "rate")]
    if not losses or len(checks) <= OVERFIT_READINGS:
        return []
    epoch, best = min(checks, key=lambda check: check[1])
    lately = min(loss for _, loss in checks[-OVERFIT_READINGS:])
    now = float(np.mean([loss for at, loss in losses if at > checks[-2][0]] or losses[-1][1]))
    has_risen = lately > max(OVERFIT_RISE * best, best + 0.1 * losses[0][1])
    if not (has_risen and best > 0 and now < best / 2):
        return []
    message = (
        f"Overfitting: the test loss was lowest ({decimal(best)}) at epoch {epoch:.0f} and is now "
        f"{decimal(checks[-1][1])}, while the training loss fell to {decimal(now)}."
    )
    remedy = "Keep the best epoch. To do better than that, get more data, or use more Dropout."
    return [Diagnosis("overfitting", address, message, remedy, "length")]
