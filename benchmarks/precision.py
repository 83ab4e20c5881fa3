"""What bfloat16 and int8 cost in accuracy: `python -m benchmarks.precision [pictures] [text]`.

Each network trains twice from the same seed, and is tested in float32. It fails if bfloat16 loses
more than half a point or 0.03 of loss, or if int8 loses more than 1.5 points or is not under 45% of
the size.
"""

import argparse
import gzip
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cellcraft as cc
from cellcraft_kernel.devices.cpu.target import host
from tests import reference

Row = tuple[str, float, float, bool]
"""A figure's name, its value in float32 and in the narrower numbers, and whether that passes."""


def fashion(part: str) -> Any:
    def stored(name: str, header: int) -> np.ndarray:
        content = reference.path("data", "fashion-mnist", f"{part}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(content), np.uint8, offset=header)

    images = stored("images-idx3", 16).reshape(-1, 1, 28, 28) / np.float32(255)
    return cc.data.Dataset(images, stored("labels-idx1", 8).astype(np.int32))


def trained(template: Callable[[], cc.Design], data: Any, **settings: Any) -> Iterator[cc.Design]:
    for precision in ("float32", "bfloat16"):
        cc.set_seed(0)
        cc.Trainer(design := template(), data, precision=precision, threads=1, **settings).train()
        yield design


def pictures() -> Iterator[Row]:
    train, test = fashion("train"), fashion("t10k")

    def accuracy(design: cc.Design) -> float:
        model = cc.Model(design)
        return 100 * sum((model.predict(x).argmax(1) == y).sum() for x, y in test) / len(test)

    def size(design: cc.Design) -> float:
        with tempfile.TemporaryDirectory() as folder:
            design.export(path := Path(folder, "net.onnx"))
            return path.stat().st_size / 1000

    settings = {"epochs": 2, "batch_size": 64, "schedule": "cosine", "learning_rate": 0.003}
    wide, narrow = trained(cc.templates.resnet8, train, **settings)
    small = wide.quantize(train)
    usual, in_bfloat16, in_int8 = map(accuracy, (wide, narrow, small))
    yield "ResNet-8 trained in bfloat16: accuracy, %", usual, in_bfloat16, in_bfloat16 > usual - 0.5
    yield "ResNet-8 quantized to int8: accuracy, %", usual, in_int8, in_int8 > usual - 1.5
    before, after = size(wide), size(small)
    yield "ResNet-8 quantized to int8: ONNX file, kB", before, after, after < 0.45 * before


def text() -> Iterator[Row]:
    train, test = cc.data.text(reference.path("data", "text", "tiny-shakespeare.txt")).split(0.1)

    def loss(design: cc.Design) -> float:
        model = cc.Model(design, cc.nn.CrossEntropyLoss(axis=-1), metrics={"loss"})
        return float(model.eval(test)["loss"])

    wide, narrow = trained(cc.templates.gpt, train)
    usual, in_bfloat16 = loss(wide), loss(narrow)
    yield "GPT trained in bfloat16: test loss", usual, in_bfloat16, in_bfloat16 < usual + 0.03
    yield "GPT quantized to int8: test loss", usual, loss(wide.quantize(train)), True


def main() -> None:
    jobs = {"pictures": pictures, "text": text}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs), help=", ".join(jobs))
    names, misses = parser.parse_args().jobs, 0
    if not host().multiplies_bfloat16:
        print("This processor trains in float32 either way, so bfloat16 is not being measured.")
    print("| figure | float32 | narrow |\n|---|--:|--:|")
    for title, usual, narrow, passes in (row for name in names for row in jobs[name]()):
        bold, misses = "**" * (not passes), misses + (not passes)
        print(f"| {title} | {usual:.4g} | {bold}{narrow:.4g}{bold} |", flush=True)
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
