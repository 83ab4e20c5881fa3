import distributed
import pytest

from cellcraft.cluster.connection import local_cluster


@pytest.fixture(scope="module")
def client():
    """Two worker processes on loopback, each of which is restarted if it dies."""
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client
