"""Where and how a session runs, and the settings file that can say so."""

import configparser
import os
from collections.abc import Callable
from dataclasses import dataclass

from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.devices.availability import device_status
from cellcraft_kernel.devices.plan import Plan
from cellcraft_kernel.devices.reference import ReferencePlan
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError, UnsupportedError
from cellcraft_kernel.files import read_bytes
from cellcraft_kernel.graph import Graph

MAX_THREADS = 256
PRECISIONS = ("float32", "bfloat16")


@dataclass(frozen=True)
class Context:
    device: str = "CPU"
    """"CPU", "GPU", or "Reference" for the operators' plain NumPy definitions."""
    threads: int | None = None
    """None means as many as this process may use."""
    bind_threads: bool = False
    winograd: bool = True
    """Whether 3×3 convolutions may trade a little rounding error for speed."""
    max_plans: int = 8
    """How many compiled plans a session keeps: it needs one for each input shape and mode."""
    precision: str = "float32"
    """With "bfloat16", the CPU's products round their operands to it wherever that is faster."""

    def __post_init__(self) -> None:
        status = device_status(self.device if isinstance(self.device, str) else "")
        if not status.available:
            raise UnsupportedError(
                f"Cellcraft cannot run on the device {self.device!r}. {status.detail}"
            )
        if self.threads is not None:
            check_count("threads", self.threads, maximum=MAX_THREADS)
        check_count("max_plans", self.max_plans)
        if not isinstance(self.bind_threads, bool) or not isinstance(self.winograd, bool):
            raise InvalidTypeError("bind_threads and winograd must each be True or False.")
        if not isinstance(self.precision, str) or self.precision not in PRECISIONS:
            raise InvalidValueError(
                f'precision is "float32" or "bfloat16", not {self.precision!r:.60}. For int8, use '
                "design.quantize."
            )

    def compile(self, graph: Graph, has_narrow_weights: bool = False) -> Plan:
        """`has_narrow_weights` says that bfloat16 holds its products' fixed operands exactly."""
        if has_narrow_weights and (self.device.upper(), self.precision) == ("CPU", "float32"):
            return _plan_for_cpu(graph, self, "bfloat16 weights")
        return DEVICES[self.device.upper()](graph, self)


@dataclass(frozen=True)
class TrainCfg:
    loss_name: str | None = None
    """For a network that computes its own loss, the output that is the loss; else the first."""
    accumulation: int = 1
    """How many batches make one virtual batch."""

    def __post_init__(self) -> None:
        check_count("accumulation", self.accumulation)
        if not isinstance(self.loss_name, str | None):
            raise InvalidTypeError(f"loss_name must be text, not {self.loss_name!r}.")


def _plan_for_cpu(graph: Graph, context: Context, precision: str = "") -> Plan:
    from cellcraft_kernel.devices.cpu import CpuPlan, default_threads  # loads LLVM

    threads = context.threads or default_threads()
    return CpuPlan(
        graph, threads, context.bind_threads, context.winograd, precision or context.precision
    )


def _plan_for_gpu(graph: Graph, _: Context) -> Plan:
    from cellcraft_kernel.devices.cuda.plan import CudaPlan  # loads numba-cuda

    return CudaPlan(graph)


DEVICES: dict[str, Callable[[Graph, Context], Plan]] = {
    "CPU": _plan_for_cpu,
    "GPU": _plan_for_gpu,
    "REFERENCE": lambda graph, _: ReferencePlan(graph),
}


def read_config(path: str | os.PathLike[str]) -> dict[str, dict[str, str]]:
    """The sections of an INI file in UTF-8."""
    parser = configparser.ConfigParser(
        interpolation=None, inline_comment_prefixes="#;", default_section=""
    )
    try:
        parser.read_file(read_bytes(path).decode("utf-8-sig").splitlines(), str(path))
    except (configparser.Error, UnicodeDecodeError) as error:
        raise FileError(f"{path} is not an INI file in UTF-8: {error}") from error
    return {section: dict(parser[section]) for section in parser.sections()}


def parse_flag(text: str) -> bool:
    return configparser.ConfigParser.BOOLEAN_STATES[text.lower()]
