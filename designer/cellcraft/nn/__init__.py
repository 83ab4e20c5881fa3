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
from cellcraft.nn.normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
from cellcraft.nn.pooling import AdaptiveAvgPool2d, AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d
from cellcraft.nn.recurrent import GRU, LSTM
from cellcraft.nn.shaping import Flatten, Identity, Pad, PixelShuffle, Upsample

__all__ = [
    "ELU", "GELU", "GRU", "LSTM", "AdaptiveAvgPool2d", "AvgPool1d", "AvgPool2d", "BatchNorm1d",
    "BatchNorm2d", "Cell", "CellList", "Conv1d", "Conv2d", "Conv2dTranspose", "Dense", "Dropout",
    "Dropout2d", "Embedding", "Flatten", "GroupNorm", "HSigmoid", "HSwish", "Identity", "LayerNorm",
    "LeakyReLU", "LogSoftmax", "MaxPool1d", "MaxPool2d", "MultiheadAttention", "PReLU", "Pad",
    "PixelShuffle", "ReLU", "ReLU6", "SequentialCell", "SiLU", "Sigmoid", "Softmax", "Tanh",
    "TransformerEncoder", "TransformerEncoderLayer", "Upsample", "get_activation",
]
