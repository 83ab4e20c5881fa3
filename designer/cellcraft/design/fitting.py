"""Whether a design fits a set of labelled data, and how to make it."""

from collections.abc import Iterator

from cellcraft.design.editor import DesignEditor
from cellcraft.design.instances import NodeInfo
from cellcraft.design.problems import Fix, Problem, about, first_signal
from cellcraft_kernel.graph import Shape, format_shape


def fit_problems(design: DesignEditor, sample: Shape, classes: int) -> Iterator[Problem]:
    inputs = [info for info in design.nodes if info.kind == "input" and not info.parent]
    outputs = [info for info in design.nodes if info.kind == "output" and not info.parent]
    if len(inputs) != 1 or len(outputs) != 1:
        counts = f"{len(inputs)} input(s) and {len(outputs)} output(s)"
        yield Problem("", f"The data needs one input and one output, but the network has {counts}.")
        return
    (start,), (end,) = inputs, outputs
    desc, wanted = start.outputs[0], ("N", *sample)
    if not desc or desc.shape[1:] != sample or isinstance(desc.shape[0], int) or desc.dtype != "f4":
        yield about(
            start,
            f"The data is {format_shape(wanted)} float32, but {start} is {desc or 'unknown'}.",
            Fix(
                f"Set its shape to {format_shape(wanted)}",
                design,
                lambda: design.set(start.id, shape=wanted, dtype="float32"),
            ),
            error=True,
        )
    elif (signal := first_signal(end)) and signal.desc and signal.desc.shape[1:] != (classes,):
        message = (
            f"The data has {classes} classes, so the network must give N×{classes} scores, but "
            f"{signal.source.address} gives {format_shape(signal.desc.shape)}."
        )
        fix = _give_scores(design, signal.source, end, signal.desc.rank, classes)
        yield about(end, message, fix, error=True)


def _give_scores(
    design: DesignEditor, last: NodeInfo, end: NodeInfo, rank: int, classes: int
) -> Fix:
    if rank == 2 and last.type == "Dense":
        label = f"Set {last.address}'s out_channels to {classes}"
        return Fix(label, design, lambda: design.set(last.id, out_channels=classes))

    def append() -> None:
        if rank != 2:
            design.add("Flatten", before=end.id)
        design.add("Dense", before=end.id, out_channels=classes)

    return Fix(f"Add {'a Flatten and ' * (rank != 2)}a Dense layer of {classes}", design, append)
