"""Looking at a network: boxes, tabs, Find, and files."""

import re

from playwright.sync_api import expect

import cellcraft as cc
from tests.browser.canvas import Canvas

HANDWRITTEN = """
import cellcraft as cc
from cellcraft import nn

class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        stages = [nn.SequentialCell([nn.Dense(4, 4), nn.ReLU()]) for _ in range(2)]
        self.stages = nn.CellList(stages)

    def construct(self, x):
        for stage in self.stages:
            x = stage(x)
        return x

designer = cc.Designer(Net())
designer
"""


def test_a_handwritten_cell_is_drawn_as_nested_boxes_and_asks_for_its_input(notebook):
    notebook.run(HANDWRITTEN)
    canvas = Canvas(notebook)
    outer, middle, inner = (
        canvas.node(a).bounding_box() for a in ("stages", "stages.1", "stages.1.0")
    )
    assert outer["x"] < middle["x"] < inner["x"]
    assert outer["height"] > middle["height"] > inner["height"]
    expect(canvas.node("stages.1.0")).to_contain_text("stages.1.0.weight")
    expect(canvas.node("x")).to_contain_text("shape")
    canvas.select("x")
    canvas.fill("shape", "N, 4")
    expect(canvas.wire("stages.1", "output")).to_have_text("N×4")

    canvas.button("Collapse stages.0").click()
    expect(canvas.node("stages.0.0")).to_have_count(0)
    canvas.title("stages.1").dblclick()
    trail = canvas.root.get_by_role("navigation", name="Breadcrumb")
    expect(trail.get_by_role("button")).to_have_text(["Net", "stages", "1"])
    expect(canvas.node("x")).to_have_count(0)
    trail.get_by_role("button", name="Net").click()
    expect(canvas.node("x")).to_be_attached()


def test_tabs_follow_edits_and_selection_both_ways(show, notebook):
    canvas = show("cc.templates.lenet5()")
    for tab in ("Tree", "Code", "Summary"):
        panel = canvas.tab(tab)
        canvas.select("conv1")
        expect(panel.locator("[data-marked=true]").first).to_contain_text("conv1")
        panel.locator(".cc-line", has_text=re.compile("conv2")).first.click()
        canvas.expect_selected("conv2")
    notebook.execute("designer.design.rename('conv2', 'second')")
    expect(panel).to_contain_text("second")
    expect(canvas.node("second")).to_be_attached()

    canvas.tab("Code").get_by_role("button", name="Copy").click()
    expect(canvas.toast).to_have_text("Copied.")
    code = notebook.ask("str(designer.design.to_code())")
    assert canvas.page.evaluate("navigator.clipboard.readText()") == code
    canvas.button("Insert as a cell").click()
    expect(canvas.toast).to_contain_text("in a new cell below, and its weights in lenet5.")
    (inserted,) = notebook.sources[1:]
    assert inserted == code.rstrip().replace('"net.', '"lenet5.')
    notebook.execute(f"{inserted}\nload()")


def test_awkward_names_are_shown_literally(show, notebook):
    names = ["a:b", "<b>x</b>", '"q"', "back\\N", "层"]
    canvas = show()
    notebook.execute(f"for name in {names!r}: designer.design.add('ReLU', name=name)")
    for name in names:
        expect(canvas.title(name)).to_have_text(name)
    for tab in ("Tree", "Summary"):
        for name in names:
            expect(canvas.tab(tab)).to_contain_text(name)
    canvas.focus()
    canvas.answer("Alt+n", "<img src=x>")
    expect(canvas.surface.get_by_role("group", name="Note")).to_have_text("<img src=x>")


def test_five_thousand_nodes_open_collapsed_and_only_those_in_sight_are_drawn(show, notebook):
    notebook.execute(
        "large = cc.Design()\n"
        "large.repeat(large.group([large.add('ReLU') for _ in range(8)], 'Eight'), 500)\n"
        "address = large.nodes[4000].address"
    )
    canvas = show("large")
    drawn = canvas.surface.locator(".react-flow__node")
    expect(canvas.button("Show each of the 500 equal blocks")).to_have_text("×500")
    expect(drawn).to_have_count(3 + 1 + 10)
    address = notebook.ask("address")
    canvas.answer("Control+f", address)
    expect(canvas.node(address)).to_be_in_viewport()
    assert drawn.count() < 60


def test_the_file_wins_over_the_source_until_the_user_decides(show, tmp_path):
    saved = cc.Design()
    saved.add("Tanh")
    saved.save(tmp_path / "net.design.json")
    canvas = show("cc.templates.lenet5(), 'net.design.json'")
    expect(canvas.node("tanh")).to_be_visible()
    expect(canvas.banners).to_contain_text("saved in net.design.json, not the cell's source")
    canvas.button("Go back to the source").click()
    canvas.button("Replace them").click()
    expect(canvas.node("conv1")).to_be_visible()

    saved.save(tmp_path / "net.design.json", overwrite=True)
    expect(canvas.banners).to_contain_text("changed by someone else")
    canvas.button("Reload it").click()
    expect(canvas.node("tanh")).to_be_visible()


def test_files_come_and_go_through_the_browser(show, notebook, tmp_path):
    wide = cc.Design()
    wide.add("Flatten")
    wide.add("Dense", out_channels=4000)  # More than the server takes in one message.
    (tmp_path / "laptop").mkdir()
    wide.save(tmp_path / "laptop" / "wide.design.json")
    canvas = show()
    with canvas.page.expect_file_chooser() as chooser:
        canvas.button("Open a file").click()
    chooser.value.set_files(list((tmp_path / "laptop").iterdir()))
    expect(canvas.node("dense")).to_contain_text("4000×784")
    last = "designer.design.parameters['dense.weight'].asnumpy()[-1, -1].item()"
    assert notebook.ask(last) == wide.parameters["dense.weight"].asnumpy()[-1, -1]

    canvas.button("Export").click()
    expect(canvas.dialog).to_be_visible()
    canvas.type("png")
    with canvas.page.expect_download() as download:
        canvas.button("Download").click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")

    canvas.root.get_by_role("button", name="Unsaved").click()
    canvas.type("kept")
    expect(canvas.root).to_contain_text("Saved")
    assert cc.Design.open(tmp_path / "kept.design.json").to_json() == wide.to_json()
