"""The template that suits a set of data, for a network that is of another kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from cellcraft import templates
from cellcraft.api.design import Design
from cellcraft.design.analysis.problems import Fix
from cellcraft.design.editor import DesignEditor
from cellcraft.training.fitting import first_ends
from cellcraft.training.settings import SETTINGS
from cellcraft_kernel.data import tasks
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tasks import Task, task_of, token_count

LENET_SIDES = range(16, 65)
"""Smaller pictures vanish in its poolings, and larger ones make its first Dense layer huge."""
OF_THE_RUN = ("seed", "target")
"""The training settings that do not belong to a network."""


class Template(NamedTuple):
    function: Callable[..., Design]
    arguments: dict[str, Any]

    @property
    def title(self) -> str:
        return (self.function.__doc__ or "").partition(":")[0]


@dataclass(frozen=True)
class TemplateFix(Fix):
    """A fix that gives up the whole network, and so is only ever offered."""

    title: str


def _with(function: Callable[..., Design], **arguments: Any) -> Template:
    return Template(function, arguments)


def _for_vectors(data: Dataset, sample: tuple[int, ...], output: Any) -> Template | None:
    """The template for answers that are a class, or a few numbers."""
    if len(output) != 1:
        return None
    if data.tokenizer:
        sizes = {"vocabulary": token_count(data), "classes": output[0]}
        return _with(templates.text_classifier, **sizes, padding=data.tokenizer.padding or 0)
    function = templates.lstm_classifier if len(sample) == 2 else templates.mlp
    if data.modality == "picture":
        is_small = all(side in LENET_SIDES for side in sample[1:])
        function = templates.lenet5 if is_small else templates.resnet8
    return _with(function, shape=sample, classes=output[0])


_CHOICES: dict[Task, Callable[[Dataset, tuple[int, ...], Any], Template | None]] = {
    tasks.CLASSIFY: _for_vectors,
    tasks.REGRESS: _for_vectors,
    tasks.SEGMENT: lambda _, sample, output: _with(templates.unet, shape=sample, classes=output[0]),
    tasks.RECONSTRUCT: lambda _, sample, __: _with(templates.autoencoder, shape=sample),
    tasks.NEXT_TOKEN: lambda _, sample, output: _with(
        templates.gpt, vocabulary=output[-1], context=sample[0]
    ),
    tasks.FORECAST: lambda _, sample, output: _with(
        templates.forecaster, features=sample[1], horizon=output[0]
    ),
}
"""What chooses each task's template, from the data and one sample's input and output shapes."""


def template_for(data: Dataset) -> Template | None:
    """The template for prepared data, if there is one. Each takes one input."""
    task, first = task_of(data), data.columns[0]
    takes_tokens = task is tasks.NEXT_TOKEN or (data.tokenizer and task is not tasks.RECONSTRUCT)
    if len(data.columns) != 2 or not first.shape[1:] or task.is_trivial(data):
        return None
    if (first.dtype.kind != "f") != bool(takes_tokens):
        return None
    return _CHOICES[task](data, first.shape[1:], task.output_shape(data))


def is_of_another_kind(design: DesignEditor, data: Dataset) -> bool:
    """Whether the network reads or answers in another way than prepared data asks for.

    Sizes do not count, and neither does a network that reads its input through a Flatten.
    """
    takes, gives = first_ends(design)
    first, wanted = data.columns[0], task_of(data).output_shape(data)
    if takes is None or gives is None:
        return False
    if (takes.dtype.kind == "f") != (first.dtype.kind == "f") or gives.rank != 1 + len(wanted):
        return True
    layers = (
        info.type for info in design.nodes if info.live and info.kind in ("layer", "function")
    )
    return takes.rank != first.ndim and next(layers, "") != "Flatten"


def template_fix(design: DesignEditor, template: Template) -> TemplateFix:
    def replace_network() -> None:
        settings = design.settings.items()
        kept = {name: v for name, v in settings if name not in SETTINGS or name in OF_THE_RUN}
        design.replace(template.function(**template.arguments))
        design.configure(**kept | {"sweep": None})

    label = f"Replace the network with the {template.title} template"
    return TemplateFix(label, design, replace_network, template.title)
