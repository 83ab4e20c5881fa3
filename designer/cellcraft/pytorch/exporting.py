"""A design as a PyTorch module: its exported code, run."""

import itertools
import linecache
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from cellcraft.codegen import generate
from cellcraft.design.editor import DesignEditor

_numbers = itertools.count(1)


def to_torch(design: DesignEditor) -> Any:
    with design.lock:
        program = generate(design, "torch", training=False)
        code, weights = str(program.listing), program.weights()
    # With its source and its name on record, tracebacks, `inspect` and `pickle` work as usual.
    source = ModuleType(f"cellcraft_design_{next(_numbers)}")
    file = f"<{source.__name__}>"
    linecache.cache[file] = len(code), None, code.splitlines(keepends=True), file
    sys.modules[source.__name__] = source
    exec(compile(code, file, "exec"), vars(source))
    with tempfile.TemporaryDirectory() as folder, torch.random.fork_rng(devices=[]):
        path = Path(folder, "weights.safetensors")
        path.write_bytes(weights)
        return source.load(path)
