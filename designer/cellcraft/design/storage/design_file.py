"""Reading and saving a design's two files, which always change together."""

from __future__ import annotations

import hashlib
import json
import os
import threading
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from cellcraft.design.document import json_format
from cellcraft.design.document.structure import Document
from cellcraft.design.storage import weights_file
from cellcraft.design.storage.journal import Journal
from cellcraft.design.storage.snapshot import Snapshot, Storable
from cellcraft.design.weights.pool import WeightPool
from cellcraft_kernel.errors import FileError
from cellcraft_kernel.files import read_bytes, remove_abandoned_parts

HEAD_BYTES = 4096
"""A design file names its weights within so many bytes."""


class FileChangedError(FileError):
    """The file is not what this process last read or wrote."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path.name} was changed by someone else, so it was not overwritten. Reload it, "
            "overwrite it, or save under another name."
        )


class MissingWeightsWarning(UserWarning):
    """A design was opened without the weights that it names."""


class _Seen(NamedTuple):
    """A file as this process last read or wrote it."""

    stamp: object = None
    digest: bytes | None = None

    @classmethod
    def of(cls, path: Path) -> _Seen:
        if (stamp := _stamp(path)) is None:
            return cls()
        with path.open("rb") as file:
            return cls(stamp, hashlib.file_digest(file, "sha256").digest())


class DesignFile:
    """One design's files, which are not overwritten once somebody else has changed either.

    A design's lock is taken before this file's, and never while that is held.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self.weights_path = self.path.parent / f"{self.path.stem}.safetensors"
        self._journal = Journal(self.path)
        self._mutex = threading.RLock()
        self._seen = {self.path: _Seen(), self.weights_path: _Seen()}
        self._attempted: dict[Path, bytes] = {}
        """The digests of what an interrupted save may have written all the same."""
        self._document: Document | None = None
        self._weights: weights_file.Contents | None = None
        self._owns_weights = False
        """Whether the file at `weights_path` was read or written as this design's."""
        self._serial = 0

    def exists(self) -> bool:
        return os.path.exists(self._journal.committed)  # noqa: PTH110  (never raises)

    def read(self, weights: str | os.PathLike[str] | None = None) -> tuple[Document, WeightPool]:
        """Reading leaves no lock file behind, and needs no right to write."""
        with self._mutex, ExitStack() as stack:
            if not self._journal.is_in_use:
                found = self._read(weights)
                if not self._journal.is_in_use:
                    return found
            with suppress(OSError):
                stack.enter_context(self._journal.locked())
            return self._read(weights)

    def _read(self, weights: str | os.PathLike[str] | None) -> tuple[Document, WeightPool]:
        content = read_bytes(self.path if not self.exists() else self._journal.committed)
        document, named = json_format.from_text(content, self.path.name)
        if weights is None and named is not None:
            weights = self._beside(named)
        pool, held = (WeightPool(), None) if weights is None else weights_file.load(Path(weights))
        self._owns_weights = weights == self.weights_path
        self._document, self._weights = document, held if self._owns_weights else None
        self._seen[self.path] = _Seen(_stamp(self.path), _digest(content))
        with suppress(OSError):
            self._seen[self.weights_path] = _Seen.of(self.weights_path)
        return document, pool

    def _beside(self, name: str) -> Path | None:
        folder = self.path.parent.resolve()
        if "\0" in name or not (folder / name).resolve().is_relative_to(folder):
            raise FileError(f"{self.path.name} names weights outside its own folder: {name!r:.80}.")
        # A pair that was copied or renamed together still names its old weights file.
        if weights_file.is_weights_file(self.weights_path):
            return self.weights_path
        for candidate in (folder / name, self.weights_path):
            if os.path.isfile(candidate):  # noqa: PTH113  (never raises, whatever the name)
                return candidate
        warnings.warn(
            f"{self.path.name} names the weights file {name}, which is missing, so its layers "
            "start untrained.",
            MissingWeightsWarning,
            stacklevel=5,
        )
        return None

    def has_weights(self, snapshot: Snapshot) -> bool:
        """Whether these are the weights that were last read or written."""
        return self._weights is not None and self._weights.covers(snapshot)

    def has(self, snapshot: Snapshot) -> bool:
        """Whether this is all as it was last read or written."""
        return snapshot.document is self._document and self.has_weights(snapshot)

    def is_untouched(self) -> bool:
        """A quick look: whether both files are there, and nothing has written to them since."""
        return all(seen.stamp and seen.stamp == _stamp(path) for path, seen in self._seen.items())

    def changed_elsewhere(self) -> Path | None:
        """The file to which somebody else has given other content, if any."""
        with self._mutex:
            for path, seen in self._seen.items():
                # Two quick writes can leave the same stamp, so the small file is always read.
                if path == self.path or _stamp(path) != seen.stamp:
                    now = _Seen.of(path)
                    if now.digest not in (seen.digest, self._attempted.get(path), None):
                        return path
                    self._seen[path] = now if now.digest else _Seen(None, seen.digest)
            return None

    def save(self, design: Storable, overwrite: bool = False) -> None:
        """Write what has changed, or is missing. With `overwrite`, over others' changes too."""
        snapshot = Snapshot.of(design)
        try:
            with self._mutex:
                if snapshot.serial < self._serial:
                    return  # Another thread has saved a later moment.
                if not self._owns_weights:
                    self._refuse_a_strangers_weights()
                with self._journal.locked():
                    changed = self.changed_elsewhere()
                    if changed and not overwrite:
                        raise FileChangedError(changed)
                    self._write(snapshot, everything=changed is not None)
        except OSError as error:
            raise FileError(f"Cannot write {self.path}: {error.strerror}.") from error

    def _write(self, snapshot: Snapshot, everything: bool) -> None:
        files: dict[Path, bytes] = {}
        if everything or not (self.has_weights(snapshot) and self.weights_path.exists()):
            snapshot, arrays = snapshot.with_values()
            files[self.weights_path] = weights_file.to_bytes(snapshot, arrays)
        text = json_format.to_text(snapshot.document, self.weights_path.name).encode()
        if everything or _digest(text) != self._seen[self.path].digest or not self.path.exists():
            files[self.path] = text
        self._attempted = {path: _digest(content) for path, content in files.items()}
        try:
            self._journal.commit(files)
        except BaseException:
            self._weights = None
            raise
        self._seen |= {path: _Seen(_stamp(path), own) for path, own in self._attempted.items()}
        self._attempted = {}
        if not self._serial:
            remove_abandoned_parts(self.path.parent)
        self._document, self._serial = snapshot.document, snapshot.serial
        self._weights, self._owns_weights = weights_file.Contents.of(snapshot), True

    def _refuse_a_strangers_weights(self) -> None:
        """The user named the design file, and may keep something else where its weights go."""
        name = self.weights_path.name
        if not self.weights_path.exists():
            return
        if not weights_file.is_weights_file(self.weights_path):
            reason = "is not a design's weights file"
        elif not self.exists() and (owner := _design_that_names(self.weights_path)):
            reason = f"holds the weights of {owner.name}"
        else:
            return
        raise FileError(
            f"{self.path.name} was not saved: its weights would replace {name}, which {reason}. "
            "Choose another name, or move that file."
        )


def _design_that_names(weights: Path) -> Path | None:
    """A design file that was renamed alone goes on using the weights under its former name."""
    entry = f'"weights": {json.dumps(weights.name, ensure_ascii=False)}'.encode()
    for path in sorted(weights.parent.glob("*.json")):
        with suppress(OSError), path.open("rb") as file:
            if entry in file.read(HEAD_BYTES) and not path.with_suffix(".safetensors").exists():
                return path
    return None


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
