"""Record what real MindSpore computes, as reference data. See README.md for the format.

    pip install mindspore==2.10.0 "numpy<2"
    python generate.py

Every random number comes from NumPy, seeded by the case id, so adding a case changes no other.
"""

import inspect
import json
import re
import shutil
import zlib
from collections import OrderedDict
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

DEMO_KEY = b"demo-key-0123456"  # protects nothing; only opens the encrypted samples

# Recorded faithfully, but a fault or an arbitrary choice of MindSpore: see "Quirks" in README.md.
QUIRKS = {
    "conv2dtranspose_output_padding": (
        "The extra row and column are zeros instead of computed values."
    ),
    "relu6_kinks": "The slope at exactly 6 is 1.",
    "leakyrelu_kinks": "The slope at exactly 0 is (1 + alpha) / 2.",
    "hswish_kinks": "The slope at exactly -3 and 3 is that of the curved part.",
    "selu": "The slope below zero is wrong, and often negative.",
    "constantpad2d": "With a negative amount, a second call reads other elements.",
    "opt_momentum_nesterov": (
        "use_nesterov is ignored on CPU. opt_sgd_nesterov shows the real rule."
    ),
    "opt_rmsprop_momentum": (
        "Vectorised elements add epsilon outside the square root, the rest inside."
    ),
    "celllist_slice_read": "Merely reading a slice renames the original's parameters.",
    "sequentialcell_slice_read": "Merely reading a slice renames the original's parameters.",
    "nested_late_insert": "Names stop matching paths.",
    "sequentialcell_extend": (
        "SequentialCell lacks this method. CellList's case shows the sensible result."
    ),
    "sequentialcell_insert_front": (
        "SequentialCell lacks this method. CellList's case shows the sensible result."
    ),
    "sequentialcell_insert_negative": (
        "SequentialCell lacks this method. CellList's case shows the sensible result."
    ),
    "sequentialcell_insert_out_of_range": (
        "SequentialCell lacks this method. CellList's case shows the sensible result."
    ),
    "shared_attributes": "The parameter is listed under the first path but has the last name.",
}


WITH_TANH = ("GRU", "GRUCell", "LSTMCell", "RNN", "Mish")


def tuples(value):
    """JSON has no tuples, and MindSpore refuses lists in most places."""
    return tuple(tuples(v) for v in value) if isinstance(value, (list, tuple)) else value


def as_tuple(value):
    """Flatten a possibly nested result into a tuple of tensors."""
    if isinstance(value, (list, tuple)):
        return tuple(t for v in value for t in as_tuple(v))
    return (value,)


def tree(cell):
    return re.sub(r" at 0x[0-9a-f]+", "", repr(cell))


def tolerance(kind, entry):
    """MindSpore's CPU tanh is only good to 1e-4, and training compounds rounding."""
    uses_tanh = "tanh" in json.dumps(entry).lower() or entry.get("class") in WITH_TANH
    return 1e-3 if uses_tanh else 1e-4 if kind == "training" else 2e-5


def first_line(error):
    return f"{type(error).__name__}: {str(error).strip().splitlines()[0][:200]}"


def state(cell):
    return {name: p.asnumpy().copy() for name, p in cell.parameters_and_names()}


def under(prefix, values):
    """Name arrays 'prefix/key' (from a dict) or 'prefix/0', 'prefix/1', ... (from a sequence)."""
    items = values.items() if isinstance(values, dict) else enumerate(values)
    return {
        f"{prefix}/{k}": np.array(v.asnumpy() if isinstance(v, Tensor) else v) for k, v in items
    }


def draw(rng, spec):
    """Make one input. A bare shape gives float32 normal values; a dict picks another kind."""
    if not isinstance(spec, dict):
        spec = {"shape": spec}
    if "value" in spec:
        return np.array(spec["value"], spec.get("dtype", "float32"))
    shape = spec["shape"]
    if "below" in spec:
        return rng.integers(0, spec["below"], shape).astype(spec.get("dtype", "int32"))
    if "between" in spec:
        return rng.uniform(*spec["between"], shape).astype(np.float32)
    values = rng.standard_normal(shape) * spec.get("scale", 1.0) + spec.get("shift", 0.0)
    if spec.get("as") in ("probabilities", "log_probabilities"):
        values = values - np.log(np.exp(values).sum(1, keepdims=True))
        values = np.exp(values) if spec["as"] == "probabilities" else values
    return values.astype(np.float32)


def randomise(cell, rng):
    """Give every parameter a value that is not its default, so that ignoring one shows."""
    for name, p in cell.parameters_and_names():
        if name.endswith(("gamma", "moving_variance")):
            values = rng.uniform(0.5, 1.5, p.shape)
        elif p.ndim > 1:
            values = rng.standard_normal(p.shape) * (1.5 / np.prod(p.shape[1:])) ** 0.5
        else:
            values = rng.standard_normal(p.shape) * 0.2
        p.set_data(Tensor(values.astype(np.float32)))


def restore(cell, values):
    for name, p in cell.parameters_and_names():
        p.set_data(Tensor(values[name].copy()))


def trainable(cell):
    return {name: p for name, p in cell.parameters_and_names() if p.requires_grad}


