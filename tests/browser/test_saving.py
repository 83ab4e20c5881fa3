"""A careless user: cells run twice, kernels killed, and files dropped anywhere."""

import os
import signal

import numpy as np
from playwright.sync_api import expect

import cellcraft as cc
from tests.browser.canvas import Canvas
from tests.designer import designs
from tests.widgets.view import wait_until


def run_again(notebook):
    notebook.run_all()
    canvas = Canvas(notebook)
    canvas.focus()
    return canvas


def drop(target, *paths):
    transfer = target.page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files)
                transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [(path.name, list(path.read_bytes())) for path in paths],
    )
    for event in ("dragover", "drop"):
        target.dispatch_event(event, {"dataTransfer": transfer})


def test_edits_without_a_file_are_offered_back_when_the_cell_runs_again(show, notebook):
    canvas = show()
    canvas.type("tanh")
    expect(canvas.node("tanh")).to_be_visible()
    canvas = run_again(notebook)
    expect(canvas.banners).to_contain_text("changes that were never saved")
    canvas.button("Bring them back").click()
    expect(canvas.node("tanh")).to_be_visible()
    expect(canvas.banners).to_be_empty()


def test_a_run_can_be_stopped_after_its_cell_has_run_again(show, notebook):
    notebook.execute("def endless(): d = cc.templates.mlp(); d.configure(epochs=9999); return d")
    canvas = show("endless(), 'net.design.json'")
    canvas.button("Train").click()
    expect(canvas.root.get_by_label("Training status")).to_contain_text("steps/s", timeout=300_000)
    canvas = run_again(notebook)
    expect(canvas.root.get_by_text("Saving", exact=True)).to_be_visible()
    canvas.tab("Training").get_by_role("button", name="Stop").click()
    expect(canvas.root.get_by_label("Training status")).to_contain_text("Stopped")
    expect(canvas.root.get_by_text("Saved", exact=True)).to_be_visible()


def test_what_was_saved_outlives_a_kill_and_undo_does_not_lead_to_the_source(
    show, notebook, tmp_path
):
    canvas = show(f"cc.templates.mlp(), {str(tmp_path / 'net.design.json')!r}")
    canvas.type("tanh")
    expect(canvas.node("tanh")).to_be_attached()
    fill = "for p in designer.design.parameters.values(): p.set_data(cc.ops.ones(p.shape))"
    pid = notebook.ask("os.getpid()", after=fill)
    expect(canvas.root.get_by_text("Saved", exact=True)).to_be_visible()
    os.kill(pid, signal.SIGKILL)
    notebook.page.get_by_role("dialog").get_by_role("button", name="Ok").click()
    notebook.wait_for_kernel()

    canvas = run_again(notebook)
    expect(canvas.button("Undo")).to_be_disabled()
    canvas.press("Control+z")
    expect(canvas.node("tanh")).to_be_attached()
    ones = "all(p.asnumpy().min() == 1 for p in designer.design.parameters.values())"
    assert notebook.ask(ones)

    canvas.button("Go back to the source").click()
    canvas.button("Replace them").click()
    expect(canvas.node("tanh")).to_have_count(0)
    expect(canvas.tab("Runs")).to_contain_text("before going back")


def test_deleted_files_come_back_and_edits_outlast_a_conflict_and_a_second_run(
    show, notebook, tmp_path
):
    path = tmp_path / "net.design.json"
    canvas = show("cc.templates.mlp(), 'net.design.json'")
    for file in tmp_path.glob("net.design.*"):
        file.unlink()
    wait_until(path.exists, 60)
    designs.randomise(cc.Design.open(path)).save(path)
    expect(canvas.banners).to_contain_text("net.design.safetensors was changed by someone else")
    canvas.focus()
    canvas.type("tanh")
    expect(canvas.node("tanh")).to_be_attached()
    canvas = run_again(notebook)
    expect(canvas.node("tanh")).to_be_attached()
    assert "Tanh" not in path.read_text()
    canvas.button("Overwrite it").click()
    expect(canvas.root.get_by_text("Saved", exact=True)).to_be_visible()
    assert "Tanh" in path.read_text()


def test_files_dropped_on_the_inspector_are_opened_or_ask_for_their_partner(show, tmp_path):
    design = cc.Design()
    design.add("Dense", "head", out_channels=2)
    network, weights = tmp_path / "net.design.json", tmp_path / "NET.CKPT"
    designs.randomise(design).save(network)
    cc.save_checkpoint(design, weights)
    canvas = show()
    drop(canvas.inspector, weights)
    expect(canvas.toast).to_contain_text("NET.CKPT holds only weights. Choose it together with")
    drop(canvas.inspector, weights, network)
    expect(canvas.toast).to_contain_text("All 2 of its weights are from NET.CKPT")
    bias = canvas.notebook.ask("designer.design.parameters['head.bias'].asnumpy().tolist()")
    np.testing.assert_array_equal(bias, design.parameters["head.bias"].asnumpy())


def test_replace_names_the_code_and_its_weights(show, tmp_path):
    for name in ("mlp.py", "mlp.ckpt"):
        (tmp_path / name).write_text("mine")
    canvas = show("cc.templates.mlp()")
    canvas.button("Export").click()
    canvas.dialog.get_by_role("option", name="Python for MindSpore").click()
    canvas.fill("File name", "mlp.PY")
    expect(canvas.dialog).to_contain_text("mlp.py already exists, and so does mlp.ckpt")
    assert (tmp_path / "mlp.py").read_text() == "mine"
    canvas.button("Replace").click()
    expect(canvas.toast).to_contain_text("Wrote mlp.py and mlp.ckpt")
