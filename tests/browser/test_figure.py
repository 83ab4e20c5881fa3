"""The picture reads like a figure: nothing lies on anything else, and it has the room."""

import pytest
from playwright.sync_api import expect

from tests.browser.canvas import centre

MEASURE = """surface => {
    const box = element => element.getBoundingClientRect();
    const wires = [...surface.querySelectorAll(".cc-wire")].map(wire => {
        const path = wire.querySelector("path"), points = [];
        for (let at = 0; at <= path.getTotalLength(); at += 1)
            points.push(path.getPointAtLength(at).matrixTransform(path.getScreenCTM()));
        const name = wire.closest("[aria-label]").ariaLabel;
        return {name, points, label: box(wire.querySelector("text"))};
    });
    const cards = [...surface.querySelectorAll(".cc-card:not([data-shape=frame])")].map(box);
    const holds = (b, {x, y}) =>
        x > b.left + 1 && x < b.right - 1 && y > b.top + 1 && y < b.bottom - 1;
    const meet = (a, b) =>
        a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    const touch = (a, b) =>
        a.points.some(p => b.points.some(q => Math.hypot(p.x - q.x, p.y - q.y) < 1));
    const [source, target] = [/from (.*) to/, / to (.*)/].map(part => w => part.exec(w.name)[1]);
    const faults = [];
    for (const wire of wires) {
        if (cards.some(card => wire.points.some(point => holds(card, point))))
            faults.push(`${wire.name} passes through a node`);
        if (cards.some(card => meet(card, wire.label)))
            faults.push(`${wire.name}: label on a node`);
        for (const other of wires) {
            if (other.points.some(point => holds(wire.label, point)))
                faults.push(`${wire.name}: label on ${other.name}`);
            const merges = target(wire) === target(other) && source(wire) < source(other);
            if (merges && touch(wire, other))
                faults.push(`${wire.name} crosses ${other.name}`);
        }
    }
    return faults;
}"""
BRANCHES = """
design = cc.Design()
design.add("Concat", axis=1)
for depth in (1, 3, 2):
    last = "x"
    for _ in range(depth):
        design.connect(last, last := design.add("ReLU", loose=True))
    design.connect(last, "concat")
design.connect(design.add("Input", "mask", loose=True), "concat")
"""
TOWER = """
design = cc.Design()
design.set("x", shape=("N", 4))
design.repeat(design.group([design.add("Dense", out_channels=4), design.add("Tanh")], "Step"), 12)
"""


@pytest.mark.parametrize(
    "source", [BRANCHES, "design = cc.templates.unet()"], ids=["merge", "unet"]
)
def test_no_label_or_wire_lies_on_anything_and_a_merges_wires_do_not_cross(show, notebook, source):
    notebook.execute(source)
    canvas = show("design")
    assert canvas.surface.locator(".cc-wire text:visible").count() >= 8
    assert canvas.surface.evaluate(MEASURE) == []


def test_ports_that_need_no_wire_show_only_while_one_is_dragged(show, notebook):
    canvas = show()
    canvas.type("ge.Conv2D")
    needed, optional = (canvas.port("conv2d", "target", index) for index in (1, 2))
    expect(needed).to_have_css("opacity", "1")
    expect(optional).to_have_css("opacity", "0")
    x, y = centre(canvas.port("x", "source"))
    canvas.page.mouse.move(x, y)
    canvas.page.mouse.down()
    canvas.page.mouse.move(x - 200, y, steps=3)
    expect(optional).to_have_css("opacity", "1")
    canvas.page.mouse.up()
    canvas.press("Escape")


def test_a_repeat_is_one_card_that_commands_take_as_a_whole(show, notebook):
    notebook.execute(TOWER)
    canvas = show("design")
    badge = canvas.button("Show each of the 12 equal blocks")
    expect(badge).to_have_text("×12")
    canvas.select("blocks.0")
    canvas.press("Alt+z")
    expect(canvas.node("blocks.0").get_by_role("img", name="Frozen")).to_be_visible()
    expect(badge).to_have_text("×12")
    canvas.type("gelu")
    expect(canvas.wire("blocks.0", "blocks.12")).to_be_attached()
    badge.click()
    expect(canvas.wire("blocks.0", "blocks.1")).to_be_attached()
    canvas.press("Alt+e")
    expect(canvas.node("blocks.1")).to_have_count(0)
    canvas.root.get_by_label("Colour by").select_option("gradients")
    expect(canvas.node("blocks.1")).to_be_attached()


def test_the_canvas_has_the_room_in_an_ordinary_notebook(show, notebook, request):
    page, size = notebook.page, notebook.page.viewport_size
    request.addfinalizer(lambda: page.set_viewport_size(size))
    request.addfinalizer(lambda: page.evaluate("jupyterapp.shell.collapseLeft()"))
    page.set_viewport_size({"width": 1440, "height": 900})
    page.evaluate("jupyterapp.shell.expandLeft()")
    canvas = show("cc.templates.resnet18()")
    canvas.root.get_by_label("Colour by").select_option("parameters")
    expect(canvas.root.locator(".cc-legend")).to_be_visible()
    x, y, width, height = canvas.surface.bounding_box().values()
    assert width > 720
    for part in (".cc-minimap", ".cc-colouring", ".cc-colour-by"):
        box = canvas.root.locator(part).bounding_box()
        assert box["x"] >= x + width or box["y"] >= y + height or box["y"] + box["height"] <= y
