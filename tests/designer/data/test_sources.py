import gzip
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import cellcraft as cc
from cellcraft import nn

RANDOM = np.random.default_rng(0)
PHOTO = np.kron(RANDOM.integers(0, 256, (2, 3, 3)), np.ones((4, 4, 1))).astype(np.uint8)


def linear(features, outputs, loss=nn.CrossEntropyLoss, rate=0.05):
    cc.set_seed(0)
    net = nn.SequentialCell(nn.Flatten(), nn.Dense(features, outputs))
    return cc.Model(net, loss(), nn.Adam(net.trainable_params(), rate), seed=0)


@pytest.fixture
def folder(tmp_path):
    for name in ("cat 10", "cat 2"):
        (tmp_path / name).mkdir()
        Image.fromarray(PHOTO).save(tmp_path / name / "a.png")
    return tmp_path


def test_an_untidy_folder_gives_the_same_pictures(folder):
    place, photo = folder / "cat 2", Image.fromarray(PHOTO)
    photo.convert("RGBA").save(place / "b.PNG")
    exif = Image.Exif()
    exif[0x0112] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(place / "c.png", exif=exif)
    photo.resize((24, 16), Image.Resampling.NEAREST).save(place / "d.bmp")
    Image.new("RGBA", (5, 9), (255, 0, 0, 0)).save(place / "e.png")
    Image.fromarray(np.full((8, 12), 0x8080, np.uint16)).save(place / "f.png")
    for stray in (place / "Thumbs.db", place / "._a.png", folder / "notes.txt"):
        stray.write_text("stray")
    (folder / ".ipynb_checkpoints").mkdir()

    data = cc.data.load(folder)
    assert (data.classes, data.labels.tolist()) == (("cat 2", "cat 10"), [0] * 6 + [1])
    expected = PHOTO.transpose(2, 0, 1) / np.float32(255)
    for index in (0, 1, 2, 6):
        np.testing.assert_array_equal(data.inputs[index], expected)
    np.testing.assert_allclose(data.inputs[3][:, 1::4, 1::4], expected[:, 1::4, 1::4], atol=0.01)
    assert (data.inputs[4] == 1).all()
    np.testing.assert_allclose(data.inputs[5], 128 / 255)
    assert "Thumbs.db, notes.txt" in data.notes[-1]


def test_a_damaged_picture_and_a_folder_without_classes_are_named(folder):
    (folder / "cat 2" / "broken.jpg").write_text("nothing")
    with pytest.raises(cc.CellcraftError, match=r"broken\.jpg is damaged"):
        cc.data.load(folder)
    with pytest.raises(cc.CellcraftError, match="needs a subfolder"):
        cc.data.load(folder / "cat 10")


def test_array_files_agree(tmp_path):
    images, labels = RANDOM.integers(0, 256, (6, 4, 5), np.uint8), np.uint8([0, 1, 2] * 2)
    np.savez_compressed(tmp_path / "a.npz", x_train=images, y_train=labels, x_test=images[:1])
    np.savez(tmp_path / "b.npz", np.asfortranarray(images), np.eye(3)[labels])
    np.save(tmp_path / "x.npy", images)
    np.save(tmp_path / "y.npy", labels)
    for name, array in (("images-idx3", images), ("labels-idx1", labels)):
        content = (
            bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
        )
        (tmp_path / f"t-{name}-ubyte").write_bytes(content)
        (tmp_path / f"t-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    names = ("a.npz", "b.npz", "t-images-idx3-ubyte", "t-images-idx3-ubyte.gz")
    loaded = [cc.data.load(tmp_path / name) for name in names]
    for data in (*loaded, cc.data.load(tmp_path / "x.npy", tmp_path / "y.npy")):
        np.testing.assert_array_equal(data.inputs, images[:, None] / np.float32(255))
        assert (data.labels.tolist(), data.classes) == (labels.tolist(), ("0", "1", "2"))


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a-idx3-ubyte", "a-idx3-ubyte.gz", "a.xlsx"])
@pytest.mark.parametrize("content", [b"", b"\0\0\x08\x02\xff\xff\xff\xff\0\0\0\x09 short"])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(cc.CellcraftError, match=name):
        cc.data.load(tmp_path / name)


def test_nothing_is_unpickled_and_nan_is_located(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{}, {}]), y=[0, 1])
    with pytest.raises(cc.CellcraftError, match="pickle"):
        cc.data.load(tmp_path / "a.npz")
    with pytest.raises(cc.CellcraftError, match="nan in row 1, column 0"):
        cc.data.load([[1, 2], [np.nan, 3]], ["a", "b"])


