import numpy as np
import pytest

import cellcraft as cc
from cellcraft import inside, nn, ops

RANDOM = np.random.default_rng(0)
PICTURES = RANDOM.normal(size=(3, 1, 28, 28)).astype(np.float32)
TOKENS = RANDOM.integers(0, 11, (3, 6)).astype(np.int32)


def close(model, design, inputs):
    """The altered model against a design that was really changed."""
    (expected,) = design.run(inputs).values()
    np.testing.assert_allclose(model.predict(inputs), expected, atol=2e-5)


def zeroed(design, **places):
    """A copy in which these parts of these weights are zero. `__` stands for a dot."""
    twin = design.snapshot()
    for name, place in places.items():
        parameter = twin.parameters[name.replace("__", ".")]
        values = parameter.asnumpy().copy()
        values[place] = 0
        parameter.set_data(values)
    return twin


def lively(design):
    for parameter in design.parameters.values():
        parameter.set_data(RANDOM.normal(0, 0.3, parameter.shape).astype(np.float32))
    return design


@pytest.fixture(scope="module")
def decoder():
    return lively(cc.templates.llama(11, 16, 3, 4, 2))


def test_a_muted_channel_is_a_filter_of_zeros_and_the_design_stays_as_it_is():
    design = cc.templates.lenet5()
    before, revision = design.run(PICTURES), design.revision
    names = [name for name in design.parameters if name.startswith("conv1.")]
    expected = zeroed(design, **dict.fromkeys(names, 2))
    for form in (design, design.cell):
        close(inside.mute(form, "conv1", channel=2), expected, PICTURES)
    assert design.revision == revision
    np.testing.assert_equal(design.run(PICTURES), before)


def test_channels_come_first_after_a_convolution_of_one_axis():
    design = cc.Design()
    design.set("x", shape=("N", 4, 4))
    design.add("Conv1d", name="conv", out_channels=4, kernel_size=3)
    design.add("Tanh", name="tanh")
    output = inside.mute(design, "tanh", channel=1).predict(PICTURES[:, 0, :4, :4])
    assert [bool(output[:, channel].any()) for channel in range(4)] == [True, False, True, True]


def test_a_feature_of_the_input_can_be_muted():
    design, inputs = cc.templates.mlp((4,), 3), PICTURES[:, 0, 0, :4]
    (expected,) = design.run(inputs * np.float32([1, 0, 1, 1])).values()
    muted = inside.mute(design, next(iter(design.inputs)), channel=1)
    np.testing.assert_allclose(muted.predict(inputs), expected, atol=1e-6)


def test_a_muted_head_reaches_nothing_and_changes_add_up(decoder):
    muted = inside.mute(decoder, "blocks.1.attention", head=2)
    first = {"blocks__1__attention__project__weight": np.s_[:, 8:12]}
    close(muted, zeroed(decoder, **first), TOKENS)
    both = zeroed(decoder, **first, blocks__2__attention__project__weight=np.s_[:, 4:8])
    close(inside.mute(muted, "blocks", head=9), both, TOKENS)


def test_a_bypassed_block_is_as_if_removed(decoder):
    shorter = decoder.snapshot()
    shorter.remove("blocks.1")
    close(inside.bypass(decoder, "blocks.1"), shorter, TOKENS)


def test_a_muted_branch_leaves_the_skip(decoder):
    expected = zeroed(decoder, blocks__0__mlp__down__weight=np.s_[:])
    close(inside.mute(decoder, "blocks.0.mlp"), expected, TOKENS)


@pytest.mark.slow
def test_a_head_of_an_imported_graph(decoder, tmp_path):
    decoder.export(tmp_path / "net.onnx", check=False)
    imported = cc.Design.open(tmp_path / "net.onnx")
    softmax = [info.address for info in imported.nodes if info.type == "onnx.Softmax"][1]
    expected = zeroed(decoder, blocks__1__attention__project__weight=np.s_[:, 8:12])
    close(inside.mute(imported, softmax, head=2), expected, TOKENS)


def test_heads_that_share_the_batchs_axis():
    class Folded(nn.Cell):
        def construct(self, x):
            heads = x.reshape(-1, 5, 4)
            return (ops.softmax(heads @ heads.swapaxes(1, 2)) @ heads).reshape(x.shape)

    inputs = PICTURES[:, 0, :10, :4].reshape(3, 2, 5, 4)
    design = cc.Design.from_cell(Folded(), inputs)
    softmax = next(info.address for info in design.nodes if "Softmax" in info.type)
    output = inside.mute(design, softmax, head=1).predict(inputs)
    assert output[:, 0].all()
    assert not output[:, 1].any()


def test_the_altered_model_is_tested_with_the_same_loss():
    train, test = cc.data.spirals().split()
    trainer = cc.Trainer(cc.templates.mlp((2,), 2), train, test, threads=1, epochs=1)
    trainer.train()
    last = [info.address for info in trainer.design.nodes if info.type == "Dense"][-1]
    loss = inside.mute(trainer.model, last).eval(test)["loss"]
    assert loss == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda net: inside.bypass(net, "conv1"), "takes N×1×28×28 and gives N×6×28×28. Mute it"),
        (lambda net: inside.mute(net, "conv1", channel=6), "channels go from 0 to 5"),
        (lambda net: inside.mute(net, "conv1", head=0), "conv1 has no attention heads"),
        (lambda net: inside.mute(net, "conv"), "no node 'conv'"),
        (lambda net: inside.mute(net, "conv1", 0, 0), "a head or a channel"),
    ],
)
def test_what_cannot_be_done_is_refused_at_once(change, message):
    with pytest.raises(cc.CellcraftError, match=message):
        change(cc.templates.lenet5())
