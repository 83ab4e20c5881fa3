"""Whether a design fits a set of data, and how to make it."""

from collections.abc import Iterator, Sequence

import numpy as np

from cellcraft.design.analysis.problems import Fix, Problem, error_at, first_signal
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.editor import DesignEditor
from cellcraft.design.edits.draft import Draft
from cellcraft.design.review.advice import final_softmax, first_dense_on_images
from cellcraft.design.review.batch import batch_remedies, built_in_batch, free_batch
from cellcraft.design.review.network import Network
from cellcraft.design.review.remedies import Finding, Remedy, inserting, removing, setting
from cellcraft.design.review.trial import Review
from cellcraft.training.heads import giving, scoring_tokens
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tasks import CLASSIFY, NEXT_TOKEN, SEGMENT, Task, task_of
from cellcraft_kernel.graph import Shape, TensorDesc, format_shape
from cellcraft_kernel.graph.dims import symbols_in


def terminals(design: DesignEditor, kind: str) -> list[NodeInfo]:
    return [info for info in design.root.children if info.kind == kind]


def first_ends(design: DesignEditor) -> tuple[TensorDesc | None, TensorDesc | None]:
    """What the first Input takes and the first Output gives, where that is known."""
    takes, gives = (
        next((end.outputs[0] for end in terminals(design, kind) if end.outputs), None)
        for kind in ("input", "output")
    )
    return takes, gives


def as_read_by(design: DesignEditor, data: Dataset) -> Dataset:
    """Bare N×T ids and labels are a class for each step, to a network that gives N×C×T."""
    gives = next(iter(design.outputs.values()), None)
    if task_of(data) is not NEXT_TOKEN or data.encoding.task or not gives or gives.rank != 3:
        return data
    length = data.labels.shape[1]
    if (
        isinstance(gives.shape[1], int)
        and gives.shape[1] != length
        and agrees(gives.shape[2:], (length,))
    ):
        return data.with_fields(encoding=data.encoding._replace(task=SEGMENT.name))
    return data


def misfits(
    design: DesignEditor,
    samples: Sequence[TensorDesc],
    wanted: Shape | None,
    reason: str = "",
    task: Task = CLASSIFY,
) -> Iterator[Problem]:
    """`samples` describes one sample for each input, and `wanted` is the output's shape for one."""
    inputs, outputs = terminals(design, "input"), terminals(design, "output")
    if len(inputs) != len(samples):
        message = f"The data has {len(samples)} input(s), but the network has {_listed(inputs)}."
        yield Problem("", message)
        return
    if wanted is not None and len(outputs) != 1:
        message = f"The data needs one output, but the network has {_listed(outputs)}."
        spare = [removing(end) for end in outputs] if len(outputs) == 2 else []
        yield Problem("", message, fixes=design.fixes_from(*spare))
        return
    for start, sample in zip(inputs, samples, strict=True):
        desc = start.outputs[0]
        if not desc or not _takes(desc, sample):
            data = f"{format_shape(('N', *sample.shape))} {sample.dtype}"
            message = f"The data is {data}, but {start} is {desc or 'unknown'}."
            remedy = _take(start, sample, [other for other in inputs if other is not start])
            yield error_at(start, message + _first_error(design, remedy), design.fixes_from(remedy))
            return
    signal = None if wanted is None else first_signal(outputs[0])
    if signal and signal.desc and not symbols_in(signal.desc.shape[:1]):
        network = Network(design.document, design.derived.inference)
        for found in filter(None, (built_in_batch(network, i) for i in design.nodes if i.live)):
            fixes = design.fixes_from(*batch_remedies(network, found))
            yield error_at(found.node, found.message, fixes)
            return
    if wanted is not None and signal and signal.desc and not agrees(signal.desc.shape[1:], wanted):
        message = (
            f"{reason}, so the network must give {format_shape(('N', *wanted))}, but "
            f"{signal.source.address} gives {format_shape(signal.desc.shape)}."
        )
        head: Remedy | None
        if task is NEXT_TOKEN:
            head = scoring_tokens(signal, outputs[0], int(wanted[-1]))
        elif len(wanted) == 1 and (dense := first_dense_on_images(signal)):
            message += f" {dense} acts only on the last axis of its images."
            head = inserting("Flatten", dense)
        else:
            head = giving(signal, outputs[0], wanted, inputs)
        yield error_at(outputs[0], message, design.fixes_from(*filter(None, [head])))


def _first_error(design: DesignEditor, remedy: Remedy) -> str:
    """A sentence on the first error that a remedy leaves, if there is one."""
    review = Review(Network(design.document, design.derived.inference))
    attempts = review.attempts(Finding(None, "", lambda: [remedy]))
    errors = (found for each in attempts for found in each.review.findings if found.is_error)
    return next((f" If it is changed, {found.message}" for found in errors), "")


def _listed(ends: list[NodeInfo]) -> str:
    return f"{len(ends)}: {', '.join(end.address for end in ends)}" if ends else "none"


def _take(start: NodeInfo, sample: TensorDesc, others: list[NodeInfo]) -> Remedy:
    """An Input keeps its dtype unless that is of the wrong kind: float16 takes any floats."""
    values: dict[str, object] = {"shape": ("N", *sample.shape)}
    label = f"Set {start.address}'s shape to {format_shape(('N', *sample.shape))}"
    takes_floats = np.dtype(start.attributes.get("dtype", "float32")).kind == "f"
    if takes_floats != (sample.dtype.kind == "f"):
        values["dtype"] = sample.dtype.name if takes_floats else "float32"
        label += f" and its dtype to {values['dtype']}"
    desc = start.outputs[0]
    built_for = desc.shape[0] if desc and desc.shape and isinstance(desc.shape[0], int) else 0

    def edit(draft: Draft) -> None:
        setting(start, **values).edit(draft)
        for other in others if built_for else ():  # They share the batch, so it is freed in all.
            if (theirs := other.outputs[0]) and theirs.shape[:1] == (built_for,):
                setting(other, shape=("N", *other.attributes["shape"][1:])).edit(draft)
        if built_for:
            free_batch(draft, built_for)

    return Remedy(label, edit, (start,))


def agrees(declared: Shape, sizes: Shape) -> bool:
    pairs = zip(declared, sizes, strict=False)
    return len(declared) == len(sizes) and all(a == b or not isinstance(a, int) for a, b in pairs)


def _takes(desc: TensorDesc, sample: TensorDesc) -> bool:
    same_kind = (desc.dtype.kind == "f") == (sample.dtype.kind == "f")
    has_batch = bool(desc.shape) and not isinstance(desc.shape[0], int)
    return same_kind and has_batch and agrees(desc.shape[1:], sample.shape)


def second_softmax(design: DesignEditor, loss: str) -> NodeInfo | None:
    """The softmax that ends a network, if the loss applies one too."""
    ends = terminals(design, "output")
    return final_softmax(ends[0]) if len(ends) == 1 and "CrossEntropy" in loss else None


def improvements(design: DesignEditor, loss: str) -> list[Fix]:
    """The edits without which a network would train, but wrongly."""
    remedies = []
    if softmax := second_softmax(design, loss):
        is_inside = "activation" in softmax.attributes
        remedies.append(setting(softmax, activation=None) if is_inside else removing(softmax))
    network = Network(design.document, design.derived.inference)
    for info in design.nodes:
        if info.live and (found := built_in_batch(network, info)):
            remedies += batch_remedies(network, found)
            break
    return design.fixes_from(*remedies)()
