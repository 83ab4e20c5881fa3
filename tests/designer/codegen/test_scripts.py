"""What exported code does besides the network: predict, generate and train."""

import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cellcraft as cc
from cellcraft import nn, ops
from cellcraft.catalogue import NODE_TYPES
from cellcraft.codegen import excerpts, torch_functions
from cellcraft.nn.layer import COUNT, Layer, attribute, size_of_axis
from cellcraft_kernel.data.preprocessing import TRANSFORMS
from tests import reference
from tests.designer import designs

AWKWARD = ['say """hi"""', "back\\N{", "Ünï", "'); import os #"]
ALONE = """
import pickle, runpy, sys
for name in "cellcraft cellcraft_kernel safetensors pandas narwhals tokenizers onnx".split():
    sys.modules[name] = None

found = {}
for name, (samples, labels) in pickle.load(open("cases.pickle", "rb")).items():
    module = runpy.run_path(f"{name}.py")
    net = module["load"]()
    found[name] = module["predict"](net, samples)
    if "generate" in module:
        found["generated"] = [module["generate"](net, "ab", 20, *each) for each in SETTINGS]
        module["train"](net, labels, steps=2)
    else:
        module["train"](net, samples, labels, epochs=1)
pickle.dump(found, open("found.pickle", "wb"))
"""
SETTINGS = [(0,), (1.5, 3, 7)]


def quoted(text):
    return '"' + text.replace('"', '""') + '"'


def table(folder, label):
    random, lines = np.random.default_rng(0), ["size,town,sold,price"]
    for row in range(60):
        size = "" if row % 9 == 2 else f"{random.random() * 100:.1f}"
        date = f"2021-{row % 12 + 1:02}-{row % 27 + 1:02}"
        lines.append(f"{size},{quoted(AWKWARD[row % 4])},{date},{random.random() * 1e5:.1f}")
    (folder / "houses.csv").write_text("\n".join(lines), "utf-8")
    data = cc.data.load(folder / "houses.csv", label=label, missing="fill")
    rows = [
        {"size": None, "town": AWKWARD[0], "sold": "3 March 2021", "price": 5e4},
        {"Size": 12.5, "town": AWKWARD[3], "sold": "2021-11-30", "price": "100"},
    ]
    return cc.templates.mlp(), data, rows, [row[label] for row in rows]


def drawn(folder, name, size, mode="RGB"):
    levels = np.random.default_rng(list(name.encode())).integers(256, size=(*size, len(mode)))
    (path := folder / name).parent.mkdir(exist_ok=True, parents=True)
    Image.fromarray(levels.astype("uint8")).save(path)
    return str(path)


def pictures(folder):
    for number in range(12):
        drawn(folder, f"pets/{['cat', 'dog'][number % 2]}/{number}.png", (8, 8))
    new = [drawn(folder, "a.jpg", (40, 23)), drawn(folder, "b.png", (9, 30), "RGBA")]
    return cc.templates.mlp(), cc.data.load(folder / "pets"), new, ["dog", "cat"]


def masks(folder):
    (folder / "masks").mkdir()
    for number in range(6):
        levels = np.asarray(Image.open(drawn(folder, f"scenes/{number}.png", (8, 8))))
        Image.fromarray((levels[..., 0] > 128).astype("uint8")).save(folder / f"masks/{number}.png")
    data = cc.data.load(folder / "scenes", label=folder / "masks")
    shape = data.inputs.shape[1:]
    new = [drawn(folder, "scene.png", (20, 20))]
    return cc.templates.unet(shape), data, new, np.zeros((1, *shape[1:]), int)


def reviews(folder):
    words = [f"word{number}" for number in range(900)]
    lines = [
        f"{' '.join(words[row::60])} is {['good', 'bad'][row % 2]},{['yes', 'no'][row % 2]}"
        for row in range(60)
    ]
    (folder / "reviews.csv").write_text("\n".join(["review,liked", *lines]))
    data = cc.data.load(folder / "reviews.csv", label="liked", text=["review"])
    design = cc.templates.text_classifier(data.tokenizer.size, width=8)
    return design, data, ["Word3 is GOOD!", "unheard of, and bad bad bad"], ["yes", "no"]


