"""The exercises of the notebooks. Those of the last four have a module each."""

from collections import Counter
from typing import Any

import numpy as np

from cellcraft import data, templates
from cellcraft.api.design import Design
from cellcraft.bundled import MODELS
from cellcraft.design.document.instances import NodeInfo
from cellcraft.lessons import checks, drawing, pretrained, tables, writing
from cellcraft.lessons.exercise import Check, Exercise
from cellcraft.lessons.starts import as_new, chain


def _fashion_test() -> Any:
    return data.fashion_mnist()[1]


def _two_points() -> Design:
    design = chain("Distance", (3,))
    design.rename("x", "a")
    design.add("Input", "b", shape=("N", 3), loose=True)
    return as_new(design)


def _unnamed_layers() -> Design:
    return chain(
        "Net",
        (3, 16, 16),
        ("Conv2d", "first", {"out_channels": 8}),
        ("BatchNorm2d", "second", {}),
        ("Conv2d", "third", {"out_channels": 8}),
        ("ReLU", "fourth", {}),
        ("Conv2d", "fifth", {"out_channels": 4}),
    )


def _broken_lenet() -> Design:
    design = templates.lenet5()
    design.set("pool1", stride=1)
    design.set("conv2", in_channels=3)
    design.remove("flatten")
    design.set("fc1", in_channels=400)
    design.set("fc3", out_channels=100)
    design.configure(fixes=False)
    return as_new(design)


def _eight_sigmoids() -> Design:
    layers = [("Dense", "dense", {"out_channels": 32}), ("Sigmoid", "sigmoid", {})]
    design = chain("Deep", (2,), *layers)
    design.repeat(design.group(["dense", "sigmoid"], "Layer"), 8)
    design.add("Dense", "scores", out_channels=2)
    design.configure(optimizer="Momentum")  # Adam would scale the tiny gradients up.
    return as_new(design)


def _plain_stack() -> Design:
    return chain(
        "Clothes",
        (1, 28, 28),
        ("Conv2d", "stem", {"out_channels": 8, "stride": 2}),
        ("ReLU", "relu", {}),
        ("Conv2d", "conv", {"out_channels": 8}),
        ("ReLU", "relu2", {}),
        ("MaxPool2d", "pool", {}),
        ("Flatten", "flatten", {}),
        ("Dense", "scores", {"out_channels": 10}),
    )


def _repeats_a_residual_block(design: Design) -> bool:
    def is_residual(block: NodeInfo) -> bool:
        adds = [node for node in block.walk() if node.type == "Add" and node.live]
        entering = [signal for signals in block.inputs.values() for signal in signals]
        return any(s in entering for add in adds for ss in add.inputs.values() for s in ss)

    blocks = Counter(
        node.type for node in design.nodes if node.kind == "block" and is_residual(node)
    )
    return max(blocks.values(), default=0) >= 3


