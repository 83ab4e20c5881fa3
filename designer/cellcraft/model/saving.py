"""Saving a Model as a `.cellcraft` file, or as its bytes."""

import os

from cellcraft.design.weights.meaning import Meaning
from cellcraft.model.sources import StoredDesign
from cellcraft_kernel.arguments import check_flags, look_up
from cellcraft_kernel.encryption import MAGIC, encrypt
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.files import as_path, write_atomically
from cellcraft_kernel.training.state import TrainingState

_OTHER_FORMATS = {
    **dict.fromkeys((".onnx", ".mindir"), "Design.export or cellcraft.export"),
    **dict.fromkeys((".ckpt", ".safetensors"), "cellcraft.save_checkpoint"),
}


def save(
    state: TrainingState,
    design: StoredDesign | None,
    path: str | os.PathLike[str] | None,
    training: bool,
    key: bytes | None,
    mode: str,
) -> bytes | None:
    from cellcraft_kernel.model_file import write_model

    check_flags(training=training)
    look_up(MAGIC, mode, "encryption mode")
    if path is not None and (suffix := as_path(path).suffix.lower()) in _OTHER_FORMATS:
        raise InvalidValueError(
            f"save writes a .cellcraft file. For {suffix}, use {_OTHER_FORMATS[suffix]}."
        )
    texts = (design.json, Meaning(loss=design.loss).to_text()) if design else (None, None)
    content = write_model(state, training, *texts)
    content = content if key is None else encrypt(content, key, mode)
    if path is None:
        return content
    write_atomically(path, content)
    return None
