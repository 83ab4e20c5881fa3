"""Running Graphviz, which pygraphviz's wheels hold, so that nobody installs `dot`.

It runs in a process of its own, which is kept for the next picture. So it can be interrupted, its
crash is an error, and its complaints about a system's fonts do not show in red under the cell.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal

from cellcraft_kernel.errors import UnsupportedError

Engine = Literal["dot", "nop2"]
"""The first lays a graph out. The second takes the positions that the graph has."""
DEBIAN_PACKAGES = "libglib2.0-0 libxext6 libxrender1 libexpat1"


class _Worker:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start afresh. After a fork, the process and the lock are the parent's."""
        self._lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def run(self, source: str, format: str, engine: Engine, is_large: bool) -> bytes:
        with self._lock:
            try:
                process = self._started()
                assert process.stdin and process.stdout
                pickle.dump((source, format, engine), process.stdin)
                process.stdin.flush()
                answer: bytes | str = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self.stop()
                raise UnsupportedError(
                    "Graphviz stopped while it drew this picture. Draw it with fewer boxes open "
                    "(depth=1), or as a .dot file."
                ) from None
            except BaseException:
                self.stop()
                raise
            if is_large or isinstance(answer, str):
                self.stop()
            if isinstance(answer, str):
                raise UnsupportedError(
                    f"Graphviz cannot be loaded: {answer}. On Linux it needs GLib and X11's "
                    f"libraries, which a slim container lacks: apt install {DEBIAN_PACKAGES}"
                )
            return answer

    def _started(self) -> subprocess.Popen[bytes]:
        if self.process is None or self.process.poll() is not None:
            self.stop()
            self.process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("graphviz_worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # A notebook's interrupt goes to the kernel's whole group.
            )
        return self.process

    def stop(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()


worker = _Worker()
atexit.register(worker.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=worker.forget)


def run_graphviz(source: str, format: str, engine: Engine = "dot", is_large: bool = False) -> bytes:
    """Draw DOT text in one of Graphviz's output formats, such as "svg".

    After a large graph, a new process is cheaper than waiting for this one to free its memory.
    """
    return worker.run(source, format, engine, is_large)