class Recorder:
    """Runs cases and writes cases.json, cases/ and models/ into one folder."""

    def __init__(self, folder, seed):
        if not np.__version__.startswith("1."):
            raise SystemExit(
                'MindSpore 2.10 fails in some gradients under NumPy 2: pip install "numpy<2"'
            )
        self.folder, self.seed = Path(folder), seed
        self.cases, self.skipped = [], []
        for sub in ("cases", "models"):
            shutil.rmtree(self.folder / sub, ignore_errors=True)
            (self.folder / sub).mkdir(parents=True)

    def run(self, kind, case_id, *args, **kwargs):
        rng = np.random.default_rng([self.seed, zlib.crc32(case_id.encode())])
        try:
            entry, arrays = getattr(self, kind)(case_id, rng, *args, **kwargs)
        except Exception as error:  # MindSpore's CPU build lacks some kernels
            self.skipped.append({"id": case_id, "kind": kind, "reason": first_line(error)})
            return
        if case_id in QUIRKS:
            entry["quirk"] = QUIRKS[case_id]
        if arrays:
            entry["tol"] = tolerance(kind, entry)
            entry["file"] = f"cases/{case_id}.npz"
            np.savez_compressed(self.folder / entry["file"], **arrays)
        self.cases.append({"id": case_id, "kind": kind, **entry})

    def finish(self):
        for path in (self.folder / "models").iterdir():
            path.chmod(0o644)
        lines = ",\n".join("  " + json.dumps(case) for case in self.cases)
        (self.folder / "cases.json").write_text(
            f'{{"mindspore": "{ms.__version__}", "device": "CPU", "seed": {self.seed},\n'
            f' "skipped": {json.dumps(self.skipped)},\n "cases": [\n{lines}\n]}}\n'
        )
        print(f"{len(self.cases)} cases written")
        for entry in self.skipped:
            print("skipped", entry["id"], "-", entry["reason"])

    def layer(self, case_id, rng, name, args, *specs, call=None):
        """`call` lays the inputs out as the call's arguments: [0, [1, 2]] is cell(x0, (x1, x2))."""
        cell = getattr(nn, name)(**{k: tuples(v) for k, v in args.items()})
        printed = tree(cell)
        randomise(cell, rng)
        before, weights = state(cell), trainable(cell)
        inputs = [draw(rng, spec) for spec in specs]
        floats = [i for i, x in enumerate(inputs) if x.dtype.kind == "f"]
        call = call or list(range(len(inputs)))

        def forward(*xs):
            def place(slot):
                if isinstance(slot, list):
                    return tuple(place(s) for s in slot)
                return None if slot is None else xs[slot]

            return as_tuple(cell(*place(call)))

        def fresh():
            return [Tensor(x.copy()) for x in inputs]

        arrays = {**under("in", inputs), **under("param", before)}
        cell.set_train(False)
        outputs = forward(*fresh())
        arrays.update(under("eval", outputs))
        upstream = [draw(rng, y.shape) for y in outputs]
        arrays.update(under("dy", upstream))

        cell.set_train(True)
        arrays.update(under("train", forward(*fresh())))
        arrays.update(under("after", {k: v for k, v in state(cell).items() if "moving_" in k}))
        restore(cell, before)

        def weighted_sum(*xs):
            return sum(
                (y * Tensor(dy)).sum() for y, dy in zip(forward(*xs), upstream, strict=False)
            )

        if floats:
            grads = as_tuple(ms.grad(weighted_sum, tuple(floats))(*fresh()))
            arrays.update(under("grad_in", dict(zip(floats, grads, strict=False))))
            restore(cell, before)
        if weights:
            grads = as_tuple(ms.grad(weighted_sum, None, list(weights.values()))(*fresh()))
            arrays.update(under("grad_param", dict(zip(weights, grads, strict=False))))
        entry = {"class": name, "args": args, "call": call, "printed": printed}
        return {**entry, "params": list(before), "trainable": list(weights)}, arrays

    def loss(self, case_id, rng, name, args, prediction, target):
        tensors = {k: Tensor(np.float32(v)) for k, v in args.items() if k.endswith("weight")}
        cell = getattr(nn, name)(**{**args, **tensors})
        x, y = draw(rng, prediction), draw(rng, target)
        value = cell(Tensor(x), Tensor(y))
        dy = rng.uniform(0.5, 1.5, value.shape).astype(np.float32)
        grad = ms.grad(lambda a: (cell(a, Tensor(y)) * Tensor(dy)).sum())(Tensor(x))
        arrays = {**under("in", [x, y]), **under("out", [value]), **under("dy", [dy])}
        return {"class": name, "args": args}, {**arrays, **under("grad_in", [grad])}

    def optimizer(self, case_id, rng, name, args):
        shapes = {"fc.weight": (3, 4), "fc.bias": (3,), "bn.gamma": (3,), "bn.beta": (3,)}
        start = {k: draw(rng, shape) for k, shape in shapes.items()}
        params = [Parameter(Tensor(v.copy()), name=k) for k, v in start.items()]
        step = getattr(nn, name)(params, **args)
        arrays = under("param", start)
        for i in range(5):
            grads = {k: draw(rng, shape) for k, shape in shapes.items()}
            grads["fc.weight"] *= np.float32([1, 1e-3, 1e-5, 1e-7])  # tiny ones show where eps sits
            step(tuple(Tensor(g.copy()) for g in grads.values()))
            arrays.update(under(f"grad/{i}", grads))
            arrays.update(under(f"after/{i}", {p.name: p for p in params}))
        return {"class": name, "args": args, "steps": 5, "params": list(shapes)}, arrays

    def training(self, case_id, rng, classes, shape, n_classes, name, args):
        """20 steps over four stored batches. The last of `classes` is the network."""
        net = classes[-1]()
        randomise(net, rng)
        labels = rng.integers(0, n_classes, (4, shape[0])).astype(np.int32)
        patterns = draw(rng, (n_classes, *shape[1:]))
        batches = patterns[labels] * np.float32(0.7) + draw(
            rng, {"shape": (4, *shape), "scale": 0.7}
        )
        weights = trainable(net)
        step = getattr(nn, name)(list(weights.values()), **args)
        criterion = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
        both = ms.value_and_grad(lambda x, y: criterion(net(x), y), None, step.parameters)
        arrays = {"x": batches, "labels": labels, **under("param", state(net))}
        losses = []
        net.set_train(True)
        for i in range(20):
            value, grads = both(Tensor(batches[i % 4]), Tensor(labels[i % 4]))
            if i == 0:
                arrays.update(under("grad_param", dict(zip(weights, grads, strict=False))))
            losses.append(float(value))
            step(grads)
        net.set_train(False)
        arrays.update(under("after", state(net)), losses=np.float32(losses))
        arrays.update(under("eval", [net(Tensor(batches[0]))]))
        return {
            "source": "\n\n".join(map(inspect.getsource, classes)),
            "loss": {
                "class": "SoftmaxCrossEntropyWithLogits",
                "args": {"sparse": True, "reduction": "mean"},
            },
            "optimizer": {"class": name, "args": args},
            "steps": 20,
            "params": list(state(net)),
        }, arrays

    def model(self, case_id, rng, classes, shapes, formats):
        net = classes[-1]()
        randomise(net, rng)
        net.set_train(False)
        inputs = [draw(rng, shape) for shape in shapes]
        xs = [Tensor(x) for x in inputs]
        outputs = as_tuple(net(*xs))
        files = []
        for fmt in formats:
            variant, _, suffix = fmt.rpartition(".")
            path = self.folder / "models" / f"{case_id}{'_' if variant else ''}{variant}.{suffix}"
            entry = {"file": f"models/{path.name}"}
            options = {}
            if variant in ("gcm", "cbc"):
                options = {"enc_key": DEMO_KEY, "enc_mode": f"AES-{variant.upper()}"}
                entry.update(key=DEMO_KEY.decode(), mode=options["enc_mode"])
            elif variant == "extras":
                entry["extras"] = {"epoch_num": 3, "lr": 0.25, "note": "hello"}
                options = {"append_dict": entry["extras"], "crc_check": True}
            try:
                if suffix == "mindir":
                    ms.export(net, *xs, file_name=str(path), file_format="MINDIR", **options)
                    graph = ms.load(
                        str(path), **{k.replace("enc", "dec"): v for k, v in options.items()}
                    )
                    for got, want in zip(as_tuple(nn.GraphCell(graph)(*xs)), outputs, strict=False):
                        np.testing.assert_allclose(
                            got.asnumpy(), want.asnumpy(), atol=1e-5, rtol=1e-4
                        )
                elif suffix == "onnx":
                    ms.onnx.export(net, *xs, file_name=str(path))
                else:
                    ms.save_checkpoint(net, str(path), format=suffix, **options)
                files.append(entry)
            except Exception as error:
                path.unlink(missing_ok=True)
                self.skipped.append({"id": path.name, "kind": "model", "reason": first_line(error)})
        entry = {"source": "\n\n".join(map(inspect.getsource, classes)), "files": files}
        arrays = {**under("in", inputs), **under("eval", outputs), **under("param", state(net))}
        return {**entry, "params": list(state(net))}, arrays

    def container(self, case_id, rng, code):
        scope = {
            "nn": nn,
            "OrderedDict": OrderedDict,
            "net": nn.Cell(),
            "D": lambda n: nn.Dense(n, n),
        }
        try:
            exec(code, scope)
        except Exception as error:
            return {"code": code, "error": first_line(error)}, None
        net = scope["net"]
        return {
            "code": code,
            "params": [
                {"path": k, "name": p.name, "shape": p.shape} for k, p in net.parameters_and_names()
            ],
            "cells": [k for k, _ in net.cells_and_names() if k],
            "printed": tree(net),
        }, None

    def dtype(self, case_id, rng, op):
        kinds = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]
        rows = []
        for left in kinds:
            for right in [*kinds, "Parameter:float32", True, 2, 2.5]:
                other = right
                if isinstance(right, str):
                    other = Tensor(np.array([2, 2, 2], right.split(":")[-1]))
                    other = Parameter(other, name="w") if ":" in right else other
                try:
                    result = getattr(ops, op)()(Tensor(np.array([1, 2, 3], left)), other).asnumpy()
                    rows.append([left, right, result.dtype.name, result.tolist()])
                except Exception as error:
                    rows.append([left, right, "error", type(error).__name__])
        return {"op": op, "rows": rows}, None


