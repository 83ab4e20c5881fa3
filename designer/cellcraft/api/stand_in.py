"""`import mindspore`, answered with Cellcraft's own modules.

Each `mindspore.…` module is a view of one of ours. MindSpore's inner modules, such as
`nn.optim.optimizer`, show the public module that they lie in.
"""

import importlib
import inspect
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from cellcraft.catalogue.absent import AbsentName, explanation, mindspore_names, refuse
from cellcraft_kernel.errors import CellcraftError, UnsupportedError

VERSION = "2.10.0"
"""The MindSpore whose behaviour Cellcraft has. Libraries choose their code by it."""

_SAME_PATH = (
    "amp common common.initializer context dataset dataset.config dataset.text dataset.transforms "
    "dataset.vision mint mint.nn mint.nn.functional nn numpy ops train"
)
HOMES = {
    "mindspore": "cellcraft",
    **{f"mindspore.{path}": f"cellcraft.{path}" for path in _SAME_PATH.split()},
    "mindspore.common.dtype": "cellcraft.ops.dtypes",
    "mindspore.log": "cellcraft.common.log",
    "mindspore.train.amp": "cellcraft.amp",
    "mindspore.train.loss_scale_manager": "cellcraft.amp",
}
_ALSO_EXPORTED = {
    "mindspore": ("cellcraft.train", "cellcraft.amp", "cellcraft.ops"),
    "mindspore.common": ("cellcraft",),
    "mindspore.nn": ("cellcraft.train",),
    "mindspore.train": ("cellcraft", "cellcraft.amp"),
}
"""Our other modules that hold names which MindSpore also exports from one of its own."""
_WITHOUT_HOME = ("mindspore.dataset.audio", "mindspore.mint.optim", "mindspore.mint.distributed")


class AbsentImport(CellcraftError, ImportError):
    """An import asks for a name that MindSpore has, and Cellcraft does not."""


def stand_in_for_mindspore() -> None:
    """From here on, `import mindspore` gives Cellcraft, so a library needs no change.

    A name that Cellcraft lacks raises an error. While a library is being imported, that error
    waits until the name is used, so that one feature does not keep the others from loading.
    """
    if not isinstance(sys.modules.get("mindspore"), View | None):
        raise UnsupportedError(
            "The real MindSpore is already loaded, so Cellcraft cannot stand in for it. Restart "
            "the kernel, and call cc.stand_in_for_mindspore() before anything imports mindspore."
        )
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())


def _home(path: str) -> str | None:
    """The public module of MindSpore's that a module is, or lies in, if we have a counterpart."""
    if path in HOMES:
        return path
    if path.partition(".")[2] not in mindspore_names()["modules"] or path in _WITHOUT_HOME:
        return None
    parent = path.rpartition(".")[0]
    return None if parent == "mindspore" else _home(parent)


def _is_importing_a_library() -> bool:
    frame = inspect.currentframe()
    while frame:
        is_imported = frame.f_globals.get("__spec__") and frame.f_globals["__name__"] != "__main__"
        if is_imported and frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False


class View(ModuleType):
    """A module of MindSpore's, whose names are looked up in ours."""

    def __getattr__(self, name: str) -> Any:
        home = _home(self.__name__) or "mindspore"
        ours, inner = importlib.import_module(HOMES[home]), f"{self.__name__}.{name}"
        public = getattr(ours, "__all__", None) or [n for n in vars(ours) if n[0] != "_"]
        if name in ("__all__", "__version__"):
            return public if name == "__all__" else VERSION
        if name in public and inner not in HOMES:
            return getattr(ours, name)
        if (
            name == "opt_init_args_register"
        ):  # It keeps an optimizer's arguments for MindSpore's boost.
            return lambda constructor: constructor
        if _home(inner):
            return importlib.import_module(inner)
        if home != self.__name__ or name in mindspore_names().get(home, ()):
            for other in map(importlib.import_module, _ALSO_EXPORTED.get(home, ())):
                if name in other.__all__:
                    return getattr(other, name)
        try:
            refuse(home, name, public, f"module {self.__name__!r}")
        except AbsentName as error:
            if _is_importing_a_library():
                return _postponed(inner, str(error))
            raise

    def __dir__(self) -> list[str]:
        return list(self.__all__)


class Postponed(type):
    """An absent name. It can be imported, looked into and subclassed, and raises when called."""

    _reason: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise AbsentName(cls._reason)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if not _is_importing_a_library():
            raise AbsentName(cls._reason)
        return _postponed(f"{cls.__name__}.{name}", cls._reason)


def _postponed(name: str, reason: str) -> Any:
    return Postponed(name, (), {"_reason": reason, "__path__": []})


class Finder(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        parent, _, name = fullname.rpartition(".")
        if fullname.partition(".")[0] != "mindspore":
            return None
        if not _home(fullname):
            names = mindspore_names()
            is_theirs = (
                isinstance(sys.modules[parent], Postponed)
                or fullname.partition(".")[2] in names["modules"]
                or name in names.get(_home(parent) or "", ())
                # The names of its inner modules are not recorded.
                or parent not in names
            )
            if not is_theirs:
                return None
            if not _is_importing_a_library():
                raise AbsentImport(
                    explanation(fullname, getattr(sys.modules[parent], "__all__", ()))
                )
        return ModuleSpec(fullname, self, is_package=True)

    def create_module(self, spec: ModuleSpec) -> Any:
        return (
            View(spec.name) if _home(spec.name) else _postponed(spec.name, explanation(spec.name))
        )

    def exec_module(self, module: ModuleType) -> None:
        """A view has nothing to run."""
