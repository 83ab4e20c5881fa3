"""Train, lose the kernel, and come back to a network that still knows what it means."""

import os
import signal

import numpy as np
import onnxruntime
import pytest
from playwright.sync_api import expect

import cellcraft as cc
from tests.browser.canvas import Canvas
from tests.browser.jupyter import Notebook
from tests.browser.test_whole_journey import export
from tests.widgets.view import wait_until

HOUSE = {"area": 100, "district": "north"}
PRICE = 250_000


def write_houses(path):
    areas = np.random.default_rng(0).integers(40, 200, 400)
    lines = [
        f"{area},{district},{2000 * area + extra}"
        for area, (district, extra) in zip(
            areas, [("north", 50_000), ("south", 0)] * 200, strict=True
        )
    ]
    path.write_text("\n".join(["area,district,price", *lines]))


@pytest.fixture
def open_designer(browser, server, tmp_path):
    """Show net.design.json in a notebook with a kernel of its own, which may be killed."""
    notebooks = []

    def open_designer():
        notebooks.append(notebook := Notebook(browser, server, name=f"killed{len(notebooks)}"))
        notebook.execute(f"import os, cellcraft as cc; os.chdir({str(tmp_path)!r})")
        notebook.run("cc.Designer(path='net.design.json')")
        return Canvas(notebook)

    yield open_designer
    for notebook in notebooks:
        if not notebook.page.is_closed():
            notebook.close()


def test_a_killed_run_is_reopened_exported_and_goes_on(open_designer, tmp_path):
    write_houses(tmp_path / "houses.csv")
    path, runs = tmp_path / "net.design.json", cc.Runs(tmp_path / "net.runs")
    design = cc.templates.mlp(shape=(3,), classes=1)
    design.configure(data="file", data_path="houses.csv", label="price")
    design.configure(epochs=10**6, learning_rate=0.0005)
    design.save(path)
    canvas = open_designer()
    kernel = canvas.notebook.ask("os.getpid()")
    canvas.button("Train").click()
    wait_until(lambda: len(runs) and runs[1].record.steps > 500)
    wait_until(lambda: cc.Design.open(path).encoding.label_scale)

    os.kill(kernel, signal.SIGKILL)
    canvas.page.close()
    canvas, steps = open_designer(), runs[1].record.steps
    expect(canvas.tab("Runs").get_by_role("row").last).to_contain_text("interrupted")

    export(canvas, "Cellcraft model")
    model = cc.Model.load(tmp_path / "net.cellcraft")
    np.testing.assert_allclose(model.predict_labels([HOUSE]), [[PRICE]], rtol=0.03)
    export(canvas, "ONNX")
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    (scaled,) = session.run(None, {"x": model.preprocess([HOUSE])})
    np.testing.assert_allclose(
        cc.Design.open(tmp_path / "net.onnx").encoding.answers(scaled), [[PRICE]], rtol=0.03
    )

    status = canvas.tab("Training").get_by_label("Training status")
    expect(status).to_contain_text("Run 1 was interrupted after")
    canvas.button("Go on with run 1").click()
    expect(status).to_contain_text("steps/s")
    canvas.button("Stop").click()
    expect(status).to_contain_text("The test MAE is")
    assert [(run.record.state, run.record.steps > steps) for run in runs] == [("stopped", True)]
