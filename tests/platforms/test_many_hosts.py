import os
import shutil
import subprocess

import pytest

from tests import reference

pytestmark = pytest.mark.platform


def test_a_killed_worker_and_cut_links_change_no_bit_and_a_lost_cluster_is_named():
    if not shutil.which("ip") or subprocess.run(["unshare", "--net", "true"]).returncode:
        reference.unavailable("network namespaces need Linux, iproute2 and root")
    from tests.platforms import network

    done = subprocess.run(
        network.in_own_namespace("tests.platforms.faults_of_a_network"),
        cwd=reference.ROOT,
        env=os.environ | network.QUICK_TO_GIVE_UP,
        capture_output=True,
        text=True,
    )
    assert "The weights are the same." in done.stdout, done.stderr[-4000:]
