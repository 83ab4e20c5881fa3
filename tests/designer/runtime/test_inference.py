"""Building a Model, and everything that it does without training."""

import array
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import cellcraft as cc
from cellcraft import Tensor, nn
from cellcraft.dataset import vision
from cellcraft.train import EagerWarning, RunStopped
from cellcraft_kernel.runtime import context
from tests.designer.runtime import small

X = small.samples(5)[0]
A, B = np.float32([[1, 2]]), np.float32([[10, 20]])


def by_hand(weights, x):
    hidden = np.maximum(x @ weights["fc1.weight"].T + weights["fc1.bias"], 0)
    return hidden @ weights["fc2.weight"].T + weights["fc2.bias"]


@pytest.fixture
def compiled(monkeypatch):
    """The Context of each plan that is made."""
    contexts, make = [], context.DEVICES["CPU"]
    monkeypatch.setitem(context.DEVICES, "CPU", lambda g, c: contexts.append(c) or make(g, c))
    return contexts


def test_predict_takes_arrays_of_any_layout_and_tensors():
    model = small.model(dropout=0.5)
    expected = by_hand(model.get_feature_maps(), X)
    for x in X, X.astype(np.float64), np.asfortranarray(X), X.astype(">f4"), X.tolist():
        got = model.predict(x)
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, expected, atol=1e-5)
    np.testing.assert_allclose(model.predict(Tensor(X)).asnumpy(), expected, atol=1e-5)


def test_a_prediction_is_not_overwritten_by_the_next():
    model = small.model()
    first = model.predict(X)
    kept = first.copy()
    model.predict(X + 1)
    assert np.array_equal(first, kept)


def test_concurrent_predictions_are_right():
    model = small.model(context=cc.Context(max_plans=3))
    batches = [small.samples(1 + seed % 4, seed)[0] for seed in range(120)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict, batches))
    for x, got in zip(batches, results, strict=True):
        np.testing.assert_allclose(got, by_hand(model.get_feature_maps(), x), atol=1e-5)


def test_a_model_follows_edits_to_its_cell_and_recompiles_for_nothing_else(compiled):
    net = small.Net()
    model = cc.Model(net)
    model.predict(X)
    nn.Dense(2, 2).set_train()
    net.fc2.bias.set_data(np.float32([5, 6, 7]))
    np.testing.assert_allclose(model.predict(X), net(X), atol=1e-5)
    assert len(compiled) == 1
    net.relu = nn.Tanh()
    np.testing.assert_allclose(model.predict(X), net(X), atol=1e-5)


def test_a_model_follows_edits_to_its_design():
    design = cc.Design.from_cell(small.Net(), X)
    model = cc.Model(design)
    design.set("fc2", out_channels=7)
    assert model.predict(X).shape == (5, 7)


def test_the_plans_used_last_are_kept(compiled):
    model = small.model(context=cc.Context(max_plans=2))
    for count in 1, 2, 1, 3, 1, 2:
        model.predict(X[:count])
    assert len(compiled) == 4


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ((X[:, :4],), ValueError, "Input x must be N×6, but is 5×4"),
        ((X.astype(np.int32),), TypeError, "Input x must be float32, but is int32"),
        ((X, X), ValueError, r"takes 1 input\(s\) \(x\), but got 2"),
        (("text",), TypeError, "must be an array of numbers"),
        ((np.array(["a"]),), TypeError, "must be an array of numbers"),
        ((), ValueError, "no values for the inputs"),
    ],
)
def test_wrong_inputs_say_what_was_expected(inputs, error, message):
    with pytest.raises(error, match=message) as caught:
        small.model(inputs=[("N", 6)]).predict(*inputs)
    assert isinstance(caught.value, cc.CellcraftError)


@pytest.mark.parametrize("inputs", [X, [Tensor(X)], (None, 6), {"x": cc.TensorDesc(("N", 6))}])
def test_each_way_to_give_the_inputs_leaves_the_batch_size_free(inputs):
    model = small.model(inputs=inputs)
    assert cc.Model.load(model.save()).predict(X[:2]).shape == model.predict(X[:2]).shape == (2, 3)


def test_without_declared_inputs_the_layer_names_the_mismatch():
    with pytest.raises(cc.CellcraftError, match=r"fc1 \(Dense\) expects 6 input features"):
        small.model().predict(X[:, :4])


