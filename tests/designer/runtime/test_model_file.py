"""Saving and loading, and files that are damaged."""

import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import cellcraft as cc
from cellcraft import nn
from cellcraft_kernel.model_file import schema
from tests import reference
from tests.designer.runtime import small

X, Y = small.samples()
KEY = b"0123456789abcdef"
SAMPLES = Path(__file__).parent / "samples"

RESUME = """
import sys, cellcraft as cc
from tests.designer.runtime import small
model = cc.Model.load(sys.argv[1])
model.train(2, small.dataset(), progress=False)
model.save(sys.argv[1])
"""


@pytest.mark.parametrize("accumulation", [1, 3])
def test_a_run_resumed_in_a_new_process_equals_the_whole_run_bit_for_bit(tmp_path, accumulation):
    options = {"norm": True, "dropout": 0.3, "train_cfg": cc.TrainCfg(accumulation=accumulation)}
    whole, cut = (small.model(rate=nn.CosineDecayLR(0.0, 0.05, 20), **options) for _ in range(2))
    whole.train(3, small.dataset(), progress=False)
    cut.train(3, small.dataset(), max_steps=10, progress=False)
    cut.save(tmp_path / "run.cellcraft")
    small.run_python(RESUME, tmp_path / "run.cellcraft")
    resumed = cc.Model.load(tmp_path / "run.cellcraft")
    small.assert_same_weights(whole, resumed)
    small.assert_same_weights(whole.get_optimizer_params(), resumed.get_optimizer_params())


def test_a_file_for_inference_is_smaller_takes_any_batch_and_can_be_trained_anew():
    model = small.model(norm=True, dropout=0.3)
    model.train_step(X, Y)
    content = model.save(training=False)
    assert len(content) < len(model.save()) / 2
    assert np.array_equal(
        safetensors.numpy.load(content)["fc1.bias"], model.get_feature_maps()["fc1.bias"]
    )
    loaded = cc.Model.load(content)
    assert np.array_equal(loaded.predict(X[:7]), model.predict(X[:7]))
    with pytest.raises(cc.CellcraftError, match="no optimizer"):
        loaded.train_step(X, Y)
    tuned = cc.Model(loaded, nn.CrossEntropyLoss(), nn.SGD(loaded.trainable_params()))
    assert tuned.train_step(X, Y) > tuned.train_step(X, Y.astype(np.int64))


@pytest.mark.parametrize("case", reference.cases("layer"))
def test_every_layer_comes_back(case):
    def tuples(value):
        return tuple(map(tuples, value)) if isinstance(value, list) else value

    class Call(nn.Cell):
        def construct(self, *inputs):
            def place(slot):
                return tuple(map(place, slot)) if isinstance(slot, list) else inputs[slot]

            return self.layer(*place(case["call"]))

    data, net = reference.arrays(case), Call()
    net.layer = getattr(nn, case["class"])(**{k: tuples(v) for k, v in case["args"].items()})
    inputs = [array for name, array in data.items() if name.startswith("in/")]
    plain = cc.Context("Reference")
    model = cc.Model(net, context=plain)
    expected = model.predict(*inputs)
    np.testing.assert_equal(cc.Model.load(model.save(), context=plain).predict(*inputs), expected)


def test_the_design_comes_back_with_its_weights():
    design = cc.Design.from_cell(small.Net(norm=True), X)
    loaded = cc.Design.open(cc.Model(design).save())
    assert loaded.to_json() == design.to_json()
    assert np.array_equal(loaded.cell(X), design.cell(X))


@pytest.mark.parametrize("mode", ["AES-GCM", "AES-CBC"])
def test_encryption(mode):
    model = small.model(inputs=X)
    content = model.save(key=KEY, mode=mode)
    assert b"fc1" not in content
    small.assert_same_weights(cc.Model.load(content, KEY), model)
    for source, key, message in [
        (content, None, "is encrypted"),
        (content, KEY[::-1], "key is wrong|not a Cellcraft model"),
        (content[:-20], KEY, "damaged"),
        (content, "text", "bytes object of length 16"),
        (model.save(), KEY, "is not encrypted"),
    ]:
        with pytest.raises(cc.CellcraftError, match=message):
            cc.Model.load(source, key)


