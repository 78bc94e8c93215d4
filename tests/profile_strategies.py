"""Small valid profiles, drawn from few enough values that two of them often share keys."""

import math

from hypothesis import strategies as st

from ndprof.aggregators.timing import Timing
from ndprof.model.calls import Array, Call, Family, Op
from ndprof.model.data import ProfileData, Source
from ndprof.model.environment import Environment
from ndprof.model.findings import Finding, PenaltyCause
from ndprof.model.lines import LibraryCall, LineTime, Usage
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Event, Link, Relation, Row, Scope, SectionTimes
from ndprof.model.stacks import Frame, StackNode

FRAMES = [Frame("a.py", 1, "f"), Frame("a.py", 2, "f"), Frame("b.py", 1, "g")]
CALLS = [
    Call(Op(name, Family.UFUNC, inputs=1), (Array("<f8", 8, (size,), (8,)),), ("x1",))
    for name, size in [("exp", 4), ("exp", 400), ("sin", 4)]
]
SCOPES = [Scope(), Scope(("s",)), Scope(("s",), ("s",)), Scope(("s", "t"), ("t",))]
ENVIRONMENTS = [Environment("1", "Python 3", numpy, "", "", "linux") for numpy in ("1.26", "2.4")]

small = st.integers(0, 3)
amounts = st.integers(1, 10**9)


def _ordering(values):
    return st.permutations(values).map(tuple)


def _some(elements, **options):
    return st.lists(elements, max_size=3, **options).map(tuple)


@st.composite
def _rows(draw, stacks):
    rows = []
    for index in range(draw(st.integers(0, 6))):
        count, each_ns = draw(st.integers(1, 5)), draw(amounts)
        bucket = (int(8 * math.log2(each_ns)), count)
        parent = draw(st.integers(NOWHERE, index - 1))
        rows.append(
            Row(
                call=draw(st.integers(0, len(CALLS) - 1)),
                stack=draw(st.integers(NOWHERE, len(stacks) - 1)),
                scope=draw(st.integers(0, len(SCOPES) - 1)),
                timing=Timing(count, count, count * each_ns, each_ns, each_ns, (bucket,)),
                parent=parent,
                internal=parent != NOWHERE and draw(st.booleans()),
                first_ns=each_ns,
                first_calls=1,
                allocated_bytes=draw(small),
                held_bytes=draw(small),
                peak_bytes=draw(small),
            )
        )
    return tuple(rows)


def _findings(row):
    def finding(cause, frame, where, lost_ns, speedup, measured, call):
        lost = lost_ns / 1e9
        advice = f"fix {call.op.name}"
        losses = ((where, lost),)
        return Finding(cause, (frame,), lost, speedup, measured, advice, call, 1, row_losses=losses)

    return st.builds(
        finding,
        st.sampled_from([PenaltyCause.STRIDED, PenaltyCause.TINY_OPS]),
        st.sampled_from(FRAMES[:2]),
        row,
        amounts,
        st.sampled_from([1.5, 2.0, 7.0, math.inf]),
        st.booleans(),
        st.sampled_from(CALLS),
    )


@st.composite
def profiles(draw):
    frames = draw(_ordering(FRAMES))[: draw(st.integers(1, len(FRAMES)))]
    stacks = tuple(
        StackNode(draw(st.integers(NOWHERE, index - 1)), draw(st.integers(0, len(frames) - 1)))
        for index in range(draw(small))
    )
    rows = draw(_rows(stacks))
    row = st.integers(0, len(rows) - 1) if rows else st.nothing()

    def per_row(elements):
        return draw(_some(elements)) if rows else ()

    lines = _some(st.tuples(st.integers(1, 2), st.sampled_from("xxy")), unique_by=lambda x: x[0])
    source = st.builds(Source, st.sampled_from(["a.py", "b.py"]), lines.map(sorted).map(tuple))
    place = st.integers(NOWHERE, len(stacks) - 1), st.integers(0, len(SCOPES) - 1)
    names = st.sampled_from(["lib.f", "lib.g"])
    start_ns, busy_ns = draw(small), draw(small)
    return ProfileData(
        lines=draw(_some(st.builds(LineTime, *place, amounts, small, small, small, small, small))),
        library_calls=draw(
            _some(st.builds(LibraryCall, names, *place, amounts, amounts, small, st.booleans()))
        ),
        import_ns=draw(small),
        usage=draw(st.builds(Usage, small, small, small, small)),
        busy_spans=((start_ns, start_ns + busy_ns),),
        import_spans=((0, start_ns),),
        frames=frames,
        stacks=stacks,
        calls=draw(_ordering(CALLS)),
        scopes=draw(_ordering(SCOPES)),
        rows=rows,
        links=per_row(st.builds(Link, st.sampled_from(Relation), row, row, amounts)),
        sections=tuple(
            SectionTimes(name, draw(small) + 1, 90, 50, 30, overlap_ns=draw(small)) for name in "st"
        ),
        events=per_row(st.builds(Event, small, small, amounts, amounts, row)),
        sources=draw(_some(source, unique_by=lambda entry: entry.filename)),
        findings=per_row(_findings(row)) if draw(st.integers(0, 5)) < 5 else None,
        fixed_costs=draw(_some(st.tuples(st.just("exp"), amounts))),
        wall_ns=draw(amounts),
        process_ns=draw(amounts),
        processes=1,
        notes=draw(_some(st.sampled_from(["a cap was reached", "a child was lost"]))),
        environments=(draw(st.sampled_from(ENVIRONMENTS)),),
    )
