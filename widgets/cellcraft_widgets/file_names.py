"""The names of files, as people type them in a dialog or as the browser reports them."""

from collections.abc import Iterable

from cellcraft_kernel.errors import InvalidValueError

DESIGN_SUFFIX = ".design.json"


def plain_name(name: str) -> str:
    """A name that the browser gave, which must be that of a file and not a path."""
    name = name.strip()
    if (
        not name.isprintable()
        or not 0 < len(name.encode()) < 200
        or name[0] == "."
        or {*name} & {*"/\\"}
    ):
        raise InvalidValueError(f"Give a file's name, without a folder, not {name!r:.80}.")
    return name


def with_suffix(name: str, suffix: str, others: Iterable[str] = ()) -> str:
    """The name with this suffix, in place of one that it has already: this, or one of `others`."""
    name = plain_name(name).rstrip(". ")
    for known in (suffix, DESIGN_SUFFIX, ".json", ".design", *others):
        if name.lower().endswith(known):
            return name[: -len(known)] + suffix
    return name + suffix


def listed(names: Iterable[str], most: int = 6) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    *first, last = names = list(names)
    if len(names) > most:
        first, last = names[: most - 1], f"{len(names) - most + 1:,} more"
    return f"{', '.join(first)} and {last}" if first else last
