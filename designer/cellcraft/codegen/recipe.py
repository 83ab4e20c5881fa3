"""The training settings of a design, checked, since they end up in code."""

from typing import NamedTuple

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Integer, Number
from cellcraft.design.view import DesignView

# How Cellcraft and MindSpore spell each, and how PyTorch does.
LOSSES = {
    "SoftmaxCrossEntropyWithLogits": (
        'nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")',
        "nn.CrossEntropyLoss()",
    ),
    "CrossEntropyLoss": ("nn.CrossEntropyLoss()",) * 2,
    "NLLLoss": ("nn.NLLLoss()",) * 2,
    "MSELoss": ("nn.MSELoss()",) * 2,
    "L1Loss": ("nn.L1Loss()",) * 2,
    "BCEWithLogitsLoss": ("nn.BCEWithLogitsLoss()",) * 2,
}
OPTIMIZERS = {
    "Adam": ("nn.Adam(weights, {rate})", "torch.optim.Adam(weights, {rate})"),
    "Momentum": (
        "nn.Momentum(weights, {rate}, momentum=0.9)",
        "torch.optim.SGD(weights, {rate}, momentum=0.9)",
    ),
    "SGD": ("nn.SGD(weights, {rate})", "torch.optim.SGD(weights, {rate})"),
}

SETTINGS = {
    attribute.name: attribute
    for attribute in (
        Attribute(Choice(*LOSSES), "What training makes small.", "CrossEntropyLoss", name="loss"),
        Attribute(Choice(*OPTIMIZERS), "How the weights are updated.", "Adam", name="optimizer"),
        Attribute(Number(0), "The size of each update.", 0.002, name="learning_rate"),
        Attribute(Integer(1), "The samples in each step.", 32, name="batch_size"),
        Attribute(Integer(1), "The passes over the data.", 5, name="epochs"),
    )
}


class Recipe(NamedTuple):
    loss: str
    optimizer: str
    learning_rate: float
    batch_size: int
    epochs: int

    @classmethod
    def of(cls, design: DesignView) -> "Recipe":
        """The design's settings. Unless they name a loss, it is the one that was trained with."""
        settings, trained = dict(design.settings), design.loss
        if trained and trained.name in LOSSES and not trained.one_hot:
            settings.setdefault("loss", trained.name)
        return cls(
            **{
                name: attribute.parse(settings.get(name, attribute.default), "The design")
                for name, attribute in SETTINGS.items()
            }
        )

    @property
    def takes_classes(self) -> bool:
        return "CrossEntropy" in self.loss or self.loss == "NLLLoss"


MAIN = """\
if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Give an .npz file that holds the arrays inputs and labels.")
    data = np.load(sys.argv[1])
    network = load()
    train(network, data["inputs"], data["labels"])
    {save}"""
