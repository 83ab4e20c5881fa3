"""Two published models are opened, changed and run, as their users would."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import cellcraft as cc

pytestmark = pytest.mark.peer

SLOW = 180_000


def open_pretrained(canvas, name, first_block):
    canvas.button("Open a pretrained model").click()
    canvas.root.get_by_label("Name on the Hugging Face hub").fill(name)
    canvas.page.keyboard.press("Enter")
    expect(canvas.node(first_block)).to_be_attached(timeout=SLOW)


def write_stripes(folder):
    random = np.random.default_rng(0)
    for kind in ("across", "down"):
        (folder / kind).mkdir(parents=True)
        for number in range(10):
            rows = np.tile(np.arange(200) // random.integers(6, 20) % 2 * 255, (200, 1))
            levels = (rows if kind == "down" else rows.T)[..., None] * random.uniform(0.4, 1, 3)
            Image.fromarray(levels.astype("uint8")).save(folder / kind / f"{number}.png")


def test_resnet_50_gets_a_new_head_and_goes_back_to_pytorch(show, notebook, tmp_path):
    import torch
    import transformers

    write_stripes(tmp_path / "stripes")
    canvas = show("path='net.design.json'")
    open_pretrained(canvas, "microsoft/resnet-50", "resnet")
    settings = "data='file', data_path='stripes', epochs=3, batch_size=4, learning_rate=0.01"
    notebook.execute(f"designer.design.freeze('resnet'); designer.design.configure({settings})")
    canvas.tab("Data").get_by_role("button", name="Fit the network").click(timeout=SLOW)
    assert canvas.train() == 1
    notebook.execute("designer.close()")

    design = cc.Design.open(tmp_path / "net.design.json")
    data = cc.data.load(tmp_path / "stripes", like=design)
    config = transformers.AutoConfig.from_pretrained("microsoft/resnet-50", num_labels=2)
    original = transformers.ResNetForImageClassification(config).eval()
    original.load_state_dict(design.to_torch().state_dict(), strict=True)
    scores = original(torch.tensor(data.inputs[[0, 19]])).logits
    assert [design.encoding.classes[best] for best in scores.argmax(1)] == ["across", "down"]


def test_distilbert_runs_without_two_of_its_layers(show, notebook, tmp_path):
    canvas = show("path='net.design.json'")
    open_pretrained(
        canvas, "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "distilbert"
    )
    canvas.focus()
    for _ in range(2):
        canvas.answer("Control+f", "transformer.layer.3")
        canvas.expect_selected("distilbert.transformer.layer.3")
        canvas.press("Delete")
    expect(canvas.root).to_contain_text("52,779,266 parameters")
    notebook.execute("designer.close()")

    design = cc.Design.open(tmp_path / "net.design.json")
    assert len(design.node("distilbert.transformer.layer").children) == 4
    assert cc.Model(design).predict_labels(["A wonderful film.", "Terrible."]) == [
        "POSITIVE",
        "NEGATIVE",
    ]