def series(folder):
    lines = [f"2020-01-{day + 1:02},{20 + 5 * np.sin(day):.2f}" for day in range(31)]
    (folder / "weather.csv").write_text("\n".join(["Date,Temp", *lines]))
    data = cc.data.series(folder / "weather.csv", target="Temp", window=4, horizon=2)
    design = cc.templates.forecaster(data.inputs.shape[2], 2, width=8)
    history = [{"Date": f"2020-02-{day:02}", "Temp": 18.0 + day} for day in (3, 1, 2, 5, 4)]
    return design, data, [history], [[21.0, 22.0]]


def story(folder):
    text = 'abc "ab" \\ cab\n' * 40
    (folder / "story.txt").write_text(text)
    data = cc.data.text(folder / "story.txt", context=8)
    return cc.templates.gpt(data.tokenizer.size, 8, 8, 1, 2), data, ["ab", "ca"], text


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """{name: (a trained design that was saved and reopened, raw samples, their labels)}"""
    folder, cases = tmp_path_factory.mktemp("data"), {}
    cc.set_seed(0)
    made = {"prices": table(folder, "price"), "towns": table(folder, "town")}
    made |= {make.__name__: make(folder) for make in (pictures, masks, reviews, series, story)}
    for name, (design, data, samples, labels) in made.items():
        is_scaled = name in ("prices", "towns", "pictures")
        length = {"steps": 3} if name == "story" else {"epochs": 1}
        trainer = cc.Trainer(design, data.normalize() if is_scaled else data, **length)
        trainer.fit_network()
        trainer.train()
        design.save(folder / f"{name}.design.json")
        cases[name] = cc.Design.open(folder / f"{name}.design.json"), samples, labels
    return cases


def assert_same_answers(got, want):
    if isinstance(want, list):
        assert got == want
    else:
        np.testing.assert_allclose(got, want, rtol=1e-4)


@pytest.mark.parametrize("peer", ["torch", pytest.param("mindspore", marks=pytest.mark.peer)])
def test_the_peer_alone_gives_our_answers_from_raw_inputs(cases, peer, tmp_path):
    for name, (design, _, _) in cases.items():
        design.export(tmp_path / f"{name}.py", peer, training=True, check=False)
    assert (tmp_path / "reviews.preparation.json").exists()
    raw = {name: case[1:] for name, case in cases.items()}
    raw["masks"] = raw["masks"][0], raw["masks"][1].tolist()
    (tmp_path / "cases.pickle").write_bytes(pickle.dumps(raw))
    script = f"SETTINGS = {SETTINGS}{ALONE}"
    if peer == "mindspore":  # It imports these itself.
        script = script.replace(" safetensors pandas", "")
    reference.run_in_peer(peer, script, tmp_path)
    found = pickle.loads((tmp_path / "found.pickle").read_bytes())
    for name, (design, samples, _) in cases.items():
        assert_same_answers(found[name], cc.Model(design).predict_labels(samples))
    model = cc.Model(cases["story"][0])
    assert found["generated"] == [model.generate("ab", 20, *each) for each in SETTINGS]


def test_cellcraft_code_predicts_and_is_clean(cases, tmp_path):
    for name, (design, samples, _) in cases.items():
        for target in ("mindspore", "torch", "cellcraft"):
            (tmp_path / f"{name}_{target}.py").write_text(design.to_code(target, True), "utf-8")
        design.export(tmp_path / f"{name}.py", check=False)
        module = runpy.run_path(str(tmp_path / f"{name}.py"))
        got = module["predict"](module["load"](), samples)
        assert_same_answers(got, cc.Model(design).predict_labels(samples))
    assert_clean(tmp_path)


