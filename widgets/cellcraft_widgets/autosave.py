"""Keeping a design in its file, and saying truly whether it is there."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from cellcraft.api.design import Design
from cellcraft.design.storage import DesignFile, FileChangedError, Snapshot
from cellcraft.training.runs import folder_for
from cellcraft_kernel.errors import CellcraftError, FileError
from cellcraft_kernel.files import remove_abandoned_parts
from cellcraft_widgets import host
from cellcraft_widgets.file_names import DESIGN_SUFFIX, with_suffix
from cellcraft_widgets.offers import Banner, Offer, Offers
from cellcraft_widgets.protocol import Outcome, SharedState, action
from cellcraft_widgets.protocol.panels import FileState, Resolution

AT_ONCE_BYTES = 2_000_000
"""An edit waits for this many bytes of weights to be written, and leaves more to the watcher."""
LOOK_SECONDS, REST_SECONDS, MOVING_SECONDS = 0.25, 1.0, 40.0
"""The watcher looks so often, and saves weights that have rested, or kept moving, for so long."""
PAUSE_FACTOR = 50
"""It pauses this many times as long as it has worked, and so takes 2% of a core at most."""


class Autosave:
    """Edits are saved as they are made. A watcher sees to weights, and to changes on the disk."""

    def __init__(self, design: Design, state: SharedState, end_run: Callable[[], None]) -> None:
        self._design, self._state, self._end_run = design, state, end_run
        self.file: DesignFile | None = None
        self.offers = Offers(design, end_run)
        self._trouble: CellcraftError | None = None
        self._notice = ""
        self._at_first = _progress(design)
        self._written_at = self._write_seconds = 0.0
        self._is_due = threading.Event()
        self._keeping = ExitStack()
        self._publish()

    @property
    def has_unsaved_work(self) -> bool:
        """Whether the design has changed, and no file has it as it is now."""
        file = self.file or self._design.file
        is_saved = file is not None and file.has(Snapshot.of(self._design))
        return not is_saved and (self.file is not None or _progress(self._design) != self._at_first)

    def keep(self, file: DesignFile) -> None:
        """Save to `file` from now on."""
        self._keeping.close()
        with self._design.lock:
            self.file = self._design.file = file
            self._trouble, self._notice = None, ""
        self.save_now()
        for folder in (file.path.parent, *folder_for(self._design).glob("*")):
            remove_abandoned_parts(folder)
        released = threading.Event()
        self._keeping.callback(released.set)
        self._keeping.callback(host.current().after_each_cell(self.save))
        self._keeping.callback(atexit.unregister, atexit.register(self.save_now))
        threading.Thread(
            target=self._watch, args=[released], name="cellcraft-autosave", daemon=True
        ).start()

    def close(self, notice: str = "") -> None:
        """Save, and let the file go."""
        self._keeping.close()
        self.save_now()
        with self._design.lock:
            self.file, self._trouble, self.offers.pending = None, None, []
            self.tell(notice)

    def tell(self, notice: str = "", offers: Iterable[Offer] = ()) -> None:
        """Put a notice in the banner, or other versions of the design to choose."""
        with self._design.lock:
            self._notice = notice
            self.offers.extend(offers)
            self._publish()

    def save(self) -> None:
        """Save at once if that is quick, and otherwise in the background."""
        with self._design.lock:
            self.offers.drop_needless()
            if self.file and not _is_quick(self.file, Snapshot.of(self._design)):
                self._is_due.set()
                self._publish()
            else:
                self.save_now()

    def save_now(self) -> None:
        """Write whatever the file lacks, on this thread. A failure goes to the banner."""
        with self._design.lock:
            # `design.save` to this path may have come to know the file better than the watcher.
            if self.file and (latest := self._design.file) and latest.path == self.file.path:
                self.file = latest
            file = self.file
            if file is None or (not self._trouble and self._is_on_disk(file)):
                self._publish()
                return
        started, trouble = time.thread_time(), None
        try:
            file.save(self._design)
        except CellcraftError as error:
            trouble = error
        except Exception as error:  # The watcher must outlive it, or "Saved" would stay.
            logging.getLogger(__name__).exception("Saving failed")
            trouble = FileError(f"{file.path.name} could not be saved: {error!r}")
        with self._design.lock:
            self._written_at, self._write_seconds = time.monotonic(), time.thread_time() - started
            if file is self.file:
                self._trouble = trouble
            self._publish()

    def _is_on_disk(self, file: DesignFile) -> bool:
        return file.is_untouched() and file.has(Snapshot.of(self._design))

    def _watch(self, released: threading.Event) -> None:
        seen, seen_at, pause = None, 0.0, LOOK_SECONDS
        while True:
            is_due = self._is_due.wait(pause)
            if released.is_set():
                return
            self._is_due.clear()
            started, now = time.thread_time(), time.monotonic()
            if (progress := _progress(self._design)) != seen:
                seen, seen_at = progress, now
            is_saved = self._publish() == "saved"
            pause = max(LOOK_SECONDS, PAUSE_FACTOR * (time.thread_time() - started))
            wait = REST_SECONDS if now - seen_at >= REST_SECONDS else MOVING_SECONDS
            is_touched = self.file and not self._trouble and not self.file.is_untouched()
            is_time = now - self._written_at >= max(wait, PAUSE_FACTOR * self._write_seconds)
            if not is_saved and (is_due or is_touched or is_time):
                self.save_now()

    def _publish(self) -> FileState:
        with self._design.lock:
            state: FileState = "unsaved"
            banner = self.offers.banner or Banner(self._notice, {"dismiss": "Dismiss"})
            if isinstance(self._trouble, FileChangedError):
                state = "conflict"
                banner = Banner(str(self._trouble), {"theirs": "Reload it", "mine": "Overwrite it"})
            elif self._trouble:
                state, banner = "failed", Banner(str(self._trouble), {"retry": "Try again"})
            elif self.file:
                state = "saved" if self._is_on_disk(self.file) else "saving"
            self._state.update(
                file={
                    "state": state,
                    "name": self.file.path.name if self.file else "",
                    "notice": banner.notice,
                    "remedies": [
                        {"choice": choice, "label": label}
                        for choice, label in banner.remedies.items()
                    ],
                }
            )
            return state

    @action
    def save_as(self, name: str) -> Outcome:
        file = DesignFile(with_suffix(name, DESIGN_SUFFIX))
        for path in (file.path, file.weights_path):
            if path.exists():
                raise FileError(f"{path.name} already exists. Choose another name.")
        file.save(self._design)
        self.keep(file)
        return Outcome(message=f'To open it next time: cc.Designer(path="{file.path.name}")')

    @action
    def resolve(self, choice: Resolution) -> Outcome | None:
        """Do what a button of the banner says."""
        outcome = None
        match choice:
            case "source":
                outcome = self.offers.accept(self.file)
            case "confirm":
                outcome = self.offers.confirm()
            case "cancel":
                self.offers.cancel()
            case "dismiss" if self.offers.pending:
                self.offers.decline()
            case "dismiss":
                self._notice = ""
            case "theirs" if self.file:
                outcome = self._reload(self.file)
            case "mine" | "retry" if self.file:
                self.file.save(self._design, overwrite=choice == "mine")
                self._trouble = None
        self.offers.drop_needless()
        self._publish()
        return outcome

    def _reload(self, file: DesignFile) -> Outcome:
        self._end_run()
        # A DesignFile that has read the other version would let the watcher save over it.
        fresh = DesignFile(file.path)
        self._design.replace(Design.from_file(fresh))
        self.file = self._design.file = fresh
        self._trouble = None
        return Outcome([], f"Reloaded {file.path.name}. Undo brings your version back.")


def _is_quick(file: DesignFile, snapshot: Snapshot) -> bool:
    return snapshot.weight_bytes <= AT_ONCE_BYTES or file.has_weights(snapshot)


def _progress(design: Design) -> object:
    """A value that changes with every edit and every change of a weight."""
    with design.lock:
        return design.revision, Snapshot.of(design).versions
