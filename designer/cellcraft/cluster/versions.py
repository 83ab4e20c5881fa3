"""Checking that workers have the driver's Cellcraft, since its objects are pickled to them."""

from collections.abc import Callable
from typing import Any

from cellcraft_kernel.errors import UnsupportedError


def _describer() -> Callable[[], str]:
    """A nested function is pickled whole, so it also runs on a worker that lacks Cellcraft."""

    def describe() -> str:
        import hashlib
        import sys
        from importlib import metadata, util
        from pathlib import Path

        python = "Python {}.{}".format(*sys.version_info)
        # Every commit between two releases has the same number, so the code itself is compared.
        digest = hashlib.sha256()
        for package in ("cellcraft", "cellcraft_kernel"):
            if not (spec := util.find_spec(package)) or not spec.origin:
                return f"no Cellcraft on {python}"
            for file in sorted(Path(spec.origin).parent.rglob("*.py"), key=Path.as_posix):
                digest.update(file.read_text("utf-8").encode())
        return f"Cellcraft {metadata.version('cellcraft')} ({digest.hexdigest()[:8]}) on {python}"

    return describe


def check_versions(client: Any) -> None:
    describe = _describer()
    ours = describe()
    for address, theirs in client.run(describe, on_error="ignore").items():
        if theirs != ours:
            raise UnsupportedError(
                f"The worker at {address} has {theirs}, but this process has {ours}. Install the "
                "same on both, and start the workers again."
            )
