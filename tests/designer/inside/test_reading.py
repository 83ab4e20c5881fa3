import numpy as np
import pytest

import cellcraft as cc
from cellcraft import inside
from cellcraft.inside.projection import principal_components, t_sne
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.tokenizers import PADDING, Vocabulary
from tests.designer.inside.test_what_if import lively

LETTERS = (PADDING, *"abc <>")
PROMPT = "The cat sat on the mat, because it was"


def knowing(design, longest=8, is_fixed=False, **meaning):
    tokenizer = Vocabulary(LETTERS, "characters", longest, is_fixed)
    lively(design).meaning = design.meaning._replace(encoding=Encoding((tokenizer,), **meaning))
    return design


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)


def output(design, ids):
    return next(iter(design.run(np.int32([ids])).values()))[0]


@pytest.fixture(scope="module")
def decoder():
    return knowing(cc.templates.gpt(len(LETTERS), 8, 16, 3, 2), task="next_token")


def test_chances_and_losses_are_those_of_the_compiled_network(decoder):
    reading = inside.read(decoder, "ab c")
    chances = softmax(output(decoder, [1, 2, 4, 3]))
    assert reading.chances(count=1) == [
        (LETTERS[chances[-1].argmax()], pytest.approx(chances[-1].max(), 1e-4))
    ]
    np.testing.assert_allclose(reading.losses[1:], -np.log(chances[[0, 1, 2], [2, 4, 3]]), 1e-4)
    assert [heads.shape for heads in reading.attention] == [(2, 4, 4)] * 3
    assert not np.triu(reading.attention[1], 1).any()


def test_a_layers_guess_is_that_of_the_network_without_the_later_blocks(decoder):
    shorter = decoder.snapshot()
    shorter.remove("blocks.2", "blocks.1")
    for text in ("a", "ab c"):  # One has fewer tokens than there are layers.
        ((token, chance),) = inside.read(decoder, text).by_layer(count=1)[1]
        expected = softmax(output(shorter, [LETTERS.index(each) for each in text])[-1])
        assert (token, chance) == (LETTERS[expected.argmax()], pytest.approx(expected.max(), 1e-4))


def test_a_long_prompt_keeps_its_end_and_text_stays_text(decoder):
    reading = inside.read(decoder, "aaaabbbb<a>")
    assert ("".join(reading.tokens), reading.left_out) == ("abbbb<a>", 3)
    assert "&lt;" in reading._repr_html_()


def test_a_classifiers_attention_is_over_the_real_tokens():
    design = cc.templates.text_classifier(len(LETTERS), 2)
    design.set(next(iter(design.inputs)), shape=("N", 8))
    reading = inside.read(knowing(design, is_fixed=True, classes=("no", "yes")), "cab")
    assert reading.attention[0].shape[1:] == (3, 3)
    np.testing.assert_allclose(reading.attention[0].sum(-1), 1, 1e-5)
    expected = softmax(output(design, [3, 1, 2, 0, 0, 0, 0, 0]))
    assert dict(reading.chances()) == pytest.approx({"no": expected[0], "yes": expected[1]}, 1e-4)
    assert reading.by_layer(count=2)[-1] == reading.chances()


@pytest.mark.parametrize(
    ("text", "message"), [("", "no tokens"), ("xyz", "'x', 'y', 'z'"), (3, "texts")]
)
def test_a_bad_prompt_is_refused(decoder, text, message):
    with pytest.raises(cc.CellcraftError, match=message):
        inside.read(decoder, text)


def test_maps_of_a_table_and_of_a_text(decoder):
    table = inside.embedding_map(decoder, "embedding")
    assert table.labels == list(LETTERS)
    np.testing.assert_array_equal(table.vectors, decoder.parameters["embedding.embedding_table"])
    assert inside.embedding_map(decoder, "embedding", "abab").labels == ["a", "b"]
    later = inside.embedding_map(decoder, "blocks.1", "abab")
    np.testing.assert_allclose(later.vectors, inside.read(decoder, "abab").states[2], atol=1e-4)
    assert "&lt;" in table._repr_svg_()


def test_a_map_of_samples_has_their_classes():
    data, design = cc.data.spirals(), cc.templates.mlp((2,), 2)
    last = [info.address for info in design.nodes if info.type == "Dense"][-1]
    found = inside.embedding_map(design, last, data, count=20)
    assert found.groups == [data.classes[label] for label in data.labels[found.rows]]
    (expected,) = design.run(data.inputs[found.rows]).values()
    np.testing.assert_allclose(found.vectors, expected, atol=1e-5)


def test_projections():
    random = np.random.default_rng(0)
    classes = np.arange(120) % 8
    vectors = 6 * np.eye(20)[classes] + random.normal(size=(120, 20))
    points, kept = principal_components(vectors)
    left, sizes, _ = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    np.testing.assert_allclose(abs(points), abs(left[:, :2] * sizes[:2]), atol=1e-8)
    assert kept == pytest.approx(np.square(sizes[:2]).sum() / np.square(sizes).sum())
    points = t_sne(vectors)
    distances = np.linalg.norm(points[:, None] - points, axis=2) + 1e9 * np.eye(120)
    assert (classes[distances.argmin(1)] == classes).mean() > 0.95
    for count in (1, 2, 5):
        assert np.isfinite(t_sne(np.ones((count, 3)))).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind", "predicts"),
    [
        ("distilbert/distilgpt2", "CausalLM", "next token"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "CausalLM", "next token"),
        (
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            "SequenceClassification",
            "class",
        ),
        ("sentence-transformers/all-MiniLM-L6-v2", "", ""),
    ],
)
def test_a_pretrained_model_reads_as_in_transformers(name, kind, predicts):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    design = cc.Design.from_pretrained(name)
    reading = inside.read(design, PROMPT)
    loader = getattr(transformers, f"AutoModelFor{kind}" if kind else "AutoModel")
    peer = loader.from_pretrained(name, attn_implementation="eager", dtype=torch.float32)
    ids = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
    with torch.no_grad():
        theirs = peer(ids, output_attentions=True, output_hidden_states=True)
    assert (reading.predicts, reading.ids.tolist()) == (predicts, ids[0].tolist())
    np.testing.assert_allclose(reading.attention, torch.cat(theirs.attentions), atol=1e-4)
    # The last of their states has been through the final normalization.
    states = torch.cat(theirs.hidden_states[:-1])
    np.testing.assert_allclose(reading.states[:-1], states, rtol=1e-3, atol=2e-3)
    if "gpt2" not in name:
        return
    with torch.no_grad():
        assert reading.losses[1:].mean() == pytest.approx(float(peer(ids, labels=ids).loss), 1e-4)
        lens = peer.lm_head(peer.transformer.ln_f(states[:, -1])).softmax(-1).max(-1).values
        peer.transformer.h[2].attn.c_proj.weight[5 * 64 : 6 * 64] = 0
        muted = peer(ids).logits[0, -1].softmax(-1)
    np.testing.assert_allclose([best[0][1] for best in reading.by_layer()[:-1]], lens, atol=1e-3)
    without = inside.read(inside.mute(design, *reading.head(2, 5)), PROMPT)
    np.testing.assert_allclose(without.probabilities(), muted, atol=1e-4)
    assert abs(without.probabilities() - reading.probabilities()).max() > 1e-3
