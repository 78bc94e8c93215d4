import math
import os
import pickle
import stat

import msgspec
import pytest
from hypothesis import given, settings
from made_profile import SAMPLE, VECTOR, Builder, framed
from msgspec.structs import replace
from profile_strategies import profiles
from running import posix_only

import ndprof
from ndprof import NdprofError
from ndprof.aggregators.timing import Timing
from ndprof.model.calls import Items, Value
from ndprof.model.data import Source
from ndprof.model.findings import Finding, PenaltyCause
from ndprof.model.output import check_writable
from ndprof.model.rows import Event, Link, Relation
from ndprof.model.stacks import Frame, StackNode
from ndprof.model.storage import from_bytes, load, save, to_bytes


def one_op(filename="a.py"):
    made = Builder()
    made.op("exp", [Frame(filename, 1, "f")])
    return made.data(sources=(Source(filename, ((1, "secret = exp(x)"),)),))


DATA = one_op()
GOOD = to_bytes(DATA)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(profiles())
def test_a_profile_comes_back_as_it_was(data):
    assert from_bytes(to_bytes(data)) == data


def test_the_sample_of_format_1_opens():
    profile = ndprof.load(SAMPLE)
    assert (profile.op_counts["add"], profile.op_counts["getitem"]) == (3, 14)
    assert profile.inplace_chains["add", "multiply"] == 3
    assert profile.penalty_tree(PenaltyCause.MIXED_ORDER).events == 3
    assert (profile.sections["step"].calls, profile.sections["reduce"].ops) == (3, 12)
    finding = profile.findings()[0]
    assert (finding.cause, finding.measured) == (PenaltyCause.MIXED_ORDER, True)
    assert profile.sources.expression(finding.stack[-1]) == "a + b"
    assert profile.data.environments[0].numpy
    assert not any(frame.filename.startswith("/") for frame in profile.data.frames)


def test_the_sample_of_format_2_opens():
    profile = ndprof.load(SAMPLE.with_name("format-2.ndprof"))
    assert profile.op_counts["add"] == 3
    assert profile.library_calls["scipy.ndimage.uniform_filter"].calls == 1
    sleep = max(profile.account.lines, key=lambda line: line.split.waiting)
    assert profile.sources.expression(sleep.frame) == "time.sleep(0.2)"
    assert any(finding.rule and finding.patch for finding in profile.findings())
    assert not any(frame.filename.startswith("/") for frame in profile.data.frames)


def test_source_can_be_left_out(tmp_path):
    save(DATA, tmp_path / "p", sources=False)
    assert load(tmp_path / "p") == replace(DATA, sources=())


def test_undecodable_paths_are_escaped_and_keep_their_source():
    data = from_bytes(to_bytes(one_op("caf\udce9 ü.py")))
    assert data.frames[0].filename == data.sources[0].filename == "caf\\udce9 ü.py"


def test_a_huge_setting_does_not_cost_the_profile():
    call = replace(DATA.calls[0], arguments=(VECTOR, Value("int", 10**30), Value("bool", True)))
    arguments = from_bytes(to_bytes(replace(DATA, calls=(call,)))).calls[0].arguments
    assert arguments[1].value == 2**64 - 1
    assert arguments[2].value is True


def test_fields_added_later_are_ignored():
    tables = msgspec.to_builtins(DATA) | {"later": [1]}
    tables["frames"] = [[*tables["frames"][0], "later"]]
    assert from_bytes(framed(msgspec.msgpack.encode(tables))) == DATA


BAD_FILES = {
    "it is empty": b"",
    "not an ndprof profile": pickle.dumps({"rows": []}),
    "cut short, within": GOOD[:5],
    "cut short, at 40 of": GOOD[:40],
    "format 3, and this ndprof reads format 2": framed(b"", version=3),
    "the limit is 512 MiB": framed(b"", size=2**40),
    "its size is not": framed(bytes(10**6), size=10),
    "incorrect data check": GOOD[:-1] + bytes([GOOD[-1] ^ 1]),
    "ndprof merge": GOOD + GOOD,
    "Expected `object`": framed(b"\x01"),
    "while deserializing": framed(b"\x81\xa1x" + b"\x91" * 10**6 + b"\x90"),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(tmp_path, cause):
    path = tmp_path / "bad.ndprof"
    path.write_bytes(BAD_FILES[cause])
    with pytest.raises(NdprofError) as raised:
        load(path)
    [line] = str(raised.value).splitlines()
    assert cause in line.removeprefix(f"cannot read {path}: ") != line


def with_row(**fields):
    return {"rows": (replace(DATA.rows[0], **fields),)}


def with_argument(argument):
    return {"calls": (replace(DATA.calls[0], arguments=(argument,)),)}


def with_finding(**fields):
    return {"findings": (replace(Finding(PenaltyCause.STRIDED, (), 1.0, 2.0, True, ""), **fields),)}


def nested(depth):
    return Items("list", 1, (nested(depth - 1),)) if depth else VECTOR


@pytest.mark.parametrize(
    "tables",
    [
        with_row(call=1),
        with_row(call=-1),
        with_row(stack=1),
        with_row(stack=-2),
        with_row(scope=1),
        with_row(parent=0),
        with_row(internal=True),
        with_row(timing=Timing(-1)),
        with_row(timing=Timing(3, 3, 9, 3, 3, ((10**6, 3),))),
        {"stacks": (StackNode(1, 0), StackNode(0, 0))},
        {"stacks": tuple(StackNode(parent, 0) for parent in range(-1, 10_000))},
        {"links": (Link(Relation.FOLLOWS, 0, 1, 1),)},
        {"links": (Link(Relation.FEEDS, 0, 0, 1, operand=1),)},
        {"events": (Event(1, 1, 0, 1, 1),)},
        with_argument(replace(VECTOR, strides=())),
        with_argument(replace(VECTOR, same_as=0)),
        with_argument(replace(VECTOR, shape=(2**62,) * 20, strides=(0,) * 20)),
        with_argument(nested(65)),
        with_finding(lost_seconds=math.nan),
        with_finding(speedup=0.0),
        with_finding(row_losses=((1, 1.0),)),
    ],
)
def test_impossible_tables_are_refused(tables):
    with pytest.raises(NdprofError, match="cannot read worker 3: it is damaged"):
        from_bytes(to_bytes(replace(DATA, **tables)), "worker 3")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    resource = pytest.importorskip("resource")
    path = tmp_path / "p"
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        with pytest.raises(NdprofError, match="File too large"):
            save(DATA, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@posix_only
def test_saving_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    save(DATA, link)
    assert link.is_symlink()
    assert (load(target), stat.S_IMODE(target.stat().st_mode)) == (DATA, 0o600)


@posix_only
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_writable(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        save(DATA, pipe)
        assert reader.read() == GOOD
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing/p", "its folder does not exist"),
        (".", "it names a folder"),
        ("new/", "it names a folder"),
        pytest.param("x" * 300, "too long", marks=posix_only),
        ("alias", "it is also an input"),
    ],
    ids=lambda text: text[:20],
)
def test_an_unwritable_path_is_refused_beforehand(tmp_path, name, cause):
    (script := tmp_path / "script.py").touch()
    (tmp_path / "alias").hardlink_to(script)
    check_writable(tmp_path / "fine", inputs=[script])
    with pytest.raises(NdprofError, match=cause):
        check_writable(f"{tmp_path}/{name}", inputs=[script])
    assert sorted(file.name for file in tmp_path.iterdir()) == ["alias", "script.py"]
