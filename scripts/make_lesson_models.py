"""Make the files in notebooks/models, which lessons 8, 9 and 14 open.

    python -m scripts.make_lesson_models

One small network learns the first five kinds of clothing, and is written for Caffe and for ONNX.
Another learns all ten, and is written for ONNX and as the weights of a PyTorch module.
"""

from pathlib import Path

import numpy as np

import cellcraft as cc
from cellcraft.lessons.pretrained import WARDROBE_PICTURES, untrained_wardrobe

FOLDER = Path(__file__).resolve().parents[1] / "notebooks" / "models"

CONVOLUTION = "convolution_param {{ num_output: {} kernel_size: 3 pad: 1 }}"
POOLING = "pooling_param { pool: MAX kernel_size: 2 stride: 2 }"
# Each layer's name, its type and attributes here, and its type and parameters in Caffe.
LAYERS = [
    (
        "conv1",
        "Conv2d",
        {"out_channels": 8, "has_bias": True},
        "Convolution",
        CONVOLUTION.format(8),
    ),
    ("relu1", "ReLU", {}, "ReLU", ""),
    ("pool1", "MaxPool2d", {}, "Pooling", POOLING),
    (
        "conv2",
        "Conv2d",
        {"out_channels": 12, "has_bias": True},
        "Convolution",
        CONVOLUTION.format(12),
    ),
    ("relu2", "ReLU", {}, "ReLU", ""),
    ("pool2", "MaxPool2d", {}, "Pooling", POOLING),
    ("flatten", "Flatten", {}, "Flatten", ""),
    (
        "scores",
        "Dense",
        {"out_channels": 5},
        "InnerProduct",
        "inner_product_param { num_output: 5 }",
    ),
]

SIZES = "dim { size: -1 } dim { size: 3 }"
PLACEHOLDER = (
    '  attr { key: "dtype" value { type: DT_FLOAT } }\n'
    f'  attr {{ key: "shape" value {{ shape {{ {SIZES} }} }} }}\n'
)
FLOAT = '  attr { key: "T" value { type: DT_FLOAT } }\n'
GRAPH_DEF = (
    f'node {{\n  name: "measured" op: "Placeholder"\n{PLACEHOLDER}}}\n'
    f'node {{\n  name: "target" op: "Placeholder"\n{PLACEHOLDER}}}\n'
    f'node {{\n  name: "error" op: "Sub" input: "measured" input: "target"\n{FLOAT}}}\n'
    f'node {{\n  name: "root" op: "Sqrt" input: "error"\n{FLOAT}}}\n'
)


def trained() -> cc.Design:
    cc.set_seed(0)
    design = cc.Design("Garments")
    for name, type_name, attributes, _, _ in LAYERS:
        design.add(type_name, name, **attributes)
    parts = [part[np.flatnonzero(part.labels < 5)] for part in cc.data.fashion_mnist()]
    parts = [cc.data.Dataset(part.inputs, part.labels) for part in parts]
    print(cc.Trainer(design, *parts, threads=1, epochs=6).train())
    return design


def write_wardrobe() -> None:
    cc.set_seed(0)
    design, (train, test) = untrained_wardrobe(), cc.data.fashion_mnist()
    settings = {"epochs": 12, "learning_rate": 0.004, "schedule": "cosine"}
    print(cc.Trainer(design, train[:WARDROBE_PICTURES], test, threads=1, **settings).train())
    print(design.export(FOLDER / "wardrobe.onnx"))
    cc.save_checkpoint(design.cell, FOLDER / "wardrobe.safetensors")


def prototxt() -> str:
    lines = ['name: "Garments"', 'input: "x"', "input_shape { dim: 1 dim: 1 dim: 28 dim: 28 }"]
    bottom = "x"
    for name, _, _, type_name, parameters in LAYERS:
        wiring = f'name: "{name}" type: "{type_name}" bottom: "{bottom}" top: "{name}"'
        lines += ["layer {", f"  {wiring}", *[f"  {parameters}"] * bool(parameters), "}"]
        bottom = name
    return "\n".join(lines) + "\n"


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field, which is all that a caffemodel needs."""
    return varint(number << 3 | 2) + varint(len(content)) + content


def caffemodel(design: cc.Design) -> bytes:
    def blob(values: np.ndarray) -> bytes:
        shape = field(1, b"".join(map(varint, values.shape)))
        return field(5, values.astype("<f4").tobytes()) + field(7, shape)

    layers = []
    for name, _, _, type_name, _ in LAYERS:
        blobs = [blob(design.parameters[key].asnumpy()) for key in design.node(name).parameters]
        head = field(1, name.encode()) + field(2, type_name.encode())
        layers.append(field(100, head + b"".join(field(7, each) for each in blobs)))
    return b"".join(layers)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    network = trained()
    print(network.export(FOLDER / "garments.onnx"))
    (FOLDER / "garments.prototxt").write_text(prototxt())
    (FOLDER / "garments.caffemodel").write_bytes(caffemodel(network))
    (FOLDER / "deviation.pbtxt").write_text(GRAPH_DEF)
    write_wardrobe()
