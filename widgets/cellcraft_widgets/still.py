"""A picture under the widget, for a notebook that is read without its kernel."""

import base64
import threading
from typing import Any

from anywidget import AnyWidget
from IPython.display import DisplayHandle, display

from cellcraft.api.design import Design

REDRAW_AFTER_SECONDS = 3.0
MOST_NODES, TALLEST = 20, 600
"""Notebook 7 crops a cell whose outputs are tall, and the designer with them."""
HINT = "Run this cell to open the designer."
STYLE = """<style>
.jp-OutputArea:has(.cellcraft-still) .jp-OutputArea-output.jupyter-widgets:not(:has(*)) {
  display: none;
}
</style>"""
"""Hides "model not found", which JupyterLab writes in place of a widget whose kernel is gone."""


def display_live(widget: AnyWidget, title: str) -> None:
    """Display a widget. A notebook that is not trusted shows none, and the picture stands in."""
    fallbacks = {"text/plain": f"{title}. {HINT}", "text/html": "<span></span>"}
    if shown := widget._repr_mimebundle_():
        display(shown[0] | fallbacks, metadata=shown[1], raw=True)  # type: ignore[no-untyped-call]


class StillPicture:
    """The widget whose channel has this id hides it for as long as that is live."""

    def __init__(self, design: Design, channel: str) -> None:
        self._design, self._channel = design, channel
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
        bundle = self._design._repr_mimebundle_(MOST_NODES)
        picture = base64.b64encode(bundle.get("image/svg+xml", "").encode()).decode()
        source = f'src="data:image/svg+xml;base64,{picture}"'
        image = f'<img alt="The network" style="max-height:{TALLEST}px" {source}>' * bool(picture)
        start = f'<div class="cellcraft-still" data-channel="{self._channel}">'
        return bundle | {"text/html": f"{start}{STYLE}<p>{HINT}</p>{image}</div>"}

    def _redraw_later(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = threading.Timer(REDRAW_AFTER_SECONDS, self._redraw)
        self._timer.daemon = True
        self._timer.start()

    def _redraw(self) -> None:
        if self._is_shown:
            self._handle.update(self._bundle(), raw=True)
