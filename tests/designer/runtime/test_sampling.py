import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn, ops
from tests import reference
from tests.designer import designs


def two_kinds(count, shape):
    """Pictures whose left or right half is lit."""
    lit = (np.arange(shape[-1]) < shape[-1] // 2) == np.arange(count).reshape(-1, 1, 1, 1) % 2
    return np.broadcast_to(lit, (count, *shape)).astype("float32")


@pytest.fixture(scope="module", params=["vae", "diffusion"])
def trained(request):
    cc.set_seed(0)
    design, x = getattr(cc.templates, request.param)((1, 4, 4), 4), two_kinds(32, (1, 4, 4))
    model = cc.Model(design, nn.MSELoss(), nn.Adam(design.cell.trainable_params(), 0.005), seed=0)
    for _ in range(400):
        model.train_step(x, x)
    return design


def test_samples_are_of_both_kinds_and_few_lie_between(trained):
    samples = cc.Model(trained).sample(100, seed=0)
    assert (samples.shape, samples.dtype) == ((100, 1, 4, 4), "float32")
    errors = np.abs(samples[:, None] - two_kinds(2, (1, 4, 4))).mean((2, 3, 4))
    assert min((errors < 0.2).mean(0)) > 0.25
    assert (errors.min(1) < 0.2).mean() > 0.7


def test_a_seed_gives_the_same_samples_from_a_design_its_cell_and_its_files(trained, tmp_path):
    want = cc.Model(trained).sample(3, seed=5)
    assert not np.allclose(cc.Model(trained).sample(3, seed=6), want)
    edited = trained.snapshot()
    edited.add("Identity")
    edited.save(tmp_path / "net.design.json")
    edited.export(tmp_path / "net.cellcraft")
    models = [
        cc.Model(cc.Design.open(tmp_path / "net.design.json")),
        cc.Model(tmp_path / "net.cellcraft"),
        cc.Model(trained.cell, inputs=[("N", 1, 4, 4)]),
    ]
    for model in models:
        assert model.can_sample
        reference.assert_close(model.sample(3, seed=5), want, 1e-4)


def test_the_latent_adds_the_gradient_of_the_divergence():
    mean, log_variance = np.random.default_rng(0).standard_normal((2, 4, 3), "float32")
    latent = nn.GaussianLatent(0.5).set_train()
    slopes = cc.grad(lambda *both: (latent(*both) * 0).sum(), (0, 1))(
        cc.Tensor(mean), cc.Tensor(log_variance)
    )
    reference.assert_close(slopes[0].asnumpy(), 0.5 * mean / 4)
    reference.assert_close(slopes[1].asnumpy(), 0.5 * (np.exp(log_variance) - 1) / 2 / 4)


class Skipping(nn.Cell):
    def __init__(self):
        super().__init__()
        self.latent = nn.GaussianLatent()

    def construct(self, x):
        return self.latent(x, ops.tanh(x)) + x


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: designs.small("autoencoder"), "Only a VAE or a diffusion model"),
        (lambda: designs.small("gpt"), "For text, use generate"),
        (lambda: cc.Design.from_cell(Skipping(), np.ones((2, 3))), "a way around latent"),
        (lambda: designs.chain("Tanh", "DiffusionNoise"), "must come first"),
        (lambda: designs.chain("DiffusionNoise", "Flatten"), "must have its input's shape"),
        (lambda: designs.chain("DiffusionNoise", "DiffusionNoise"), "Remove one"),
        (lambda: designs.small("vae").cell, "size of a sample is not known"),
    ],
)
def test_other_networks_say_why_they_cannot_sample(make, words):
    model = cc.Model(make())
    assert not model.can_sample
    with pytest.raises(cc.CellcraftError, match=words):
        model.sample()


@pytest.mark.parametrize("arguments", [(0,), (1.5,), (2, -1), (2, 0, 0), (10**15,)])
def test_odd_arguments_are_refused(arguments):
    with pytest.raises(cc.CellcraftError):
        cc.Model(designs.small("vae")).sample(*arguments)
