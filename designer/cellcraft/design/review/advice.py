"""The checks of a node that has no fault. Most find what would run, but learn badly."""

from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile

from cellcraft.design.analysis.code_names import name_in_code
from cellcraft.design.analysis.problems import first_signal
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.edits import attributes, sharing
from cellcraft.design.review.batch import batch_advice
from cellcraft.design.review.dtypes import mixed_dtypes
from cellcraft.design.review.guesses import guesses
from cellcraft.design.review.network import Network, upstream
from cellcraft.design.review.remedies import Finding, Remedy, adding_output, inserting, removing
from cellcraft.design.weights.pool import tie_target
from cellcraft_kernel.graph import format_shape

PASSING = frozenset(("Identity", "Reshape", "Transpose", "Cast", "AssumeShape"))
"""The kernel's operators that change no value."""
Check = Callable[[Network, NodeInfo], Iterable[Finding]]

_REARRANGING = ("Transpose", "SwapAxes", "Reshape")


def _loose_end(network: Network, info: NodeInfo) -> Iterator[Finding]:
    if info.live or not info.node.inputs or info.kind == "output":
        return
    around = network.around(info)
    # While a wire is missing, the branch that ends before the gap is only an echo of that.
    if (around and not around.live) or network.has_gap or info.block.consumers(info.node.id):
        return
    remedies = [removing(info)] if around else [adding_output(info), removing(info)]
    yield Finding(info, f"{info} leads to no output, so it has no effect.", lambda: remedies)


def _broken_tie(network: Network, info: NodeInfo) -> Iterator[Finding]:
    ties = network.document.ties
    for name, slot in info.slots.items() if ties else ():
        target = tie_target(ties, info.id, name)
        owner = network.inference.by_id.get(target[0]) if target else None
        if not (target and owner and owner.slots):
            continue
        theirs = owner.slots.get(target[1])
        if theirs is None or theirs.desc != slot.desc:
            label = f"Give {info.address} weights of its own"
            remedy = Remedy(label, lambda draft: sharing.share(draft, info, None), (info,))
            yield Finding(
                info,
                f"{info} shares the weights of {owner.address}, but needs a {name} of "
                f"{format_shape(slot.desc.shape)}, and there it is "
                f"{format_shape(theirs.desc.shape) if theirs else 'missing'}.",
                [remedy].copy,
                info.live,
            )
            return


def _name_that_code_changes(network: Network, info: NodeInfo) -> Iterator[Finding]:
    if info.node.metadata.get("name") == info.node.name:
        return  # It came from PyTorch, whose code keeps any name.
    name = name_in_code(info)
    if name != info.node.name and any(inner.slots for inner in info.walk()):
        rename = Remedy(
            f"Rename {info.address} to {name}",
            lambda draft: attributes.rename(draft, draft.find(info), name),
            (info,),
        )
        yield Finding(
            info,
            f"A Cell cannot have a member called {info.node.name!r}, so code gives {info} another "
            "name, and its weights will not load there by name.",
            lambda: [rename],
        )


def _empty_output(network: Network, info: NodeInfo) -> Iterator[Finding]:
    for desc in info.outputs:
        if desc and 0 in desc.shape and _is_advisable(network, info):
            signal = first_signal(info)
            if signal and signal.desc and 0 not in signal.desc.shape:
                message = f"{info} shrinks its input to nothing ({format_shape(desc.shape)})."
                yield Finding(info, message, lambda: [removing(info)])
            return


def first_dense_on_images(signal: Signal | None) -> NodeInfo | None:
    """The layer before which a Flatten is missing, on the way to a tensor that is still images."""
    images = takewhile(lambda each: each.desc and each.desc.rank == 4, upstream(signal))
    return next(reversed([each.source for each in images if each.source.type == "Dense"]), None)


def _dense_on_images(network: Network, info: NodeInfo) -> Iterator[Finding]:
    signal = first_signal(info) if info.type == "Dense" and info.probe else None
    if not signal or not signal.desc or first_dense_on_images(info.signals[0]) is not info:
        return
    # Whoever rearranged the axes, as ConvNeXt and Swin do, meant the last one.
    # And what is made from a parameter or a constant need not be an image at all.
    sources = [each.source for each in upstream(signal)]
    if all(s.type not in _REARRANGING and (s.node.inputs or s.kind == "input") for s in sources):
        yield Finding(
            info,
            f"{info} acts only on the last axis of {format_shape(signal.desc.shape)}. To use the "
            "whole image, flatten it.",
            lambda: [inserting("Flatten", info)],
        )


def _linear_twice(network: Network, info: NodeInfo) -> Iterator[Finding]:
    signal = first_signal(info) if info.type == "Dense" and info.probe else None
    before = signal.source if signal else info
    if before is info or before.type != "Dense" or not before.probe:
        return
    if set(before.probe.operators) <= {"Gemm", "Reshape", "Cast"}:
        yield Finding(
            info,
            f"{before.address} and {info.address} are both linear with nothing between them, so "
            "together they can learn no more than one. Put an activation between them.",
            lambda: [inserting("ReLU", info)],
        )


def final_softmax(output: NodeInfo) -> NodeInfo | None:
    """The node whose softmax an Output gives, through any that only pass it on."""
    for signal in upstream(first_signal(output)):
        operators = signal.source.probe.operators if signal.source.probe else ["unknown"]
        if changing := [name for name in operators if name not in PASSING]:
            return signal.source if changing[-1] == "Softmax" else None
    return None


def _softmax_before_loss(network: Network, info: NodeInfo) -> Iterator[Finding]:
    """The loss is a cross-entropy until another is chosen."""
    operators = info.probe.operators if info.probe and len(network.outputs) == 1 else []
    if "Softmax" not in operators or not _is_advisable(network, info):
        return
    loss = str(network.document.settings.get("loss", "CrossEntropy"))
    if "CrossEntropy" in loss and final_softmax(network.outputs[0]) is info:
        yield Finding(
            info,
            f"{info} comes before a cross-entropy loss, which applies its own softmax. Training "
            "would be slow: give the loss the raw scores.",
            lambda: [removing(info)] * (set(operators) - PASSING == {"Softmax"}),
        )


def _is_advisable(network: Network, info: NodeInfo) -> bool:
    """An imported graph gets no advice on training until someone chooses a loss for it."""
    return bool(info.probe) and (not info.is_operator or "loss" in network.document.settings)


CHECKS: list[Check] = [
    _loose_end,
    _broken_tie,
    guesses,
    batch_advice,
    _name_that_code_changes,
    mixed_dtypes,
    _empty_output,
    _dense_on_images,
    _linear_twice,
    _softmax_before_loss,
]
"""Each is asked about every node after every edit, so it rules most of them out at once."""
