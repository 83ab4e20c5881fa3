"""An exported module's `train`: the loop that all targets share, and what it was trained with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Number
from cellcraft.codegen.predicting import Predicting
from cellcraft.codegen.recipe import LOSSES, SETTINGS, Recipe, with_defaults
from cellcraft.codegen.syntax import literal, text_of
from cellcraft.design.editor import DesignEditor
from cellcraft.design.weights.meaning import OPTIMIZER_NAMES, TrainedLoss
from cellcraft_kernel.data.tasks import TASKS
from cellcraft_kernel.graph import Symbolic, TensorDesc

_RECORDED = SETTINGS | {
    "optimizer": Attribute(Choice(*OPTIMIZER_NAMES.values()), "", name="optimizer"),
    "momentum": Attribute(Number(0), "", name="momentum"),
}
"""What a trained design's record may hold. It may come from a file, and ends up in code."""
_LEFT = {
    "constant": "np.ones(count)",
    "cosine": "(1 + np.cos(np.pi * done)) / 2",
    "linear": "1 - done",
    "stairs": "0.1 ** np.minimum(np.floor(3 * done), 2)",
}
"""For each decay, how much of the way down to the final rate is left."""
_TAKING_CLASSES = ("CrossEntropyLoss", "NLLLoss", "SoftmaxCrossEntropyWithLogits")
USUAL_CONTEXT = 64


@dataclass(frozen=True)
class Training:
    """What a design was trained with, or before any training what its settings say."""

    recipe: Recipe
    loss: TrainedLoss
    momentum: float
    output: str
    """What picks the output that the loss is of, or is: `[0]`, or nothing for the only one."""
    rebuilds: bool
    """Whether each sample is its own label."""

    @classmethod
    def of(cls, design: DesignEditor, predicting: Predicting) -> "Training":
        trained, task = design.loss, TASKS.get(design.encoding.task)
        if predicting.decoder:
            task = TASKS["next_token"]
        elif design.settings.get("target") == "inputs":
            task = TASKS["reconstruct"]
        given = {**design.settings, **(trained.recipe if trained else {})}
        drawn = given.get("loss") == "drawn" and given.pop("loss")
        chosen = {
            name: _RECORDED[name].parse(value, "The design")
            for name, value in given.items()
            if name in _RECORDED
        }
        momentum = chosen.pop("momentum", 0.9)
        recipe, names = Recipe(**with_defaults(chosen, task)), list(design.outputs)
        if trained is None and drawn:
            trained = TrainedLoss("loss", None, is_output=True)
        elif trained is None:
            of_tokens = recipe.loss == "CrossEntropyLoss" and predicting.decoder
            trained = TrainedLoss(recipe.loss, {"axis": -1} if of_tokens else LOSSES[recipe.loss])
        is_named = trained.is_output and trained.name in names
        index = names.index(trained.name) if is_named else predicting.output_index or 0
        output = f"[{index}]" * (len(names) > 1)
        return cls(recipe, trained, momentum, output, task is TASKS["reconstruct"])

    @property
    def arguments(self) -> Mapping[str, Any]:
        return self.loss.arguments or {}

    @property
    def has_own_loss(self) -> bool:
        """Whether the loss was code of the user's own, which `train` then has to be given."""
        return self.loss.arguments is None and not self.loss.is_output

    @property
    def takes_classes(self) -> bool:
        is_sparse = self.arguments.get("sparse", self.loss.name != _TAKING_CLASSES[-1])
        return self.loss.name in _TAKING_CLASSES and bool(is_sparse)

    @property
    def scores_last(self) -> bool:
        """Whether the classes are on the output's last axis, as a decoder's are."""
        return bool(self.arguments.get("axis", 1) != 1)

    @property
    def rates(self) -> str:
        """The definition of `learning_rates`."""
        recipe, head = self.recipe, 'def learning_rates(count):\n    """The rate of each update."""'
        if self.loss.recipe.get("has_own_schedule"):
            head += "\n    # The schedule was code of its author's own. This was its first rate."
        if recipe.schedule == "constant" and not recipe.warmup_steps:
            return f"{head}\n    return [{recipe.learning_rate}] * count"
        decay = "constant" if recipe.schedule == "warmup" else recipe.schedule
        warmup = recipe.warmup_steps or ("-(-count // 10)" if recipe.schedule == "warmup" else 0)
        done = "\n    done = ((step - warmup) / max(count - warmup, 1)).clip(0)"
        return f"""{head}
    highest, final = {recipe.learning_rate}, {recipe.final_learning_rate}
    step, warmup = np.arange(count), {warmup}{done * (decay != "constant")}
    left = {_LEFT[decay]}
    rising = highest * step / max(warmup, 1)
    return np.where(step < warmup, rising, left * highest + (1 - left) * final).tolist()"""


