"""The examples of MindSpore's manual, read from its pages and run with only the imports changed."""

import re

import numpy as np

from cellcraft import nn
from tests import reference


def page(prefix):
    (path,) = reference.path("..", "seeds").glob(f"{prefix}_*.txt")
    return path.read_text()


def indented(lines):
    """The first page lost its indentation. Its classes hold only methods, with at most a loop."""
    depth, after_loop_header = 0, False
    for line in lines:
        if line.startswith(("class ", "net = ")):
            depth = 0
        yield "    " * (1 if line.startswith("def ") else depth + after_loop_header) + line
        depth = 2 if line.startswith("def ") else depth
        after_loop_header = line.startswith("for ")


def run(source, scope, capsys):
    exec(source.replace("mindspore", "cellcraft"), scope)
    return capsys.readouterr().out


def test_the_page_on_building_networks(capsys):
    examples = re.findall(
        r"^import numpy as np$.*?^output = [^\n]*(?:\nprint[^\n]*)?", page("000"), re.M | re.S
    )
    scope = {}
    printed = [run("\n".join(indented(text.splitlines())), scope, capsys) for text in examples]
    trees = [
        reference.path("mindspore", "trees", f"{name}.v1.txt").read_text() + "(1, 4, 64, 32)\n"
        for name in ("celllist", "sequential_list", "sequential_dict")
    ]
    sums = f"{np.float32([3, 6, 11])}\n"
    assert printed == [sums, sums, "", *trees]


def test_the_page_on_passing_arguments(capsys):
    code = re.compile(r"(import|from|class) | |\w+ = |print\(")
    source = "\n".join(
        line for line in page("001").splitlines() if code.match(line) and not line.endswith("]]")
    )
    assert run(source, {}, capsys) == "[[2. 2. 2.]\n [2. 2. 2.]]\n" * 2


def test_other_layers_print_as_in_the_manuals_version():
    layers = [
        nn.Dense(4, 2),
        nn.Dense(4, 2, has_bias=False),
        nn.Dense(4, 2, activation="relu"),
        nn.MaxPool2d(2, 2),
        nn.AvgPool2d(2, 2, "same"),
        nn.Dropout(0.8),
        nn.Flatten(),
        nn.LeakyReLU(),
        nn.Softmax(),
        nn.GroupNorm(2, 4),
        nn.LayerNorm((4,)),
        nn.Embedding(7, 4),
    ]
    expected = reference.path("mindspore", "trees", "layers.v1.txt").read_text()
    assert "".join(f"{layer}\n" for layer in layers) == expected
