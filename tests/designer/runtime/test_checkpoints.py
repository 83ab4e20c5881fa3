"""Weights by name, in MindSpore's files."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft.formats.checkpoint import read_ckpt, write_ckpt
from tests import reference
from tests.designer.runtime import small

KEY = b"demo-key-0123456"
FILES = [
    pytest.param(case.values[0], entry, id=entry["file"])
    for case in reference.cases("model")
    for entry in case.values[0]["files"]
    if entry["file"].endswith((".ckpt", ".safetensors"))
]


def values(net):
    return {name: parameter.asnumpy() for name, parameter in net.parameters_and_names()}


@pytest.mark.parametrize(("case", "entry"), FILES)
def test_mindspores_files_load(case, entry):
    key = entry["key"].encode() if "key" in entry else None
    loaded = cc.load_checkpoint(reference.path("mindspore", entry["file"]), dec_key=key)
    expected = {name: reference.arrays(case)[f"param/{name}"] for name in case["params"]}
    expected |= entry.get("extras", {})
    assert loaded.keys() == expected.keys()
    for name, value in expected.items():
        assert np.array_equal(loaded[name], value)


def test_writing_gives_mindspores_own_bytes():
    content = reference.path("mindspore", "models", "resnet.ckpt").read_bytes()
    assert write_ckpt(read_ckpt(content)) == content


@pytest.mark.parametrize("suffix", [".ckpt", ".safetensors"])
@pytest.mark.parametrize("mode", [None, "AES-GCM", "AES-CBC"])
def test_a_round_trip(tmp_path, suffix, mode):
    first, second, key = small.Net(norm=True), small.Net(norm=True), mode and KEY
    path = tmp_path / f"net{suffix}"
    cc.save_checkpoint(first, path, append_dict={"epoch": 3}, enc_key=key, enc_mode=mode)
    assert int(cc.load_checkpoint(path, second, dec_key=key)["epoch"]) == 3
    small.assert_same_weights(values(first), values(second))


def test_damage_is_reported(tmp_path):
    path = tmp_path / "net.ckpt"
    cc.save_checkpoint(small.Net(), tmp_path / "net", crc_check=True)
    content = path.read_bytes()
    for damaged in content[:100], content[:50] + b"?" + content[51:], b"", b"some text":
        path.write_bytes(damaged)
        with pytest.raises(cc.CellcraftError, match=r"net\.ckpt"):
            cc.load_checkpoint(path)


def test_renamed_parameters_are_reported_with_the_renaming():
    stored = values(nn.SequentialCell(nn.Dense(6, 8), nn.ReLU(), nn.Dense(8, 3)))
    net = small.Net()
    with pytest.warns(UserWarning, match=r"rename=\{'0\.weight': 'fc1\.weight', '0\.bias'"):
        assert cc.load_param_into_net(net, stored) == (list(values(net)), list(stored))
    rename = dict(zip(stored, values(net), strict=True))
    assert cc.load_param_into_net(net, stored, rename=rename) == ([], [])
    assert np.array_equal(net.fc2.weight, stored["2.weight"])


def test_a_wrappers_prefix_is_dropped_unless_strict():
    stored = {f"backbone.{name}": array for name, array in values(small.Net()).items()}
    assert cc.load_param_into_net(small.Net(), stored) == ([], [])
    with pytest.warns(UserWarning, match="not in the checkpoint"):
        assert len(cc.load_param_into_net(small.Net(), stored, strict_load=True)[0]) == 4


def test_one_wrong_shape_loads_nothing():
    net = small.Net()
    before = values(net)
    with pytest.raises(ValueError, match=r"fc2\.bias is 3 in the network, but 9 in the checkpoint"):
        cc.load_param_into_net(net, {**values(small.Net()), "fc2.bias": np.ones(9)})
    small.assert_same_weights(values(net), before)


@pytest.mark.peer
def test_mindspore_reads_our_files(tmp_path):
    arrays = {"w": np.float32([[1, 2]]), "count": np.int64(3), "flags": np.uint8([4])}
    cc.save_checkpoint(arrays, tmp_path / "plain.ckpt", crc_check=True)
    cc.save_checkpoint(arrays, tmp_path / "plain.safetensors")
    for mode in "GCM", "CBC":
        cc.save_checkpoint(arrays, tmp_path / f"{mode}.ckpt", enc_key=KEY, enc_mode=f"AES-{mode}")
    script = f"""
import mindspore as ms
key = {KEY!r}
for found in [
    ms.load_checkpoint("plain.ckpt", crc_check=True),
    ms.load_checkpoint("plain.safetensors", format="safetensors"),
    *[ms.load_checkpoint(m + ".ckpt", dec_key=key, dec_mode="AES-" + m) for m in ("GCM", "CBC")],
]:
    print("found", [found[name].asnumpy().tolist() for name in ("w", "count", "flags")])
"""
    printed = reference.run_in_peer("mindspore", script, tmp_path)
    assert printed.count("found [[[1.0, 2.0]], 3, [4]]") == 4
