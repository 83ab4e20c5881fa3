"""A text model's tokenizer as a Python module and a JSON file, which need no Cellcraft."""

import dataclasses
import json

from cellcraft.codegen.excerpts import excerpt
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.data.tokenizers import Tokenize
from cellcraft_kernel.graph import TensorDesc

_IN_THE_FILE = {"definition": 'FILE.read_text("utf-8")', "tokens": "json.loads(FILE.read_bytes())"}
"""The one field of each kind of tokenizer that the JSON file holds, and how it is read."""
_TEXTS = '''\
    """The network's input by its name, for a list of texts."""
    for step in STEPS:
        samples = step.each(samples)'''
_PROMPTS = '''\
    """The network's input by its name, for one prompt, or for a list of equally many tokens."""
    samples = STEPS[-1].prompts(samples)'''
_MODULE = '''\
"""Turns texts into a network's input: `session.run(None, encode(["A text."]))`."""

{imports}

{definitions}


FILE = Path(__file__).with_suffix(".json")
STEPS = [{steps}
]


def encode(samples):
{encoding}
    return {{{name!r}: np.asarray(samples, "{dtype}")}}


def decode(ids):
    """The text that these ids stand for."""
    return STEPS[-1].decode(ids)
'''


def tokenizer_files(encoding: Encoding, name: str, desc: TensorDesc) -> dict[str, bytes]:
    """Each file by its suffix, for the network's input of this name.

    The JSON is a published tokenizer's own, or else the list of tokens in the order of their ids.
    """
    goes_on = encoding.task == "next_token"
    found = excerpt(map(type, encoding.steps), ("prompts" if goes_on else "each", "decode"))
    imports = found.imports | {"import json", "import numpy as np", "from pathlib import Path"}
    code = _MODULE.format(
        imports="\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line))),
        definitions=found.code,
        steps="".join(f"\n    {_call(step)}," for step in encoding.steps),
        encoding=_PROMPTS if goes_on else _TEXTS,
        name=name,
        dtype=desc.dtype.name,
    )
    tokenizer = encoding.tokenizer
    is_published = isinstance(tokenizer, Tokenize)
    content = tokenizer.definition if is_published else json.dumps(tokenizer.tokens)  # type: ignore[union-attr]
    return {".py": code.encode(), ".json": content.encode()}


def _call(step: Transform) -> str:
    values = {field.name: getattr(step, field.name) for field in dataclasses.fields(step)}
    arguments = (
        f"{name}={_IN_THE_FILE.get(name) or repr(value)}" for name, value in values.items()
    )
    return f"{type(step).__name__}({', '.join(arguments)})"
