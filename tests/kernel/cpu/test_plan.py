"""Whole training steps: weights, many steps in one call, bad input, threads and processes."""

import _thread
import gc
import os
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cellcraft_kernel.compiler.gradients import gradients
from cellcraft_kernel.devices.cpu import CpuPlan, placement, thread_pool
from cellcraft_kernel.devices.plan import Feed, StopFlag
from cellcraft_kernel.devices.reference import ReferencePlan
from cellcraft_kernel.errors import InvalidIndexError, InvalidValueError, LimitError
from cellcraft_kernel.graph import Builder, TensorDesc, assign, constant, located
from cellcraft_kernel.operators import optimizer_steps as steps
from cellcraft_kernel.operators.activations import Relu
from cellcraft_kernel.operators.convolution import Conv
from cellcraft_kernel.operators.dropout import dropout
from cellcraft_kernel.operators.indexing import Gather
from cellcraft_kernel.operators.losses import SoftmaxCrossEntropyLoss
from cellcraft_kernel.operators.matrix import Gemm
from cellcraft_kernel.operators.normalization import BatchNormalization, BatchNormTraining
from cellcraft_kernel.operators.pooling import MaxPool
from cellcraft_kernel.operators.reductions import CumSum
from cellcraft_kernel.operators.shape import Reshape, Transpose
from tests import reference
from tests.kernel.cpu.comparison import guarded, is_native, normal, record, weight

IMAGES = normal(40, 3, 12, 12)
LABELS = np.arange(40) % 5
RATE = np.array(0.01, np.float32)
SAME = Conv((1, 1), (1, 1, 1, 1), (1, 1))
MOMENTUM = steps.MomentumStep()


class Net:
    """Two convolutions with batch norm, dropout and a dense layer, on weights of its own."""

    def __init__(self, rule=MOMENTUM):
        sizes = [(16, 3, 3, 3), (16, 16, 3, 3), (16,), (16,), (5, 576), (5,)]
        self.rule = rule
        self.trained = [weight(normal(*each, seed=n) / 8) for n, each in enumerate(sizes)]
        self.moving = [weight(np.full(16, start, np.float32)) for start in (0, 1)]
        self.state = [[weight(np.ones_like(w.array)) for _ in rule.state] for w in self.trained]

    @property
    def arrays(self):
        weights = [*self.trained, *self.moving, *[w for each in self.state for w in each]]
        return [each.array for each in weights]

    def graph(self, batch=8, training=True, in_numpy=False):
        first, second, gamma, beta, dense, bias = self.trained
        with Builder() as builder:
            x = SAME(
                Relu()(SAME(builder.input("x", TensorDesc((batch, 3, 12, 12))), first)), second
            )
            if training:
                x, *moved = BatchNormTraining().all_outputs(x, gamma, beta, *self.moving)[:3]
                for each in zip(self.moving, moved, strict=True):
                    assign(*each)
            else:
                x = BatchNormalization()(x, gamma, beta, *self.moving)
            x = Reshape((batch, 576))(MaxPool((2, 2), (2, 2), (0, 0, 0, 0))(Relu()(x)))
            scores = Gemm(transB=True)(dropout(x, 0.2 * training), dense, bias)
            builder.graph.outputs["scores"] = scores = CumSum(1)(scores) if in_numpy else scores
            if training:
                labels = builder.input("labels", TensorDesc((batch,), np.int64))
                rate = builder.input("rate", TensorDesc(()))
                with located("loss", "CrossEntropy"):
                    builder.graph.outputs["loss"] = loss = SoftmaxCrossEntropyLoss()(scores, labels)
                seeds = {loss: constant(1, np.float32)}
                slopes = gradients(list(builder.graph.nodes), seeds, self.trained)
                for old, slope, state in zip(self.trained, slopes, self.state, strict=True):
                    new = self.rule.all_outputs(old, slope * 0.5, rate, *state)
                    for each in zip((old, *state), new, strict=True):
                        assign(*each)
        return builder.graph


def batch(step, size=8):
    rows = (np.arange(size) + size * step) % len(IMAGES)
    return [IMAGES[rows], LABELS[rows], RATE]


def feeds(count, labels=LABELS, images=IMAGES):
    rows = np.arange(8 * count).reshape(count, 8) % len(images)
    return [Feed(images, rows), Feed(labels, rows), Feed(RATE[None], np.zeros(count, int))]


def train(plan, count):
    return [plan.run(batch(step), 3, step)[1] for step in range(count)]


