import os
import re
import subprocess
import sys

import numpy as np
import psutil
import pytest

import cellcraft as cc
from cellcraft.training.sweeps import epoch_tasks
from cellcraft.training.sweeps.space import Space
from cellcraft.training.sweeps.study import Study
from cellcraft.training.sweeps.trial import Trial, train_epoch
from tests.designer.designs import chain
from tests.designer.training import task_files

DATA = cc.data.xor().split()
WIDTHS = {"hidden.out_channels": [1, 24], "learning_rate": [1e-6, 0.02]}


@pytest.fixture
def design():
    hidden = {"name": "hidden", "out_channels": 4}
    return chain(("Dense", hidden), "Tanh", ("Dense", {"out_channels": 2}), shape=("N", 2))


def tried(sweep):
    return sorted(repr(run.record.tags["values"]) for run in sweep.trials)


def test_it_finds_the_variant_known_to_be_better(design, client, tmp_path):
    before = design.to_json()
    sweep = cc.sweep(design, WIDTHS, DATA, client=client, runs=tmp_path, epochs=4, prune=False)
    assert len(set(tried(sweep))) == len(sweep.trials) == 4
    assert sweep.best.record.tags["values"] == {"hidden.out_channels": 24, "learning_rate": 0.02}
    scores = sweep.best.open().run(DATA[1].inputs)["output"]
    accuracy = np.mean(scores.argmax(1) == DATA[1].labels)
    assert accuracy == pytest.approx(sweep.best.record.accuracy)
    assert accuracy > 0.9 > sweep.trials[1].record.accuracy
    assert design.to_json() == before


def test_an_epoch_to_a_task_trains_as_one_unbroken_run(design, client, tmp_path):
    space = {"hidden.out_channels": [4]}
    sweep = cc.sweep(design, space, DATA, client=client, runs=tmp_path, epochs=3)
    trainer = cc.Trainer(design, *DATA, threads=1, epochs=3)
    trainer.reset()
    trainer.train()
    for name, parameter in sweep.best.open().parameters.items():
        np.testing.assert_allclose(parameter, design.parameters[name], atol=1e-6)


def test_an_invalid_variant_is_reported_and_not_trained(design, client, tmp_path):
    space = {"hidden.in_channels": [2, 3, 0]}
    sweep = cc.sweep(design, space, DATA, client=client, runs=tmp_path, epochs=1)
    failed = [run.record for run in sweep.trials[1:]]
    assert [(record.state, record.steps) for record in failed] == [("failed", 0)] * 2
    assert "expects 3 input features" in repr(sweep)
    assert "must be a whole number from 1" in repr(sweep)


def test_a_trial_keeps_its_meaning_and_fixes_only_what_was_chosen(design, client, tmp_path):
    parts = cc.data.moons().split(normalize=True)
    space = {"learning_rate": [0.01]}
    best = cc.sweep(design, space, parts, client=client, runs=tmp_path, epochs=1).best.open()
    assert (best.encoding, best.loss.name) == (parts[0].encoding, "CrossEntropyLoss")
    assert best.settings == {"epochs": 1, "learning_rate": 0.01}


def test_poor_trials_are_stopped_early(design, client, tmp_path):
    space = {"learning_rate": (1e-3, 0.1), "hidden.out_channels": range(8, 12)}
    sweep = cc.sweep(design, space, DATA, trials=9, client=client, runs=tmp_path, epochs=3)
    pruned = [run.record for run in sweep.trials if run.record.state == "pruned"]
    assert pruned
    assert all(len(record.validation) < 3 for record in pruned)


def test_an_interrupted_sweep_resumes(design, client, tmp_path):
    def interrupt(run):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cc.Sweep(design, WIDTHS, DATA, tmp_path, epochs=2).run(client=client, on_trial=interrupt)
    (first,) = cc.Runs(tmp_path)
    design.place({"hidden": (5, 5)})
    resumed = cc.sweep(design, WIDTHS, DATA, client=client, runs=tmp_path, epochs=2)
    assert len(set(tried(resumed))) == len(cc.Runs(tmp_path)) == 4
    assert cc.Runs(tmp_path)[first.id].record == first.record
    assert cc.Sweep(design, WIDTHS, DATA, tmp_path, epochs=3).trials == []


