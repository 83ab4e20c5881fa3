"""The tokenizer of a published model, by the model's name or folder."""

from functools import partial
from pathlib import Path
from typing import Any

from cellcraft_kernel.data.tokenizers import Tokenize
from cellcraft_kernel.errors import FileError, UnsupportedError
from cellcraft_kernel.generation.chat import Template

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json")


def tokenizer_of_model(name: str, config: Any = None) -> Tokenize | None:
    """A published model's tokenizer, if a design can hold it. None of the model's code runs."""
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise UnsupportedError(
            "A published model's tokenizer needs transformers. Run `pip install transformers`."
        ) from None
    # Without any of its files, `transformers` makes up a tokenizer that knows no words.
    if Path(name).is_dir() and not any(Path(name, file).exists() for file in _TOKENIZER_FILES):
        return None
    tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if not hasattr(tokenizer, "backend_tokenizer"):
        return None
    ends = (tokenizer.pad_token_id, getattr(config, "pad_token_id", None), tokenizer.eos_token_id)
    limits = (tokenizer.model_max_length, getattr(config, "max_position_embeddings", None), 10**6)
    padding = next((each for each in ends if isinstance(each, int)), 0)
    definition = tokenizer.backend_tokenizer.to_str()
    # `transformers` runs a template in Jinja's sandbox.
    render = partial(tokenizer.apply_chat_template, tokenize=False, add_generation_prompt=True)
    chat = tuple((tokenizer.chat_template and Template.learned(render)) or ())
    longest = min(filter(None, limits))
    return Tokenize(definition, padding, longest, tokenizer.eos_token_id, chat=chat)


def named_tokenizer(name: str) -> Tokenize:
    """The tokenizer that a user named in place of characters or words."""
    try:
        tokenizer = tokenizer_of_model(name)
    except (OSError, ValueError) as error:
        raise FileError(
            f"{name!r:.100} is not characters, words, or a model whose tokenizer could be read: "
            f"{str(error).strip().splitlines()[0]:.200}"
        ) from None
    if tokenizer is None:
        raise FileError(f"{name:.100} has no tokenizer that can be saved with a design.")
    return tokenizer
