"""Tests behave alike in every run, however it was started."""

import signal

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from cellcraft_kernel.graph.randomness import set_seed

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _no_constants_from_the_source():
    """Hypothesis mixes in the literals of imported modules, so examples would follow test order."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", providers.Constants)
        yield


@pytest.fixture(autouse=True, scope="session")
def _interruptible():
    """A shell starts background jobs with SIGINT ignored, and Python then keeps ignoring it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="module")
def _same_weights_for_shared_fixtures():
    set_seed(0)


@pytest.fixture(autouse=True)
def _same_weights():
    """Initial weights would otherwise depend on the tests that ran before."""
    set_seed(0)
