"""What the live dashboard costs, in JupyterLab.

    python -m benchmarks.dashboard

Each network trains by turns in a plain `Model.fit` and from the Train button, on as many threads.
The designer shows the Training tab and colours the graph by gradient size. Times are the best of
eight. Then a long run shows whether memory grows with the steps.
"""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.browser import jupyter
from tests.browser.canvas import Canvas

ROUNDS, LONG_RUN_SECONDS = 8, 40
WORKLOADS = ("lenet5", "fashion_mnist", 12), ("mlp", "spirals", 600), ("mlp", "spirals", 3000)

SETUP = """
import gc, time, psutil
import cellcraft as cc
from cellcraft import nn
from cellcraft_kernel.devices.cpu import default_threads

def prepare(template, source, epochs):
    data = getattr(cc.data, source)()
    train, test = data if isinstance(data, tuple) else data.split()
    design = getattr(cc.templates, template)()
    design.configure(data=source, epochs=epochs)
    cc.Trainer(design, train, test).fit_network()
    return design, train, test

def plain(*workload):
    design, train, test = prepare(*workload)
    optimizer = nn.Adam(design.cell.trainable_params(), 0.002)
    context = cc.Context(threads=max(1, default_threads() - 1))
    model = cc.Model(design, nn.CrossEntropyLoss(), optimizer, context=context)
    started = time.perf_counter()
    model.fit(workload[-1], train, test, progress=False)
    return time.perf_counter() - started

def kernel_megabytes():
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6
"""


def show(notebook, workload):
    notebook.run(f"designer = cc.Designer(prepare(*{workload})[0]); designer")
    canvas = Canvas(notebook)
    canvas.tab("Training")
    canvas.root.get_by_label("Colour by").select_option("gradients")
    return canvas


def compare(notebook, workload):
    canvas, plain, live = show(notebook, workload), [], []
    status = canvas.root.get_by_label("Training status")
    for _ in range(ROUNDS):
        plain.append(notebook.ask(f"plain(*{workload})"))
        canvas.button("Reset weights").click()
        expect(status).to_contain_text("Press Train")
        canvas.train()
        live.append(notebook.ask("list(cc.Runs('cellcraft.runs'))[-1].record.seconds"))
    notebook.execute("designer.close()")
    cost = 1 - min(plain) / min(live)
    print(f"{workload}: plain {min(plain):.2f} s, live {min(live):.2f} s, {cost:.1%} of the speed")


def watch_memory(notebook):
    canvas = show(notebook, ("mlp", "spirals", 10**6))
    browser = canvas.page.context.new_cdp_session(canvas.page)
    canvas.button("Train").click()
    status = canvas.root.get_by_label("Training status")
    for _ in range(4):
        canvas.page.wait_for_timeout(1000 * LONG_RUN_SECONDS / 4)
        browser.send("HeapProfiler.collectGarbage")
        heap = browser.send("Runtime.getHeapUsage")["usedSize"] / 1e6
        kernel = notebook.ask("kernel_megabytes()")
        print(f"{status.inner_text()}: kernel {kernel:.1f} MB, browser's heap {heap:.1f} MB")
    notebook.execute("designer.close()")


def main():
    with (
        tempfile.TemporaryDirectory() as home,
        jupyter.serve(Path(home)) as server,
        jupyter.chromium() as browser,
    ):
        notebook = jupyter.Notebook(browser, server)
        notebook.execute(SETUP)
        for workload in WORKLOADS:
            compare(notebook, workload)
        watch_memory(notebook)


if __name__ == "__main__":
    main()
