"""A trained network is one value, whatever is done to it and in whichever order.

`CELLCRAFT_EXAMPLES=200 pytest tests/designer/test_one_value.py` searches further.
"""

import contextlib
import copy
import os
import pickle
import runpy
import tempfile
import warnings
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import cellcraft as cc
from cellcraft.design.weights.meaning import Meaning
from tests import reference
from tests.designer import random_edits

ROWS = [{"area": 45, "side": "north", "age": 3}, {"area": 210, "side": "south", "age": 40}]
TABLES = {
    "kinds": ("area,side,y", 24, lambda n: ("cheap", "dear")[n > 11]),
    "more rows": ("area,side,y", 40, lambda n: ("cheap", "dear")[n > 11]),
    "other classes": ("area,side,y", 24, lambda n: ("flat", "barn", "villa")[n % 3]),
    "prices": ("area,side,y", 24, lambda n: 90_000.5 + 7000 * n),
    "another column": ("age,area,side,y", 24, lambda n: ("cheap", "dear")[n > 11]),
}
TYPES = ["Dense", "Tanh", "BatchNorm1d", "PReLU", "SequentialCell", "Layer", "Block"]
PICK = st.integers(0, 999)
"""Chooses among whatever nodes there are by then."""


def network():
    """A block within a repeated block, and a layer that uses the weights of a later one."""
    design = cc.Design()
    design.set("x", shape=("N", 3))
    design.add("Dense", "stem", out_channels=4)
    inner = design.group([design.add("Dense", "fc", out_channels=4), design.add("Tanh")], "Inner")
    design.repeat(design.group([inner, design.add("BatchNorm1d")], "Layer"), 2)
    for name in ("early", "between", "late"):
        design.add("Dense", name, out_channels=4)
    design.share("early", "late")
    design.add("Dense", "head", out_channels=2)
    design.forget_history()
    return design


class Behaviour(NamedTuple):
    """What a user gets from a design. Each is None where the design cannot give it."""

    outputs: list | None
    answers: object

    @classmethod
    def of(cls, design):
        if any(problem.severity == "error" for problem in design.problems):
            return cls(None, None)
        return cls.of_model(cc.Model(design, context=cc.Context("Reference")), design)

    @classmethod
    def of_model(cls, model, design):
        outputs = model.predict(*samples(design))
        outputs, answers = list(outputs) if isinstance(outputs, tuple) else [outputs], None
        with contextlib.suppress(cc.CellcraftError):
            answers = model.predict_labels(ROWS)
        return cls(outputs, answers)

    def assert_matches(self, other, what):
        try:
            assert (self.outputs is None) == (other.outputs is None)
            for got, wanted in zip(other.outputs or (), self.outputs or (), strict=True):
                reference.assert_close(got, wanted, 1e-3)
            if isinstance(self.answers, list):
                assert other.answers == self.answers or self.is_a_tie()
            elif self.answers is not None:
                reference.assert_close(other.answers, self.answers, 1e-3)
        except AssertionError as error:
            raise AssertionError(f"{what} gives {other}, and not {self}") from error

    def is_a_tie(self):
        return np.ptp(self.outputs[0], axis=-1).min() < 1e-4


def samples(design):
    random = np.random.default_rng(0)
    return [np.float32(random.normal(size=(2, *desc.shape[1:]))) for desc in design.inputs.values()]


def values(design):
    return {parameter.value: parameter.asnumpy() for parameter in design.parameters.values()}


