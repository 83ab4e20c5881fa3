"""Write a file of each kind that users keep: `python -m scripts.store_files tests/stored/NAME`.

Run it when a format's version rises, and commit the new folder. `tests/test_stored_files.py` opens
every folder with every later release, so a folder is never written again.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

import cellcraft as cc
from cellcraft import nn


def layers() -> cc.Design:
    """Layers in a container and in a repeated block, with an argument, a tie and a second call."""
    design = cc.Design("Stored")
    design.set("x", shape=("N", 1, 6, 6))
    stem = [design.add("Conv2d", out_channels=2, kernel_size=3), design.add("BatchNorm2d")]
    design.freeze(design.group(stem, "stem", kind="SequentialCell"))
    design.add("Flatten")
    design.add("Dense", "narrow", out_channels=4)
    inner = [design.add("Dense", "fc", out_channels=4), design.add("LeakyReLU", "bend")]
    block = design.group(inner, "Step")
    design.expose(f"{design.node(block).address}.bend", "alpha")
    steps = design.node(design.repeat(block, 3))
    design.set(steps.children[1].id, alpha=0.5)
    design.add("Dense", "first", out_channels=4)
    design.add("Dense", "second", out_channels=4)
    design.share("second", "first")
    design.call_again("first")
    design.add_note("层 <b>a note</b>", (3, 4))
    design.place({"narrow": (10, 20)})
    design.configure(epochs=2)
    return design


def facts(design: cc.Design) -> dict[str, Any]:
    """What a user would miss if it were lost."""
    return {
        "nodes": {
            node.address: [node.type, node.frozen, node.shares and node.shares.address]
            for node in design.nodes
        },
        "weights": {
            name: [list(weight.shape), weight.requires_grad]
            for name, weight in design.parameters.items()
        },
        "notes": [note.text for note in design.notes.values()],
        "positions": [list(position) for position in design.positions.values()],
        "settings": dict(design.settings),
        "steps": [type(step).__name__ for step in design.encoding.steps],
        "classes": list(design.encoding.classes),
        "loss": design.loss and [design.loss.name, design.loss.arguments],
    }


def store_prices(folder: Path) -> dict[str, Any]:
    """A network with scaled inputs and labels, in every kind of file that keeps those scales."""
    lines = [f"{40 + 3 * i},{'ab'[i % 2]},{90_000.5 + 7000 * i}\n" for i in range(40)]
    (table := folder / "prices.csv").write_text("".join(["area,side,price\n", *lines]))
    data = cc.data.load(table, label="price").normalize()
    design = cc.Design("Prices")
    design.set("x", shape=("N", 3))
    design.add("Dense", out_channels=1)
    model = cc.Model(design, nn.HuberLoss(delta=2.0), nn.Adam(design.cell.trainable_params(), 0.1))
    model.train(3, data.batch(8), progress=False)
    design.save(folder / "prices.design.json")
    design.export(folder / "prices.ckpt")
    suffixes = (".cellcraft", ".onnx", ".mindir")
    files = [design.export(folder / f"prices{suffix}").files[0].name for suffix in suffixes]
    row = {"area": 100, "side": "b"}
    return {
        "files": ["prices.design.json", *files],
        "row": row,
        "price": model.predict_labels([row]).tolist(),
        "loss": facts(design)["loss"],
    }


def store(folder: Path) -> None:
    cc.set_seed(0)
    random = np.random.default_rng(0)
    folder.mkdir(parents=True)
    designs = {"layers": layers()}
    designs["layers"].export(folder / "temporary.onnx")
    designs["onnx"] = cc.Design.open(folder / "temporary.onnx")
    designs["ge"] = designs["layers"].as_operators()
    (folder / "temporary.onnx").unlink()

    table = folder / "flowers.csv"
    rows = [(random.normal(50 + 20 * (i % 2), 5), "ab"[i % 3 > 0], i % 2) for i in range(40)]
    lines = [f"{size:.1f},{soil},{('rose', 'iris')[kind]}\n" for size, soil, kind in rows]
    table.write_text("".join(["size,soil,kind\n", *lines]))
    data = cc.data.load(table, label="kind")
    trained = cc.templates.mlp(shape=(3,), classes=2)
    for layer in [node for node in trained.nodes if node.type == "Dense"][:-1]:
        trained.set(layer.id, out_channels=4)
    trainer = cc.Trainer(trained, *data.split(), runs=folder / "flowers.runs", epochs=3)
    trainer.train()
    designs["flowers"] = trained

    expected: dict[str, Any] = {"designs": {}, "steps": trainer.run.record.steps}
    for name, design in designs.items():
        design.save(folder / f"{name}.design.json")
        x = random.standard_normal((2, *next(iter(design.inputs.values())).shape[1:]), np.float32)
        (y,) = design.run(x).values()
        expected["designs"][name] = {"facts": facts(design), "x": x.tolist(), "y": y.tolist()}

    model = cc.Model(trained, nn.CrossEntropyLoss(), nn.Adam(trained.cell.trainable_params()))
    model.train(1, data.batch(8), progress=False)
    model.save(folder / "flowers.cellcraft")
    row = {"size": 61.0, "soil": "b"}
    expected["model"] = {"row": row, "y": np.asarray(model.predict_with_preprocess([row])).tolist()}
    expected["prices"] = store_prices(folder)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    for lock in folder.rglob(".*.lock"):
        lock.unlink()


if __name__ == "__main__":
    store(Path(sys.argv[1]))
