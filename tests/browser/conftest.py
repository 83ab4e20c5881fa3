"""One server, one browser and one notebook serve all tests. Each test has a folder of its own."""

import pytest

from tests import reference
from tests.browser import jupyter
from tests.browser.canvas import Canvas


@pytest.fixture(scope="session")
def browser():
    if jupyter.CHROMIUM is None:
        reference.unavailable("Chromium is not on PATH")
    with jupyter.chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def server(browser, tmp_path_factory):
    with jupyter.serve(tmp_path_factory.mktemp("jupyter")) as server:
        yield server


@pytest.fixture(scope="session")
def lab(browser, server):
    return jupyter.Notebook(browser, server)


@pytest.fixture
def notebook(lab, tmp_path):
    lab.execute(f"import os, cellcraft as cc; os.chdir({str(tmp_path)!r})")
    lab.errors.clear()
    yield lab
    lab.page.screenshot(path=tmp_path / "last.png")
    lab.execute("if 'designer' in globals(): designer.close()")
    assert [error for error in lab.errors if "blob:" in error] == []


@pytest.fixture
def show(notebook):
    """Show `designer = cc.Designer(arguments)`, with more cells after it, and focus its canvas."""

    def show(arguments="", *more):
        notebook.run(
            f"import cellcraft as cc; designer = cc.Designer({arguments}); designer", *more
        )
        canvas = Canvas(notebook)
        canvas.focus()
        return canvas

    return show
