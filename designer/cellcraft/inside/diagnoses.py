"""What ails a network that is learning, in plain words, each with its node and a remedy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellcraft.inside.passes import NodeValues, Pass, as_model, run_pass
from cellcraft.model import Model
from cellcraft.model.datasets import to_measure
from cellcraft_kernel.data.conversion import converts_data
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array
from cellcraft_kernel.numerals import decimal

SAMPLES = 64
GRADIENT_RATIO = 1000
"""Healthy networks keep the gradient within a few dozen times its size, from end to end."""
DEAD_SHARE = 0.85
FEWEST_VALUES_A_UNIT = 32
LOSS_GROWTH = 100
OVERFIT_RISE, OVERFIT_READINGS = 1.25, 3
SATURATING = ("Sigmoid", "Tanh", "HardSigmoid")

Curve = Sequence[tuple[float, float | None, float | None]]


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    """One of not_finite, vanishing, exploding, dead, labels, softmax and overfitting."""
    node: str
    """The address of the node where it shows."""
    message: str
    remedy: str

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
        return of_pass(run_pass(model, batch, training=True, has_labels=True))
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
    if not model.state.loss or data.labels is None or data.labels.dtype.kind not in "iu":
        return None
    last, highest = _last_node(model, batch), int(np.max(data.labels))
    if last.output.ndim != data.labels.ndim + 1 or not 1 < last.output.shape[1] <= highest:
        return None
    return Diagnosis(
        "labels",
        last.address,
        f"The labels go up to {highest}, but {last} gives only {last.output.shape[1]} scores.",
        f"Give it {highest + 1} outputs, or number the classes from 0.",
    )


def of_pass(seen: Pass) -> list[Diagnosis]:
    """A NaN hides all else, and dead units explain a gradient that vanishes."""
    if broken := first_not_finite(seen):
        return [broken]
    return list(_dead_units(seen)) or list(_gradient_flow(seen))


def _flaw(array: Array | None) -> str:
    if array is None or np.isfinite(array).all():
        return ""
    return "NaN" if np.isnan(array).any() else "infinity"


def first_not_finite(seen: Pass) -> Diagnosis | None:
    lower = "Lower the learning rate, and normalize the inputs."
    for array in seen.inputs:
        if flaw := _flaw(array):
            message, first = f"The data holds {flaw}.", next(iter(seen.nodes), "")
            return Diagnosis(
                "not_finite", first, message, "Fill in those values, or drop the rows."
            )
    for node in seen:
        for name, weight in node.weights.items():
            if flaw := _flaw(weight):
                message = f"{name} holds {flaw}."
                return Diagnosis("not_finite", node.address, message, f"Reset the weights. {lower}")
        if flaw := next(filter(None, map(_flaw, node.outputs)), ""):
            is_overflow = any(
                np.abs(a).max(initial=0) > 1e6 for a in (*node.inputs, *node.weights.values())
            )
            domain = "Keep a divisor away from 0, and the input of a logarithm or a root above 0."
            message = f"{node} is the first node to give {flaw}."
            return Diagnosis(
                "not_finite", _pin(seen, node), message, lower if is_overflow else domain
            )
    for node in reversed(seen.nodes.values()):
        if flaw := next(
            filter(None, map(_flaw, [node.input_gradient, *node.weight_gradients.values()])), ""
        ):
            if not any(_flaw(g) for each in seen for g in each.weight_gradients.values()):
                return None
            message = f"Going backward, {node} is the first node whose gradient is {flaw}."
            remedy = f"If it takes a root or a logarithm, add a small number first. Else: {lower}"
            return Diagnosis("not_finite", _pin(seen, node), message, remedy)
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
                "Reset the weights and lower the learning rate, or use LeakyReLU.",
            )
            return


def _gradient_flow(seen: Pass) -> Iterator[Diagnosis]:
    layers = [
        (node, float(np.linalg.norm(node.gradient.astype(np.float64))))
        for node in seen
        if node.gradient is not None and any(g.ndim > 1 for g in node.weight_gradients.values())
    ]
    if len(layers) < 3 or not (at_end := layers[-1][1]):
        return
    first, at_start = layers[0]
    if at_start * GRADIENT_RATIO < at_end:
        operators = {each.operator.name for node in seen for each in node.kernel_nodes}
        squashing = next((name for name in SATURATING if name in operators), None)
        cure = (
            f"Replace {squashing} with ReLU" if squashing else "Start the weights with he_uniform"
        )
        size = (
            f"{at_end / at_start:,.0f} times smaller than"
            if at_start > at_end / 1e12
            else "nothing beside that"
        )
        yield Diagnosis(
            "vanishing",
            first.address,
            f"Vanishing gradients: the gradient at {first} is {size} at {layers[-1][0].address}, "
            "so the first layers hardly learn.",
            f"{cure}, or add BatchNorm or skip connections.",
        )
    elif at_start > at_end * GRADIENT_RATIO:
        yield Diagnosis(
            "exploding",
            first.address,
            f"Exploding gradients: the gradient at {first} is {decimal(at_start / at_end)} times "
            f"larger than at {layers[-1][0].address}.",
            "Start the weights smaller (he_uniform), lower the learning rate, or add BatchNorm.",
        )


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
        return [Diagnosis("exploding", address, message, "Reset, and lower the learning rate.")]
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
    remedy = "Stop earlier, get more data (or flip and crop pictures), add Dropout, or shrink it."
    return [Diagnosis("overfitting", address, message, remedy)]
