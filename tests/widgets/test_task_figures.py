"""The samples that the Training tab shows of a generator."""

import numpy as np

import cellcraft as cc
from tests.designer.training import task_files
from tests.widgets.test_training import configure, train


def test_a_decoder_shows_what_it_writes_until_it_is_edited(watch, tmp_path):
    text = cc.data.text(task_files.story(tmp_path), context=12)
    design = cc.templates.gpt(text.tokenizer.size, 12, 8, 1, 2)
    view = watch(design, text.split())
    configure(view, epochs=3, steps=10)
    status = train(view)
    assert "epochs" not in design.settings and "The test perplexity is" in status["message"]
    assert [row[0] for row in status["scores"]] == ["perplexity", "loss"]
    (sample,) = view.ask("live_samples")
    written = cc.Model(design).generate(sample["given"], 200, 0.8, seed=0)
    assert sample["given"] + sample["added"] == written
    design.add("ReLU", after="norm")
    assert view.ask("live_samples") == []


def test_a_vae_shows_new_pictures_beside_its_reconstructions(watch):
    pictures = np.random.default_rng(0).random((20, 1, 4, 4), np.float32)
    view = watch(cc.templates.vae((1, 4, 4)), cc.data.Dataset(pictures).split())
    configure(view, steps=2)
    assert train(view)["phase"] == "finished"
    shown = view.ask("live_samples") + view.ask("results")
    assert [each["title"] for each in shown] == ["Samples", "Reconstructions"]
