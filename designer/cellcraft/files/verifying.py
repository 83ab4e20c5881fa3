"""Running a model file that was just written beside the design that it came from."""

import importlib.util
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cellcraft.design.editor import DesignEditor
from cellcraft.files import reference_run
from cellcraft.files.checkpoints import load_checkpoint
from cellcraft.files.opening import open_design
from cellcraft.files.reference_run import Pinned, Trial
from cellcraft.model import Model
from cellcraft_kernel.errors import CellcraftError, FileError
from cellcraft_kernel.graph import Array

SPREADS = 3
"""A file may be so many times further from the design than its two devices are from each other."""


class Runner(NamedTuple):
    outputs: Callable[[Trial], Sequence[Any]]
    everything: Callable[[Trial], Iterable[Array]]
    """Every tensor of a run, among which a mismatch is traced to its node."""


class Verdict(NamedTuple):
    checked_with: str | None = None
    largest_difference: float | None = None
    unchecked_because: str | None = None


Loader = Callable[[Path, bytes | None], Runner | None]
"""Opens a file with its key. None means that the runtime is not installed."""


def run_original(design: DesignEditor, inputs: Any, pinned: Pinned) -> list[Trial] | Verdict:
    """What the live design computes, or why a file cannot be checked against it."""
    try:
        design.require_runnable()
    except CellcraftError as error:
        return Verdict(unchecked_because=f"the design cannot run. {error}")
    try:
        return reference_run.trials(design, inputs, pinned)
    except CellcraftError as error:
        if inputs is not None:
            raise
        return Verdict(unchecked_because=f"random inputs do not suit it, so pass inputs. {error}")


def check_weights(path: Path, key: bytes | None, arrays: Mapping[str, Array]) -> Verdict:
    """Raises unless the file holds these arrays, byte for byte."""
    found = load_checkpoint(path, dec_key=key)
    for name, array in arrays.items():
        if name not in found or found[name].value.array.tobytes() != array.tobytes():
            raise FileError(f"{path.name} was not written: read back, its {name} differs.")
    return Verdict("Cellcraft", 0.0)


def check_outputs(
    path: Path, key: bytes | None, trials: Sequence[Trial], loaders: Mapping[str, Loader]
) -> Verdict:
    """Raises if the file computes something else than the design did in these trials."""
    is_random = any(trial.is_random for trial in trials)
    differences, excuses = {}, ["its results are random."] * is_random
    for name, load in loaders.items():
        try:
            if (runner := load(path, key)) is None:
                continue
            results = [runner.outputs(trial) for trial in trials]
        except Exception as error:  # Other runtimes have exception classes of their own.
            excuses.append(f"{name} cannot run it. {error}")
            continue
        if is_random:
            continue
        refusal = f"{path.name} was not written: run in {name},"
        found = [_compare(refusal, runner, *pair) for pair in zip(trials, results, strict=True)]
        differences[name], excuse = max(found, key=lambda each: each[0])
        if excuse:
            excuses.append(f"in {name}, {excuse}")
    largest = max(differences.values(), default=None)
    return Verdict(" and ".join(differences) or None, largest, " ".join(excuses) or None)


def _compare(
    refusal: str, runner: Runner, trial: Trial, results: Sequence[Any]
) -> tuple[float, str]:
    """The largest difference and, if that is large, how rounding explains it."""
    largest, excuse = 0.0, ""
    for (name, want), got in zip(trial.outputs.items(), results, strict=True):
        gap = reference_run.difference(np.asarray(got), want)
        largest = max(largest, gap)
        if gap <= reference_run.allowance(want, trial.rounds):
            continue
        tensors = list(runner.everything(trial))
        culprit = reference_run.first_without_equal(trial, tensors, trial.rounds)
        # A wrong node is far off at once, while a rounding starts as one step.
        drift = reference_run.first_without_equal(trial, tensors, rounds=False)
        if culprit is not None and drift != culprit and gap < np.inf:
            excuse = f"a rounding at {drift} goes the other way, and that grows."
        elif gap <= SPREADS * (spread := reference_run.own_spread(trial, name)) < np.inf:
            excuse = (
                f"{name} differs by {gap:.2g}, and Cellcraft's own devices by {spread:.2g}. The "
                "network magnifies rounding on these inputs, so pass real ones as inputs."
            )
        else:
            how = "in shape or in what is finite" if gap == np.inf else f"by {gap:.2g}"
            raise FileError(
                f"{refusal} its output {name} differs from the design's {how}."
                + (f" The first node that differs is {culprit}." if culprit else "")
                + " To write it all the same, use design.export(path, check=False)."
            )
    return largest, excuse


def as_design(path: Path, key: bytes | None) -> Runner:
    design = open_design(DesignEditor, path, None, None, None, key)

    def run(trial: Trial) -> Trial:
        return reference_run.run(
            design, dict(zip(design.inputs, trial.inputs.values(), strict=True))
        )

    design.require_runnable()
    return Runner(lambda t: list(run(t).outputs.values()), lambda t: run(t).everything)


def as_model(path: Path, key: bytes | None) -> Runner:
    model = Model.load(path, key=key)

    def outputs(trial: Trial) -> Sequence[Any]:
        result = model.predict(*trial.inputs.values())
        return [
            np.array(each) for each in (result if isinstance(result, tuple | list) else [result])
        ]

    return Runner(outputs, lambda trial: as_design(path, key).everything(trial))


def in_onnxruntime(path: Path, key: bytes | None) -> Runner | None:
    if not importlib.util.find_spec("onnxruntime"):
        return None
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Its fused operators for quantized models only come near what the file says.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    # Its 8-bit products otherwise saturate on x86 without VNNI. The entry needs this level.
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def everything(trial: Trial) -> Iterable[Array]:
        model = onnx.load(path, load_external_data=False)
        names = [name for node in model.graph.node for name in node.output if name]
        model.graph.ClearField("output")
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
        onnx.save(model, opened := path.with_name(f"all-{path.name}"))
        tensors = onnxruntime.InferenceSession(opened, options).run(None, trial.inputs)
        return [tensor for tensor in tensors if isinstance(tensor, np.ndarray)]

    return Runner(lambda trial: session.run(None, trial.inputs), everything)
