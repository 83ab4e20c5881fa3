"""The weights that had a run's lowest test loss, for it to end with."""

from collections.abc import Mapping
from typing import NamedTuple

from cellcraft.model import Model
from cellcraft.training.runs.record import BestTest, Reading
from cellcraft_kernel.graph import Array, Weight

PREFIX = "best."


class BestWeights(NamedTuple):
    test: BestTest
    arrays: dict[str, Array]
    """The weights, by their names in the state that a run keeps to go on."""

    @classmethod
    def of(cls, model: Model, test: BestTest) -> "BestWeights":
        return cls(test, {name: weight.array for name, weight in _changing(model).items()})

    @classmethod
    def kept(cls, model: Model, test: BestTest, state: Mapping[str, Array]) -> "BestWeights | None":
        """The best weights in the state of a run that was kept, if they are all there."""
        weights = _changing(model)
        if any(name not in state or state[name].shape != w.shape for name, w in weights.items()):
            return None
        return cls(test, {name: state[name] for name in weights})

    def restore(self, model: Model) -> None:
        with model.session.lock:
            for name, weight in _changing(model).items():
                weight.assign(self.arrays[name])


def is_lower(figures: Reading, best: BestTest | None) -> bool:
    """Whether a test's loss is below the best one so far."""
    lowest = best.reading[1] if best else None
    return figures[1] is not None and (lowest is None or figures[1] < lowest)


def _changing(model: Model) -> dict[str, Weight]:
    """The weights that learn, and the vectors that may be moving statistics."""
    weights = model.state.weights().items()
    return {PREFIX + name: w for name, w in weights if w.trainable or w.desc.rank <= 1}
