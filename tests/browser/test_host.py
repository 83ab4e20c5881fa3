"""Living in a notebook: its shortcuts, scrolling, themes, reloads and kernel."""

from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect

from tests.browser import jupyter
from tests.browser.canvas import Canvas, centre


def test_the_notebooks_shortcuts_stay_out_except_to_save_and_to_run(show, notebook):
    canvas = show("cc.templates.lenet5()", "1 + 1")
    cells = notebook.sources
    for letters in ("dd", "a", "b", "z"):
        canvas.select("conv1")
        canvas.page.keyboard.type(letters)
        expect(canvas.dialog.get_by_role("combobox")).to_have_value(letters)
        canvas.press("Escape")
    canvas.button("Fit").focus()
    canvas.page.keyboard.type("abdd")
    assert notebook.sources == cells

    canvas.focus()
    canvas.press("Control+s")
    canvas.page.wait_for_function("!panel.model.dirty")
    outputs = nbformat.read(notebook.folder / "test.ipynb", 4).cells[0].outputs
    assert "conv1.weight" in outputs[1].data["image/svg+xml"]
    expect(canvas.page.locator(".cellcraft-still")).to_be_hidden()
    canvas.press("Shift+Enter")
    canvas.page.wait_for_function("panel.content.activeCellIndex === 1")


def test_delete_acts_only_while_the_canvas_has_the_focus(show, notebook):
    canvas = show("", "# other")
    canvas.type("ReLU", "Tanh", "Sigmoid")
    canvas.expect_selected("sigmoid")
    canvas.page.get_by_text("# other").click()
    canvas.press("End", "Backspace", "Delete")
    assert notebook.sources[1] == "# othe"
    canvas.select("tanh")
    canvas.press("Delete", "Delete")
    expect(canvas.wire("x", "sigmoid")).to_be_attached()


def test_the_context_menu_is_the_designers_own(show):
    canvas = show("cc.templates.lenet5()")
    canvas.title("conv1").click(button="right")
    canvas.dialog.get_by_role("button", name="Freeze").click()
    expect(canvas.node("conv1").get_by_role("img", name="Frozen")).to_be_visible()
    expect(canvas.page.locator(".lm-Menu")).to_have_count(0)

    canvas.title("conv1").click(button="right")
    rows = canvas.dialog.get_by_role("button")
    for key, row in (("ArrowUp", -1), ("ArrowDown", 0), ("ArrowDown", 1), ("Home", 0)):
        canvas.press(key)
        expect(rows.nth(row)).to_be_focused()
    canvas.press("Enter")
    expect(canvas.dialog).to_have_accessible_name("Add a node")


def test_a_toast_goes_when_the_next_thing_is_done(show):
    canvas = show()
    canvas.press("Control+z")
    expect(canvas.toast).to_have_text("There is nothing to undo.")
    canvas.press("0")
    assert canvas.toast.count() == 0


def test_the_wheel_scrolls_the_notebook_and_zooms_only_with_control(show):
    canvas = show("cc.templates.lenet5()", "\n" * 80)
    viewport = canvas.surface.locator(".react-flow__viewport")
    before = viewport.get_attribute("style")
    canvas.page.mouse.wheel(0, 40)
    canvas.page.wait_for_function("panel.content.outerNode.scrollTop >= 30")
    assert viewport.get_attribute("style") == before
    canvas.page.mouse.move(*centre(canvas.surface))
    canvas.page.keyboard.down("Control")
    canvas.page.mouse.wheel(0, 40)
    canvas.page.keyboard.up("Control")
    expect(viewport).not_to_have_attribute("style", before)


CONTRAST = """([element, property]) => {
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    const ground = getComputedStyle(element.closest(".react-flow")).backgroundColor;
    const luminance = colour => {
        for (context.fillStyle of [ground, colour]) context.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...context.getImageData(0, 0, 1, 1).data].map(v => (v / 255) ** 2.2);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    return luminance(getComputedStyle(element)[property]) / luminance(ground);
}"""


def test_wires_and_text_stand_out_in_both_themes(show, notebook):
    canvas = show("cc.templates.lenet5()")
    wire = canvas.wire("x", "conv1")
    parts = [(wire.locator("path").first, "stroke", 3), (wire.locator("text"), "fill", 4.5)]
    for theme, power in (("Dark", 1), ("Light", -1)):
        notebook.use_theme(theme)
        for part, colour, least in [*parts, (canvas.title("conv1"), "color", 7)]:
            assert canvas.page.evaluate(CONTRAST, [part.element_handle(), colour]) ** power > least


def test_two_views_agree(show, notebook):
    first = show("", "designer")
    first.type("ReLU")
    second = Canvas(notebook, 1)
    expect(second.node("relu")).to_be_attached()
    second.focus()
    second.press("Control+z")
    expect(first.node("relu")).to_have_count(0)


