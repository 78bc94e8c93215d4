"""Most calls take a shorter way through the core, which must record the same as the long one."""

from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ndprof import OpProfiler

STATEMENTS = [
    "c = a + b",
    "c = 2.5 * a - b; c.max()",
    "c = np.abs(a); np.sqrt(c, out=c); c.sum(axis=0)",
    "np.add(a, 1, out=b)",
    "a * 2",
    "np.mean(a), np.sum(a, keepdims=True), a.argmax()",
    "c = a[: n + 1] * b[: n + 1]",
    "b[n // 2 :] += a[n // 2 :]",
    "a[1:, ...][::2]",
    "b[0] = a[-1]",
    "b[np.intp(n % 20)] = a[[0, -1, slice(1), None][n % 4]].sum()",
    "np.concatenate([a, b]).reshape(-1, 2)",
    "a[a > 0]",
    "b[a > 0] = 2.0; b[np.arange(n % 3 + 1)] = a[: n % 3 + 1]",
    "np.where(a > 0, a, b); np.multiply(a, b, b); np.clip(a, b, a)",
    "a ** (n % 4), a ** (n / 2), a.sum(axis=n % a.ndim), a.astype([int, float][n % 2])",
    "a[..., n % 20], a[None, :n], a[..., :n], a[:: n % 3 + 1], a[np.intp(n) :]",
    "a[n % 2 == 0, :n], a[()], a[0:0]",
    "-[a[:1], a[:, None][:1], a[::2][:1], a[:1][None]][n % 4]",
    "np.zeros(n), np.divmod(a, b), np.ones((n, n)).T + 1",
    "c = a.copy(); c[0] = n; c.resize(n, refcheck=False); np.cov(b), np.cov(b)",
]
BASE = np.ones((40, 40))
OPERANDS = [
    (BASE[0], BASE[1]),
    (BASE[0], np.ones(40)),
    (BASE[:, 0], np.ones(40)),
    (np.ones(40, "f4"), np.ones(40)),
    (np.ones(20), np.ones(20)),
    2 * (np.ones(40),),
    (BASE[:20, :20], np.ones((20, 20))),
    (BASE[:20, :20].T, np.ones((20, 20))),
    (np.frombuffer(bytes(320)), np.ones(40)),
    (np.ones(321, "u1")[1:].view(float), np.ones(40, ">f8")),
    (np.lib.stride_tricks.as_strided(BASE[0]), BASE[0]),
    (np.ones(40).view(np.recarray), np.ones(40)),
    (np.ones(400), np.ones(400)),
]


def recorded(code, phases, **options):
    """Return all that does not depend on which calls were timed."""
    names = {"np": np}
    with OpProfiler(**options) as run:
        for choice, calls in phases:
            names["a"], names["b"] = OPERANDS[choice]
            for step in range(calls):
                names["n"] = step % 40
                exec(code, names)
        names.clear()
    data = run.profile.data
    rows = [
        (
            data.calls[r.call],
            data.stack(r.stack)[-1],
            r.parent,
            r.count,
            r.allocated_bytes,
            r.unread,
        )
        for r in data.rows
    ]
    return rows, Counter(data.links), run.profile.peak_bytes


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(STATEMENTS), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(0, len(OPERANDS) - 1), st.sampled_from([1, 150])), min_size=3),
)
def test_sampled_rows_have_the_counts_bytes_and_links_of_timed_ones(statements, phases):
    code = compile("\n".join(statements), "statements", "exec")
    phases = phases[:5]
    with np.errstate(all="ignore"):
        assert recorded(code, phases) == recorded(code, phases, time_every_op=True)
