"""A damaged file is refused, or else every report can be made from it.

For a longer run, set NDPROF_FUZZ_ROUNDS.
"""

import contextlib
import io
import math
import os
import random
import zlib

import msgspec
import pytest
from made_profile import SAMPLE, framed

from ndprof import NdprofError
from ndprof.model.merge import merge
from ndprof.model.select import select
from ndprof.model.stacks import StackNode
from ndprof.model.storage import from_bytes, to_bytes
from ndprof.model.validation import MAX_DEPTH
from ndprof.reports.dashboard import DashboardOptions, write_dashboard
from ndprof.reports.diff_json import diff_json
from ndprof.reports.diff_text import write_diff
from ndprof.reports.exports import FORMATS, ExportError, ExportOptions, export
from ndprof.reports.html import diff_page, report_page
from ndprof.reports.json_report import json_report
from ndprof.summaries.analysis import Analysis
from ndprof.summaries.diff import diff

ROUNDS = int(os.environ.get("NDPROF_FUZZ_ROUNDS", "100"))
CONTENT = SAMPLE.read_bytes()
BODY = zlib.decompress(CONTENT[28:])
ODD_VALUES = {
    int: [0, 0, 1, 1, 2, 3, -1, 7, 99_999_999, 2**63 - 1, 2**64 - 1, -(2**63)],
    float: [0.0, 1e-300, 1.0, 1e9, 1e300, -1.0, math.inf, math.nan],
    str: [
        *("", " ", "\x1b[2J\n", "日本" * 200, "<f", "<f" + "9" * 5000, "|O", "int", "tuple"),
        *("out", "axis", "matmul", "dot", "einsum", "sum", "getitem", "setitem", "concatenate"),
        *("index", "ufunc", "ufunc method", "view", "element", "tiny_ops", "step"),
    ],
    bool: [True, False],
    type(None): [0, 1, "", 1.5],
}


def every_report(data):
    """Return the text of each report."""
    text = io.StringIO()
    original = Analysis(from_bytes(CONTENT))
    unpriced = msgspec.structs.replace(data, findings=None)
    cut = select(data, section=data.sections[0].name if data.sections else None, skip_warmup=True)
    from_bytes(to_bytes(merge([data, original.data])))
    write_dashboard(Analysis(cut), text)
    write_dashboard(Analysis(unpriced), text, DashboardOptions(show="findings"))
    analysis = Analysis(data)
    write_dashboard(analysis, text, DashboardOptions(limit=0))
    changes = diff(original, analysis)
    write_diff(changes, text)
    text.write(json_report(analysis) + diff_json(changes))
    text.write(report_page(analysis) + diff_page(changes))
    for name in FORMATS:
        with contextlib.suppress(ExportError):
            export(analysis, name, ExportOptions())
    return text.getvalue()


def places(value):
    """Yield each container with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


def with_odd_values(choices):
    tables = msgspec.msgpack.decode(BODY)
    for _ in range(choices.randint(1, 4)):
        table = choices.choice([*tables, "calls", "calls", "calls", "rows"])
        container, key = choices.choice(
            list(places({table: tables[table]}))[1:] or [(tables, table)]
        )
        value = container[key]
        if isinstance(value, list):
            container[key] = choices.choice([[], value[:-1], value[::-1], value + value[-1:]])
        else:
            container[key] = choices.choice(ODD_VALUES[type(value)])
    return msgspec.msgpack.encode(tables)


def with_odd_bytes(choices):
    body = bytearray(BODY)
    for _ in range(choices.randint(1, 2)):
        body[choices.randrange(len(body))] = choices.randrange(256)
    return bytes(body)


@pytest.mark.parametrize("damage", [with_odd_values, with_odd_bytes])
def test_a_damaged_file_is_refused_or_reported(damage):
    accepted = 0
    for seed in range(ROUNDS):
        try:
            data = from_bytes(framed(damage(random.Random(seed))))
        except NdprofError:
            continue
        accepted += 1
        assert "\x1b" not in every_report(data), seed
    assert 0 < accepted < ROUNDS


def test_the_deepest_stacks_and_ops_are_reported():
    data = from_bytes(CONTENT)
    depths = range(MAX_DEPTH)
    deep = msgspec.structs.replace(
        data,
        stacks=tuple(StackNode(depth - 1, depth % len(data.frames)) for depth in depths),
        rows=tuple(
            msgspec.structs.replace(data.rows[0], stack=depth, parent=depth - 1) for depth in depths
        ),
        links=(),
    )
    assert "10,000" in every_report(from_bytes(to_bytes(deep)))
    with pytest.raises(ExportError, match="50,005,000 frames"):
        export(Analysis(deep), "folded", ExportOptions())


def test_a_file_cut_anywhere_is_refused():
    for length in range(len(CONTENT)):
        with pytest.raises(NdprofError, match=r"empty|cut short"):
            from_bytes(CONTENT[:length])
