import numpy as np
import pytest

import cellcraft as cc
from cellcraft_widgets import fields, palette
from tests.widgets.view import Refusal


def test_a_node_dropped_on_a_wire_is_spliced_in_and_deleting_it_heals_the_chain(watch):
    view = watch()
    view.add("ReLU", wire=view.wire("x", "output"))
    assert view.links == {"x>relu", "relu>output"}
    assert view.ask("remove", nodes=["#3"], wires=[])["select"] == [view.id("x")]
    assert view.links == {"x>output"}


def test_typed_values_go_to_the_common_attributes_in_one_step_of_undo(watch):
    view = watch()
    conv = view.add("Conv2d 8 5 stride=2")
    assert view.design.node(conv).outputs[0].shape[1:] == (8, 14, 14)
    assert view.state["cards"][conv]["rows"][0][1] == "8×1×5×5"
    view.ask("undo")
    assert not view.design.can_undo


def test_a_node_dropped_on_free_space_stays_there_unwired_even_in_a_block(watch):
    view = watch()
    (block,) = view.ask("group", nodes=[view.add("ReLU")], kind="block", name="Block")["select"]
    for into, at in ((None, [500, 40]), (block, [10, 330])):
        node = view.add("Tanh", into=into, at=at)
        x, y, width, _ = view.state["boxes"][node]
        assert [x + width / 2, y] == at
        assert view.state["cards"][node]["parent"] == into
    assert not any("tanh" in link for link in view.links)


def test_a_wire_dragged_into_space_branches(watch):
    view = watch()
    view.add("ReLU", at=[300, 50], **{"from": {"node": view.id("x"), "output": 0}})
    view.add("Output", after=view.id("relu"))
    assert len(view.design.outputs) == 2
    assert view.links >= {"x>output", "x>relu"}


def test_a_second_input_can_be_added_wherever_the_selection_is(watch):
    view = watch()
    view.add("Input N×3", after=view.add("ReLU"))
    assert [desc.shape[1:] for desc in view.design.inputs.values()] == [(1, 28, 28), (3,)]


def test_concat_always_has_a_socket_to_spare(watch):
    view = watch()
    concat = view.add("Concat axis=1")
    view.ask("connect", source=view.id("x"), output=0, target=concat, port=1)
    assert len(view.state["cards"][concat]["inputs"]) == 3
    assert view.design.outputs["output"].shape[1] == 2
    wires = [id for id, wire in view.state["wires"].items() if wire["target"] == concat]
    view.ask("remove", nodes=[], wires=wires)
    assert view.links == {"concat>output"}


@pytest.mark.parametrize("kind", ["SequentialCell", "CellList"])
def test_reordering_renumbers_the_parameters_and_keeps_their_values(watch, kind):
    view = watch()
    container = view.add(kind)
    norm = view.add("BatchNorm2d", into=container, index=0)
    relu = view.add("ReLU", into=container, index=1)
    gamma = next(iter(view.design.parameters.values()))
    view.ask("nudge", node=relu, by=-1)
    assert view.state["cards"][norm]["rows"][0][0].split(".")[1] == "1"
    view.ask("move", nodes=[norm], spot={"into": container, "index": 0})
    assert view.state["cards"][norm]["rows"][0][0].split(".")[1] == "0"
    assert any(each is gamma for each in view.design.parameters.values())
    assert not view.design.problems


def test_edits_inside_a_stepped_into_block_change_every_instance(watch):
    view = watch()
    (block,) = view.ask("group", nodes=[view.add("Conv2d 4 3")], kind="block", name="Unit")[
        "select"
    ]
    view.add("Unit", after=block)
    view.ask("enter", node=block)
    assert [crumb["name"] for crumb in view.state["outline"]["trail"]] == ["Net", "unit"]
    view.add("ReLU")
    assert [info.type for info in view.design.nodes].count("ReLU") == 2
    for _ in range(3):
        view.ask("undo")
    assert len(view.state["outline"]["trail"]) == 1


