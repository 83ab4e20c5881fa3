"""The share of public architectures that open and match: `python -m benchmarks.pytorch_models`.

It takes `transformers`, `timm` or `torchvision`, and then names to try in place of its own list.
Each model has random weights. It matches if its outputs at another batch size and length are
PyTorch's, and `to_torch` has its `state_dict` keys and outputs.
"""

import sys
import warnings
from collections import Counter
from functools import partial

import torch

from tests.designer.pytorch import agreement, zoo

EVERY = 4
"""Of the `transformers` families and `timm` modules in alphabetical order, each fourth is tried."""
MOST_PARAMETERS = 40_000_000
SMALL = {
    32: "hidden_size d_model n_embd dim embed_dim emb_dim embedding_size word_embed_proj_dim",
    48: "intermediate_size encoder_ffn_dim decoder_ffn_dim d_ff ffn_dim moe_intermediate_size",
    4: "num_attention_heads num_key_value_heads n_head n_heads encoder_attention_heads "
    "decoder_attention_heads num_experts num_local_experts n_routed_experts",
    2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers "
    "num_experts_per_tok",
    8: "head_dim d_kv",
    97: "vocab_size",
    1: "pad_token_id bos_token_id eos_token_id decoder_start_token_id",
}


def pictures(side):
    return lambda batch, length: (torch.randn(batch, 3, side, side),)


def small_transformer(class_name, inputs):
    import transformers

    cls = getattr(transformers, class_name)
    usual = cls.config_class().to_dict()
    sizes = {key: size for size, keys in SMALL.items() for key in keys.split()}
    settings = {key: size for key, size in sizes.items() if isinstance(usual.get(key), int)}
    config = cls.config_class(**settings, **({"use_cache": False} if "use_cache" in usual else {}))
    with torch.device("meta"):
        require_small(cls(config))
    side = usual.get("image_size", 224)
    return cls(config), pictures(side) if inputs == "image" else partial(zoo.inputs, inputs)


def transformers_models():
    from transformers.models.auto import modeling_auto as tables

    families = {}
    for table, inputs in (
        (tables.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "tokens"),
        (tables.MODEL_FOR_MASKED_LM_MAPPING_NAMES, "masked"),
        (tables.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES, "pair"),
        (tables.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES, "image"),
    ):
        for kind, names in table.items():
            first = names if isinstance(names, str) else names[0]
            families[kind] = partial(small_transformer, first, inputs)
    return dict(sorted(families.items())), EVERY


def timm_models():
    import timm

    def smallest(module):
        def size(name):
            with torch.device("meta"):
                return sum(each.numel() for each in timm.create_model(name).parameters())

        name = min(timm.list_models(module=module)[:6], key=size)
        model = require_small(timm.create_model(name))
        return model, pictures(model.pretrained_cfg["input_size"][-1])

    return {name: partial(smallest, name) for name in sorted(timm.list_modules())}, EVERY


def torchvision_models():
    from torchvision import models

    def build(name):
        return require_small(models.get_model(name)), pictures(299 if "inception" in name else 96)

    names = (
        "convnext_tiny densenet121 efficientnet_b0 googlenet inception_v3 mnasnet0_5 mobilenet_v2 "
        "mobilenet_v3_small regnet_y_400mf resnet18 resnext50_32x4d shufflenet_v2_x0_5 "
        "squeezenet1_1 swin_t swin_v2_t"
    )
    return {name: partial(build, name) for name in names.split()}, 1


def require_small(model):
    if sum(each.numel() for each in model.parameters()) > MOST_PARAMETERS:
        raise MemoryError("too large")
    return model


def outcome(build):
    torch.manual_seed(0)
    try:
        module, inputs = build()
        examples, others = inputs(2, 7), inputs(3, 11)
        agreement.call(module.eval(), others)
    except Exception as error:
        return "left out", error
    try:
        design = agreement.imported(module, examples)
        design.require_runnable()
    except Exception as error:
        return "does not open", error
    try:
        if any(isinstance(size, int) for size in next(iter(design.inputs.values())).shape[:1]) or [
            desc for desc in design.inputs.values() if desc.rank == 2 and desc.shape[1] in (5, 7)
        ]:
            agreement.assert_same_outputs(design, module, examples, 1e-3)
            return "matches at the examples' sizes only", ""
        agreement.assert_same_outputs(design, module, others, 1e-3)
        agreement.assert_goes_back(design, module, others)
    except Exception as error:
        return "differs", error
    return "matches", ""


def main(library="transformers", *chosen):
    warnings.simplefilter("ignore")
    listings = (transformers_models, timm_models, torchvision_models)
    builders, step = next(each for each in listings if each.__name__.startswith(library))()
    counts = Counter()
    for name in chosen or list(builders)[::step]:
        result, cause = outcome(builders[name])
        counts[result] += 1
        print(f"{name}: {result}. {' '.join(str(cause).split()):.400}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