def which_came_first(count: int = 2500, steps: int = 12) -> tuple[Any, Any]:
    """Training and test sequences of four one-hot symbols, with one A and one B among fillers."""
    random = np.random.default_rng(0)
    symbols = random.integers(2, 4, (count, steps))
    places = random.random((count, steps)).argsort(1)[:, :2]
    np.put_along_axis(symbols, places, np.array([0, 1]), 1)
    labels = (places[:, 0] > places[:, 1]).astype(np.int32)
    samples = data.Dataset(np.eye(4, dtype=np.float32)[symbols], labels, ("A first", "B first"))
    return samples[: count * 4 // 5], samples[count * 4 // 5 :]


def _order_blind() -> Design:
    return chain(
        "WhichCameFirst",
        (12, 4),
        ("Dense", "embed", {"out_channels": 16}),
        ("TransformerEncoderLayer", "encoder", {"nhead": 2, "dim_feedforward": 32, "dropout": 0.0}),
        ("ReduceMean", "mean", {"axis": 1}),
        ("Dense", "scores", {"out_channels": 2}),
    )


def _sees_order(design: Design) -> bool:
    samples = which_came_first(20)[0].inputs
    forward, backward = (next(iter(design.run(x).values())) for x in (samples, samples[:, ::-1]))
    return bool(np.abs(forward - backward).max() > 1e-4)


def other_garments() -> tuple[Any, Any]:
    """Fashion-MNIST's last five classes: 200 pictures to learn from, and the test pictures."""

    def last_five(part: Any, count: int | None) -> Any:
        rows = np.flatnonzero(part.labels >= 5)[:count]
        return data.Dataset(part.inputs[rows], part.labels[rows] - 5, part.classes[5:])

    train, test = data.fashion_mnist()
    return last_five(train, 200), last_five(test, None)


def _garments() -> Design:
    return Design.open(MODELS / "garments.prototxt", MODELS / "garments.caffemodel")


def _keeps_the_convolutions(design: Design) -> bool:
    frozen = [design.parameters[n] for i in checks.in_use(design) if i.frozen for n in i.parameters]
    filters = [weight for weight in _garments().parameters.values() if weight.ndim == 4]
    return all(any(np.array_equal(own, weight) for own in frozen) for weight in filters)


EXERCISES: dict[str, Exercise] = {
    "first-network": Exercise(
        "A first network",
        "Build a convolutional network for the clothes, and train it.",
        [
            checks.has("Conv2d", hint="Start with the layer that looks for patterns in pictures."),
            checks.has("ReLU", hint="Without an activation, all layers add up to one."),
            checks.shape(
                None, ("N", 10), "Each picture needs one row, with a score for each kind."
            ),
            checks.accuracy(_fashion_test, 0.8, "Press Train. If that is not enough, add filters."),
        ],
    ),
    "distance": Exercise(
        "A distance",
        "Give the squared distance between each point of a and its partner in b.",
        [
            checks.shape(None, ("N",), "Three numbers of each point must become one."),
            checks.computes(
                "It gives the squared distances",
                lambda a, b: ((a - b) ** 2).sum(1),
                "Pythagoras: how far apart are the points along each axis?",
            ),
        ],
        _two_points,
    ),
    "names": Exercise(
        "Fit the checkpoint",
        "Arrange the layers so that their parameters have the checkpoint's names.",
        [
            checks.has_parameter(
                "stem.conv.weight", "Two steps lead there, and neither is a number."
            ),
            checks.has_parameter(
                "stem.norm.gamma", "Which layer has a gamma, and who is beside it?"
            ),
            checks.has_parameter(
                "blocks.0.weight", "A number in a name is a place in a container."
            ),
            checks.has_parameter("blocks.2.weight", "Layers without parameters take a place too."),
            checks.has(
                "Conv2d", at_least=3, at_most=3, hint="Only move the layers that were there."
            ),
            checks.shape(None, ("N", 4, 16, 16), "The layers must stay wired in their order."),
        ],
        _unnamed_layers,
    ),
    "broken-lenet": Exercise(
        "Mend a broken LeNet",
        "Find the four mistakes, then train it.",
        [
            checks.shape("pool1", ("N", 6, 14, 14), "Apply the size rule. What would halve 28?"),
            checks.shape("conv2", ("N", 16, 10, 10), "How many channels reach this layer?"),
            checks.runs("A Dense layer reads one axis. How many does its input have?"),
            checks.shape(None, ("N", 10), "How many kinds of clothing are there?"),
            checks.parameters_at_most(62_000),
            checks.accuracy(_fashion_test, 0.8, "Its shapes are right, but has it learned yet?"),
        ],
        _broken_lenet,
    ),
    "vanishing": Exercise(
        "Let the gradient through",
        "Keep all eight hidden layers, and make the network learn the spirals.",
        [
            checks.has("Dense", at_least=9, hint="A shallower network is too easy a way out."),
            checks.accuracy(
                lambda: data.spirals().split()[1],
                0.9,
                "Colour the canvas by gradient. Across which kind of layer does it shrink?",
            ),
        ],
        _eight_sigmoids,
    ),
    "residual": Exercise(
        "Three residual blocks",
        "Turn conv and relu2 into a residual Cell with a BatchNorm, repeat it, and train.",
        [
            checks.has("BatchNorm2d", hint="It goes between a convolution and its activation."),
            checks.has("Add", hint="Two wires must meet: one through the layers, one around them."),
            Check(
                "One Cell that adds its own input is used three times",
                _repeats_a_residual_block,
                "Select everything that the shortcut spans, with the node where it ends.",
            ),
            checks.accuracy(_fashion_test, 0.83, "New blocks start untrained."),
        ],
        _plain_stack,
    ),
    "order": Exercise(
        "Teach attention order",
        "Make the network able to tell which of A and B came first, and train it.",
        [
            checks.has(
                "TransformerEncoderLayer",
                "MultiheadAttention",
                "SelfAttention",
                hint="Keep the attention.",
            ),
            checks.has("LSTM", "GRU", at_least=0, at_most=0, hint="Do it without recurrence."),
            Check(
                "Its answer depends on the order of the steps",
                _sees_order,
                "Before the encoder, make equal symbols at different steps look different.",
            ),
            checks.accuracy(lambda: which_came_first()[1], 0.9, "Has it learned to use that?"),
        ],
        _order_blind,
    ),
    "magnitude": Exercise(
        "No more NaN",
        "Give the square root of how far each measurement is from its target.",
        [
            checks.computes(
                "It gives the root of the distance",
                lambda measured, target: np.sqrt(np.abs(measured - target)),
                "Which numbers have no square root, and where could they come from?",
            )
        ],
        lambda: Design.open(MODELS / "deviation.pbtxt"),
    ),
    "new-head": Exercise(
        "A new head",
        "Teach this network the other five garments, without changing its convolutions.",
        [
            Check(
                "Both convolutions are frozen, with their original weights",
                _keeps_the_convolutions,
                "Do that before you train. If it is too late, Undo or start again.",
            ),
            checks.has("Dense", hint="The old head has five scores too, but for other things."),
            checks.accuracy(lambda: other_garments()[1], 0.85, "Does it take a batch of any size?"),
        ],
        _garments,
    ),
    "budget": Exercise(
        "On a budget",
        "Recognise the clothes with a tenth of LeNet's parameters.",
        [
            checks.shape(None, ("N", 10), "There are ten kinds of clothing."),
            checks.parameters_at_most(6000, "In the Summary tab, one layer has most of them."),
            checks.accuracy(_fashion_test, 0.82, "Spend them where a picture is still a picture."),
        ],
        templates.lenet5,
    ),
    "bicycles": tables.BICYCLES,
    "honest-gpt": writing.HONEST_GPT,
    "vae": drawing.VAE,
    "adapters": pretrained.ADAPTERS,
}
