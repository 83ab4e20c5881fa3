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


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the wheel installed in it. The wheel is built from the source distribution."""
    if not shutil.which("uv"):
        unavailable("uv is not on PATH")
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(["uv", "build", "--quiet", "--out-dir", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return folder / "site"


@pytest.mark.end_to_end
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_run_from_the_wheel(path, site, tmp_path, monkeypatch):
    shutil.copytree(site / "cellcraft" / "notebooks", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PYTHONPATH", str(site))
    notebook = nbformat.read(tmp_path / path.name, as_version=4)
    assert "widgets" not in notebook.metadata
    assert any("image/svg+xml" in str(cell.get("outputs")) for cell in notebook.cells)
    check = f"import cellcraft_widgets; assert cellcraft_widgets.__file__.startswith({str(site)!r})"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    resources = {"metadata": {"path": tmp_path}}
    nbclient.NotebookClient(notebook, store_widget_state=False, resources=resources).execute()