def test_killing_a_worker_loses_no_trial_and_changes_no_weight(design, client, tmp_path):
    def weights(folder, on_trial=None):
        sweep = cc.Sweep(design, WIDTHS, DATA, tmp_path / folder, epochs=3)
        sweep.run(client=client, workers=2, prune=False, on_trial=on_trial)
        return {
            repr(run.record.tags["values"]): run.open().parameters["hidden.weight"].tolist()
            for run in sweep.trials
        }

    client.wait_for_workers(2)
    expected, doomed = weights("calm"), [psutil.Process(max(client.run(os.getpid).values()))]
    assert weights("stormy", lambda run: doomed and doomed.pop().kill()) == expected
    assert (len(expected), doomed) == (4, [])


def test_frozen_weights_are_kept(design, client, tmp_path):
    design.freeze("hidden")
    sweep = cc.sweep(design, {"batch_size": [16]}, DATA, client=client, runs=tmp_path, epochs=1)
    kept = sweep.best.open().parameters["hidden.weight"]
    np.testing.assert_array_equal(kept, design.parameters["hidden.weight"])


def test_renamed_classes_make_another_sweep(design, tmp_path):
    names = set()
    for classes in (["cat", "dog"], ["cat", "dog"], ["cat", "fox"]):
        data = cc.data.load(DATA[0].inputs, np.array(classes)[DATA[0].labels])
        names.add(cc.Sweep(design, WIDTHS, data, tmp_path).name)
    assert len(names) == 2


def first_trial(design):
    return Trial(design, Space(design, {"batch_size": [16]}), {"batch_size": 16}, DATA, {})


def test_frozen_layers_get_their_inputs_in_the_scale_that_they_learned(design, client, tmp_path):
    inputs, labels = DATA[0].columns
    before, after = (cc.data.load(inputs + shift, labels).split(normalize=True) for shift in (0, 1))
    cc.Trainer(design, *before, epochs=1).train()
    design.freeze("hidden")
    sweep = cc.sweep(design, {"batch_size": [16]}, after, client=client, runs=tmp_path, epochs=1)
    assert sweep.best.open().encoding.input_scale == before[0].encoding.input_scale


def test_an_imported_graph_starts_from_drawn_weights(design, tmp_path):
    design.export(tmp_path / "net.mindir")
    imported = cc.Design.open(tmp_path / "net.mindir")
    trial = first_trial(imported)
    assert trial.record.state == "running"
    for name, own in imported.parameters.items():
        if own.ndim == 2:
            drawn = trial.design.parameters[name].asnumpy()
            assert drawn.all() and not np.array_equal(drawn, own.asnumpy())


def test_a_parameter_that_never_learns_keeps_its_values():
    class Scaled(cc.nn.Cell):
        def __init__(self):
            super().__init__()
            self.factors = cc.Parameter(np.float32([3, 4]), requires_grad=False)
            self.head = cc.nn.Dense(2, 2)

        def construct(self, x):
            return self.head(x * self.factors)

    trial = first_trial(cc.Design.from_cell(Scaled(), DATA[0].inputs))
    assert trial.design.parameters["factors"].asnumpy().tolist() == [3, 4]


@pytest.mark.parametrize("count", [1, 3, 5])
def test_repeat_sets_the_number_of_blocks(count):
    design = cc.templates.resnet8()
    design.remove("blocks.2")
    Space(design, {"blocks.repeat": [count]}).apply(design, {"blocks.repeat": count})
    assert len(design.node("blocks").children) == count
    assert design.problems == []


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"hiden.out_channels": [1]}, "Did you mean 'hidden'"),
        ({"hidden.out": [1]}, "no attribute 'out'"),
        ({"learningrate": [0.1]}, "Did you mean 'learning_rate'"),
        ({"hidden.out_channels": (8, 16)}, "a list or a range"),
        ({"learning_rate": (0.1, 0.01)}, "must go upward"),
        ({"hidden.out_channels": range(10**12)}, "over 10,000"),
        ({}, "A space is a dict"),
    ],
)
def test_a_bad_space_is_refused_before_anything_starts(design, space, message):
    with pytest.raises(cc.CellcraftError, match=message):
        cc.sweep(design, space, DATA)


def test_a_variant_too_large_for_a_worker_fails_alone_with_the_node_that_needs_most(
    design, client, tmp_path
):
    def limit(dask_worker, to):
        former, dask_worker.memory_manager.memory_limit = (
            dask_worker.memory_manager.memory_limit,
            to,
        )
        return former

    former = min(client.run(limit, to=2**29).values())
    wide = cc.data.Dataset(np.zeros((4000, 2), "float32"), np.arange(4000) % 2)
    try:
        space = {"hidden.out_channels": [8, 60_000]}
        options = {"client": client, "runs": tmp_path, "epochs": 1, "batch_size": 4000}
        sweep = cc.sweep(design, space, (wide, DATA[1]), **options)
    finally:
        client.run(limit, to=former)
    assert [run.record.state for run in sweep.trials] == ["finished", "failed"]
    assert re.search(r"needs [\d,]+ MB of memory.* needs most", sweep.trials[1].record.message)


