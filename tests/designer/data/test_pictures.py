import numpy as np
import pytest
from PIL import Image

import cellcraft as cc
from cellcraft_kernel.model_file.encodings import encoding_from_json, encoding_to_json

RAMP = np.linspace(0, 1, 256).reshape(16, 16)


@pytest.fixture
def folder(tmp_path):
    def folder(*places, pixels=(255 * RAMP).round().astype("u1"), suffix="png"):  # noqa: B008
        for place in places:
            (tmp_path / place).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / place / f"0.{suffix}")
        return tmp_path

    return folder


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 1, "f4"), (0, 3000, "f4"), (-2, 2, "f4"), (0, 4095, "u2"), (0, 255, "u2"), (0, 255, "i4"),
     (40_000, 40_255, "u2"), (-1000, 3000, "i4"), (0, 65_535, "u2")],
)  # fmt: skip
def test_deep_pictures_keep_their_levels(folder, low, high, dtype):
    levels = low + (high - low) * RAMP
    pixels = (levels if dtype == "f4" else levels.round()).astype(dtype)
    place = folder("a", "b", pixels=pixels, suffix="tif")
    data = cc.data.load(place)
    np.testing.assert_allclose(data.inputs[0, 0], RAMP, atol=1e-3)
    assert f"levels from {low} to {high}" in data.notes[0]
    (step,) = encoding_from_json(encoding_to_json(data.encoding)).steps
    np.testing.assert_array_equal(step(place / "a" / "0.tif"), data.inputs[0])


def test_a_pixel_without_a_value_is_refused(folder):
    with pytest.raises(cc.CellcraftError, match=r"0\.tif has pixels that are NaN"):
        cc.data.load(folder("a", "b", pixels=np.full((2, 2), np.nan, "f4"), suffix="tif"))


@pytest.mark.parametrize(
    ("places", "cause"),
    [
        (("training_set/cat", "test_set/cat"), "parts of the data"),
        (("Training", "Testing"), "parts of the data"),
        (
            ("seg_train/seg_train/a", "seg_test/seg_test/a", "seg_pred/seg_pred"),
            "parts of the data",
        ),
        (("train/a", "valid/a", "extras"), "parts of the data"),
        (("images", "masks"), "cannot all be classes"),
        (("train_images", "train_masks"), "cannot all be classes"),
        (("JPEGImages", "SegmentationClass"), "cannot all be classes"),
    ],
)
def test_folders_that_are_no_classes_are_refused(folder, places, cause):
    with pytest.raises(cc.CellcraftError, match=cause):
        cc.data.load(folder(*places))


def test_every_picture_is_read_or_counted(folder):
    place = folder("train", "car/red", "car/.old", "test_tube", "with_mask", ".")
    frames = [Image.new("L", (16, 16), level) for level in (0, 99)]
    frames[0].save(place / "train" / "1.tif", save_all=True, append_images=frames[1:])
    data = cc.data.load(place)
    assert data.class_counts() == {"car": 1, "test_tube": 1, "train": 2, "with_mask": 1}
    assert data.notes == (
        "1 picture(s) have several frames, of which only the first was read.",
        "The top folders are the classes, also of the pictures in car/red.",
        "Left out 1 hidden picture(s).",
        "Left out 1 that are no picture of a class: 0.png.",
    )


def test_pictures_take_a_given_mean_and_deviation(folder):
    place = folder("a", "b", pixels=np.full((4, 4, 3), 51, "u1"))
    data = cc.data.load(place).normalize(mean=(0.1, 0.2, 0.4), std=0.5)
    for each in (data, cc.data.load(place, like=data)):
        np.testing.assert_allclose(each.inputs[0, :, 0, 0], [0.2, 0, -0.4], atol=1e-6)
    with pytest.raises(cc.CellcraftError, match=r"3 channel\(s\), but mean has 2"):
        cc.data.load(place).normalize(mean=(0, 0), std=1)
