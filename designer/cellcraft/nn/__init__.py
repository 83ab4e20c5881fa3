"""Cells: the layers, containers, losses and optimizers that networks are made of."""

# ruff: noqa: I001
# fmt: off
from cellcraft.nn.activations import (
    ELU, GELU, HSigmoid, HSwish, LeakyReLU, LogSoftmax, PReLU, ReLU, ReLU6, SiLU, Sigmoid, Softmax,
    Tanh, get_activation,
)
from cellcraft.nn.attention import MultiheadAttention, TransformerEncoder, TransformerEncoderLayer
from cellcraft.nn.cell import Cell
from cellcraft.nn.containers import CellList, SequentialCell
from cellcraft.nn.convolution import Conv1d, Conv2d, Conv2dTranspose
from cellcraft.nn.dense import Dense, Embedding
from cellcraft.nn.dropout import Dropout, Dropout2d
from cellcraft.nn.graph_cell import GraphCell
from cellcraft.nn.normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
from cellcraft.nn.pooling import AdaptiveAvgPool2d, AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d
from cellcraft.nn.recurrent import GRU, LSTM
from cellcraft.nn.rms_norm import RMSNorm
from cellcraft.nn.shaping import Flatten, Identity, Pad, PixelShuffle, Upsample
from cellcraft.nn.losses import (
    BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, HuberLoss, KLDivLoss, L1Loss, LossBase, MAELoss,
    MSELoss, NLLLoss, RMSELoss, SmoothL1Loss, SoftmaxCrossEntropyWithLogits,
)
from cellcraft.nn.optimizers import (
    SGD, Adagrad, Adam, AdamWeightDecay, Momentum, Optimizer, RMSProp,
)
from cellcraft.nn.schedules import (
    CosineDecayLR, ExponentialDecayLR, InverseDecayLR, LearningRateSchedule, NaturalExpDecayLR,
    PolynomialDecayLR, WarmUpLR, cosine_decay_lr, exponential_decay_lr, inverse_decay_lr,
    natural_exp_decay_lr, piecewise_constant_lr, polynomial_decay_lr, warmup_lr,
)
from cellcraft.nn.training import (
    TrainOneStepCell, WithEvalCell, WithLossCell,
)
from cellcraft_kernel.training.metrics import (
    F1, MAE, MSE, Accuracy, Loss, Metric, Precision, Recall,
    Top1CategoricalAccuracy, Top5CategoricalAccuracy,
)

__all__ = [
    "ELU",
    "F1",
    "GELU",
    "GRU",
    "LSTM",
    "MAE",
    "MSE",
    "SGD",
    "Accuracy",
    "Adagrad",
    "Adam",
    "AdamWeightDecay",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Cell",
    "CellList",
    "Conv1d",
    "Conv2d",
    "Conv2dTranspose",
    "CosineDecayLR",
    "CrossEntropyLoss",
    "Dense",
    "Dropout",
    "Dropout2d",
    "Embedding",
    "ExponentialDecayLR",
    "Flatten",
    "GraphCell",
    "GroupNorm",
    "HSigmoid",
    "HSwish",
    "HuberLoss",
    "Identity",
    "InverseDecayLR",
    "KLDivLoss",
    "L1Loss",
    "LayerNorm",
    "LeakyReLU",
    "LearningRateSchedule",
    "LogSoftmax",
    "Loss",
    "LossBase",
    "MAELoss",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Metric",
    "Momentum",
    "MultiheadAttention",
    "NLLLoss",
    "NaturalExpDecayLR",
    "Optimizer",
    "PReLU",
    "Pad",
    "PixelShuffle",
    "PolynomialDecayLR",
    "Precision",
    "RMSELoss",
    "RMSNorm",
    "RMSProp",
    "ReLU",
    "ReLU6",
    "Recall",
    "SequentialCell",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "Softmax",
    "SoftmaxCrossEntropyWithLogits",
    "Tanh",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TrainOneStepCell",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "Upsample",
    "WarmUpLR",
    "WithEvalCell",
    "WithLossCell",
    "cosine_decay_lr",
    "exponential_decay_lr",
    "get_activation",
    "inverse_decay_lr",
    "natural_exp_decay_lr",
    "piecewise_constant_lr",
    "polynomial_decay_lr",
    "warmup_lr",
]