class Session(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = contextlib.ExitStack()
        self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.cleanup.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "The network was trained for other data")
        cc.set_seed(0)
        self.design, self.trainer, self.runs, self.moments = network(), None, {}, {}
        self.checked = None

    def teardown(self):
        if self.trainer:
            self.trainer.put_away()
        self.cleanup.close()

    def node(self, pick, *types):
        nodes = [n for n in self.design.nodes if n.kind not in ("input", "output")]
        nodes = [n for n in nodes if n.type in types] if types else nodes
        return nodes[pick % len(nodes)] if nodes else self.design.root

    def moment(self):
        return Behaviour.of(self.design), self.design.meaning

    def assert_at(self, moment, what):
        moment[0].assert_matches(Behaviour.of(self.design), what)
        assert self.design.meaning == moment[1]

    @contextlib.contextmanager
    def keeping_the_function(self):
        before = self.moment()
        with contextlib.suppress(cc.CellcraftError):
            yield
        if before[0].outputs is not None:
            self.assert_at(before, "The edited design")

    # Edits that keep the function.

    @rule(pick=PICK, name=st.sampled_from(["a", "b", "fc", "head"]))
    def rename(self, pick, name):
        with self.keeping_the_function():
            self.design.rename(self.node(pick).id, name)

    @rule(pick=PICK, count=st.integers(1, 3), kind=st.sampled_from(["Cell", "SequentialCell"]))
    def group(self, pick, count, kind):
        first = self.node(pick)
        siblings = (first.parent or self.design.root).children
        with self.keeping_the_function():
            start = siblings.index(first) if first in siblings else 0
            self.design.group([node.id for node in siblings[start : start + count]], kind=kind)

    @rule(pick=PICK)
    def ungroup(self, pick):
        with self.keeping_the_function():
            kinds = ("Layer", "Inner", "Block", "SequentialCell", "CellList")
            self.design.ungroup(self.node(pick, *kinds).id)

    @rule(pick=PICK, frozen=st.booleans())
    def freeze(self, pick, frozen):
        with self.keeping_the_function():
            self.design.freeze(self.node(pick).id, frozen)

    @rule(pick=PICK)
    def widen(self, pick):
        """Unless that breaks the network or widens its output, which is then taken back."""
        before, node = self.moment(), self.node(pick, "Dense")
        if before[0].outputs is None or not node.resolved or node.type != "Dense":
            return
        outputs, document = self.design.outputs, self.design.document
        with contextlib.suppress(cc.CellcraftError):
            self.design.set(node.id, out_channels=node.resolved["out_channels"] + 2)
        is_sound = self.note_moment()[0].outputs is not None and self.design.outputs == outputs
        if self.design.document is not document and not is_sound:
            self.design.undo()
        self.assert_at(before, "The widened design")

    # Edits that change it.

    @rule(pick=PICK, other=st.none() | PICK)
    def share(self, pick, other):
        with contextlib.suppress(cc.CellcraftError):
            node = self.node(pick, "Dense", "Layer", "Inner")
            self.design.share(node.id, None if other is None else self.node(other, node.type).id)

    @rule(pick=PICK)
    def repeat(self, pick):
        with contextlib.suppress(cc.CellcraftError):
            self.design.repeat(self.node(pick).id, 2)

    @rule(pick=PICK)
    def remove(self, pick):
        with contextlib.suppress(cc.CellcraftError):
            self.design.remove(self.node(pick).id)

    @rule(seed=PICK)
    def edit_at_random(self, seed):
        random_edits.edit(self.design, Random(seed), TYPES)

    @rule()
    def reset(self):
        self.design.reset_weights()

    # Training.

    @initialize(table=st.sampled_from(list(TABLES)), pick=PICK)
    def begin(self, table, pick):
        self.note_moment()
        self.change_data(table, normalize=True)
        self.train(2)
        self.note_moment()
        self.edit_train_and_undo("widen", pick)

    @rule(table=st.sampled_from(list(TABLES)), normalize=st.booleans())
    def change_data(self, table, normalize):
        head, count, label = TABLES[table]
        cells = {"area": lambda n: 40 + 3 * n, "side": lambda n: ("north", "south")[n % 2]}
        cells |= {"age": lambda n: n % 7 * 6, "y": label}
        lines = [",".join(str(cells[name](n)) for name in head.split(",")) for n in range(count)]
        (self.folder / "homes.csv").write_text("\n".join([head, *lines]))
        data = cc.data.load(self.folder / "homes.csv", label="y")
        self.data = data.split(normalize=normalize or table == "prices")
        with self.keeping_the_function():
            self.new_trainer()

    def new_trainer(self):
        if self.trainer:
            self.trainer.put_away()
        self.trainer = cc.Trainer(
            self.design, *self.data, runs=self.folder / "runs", threads=1, learning_rate=0.05
        )

    @rule(steps=st.integers(1, 3))
    def train(self, steps):
        with contextlib.suppress(cc.CellcraftError):
            self.trainer.fit_network()
        if self.trainer.problems:
            return
        self.note_moment()
        frozen = {w: array for w, array in values(self.design).items() if self.is_frozen(w)}
        self.trainer.step(steps)
        assert all(np.array_equal(weight.array, array) for weight, array in frozen.items())
        assert self.design.loss and self.design.encoding.steps
        self.runs[self.trainer.run.id] = self.moment()

    def is_frozen(self, weight):
        held = self.design.held_weights()
        users = [key.partition(":")[0] for key, (_, p) in held.items() if p.value is weight]
        return all(self.design.node(id).frozen for id in users)

    # History and storage.

    @rule(way=st.sampled_from(["undo", "undo", "redo"]))
    def travel(self, way):
        before, meaning = values(self.design), self.design.meaning
        if not getattr(self.design, way)():
            return
        after = values(self.design)
        if all(w in before and np.array_equal(before[w], after[w]) for w in after) and after:
            assert self.design.meaning in (meaning, self.moments[id(self.design.state)][1][1])
        else:
            assert self.design.weight_changes.is_notable or not (before and after)
            self.assert_at(self.moments[id(self.design.state)][1], f"After {way}, it")

    @rule(edit=st.sampled_from(["widen", "remove", "repeat", "ungroup"]), pick=PICK)
    def edit_train_and_undo(self, edit, pick):
        getattr(self, edit)(pick)
        self.note_moment()
        self.train(2)
        self.note_moment()
        self.travel("undo")

    @rule(suffix=st.sampled_from([".design.json", ".cellcraft"]))
    def save_and_reopen(self, suffix):
        before, path = self.moment(), self.folder / f"reopened{suffix}"
        if suffix == ".cellcraft" and before[0].outputs is None:
            return
        self.design.save(path, True) if suffix != ".cellcraft" else cc.Model(self.design).save(path)
        self.design = cc.Design.open(path)
        self.new_trainer()
        self.assert_at(before, "The reopened design")

    @precondition(lambda self: self.runs)
    @rule(pick=PICK)
    def restore(self, pick):
        number = sorted(self.runs)[pick % len(self.runs)]
        self.trainer.put_away()
        cc.Runs(self.folder / "runs")[number].restore(self.design)
        self.assert_at(self.runs[number], "The restored run")

    # After each step.

    def note_moment(self):
        self.moments[id(self.design.state)] = self.design.state, (moment := self.moment())
        return moment

    @invariant()
    def every_copy_and_export_predicts_what_the_live_design_does(self):
        design, (live, meaning) = self.design, self.note_moment()
        state = design.state, meaning, [weight.version for weight in values(design)]
        if state == self.checked:
            return
        self.checked = state
        design.save(self.folder / "net.design.json", overwrite=True)
        copies = {
            "deepcopy": copy.deepcopy(design),
            "pickle": pickle.loads(pickle.dumps(design)),
            "design file": cc.Design.open(self.folder / "net.design.json"),
        }
        assert all(twin.meaning == meaning for twin in copies.values())
        for what, twin in (copies | ({} if live.outputs is None else self.exports(live))).items():
            live.assert_matches(Behaviour.of(twin), what)

    def exports(self, live):
        design, twins = self.design, {}
        for suffix in (".onnx", ".mindir", ".cellcraft"):
            design.export(self.folder / f"net{suffix}", check=False)
            twins[suffix] = cc.Design.open(self.folder / f"net{suffix}")
        model = cc.Model(self.folder / "net.cellcraft", context=cc.Context("Reference"))
        live.assert_matches(Behaviour.of_model(model, design), "The model file")
        if design.parameters:
            twins[".ckpt"] = cc.Design.from_json(design.to_json())
            cc.load_checkpoint(design.export(self.folder / "net.ckpt").files[0], twins[".ckpt"])
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            code, weights = design.export(Path(folder) / "net.py").files
            twins[".py"] = cc.Design.from_cell(
                runpy.run_path(code)["load"](), *design.inputs.values()
            )
            twins[".py"].meaning = Meaning.from_metadata(cc.load_checkpoint(weights).metadata, "")
        return twins


TestSession = Session.TestCase
TestSession.settings = settings(
    max_examples=int(os.environ.get("CELLCRAFT_EXAMPLES", 3)),
    stateful_step_count=12,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
