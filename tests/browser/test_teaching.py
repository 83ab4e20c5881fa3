"""Lectures, as a teacher gives them: with the mouse, on data of several kinds."""

import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import cellcraft as cc

EIGHT_SIGMOIDS = """
design = cc.Design("Deep")
layer = design.add("Dense", out_channels=32, activation="sigmoid")
design.repeat(design.group([layer], "Layer"), 8)
design.add("Dense", name="scores")
"""


def choose(canvas, label, option):
    canvas.root.get_by_role("combobox", name=label, exact=True).select_option(option)


def figure(canvas, name):
    return canvas.root.get_by_role("figure", name=name)


def fit_to_data(canvas):
    canvas.button("Fit the network to the data").click()
    expect(canvas.button("Fit the network to the data")).to_have_count(0)


def shoot(canvas, folder, name):
    canvas.root.screenshot(path=folder / f"{name}.png")


def test_sigmoids_fail_on_the_spirals_and_relu_learns(show, notebook, tmp_path):
    notebook.execute(EIGHT_SIGMOIDS)
    canvas = show("design")
    canvas.tab("Data")
    choose(canvas, "Data", "spirals")
    expect(canvas.root.get_by_label("Data status")).to_contain_text("800 training and 200 test")
    expect(figure(canvas, "Class balance")).to_contain_text("first arm400")
    shoot(canvas, tmp_path, "data")
    fit_to_data(canvas)

    training = canvas.tab("Training")
    choose(canvas, "Optimizer", "Momentum")
    canvas.button("Reset weights").click()
    assert canvas.train() < 0.7
    expect(training).to_contain_text("Vanishing gradients")
    expect(training).to_contain_text("Replace Sigmoid with ReLU")
    expect(figure(canvas, "Decision boundary")).to_be_visible()
    choose(canvas, "Colour by", "gradients")
    readings = canvas.surface.locator(".cc-reading")
    expect(canvas.node("scores").locator(".cc-reading")).to_have_text(re.compile(r"\d"))
    sizes = [float(text) for text in readings.all_inner_texts()]
    assert max(sizes) > 1000 * min(sizes)
    bars = [bar.bounding_box() for bar in figure(canvas, "Profile").get_by_role("button").all()]
    assert len(bars) == 9
    assert [bar["height"] for bar in bars] == sorted(bar["height"] for bar in bars)
    training.get_by_role("button", name="Vanishing gradients").click()
    expect(canvas.surface.get_by_role("img", name="Vanishing gradients")).to_be_visible()
    shoot(canvas, tmp_path, "sigmoid")

    choose(canvas, "activation", "relu")
    canvas.button("Reset weights").click()
    expect(training).to_contain_text("Press Train")
    assert canvas.train() > 0.95
    expect(training).not_to_contain_text("Vanishing")

    runs = canvas.tab("Runs")
    expect(runs.get_by_label("Overlay run 1")).to_be_checked()
    expect(figure(canvas, "Accuracy")).to_contain_text(
        re.compile(r"run 1: [456]\d.*run 2: (9\d|100)")
    )
    expect(figure(canvas, "Differences")).to_contain_text("sigmoid")
    shoot(canvas, tmp_path, "runs")
    canvas.button("Restore run 1").click()
    expect(canvas.toast).to_contain_text("This is run 1")
    assert "Sigmoid" in notebook.ask("str(design)")


