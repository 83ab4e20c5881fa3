"""Other systems, as far as they can be had here. `.ci/other-systems` makes their Pythons."""

import json
import os
import shutil
import subprocess
import tomllib

import numpy as np
import onnxruntime
import pytest

import cellcraft as cc
from tests import reference
from tests.platforms.journey import NAME

PROJECT = tomllib.loads((reference.ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PYTHONS = [each.rpartition(" ")[2] for each in PROJECT["classifiers"] if "Python :: 3." in each]
SYSTEMS = [
    "x86_64-pc-windows-msvc",
    "aarch64-apple-darwin",
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
]


def resolve(*options):
    if not shutil.which("uv"):
        reference.unavailable("uv is not on PATH")
    done = subprocess.run(
        ["uv", "pip", "compile", "pyproject.toml", "--only-binary", ":all:", *options],
        cwd=reference.ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.end_to_end
@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("python", PYTHONS)
def test_the_first_command_needs_no_compiler(system, python):
    assert "llvmlite==" in resolve("--python-platform", system, "--python-version", python)


@pytest.mark.end_to_end
def test_installing_replaces_nothing_that_colab_has_loaded():
    pins = resolve("--no-config", "--python-version", "3.13", "--constraint", ".ci/colab.txt")
    assert "ipywidgets==7.7.1" in pins


@pytest.mark.platform
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("peer", "system", "machine"),
    [("windows", "win32", "AMD64"), ("arm", "linux", "aarch64"), ("colab", "linux", "x86_64")],
)
def test_the_main_job_runs_from_the_wheel_and_its_files_mean_the_same_here(
    peer, system, machine, site, tmp_path
):
    done = subprocess.run(
        [reference.peer_python(peer), reference.ROOT / "tests" / "platforms" / "journey.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site), "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-4000:]
    found = json.loads((tmp_path / "journey.json").read_text("utf-8"))
    assert (found["system"], found["machine"]) == (system, machine)

    samples = np.eye(3, dtype=np.float32)
    session = onnxruntime.InferenceSession(tmp_path / f"{NAME}.onnx")
    reference.assert_close(session.run(None, {"x": samples})[0], found["scores"])
    reopened = cc.Design.open(tmp_path / f"{NAME}.design.json")
    reference.assert_close(reopened.run(samples)["output"], found["scores"])
