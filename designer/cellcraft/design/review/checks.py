"""All that is wrong with one revision of a design."""

from collections.abc import Iterator

from cellcraft.design.analysis.cells import is_member
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.review.advice import CHECKS
from cellcraft.design.review.faults import from_fault
from cellcraft.design.review.network import Network
from cellcraft.design.review.remedies import Finding, adding_output
from cellcraft.design.view import Revision
from cellcraft.design.weights.pool import is_blank


def findings(network: Network) -> list[Finding]:
    """Errors, then warnings. They follow from the structure alone."""
    inference = network.inference
    found = [from_fault(network, fault) for fault in inference.faults.values()]
    if not network.outputs:
        message = "The network has no Output, so it returns nothing."
        ends = network.loose_ends(None)[-1:]
        found.append(Finding(None, message, lambda: map(adding_output, ends), is_error=True))
    for info in inference.nodes:
        if info.id not in inference.faults:
            for check in CHECKS:
                found += check(network, info)
    if not any(finding.is_error for finding in found):
        for info in list(filter(_is_held_without_sizes, inference.nodes))[:1]:
            message = f"{info} is in the network, but no input reaches it to give it its sizes."
            found.append(Finding(info, f"{message} Connect it, or set them.", is_error=True))
    return sorted(found, key=lambda finding: not finding.is_error)


def _is_held_without_sizes(info: NodeInfo) -> bool:
    """Such as a layer in an unconnected block, which stays because its neighbour is shared."""
    if info.resolved is not None or info.kind != "layer" or not info.is_cell:
        return False
    while info.parent and (info.parent.kind != "block" or is_member(info)):
        info = info.parent
    return info.parent is None and is_member(info)


def blank_weights(revision: Revision) -> Iterator[Finding]:
    """The operators whose imported values were not found."""
    inference = revision.inference
    for info in inference.nodes:
        if info.slots and info.is_operator and info.id not in inference.faults:
            weights = revision.weights[info.id]
            for name in [name for name in info.slots if is_blank(weights[name])][:1]:
                yield Finding(
                    info,
                    f"{info} has no values for {info.parameter_name(name)}, and uses zeros. Give "
                    "it some with design.assign, or load its weights.",
                )
