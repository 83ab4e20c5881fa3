import copy
import itertools
import pickle

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import cellcraft as cc
from cellcraft.cli import app
from cellcraft.design.editor import DesignEditor
from cellcraft.design.weights.meaning import Meaning, TrainedLoss
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.preprocessing import TRANSFORMS
from cellcraft_kernel.model_file.encodings import STEP
from tests import reference
from tests.designer.design.test_meaning import MEANING, X, trained

NETWORKS = [".onnx", ".mindir"]
WEIGHTS = [".ckpt", ".safetensors"]


@pytest.mark.parametrize("suffix", [*NETWORKS, ".cellcraft"])
def test_a_model_file_gives_back_shared_weights_and_their_meaning(suffix, tmp_path):
    design = trained()
    design.export(tmp_path / f"net{suffix}")
    opened = cc.Design.open(tmp_path / f"net{suffix}")
    assert opened.meaning == MEANING
    reference.assert_close(opened.run(X)["output"], design.run(X)["output"])


@pytest.mark.parametrize("suffix", WEIGHTS)
def test_a_checkpoint_gives_its_meaning_to_a_design_that_takes_all_of_it(suffix, tmp_path):
    design = trained()
    design.export(path := tmp_path / f"net{suffix}")
    fresh, larger = (cc.Design.from_json(design.to_json()) for _ in range(2))
    assert set(cc.load_checkpoint(path, fresh)) == set(design.parameters)
    assert fresh.meaning == MEANING
    reference.assert_close(fresh.run(X)["output"], design.run(X)["output"])
    larger.add("Dense", out_channels=2)
    with pytest.warns(UserWarning, match="not in the checkpoint"):
        cc.load_checkpoint(path, larger)
    assert larger.meaning == Meaning()


@pytest.mark.parametrize("target", ["cellcraft", "mindspore", "torch", "ge"])
def test_exported_code_has_the_meaning_in_its_weights_file(target, tmp_path):
    weights = trained().export(tmp_path / "net.py", target).files[1]
    assert Meaning.from_metadata(cc.load_checkpoint(weights).metadata, "net") == MEANING


def test_a_training_script_uses_the_loss_that_was_trained_with():
    design = trained()
    design.meaning = Meaning(loss=TrainedLoss.of(cc.nn.L1Loss()))
    assert "loss_fn = nn.L1Loss()" in design.to_code("torch", training=True)


def test_convert_carries_the_meaning_from_format_to_format(tmp_path):
    trained().export(tmp_path / "net.onnx")
    names = [str(tmp_path / f"net{suffix}") for suffix in (*NETWORKS, *WEIGHTS)]
    for source, result in itertools.pairwise(names):
        assert CliRunner().invoke(app, ["convert", source, result]).exit_code == 0
    assert Meaning.from_metadata(cc.load_checkpoint(names[-1]).metadata, "net") == MEANING


@pytest.mark.parametrize("suffix", [*NETWORKS, *WEIGHTS, ".cellcraft"])
def test_an_export_of_a_wrong_copy_fails_its_check(suffix, tmp_path, monkeypatch):
    def untrained(design, arrays):
        return DesignEditor.from_json(design.to_json())

    monkeypatch.setattr(DesignEditor, "snapshot", untrained)
    with pytest.raises(cc.CellcraftError, match="was not written"):
        trained().export(tmp_path / f"net{suffix}")
    assert not list(tmp_path.iterdir())


def test_training_during_an_export_does_not_fail_its_check(tmp_path, monkeypatch):
    design, snapshot = trained(), DesignEditor.snapshot
    before = design.run(X)["output"]

    def then_a_step(self, arrays):
        design.parameters["a.weight"].set_data(1.0)
        return snapshot(self, arrays)

    monkeypatch.setattr(DesignEditor, "snapshot", then_a_step)
    assert design.export(tmp_path / "net.onnx").checked_with
    reference.assert_close(cc.Design.open(tmp_path / "net.onnx").run(X)["output"], before)


