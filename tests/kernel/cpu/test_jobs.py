"""A small inference goes on one thread or on several, whichever has been the faster."""

import numpy as np
import pytest

from cellcraft_kernel.devices.cpu import CpuPlan, jobs
from cellcraft_kernel.devices.cpu.thread_pool import ThreadPool
from cellcraft_kernel.operators.broadcasting import ReduceSum
from cellcraft_kernel.operators.matrix import Gemm
from tests.kernel.cpu.comparison import guarded, normal, record


@pytest.mark.parametrize(
    ("seconds", "chosen"), [({1: 1e-4, 3: 2e-4}, 1), ({1: 2e-4, 3: 1e-4}, 3), ({3: 0.1}, 3)]
)
def test_the_faster_way_is_kept_and_gives_the_same_bits(seconds, chosen, monkeypatch):
    graph, arrays = record(
        lambda x, w: ReduceSum((0,))(Gemm()(x, w)), [normal(9, 40)], [normal(40, 70)], False
    )
    with guarded():
        plan = CpuPlan(graph, 3)
    (first,), used, run = plan.run(arrays), [], ThreadPool.run

    def noted(pool, job):
        used.append(int(pool._record["threads"][0]))
        return run(pool, job)

    monkeypatch.setattr(ThreadPool, "run", noted)
    plan._step[0]._times.clear()
    monkeypatch.setattr(jobs, "perf_counter", lambda: sum(map(seconds.get, used)))
    for _ in range(3 * jobs.TRIAL_CALLS):
        np.testing.assert_array_equal(plan.run(arrays)[0], first)
    assert set(used) == set(seconds)
    assert used[-jobs.TRIAL_CALLS :] == [chosen] * jobs.TRIAL_CALLS