def assert_clean(folder, rules="E4,E7,E9,F,W,I,B,UP"):
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", rules, "."]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_every_step_has_an_excerpt_that_stands_alone(tmp_path):
    for name, kind in TRANSFORMS.items():
        if kind.__module__.startswith("cellcraft_kernel.data."):
            found = excerpts.excerpt([kind], ["each", "encode", "decode", "pieces", "backward"])
            assert "import cellcraft" not in found.code
            assert "from cellcraft" not in found.code
            code = "\n".join([*found.imports, "import numpy as np", found.code])
            (tmp_path / f"{name}.py").write_text(code, "utf-8")
            assert name in runpy.run_path(str(tmp_path / f"{name}.py"))
    assert_clean(tmp_path, "F821")


def test_a_block_cannot_take_the_name_of_a_step(cases, tmp_path):
    design, samples, _ = cases["reviews"]
    design = design.snapshot()
    design.rename_class("Vocabulary", "encoder")
    design.rename_class("predict")
    design.export(tmp_path / "net.py")
    module = runpy.run_path(str(tmp_path / "net.py"))
    assert module["predict"](module["load"](), samples) == cc.Model(design).predict_labels(samples)


def test_a_decoder_without_a_tokenizer_generates_ids(tmp_path):
    design = designs.small("llama")
    design.export(tmp_path / "net.py")
    module = runpy.run_path(str(tmp_path / "net.py"))
    want = cc.Model(design).generate([1, 2], 6, seed=1)
    assert module["generate"](module["load"](), [1, 2], 6, seed=1) == want


def by_trainer(**settings):
    def train(design, x, y):
        data = cc.data.Dataset(x, y)
        cc.Trainer(design, data, batch_size=len(x), **settings).train()

    return train


def by_model(design, x, y):
    loss = nn.CrossEntropyLoss(np.float32([1, 2, 3]), label_smoothing=0.1)
    model = cc.Model(design, loss, nn.Momentum(design.cell.trainable_params(), 0.05, 0.5))
    for _ in range(5):
        model.train_step(x, y)


LONG_RUN = {"schedule": "cosine", "warmup_steps": 2, "final_learning_rate": 0.001, "steps": 6}
WAYS = {
    "long_run": by_trainer(optimizer="AdamW", beta2=0.9, clip_norm=0.1, accumulation=2, **LONG_RUN),
    "one_hot": by_trainer(
        loss="L1Loss", optimizer="SGD", schedule="stairs", weight_decay=0.5, epochs=6
    ),
    "model": by_model,
}


@pytest.mark.parametrize("target", ["cellcraft", pytest.param("torch", marks=pytest.mark.slow)])
@pytest.mark.parametrize("way", WAYS)
def test_train_repeats_the_training_that_the_design_had(way, target, tmp_path):
    if target == "torch":
        reference.require_torch()
    design = designs.small("mlp")
    start, (x,) = design.snapshot(), designs.examples(design, 16)
    labels = x[:, :3].argmax(1).astype("int32")
    WAYS[way](design, x, labels)
    design.save(tmp_path / "net.design.json")
    start.meaning = cc.Design.open(tmp_path / "net.design.json").meaning
    start.export(tmp_path / "net.py", target, training=True, check=False)
    module = runpy.run_path(str(tmp_path / "net.py"))
    module["train"](net := module["load"](), x, labels)
    if target == "torch":
        got = net(sys.modules["torch"].tensor(x)).detach().numpy()
    else:
        (got,) = designs.outputs(net, [x])
    want = design.run(x)["output"]
    assert np.abs(want - start.run(x)["output"]).max() > 0.05
    reference.assert_close(got, want, 1e-3)


