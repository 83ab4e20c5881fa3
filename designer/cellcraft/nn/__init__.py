"""Cells: the layers, containers, losses and optimizers that networks are made of."""

# ruff: noqa: I001
# fmt: off
from typing import TYPE_CHECKING

from cellcraft.catalogue.absent import module_getattr
from cellcraft.nn.activations import (
    CELU, ELU, GELU, GLU, HSigmoid, HSwish, Hardtanh, LeakyReLU, LogSigmoid, LogSoftmax, Mish,
    PReLU, ReLU, ReLU6, SeLU, SiLU, Sigmoid, Softmax, Softsign, Tanh, get_activation,
)
from cellcraft.nn.attention import MultiheadAttention
from cellcraft.nn.cell import Cell
from cellcraft.nn.containers import CellDict, CellList, SequentialCell
from cellcraft.nn.convolution import (
    Conv1d, Conv1dTranspose, Conv2d, Conv2dTranspose, Conv3d, Conv3dTranspose,
)
from cellcraft.nn.dense import Dense, Embedding
from cellcraft.nn.dropout import Dropout, Dropout1d, Dropout2d, Dropout3d
from cellcraft.nn.generative import DiffusionNoise, GaussianLatent
from cellcraft.nn.graph_cell import GraphCell
from cellcraft.nn.loss_scaling import (
    DynamicLossScaleUpdateCell, FixedLossScaleUpdateCell, TrainOneStepWithLossScaleCell,
)
from cellcraft.nn.normalization import (
    BatchNorm1d, BatchNorm2d, BatchNorm3d, GroupNorm, InstanceNorm1d, InstanceNorm2d,
    InstanceNorm3d, LayerNorm, SyncBatchNorm,
)
from cellcraft.nn.pooling import (
    AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d, AdaptiveMaxPool1d, AdaptiveMaxPool2d,
    AvgPool1d, AvgPool2d, AvgPool3d, MaxPool1d, MaxPool2d, MaxPool3d,
)
from cellcraft.nn.positions import LearnedPositions, RotaryPositions, SinusoidalPositions
from cellcraft.nn.recurrent import GRU, LSTM, RNN
from cellcraft.nn.rms_norm import RMSNorm
from cellcraft.nn.self_attention import CausalSelfAttention, GatedMLP, SelfAttention
from cellcraft.nn.shaping import (
    ChannelShuffle, Flatten, Identity, Pad, PixelShuffle, PixelUnshuffle, Unflatten, Unfold,
    Upsample,
)
from cellcraft.nn.losses import (
    BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, HuberLoss, KLDivLoss, L1Loss, LossBase, MAELoss,
    MSELoss, NLLLoss, RMSELoss, SmoothL1Loss, SoftmaxCrossEntropyWithLogits,
)
from cellcraft.nn.optimizers import (
    SGD, Adagrad, Adam, AdamW, AdamWeightDecay, Momentum, Optimizer, RMSProp,
)
from cellcraft.nn.padding import (
    ConstantPad1d, ConstantPad2d, ConstantPad3d, ReflectionPad1d, ReflectionPad2d, ReplicationPad1d,
    ReplicationPad2d, ZeroPad2d,
)
from cellcraft.nn.rarer_losses import (
    CosineEmbeddingLoss, DiceLoss, FocalLoss, MarginRankingLoss, SoftMarginLoss, TripletMarginLoss,
)
from cellcraft.nn.recurrent_cells import GRUCell, LSTMCell, RNNCell
from cellcraft.nn.schedules import (
    CosineDecayLR, ExponentialDecayLR, InverseDecayLR, LearningRateSchedule, NaturalExpDecayLR,
    PolynomialDecayLR, WarmUpDecayLR, WarmUpLR, cosine_decay_lr, exponential_decay_lr,
    inverse_decay_lr, natural_exp_decay_lr, piecewise_constant_lr, polynomial_decay_lr, warmup_lr,
)
from cellcraft.nn.training import (
    TrainOneStepCell, WithEvalCell, WithLossCell,
)
from cellcraft.nn.transformer import (
    Transformer, TransformerDecoder, TransformerDecoderLayer, TransformerEncoder,
    TransformerEncoderLayer,
)
from cellcraft_kernel.training.metrics import (
    Accuracy, F1, Loss, MAE, MSE, Metric, Precision, Recall,
    Top1CategoricalAccuracy, Top5CategoricalAccuracy,
)

__all__ = [
    "CELU",
    "ELU",
    "F1",
    "GELU",
    "GLU",
    "GRU",
    "LSTM",
    "MAE",
    "MSE",
    "RNN",
    "SGD",
    "Accuracy",
    "Adagrad",
    "Adam",
    "AdamW",
    "AdamWeightDecay",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "CausalSelfAttention",
    "Cell",
    "CellDict",
    "CellList",
    "ChannelShuffle",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "Conv1d",
    "Conv1dTranspose",
    "Conv2d",
    "Conv2dTranspose",
    "Conv3d",
    "Conv3dTranspose",
    "CosineDecayLR",
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "Dense",
    "DiceLoss",
    "DiffusionNoise",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Dropout3d",
    "DynamicLossScaleUpdateCell",
    "Embedding",
    "ExponentialDecayLR",
    "FixedLossScaleUpdateCell",
    "Flatten",
    "FocalLoss",
    "GRUCell",
    "GatedMLP",
    "GaussianLatent",
    "GraphCell",
    "GroupNorm",
    "HSigmoid",
    "HSwish",
    "Hardtanh",
    "HuberLoss",
    "Identity",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "InverseDecayLR",
    "KLDivLoss",
    "L1Loss",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "LearnedPositions",
    "LearningRateSchedule",
    "LogSigmoid",
    "LogSoftmax",
    "Loss",
    "LossBase",
    "MAELoss",
    "MSELoss",
    "MarginRankingLoss",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Metric",
    "Mish",
    "Momentum",
    "MultiheadAttention",
    "NLLLoss",
    "NaturalExpDecayLR",
    "Optimizer",
    "PReLU",
    "Pad",
    "PixelShuffle",
    "PixelUnshuffle",
    "PolynomialDecayLR",
    "Precision",
    "RMSELoss",
    "RMSNorm",
    "RMSProp",
    "RNNCell",
    "ReLU",
    "ReLU6",
    "Recall",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "RotaryPositions",
    "SeLU",
    "SelfAttention",
    "SequentialCell",
    "SiLU",
    "Sigmoid",
    "SinusoidalPositions",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "Softmax",
    "SoftmaxCrossEntropyWithLogits",
    "Softsign",
    "SyncBatchNorm",
    "Tanh",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TrainOneStepCell",
    "TrainOneStepWithLossScaleCell",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "TripletMarginLoss",
    "Unflatten",
    "Unfold",
    "Upsample",
    "WarmUpDecayLR",
    "WarmUpLR",
    "WithEvalCell",
    "WithLossCell",
    "ZeroPad2d",
    "cosine_decay_lr",
    "exponential_decay_lr",
    "get_activation",
    "inverse_decay_lr",
    "natural_exp_decay_lr",
    "piecewise_constant_lr",
    "polynomial_decay_lr",
    "warmup_lr",
]

if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)
