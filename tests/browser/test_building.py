"""Networks built with the mouse and the keyboard."""

import pytest
from playwright.sync_api import expect

from tests import reference
from tests.browser.canvas import Canvas, centre


def begin_the_manuals_network(canvas):
    """Leaves ConvBNReLU selected. The manual's layers have MindSpore's initializer."""
    canvas.fill("Class name", "MyNet")
    canvas.select("x")
    canvas.fill("shape", "N×3×64×32")
    for line, name in [("conv2d 64 3 weight_init=normal", "conv"), ("batchnorm2d", "bn")]:
        canvas.type(line)
        canvas.answer("F2", name)
    canvas.type("ReLU")
    canvas.press("Shift+ArrowUp", "Shift+ArrowUp")
    canvas.answer("Control+g", "ConvBNReLU")
    canvas.press("Space")


def assert_tree(canvas, name):
    expected = reference.path("mindspore", "trees", f"{name}.v1.txt").read_text().rstrip()
    assert canvas.notebook.ask("repr(designer.design.cell)") == expected
    assert canvas.tab("Tree").locator(".cc-line").first.inner_text() == "MyNet<"


def test_the_manuals_cell_list_with_a_layer_dropped_between_two_others(show):
    canvas = show()
    begin_the_manuals_network(canvas)
    canvas.answer("Alt+l", "build_block")
    canvas.select("build_block.0")
    canvas.type("conv2d 4 4 weight_init=normal", "ReLU")
    canvas.expect_selected("build_block.2")
    canvas.drop_from_palette("BatchNorm2d", canvas.on_wire("build_block.1", "build_block.2"))
    expect(canvas.node("build_block.2")).to_contain_text("build_block.2.gamma")
    assert_tree(canvas, "celllist")


@pytest.mark.parametrize("keyed", [False, True], ids=["list", "dict"])
def test_the_manuals_sequential_cells(show, keyed):
    canvas = show()
    begin_the_manuals_network(canvas)
    canvas.answer("Alt+s", "build_block")
    canvas.press("ArrowDown")
    canvas.type("conv2d 4 4 weight_init=normal", "ReLU", "batchnorm2d")
    expect(canvas.node("build_block.3")).to_contain_text("build_block.3.gamma")
    if keyed:
        canvas.press("Alt+ArrowUp")
    else:
        canvas.drag(
            centre(canvas.title("build_block.3")), canvas.on_wire("build_block.1", "build_block.2")
        )
    expect(canvas.node("build_block.2")).to_contain_text("build_block.2.gamma")
    for index, key in enumerate(["ConvBNReLU", "conv", "norm", "relu"] if keyed else []):
        canvas.select(f"build_block.{index}")
        canvas.answer("F2", key)
    assert_tree(canvas, "sequential_dict" if keyed else "sequential_list")


def crossings(canvas):
    """The wires that pass through a node, found by walking along them in the page."""
    return canvas.surface.evaluate(
        """surface => {
            const boxes = [...surface.querySelectorAll(".cc-card:not([data-shape=frame])")]
                .map(card => card.getBoundingClientRect());
            return [...surface.querySelectorAll(".react-flow__edge-path")].filter(path => {
                for (let at = 0; at < path.getTotalLength(); at += 4) {
                    const {x, y} = path.getPointAtLength(at).matrixTransform(path.getScreenCTM());
                    const hit = box => x > box.left + 1 && x < box.right - 1
                        && y > box.top + 1 && y < box.bottom - 1;
                    if (boxes.some(hit)) return true;
                }
            }).map(path => path.closest("[aria-label]").ariaLabel);
        }"""
    )


def test_a_residual_block_is_grouped_repeated_and_trained(show, notebook):
    notebook.execute("cc.set_seed(1)")
    canvas = show()
    canvas.type("conv2d 8 3 stride=2")
    canvas.answer("F2", "stem")
    canvas.type("conv2d 8 3", "ReLU", "Add")
    expect(canvas.node("add")).to_contain_text("connected")
    canvas.connect("stem", "add", port=1)
    assert crossings(canvas) == []

    canvas.drag(centre(canvas.port("add", "source")), centre(canvas.port("conv2d", "target")))
    expect(canvas.toast).to_contain_text("would make a cycle")

    canvas.select("conv2d", "relu", "add")
    canvas.answer("Control+g", "Residual")
    canvas.answer("Alt+r", "3")
    canvas.type("flatten", "dense 10")
    canvas.expect_selected("dense")
    assert crossings(canvas) == []
    canvas.root.get_by_label("Search the palette").fill("resid")
    expect(canvas.button("Add Residual")).to_be_visible()
    convolutions = (
        "[p.asnumpy().sum().item() for n, p in designer.design.parameters.items() if 'conv2d' in n]"
    )
    before = notebook.ask(convolutions)
    assert len(set(before)) == 3
    canvas.tab("Training")
    canvas.fill("Epochs", "2")
    assert canvas.train() > 0.7
    assert not set(before) & set(notebook.ask(convolutions))


