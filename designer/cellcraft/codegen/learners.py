"""Each target's `learner`, which makes the function that learns from one batch."""

from typing import Any

from cellcraft import nn
from cellcraft.codegen.syntax import Expr, Verbatim, call, literal, text_of
from cellcraft.codegen.training import Training

_HEAD = '''\
def learner(net, rates{own}):
    """A function that learns from one batch, and returns its loss."""'''
_IN_TORCH = {
    "MAELoss": "L1Loss",
    "RMSELoss": "MSELoss",
    "SoftmaxCrossEntropyWithLogits": "CrossEntropyLoss",
    "AdamWeightDecay": "AdamW",
    "Momentum": "SGD",
    "RMSProp": "RMSprop",
}
"""PyTorch's name for a loss or an optimizer, where it has another."""
_AS_OURS: dict[str, dict[str, float]] = {
    "AdamW": {"weight_decay": 0},
    "AdamWeightDecay": {"eps": 1e-6, "weight_decay": 0},
    "RMSProp": {"alpha": 0.9},
    "Adagrad": {"initial_accumulator_value": 0.1},
}
"""What PyTorch's optimizers must be told, to have our defaults."""


def _made(name: str, tensor: str, *positional: str, **values: Any) -> str:
    def spelled(value: Any) -> Expr:
        return call(tensor, literal(value)) if isinstance(value, list) else literal(value)

    return text_of(call(name, *positional, **{key: spelled(v) for key, v in values.items()}))


def _loss_arguments(training: Training) -> dict[str, Any]:
    """The loss's arguments that differ from our defaults, which are MindSpore's."""
    usual = getattr(nn, training.loss.name)()
    return {
        name: value for name, value in training.arguments.items() if value != getattr(usual, name)
    }


def _groups(training: Training, weights: str) -> list[str]:
    if not (decay := training.recipe.weight_decay):
        return [f"weights = {weights}"]
    return [
        f"learning = {weights}",
        "weights = [  # Norms and biases do not decay.",
        f'    {{"params": [w for w in learning if w.ndim > 1], "weight_decay": {decay}}},',
        '    {"params": [w for w in learning if w.ndim <= 1]},',
        "]",
        'weights = [group for group in weights if group["params"]]',
    ]


def _function(training: Training, lines: list[str]) -> str:
    head = _HEAD.format(own=", loss_fn" * training.has_own_loss)
    return "\n".join([head, *(f"    {line}".rstrip() for line in lines)])


def _loss_of_batch(training: Training, scores: str, labels: str) -> list[str]:
    if training.loss.is_output:
        return [f"loss = net(*batch){training.output}"]
    return [
        f"output, labels = net(*batch[:-1]){training.output}, batch[-1]",
        f"loss = loss_fn({scores}, {labels})",
    ]


def _cells_optimizer(training: Training, name: str, **more: Any) -> str:
    recipe = training.recipe
    options: dict[str, Any] = {"momentum": training.momentum} if name == "Momentum" else {}
    if recipe.has_betas and (recipe.beta1, recipe.beta2) != (0.9, 0.999):
        options |= {"beta1": recipe.beta1, "beta2": recipe.beta2}
    options = {"learning_rate": Verbatim("rates"), **options, **more}
    return f"optimizer = {_made(f'nn.{name}', '', 'weights', **options)}"


def in_cellcraft(training: Training) -> str:
    recipe, loss, lines = training.recipe, training.loss, []
    if loss.arguments is not None:
        lines.append(f"loss_fn = {_made(f'nn.{loss.name}', 'Tensor', **_loss_arguments(training))}")
    clipping = {"clip_norm": recipe.clip_norm} if recipe.clip_norm else {}
    lines += _groups(training, "net.trainable_params()")
    lines.append(_cells_optimizer(training, recipe.optimizer, **clipping))
    loss_fn = "None" if loss.is_output else "loss_fn"
    if training.output and not loss.is_output:
        loss_fn = f"lambda y, labels: loss_fn(y{training.output}, labels)"
    lines.append(f"model = cc.Model(net, {loss_fn}, optimizer)")
    if loss.is_output and training.output:
        lines.append(f"model.set_loss_name({text_of(literal(loss.name))})")
    if recipe.accumulation > 1:
        lines.append(f"model.setup_virtual_batch({recipe.accumulation})")
    return _function(training, [*lines, "return model.train_step"])


