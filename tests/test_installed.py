"""The product as users get it: the notebooks, `cellcraft lab`, and the wheel."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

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


@pytest.mark.end_to_end
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_run_from_the_wheel(path, site, tmp_path, monkeypatch):
    shutil.copytree(site / "cellcraft" / "notebooks", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PYTHONPATH", str(site))
    notebook = nbformat.read(tmp_path / path.name, as_version=4)
    assert "widgets" not in notebook.metadata
    if "import torch" in str(notebook.cells) and not find_spec("torch"):
        unavailable("this lesson needs the torch extra")
    check = f"import cellcraft_widgets; assert cellcraft_widgets.__file__.startswith({str(site)!r})"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    resources = {"metadata": {"path": tmp_path}}
    nbclient.NotebookClient(notebook, store_widget_state=False, resources=resources).execute()


def run(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-4000:]


@pytest.mark.end_to_end
def test_an_install_from_the_git_url_does_the_main_job_outside_the_checkout(tmp_path):
    """It is the last commit that is installed, into an empty environment, as a user would."""
    if not shutil.which("uv") or not (ROOT / ".git").exists():
        unavailable("this needs uv, and a clone")
    python = tmp_path / "environment" / ("Scripts" if os.name == "nt" else "bin") / "python"
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run("uv", "venv", "--python", sys.executable, "environment", cwd=tmp_path)
    run("uv", "pip", "install", "--python", python, f"git+{ROOT.as_uri()}", cwd=tmp_path, env=clean)
    shutil.copy(ROOT / "tests" / "platforms" / "journey.py", tmp_path)
    run(python, "journey.py", cwd=tmp_path, env=clean)
    assert Path(json.loads((tmp_path / "journey.json").read_text())["package"]).is_relative_to(
        tmp_path
    )
