"""MindSpore's `export` and `load`, on top of `Design.export` and `Design.open`."""

import os
from pathlib import Path
from typing import Any

from cellcraft.api.design import Design
from cellcraft.files.exporting import ExportReport
from cellcraft.files.writers import WRITERS
from cellcraft.nn.cell import Cell
from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.encryption import MAGIC

SUFFIXES = {writer.file_format: writer.suffix for writer in WRITERS if writer.file_format}


def export(
    net: Cell | Design,
    *inputs: Any,
    file_name: str | os.PathLike[str],
    file_format: str,
    enc_key: bytes | None = None,
    enc_mode: str = "AES-GCM",
) -> ExportReport:
    """Write the network as "MINDIR" or "ONNX". `inputs` are examples of a Cell's arguments."""
    suffix = look_up(SUFFIXES, file_format, "file format")
    path = Path(file_name) if Path(file_name).suffix == suffix else Path(f"{file_name}{suffix}")
    design = net if isinstance(net, Design) else Design.from_cell(net, *inputs)
    return design.export(path, key=enc_key, encryption=enc_mode)


def load(
    file_name: str | os.PathLike[str], *, dec_key: bytes | None = None, dec_mode: str = "AES-GCM"
) -> Design:
    """The file's graph, for `nn.GraphCell`. The file itself tells its encryption mode."""
    look_up(MAGIC, dec_mode, "encryption mode")
    return Design.open(file_name, key=dec_key)
