"""Lesson 4 as a student does it, with a restart halfway, and as a teacher marks it."""

import pytest
from playwright.sync_api import expect

import cellcraft as cc
from tests.browser.canvas import Canvas


@pytest.mark.slow
def test_the_broken_lenet_is_mended_handed_in_and_marked(notebook, tmp_path):
    cell = (
        f"import os, cellcraft as cc; os.chdir({str(tmp_path)!r})\n"
        "exercise = cc.lessons.EXERCISES['broken-lenet']\n"
        "designer = cc.Designer(exercise, path='04-lenet.design.json'); designer"
    )
    checks = notebook.page.locator(".cellcraft-exercise")

    def mend(canvas, node, attribute, value):
        canvas.focus()
        canvas.answer("Control+f", node)
        canvas.expect_selected(node)
        canvas.fill(attribute, value)

    notebook.run(cell)
    expect(checks).to_contain_text("What would halve 28?")
    mend(Canvas(notebook), "pool1", "stride", "2")
    expect(checks).to_contain_text("How many channels reach this layer?")
    mend(Canvas(notebook), "conv2", "in_channels", "")
    expect(checks).to_contain_text("A Dense layer reads one axis")
    notebook.page.screenshot(path=tmp_path / "halfway.png")

    notebook.restart_kernel()
    notebook.run(cell)
    expect(checks).to_contain_text("A Dense layer reads one axis")
    canvas = Canvas(notebook)
    canvas.focus()
    canvas.answer("Control+f", "pool2")
    canvas.expect_selected("pool2")
    canvas.type("flatten")
    mend(canvas, "fc3", "out_channels", "10")
    expect(checks).to_contain_text("✓ It has at most 62,000 parameters")
    canvas.train()
    checks.get_by_role("button", name="Check").click()
    expect(checks).to_contain_text("Well done.")

    notebook.execute("os.mkdir('in'); exercise.hand_in(designer, 'in/A Student')")
    (mark,) = cc.lessons.grade(cc.lessons.EXERCISES["broken-lenet"], tmp_path / "in")
    assert (mark.student, mark.feedback.score) == ("A Student", 6)
