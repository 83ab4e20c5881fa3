"""What can be checked of the GPU device without a card: simulated runs, PTX, and refusals."""

import ctypes
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft_kernel.devices import availability
from cellcraft_kernel.devices.cuda.lowering.elementwise import ELEMENTWISE
from cellcraft_kernel.devices.cuda.lowering.graph import LOWERINGS, lower
from cellcraft_kernel.devices.cuda.program import Geometry
from cellcraft_kernel.graph import OPERATORS, Composite, substitute
from tests import reference
from tests.kernel.cpu.comparison import normal

HERE = Path(__file__).parent
PARAMETER_BYTES, ARRAY_BYTES = 4096, 56


def python(*arguments, **environment):
    command, environment = [sys.executable, *map(str, arguments)], {**os.environ, **environment}
    done = subprocess.run(
        command, cwd=reference.ROOT, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.end_to_end
@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_kernels_are_right_in_the_simulator_and_compile_to_ptx(marks, tmp_path):
    """numba-cuda either simulates or compiles, so each has a process of its own."""
    if importlib.util.find_spec("numba_cuda") is None:
        reference.unavailable("the gpu extra is not installed")
    kernels = tmp_path / "kernels.json"
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-m", marks, HERE / "on_device"]
    python("-m", "pytest", *options, NUMBA_ENABLE_CUDASIM="1", CELLCRAFT_KERNEL_LIST=str(kernels))
    assert int(python(HERE / "compile_to_ptx.py", kernels, NUMBA_ENABLE_CUDASIM="0")) > 50


def training_graph(design, batch):
    (desc,) = design.inputs.values()
    x = np.zeros(substitute(desc.shape, {"N": batch, "T": 16}), desc.dtype)
    model = cc.Model(design, lambda y, _: y.mean(), nn.Adam(design.cell.trainable_params()))
    assert model.unsupported_on_gpu(x, x) == []
    return model.stepper.prepare(True, (x, x)).source


@pytest.mark.parametrize("name", cc.templates.TEMPLATES)
def test_a_training_step_of_each_template_has_all_its_kernels(name):
    graph = training_graph(cc.templates.TEMPLATES[name](), 2)
    for launch in lower(graph, Geometry()).program.launches:
        sizes = [8 if isinstance(each, np.generic) else ARRAY_BYTES for each in launch.arguments]
        assert sum(sizes) <= PARAMETER_BYTES
        assert 0 < launch.blocks < 2**31


def test_other_sizes_need_no_other_kernels():
    def kernels(classes, batch):
        graph = training_graph(cc.templates.mlp(classes=classes), batch)
        return {launch.kernel for launch in lower(graph, Geometry()).program.launches}

    assert kernels(10, 64) == kernels(12, 48)


def test_only_the_documented_operators_lack_a_kernel():
    lacking = {
        name
        for name, kind in OPERATORS.items()
        if kind not in LOWERINGS and not issubclass(kind, (*ELEMENTWISE, Composite))
    }
    assert lacking == {"Custom", "CustomGradient", "ScatterElements", "ScatterND"}


def test_the_support_check_names_the_node():
    model = cc.Model(
        nn.SequentialCell([nn.Flatten(), nn.ReLU()]), inputs=[cc.TensorDesc((2, 3), "f2")]
    )
    found = model.unsupported_on_gpu(normal(2, 3))
    assert "1 (ReLU) needs Relu on float16, which has no GPU kernel." in found


@pytest.fixture
def no_driver(monkeypatch):
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
    monkeypatch.setattr(availability, "DRIVER_LIBRARY", "no-such-driver")
    availability._find_card.cache_clear()
    yield
    availability._find_card.cache_clear()


def test_absent_devices_say_why(no_driver):
    cpu, gpu, ascend = cc.context.list_devices()
    assert (cpu.available, gpu.available, ascend.available) == (True, False, False)
    assert "Export the design" in ascend.detail
    assert not cc.Model.check_model_support("GPU", "cellcraft")
    for choose in (cc.Context, cc.set_device):
        with pytest.raises(cc.CellcraftError, match=r"No NVIDIA driver.*install its driver"):
            choose("GPU")


def test_a_missing_extra_is_named(no_driver, monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", str)
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    assert availability.device_status("gpu").detail.startswith("The gpu extra is not installed")


IN_THE_CACHE = """
from numba.cuda.dispatcher import CUDACache
from cellcraft_kernel.devices.cuda.kernel_cache import function_of, give_a_file
from cellcraft_kernel.devices.cuda.program import Tiling
for kernel in "def evaluate(x): x[0] = 1\\n", Tiling(16, 16), Tiling(32, 8):
    if give_a_file(function := function_of(kernel), kernel, "void(int32[::1])"):
        print(CUDACache(function).cache_path)
"""
WITHOUT_A_COMPILER = """
from unittest import mock
from cellcraft_kernel.devices import availability
from cellcraft_kernel.devices.cuda import driver
with mock.patch.object(driver, "compile_kernel", side_effect=OSError("libnvvm is missing")):
    print(availability.device_status("GPU"))
"""


@pytest.mark.slow
def test_numba_keeps_kernels_in_the_users_cache_and_finds_their_files_unchanged(tmp_path):
    pytest.importorskip("numba_cuda")
    times = []
    for _ in range(2):
        folders = python("-c", IN_THE_CACHE, CELLCRAFT_CACHE=str(tmp_path)).splitlines()
        assert folders == [str(tmp_path / "gpu" / "__pycache__")] * 3
        times.append({file: file.stat().st_mtime_ns for file in tmp_path.glob("gpu/*.py")})
    assert len(times[0]) == 3
    assert times[0] == times[1]
    (tmp_path / "file").touch()
    assert not python("-c", IN_THE_CACHE, CELLCRAFT_CACHE=str(tmp_path / "file"))


@pytest.mark.slow
def test_a_card_for_which_nothing_compiles_is_not_available():
    pytest.importorskip("numba_cuda")
    status = python("-c", WITHOUT_A_COMPILER, NUMBA_ENABLE_CUDASIM="1")
    assert "available=False" in status
    assert "libnvvm is missing" in status


def test_gpu_memory_cannot_be_bound_without_a_gpu(no_driver):
    class OnACard:
        def __dlpack_device__(self):
            return 2, 0

    with pytest.raises(cc.CellcraftError, match=r"x cannot be bound to GPU memory\. No NVIDIA"):
        cc.Model(nn.ReLU(), inputs=[(2,)]).bind({"x": OnACard()})


def test_a_model_needs_neither_numba_nor_jupyter_to_be_checked():
    script = (
        "import sys, numpy, cellcraft as cc\n"
        "cc.Model(cc.nn.ReLU()).unsupported_on_gpu(numpy.ones(2, 'f4'))\n"
        "print({'numba', 'IPython', 'pygraphviz'} & set(sys.modules))"
    )
    assert python("-c", script).strip() == "set()"
