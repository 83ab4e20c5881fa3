"""Times Cellcraft beside PyTorch and onnxruntime, and prints the table of docs/performance.md.

    uv run python benchmarks/speed.py [WORKLOAD…] [--threads 1 2] [--chart speed.svg]

The contenders take turns, and each is credited with its shortest call. The exit status is 1 if a
ratio is below the least that the project accepts.
"""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from chart import draw
from contender import Contender
from peak import peak_flops
from workloads import WORKLOADS, count_flops

NAMES = {"cellcraft": "Cellcraft", "torch": "PyTorch", "onnxruntime": "onnxruntime"}
LEAST_RATIOS = {
    "training": {
        "mlp": 1.5, "lenet5": 2.0, "resnet8": 1.6, "mobile": 1.6, "encoder": 1.4,
        "lstm": 1.0, "unet": 1.0, "odd": 1.0,
    },
    "inference": {
        "mlp": 1.0, "lenet5": 1.0, "resnet8": 1.1, "mobile": 1.0, "encoder": 1.1, "resnet18": 1.0,
    },
}  # fmt: skip


class Result(NamedTuple):
    mode: str
    workload: str
    threads: int
    seconds: dict[str, float]

    @property
    def peer(self) -> str:
        return min(self.seconds.keys() - {"cellcraft"}, key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.peer] / self.seconds["cellcraft"]

    @property
    def falls_short(self) -> bool:
        return self.ratio < LEAST_RATIOS[self.mode][self.workload]

    def row(self, peak: float) -> str:
        flops = count_flops(WORKLOADS[self.workload], self.mode == "training")
        ours, theirs = (1e3 * self.seconds[name] for name in ("cellcraft", self.peer))
        cells = [
            self.mode, self.workload, self.threads, f"{ours:#.3g}".rstrip("."),
            f"{theirs:#.3g}".rstrip("."), NAMES[self.peer],
            f"{self.ratio:.2f}{' (short)' * self.falls_short}",
            LEAST_RATIOS[self.mode][self.workload],
            f"{flops / self.seconds['cellcraft'] / (peak * self.threads):.0%}",
        ]  # fmt: skip
        return f"| {' | '.join(map(str, cells))} |"


def measure(
    options: argparse.Namespace, threads: int, versions: dict[str, str]
) -> Iterator[Result]:
    with contextlib.ExitStack() as stack:
        contenders = [stack.enter_context(contextlib.closing(Contender(n, threads))) for n in NAMES]
        versions.update({NAMES[each.name]: each.ask("version") for each in contenders})
        for mode in options.modes:
            running = contenders[:2] if mode == "training" else contenders
            for workload in [name for name in options.workloads if name in LEAST_RATIOS[mode]]:
                for contender in running:
                    contender.ask("build", workload, mode == "training")
                rounds = [[c.ask("time", 0.1) for c in running] for _ in range(options.rounds)]
                shortest = map(min, zip(*rounds, strict=True))
                yield Result(mode, workload, threads, dict(zip(NAMES, shortest, strict=False)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--modes", nargs="+", choices=LEAST_RATIOS, default=list(LEAST_RATIOS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=10, help="turns that each contender gets")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the ratios in")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(unknown)}")

    peak, versions, results = peak_flops(), {}, []
    print(
        "| mode | workload | threads | Cellcraft, ms | peer, ms | peer | ratio | least | of peak |"
    )
    print("|---|---|--:|--:|--:|---|--:|--:|--:|")
    for threads in options.threads:
        for result in measure(options, threads, versions):
            results.append(result)
            print(result.row(peak), flush=True)
    print(f"\nOne core's peak: {peak / 1e9:.0f} GFLOP/s.")
    print(", ".join(f"{name} {version}" for name, version in versions.items()))
    if options.chart:
        bars = [(r.mode, r.workload, r.threads, r.ratio) for r in results]
        options.chart.write_text(draw(bars), encoding="utf-8")
    return any(result.falls_short for result in results)


if __name__ == "__main__":
    raise SystemExit(main())
