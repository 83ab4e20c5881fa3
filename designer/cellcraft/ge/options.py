"""Options as GE's parsers and builder take them: a dict of text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from cellcraft.catalogue import suggestion
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, UnsupportedError


def checked(options: Mapping[str, Any] | None, known: Sequence[str]) -> dict[str, Any]:
    """An option that is not implemented is refused, and never ignored."""
    if not isinstance(options, Mapping | None):
        raise InvalidTypeError(f"Options are a dict, not {options!r:.80}.")
    for key in options or ():
        if key not in known:
            hint = suggestion(key, known) or f" The options here are {', '.join(known)}."
            raise UnsupportedError(f"Cellcraft does not implement the option {key!r:.80}.{hint}")
    return dict(options or {})


def input_shapes(given: Any) -> dict[str, Sequence[int | str]]:
    """The shapes of inputs by name, from "a:1,3,224,224;b:-1,10" or from a dict."""
    if isinstance(given, Mapping | None):
        return dict(given or {})
    shapes: dict[str, Sequence[int | str]] = {}
    for entry in filter(str.strip, str(given).split(";")):
        name, _, sizes = entry.strip().rpartition(":")
        if not name or not re.fullmatch(r"\s*(-?\d{1,18}\s*(,\s*-?\d{1,18}\s*)*)?", sizes):
            raise InvalidValueError(
                f'input_shape is written as "a:1,3,224,224;b:-1,10", not as {given!r:.80}.'
            )
        shapes[name] = [int(size) for size in sizes.split(",") if size.strip()]
    return shapes


def output_names(given: Any) -> list[str]:
    """The names of outputs, from "a:0;b:1" or from a list."""
    if not isinstance(given, str | list | tuple | None):
        raise InvalidTypeError(f"The outputs are given by their names, not as {given!r:.80}.")
    names = given.split(";") if isinstance(given, str) else given or ()
    return [name.strip() for name in map(str, names) if name.strip()]
