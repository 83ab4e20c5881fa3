"""`cellcraft.dataset` and `cellcraft.train`, as a MindSpore script uses them."""

import json

import numpy as np
import pytest

import cellcraft as cc
from cellcraft.dataset import GeneratorDataset
from tests import reference

SCRIPT = """
import json, os
import numpy as np
import mindspore as ms
import mindspore.dataset as ds
from mindspore import Tensor, nn
from mindspore.dataset import transforms, vision
from mindspore.train import Accuracy, Callback, LossMonitor, Metric, Model
from mindspore.train import CheckpointConfig, ModelCheckpoint

ms.set_context(mode=ms.PYNATIVE_MODE)
random = np.random.default_rng(0)
labels = random.integers(0, 2, 40)
images = (random.integers(0, 100, (40, 4, 4, 1)) + 90 * labels[:, None, None, None]).astype("uint8")
data = ds.GeneratorDataset(list(zip(images, labels)), ["image", "label"], shuffle=False)
steps = [vision.Rescale(1 / 255, 0), vision.Normalize([0.4], [0.2]), vision.HWC2CHW()]
data = data.map(steps, "image").map(transforms.TypeCast(ms.int32), "label").batch(8)

def make():
    start = Tensor(np.linspace(-0.1, 0.1, 32, dtype="float32").reshape(2, 16))
    return nn.SequentialCell(nn.Flatten(), nn.Dense(16, 2, weight_init=start, bias_init="zeros"))

class Record(Callback):
    seen = []

    def on_train_step_end(self, run_context):
        state = run_context.original_args()
        self.seen += [state.cur_epoch_num, state.cur_step_num, float(state.net_outputs.asnumpy())]

net = make()
loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
model = Model(net, loss, nn.Momentum(net.trainable_params(), 0.01, 0.9), {"Accuracy": Accuracy()})
saver = ModelCheckpoint("net", "saved", CheckpointConfig(5, keep_checkpoint_max=2))
model.train(3, data, callbacks=[LossMonitor(5), saver, Record()], dataset_sink_mode=False)
again = make()
ms.load_param_into_net(again, ms.load_checkpoint(saver.latest_ckpt_file_name))
batch = next(data.create_dict_iterator())
result = {
    "steps": Record.seen,
    "accuracy": model.eval(data)["Accuracy"],
    "files": sorted(name for name in os.listdir("saved") if name.endswith(".ckpt")),
    "scores": model.predict(batch["image"]).asnumpy().ravel().tolist(),
    "loaded": again(batch["image"]).asnumpy().ravel().tolist(),
}

class Spread(Metric):
    def __init__(self):
        super().__init__()
        self.clear()

    def clear(self):
        self.total = 0.0

    def update(self, loss, scores, labels):
        self.total += float(np.abs(self._convert_data(scores)).mean())

    def eval(self):
        return self.total

class Epochs(Callback):
    seen = []

    def on_train_epoch_end(self, run_context):
        self.seen += [run_context.original_args().cur_epoch_num]

data = data.take(5)  # MindSpore wants a dataset of its own for each Model.
net = make()
optimizer, judge = nn.SGD(net.trainable_params(), 0.01), nn.WithEvalCell(net, loss)
model = Model(nn.WithLossCell(net, loss), None, optimizer, {"acc", "loss"}, judge, [0, 1, 2])
model.train(5, data, Epochs(), False, -1, 3)
result |= {"epochs": Epochs.seen, **model.eval(data)}
result |= Model(net, eval_network=judge, metrics={"spread": Spread()}).eval(data.take(2))
print(json.dumps(result))
"""


@pytest.fixture
def ours(tmp_path, monkeypatch):
    (tmp_path / "ours").mkdir()
    monkeypatch.chdir(tmp_path / "ours")
    scope = {}
    exec(SCRIPT.replace("mindspore", "cellcraft"), scope)
    return scope["result"]


def test_a_script_runs_once_its_imports_are_changed(ours):
    assert ours["accuracy"] == 1
    assert ours["epochs"] == [4, 5]
    assert ours["files"] == ["net-2_5.ckpt", "net-3_5.ckpt"]
    assert ours["loaded"] == pytest.approx(ours["scores"], abs=1e-5)


@pytest.mark.peer
def test_the_script_gives_what_mindspore_gives(ours, tmp_path):
    theirs = json.loads(reference.run_in_peer("mindspore", SCRIPT, tmp_path).splitlines()[-1])
    for name, value in theirs.items():
        assert ours[name] == pytest.approx(value, abs=1e-5)


def numbers(pipeline):
    return [row[0].tolist() for row in pipeline]


def test_stages_and_their_sizes():
    source = GeneratorDataset(range(5), "n", shuffle=False)
    for pipeline, expected in [
        (source.map(lambda n: n * 2).batch(2), [[0, 2], [4, 6], [8]]),
        (source.batch(2, drop_remainder=True).repeat(2).take(3), [[0, 1], [2, 3], [0, 1]]),
        (GeneratorDataset(lambda: iter(range(9)), "n", num_samples=3).batch(2), [[0, 1], [2]]),
    ]:
        assert numbers(pipeline) == numbers(pipeline) == expected
        assert pipeline.get_dataset_size() == len(expected)


def test_shuffling_is_new_each_pass_and_follows_the_seed():
    ordered = GeneratorDataset(range(50), "n", shuffle=False)
    for pipeline in GeneratorDataset(range(50), "n"), ordered.shuffle(8):
        cc.set_seed(3)
        first, second = numbers(pipeline), numbers(pipeline)
        assert sorted(first) == sorted(second) != first != second
        cc.set_seed(3)
        assert numbers(pipeline) == first


def test_map_may_change_the_columns():
    pipeline = GeneratorDataset([(1, 2, 3)], ["a", "b", "c"]).map(np.add, ["b", "c"], "sum")
    assert list(pipeline.create_dict_iterator(output_numpy=True)) == [{"sum": 5, "a": 1}]
    with pytest.raises(cc.CellcraftError, match="no column 'b'"):
        pipeline.map(abs, "b")
    with pytest.raises(cc.CellcraftError, match="the column n has 1 and 2"):
        numbers(GeneratorDataset([np.ones(1), np.ones(2)], "n").batch(2))
