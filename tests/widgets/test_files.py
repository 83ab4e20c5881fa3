from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft_widgets.transfer import EXPORTS
from tests.widgets.view import Refusal, wait_until

PATH = Path("net.design.json")


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    designers = []

    def opened(*arguments, **keywords):
        designers.append(cc.Designer(*arguments, **keywords))
        return designers[-1]

    yield opened
    for designer in designers:
        designer.close()


def types(design):
    return [info.type for info in design.nodes[1:-1]]


def test_an_edit_from_python_is_saved_at_once_and_drawn(watch):
    view = watch()
    assert view.state["file"]["state"] == "unsaved"
    view.ask("save_as", name="net")
    assert view.state["file"]["state"] == "saved"
    node = view.design.add("ReLU")
    assert types(cc.Design.open(PATH)) == ["ReLU"]
    wait_until(lambda: node in view.state["cards"])


def test_weights_that_python_changes_are_saved_in_the_background(opened):
    design = opened(path=PATH).design
    design.add("Dense", out_channels=2)
    design.parameters["dense.bias"].set_data(cc.Tensor(np.float32([7, 8])))
    wait_until(lambda: list(cc.Design.open(PATH).parameters["dense.bias"].asnumpy()) == [7, 8])


def test_running_the_cell_again_hands_over_the_file_with_the_latest_weights(opened):
    old = opened(cc.templates.lenet5(), PATH).design
    name, parameter = next(iter(old.parameters.items()))
    parameter.set_data(cc.ops.ones(parameter.shape))
    source = cc.templates.lenet5()
    assert opened(source, PATH).design is source
    assert source.parameters[name].asnumpy().min() == 1
    old.add("ReLU")
    assert cc.Design.open(PATH).to_json() == source.to_json()


def test_saving_from_python_to_the_designers_file_is_no_conflict(opened):
    cc.Design().save(PATH)
    design = opened(path=PATH).design
    design.add("ReLU")
    design.save(PATH)
    design.add("Tanh")
    assert types(cc.Design.open(PATH)) == ["ReLU", "Tanh"]


@pytest.mark.parametrize(("choice", "kept"), [("theirs", ["Tanh"]), ("mine", ["ReLU"])])
def test_another_persons_change_is_kept_until_the_user_decides(watch, choice, kept):
    view = watch()
    view.ask("save_as", name="net.design.json")
    theirs = cc.Design.open(PATH)
    theirs.add("Tanh")
    theirs.save(PATH)
    view.add("ReLU")
    assert view.state["file"]["state"] == "conflict"
    assert types(cc.Design.open(PATH)) == ["Tanh"]
    view.ask("resolve", choice=choice)
    assert view.state["file"]["state"] == "saved"
    assert types(view.design) == types(cc.Design.open(PATH)) == kept


def test_a_failed_save_is_shown_and_retried(watch, tmp_path, monkeypatch):
    folder = tmp_path / "folder"
    folder.mkdir()
    monkeypatch.chdir(folder)
    view = watch()
    view.ask("save_as", name="net")
    folder.rename(tmp_path / "away")
    view.add("ReLU")
    assert view.state["file"]["state"] == "failed"
    assert "Cannot write" in view.state["file"]["notice"]
    folder.mkdir()
    view.ask("resolve", choice="retry")
    assert types(cc.Design.open(folder / PATH)) == ["ReLU"]


def test_a_damaged_file_is_refused_and_left_alone(opened):
    PATH.write_text("{ oops")
    with pytest.raises(cc.CellcraftError, match=PATH.name):
        opened(cc.templates.lenet5(), PATH)
    assert PATH.read_text() == "{ oops"


@pytest.mark.parametrize("inputs", [np.zeros((2, 5), "f4"), ("N", 5), [("N", 5)], {"x": ("N", 5)}])
def test_inputs_are_arrays_or_shapes(opened, inputs):
    for source in (nn.SequentialCell([nn.Dense(5, 3)]), None):
        (desc,) = opened(source, inputs=inputs).design.inputs.values()
        assert str(desc) == "N×5 float32"


@pytest.mark.parametrize(
    "arguments",
    [
        {"source": nn.ReLU},
        {"source": 3},
        {"path": "net.onnx"},
        {"source": "none.design.json"},
        {"inputs": "N"},
    ],
)
def test_wrong_arguments_are_explained(opened, arguments):
    with pytest.raises(cc.CellcraftError):
        opened(**arguments)


