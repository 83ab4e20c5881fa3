"""NumPy's BLAS runs on one thread while a network in training is examined."""

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import cellcraft as cc
from cellcraft.training import blas, examination


def threads():
    libraries = ThreadpoolController().select(user_api="blas").info()
    return {each["num_threads"] for each in libraries}


@pytest.fixture(autouse=True)
def three_threads():
    blas._libraries.cache_clear()  # Other tests load more libraries.
    with threadpool_limits(3, "blas"):
        if threads() != {3}:
            pytest.skip("This NumPy's BLAS has no setting for its threads.")
        yield


def test_overlapping_holders_leave_the_users_setting():
    first, second = blas.one_blas_thread(), blas.one_blas_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert threads() == {1}
    second.__exit__(None, None, None)
    assert threads() == {3}


def test_examinations_use_one_thread(monkeypatch):
    seen, run_pass = set(), examination.run_pass

    def watched(*arguments, **settings):
        seen.update(threads())
        return run_pass(*arguments, **settings)

    monkeypatch.setattr(examination, "run_pass", watched)
    trainer = cc.Trainer(cc.templates.mlp(), cc.data.spirals())
    trainer.fit_network()
    trainer.step()
    assert (seen, threads()) == ({1}, {3})
