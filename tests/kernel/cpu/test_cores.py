import os
from types import SimpleNamespace

import psutil
import pytest

from cellcraft_kernel.devices.cpu import cores
from tests.kernel.containers import contain

VERSION_1 = "4:memory:/hub\n3:cpu,cpuacct:/hub\n"


def quota_of_version_1(microseconds):
    folder = "cpu,cpuacct/hub"
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "affinity", "expected"),
    [
        ("", {}, 64, 8),
        ("", {}, 3, 3),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 6, 6),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 64, 2),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 64, 1),
        ("0::/hub/a\n", {"hub/a/cpu.max": "max 100000", "hub/cpu.max": "300000 100000"}, 64, 3),
        (VERSION_1, quota_of_version_1("400000\n"), 64, 4),
        (VERSION_1, quota_of_version_1("-1\n"), 5, 5),
    ],
)
def test_the_default_respects_affinity_and_quotas(
    tmp_path, monkeypatch, groups, files, affinity, expected
):
    contain(monkeypatch, tmp_path, groups, files)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(affinity), raising=False)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 32)
    assert cores.default_threads() == expected


@pytest.mark.parametrize(("performance", "expected"), [(4, 4), (None, 8)])
def test_a_mac_uses_its_performance_cores(tmp_path, monkeypatch, performance, expected):
    def sysctlbyname(name, count, size, *_):
        if name == b"hw.perflevel0.physicalcpu" and performance:  # Older systems lack the name.
            count._obj.value = performance

    contain(monkeypatch, tmp_path, "", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(10), raising=False)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 10)
    monkeypatch.setattr(cores, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("ctypes.CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
    assert cores.default_threads() == expected
