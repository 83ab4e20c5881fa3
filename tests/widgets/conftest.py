import pytest

import cellcraft as cc
from tests.widgets.view import View


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """Open a view of a design, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    views = []

    def watch(design=None, data=None):
        views.append(View(cc.Design() if design is None else design, data))
        return views[-1]

    yield watch
    for view in views:
        view.workbench.close()
