"""What is public keeps working in every later release, so a change to it must be deliberate."""

import subprocess
import sys

import pytest

from scripts.record_interface import RECORD, broken, read


def in_a_fresh_process(code):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=RECORD.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_nothing_public_has_gone_and_all_that_is_new_is_recorded():
    """After adding a name or an argument, run `python -m scripts.record_interface`."""
    printed = in_a_fresh_process(
        "from scripts.record_interface import *; print(extended(read(RECORD.read_text())), end='')"
    )
    assert printed.splitlines() == RECORD.read_text().splitlines()


@pytest.mark.parametrize(
    ("now", "is_a_break"),
    [
        ("f(a, b=(1, 2), **more)", False),
        ("f(a=0, b=(1, 2), **more)", False),
        ("f(a, b=(1, 2), c=None, **more)", False),
        ("g(a, b=(1, 2), **more)", True),
        ("f", True),
        ("f(a, **more)", True),
        ("f(a, b=(1, 2))", True),
        ("f(a, b=(1, 3), **more)", True),
        ("f(a, b, **more)", True),
        ("f(a, c=None, b=(1, 2), **more)", True),
        ("f(a, b=(1, 2), c, **more)", True),
    ],
)
def test_the_record_may_grow_and_never_shrink(now, is_a_break):
    then = "f(a, b=(1, 2), **more)"
    assert broken(read(then), read(now)) == [then] * is_a_break


def test_importing_loads_nothing_heavy():
    loaded = set(in_a_fresh_process("import sys, cellcraft; print(*sys.modules)").split())
    assert (
        loaded & {"numba", "llvmlite", "onnx", "IPython", "anywidget", "pygraphviz", "pydantic"}
        == set()
    )
