"""Runs a plan's table of calls, for many steps and on several threads, without Python."""

from typing import Any

from cellcraft_kernel.devices.cpu.kernels.language import (
    Words,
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

# A thread spins for about 0.1 ms at a barrier, and 0.5 ms between jobs, before it sleeps. Sleeping
# frees its core for the thread that it waits for, if some other program has taken that one's.
SPINS_AT_BARRIER = 4_000 if IS_X86 else 100_000
SPINS_WHEN_IDLE = 5 * SPINS_AT_BARRIER


@inline
def share(items: int, grain: int, thread: int, threads: int) -> tuple[int, int]:
    """The range of items that is this thread's. A lone grain goes to thread 0."""
    grains = (items + grain - 1) // grain
    begin = (grains * thread + threads - 1) // threads
    end = (grains * (thread + 1) + threads - 1) // threads
    return min(begin * grain, items), min(end * grain, items)


@inline
def wait_for_change(crew: Any, thread: int, word: Words, seen: int, spins: int) -> None:
    seat = record_at(crew.seats, SEAT, thread)
    while atomic_read(word) == seen:
        spins -= 1
        if spins > 0:
            pause()
            continue
        atomic_exchange(field(seat, "asleep"), 1)
        # Whoever clears the flag decides: if another thread did, it also releases the lock.
        if atomic_read(word) == seen or not atomic_exchange(field(seat, "asleep"), 0):
            call_address(crew.acquire, seat.lock, 1)


@inline
def announce_change(crew: Any, word: Words) -> None:
    atomic_add(word, 1)
    for thread in range(crew.threads):
        seat = record_at(crew.seats, SEAT, thread)
        if atomic_read(field(seat, "asleep")) and atomic_exchange(field(seat, "asleep"), 0):
            call_address(crew.release, seat.lock)


@inline
def barrier(crew: Any, thread: int, signal: Words) -> bool:
    """Wait for every thread. The last to come reads `signal`, so that all get one answer."""
    if crew.threads == 1:
        return bool(atomic_read(signal))
    generation = atomic_read(field(crew, "generation"))
    if atomic_add(field(crew, "arrived"), 1) == crew.threads - 1:
        crew.arrived = 0
        crew.verdict = atomic_read(signal)
        announce_change(crew, field(crew, "generation"))
    wait_for_change(crew, thread, field(crew, "generation"), generation, SPINS_AT_BARRIER)
    return bool(crew.verdict)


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
def run_steps(job: Any, crew: Any, thread: int) -> int:
    """Returns the number of whole steps. After its last barrier a worker leaves the job alone."""
    steps, stage_count, threads = job.steps, job.stage_count, crew.threads
    for step in range(steps):
        if job.feed_count:
            gather_inputs(job, step, thread, threads)
            if barrier(crew, thread, words_at(job.stop)):
                return step
        for index in range(stage_count):
            stage = record_at(job.stages, STAGE, index)
            run_stage(stage, thread, threads)
            if stage.ends_in_barrier and barrier(crew, thread, words_at(job.fault)):
                return step
        if thread == 0:
            for index in range(job.result_count):
                result = record_at(job.results, RESULT, index)
                copy_bytes(result.target + step * result.size, result.source, result.size)
            words_at(job.step_counter)[0] += 1
    return steps  # type: ignore[no-any-return]


@kernel
def lead(address: int, steps_done: Words) -> None:
    """Wake the job's crew, and work as its thread 0."""
    job = record_at(address, JOB, 0)
    crew = record_at(job.crew, CREW, 0)
    if crew.threads > 1:
        crew.job = address
        announce_change(crew, field(crew, "ticket"))
    mode = exchange_float_mode(FLUSH_DENORMALS)
    steps_done[0] = run_steps(job, crew, 0)
    exchange_float_mode(mode)


@kernel
def serve(address: int, thread: int) -> None:
    """A worker's whole life: wait for the next ticket, and do its share of that job."""
    crew = record_at(address, CREW, 0)
    exchange_float_mode(FLUSH_DENORMALS)
    for served in range(2**62):
        wait_for_change(crew, thread, field(crew, "ticket"), served, SPINS_WHEN_IDLE)
        run_steps(record_at(crew.job, JOB, 0), crew, thread)