def test_a_schedule_of_ones_own_is_refused_with_the_remedy():
    with pytest.raises(cc.CellcraftError, match="list of rates, or save with training=False"):
        small.model(rate=lambda step: 0.1, inputs=X).save()


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
def test_a_file_of_each_version_opens_predicts_and_trains(version):
    model = cc.Model.load(SAMPLES / f"version{version}.cellcraft")
    recorded = json.loads((SAMPLES / f"version{version}.json").read_text())
    images = np.arange(2 * 36).reshape(2, 6, 6) % 7
    reference.assert_close(model.predict_with_preprocess(images), recorded["predictions"])
    losses = [model.train_step(model.preprocess(images), np.int32([0, 2])) for _ in range(3)]
    reference.assert_close(losses, recorded["losses"], 1e-4)


def parts(content):
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return safetensors.numpy.load(content), header["__metadata__"]


def test_a_newer_version_is_refused_by_name(tmp_path):
    tensors, metadata = parts((SAMPLES / "version1.cellcraft").read_bytes())
    safetensors.numpy.save_file(tensors, tmp_path / "new.cellcraft", {**metadata, "version": "99"})
    with pytest.raises(cc.CellcraftError, match=r"new\.cellcraft is a model file of version 99"):
        cc.Model.load(tmp_path / "new.cellcraft")


def test_a_file_that_is_cut_or_has_a_wrong_bit_never_loads_as_another_model():
    content, chance = (SAMPLES / "version1.cellcraft").read_bytes(), random.Random(0)
    original = cc.Model.load(content)
    for _ in range(300):
        damaged = bytearray(content)
        damaged[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        with pytest.raises(cc.CellcraftError):
            cc.Model.load(content[: chance.randrange(len(content))])
        try:
            loaded = cc.Model.load(damaged)
        except cc.CellcraftError:
            continue
        assert parts(loaded.save())[1] == parts(original.save())[1]


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


def test_a_mutated_graph_with_a_right_checksum_runs_or_is_refused():
    tensors, metadata = parts((SAMPLES / "version1.cellcraft").read_bytes())
    oddities = [0, 1, 2, 3, 7, -1, 10**6, 2**40, 0.5, float("nan"), None, True, "N", "Relu", [], {}]
    oddities += [[1], [0, 0], "float64", "int32", "conv.weight", "fc.bias"]
    chance, refused, trials = random.Random(0), 0, int(os.environ.get("MUTATIONS", "400"))
    images = np.ones((2, 1, 6, 6), np.float32)
    for _ in range(trials):
        tree = json.loads(metadata["model"])
        holder, key = chance.choice(list(places(tree)))
        if chance.random() < 0.1:
            del holder[key]
        else:
            holder[key] = chance.choice(oddities[:5] if chance.random() < 0.4 else oddities)
        text = json.dumps(tree)
        signed = {**metadata, "model": text, "checksum": schema.checksum(text, tensors)}
        try:
            model = cc.Model.load(safetensors.numpy.save(tensors, signed))
            model.predict(images)
            model.train_step(images, np.int32([0, 2]))
        except cc.CellcraftError:
            refused += 1
    assert trials / 2 < refused < trials


KILLED = """
import errno, os, random, resource, signal, sys, time, numpy as np, cellcraft as cc
path = sys.argv[1]
old, new = (cc.Model(cc.nn.Dense(300, 300, n), inputs=(1, 300)) for n in ("zeros", "ones"))
old.save(path)
def saved():
    weight = cc.Model.load(path).get_feature_maps()["weight"]
    assert weight.min() == weight.max()
    return weight.max()
found = set()
for _ in range(50):
    if not (child := os.fork()):
        while True:
            new.save(path)
            old.save(path)
    time.sleep(random.uniform(0, 0.06))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    found.add(saved())
assert found == {0, 1}, found
old.save(path)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    new.save(path)
except cc.CellcraftError as error:
    print(saved(), error)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_kill_or_a_full_disk_leaves_the_old_file_or_the_new(tmp_path):
    assert small.run_python(KILLED, tmp_path / "net.cellcraft").startswith("0.0 Cannot write")


def test_a_model_of_tokens_that_is_saved_before_its_first_step_trains():
    net, ids = nn.Embedding(5, 5), np.int32([[0, 1, 2], [2, 3, 4]])
    optimizer, loss = nn.SGD(net.trainable_params(), 0.1), nn.CrossEntropyLoss(axis=-1)
    model = cc.Model(net, loss, optimizer, inputs=[cc.TensorDesc(("N", 3), "int32")])
    loaded = cc.Model.load(model.save())
    for each in (model, loaded):
        each.train_step(ids, ids)
    small.assert_same_weights(model, loaded)