def trained_arrays(count, threads=2):
    net = Net()
    train(CpuPlan(net.graph(), threads), count)
    return net.arrays


def assert_all_close(got, want, tolerance=1e-4):
    for each in zip(got, want, strict=True):
        reference.assert_close(*each, tolerance)


def assert_same_bits(got, want):
    assert [each.tobytes() for each in got] == [each.tobytes() for each in want]


@pytest.mark.parametrize(
    "rule",
    [
        steps.DescentStep(0.1), MOMENTUM, steps.MomentumStep(0.1, nesterov=True),
        steps.AdamStep(0.1, nesterov=True), steps.AmsgradStep(), steps.AdamWeightDecayStep(0.1),
        steps.RMSPropStep(momentum=0.5), steps.CenteredRMSPropStep(0.1), steps.AdagradStep(),
    ],
    ids=repr,
)  # fmt: skip
@pytest.mark.parametrize("threads", [1, 3])
def test_every_optimizer_trains_natively_as_the_reference_does(rule, threads):
    ours, theirs = Net(rule), Net(rule)
    with guarded() as check_guards:
        plan = CpuPlan(ours.graph(), threads)
    assert is_native(plan)
    assert_all_close(train(plan, 3), train(ReferencePlan(theirs.graph()), 3))
    assert_all_close(ours.arrays, theirs.arrays)
    check_guards(plan)


def test_plans_on_the_same_weights_see_each_others_training_and_assignments():
    results = []
    for device in (CpuPlan, ReferencePlan):
        net = Net()
        full, short, infer = device(net.graph()), device(net.graph(3)), device(net.graph(2, False))
        results.append([])
        for step in range(3):
            results[-1] += (
                full.run(batch(step)) + infer.run([IMAGES[:2]]) + short.run(batch(step, 3))
            )
            net.trained[step].assign(net.trained[step].array * 0.5)
            results[-1] += infer.run([IMAGES[:2]])
    assert_all_close(*results)


def test_updates_all_read_the_weights_from_before_the_step():
    a, b = weight(normal(20, 20)), weight(normal(20, 20, seed=1))
    before = a.array, b.array
    with Builder() as builder:
        builder.graph.outputs["a"] = a
        builder.graph.updates = {a: Transpose((1, 0))(b), b: a}
    assert_same_bits(CpuPlan(builder.graph).run([]), before[:1])
    assert_same_bits([a.array, b.array], [before[1].T, before[0]])


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_the_same_seed_and_thread_count_give_the_same_bits(threads):
    assert_same_bits(trained_arrays(10, threads), trained_arrays(10, threads))


def test_workers_that_never_get_a_core_hold_nothing_up_and_change_no_bit(monkeypatch):
    with_workers = trained_arrays(10, 3)
    monkeypatch.setattr(thread_pool.ThreadPool, "_serve", lambda *_: None)
    monkeypatch.setitem(thread_pool.IDLE, (3, False), [])
    assert_same_bits(trained_arrays(10, 3), with_workers)


@pytest.mark.parametrize("images", [IMAGES, np.asfortranarray(IMAGES)], ids=["rows", "columns"])
def test_many_steps_in_one_call_equal_single_steps(images):
    net = Net()
    plan = CpuPlan(net.graph(), 2)
    assert plan.threads == 2
    losses = plan.run_steps(feeds(7, images=images), 3, 0, StopFlag())[1]
    assert_same_bits(losses, train(CpuPlan(Net().graph(), 2), 7))
    assert_same_bits(net.arrays, trained_arrays(7))


def test_a_stop_ends_the_call_after_a_whole_step():
    net, stop = Net(), StopFlag()
    plan = CpuPlan(net.graph(), 2)
    threading.Timer(0.02, stop.set).start()
    done = len(plan.run_steps(feeds(100_000), 3, 0, stop)[1])
    assert done < 100_000
    assert_same_bits(net.arrays, trained_arrays(done))


@pytest.mark.parametrize("in_numpy", [False, True])
@pytest.mark.parametrize("label", [5, -1, 2**32, -(2**63)])
def test_a_bad_label_is_named_and_changes_no_weight(label, in_numpy):
    net, labels = Net(), LABELS.copy()
    labels[22] = label
    plan = CpuPlan(net.graph(in_numpy=in_numpy), 2)
    assert len(plan.run_steps(feeds(5, labels), 3, 0, StopFlag())[1]) == 2
    before = net.arrays
    with pytest.raises(InvalidIndexError, match=f"loss .* got the label {label}"):
        plan.run([IMAGES[16:24], labels[16:24], RATE])
    with pytest.raises(InvalidIndexError, match=f"got the label {label}"):
        plan.run_steps(feeds(1, labels[16:]), 3, 2, StopFlag())
    assert_same_bits(net.arrays, before)
    assert np.isfinite(plan.run(batch(0))[1])


