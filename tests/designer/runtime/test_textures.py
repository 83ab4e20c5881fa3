"""GL textures as a Model's inputs and outputs, in a context without a window."""

import threading

import numpy as np
import pytest

import cellcraft as cc
from tests import reference
from tests.designer import designs


@pytest.fixture(scope="module")
def gl():
    try:
        import moderngl

        context = moderngl.create_context(standalone=True, backend="egl")
    except Exception as error:
        reference.unavailable(f"there is no moderngl, or no EGL: {error}")
    yield context
    context.release()


def texture(gl, pixels, dtype="f4"):
    return gl.texture(pixels.shape[1::-1], 4, pixels.astype(dtype).tobytes(), dtype=dtype)


def pixels_of(texture):
    return np.frombuffer(texture.read(), texture.dtype).reshape(*texture.size[::-1], 4)


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def convolution(channels, shape=("N", 3, "H", "W")):
    layer = ("Conv2d", {"out_channels": channels, "kernel_size": 3})
    return designs.randomise(designs.chain(layer, shape=shape))


def test_each_run_reads_and_writes_the_textures_as_they_then_are(gl):
    design, picture = convolution(3), noise(5, 7, 4)
    model, source, result = cc.Model(design), texture(gl, picture * 0), texture(gl, picture * 0)
    model.bind_textures({"x": source.glo}, {"output": result})
    source.write(picture.tobytes())
    model.predict()
    expected = design.run(picture[None, ..., :3].transpose(0, 3, 1, 2))["output"]
    reference.assert_close(pixels_of(result)[..., :3], expected[0].transpose(1, 2, 0))
    assert (pixels_of(result)[..., 3] == 1).all()
    assert gl.error == "GL_NO_ERROR"


def test_a_batch_lies_in_rows_and_further_channels_in_further_pixels(gl):
    design, pictures = convolution(6, ("N", 3, 5, 7)), noise(2, 5, 7, 4).astype("f2")
    model, result = cc.Model(design), texture(gl, np.zeros((10, 14, 4)))
    model.bind_textures({"x": texture(gl, pictures.reshape(10, 7, 4), "f2")}, {"output": result})
    model.predict()
    expected = design.run(np.float32(pictures[..., :3]).transpose(0, 3, 1, 2))["output"]
    got = pixels_of(result).reshape(2, 5, 7, 8)[..., :6]
    reference.assert_close(got, expected.transpose(0, 2, 3, 1))


def test_scores_go_to_a_row_of_pixels_until_something_else_is_bound(gl):
    model, result = cc.Model(cc.templates.mlp((5,), classes=10)), texture(gl, np.zeros((1, 3, 4)))
    model.bind_textures(outputs={"output": result})
    scores = model.predict(noise(1, 5))
    model.bind()
    model.predict(-noise(1, 5))
    assert pixels_of(result).ravel()[:10].tolist() == scores[0].tolist()


def test_a_texture_that_will_not_do_is_refused(gl):
    model, good = cc.Model(convolution(3, ("N", 3, 5, 7))), texture(gl, noise(5, 7, 4))
    cube = gl.texture_cube((4, 4), 4, dtype="f4")
    for wrong, words in (
        (gl.texture((7, 5), 4), "RGBA32F"), (cube, "2D texture"), (9999, "does not have"),
    ):  # fmt: skip
        with pytest.raises(cc.CellcraftError, match=words):
            model.bind_textures({"x": wrong})
    assert gl.error == "GL_NO_ERROR"
    model.bind_textures({"x": good}, {"output": texture(gl, noise(2, 2, 4))})
    with pytest.raises(cc.CellcraftError, match=r"7 wide and 5 high, but .* 2 wide"):
        model.predict()


def test_a_thread_without_the_context_is_told_so(gl):
    model, said = cc.Model(convolution(3)), []
    model.bind_textures({"x": texture(gl, noise(5, 7, 4))})

    def run():
        with pytest.raises(cc.CellcraftError, match="this thread") as raised:
            model.predict()
        said.append(raised)

    (thread := threading.Thread(target=run)).start()
    thread.join()
    assert said
