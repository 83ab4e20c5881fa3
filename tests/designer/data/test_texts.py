import numpy as np
import pytest

import cellcraft as cc
from cellcraft.data.aligning import as_trained
from cellcraft.design.weights.meaning import Meaning
from cellcraft_kernel.data.preprocessing import make_batch

MOODS = ("bad", "good")
REVIEWS = [f"The phone, I say, is really {MOODS[n % 2]} for word{n}" for n in range(40)]


def written(tmp_path, lines, name="reviews.tsv"):
    (tmp_path / name).write_text("\n".join(lines), "utf-8")
    return tmp_path / name


@pytest.mark.parametrize(
    "lines",
    [
        [f"{text}\t{MOODS[n % 2]}" for n, text in enumerate(REVIEWS)],
        [f"{MOODS[n % 2]}\t{text}" for n, text in enumerate(REVIEWS)],
        ["id,mood,review", *(f'{n},{MOODS[n % 2]},"{text}"' for n, text in enumerate(REVIEWS))],
    ],
)
def test_a_column_of_text_needs_no_option(tmp_path, lines):
    data = cc.data.load(written(tmp_path, lines))
    assert (len(data), data.classes, data.modality) == (40, MOODS, "text")
    assert list(data.texts) == REVIEWS
    assert data.tokenizer.decode(data.inputs[3]) == REVIEWS[3].lower()
    assert Meaning.from_text(Meaning(data.encoding).to_text(), "").encoding == data.encoding


@pytest.mark.parametrize("stream", [False, True])
def test_the_vocabulary_is_the_training_parts(stream):
    train, test = cc.data.load(REVIEWS, [0, 1] * 20, stream=stream).split(normalize=True)
    own = {text.split()[-1] for text in train.texts}
    assert {token for token in test.tokenizer.tokens if token.startswith("word")} == own
    assert (test.inputs[:][:, -1] == test.tokenizer.unknown).all()
    assert train.split()[0].encoding == test.encoding
    short = make_batch(["Really good"], train.encoding.steps, "x")
    assert test.tokenizer.pieces(short) == ["really", "good", *["<pad>"] * 9]


def test_other_columns_become_words_and_raw_rows_read_alike(tmp_path):
    rows = [{"price": n * n, "shop": "ab"[n % 2], "review": t} for n, t in enumerate(REVIEWS)]
    lines = ["\t".join(map(str, [*row.values(), n % 3])) for n, row in enumerate(rows)]
    path = written(tmp_path, ["price\tshop\treview\tstars", *lines])
    data = cc.data.load(path, text=["review"])
    assert data.texts[39] == f"price_8 shop_b {REVIEWS[39]}"
    assert any("price, shop" in note for note in data.notes)
    assert (make_batch(rows, data.encoding.steps, "x") == data.inputs).all()
    few = written(tmp_path, ["price\tshop\treview", lines[39][:-2]], "few.tsv")
    assert (cc.data.load(few, like=data).inputs == data.inputs[39]).all()


def test_names_are_read_by_character_and_long_texts_are_cut_with_a_note():
    assert cc.data.load(["Anna", "Bob"], ["a", "b"]).tokenizer.unit == "characters"
    assert "40 text(s) are cut after 4" in " ".join(cc.data.load(REVIEWS, context=4).notes)


def test_folders_of_texts_are_classes(tmp_path):
    for number, text in enumerate(REVIEWS):
        (tmp_path / MOODS[number % 2]).mkdir(exist_ok=True)
        written(tmp_path / MOODS[number % 2], [text], f"{number}{'.txt' * (number < 30)}")
    written(tmp_path, ["About these"], "README")
    data = cc.data.load(tmp_path)
    assert data.class_counts() == {"bad": 20, "good": 20}
    assert list(data.texts) == REVIEWS[::2] + REVIEWS[1::2]
    assert "README" in data.notes[0]


def test_a_trained_network_gets_texts_in_its_own_tokens(tmp_path):
    trained, other = (cc.data.load(t, [0, 1] * 5) for t in (REVIEWS[:10], REVIEWS[8:18]))
    met = as_trained(other, trained.encoding, None, None)
    assert (met.data.inputs[:2] == trained.inputs[8:]).all()
    trained = cc.data.text(written(tmp_path, ["abcd" * 9]), 4)
    met = as_trained(cc.data.text(written(tmp_path, ["db" * 9]), 4), trained.encoding, None, None)
    assert met.data.inputs[0].tolist() == [3, 1, 3, 1]
    assert np.shares_memory(*met.data.columns)


@pytest.mark.parametrize("stream", [False, True])
def test_the_ranges_beside_a_text_are_the_training_parts_and_stay_so(tmp_path, stream):
    rows = [{"price": n * n, "review": text} for n, text in enumerate(REVIEWS)]
    lines = [f"{row['price']}\t{row['review']}\t{n}.5" for n, row in enumerate(rows)]
    path = written(tmp_path, ["price\treview\tscore", *lines])
    data = cc.data.load(path, text=["review"], stream=stream)
    train, test = data.split(0.5)
    learned, held_out = (part.labels.ravel().astype(int) for part in (train, test))
    edges = np.quantile(learned**2, np.arange(1, 8) / 8, method="higher")
    assert train.encoding.steps[0].edges[0] == tuple(edges) != data.encoding.steps[0].edges[0]
    wanted = make_batch(rows, train.encoding.steps, "x")
    assert (test.inputs[:] == wanted[held_out]).all()
    met = as_trained(data, train.encoding, None, None)
    assert not met.misfit
    assert (met.data.inputs[:] == wanted).all()
