"""The designer opens in a slow browser, and a notebook that cannot show it says what to do."""

from contextlib import contextmanager

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser import jupyter
from tests.browser.canvas import Canvas

CELL = "import cellcraft as cc; designer = cc.Designer(cc.templates.lenet5()); designer"


@contextmanager
def throttled(page, times):
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setCPUThrottlingRate", {"rate": times})
    try:
        yield
    finally:
        session.send("Emulation.setCPUThrottlingRate", {"rate": 1})
        session.detach()


def reload(notebook):
    notebook.command("docmanager:save")
    notebook.page.reload()
    notebook.wait_for_kernel()


def expect_working(notebook):
    expect(notebook.page.locator(".react-flow__node").first).to_be_attached(timeout=300_000)
    notebook.execute("designer.design.rename('conv1', 'first')")
    expect(Canvas(notebook).node("first")).to_be_attached(timeout=300_000)


@pytest.mark.parametrize(
    "openings", [1, pytest.param(20, marks=[pytest.mark.slow, pytest.mark.timeout(3000)])]
)
def test_it_opens_on_a_fresh_page_with_the_processor_25_times_slower(notebook, openings):
    for _ in range(openings):
        notebook.write("")
        reload(notebook)
        with throttled(notebook.page, 25):
            notebook.run(CELL)
            expect_working(notebook)
        notebook.execute("designer.close()")


def test_it_opens_when_the_browser_stalls_past_anywidgets_two_seconds(notebook):
    notebook.page.evaluate(
        """() => {
            const create = URL.createObjectURL;
            URL.createObjectURL = blob => {
                URL.createObjectURL = create;
                for (const end = Date.now() + 2500; Date.now() < end; );
                return create(blob);
            };
        }"""
    )
    notebook.run(CELL)
    expect_working(notebook)
    assert any("Failed to initialize model" in error for error in notebook.errors)


def test_a_page_fetches_the_bundle_once_and_each_widget_carries_little(notebook):
    notebook.run(CELL, "cc.Designer()")
    Canvas(notebook, 1)
    sheets = "[...document.querySelectorAll('style')].filter(s => /cc-toolbar/.test(s.textContent))"
    assert notebook.page.evaluate(f"{sheets}.length") == 1
    assert notebook.ask("len(str(designer.get_state()))") < 8000


def test_a_bundle_that_does_not_load_says_what_to_do(notebook):
    notebook.execute(
        "from unittest import mock\n"
        "from cellcraft_widgets import bundle\n"
        "broken = {'designer.js': b'not ( JavaScript', 'designer.css': b''}\n"
        "patch = mock.patch.object(bundle, 'files', lambda: broken); patch.start()"
    )
    try:
        notebook.run(CELL)
        expect(notebook.page.locator(".cc-opening")).to_contain_text("Run this cell again")
    finally:
        notebook.execute("patch.stop()")
    notebook.run_all()
    expect_working(notebook)


def expect_only_the_picture(notebook):
    expect(notebook.page.get_by_role("img", name="The network")).to_be_visible()
    outputs = notebook.page.locator(".jp-OutputArea").first
    expect(outputs).to_have_text("Run this cell to open the designer.", use_inner_text=True)


def test_a_notebook_on_a_new_kernel_shows_only_the_picture(show, notebook):
    show("cc.templates.lenet5()")
    notebook.command("docmanager:save")
    notebook.restart_kernel()
    notebook.page.reload()
    notebook.wait_for_kernel()
    expect(notebook.page.get_by_text("model not found")).to_be_attached()
    expect_only_the_picture(notebook)


def test_a_notebook_that_is_not_trusted_shows_only_the_picture(browser, server):
    """A lesson is such a notebook until all its cells have been run."""
    notebook = jupyter.Notebook(browser, server, name="foreign")
    notebook.run(CELL)
    notebook.command("docmanager:save")
    file = server.folder / "foreign.ipynb"
    content = nbformat.read(file, 4)
    content.cells.append(nbformat.v4.new_markdown_cell("Changed by someone else."))
    nbformat.write(content, file)
    notebook.page.reload()
    notebook.wait_for_kernel()
    expect_only_the_picture(notebook)
    notebook.close()