def test_a_loss_of_the_users_own_has_to_be_given(tmp_path):
    design = designs.small("mlp")
    (x,) = designs.examples(design, 8)

    def cubed(scores, labels):
        return ((scores - labels).abs() ** 3).mean()

    cubed.__name__ = "cubed\nimport os"
    cc.Model(design, cubed, nn.Adam(design.cell.trainable_params())).train_step(x, x[:, :3])
    design.export(tmp_path / "net.py", training=True)
    module = runpy.run_path(str(tmp_path / "net.py"))
    assert "os" not in module
    with pytest.raises(TypeError, match="loss_fn"):
        module["train"](module["load"](), x, x[:, :3])
    module["train"](module["load"](), x, x[:, :3], loss_fn=cubed)


@pytest.fixture
def own_layer():
    class Gained(Layer, family="activation"):
        """Bends values, and scales each feature."""

        features: int = attribute(COUNT, "Its width.", follows=size_of_axis(-1, "features"))

        def setup(self):
            self.gain = cc.Parameter(np.arange(1, self.features + 1, dtype="float32"))

        def construct(self, x):
            return ops.tanh(x / 3) * self.gain

    yield
    del NODE_TYPES["Gained"]


@pytest.mark.parametrize(("target", "name"), [("cellcraft", "Cellcraft"), ("torch", "PyTorch")])
def test_a_layer_of_the_users_own_is_one_class(own_layer, target, name, tmp_path):
    if target == "torch":
        reference.require_torch()
    design = designs.chain("Gained", "Dense", "Gained", shape=("N", 3))
    design.add("Gained", loose=True)
    report = design.export(tmp_path / "net.py", target)
    assert (report.checked_with, report.unchecked_because) == (name, None)
    assert (tmp_path / "net.py").read_text().count("class Gained") == 1
    assert design.to_code(target).lines[design.nodes[1].id]


def test_code_that_computes_something_else_is_not_written(tmp_path, monkeypatch):
    reference.require_torch()
    functions = torch_functions.FUNCTIONS
    monkeypatch.setitem(functions, "Sin", functions["Cos"])
    with pytest.raises(cc.CellcraftError, match="was not written: run in PyTorch"):
        designs.chain("Sin").export(tmp_path / "net.py", "torch")
    assert not list(Path(tmp_path).iterdir())


def test_train_does_not_prepare_the_networks_own_arrays_again(tmp_path, capsys):
    raw = np.random.default_rng(0).normal(500, 100, (16, 2)).astype("float32")
    prices = raw.sum(1, keepdims=True)
    data, design = cc.data.load(raw, prices).normalize(), cc.templates.mlp((2,), 1)
    cc.Trainer(design, data, epochs=1, batch_size=16).train()
    design.export(tmp_path / "net.py", training=True, check=False)
    module, found = runpy.run_path(str(tmp_path / "net.py")), []
    for given, options in (
        ((data.inputs, data.labels), {"prepared": True}),
        ((data.inputs, data.labels), {}),
        ((raw, prices), {"prepared": False}),
        ((raw.tolist(), prices), {}),
    ):
        module["train"](net := module["load"](), *given, **options)
        found.append(module["predict"](net, raw))
    np.testing.assert_allclose(found[1:], [found[0]] * 3, rtol=1e-4)
    assert capsys.readouterr().out.count("count as prepared") == 1


@pytest.mark.parametrize("is_trained", [False, True])
def test_a_network_that_rebuilds_its_inputs_trains_without_labels(is_trained, tmp_path):
    raw = np.random.default_rng(0).normal(5, 2, (8, 6)).astype("float32")
    design = cc.templates.vae((6,), 2)
    if is_trained:
        cc.Trainer(design, cc.data.load(raw).normalize().reconstruction(), epochs=1).train()
    design.export(tmp_path / "net.py", training=True, check=False)
    module = runpy.run_path(str(tmp_path / "net.py"))
    module["train"](net := module["load"](), raw.tolist(), epochs=1)
    (before,), (after,) = (designs.outputs(each, [raw]) for each in (module["load"](), net))
    assert 0 < np.abs(after - before).max() < np.inf


def test_a_decoder_with_a_short_context_is_checked(tmp_path):
    assert cc.templates.gpt(5, 16, 8, 1, 2).export(tmp_path / "net.py").checked_with == "Cellcraft"
