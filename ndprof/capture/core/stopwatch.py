"""The durations of one row's calls, and the choice of which calls to time.

Reading the clock twice costs as much as the rest of the hook. So each call under `TINY_NS` earns
its row a credit, and with `PROOF_CALLS` credits about one call in 16 is timed, later up to one in
256, and stands for the untimed ones before it. A slow sample costs credit by its length: an
interrupt does not end the sampling, but a row that is often slow has all its calls timed.
A site whose shapes keep changing earns its credit once, and not again for each new row.
"""

# mypy: disable-error-code="untyped-decorator"
# Cython's decorators have no types, and only they can make a function of this file inline.

from __future__ import annotations

import cython
from cython.cimports.libc.stdlib import calloc, free
from cython.cimports.ndprof.capture.core.native import Flag, Size, bit_length, i64, mix, u64
from cython.cimports.ndprof.capture.core.state import session
from cython.cimports.ndprof.capture.core.stopwatch import (
    BRIEF_NS,
    FIRST_INTERVAL,
    MOST_CREDIT,
    MOST_DEBT,
    MOST_DOUBLINGS,
    NEW_ROW_CALLS,
    OCTAVE,
    PROOF_CALLS,
    SAMPLES_PER_DOUBLING,
    SLOW_PENALTY,
    TINY_NS,
    Counts,
    Watch,
)

from ndprof.aggregators.timing import BUCKETS_PER_OCTAVE, Timing, bucket_start

assert OCTAVE == BUCKETS_PER_OCTAVE
#: Where each bucket of the highest octave begins.
bounds = cython.declare(u64[OCTAVE], [int(bucket_start(63 * OCTAVE + n)) for n in range(OCTAVE)])


def add_sample(watch: Watch, elapsed: i64, site_samples: i64) -> None:
    """Take the duration of the call just counted. Its site has had so many tiny samples."""
    elapsed = max(elapsed, 1)
    if not watch.timed:
        watch.first_ns = watch.min_ns = watch.last_tiny_ns = elapsed
    watch.min_ns = min(watch.min_ns, elapsed)
    watch.max_ns = max(watch.max_ns, elapsed)
    watch.timed += 1

    if elapsed < TINY_NS:
        watch.last_tiny_ns = elapsed
        watch.credit = min(watch.credit + 1, MOST_CREDIT)
    elif watch.timed > 1:  # a first call is slow for reasons of its own
        watch.credit = max(watch.credit - SLOW_PENALTY * elapsed // TINY_NS, -MOST_DEBT)
    if site_samples >= PROOF_CALLS and watch.credit >= max(watch.timed - 1, NEW_ROW_CALLS):
        watch.credit = max(watch.credit, PROOF_CALLS)
    if watch.credit >= PROOF_CALLS and not watch.times_all:
        # An irregular interval cannot fall into step with a pattern in the program.
        session.random = mix(session.random, 1)
        doublings: i64 = max(site_samples - PROOF_CALLS, 0) // SAMPLES_PER_DOUBLING
        most: i64 = MOST_DOUBLINGS if elapsed < BRIEF_NS else MOST_DOUBLINGS - 2
        watch.countdown = session.random & ((2 * FIRST_INTERVAL << min(doublings, most)) - 1)

    untimed: i64 = max(watch.calls - watch.covered - 1, 0)
    watch.covered += untimed + 1
    watch.total_ns += elapsed + untimed * watch.last_tiny_ns
    if watch.timed == 1 and not (untimed or watch.countdown):
        return  # many rows have one call, and need no histogram
    if not watch.bucket_count and watch.timed > 1:
        add_to_histogram(watch, watch.first_ns, 1, elapsed)
    if elapsed == watch.last_tiny_ns:
        add_to_histogram(watch, elapsed, untimed + 1, elapsed)
    else:
        add_to_histogram(watch, elapsed, 1, elapsed)
        if untimed:
            add_to_histogram(watch, watch.last_tiny_ns, untimed, elapsed)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def add_to_histogram(watch: Watch, elapsed: i64, calls: i64, latest: i64) -> cython.void:
    bucket: Size = bucket_of(elapsed)
    is_covered: Flag = 0 <= bucket - watch.first_bucket < watch.bucket_count
    if is_covered or widen_histogram(watch, bucket, bucket_of(latest)):
        watch.buckets[bucket - watch.first_bucket] += calls


def widen_histogram(watch: Watch, one: Size, other: Size) -> Flag:
    """Make the run of buckets cover these two, and an octave more on each side."""
    low: Size = min(one, other) - OCTAVE
    end: Size = max(one, other) + OCTAVE
    if watch.bucket_count:
        low, end = min(low, watch.first_bucket), max(end, watch.first_bucket + watch.bucket_count)
    wider = cython.cast(Counts, calloc(end - low, cython.sizeof(u64)))
    if not wider:
        return False
    for index in range(watch.bucket_count):
        wider[watch.first_bucket - low + index] = watch.buckets[index]
    free(watch.buckets)
    watch.buckets, watch.first_bucket, watch.bucket_count = wider, low, end - low
    return True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def bucket_of(elapsed: i64) -> Size:
    """Return `OCTAVE * log2(elapsed)`, rounded down, by a search among the bounds of an octave."""
    bits: Size = bit_length(elapsed)
    leading: u64 = cython.cast(u64, elapsed) << (64 - bits)
    step: Size = 4 * (leading >= bounds[4])
    step += 2 * (leading >= bounds[step + 2])
    return OCTAVE * (bits - 1) + step + (leading >= bounds[step + 1])


def total_of(watch: Watch) -> i64:
    """The last sample stands for the calls made since."""
    return watch.total_ns + max(watch.calls - watch.covered, 0) * watch.last_tiny_ns


def timing_of(watch: Watch) -> Timing:
    """Summarise the calls so far."""
    pending: i64 = max(watch.calls - watch.covered, 0) if watch.timed else 0
    pending_bucket: Size = bucket_of(watch.last_tiny_ns) if pending else -1
    buckets = []
    if watch.timed and not watch.bucket_count:
        buckets.append((bucket_of(watch.first_ns), 1 + pending))
    for index in range(watch.bucket_count):
        bucket: Size = watch.first_bucket + index
        calls: i64 = watch.buckets[index] + (pending if bucket == pending_bucket else 0)
        if calls:
            buckets.append((bucket, calls))
    total: i64 = total_of(watch)
    return Timing(watch.calls, watch.timed, total, watch.min_ns, watch.max_ns, tuple(buckets))
