"""The compiled kernels: built once by other processes, kept in the user's cache, loaded here."""

import base64
import contextlib
import hashlib
import importlib.util
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm
import platformdirs

from cellcraft_kernel.devices.cpu.cores import default_threads
from cellcraft_kernel.devices.cpu.target import host
from cellcraft_kernel.errors import CellcraftError, FileError
from cellcraft_kernel.files import write_atomically

FOLDER = Path(__file__).parent

# The files in kernels/ that declare kernels, the slowest to compile first.
FAMILIES = ("product", "elementwise", "normalization", "winograd", "runner", "selection", "softmax")


class Kernel(NamedTuple):
    address: int
    parameters: list[str]


class Library:
    """Loading goes on in the background, so an interrupt ends only the wait for it."""

    def __init__(self) -> None:
        self.kernels: dict[str, Kernel] = {}
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host().machine())
        self._loaded: set[str] = set()
        self.forget_loader()

    def forget_loader(self) -> None:
        self._changed = threading.Condition()
        self._is_loading = False
        self._failure: Exception | None = None

    def wait(self, progress: Callable[[int, int], None] | None = None) -> None:
        reported = -1
        while reported < len(FAMILIES):
            with self._changed:
                if not self._is_loading and len(self._loaded) < len(FAMILIES):
                    self._is_loading, self._failure = True, None
                    self._start(self._load_all)
                while len(self._loaded) == reported and not self._failure:
                    self._changed.wait()
                if self._failure:
                    self._is_loading = False
                    message = f"Cannot compile the CPU kernels: {self._failure}"
                    raise CellcraftError(message) from self._failure
                reported = len(self._loaded)
            if progress:
                progress(reported, len(FAMILIES))

    def _start(self, task: Callable[[], None]) -> None:
        def run() -> None:
            try:
                task()
            except Exception as error:
                with self._changed:
                    self._failure = error
                    self._changed.notify_all()

        threading.Thread(target=run, name="cellcraft-kernels", daemon=True).start()

    def _load_all(self) -> None:
        files, missing = _cache_files(), []
        for family in FAMILIES:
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


def _cache_files() -> dict[str, Path]:
    """A family's file is named after all that its machine code depends on."""
    folder = Path(os.environ.get("CELLCRAFT_CACHE") or platformdirs.user_cache_dir("cellcraft"))
    numba = importlib.util.find_spec("numba")
    assert numba and numba.origin
    sources = {path.stem: path for path in sorted((FOLDER / "kernels").glob("*.py"))}
    shared = [path for name, path in sources.items() if name not in FAMILIES]
    shared += [FOLDER / "records.py", FOLDER / "target.py"]
    shared.append(Path(numba.origin).with_name("_version.py"))
    base = repr((host(), llvm.llvm_version_info)).encode() + b"".join(map(Path.read_bytes, shared))
    keys = {name: hashlib.sha256(base + sources[name].read_bytes()) for name in FAMILIES}
    return {name: folder / "kernels" / f"{name}-{keys[name].hexdigest()[:24]}" for name in keys}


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
