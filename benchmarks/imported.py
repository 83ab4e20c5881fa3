"""Imported ONNX models in Cellcraft beside onnxruntime: `python -m benchmarks.imported [NAME…]`.

The two take turns on the same inputs, and each figure is the shortest of all calls.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime

import cellcraft as cc
from tests import reference

Case = tuple[str, Path, dict[str, np.ndarray]]


def cases() -> Iterator[Case]:
    for entry in json.loads((reference.FOLDER / "models" / "index.json").read_text()):
        if entry["format"] == "onnx":
            path = reference.FOLDER / "models" / entry["files"][0]
            with np.load(path.with_suffix(".npz")) as stored:
                yield entry["name"], path, {k[3:]: stored[k] for k in stored if k[:3] == "in:"}
    from huggingface_hub import hf_hub_download

    ids = np.random.default_rng(0).integers(1000, 20_000, (1, 128))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    yield "minilm", Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), inputs


def shortest(call: Callable[[], object], seconds: float) -> float:
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(path: Path, inputs: dict[str, np.ndarray], threads: int, rounds: int) -> list[float]:
    design = cc.Design.open(path)
    model = cc.Model(design.cell, context=cc.Context(threads=threads))
    arrays = [inputs[name] for name in design.inputs]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = onnxruntime.InferenceSession(path, options)
    calls = lambda: model.predict(*arrays), lambda: session.run(None, inputs)
    return list(np.min([[shortest(call, 0.15) for call in calls] for _ in range(rounds)], axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print("| model | Cellcraft, ms | onnxruntime, ms | ratio |\n|---|--:|--:|--:|")
    for name, path, inputs in cases():
        if name in arguments.names or not arguments.names:
            ours, theirs = compare(path, inputs, arguments.threads, arguments.rounds)
            print(f"| {name} | {ours * 1e3:.3g} | {theirs * 1e3:.3g} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
