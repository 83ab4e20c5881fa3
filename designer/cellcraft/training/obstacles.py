"""What keeps a design from training on some data, with fixes."""

from collections.abc import Iterator

import numpy as np

from cellcraft.design.analysis.problems import Fix, Problem
from cellcraft.design.editor import DesignEditor
from cellcraft.training.fitting import misfits, terminals
from cellcraft.training.settings import DRAWN, LOSS_OUTPUT, Settings, has_classes
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.graph import TensorDesc, format_shape


def obstacles(design: DesignEditor, data: Dataset, settings: Settings) -> list[Problem]:
    """What keeps a design from training on prepared data.

    A misfit, which causes errors, is first.
    """
    found = list(_misfits(design, data, settings))
    found += [problem for problem in design.problems if problem.severity == "error"]
    if not found and not any(each.requires_grad for each in design.parameters.values()):
        found.append(Problem("", "Nothing can learn: add a layer with weights, or unfreeze one."))
    return found


def size_advice(design: DesignEditor, data: Dataset) -> str:
    """A sentence of advice for a network that was built for pictures of another size."""
    desc, shape = next(iter(design.inputs.values()), None), data.columns[0].shape
    if not desc or not desc.rank == len(shape) == 4 or desc.shape[2:] == shape[2:]:
        return ""
    size = format_shape(desc.shape[2:])
    return f" It was built for pictures of {size}: set Picture size, or load them with size=."


def _misfits(design: DesignEditor, data: Dataset, settings: Settings) -> Iterator[Problem]:
    def switch(message: str, label: str, **values: str | None) -> Problem:
        return Problem("", message, fixes=(Fix(label, design, lambda: design.configure(**values)),))

    samples = [TensorDesc(column.shape[1:], column.dtype) for column in data.columns]
    if settings.loss == DRAWN:
        if LOSS_OUTPUT not in [info.node.name for info in terminals(design, "output")]:
            message = f"A drawn loss needs an Output named {LOSS_OUTPUT}."
            yield switch(message, "Choose a loss that suits the data", loss=None)
        yield from misfits(design, samples, None)
    elif data.labels is None:
        yield switch("The data has no labels.", "Rebuild the inputs", target="inputs")
    elif has_classes(data):
        count = len(data.classes) or int(np.max(data.labels)) + 1
        if count < 2:
            yield Problem("", "All samples are of one class. Choose other labels.")
        reason = f"The data has {count} classes"
        yield from misfits(design, samples[:-1], (count, *samples[-1].shape), reason)
    elif settings.takes_classes and not (settings.loss == "CrossEntropyLoss" and _are_shares(data)):
        message = f"{settings.loss} needs classes, but the {settings.target} are numbers."
        yield switch(message, "Use MSELoss", loss="MSELoss")
    else:
        reason = f"The {settings.target} are {format_shape(('N', *samples[-1].shape))}"
        yield from misfits(design, samples[:-1], samples[-1].shape, reason)


def _are_shares(data: Dataset) -> bool:
    some = data.labels[:100]
    return bool(some.ndim > 1 and some.shape[1] > 1 and np.allclose(some.sum(1), 1, atol=1e-3))