@pytest.mark.slow
def test_a_variant_that_ends_its_worker_fails_alone(design, client, tmp_path, monkeypatch):
    def deadly(data, saved, settings, *rest):
        if settings.batch_size == 13:
            os._exit(1)
        return train_epoch(data, saved, settings, *rest)

    monkeypatch.setattr(epoch_tasks, "train_epoch", deadly)
    space = {"batch_size": [13, 16, 32]}
    options = {"client": client, "runs": tmp_path, "epochs": 3, "prune": False, "workers": 2}
    *good, bad = cc.sweep(design, space, DATA, **options).trials
    assert [run.record.state for run in good] == ["finished"] * 2
    assert bad.record.tags["values"] == {"batch_size": 13}
    assert "ended its worker 3 times in a row" in bad.record.message


def without_workers(trial, data):
    trial.advance(train_epoch(data, *trial.arguments))
    return trial.record


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr("cellcraft.training.sweeps.trial.worker_context", lambda *_: cc.Context())


def test_a_resumed_sweep_on_text_keeps_a_trial_that_beats_the_earlier_ones(
    tmp_path, in_this_process
):
    data = cc.data.text(task_files.story(tmp_path), context=4)[:200].split()
    size = data[0].tokenizer.size
    design = chain(("Embedding", {"vocab_size": size, "embedding_size": size}), shape=("N", 4))
    design.set("x", dtype="int32")
    space, settings = Space(design, {"learning_rate": (1e-6, 0.1)}), {"epochs": 2}

    def judged(study, rate, epochs):
        trial = Trial(design, space, {"learning_rate": rate}, data, settings)
        ticket = study.ask()
        trial.record.tags = {"point": ticket.params}
        for _ in range(epochs):
            study.judge(ticket, without_workers(trial, data))
        return trial.record

    earlier = judged(Study(space, 0, True, []), 1e-3, 2)
    states = [judged(Study(space, 0, True, [earlier] * 3), rate, 1).state for rate in (0.1, 1e-6)]
    assert states == ["running", "pruned"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("read", "main"),
    [
        (lambda folder: cc.data.text(task_files.story(folder), context=8), "perplexity"),
        (lambda folder: cc.data.series(task_files.weather(folder), "Temp", window=8), "MAE"),
        (lambda folder: cc.data.load(task_files.spots(folder), label="masks"), "IoU"),
        (lambda folder: cc.data.load(task_files.reviews(folder), label="mood"), "accuracy"),
    ],
)
def test_each_task_is_swept_and_listed_by_its_own_score(read, main, client, tmp_path):
    design, data = cc.Design(), read(tmp_path).split()
    cc.Trainer(design, *data).use_template()
    options = {"client": client, "runs": tmp_path / "runs", "steps": 3}
    sweep = cc.sweep(design, {"learning_rate": [0.01]}, data, **options)
    table, measured = sweep.table(), cc.inside.scores(sweep.best.open(), data[1])[main].value
    assert table.columns[1] == main
    assert float(table.rows[0][1]) == pytest.approx(measured, rel=2e-3)


def test_a_trial_with_frozen_layers_is_scored_in_the_labels_own_units(in_this_process):
    inputs = np.random.default_rng(0).normal(size=(100, 2)).astype("float32")
    before, after = (
        cc.data.load(inputs, inputs[:, :1] * factor).split(normalize=True) for factor in (1, 3)
    )
    hidden = {"name": "hidden", "out_channels": 4}
    design = chain(("Dense", hidden), ("Dense", {"out_channels": 1}), shape=("N", 2))
    cc.Trainer(design, *before, epochs=1).train()
    design.freeze("hidden")
    trial = Trial(design, Space(design, {"epochs": [1]}), {"epochs": 1}, after, {})
    record = without_workers(trial, after)
    measured = cc.inside.scores(trial.outcome(), after[1])["MAE"].value
    assert record.scores["MAE"].value == pytest.approx(measured, rel=1e-4)


@pytest.mark.end_to_end
def test_a_script_without_a_main_guard_is_told_to_add_one(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import cellcraft as cc\n"
        "design, data = cc.templates.mlp((2,), 2), cc.data.moons().split()\n"
        "cc.sweep(design, {'learning_rate': [0.1]}, data, trials=1, workers=1)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert 'under `if __name__ == "__main__":`' in done.stderr.splitlines()[-1]
