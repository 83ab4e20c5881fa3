"""Saving and loading weights by name, as MindSpore does, in `.ckpt` and `.safetensors` files."""

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cellcraft.design.editor import DesignEditor
from cellcraft.design.weights.meaning import Meaning, SharedMeaning
from cellcraft.files.mindspore_names import other_names
from cellcraft.formats.checkpoint import read_ckpt, write_ckpt
from cellcraft.formats.safetensors import NamedTensors, read_safetensors, write_safetensors
from cellcraft.nn.cell import Cell
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor, to_array
from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.encryption import MAGIC, decrypt, encrypt
from cellcraft_kernel.errors import (
    CellcraftError,
    InvalidTypeError,
    InvalidValueError,
    ShapeError,
    UnsupportedError,
)
from cellcraft_kernel.files import read_bytes, write_atomically
from cellcraft_kernel.graph import Array, format_shape

__all__ = ["load_checkpoint", "load_param_into_net", "save_checkpoint"]

SUFFIXES = {"ckpt": ".ckpt", "safetensors": ".safetensors"}


class CheckpointWarning(UserWarning):
    """Some of a network's parameters were not in the checkpoint."""


def save_checkpoint(
    save_obj: Any,
    ckpt_file_name: str | os.PathLike[str],
    integrated_save: bool = True,
    async_save: bool = False,
    append_dict: Mapping[str, Any] | None = None,
    enc_key: bytes | None = None,
    enc_mode: str = "AES-GCM",
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    format: str = "ckpt",
) -> None:
    """Save a Cell, a Design, a dict of tensors, or a list of Parameters or `{"name", "data"}`.

    A suffix on the name chooses the format, and otherwise `format` adds one. The file is always
    whole and finished on return, so `integrated_save` and `async_save` have nothing to change.
    """
    path = _with_suffix(ckpt_file_name, format)
    content = checkpoint_bytes(save_obj, path.suffix.lower(), append_dict, choice_func, crc_check)
    write_atomically(path, content if enc_key is None else encrypt(content, enc_key, enc_mode))


def checkpoint_bytes(
    source: Any,
    suffix: str,
    appended: Mapping[str, Any] | None = None,
    choose: Callable[[str], bool] | None = None,
    crc: bool = False,
) -> bytes:
    """What `save_checkpoint` writes. A network's Meaning goes in the file's metadata."""
    chosen = {n: v for n, v in _named(source).items() if choose is None or choose(n)}
    values: dict[str, Any] = {}
    for name, value in [*chosen.items(), *(appended or {}).items()]:
        if not isinstance(name, str) or name in values:
            raise InvalidValueError(
                f"Each tensor needs a name of its own, and {name!r} is not one."
            )
        values[name] = value if isinstance(value, str) else to_array(value)
    if not values:
        raise InvalidValueError("There is nothing to save: no parameters, or none that was chosen.")
    metadata = _meaning_of(source).to_metadata()
    if suffix == ".ckpt":
        return write_ckpt(values, crc, metadata)
    if crc or any(isinstance(value, str) for value in values.values()):
        raise UnsupportedError("Only a .ckpt file can hold text or a CRC.")
    return write_safetensors(values, {"format": "ms", **metadata})


def _meaning_of(source: object) -> Meaning:
    if isinstance(source, NamedTensors):
        return Meaning.from_metadata(source.metadata, "The checkpoint")
    return _keeper(source).meaning if isinstance(source, Cell | DesignEditor) else Meaning()


def _keeper(net: Cell | DesignEditor) -> SharedMeaning | DesignEditor:
    return SharedMeaning.of(net) if isinstance(net, Cell) else net


def load_checkpoint(
    ckpt_file_name: str | os.PathLike[str],
    net: Any = None,
    strict_load: bool = False,
    filter_prefix: str | list[str] | tuple[str, ...] | None = None,
    dec_key: bytes | None = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: str | list[str] | tuple[str, ...] | None = None,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    *,
    format: str = "ckpt",
) -> dict[str, Any]:
    """The file's Parameters and strings by name, which are also loaded into `net` if it is given.

    The file itself tells its encryption mode, and a CRC is checked whenever there is one.
    """
    look_up(MAGIC, dec_mode, "encryption mode")
    path = _with_suffix(ckpt_file_name, format)
    read = read_ckpt if path.suffix.lower() == ".ckpt" else read_safetensors
    stored = read(decrypt(read_bytes(path), dec_key, str(path)), str(path))
    chosen = {
        name: value if isinstance(value, str) else Parameter(value, name or None)
        for name, value in stored.items()
        if (choice_func is None or choice_func(name))
        and not name.startswith(_prefixes(filter_prefix, ()))
        and name.startswith(_prefixes(specify_prefix, ("",)))
    }
    found = NamedTensors(chosen, stored.metadata)
    if net is not None:
        load_param_into_net(net, found, strict_load)
    return found