def test_inputs_and_outputs_by_order_name_and_node():
    model = cc.Model(small.Pair(), inputs=[("N", 2), ("N", 2)])
    assert [(port.name, str(port.desc)) for port in model.get_inputs()] == [
        ("a", "N×2 float32"),
        ("b", "N×2 float32"),
    ]
    assert model.get_output_tensor_names() == ["total", "mapped"]
    model.get_input_by_tensor_name("a").set_data(A)
    with pytest.raises(cc.CellcraftError, match="no values for b"):
        model.predict()
    model.get_inputs()[1].set_data(B)
    total, _ = model.predict()
    assert total.tolist() == model.get_outputs()[0].data.tolist() == [[11, 22]]
    assert model.get_output_by_tensor_name("mapped").data.tolist() == [[30] * 4]
    assert [port.name for port in model.get_outputs_by_node_name("fc")] == ["mapped"]
    with pytest.raises(cc.CellcraftError, match=r"no input 'c'\. There are: a, b"):
        model.get_input_by_tensor_name("c")


def test_resize_changes_what_is_accepted_unless_the_network_cannot_take_it():
    net = nn.Conv2d(1, 2, 3)
    built = cc.Model(net, inputs=(1, 1, 8, 8))
    image = np.ones((2, 1, 5, 9), np.float32)
    for model in built, cc.Model.load(built.save()):
        with pytest.raises(cc.CellcraftError, match="must be 1×1×8×8"):
            model.predict(image)
        model.resize({"x": (2, 1, 5, 9)})
        with pytest.raises(cc.CellcraftError):
            model.resize([(1, 3, 8, 8)])
        assert model.get_outputs()[0].shape == (2, 2, 5, 9)
        np.testing.assert_allclose(model.predict(image), net(image), atol=1e-6)


def test_node_callbacks_see_the_layers_unfused():
    model, seen = small.model(norm=True), []
    result = model.predict(
        X,
        before=lambda node: seen.append((node.name, len(node.outputs))),
        after=lambda node: seen.append(node),
    )
    assert seen[::2] == [("fc1", 0), ("norm", 0), ("relu", 0), ("fc2", 0)]
    dense, norm, relu, last = seen[1::2]
    assert [node.type for node in seen[1::2]] == ["Dense", "BatchNorm1d", "ReLU", "Dense"]
    assert np.array_equal(*dense.inputs, X)
    assert np.array_equal(*relu.outputs, np.maximum(*norm.outputs, 0))
    assert np.array_equal(*last.outputs, result)
    np.testing.assert_allclose(result, model.predict(X), atol=1e-5)


def test_a_node_callback_stops_the_run_only_by_false():
    assert small.model().predict(X, after=lambda node: node.outputs[0] * 0).shape == (5, 3)
    with pytest.raises(RunStopped, match="before relu"):
        small.model().predict(X, before=lambda node: node.name != "relu")


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


def test_bound_memory_is_read_and_written_in_place():
    model = cc.Model(small.Pair(), inputs=[(2,), (2,)])
    a, b, total = array.array("f", [1, 2]), np.float32([10, 20]), array.array("f", [0, 0])
    mapped = np.zeros(4, np.float32)
    model.bind({"a": a, "b": OnlyDLPack(b)}, {"total": total, "mapped": OnlyDLPack(mapped)})
    a[0], b[1] = 5, 30
    model.predict()
    assert (list(total), mapped.tolist()) == ([15, 32], [40] * 4)
    with pytest.raises(cc.CellcraftError, match="read-only"):
        model.bind(outputs={"total": b"12345678"})
    model.bind(outputs={"total": mapped})
    with pytest.raises(cc.CellcraftError, match="Output total is 2 float32, but the memory"):
        model.predict(b, b)


