"""The Inside tab's text and map, what-if, and remedies."""

import numpy as np
import pytest

import cellcraft as cc
from tests.designer.inside.test_reading import LETTERS, knowing
from tests.designer.training.stacks import SPIRALS, stack
from tests.widgets.test_training import train
from tests.widgets.view import Refusal, wait_until


def read(view, text="ab c", **more):
    return view.ask("read_text", **{"text": text, "position": None, "layer": 1, "head": 1} | more)


@pytest.fixture
def decoder(watch):
    """It has no data that fits, as a pretrained model has none."""
    return watch(knowing(cc.templates.gpt(len(LETTERS), 8, 16, 3, 2), task="next_token"))


def test_a_muted_head_changes_the_reading_until_it_is_ended(decoder):
    design, plain = decoder.design, read(decoder)
    revision, head = design.revision, plain["attention"]["layers"][1][1]
    assert plain["chances"][0]["share"] == pytest.approx(
        cc.inside.read(design, "ab c").chances()[0][1]
    )
    decoder.ask("what_if", node=head["node"], kind="head", number=head["number"])
    (altered,) = decoder.state["inside"]["altered"]
    assert altered["label"] == "head 1 of blocks.1.attention is muted"
    muted = read(decoder)
    assert muted["attention"]["layers"][1][1]["isMuted"]
    assert {c["name"]: c["before"] for c in muted["chances"]} == {
        c["name"]: c["share"] for c in plain["chances"]
    }
    assert all(each["share"] != each["before"] for each in muted["chances"])
    decoder.ask("end_what_if", index=None)
    assert (read(decoder), design.revision) == (plain, revision)


def test_an_edit_ends_a_what_if_and_a_refused_one_never_begins(decoder):
    with pytest.raises(Refusal, match="cannot be bypassed"):
        decoder.ask("what_if", node=decoder.id("embedding"), kind="bypass", number=0)
    decoder.ask("what_if", node=decoder.id("blocks.1"), kind="bypass", number=0)
    decoder.ask("assign", node="", name="epochs", text="3")
    assert len(decoder.state["inside"]["altered"]) == 1
    decoder.design.remove("blocks.0")
    wait_until(lambda: not decoder.state["inside"]["altered"])


def test_views_ask_again_once_the_weights_change_from_outside(decoder):
    before, tick = read(decoder), decoder.state["inside"]["tick"]
    decoder.design.parameters["embedding.embedding_table"].set_data(0.1)
    wait_until(lambda: decoder.state["inside"]["tick"] > tick)
    assert read(decoder)["chances"] != before["chances"]


def test_maps_need_no_selection(decoder, watch):
    arguments = {"node": None, "method": "pca", "text": "abc"}
    assert decoder.ask("layer_map", source="table", **arguments)["address"] == "embedding"
    assert len(decoder.ask("layer_map", source="text", **arguments)["points"]) == 3
    found = watch(stack(8), SPIRALS).ask("layer_map", source="data", **arguments)
    assert (found["address"], len(found["groups"])) == ("act0", 2)


def test_the_score_of_a_what_if_is_measured_and_training_ignores_it(watch):
    view = watch(stack(32, 32, 32), SPIRALS)
    view.ask("what_if", node=view.id("fc1"), kind="mute", number=0)
    train(view)
    score, test = view.ask("what_if_score"), SPIRALS[1]
    right = next(iter(view.design.run(test.inputs).values())).argmax(1) == test.labels
    assert float(score["before"][:-1]) == pytest.approx(100 * right.mean(), abs=0.06)
    assert right.mean() > 0.9
    assert (
        min(abs(float(score["after"][:-1]) - 100 * np.mean(test.labels == c)) for c in (0, 1))
        < 0.06
    )
    titles = [figure["title"] for figure in view.ask("try_sample", sample=0)["figures"]]
    assert titles[1:3] == ["Prediction", "Prediction as drawn"]


def test_a_restored_stuck_run_offers_the_button_that_cures_it(watch):
    view = watch(stack(*[32] * 8, activation="Sigmoid"), SPIRALS)
    (first,) = train(view)["diagnoses"]
    view.ask("reset_weights")
    assert "Vanishing" in view.ask("restore_run", id=1)["message"]
    (restored,) = view.state["training"]["diagnoses"]
    assert (restored["nodes"], restored["fixes"]) == ([view.id("fc0")], first["fixes"])
    view.ask("cure", label=restored["fixes"][0])
    assert view.state["training"]["diagnoses"] == []
    with pytest.raises(Refusal, match="no longer"):
        view.ask("cure", label=restored["fixes"][0])
    assert train(view)["diagnoses"] == []
    assert list(view.state["testCurve"].values())[-1][2] > 0.95
