"""Functions, transforms and pipelines against what MindSpore recorded for the same expressions."""

import numpy as np
import pytest

import cellcraft as cc
from tests import reference
from tests.recorded.mindspore import record_expressions as recording


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    recording.write_datasets(made := tmp_path_factory.mktemp("datasets"))
    return made


@pytest.fixture(scope="module")
def recorded():
    with np.load(reference.path("mindspore", "expressions.npz")) as stored:
        return dict(stored)


@pytest.mark.parametrize("expression", recording.EXPRESSIONS)
def test_the_values_shapes_and_dtypes_are_mindspores(expression, folder, recorded):
    theirs = [array for key, array in recorded.items() if key.startswith(recording.key(expression))]
    ours = recording.arrays_in(eval(expression, recording.scope(cc, folder)))
    assert len(ours) == len(theirs)
    for place, (got, want) in enumerate(zip(ours, theirs, strict=True)):
        if want.dtype.kind == "U":
            assert got.tolist() == want.tolist()
            continue
        assert (got.dtype, got.shape) == (want.dtype, want.shape), place
        # MindSpore's tanh is good to 1e-4, and its pictures are rounded by OpenCV.
        margin = (
            1
            if "vision." in expression and want.dtype == np.uint8
            else 2e-4 * (want.dtype.kind == "f")
        )
        np.testing.assert_allclose(
            np.float64(got), np.float64(want), min(margin, 2e-4), margin, err_msg=str(place)
        )
