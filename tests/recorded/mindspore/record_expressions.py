"""Record what MindSpore gives for each line of `expressions.txt`, in `expressions.npz`.

    pip install mindspore==2.10.0 "numpy<2"
    python record_expressions.py

The tests evaluate the same lines in the same `scope`, with Cellcraft for MindSpore.
"""

import io
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).resolve().parent
EXPRESSIONS = [
    line
    for line in (HERE / "expressions.txt").read_text("utf-8").splitlines()
    if line[:1] not in "#"
]


def key(expression):
    return f"{zlib.crc32(expression.encode()):08x}"


def write_datasets(folder):
    """A few samples in MNIST's format, in CIFAR's, and as a folder of pictures."""
    random = np.random.default_rng(1)

    def write(name, content):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)

    for part in ("train", "t10k"):
        pixels = random.integers(0, 4, (2, 28, 28), np.uint8).tobytes()
        write(f"mnist/{part}-images-idx3-ubyte", struct.pack(">4I", 2051, 2, 28, 28) + pixels)
        write(
            f"mnist/{part}-labels-idx1-ubyte", struct.pack(">2I", 2049, 2) + bytes([len(part), 1])
        )
    # MindSpore reads no CIFAR file of fewer than 10,000 pictures.
    records = np.tile((np.arange(3073) % 251).astype(np.uint8), (10_000, 1))
    records[:, 0] = np.arange(10_000) % 3
    write("cifar/data_batch_1.bin", records.tobytes())
    for name in ("b/1", "b/0", "a10/0", "a9/0"):
        write(f"pictures/{name}.png", encoded(random.integers(0, 256, (3, 4, 3), np.uint8)))


def encoded(picture):
    Image.fromarray(picture).save(file := io.BytesIO(), "png")
    return file.getvalue()


def scope(ms, folder):
    """The names that the expressions use, from the package `ms`."""
    random = np.random.default_rng(0)
    arrays = {
        "x": random.normal(size=(5, 4, 6)) * 2,
        "y": random.normal(size=(5, 4, 6)),
        "p": random.uniform(0.5, 2, (5, 4, 6)),
        "image": random.normal(size=(5, 4, 6, 6)),
        "w": random.normal(size=(3, 6)),
        "b": random.normal(size=4),
        "filters": random.normal(size=(2, 4, 3, 3)),
    }
    picture = random.integers(0, 256, (8, 10, 3), np.uint8)

    def lively(cell):
        """Each parameter's values come from its name, so a name that differs shows."""
        for name, parameter in cell.parameters_and_names():
            values = np.random.default_rng(zlib.crc32(name.encode())).normal(
                0, 0.4, parameter.shape
            )
            parameter.set_data(ms.Tensor(values, ms.float32))
        return cell

    return {
        **{name: ms.Tensor(array, ms.float32) for name, array in arrays.items()},
        **{name: getattr(ms, name) for name in ("ops", "nn", "mint")},
        **{name: getattr(ms.dataset, name) for name in ("vision", "transforms", "text")},
        "ms": ms,
        "mnp": ms.numpy,
        "ds": ms.dataset,
        "np": np,
        "i": ms.Tensor(random.integers(0, 4, (5, 2)), ms.int32),
        "picture": picture,
        "png": np.frombuffer(encoded(picture), np.uint8),
        "folder": str(folder),
        "lively": lively,
        "count": lambda: ms.dataset.NumpySlicesDataset(np.arange(7), ["n"], shuffle=False),
        "rows": lambda pipeline: list(
            pipeline.create_tuple_iterator(num_epochs=1, output_numpy=True)
        ),
    }


def arrays_in(result):
    if isinstance(result, tuple | list):
        return [array for item in result for array in arrays_in(item)]
    return [np.array(result.asnumpy() if hasattr(result, "asnumpy") else result)]


def main():
    import mindspore
    import mindspore.dataset
    import mindspore.numpy

    recorded = {}
    with tempfile.TemporaryDirectory() as folder:
        write_datasets(Path(folder))
        for expression in EXPRESSIONS:
            try:
                results = arrays_in(eval(expression, scope(mindspore, folder)))
            except Exception as error:
                print("MindSpore refuses", expression, "-", " ".join(str(error).split())[:160])
                continue
            recorded |= {f"{key(expression)}/{place}": array for place, array in enumerate(results)}
    np.savez_compressed(HERE / "expressions.npz", **recorded)


if __name__ == "__main__":
    main()
