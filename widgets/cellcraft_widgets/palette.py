"""The entries of the palette."""

import inspect
from collections.abc import Callable, Iterable, Mapping

from cellcraft.catalogue import NodeType
from cellcraft_widgets.protocol.panels import Entry

FAMILIES: dict[str, tuple[str, int | None]] = {
    "My blocks": ("My blocks", None),
    "dense": ("Dense", 1),
    "convolution": ("Convolution", 0),
    "activation": ("Activation", 2),
    "pooling": ("Pooling", 4),
    "normalization": ("Normalization", 3),
    "regularization": ("Regularization", 6),
    "shape": ("Shape", None),
    "recurrent": ("Recurrent", 5),
    "attention": ("Attention", 5),
    "Containers": ("Containers", None),
    "Inputs and outputs": ("Inputs and outputs", None),
    "math": ("Math operators", None),
    "array": ("Array operators", None),
    "nn": ("Other operators", None),
}
"""In the palette's order: title, and colour in `canvas/families.ts`. Any others follow, in grey."""

ALIASES = {
    "Dense": ["linear", "fully connected", "fc"],
    "Conv2d": ["convolution"],
    "Conv2dTranspose": ["convtranspose2d", "deconvolution", "transposed convolution"],
    "BatchNorm2d": ["batchnormalization", "bn"],
    "LayerNorm": ["layernormalization"],
    "MaxPool2d": ["maxpooling2d"],
    "AvgPool2d": ["averagepooling2d"],
    "AdaptiveAvgPool2d": ["globalaveragepooling2d", "globalavgpool"],
    "Concat": ["concatenate", "cat"],
    "Add": ["residual", "skip connection", "shortcut"],
    "Mul": ["multiply"],
}
"""What PyTorch, Keras and textbooks call these. The search finds an entry by them too."""


def typed_attributes(node_type: NodeType) -> list[str]:
    """The attributes that values typed after a name go to, as in `dense 10`."""
    attributes = node_type.attributes.items()
    return [
        name for name, attribute in attributes if attribute.common and not attribute.is_inferred
    ]


def family_title(family: str) -> str:
    return FAMILIES[family][0] if family in FAMILIES else family[:1].upper() + family[1:]


def has_colour(family: str) -> bool:
    return family in FAMILIES and FAMILIES[family][1] is not None


def entries(node_types: Iterable[NodeType]) -> list[Entry]:
    ranks = {family: rank for rank, family in enumerate(FAMILIES)}
    return [
        {
            "key": node_type.name,
            "name": node_type.name,
            "aliases": ALIASES.get(node_type.name, []),
            "family": family_title(node_type.family),
            "colour": FAMILIES.get(node_type.family, ("", None))[1],
            "help": node_type.help.replace("`", ""),
            "hint": " ".join(typed_attributes(node_type)),
        }
        for node_type in sorted(node_types, key=lambda each: ranks.get(each.family, len(ranks)))
    ]


def templates(makers: Mapping[str, Callable[[], object]]) -> list[Entry]:
    """A template's docstring begins with its title, a colon, and its line of help."""
    found = []
    for key, maker in makers.items():
        name, _, help = (inspect.getdoc(maker) or key).split("\n\n")[0].partition(": ")
        found.append(
            Entry(
                key=key,
                name=name,
                aliases=[],
                family="Templates",
                colour=None,
                help=help[:1].upper() + help[1:],
                hint="",
            )
        )
    return found
