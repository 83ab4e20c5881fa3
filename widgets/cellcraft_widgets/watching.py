"""Noticing that a design's weights have changed, of which no edit tells."""

import threading
from collections.abc import Callable

from cellcraft.design.editor import DesignEditor
from cellcraft.training.basis import Basis

WATCH_SECONDS = 0.5


class Watch:
    """Calls `on_change` once, on a thread of its own, when the design departs from a Basis."""

    def __init__(self, design: DesignEditor, on_change: Callable[[], None]) -> None:
        self._design, self._on_change = design, on_change
        self._ended = threading.Event()

    def start(self, basis: Basis) -> None:
        """Watch for a departure from this Basis, in place of any other."""
        self.end()
        self._ended = ended = threading.Event()

        def poll() -> None:
            while not ended.wait(WATCH_SECONDS):
                if Basis.of(self._design) != basis and not ended.is_set():
                    ended.set()
                    self._on_change()

        threading.Thread(target=poll, name="cellcraft-watch", daemon=True).start()

    def end(self) -> None:
        self._ended.set()
