"""The kinds of file that a design is exported as. A format's module is imported on first use."""

import json
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cellcraft.codegen import generate
from cellcraft.design.editor import DesignEditor
from cellcraft.design.weights.meaning import PREFIX
from cellcraft.files import running_code, side_files, verifying
from cellcraft.files.checkpoints import checkpoint_bytes
from cellcraft.files.side_files import Files
from cellcraft.model import Model
from cellcraft.nn.recording import record
from cellcraft.render import picture
from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.encryption import encrypt
from cellcraft_kernel.graph import Graph


class Options(NamedTuple):
    """The arguments of `Design.export`."""

    target: str | None = None
    training: bool = False
    key: bytes | None = None
    encryption: str = "AES-GCM"
    inputs: Mapping[str, Any] | None = None
    external_data: bool | None = None
    check: bool = True
    opset: int | None = None
    prepare: bool = False
    precision: str = "float32"


class Writer(NamedTuple):
    title: str
    suffix: str
    write: Callable[[DesignEditor, str, Options], Files]
    """It takes the name of the main file, and gives that file with any that go beside it."""
    options: tuple[str, ...] = ()
    """The Options that it heeds."""
    runners: Mapping[str, verifying.Loader] = {}
    """What runs the written file beside the design, by the name that the report gives it."""
    holds_only_weights: bool = False
    """Whether it is checked by reading its tensors back."""
    unchecked_because: str | None = None
    rehearse: Callable[[DesignEditor], object] | None = None
    """Raises what `write` would about the design's nodes, and does so quickly."""
    takes_prepared_inputs: bool = False
    """Whether applying the Encoding is left to whoever uses the file."""
    file_format: str | None = None
    """Its name in MindSpore's `export`."""
    side_mark: side_files.Mark = side_files.by_name
    """How an earlier export's main file shows that a file beside it is its own."""

    def runners_for(self, options: Options) -> Mapping[str, verifying.Loader]:
        """Code is run by the framework that it is written for."""
        return running_code.RUNNERS.get(str(options.target), self.runners)


def _graph(design: DesignEditor) -> Graph:
    return record(design.cell, design.inputs, training=False)


def _one_file(name: str, content: bytes, options: Options) -> Files:
    key = options.key
    return {name: [content if key is None else encrypt(content, key, options.encryption)]}


def _code(design: DesignEditor, name: str, options: Options) -> Files:
    program = generate(design, options.target or "cellcraft", options.training, Path(name).stem)
    sides = program.side_files()
    marks = "".join(
        f"# The exported {what} SHA-256: {side_files.checksum(content)}\n"
        for what, content in zip(("weights'", "preparation's"), sides.values(), strict=False)
    )
    code = f"{program.listing}\n\n{marks}".encode()
    return {**{side: [content] for side, content in sides.items()}, name: [code]}


def _onnx_file(design: DesignEditor, *how: Any) -> Any:
    from cellcraft.formats.onnx.writer import OnnxFile

    return OnnxFile(design, *how)


def _onnx(design: DesignEditor, name: str, options: Options) -> Files:
    from cellcraft.files.prepared import Prepared

    prepared = Prepared(design) if options.prepare else None
    sides = prepared.side_files(name) if prepared else {}
    properties = design.meaning.to_metadata()
    properties |= (
        {f"{PREFIX}tokenizer": json.dumps(list(sides), ensure_ascii=False)} if sides else {}
    )
    in_float16 = look_up({"float32": False, "float16": True}, options.precision, "precision")
    model = _onnx_file(design, options.opset, prepared and prepared.preparation, in_float16)
    return {**sides, **model.files(name, options.external_data, properties)}


def _mindir_graph(design: DesignEditor) -> Graph:
    from cellcraft.formats.mindir.writer import writable

    return writable(_graph(design))


def _mindir(design: DesignEditor, name: str, options: Options) -> Files:
    from cellcraft.formats.mindir.writer import to_mindir

    return _one_file(name, to_mindir(_graph(design), design.meaning.to_metadata()), options)


def _lite_graph(design: DesignEditor) -> Graph:
    from cellcraft.formats.lite.writer import writable

    return writable(_graph(design))


def _lite(design: DesignEditor, name: str, options: Options) -> Files:
    from cellcraft.formats.lite.writer import to_lite

    return {name: [to_lite(_graph(design), design.name, design.meaning.to_metadata())]}


def _model_file(design: DesignEditor, name: str, options: Options) -> Files:
    return _one_file(name, Model(design).save(), options)


def _checkpoint(design: DesignEditor, name: str, options: Options) -> Files:
    return _one_file(name, checkpoint_bytes(design, Path(name).suffix), options)


def _page(design: DesignEditor, name: str, options: Options) -> Files:
    # It is the Jupyter view's front end, so that package writes it. `cc.Designer` is found alike.
    return {name: [pkgutil.resolve_name("cellcraft_widgets.page:as_page")(design)]}


def _picture(format: str, design: DesignEditor, name: str, options: Options) -> Files:
    return {name: [picture.picture(design, format)]}


_RUN = ("inputs", "check")
WRITERS = [
    Writer(
        "Python",
        ".py",
        _code,
        ("target", "training", *_RUN),
        running_code.RUNNERS["cellcraft"],
        side_mark=side_files.by_checksum,
        takes_prepared_inputs=True,
    ),
    Writer(
        "ONNX model",
        ".onnx",
        _onnx,
        (*_RUN, "external_data", "opset", "prepare", "precision"),
        {"Cellcraft": verifying.as_design, "onnxruntime": verifying.in_onnxruntime},
        rehearse=_onnx_file,
        takes_prepared_inputs=True,
        file_format="ONNX",
    ),
    Writer(
        "MindIR model",
        ".mindir",
        _mindir,
        (*_RUN, "key"),
        {"Cellcraft": verifying.as_design},
        rehearse=_mindir_graph,
        takes_prepared_inputs=True,
        file_format="MINDIR",
    ),
    Writer(
        "MindSpore Lite model",
        ".ms",
        _lite,
        _RUN,
        {"Cellcraft": verifying.as_design},
        rehearse=_lite_graph,
        takes_prepared_inputs=True,
    ),
    Writer(
        "Cellcraft model",
        ".cellcraft",
        _model_file,
        (*_RUN, "key"),
        {"Cellcraft": verifying.as_model},
        rehearse=_graph,
    ),
    Writer("Checkpoint for MindSpore", ".ckpt", _checkpoint, ("key",), holds_only_weights=True),
    Writer(
        "Weights as safetensors", ".safetensors", _checkpoint, ("key",), holds_only_weights=True
    ),
    Writer("Web page", ".html", _page),
    *(
        Writer(f"{f.upper()} {'graph' if f == 'dot' else 'picture'}", f".{f}", partial(_picture, f))
        for f in picture.FORMATS
    ),
]


def writer_of(path: Path) -> Writer | None:
    return next((writer for writer in WRITERS if writer.suffix == path.suffix.lower()), None)
