"""What tests compare with: cases recorded from MindSpore, and other people's models and data.

The recordings are in `tests/recorded`. The rest is in `FOLDER`, outside the repository.
"""

import importlib.util
import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
FOLDER = Path(os.environ.get("CELLCRAFT_REFERENCE", ROOT.parent / "shared" / "reference"))
RECORDED = ROOT / "tests" / "recorded"
PEERS = Path(os.environ.get("CELLCRAFT_PEERS", ROOT / ".peers"))

NO_FOLDER = "there is no folder of public models and data; CELLCRAFT_REFERENCE names it"
needs_folder = pytest.mark.skipif(not FOLDER.exists(), reason=NO_FOLDER)


def unavailable(reason):
    """Skip the test. In CI, which installs all that it can, fail instead."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_torch():
    if importlib.util.find_spec("torch") is None:
        unavailable("the torch extra is not installed")


def path(*parts):
    """A reference file. Call it inside a test, which it skips if there is no reference folder."""
    home = RECORDED if (RECORDED / parts[0]).is_dir() and parts[0] != ".." else FOLDER
    if not home.exists():
        pytest.skip(NO_FOLDER)
    found = home.joinpath(*parts)
    if not found.exists():
        unavailable(f"{found} is missing")
    return found


def models(*formats):
    """The index entries of the public models in these formats, for `pytest.mark.parametrize`."""
    if not FOLDER.exists():
        return [pytest.param(None, marks=needs_folder)]
    index = json.loads((FOLDER / "models" / "index.json").read_text())
    return [pytest.param(entry, id=entry["name"]) for entry in index if entry["format"] in formats]


@cache
def _index():
    return json.loads(path("mindspore", "cases.json").read_text())["cases"]


def cases(*kinds):
    """MindSpore's recorded cases of these kinds, for `pytest.mark.parametrize`."""
    return [pytest.param(case, id=case["id"]) for case in _index() if case["kind"] in kinds]


def case(case_id):
    return next(case for case in _index() if case["id"] == case_id)


def arrays(case):
    with np.load(path("mindspore", case["file"])) as stored:
        return dict(stored)


def assert_close(got, want, tolerance=2e-5):
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    scale = max(1.0, float(np.abs(want).max(initial=0)))
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, equal_nan=False)


def peer_python(peer):
    python = PEERS / peer / "bin" / "python"
    if not python.exists():
        unavailable(f"{python} is missing; `.ci/run --full --platforms` makes it")
    return python


def run_in_peer(peer, script, folder):
    """Run Python text with "torch", or in a peer that `.ci/run` makes. Returns what it printed."""
    if peer == "torch":
        require_torch()
    python = Path(sys.executable) if peer == "torch" else peer_python(peer)
    file = Path(folder) / f"run_in_{peer}.py"
    file.write_text(script)
    done = subprocess.run([python, file], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout
