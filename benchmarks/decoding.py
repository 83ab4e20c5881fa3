"""Greedy decoding of published models, beside `transformers` on the same threads.

    uv run --extra torch python -m benchmarks.decoding [MODEL...] [--threads N]

The contenders take turns, and each is credited with its best round: the new tokens over the time of
the whole call, which includes reading the prompt. `transformers` runs in float32, and also in the
file's own dtype if that is narrower. It fails unless Cellcraft writes the text that float32 does,
at least 1.5 times as fast as the faster of the two.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
import transformers

import cellcraft as cc

MODELS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
PROMPT = "Once upon a time, in a village at the edge of a great forest, there lived"
TARGET = 1.5


def contenders(name: str, threads: int, tokens: int) -> dict[str, Callable[[], list[int]]]:
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT).input_ids
    model = cc.Model(cc.Design.from_pretrained(name), context=cc.Context(threads=threads))
    found = {"Cellcraft": lambda: model.generate(prompt, tokens, temperature=0)[len(prompt) :]}

    def in_transformers(peer: transformers.PreTrainedModel) -> list[int]:
        ids = torch.tensor([prompt])
        with torch.inference_mode():
            text = peer.generate(
                ids, attention_mask=torch.ones_like(ids), max_new_tokens=tokens, do_sample=False
            )
        return text[0, len(prompt) :].tolist()

    own = transformers.AutoConfig.from_pretrained(name).dtype or torch.float32
    for dtype in dict.fromkeys([torch.float32, own]):
        peer = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        found[str(dtype).removeprefix("torch.")] = partial(in_transformers, peer)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--processor-time", action="store_true", help="for one thread under load")
    options = parser.parse_args()
    clock = time.process_time if options.processor_time else time.perf_counter
    torch.set_num_threads(options.threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    print("| model | threads | Cellcraft, tokens/s | transformers, tokens/s | ratio | same text |")
    print("|---|--:|--:|--:|--:|---|")
    is_met = True
    for name in options.models:
        writers = contenders(name, options.threads, options.tokens)
        rates, texts = dict.fromkeys(writers, 0.0), {}
        for _ in range(options.rounds):
            for writer, write in writers.items():
                start = clock()
                texts[writer] = write()
                rates[writer] = max(rates[writer], len(texts[writer]) / (clock() - start))
        ours, is_same = rates.pop("Cellcraft"), texts["Cellcraft"] == texts["float32"]
        peers = ", ".join(f"{rate:.1f} in {dtype}" for dtype, rate in rates.items())
        ratio, same = ours / max(rates.values()), "yes" if is_same else "no"
        print(f"| {name} | {options.threads} | {ours:.1f} | {peers} | {ratio:.2f} | {same} |")
        is_met &= is_same and ratio >= TARGET
    sys.exit(0 if is_met else f"The target is the same text, {TARGET} times as fast.")


if __name__ == "__main__":
    main()
