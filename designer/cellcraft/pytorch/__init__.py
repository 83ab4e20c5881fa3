"""PyTorch modules and Hugging Face models as designs, and designs as PyTorch modules.

Its modules import PyTorch, so `require` comes before them.
"""

import importlib.util

from cellcraft_kernel.errors import UnsupportedError

STATE_DICT_SUFFIXES = (".pt", ".pth")
CONFIG = "config.json"
"""The file that makes a folder that of a `transformers` model."""


class ImportRemark(UserWarning):
    """The module does something that its design does not."""


def require(*packages: str) -> None:
    """Refuse to go on without these packages of the `torch` extra."""
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        raise UnsupportedError(
            f"This needs {' and '.join(missing)}, which Cellcraft does not install by itself. Run "
            f"`pip install {' '.join(missing)}`."
        )


def is_module(candidate: object) -> bool:
    """Whether it is a `torch.nn.Module`, found without importing PyTorch."""
    return any(kind.__module__ == "torch.nn.modules.module" for kind in type(candidate).__mro__)