def test_preprocessing_is_stored_in_the_model():
    steps = [vision.Resize(6), vision.CenterCrop(4), vision.Normalize([1, 2, 3], [2, 4, 8])]
    plain = cc.Model(nn.Flatten(), inputs=[("N", 3, 4, 4)])
    assert not plain.has_preprocess()
    plain.set_preprocess([*steps, vision.HWC2CHW()])
    model = cc.Model.load(plain.save())
    assert model.has_preprocess()
    photo = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    resized = np.asarray(Image.fromarray(photo).resize((8, 6), Image.Resampling.BILINEAR))
    expected = ((resized[1:5, 2:6] - np.float32([1, 2, 3])) / [2, 4, 8]).transpose(2, 0, 1)
    batch = model.preprocess([photo, photo[:9, :9]])
    np.testing.assert_allclose(batch[0], expected, atol=0.51)
    assert np.array_equal(model.predict_with_preprocess([photo]), batch[:1].reshape(1, -1))
    with pytest.raises(cc.CellcraftError, match="expects 3 channels, but got 1"):
        model.preprocess([photo[..., 0]])


def test_feature_maps_change_all_together_or_not_at_all():
    model = small.model()
    before = model.get_feature_maps()
    for wrong in {"fc2.bias": np.ones(4)}, {"fc9.bias": np.ones(3)}:
        with pytest.raises(cc.CellcraftError, match=r"fc\d\.bias"):
            model.update_feature_maps({"fc1.bias": np.ones(8), **wrong})
    small.assert_same_weights(model, before)
    model.update_feature_maps({"fc2.bias": np.ones(3)})
    np.testing.assert_allclose(model.predict(X), by_hand(before, X) + 1, atol=1e-5)


def test_update_weights_gives_a_layer_another_class_and_training_goes_on():
    model = small.model()
    model.train_step(*small.samples(5))
    before = model.predict(X)
    with pytest.raises(cc.CellcraftError, match="fc2"):
        model.update_weights({"fc2.weight": np.ones((4, 8))})
    model.update_weights(
        {"fc2.weight": cc.TensorDesc((4, 8)), "fc2.bias": np.float32([0, 0, 0, 9])}
    )
    np.testing.assert_allclose(model.predict(X)[:, 3], 9)
    np.testing.assert_allclose(model.predict(X)[:, :3], before, atol=0.03)
    labels = np.int32([3, 0, 1, 2, 0])
    losses = [model.train_step(X, labels) for _ in range(5)]
    assert losses == sorted(losses, reverse=True)
    assert cc.Model.load(model.save()).predict(X[:2]).shape == (2, 4)


def test_settings_take_effect(tmp_path, compiled):
    model, path = small.model(), tmp_path / "run.ini"
    path.write_text("[context]\nthreads = 1 # a hub\nwinograd = no\n[train]\nlearning_rate = 0.5\n")
    model.load_config(path)
    model.predict(X)
    model.update_config("context", ("threads", "2"))
    model.bind_thread(True)
    model.predict(X)
    assert compiled == [cc.Context("CPU", 1, False, False), cc.Context("CPU", 2, True, False)]
    assert model.get_learning_rate() == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[colour]\nred = 1", "no section 'colour'"),
        ("[DEFAULT]\nthreads = 1", "no section 'DEFAULT'"),
        ("[train]\nspeed = 1", "setting 'speed'"),
        ("[train]\naccumulation = two", "accumulation cannot be 'two'"),
        ("[train]\nlearning_rate = -1", "learning_rate must be"),
        ("oops", "not an INI file"),
    ],
)
def test_a_wrong_setting_changes_nothing(tmp_path, text, message):
    model, path = small.model(), tmp_path / "run.ini"
    path.write_text(f"[context]\nthreads = 1\n{text}\n")
    with pytest.raises(cc.CellcraftError, match=message):
        model.load_config(path)
    assert model.context == cc.Context()


@pytest.mark.parametrize("device", ["TPU", "Ascend"])
def test_other_devices_are_refused(device):
    assert cc.Model.check_model_support("CPU", "cellcraft")
    assert not cc.Model.check_model_support(device, "cellcraft")
    assert not cc.Model.check_model_support("CPU", "om")
    with pytest.raises(cc.CellcraftError, match=f"cannot run on the device '{device}'"):
        cc.Context(device)


class Counting(nn.Cell):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def construct(self, x):
        self.calls += 1
        return x * self.calls


def test_a_cell_that_keeps_state_runs_eagerly():
    model = cc.Model(Counting())
    with pytest.warns(EagerWarning, match=r"assigns self\.calls"):
        assert [model.predict(np.ones(1)).item() for _ in range(3)] == [1, 2, 3]
