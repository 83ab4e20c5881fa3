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


def test_the_text_classifier_learns_what_not_does():
    cc.set_seed(0)
    train, test = cc.data.opinions().split()
    trainer = trained(cc.templates.text_classifier(train.tokenizer.size), train, test)
    assert trainer.scores["accuracy"].value > 0.95


def test_the_vision_transformer_learns_clothes():
    cc.set_seed(0)
    trainer = trained(cc.templates.vision_transformer(), *cc.data.fashion_mnist())
    assert trainer.scores["accuracy"].value > 0.75


def test_the_forecaster_learns_the_week():
    cc.set_seed(0)
    error = trained(cc.templates.forecaster(), *cc.data.visitors().split()).scores["MAE"]
    assert error.value < 0.6 * error.baseline


def test_the_llama_learns_to_spell():
    cc.set_seed(0)
    train, test = cc.data.python_manual().split(0.1)
    trainer = trained(cc.templates.llama(train.tokenizer.size), train, test, steps=200)
    assert trainer.scores["perplexity"].value < 0.5 * trainer.scores["perplexity"].baseline


@pytest.mark.parametrize("name", ["vae", "diffusion"])
def test_a_generator_draws_clothes(name):
    """Its samples vary as clothes do, and lie about as near to a real picture as real ones."""
    cc.set_seed(0)
    design, (train, test) = getattr(cc.templates, name)(), cc.data.fashion_mnist()
    trained(design, train, test)
    known, real = (np.reshape(part.inputs[:2000], (-1, 784)) for part in (train, test))
    drawn = cc.Model(design).sample(64, seed=0).reshape(-1, 784)

    def distance(pictures):
        return np.mean([np.square(known - each).mean(1).min() for each in pictures])

    assert distance(drawn) < 1.5 * distance(real[:64])
    assert drawn.std(0).mean() > 0.5 * real.std(0).mean()
