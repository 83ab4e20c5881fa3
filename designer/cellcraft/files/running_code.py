"""Running exported Python where its target is installed, to set it beside the design."""

import importlib.util
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cellcraft.design.probe import leaves
from cellcraft.files import reference_run
from cellcraft.files.reference_run import Trial
from cellcraft.files.verifying import Loader, Runner
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph.randomness import seeded


def _loaded(path: Path) -> Any:
    with seeded(0):  # Making the network must not change what the user's own seed gives.
        return runpy.run_path(str(path))["load"]()


def _runner(outputs: Callable[[Trial], Sequence[Any]]) -> Runner:
    """Code keeps its tensors to itself, so a mismatch is not traced to a node."""
    return Runner(outputs, lambda trial: trial.everything)


def _of_cell(net: Any, tensor: Callable[[Any], Any]) -> Runner:
    return _runner(lambda t: [y.asnumpy() for y in leaves(net(*map(tensor, t.inputs.values())))])


def _require(package: str) -> Any:
    module = sys.modules.get(package)
    if module is None and importlib.util.find_spec(package):
        module = importlib.import_module(package)
    if module is None or type(module).__module__.startswith("cellcraft"):  # That is the stand-in.
        raise UnsupportedError("It is not installed here.")
    return module


def _in_cellcraft(path: Path, key: bytes | None) -> Runner:
    return _of_cell(_loaded(path), Tensor)


def _in_mindspore(path: Path, key: bytes | None) -> Runner:
    tensor = _require("mindspore").Tensor
    return _of_cell(_loaded(path), tensor)


def _in_torch(path: Path, key: bytes | None) -> Runner:
    torch = _require("torch")
    with torch.random.fork_rng(devices=[]):
        net = _loaded(path)

    def outputs(trial: Trial) -> Sequence[Any]:
        with torch.no_grad():
            return [np.asarray(y) for y in leaves(net(*map(torch.tensor, trial.inputs.values())))]

    return _runner(outputs)


def _in_ge(path: Path, key: bytes | None) -> Runner:
    graph = _loaded(path)

    def outputs(trial: Trial) -> Sequence[Any]:
        inputs = dict(zip(graph.inputs, trial.inputs.values(), strict=True))
        return list(reference_run.run(graph, inputs).outputs.values())

    return _runner(outputs)


RUNNERS: dict[str, dict[str, Loader]] = {
    "cellcraft": {"Cellcraft": _in_cellcraft},
    "mindspore": {"MindSpore": _in_mindspore},
    "torch": {"PyTorch": _in_torch},
    "ge": {"Cellcraft": _in_ge},
}
"""For each target, what runs its code, by the name that the report gives it."""
