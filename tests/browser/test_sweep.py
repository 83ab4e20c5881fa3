import pytest
from playwright.sync_api import expect


@pytest.mark.slow
def test_marked_attributes_are_swept_and_a_trial_opens_trained(show, notebook):
    notebook.execute(
        "design = cc.templates.mlp(shape=(2,), classes=2); design.configure(epochs=2)\n"
        "parts = cc.data.xor().split()"
    )
    canvas = show("design, path='net.design.json', data=parts")
    runs = canvas.tab("Runs")
    canvas.button("Set up a sweep").click()
    canvas.select("layers.0")
    canvas.fill("Vary layers.0.out_channels", "1, 32")
    expect(canvas.surface).to_be_focused()
    canvas.fill("Vary learning_rate", "0.000001, 0.01")
    runs.get_by_role("button", name="Sweep", exact=True).click()
    status = runs.get_by_label("Sweep status")
    expect(status).to_contain_text("Of 4 trials", timeout=180_000)
    expect(runs.locator(".cc-runs tbody tr")).to_have_count(4)
    best = status.inner_text().split()[-4]
    runs.get_by_label(f"Restore run {best}").click()
    expect(canvas.node("layers.0")).to_contain_text("32×2")
    right = "(design.run(parts[1].inputs)['output'].argmax(1) == parts[1].labels).mean()"
    assert notebook.ask(f"float({right})") > 0.9


def test_no_sweep_starts_while_a_field_shows_refused_values(show):
    canvas = show("cc.templates.lenet5()")
    runs = canvas.tab("Runs")
    canvas.button("Set up a sweep").click()
    canvas.fill("Vary learning_rate", "0.001, 0.01")
    runs.get_by_label("Vary batch_size").fill("8 16")
    runs.get_by_role("button", name="Sweep", exact=True).click()
    expect(runs).to_contain_text("Write values as")
    expect(canvas.toast).to_contain_text("Write values as")
    expect(runs.get_by_label("Sweep status")).to_contain_text("Select a node")