def training_sections(training: Training, predicting: Predicting, learner: str) -> list[str]:
    """`learner` is the target's definition of the function of that name."""
    recipe, encoding = training.recipe, predicting.encoding
    reads_text = bool(predicting.decoder and encoding.tokenizer)
    length = f"steps={recipe.steps}" if recipe.steps else f"epochs={recipe.epochs}"
    given = "text" if reads_text else "inputs, labels=None"
    is_alone = training.loss.is_output and len(predicting.inputs) == 1
    if not (reads_text or training.rebuilds or is_alone):
        given = "inputs, labels"
    own = ", loss_fn" * training.has_own_loss
    flag = ", prepared=None" * (predicting.has_answers and not reads_text)
    columns = _windows(predicting) if reads_text else _columns(training, predicting, is_alone)
    per_epoch = "len(ids) / context" if reads_text else "len(columns[0])"
    times = f" * {recipe.accumulation}" * (recipe.accumulation > 1)
    updates = f"math.ceil(total / {recipe.accumulation})" if times else "total"
    lines = [
        f"def train(net, {given}, {length}, batch_size={recipe.batch_size}{flag}"
        f"{', *' * bool(own)}{own}):",
        f'    """{_description(predicting, reads_text, bool(flag))}"""',
        *[f"    # Its loss was {text_of(literal(training.loss.name))}, which is not built in."]
        * training.has_own_loss,
        *columns,
        f"    per_epoch = math.ceil({per_epoch} / batch_size)",
        f"    total = {f'steps{times}' if recipe.steps else 'epochs * per_epoch'}",
        f"    learn = learner(net, learning_rates({updates}){own})",
        "    for epoch, done in enumerate(range(0, total, per_epoch), 1):",
        "        order = np.random.permutation(len(columns[0]))",
        "        starts = np.arange(min(per_epoch, total - done)) * batch_size",
        "        batches = (order[start : start + batch_size] for start in starts)",
        "        losses = [learn(*(each[rows] for each in columns)) for rows in batches]",
        '        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")',
    ]
    return [training.rates, learner, "\n".join(lines)]


def _description(predicting: Predicting, reads_text: bool, takes_raw: bool) -> str:
    if reads_text:
        return "Train further on a text, as the design was trained."
    if takes_raw:
        return "Train further on raw samples and labels, or on arrays that are `prepared` already."
    several = " The inputs are a list of arrays." * (len(predicting.inputs) > 1)
    return f"Train on arrays, with a sample in each row.{several}"


def _windows(predicting: Predicting) -> list[str]:
    tokenizer, (desc,) = predicting.encoding.tokenizer, predicting.inputs
    assert tokenizer and predicting.decoder
    # A published model reads far more at once than there is memory to train on.
    is_cut = isinstance(desc.shape[1], Symbolic) and tokenizer.longest > 8 * USUAL_CONTEXT
    context = USUAL_CONTEXT if is_cut else predicting.decoder.context
    return [
        f'    ids = np.array({predicting.tokenizer}.encode(text, False), "{desc.dtype.name}")',
        f"    context = min({context}, len(ids) - 1)",
        "    windows = np.lib.stride_tricks.sliding_window_view(ids, context + 1)",
        "    columns = [windows[:, :-1], windows[:, 1:]]",
    ]