@pytest.mark.parametrize("label", EXPORTS)
def test_every_export_is_saved_and_never_replaces_a_file_unasked(watch, label):
    view = watch(cc.templates.mlp())
    view.ask("export", label=label, name="net", replace=False)
    file = Path(f"net{EXPORTS[label][0]}")
    assert file.stat().st_size > 100
    file.write_text("mine")
    with pytest.raises(Refusal, match="already exists"):
        view.ask("export", label=label, name="net", replace=False)
    assert file.read_text() == "mine"


@pytest.mark.parametrize("name", ["", "../net", "a/b", "a\\b", ".hidden", "a\0b", "x" * 300])
def test_the_browser_can_name_only_files_in_the_folder(watch, tmp_path, name):
    view = watch()
    for action, more in [("save_as", {}), ("receive", {"offset": 0})]:
        with pytest.raises(Refusal, match="without a folder"):
            view.ask(action, name=name, **more)
    assert not list(tmp_path.iterdir())


def test_a_downloaded_design_opens_again_from_its_parts(watch):
    first, second = watch(cc.templates.lenet5()), watch()
    names = first.ask("download", label="Design with its weights", name="net")["names"]
    for name, content in zip(names, first.replies[-1]["buffers"], strict=True):
        for offset in range(0, len(content), 100_000):
            second.ask("receive", [content[offset : offset + 100_000]], name=name, offset=offset)
    second.ask("open", names=names)
    for name, parameter in first.design.parameters.items():
        np.testing.assert_array_equal(second.design.parameters[name].asnumpy(), parameter.asnumpy())


def test_a_design_that_is_opened_without_its_weights_says_so(watch):
    first, second = watch(cc.templates.lenet5()), watch()
    names = first.ask("download", label="Design with its weights", name="net")["names"]
    second.ask("receive", first.replies[-1]["buffers"][:1], name=names[0], offset=0)
    assert "start untrained" in second.ask("open", names=names[:1])["message"]


def test_a_cell_that_needs_shapes_is_wired_once_its_input_has_one(opened):
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.dense = nn.Dense(6, 2)

        def construct(self, x):
            return self.dense(x.reshape(-1, 6) if x.shape[1] == 2 else x)

    net = Net()
    design = opened(net).design
    assert design.problems
    design.set("x", shape=("N", 2, 3))
    assert not design.problems
    assert str(design.outputs["output"]) == "N×2 float32"
    assert design.parameters["dense.weight"] is net.dense.weight


def test_opening_a_file_rewrites_nothing(opened):
    cc.templates.mlp().save(PATH)
    before = {file: file.stat().st_ino for file in Path().iterdir()}
    opened(path=PATH).close()
    assert {file: file.stat().st_ino for file in Path().iterdir()} == before


def test_the_export_menu_says_beforehand_what_cannot_be_written(watch):
    view = watch(cc.templates.mlp())
    assert view.ask("export_obstacles") == {}
    view.add("Conv2d")
    obstacles = view.ask("export_obstacles")
    assert "conv2d" in obstacles["ONNX model"]
    assert "SVG picture" not in obstacles


def test_a_narrower_export_is_measured_on_the_test_part_and_written_so(watch):
    design, parts = cc.templates.mlp((2,), 2), cc.data.moons().split()
    trainer = cc.Trainer(design, *parts, epochs=3)
    trainer.train()
    view, how = watch(design, parts), {"label": "Prepared ONNX model", "opset": 19}
    found = view.ask("compare_export", **how, precision="int8")
    accuracy = trainer.scores["accuracy"]
    assert (found["score"], found["rows"][0]["score"]) == (
        "accuracy",
        accuracy.as_text(accuracy.value),
    )
    outcome = view.ask("export", **how, precision="int8", name="net", replace=False)
    assert "differs from the design's int8 copy by" in outcome["message"]
    assert found["rows"][1]["size"] == f"{Path('net.onnx').stat().st_size / 1000:.1f} kB"


def test_without_suitable_data_there_is_a_size_but_no_score_and_no_int8(watch):
    view, how = (
        watch(cc.templates.mlp((7,), 2), cc.data.moons()),
        {"label": "ONNX model", "opset": None},
    )
    found = view.ask("compare_export", **how, precision="float16")
    assert (found["score"], len(found["rows"])) == ("", 2)
    with pytest.raises(Refusal, match="In the Data tab"):
        view.ask("compare_export", **how, precision="int8")