def test_undo_brings_back_deleted_and_reset_weights(watch):
    view = watch()
    dense = view.add("Dense 3")
    values = view.design.parameters["dense.weight"].asnumpy().copy()
    for action, arguments in [("remove", {"nodes": [dense], "wires": []}), ("reset_weights", {})]:
        view.ask(action, **arguments)
        view.ask("undo")
        np.testing.assert_array_equal(view.design.parameters["dense.weight"].asnumpy(), values)


def test_an_undo_that_takes_training_back_says_so(watch):
    view = watch()
    first, second = view.add("Dense 28"), view.add("Dense 28")
    view.add("Dense 3")
    view.ask("share", node=second, other=first)
    for parameter in view.design.parameters.values():
        parameter.set_data(1.0)
    last = view.design.nodes[-2].address
    assert f"without the training since: dense, {last}." in view.ask("undo")["message"]


def test_freezing_and_sharing_show_on_the_cards(watch):
    view = watch()
    first, second = view.add("Dense 28"), view.add("Dense 28")
    assert [match["id"] for match in view.ask("find", query="", like=second)] == [first]
    view.ask("share", node=second, other=first)
    assert view.state["cards"][second]["shares"] == "dense"
    assert view.state["outline"]["parameters"] == 28 * 28 + 28
    view.ask("freeze", nodes=[first], frozen=True)
    assert view.card("dense")["frozen"]
    assert not view.design.cell.trainable_params()


def test_a_note_is_written_moved_and_removed(watch):
    view = watch()
    (note,) = view.ask("note", text="Why?", at=[300, 0])["select"]
    view.ask("assign", node=note, name="text", text="Because.")
    view.ask("place", points={note: [-300, 10]})
    assert view.state["cards"][note]["caption"] == "Because."
    assert view.state["boxes"][note][:2] == [-390, 10]
    view.ask("remove", nodes=[note], wires=[])
    assert not view.design.notes


def test_the_third_of_twenty_edits_breaks_the_graph_and_the_draft_still_saves(watch):
    view = watch()
    view.ask("save_as", name="draft")
    seen = []
    for line in ["Conv2d 4 3", "Flatten", "Conv2d 4 3", *["ReLU"] * 17]:
        view.add(line)
        seen.append([problem["node"] for problem in view.state["problems"]])
    culprit = seen[2][0]
    assert seen == [[], []] + [[culprit]] * 18
    assert view.state["cards"][culprit]["problem"]["severity"] == "error"
    assert cc.Design.open("draft.design.json").to_json() == view.design.to_json()


def test_a_collapsed_container_shows_the_problem_inside_it(watch):
    view = watch()
    nodes = [view.add("Flatten"), view.add("Dense 4 in_channels=5")]
    view.ask("group", nodes=nodes, kind="sequential", name="head")
    assert view.card("head")["problem"] is None
    view.ask("fold", nodes=["head"], open=False)
    assert "784" in view.card("head")["problem"]["message"]


def test_a_teacher_can_turn_fixes_off(watch):
    view = watch()
    view.add("Dense 4")
    (problem,) = view.state["problems"]
    view.ask("assign", node="", name="fixes", text="False")
    assert view.state["problems"] == [problem | {"fixes": []}]
    with pytest.raises(Refusal, match="turned off"):
        view.ask("fix", message=problem["message"], label=problem["fixes"][0])
    view.ask("template", key="lenet5")
    assert view.design.settings["fixes"] is False


def test_the_inspector_names_parameters_briefly_and_gives_a_cell_list_no_output(watch):
    view = watch()
    (blocks,) = view.ask("repeat", node=view.add("BatchNorm2d"), count="2")["select"]
    assert "Output" not in dict(view.ask("inspect", node=blocks)["facts"])
    member = view.design.node(blocks).children[0].id
    assert dict(view.ask("inspect", node=member)["facts"])["moving_variance"] == "1"


