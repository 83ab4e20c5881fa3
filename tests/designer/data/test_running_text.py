import numpy as np
import pytest

import cellcraft as cc
from cellcraft.data import corpus
from cellcraft.design.weights.meaning import Meaning

VERSE = "To be, or not to be: that's the question.\nWhether 'tis nobler (in the mind)!\n"


@pytest.fixture
def verse(tmp_path):
    (tmp_path / "verse.txt").write_text(VERSE * 20)
    return tmp_path / "verse.txt"


def test_each_label_is_the_next_character_and_windows_take_no_memory(verse):
    data = cc.data.text(verse, context=8)
    assert data.tokenizer.tokens == tuple(sorted(set(VERSE)))
    assert data.tokenizer.decode(data.inputs[:2]) == VERSE[:16]
    assert data.tokenizer.decode(data.labels[:2]) == VERSE[1:17]
    assert np.shares_memory(data.inputs, data.labels)
    assert Meaning.from_text(Meaning(data.encoding).to_text(), "").encoding == data.encoding


def test_training_starts_at_every_offset_and_never_reaches_the_test_part(tmp_path):
    (tmp_path / "a.txt").write_text("".join(map(chr, range(200, 281))), "utf-8")
    train, test = cc.data.text(tmp_path / "a.txt", context=8).split(0.2)
    assert test.labels.ravel().tolist() == list(range(65, 81))
    batches = [train.gather(np.arange(8), (0, epoch)) for epoch in range(100)]
    inputs, labels = np.concatenate(batches, 1)
    assert set(inputs[:, 0]) == set(range(57))
    assert (labels == inputs[:, :1] + np.arange(1, 9)).all()
    assert not test.varies
    assert not train[[0, 2]].varies


def test_words_read_alike_in_any_size_of_part(verse, monkeypatch):
    whole = cc.data.text(verse, 8, tokens="words")
    assert whole.tokenizer.decode(whole.inputs[:2]).startswith(VERSE[:49])
    monkeypatch.setattr(corpus, "CHARACTERS_AT_A_TIME", 17)
    assert (cc.data.text(verse, 8, tokens="words").inputs == whole.inputs).all()


def test_an_unknown_character_is_named_in_a_prompt_and_counted_in_a_file(verse, tmp_path):
    data = cc.data.text(verse, 8)
    with pytest.raises(cc.CellcraftError, match="'é'"):
        data.tokenizer.encode("To bé")
    (tmp_path / "other.txt").write_bytes("To bé or not to bé\r\n".encode())
    other = cc.data.text(tmp_path / "other.txt", 8, like=data)
    assert data.tokenizer.decode(other.labels) == "o b or not to b\n"
    assert "Left out 2 character(s)" in other.notes[0]
