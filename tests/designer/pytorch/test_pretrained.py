"""Models of the `transformers` library, from folders that the tests write and from the hub."""

import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import cellcraft as cc
from tests.designer.pytorch import agreement, zoo

pytestmark = pytest.mark.peer

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "fine", "dull", "film"]
WITHOUT_DROPOUT = ("llama", "vit", "resnet", "convnext", "whisper")
TEXTS = ["A fine film", "dull"]


@pytest.mark.parametrize("name", zoo.ZOO)
def test_the_zoo_agrees_at_other_sizes_and_in_training(name):
    module, kind = zoo.build(name)
    design = agreement.imported(module, zoo.inputs(kind, 2, 7))
    others = zoo.inputs(kind, 3, 11)
    agreement.assert_same_outputs(design, module, others)
    agreement.assert_goes_back(design, module, others)
    # The others drop at random in training, which two libraries cannot do alike.
    agreement.assert_trains_alike(design, module, others, training=name in WITHOUT_DROPOUT)


@pytest.fixture
def reviewer(tmp_path):
    """A text classifier and its tokenizer, of which the tokenizer is saved."""
    model, _ = zoo.build("distilbert")
    model.config.id2label = {0: "bad", 1: "good"}
    tokenizer = transformers.DistilBertTokenizer({word: at for at, word in enumerate(WORDS)})
    tokenizer.save_pretrained(tmp_path)
    return model, tokenizer


def save_as_state_dict(model, folder):
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "tuned.pt")


@pytest.mark.parametrize(
    "save",
    [
        lambda model, folder: model.bfloat16().save_pretrained(folder),
        lambda model, folder: model.half().save_pretrained(folder),
        lambda model, folder: model.save_pretrained(folder, max_shard_size="20KB"),
        save_as_state_dict,
    ],
    ids=["bfloat16", "float16", "sharded", "pt"],
)
def test_a_folder_opens_with_its_tokenizer_and_classes_and_keeps_them(save, reviewer, tmp_path):
    model, tokenizer = reviewer
    save(model, tmp_path)
    expected = model.float()(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits
    design = cc.Design.from_pretrained(tmp_path)
    design.save(tmp_path / "net.design.json")
    design.export(tmp_path / "net.cellcraft")
    for source in (
        design,
        cc.Design.open(tmp_path / "net.design.json"),
        tmp_path / "net.cellcraft",
    ):
        opened = cc.Model(source)
        agreement.assert_near(opened.predict_with_preprocess(TEXTS), expected, 1e-4)
        assert opened.predict_labels(TEXTS) == [("bad", "good")[n] for n in expected.argmax(1)]


def test_layers_can_be_deleted(reviewer, tmp_path):
    model, tokenizer = reviewer
    model.save_pretrained(tmp_path)
    design = cc.Design.open(tmp_path)
    design.remove("distilbert.transformer.layer.0")
    del model.distilbert.transformer.layer[0]
    expected = model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits
    agreement.assert_near(cc.Model(design).predict_with_preprocess(TEXTS), expected, 1e-4)
    model.load_state_dict(design.to_torch().state_dict(), strict=True)


@pytest.mark.parametrize(
    ("name", "processor", "settings"),
    [
        ("resnet", "ConvNextImageProcessorPil", {"size": {"shortest_edge": 32}, "crop_pct": 0.8}),
        ("vit", "ViTImageProcessorPil", {"size": {"height": 32, "width": 32}}),
        ("vit", "BitImageProcessorPil", {"size": {"shortest_edge": 40}, "crop_size": 32}),
    ],
)
def test_pictures_are_read_as_the_models_processor_does(name, processor, settings, tmp_path):
    zoo.build(name)[0].save_pretrained(tmp_path)
    processor = getattr(transformers, processor)(**settings)
    processor.save_pretrained(tmp_path)
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 71, 3), "uint8"))
    for kind in ("cat", "dog"):
        (tmp_path / "pets" / kind).mkdir(parents=True)
        picture.save(tmp_path / "pets" / kind / "one.png")
    data = cc.data.load(tmp_path / "pets", like=cc.Design.from_pretrained(tmp_path))
    assert data.classes == ("cat", "dog")
    np.testing.assert_allclose(data.inputs[0], processor(picture)["pixel_values"][0], atol=1e-5)


def test_a_repositorys_own_code_is_never_run(tmp_path):
    config = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(cc.CellcraftError, match="code in its repository"):
        cc.Design.from_pretrained(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_folder_that_lacks_something_is_refused_with_its_name(reviewer, tmp_path):
    with pytest.raises(cc.CellcraftError, match=r"has a config\.json"):
        cc.Design.from_pretrained(tmp_path)
    reviewer[0].config.save_pretrained(tmp_path)
    with pytest.raises(cc.CellcraftError, match=r"needs model\.safetensors or one \.pt file"):
        cc.Design.from_pretrained(tmp_path)


def test_a_model_from_the_hub_reads_reviews():
    design = cc.Design.from_pretrained("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    texts = ["A wonderful film, from start to finish.", "Dull."]
    assert cc.Model(design).predict_labels(texts) == ["POSITIVE", "NEGATIVE"]


def test_texts_are_learned_in_the_models_own_tokens(reviewer, tmp_path):
    model, tokenizer = reviewer
    model.save_pretrained(tmp_path)
    design, data = cc.Design.from_pretrained(tmp_path), (TEXTS * 4, ["yes", "no"] * 4)
    expected = tokenizer(data[0], padding=True)["input_ids"]
    assert cc.data.load(*data, like=design).inputs.tolist() == expected
    own, trainer = design.encoding.tokenizer, cc.Trainer(design, cc.data.load(*data), epochs=1)
    assert trainer.meeting()[0].data.inputs.tolist() == expected
    trainer.train()
    assert (design.encoding.tokenizer, design.encoding.classes) == (own, ("no", "yes"))
