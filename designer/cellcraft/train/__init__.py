"""What `mindspore.train` has: Model, callbacks and metrics."""

from typing import TYPE_CHECKING

from cellcraft.catalogue.absent import module_getattr
from cellcraft.files.checkpoints import load_checkpoint, load_param_into_net, save_checkpoint
from cellcraft.model import Model, RunContext
from cellcraft.nn.one_hot import OneHot
from cellcraft.train.model_checkpoint import CheckpointConfig, ModelCheckpoint
from cellcraft_kernel.runtime.session import EagerWarning
from cellcraft_kernel.runtime.stepwise import RunStopped
from cellcraft_kernel.training.callbacks import (
    Checkpoint,
    EarlyStopping,
    History,
    KeepBest,
    LambdaCallback,
    LearningRateScheduler,
    LossMonitor,
    Progress,
    ReduceLROnPlateau,
    TimeMonitor,
)
from cellcraft_kernel.training.metrics import (
    F1,
    MAE,
    MSE,
    Accuracy,
    ConfusionMatrix,
    Fbeta,
    Loss,
    Metric,
    Precision,
    Recall,
    Top1CategoricalAccuracy,
    Top5CategoricalAccuracy,
    TopKCategoricalAccuracy,
)
from cellcraft_kernel.training.run_context import Callback

__all__ = [
    "F1",
    "MAE",
    "MSE",
    "Accuracy",
    "Callback",
    "Checkpoint",
    "CheckpointConfig",
    "ConfusionMatrix",
    "EagerWarning",
    "EarlyStopping",
    "Fbeta",
    "History",
    "KeepBest",
    "LambdaCallback",
    "LearningRateScheduler",
    "Loss",
    "LossMonitor",
    "Metric",
    "Model",
    "ModelCheckpoint",
    "OneHot",
    "Precision",
    "Progress",
    "Recall",
    "ReduceLROnPlateau",
    "RunContext",
    "RunStopped",
    "TimeMonitor",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "load_checkpoint",
    "load_param_into_net",
    "save_checkpoint",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)
