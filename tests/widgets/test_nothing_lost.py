"""Saved means on disk, and running a designer's cell again loses nothing."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft.design.storage import journal
from cellcraft.design.weights.meaning import Meaning
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_widgets import autosave, host
from cellcraft_widgets.opening import Opening
from cellcraft_widgets.succession import open_workbench
from cellcraft_widgets.training import sweeping
from tests.widgets.view import Refusal, wait_until

PATH, WEIGHTS = Path("net.design.json"), Path("net.design.safetensors")


class Shown:
    """What a cell's designer shows, without a browser."""

    def __init__(self, source, path, data):
        self.replies = []
        self.workbench = open_workbench(Opening(source, path, None), self.receive, data)
        self.design = self.workbench.design

    def receive(self, message, _):
        self.replies += [message] if message["type"] == "reply" else []

    def ask(self, action, **arguments):
        self.workbench.answer({"id": "1", "action": action, "arguments": arguments}, [])
        if "error" in self.replies[-1]:
            raise Refusal(self.replies[-1]["error"])
        return self.replies[-1]["result"]

    def part(self, name):
        return self.ask("state")["state"][name]

    @property
    def state(self):
        return self.part("file")["state"]

    @property
    def notice(self):
        return self.part("file")["notice"]

    def press(self, label):
        choices = {each["label"]: each["choice"] for each in self.part("file")["remedies"]}
        return self.ask("resolve", choice=choices[label])


