"""Runs a plan's table of calls, for many steps and on several threads, without Python.

A stage is cut into one share for each worker of the pool. A thread does its own share, and then any
that nobody has begun; whoever finishes the last one opens the next stage. So a thread that is
asleep, or has lost its core to another program, holds nobody up. A share works on its worker's
buffers whichever thread does it, and the results are the same bits.
"""

from typing import Any

from cellcraft_kernel.devices.cpu.kernels.language import (
    inline,
    kernel,
    local_array,
    words_at,
)
from cellcraft_kernel.devices.cpu.kernels.system import (
    CAN_PAUSE,
    FLUSH_DENORMALS,
    atomic_add,
    atomic_exchange,
    atomic_raise,
    atomic_read,
    call_address,
    copy_bytes,
    exchange_float_mode,
    field,
    pause,
    record_at,
)
from cellcraft_kernel.devices.cpu.records import (
    ARGUMENT,
    CALL,
    FEED,
    JOB,
    MAX_ARGUMENTS,
    POOL,
    RESULT,
    STAGE,
    WORKER,
)

# A thread spins for about 0.1 ms within a job, and 0.5 ms between jobs, before it sleeps. Sleeping
# frees its core for the thread that it waits for, if some other program has taken that one's.
SPINS_WITHIN_JOB = 4_000 if CAN_PAUSE else 100_000
SPINS_WHEN_IDLE = 5 * SPINS_WITHIN_JOB
GATHERING = -1
"""The stage that opens a step, in which its batch is gathered."""


@inline
def share(items: int, grain: int, thread: int, threads: int) -> tuple[int, int]:
    """The range of items that is this thread's. A lone grain goes to thread 0."""
    grains = (items + grain - 1) // grain
    begin = (grains * thread + threads - 1) // threads
    end = (grains * (thread + 1) + threads - 1) // threads
    return min(begin * grain, items), min(end * grain, items)


@inline
def wait_for_ticket(pool: Any, thread: int, seen: int, spins: int) -> None:
    worker, ticket = record_at(pool.workers, WORKER, thread), field(pool, "ticket")
    while atomic_read(ticket) == seen:
        spins -= 1
        if spins > 0:
            pause()
            continue
        atomic_exchange(field(worker, "asleep"), 1)
        # Whoever clears the flag decides: if another thread did, it also releases the lock.
        if atomic_read(ticket) == seen or not atomic_exchange(field(worker, "asleep"), 0):
            call_address(pool.acquire, worker.lock, 1)


@inline
def issue_ticket(pool: Any) -> None:
    atomic_add(field(pool, "ticket"), 1)
    for thread in range(pool.threads):
        worker = record_at(pool.workers, WORKER, thread)
        if atomic_read(field(worker, "asleep")) and atomic_exchange(field(worker, "asleep"), 0):
            call_address(pool.release, worker.lock)


@inline
def invoke(call: Any, first: int, count: int, thread: int, is_later: bool) -> None:
    values = local_array(MAX_ARGUMENTS, first)
    for index in range(call.argument_count):
        argument = record_at(call.arguments, ARGUMENT, index)
        values[index] = (
            argument.base
            + first * argument.per_first
            + count * argument.per_count
            + thread * argument.per_thread
            + is_later * argument.if_later
        )
    call_address(call.kernel, values)


@inline
def run_stage(stage: Any, thread: int, threads: int) -> None:
    if stage.samples:
        begin, end = share(stage.samples, 1, thread, threads)
        for first in range(begin, end, stage.chunk):
            for index in range(stage.call_count):
                call = record_at(stage.calls, CALL, index)
                invoke(call, first, min(stage.chunk, end - first), thread, first > begin)
    else:
        for index in range(stage.call_count):
            call = record_at(stage.calls, CALL, index)
            begin, end = share(call.items, call.grain, thread, threads)
            if begin < end:
                invoke(call, begin, end - begin, thread, False)


@inline
def gather_inputs(job: Any, step: int, thread: int, threads: int) -> None:
    for index in range(job.feed_count):
        feed = record_at(job.feeds, FEED, index)
        rows, size = words_at(feed.rows) + step * feed.count, feed.row_bytes
        begin, end = share(feed.count, 1, thread, threads)
        for place in range(begin, end):
            copy_bytes(feed.target + place * size, feed.source + rows[place] * size, size)


@inline
def run_share(pool: Any, worker: int) -> None:
    job = record_at(pool.job, JOB, 0)
    if pool.stage == GATHERING:
        gather_inputs(job, pool.step, worker, job.shares)
    else:
        run_stage(record_at(job.stages, STAGE, pool.stage), worker, job.shares)


@inline
def finish_step(job: Any, step: int) -> None:
    for index in range(job.result_count):
        result = record_at(job.results, RESULT, index)
        copy_bytes(result.target + step * result.size, result.source, result.size)
    words_at(job.step_counter)[0] += 1


@inline
def advance(pool: Any) -> None:
    """Go on alone from `pool.stage` to a stage worth sharing, or to the job's end, and say so."""
    job = record_at(pool.job, JOB, 0)
    while not words_at(job.fault)[0]:
        if pool.stage == job.stage_count:
            finish_step(job, pool.step)
            pool.step, pool.stage = pool.step + 1, GATHERING
        if pool.stage != GATHERING:
            is_shared = record_at(job.stages, STAGE, pool.stage).is_shared
        elif pool.step == job.steps or (job.feed_count and atomic_read(words_at(job.stop))):
            break
        else:
            is_shared = job.feed_count
        if is_shared and pool.threads > 1:
            issue_ticket(pool)
            return
        for worker in range(job.shares if is_shared else 1):
            run_share(pool, worker)
        pool.stage += 1
    # This ticket comes with no work: all its shares are taken.
    for worker in range(pool.threads):
        record_at(pool.workers, WORKER, worker).taken = pool.ticket + 1
    atomic_exchange(field(pool, "closing_ticket"), pool.ticket + 1)
    issue_ticket(pool)


@inline
def take_shares(pool: Any, thread: int, ticket: int) -> bool:
    """Do this thread's share of a stage, and then any that are unclaimed.

    Returns whether it finished the stage. Only one who holds a share may look at the job.
    """
    for offset in range(pool.threads):
        worker = (thread + offset) % pool.threads
        taken = field(record_at(pool.workers, WORKER, worker), "taken")
        if atomic_read(taken) < ticket and atomic_raise(taken, ticket) < ticket:
            run_share(pool, worker)
            if atomic_add(field(pool, "finished"), 1) == pool.threads - 1:
                return True
    return False


@kernel
def work(address: int, thread: int) -> None:
    """Thread 0 starts the pool's job and returns at its end. The others serve for ever."""
    pool = record_at(address, POOL, 0)
    mode = exchange_float_mode(FLUSH_DENORMALS)
    has_turn = thread == 0
    if has_turn:
        pool.step, pool.stage = 0, GATHERING
    while True:
        if has_turn:
            pool.finished = 0
            advance(pool)
        ticket = atomic_read(field(pool, "ticket"))
        is_closed = ticket == atomic_read(field(pool, "closing_ticket"))
        if is_closed and thread == 0:
            break
        has_turn = take_shares(pool, thread, ticket)
        if has_turn:
            pool.stage += 1
        else:
            spins = SPINS_WHEN_IDLE if is_closed else SPINS_WITHIN_JOB
            wait_for_ticket(pool, thread, ticket, spins)
    exchange_float_mode(mode)
