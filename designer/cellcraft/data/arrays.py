"""Arrays from the notebook, and from NPY, NPZ, IDX and CIFAR files."""

import gzip
import math
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from cellcraft.data.labels import encode_labels, find_name, listed, notes_on_labels, usual_label
from cellcraft.data.memory import settled, spool, spooled_array
from cellcraft.data.numbers import blurred_features
from cellcraft_kernel.arguments import as_array
from cellcraft_kernel.data.columns import Streamed, parts
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import FitPicture
from cellcraft_kernel.errors import CellcraftError, FileError, InvalidValueError, ShapeError
from cellcraft_kernel.graph import Array, format_shape

IDX_DTYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def from_arrays(inputs: Any, labels: Any, task: str | None, stream: bool | None) -> Dataset:
    """Inputs become float32. Bytes of N×H×W or N×H×W×C are pictures: N×C×H×W from 0 to 1."""
    array = inputs if isinstance(inputs, np.memmap) else as_array(inputs, "The inputs")
    if not array.ndim or not array.size:
        raise ShapeError(f"The inputs need a row for each sample, but are {array.shape}.")
    array = array[:, None] if array.ndim == 1 else array
    if is_pictures := array.dtype == np.uint8 and array.ndim in (3, 4):
        if array.ndim == 3:
            array = array[:, None]
        elif array.shape[3] in (1, 3, 4) and array.shape[1] not in (1, 3):
            array = array.transpose(0, 3, 1, 2)

    def read(rows: Array) -> Array:
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(array[rows], np.float32)
        return values / np.float32(255) if is_pictures else values

    column = Streamed(len(array), read)
    for start, part in parts(column) if array.dtype.kind == "f" else ():
        _require_finite(part, start, "inputs")
    classes: tuple[str, ...] = ()
    notes = _notes_on_precision(array)
    if labels is not None:
        labels = _as_labels(labels)
        if labels.shape[:1] != array.shape[:1]:
            raise ShapeError(
                f"There are {len(array):,} samples, but labels of {format_shape(labels.shape)}."
            )
        if labels.dtype.kind == "f":
            _require_finite(labels, 0, "labels")
        given, (labels, classes) = labels, encode_labels(labels, task)
        notes += notes_on_labels(given, classes, task)
    dataset = Dataset(settled(column, stream), labels, classes)
    if is_pictures and array.shape[1] in (1, 3):
        dataset.encoding = dataset.encoding._replace(steps=(FitPicture(*array.shape[1:]),))
    elif array.ndim == 4 and array.shape[3] in (1, 3) and array.shape[1] not in (1, 3):
        notes.append("Convolutions take channels first. Use x.transpose(0, 3, 1, 2).")
    dataset.notes = tuple(notes)
    return dataset


def _notes_on_precision(array: Array) -> list[str]:
    if not (blurred := blurred_features(array)):
        return []
    which = f"Feature(s) {listed(blurred)} (counting from 0)" if array.ndim <= 3 else "The inputs"
    return [f"{which} lose precision as float32. Subtract a typical value first."]


def _as_labels(labels: Any) -> Array:
    try:
        return np.asarray(labels)
    except ValueError:
        raise ShapeError("The labels must all have one shape.") from None


def _require_finite(values: Array, start: int, role: str) -> None:
    if not (finite := np.isfinite(values)).all():
        row, *column = map(int, np.unravel_index(finite.argmin(), finite.shape))
        where = f", column {', '.join(map(str, column))}" if column else ""
        raise InvalidValueError(
            f"The {role} hold {values[row, *column]} in row {start + row}{where} (counting from "
            "0). Fill it in, or leave the row out."
        )


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except CellcraftError:
        raise
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise FileError(f"{path.name} cannot be read as {kind}: {error}") from None


def read_npy(path: Path) -> Array:
    with _reading(path, "an NPY file"):
        array: Array = np.lib.format.open_memmap(path, "r")
    return array


def read_npz(path: Path, label: object) -> tuple[Array, Array | None, list[str]]:
    """The inputs, the labels, and the names of the arrays that are left over."""
    with _reading(path, "an NPZ file"), zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        # Keras names its arrays x_train, y_train, x_test and y_test.
        used = [name for name in names if "train" in name.lower()] or names
        roles = [re.sub(r"(?i)_?train_?", "", name) for name in used]
        if label is not None:
            chosen = names[find_name(names, label, "array")]
        elif (usual := usual_label(roles)) is not None:
            chosen = used[usual]
        else:
            chosen = used[1] if len(used) == 2 else ""
        others = [name for name in used if name != chosen]
        usual_inputs = [n for n in others if re.search(r"(?i)(^|_)(x|inputs|images|data)(_|$)", n)]
        if len(candidates := usual_inputs or others) != 1:
            raise FileError(
                f"{path.name} holds the arrays {', '.join(names):.300}, and it is not clear which "
                "are the inputs. Name them x and y, or pass the arrays themselves."
            )

        def member(name: str) -> Array:
            with archive.open(f"{name}.npy") as file:
                return _unpack_npy(file)

        rest = [name for name in names if name not in (candidates[0], chosen)]
        return member(candidates[0]), member(chosen) if chosen else None, rest


def _unpack_npy(file: IO[bytes]) -> Array:
    npy: Any = np.lib.format
    is_first = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds Python objects, which only pickle could read.")
    return _unpack(file, dtype).reshape(shape, order="F" if is_fortran else "C")


def _unpack(file: IO[bytes], dtype: Any) -> Array:
    with spool() as copy:
        shutil.copyfileobj(file, copy)
        return spooled_array(copy, dtype)


def is_idx(path: Path) -> bool:
    return bool(re.search(r"(?i)[-._]idx\d?([-._]|$)", path.name))


def read_idx(path: Path) -> Array:
    """MNIST's format: two zero bytes, a type, the rank, each size in 32 bits, and the values."""
    is_packed = path.suffix.lower() == ".gz"
    opener: Any = gzip.open if is_packed else open
    with _reading(path, "an IDX file"), opener(path, "rb") as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in IDX_DTYPES:
            raise ValueError("it does not begin as one.")
        shape, dtype = np.frombuffer(file.read(4 * magic[3]), ">u4").tolist(), IDX_DTYPES[magic[2]]
        values = _unpack(file, dtype) if is_packed else np.memmap(path, dtype, "r", file.tell())
        if values.size != math.prod(shape):
            raise ValueError(f"it has {values.size:,} of its {math.prod(shape):,} values.")
        return values.reshape(shape)


def labels_beside(path: Path) -> Path | None:
    """The labels that go with an IDX file: train-labels-idx1-ubyte for train-images-idx3-ubyte."""
    partner = path.with_name(re.sub(r"idx\d", "idx1", path.name.replace("images", "labels")))
    return partner if partner != path and partner.is_file() else None


def read_cifar(path: Path, label_count: int) -> tuple[Array, ...]:
    """CIFAR's binary format, as N×32×32×3 pictures and a vector for each label that they have."""
    with _reading(path, "a CIFAR file"):
        content = np.fromfile(path, np.uint8)
        if not content.size or content.size % (length := label_count + 3 * 32 * 32):
            raise ValueError(f"its {content.size:,} bytes are not a whole number of pictures.")
    records = content.reshape(-1, length)
    planes = records[:, label_count:].reshape(-1, 3, 32, 32)
    return planes.transpose(0, 2, 3, 1), *records[:, :label_count].T
