"""What the user needs stays in sight and in reach, in a narrow window too."""

import pytest
from playwright.sync_api import expect

SCROLLS_SIDEWAYS = "element => element.scrollWidth > element.clientWidth"


@pytest.fixture
def resize(notebook):
    before = notebook.page.viewport_size
    yield lambda width, height: notebook.page.set_viewport_size({"width": width, "height": height})
    notebook.page.set_viewport_size(before)


def test_a_narrowed_window_keeps_the_network_centred_and_everything_in_reach(show, resize):
    canvas = show("cc.templates.lenet5()")
    canvas.select("conv1")
    resize(800, 800)
    palette = canvas.root.get_by_label("Search the palette")
    expect(palette).to_have_count(0)
    canvas.page.wait_for_function(
        """both => {
            const [a, b] = both.map(each => each.getBoundingClientRect());
            return Math.abs(a.left + a.right - b.left - b.right) < 4;
        }""",
        arg=[canvas.surface.element_handle(), canvas.node("conv1").element_handle()],
    )
    expect(canvas.tab("Code").get_by_role("button", name="Copy")).to_be_visible()
    inside = canvas.tab("Inside")  # The Code tab's buttons must not be in the click's way.
    expect(inside.get_by_role("figure", name="Filters")).to_be_attached()
    assert not inside.locator(".cc-strip").evaluate(SCROLLS_SIDEWAYS)
    canvas.button("Keys").click()
    assert not canvas.dialog.evaluate(SCROLLS_SIDEWAYS)
    canvas.press("Escape")
    resize(1400, 1000)
    expect(palette).to_be_visible()


def test_the_keys_stay_in_the_designer_when_the_focused_button_goes(show, notebook):
    canvas = show()
    canvas.tab("Tree")
    canvas.button("Close the tab").click()
    expect(canvas.surface).to_be_focused()
    canvas.type("add")
    canvas.expect_selected("add")
    assert len(notebook.sources) == 1


def test_layers_are_found_by_their_other_names_and_offer_only_their_own_actions(show):
    canvas = show()
    canvas.type("max pooling", "flatten", "linear 10")
    expect(canvas.node("max_pool2d")).to_be_attached()
    expect(canvas.node("dense")).to_contain_text("Dense 10")
    canvas.title("dense").click(button="right")
    expect(canvas.dialog).to_contain_text("Rename")
    expect(canvas.dialog).not_to_contain_text("Convert to GE operators")


def test_find_comes_close_and_an_undo_never_leaves_the_view_empty(show):
    canvas = show()
    canvas.type("ReLU")
    canvas.answer("Alt+r", "40")
    canvas.press("0", "Control+f")
    canvas.type("output")
    canvas.expect_selected("output")
    expect(canvas.node("output")).to_be_in_viewport()
    assert canvas.node("output").bounding_box()["height"] > 20
    canvas.press("Control+z")
    expect(canvas.node("relu")).to_be_in_viewport()


def test_new_notes_cover_neither_a_node_nor_each_other(show, resize):
    resize(1150, 900)
    canvas = show("cc.templates.lenet5()")
    notes = []
    for text in ("first", "second"):
        canvas.answer("Alt+n", text)
        notes.append(canvas.surface.locator(".react-flow__node").filter(has_text=text))
        expect(notes[-1]).to_be_visible()
    first, second = (note.bounding_box() for note in notes)
    assert first["x"] + first["width"] < canvas.node("conv1").bounding_box()["x"]
    assert first["y"] + first["height"] < second["y"]