def test_a_file_keeps_no_meaning_that_its_design_has_lost(tmp_path):
    trained().export(path := tmp_path / "net.onnx")
    opened = cc.Design.open(path)
    opened.reset_weights()
    opened.export(path)
    assert not onnx.load(path).metadata_props


def test_a_new_head_is_exported_without_the_old_classes(tmp_path):
    design = trained()
    design.meaning = Meaning(Encoding(MEANING.encoding.steps, ("a", "b", "c")))
    design.add("Dense", out_channels=5)
    assert "changed after training" in str(design.export(tmp_path / "net.onnx"))
    assert cc.Design.open(tmp_path / "net.onnx").encoding == Encoding(MEANING.encoding.steps)


def test_a_part_of_a_file_keeps_the_meaning_of_the_end_that_it_has(tmp_path):
    trained().export(path := tmp_path / "net.onnx")
    middle = onnx.load(path).graph.node[0].output[0]
    assert cc.Design.open(path, outputs=[middle]).encoding == Encoding(MEANING.encoding.steps)
    tail = cc.Design.open(path, inputs={middle: ("N", 3)})
    assert tail.encoding == MEANING.encoding._replace(steps=())


def test_an_onnx_file_of_the_first_release_gives_its_encoding_back(tmp_path):
    trained().export(path := tmp_path / "net.onnx")
    model = onnx.load(path)
    released = {
        "cellcraft.preprocess": '[{"step": "EncodeRow", "names": ["área", "side"], "categories": '
        '[[], ["north", "south"]]}, {"step": "Standardize", "mean": [1.5, 0, 0], "std": [2, 1, 1],'
        ' "axis": -1}]',
        "cellcraft.label_scale": '{"mean": [9.0, 9.0, 9.0], "std": [3.0, 3.0, 3.0], "axis": -1}',
    }
    onnx.helper.set_model_props(model, released)
    assert cc.Design.open(model.SerializeToString()).meaning == Meaning(MEANING.encoding)


def test_a_file_whose_metadata_was_spoilt_opens_with_a_warning(tmp_path):
    trained().export(path := tmp_path / "net.onnx")
    model = onnx.load(path)
    model.metadata_props[0].value = "[{"
    with pytest.warns(UserWarning, match="without its classes"):
        assert cc.Design.open(model.SerializeToString()).meaning == Meaning()


def test_no_step_has_a_field_that_files_use_for_its_class():
    assert not [name for name, step in TRANSFORMS.items() if STEP in step.__dataclass_fields__]


@pytest.mark.parametrize("again", [copy.deepcopy, lambda cell: pickle.loads(pickle.dumps(cell))])
def test_a_designs_cell_is_copied_with_weights_of_its_own(again):
    design = trained()
    design.group(["a", "tanh"], "Part")
    twin, before = again(design.cell), design.run(X)["output"]
    design.parameters["part.a.weight"].set_data(0.0)
    assert len(twin.trainable_params()) == 2
    reference.assert_close(twin(cc.Tensor(X)).asnumpy(), before)


@pytest.mark.peer
def test_mindspore_reads_files_that_carry_a_meaning(tmp_path):
    design = trained()
    design.export(tmp_path / "net.ckpt")
    design.export(tmp_path / "net.mindir")
    np.save(tmp_path / "x.npy", X)
    script = """import mindspore as ms, numpy as np
assert set(ms.load_checkpoint("net.ckpt")) == {"a.weight", "a.bias"}
ms.set_context(mode=ms.GRAPH_MODE)
np.save("y.npy", ms.nn.GraphCell(ms.load("net.mindir"))(ms.Tensor(np.load("x.npy"))).asnumpy())"""
    reference.run_in_peer("mindspore", script, tmp_path)
    reference.assert_close(np.load(tmp_path / "y.npy"), design.run(X)["output"])
