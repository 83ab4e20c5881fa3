"""How long each node takes on the real device."""

import time
from typing import Any

from cellcraft.inside.passes import as_model, run_pass
from cellcraft_kernel.graph import Graph, Value, Weight

REPEATS = 5


def timings(network: Any, *inputs: Any) -> dict[str, float]:
    """By address, the seconds of a forward pass over these inputs: the best of a few runs.

    Each node is compiled and run by itself, so the sum is more than the whole network takes, in
    which neighbours are fused.
    """
    model = as_model(network)
    seconds = {}
    for node in run_pass(model, inputs, training=False, has_labels=False):
        made = {value for each in node.kernel_nodes for value in each.outputs}
        read = dict.fromkeys(value for each in node.kernel_nodes for value in each.inputs)
        taken: list[Value] = [
            v for v in read if not (v in made or isinstance(v, Weight) or v.has_array)
        ]
        if not taken or len(taken) != len(node.inputs):
            continue
        graph = Graph({str(i): value for i, value in enumerate(taken)}, node.kernel_nodes)
        graph.outputs = {
            str(i): e.output for i, e in enumerate(graph.nodes) if e.output not in read
        }
        plan, times = model.context.compile(graph), []
        for _ in range(REPEATS):
            started = time.perf_counter()
            plan.run(node.inputs)
            times.append(time.perf_counter() - started)
        seconds[node.address] = min(times)
    return seconds
