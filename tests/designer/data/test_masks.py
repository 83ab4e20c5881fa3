import numpy as np
import pytest
from PIL import Image, ImageFilter

import cellcraft as cc

TRUTH = np.zeros((4, 16, 24), np.uint8)
for number, mask in enumerate(TRUTH):
    mask[2:10, number : number + 8], mask[12:, 16:] = 1, 2
COLOURS = np.array([[0, 0, 0], [0, 128, 0], [128, 0, 0]], np.uint8)


def paletted(mask, order=(0, 1, 2)):
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[mask])
    image.putpalette(COLOURS[list(order)].tobytes())
    return image


def folders(tmp_path, draw, name="{}.png"):
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir(parents=True)
    for number, mask in enumerate(TRUTH):
        Image.fromarray(mask * 100).save(tmp_path / "images" / f"img_{number}.bmp")
        draw(mask).save(tmp_path / "masks" / name.format(number))
    return tmp_path / "images"


@pytest.mark.parametrize(
    ("draw", "name"),
    [
        (Image.fromarray, "img_{}.png"),
        (lambda mask: Image.fromarray(mask * 127 + mask // 2), "img_{}_mask.png"),
        (lambda mask: Image.fromarray(mask.astype(np.uint16) * 1000), "mask_{}.tif"),
        (lambda mask: Image.fromarray(COLOURS[mask]), "{}_manual.png"),
        (paletted, "img_{}.png"),
        (lambda mask: paletted(mask, (2, 0, 1) if mask[2, 0] else (0, 1, 2)), "img_{}.png"),
    ],
)
def test_masks_of_every_kind_give_the_same_classes(tmp_path, draw, name):
    data = cc.data.load(folders(tmp_path, draw, name), label="masks")
    assert (data.task, data.modality, data.classes[0]) == ("segment", "mask", "background")
    assert (data.labels == TRUTH).all()
    assert (cc.data.load(tmp_path).labels == TRUTH).all()


def test_soft_edges_and_void_pixels_are_no_classes(tmp_path):
    def soft(mask):
        return Image.fromarray((mask > 0) * np.uint8(255)).filter(ImageFilter.GaussianBlur(0.4))

    data = cc.data.load(folders(tmp_path / "a", soft, "{}.jpg"), label="masks")
    assert data.classes == ("background", "foreground")
    assert (data.labels == (TRUTH > 0)).all()
    void = folders(tmp_path / "b", lambda m: Image.fromarray(np.where(m == 2, 255, m)))
    data = cc.data.load(void, label="masks")
    assert (data.labels == np.where(TRUTH == 2, -100, TRUTH.astype(int))).all()
    assert (cc.data.load(void, label="masks", like=data).labels == data.labels).all()
    assert (cc.data.load(void, label="masks", void=-1).labels == TRUTH).all()


def test_masks_are_cropped_and_moved_with_their_pictures(tmp_path):
    data = cc.data.load(folders(tmp_path, paletted), label="masks", size=16).augment(True, 3)
    pictures, labels = data.gather(np.arange(4), (1, 2))
    assert (np.round(pictures[:, 0] * 2.55) == labels).all()
    assert (labels != data.labels).any()


def test_what_has_no_partner_is_named(tmp_path):
    images = folders(tmp_path, paletted)
    (tmp_path / "masks" / "1.png").unlink()
    data = cc.data.load(images, label="masks")
    assert (data.labels == TRUTH[[0, 2, 3]]).all()
    assert "1 picture(s) without one mask: img_1.bmp" in " ".join(data.notes)
    paletted(TRUTH[1].T).save(tmp_path / "masks" / "1.png")
    with pytest.raises(cc.CellcraftError, match=r"its mask 1\.png is 24×16"):
        cc.data.load(images, label="masks")


def test_the_blends_along_coloured_edges_are_no_classes(tmp_path):
    def smoothed(colours):
        return lambda mask: Image.fromarray(colours[mask]).filter(
            ImageFilter.GaussianBlur(0.35 + int(mask[2].argmax()) / 50)
        )

    data = cc.data.load(folders(tmp_path / "a", smoothed(COLOURS)), label="masks")
    assert data.classes == ("background", "#008000", "#800000")
    assert (data.labels == TRUTH).all()
    assert any("nearest colour" in note for note in data.notes)
    alike = np.array([[0, 0, 0], [200, 0, 0], [210, 0, 0]], np.uint8)
    with pytest.raises(cc.CellcraftError, match="no smoothed edges"):
        cc.data.load(folders(tmp_path / "b", smoothed(alike)), label="masks")
