"""The Inside tab's Write view: a continuation that streams, stops, and says whose it is."""

import pytest

import cellcraft as cc
from tests.widgets.view import Refusal, wait_until

USUAL = {"prompt": "the", "tokens": 12, "temperature": 1.0, "top_k": 4, "seed": 3, "chat": False}


@pytest.fixture
def view(watch, tmp_path):
    (tmp_path / "text.txt").write_text("the cat sat on the mat.\n" * 60)
    data = cc.data.text(tmp_path / "text.txt", context=8)
    design = cc.templates.gpt(data.tokenizer.size, 8, 16, 1, 2)
    design.configure(steps=10**6)
    return watch(design, data)


def written(view, **changes):
    view.ask("write", **USUAL | changes)
    wait_until(lambda: not view.state["written"]["isRunning"])
    return view.state["written"]


def test_it_writes_before_during_and_after_training_and_in_a_reopened_design(view, watch):
    assert view.ask("writing_offer") == {"writes": True, "chats": False}
    assert written(view)["when"] == "untrained"
    view.ask("train")
    wait_until(lambda: view.state["training"]["phase"] == "running")
    during = written(view)
    assert during["when"].startswith("at epoch") and len(during["text"]) == 12
    view.ask("stop")
    wait_until(lambda: not view.workbench.is_busy)

    expected = cc.Model(view.design).generate("the", 12, 1.0, 4, 3)
    assert "the" + written(view)["text"] == expected
    view.design.save("net.design.json")
    assert "the" + written(watch(cc.Design.open("net.design.json")))["text"] == expected
    view.design.reset_weights()
    wait_until(lambda: view.state["written"]["isOutOfDate"])


def test_stop_ends_it_at_once_and_a_new_text_is_its_own(view):
    expected = written(view)["text"]
    view.ask("write", **USUAL | {"tokens": 10_000, "seed": 4})
    view.ask("stop_writing")
    assert (view.state["written"]["isRunning"], view.state["written"]["status"]) == (
        False,
        "Stopped",
    )
    assert written(view)["text"] == expected


def test_a_refusal_names_the_control_or_the_character(view):
    for changes, control in [({"tokens": 0}, "Tokens"), ({"temperature": -1.0}, "Temperature")]:
        with pytest.raises(Refusal, match=f"Set {control}"):
            view.ask("write", **USUAL | changes)
    assert "'Z'" in written(view, prompt="Zebra")["fault"]
