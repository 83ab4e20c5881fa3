"""How exported code reads the prompts of a language model."""

import runpy

import cellcraft as cc
from tests.designer import designs


def test_the_next_token_follows_each_prompts_own_end(tmp_path):
    (tmp_path / "text.txt").write_text("abcdefgh" * 20)
    data = cc.data.text(tmp_path / "text.txt", context=4)
    design = designs.chain(("Embedding", {"vocab_size": 8, "embedding_size": 8}), shape=("N", "T"))
    design.set("x", dtype="int32")
    cc.Trainer(design, data, steps=30, learning_rate=0.1).train()
    design.export(tmp_path / "net.py")
    module = runpy.run_path(str(tmp_path / "net.py"))
    assert module["predict"](module["load"](), ["a", "abc", "abcdefg"]) == ["b", "d", "h"]