@pytest.fixture
def run_cell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(autosave, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(autosave, "REST_SECONDS", 0.05)
    monkeypatch.setattr(autosave, "PAUSE_FACTOR", 1)
    shown = []

    def run_cell(source=None, path=None, cell="first", data=None):
        monkeypatch.setattr(host, "next_place", lambda: host.Place(cell, 1))
        shown.append(Shown(source, path, data))
        return shown[-1]

    yield run_cell
    for each in reversed(shown):
        each.workbench.detach(each.receive)


def network(*layers):
    design = cc.Design()
    design.add("Dense", "head", out_channels=2)
    for layer in layers:
        design.add(layer)
    return design


def learn(design, value):
    design.parameters["head.bias"].set_data(cc.Tensor(np.float32([value, value])))
    return design


def facts(design):
    """The layers after the head, and what the head has learned."""
    design = cc.Design.open(design) if isinstance(design, Path) else design
    bias = design.parameters["head.bias"].asnumpy()
    return [info.type for info in design.nodes[2:-1]], bias[0] if bias[0] == bias[1] != 0 else None


@pytest.fixture
def slow_disk(monkeypatch):
    """While the event is clear, writes wait."""
    is_free, write = threading.Event(), journal.write_durably
    is_free.set()
    monkeypatch.setattr(journal, "write_durably", lambda *given: (is_free.wait(), write(*given)))
    yield is_free
    is_free.set()


@pytest.mark.parametrize("change", ["weights", "meaning", "edit", "deleted"])
def test_saving_shows_until_a_change_is_on_disk(run_cell, slow_disk, monkeypatch, change):
    monkeypatch.setattr(autosave, "AT_ONCE_BYTES", 0)
    shown = run_cell(learn(network(), 1), PATH)
    design = shown.design
    assert shown.state == "saved"
    slow_disk.clear()
    {
        "weights": lambda: learn(design, 2),
        "meaning": lambda: setattr(design, "meaning", Meaning(Encoding(classes=("a", "b")))),
        "edit": lambda: design.replace(learn(network("Tanh"), 3)),
        "deleted": lambda: [path.unlink() for path in (PATH, WEIGHTS)],
    }[change]()
    wait_until(lambda: shown.state == "saving", 20)
    if change != "deleted":
        assert '"Tanh"' not in PATH.read_text()
    slow_disk.set()
    wait_until(lambda: shown.state == "saved", 20)
    assert facts(PATH) == facts(design)
    assert cc.Design.open(PATH).encoding == design.encoding


def test_weights_that_never_rest_are_saved_all_the_same(run_cell, monkeypatch):
    monkeypatch.setattr(autosave, "REST_SECONDS", 1000)
    monkeypatch.setattr(autosave, "MOVING_SECONDS", 0.1)
    design = run_cell(learn(network(), 1), PATH).design
    wait_until(lambda: learn(design, 2) and facts(PATH) == ([], 2), 20)


def test_another_notebooks_weights_are_noticed_without_an_edit(run_cell):
    shown = run_cell(learn(network(), 1), PATH)
    learn(cc.Design.open(PATH), 2).save(PATH)
    wait_until(lambda: shown.state == "conflict", 20)
    assert WEIGHTS.name in shown.notice
    shown.press("Reload it")
    assert (shown.state, facts(shown.design)) == ("saved", ([], 2))


def test_saving_a_copy_from_python_and_then_the_file_itself_is_no_conflict(run_cell):
    shown = run_cell(network(), PATH)
    with shown.design.lock:
        shown.design.save("copy.design.json")
        learn(shown.design, 2).save(PATH)
    shown.design.add("ReLU")
    assert (shown.state, facts(PATH)) == ("saved", (["ReLU"], 2))


def as_cell():
    return nn.SequentialCell([nn.Dense(3, 2)])


@pytest.mark.parametrize("source", [lambda: None, network, as_cell])
def test_opening_a_saved_design_is_no_step_of_undo(run_cell, source):
    learn(network("Tanh"), 1).save(PATH)
    shown = run_cell(source(), PATH)
    assert not shown.design.undo()
    assert facts(shown.design) == facts(PATH) == (["Tanh"], 1)


def test_the_same_design_keeps_its_undo_when_its_cell_runs_again(run_cell):
    design = network()
    run_cell(design, PATH).design.add("ReLU")
    shown = run_cell(design, PATH)
    assert not shown.notice and design.undo()
    assert facts(PATH)[0] == []


@pytest.mark.parametrize(
    ("source", "differs"),
    [
        (network, False),
        (lambda: learn(network(), 1), False),
        (lambda: learn(network(), 2), True),
        (lambda: network("ReLU"), True),
    ],
)
def test_the_way_back_is_offered_only_to_a_source_that_differs(run_cell, source, differs):
    learn(network(), 1).save(PATH)
    assert bool(run_cell(source(), PATH).notice) == differs


def test_going_back_to_the_source_asks_and_keeps_the_work_as_a_run(run_cell):
    learn(network("Tanh"), 1).save(PATH)
    shown = run_cell(network(), PATH)
    shown.press("Go back to the source")
    shown.press("Cancel")
    shown.press("Go back to the source")
    assert facts(shown.design) == facts(PATH) == (["Tanh"], 1)
    assert "run 1" in shown.press("Replace them")["message"]
    assert (facts(PATH), shown.notice) == (([], None), "")
    assert facts(cc.Runs("net.runs")[1].open()) == (["Tanh"], 1)


def test_a_trained_source_stays_on_offer_however_often_the_cell_runs(run_cell):
    learn(network(), 1).save(PATH)
    design = learn(network(), 2)
    run_cell(design, PATH)
    shown = run_cell(design, PATH)
    shown.press("Go back to the source")
    shown.press("Replace them")
    assert facts(design) == facts(PATH) == ([], 2)


def test_opening_a_designer_clears_what_a_killed_run_left(run_cell):
    network().save(PATH)
    Path("net.runs/0001").mkdir(parents=True)
    for folder in (".", "net.runs/0001"):
        (part := Path(folder, ".0123456789ab.part")).touch()
        os.utime(part, (0, 0))
    run_cell(None, PATH)
    assert not list(Path().rglob("*.part"))


def test_edits_that_a_conflict_kept_from_the_file_outlive_the_cell(run_cell):
    old = run_cell(network(), PATH)
    learn(network("Tanh"), 1).save(PATH)
    learn(old.design, 2).add("ReLU")
    shown = run_cell(network(), PATH)
    assert (shown.state, facts(shown.design)) == ("conflict", (["ReLU"], 2))
    assert facts(PATH) == (["Tanh"], 1)
    shown.press("Overwrite it")
    assert facts(PATH) == (["ReLU"], 2)


def test_running_the_cell_again_shows_anothers_change_if_nothing_here_is_unsaved(run_cell):
    run_cell(network(), PATH)
    learn(network("Tanh"), 1).save(PATH)
    shown = run_cell(None, PATH)
    assert (shown.state, facts(shown.design)) == ("saved", (["Tanh"], 1))


def test_a_cell_that_fails_leaves_the_former_designer_saving(run_cell):
    old = run_cell(network(), PATH)
    with pytest.raises(cc.CellcraftError):
        run_cell("missing.onnx", PATH)
    old.design.add("ReLU")
    assert facts(PATH)[0] == ["ReLU"]


@pytest.mark.parametrize("work", [lambda design: design.add("ReLU"), lambda d: learn(d, 2)])
def test_work_without_a_file_is_offered_back_until_it_is_answered(run_cell, work):
    work(old := run_cell(network()).design)
    assert not run_cell(network(), cell="another").notice
    run_cell(network())
    shown = run_cell(network())
    shown.press("Bring them back")
    assert (facts(shown.design), shown.notice) == (facts(old), "")
    run_cell(network()).press("Discard them")
    assert not run_cell(network("Tanh")).notice


def test_a_cell_without_a_path_says_where_its_former_design_was_saved(run_cell):
    run_cell(network()).ask("save_as", name="net")
    assert 'path="net.design.json"' in run_cell(network()).notice


def training(shown):
    shown.design.set("x", shape=("N", 2))
    shown.design.configure(data="moons", epochs=1_000_000)
    shown.ask("train")
    wait_until(lambda: shown.part("training")["phase"] == "running")
    return shown


@pytest.mark.parametrize("path", [PATH, None])
def test_a_run_goes_on_in_the_new_designer_and_stops_there(run_cell, path):
    old = training(run_cell(network(), path))
    shown = run_cell(network(), path)
    old.workbench.detach(old.receive)
    assert shown.part("training")["phase"] == "running"
    shown.ask("stop")
    wait_until(lambda: shown.part("training")["phase"] == "stopped")
    if path:
        wait_until(lambda: shown.state == "saved", 20)
        saved = cc.Design.open(PATH).parameters["head.weight"].asnumpy()
        np.testing.assert_array_equal(saved, shown.design.parameters["head.weight"].asnumpy())


def test_no_run_goes_on_unseen_when_the_cell_turns_to_another_file(run_cell):
    old = training(run_cell(network(), PATH))
    run_cell(network(), "other.design.json")
    assert old.part("training")["phase"] == "stopped"


def halt(shown, button):
    shown.ask(button)
    wait_until(lambda: not shown.workbench.is_busy)


def runs(shown):
    return [(row["data"], row["state"]) for row in shown.ask("runs")["rows"]]


def endless():
    design = network()
    design.set("x", shape=("N", 2))
    design.configure(epochs=1_000_000, sweep={"batch_size": "8, 16"})
    return design


def learning(shown, action="train", **arguments):
    shown.ask(action, **arguments)
    wait_until(lambda: shown.part("training")["phase"] == "running")
    return shown


def test_a_run_keeps_its_data_to_its_end_and_the_next_takes_the_cells(run_cell):
    moons, xor = cc.data.moons(), cc.data.xor()
    learning(run_cell(endless(), PATH, data=moons))
    shown = run_cell(endless(), PATH, data=xor)
    halt(shown, "pause")
    halt(learning(shown, "resume_run", id=1), "stop")
    halt(learning(shown), "stop")
    assert runs(shown) == [(moons.name, "stopped"), (xor.name, "stopped")]


def test_a_sweep_goes_on_in_the_new_designer_and_the_next_takes_its_data(run_cell, monkeypatch):
    swept = []

    class Waiting(sweeping.Sweep):
        def __init__(self, design, space, data):
            super().__init__(design, space, data)
            swept.append(data[0].name)

        def run(self, *_, **__):
            self._stopping.wait()

    monkeypatch.setattr(sweeping, "Sweep", Waiting)
    moons, xor = cc.data.moons(), cc.data.xor()
    old = run_cell(endless(), PATH, data=moons)
    old.ask("start_sweep", trials=2)
    shown = run_cell(endless(), PATH, data=xor)
    old.workbench.detach(old.receive)
    assert shown.part("sweep")["running"]
    halt(shown, "stop_sweep")
    shown.ask("start_sweep", trials=2)
    assert swept == [moons.name, xor.name]


def test_a_paused_run_is_offered_after_the_cell_has_run_again(run_cell):
    halt(training(run_cell(network(), PATH)), "pause")
    shown = run_cell(network(), PATH)
    assert shown.part("training")["message"].startswith("Run 1 was paused after")
    halt(learning(shown, "resume_run", id=shown.part("training")["interrupted"]), "stop")
    assert [state for _, state in runs(shown)] == ["stopped"]


def test_another_cell_on_the_same_design_shows_its_run(run_cell):
    design = training(run_cell(network())).design
    assert run_cell(design, cell="second").part("training")["phase"] == "running"


def test_a_cell_trained_in_the_designer_keeps_its_classes_when_it_is_shown_again(run_cell):
    net, moons = nn.Dense(2, 2), cc.data.moons()
    halt(training(run_cell(cc.Design.from_cell(net, moons.inputs))), "stop")
    assert run_cell(net).design.encoding.classes == moons.classes != ()