def test_the_inspector_gives_what_arithmetic_does(watch):
    view = watch()
    view.add("Conv2d 4 3 stride=2")
    details = view.ask("inspect", node=view.add("Conv2d 6 5"))
    facts = dict(details["facts"])
    assert facts["Output"] == "N×6×14×14"
    assert facts["Parameters"] == f"{6 * 4 * 5 * 5}"
    assert facts["Multiply-adds a sample"] == f"{14 * 14 * 600:,}"
    assert facts["Memory, weights"] == "2.4 kB"
    assert facts["Receptive field"] == f"{3 + 4 * 2} px"
    by_name = {field["name"]: field for field in details["fields"]}
    assert (by_name["in_channels"]["text"], by_name["in_channels"]["origin"]) == ("4", "follows")
    assert by_name["pad_mode"]["control"] == "choice"


@pytest.mark.parametrize("name", [node_type.name for node_type in cc.Design().palette()])
def test_every_palette_entry_can_be_added_and_takes_back_what_its_fields_show(watch, name):
    view = watch()
    node = view.add(name)
    attributes = view.design.node(node).node_type.attributes
    shown = view.design.node(node).resolved or {}
    for field in view.ask("inspect", node=node)["fields"]:
        if field["name"] in shown:
            parsed = fields.parse(attributes[field["name"]], field["text"], name)
            assert parsed == shown[field["name"]]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" 3 ", 3),
        ("1e-3", 0.001),
        ("-1", -1),
        ("3, 5", (3, 5)),
        ("[3, 5]", (3, 5)),
        ("N×3×32", ("N", 3, 32)),
        ("he_uniform", "he_uniform"),
        ("'same'", "same"),
        ("true", True),
        ("(:, 1:-1, None, ...)", (slice(None), slice(1, -1), None, ...)),
        ("open('f', 'w')", "open('f', 'w')"),
        ("1][2", "1][2"),
        ("(" * 5000, "(" * 5000),
    ],
    ids=lambda item: str(item)[:20],
)
def test_typed_text_is_read_as_a_literal_and_never_run(text, value):
    assert fields.from_text(text) == value
    assert fields.from_text(fields.as_text(value)) == value


def test_an_exposed_attribute_differs_between_instances(watch):
    view = watch()
    (block,) = view.ask("group", nodes=[view.add("Conv2d 4")], kind="block", name="Unit")["select"]
    view.ask("expose", node="unit.conv2d", name="out_channels")
    view.add("Unit 9", after=block)
    assert [p.shape[:2] for p in view.design.parameters.values()] == [(4, 1), (9, 4)]
    assert view.ask("inspect", node="unit.conv2d")["fields"][0]["origin"] == "argument"


def test_a_layer_called_again_adds_no_parameters(watch):
    view = watch()
    view.ask("call_again", node=view.add("Dense 28"))
    assert view.links == {"x>dense", "dense>dense#2", "dense#2>output"}
    assert view.state["outline"]["parameters"] == 28 * 28 + 28


def test_several_inputs_can_be_taken_as_a_tuple(watch):
    view = watch()
    add = view.add("Add")
    view.ask("connect", source=view.add("Input"), output=0, target=add, port=1)
    choice = next(f for f in view.ask("inspect", node="")["fields"] if f["label"] == "Takes inputs")
    view.ask("assign", node="", name=choice["name"], text="tuple")
    ones = cc.ops.ones((1, 1, 28, 28))
    assert view.design.cell((ones, ones)).asnumpy().min() == 2


def test_cutting_a_network_short_selects_its_new_end(watch):
    view = watch(cc.templates.lenet5())
    outcome = view.ask("cut_before", node=view.design.node("fc1").id)
    assert outcome["select"] == [view.design.node("flatten").id]
    assert [str(desc) for desc in view.design.outputs.values()] == ["N×400 float32"]


def test_every_alias_belongs_to_an_entry_of_the_palette(watch):
    assert palette.ALIASES.keys() <= {entry["key"] for entry in watch().state["palette"]}


def test_a_second_call_of_another_size_is_not_mended_by_breaking_the_first(watch):
    view = watch()
    view.ask("call_again", node=view.add("Conv2d 6"))
    (problem,) = view.state["problems"]
    assert problem["message"].startswith("conv2d#2 calls conv2d (Conv2d) again, but needs")
    assert problem["fixes"] == []
