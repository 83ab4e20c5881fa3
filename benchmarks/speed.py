"""Times Cellcraft beside its peers, and prints the tables of docs/performance.md.

    uv run python benchmarks/speed.py [WORKLOAD…] [--jobs JOB…] [--only ENTRANT…] [--threads 1 2]

The contenders take turns, and each is credited with its shortest call. The exit status is 1 if a
ratio is below the least that the project accepts.
"""

import argparse
import contextlib
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cellcraft_kernel.devices.cpu.target import host
from chart import draw
from contender import ENTRANTS, Contender, environment, python_with
from in_onnxruntime import quantized
from peak import peak_flops
from workloads import WORKLOADS, count_flops

TRAINED = tuple(WORKLOADS)
INFERRED = ("mlp", "lenet5", "resnet8", "mobile", "encoder", "resnet18")
COMPILED = (*INFERRED, "gpt", "gpt-long")
"""Those that PyTorch also compiles, which takes it minutes for each until its cache has them."""
PUBLISHED_INT8 = {"shufflenet": ("models/onnx/shufflenet_v2_int8.onnx", (1, 3, 224, 224))}
"""Files in the folder of other people's models, and the shapes of their inputs."""
TRAINERS = ("torch", "torch-compile", "jax")
RUNTIMES = ("onnxruntime", "openvino")


class Table(NamedTuple):
    """One comparison: an entrant of ours against the fastest of some peers."""

    title: str
    job: str
    ours: str
    peers: tuple[str, ...]
    least: dict[str, float]
    """For each of its workloads, the ratio below which the command fails."""

    def beside_float32(self) -> "Table":
        """For a processor that gains nothing from narrow products, and must lose little."""
        title, least = f"{self.title}, against our float32", dict.fromkeys(self.least, 0.9)
        return self._replace(title=title, peers=("cellcraft",), least=least)


TABLES: tuple[Table, ...] = (
    Table("Training in float32", "training", "cellcraft", TRAINERS, dict.fromkeys(TRAINED, 1.1)),
    Table(
        "Against eager PyTorch", "training", "cellcraft", ("torch",),
        {"mlp": 1.5, "lenet5": 2.0, "resnet8": 1.6, "mobile": 1.6, "encoder": 1.4, "gpt": 1.3,
         "gpt-long": 1.3},
    ),
    Table(
        "Training in bfloat16", "training", "cellcraft-bf16",
        (*TRAINERS, "torch-bf16", "torch-compile-bf16"), dict.fromkeys(TRAINED[1:], 1.8),
    ),
    Table(
        "Inference in float32", "inference", "cellcraft", RUNTIMES, dict.fromkeys(INFERRED, 1.05),
    ),
    Table(
        "Inference in bfloat16", "inference", "cellcraft-bf16", (*RUNTIMES, "openvino-bf16"),
        dict.fromkeys(INFERRED, 1.1),
    ),
    Table(
        "Inference in int8", "int8", "cellcraft", ("onnxruntime",),
        dict.fromkeys((*INFERRED, *PUBLISHED_INT8), 1.0),
    ),
)  # fmt: skip
if not host().multiplies_bfloat16:
    TABLES = tuple(each.beside_float32() if "bf16" in each.ours else each for each in TABLES)
JOBS = (*dict.fromkeys(table.job for table in TABLES), "decoding")

Times = dict[tuple[str, str, int], dict[str, float]]
"""For a job, a workload and a number of threads, each entrant's shortest call in seconds."""


def measure(options: argparse.Namespace, threads: int, versions: dict[str, str]) -> Times:
    times: Times = {}
    with contextlib.ExitStack() as stack:
        contenders: dict[str, Contender] = {}
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for (job, workload), entrants in _contests(options).items():
            by_library: dict[str, list[str]] = {}
            for entrant in entrants:
                by_library.setdefault(ENTRANTS[entrant].library, []).append(entrant)
            file = int8_file(workload, folder) if job == "int8" else None
            for library, own in by_library.items():
                if library not in contenders:
                    contenders[library] = Contender(library, threads)
                    stack.callback(contenders[library].close)
                    versions[library] = contenders[library].ask("version")
                if file:
                    contenders[library].ask("load", *file, *own)
                else:
                    contenders[library].ask("build", workload, job == "training", own)
            shortest = times[job, workload, threads] = dict.fromkeys(entrants, float("inf"))
            for library in list(by_library) * options.rounds:
                for entrant, seconds in contenders[library].ask("time", 0.1).items():
                    shortest[entrant] = min(shortest[entrant], seconds)
            figures = ", ".join(f"{name} {_ms(seconds)}" for name, seconds in shortest.items())
            print(f"{job} {workload}, {threads} thread(s), ms: {figures}", flush=True)
    return times


def _contests(options: argparse.Namespace) -> dict[tuple[str, str], list[str]]:
    """The entrants for each job and workload that was asked for."""
    contests: dict[tuple[str, str], list[str]] = {}
    for table in TABLES:
        if table.job in options.jobs and table.ours in options.only:
            for workload in filter(options.workloads.__contains__, table.least):
                entrants = contests.setdefault((table.job, workload), [])
                wanted = [each for each in (table.ours, *table.peers) if each in options.only]
                compiles = workload in options.compile
                wanted = [each for each in wanted if "compile" not in each or compiles]
                entrants += [each for each in wanted if each not in entrants]
    return contests


