"""A picture under the widget, for a notebook that is read without its kernel."""

import base64
import threading
from typing import Any

from IPython.display import DisplayHandle

from cellcraft.api.design import Design

REDRAW_AFTER_SECONDS = 3.0


class StillPicture:
    """`styles/theme.css` hides it while the widget above it is live."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._handle: Any = DisplayHandle()  # type: ignore[no-untyped-call]
        self._is_shown = False
        self._timer: threading.Timer | None = None
        self._unsubscribe = design.subscribe(self._redraw_later)

    def display(self) -> None:
        self._is_shown = True
        self._handle.display(self._bundle(), raw=True)

    def close(self) -> None:
        self._unsubscribe()
        self._is_shown = False

    def _bundle(self) -> dict[str, str]:
        bundle = self._design._repr_mimebundle_()
        picture = base64.b64encode(bundle.get("image/svg+xml", "").encode()).decode()
        image = (
            f'<img alt="The network" src="data:image/svg+xml;base64,{picture}">' if picture else ""
        )
        hint = "<p>Run this cell to open the designer.</p>"
        return bundle | {"text/html": f'<div class="cellcraft-still">{hint}{image}</div>'}

    def _redraw_later(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = threading.Timer(REDRAW_AFTER_SECONDS, self._redraw)
        self._timer.daemon = True
        self._timer.start()

    def _redraw(self) -> None:
        if self._is_shown:
            self._handle.update(self._bundle(), raw=True)
