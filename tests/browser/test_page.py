"""An exported page, opened from its file with no server."""

import itertools
import types

import pytest
from playwright.sync_api import expect

import cellcraft as cc
from tests.browser.canvas import Canvas
from tests.designer.training.stacks import stack, trainer

MARKUP = '</script><img src="x" onerror="document.title = 1"><!--'


@pytest.fixture
def opened(browser, tmp_path):
    page, faults, path = browser.new_page(offline=True), [], tmp_path / "net.html"
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def opened(design):
        design.export(path)
        page.goto(path.as_uri())
        return Canvas(types.SimpleNamespace(page=page))

    yield opened
    page.screenshot(path=tmp_path / "last.png")
    page.close()
    assert faults == []


def assert_apart(canvas, *addresses):
    """They are in this order from the top, and close together."""
    boxes = [canvas.node(address).bounding_box() for address in addresses]
    for above, below in itertools.pairwise(boxes):
        assert 0 < below["y"] - above["y"] - above["height"] < 130


def test_a_page_folds_finds_and_inspects_and_cannot_be_edited(opened):
    canvas = opened(cc.templates.gpt(11, 8, 16, 4, 2))
    expect(canvas.button("Train")).to_have_count(0)
    canvas.button("Collapse blocks").click()
    expect(canvas.wire("positions", "blocks")).to_be_attached()
    assert_apart(canvas, "positions", "blocks", "norm")

    canvas.answer("/", "blocks.2.mlp.up")
    canvas.expect_selected("blocks.2.mlp.up")
    expect(canvas.inspector).to_contain_text("out_channels64")
    expect(canvas.inspector.locator("input")).to_have_count(0)
    assert_apart(canvas, "blocks.1", "blocks.2", "blocks.3")
    before = canvas.node("blocks.2.mlp.up").bounding_box()
    canvas.press("Delete", "d", "Control+ArrowDown")
    expect(canvas.dialog).to_have_count(0)
    assert canvas.node("blocks.2.mlp.up").bounding_box() == before

    canvas.drag(start := canvas.empty_point(), (start[0] + 46, start[1] + 6))
    assert canvas.node("blocks.2.mlp.up").bounding_box()["x"] > before["x"] + 30
    canvas.press("-")
    canvas.page.wait_for_function(
        "([node, width]) => node.getBoundingClientRect().width < width",
        arg=[canvas.node("blocks.2.mlp.up").element_handle(), before["width"]],
    )

    canvas.tab("Tree").get_by_label("Printed tree").evaluate("lines => lines.scrollTo(0, 0)")
    canvas.tab("Tree").get_by_text("(positions)").click()
    canvas.expect_selected("positions")
    canvas.press("0")
    canvas.button("Show once the 4 equal blocks").click()
    expect(canvas.node("blocks.3")).to_have_count(0)
    expect(canvas.wire("blocks.0", "norm")).to_be_attached()
    canvas.press("]")
    trail = canvas.root.get_by_role("navigation", name="Breadcrumb")
    expect(trail.get_by_role("button")).to_have_text(["GPT", "blocks", "0"])
    expect(canvas.node("positions")).to_have_count(0)


def test_a_page_has_the_curves_and_keeps_text_as_text(opened):
    design = stack(8)
    design.add_note(MARKUP, (-300, 0))
    design.add("onnx.Relu", MARKUP)
    record = trainer(design, epochs=2).train()
    canvas = opened(design)
    expect(canvas.surface.get_by_role("group", name="Note")).to_have_text(MARKUP)
    expect(canvas.tab("Tree")).to_contain_text(MARKUP)
    training = canvas.tab("Training")
    expect(training.get_by_label("Accuracy")).to_contain_text(f"test {record.accuracy:.1%}")
    expect(training.get_by_label("Loss").locator("canvas")).to_be_visible()
    assert (canvas.page.title(), canvas.page.locator("img").count()) == ("Net", 0)
