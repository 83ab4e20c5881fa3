"""Tests behave alike in every run, however it was started."""

import shutil
import signal
import subprocess
import zipfile

import pytest
from hypothesis import settings

from cellcraft_kernel.graph.randomness import set_seed
from tests import reference, seeded_backend

settings.register_profile(
    "seeded", backend=seeded_backend.NAME, derandomize=True, database=None, deadline=None
)
settings.load_profile("seeded")


class TorchModule(pytest.Module):
    def collect(self):
        reference.require_torch()
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    """These modules make their cases of PyTorch's objects, and so cannot be imported without it."""
    if module_path.parent.name == "pytorch" or module_path.name == "test_mint.py":
        return TorchModule.from_parent(parent, path=module_path)
    return None


def pytest_itemcollected(item):
    if item.path.parent.name == "browser":
        item.add_marker("end_to_end")


@pytest.fixture(autouse=True, scope="session")
def _interruptible():
    """A shell starts background jobs with SIGINT ignored, and Python then keeps ignoring it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="module")
def _same_weights_for_shared_fixtures():
    set_seed(0)


@pytest.fixture(autouse=True)
def _same_weights():
    """Initial weights would otherwise depend on the tests that ran before."""
    set_seed(0)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A folder with the wheel installed in it. The wheel is built from the source distribution."""
    if not shutil.which("uv"):
        reference.unavailable("uv is not on PATH")
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(["uv", "build", "--quiet", "--out-dir", folder, reference.ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return folder / "site"
