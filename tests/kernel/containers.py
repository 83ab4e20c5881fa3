"""A folder that stands in for Linux's files about control groups."""

from cellcraft_kernel import machine


def contain(monkeypatch, root, groups, files):
    contents = {f"sys/fs/cgroup/{name}": str(text) for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **contents}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    monkeypatch.setattr(machine, "ROOT", root)
