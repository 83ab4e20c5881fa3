"""Runs a plan's table of calls, for many steps and on several threads, without Python.

A stage is cut into one share for each seat of the crew. A thread does its own share, and then any
that nobody has begun; whoever finishes the last one opens the next stage. So a thread that is
asleep, or has lost its core to another program, holds nobody up. A share works on its seat's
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
    FLUSH_DENORMALS,
    IS_X86,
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
    CREW,
    FEED,
    JOB,
    MAX_ARGUMENTS,
    RESULT,
    SEAT,
    STAGE,
)

# A thread spins for about 0.1 ms within a job, and 0.5 ms between jobs, before it sleeps. Sleeping
# frees its core for the thread that it waits for, if some other program has taken that one's.
SPINS_WITHIN_JOB = 4_000 if IS_X86 else 100_000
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
def wait_for_ticket(crew: Any, thread: int, seen: int, spins: int) -> None:
    seat, ticket = record_at(crew.seats, SEAT, thread), field(crew, "ticket")
    while atomic_read(ticket) == seen:
        spins -= 1
        if spins > 0:
            pause()
            continue
        atomic_exchange(field(seat, "asleep"), 1)
        # Whoever clears the flag decides: if another thread did, it also releases the lock.
        if atomic_read(ticket) == seen or not atomic_exchange(field(seat, "asleep"), 0):
            call_address(crew.acquire, seat.lock, 1)


@inline
def issue_ticket(crew: Any) -> None:
    atomic_add(field(crew, "ticket"), 1)
    for thread in range(crew.threads):
        seat = record_at(crew.seats, SEAT, thread)
        if atomic_read(field(seat, "asleep")) and atomic_exchange(field(seat, "asleep"), 0):
            call_address(crew.release, seat.lock)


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
def run_share(crew: Any, seat: int) -> None:
    job = record_at(crew.job, JOB, 0)
    if crew.stage == GATHERING:
        gather_inputs(job, crew.step, seat, crew.threads)
    else:
        run_stage(record_at(job.stages, STAGE, crew.stage), seat, crew.threads)


@inline
def finish_step(job: Any, step: int) -> None:
    for index in range(job.result_count):
        result = record_at(job.results, RESULT, index)
        copy_bytes(result.target + step * result.size, result.source, result.size)
    words_at(job.step_counter)[0] += 1


@inline
def advance(crew: Any) -> None:
    """Go on alone from `crew.stage` to a stage worth sharing, or to the job's end, and say so."""
    job = record_at(crew.job, JOB, 0)
    while not words_at(job.fault)[0]:
        if crew.stage == job.stage_count:
            finish_step(job, crew.step)
            crew.step, crew.stage = crew.step + 1, GATHERING
        if crew.stage != GATHERING:
            is_shared = record_at(job.stages, STAGE, crew.stage).is_shared
        elif crew.step == job.steps or (job.feed_count and atomic_read(words_at(job.stop))):
            break
        else:
            is_shared = job.feed_count
        if is_shared and crew.threads > 1:
            issue_ticket(crew)
            return
        run_share(crew, 0)
        crew.stage += 1
    # This ticket comes with no work: all its shares are taken.
    for seat in range(crew.threads):
        record_at(crew.seats, SEAT, seat).taken = crew.ticket + 1
    atomic_exchange(field(crew, "closing_ticket"), crew.ticket + 1)
    issue_ticket(crew)


@inline
def take_shares(crew: Any, thread: int, ticket: int) -> bool:
    """Returns whether it finished the stage. Only one who holds a share may look at the job."""
    for offset in range(crew.threads):
        seat = (thread + offset) % crew.threads
        taken = field(record_at(crew.seats, SEAT, seat), "taken")
        if atomic_read(taken) < ticket and atomic_raise(taken, ticket) < ticket:
            run_share(crew, seat)
            if atomic_add(field(crew, "finished"), 1) == crew.threads - 1:
                return True
    return False


@kernel
def work(address: int, thread: int) -> None:
    """Thread 0 starts the crew's job and returns at its end. The others serve for ever."""
    crew = record_at(address, CREW, 0)
    mode = exchange_float_mode(FLUSH_DENORMALS)
    has_turn = thread == 0
    if has_turn:
        crew.step, crew.stage = 0, GATHERING
    while True:
        if has_turn:
            crew.finished = 0
            advance(crew)
        ticket = atomic_read(field(crew, "ticket"))
        is_closed = ticket == atomic_read(field(crew, "closing_ticket"))
        if is_closed and thread == 0:
            break
        has_turn = take_shares(crew, thread, ticket)
        if has_turn:
            crew.stage += 1
        else:
            spins = SPINS_WHEN_IDLE if is_closed else SPINS_WITHIN_JOB
            wait_for_ticket(crew, thread, ticket, spins)
    exchange_float_mode(mode)
