import random
from itertools import combinations, pairwise

import pytest

import cellcraft as cc
from cellcraft import nn
from cellcraft_widgets.canvas.layout import Tile, lay_out


def overlap(a, b):
    return all(a[i] < b[i] + b[i + 2] - 0.5 and b[i] < a[i] + a[i + 2] - 0.5 for i in (0, 1))


def within(inner, outer):
    return all(
        outer[i] <= inner[i] and inner[i] + inner[i + 2] <= outer[i] + outer[i + 2] for i in (0, 1)
    )


def assert_orderly(view):
    cards, boxes = view.state["cards"], view.state["boxes"]
    for a, b in combinations(cards.values(), 2):
        if a["parent"] == b["parent"]:
            assert not overlap(boxes[a["id"]], boxes[b["id"]]), (a["address"], b["address"])
    for card in cards.values():
        assert not card["parent"] or within(boxes[card["id"]], boxes[card["parent"]])
    for wire in view.state["wires"].values():
        source, target = boxes[wire["source"]], boxes[wire["target"]]
        assert source[1] + source[3] < target[1]


@pytest.mark.parametrize("name", cc.templates.TEMPLATES)
def test_every_template_flows_down_without_overlaps(watch, name):
    view = watch(cc.templates.TEMPLATES[name]())
    assert_orderly(view)
    view.ask("fold", nodes=[info.id for info in view.design.nodes], open=True)
    assert len(view.state["cards"]) == len(view.design.nodes)
    assert_orderly(view)


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_with_pins_have_no_overlaps(seed):
    chance = random.Random(seed)
    tiles = [
        Tile(str(i), chance.choice([80, 200, 320]), chance.choice([26, 90])) for i in range(40)
    ]
    links = [
        (str(chance.randrange(max(0, i - 4), i)), str(i))
        for i in range(1, 40)
        for _ in range(chance.randrange(3))
    ]
    for number, tile in enumerate(chance.sample(tiles, 3)):
        tile.pin = (chance.uniform(-200, 200), 300 * number)
    boxes = lay_out(Tile("", 0, 0, children=tiles, links=links)).boxes
    assert not any(overlap(a, b) for a, b in combinations(boxes.values(), 2))


def test_what_runs_between_the_members_of_a_list_stays_outside_its_box(watch):
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.layers = nn.CellList([nn.Dense(4, 4) for _ in range(3)])
            self.relu = nn.ReLU()

        def construct(self, x):
            for layer in self.layers:
                x = self.relu(layer(x))
            return x

    view = watch(cc.Design.from_cell(Net(), cc.ops.ones((2, 4))))
    assert_orderly(view)
    view.ask("fold", nodes=["layers"], open=False)
    assert {"x>layers", "layers>relu", "relu>layers"} <= view.links


def test_an_insertion_moves_nothing_above_it_and_shifts_the_rest_as_one(watch):
    view = watch(cc.templates.resnet18())
    before = view.state["boxes"]
    anchor = view.design.root.children[len(view.design.root.children) // 2].id
    view.add("ReLU", after=anchor)
    moves = {
        id: [b - a for a, b in zip(box, view.state["boxes"][id], strict=True)]
        for id, box in before.items()
    }
    assert {tuple(move) for move in moves.values()} == {(0, 0, 0, 0), (0, 62, 0, 0)}
    assert all(moves[id] == [0, 0, 0, 0] for id in before if before[id][1] <= before[anchor][1])


def test_cutting_a_wire_moves_nothing_sideways(watch):
    view = watch()
    chain = [view.id("x"), *(view.add("ReLU") for _ in range(3)), view.id("output")]
    view.ask("remove", nodes=[], wires=[view.wire(chain[1], chain[2])])
    boxes = [view.state["boxes"][id] for id in chain]
    assert {x + width / 2 for x, _, width, _ in boxes} == {0}
    assert all(above[1] < below[1] for above, below in pairwise(boxes))


def test_what_the_user_placed_stays_until_tidy(watch):
    view = watch()
    first, second = view.add("ReLU"), view.add("Tanh")
    automatic = dict(view.state["boxes"])
    view.ask("place", points={second: [400, 20]})
    assert view.state["boxes"] == automatic | {second: [280, 20, 240, 30]}
    view.add("Sigmoid", after=first)
    assert view.state["boxes"][second] == [280, 20, 240, 30]
    view.ask("tidy")
    assert view.state["boxes"][second][0] == -120


def test_a_large_design_opens_collapsed_and_find_opens_the_way_to_a_node(watch):
    view = watch()
    block = view.ask(
        "group", nodes=[view.add("ReLU") for _ in range(8)], kind="block", name="Eight"
    )
    view.design.repeat(block["select"][0], 500)
    view = watch(view.design)
    assert len(view.design.nodes) > 5000
    assert len(view.state["cards"]) == 3 + 1 + 10
    deep = view.design.nodes[3000]
    match = view.ask("find", query=deep.address, like=None)[0]
    view.ask("reveal", node=match["id"])
    assert deep.id in view.state["cards"]
    assert len(view.state["cards"]) == 3 + 500 + 2 * 10


@pytest.mark.parametrize("names", [("a", "b"), ("b", "a")])
def test_branches_lie_in_the_order_of_the_ports_that_they_enter(watch, names):
    design = cc.Design()
    design.add("Add")
    for name in ("a", "b"):
        design.connect("x", design.add("ReLU", name, loose=True))
    for name, port in zip(names, ("input", "other"), strict=True):
        design.connect(name, "add", port)
    boxes = watch(design).state["boxes"]
    left, right = (boxes[design.node(name).id][0] for name in names)
    assert left < right


def test_a_growing_branch_stays_beside_the_place_where_it_left_the_trunk(watch):
    view = watch(cc.templates.lenet5())
    last = view.add("Tanh", **{"from": {"node": view.id("relu1"), "output": 0}})
    for entry in ("Sigmoid", "GELU"):
        last = view.add(entry, after=last)
        assert view.state["boxes"][last][1] < view.box("relu2")[1]
        assert view.box("pool1")[0] == view.box("relu1")[0]
        assert_orderly(view)


def test_several_inputs_stand_side_by_side_in_their_order(watch):
    design = cc.Design()
    for entry in ("ReLU", "Tanh", "Concat"):
        design.add(entry)
    design.connect(design.add("Input", "mask", loose=True), "concat")
    design.add("Input", "unused", loose=True)
    view = watch(design)
    boxes = [view.box(name) for name in ("x", "mask", "unused")]
    assert {box[1] for box in boxes} == {0}
    assert boxes == sorted(boxes)
    assert_orderly(view)


def test_a_branch_goes_on_beside_a_tall_neighbour(watch):
    view = watch(cc.templates.resnet18())
    view.ask("fold", nodes=["layer2", "layer2.0", "layer2.0.downsample"], open=True)
    _, top, _, height = view.box("layer2.0.downsample")
    assert top < view.box("layer2.0.bn1")[1] < top + height
