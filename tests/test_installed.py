"""The product as users get it: the notebooks, `cellcraft lab`, and the wheel."""

import shutil
import subprocess
import sys
import zipfile

import nbclient
import nbformat
import pytest

from cellcraft.bundled import FIRST_NOTEBOOK, copy_notebooks
from tests.reference import ROOT, unavailable

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def test_notebooks_are_copied_but_the_users_own_are_kept(tmp_path):
    copy_notebooks(tmp_path / "work")
    assert sorted(path.name for path in (tmp_path / "work").glob("*.ipynb")) == [
        n.name for n in NOTEBOOKS
    ]
    (tmp_path / "work" / FIRST_NOTEBOOK).write_text("mine")
    copy_notebooks(tmp_path / "work")
    assert (tmp_path / "work" / FIRST_NOTEBOOK).read_text() == "mine"


def test_lab_starts_jupyterlab_on_the_notebooks(tmp_path):
    command = [shutil.which("cellcraft", path=sys.prefix + "/bin"), "lab", "--version"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("4.")
    assert (tmp_path / "cellcraft-notebooks" / FIRST_NOTEBOOK).exists()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_run(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert "widgets" not in notebook.metadata
    copy_notebooks(tmp_path)
    client = nbclient.NotebookClient(
        notebook, store_widget_state=False, resources={"metadata": {"path": tmp_path}}
    )
    client.execute()
    assert any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.slow
def test_the_wheel_holds_the_front_end_the_data_and_the_notebooks(tmp_path):
    if not shutil.which("uv"):
        unavailable("uv is not on PATH")
    subprocess.run(["uv", "build", "--quiet", "--out-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    code = (
        "import sys; sys.path.insert(0, 'site'); import pathlib, cellcraft as cc;"
        "import cellcraft.bundled;"
        "assert 'site' in cc.__file__; "
        "cellcraft.bundled.copy_notebooks(pathlib.Path('work'));"
        "print(len(cc.data.fashion_mnist()[0].labels))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["10000"]
    assert (tmp_path / "work" / FIRST_NOTEBOOK).exists()
    assert (
        tmp_path / "site" / "cellcraft_widgets" / "static" / "designer.js"
    ).stat().st_size > 100_000