def test_a_table_is_mended_and_learned(show, notebook, tmp_path):
    random = np.random.default_rng(0)
    rows = [
        f"{length:.2f};{width:.2f};{soil};{'tall' if length > 100 * width else 'wide'}"
        for length, width, soil in zip(
            random.uniform(100, 900, 300),
            random.uniform(1, 9, 300),
            ["clay", "sand"] * 150,
            strict=True,
        )
    ]
    text = "\n".join(["My plants", "", "Length;Width;Soil;Kind", ";2;clay;tall", *rows])
    (tmp_path / "plants.csv").write_text(text.replace(".", ","), encoding="utf-8-sig")
    canvas = show("cc.templates.mlp()")
    canvas.tab("Data")
    choose(canvas, "Data", "file")
    canvas.fill("Data path", "plants.csv")
    canvas.fill("Label", "kind")
    status = canvas.root.get_by_label("Data status")
    expect(status).to_contain_text("row 4, column Length: the value is missing")
    choose(canvas, "Missing", "drop")
    expect(status).to_contain_text("240 training and 60 test samples of 4 features, in 2 classes")
    expect(figure(canvas, "Columns")).to_contain_text(re.compile(r"Soil\s*categories"))
    fit_to_data(canvas)
    shoot(canvas, tmp_path, "table")
    assert canvas.train() > 0.9
    expect(figure(canvas, "Confusion")).to_contain_text("tall")
    canvas.button("Python").click()
    expect(canvas.tab("Training")).to_contain_text("cc.data.load('plants.csv', label='kind'")

    notebook.execute("designer.design.export('plants.cellcraft')")
    plants = [
        {"length": 800, "width": 2, "soil": "clay"},
        {"length": 150, "width": 8, "soil": "sand"},
    ]
    assert cc.Model.load(tmp_path / "plants.cellcraft").predict_labels(plants) == ["tall", "wide"]


def test_a_folder_of_pictures_is_learned_and_looked_into(show, tmp_path):
    clothes = cc.data.fashion_mnist()[0]
    for name in ("Trouser", "Bag", "Sneaker"):
        (folder := tmp_path / "clothes" / name).mkdir(parents=True)
        own = clothes.inputs[clothes.labels == clothes.classes.index(name)]
        for index, sample in enumerate(own[:100]):
            picture = Image.fromarray((255 * sample[0]).astype(np.uint8))
            (picture.resize((40, 40)) if index % 5 == 0 else picture).save(folder / f"{index}.png")
    canvas = show("cc.templates.lenet5()")
    canvas.tab("Data")
    choose(canvas, "Data", "file")
    canvas.fill("Data path", "clothes")
    expect(canvas.root.get_by_label("Data status")).to_contain_text("1×28×28, in 3 classes")
    canvas.root.get_by_label("Flip", exact=True).check()
    fit_to_data(canvas)
    shoot(canvas, tmp_path, "folder")
    canvas.tab("Training")
    canvas.fill("Epochs", "12")
    assert canvas.train() > 0.9
    expect(figure(canvas, "Worst mistakes")).to_be_attached()
    shoot(canvas, tmp_path, "trained")

    inside = canvas.tab("Inside")
    with canvas.page.expect_file_chooser() as chooser:
        canvas.button("Try a picture").click()
    chooser.value.set_files(tmp_path / "clothes" / "Trouser" / "5.png")
    expect(inside).to_contain_text("Your picture")
    expect(figure(canvas, "Prediction").locator(".cc-bar").first).to_contain_text("Trouser")
    expect(figure(canvas, "Grad-CAM")).to_be_visible()
    shoot(canvas, tmp_path, "sample")
    canvas.button("Next sample").click()
    canvas.button("Step through").click()
    expect(inside.get_by_role("status", name="Pass")).to_have_text("Forward: conv1 (Conv2d)")
    canvas.button("Previous node").click()
    expect(inside.get_by_role("status", name="Pass")).to_have_text("Backward: conv1 (Conv2d)")
    canvas.expect_selected("conv1")
    shoot(canvas, tmp_path, "walk")
    canvas.button("Step through").click()
    for name in ("Feature maps", "Filters", "weight gradient"):
        expect(figure(canvas, name)).to_be_attached()
    canvas.fill("out_channels", "8")
    expect(canvas.toast).to_contain_text("Resized, keeping what fits: conv1, conv2.")
    shoot(canvas, tmp_path, "node")