def test_a_split_is_seeded_even_and_normalized_by_its_training_part():
    inputs = np.float32(RANDOM.normal(5000, [1, 30], (100, 2)))
    data = cc.data.load(inputs, ["a"] * 90 + ["b"] * 10)
    train, test = data.split(0.2, seed=3)
    assert test.class_counts() == {"a": 18, "b": 2}
    assert sorted([*train.inputs[:, 1], *test.inputs[:, 1]]) == sorted(inputs[:, 1])
    assert not np.array_equal(data.split(0.2, seed=4)[1].inputs, test.inputs)
    wide = train.inputs.astype(float)
    expected = (test.inputs - wide.mean(0)) / wide.std(0)
    np.testing.assert_allclose(data.split(0.2, 3, normalize=True)[1].inputs, expected, atol=1e-3)


def test_flips_and_crops_are_windows_of_the_image_and_only_for_training():
    images = np.float32(RANDOM.random((200, 1, 5, 6)))
    data = cc.data.Dataset(images, np.zeros(200, np.int32)).augment(flip=True, crop=1)
    moved, seen = data.gather(np.arange(200), (0, 0))[0], set()
    for before, after in zip(images[:, 0], moved[:, 0], strict=True):
        padded = np.pad(before, 1, "edge")
        ways = [(top, left, step) for top in range(3) for left in range(3) for step in (1, -1)]
        (way,) = [
            (t, x, s) for t, x, s in ways if (padded[t : t + 5, x : x + 6][:, ::s] == after).all()
        ]
        seen.add(way)
    assert len(seen) == 18
    np.testing.assert_array_equal(data.gather(np.array([7]), (0, 0))[0][0], moved[7])
    plain, model, other = data.augment(), linear(30, 2), linear(30, 2)
    assert model.eval(data) == model.eval(plain)
    trained = [m.train(1, d, progress=False).losses for m, d in ((model, data), (other, plain))]
    assert not np.array_equal(*trained)


def test_streamed_data_trains_alike_in_a_fraction_of_its_size(tmp_path):
    inputs = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (16_000, 64, 64))
    inputs[:, 0], labels = RANDOM.integers(0, 256, (16_000, 64)), np.arange(16_000) % 2
    inputs.flush()
    small, whole = linear(4096, 2), linear(4096, 2)
    small.train(1, cc.data.load(inputs[:32], labels[:32]), progress=False)
    whole.train(1, cc.data.load(inputs[:32], labels[:32]), progress=False)
    tracemalloc.start()
    losses = small.train(
        1, cc.data.load(tmp_path / "x.npy", labels, stream=True), progress=False
    ).losses
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * inputs.nbytes / 4
    in_memory = cc.data.load(tmp_path / "x.npy", labels, stream=False)
    np.testing.assert_array_equal(losses, whole.train(1, in_memory, progress=False).losses)


def test_preprocessing_and_label_units_travel_with_the_model(tmp_path):
    rows = [(area, town) for area in range(20, 120, 2) for town in ("north", "south")]
    lines = [f"{area},{town},{1000 * area + 50_000 * (town == 'south')}" for area, town in rows]
    (tmp_path / "houses.csv").write_text("\n".join(["area,town,price", *lines]))
    model = linear(3, 1, nn.MSELoss)
    train, _ = cc.data.load(tmp_path / "houses.csv").split(normalize=True)
    model.train(100, train, progress=False)
    loaded = cc.Model.load(model.save())
    prices = loaded.predict_labels([{"Town": "south", "area": 50}, (100, "north")])
    np.testing.assert_allclose(prices, [[100_000], [100_000]], rtol=0.01)
    with pytest.raises(cc.CellcraftError, match="not in the training data"):
        loaded.predict_labels([(100, "east")])


def test_class_names_travel_with_the_model(folder):
    Image.fromarray(255 - PHOTO).save(folder / "cat 10" / "a.png")
    model = linear(3 * 8 * 12, 2)
    model.train(20, cc.data.load(folder).normalize(), progress=False)
    pictures = [folder / "cat 10" / "a.png", PHOTO.repeat(3, 0).repeat(3, 1)]
    assert cc.Model.load(model.save()).predict_labels(pictures) == ["cat 10", "cat 2"]


def test_a_test_folder_is_read_like_the_training_folder(folder, tmp_path_factory):
    apart = tmp_path_factory.mktemp("test")
    (folder / "ant").mkdir()
    Image.fromarray(PHOTO).save(folder / "ant" / "a.png")
    for name in ("cat 2", "cat 10"):
        (apart / name).mkdir()
        Image.new("L", (30, 30), 51).save(apart / name / "a.png")
    test = cc.data.load(apart, like=cc.data.load(folder))
    assert (test.labels.tolist(), test.classes) == ([1, 2], ("ant", "cat 2", "cat 10"))
    np.testing.assert_allclose(test.inputs, np.full((2, 3, 8, 12), 0.2))
