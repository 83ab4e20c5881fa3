"""A solution to each exercise of the course: edits that turn its starting design into an answer."""

import cellcraft as cc
from cellcraft import nn
from cellcraft.bundled import TABLES


def learn(design, data, epochs, rate=0.002):
    model = cc.Model(design, nn.CrossEntropyLoss(), nn.Adam(design.cell.trainable_params(), rate))
    model.train(epochs, data.batch(32), progress=False)


def first_network(design):
    for name in ("Conv2d", "ReLU", "MaxPool2d", "Flatten", "Dense"):
        design.add(name)
    learn(design, cc.data.fashion_mnist()[0], 2)


def distance(design):
    design.connect("b", design.add("Sub"))
    design.add("Square")
    design.add("ReduceSum", dim=1)


def names(design):
    design.group(["first", "second"], "stem", "SequentialCell")
    design.rename("stem.0", "conv")
    design.rename("stem.1", "norm")
    design.group(["third", "fourth", "fifth"], "blocks", "CellList")


def broken_lenet(design):
    design.set("pool1", stride=2)
    design.unset("conv2", "in_channels")
    design.add("Flatten", before="fc1")
    design.set("fc3", out_channels=10)
    learn(design, cc.data.fashion_mnist()[0], 3)


def order(design):
    design.connect(
        design.add("Parameter", shape=(12, 16), loose=True), design.add("Add", after="embed")
    )
    learn(design, cc.lessons.which_came_first()[0], 6, 0.005)


def vanishing(design):
    design.add("ReLU", after="blocks.0.sigmoid")
    design.remove("blocks.0.sigmoid")
    learn(design, cc.data.spirals().split()[0], 40)


def residual(design):
    design.add("BatchNorm2d", "norm", after="conv")
    design.connect("relu", design.add("Add", after="norm"))
    design.repeat(design.group(["conv", "norm", "add", "relu2"], "Residual"), 3)
    learn(design, cc.data.fashion_mnist()[0], 4)


def budget(design):
    design.remove("fc1", "relu3", "fc2", "relu4")
    design.set("conv2", kernel_size=3, out_channels=12)
    learn(design, cc.data.fashion_mnist()[0], 5, 0.004)


def magnitude(design):
    design.add("ge.Abs", before="root")


def new_head(design):
    design.set("x", shape=("N", 1, 28, 28))
    design.remove("scores")
    design.freeze("conv1")
    design.freeze("conv2")
    design.add("Dense", out_channels=5)
    learn(design, cc.lessons.other_garments()[0], 20)


def bicycles(design):
    options = {"label": "Price", "ignore": ["Advert", "Fee"], "missing": "fill"}
    table = cc.data.load(TABLES / "bicycles.csv", **options)
    trainer = cc.Trainer(design, *table.split(normalize=True), epochs=30)
    trainer.fit_network()
    trainer.train()


def honest_gpt(design):
    design.add("CausalSelfAttention", "causal", after="attention")
    design.remove("attention")
    block = design.group(["norm1", "causal", "add1", "norm2", "up", "down", "add2"], "Block")
    design.repeat(block, 2)
    cc.Trainer(design, cc.data.python_manual(32).split(0.1)[0], steps=800).train()


def vae(design):
    design.add("GaussianLatent", "latent", after="mean")
    design.add("Dense", "log_variance", out_channels=16, loose=True)
    design.connect("encoder", "log_variance")
    design.connect("log_variance", "latent")
    cc.Trainer(design, cc.data.fashion_mnist()[0].reconstruction(), epochs=3).train()


def adapters(design):
    design.adapt(rank=5)
    cc.Trainer(design, cc.lessons.upside_down()[0], epochs=30).train()
