"""Imported decoders write what `transformers` writes, from a cache that is derived for them."""

import pytest
import torch
import transformers

import cellcraft as cc
from tests.kernel.cpu.comparison import is_native

pytestmark = [pytest.mark.peer, pytest.mark.filterwarnings("error:The network (reads|can see)")]

SIZES = {
    "vocab_size": 97, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4,
    "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None, "initializer_range": 0.3,
}  # fmt: skip
WIDE = {"intermediate_size": 48, "max_position_embeddings": 64}
GROUPED = WIDE | {"num_key_value_heads": 2}
FAMILIES = {
    "gpt2": {"n_positions": 64},
    "llama": GROUPED,
    "mistral": GROUPED | {"sliding_window": 6},
    "qwen3": GROUPED | {"head_dim": 16},
    "gemma2": GROUPED | {"head_dim": 8, "sliding_window": 6},
    "phi": WIDE,
    "gpt_neox": WIDE,
    "opt": {
        "ffn_dim": 48,
        "word_embed_proj_dim": 32,
        "max_position_embeddings": 64,
        "init_std": 0.3,
    },
    "gpt_bigcode": {"n_positions": 64},
    "bloom": {},
}
PROMPT = [3 + (11 * n) % 90 for n in range(9)]


def tiny(family, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES, **FAMILIES[family])
    return transformers.AutoModelForCausalLM.from_config(config, **options).eval()


def greedy(module, prompt, count):
    ids = torch.tensor([prompt])
    mask = torch.ones_like(ids)
    return module.generate(ids, attention_mask=mask, max_new_tokens=count, do_sample=False)[
        0
    ].tolist()


def assert_writes_alike(design, module):
    model = cc.Model(design)
    assert model.generate(PROMPT, 20, 0) == greedy(module, PROMPT, 20)
    assert is_native(model.generator._steps.for_token)
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_writes_what_transformers_does(family, tmp_path):
    (module := tiny(family)).save_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="as numbers"):
        design = cc.Design.from_pretrained(tmp_path)
    model = assert_writes_alike(design, module)
    if family in ("gpt2", "opt"):
        assert model.generator.decoder.context == 64


class Scores(torch.nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, input_ids, attention_mask):
        return self.module(input_ids, attention_mask=attention_mask, use_cache=False).logits


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_attention_by_hand_with_a_mask_input_from_torch_and_through_onnx(family, tmp_path):
    module, ids = tiny(family, attn_implementation="eager"), torch.tensor([PROMPT, PROMPT])
    design = cc.Design.from_torch(Scores(module), ids, torch.ones_like(ids))
    assert_writes_alike(design, module)
    design.export(tmp_path / "net.onnx", check=False)
    assert_writes_alike(cc.Design.open(tmp_path / "net.onnx"), module)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"],
)
def test_a_published_model_writes_the_text_that_transformers_does(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    module = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model, prompt = cc.Model(cc.Design.from_pretrained(name)), "In 東京, the café's owner said:"
    expected = greedy(module, tokenizer(prompt).input_ids, 40)
    assert model.generate(prompt, 40, 0) == tokenizer.decode(expected, skip_special_tokens=True)
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": "What is the capital of France?"}]
        start = tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids
        reply = tokenizer.decode(greedy(module, start, 40)[len(start) :], skip_special_tokens=True)
        assert model.chat(messages, 40, 0) == reply
