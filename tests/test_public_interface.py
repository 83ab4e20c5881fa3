"""What is public keeps working in every later release, so a change to it must be deliberate.

After adding a name or an argument, record it: `python -m tests.test_public_interface`. A line of
the record may never be taken out, or lose an argument. What the record lacks is not public.
"""

import dataclasses
import inspect
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import cellcraft
import cellcraft_kernel.operators  # noqa: F401
from cellcraft.nn.layer import Layer
from cellcraft_kernel.graph import OPERATORS

RECORD = Path(__file__).with_name("public_interface.txt")
BETWEEN_PACKAGES = {
    "Context.compile", "DesignEditor.from_file", "DesignEditor.require_runnable",
    "DesignView.document", "DesignView.held_weights", "DesignView.innermost_wires",
    "DesignView.operands", "Parameter.from_weight", "Parameter.starting_as", "Tensor.wrap",
    "TensorDesc.check_size",
}  # fmt: skip
"""They lack an underscore only because another of the project's packages calls them."""


def arguments(target):
    try:
        parameters = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return ""
    plain = (parameter.replace(annotation=parameter.empty) for parameter in parameters)
    return re.sub(r" at 0x\w+", "", f"({', '.join(map(str, plain))})")


def is_public(base, key):
    """Of a layer's own methods only `construct` is: the others are how it is made."""
    if key.startswith("_") or f"{base.__name__}.{key}" in BETWEEN_PACKAGES:
        return False
    is_member = callable(getattr(base, key)) or isinstance(vars(base)[key], property)
    return is_member and (key == "construct" or not issubclass(base, Layer))


def describe(path, module, seen):
    for name in getattr(module, "__all__", ()):
        member = getattr(module, name)
        yield f"{path}.{name}{arguments(member) if callable(member) else ''}"
        if inspect.ismodule(member):
            yield from describe(f"{path}.{name}", member, seen)
        for base in member.__mro__ if inspect.isclass(member) else ():
            if base.__module__.startswith("cellcraft") and base not in seen:
                seen.add(base)
                for key in filter(partial(is_public, base), vars(base)):
                    yield f"{base.__name__}.{key}{arguments(getattr(base, key))}"


def interface():
    # Model files store operators by their names and the names of their fields.
    stored = (
        f"operator {name}({', '.join(field.name for field in dataclasses.fields(operator))})"
        for name, operator in OPERATORS.items()
        if operator.__module__.startswith("cellcraft")
    )
    return sorted({*describe("cc", cellcraft, set()), *stored})


def in_a_fresh_process(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, cwd=RECORD.parents[1], capture_output=True, text=True, check=True
    ).stdout


def test_the_public_interface_is_as_recorded():
    printed = in_a_fresh_process(
        f"from tests import {Path(__file__).stem} as t; print(*t.interface(), sep='\\n')"
    )
    assert printed.splitlines() == RECORD.read_text().splitlines()


def test_importing_loads_nothing_heavy():
    loaded = set(in_a_fresh_process("import sys, cellcraft; print(*sys.modules)").split())
    assert (
        loaded & {"numba", "llvmlite", "onnx", "IPython", "anywidget", "pygraphviz", "pydantic"}
        == set()
    )


if __name__ == "__main__":
    RECORD.write_text("\n".join(interface()) + "\n")
