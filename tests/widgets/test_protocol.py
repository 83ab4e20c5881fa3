import inspect
import typing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cellcraft as cc
from cellcraft_widgets.protocol.state import Parts
from scripts import make_protocol
from tests.widgets.view import Refusal

JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=5,
)
SEEDED = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}


def snapshot(view):
    return view.design.to_json(), view.design.can_undo, view.state


def parameters(view):
    methods = view.workbench._actions.methods
    return {
        name: {
            p.name: p.annotation
            for p in inspect.signature(method).parameters.values()
            if p.name != "buffers"
        }
        for name, method in methods.items()
    }


def test_the_front_ends_types_are_those_that_python_declares():
    assert make_protocol.FILE.read_text() == make_protocol.source(), (
        "Run python -m scripts.make_protocol"
    )


def test_a_workbench_answers_every_declared_action_and_fills_every_part(watch):
    view = watch()
    assert parameters(view).keys() == make_protocol.all_actions().keys()
    assert view.state.keys() == Parts.__annotations__.keys()


@pytest.mark.parametrize(
    "request_",
    [
        None,
        "undo",
        [],
        {"action": "undo", "arguments": {}},
        {"id": 1, "action": "undo", "arguments": {}},
        {"id": "1", "action": "undo"},
        {"id": "1", "action": ["undo"], "arguments": {}},
        {"id": "1", "action": "close", "arguments": {}},
        {"id": "1", "action": "undo", "arguments": {"twice": True}},
        {"id": "1", "action": "remove", "arguments": {"nodes": "dense", "wires": []}},
        {"id": "1", "action": "remove", "arguments": {"nodes": ["dense", "nothing"], "wires": []}},
        {"id": "1", "action": "place", "arguments": {"points": {"dense": [float("nan"), 0]}}},
        {"id": "1", "action": "freeze", "arguments": {"nodes": ["dense", "?"], "frozen": True}},
        {"id": "1", "action": "fold", "arguments": {"nodes": ["dense"], "open": 1}},
        {"id": "1", "action": "rename", "arguments": {"node": "dense", "name": "\ud800"}},
        {"id": "1", "action": "paste", "arguments": {"text": "{}", "spot": {}}},
        {"id": "1", "action": "add", "arguments": {"entry": "Dense", "spot": {}, "values": ["-1"]}},
        {
            "id": "1",
            "action": "add",
            "arguments": {"entry": "ReLU", "spot": {"index": -1}, "values": []},
        },
    ],
    ids=ascii,
)
def test_a_malformed_message_changes_nothing(watch, caplog, request_):
    view = watch()
    view.add("Dense 4")
    before, answered = snapshot(view), len(view.replies)
    view.workbench.answer(request_, [])
    assert snapshot(view) == before
    assert all("error" in reply for reply in view.replies[answered:])
    assert not caplog.records


def test_arguments_of_any_type_are_refused_cleanly_or_obeyed(watch, caplog):
    view = watch(cc.templates.lenet5())
    signatures = parameters(view)
    for slow in ("train", "step", "start_sweep", "download", "export", "export_obstacles"):
        del signatures[slow]
    del signatures["compare_export"]
    del signatures["open_pretrained"]  # It would ask the hub for whatever name it gets.

    def plausible(annotation):
        words = [*view.state["cards"], *view.state["wires"], "Dense", "Input", "CellList", "", "3"]
        word = st.sampled_from(words) | st.sampled_from(["kernel_size", "out_channels", "PyTorch"])
        spot = st.fixed_dictionaries(
            {},
            optional={
                **dict.fromkeys(("after", "wire", "into"), word),
                "index": st.integers(0, 3),
                "at": st.just([5, 5]),
                "from": st.fixed_dictionaries({"node": word, "output": st.integers(0, 2)}),
            },
        )
        if typing.get_origin(annotation) is typing.Literal:
            return st.sampled_from(typing.get_args(annotation))
        known = {str: word, list[str]: st.lists(word, max_size=3), bool: st.booleans()}
        named = getattr(annotation, "__name__", "")
        return (
            spot if named == "Spot" else known.get(annotation, word | st.integers(0, 2) | st.none())
        )

    @settings(max_examples=600, **SEEDED)
    @given(st.data())
    def send(data):
        view.design.replace(original)
        view.workbench._scene.restart()
        view.ask("tree")
        action = data.draw(st.sampled_from(sorted(signatures)))
        is_junk = data.draw(st.integers(0, 3)) == 0
        arguments = {
            name: data.draw(JUNK if is_junk else plausible(annotation))
            for name, annotation in signatures[action].items()
        }
        before = view.design.to_json()
        try:
            view.ask(action, **arguments)
        except Refusal:
            assert view.design.to_json() == before
        assert not caplog.records, caplog.text

    original = cc.templates.lenet5()
    original.group([info.id for info in original.root.children[1:3]], "Stem")
    send()


def test_patches_add_up_to_the_state_that_a_new_view_is_given(watch):
    view = watch(cc.templates.lenet5())
    view.add("ReLU", after=view.id("x"))
    view.ask("undo")
    view.add("Dense 3")
    assert view.state == view.ask("state")["state"]


def test_an_edit_sends_only_what_it_changed(watch):
    view = watch()
    for _ in range(30):
        view.add("ReLU")
    view.ask("rename", node="relu", name="first")
    assert list(view.patches[-1]["tables"]) == ["cards"]
    assert list(view.patches[-1]["tables"]["cards"]) == [view.id("first")]
