"""Models on the GPU: training, changing device, failures, and bound memory."""

import gc

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn, ops
from cellcraft_kernel.devices.cuda import driver, feeding, weights
from cellcraft_kernel.errors import InvalidIndexError, LimitError, UnsupportedError
from tests import reference
from tests.kernel.cpu.comparison import normal

X, LABELS = normal(14, 1, 3, 3), np.arange(14, dtype=np.int32) % 3
DATA = cc.data.Dataset(X, LABELS).batch(4)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def make_model(device, convolves=False):
    cc.set_seed(0)
    start = {"weight_init": "he_uniform"}
    first = [nn.Conv2d(1, 4, 2, pad_mode="valid", **start), nn.BatchNorm2d(4), nn.ReLU()]
    first = [*first, nn.MaxPool2d(2, 2), nn.Dropout(p=0.25)] if convolves else []
    net = nn.SequentialCell([*first, nn.Flatten(), nn.Dense(4 if convolves else 9, 3, **start)])
    optimizer = nn.Adam(net.trainable_params(), 0.01)
    return cc.Model(net, nn.CrossEntropyLoss(), optimizer, context=cc.Context(device, threads=1))


def assert_same_state(model, other):
    got, want = ({**m.get_feature_maps(), **m.get_optimizer_params()} for m in (model, other))
    assert got.keys() == want.keys()
    for name in want:
        reference.assert_close(got[name], want[name], 1e-4)


def test_an_epoch_with_a_short_last_batch_agrees_with_the_cpu(monkeypatch):
    monkeypatch.setattr(feeding, "MOST_STEPS", 2)
    gpu, cpu = make_model("GPU", convolves=True), make_model("CPU", convolves=True)
    got, want = (model.train(1, DATA, progress=False).losses for model in (gpu, cpu))
    reference.assert_close(got, want)
    assert_same_state(gpu, cpu)
    reference.assert_close(gpu.eval(DATA[:4])["loss"], cpu.eval(DATA[:4])["loss"])


def test_changing_device_and_saving_keep_weights_and_optimizer_state():
    moving, steady = make_model("CPU"), make_model("CPU")
    for device in ("GPU", "CPU", "GPU"):
        moving.context = cc.Context(device, threads=1)
        for model in (moving, steady):
            model.train_step(X[:4], LABELS[:4])
    assert_same_state(cc.Model.load(moving.save(training=True)), steady)


def test_weights_cross_to_the_card_once_and_again_when_assigned(monkeypatch):
    model, uploads, upload = make_model("GPU"), [], driver.upload
    model.train_step(X[:4], LABELS[:4])
    monkeypatch.setattr(driver, "upload", lambda to, a: uploads.append(a.shape) or upload(to, a))
    model.fit(2, DATA, progress=False)
    model.predict(X[:1])
    assert (3, 9) not in uploads
    assert uploads.count(X.shape) == 1
    model.update_feature_maps({"1.weight": np.ones((3, 9)), "1.bias": np.zeros(3)})
    reference.assert_close(model.predict(X[:1]), np.full((1, 3), X[0].sum()))


def test_data_that_does_not_fit_is_sent_as_it_is_needed(monkeypatch):
    monkeypatch.setattr(driver, "free_memory", lambda: 10)
    gpu, cpu = make_model("GPU"), make_model("CPU")
    for model in (gpu, cpu):
        model.train(1, DATA, progress=False)
    assert_same_state(gpu, cpu)


def test_the_card_is_freed_with_the_model():
    gc.collect()
    before = len(weights._COPIES)
    make_model("GPU").train(1, DATA[:8], progress=False)
    gc.collect()
    assert (len(weights._COPIES), len(feeding._RESIDENT)) == (before, 0)


def test_a_bad_label_is_named_and_its_step_changes_nothing():
    labels = LABELS.copy()
    labels[9] = 7
    gpu, cpu = make_model("GPU"), make_model("CPU")
    for model in (gpu, cpu):
        with pytest.raises(InvalidIndexError, match="got the label 7"):
            model.train(1, cc.data.Dataset(X, labels).batch(2, shuffle=False), progress=False)
        with pytest.raises(InvalidIndexError, match="got the label 7"):
            model.train_step(X[8:10], labels[8:10])
    assert gpu.get_optimizer_params()["global_step"] == 4
    assert_same_state(gpu, cpu)


def test_a_bad_index_is_named():
    model = cc.Model(nn.Embedding(3, 2), context=cc.Context("GPU"))
    with pytest.raises(InvalidIndexError, match="1000000"):
        model.predict(np.int32([[0, 1_000_000]]))


def test_updates_read_the_weights_from_before_the_step():
    class Swap(nn.Cell):
        def __init__(self):
            super().__init__()
            self.a, self.b = cc.Parameter(normal(2, 2)), cc.Parameter(normal(2, 2, seed=1))

        def construct(self, x):
            return (ops.matmul(self.a, x) * self.b).sum() + (self.a * self.b.T).sum()

    models = []
    for device in ("GPU", "Reference"):
        net = Swap()
        models.append(
            cc.Model(net, None, nn.SGD(net.trainable_params()), context=cc.Context(device))
        )
        models[-1].train_step(normal(2, 2, seed=2))
    assert_same_state(*models)


def test_too_little_memory_says_what_to_do(monkeypatch):
    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr(driver, "allocate", refuse)
    model = cc.Model(nn.SequentialCell([nn.Dense(8, 4096)]), context=cc.Context("GPU"))
    with pytest.raises(LimitError, match=r"needs 16 MB.* 0 \(Dense\) needs most. Use a smaller"):
        model.predict(normal(1024, 8))


def test_nothing_moves_to_the_cpu_silently():
    class Halved(nn.Cell):
        def construct(self, x):
            return (x.astype(cc.float16) * 2).astype(cc.float32)

    class Branching(nn.Cell):
        def construct(self, x):
            return x if x.sum() > 0 else -x

    for net, message in ((Halved(), "Mul on float16"), (Branching(), "can be traced")):
        with pytest.raises(UnsupportedError, match=message):
            cc.Model(net, context=cc.Context("GPU")).predict(normal(2, 3))


def test_set_device_chooses_for_models_without_a_context():
    cc.set_device("GPU")
    try:
        assert cc.Model(nn.ReLU()).context.device == "GPU"
    finally:
        cc.set_device("CPU")


class Lent:
    """An array on the card that offers DLPack and nothing else."""

    def __init__(self, values):
        self.array = driver.cuda.to_device(values)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        from cuda.core.utils import StridedMemoryView

        view = StridedMemoryView.from_cuda_array_interface(self.array, -1)
        return view.__dlpack__(**options)


def test_memory_on_the_card_can_be_bound(monkeypatch):
    if driver.IS_SIMULATED:  # It has no pointers to exchange.
        monkeypatch.setattr(driver, "borrow", lambda m, _: (m.array.ravel(), tuple(m.array.shape)))
    x, y = Lent(X[:2].copy()), Lent(np.zeros_like(X[:2]))
    model = cc.Model(nn.ReLU(), inputs=[(2, 1, 3, 3)])
    model.bind({model.get_inputs()[0].name: x}, {"output": y})
    for device, values in (("GPU", X[2:4]), ("CPU", X[4:6]), ("GPU", X[6:8])):
        model.context = cc.Context(device)
        x.array.copy_to_device(values)
        model.predict()
        reference.assert_close(y.array.copy_to_host(), np.maximum(values, 0), 0)
