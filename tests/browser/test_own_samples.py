"""Giving a table's columns their roles, and trying samples of one's own."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser.test_teaching import choose, figure, shoot


def opened(show, path):
    canvas = show("cc.templates.lenet5()")
    canvas.tab("Data")
    choose(canvas, "Data", "file")
    canvas.fill("Data path", path)
    return canvas, canvas.root.get_by_label("Data status")


def test_a_column_is_ignored_on_the_preview_and_a_row_is_typed(show, notebook, tmp_path):
    rows = (
        f'"Doe{n}, Mx. Pat",{n % 70},{"fm"[n % 2]},2024-01-{n % 28 + 1:02},{("yes", "no")[n % 2]}'
        for n in range(200)
    )
    (tmp_path / "people.csv").write_text("\n".join(["Name,Age,Sex,Boarded,Lived", *rows]), "utf-8")
    canvas, status = opened(show, "people.csv")
    expect(status).to_contain_text("in the Ignore field")
    shoot(canvas, tmp_path, "refused")
    choose(canvas, "Role of Name", "ignore")
    expect(status).to_contain_text("160 training and 40 test")
    canvas.button("Use the MLP template").click()
    shoot(canvas, tmp_path, "roles")
    canvas.tab("Training")
    canvas.fill("Steps", "200")
    assert canvas.train() > 0.9
    inside = canvas.tab("Inside")
    canvas.button("Try a row").click()
    for sex, answer in (("f", "yes"), ("m", "no")):
        choose(canvas, "Sex", sex)
        canvas.button("Predict").click()
        expect(inside).to_contain_text("Your row")
        expect(figure(canvas, "Prediction").locator(".cc-bar").first).to_contain_text(answer)
    canvas.fill("Age", "old")
    expect(inside.get_by_role("alert")).to_contain_text("Age must be a number")
    shoot(canvas, tmp_path, "row")
    notebook.use_theme("Dark")
    shoot(canvas, tmp_path, "row-dark")
    canvas.tab("Data")
    expect(figure(canvas, "Columns")).to_be_visible()
    shoot(canvas, tmp_path, "roles-dark")
    notebook.use_theme("Light")


@pytest.mark.slow
def test_a_text_a_window_and_a_picture_are_tried(show, tmp_path):
    lines = {
        "reviews.txt": [
            f"It was {n} times as {('good', 'bad')[n % 2]}.\t{n % 2}" for n in range(50)
        ],
        "story.txt": ["So the story goes.", "On and on", "and on."] * 50,
        "tide.csv": ["t,Height", *(f"{n},{np.sin(n / 3):.2f}" for n in range(200) if n != 9)],
    }
    for name, own in lines.items():
        (tmp_path / name).write_text("\n".join(own), "utf-8")
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
        for number in range(10):
            spot = np.hypot(*np.mgrid[:32, :32] - 10 - number) < 7
            Image.fromarray(spot).save(tmp_path / folder / f"{number}.png")
    canvas, status = opened(show, "reviews.txt")
    for path, template, noun, answer in (
        ("reviews.txt", "Text classifier", "text", "Prediction"),
        ("story.txt", "GPT", "text", "Next token"),
        ("tide.csv", "Forecaster", "window", "Forecast"),
        ("images", "U-Net", "picture", "Prediction"),
    ):
        canvas.tab("Data")
        canvas.fill("Data path", path)
        if noun == "window":
            expect(figure(canvas, "Columns")).to_contain_text("Height")
            choose(canvas, "Read as", "series")
        if noun == "picture":
            expect(status).to_contain_text("needs a subfolder")
            canvas.fill("Masks", "masks")
        canvas.button(f"Use the {template} template").click()
        expect(canvas.button(f"Use the {template} template")).to_have_count(0)
        shoot(canvas, tmp_path, f"data-{template}")
        inside = canvas.tab("Inside")
        inside.get_by_text("Sample", exact=True).click()
        inside.get_by_role("button", name="Next sample").click()
        if noun == "picture":
            with canvas.page.expect_file_chooser() as chooser:
                canvas.button("Try a picture").click()
            chooser.value.set_files(tmp_path / "images" / "5.png")
        else:
            canvas.button(f"Try a {noun}").click()
            expect(inside.locator("textarea")).not_to_be_empty()
            canvas.button("Predict").click()
        expect(inside).to_contain_text(f"Your {noun}")
        expect(figure(canvas, answer)).to_be_visible()
        shoot(canvas, tmp_path, f"inside-{template}")
