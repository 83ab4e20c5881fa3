"""What to say of a name that Cellcraft lacks: whether it is MindSpore's, and what to use."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import NoReturn

from cellcraft_kernel.errors import CellcraftError

_ON_ONE_MACHINE = "Remove it. The manual's page on clusters says how to train on several machines."
_RECORDS = "Cellcraft reads no MindRecord files. Give the samples to GeneratorDataset."
REMEDIES = {
    "*.mindrecord* *.MindDataset *ToMR *.FileWriter *.FileReader *.Dataset.save": _RECORDS,
    "*.communication* *[pP]arallel* *.AllReduce *.AllGather *.Broadcast *.ReduceOp *.shard "
    "*.DistributedGradReducer": _ON_ONE_MACHINE,
    "mindspore.*Monitor mindspore.Callback mindspore.*Checkpoint* *.Fbeta *.TopKCategorical* "
    "mindspore.*Accuracy *.ConfusionMatrix": "Import it from train.",
    "mindspore.*LossScaleManager": "Import it from amp.",
    "*.NPU* *.npu_* *.hal* *.runtime* *.Custom": "It is for Ascend's hardware. Remove it.",
    "*.RowTensor *.COOTensor *.CSRTensor *.SparseTensor": "Use a dense Tensor.",
    "*.bfloat16 *.float8_* *.complex*": "Use float32.",
    "*.Summary* *.[pP]rofiler*": "Use the History callback, or cc.inside.",
    "*.boost*": "Sum the gradients of several value_and_grad calls, then call the optimizer.",
    "*.experimental* *.mint.optim*": "Use the optimizers and schedules of nn.",
    "*.nn.Lamb *.nn.LARS *.nn.Ada[MFdm]* *.nn.FTRL *.nn.ASGD *.nn.Rprop *.nn.LazyAdam": (
        "Use Adam, AdamWeightDecay, SGD, Momentum, RMSProp or Adagrad."
    ),
    "*.dataset.vision.* *.dataset.text.* *.dataset.transforms.* *.dataset.audio*": (
        "A pipeline's map takes any function of arrays in its place."
    ),
    "*.dataset.*Dataset": "Read the files with cc.data.load, or in a GeneratorDataset's source.",
    "*.nn.*Loss": "Subclass nn.LossBase, and write it with ops.",
    "*.Tensor.*_": "Use the form that returns a new tensor.",
    "*.ops.* *.mint.* *.numpy.* *.Tensor.*": "Write it with the functions of ops.",
    "*.nn.Cell.*": "Remove the call.",
    "*.nn.*": "Write it as a Cell of your own, with ops.",
    "*": "The manual's page Coming from MindSpore says what takes its place.",
}
"""For the full names that match any of some patterns, what to do. The first that matches holds."""


class AbsentName(CellcraftError, AttributeError):
    """MindSpore has this name, and Cellcraft does not."""


@cache
def mindspore_names() -> dict[str, frozenset[str]]:
    """MindSpore 2.10's public names by their holder, and under "modules" its modules' paths."""
    text = files(__package__).joinpath("mindspore_names.txt").read_text("utf-8")
    return {words[0]: frozenset(words[1:]) for words in map(str.split, text.split("\n\n"))}


def explanation(full_name: str, present: Iterable[str] = ()) -> str:
    """What to tell someone who asks for this name of MindSpore's."""
    remedy = next(
        text
        for patterns, text in REMEDIES.items()
        if any(fnmatchcase(full_name, pattern) for pattern in patterns.split())
    )
    plain = full_name.rpartition(".")[2].lower().replace("_", "")
    twins = [name for name in present if name.lower().replace("_", "") == plain]
    remedy = f"Use {twins[0]}." if twins else remedy
    return f"{full_name} is MindSpore's, and Cellcraft does not have it. {remedy}"


def refuse(holder: str, name: str, present: Iterable[str], shown: str) -> NoReturn:
    """Raise the AttributeError for a name that our counterpart of `holder` lacks."""
    if not name.startswith("_"):
        names, full_name = mindspore_names(), f"{holder}.{name}"
        if name in names.get(holder, ()) or full_name.partition(".")[2] in names["modules"]:
            raise AbsentName(explanation(full_name, present))
    raise AttributeError(f"{shown} has no attribute {name!r}")


def module_getattr(module: str, present: Iterable[str]) -> Callable[[str], NoReturn]:
    """The `__getattr__` of one of our modules that has a counterpart in MindSpore."""
    holder = module.replace("cellcraft", "mindspore", 1)
    return lambda name: refuse(holder, name, present, f"module {module!r}")
