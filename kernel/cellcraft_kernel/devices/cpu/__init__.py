"""The tuned CPU device. docs/performance.md says how it works."""

from cellcraft_kernel.devices.cpu.cores import default_threads
from cellcraft_kernel.devices.cpu.plan import CpuPlan, warm

__all__ = ["CpuPlan", "default_threads", "warm"]
