"""Write the versions that `uv run` and CI install, at the end of pyproject.toml.

python -m scripts.pin_versions             # add what is new, and keep the rest
python -m scripts.pin_versions --upgrade   # take the latest of everything

uv's own lock file is not kept, since it names the registry that it was made with.
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

PROJECT = Path(__file__).parents[1] / "pyproject.toml"
START = "constraint-dependencies = [\n"
KEPT = ["torch==2.13.0"]
"""PyTorch pins its own CUDA, which the gpu extra's would contradict, so neither is pinned here."""


def main() -> None:
    head, _, pins = PROJECT.read_text("utf-8").partition(START)
    upgrade = [each for each in sys.argv[1:] if each == "--upgrade"]
    PROJECT.write_text(head + START + ("]\n" if upgrade else pins), "utf-8")
    try:
        command = [
            "uv",
            "export",
            "--no-hashes",
            "--no-emit-project",
            "--no-annotate",
            "--no-header",
        ]
        lines = subprocess.check_output([*command, *upgrade], cwd=PROJECT.parent, text=True)
        found = sorted([*lines.splitlines(), *KEPT])
        versions = Counter(line.partition("==")[0] for line in found)
        # A constraint installs nothing, so only a package with two versions needs its conditions.
        bare = (
            line if versions[line.partition("==")[0]] > 1 else line.split()[0] for line in found
        )
        pins = "".join(f'    "{line}",\n' for line in bare) + "]\n"
    finally:
        PROJECT.write_text(head + START + pins, "utf-8")


if __name__ == "__main__":
    main()
