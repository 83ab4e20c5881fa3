"""`generate` against the plainest loop that could do its job: predict, choose, append."""

import math
import runpy
import warnings

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import nn, ops
from cellcraft_kernel.generation import generator
from cellcraft_kernel.generation.generator import GenerationWarning
from tests.kernel.cpu.comparison import is_native

WORDS, WIDTH, CONTEXT = 23, 24, 50
PROMPT = [(7 * n) % WORDS for n in range(41)]


class Decoder(nn.Cell):
    """An embedding, some way to mix the positions, and a head."""

    def __init__(self, mixer, ending=lambda scores: scores):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.mixer, self.head, self.ending = mixer, nn.Dense(WIDTH, WORDS), ending

    def construct(self, tokens):
        x = self.words(tokens) + self.places(ops.arange(tokens.shape[1]))
        return self.ending(self.head(x + self.mixer(x)))


class ByHand(nn.Cell):
    def __init__(self, window=CONTEXT, is_causal=True):
        super().__init__()
        self.project = nn.Dense(WIDTH, 3 * WIDTH)
        past = np.tri(CONTEXT) if is_causal else np.ones((CONTEXT, CONTEXT))
        self.mask = cc.Tensor((past - np.tri(CONTEXT, k=-window)).astype(np.float32))

    def construct(self, x):
        count, length, _ = x.shape
        q, k, v = (
            part.reshape(count, length, 2, WIDTH // 2).transpose(0, 2, 1, 3)
            for part in ops.split(self.project(x), WIDTH, 2)
        )
        scores = ops.tanh(q @ k.swapaxes(-1, -2) / 5) * 5
        scores = scores.masked_fill(self.mask[:length, :length] == 0, -math.inf)
        return (ops.softmax(scores, -1) @ v).transpose(0, 2, 1, 3).reshape(count, length, WIDTH)


class Recurrent(nn.Cell):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True)

    def construct(self, x):
        return self.lstm(x)[0]


def scrambled(network, **options):
    """With weights large enough that every token of the text counts."""
    model, random = cc.Model(network, **options), np.random.default_rng(0)
    weights = model.get_feature_maps()
    model.update_feature_maps({n: random.normal(0, 0.4, w.shape) for n, w in weights.items()})
    return model


def plain_scores(model, tokens):
    reference = cc.Model(model, context=cc.Context("Reference"))
    return reference.predict(np.array([tokens], np.int32)).reshape(-1, WORDS)[-1]


def plain_text(model, tokens, count, context=CONTEXT):
    tokens = list(tokens)
    for _ in range(count):
        tokens.append(int(plain_scores(model, tokens[-context:]).argmax()))
    return tokens


CACHED = {
    "gpt": lambda: cc.templates.gpt(WORDS, CONTEXT, WIDTH, 2, 2),
    "llama": lambda: cc.templates.llama(WORDS, WIDTH, 2, 6, 2),
    "by hand": lambda: Decoder(ByHand()),
    "sliding window": lambda: Decoder(ByHand(window=5)),
    "last token only": lambda: Decoder(ByHand(), lambda scores: scores[:, -1]),
    "bigram": lambda: Decoder(nn.ReLU()),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CACHED)
def test_a_cached_step_is_native_and_scores_as_the_whole_network_does(name):
    model = scrambled(CACHED[name]())
    assert model.generator.remarks == []
    next_scores, text = model.generator.scorer(), PROMPT + PROMPT[:9]
    for length in (1, 2, 5, 41, 42, 46, 50):
        expected = plain_scores(model, text[:length])
        np.testing.assert_allclose(next_scores(text[:length]), expected, atol=2e-4, rtol=1e-4)
    steps = model.generator._steps
    assert is_native(steps.for_token) and is_native(steps.for_prompt)


def test_a_text_slides_past_the_context_and_no_length_is_planned_anew(monkeypatch):
    model = scrambled(CACHED["gpt"]())
    model.generate(PROMPT, 1)
    expected = plain_text(model, PROMPT, 14)
    monkeypatch.setattr(cc.Context, "compile", None)
    assert model.generate(PROMPT, 14, temperature=0) == expected


def test_grouped_keys_are_cached_once_and_the_cache_grows(monkeypatch):
    monkeypatch.setattr(generator, "FIRST_CAPACITY", 8)
    model = scrambled(CACHED["llama"]())
    assert model.generate([1, 2, 3], 8, 0) == plain_text(model, [1, 2, 3], 8)
    _, _, *caches = model.generator._steps.for_token.graph.inputs.values()
    assert [cache.shape for cache in caches] == [(2, 16, 4)] * 4


def test_weights_are_kept_narrow_only_while_that_loses_nothing():
    model = scrambled(cc.templates.gpt(WORDS, CONTEXT, 128, 1, 2))
    weights, sizes = model.get_feature_maps(), []
    rounded = {n: (w.view(np.uint32) & 0xFFFF0000).view(np.float32) for n, w in weights.items()}
    for values in (rounded, weights):
        model.update_feature_maps(values)
        scores = model.generator.scorer()([5])
        np.testing.assert_allclose(scores, plain_scores(model, [5]), atol=1e-4)
        sizes.append(sum(block.size for block in model.generator._steps.for_token._fixed.held))
    assert sizes[0] < 0.8 * sizes[1]


def test_a_network_of_one_length_takes_shorter_texts():
    model = scrambled(Decoder(ByHand()), inputs=[cc.TensorDesc(("N", 12), "int32")])
    assert model.generator.remarks == []
    free = cc.Model(model.session.network)
    assert model.generate([4, 5], 14, 0) == plain_text(free, [4, 5], 14, context=12)


