"""Data-parallel training on two local workers beside one process, each on one core.

python -m benchmarks.cluster
unshare --net python -m benchmarks.cluster --delays   # as root, on Linux
"""

import sys
import time

import distributed
import numpy as np

import cellcraft as cc
from cellcraft import nn
from cellcraft.cluster.connection import local_cluster
from cellcraft.cluster.data_parallel import sharded
from cellcraft_kernel.data.batches import Batches

CASES = [
    ("lenet5", 64), ("lenet5", 2048), ("resnet8", 64), ("resnet8", 128), ("resnet8", 512),
    ("resnet8", 2048), ("resnet18", 8), ("resnet18", 32),
]  # fmt: skip
DELAYS, DELAYED_CASES = (0, 1, 10), [("resnet8", 64), ("resnet8", 512)]
STEPS, REPEATS = 3, 3


def seconds_a_step(model: cc.Model, data: cc.data.Dataset) -> float:
    started = time.perf_counter()
    model.train(1, data, progress=False)
    return (time.perf_counter() - started) / STEPS


def measure(client: distributed.Client, name: str, batch: int) -> str:
    design, random = cc.templates.TEMPLATES[name](), np.random.default_rng(0)
    (desc,) = design.inputs.values()
    images = random.random((batch * STEPS, *desc.shape[1:]), "float32")
    data = cc.data.Dataset(images, random.integers(10, size=len(images))).batch(batch)
    optimizer = nn.Momentum(design.cell.trainable_params(), 0.001, 0.9)
    model = cc.Model(design, nn.CrossEntropyLoss(), optimizer, context=cc.Context(threads=1))
    alone = min(seconds_a_step(model, data) for _ in range(REPEATS + 1))
    timings = []
    with sharded(model, Batches(data, None, None), 2, client) as steps:
        for _ in range(REPEATS + 1):
            steps.seconds = steps.waiting_seconds = 0.0
            timings.append((seconds_a_step(model, data), steps.waiting_seconds / STEPS))
    shared, waiting = min(timings[1:])
    megabytes = design.summary().trainable * 4 / 1e6
    return (
        f"| {name} | {megabytes:.2f} | {batch} | {alone * 1e3:.1f} | {shared * 1e3:.1f} | "
        f"{alone / shared:.2f} | {waiting * 1e3:.0f} ms, {waiting / shared:.0%} |"
    )


def across_delayed_links() -> None:
    """Each worker is in a network namespace of its own, behind a link that delays both ways."""
    from tests.platforms.network import cluster

    with cluster() as hosts:
        workers = [hosts.add_worker() for _ in range(2)]
        client = hosts.connect(2)
        for milliseconds in DELAYS:
            for worker in workers:
                worker.delay = milliseconds / 1000
            for name, batch in DELAYED_CASES:
                print(measure(client, name, batch), f"{milliseconds} ms each way", flush=True)


def main() -> None:
    times = "one process, ms | two workers, ms"
    print(f"| network | weights, MB | batch | {times} | speed-up | communicating |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    if "--delays" in sys.argv:
        across_delayed_links()
        return
    with local_cluster(2) as cluster, distributed.Client(cluster) as client:
        for name, batch in CASES:
            print(measure(client, name, batch), flush=True)


if __name__ == "__main__":
    main()