@pytest.mark.parametrize("index", [7, -8, 2**40])
def test_a_bad_index_is_named(index):
    indices = np.array([[0, index], [1, 2]])
    graph, arrays = record(lambda i, table: Gather()(table, i), [indices], [normal(7, 3)])
    with pytest.raises(InvalidIndexError, match=f"got the index {index}"):
        CpuPlan(graph).run(arrays)


def test_feeds_that_do_not_fit_are_refused():
    plan = CpuPlan(Net().graph())
    with pytest.raises(InvalidIndexError):
        plan.run_steps(feeds(5, LABELS[:10]), 0, 0, StopFlag())
    with pytest.raises(InvalidValueError):
        plan.run_steps(feeds(5, images=IMAGES[:, :2]), 0, 0, StopFlag())


def test_nan_reaches_the_loss():
    images, *others = batch(0)
    images[3, 1, 5, 5] = np.nan
    net = Net()
    scores = CpuPlan(net.graph(training=False)).run([images])[0]
    assert np.isnan(scores).all(1).tolist() == [row == 3 for row in range(8)]
    assert np.isnan(CpuPlan(net.graph()).run([images, *others])[1])


def test_two_threads_train_two_networks():
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(trained_arrays, [30, 30])
    assert_same_bits(first, second)
    assert_same_bits(first, trained_arrays(30))


def test_predicting_during_training_disturbs_neither():
    net = Net()
    training, inference = CpuPlan(net.graph(), 2), CpuPlan(net.graph(2, False), 2)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(train, training, 200)
        while not running.done():
            assert np.isfinite(inference.run([IMAGES[:2]])[0]).all()
        running.result()
    assert_same_bits(net.arrays, trained_arrays(200))
    assert_all_close(inference.run([IMAGES[:2]]), ReferencePlan(inference.graph).run([IMAGES[:2]]))


def test_an_interrupt_leaves_the_weights_of_a_whole_step():
    net, stop = Net(), StopFlag()
    plan = CpuPlan(net.graph(), 2)

    def interrupt():
        while not plan._clock[1]:
            time.sleep(0.001)
        _thread.interrupt_main()
        stop.set()

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        plan.run_steps(feeds(100_000), 3, 0, stop)
    done = int(plan._clock[1])
    assert_same_bits(net.arrays, trained_arrays(done))
    plan.run(batch(done), 3, done)
    assert_same_bits(net.arrays, trained_arrays(done + 1))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_goes_on_training():
    net, expected = Net(), trained_arrays(3)
    plan = CpuPlan(net.graph(), 2)
    train(plan, 2)
    if not (child := os.fork()):
        try:
            plan.run(batch(2), 3, 2)
            assert_same_bits(net.arrays, expected)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    plan.run(batch(2), 3, 2)
    assert_same_bits(net.arrays, expected)


def test_idle_workers_use_no_processor_time():
    train(CpuPlan(Net().graph(), 2, bind_threads=True), 2)
    time.sleep(0.3)
    before = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - before < 0.03


def test_trained_weights_outlive_their_plan_and_do_not_keep_its_arena():
    net = Net()
    plan = CpuPlan(net.graph(), 2)
    train(plan, 2)
    arena = weakref.ref(plan._placement.arena.base)
    gc.disable()
    try:
        del plan
        assert arena() is None
    finally:
        gc.enable()
    assert_same_bits(net.arrays, trained_arrays(2))


def test_a_plan_that_would_not_fit_names_the_node_that_needs_most(monkeypatch):
    monkeypatch.setattr(placement, "free_memory", lambda: 2**27)
    with Builder() as builder:
        x = builder.input("x", TensorDesc((64, 1, 128, 128)))
        with located("wide", "Conv2d"):
            builder.graph.outputs["y"] = SAME(x, weight(normal(256, 1, 3, 3)))
    with pytest.raises(LimitError, match=r"needs 1,0\d\d MB .* 128 MB are free. wide \(Conv2d\)"):
        CpuPlan(builder.graph)
