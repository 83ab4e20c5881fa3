import copy
import pickle

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn

X, Y = np.float32([[1, 2, 3], [0, -1, 4]]), np.int32([0, 1])
WAYS = [copy.deepcopy, lambda source: pickle.loads(pickle.dumps(source))]


@pytest.mark.parametrize("again", WAYS)
def test_a_copied_optimizer_trains_the_network_that_was_copied_with_it(again):
    net = nn.Dense(3, 2)
    optimizer = nn.Adam(net.trainable_params(), 0.1)
    model = cc.Model(net, nn.CrossEntropyLoss(), optimizer)
    model.train_step(X, Y)
    twin, its_optimizer = again((net, optimizer))
    other = cc.Model(twin, nn.CrossEntropyLoss(), its_optimizer)
    assert [other.train_step(X, Y) for _ in range(3)] == [model.train_step(X, Y) for _ in range(3)]


@pytest.mark.parametrize("again", WAYS)
def test_a_copied_model_trains_on_by_itself(again):
    net = nn.Dense(3, 2)
    model = cc.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.1), {"accuracy"})
    model.train_step(X, Y)
    twin = again(model)
    assert [twin.train_step(X, Y) for _ in range(3)] == [model.train_step(X, Y) for _ in range(3)]
    assert twin.eval((X, Y)) == model.eval((X, Y))


@pytest.mark.parametrize("name", ["net.design.json", "net.onnx", "net.ckpt", "net.svg"])
def test_writing_a_file_again_keeps_its_permissions(name, tmp_path):
    design, path = cc.templates.mlp(shape=(3,)), tmp_path / name
    write = design.save if name.endswith(".json") else design.export
    write(path)
    for file in (written := list(tmp_path.glob("net.*"))):
        file.chmod(0o600)
    design.add("Dense", out_channels=2)
    write(path)
    assert {file.stat().st_mode & 0o777 for file in written} == {0o600}


def test_a_compiled_embedding_refuses_a_negative_id():
    with pytest.raises(cc.CellcraftError, match="index -1"):
        cc.Model(nn.Embedding(10, 2)).predict(np.int32([[3, -1]]))
