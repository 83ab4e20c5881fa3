"""A real Jupyter server on loopback, and a notebook in Chromium that can be driven."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from ast import literal_eval
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}


@dataclass
class Server:
    url: str
    token: str
    folder: Path


@contextmanager
def serve(home, program=(sys.executable, "-m", "jupyterlab")):
    """JupyterLab, and Notebook 7 with it, with no configuration but their own."""
    folder, runtime = home / "work", home / "runtime"
    folder.mkdir()
    for plugin, values in SETTINGS.items():
        file = home / "config" / "lab" / "user-settings" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    token = secrets.token_hex(16)
    environment = os.environ | {
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(runtime),
        "IPYTHONDIR": str(home / "ipython"),
        "JUPYTER_TOKEN": token,
    }
    command = [
        *(*program, "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    log = home / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 2 * PATIENCE_MS / 1000
        # The server writes this page once it has announced its address.
        while not any(runtime.glob("jpserver-*-open.html")):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        (announcement,) = runtime.glob("jpserver-*.json")
        yield Server(json.loads(announcement.read_text())["url"], token, folder)
    finally:
        process.terminate()
        process.wait()


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS / 2)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)
        yield browser
        browser.close()


class Notebook:
    """An empty notebook on a kernel of its own, in "lab" or in Notebook 7's "notebooks"."""

    def __init__(self, browser, server, application="lab", name="test", scale=1, size=(1400, 1000)):
        self.folder = server.folder
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        empty = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata=kernel)
        nbformat.write(empty, self.folder / f"{name}.ipynb")
        self.page = browser.new_page(
            viewport=dict(zip(("width", "height"), size, strict=True)),
            device_scale_factor=scale,
            permissions=["clipboard-read", "clipboard-write"],
        )
        self.page.set_default_timeout(PATIENCE_MS)
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        route = f"lab/workspaces/{name}/tree" if application == "lab" else application
        self.page.goto(f"{server.url}{route}/{name}.ipynb?token={server.token}")
        self.wait_for_kernel()
        if application == "lab":
            self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def wait_for_kernel(self):
        self.page.wait_for_function(
            """() => {
                window.panel = window.jupyterapp?.shell.currentWidget;
                return panel?.sessionContext?.session?.kernel?.status === "idle";
            }"""
        )

    def command(self, name, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }"
        self.page.evaluate(script, [name, arguments])

    def write(self, *sources):
        """Replace all cells."""
        self.page.evaluate(
            """sources => {
                const notebook = panel.model.sharedModel, before = notebook.cells.length;
                notebook.insertCells(0, sources.map(source => ({cell_type: "code", source})));
                notebook.deleteCellRange(sources.length, sources.length + before);
            }""",
            list(sources),
        )

    def run(self, *sources):
        """Replace all cells, run them, and scroll to the top."""
        self.write(*sources)
        self.run_all()

    def run_all(self):
        self.command("notebook:run-all-cells")
        outputs = self.page.evaluate("panel.model.toJSON().cells.flatMap(cell => cell.outputs)")
        failures = [output for output in outputs if output["output_type"] == "error"]
        assert not failures, "\n".join(failures[0]["traceback"])
        self.page.evaluate("panel.content.activeCellIndex = 0; panel.content.scrollToItem(0)")

    @property
    def sources(self):
        return self.page.evaluate("panel.model.sharedModel.cells.map(cell => cell.source)")

    def start(self, code):
        """Have the kernel run code, outside any cell, without waiting for it."""
        self.page.evaluate(
            "code => void panel.sessionContext.session.kernel.requestExecute({code})", code
        )

    def ask(self, expression="None", after=""):
        """The value, which must be a literal, of an expression in the kernel."""
        reply = self.page.evaluate(
            """async ([code, value]) => {
                const request = {code, user_expressions: {value}, store_history: false};
                const {kernel} = panel.sessionContext.session;
                return (await kernel.requestExecute(request).done).content;
            }""",
            [after, f"repr({expression})"],
        )
        answer = reply["user_expressions"]["value"] if reply["status"] == "ok" else reply
        assert answer["status"] == "ok", "\n".join(answer["traceback"])
        return literal_eval(literal_eval(answer["data"]["text/plain"]))

    def execute(self, code):
        self.ask(after=code)

    def restart_kernel(self):
        self.page.evaluate("panel.sessionContext.restartKernel()")
        self.wait_for_kernel()

    def use_theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def close(self):
        self.page.evaluate("panel.sessionContext.shutdown()")
        self.page.close()
