"""Checks the GPU device on a real card, and times a float32 training step beside PyTorch eager.

    uv run python benchmarks/gpu.py [WORKLOAD…] [--torch PYTHON] [--no-tests]

PYTHON is that of an environment with PyTorch for CUDA. Each side runs in a process of its own,
with its samples on the card and TF32 off, and is credited with its shortest epoch. The exit status
is 1 if a test fails or a ratio is below the aim.
"""

import argparse
import itertools
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from workloads import LEARNING_RATE, MOMENTUM, WORKLOADS, Workload, make_batch

ROOT = Path(__file__).resolve().parents[1]
AIMS = {"mlp": 1.5, "lenet5": 1.5, "resnet8": 1.0, "encoder": 1.0}
EPOCHS, STEPS = 6, 200


def samples(workload: Workload) -> tuple[Any, Any, int]:
    inputs, labels = make_batch(workload, True)
    return np.concatenate([inputs] * STEPS), np.concatenate([labels] * STEPS), len(inputs)


def in_cellcraft(workload: Workload, device: str = "GPU") -> list[float]:
    """When each epoch ended."""
    import cellcraft as cc
    from in_cellcraft import chain

    ends = []

    class Clock(cc.train.Callback):
        def epoch_end(self, _: object) -> None:
            ends.append(time.perf_counter())

    network, (inputs, labels, batch) = chain(workload.layers), samples(workload)
    optimizer = cc.nn.Momentum(network.trainable_params(), LEARNING_RATE, MOMENTUM)
    model = cc.Model(network, cc.nn.CrossEntropyLoss(), optimizer, context=cc.Context(device))
    model.train(EPOCHS, cc.data.Dataset(inputs, labels).batch(batch), [Clock()], progress=False)
    return ends


def in_torch(workload: Workload, device: str = "cuda") -> list[float]:
    import torch

    from in_torch import chain

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    network, (*columns, batch) = chain(workload.layers).to(device), samples(workload)
    inputs, labels = (torch.from_numpy(column).to(device) for column in columns)
    optimizer = torch.optim.SGD(network.parameters(), LEARNING_RATE, MOMENTUM, fused=True)
    ends = []
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(inputs), device=device).split(batch):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(inputs[rows]), labels[rows])
            loss.backward()
            optimizer.step()
        loss.item()
        ends.append(time.perf_counter())
    return ends


SIDES = {"cellcraft": in_cellcraft, "torch": in_torch}


def step_seconds(python: Path, side: str, workload: str) -> float:
    command = [str(python), __file__, workload, "--side", side]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(AIMS), help=", ".join(AIMS))
    parser.add_argument("--torch", type=Path, default=Path(sys.executable), metavar="PYTHON")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(AIMS):
        parser.error(f"There is no workload {', '.join(sorted(unknown))}.")
    if options.side:
        ends = SIDES[options.side](WORKLOADS[options.workloads[0]])
        print(min(end - start for start, end in itertools.pairwise(ends)) / STEPS)
        return 0

    from cellcraft_kernel.devices.availability import device_status

    if not (card := device_status("GPU")).available:
        raise SystemExit(card.detail)
    tests = [sys.executable, "-m", "pytest", "-m", "not peer", "tests/kernel/cuda/on_device"]
    if not options.no_tests and subprocess.run(tests, cwd=ROOT, check=False).returncode:
        return 1
    if not options.torch.exists():
        raise SystemExit(f"{options.torch} is missing. Name a Python with PyTorch in --torch.")
    print(f"{card.detail}\n\n| workload | Cellcraft, ms | PyTorch, ms | ratio | aim |")
    print("|---|---|---|---|---|")
    falls_short = False
    for name in options.workloads:
        ours = step_seconds(Path(sys.executable), "cellcraft", name)
        theirs = step_seconds(options.torch, "torch", name)
        ratio = theirs / ours
        falls_short |= ratio < AIMS[name]
        print(f"| {name} | {1e3 * ours:.3f} | {1e3 * theirs:.3f} | {ratio:.2f} | {AIMS[name]} |")
    return int(falls_short)


if __name__ == "__main__":
    sys.exit(main())
