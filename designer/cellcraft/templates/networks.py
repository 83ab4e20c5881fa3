"""The templates' networks, written as anyone would write them by hand."""

from typing import Any

from cellcraft import nn, ops
from cellcraft.ops.initializers import initializer
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor

HE = "he_uniform"
"""The default initializer, a narrow normal one, leaves deep networks slow to learn."""


def conv(in_channels: int, out_channels: int, kernel_size: int, **options: Any) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, weight_init=HE, **options)


def dense(in_channels: int, out_channels: int) -> nn.Dense:
    return nn.Dense(in_channels, out_channels, weight_init=HE)


class MLP(nn.Cell):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.flatten = nn.Flatten()
        self.layers = nn.SequentialCell(
            dense(features, 256), nn.ReLU(), dense(256, 128), nn.ReLU(), dense(128, classes)
        )

    def construct(self, x: Tensor) -> Any:
        return self.layers(self.flatten(x))


class LeNet5(nn.Cell):
    def __init__(self, channels: int, height: int, width: int, classes: int) -> None:
        super().__init__()
        # The original takes 32×32 images. Smaller ones keep their size in the first layer.
        pad_mode, lost = ("valid", 4) if min(height, width) >= 32 else ("same", 0)
        rows, columns = (((size - lost) // 2 - 4) // 2 for size in (height, width))
        self.conv1 = conv(channels, 6, 5, pad_mode=pad_mode, has_bias=True)
        self.relu1 = nn.ReLU()
        self.pool1 = nn.MaxPool2d(2, 2)
        self.conv2 = conv(6, 16, 5, pad_mode="valid", has_bias=True)
        self.relu2 = nn.ReLU()
        self.pool2 = nn.MaxPool2d(2, 2)
        self.flatten = nn.Flatten()
        self.fc1 = dense(16 * max(rows * columns, 1), 120)
        self.relu3 = nn.ReLU()
        self.fc2 = dense(120, 84)
        self.relu4 = nn.ReLU()
        self.fc3 = dense(84, classes)

    def construct(self, x: Tensor) -> Any:
        for layer in self.cells():
            x = layer(x)
        return x


class ConvBNReLU(nn.Cell):
    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = conv(in_channels, out_channels, 3, stride=stride)
        self.bn = nn.BatchNorm2d(out_channels)
        self.relu = nn.ReLU()

    def construct(self, x: Tensor) -> Any:
        return self.relu(self.bn(self.conv(x)))


class MyNet(nn.Cell):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.build_block = nn.SequentialCell(
            ConvBNReLU(channels, 64), conv(64, 4, 4), nn.BatchNorm2d(4), nn.ReLU()
        )

    def construct(self, x: Tensor) -> Any:
        return self.build_block(x)


class SmallVGG(nn.Cell):
    def __init__(self, channels: int, height: int, width: int, classes: int) -> None:
        super().__init__()
        self.features = nn.SequentialCell(
            *(ConvBNReLU(channels, 16), ConvBNReLU(16, 16), nn.MaxPool2d(2, 2)),
            *(ConvBNReLU(16, 32), ConvBNReLU(32, 32), nn.MaxPool2d(2, 2)),
        )
        self.classifier = nn.SequentialCell(
            nn.Flatten(),
            dense(32 * max((height // 4) * (width // 4), 1), 128),
            nn.ReLU(),
            nn.Dropout(p=0.25),
            dense(128, classes),
        )

    def construct(self, x: Tensor) -> Any:
        return self.classifier(self.features(x))


class BasicBlock(nn.Cell):
    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.conv1 = conv(in_channels, out_channels, 3, stride=stride, pad_mode="pad", padding=1)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.conv2 = conv(out_channels, out_channels, 3, pad_mode="pad", padding=1)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.relu = nn.ReLU()
        self.downsample: nn.Cell | None = None
        if stride != 1 or in_channels != out_channels:
            self.downsample = nn.SequentialCell(
                conv(in_channels, out_channels, 1, stride=stride, pad_mode="valid"),
                nn.BatchNorm2d(out_channels),
            )

    def construct(self, x: Tensor) -> Any:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        if self.downsample is not None:
            x = self.downsample(x)
        return self.relu(x + y)


class ResNet8(nn.Cell):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.stem = ConvBNReLU(channels, 16)
        self.blocks = nn.CellList(
            [BasicBlock(16, 16, 1), BasicBlock(16, 32, 2), BasicBlock(32, 64, 2)]
        )
        self.fc = dense(64, classes)

    def construct(self, x: Tensor) -> Any:
        x = self.stem(x)
        for block in self.blocks:
            x = block(x)
        return self.fc(ops.mean(x, (2, 3)))


class ResNet18(nn.Cell):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.conv1 = conv(channels, 64, 7, stride=2, pad_mode="pad", padding=3)
        self.bn1 = nn.BatchNorm2d(64)
        self.relu = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, 2, pad_mode="pad", padding=1)
        self.layer1 = nn.SequentialCell(BasicBlock(64, 64, 1), BasicBlock(64, 64, 1))
        self.layer2 = nn.SequentialCell(BasicBlock(64, 128, 2), BasicBlock(128, 128, 1))
        self.layer3 = nn.SequentialCell(BasicBlock(128, 256, 2), BasicBlock(256, 256, 1))
        self.layer4 = nn.SequentialCell(BasicBlock(256, 512, 2), BasicBlock(512, 512, 1))
        self.fc = dense(512, classes)

    def construct(self, x: Tensor) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(ops.mean(x, (2, 3)))


class Separable(nn.Cell):
    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.depthwise = conv(in_channels, in_channels, 3, stride=stride, group=in_channels)
        self.bn1 = nn.BatchNorm2d(in_channels)
        self.pointwise = conv(in_channels, out_channels, 1)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.relu6 = nn.ReLU6()

    def construct(self, x: Tensor) -> Any:
        x = self.relu6(self.bn1(self.depthwise(x)))
        return self.relu6(self.bn2(self.pointwise(x)))


class MobileNet(nn.Cell):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.stem = ConvBNReLU(channels, 16, stride=2)
        sizes = [(16, 32, 1), (32, 64, 2), (64, 64, 1), (64, 128, 2), (128, 128, 1)]
        self.blocks = nn.CellList([Separable(*each) for each in sizes])
        self.fc = dense(128, classes)

    def construct(self, x: Tensor) -> Any:
        x = self.stem(x)
        for block in self.blocks:
            x = block(x)
        return self.fc(ops.mean(x, (2, 3)))


class DoubleConv(nn.Cell):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.first = ConvBNReLU(in_channels, out_channels)
        self.second = ConvBNReLU(out_channels, out_channels)

    def construct(self, x: Tensor) -> Any:
        return self.second(self.first(x))


class Up(nn.Cell):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.enlarge = nn.Conv2dTranspose(in_channels, out_channels, 2, 2, "valid", weight_init=HE)
        self.convs = DoubleConv(in_channels, out_channels)

    def construct(self, x: Tensor, skip: Tensor) -> Any:
        return self.convs(ops.concat((self.enlarge(x), skip), 1))


class UNet(nn.Cell):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.down = nn.CellList([DoubleConv(channels, 8), DoubleConv(8, 16)])
        self.pool = nn.MaxPool2d(2, 2)
        self.bottom = DoubleConv(16, 32)
        self.up = nn.CellList([Up(32, 16), Up(16, 8)])
        self.head = conv(8, classes, 1, has_bias=True)

    def construct(self, x: Tensor) -> Any:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = self.pool(skips[-1])
        x = self.bottom(x)
        for block in self.up:
            x = block(x, skips.pop())
        return self.head(x)


class Autoencoder(nn.Cell):
    def __init__(self, shape: tuple[int, ...], features: int, code: int) -> None:
        super().__init__()
        self.shape = shape
        self.encoder = nn.SequentialCell(
            nn.Flatten(), dense(features, 128), nn.ReLU(), dense(128, code), nn.Tanh()
        )
        self.decoder = nn.SequentialCell(
            dense(code, 128), nn.ReLU(), dense(128, features), nn.Sigmoid()
        )

    def construct(self, x: Tensor) -> Any:
        return ops.reshape(self.decoder(self.encoder(x)), (-1, *self.shape))


class LSTMClassifier(nn.Cell):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, 64, batch_first=True)
        self.fc = dense(64, classes)

    def construct(self, x: Tensor) -> Any:
        states, _ = self.lstm(x)
        return self.fc(states[:, -1])


class TransformerEncoder(nn.Cell):
    def __init__(self, length: int, features: int, classes: int) -> None:
        super().__init__()
        self.positions = Parameter(initializer("normal", (length, 64)))
        self.embed = dense(features, 64)
        self.layers = nn.CellList(
            [nn.TransformerEncoderLayer(64, 4, 128, 0.1, batch_first=True) for _ in range(2)]
        )
        self.fc = dense(64, classes)

    def construct(self, x: Tensor) -> Any:
        x = self.embed(x) + self.positions
        for layer in self.layers:
            x = layer(x)
        return self.fc(ops.mean(x, 1))


class Forecaster(nn.Cell):
    """Four runs of 8 steps make the last 32. Zeros stand in for what a shorter history lacks."""

    def __init__(self, features: int, horizon: int, width: int) -> None:
        super().__init__()
        options: dict[str, Any] = {"pad_mode": "valid", "has_bias": True, "weight_init": HE}
        self.convs = nn.SequentialCell(
            nn.ConstantPad1d((31, 0), 0.0),
            *(nn.Conv1d(features, width, 8, **options), nn.ReLU()),
            *(nn.Conv1d(width, width, 4, dilation=8, **options), nn.ReLU()),
        )
        self.head = nn.Dense(width, horizon)

    def construct(self, x: Tensor) -> Any:
        return self.head(self.convs(x.swapaxes(1, 2))[:, :, -1])