def in_mindspore(training: Training) -> str:
    recipe, loss, lines = training.recipe, training.loss, []
    if loss.arguments is not None:
        arguments = {k: v for k, v in _loss_arguments(training).items() if k != "axis"}
        lines.append(f"loss_fn = {_made(f'nn.{loss.name}', 'Tensor', **arguments)}")
    lines += _groups(training, "net.trainable_params()")
    if recipe.optimizer == "AdamW":
        lines.append("# MindSpore's nearest to AdamW, which does not correct the moments' bias.")
        lines.append(_cells_optimizer(training, "AdamWeightDecay", eps=1e-8))
    else:
        lines.append(_cells_optimizer(training, recipe.optimizer))
    rows = ("output.reshape(-1, output.shape[-1])", "labels.reshape(-1).astype(ms.int32)")
    body = _loss_of_batch(training, *(rows if training.scores_last else ("output", "labels")))
    update = ["optimizer(tuple(gradients))"]
    if recipe.clip_norm:
        update.insert(0, f"gradients = ops.clip_by_global_norm(gradients, {recipe.clip_norm})")
    if (count := recipe.accumulation) > 1:
        lines.append("pending = []")
        update = [
            "pending.append(gradients)",
            f"if len(pending) == {count}:",
            f"    gradients = [sum(each) / {count} for each in zip(*pending, strict=True)]",
            "    pending.clear()",
            *(f"    {line}" for line in update),
        ]
    lines += [
        *("", "def forward(*batch):", *(f"    {line}" for line in body), "    return loss", ""),
        "differentiate = ms.value_and_grad(forward, None, optimizer.parameters)",
        *("", "def learn(*arrays):", "    net.set_train(True)"),
        "    loss, gradients = differentiate(*map(Tensor, arrays))",
        *(f"    {line}" for line in update),
        *("    net.set_train(False)", "    return float(loss.mean())", "", "return learn"),
    ]
    return _function(training, lines)


def _torch_loss(training: Training) -> str:
    name, given = training.loss.name, training.arguments
    arguments = {k: v for k, v in _loss_arguments(training).items() if k not in ("axis", "sparse")}
    reduction = given.get("reduction", getattr(nn, name)().reduction)
    arguments.pop("reduction", None)
    arguments |= {} if reduction == "mean" else {"reduction": reduction}
    return _made(f"nn.{_IN_TORCH.get(name, name)}", "torch.tensor", **arguments)


def _torch_optimizer(training: Training) -> str:
    recipe, name = training.recipe, training.recipe.optimizer
    options: dict[str, Any] = {"momentum": training.momentum} if name == "Momentum" else {}
    if recipe.has_betas and (recipe.beta1, recipe.beta2) != (0.9, 0.999):
        options["betas"] = recipe.beta1, recipe.beta2
    options |= _AS_OURS.get(name, {})
    return _made(f"torch.optim.{_IN_TORCH.get(name, name)}", "", "weights", "rates[0]", **options)


def in_torch(training: Training) -> str:
    recipe, loss, count = training.recipe, training.loss, training.recipe.accumulation
    lines = [f"loss_fn = {_torch_loss(training)}"] if loss.arguments is not None else []
    lines += _groups(training, "[weight for weight in net.parameters() if weight.requires_grad]")
    lines += [f"optimizer = {_torch_optimizer(training)}", "counter = itertools.count()"]
    scores, labels = "output", "labels.long()" if training.takes_classes else "labels"
    if training.scores_last:
        scores, labels = "output.flatten(0, -2)", "labels.flatten().long()"
    body = _loss_of_batch(training, scores, labels)
    body[-1] += ".sqrt()" * (loss.name == "RMSELoss")
    update = [
        "for group in optimizer.param_groups:",
        f'    group["lr"] = rates[number{f" // {count}" * (count > 1)}]',
        *[f"nn.utils.clip_grad_norm_(net.parameters(), {recipe.clip_norm})"]
        * bool(recipe.clip_norm),
        "optimizer.step()",
        "optimizer.zero_grad()",
    ]
    if count > 1:
        condition = f"if number % {count} == {count - 1}:"
        update = [condition, *(f"    {line}" for line in update)]
    backward = f"(loss.sum() / {count}).backward()" if count > 1 else "loss.sum().backward()"
    learn = ["net.train()", "batch = [torch.tensor(array) for array in arrays]", *body, backward]
    learn += ["number = next(counter)", *update, "net.eval()", "return loss.mean().item()"]
    lines += ["", "def learn(*arrays):", *(f"    {line}" for line in learn), "", "return learn"]
    return _function(training, lines)
