"""From an empty canvas to a decoder that writes, is looked into, and is exported."""

import itertools
import re
import runpy

import numpy as np
import onnxruntime
import pytest
from playwright.sync_api import expect

import cellcraft as cc
from tests.browser.test_whole_journey import export


def story():
    parts = ["the cat", "a dog", "my fox"], ["sat on", "ran to"], ["the mat.", "a log!", "my box?"]
    sentences = [" ".join(each) for each in itertools.product(*parts)]
    return " ".join(np.random.default_rng(0).choice(sentences, 1500))


def test_draw_a_decoder_train_it_mute_a_head_and_export_it(show, tmp_path):
    torch = pytest.importorskip("torch")
    (tmp_path / "story.txt").write_text(story(), "utf-8")
    canvas = show(f"path={str(tmp_path / 'net.design.json')!r}")
    canvas.type("embedding 40 32")
    canvas.inspector.get_by_role("button", name=re.compile("^Set x's shape")).click()
    canvas.type("learnedpositions 64", "causalselfattention 2", "add")
    canvas.expect_selected("add")
    canvas.answer("/", "learned_positions")
    canvas.answer("Alt+c", "add · other")
    canvas.answer("/", "add")
    canvas.type("layernorm", "dense 10")
    canvas.expect_selected("dense")

    data = canvas.tab("Data")
    data.get_by_label("Data", exact=True).select_option("file")
    canvas.fill("Data path", "story.txt")
    canvas.button("Train").click()
    training = canvas.tab("Training")
    for fix in ("Set embedding's vocab_size to 21", "Set dense's out_channels to 21"):
        training.get_by_role("button", name=fix).click()
    canvas.fill("Steps", "400")
    canvas.fill("Learning rate", "0.01")
    canvas.button("Train").click()
    expect(training.get_by_label("Training status")).to_contain_text("Finished", timeout=200_000)
    expect(training.get_by_label("Sample")).to_contain_text(re.compile("sat on|ran to"))
    expect(training.get_by_label("Diagnosis")).to_have_count(0)
    canvas.root.screenshot(path=tmp_path / "trained.png")

    inside = canvas.tab("Inside")
    inside.get_by_label("Prompt").fill("a dog ran to the m")
    chances = inside.get_by_label("Chances")
    expect(chances.locator(".cc-chances > div").first).to_have_text(re.compile(r"^a(9\d|100)\."))
    inside.get_by_role("button", name="Mute").click()
    banner = canvas.root.get_by_role("region", name="What if")
    expect(banner).to_contain_text("head 0 of causal_self_attention is muted")
    expect(banner).to_contain_text("→")
    before, after = map(float, re.search(r"([\d.]+) → ([\d.]+)", banner.inner_text()).groups())
    assert after > before
    expect(chances).to_contain_text("was")
    canvas.root.screenshot(path=tmp_path / "muted.png")

    # The what-if is still in force, and must reach neither file.
    for kind in ("ONNX", "Python for PyTorch"):
        export(canvas, kind)
    banner.get_by_role("button", name="End", exact=True).click()
    expect(banner).to_have_count(0)
    design = cc.Design.open(tmp_path / "net.design.json")
    ids = np.int32([design.encoding.tokenizer.encode("my fox sat on")])
    expected = design.run(ids)["output"]
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    np.testing.assert_allclose(session.run(None, {"x": ids})[0], expected, atol=1e-3)
    module = runpy.run_path(str(tmp_path / "net.py"))["load"]()
    np.testing.assert_allclose(module(torch.from_numpy(ids)).detach(), expected, atol=1e-3)
