"""The templates learn real data, as well as the manual says. `pytest -s` shows the figures."""

import numpy as np
import pytest

import cellcraft as cc
from tests import reference

pytestmark = pytest.mark.slow


def trained(design, train, test, **settings):
    trainer = cc.Trainer(design, train, test, **settings)
    trainer.fit_network()
    trainer.train()
    print(design.name, *trainer.scores.values(), sep="\n  ")
    return trainer


def test_the_gpt_learns_shakespeare_as_nanogpt_does():
    cc.set_seed(0)
    text = cc.data.text(reference.path("data/text/tiny-shakespeare.txt"), context=64)
    train, test = text.split(0.1)
    design = cc.templates.gpt(65, 64, 128, 4, 4)
    rates = {"learning_rate": 1e-3, "warmup_steps": 100, "final_learning_rate": 1e-4}
    rest = {"schedule": "cosine", "beta2": 0.99, "clip_norm": 1.0, "optimizer": "AdamW"}
    trained(design, train, test, steps=2000, batch_size=12, **rates, **rest)
    scores = design.run(np.asarray(test.inputs[:]))["output"].astype(float)
    right = np.take_along_axis(scores, np.asarray(test.labels[:])[..., None], 2)[..., 0]
    loss = np.mean(np.log(np.exp(scores).sum(2)) - right)
    print(f"validation loss {loss:.4f}", cc.Model(design).generate("ROMEO:", 200, 0.8, seed=0))
    assert loss <= 1.92
