"""MindSpore's checkpoint callback, which saves weights. `Checkpoint` saves a whole model."""

import itertools
import os
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from cellcraft.files.checkpoints import SUFFIXES, save_checkpoint
from cellcraft.nn.cell import Cell
from cellcraft_kernel.arguments import check_count, look_up
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError
from cellcraft_kernel.files import as_path
from cellcraft_kernel.training.run_context import Callback, RunContext


@dataclass(frozen=True)
class CheckpointConfig:
    save_checkpoint_steps: int = 1
    _: KW_ONLY
    keep_checkpoint_max: int = 5
    saved_network: Cell | None = None
    enc_key: bytes | None = None
    enc_mode: str = "AES-GCM"
    format: str = "ckpt"

    def __post_init__(self) -> None:
        check_count("save_checkpoint_steps", self.save_checkpoint_steps)
        check_count("keep_checkpoint_max", self.keep_checkpoint_max)
        look_up(SUFFIXES, self.format, "checkpoint format")


class ModelCheckpoint(Callback):
    """Writes `{prefix}-{epoch}_{step}.ckpt` every so many steps and at the end.

    It deletes only files that it wrote. Where the prefix is in use, it takes `{prefix}_1`.
    """

    def __init__(
        self,
        prefix: str = "CKP",
        directory: str | os.PathLike[str] | None = None,
        config: CheckpointConfig | None = None,
    ) -> None:
        if not isinstance(prefix, str) or Path(prefix).name != prefix:
            raise InvalidValueError(f"A prefix is the start of a file's name, not {prefix!r}.")
        if not isinstance(config, CheckpointConfig | None):
            raise InvalidTypeError(f"config must be a CheckpointConfig, not {config!r:.60}.")
        self._prefix, self._directory = prefix, as_path(directory or ".").resolve()
        self._config = config or CheckpointConfig()
        self._written: list[Path] = []
        self.every = self._config.save_checkpoint_steps

    @property
    def latest_ckpt_file_name(self) -> str:
        return str(self._written[-1]) if self._written else ""

    def on_train_begin(self, run: RunContext) -> None:
        self._saved_step = run.step
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            others = set(self._directory.iterdir()) - set(self._written)
        except OSError as error:
            raise FileError(f"Cannot use {self._directory}: {error.strerror}.") from error
        taken = {path.name.rpartition("-")[0] for path in others}
        numbered = (f"{self._prefix}_{n}" if n else self._prefix for n in itertools.count())
        self._prefix = next(prefix for prefix in numbered if prefix not in taken)

    def on_train_steps_end(self, run: RunContext) -> None:
        self._name = (
            f"{self._prefix}-{run.epoch}_{run.step_in_epoch}{SUFFIXES[self._config.format]}"
        )
        if run.step % self._config.save_checkpoint_steps == 0:
            self._save(run)

    def on_train_end(self, run: RunContext) -> None:
        if hasattr(self, "_name") and run.step != self._saved_step:
            self._save(run)

    def _save(self, run: RunContext) -> None:
        config, path = self._config, self._directory / self._name
        weights = config.saved_network
        weights = run.model.get_feature_maps() if weights is None else weights
        save_checkpoint(weights, path, enc_key=config.enc_key, enc_mode=config.enc_mode)
        self._saved_step = run.step
        self._written = [*[earlier for earlier in self._written if earlier != path], path]
        while len(self._written) > config.keep_checkpoint_max:
            self._written.pop(0).unlink(missing_ok=True)
