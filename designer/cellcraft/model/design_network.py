"""A design or a Cell as the kernel's sessions see it. Training tells either what it learns."""

from collections.abc import Hashable, Sequence

from cellcraft.design.editor import DesignEditor
from cellcraft.design.weights.meaning import SharedMeaning, TrainedLoss
from cellcraft.nn.cell import Cell
from cellcraft.nn.networks import CellNetwork, LossNetwork
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.graph import TensorDesc, Value, Weight
from cellcraft_kernel.runtime.network import Network, check_input_count
from cellcraft_kernel.training.updater import Updater


class TraceableNetwork(CellNetwork):
    """A Cell, whose designs get the Encoding and the loss that it trains with.

    A Model keeps an Encoding of its own for it, since a Cell can be changed past recognition.
    """

    def note_encoding(self, encoding: Encoding) -> bool:
        SharedMeaning.of(self.cell).update(encoding=encoding)
        return False

    def note_loss(self, loss: Network | None, output: str | None, updater: Updater) -> None:
        shared = SharedMeaning.of(self.cell)
        shared.update(loss=_trained_loss(loss, output, updater, shared.meaning.loss))


class DesignNetwork(Network):
    """A design's Cell, as of its latest edit."""

    def __init__(self, design: DesignEditor) -> None:
        self.design, self._edits_seen = design, -1
        self._current = CellNetwork(design.cell)

    @property
    def cell(self) -> Cell:
        return self._follow().cell

    def _follow(self) -> CellNetwork:
        if self.design.revision != self._edits_seen:
            with self.design.lock:
                if self.design.cell is not self._current.cell:
                    self._current = CellNetwork(self.design.cell)
                self._inputs, self._edits_seen = self.design.inputs, self.design.revision
        return self._current

    def revision(self) -> Hashable:
        current = self._follow()
        return current, current.revision()

    def apply(self, inputs: Sequence[Value], training: bool) -> dict[str, Value]:
        return self._follow().apply(inputs, training)

    def weights(self) -> dict[str, Weight]:
        return self._follow().weights()

    def encoding(self) -> Encoding | None:
        encoding = self.design.encoding
        return encoding if any(encoding) else None

    def note_encoding(self, encoding: Encoding) -> bool:
        self.design.meaning = self.design.meaning._replace(encoding=encoding)
        return True

    def note_loss(self, loss: Network | None, output: str | None, updater: Updater) -> None:
        output = output or next(iter(self.design.outputs))
        trained = _trained_loss(loss, output, updater, self.design.loss)
        self.design.meaning = self.design.meaning._replace(loss=trained)

    def input_descs(self) -> dict[str, TensorDesc]:
        self._follow()
        return self._inputs

    def input_names(self, count: int) -> list[str]:
        return check_input_count(list(self.input_descs()), count)


def _trained_loss(
    loss: Network | None, output: str | None, updater: Updater, earlier: TrainedLoss | None
) -> TrainedLoss | None:
    """What only a Trainer knows, such as the batch size, stays as it was noted `earlier`."""
    loss_fn = loss.loss_fn if isinstance(loss, LossNetwork) else None
    trained = TrainedLoss.of(loss_fn, None if loss else output)
    return trained and trained.trained_by(updater, earlier.recipe if earlier else {})
