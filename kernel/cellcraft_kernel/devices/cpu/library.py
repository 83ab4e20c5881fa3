"""The compiled kernels: built once by other processes, kept in the user's cache, loaded here.

A family is compiled as one piece. Those of `FAMILIES` serve every plan. A kernel with a dotted name
belongs to the family before the last dot, which is compiled when a plan first needs it; the family
is declared in the file of kernels/ that its name begins with.
"""

import base64
import contextlib
import hashlib
import importlib.util
import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

from cellcraft_kernel.devices.cpu.cores import default_threads
from cellcraft_kernel.devices.cpu.target import host
from cellcraft_kernel.errors import CellcraftError, FileError
from cellcraft_kernel.files import write_atomically
from cellcraft_kernel.machine import cache_folder

FOLDER = Path(__file__).parent

# The files in kernels/ that declare kernels, the slowest to compile first.
FAMILIES = ("product", "elementwise", "normalization", "winograd", "runner", "selection", "softmax")


def every_family() -> list[str]:
    """Those that a plan may come to need on this processor."""
    target = host()
    is_used = {
        "narrow.bfloat16": target.multiplies_bfloat16,
        "winograd.bfloat16": target.multiplies_bfloat16,
        "narrow.bytes": target.multiplies_bytes,
        "narrow.shorts": target.multiplies_shorts,
        "transposed": target.has_small_tiles,
    }
    attention = ["attention.forward", "attention.backward", "attention.single"]
    others = [*attention, "decoding", "indices", "narrow.widened", "narrow.whole"]
    return [*FAMILIES, *others, *filter(is_used.__getitem__, is_used)]


class Kernel(NamedTuple):
    address: int
    parameters: list[str]


class Kernels(dict[str, Kernel]):
    def __init__(self, library: "Library") -> None:
        self._library = library

    def __missing__(self, name: str) -> Kernel:
        if family := name.rpartition(".")[0]:
            self._library.wait(families=[family])
        if name not in self:
            raise KeyError(name)
        return self[name]


class Library:
    """Loading goes on in the background, so an interrupt ends only the wait for it."""

    def __init__(self) -> None:
        self.kernels = Kernels(self)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host().machine())
        self._loaded: set[str] = set()
        self.forget_loader()

    def forget_loader(self) -> None:
        self._changed = threading.Condition()
        self._loading: set[str] = set()
        self._failure: Exception | None = None

    def wait(
        self,
        progress: Callable[[int, int], None] | None = None,
        families: Sequence[str] = FAMILIES,
    ) -> None:
        reported = -1
        while reported < len(families):
            with self._changed:
                if new := [each for each in families if each not in self._loaded | self._loading]:
                    self._loading.update(new)
                    self._failure = None
                    self._start(partial(self._load_all, new))
                while (done := len(self._loaded.intersection(families))) < len(families):
                    if self._failure:
                        message = f"Cannot compile the CPU kernels: {self._failure}"
                        raise CellcraftError(message) from self._failure
                    if done != reported or not self._loading.issuperset(families):
                        break
                    self._changed.wait()
            if progress and done != reported:
                progress(done, len(families))
            reported = done

    def _start(self, task: Callable[[], None]) -> None:
        def run() -> None:
            try:
                task()
            except Exception as error:
                with self._changed:
                    self._failure, self._loading = error, set(self._loaded)
                    self._changed.notify_all()

        threading.Thread(target=run, name="cellcraft-kernels", daemon=True).start()

    def _load_all(self, families: Sequence[str]) -> None:
        files, missing = _cache_files(families), []
        for family in families:
            if line := _read(files[family]):
                self._load(family, line)
            else:
                missing.append(family)
        waiting = iter(missing)
        for _ in range(min(len(missing), default_threads(), 4) if missing else 0):
            self._start(lambda: self._build(waiting, files))

    def _build(self, waiting: Iterator[str], files: dict[str, Path]) -> None:
        """Hand families to one compiling process until none is left."""
        command = [sys.executable, "-P", "-m", f"{__package__}.kernels.build"]
        search_path = os.pathsep.join([str(FOLDER.parents[2]), os.environ.get("PYTHONPATH", "")])
        environment = os.environ | {
            "PYTHONPATH": search_path.rstrip(os.pathsep),
            "NUMBA_OPT": "0",
            "NUMBA_DISABLE_JIT": "0",
            "OPENBLAS_NUM_THREADS": "1",
        }
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,  # out of reach of the notebook's interrupt
        ) as builder:
            assert builder.stdin and builder.stdout
            for family in waiting:
                builder.stdin.write(f"{family}\n".encode())
                builder.stdin.flush()
                chatter = b""
                while not (line := builder.stdout.readline()).startswith(b'{"parameters"'):
                    if not line:
                        raise RuntimeError(chatter.decode(errors="replace")[-3000:])
                    chatter += line
                _write(files[family], line)
                self._load(family, line)
            builder.stdin.write(b"\n")

    def _load(self, family: str, line: bytes) -> None:
        built = json.loads(line)
        with self._changed:
            if family not in self._loaded:
                code = llvm.ObjectFileRef.from_data(base64.b64decode(built["code"]))
                self._engine.add_object_file(code)
                self._engine.finalize_object()
                for name, parameters in built["parameters"].items():
                    self.kernels[name] = Kernel(self._engine.get_function_address(name), parameters)
            self._loaded.add(family)
            self._changed.notify_all()


def _cache_files(families: Sequence[str] = FAMILIES) -> dict[str, Path]:
    """A family's file is named after all that its machine code depends on."""
    folder = cache_folder()
    numba = importlib.util.find_spec("numba")
    assert numba and numba.origin
    shared = [FOLDER / "records.py", FOLDER / "target.py"]
    shared.append(Path(numba.origin).with_name("_version.py"))
    base = repr((host(), llvm.llvm_version_info)).encode() + b"".join(map(Path.read_bytes, shared))
    keys = {name: hashlib.sha256(base + _sources(name.partition(".")[0])) for name in families}
    return {name: folder / "kernels" / f"{name}-{keys[name].hexdigest()[:24]}" for name in keys}


def _sources(module: str) -> bytes:
    """A file of kernels/, the builder, and the files there that they import."""
    modules, sources = [module, "build"], b""
    for name in modules:
        sources += (source := (FOLDER / "kernels" / f"{name}.py").read_bytes())
        imported = map(bytes.decode, re.findall(rb"\.kernels\.(\w+) import", source))
        modules += [each for each in dict.fromkeys(imported) if each not in modules]
    return sources


def _read(file: Path) -> bytes | None:
    """A cached kernel's machine code. None if it is missing, or damaged and so would crash."""
    with contextlib.suppress(OSError):
        checksum, _, line = file.read_bytes().partition(b"\n")
        if checksum == hashlib.sha256(line).hexdigest().encode():
            return line
    return None


def _write(file: Path, line: bytes) -> None:
    """Cache a compiled kernel. Where nothing can be written, every process compiles for itself."""
    with contextlib.suppress(OSError, FileError):
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, hashlib.sha256(line).hexdigest().encode() + b"\n" + line)


LIBRARY = Library()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=LIBRARY.forget_loader)
