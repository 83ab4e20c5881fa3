"""List MindSpore's modules and public names, so that an error can tell them from misspellings.

Run it with the Python of an environment that has MindSpore, from the repository's root.
"""

import inspect
import pkgutil
import textwrap
from pathlib import Path

import mindspore

RECORD = Path("designer/cellcraft/catalogue/mindspore_names.txt")
MODULES = (
    "amp common common.initializer context dataset dataset.config dataset.text dataset.transforms "
    "dataset.vision mint mint.nn mint.nn.functional nn numpy ops train"
)
WITH_INNER_MODULES = ("common", "dataset", "mint", "nn", "numpy", "ops", "train")
DEEPEST = 3


def public(namespace: object) -> list[str]:
    members = inspect.getmembers_static(namespace)
    return [name for name, each in members if name[0] != "_" and not inspect.ismodule(each)]


def module_paths() -> list[str]:
    root = Path(mindspore.__file__).parent
    paths = (file.relative_to(root).with_suffix("").parts for file in root.rglob("*.py"))
    found = {tuple(part for part in parts if part != "__init__") for parts in paths} - {()}
    return sorted(
        ".".join(parts)
        for parts in found
        if len(parts) <= (DEEPEST if parts[0] in WITH_INNER_MODULES else 1)
        and not any(part.startswith("_") for part in parts[1:-1])
    )


def main() -> None:
    sections = {"modules": module_paths(), "mindspore": public(mindspore)}
    for name in MODULES.split():
        sections[f"mindspore.{name}"] = public(pkgutil.resolve_name(f"mindspore.{name}"))
    sections["mindspore.Tensor"] = public(mindspore.Tensor)
    sections["mindspore.nn.Cell"] = public(mindspore.nn.Cell)
    sections["mindspore.dataset.Dataset"] = public(mindspore.dataset.Dataset)
    paragraphs = (textwrap.fill(" ".join([key, *names]), 100) for key, names in sections.items())
    RECORD.write_text("\n\n".join(paragraphs) + "\n")


if __name__ == "__main__":
    main()