def load_param_into_net(
    net: Any,
    parameter_dict: Mapping[str, Any],
    strict_load: bool = False,
    *,
    rename: Mapping[str, str] | None = None,
) -> tuple[list[str], list[str]]:
    """Load by name, and return the names that were missing and those that went unused.

    `rename` maps the checkpoint's names to the network's. Unless `strict_load`, dtypes are
    converted, and a prefix on all the checkpoint's names is dropped. If a shape is wrong, nothing
    is loaded. A network that gets all its weights also gets the Encoding that was saved with them.
    """
    if not isinstance(net, Cell | DesignEditor) or not isinstance(parameter_dict, Mapping):
        raise InvalidTypeError(
            "load_param_into_net takes a Cell or a Design, and a dict from load_checkpoint."
        )
    parameters, sources = _named(net), {name: name for name in parameter_dict}
    for old in rename or {}:
        look_up(parameter_dict, old, "name in the checkpoint")
        del sources[old]
    sources |= {new: old for old, new in (rename or {}).items()}
    if not strict_load and (prefix := _extra_prefix(parameters, sources)):
        sources = {name.removeprefix(prefix): source for name, source in sources.items()}
    absent = {name: parameter for name, parameter in parameters.items() if name not in sources}
    if absent and (spare := sources.keys() - parameters.keys()):
        with suppress(CellcraftError):  # A design with errors has no Cell to look in.
            found = other_names(net if isinstance(net, Cell) else net.cell, absent, spare)
            sources |= {name: sources[old] for name, old in found.items()}

    arrays = {n: to_array(parameter_dict[sources[n]]) for n in parameters if n in sources}
    if misfits := [
        f"{name} is {format_shape(parameters[name].shape)} in the network, but "
        f"{format_shape(array.shape)} in the checkpoint"
        for name, array in arrays.items()
        if array.shape != parameters[name].shape
    ]:
        raise ShapeError(
            f"Nothing was loaded: {_some(misfits, '; ')}. Leave these out with load_checkpoint's "
            "choice_func."
        )
    for name, array in arrays.items():
        if strict_load and array.dtype != (dtype := parameters[name].value.dtype):
            raise InvalidTypeError(f"{name} is {dtype}, but {array.dtype} in the checkpoint.")
    for name, array in arrays.items():
        parameters[name].value.assign(array)

    used = {sources[name] for name in arrays}
    missing = {name: p for name, p in parameters.items() if name not in arrays}
    unused = {name: value for name, value in parameter_dict.items() if name not in used}
    if not missing and (stored := _meaning_of(parameter_dict)) != Meaning():
        _keeper(net).meaning = stored
    if missing:
        report = f"These parameters are not in the checkpoint: {_some(list(missing))}."
        report += f" These went unused: {_some(list(unused))}." if unused else ""
        if guess := _renaming(missing, unused):
            report += f" If they were renamed, pass rename={guess!r} to load_param_into_net."
        warnings.warn(report, CheckpointWarning, stacklevel=2)
    return list(missing), list(unused)


def _named(source: Any) -> Mapping[str, Any]:
    match source:
        case Cell():
            parameters = list(source.get_parameters())
        case DesignEditor():
            return source.parameters
        case Mapping():
            return source
        case list() | tuple():
            parameters = list(source)
        case _:
            raise InvalidTypeError(
                f"Expected a Cell, a Design or named tensors, not {source!r:.60}."
            )
    named: dict[str, Any] = {}
    for each in parameters:
        entry = {"name": each.name, "data": each} if isinstance(each, Parameter) else each
        match entry:
            case {"name": str(name), "data": data} if name not in named:
                named[name] = data
            case _:
                raise InvalidValueError(
                    'Expected a Parameter or a {"name", "data"} with a name of its own, but got '
                    f"{each!r:.80}."
                )
    return named


def _with_suffix(name: str | os.PathLike[str], format: str) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise InvalidTypeError(f"A checkpoint's name is a path, not {name!r:.60}.")
    suffix, path = look_up(SUFFIXES, format, "checkpoint format"), Path(name)
    return path if path.suffix.lower() in SUFFIXES.values() else Path(f"{path}{suffix}")


def _prefixes(given: Any, default: tuple[str, ...]) -> tuple[str, ...]:
    return default if given is None else (given,) if isinstance(given, str) else tuple(given)


def _extra_prefix(parameters: Mapping[str, Any], stored: Mapping[str, Any]) -> str | None:
    """What a wrapper such as `backbone.` put before every name, if just one prefix fits."""
    first = next(iter(parameters), None)
    if first is None or not stored.keys().isdisjoint(parameters):
        return None
    candidates = [name.removesuffix(first) for name in stored if name.endswith(f".{first}")]
    fitting = [p for p in candidates if all(p + name in stored for name in parameters)]
    return fitting[0] if len(fitting) == 1 else None


def _renaming(missing: Mapping[str, Parameter], unused: Mapping[str, Any]) -> dict[str, str]:
    """Pair up, in order, those that have the same shape and the same last part of their names."""

    def kinds(tensors: Mapping[str, Tensor | Array]) -> dict[Any, list[str]]:
        names: dict[Any, list[str]] = {}
        for name, tensor in tensors.items():
            names.setdefault((name.rpartition(".")[2], np.shape(tensor)), []).append(name)
        return names

    wanted = kinds(missing)
    pairs: dict[str, str] = {}
    for kind, names in kinds(unused).items():
        if len(names) == len(wanted.get(kind, ())):
            pairs.update(zip(names, wanted[kind], strict=True))
    return pairs


def _some(items: list[str], separator: str = ", ") -> str:
    return separator.join(items[:12]) + (f" and {len(items) - 12} more" if items[12:] else "")
