"""What saving during a run costs, and how much a kill could lose.

    python -m benchmarks.saving [seconds]

Each network trains from the designer's Train button, without a browser, with its design in a file.
Every save is timed: the design's, which the training waits for, and the run's, which is written
meanwhile. On one core both count in full.
"""

import contextlib
import itertools
import sys
import tempfile
import time
from unittest import mock

import numpy as np

import cellcraft as cc
from cellcraft.training.keeping import Keeper
from cellcraft_widgets.autosave import Autosave
from tests.widgets.view import View, wait_until

WORKLOADS = {"lenet5": (1, 28, 28), "resnet18": (3, 32, 32)}


@contextlib.contextmanager
def timed(owner, name):
    """Collects the start and the end of each call of a method."""
    spans, method = [], getattr(owner, name)

    def timing(*arguments):
        started = time.monotonic()
        method(*arguments)
        spans.append((started, time.monotonic()))

    with mock.patch.object(owner, name, timing):
        yield spans


def longest_loss(spans, start):
    """A kill loses all since the beginning of the last save that had ended."""
    saves = [(start, start), *(span for span in spans if span[0] >= start)]
    return max(later[1] - earlier[0] for earlier, later in itertools.pairwise(saves))


def measure(template, shape, seconds):
    random = np.random.default_rng(0)
    np.savez("data.npz", x=random.random((2000, *shape), np.float32), y=np.arange(2000) % 10)
    with (
        timed(Autosave, "save_now") as designs,
        timed(Keeper, "on_train_steps_end") as readings,
        timed(Keeper, "_write") as runs,
    ):
        view = View(getattr(cc.templates, template)())
        view.design.configure(data="file", data_path="data.npz", epochs=10**6)
        view.ask("fit_network")
        view.ask("save_as", name=template)
        view.ask("train")
        wait_until(lambda: view.state["training"]["phase"] == "running")
        start = time.monotonic()
        time.sleep(seconds)
        end = time.monotonic()
        view.workbench.close()
    waiting, beside = (
        sum(b - a for a, b in spans if start <= a < end) / seconds
        for spans in (designs + readings, runs)
    )
    loss = max(longest_loss(spans, start) for spans in (designs, runs))
    megabytes = 4e-6 * view.design.summary().parameters
    print(
        f"{template}, {megabytes:.1f} MB: training waits {waiting:.2%} of the time, writing beside "
        f"it takes {beside:.2%}, and {loss:.0f} s are at risk"
    )


def main():
    seconds = float(sys.argv[1]) if sys.argv[1:] else 180
    for template, shape in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            measure(template, shape, seconds)


if __name__ == "__main__":
    main()