def test_a_cell_that_checks_the_length_itself_slides_at_its_limit():
    class Checking(Decoder):
        def construct(self, tokens):
            assert tokens.shape[1] <= 11
            return super().construct(tokens)

    model = scrambled(Checking(ByHand()))
    assert (model.generator.decoder.context, model.generator.remarks) == (11, [])
    assert model.generate([4, 5], 14, 0) == plain_text(model, [4, 5], 14, context=11)


def test_an_adapter_and_a_muted_head_keep_the_cache():
    design = CACHED["llama"]()
    design.adapt([node.address for node in design.nodes if node.type == "Dense"][:2], rank=2)
    model = scrambled(design)
    attention = next(node.address for node in design.nodes if "Attention" in node.type)
    for variant in (model, cc.inside.mute(model, attention, head=1)):
        assert variant.generator.remarks == []
        assert variant.generate(PROMPT[:5], 5, 0) == plain_text(variant, PROMPT[:5], 5)


def test_words_follow_a_prompt_with_one_space(tmp_path):
    (tmp_path / "text.txt").write_text("one two three " * 40)
    data = cc.data.text(tmp_path / "text.txt", context=4, tokens="words")
    design = cc.templates.gpt(data.tokenizer.size, 4, 16, 1, 2)
    cc.Trainer(design, data, steps=60, warmup_steps=1, learning_rate=0.01).train()
    model = cc.Model(design)
    assert {model.generate(prompt, 2, 0) for prompt in ("one", "one ")} == {"one two three"}


def test_a_recurrent_network_generates_and_says_why_it_is_slower():
    model = scrambled(Decoder(Recurrent()))
    with pytest.warns(GenerationWarning, match=r"whole text again.*lstm \(LSTM\)"):
        assert model.generate([1, 2], 8, 0) == plain_text(model, [1, 2], 8)


def test_a_network_that_sees_the_future_is_warned_of():
    model = scrambled(Decoder(ByHand(is_causal=False)))
    with pytest.warns(GenerationWarning, match="can see the future"):
        assert model.generate([1, 2], 3, 0) == plain_text(model, [1, 2], 3)


def test_chances_are_sampled_as_their_scores_are():
    scores, chances = (scrambled(Decoder(ByHand(), end)) for end in (lambda x: x, ops.softmax))
    assert scores.generate([3], 20, seed=1) == chances.generate([3], 20, seed=1)


@pytest.fixture
def writer(tmp_path):
    (tmp_path / "text.txt").write_text("the cat sat on the mat. é\n" * 40, encoding="utf-8")
    data = cc.data.text(tmp_path / "text.txt", context=16)
    design = cc.templates.gpt(data.tokenizer.size, 16, 32, 1, 2)
    optimizer = nn.Adam(design.cell.trainable_params(), 0.01)
    model = cc.Model(design, nn.CrossEntropyLoss(axis=-1), optimizer, seed=0)
    model.train(25, data, batch_size=16, progress=False)
    return model


def test_a_trained_model_continues_its_text_also_from_its_file(writer):
    for model in (writer, cc.Model(writer.save())):
        assert model.generate("the cat", 25, 0) == "the cat sat on the mat. é\nthe ca"
    assert (
        "".join(writer.stream("the", 9, 3.0, seed=4)) == writer.generate("the", 9, 3.0, seed=4)[3:]
    )
    assert writer.generate("the", 30, 3.0, seed=4) != writer.generate("the", 30, 3.0, seed=5)
    assert len(writer.generate("", 5)) == 5 and writer.generate("the", 0) == "the"


def test_a_text_of_one_line_is_continued_here_and_in_code(tmp_path):
    (tmp_path / "gene.txt").write_text("ACGT" * 100)
    data = cc.data.text(tmp_path / "gene.txt", context=8)
    design = cc.templates.gpt(data.tokenizer.size, 8, 16, 1, 2)
    cc.Trainer(design, data, steps=60, learning_rate=0.01, warmup_steps=5).train()
    assert cc.Model(design).generate("CG", 6, 0) == "CGTACGTA"
    assert (from_nothing := cc.Model(design).generate("", 6, 0)) in "ACGT" * 3
    design.export(tmp_path / "net.py")
    code = runpy.run_path(tmp_path / "net.py")
    assert code["generate"](code["load"](), "", 6, 0) == from_nothing


def test_generation_follows_an_edit():
    design = CACHED["gpt"]()
    model = scrambled(design)
    before = model.generate(PROMPT, 6, 0)
    design.remove(next(node for node in design.nodes if node.type == "LayerNorm").address)
    with warnings.catch_warnings(action="error"):
        assert before != model.generate(PROMPT, 6, 0) == plain_text(model, PROMPT, 6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a text"], "no tokenizer"),
        ([[]], "at least one token"),
        ([[0.5]], "list of at least one"),
        ([[WORDS]], "scores only 23"),
        ([[1], -1], "tokens must be from 0"),
        ([[1], 1, -1], "temperature"),
        ([[1], 1, 1, 0], "top_k"),
        ([[1], 1, 1, 1, "x"], "seed"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(arguments, message):
    with pytest.raises(cc.CellcraftError, match=message):
        cc.Model(CACHED["bigram"]()).stream(*arguments)


def test_a_network_of_pictures_cannot_generate():
    with pytest.raises(cc.CellcraftError, match="takes tokens"):
        cc.Model(cc.templates.lenet5()).generate("x")
