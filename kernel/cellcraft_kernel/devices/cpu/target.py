"""The processor that kernels are compiled for, and the tile sizes that suit its registers."""

import os
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import llvmlite.binding as llvm


class Tile(NamedTuple):
    """The block of a product's result that stays in registers: `rows` by `vectors` vectors."""

    rows: int
    vectors: int
    is_depthwise: bool = False
    takes_pairs: bool = False
    """Of terms, for which it needs twice the registers."""

    @property
    def kernel(self) -> str:
        name = "depthwise" if self.is_depthwise else "product"
        return f"{name}_{self.rows}x{self.vectors}"


DEPTHWISE = Tile(9, 1, is_depthwise=True)


@dataclass(frozen=True)
class Target:
    triple: str
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @cached_property
    def lanes(self) -> int:
        """The floats in one vector. Kernels of 4 lanes are portable; wider ones are for x86."""
        return 16 if self.has("avx512f") else 8 if self.has("avx2") and self.has("fma") else 4

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def multiplies_bfloat16(self) -> bool:
        """Whether it has an instruction that does so faster than it multiplies floats.

        That has been measured only on AMD's processors, which alone have SSE4a. Intel's leave the
        gain to AMX.
        """
        return self.lanes == 16 and self.has("avx512bf16") and self.has("sse4a")

    @property
    def multiplies_bytes(self) -> bool:
        return self.lanes > 4 and self.has("avx512vnni" if self.lanes == 16 else "avxvnni")

    @property
    def multiplies_shorts(self) -> bool:
        return self.lanes == 8 or (self.lanes == 16 and self.has("avx512bw"))

    @property
    def has_small_tiles(self) -> bool:
        """Whether a term has too few multiply-adds to hide a miss of the first-level cache."""
        return self.tiles[0].vectors == 2

    @cached_property
    def tiles(self) -> tuple[Tile, ...]:
        if self.lanes == 16:  # 32 registers
            tall = Tile(6, 4), Tile(8, 3), Tile(8, 2), Tile(8, 1, takes_pairs=True)
            return *tall, Tile(1, 8), Tile(1, 4)
        if self.is_arm:  # 32 too, but a row's number is multiplied from a register
            return Tile(6, 4), Tile(8, 2), Tile(8, 1, takes_pairs=True), Tile(1, 8), Tile(1, 4)
        return Tile(6, 2), Tile(8, 1), Tile(1, 8), Tile(1, 2)

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        llvm.initialize_native_asmparser()
        # The JIT loads ELF on Windows too.
        triple = f"{self.triple}-elf" if "windows" in self.triple else self.triple
        return llvm.Target.from_triple(triple).create_target_machine(
            self.name, self.features, opt=3, codemodel="jitdefault", jit=True
        )


@cache
def host() -> Target:
    """This processor, unless numba's NUMBA_CPU_NAME and NUMBA_CPU_FEATURES name another."""
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), name, os.environ.get("NUMBA_CPU_FEATURES", features))