def test_a_step_inside_moves_only_the_view_that_takes_it(show, notebook):
    first = show("cc.templates.resnet18()", "designer")
    first.answer("Control+f", "layer1")
    first.press("]")
    expect(first.node("conv1")).to_have_count(0)
    first.type("tanh")
    expect(first.node("layer1.2")).to_be_attached()
    second = Canvas(notebook, 1)
    expect(second.root.get_by_label("Breadcrumb").get_by_role("button")).to_have_count(1)
    expect(second.node("conv1")).to_be_attached()


@contextmanager
def busy_kernel(notebook, tmp_path):
    notebook.start(
        "import time\n"
        "with designer.design.editing():\n"
        "    open('busy', 'w').close()\n"
        "    while not os.path.exists('free'): time.sleep(0.05)"
    )
    while not (tmp_path / "busy").exists():
        notebook.page.wait_for_timeout(20)
    try:
        yield
    finally:
        (tmp_path / "free").touch()


def test_arrow_keys_in_a_list_count_while_the_kernel_is_busy(show, notebook, tmp_path):
    canvas = show()
    canvas.type("Tanh", "Add")
    canvas.expect_selected("add")
    with busy_kernel(notebook, tmp_path):
        canvas.select("x")
        canvas.type("ReLU")
        canvas.press("Alt+c")
        canvas.page.keyboard.type("add")
        canvas.press("ArrowDown", "Enter")
    expect(canvas.wire("relu", "add")).to_be_attached()
    expect(canvas.wire("tanh", "add")).to_be_attached()


def test_a_busy_kernel_is_announced_and_edits_wait_for_it(show, notebook, tmp_path):
    canvas = show("cc.templates.lenet5()")
    with busy_kernel(notebook, tmp_path):
        canvas.select("conv1")
        canvas.expect_selected("conv1")
        canvas.type("Tanh")
        expect(canvas.banners).to_contain_text("The kernel is busy")
        for key, answer in (("F2", "last"), ("Alt+b", "gelu"), ("F2", "aside")):
            canvas.press(key)
            canvas.type(answer)
        canvas.press("F2")
        canvas.page.keyboard.type("be")
    expect(canvas.dialog).to_have_accessible_name("Rename aside")
    canvas.type("side")
    expect(canvas.wire("conv1", "last")).to_be_attached()
    expect(canvas.wire("last", "beside")).to_be_attached()
    assert notebook.ask("len(designer.design.nodes) - len(cc.templates.lenet5().nodes)") == 2
    expect(canvas.banners).to_have_text("")


def test_training_leaves_everything_usable_and_its_curves_survive_a_reload(show, notebook):
    canvas = show("cc.templates.mlp()")
    canvas.tab("Training")
    canvas.fill("Epochs", "1000")
    canvas.button("Train").click()
    accuracy = canvas.root.get_by_role("figure", name="Accuracy")
    expect(accuracy).to_contain_text("test 8", timeout=300_000)
    assert notebook.ask("6 * 7") == 42
    canvas.focus()
    canvas.answer("Alt+n", "Still here")
    canvas.button("Stop").click()
    expect(canvas.root.get_by_label("Training status")).to_contain_text("Stopped after")
    shown = accuracy.inner_text()

    notebook.command("docmanager:save")
    canvas.page.reload()
    notebook.wait_for_kernel()
    Canvas(notebook).tab("Training")
    expect(accuracy).to_have_text(shown, use_inner_text=True)


def test_it_is_usable_at_800_pixels_and_in_full_screen(show, notebook, request):
    size = notebook.page.viewport_size
    notebook.page.set_viewport_size(size | {"width": 800})
    request.addfinalizer(lambda: notebook.page.set_viewport_size(size))
    canvas = show("cc.templates.lenet5()")
    toolbar = canvas.root.locator(".cc-toolbar")
    assert toolbar.evaluate("bar => bar.scrollWidth <= bar.clientWidth")
    assert canvas.surface.bounding_box()["width"] > 380
    canvas.button("Show or hide the palette").click()
    expect(canvas.button("Add Dense")).to_be_visible()
    canvas.button("Full screen").click()
    expect(canvas.root).to_have_css("height", f"{size['height']}px")
    canvas.press("Alt+Enter")
    canvas.page.wait_for_function("!document.fullscreenElement")


def test_notebook_7(browser, server):
    notebook = jupyter.Notebook(browser, server, application="notebooks", name="seven")
    notebook.run("import cellcraft as cc; designer = cc.Designer(); designer")
    canvas = Canvas(notebook)
    canvas.focus()
    canvas.type("flatten", "dense 10")
    expect(canvas.wire("dense", "output")).to_have_text("N×10")
    assert notebook.ask("list(designer.design.parameters)") == ["dense.weight", "dense.bias"]
    assert len(notebook.sources) == 1
    notebook.close()
