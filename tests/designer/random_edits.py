"""Edits chosen at random, of which many make no sense and must be refused cleanly."""

import cellcraft as cc

ANY_TYPES = [
    *["Conv2d", "Dense", "ReLU", "BatchNorm2d", "MaxPool2d", "Flatten", "Add", "Concat", "Mul"],
    *["SequentialCell", "CellList", "Input", "Output", "Parameter", "Constant", "Split", "LSTM"],
    *["Block", "Block1", "Tanh"],
]
SHAPE_KEEPING_TYPES = [
    *["Conv2d", "ReLU", "BatchNorm2d", "Tanh", "SequentialCell", "CellList", "Block", "Block1"],
    *["SigmoidFunction", "GroupNorm", "PReLU"],
]
VALUES = {
    "out_channels": [2, 3, 16, 0],
    "kernel_size": [1, 2, 3, (1, 3), "big"],
    "stride": [1, 2],
    "has_bias": [True, False],
    "in_channels": [1, 3],
    "dilation": [1, 2],
}


def edit(design, random, types=ANY_TYPES):
    """Try one edit. A refusal must leave the design as it was."""

    def node():
        return random.choice(
            [*design.nodes, None] if random.random() < 0.02 or not design.nodes else design.nodes
        )

    def name():
        chosen = node()
        return "nowhere" if chosen is None else random.choice([chosen.id, chosen.address])

    def neighbours():
        first = node() or design.root
        siblings = first.parent.children if first.parent else design.root.children
        start = siblings.index(first) if first in siblings else 0
        return [each.id for each in siblings[start : start + random.randint(1, 3)]]

    def where():
        place = {"into": name(), "position": random.choice([None, 0, 1, -1])}
        return random.choice([{}, {"after": name()}, {"before": name()}, place, {"loose": True}])

    def set_value():
        key = random.choice(list(VALUES))
        holders = [each for each in design.nodes if key in each.node_type.attributes]
        target = random.choice(holders).id if holders else name()
        if random.random() < 0.3:
            return random.choice([design.unset, design.expose])(target, key)
        return design.set(target, **{key: random.choice(VALUES[key])})

    def shortcut():
        with design.editing():
            added = design.add(random.choice(["Add", "Mul"]), after=name())
            design.connect(name(), added)

    def fix():
        fixes = [fix for problem in design.problems for fix in problem.fixes]
        return fixes and random.choice(fixes).apply()

    edits = [
        *[lambda: design.add(random.choice(types), **where())] * 5,
        *[
            lambda: design.group(
                neighbours(), kind=random.choice(["Cell", "Cell", "SequentialCell", "CellList"])
            )
        ]
        * 3,
        *[lambda: design.move(name(), **where()), set_value, shortcut] * 2,
        lambda: design.remove(*neighbours()[:2]),
        lambda: design.connect(random.choice([name(), name(), 2.0]), name()),
        lambda: design.disconnect(name()),
        lambda: design.rename(
            name(), random.choice(["a", "b", "class", "x", "7", "", "a.b", "层"])
        ),
        lambda: design.ungroup(name()),
        lambda: design.repeat(name(), random.randint(1, 3)),
        lambda: design.duplicate(neighbours(), random.random() < 0.5),
        lambda: design.paste(design.copy(neighbours(), random.random() < 0.5), **where()),
        lambda: design.move_together(neighbours(), **where()),
        lambda: design.swap(name(), random.choice(types)),
        lambda: random.choice([design.to_block, design.unchain])(name()),
        lambda: design.call_again(name(), **where()),
        lambda: design.freeze(name(), random.random() < 0.7),
        lambda: design.share(name(), random.choice([name(), name(), None])),
        lambda: design.place({name(): (random.random() * 99, 5)}),
        lambda: design.add_note("a note", (1, 2)),
        fix,
    ]
    before = design.to_json()
    try:
        random.choice(edits)()
    except cc.CellcraftError:
        assert design.to_json() == before
    return design.to_json() != before
