"""Opening a `transformers` model from the designer, with its progress on show."""

import warnings
from collections.abc import Callable

from cellcraft import pytorch
from cellcraft.api.design import Design
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_widgets.protocol import Outcome, SharedState, action


class Pretrained:
    """`show` puts a design on the canvas, and says so in the words that it is given."""

    def __init__(self, state: SharedState, show: Callable[[Design, str], Outcome]) -> None:
        self._state, self._show = state, show
        state.update(opening=None)

    @action
    def open_pretrained(self, name: str) -> Outcome:
        if not name.strip():
            raise InvalidValueError("Type a model's name on the hub, or its folder.")
        pytorch.require("torch", "transformers")
        try:
            self._report("Starting PyTorch", None)
            from cellcraft.pytorch.pretrained import from_pretrained

            with warnings.catch_warnings(record=True) as warned:
                warnings.simplefilter("always", pytorch.ImportRemark)
                design = Design.from_state(from_pretrained(name, self._report))
        finally:
            self._state.update(opening=None)
        remarks = [str(each.message) for each in warned if each.category is pytorch.ImportRemark]
        return self._show(design, " ".join([f"Opened {name.strip()}.", *remarks]))

    def _report(self, text: str, share: float | None) -> None:
        self._state.update(opening=(text, None if share is None else round(share, 2)))
