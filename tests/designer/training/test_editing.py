import numpy as np
import pytest

import cellcraft as cc
from tests.designer.training.stacks import SPIRALS, same, stack, trainer, weights


def outputs(design):
    (desc,) = design.inputs.values()
    x = np.random.default_rng(0).normal(size=(3, *desc.shape[1:]))
    return design.run(np.float32(x))["output"]


@pytest.mark.parametrize(
    ("template", "node", "width"),
    [
        ("mlp", "layers.0", 300),
        ("lenet5", "conv1", 9),
        ("lenet5", "conv2", 20),
        ("vgg", "features.1.conv", 40),
        ("unet", "up.0.enlarge", 20),
        ("unet", "down.0.second.conv", 20),
    ],
)
def test_widening_leaves_the_outputs_as_they_were(template, node, width):
    design = getattr(cc.templates, template)()
    before = outputs(design)
    design.set(node, out_channels=width)
    np.testing.assert_allclose(outputs(design), before, atol=1e-4)
    assert node in design.weight_changes.resized


def test_new_units_learn_and_the_optimizer_keeps_its_state():
    design = stack(8, 8)
    run = trainer(design)
    run.step(100)
    old, state = weights(design), run.model.get_optimizer_params()
    design.set("fc0", out_channels=12)
    assert str(design.weight_changes) == "Kept: scores. Resized, keeping what fits: fc0, fc1."
    widened = weights(design)
    carried = run.model.get_optimizer_params()
    np.testing.assert_array_equal(carried["moment2.scores.weight"], state["moment2.scores.weight"])
    np.testing.assert_array_equal(carried["moment1.fc1.weight"][:, :8], state["moment1.fc1.weight"])
    record = run.step(50)
    assert (record.steps, record.events[0][0]) == (150, 4)
    assert (weights(design)["fc0.weight"][8:] != widened["fc0.weight"][8:]).all()
    design.undo()
    np.testing.assert_array_equal(weights(design)["fc0.weight"], old["fc0.weight"])
    assert design.weight_changes.restored == ("fc0", "fc1")
    np.testing.assert_array_equal(
        run.model.get_optimizer_params()["moment1.fc0.weight"], state["moment1.fc0.weight"]
    )


def test_narrowing_keeps_the_latest_weights_unless_nothing_was_learned_between():
    design = stack(8)
    run = trainer(design)
    run.step(10)
    first = weights(design)
    design.set("fc0", out_channels=2)
    np.testing.assert_array_equal(weights(design)["fc0.weight"], first["fc0.weight"][:2])
    design.set("fc0", out_channels=8)
    assert same(weights(design), first)
    design.set("fc0", out_channels=12)
    run.step(10)
    wide = weights(design)
    design.set("fc0", out_channels=8)
    np.testing.assert_array_equal(weights(design)["fc0.weight"], wide["fc0.weight"][:8])
    design.undo()
    design.undo()
    np.testing.assert_array_equal(weights(design)["fc0.weight"], first["fc0.weight"])


def test_a_network_that_is_still_being_drawn_gets_no_zeros(tmp_path):
    design = stack(8)
    design.save(tmp_path / "net.design.json")
    design.set("fc0", out_channels=12)
    assert not design.weight_changes.is_notable
    assert weights(design)["scores.weight"].all()


def test_pauses_and_edits_that_change_no_number_change_no_bit():
    plain, edited = stack(8, 8), stack(8, 8)
    assert same(weights(plain), weights(edited))
    trainer(plain, epochs=4, schedule="cosine").train()
    run = trainer(edited, epochs=4, schedule="cosine")
    run.step(37)
    edited.add("Identity", after="act0")
    assert run.train(1).state == "paused"
    edited.rename("act1", "other")
    assert run.train().state == "finished"
    assert same(weights(plain), weights(edited))


def test_settings_take_effect_while_it_runs_and_a_broken_edit_pauses_it():
    design, seen = stack(8), {}

    def meddle(run):
        seen[run.epoch] = weights(design)
        if run.epoch == 2:
            design.configure(learning_rate=0)
        if run.epoch == 4:
            design.set("scores", out_channels=5)

    run = trainer(design, epochs=6, callbacks=cc.train.LambdaCallback(on_train_epoch_end=meddle))
    record = run.train()
    assert same(seen[2], seen[4])
    assert not same(seen[1], seen[2])
    assert (record.state, record.events) == ("paused", [(2, "learning_rate is now 0.0.")])
    assert "must give N×2" in record.message
    design.undo()
    assert run.train().steps == 6 * SPIRALS[0].get_dataset_size()
