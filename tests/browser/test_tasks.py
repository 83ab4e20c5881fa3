"""Each task from a file to a trained network, which predicts from raw input after a restart."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.canvas import Canvas
from tests.designer.training import task_files

OPEN = "cc.templates.lenet5(), path='net.design.json'"

JOURNEYS = {
    "houses": (
        {"Data path": "houses.csv"}, "MLP", "MAE", "Fit",
        "2.2e5 < designer.model.predict_labels([{'area': 100, 'side': 'south'}]).item() < 2.8e5",
    ),
    "reviews": (
        {"Data path": "reviews.csv"}, "Text classifier", "AUC", "Worst mistakes",
        "designer.model.predict_labels(['I think that cable is really awful']) == ['sad']",
    ),
    "story": (
        {"Data path": "story.txt", "Read as": "running text", "Context": "16"},
        "GPT", "perplexity", "Sample",
        "designer.model.generate('The batt', 7, temperature=0) == 'The battery is '",
    ),
    "weather": (
        {"Data path": "weather.csv", "Read as": "series", "Target": "Temp", "Window": "12"},
        "Forecaster", "RMSE", "Forecast of Temp",
        "abs(designer.model.predict_labels([[{'Temp': 15 + 8 * math.sin(day / 2), "
        "'Date': f'2020-01-{day + 1:02}'} for day in range(12)]]).item() - 12.8) < 1.5",
    ),
    "spots": (
        {"Data path": "images", "Masks": "masks"}, "U-Net", "Dice", "True mask and prediction",
        "10 < designer.model.predict_labels(['images/0.png'])[0].sum() < 35",
    ),
}  # fmt: skip


def set_field(canvas, label, text):
    if label in ("Data", "Read as"):
        field = canvas.root.get_by_role("combobox", name=label, exact=True)
        field.select_option(field.locator("option", has_text=text).inner_text())
    else:
        canvas.fill(label, text)


@pytest.mark.parametrize(
    "name",
    [
        name if name == "reviews" else pytest.param(name, marks=pytest.mark.slow)
        for name in JOURNEYS
    ],
)
def test_a_file_becomes_a_model_that_outlasts_the_kernel(name, show, notebook, tmp_path):
    fields, template, score, view, prediction = JOURNEYS[name]
    getattr(task_files, name)(tmp_path)
    canvas = show(OPEN)
    canvas.tab("Data")
    for label, text in ({"Data": "file"} | fields).items():
        set_field(canvas, label, text)
    offer = canvas.button(f"Use the {template} template")
    expect(offer).to_be_visible()
    canvas.root.screenshot(path=tmp_path / "offer.png")
    offer.click()
    expect(offer).to_have_count(0)

    training = canvas.tab("Training")
    canvas.fill("Steps", "200")
    canvas.button("Train").click()
    expect(training.get_by_label("Training status")).to_contain_text("Finished", timeout=300_000)
    scores = training.get_by_role("figure", name="Scores")
    expect(scores).to_contain_text(re.compile(rf"{score}[\d.]+.*Baseline: \w"))
    expect(scores.locator("[data-better=false]")).to_have_count(0)
    shown = training.get_by_role("figure", name=view, exact=True)
    expect(shown).to_be_visible(timeout=60_000)
    expect(shown).not_to_contain_text("at epoch", timeout=60_000)
    canvas.root.screenshot(path=tmp_path / "light.png")
    notebook.use_theme("Dark")
    training.get_by_text(re.compile(r"^\d+ more")).click()
    canvas.root.screenshot(path=tmp_path / "dark.png")
    notebook.use_theme("Light")

    notebook.restart_kernel()
    notebook.execute(f"import math, os; os.chdir({str(tmp_path)!r})")
    notebook.run_all()
    assert notebook.ask(f"bool({prediction})")
    runs = Canvas(notebook).tab("Runs")
    expect(runs).to_contain_text("(baseline")
    Canvas(notebook).root.screenshot(path=tmp_path / "runs.png")