def _settling(first: str, desc: TensorDesc) -> list[str]:
    """Lines that settle `prepared`, so that what the network takes is not prepared again."""
    kinds = "iu" if desc.dtype.kind in "iu" else "f"
    sizes = "".join(
        f" and array.shape[{axis}] == {size}"
        for axis, size in enumerate(desc.shape[:2])
        if axis and isinstance(size, int)
    )
    return [
        "    if prepared is None:  # A list or a DataFrame is raw.",
        f'        is_array = hasattr({first}, "dtype")',
        f"        array = np.asarray({first} if is_array else None)",
        f'        prepared = array.dtype.kind in "{kinds}" and array.ndim == {desc.rank}{sizes}',
        "        if prepared:",
        '            print("The arrays count as prepared. If they are raw, pass prepared=False.")',
    ]


def _columns(training: Training, predicting: Predicting, is_alone: bool) -> list[str]:
    """Lines that make `columns`: the network's inputs, and then any labels."""
    encoding, output, descs = predicting.encoding, predicting.output, predicting.inputs
    loss, lines = training.loss, []
    several = len(descs) - loss.is_output > 1
    if predicting.has_answers:
        raw = "[prepare(inputs[0]), *inputs[1:]]" if several else "prepare(inputs)"
        lines += _settling("inputs[0]" if several else "inputs", descs[0])
        lines += ["    if not prepared:", f"        inputs = {raw}"]
        if training.rebuilds:
            lines.append("        labels = None")
        elif encoding.classes and encoding.task != "segment":
            lines += [
                "        if set(map(str, labels)) <= set(CLASSES):  # Or else they are indices.",
                "            labels = [CLASSES.index(str(label)) for label in labels]",
            ]
        elif encoding.label_scale:
            count = len(encoding.label_scale.mean)
            lines.append(f"        labels = np.asarray(labels, float).reshape(-1, {count})")
            lines.append("        labels = label_scale().forward(labels)")
    arrays = [
        f'np.asarray(inputs{f"[{place}]" * several}, "{desc.dtype.name}")'
        for place, desc in enumerate(descs[: None if is_alone or not loss.is_output else -1])
    ]
    lines.append(f"    columns = [{', '.join(arrays)}]")
    if is_alone:
        return lines
    if training.rebuilds:
        labels = 'columns[0] if labels is None else np.asarray(labels, "float32")'
    elif loss.is_output:
        labels = f'np.asarray(labels, "{descs[-1].dtype.name}")'
    elif loss.one_hot and output:
        labels = f'np.moveaxis(np.eye({output.shape[1]}, dtype="float32")[np.array(labels)], -1, 1)'
    elif training.takes_classes or (training.has_own_loss and encoding.classes):
        labels = 'np.asarray(labels, "int32")'
    else:
        is_column = output is not None and output.shape[1:] == (1,)
        labels = 'np.asarray(labels, "float32")' + ".reshape(-1, 1)" * is_column
    return [*lines, f"    columns.append({labels})"]


def main_section(predicting: Predicting, save: str) -> str:
    """What runs as `python net.py FILE`."""
    if predicting.decoder and predicting.encoding.tokenizer:
        wanted, read, given = "a text file", 'Path(sys.argv[1]).read_text("utf-8")', "data"
    else:
        wanted, read = (
            "an .npz file that holds the arrays inputs and labels",
            "np.load(sys.argv[1])",
        )
        given = 'data["inputs"], data.get("labels")'
    return f"""\
if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Give {wanted}.")
    data = {read}
    network = load()
    train(network, {given})
    {save}"""
