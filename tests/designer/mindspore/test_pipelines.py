"""Pipelines that draw at random, and pipelines in the place of a Dataset."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import dataset as ds
from cellcraft.dataset import vision
from cellcraft_widgets.training import sources

PICTURES = np.random.default_rng(0).integers(0, 256, (20, 4, 4, 1), np.uint8)
LABELS = np.arange(20) % 2


def pictures(*steps):
    source = ds.NumpySlicesDataset((PICTURES, LABELS), ["image", "label"])
    return source.map([*steps, vision.ToTensor()], "image").batch(5)


@pytest.mark.parametrize("is_filtered", [False, True])
def test_the_parts_of_a_shuffled_pipeline_never_share_a_row(is_filtered):
    whole = ds.NumpySlicesDataset(np.arange(20))
    parts = (whole.filter(lambda n: True) if is_filtered else whole).split([0.7, 0.3])
    first, second = ([{int(row[0]) for row in part} for part in parts] for _ in range(2))
    assert first == second and [len(part) for part in first] == [14, 6]
    assert first[0] | first[1] == set(range(20))


def test_an_epochs_key_decides_its_order_and_its_transforms():
    pipeline = pictures(vision.RandomCrop(4, 1), vision.RandomHorizontalFlip())
    first, again, other = (next(pipeline.epoch(key))[0] for key in ((1, 2), (1, 2), (1, 3)))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_as_a_dataset_random_transforms_are_still_drawn_at_each_reading():
    data = cc.data.load(pictures(vision.RandomHorizontalFlip()))
    assert (data.classes, data.batch_size, data.notes) == (("0", "1"), 5, ())
    np.testing.assert_array_equal(data.labels, LABELS)
    plain, first = PICTURES.transpose(0, 3, 1, 2) / np.float32(255), data.inputs[:]
    is_plain, is_flipped = ((first == x).all((1, 2, 3)) for x in (plain, plain[..., ::-1]))
    assert (is_plain | is_flipped).all() and not np.array_equal(first, data.inputs[:])


def test_a_pipeline_that_cannot_be_read_by_number_says_that_it_was_drawn_once():
    data = pictures().take(2).to_dataset()
    assert len(data) == 10 and "drawn once" in data.notes[0]


def test_the_trainer_the_inspection_and_the_data_tab_take_a_pipeline():
    net = cc.nn.SequentialCell(cc.nn.Flatten(), cc.nn.Dense(16, 2))
    design, before = (
        cc.Design.from_cell(net, cc.TensorDesc(("N", 1, 4, 4))),
        net[1].weight.asnumpy(),
    )
    cc.Trainer(design, pictures(vision.RandomVerticalFlip()), pictures(), epochs=1).train()
    assert not np.array_equal(design.parameters["1.weight"].asnumpy(), before)
    assert cc.inside.confusion(design, pictures()) is not None
    parts = sources.as_parts(pictures())
    assert (len(parts.train), len(parts.test)) == (16, 4)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda folder: ds.MnistDataset(folder), "no file called train-images"),
        (lambda folder: ds.Cifar10Dataset(folder), "not a whole number of pictures"),
        (lambda folder: ds.ImageFolderDataset(folder), "no subfolder with pictures"),
        (lambda _: pictures().split([1, 1]), "add up to 4"),
        (lambda _: pictures().repeat().to_dataset(), "repeats for ever"),
        (lambda _: ds.NumpySlicesDataset(["a", "b"]).to_dataset(), "does not hold numbers"),
    ],
)
def test_a_refusal_names_the_cause(make, words, tmp_path):
    (tmp_path / "data_batch_1.bin").write_bytes(bytes(100))
    with pytest.raises(cc.CellcraftError, match=words):
        make(tmp_path)


@pytest.mark.parametrize("labels", [(0, 0.5), (True, 2), (np.uint8(1), 300)])
def test_later_rows_are_not_cut_to_the_first_rows_dtype(labels):
    rows = ds.GeneratorDataset([(np.ones(2), y) for y in labels], ["x", "y"], shuffle=False)
    with pytest.raises(TypeError, match="column y starts as"):
        rows.to_dataset()
