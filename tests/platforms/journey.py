"""A user's main job, as a script for any Python that has Cellcraft. It works in the current folder.

It trains, saves, reopens, draws and exports, and leaves what another machine can compare.
"""

import importlib.util
import json
import platform
import sys
import threading
from pathlib import Path

import numpy as np

import cellcraft as cc
from cellcraft import nn

if importlib.util.find_spec("onnxruntime"):
    import onnxruntime  # noqa: F401  (Graphviz has crashed in a process that had loaded it)

NAME = "réseau 网络"


def train(design, data, device, steps=3):
    optimizer = nn.Momentum(design.cell.trainable_params(), 0.01, 0.9)
    model = cc.Model(
        design, nn.CrossEntropyLoss(), optimizer, context=cc.Context(device, threads=2)
    )
    return [float(model.train_step(*data)) for _ in range(steps)]


def networks_train_as_their_definitions():
    random = np.random.default_rng(0)
    for design in cc.templates.lenet5(), cc.templates.resnet8():
        (desc,) = design.inputs.values()
        data = random.normal(size=(5, *desc.shape[1:])).astype(np.float32), np.arange(5)
        expected = train(design.snapshot(), data, "Reference")
        np.testing.assert_allclose(train(design, data, "CPU"), expected, rtol=2e-3)


def a_table_is_learned_saved_and_exported():
    rows = [f"{'ñandú' if n % 2 else 'ox'},{n % 7},{'ja' if n % 2 else 'nö'}" for n in range(60)]
    Path("table.csv").write_text("\r\n".join(["kind,size,label", *rows]), "utf-8-sig")
    data = cc.data.load("table.csv", label="label")
    design = cc.templates.mlp((3,), 2)
    cc.Trainer(design, *data.split(), epochs=30).train()
    path = Path(f"{NAME}.design.json")
    design.save(path)
    design.add("Identity", name="added")
    reader = path.open("rb")  # Windows replaces no file that is open.
    threading.Timer(0.3, reader.close).start()
    design.save(path)

    reopened = cc.Design.open(path)
    assert reopened.to_json() == design.to_json()
    asked = [{"kind": "ñandú", "size": 3}, {"kind": "ox", "size": 3}]
    assert cc.Model(reopened).predict_labels(asked) == ["ja", "nö"]
    for suffix in (".onnx", ".cellcraft", ".mindir", ".py", ".svg", ".png", ".html"):
        for _ in range(2):
            reopened.export(NAME + suffix)
    assert "added" in Path(f"{NAME}.svg").read_text("utf-8")
    return cc.Model(reopened).predict(np.eye(3, dtype=np.float32)).tolist()


def a_text_is_learned_and_continued():
    Path("story.txt").write_text("où va le chat? " * 60, "utf-8")
    data = cc.data.text("story.txt", context=16)
    design = cc.templates.gpt(data.tokenizer.size, 16, 32, 1, 2)
    cc.Trainer(design, *data.split(), steps=60, learning_rate=0.01, warmup_steps=5).train()
    assert cc.Model(design).generate("où va", 9, temperature=0) == "où va le chat?"


def the_designer_saves_edits_beside_its_own_watcher():
    designer = cc.Designer(cc.templates.lenet5(), path="live.design.json")
    for index in range(20):
        designer.design.add("ReLU", name=f"relu_{index}")
        assert len(cc.Design.open("live.design.json").nodes) == len(designer.design.nodes)
    designer.close()


if __name__ == "__main__":
    networks_train_as_their_definitions()
    scores = a_table_is_learned_saved_and_exported()
    a_text_is_learned_and_continued()
    the_designer_saves_edits_beside_its_own_watcher()
    where = {"system": sys.platform, "machine": platform.machine(), "package": cc.__file__}
    Path("journey.json").write_text(json.dumps(where | {"scores": scores}), "utf-8")
