"""Keeping a design in its file: the structure at once, and the weights in the background."""

import atexit
import contextlib
import threading
from pathlib import Path
from typing import Literal

from cellcraft.api.design import Design
from cellcraft.design.storage import DesignFile, FileChangedError
from cellcraft_kernel.errors import CellcraftError, FileError, InvalidValueError
from cellcraft_widgets.protocol import Outcome, SharedState, action

SUFFIX = ".design.json"
WATCH_SECONDS = 1.0

_keepers: dict[Path, "Autosave"] = {}
"""One designer keeps each file. Running its cell again hands the file to the new one."""


def plain_name(name: str, suffix: str = "") -> str:
    """A name that the browser gave, which must be that of a file and not a path."""
    name = name.strip()
    if (
        not 0 < len(name.encode()) < 200
        or name[0] == "."
        or not name.isprintable()
        or {*name} & {*"/\\"}
    ):
        raise InvalidValueError(f"Give a file's name, without a folder, not {name!r:.80}.")
    return name if name.endswith(suffix) else name + suffix


def release(path: Path) -> None:
    """Have the designer that keeps this file, if any, save it and let it go."""
    if keeper := _keepers.get(path.resolve()):
        keeper.close(f"A newer designer has opened {path.name}, so edits here are not saved.")


class Autosave:
    def __init__(self, design: Design, state: SharedState) -> None:
        self._design, self._state = design, state
        self._file: DesignFile | None = None
        self._source: Design | None = None
        self._trouble: CellcraftError | None = None
        self._notice = ""
        self._saved_versions: object = None
        self._lock = threading.RLock()
        self._released = threading.Event()
        self._publish()

    def keep(self, file: DesignFile, overruled: Design | None = None) -> None:
        """Save to `file` from now on. `overruled` is a source that was set aside for the file."""
        self.close()
        self._file, self._source = file, overruled
        self._design.file = file
        if overruled is not None:
            self._notice = f"This is the design saved in {file.path.name}, not the cell's source."
        _keepers[file.path.resolve()] = self
        # Opening a file is no reason to rewrite it, unless its layers had no weights yet.
        self._saved_versions = self._versions() if file.weights_path.exists() else None
        if not file.path.exists():
            self._write("save")
        self._publish()
        self._released = threading.Event()
        threading.Thread(target=self._watch, args=[self._released], daemon=True).start()
        atexit.register(self.save_weights)

    def close(self, notice: str = "") -> None:
        self._released.set()
        atexit.unregister(self.save_weights)
        self.save_weights()
        if self._file is not None:
            _keepers.pop(self._file.path.resolve(), None)
        self._file, self._source, self._trouble, self._notice = None, None, None, notice
        self._publish()

    def save(self) -> None:
        self._write("save_structure")

    def save_weights(self) -> None:
        if self._file is not None and (now := self._versions()) != self._saved_versions:
            self._write("save_weights")
            self._saved_versions = None if self._trouble else now

    def _versions(self) -> object:
        held = self._design.held_weights().items()
        return [(key, name, each.value, each.value.version) for key, (name, each) in held]

    def _write(self, part: Literal["save", "save_structure", "save_weights"]) -> None:
        if (file := self._file) is None:
            return
        try:
            file.save(self._design)
            self._trouble = None
        except CellcraftError as error:
            self._trouble = error
        self._publish()

    def _watch(self, released: threading.Event) -> None:
        """Python can change weights without an edit. They are saved once they have come to rest."""
        seen = None
        while not released.wait(WATCH_SECONDS):
            before, seen = seen, self._versions()
            if before == seen:
                self.save_weights()
            with contextlib.suppress(FileError):
                if self._file and (self._trouble or self._file.changed_elsewhere()):
                    self.save()  # It is refused, which tells the user, or the trouble is over.

    def _publish(self) -> None:
        with self._lock:
            state, notice = "saved" if self._file else "unsaved", self._notice
            remedies = {"source": "Go back to the source"} if self._source is not None else {}
            remedies["dismiss"] = "Dismiss"
            if isinstance(self._trouble, FileChangedError):
                state, notice = "conflict", str(self._trouble)
                remedies = {"theirs": "Reload it", "mine": "Overwrite it"}
            elif self._trouble:
                state, notice, remedies = "failed", str(self._trouble), {"retry": "Try again"}
            self._state.update(
                file={
                    "state": state,
                    "name": self._file.path.name if self._file else "",
                    "notice": notice,
                    "remedies": [
                        {"choice": key, "label": label} for key, label in remedies.items()
                    ],
                }
            )

    @action
    def save_as(self, name: str) -> Outcome:
        file = DesignFile(plain_name(name.removesuffix(SUFFIX).removesuffix(".json"), SUFFIX))
        if file.path.exists() or file.weights_path.exists():
            raise FileError(f"{file.path.name} already exists. Choose another name.")
        file.save(self._design)
        self.keep(file)
        return Outcome(message=f'To open it next time: cc.Designer(path="{file.path.name}")')

    @action
    def resolve(self, choice: Literal["mine", "theirs", "retry", "source", "dismiss"]) -> None:
        if choice == "source" and self._source is not None:
            self._design.replace(self._source)
        elif choice == "theirs" and self._file:
            # A DesignFile that has read the other version would let the watcher save over it.
            fresh = DesignFile(self._file.path)
            self._design.replace(Design.from_file(fresh))
            self._file = self._design.file = fresh
            self._trouble = None
        elif choice in ("mine", "retry") and self._file:
            self._file.save(self._design, overwrite=choice == "mine")
            self._trouble = None
        self._source, self._notice = None, ""
        self._publish()
