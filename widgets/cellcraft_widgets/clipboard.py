"""What the browser's clipboard holds. Weights are too large for it, and wait in the kernel."""

import secrets

from cellcraft.design.editor import DesignEditor

_MARK = "with weights "
_with_weights: dict[str, str] = {}
"""The latest copy that has weights, by its first line. All designers of a kernel share it."""


def copy(design: DesignEditor, nodes: list[str], weights: bool) -> str:
    text = design.copy(nodes)
    _with_weights.clear()
    if not weights:
        return text
    first_line = _MARK + secrets.token_hex(8)
    _with_weights[first_line] = design.copy(nodes, weights=True)
    return f"{first_line}\n{text}"


def content(text: str) -> tuple[str, str | None]:
    """The text for `Design.paste`, and what to say if its weights are not to be had."""
    first_line, _, plain = text.partition("\n")
    if not first_line.startswith(_MARK):
        return text, None
    if first_line in _with_weights:
        return _with_weights[first_line], None
    return plain, "Pasted without the weights, which stayed in the kernel where they were copied."
