"""Design neural networks in a notebook."""

import importlib
from functools import partial
from typing import TYPE_CHECKING, Any

from cellcraft import common, context, nn, ops
from cellcraft.catalogue.absent import refuse
from cellcraft.catalogue.registry import DEFERRED
from cellcraft.context import (
    COMPATIBLE,
    GRAPH_MODE,
    LAX,
    PYNATIVE_MODE,
    STRICT,
    get_context,
    jit,
    jit_class,
    lazy_inline,
    mutable,
    set_context,
    set_device,
)
from cellcraft.ops import dtypes as dtype
from cellcraft.ops.autodiff import grad, value_and_grad
from cellcraft.ops.dtypes import (
    bool_,
    dtype_to_nptype,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    pytype_to_dtype,
    uint8,
    uint16,
    uint32,
    uint64,
)
from cellcraft.ops.mapping import vmap
from cellcraft.ops.parameter import Parameter, ParameterTuple
from cellcraft.ops.tensor import Tensor, tensor
from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.graph import TensorDesc, set_seed

if TYPE_CHECKING:
    from cellcraft import (
        amp,
        data,
        dataset,
        ge,
        inside,
        lessons,
        mint,
        numpy,
        onnx_backend,
        templates,
        train,
    )
    from cellcraft.api.design import Design
    from cellcraft.api.export_and_load import export, load
    from cellcraft.api.stand_in import stand_in_for_mindspore
    from cellcraft.files.checkpoints import load_checkpoint, load_param_into_net, save_checkpoint
    from cellcraft.files.diff import diff
    from cellcraft.model import Context, Model, TrainCfg
    from cellcraft.training.runs import Runs
    from cellcraft.training.sweeps import Sweep, sweep
    from cellcraft.training.trainer import Trainer
    from cellcraft_widgets import Designer

# Loaded on first use, to keep `import cellcraft` quick. A module stands for itself.
_LAZY = {
    "Context": "cellcraft.model",
    "Design": "cellcraft.api.design",
    "Designer": "cellcraft_widgets",
    "Model": "cellcraft.model",
    "Runs": "cellcraft.training.runs",
    "TrainCfg": "cellcraft.model",
    "Trainer": "cellcraft.training.trainer",
    "amp": "cellcraft.amp",
    "mint": "cellcraft.mint",
    "numpy": "cellcraft.numpy",
    "stand_in_for_mindspore": "cellcraft.api.stand_in",
    "inside": "cellcraft.inside",
    "data": "cellcraft.data",
    "dataset": "cellcraft.dataset",
    "ge": "cellcraft.ge",
    "lessons": "cellcraft.lessons",
    "diff": "cellcraft.files.diff",
    "export": "cellcraft.api.export_and_load",
    "load": "cellcraft.api.export_and_load",
    "load_checkpoint": "cellcraft.files.checkpoints",
    "load_param_into_net": "cellcraft.files.checkpoints",
    "onnx_backend": "cellcraft.onnx_backend",
    "save_checkpoint": "cellcraft.files.checkpoints",
    "Sweep": "cellcraft.training.sweeps",
    "sweep": "cellcraft.training.sweeps",
    "templates": "cellcraft.templates",
    "train": "cellcraft.train",
}

DEFERRED["ge"] = partial(importlib.import_module, "cellcraft.ge.operators")
DEFERRED["onnx"] = partial(importlib.import_module, "cellcraft.formats.onnx.operators")

__all__ = [
    "COMPATIBLE",
    "GRAPH_MODE",
    "LAX",
    "PYNATIVE_MODE",
    "STRICT",
    "CellcraftError",
    "Context",
    "Design",
    "Designer",
    "Model",
    "Parameter",
    "ParameterTuple",
    "Runs",
    "Sweep",
    "Tensor",
    "TensorDesc",
    "TrainCfg",
    "Trainer",
    "amp",
    "bool_",
    "common",
    "context",
    "data",
    "dataset",
    "diff",
    "dtype",
    "dtype_to_nptype",
    "export",
    "float16",
    "float32",
    "float64",
    "ge",
    "get_context",
    "grad",
    "inside",
    "int8",
    "int16",
    "int32",
    "int64",
    "jit",
    "jit_class",
    "lazy_inline",
    "lessons",
    "load",
    "load_checkpoint",
    "load_param_into_net",
    "mint",
    "mutable",
    "nn",
    "numpy",
    "onnx_backend",
    "ops",
    "pytype_to_dtype",
    "save_checkpoint",
    "set_context",
    "set_device",
    "set_seed",
    "stand_in_for_mindspore",
    "sweep",
    "templates",
    "tensor",
    "train",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
    "vmap",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        refuse("mindspore", name, __all__, "module 'cellcraft'")
    module = importlib.import_module(_LAZY[name])
    return module if module.__name__ == f"{__name__}.{name}" else getattr(module, name)


def __dir__() -> list[str]:
    return list(__all__)
