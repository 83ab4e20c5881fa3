"""Plans share what they make of fixed weights, and each still sees the weights as they are."""

import mmap
import threading

import numpy as np
import pytest

from cellcraft_kernel.devices.cpu import CpuPlan
from cellcraft_kernel.devices.cpu.lowering import context
from cellcraft_kernel.graph import TensorDesc, Weight, constant
from cellcraft_kernel.operators.indexing import Gather
from cellcraft_kernel.operators.matrix import Gemm
from cellcraft_kernel.operators.trigonometry import Tan
from tests.kernel.cpu.comparison import normal, record, weight


def dense(matrix, rows):
    graph, _ = record(lambda x: Gemm(transB=True)(x, matrix), [normal(rows, 96)], (), False)
    return CpuPlan(graph)


def blocks(*plans):
    return {id(block): block for plan in plans for block in plan._fixed.held or ()}


def check_product(plan, values):
    x = normal(*next(iter(plan.graph.inputs.values())).sizes)
    np.testing.assert_allclose(plan.run([x])[0], x @ values.T, atol=1e-4)


def test_a_large_network_is_packed_once_for_any_number_of_rows(monkeypatch):
    monkeypatch.setattr(context, "LARGE_NETWORK", 0)
    matrix = weight(normal(320, 96))
    plans = [dense(matrix, rows) for rows in (1, 2, 7, 8, 16, 33)]
    for plan in plans:
        check_product(plan, matrix.array)
    (packed,) = blocks(*plans).values()
    assert packed.size < 1.1 * matrix.array.nbytes


def test_a_changed_weight_reaches_every_plan_and_its_old_copy_is_let_go():
    matrix = weight(normal(320, 96))
    first, second = dense(matrix, 6), dense(matrix, 6)
    for seed in range(3):
        matrix.assign(normal(320, 96, seed=seed))
        check_product(first, matrix.array)
        assert len(blocks(first, second)) == 1
        check_product(second, matrix.array)


def test_weights_of_one_shape_and_constants_of_one_shape_stay_apart():
    for make in (weight, constant):
        matrices = [make(normal(320, 96, seed=seed)) for seed in range(2)]
        for matrix, plan in [(matrix, dense(matrix, 6)) for matrix in matrices]:
            check_product(plan, matrix.array)


def test_what_numpy_makes_of_a_weight_is_shared_and_may_be_an_output():
    angles = weight(normal(40) / 4)
    graphs = [record(lambda x: (x + Tan()(angles), Tan()(angles)), [normal(40)], (), False)] * 2
    plans = [CpuPlan(graph) for graph, _ in graphs]
    for values in (normal(40) / 4, normal(40, seed=1) / 4):
        angles.assign(values)
        for plan in plans:
            np.testing.assert_allclose(plan.run([normal(40)])[1], np.tan(values), atol=1e-6)
    assert blocks(plans[0]).keys() == blocks(plans[1]).keys()


@pytest.mark.parametrize(("room", "is_copied"), [(1024, False), (0, True), (64, True)])
def test_a_large_table_is_read_where_it_lies_unless_its_page_ends_with_it(room, is_copied):
    pages = np.frombuffer(mmap.mmap(-1, 2**21), np.float32)
    values = pages[len(pages) - room // 4 - 2**18 :][: 2**18].reshape(-1, 64)
    values[:] = normal(*values.shape)
    table, rows = Weight(TensorDesc(values.shape), lambda: values), np.array([4095, 0, 7])
    plan = CpuPlan(record(lambda indices: Gather()(table, indices), [rows], (), False)[0])
    np.testing.assert_array_equal(plan.run([rows])[0], values[rows])
    (block,) = blocks(plan).values()
    assert np.shares_memory(block, values) != is_copied


def test_a_run_never_mixes_two_versions_of_a_weight():
    matrix = weight(np.zeros((2048, 96), np.float32))
    ones, mixed = np.ones((6, 96), np.float32), []

    def work(start):
        plan = dense(matrix, 6)
        for level in range(start, 200, 2):
            matrix.assign(np.full((2048, 96), level))
            mixed.append(np.ptp(plan.run([ones])[0]))

    threads = [threading.Thread(target=work, args=(start,)) for start in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(mixed) == 200 and not any(mixed)
