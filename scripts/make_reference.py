"""Write docs/reference.md from the catalogue: `python -m scripts.make_reference`."""

from dataclasses import MISSING
from pathlib import Path

import cellcraft as cc
from cellcraft.catalogue import NodeType

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
HEAD = """\
# Layers and operators

Everything in the palette, under the name that `design.add` takes. A `?` marks an optional input,
and `…` one that takes several. `python -m scripts.make_reference` writes this page.
"""


def cell(text: object) -> str:
    return str(text).replace("|", "\\|").replace("*", "\\*")


def entry(node_type: NodeType) -> list[str]:
    ports = [f"`{p.name}{'…' * p.many}{'?' * p.optional}`" for p in node_type.ports]
    in_code = node_type.python_name.startswith(("nn.", "ops."))
    facts = [f"`{node_type.python_name}`."] * in_code + [cell(node_type.help)]
    facts += [f"Inputs: {', '.join(ports)}."] * bool(ports)
    lines = ["", f"### {node_type.name}", "", " ".join(facts)]
    if node_type.attributes:
        lines += ["", "| attribute | default | meaning |", "|---|---|---|"]
    for name, attribute in node_type.attributes.items():
        default = "" if attribute.default is MISSING else f"`{attribute.default!r}`"
        default = "follows the input" if attribute.is_inferred else default
        lines.append(f"| `{name}` | {default} | {cell(attribute.help)} |")
    return lines


def page() -> str:
    families: dict[str, list[NodeType]] = {}
    for node_type in sorted(cc.Design().palette(), key=lambda each: not each.is_layer):
        families.setdefault(node_type.family, []).append(node_type)
    lines = []
    for family, types in families.items():
        noun = {"nn": " layers", "ops": " functions"}.get(types[0].python_name.split(".")[0], "")
        lines += ["", f"## {family[0].upper()}{family[1:]}{noun}"]
        lines += [line for node_type in types for line in entry(node_type)]
    return HEAD + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
