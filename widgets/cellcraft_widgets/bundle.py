"""The front end's code, which a page asks for once and then uses for all its designers."""

import hashlib
from functools import cache
from pathlib import Path

from cellcraft_widgets.protocol import Download, action

STATIC = Path(__file__).parent / "static"


@cache
def files() -> dict[str, bytes]:
    """The script and then the styles, by name."""
    return {name: (STATIC / name).read_bytes() for name in ("designer.js", "designer.css")}


def digest() -> str:
    """What tells this bundle from that of another release, which the same page may hold."""
    return hashlib.sha256(b"".join(files().values())).hexdigest()[:16]


class Bundle:
    @action
    def bundle(self) -> Download:
        return Download(files())
