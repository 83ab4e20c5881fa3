"""How a design starts and is copied, and how a change to it becomes one step of undo."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from cellcraft.design.document import json_format
from cellcraft.design.document.names import check_name
from cellcraft.design.document.structure import (
    empty_document,
)
from cellcraft.design.edits.draft import Draft
from cellcraft.design.history import Claim, State
from cellcraft.design.storage import DesignFile
from cellcraft.design.view import DesignView
from cellcraft.design.weights.meaning import Meaning
from cellcraft.design.weights.pool import WeightPool
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array

if TYPE_CHECKING:
    from cellcraft.training.basis import Basis
    from cellcraft.training.runs import RunRecord


class UndoableDesign(DesignView):
    """A design with a history, but without the edits, which `DesignEditor` adds."""

    file: DesignFile | None = None
    """The file that it was opened from or last saved to."""
    last_run: tuple[RunRecord, Basis] | None = None
    """Its latest run in this process, and the network as that left it. No copy or file has it."""

    def __init__(self, name: str = "Net") -> None:
        self._start(State(empty_document(check_name(name)), WeightPool()))

    def _start(self, state: State) -> None:
        super().__init__(state)
        # Undo does not turn this back, so a new node never meets an undone node's weights.
        self._ids = itertools.count(state.document.highest_id() + 1)
        self._listeners: list[Callable[[], None]] = []
        self._depth = 0

    @classmethod
    def from_state(cls, state: State) -> Self:
        """A design whose history starts at this state."""
        design: Self = cls.__new__(cls)
        design._start(state)
        return design

    @classmethod
    def from_file(cls, file: DesignFile, weights: str | os.PathLike[str] | None = None) -> Self:
        design = cls.from_state(State(*file.read(weights)))
        design.file = file
        return design

    @classmethod
    def from_json(cls, text: str, weights: Mapping[str, Array] | None = None) -> Self:
        """The design that `to_json` wrote, with weights under their printed names."""
        design = cls.from_state(State(json_format.from_text(text, "The design")[0], WeightPool()))
        if weights:
            design.state.pool.adopt_named(design.nodes, design.document.ties, weights)
        return design

    def snapshot(self, arrays: Mapping[str, Array] | None = None) -> Self:
        """A design with weights of its own, on these `held_arrays` or on the present ones."""
        with self.lock:
            pool = WeightPool.of(self.held_arrays() if arrays is None else arrays, self.meaning)
            return self.from_state(State(self.document, pool))

    def __copy__(self) -> Self:
        """A design with a history of its own, on the same Parameters."""
        return self.from_state(self.detached_state())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.snapshot()

    def __reduce__(self) -> tuple[Any, ...]:
        with self.lock:
            return _unpickle, (type(self), self.to_json(), self.held_arrays(), self.meaning)

    def subscribe(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Call `listener` after each change, on the thread that made it. Returns how to stop."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def _announce(self) -> None:
        for listener in list(self._listeners):
            listener()

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Join the edits inside into one step of undo. After an exception, none of them stays."""
        with self.lock:
            history, before = self._history, self._history.present
            self._depth += 1
            try:
                yield
            except BaseException:
                history.present = before
                raise
            finally:
                self._depth -= 1
            if self._depth or history.present is before:
                return
            after, history.present = history.present, before
            history.push(after)
        self._announce()

    def _become(self, state: State) -> None:
        with self.editing():
            self.revision += 1
            self._history.present = state

    @contextmanager
    def drafting(self) -> Iterator[Draft]:
        """Give a Draft to change, which becomes the document unless an exception is raised."""
        with self.editing():
            state = self._history.present
            if not self.revision or state.document.ties:
                self.derived.claim_weights()
            draft = Draft(state.document, state.pool.copy(), self._ids)
            yield draft
            document = draft.finish()
            if draft.pool.is_edited or not document.same_network_as(state.document):
                self._become(State(document, draft.pool))
            elif document != state.document:
                self._become(State(document, state.pool))

    def _travel(self, step: Callable[[Claim], bool]) -> bool:
        with self.lock:
            if self._depth:
                raise InvalidValueError("Undo and redo cannot be used inside `editing()`.")
            moved = step(lambda: self.derived.weights_by_layer())
            self.revision += moved
        if moved:
            self._announce()
        return moved

    def undo(self) -> bool:
        """Take back the last edit. Returns whether there was one.

        Training since then stays, unless the undo brings earlier weights back. Then all layers
        return to that moment, as `weight_changes` says, and `redo` gives the training again.
        """
        return self._travel(self._history.undo)

    def redo(self) -> bool:
        return self._travel(self._history.redo)

    def forget_history(self) -> None:
        """Make the present state the first, with nothing to undo or redo."""
        with self.lock:
            self._history.forget()

    def replace(self, other: DesignView) -> None:
        """Become a copy of another design, on its Parameters."""
        with other.lock:
            state, inference = other.detached_state(), other.derived.inference
        with self.editing():
            self.derived.claim_weights()  # Or undo would look for them among the other's.
            self._ids = itertools.count(max(next(self._ids), state.document.highest_id() + 1))
            self._become(state)
            self.derived.inference = inference  # It follows from the document alone.


def _unpickle(
    cls: type[UndoableDesign], text: str, arrays: Mapping[str, Array], meaning: Meaning
) -> UndoableDesign:
    document = json_format.from_text(text, "The design")[0]
    return cls.from_state(State(document, WeightPool.of(arrays, meaning)))
