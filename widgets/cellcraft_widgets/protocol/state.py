"""The state that every view shows, and the patches by which it reaches them."""

import threading
from collections.abc import Mapping
from typing import Any, TypedDict, Unpack, cast

from cellcraft_widgets.protocol.actions import Json, Send, action
from cellcraft_widgets.protocol.drawing import Box, Card, Drawing, DrawnWire, Outline
from cellcraft_widgets.protocol.inside import InsideStatus, Written
from cellcraft_widgets.protocol.panels import Choices, Entry, FileStatus, ListedProblem
from cellcraft_widgets.protocol.training import Reading, SweepStatus, TrainingStatus


class Tables(TypedDict, total=False):
    """The parts of the state that change entry by entry."""

    cards: dict[str, Card]
    boxes: dict[str, Box]
    wires: dict[str, DrawnWire]
    insides: dict[str, Drawing]
    """What each view that has stepped inside a container shows in place of the whole network."""
    trainCurve: dict[str, Reading]
    testCurve: dict[str, Reading]


class Parts(Tables, total=False):
    """The state. Its other parts are replaced whole, and none is ever changed in place."""

    outline: Outline
    problems: list[ListedProblem]
    palette: list[Entry]
    templates: list[Entry]
    choices: Choices
    file: FileStatus
    training: TrainingStatus
    inside: InsideStatus
    written: Written | None
    device: str
    sweep: SweepStatus
    compilation: tuple[int, int] | None
    """How many kernels are compiled, and of how many."""
    opening: tuple[str, float | None] | None
    """What is being done to open a pretrained model, and how much of that is done."""


class Snapshot(TypedDict):
    serial: int
    state: Parts


class SharedState:
    """What every view shows. Each change goes out as a numbered patch of only what differs."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._lock = threading.Lock()
        self._parts: Json = {name: {} for name in Tables.__annotations__}
        self._serial = 0
        self.is_watched = False

    def update(self, **parts: Unpack[Parts]) -> None:
        with self._lock:
            values, tables = {}, {}
            for name, new in cast(Json, parts).items():
                if name not in self._parts or new != self._parts[name]:
                    if name in Tables.__annotations__:
                        tables[name] = _difference(self._parts[name], new)
                    else:
                        values[name] = new
            self._parts |= parts
            if self.is_watched and (values or tables):
                self._serial += 1
                patch = {
                    "type": "patch",
                    "serial": self._serial,
                    "values": values,
                    "tables": tables,
                }
                self._send(patch, [])

    @action
    def state(self) -> Snapshot:
        with self._lock:
            self.is_watched = True
            return {"serial": self._serial, "state": cast(Parts, dict(self._parts))}


def _difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> Json:
    changed = {key: value for key, value in new.items() if old.get(key) != value}
    return dict.fromkeys(old.keys() - new.keys()) | changed
