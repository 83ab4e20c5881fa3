"""Fixes, arguments, composite layers and swaps, with the mouse and the keyboard."""

from playwright.sync_api import expect

from tests.browser.canvas import centre


def test_a_fix_mends_one_block_of_a_resnet(show):
    canvas = show("cc.templates.resnet18()")
    canvas.answer("Control+f", "conv1")
    canvas.fill("out_channels", "32")
    problems = canvas.tab("Problems")
    expect(problems).to_contain_text("Their channels differ")
    problems.get_by_role("button", name="in this BasicBlock only").first.click()
    expect(problems).to_contain_text("No problems.")


def test_an_argument_is_named_in_a_dialog(show, notebook):
    canvas = show("cc.templates.vgg()")
    canvas.answer("Control+f", "features.0.conv")
    canvas.inspector.get_by_label("kernel_size", exact=True).hover()
    canvas.button("Let each instance choose its kernel_size").click()
    expect(canvas.dialog.locator("input")).to_have_value("kernel_size")
    canvas.type("window")
    expect(canvas.inspector).to_contain_text("for this instance, as window")
    canvas.fill("kernel_size", "5")
    expect(canvas.node("features.0")).to_contain_text("window 5")
    assert notebook.ask("designer.design.node('features.1.conv').resolved['kernel_size']") == 3


def test_a_transformer_layer_is_looked_into_and_made_a_block(show):
    canvas = show("cc.templates.transformer_encoder()")
    canvas.answer("Control+f", "layers.0")
    canvas.inspector.get_by_role("button", name="Look inside").click()
    expect(canvas.dialog.get_by_role("img", name="Inside layers.0")).to_be_visible()
    canvas.dialog.get_by_role("button", name="Look inside self_attn").click()
    expect(canvas.dialog).to_contain_text("MultiheadAttention")
    canvas.dialog.get_by_role("button", name="into a block").click()
    expect(canvas.node("layers.0.self_attn")).to_be_attached()


def test_swapping_and_copying_with_weights_by_keyboard(show, notebook):
    canvas = show("cc.templates.lenet5()")
    canvas.select("relu1")
    canvas.answer("Alt+Shift+Y", "gelu")
    expect(canvas.node("gelu2")).to_be_attached()
    canvas.select("conv1")
    canvas.press("Alt+Shift+C")
    canvas.select("x")
    canvas.press("Control+v")
    canvas.expect_selected("conv1_2")
    weight = "designer.design.parameters['{}.weight'].asnumpy().tolist()"
    copied = notebook.ask(weight.format("conv1_2"))
    canvas.press("Control+z")
    expect(canvas.node("conv1_2")).to_have_count(0)
    assert copied == notebook.ask(weight.format("conv1"))


def test_a_wire_dropped_on_an_occupied_dot_replaces_that_wire(show):
    canvas = show()
    canvas.type("Tanh", "ReLU", "concat 1")
    canvas.expect_selected("concat")
    canvas.connect("x", "concat", port=1)
    dot = canvas.port("concat", "target").and_(canvas.root.locator('[data-handleid="0"]'))
    canvas.drag(centre(canvas.port("tanh", "source")), centre(dot))
    expect(canvas.wire("tanh", "concat")).to_be_attached()
    expect(canvas.wire("relu", "concat")).to_have_count(0)


def test_adapters_go_on_one_layer_of_every_repeated_block(show, notebook):
    canvas = show("cc.templates.gpt(width=16)")
    canvas.answer("Control+f", "blocks.0.mlp.up")
    canvas.answer("Alt+Shift+Z", "2")
    expect(canvas.node("blocks.0.mlp.up")).to_contain_text("adapter_rank 2")
    learning = "[each.name for each in designer.design.cell.trainable_params()]"
    assert len(notebook.ask(learning)) == 8
    canvas.press("Alt+Shift+Z")
    canvas.dialog.get_by_role("button", name="Merge all").click()
    expect(canvas.node("blocks.0.mlp.up")).not_to_contain_text("adapter_rank")