def _published(name: str) -> Path:
    return Path(
        os.environ.get("CELLCRAFT_REFERENCE", "../shared/reference"), PUBLISHED_INT8[name][0]
    )


def int8_file(name: str, folder: Path) -> tuple[str, Sequence[int]]:
    if name in PUBLISHED_INT8:
        return str(_published(name)), PUBLISHED_INT8[name][1]
    return str(quantized(WORKLOADS[name], folder)), (1, *WORKLOADS[name].sample)


def _ms(seconds: float) -> str:
    return f"{1e3 * seconds:.0f}" if seconds >= 0.1 else f"{1e3 * seconds:#.3g}".rstrip(".")


class Result(NamedTuple):
    table: Table
    workload: str
    threads: int
    seconds: float
    peer: str
    ratio: float

    @property
    def falls_short(self) -> bool:
        return self.ratio < self.table.least[self.workload]

    def cells(self, peak: float) -> list[str]:
        ratio = f"**{self.ratio:.2f}**" if self.falls_short else f"{self.ratio:.2f}"
        share = ""
        if workload := WORKLOADS.get(self.workload):
            flops = count_flops(workload, self.table.job == "training")
            share = f"{flops / self.seconds / (peak * self.threads):.0%}"
        return [_ms(self.seconds), ENTRANTS[self.peer].title, ratio, share]


def results_of(table: Table, times: Times) -> Iterator[Result]:
    for (job, workload, threads), seconds in times.items():
        peers = [peer for peer in table.peers if peer in seconds]
        if job == table.job and workload in table.least and table.ours in seconds and peers:
            ours, peer = seconds[table.ours], min(peers, key=seconds.__getitem__)
            yield Result(table, workload, threads, ours, peer, seconds[peer] / ours)


def print_table(results: list[Result], peak: float) -> None:
    table, counts = results[0].table, list(dict.fromkeys(each.threads for each in results))
    print(f"\n**{table.title}.**\n")
    heads = [f"{n} thread{'s' * (n > 1)}: ms | fastest peer | ratio | of peak" for n in counts]
    print(
        f"| workload | least | {' | '.join(heads)} |\n|---|--:|{'--:|---|--:|--:|' * len(counts)}"
    )
    for workload in dict.fromkeys(each.workload for each in results):
        cells = [cell for each in results if each.workload == workload for cell in each.cells(peak)]
        print(f"| {workload} | {table.least[workload]} | {' | '.join(cells)} |")


def decodes_fast_enough(threads: int) -> bool:
    """Run decoding.py, which prints its own table."""
    print(f"\n**Decoding on {threads} thread{'s' * (threads > 1)}.**\n", flush=True)
    command = [sys.executable, "-m", "benchmarks.decoding", "--threads", str(threads)]
    root = Path(__file__).parents[1]
    return not subprocess.run(command, cwd=root, env=environment(threads), check=False).returncode


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    known = [*WORKLOADS, *PUBLISHED_INT8]
    parser.add_argument("workloads", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--jobs", "--modes", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--only", nargs="+", choices=ENTRANTS, default=list(ENTRANTS))
    parser.add_argument("--compile", nargs="*", default=COMPILED, help="what PyTorch compiles")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=6, help="turns that each contender gets")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the ratios in")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(known):
        parser.error(f"there is no workload {', '.join(unknown)}")
    return options


def main() -> int:
    options = parse()
    is_whole = options.workloads == [*WORKLOADS, *PUBLISHED_INT8]
    libraries = {ENTRANTS[entrant].library for entrant in options.only}
    absent = [library for library in sorted(libraries) if not python_with(library)]
    absent += [name for name in PUBLISHED_INT8 if not _published(name).exists()]
    decodes = "decoding" in options.jobs and "torch" in options.only and is_whole
    if decodes and not importlib.util.find_spec("transformers"):
        decodes, absent = False, [*absent, "transformers"]
    options.only = [each for each in options.only if ENTRANTS[each].library not in absent]
    options.workloads = [each for each in options.workloads if each not in absent]

    peak, versions, times = peak_flops(), dict[str, str](), Times()
    for threads in options.threads:
        times |= measure(options, threads, versions)
    tables = [results for table in TABLES if (results := list(results_of(table, times)))]
    for results in tables:
        print_table(results, peak)
    decoded = [decodes_fast_enough(threads) for threads in options.threads if decodes]
    print(f"\nOne core's float32 peak: {peak / 1e9:.0f} GFLOP/s.")
    print(", ".join(f"{name} {version}" for name, version in versions.items()))
    if absent:
        print(f"Absent, and so not compared: {', '.join(absent)}.")
    everything = [each for results in tables for each in results]
    charted = [each for each in everything if each.peer != "cellcraft"]
    if options.chart and charted:
        bars = [(each.table.title, each.workload, each.threads, each.ratio) for each in charted]
        options.chart.write_text(draw(bars), encoding="utf-8")
    return not all(decoded) or any(each.falls_short for each in everything)


if __name__ == "__main__":
    raise SystemExit(main())
