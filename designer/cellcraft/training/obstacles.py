"""What keeps a design from training on some data, with fixes."""

from collections.abc import Iterator

import numpy as np

from cellcraft.design.analysis.problems import Fix, Problem
from cellcraft.design.editor import DesignEditor
from cellcraft.training.fitting import misfits, terminals
from cellcraft.training.settings import DRAWN, LOSS_OUTPUT, Settings
from cellcraft.training.suitable_template import is_of_another_kind, template_fix, template_for
from cellcraft.training.token_fitting import may_have_spare_tokens, token_misfits
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tasks import NEXT_TOKEN, task_of
from cellcraft_kernel.graph import TensorDesc, format_shape


def obstacles(design: DesignEditor, data: Dataset, settings: Settings) -> list[Problem]:
    """What keeps a design from training on prepared data.

    A misfit, which causes errors, is first.
    """
    found = list(_misfits(design, data, settings))
    if found and settings.loss != DRAWN and data.labels is not None:
        found[0] = _with_template(design, data, found[0])
    found += [problem for problem in design.problems if problem.severity == "error"]
    if not found and not any(each.requires_grad for each in design.parameters.values()):
        found.append(Problem("", "Nothing can learn: add a layer with weights, or unfreeze one."))
    return found


def _with_template(design: DesignEditor, data: Dataset, misfit: Problem) -> Problem:
    """The misfit with a template among its fixes, if the network is of another kind or has none."""
    if (template := template_for(data)) is None:
        return misfit
    offer, is_other = template_fix(design, template), is_of_another_kind(design, data)

    def fixes() -> list[Fix]:
        # A fix that the Problems tab has too mends a slip in the drawing, and not its kind.
        slips = {fix.label for problem in design.problems for fix in problem.fixes}
        is_slip = any(fix.label in slips for fix in misfit.fixes)
        is_wanted = not misfit.fixes or (is_other and not is_slip)
        return [*misfit.fixes, offer] if is_wanted else list(misfit.fixes)

    return Problem(misfit.node, misfit.message, misfit.severity, fixes, misfit.node_id)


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
    task = task_of(data)
    if settings.loss == DRAWN:
        if LOSS_OUTPUT not in [info.node.name for info in terminals(design, "output")]:
            message = f"A drawn loss needs an Output named {LOSS_OUTPUT}."
            yield switch(message, "Choose a loss that suits the data", loss=None)
        yield from misfits(design, samples, None)
    elif data.labels is None:
        yield switch("The data has no labels.", "Rebuild the inputs", target="inputs")
    elif task is NEXT_TOKEN and settings.loss != task.loss:
        message = f"A model of tokens learns by {task.loss}, and not by {settings.loss}."
        yield switch(message, f"Use {task.loss}", loss=task.loss)
    elif settings.takes_classes and not task.has_classes and not _are_shares(data, settings):
        message = f"{settings.loss} needs classes, but the {settings.target} are numbers."
        yield switch(message, f"Use {task.loss}", loss=task.loss)
    else:
        yield from _task_misfits(design, data, samples[:-1])


def _task_misfits(
    design: DesignEditor, data: Dataset, samples: list[TensorDesc]
) -> Iterator[Problem]:
    task = task_of(data)
    wanted, gives = task.output_shape(data), next(iter(design.outputs.values()), None)
    if task.is_trivial(data):
        yield Problem("", "All samples are of one class. Choose other labels.")
    if problems := list(token_misfits(design, data)):
        yield from problems
    else:
        if task is NEXT_TOKEN and gives and gives.rank == 3 and may_have_spare_tokens(design, data):
            size = gives.shape[2]
            wanted = (wanted[0], max(size, int(wanted[1]))) if isinstance(size, int) else wanted
        yield from misfits(design, samples, wanted, task.reason(data), task)


def _are_shares(data: Dataset, settings: Settings) -> bool:
    """Whether the labels are probabilities, and the loss takes those."""
    some = data.labels[:100]
    if settings.loss != "CrossEntropyLoss" or some.shape[1:2] in ((), (1,)):
        return False
    return bool(np.allclose(some.sum(1), 1, atol=1e-3))
