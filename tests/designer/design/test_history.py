import gc
import tracemalloc

import numpy as np
import pytest

import cellcraft as cc
from cellcraft.design import history
from cellcraft.design.weights.meaning import Meaning
from cellcraft_kernel.data.encoding import Encoding
from tests.designer import designs

X = np.float32([[1, 2, 3], [0, -1, 4]])
RANDOM = np.random.default_rng(0)


def network():
    design = cc.Design()
    design.set("x", shape=("N", 3))
    for name in "abc":
        design.add("Dense", name, out_channels=3)
        design.add("Tanh", f"after_{name}")
    return design


def train(design, classes="xyz"):
    """What training does to a design. Returns what it then predicts, and what that means."""
    for parameter in design.parameters.values():
        if parameter.requires_grad:
            parameter.set_data(RANDOM.normal(size=parameter.shape))
    design.meaning = Meaning(Encoding(classes=tuple(classes)))
    return seen(design)


def seen(design):
    return design.run(X)["output"].tolist(), design.meaning


BRING_WEIGHTS_BACK = {
    "widen": lambda design: design.set("a", out_channels=5),
    "remove": lambda design: design.remove("b"),
    "share": lambda design: design.share("a", "c"),
    "initializer": lambda design: design.set("b", weight_init="ones"),
}
KEEP_THE_WEIGHTS = {
    "rename": lambda design: design.rename("a", "first"),
    "group": lambda design: design.group(["a", "after_a"], "Part"),
    "note": lambda design: design.add_note("a note"),
    "freeze": lambda design: design.freeze("b"),
}


@pytest.mark.parametrize("edit", BRING_WEIGHTS_BACK)
def test_an_undo_that_brings_weights_back_brings_their_whole_moment(edit):
    design = network()
    before = train(design)
    BRING_WEIGHTS_BACK[edit](design)
    after = train(design, "pqr")
    for _ in range(2):
        design.undo()
        assert seen(design) == before
        assert "c" in design.weight_changes.rewound
        assert "without the training since" in str(design.weight_changes)
        design.redo()
        assert seen(design) == after


@pytest.mark.parametrize("edit", KEEP_THE_WEIGHTS)
@pytest.mark.parametrize("was_looked_at", [False, True])
def test_any_other_undo_keeps_later_training(edit, was_looked_at):
    design = network()
    if was_looked_at:
        train(design)
    KEEP_THE_WEIGHTS[edit](design)
    after = train(design, "pqr")
    design.undo()
    assert seen(design) == after
    assert not design.weight_changes.is_notable


def test_training_between_an_undo_and_a_redo_is_not_lost():
    design = network()
    design.add("Dense", "d", out_channels=3)
    longer = train(design)
    design.undo()
    shorter = train(design, "pqr")
    design.redo()
    assert seen(design) == longer
    design.undo()
    assert seen(design) == shorter


def test_a_layer_that_nobody_had_looked_at_returns_to_its_first_values():
    design = network()
    design.set("a", out_channels=5)
    first = design.parameters["c.weight"].asnumpy()
    train(design)
    design.undo()
    np.testing.assert_array_equal(design.parameters["c.weight"].asnumpy(), first)


def test_an_edit_returns_to_earlier_weights_only_if_nothing_was_learned_since():
    design = network()
    train(design)
    design.set("a", out_channels=5)
    train(design)
    latest = design.parameters["a.weight"].asnumpy()
    design.set("a", out_channels=7)
    design.parameters["a.weight"].asnumpy()
    design.set("a", out_channels=3)
    np.testing.assert_array_equal(design.parameters["a.weight"].asnumpy(), latest[:3])


def test_history_keeps_a_bounded_number_of_bytes(monkeypatch):
    monkeypatch.setattr(history, "MAX_BYTES", 3 * 2**20)
    design = designs.chain(("Dense", {"out_channels": 512}), shape=("N", 512))  # 1 MiB
    tracemalloc.start()
    for width in range(513, 540):
        design.parameters["dense.weight"].set_data(float(width))
        design.set("dense", out_channels=width)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 9 * 2**20
    assert [design.undo() for _ in range(4)] == [True] * 3 + [False]
    assert (design.parameters["dense.weight"].asnumpy() == 537).all()


def test_a_layer_moved_within_a_repeated_block_keeps_each_instances_weights():
    design = network()
    design.repeat(design.group(["a", "after_a"], "Layer"), 2)
    first, second = [node.address for node in design.nodes if node.type == "Layer"]
    before = train(design)
    design.group([f"{second}.a"], "Inner")
    design.move(f"{second}.inner.a", before=f"{first}.after_a")
    design.remove(f"{first}.inner")
    assert seen(design) == before


@pytest.mark.parametrize("form", ["onnx", "mindir", "ge"])
def test_reset_draws_an_imported_models_weights_and_undo_gives_the_files(form, tmp_path):
    source = designs.small("resnet8")
    for parameter in source.parameters.values():
        parameter.set_data(RANDOM.uniform(2, 3, parameter.shape))
    if form != "ge":
        source.export(tmp_path / f"net.{form}")
    design = source.as_operators() if form == "ge" else cc.Design.open(tmp_path / f"net.{form}")
    old = {name: parameter.asnumpy() for name, parameter in design.parameters.items()}
    design.reset_weights()
    assert design.weight_changes.reset
    for name, parameter in design.parameters.items():
        values = parameter.asnumpy()
        if name in source.parameters and values.ndim == 4:
            assert values.std() == pytest.approx(values[0].size ** -0.5, rel=0.3)
        elif name in source.parameters and values.ndim == 1:
            assert (values == name.endswith(("gamma", "variance"))).all()
    assert len(set(old) & set(source.parameters)) == len(source.parameters)
    design.undo()
    for name, parameter in design.parameters.items():
        np.testing.assert_array_equal(parameter.asnumpy(), old[name])


def test_reset_leaves_a_frozen_layer_as_it_is():
    design = network()
    train(design)
    design.freeze("a")
    before = design.parameters["a.weight"].asnumpy()
    design.reset_weights()
    assert (design.weight_changes.kept, design.weight_changes.reset) == (("a",), ("b", "c"))
    np.testing.assert_array_equal(design.parameters["a.weight"].asnumpy(), before)
