"""Python names for the names that people gave."""

import keyword
import unicodedata
from collections import Counter
from collections.abc import Iterable

# What generated modules import or define, and the built-in names that they use.
GLOBALS = frozenset(
    [
        "cc",
        "ms",
        "nn",
        "ops",
        "torch",
        "F",
        "np",
        "math",
        "init",
        "initializer",
        "Tensor",
        "Parameter",
        "Path",
        "OrderedDict",
        "load",
        "load_file",
        "build",
        "train",
        "self",
        "super",
        "range",
        "float",
        "int",
        "slice",
        "isinstance",
        "getattr",
        "setattr",
        "print",
        "len",
        "max",
        "zip",
        "tuple",
        "_",
    ]
)


def is_plain_name(name: str) -> bool:
    """Whether `self.name` can be written."""
    return name.isidentifier() and not keyword.iskeyword(name)


class Namespace:
    """Hands out names that are legal, and differ from each other and from those reserved."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.taken = set(reserved)
        self._counts: Counter[str] = Counter()

    def claim(self, wanted: str) -> str:
        # Python reads identifiers in this normal form, so two spellings can be one name.
        normal = unicodedata.normalize("NFKC", wanted)
        stem = "".join(c if f"a{c}".isidentifier() else "_" for c in normal)
        stem = stem.strip("_") if stem != wanted or stem.startswith("__") else stem
        if not stem.isidentifier():
            stem = f"n{stem}"
        name = f"{stem}_" if keyword.iskeyword(stem) or stem in ("l", "I", "O") else stem
        while name in self.taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem] + 1}"
        self.taken.add(name)
        return name
