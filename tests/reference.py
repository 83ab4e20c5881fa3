"""The recorded cases and data that tests compare with. They are kept outside the repository."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
FOLDER = Path(os.environ.get("CELLCRAFT_REFERENCE", ROOT.parent / "shared" / "reference"))
PEERS = Path(os.environ.get("CELLCRAFT_PEERS", ROOT / ".peers"))


def unavailable(reason):
    """Skip the test, or the module that is being collected. In CI, fail instead."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def path(*parts):
    found = FOLDER.joinpath(*parts)
    if not found.exists():
        unavailable(f"{found} is missing; set CELLCRAFT_REFERENCE to the reference folder")
    return found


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


def run_in_peer(peer, script, folder):
    """Run Python text in the environment of "torch" or "mindspore", and return what it printed."""
    python = PEERS / peer / "bin" / "python"
    if not python.exists():
        unavailable(f"{python} is missing; `.ci/run --full` makes it")
    file = Path(folder) / f"run_in_{peer}.py"
    file.write_text(script)
    done = subprocess.run([python, file], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout
