"""An imported design as layers, run beside the original as an exported file is."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cellcraft.convert.raising import raise_to_layers
from cellcraft.design.editor import DesignEditor
from cellcraft.files import reference_run
from cellcraft.files.reference_run import Trial
from cellcraft.files.verifying import Verdict, run_original
from cellcraft_kernel.errors import UnsupportedError


class Layered(NamedTuple):
    design: DesignEditor
    verdict: Verdict

    def __str__(self) -> str:
        nodes = self.design.nodes
        layers = sum(info.kind == "layer" for info in nodes)
        left = sorted(info.type for info in nodes if info.is_operator)
        text = f"It now has {layers:,} layer{'s' * (layers != 1)}."
        if left:
            kinds = list(dict.fromkeys(left))
            text += f" {len(left):,} operator{'s stay' if left[1:] else ' stays'} as in the file"
            text += f" ({', '.join(kinds[:3])}{', …' * bool(kinds[3:])})."
        if self.verdict.unchecked_because:
            return f"{text} It was not checked, because {self.verdict.unchecked_because}"
        return f"{text} Its results differ by at most {self.verdict.largest_difference:.2g}."


def has_operators(design: DesignEditor) -> bool:
    return any(info.is_operator for info in design.nodes)


def as_layers(design: DesignEditor, inputs: Mapping[str, Any] | None = None) -> Layered:
    """Raises if the result computes something else, on these inputs or on seeded ones."""
    original = design.snapshot()
    if not has_operators(original):
        return Layered(original, Verdict("Cellcraft", 0.0))
    raised = DesignEditor.from_state(raise_to_layers(original).state)
    trials = run_original(original, inputs, {})
    if isinstance(trials, Verdict):
        return Layered(raised, trials)
    raised.require_runnable()
    if any(trial.is_random for trial in trials):
        return Layered(raised, Verdict(unchecked_because="its results are random."))
    return Layered(raised, Verdict("Cellcraft", max(_difference(raised, t) for t in trials)))


def _difference(raised: DesignEditor, trial: Trial) -> float:
    largest = 0.0
    for name, got in reference_run.run(raised, trial.inputs).outputs.items():
        want = trial.outputs[name]
        # Attention gives zeros for a query that sees no key, where its arithmetic gives NaN.
        got = np.where(np.isnan(want), want, got) if got.shape == want.shape else got
        largest = max(largest, gap := reference_run.difference(got, want))
        if gap > reference_run.allowance(want, trial.rounds):
            raise UnsupportedError(
                f"{raised.name} cannot be made of layers: its output {name} would differ by "
                f"{gap:.2g}. It still runs, trains and exports as it is."
            )
    return largest
