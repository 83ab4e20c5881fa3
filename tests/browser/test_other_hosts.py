"""The designer outside JupyterLab, from an edit to a training run."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import nbformat
import pytest
from playwright.sync_api import expect

import cellcraft as cc
from tests import reference
from tests.browser.canvas import Canvas
from tests.browser.jupyter import PATIENCE_MS

CELL = """\
import cellcraft as cc
rows = cc.data.moons()
designer = cc.Designer(cc.templates.mlp((2,), 2), path="net.design.json")
designer"""
EXERCISE = """\
from cellcraft.lessons import Exercise, checks
cc.Designer(Exercise("Bend", "Add a <Tanh>.", [checks.has("Tanh")]))"""


class Served:
    """A page of a server that the test starts on loopback."""

    def __init__(self, page):
        self.page, self.errors = page, []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.errors.append(error.stack))


@contextmanager
def served(browser, folder, command, route=""):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    own = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    homes = {name: str(folder / ".home" / name) for name in (*own, "XDG_CONFIG_HOME")}
    environment = os.environ | homes | {"MARIMO_SERVER_SKIP_UPDATE_CHECK": "1"}
    with (log := folder / "server.log").open("w") as output:
        process = subprocess.Popen(
            [*command, f"--port={port}"], cwd=folder, env=environment, stdout=output, stderr=output
        )
    page = browser.new_page(viewport={"width": 1400, "height": 1100})
    try:
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while True:
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        host = Served(page)
        page.route(lambda url: not url.startswith(f"http://127.0.0.1:{port}"), lambda r: r.abort())
        page.goto(f"http://127.0.0.1:{port}/{route}", wait_until="commit")
        yield host
        assert [error for error in host.errors if "blob:" in error] == []
    finally:
        page.screenshot(path=folder / "last.png")
        page.close()
        process.terminate()
        process.wait()


def write_notebook(path, *sources):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), path)


def edit_and_train(host, folder, theme):
    host.page.locator(".cc-canvas").first.wait_for(timeout=3 * PATIENCE_MS)
    canvas = Canvas(host)
    expect(canvas.root).to_have_css("color-scheme", theme)
    expect(host.page.locator(".cellcraft-still").first).to_be_hidden()
    canvas.focus()
    canvas.select("x")
    canvas.type("Tanh")
    canvas.expect_selected("tanh")
    canvas.answer("F2", "added")  # The dialog has gone, and the keys must still reach the canvas.
    canvas.expect_selected("added")
    canvas.type("Identity")
    expect(canvas.wire("added", "identity")).to_be_attached()

    canvas.tab("Data").get_by_role("combobox", name="Data", exact=True).select_option("notebook")
    canvas.fill("Variable", "rows")
    expect(canvas.root.get_by_label("Data status")).to_contain_text("in 2 classes")
    canvas.tab("Training")
    assert canvas.train() > 0.9
    expect(canvas.root.get_by_role("figure", name="Accuracy")).to_contain_text("test")
    canvas.root.screenshot(path=folder / "trained.png")
    assert cc.Design.open(folder / "net.design.json").node("added").type == "Tanh"

    exercise, checks = Canvas(host, 1), host.page.locator(".cellcraft-exercise")
    expect(checks).to_contain_text("Add a <Tanh>.")
    exercise.focus()
    exercise.type("Tanh")
    expect(checks).to_contain_text("Well done.")


def test_voila(browser, tmp_path):
    write_notebook(tmp_path / "app.ipynb", CELL, EXERCISE)
    options = ("--no-browser", "--Voila.ip=127.0.0.1", "--theme=dark")
    with served(browser, tmp_path, [sys.executable, "-m", "voila", "app.ipynb", *options]) as host:
        # On a busy machine, Voilà sometimes gives up on the widgets before they have loaded.
        host.page.on("console", lambda said: "model not found" in said.text and host.page.reload())
        edit_and_train(host, tmp_path, "dark")


def test_marimo(browser, tmp_path):
    cells = "".join(f"app._unparsable_cell({source!r})\n" for source in (CELL, EXERCISE))
    (tmp_path / "app.py").write_text(f"import marimo\napp = marimo.App(width='full')\n{cells}")
    settings = "[display]\ntheme = 'dark'\n[runtime]\nauto_instantiate = true\n"
    (tmp_path / ".marimo.toml").write_text(settings)
    command = [sys.executable, "-m", "marimo", "edit", "app.py", "--headless", "--no-token"]
    with served(browser, tmp_path, [*command, "--host=127.0.0.1"]) as host:
        edit_and_train(host, tmp_path, "dark")
        expect(host.page.locator(".marimo-cell")).to_have_count(2)


@pytest.mark.platform
def test_with_the_versions_that_colab_has_loaded(browser, tmp_path, site, monkeypatch):
    """The classic notebook shows ipywidgets 7. Colab's own page cannot be run."""
    python = reference.peer_python("colab")
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PATH", f"{python.parent}{os.pathsep}{os.environ['PATH']}")
    write_notebook(tmp_path / "app.ipynb", CELL, EXERCISE)
    options = ("--no-browser", "--allow-root", "--ip=127.0.0.1", "--NotebookApp.token=test")
    command = [python, "-m", "notebook", *options]
    with served(browser, tmp_path, command, "notebooks/app.ipynb?token=test") as host:
        host.page.wait_for_function("window.Jupyter?.notebook?.kernel?.info_reply?.status == 'ok'")
        host.page.evaluate("Jupyter.notebook.execute_all_cells()")
        edit_and_train(host, tmp_path, "light")
        assert host.page.evaluate("Jupyter.notebook.ncells()") == 2
