"""Compiling, caching and loading the kernels, for this processor and for others."""

import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from cellcraft_kernel.devices.cpu import library, warm
from cellcraft_kernel.devices.cpu.target import Target, host
from cellcraft_kernel.errors import CellcraftError
from tests import reference

HERE = Path(__file__).parent
NARROWER = {
    4: {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
    8: {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"},
}
TRAIN = """
import sys
from tests.kernel.cpu.test_plan import *
net = Net()
train(ReferencePlan(net.graph()), 2)
assert_all_close(trained_arrays(2), net.arrays)
assert "numba" not in sys.modules
"""
FAMILIES_DECLARED = """
import importlib, pkgutil
from cellcraft_kernel.devices.cpu import kernels
for module in pkgutil.iter_modules(kernels.__path__):
    importlib.import_module(f"{kernels.__name__}.{module.name}")
for name, (function, _) in kernels.language.KERNELS.items():
    print(name.rpartition(".")[0] or function.__module__.rpartition(".")[2])
"""
FOR_ARM = """
from cellcraft_kernel.devices.cpu.kernels import build
from cellcraft_kernel.devices.cpu.library import every_family
from cellcraft_kernel.devices.cpu.target import Target
for family in every_family():
    module = build.translate(build.family_kernels(family))
    assert "llvm.x86" not in str(module), family
    print(build.optimise(module, Target("aarch64-unknown-linux-gnu", "generic", "+neon"))
          .emit_assembly(module))
"""


def run_python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        cwd=reference.ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The files of a cache of the test's own, which starts full."""
    warm()
    originals = library._cache_files()
    monkeypatch.setenv("CELLCRAFT_CACHE", str(tmp_path))
    (tmp_path / "kernels").mkdir()
    files = library._cache_files()
    for family, file in files.items():
        shutil.copy(originals[family], file)
    return files


def test_a_full_cache_trains_without_numba(cache):
    written = [file.stat().st_mtime_ns for file in cache.values()]
    run_python("-c", TRAIN)
    assert [file.stat().st_mtime_ns for file in cache.values()] == written


def test_a_damaged_file_is_compiled_again_while_other_threads_run(cache):
    damaged = cache["softmax"].read_bytes().replace(b"AAAA", b"AAAB", 1)
    cache["softmax"].write_bytes(damaged)
    fresh, reports, turns = library.Library(), [], 0
    loading = threading.Thread(target=fresh.wait, args=[lambda *report: reports.append(report)])
    loading.start()
    while loading.is_alive():
        time.sleep(0.001)
        turns += 1
    total = len(library.FAMILIES)
    assert reports[-2:] == [(total - 1, total), (total, total)]
    assert turns > 100
    assert set(fresh.kernels) == {name for name in library.LIBRARY.kernels if "." not in name}
    assert library._read(cache["softmax"]) is not None


def test_a_compiler_that_fails_is_reported_and_can_be_tried_again(cache, monkeypatch):
    content, fresh = cache["softmax"].read_bytes(), library.Library()
    cache["softmax"].unlink()
    monkeypatch.setattr(sys, "executable", str(HERE / "no such python"))
    with pytest.raises(CellcraftError, match=r"Cannot compile the CPU kernels.*no such python"):
        fresh.wait()
    cache["softmax"].write_bytes(content)
    fresh.wait()
    assert "softmax" in fresh.kernels


def test_the_cache_is_keyed_on_shared_sources_and_on_the_processor(tmp_path, monkeypatch):
    monkeypatch.setattr(library, "FOLDER", shutil.copytree(library.FOLDER, tmp_path / "cpu"))
    names = [library._cache_files()]
    with (tmp_path / "cpu" / "kernels" / "language.py").open("a") as source:
        source.write("\n")
    names.append(library._cache_files())
    monkeypatch.setattr(library, "host", lambda: Target(host().triple, "another", ""))
    names.append(library._cache_files())
    assert len({file for files in names for file in files.values()}) == 3 * len(library.FAMILIES)


def test_warming_everything_leaves_no_family_out(monkeypatch):
    for number in ("bfloat16", "bytes", "shorts"):
        monkeypatch.setattr(Target, f"multiplies_{number}", True)
    monkeypatch.setattr(Target, "has_small_tiles", True)
    assert set(run_python("-c", FAMILIES_DECLARED).split()) == set(library.every_family())


def test_a_family_is_loaded_only_when_a_kernel_of_it_is_wanted():
    fresh = library.Library()
    fresh.wait()
    assert not [name for name in fresh.kernels if "." in name]
    assert fresh.kernels["indices.calculate"].address
    assert {name.rpartition(".")[0] for name in fresh.kernels} == {"", "indices"}


@pytest.mark.slow
def test_it_runs_where_nothing_can_be_written(tmp_path):
    # Permissions do not stop root, but nobody can make a folder inside a file.
    (tmp_path / "home").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "TMPDIR"], str(tmp_path / "home"))
    before = sorted(library.FOLDER.rglob("*"))
    run_python("-B", "-c", TRAIN, **nowhere, CELLCRAFT_CACHE="", PYTHONDONTWRITEBYTECODE="1")
    assert sorted(library.FOLDER.rglob("*")) == before


@pytest.mark.slow
@pytest.mark.parametrize("lanes", NARROWER)
def test_narrower_vectors_pass_the_same_tests(lanes):
    if lanes > host().lanes:
        pytest.skip(f"this processor has no vectors of {lanes} floats")
    script = "from cellcraft_kernel.devices.cpu.target import host; print(host().lanes)"
    assert int(run_python("-c", script, **NARROWER[lanes])) == lanes
    names = "operators", "plan", "bfloat16", "int8", "attention", "decoders"
    tests = [HERE / f"test_{name}.py" for name in names]
    run_python("-m", "pytest", "-q", "-p", "no:cacheprovider", *tests, **NARROWER[lanes])


@pytest.mark.slow
def test_the_portable_kernels_compile_for_arm():
    assembly = run_python("-c", FOR_ARM, NUMBA_OPT="0", **NARROWER[4])
    assert "fmla\tv" in assembly
    assert "product_6x2:" in assembly
    assert "work:" in assembly