class LeNet5(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 6, 5, pad_mode="valid")
        self.conv2 = nn.Conv2d(6, 16, 5, pad_mode="valid")
        self.fc1 = nn.Dense(400, 120)
        self.fc2 = nn.Dense(120, 84)
        self.fc3 = nn.Dense(84, 10)
        self.relu = nn.ReLU()
        self.pool = nn.MaxPool2d(kernel_size=2, stride=2)
        self.flatten = nn.Flatten()

    def construct(self, x):
        x = self.pool(self.relu(self.conv1(x)))
        x = self.pool(self.relu(self.conv2(x)))
        x = self.relu(self.fc1(self.flatten(x)))
        return self.fc3(self.relu(self.fc2(x)))


class Residual(nn.Cell):
    def __init__(self, c_in, c_out, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(c_in, c_out, 3, stride=stride)
        self.bn1 = nn.BatchNorm2d(c_out)
        self.conv2 = nn.Conv2d(c_out, c_out, 3)
        self.bn2 = nn.BatchNorm2d(c_out)
        self.relu = nn.ReLU()
        self.down = None
        if stride != 1 or c_in != c_out:
            self.down = nn.SequentialCell(
                [nn.Conv2d(c_in, c_out, 1, stride=stride), nn.BatchNorm2d(c_out)]
            )

    def construct(self, x):
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        if self.down is not None:
            x = self.down(x)
        return self.relu(x + y)


class TinyResNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.SequentialCell([nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()])
        self.blocks = nn.CellList([Residual(8, 8, 1), Residual(8, 16, 2)])
        self.mean = ops.ReduceMean(keep_dims=False)
        self.head = nn.Dense(16, 4)

    def construct(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = block(x)
        return self.head(self.mean(x, (2, 3)))


class TwoInTwoOut(nn.Cell):
    def __init__(self):
        super().__init__()
        self.left = nn.Dense(5, 4, activation="tanh")
        self.right = nn.Dense(3, 4, activation="sigmoid")
        self.head = nn.Dense(8, 3)
        self.concat = ops.Concat(axis=1)
        self.softmax = nn.Softmax()

    def construct(self, a, b):
        a, b = self.left(a), self.right(b)
        return self.softmax(self.head(self.concat((a, b)))), a * b


class ManyOperators(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(
            [
                nn.Pad(((0, 0), (0, 0), (1, 0), (0, 1))),
                nn.Conv2d(2, 4, 3, group=2, pad_mode="pad", padding=1, has_bias=True),
                nn.ReLU6(),
                nn.AvgPool2d(3, 2, "same"),
                nn.Conv2dTranspose(4, 2, 2, stride=2),
                nn.LeakyReLU(),
                nn.HSwish(),
                nn.Dropout(p=0.5),
            ]
        )
        self.embedding = nn.Embedding(5, 6)
        self.norm = nn.LayerNorm((6,))
        self.head = nn.SequentialCell(
            [nn.Dense(6, 3), nn.GELU(), nn.SiLU(), nn.ELU(), nn.LogSoftmax()]
        )

    def construct(self, image, ids):
        x = self.features(image).transpose(0, 2, 1, 3).reshape(2, 12, 6)
        return self.head(self.norm(x * 0.5 - self.embedding(ids)))


class MulAdd(nn.Cell):
    def __init__(self):
        super().__init__()
        self.mul = ops.Mul()
        self.add = ops.Add()
        self.weight = Parameter(Tensor(np.float32([2, 2, 2])))

    def construct(self, x):
        return self.add(self.mul(x, x), self.weight)


class ConvBNReLU(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 64, 3)
        self.bn = nn.BatchNorm2d(64)
        self.relu = nn.ReLU()


class MyNet(nn.Cell):
    def __init__(self, block):
        super().__init__()
        self.build_block = block


def write_trees(folder):
    def cells():
        return [ConvBNReLU(), nn.Conv2d(64, 4, 4), nn.BatchNorm2d(4), nn.ReLU()]

    first, conv, norm, relu = cells()
    listed = MyNet(nn.CellList([first]))
    listed.build_block.append(conv)
    listed.build_block.append(relu)
    listed.build_block.insert(-1, norm)
    named = OrderedDict(zip(["ConvBNReLU", "conv", "norm", "relu"], cells(), strict=False))
    nets = {
        "celllist": listed,
        "sequential_list": MyNet(nn.SequentialCell(cells())),
        "sequential_dict": MyNet(nn.SequentialCell(named)),
    }
    folder.mkdir(exist_ok=True)
    for name, net in nets.items():
        (folder / f"{name}.v2.txt").write_text(tree(net) + "\n")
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
    (folder / "layers.v2.txt").write_text("".join(tree(cell) + "\n" for cell in layers))


def conv(c_in, c_out, kernel, **more):
    return {"in_channels": c_in, "out_channels": c_out, "kernel_size": kernel, **more}


def record_layers(r):
    def layer(*args, **kwargs):
        r.run("layer", *args, **kwargs)

    image = (2, 4, 7, 8)
    for suffix, args in {
        "default": conv(4, 5, 3),
        "same_even_kernel": conv(4, 3, 4),
        "same_kernel2_bias": conv(4, 3, 2, has_bias=True),
        "same_stride2": conv(4, 3, 3, stride=2),
        "same_rect": conv(4, 3, (2, 5), stride=(2, 3)),
        "same_dilation2": conv(4, 3, 3, dilation=2),
        "same_even_dilation3": conv(4, 3, 2, dilation=3),
        "same_stride2_dilation2": conv(4, 3, 3, stride=2, dilation=2),
        "pointwise_stride2": conv(4, 6, 1, stride=2),
        "valid": conv(4, 3, 3, pad_mode="valid", has_bias=True),
        "valid_stride2": conv(4, 3, 3, stride=2, pad_mode="valid"),
        "pad": conv(4, 3, 3, pad_mode="pad", padding=2),
        "pad_uneven": conv(4, 3, 3, stride=2, pad_mode="pad", padding=(0, 1, 2, 3)),
        "groups": conv(4, 6, 3, group=2, has_bias=True),
        "depthwise": conv(4, 4, 3, group=4),
        "depthwise_x2_stride2": conv(4, 8, 3, stride=2, group=4),
    }.items():
        layer(f"conv2d_{suffix}", "Conv2d", args, image)
    layer("conv1d_same", "Conv1d", conv(3, 4, 4), (2, 3, 9))
    layer(
        "conv1d_valid",
        "Conv1d",
        conv(3, 4, 3, stride=2, pad_mode="valid", has_bias=True),
        (2, 3, 9),
    )
    layer("conv1d_pad", "Conv1d", conv(3, 4, 3, pad_mode="pad", padding=2, dilation=2), (2, 3, 9))
    for suffix, args in {
        "default": conv(3, 2, 3),
        "same_stride2": conv(3, 2, 3, stride=2),
        "same_even_kernel": conv(3, 2, 4, stride=2, has_bias=True),
        "valid": conv(3, 2, 3, stride=2, pad_mode="valid"),
        "pad": conv(3, 2, 4, stride=2, pad_mode="pad", padding=1),
        "output_padding": conv(3, 2, 3, stride=2, pad_mode="pad", padding=1, output_padding=1),
    }.items():
        layer(f"conv2dtranspose_{suffix}", "Conv2dTranspose", args, (2, 3, 4, 5))

    dense = {"in_channels": 6, "out_channels": 4}
    layer("dense_default", "Dense", dense, (3, 6))
    layer("dense_no_bias", "Dense", {**dense, "has_bias": False}, (3, 6))
    layer("dense_3d", "Dense", dense, (2, 3, 6))
    for name in ("relu", "tanh", "gelu", "leakyrelu", "softmax"):
        layer(f"dense_{name}", "Dense", {**dense, "activation": name}, (3, 6))

    skewed = {"shape": (3, 4, 3, 2), "scale": 2, "shift": 1}
    layer("batchnorm1d", "BatchNorm1d", {"num_features": 4}, {**skewed, "shape": (5, 4)})
    layer("batchnorm1d_3d", "BatchNorm1d", {"num_features": 4}, {**skewed, "shape": (3, 4, 5)})
    for suffix, args in {
        "default": {},
        "momentum_eps": {"momentum": 0.6, "eps": 0.01},
        "no_affine": {"affine": False},
        "frozen_statistics": {"use_batch_statistics": False},
    }.items():
        layer(f"batchnorm2d_{suffix}", "BatchNorm2d", {"num_features": 4, **args}, skewed)
    layer("layernorm_default", "LayerNorm", {"normalized_shape": (6,)}, (2, 3, 6))
    layer(
        "layernorm_tiny_input",
        "LayerNorm",
        {"normalized_shape": (6,)},
        {"shape": (3, 6), "scale": 1e-3},
    )
    two_axes = {
        "normalized_shape": (3, 6),
        "begin_norm_axis": 1,
        "begin_params_axis": 1,
        "epsilon": 1e-5,
    }
    layer("layernorm_two_axes", "LayerNorm", two_axes, (2, 3, 6))
    layer(
        "layernorm_shape_only",
        "LayerNorm",
        {"normalized_shape": (3, 6), "begin_params_axis": 1},
        (2, 3, 6),
    )
    layer("groupnorm", "GroupNorm", {"num_groups": 2, "num_channels": 4}, skewed)

    for name in ("MaxPool2d", "AvgPool2d"):
        for suffix, args in {
            "default_stride": {"kernel_size": 2},
            "valid": {"kernel_size": 2, "stride": 2},
            "valid_rect": {"kernel_size": (3, 2), "stride": (2, 1)},
            "same": {"kernel_size": 3, "stride": 2, "pad_mode": "same"},
            "same_even_kernel": {"kernel_size": 2, "stride": 1, "pad_mode": "same"},
            "pad": {"kernel_size": 3, "stride": 2, "pad_mode": "pad", "padding": 1},
        }.items():
            layer(f"{name.lower()}_{suffix}", name, args, (2, 3, 7, 8))
    ties = {"value": np.ones((1, 1, 4, 4))}
    layer("maxpool2d_ties", "MaxPool2d", {"kernel_size": 2, "stride": 2}, ties)
    layer("adaptiveavgpool2d_global", "AdaptiveAvgPool2d", {"output_size": 1}, image)
    layer("adaptiveavgpool2d_uneven", "AdaptiveAvgPool2d", {"output_size": (3, 5)}, image)

    table, ids = (
        {"vocab_size": 7, "embedding_size": 4},
        {"value": [[0, 3, 3, 6], [2, 0, 5, 3]], "dtype": "int32"},
    )
    layer("embedding", "Embedding", table, ids)
    layer("embedding_padding_idx", "Embedding", {**table, "padding_idx": 0}, ids)
    sizes = {"input_size": 3, "hidden_size": 4}
    deep = {**sizes, "num_layers": 2, "bidirectional": True, "batch_first": True}
    for name in ("LSTM", "GRU"):
        layer(f"{name.lower()}_default", name, sizes, (5, 2, 3))
        layer(f"{name.lower()}_no_bias", name, {**sizes, "has_bias": False}, (5, 2, 3))
        layer(f"{name.lower()}_deep_bidirectional", name, deep, (2, 5, 3))
    layer("lstm_initial_state", "LSTM", sizes, (5, 2, 3), (1, 2, 4), (1, 2, 4), call=[0, [1, 2]])
    layer("gru_initial_state", "GRU", sizes, (5, 2, 3), (1, 2, 4))

    heads = {"embed_dim": 8, "num_heads": 2}
    causal = {"value": np.triu(np.ones((5, 5)), 1), "dtype": "bool"}
    layer("attention_self", "MultiheadAttention", heads, (5, 2, 8), call=[0, 0, 0])
    layer(
        "attention_cross",
        "MultiheadAttention",
        {**heads, "batch_first": True},
        (2, 3, 8),
        (2, 5, 8),
        (2, 5, 8),
    )
    padding = {"value": [[0, 0, 0, 1, 1], [0, 0, 0, 0, 0]], "dtype": "bool"}
    layer(
        "attention_key_padding", "MultiheadAttention", heads, (5, 2, 8), padding, call=[0, 0, 0, 1]
    )
    encoder = {"d_model": 8, "nhead": 2, "dim_feedforward": 16, "dropout": 0.0}
    pre_norm = {**encoder, "activation": "gelu", "norm_first": True, "batch_first": True}
    layer("encoder_default", "TransformerEncoderLayer", encoder, (5, 2, 8))
    layer("encoder_pre_norm_gelu", "TransformerEncoderLayer", pre_norm, (2, 5, 8))
    layer("encoder_causal", "TransformerEncoderLayer", encoder, (5, 2, 8), causal)

    small = (2, 2, 3, 4)
    layer("flatten", "Flatten", {}, small)
    layer("flatten_range", "Flatten", {"start_dim": 1, "end_dim": 2}, small)
    for mode in ("CONSTANT", "REFLECT", "SYMMETRIC"):
        layer(
            f"pad_{mode.lower()}",
            "Pad",
            {"paddings": ((0, 0), (0, 0), (1, 2), (2, 0)), "mode": mode},
            small,
        )
    layer("upsample_nearest_size", "Upsample", {"size": (5, 9)}, small)
    layer(
        "upsample_nearest_scale", "Upsample", {"scale_factor": 2.0}, small
    )  # refused; see "skipped"
    layer(
        "upsample_nearest_recompute",
        "Upsample",
        {"scale_factor": 2.0, "recompute_scale_factor": True},
        small,
    )
    layer("upsample_bilinear", "Upsample", {"size": (6, 7), "mode": "bilinear"}, small)
    layer(
        "upsample_bilinear_corners",
        "Upsample",
        {"size": (6, 7), "mode": "bilinear", "align_corners": True},
        small,
    )

    wide = {"shape": (2, 3, 4, 5), "scale": 4}
    kinks = {"value": [[-30, -6, -3, -1, 0, 1, 3, 6, 30]]}
    for name in [
        "ReLU",
        "ReLU6",
        "LeakyReLU",
        "PReLU",
        "ELU",
        "GELU",
        "SiLU",
        "Sigmoid",
        "Tanh",
        "HSwish",
        "HSigmoid",
        "Softmax",
        "LogSoftmax",
    ]:
        layer(name.lower(), name, {}, wide)
        layer(f"{name.lower()}_kinks", name, {}, kinks)
    layer("leakyrelu_alpha", "LeakyReLU", {"alpha": 0.01}, wide)
    layer("prelu_channels", "PReLU", {"channel": 3}, wide)
    layer("gelu_exact", "GELU", {"approximate": False}, wide)
    layer("softmax_axis1", "Softmax", {"axis": 1}, wide)
    layer("logsoftmax_axis1", "LogSoftmax", {"axis": 1}, wide)


def record_further_layers(r):
    signals, images, volumes = (2, 4, 7), (2, 4, 5, 6), (2, 3, 4, 5, 6)
    sizes, biased = {"input_size": 7, "hidden_size": 3}, {"has_bias": True}
    window = {"kernel_size": 3, "stride": 2}
    for case in [
        ("conv1dtranspose_same", "Conv1dTranspose", conv(4, 2, 3, stride=2, **biased), signals),
        (
            "conv1dtranspose_pad",
            "Conv1dTranspose",
            conv(4, 2, 4, stride=2, pad_mode="pad", padding=1),
            signals,
        ),
        ("conv3d_same", "Conv3d", conv(3, 2, 3, stride=2, **biased), volumes),
        (
            "conv3d_uneven",
            "Conv3d",
            conv(3, 2, 3, pad_mode="pad", padding=(0, 1, 1, 1, 2, 0)),
            volumes,
        ),
        ("conv3dtranspose_same", "Conv3dTranspose", conv(3, 2, 3, stride=2, **biased), volumes),
        (
            "conv3dtranspose_pad",
            "Conv3dTranspose",
            conv(3, 2, 3, stride=2, pad_mode="pad", padding=1),
            volumes,
        ),
        ("maxpool3d_same", "MaxPool3d", {**window, "pad_mode": "same"}, volumes),
        ("avgpool3d_pad", "AvgPool3d", {**window, "pad_mode": "pad", "padding": 1}, volumes),
        ("avgpool3d_same", "AvgPool3d", {**window, "pad_mode": "same"}, volumes),
        ("adaptiveavgpool1d", "AdaptiveAvgPool1d", {"output_size": 3}, signals),
        ("adaptiveavgpool3d", "AdaptiveAvgPool3d", {"output_size": (1, 2, 3)}, volumes),
        ("adaptivemaxpool1d", "AdaptiveMaxPool1d", {"output_size": 3}, signals),
        ("adaptivemaxpool2d", "AdaptiveMaxPool2d", {"output_size": (2, 3)}, images),
        ("batchnorm3d", "BatchNorm3d", {"num_features": 3}, volumes),
        ("instancenorm2d", "InstanceNorm2d", {"num_features": 4}, images),
        (
            "rnn_tanh",
            "RNN",
            {**sizes, "num_layers": 2, "batch_first": True, "bidirectional": True},
            signals,
        ),
        ("rnn_relu", "RNN", {**sizes, "batch_first": True, "nonlinearity": "relu"}, signals),
        ("step_rnn", "RNNCell", {**sizes, "nonlinearity": "tanh"}, (2, 7), (2, 3)),
        ("step_gru", "GRUCell", sizes, (2, 7), (2, 3)),
        (
            "decoder_layer",
            "TransformerDecoderLayer",
            {"d_model": 6, "nhead": 2, "dim_feedforward": 8, "dropout": 0.0, "batch_first": True},
            (2, 4, 6),
            (2, 3, 6),
        ),
        ("constantpad1d", "ConstantPad1d", {"padding": (1, 2), "value": 0.5}, signals),
        ("constantpad2d", "ConstantPad2d", {"padding": (1, -1, 0, 2), "value": 0.5}, images),
        ("reflectionpad2d", "ReflectionPad2d", {"padding": (1, 2, 0, 1)}, images),
        ("replicationpad2d", "ReplicationPad2d", {"padding": (1, 2, 0, 1)}, images),
        ("pixelunshuffle", "PixelUnshuffle", {"downscale_factor": 2}, (2, 3, 4, 6)),
        ("channelshuffle", "ChannelShuffle", {"groups": 2}, images),
        ("mish", "Mish", {}, images),
        ("selu", "SeLU", {}, images),
        ("celu", "CELU", {"alpha": 0.5}, images),
        ("glu", "GLU", {}, images),
    ]:
        r.run("layer", *case)
    r.run("layer", "step_lstm", "LSTMCell", sizes, (2, 7), (2, 3), (2, 3), call=[0, [1, 2]])


def record_further_losses(r):
    x, masks = (
        {"shape": (5, 4, 3), "scale": 2},
        {"shape": (5, 4, 3), "below": 2, "dtype": "float32"},
    )
    classes = {"shape": (5, 1, 3), "below": 4}
    for case in [
        ("dice", "DiceLoss", {}, {"shape": (5, 4, 3), "between": (0, 1)}, masks),
        ("focal_classes", "FocalLoss", {"weight": [0.5, 1.0, 2.0, 1.5]}, x, classes),
        ("focal_masks", "FocalLoss", {"gamma": 1.5, "reduction": "none"}, x, masks),
        ("softmargin", "SoftMarginLoss", {}, x, x),
    ]:
        r.run("loss", *case)


def record_losses(r):
    x = {"shape": (5, 4), "scale": 2}
    labels = {"value": [2, 0, 3, 1, 2], "dtype": "int32"}
    soft = {"shape": (5, 4), "as": "probabilities"}
    logs = {"shape": (5, 4), "as": "log_probabilities"}
    bits = {"shape": (5, 4), "below": 2, "dtype": "float32"}
    weight = [0.5, 1.0, 2.0, 1.5]
    for case in [
        ("mse_default", "MSELoss", {}, x, x),
        ("mse_sum", "MSELoss", {"reduction": "sum"}, x, x),
        ("mse_none", "MSELoss", {"reduction": "none"}, x, x),
        ("l1_default", "L1Loss", {}, x, x),
        ("smoothl1_default", "SmoothL1Loss", {}, x, x),
        ("smoothl1_mean", "SmoothL1Loss", {"beta": 2.0, "reduction": "mean"}, x, x),
        ("huber", "HuberLoss", {"delta": 2.0}, x, x),
        ("softmaxce_default", "SoftmaxCrossEntropyWithLogits", {}, x, soft),
        ("softmaxce_sparse", "SoftmaxCrossEntropyWithLogits", {"sparse": True}, x, labels),
        (
            "softmaxce_sparse_mean",
            "SoftmaxCrossEntropyWithLogits",
            {"sparse": True, "reduction": "mean"},
            x,
            labels,
        ),
        ("crossentropy_default", "CrossEntropyLoss", {}, x, labels),
        ("crossentropy_weight", "CrossEntropyLoss", {"weight": weight}, x, labels),
        ("crossentropy_ignore", "CrossEntropyLoss", {"ignore_index": 2}, x, labels),
        ("crossentropy_smoothing", "CrossEntropyLoss", {"label_smoothing": 0.1}, x, labels),
        ("crossentropy_soft", "CrossEntropyLoss", {}, x, soft),
        (
            "crossentropy_pixels",
            "CrossEntropyLoss",
            {},
            (2, 4, 3, 3),
            {"shape": (2, 3, 3), "below": 4},
        ),
        ("nll_default", "NLLLoss", {}, logs, labels),
        ("bce_default", "BCELoss", {}, {"shape": (5, 4), "between": (0.02, 0.98)}, bits),
        ("bcelogits_default", "BCEWithLogitsLoss", {}, x, bits),
        ("bcelogits_pos_weight", "BCEWithLogitsLoss", {"pos_weight": weight}, x, bits),
        ("kldiv_default", "KLDivLoss", {}, logs, soft),
    ]:
        r.run("loss", f"loss_{case[0]}", *case[1:])


def record_optimizers(r):
    fast = {"learning_rate": 0.1}
    for case in [
        ("sgd_default", "SGD", {}),
        ("sgd_decay", "SGD", {**fast, "momentum": 0.9, "weight_decay": 0.1}),
        ("sgd_dampening", "SGD", {**fast, "momentum": 0.9, "dampening": 0.3}),
        ("sgd_nesterov", "SGD", {**fast, "momentum": 0.9, "nesterov": True}),
        ("momentum", "Momentum", {**fast, "momentum": 0.9}),
        ("momentum_nesterov", "Momentum", {**fast, "momentum": 0.9, "use_nesterov": True}),
        ("momentum_decay", "Momentum", {**fast, "momentum": 0.9, "weight_decay": 0.1}),
        (
            "momentum_schedule",
            "Momentum",
            {"learning_rate": [0.1, 0.1, 0.05, 0.02, 0.01], "momentum": 0.9},
        ),
        ("adam_default", "Adam", {}),
        ("adam_large_eps", "Adam", {**fast, "beta1": 0.8, "beta2": 0.99, "eps": 1e-3}),
        ("adam_decay", "Adam", {**fast, "weight_decay": 0.1}),
        ("adamweightdecay_default", "AdamWeightDecay", {}),
        ("adamweightdecay_decay", "AdamWeightDecay", {**fast, "weight_decay": 0.1}),
        ("rmsprop_default", "RMSProp", {}),
        ("rmsprop_momentum", "RMSProp", {**fast, "decay": 0.8, "momentum": 0.5, "epsilon": 0.1}),
        ("rmsprop_momentum_default_eps", "RMSProp", {**fast, "decay": 0.8, "momentum": 0.5}),
        ("rmsprop_centered", "RMSProp", {**fast, "centered": True, "epsilon": 0.1}),
        ("adagrad_default", "Adagrad", {}),
        ("adagrad_accum", "Adagrad", {**fast, "accum": 0.5}),
    ]:
        r.run("optimizer", f"opt_{case[0]}", *case[1:])


def record_containers(r):
    for kind in ("CellList", "SequentialCell"):
        start = f"net.c = nn.{kind}([D(1), D(2), D(3)])\n"
        for suffix, code in {
            "plain": "",
            "append": "net.c.append(D(4))",
            "extend": "net.c.extend([D(4), D(5)])",
            "insert_front": "net.c.insert(0, D(4))",
            "insert_negative": "net.c.insert(-1, D(4))",
            "insert_out_of_range": "net.c.insert(9, D(4))",
            "del": "del net.c[1]",
            "del_slice": "del net.c[0:2]",
            "del_then_append": "del net.c[0]\nnet.c.append(D(4))",
            "setitem": "net.c[1] = D(4)",
            "setitem_negative": "net.c[-1] = D(4)",
            "slice_read": "part = net.c[1:]",
            "slice_kept": "net.c = net.c[1:]",
            "index_out_of_range": "net.c[3]",
            "append_not_a_cell": "net.c.append(3)",
        }.items():
            r.run("container", f"{kind.lower()}_{suffix}", (start + code).strip())
    named = "net.c = nn.SequentialCell(OrderedDict(a=D(1), b=D(2), z=D(3)))"
    for case_id, code in {
        "ordereddict": named,
        "ordereddict_append": named + "\nnet.c.append(D(4))",
        "ordereddict_del": named + "\ndel net.c[0]",
        "ordereddict_setitem": named + "\nnet.c[1] = D(4)",
        "sequential_varargs": "net.c = nn.SequentialCell(D(1), nn.ReLU(), D(2))",
        "sequential_as_root": "net = nn.SequentialCell([D(1), nn.ReLU(), D(2)])",
        "nested": "net.c = nn.CellList([nn.SequentialCell([D(1), D(2)]), nn.CellList([D(3)])])",
        "nested_late_append": (
            "net.c = nn.CellList([nn.SequentialCell([D(1)])])\nnet.c[0].append(D(2))"
        ),
        "nested_late_insert": (
            "net.c = nn.CellList([nn.CellList([D(1)])])\nnet.c.insert(0, "
            "D(2))\nnet.c[1].append(D(3))"
        ),
        "shared_attributes": "d = D(1)\nnet.a = d\nnet.b = d",
        "shared_in_sequential": "d = D(1)\nnet.c = nn.SequentialCell([d, nn.ReLU(), d])",
        "shared_weight": "net.a = D(1)\nnet.b = D(1)\nnet.b.weight = net.a.weight",
        "plain_python_list": "net.c = [D(1), D(2)]",
    }.items():
        r.run("container", case_id, code)


def main():
    here = Path(__file__).resolve().parent
    r = Recorder(here, seed=1)
    record_layers(r)
    record_losses(r)
    record_optimizers(r)
    record_containers(r)
    for op in ("Add", "Mul", "Div"):
        r.run("dtype", f"dtype_{op.lower()}", op)
    resnet = [Residual, TinyResNet]
    momentum = {"learning_rate": 0.01, "momentum": 0.9}
    r.run("training", "train_lenet5", [LeNet5], (8, 1, 32, 32), 10, "Momentum", momentum)
    r.run("training", "train_resnet", resnet, (8, 3, 12, 12), 4, "Adam", {"learning_rate": 0.003})
    usual = ["mindir", "ckpt", "safetensors", "onnx"]
    special = ["extras.ckpt", "gcm.mindir", "cbc.mindir", "gcm.ckpt", "cbc.ckpt"]
    r.run("model", "muladd", [MulAdd], [(3,)], usual)
    r.run("model", "lenet5", [LeNet5], [(2, 1, 32, 32)], usual)
    r.run("model", "resnet", resnet, [(2, 3, 12, 12)], usual)
    r.run("model", "two_in_two_out", [TwoInTwoOut], [(2, 5), (2, 3)], usual + special)
    r.run(
        "model",
        "many_operators",
        [ManyOperators],
        [(2, 2, 5, 5), {"shape": (2, 12), "below": 5}],
        ["mindir"],
    )
    record_further_layers(r)
    record_further_losses(r)
    write_trees(here / "trees")
    r.finish()


if __name__ == "__main__":
    main()
