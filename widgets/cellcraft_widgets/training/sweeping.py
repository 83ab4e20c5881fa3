"""The Sweep form of the Runs tab. What is marked to vary is kept in `design.settings`."""

import ast
import logging
import threading
from typing import Any

from cellcraft.api.design import Design
from cellcraft.catalogue import Attribute
from cellcraft.design.document.instances import NodeInfo
from cellcraft.training.runs import Run
from cellcraft.training.settings import SETTINGS
from cellcraft.training.sweeps import Sweep
from cellcraft.training.sweeps.space import REPEAT, Space
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_widgets import fields
from cellcraft_widgets.protocol import Index, SharedState, action
from cellcraft_widgets.protocol.training import SweepFields, SweepStatus
from cellcraft_widgets.training.data_tab import DataTab

ALWAYS_OFFERED = ("learning_rate", "batch_size")
EXAMPLES = {
    "learning_rate": "0.0001 to 0.1",
    "batch_size": "16, 32, 64",
    "weight_decay": "0.001 to 0.3",
    "clip_norm": "0.5, 1, 2",
    "warmup_steps": "0, 100, 300",
    "final_learning_rate": "0, 0.0001",
    "steps": "500, 1000",
    "accumulation": "1, 2, 4",
    "beta1": "0.8, 0.9",
    "beta2": "0.95, 0.99",
    REPEAT: "1 to 4",
}
OFFERED_ONCE_SET = EXAMPLES.keys() & SETTINGS.keys()


def parse_values(text: str) -> Any:
    """`8, 16, 32` is a list, `1 to 4` a range, and `0.001 to 0.1` an interval."""
    low, to, high = text.partition(" to ")
    try:
        items = ast.parse(f"[{low}, {high}]" if to else f"[{text}]", mode="eval").body
        elements = items.elts if isinstance(items, ast.List) else []
        values = [e.id if isinstance(e, ast.Name) else ast.literal_eval(e) for e in elements]
        if to:
            first, last = values
            return range(first, last + 1) if type(first) is type(last) is int else (first, last)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        raise InvalidValueError(
            f"Write values as 8, 16, 32 or as 0.001 to 0.1, and not as {text!r:.60}."
        ) from None
    return values


class Sweeping:
    def __init__(self, design: Design, state: SharedState, data: DataTab) -> None:
        self._design, self._state, self._data = design, state, data
        self._sweep: Sweep | None = None
        self._arrived = 0
        self._show("")

    @property
    def is_running(self) -> bool:
        return self._sweep is not None

    def _show(self, message: str) -> None:
        status = SweepStatus(running=self.is_running, message=message, arrived=self._arrived)
        self._state.update(sweep=status)

    def _marks(self) -> dict[str, str]:
        """The text for each setting or "node id.attribute" whose node is still there."""
        stored = self._design.settings.get("sweep")
        marks = stored.items() if isinstance(stored, dict) else ()
        ids = {"", *(info.id for info in self._design.nodes)}
        return {key: str(text) for key, text in marks if key.rpartition(".")[0] in ids}

    def _label(self, key: str) -> str:
        id, _, name = key.rpartition(".")
        return f"{self._design.node(id).address or id}.{name}" if id else name

    @action
    def sweep_fields(self, node: str) -> SweepFields:
        """A field for each mark, and empty ones for the node's main attributes."""
        chosen = [info for info in self._design.nodes if info.id == node]
        offered = [
            f"{info.id}.{name}" for info in chosen for name in _variable(info.reuses or info)
        ]
        marks = self._marks()
        chosen_settings = OFFERED_ONCE_SET & self._design.settings.keys()
        others = sorted((marks.keys() | chosen_settings) - {*offered, *ALWAYS_OFFERED})
        return {
            "fields": [
                {
                    "key": key,
                    "label": self._label(key),
                    "text": marks.get(key, ""),
                    "example": self._example(key),
                }
                for key in (*offered, *others, *ALWAYS_OFFERED)
            ]
        }

    def _attribute(self, key: str) -> Attribute | None:
        id, _, name = key.rpartition(".")
        return (self._design.node(id).node_type.attributes if id else SETTINGS).get(name)

    def _example(self, key: str) -> str:
        """Values near the present one, or the choices that there are."""
        id, _, name = key.rpartition(".")
        attribute = self._attribute(key)
        if name in EXAMPLES or not id or attribute is None:
            return EXAMPLES.get(name, "")
        control = attribute.kind.control()
        present = self._design.node(id).attributes.get(name, attribute.default)
        values = [True, False] if control["type"] == "flag" else control.get("options", [present])
        if type(present) is int and present < 2:
            values = [present, present + 1]
        elif type(present) is int:
            odd = present % 2  # As kernels are, and should stay.
            values = [present - 2, present, present + 2] if odd else [present, 2 * present]
        return ", ".join(map(fields.as_text, values))

    @action
    def vary(self, key: str, text: str) -> None:
        if text.strip():
            space = Space(self._design, {key: parse_values(text)})
            # A value that no variant could have is a slip. One that only misfits is a trial's news.
            if attribute := self._attribute(key):
                owner = self._label(key).rpartition(".")[0] or self._design.name
                for value in space.choices.get(key) or space.intervals[key]:
                    attribute.parse(value, owner)
        marks = {k: v for k, v in (self._marks() | {key: text.strip()}).items() if v}
        self._design.configure(sweep=marks or None)

    @action
    def start_sweep(self, trials: Index) -> None:
        if self._sweep is not None:
            raise InvalidValueError("A sweep is under way already.")
        space = {self._label(key): parse_values(text) for key, text in self._marks().items()}
        if not space:
            raise InvalidValueError("Give some values to try first, such as 8, 16, 32.")
        self._data.take_up_given()
        trainer = self._data.trainer
        train, test = trainer.train_data, trainer.test_data
        self._sweep = sweep = Sweep(self._design, space, train if test is None else (train, test))
        self._show("Starting the workers…")
        threading.Thread(target=self._work, args=(sweep, trials), name="cellcraft-sweep").start()

    def _work(self, sweep: Sweep, trials: int) -> None:
        def arrive(run: Run) -> None:
            self._arrived += 1
            self._show(f"Run {run.id} is in. Trying more…")

        try:
            sweep.run(trials, progress=False, on_trial=arrive)
            message = f"Of {len(sweep.trials)} trials, run {sweep.best.id} is the best."
        except CellcraftError as error:
            message = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("The sweep failed")
            message = f"The sweep failed inside Cellcraft: {error!r}"
        self._sweep = None
        self._show(message)

    @action
    def stop_sweep(self) -> None:
        if sweep := self._sweep:
            sweep.stop()


def _variable(info: NodeInfo) -> list[str]:
    declared = info.node_type.attributes if info.kind != "input" else {}
    names = [name for name, each in declared.items() if each.common and not each.is_inferred]
    return names + [REPEAT] * (info.kind in ("block", "list", "sequential"))
