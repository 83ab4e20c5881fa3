"""Settling the branches whose condition is a constant, such as Keras's learning phase."""

from collections.abc import Mapping

import numpy as np

from cellcraft.formats.tensorflow.schema import NodeDef

_PASSING = ("Identity", "PlaceholderWithDefault")


def producer(tensor: str) -> str:
    return tensor.rpartition(":")[0]


def settle_branches(nodes: Mapping[str, NodeDef]) -> dict[str, NodeDef]:
    """The nodes without the untaken branches. A settled Switch or Merge becomes an Identity.

    A Switch gives a tensor at one of its outputs only. What depends on the other is dead, but for a
    Merge, which passes on its one live input. Loops never come up in this walk, and so they stay.
    """
    settled = dict(nodes)
    if not any(node.op == "Switch" for node in nodes.values()):
        return settled
    readers: dict[str, list[str]] = {name: [] for name in nodes}
    waiting = {}
    for node in nodes.values():
        sources = {*map(producer, node.inputs), *node.after} & nodes.keys()
        waiting[node.name] = len(sources)
        for source in sources:
            readers[source].append(node.name)
    truths: dict[str, bool] = {}
    live_output: dict[str, str] = {}

    def is_dead(tensor: str) -> bool:
        name = producer(tensor)
        return name in nodes and (name not in settled or live_output.get(name, tensor) != tensor)

    ready = [name for name, count in waiting.items() if not count]
    for name in ready:
        node = nodes[name]
        live = [
            f"{producer(t)}:0" if producer(t) in live_output else t
            for t in node.inputs
            if not is_dead(t)
        ]
        is_orphan = any(each in nodes and each not in settled for each in node.after)
        if is_orphan or (not live if node.op == "Merge" else len(live) < len(node.inputs)):
            del settled[name]
        elif node.op == "Switch" and len(live) == 2 and live[1] in truths:
            live_output[name] = f"{name}:{int(truths[live[1]])}"
            settled[name] = node._replace(op="Identity", inputs=live[:1])
        else:
            is_settled = node.op == "Merge" and len(live) == 1
            settled[name] = node._replace(op="Identity" if is_settled else node.op, inputs=live)
        value = node.attributes.get("value")
        if node.op == "Const" and isinstance(value, np.ndarray) and value.dtype == bool:
            truths |= {f"{name}:0": bool(value.item())} if value.size == 1 else {}
        elif name in settled and settled[name].op in _PASSING and live and live[0] in truths:
            truths[f"{name}:0"] = truths[live[0]]
        for reader in readers[name]:
            waiting[reader] -= 1
            ready += [reader] * (not waiting[reader])
    return settled