def test_the_keyboard_alone_builds_a_shortcut_and_mends_it(show, notebook):
    canvas = show()
    canvas.type("conv2d")
    canvas.press("Enter")
    expect(canvas.inspector.get_by_label("out_channels", exact=True)).to_be_focused()
    canvas.page.keyboard.type("-3")
    expect(canvas.inspector).to_contain_text("must be a whole number")
    canvas.press("Control+a")
    canvas.type("4", "conv2d 6 3 stride=2", "Add")
    canvas.press("ArrowUp", "ArrowUp")
    canvas.expect_selected("conv2d")
    canvas.press("Alt+c")
    expect(canvas.dialog).to_be_visible()
    canvas.page.keyboard.type("add")
    canvas.press("ArrowDown", "Enter", "Alt+1")
    canvas.tab("Problems").get_by_role("button", name="Add a 1×1 projection").press("Enter")
    expect(canvas.tab("Problems")).to_contain_text("No problems")
    assert notebook.ask("str(designer.design.outputs['output'])") == "N×6×14×14 float32"
    assert crossings(canvas) == []
    canvas.press("?")
    expect(canvas.dialog).to_contain_text("Make a Cell")
    nameless = canvas.root.locator("button, input, select").evaluate_all(
        "all => all.filter(e => !(e.ariaLabel || e.textContent || e.labels?.length))"
    )
    assert nameless == []


def test_nodes_are_dropped_wired_moved_spliced_and_undone_by_mouse(show, notebook):
    canvas = show()
    canvas.drop_from_palette("Tanh", canvas.empty_point())
    canvas.expect_selected("tanh")
    canvas.drag(centre(canvas.title("tanh")), canvas.on_wire("x", "output"))
    expect(canvas.wire("tanh", "output")).to_be_attached()

    x, y = canvas.empty_point()
    canvas.drag(centre(canvas.port("tanh", "source")), (x, y + 150))
    canvas.type("Sigmoid")
    canvas.connect("sigmoid", "output")
    placed = centre(canvas.node("sigmoid"))
    canvas.page.mouse.click(*canvas.on_wire("x", "tanh"))
    canvas.type("ReLU")
    expect(canvas.wire("relu", "tanh")).to_be_attached()
    assert centre(canvas.node("sigmoid")) == placed

    canvas.press("Delete")
    expect(canvas.wire("x", "tanh")).to_be_attached()
    canvas.press("Control+z")
    expect(canvas.node("relu")).to_be_visible()
    canvas.button("Tidy").click()
    canvas.page.wait_for_function(
        "([a, b]) => a.getBoundingClientRect().x === b.getBoundingClientRect().x",
        arg=[canvas.node(name).element_handle() for name in ("tanh", "sigmoid")],
    )
    assert notebook.ask("dict(designer.design.positions)") == {}


def test_nodes_are_copied_between_designers(show, notebook):
    canvas = show("cc.templates.lenet5()", "other = cc.Designer(); other")
    canvas.select("conv1")
    canvas.press("Control+c")
    canvas.page.wait_for_function("localStorage.getItem('cellcraft.clipboard')")
    other = Canvas(notebook, 1)
    other.focus()
    other.select("x")
    other.press("Control+v")
    expect(other.wire("conv1", "output")).to_contain_text("N×6×")
    other.press("Control+d")
    expect(other.surface.get_by_role("group", name="Conv2d")).to_have_count(2)


def test_an_area_is_selected_and_layers_are_dragged_into_and_out_of_a_container(show):
    canvas = show()
    canvas.type("ReLU", "Tanh", "Sigmoid")
    canvas.expect_selected("sigmoid")
    x, y = centre(canvas.node("tanh"))
    canvas.page.keyboard.down("Shift")
    canvas.drag((x - 150, y - 25), (x + 150, y + 85))
    canvas.page.keyboard.up("Shift")
    expect(canvas.inspector).to_contain_text("2 nodes")
    canvas.answer("Alt+s", "layers")
    canvas.drag(centre(canvas.title("relu")), canvas.on_wire("layers.0", "layers.1"))
    expect(canvas.node("layers.1")).to_contain_text("ReLU")
    canvas.drag(centre(canvas.title("layers.0")), canvas.on_wire("layers", "output"))
    expect(canvas.wire("layers", "tanh")).to_be_attached()
    expect(canvas.node("layers.0")).to_contain_text("ReLU")
