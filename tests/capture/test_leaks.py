"""A profile holds the form of a call's arguments and its settings, and none of the user's data."""

import io
import zlib
from pathlib import Path

import numpy as np
import pytest
from running import Sandbox

from ndprof import OpProfiler
from ndprof.commands import main
from ndprof.model.calls import Items, Value
from ndprof.reports.exports import FORMATS

TEXT, FRACTION, NUMBER = "patient_4711", 31.5172839, 131
#: A whole number may be kept for these, where it is the length of an axis.
SIZES = """
    shape newshape new_shape size N M n s num count bins minlength kth repeats reps pad_width
    window_shape indices_or_sections
""".split()  # noqa: SIM905
EVERY_PARAMETER = """
    import inspect, io, os, sys, warnings
    import numpy as np
    from ndprof import OpProfiler
    from ndprof.model.storage import to_bytes

    text, fraction, number = os.environ["MARKS"].split()
    marks = [text, float(fraction), int(number), [int(number), 1], [text, float(fraction)]]
    marks += [[(text, "f8")], np.dtype([(text, "f8")])]
    square, vector, whole = np.eye(2) + 1, np.arange(1.0, 3.0), np.arange(2)
    starts = [(), (square,), (whole,), (23,), (square, square), (whole, whole), (vector, 1)]
    starts += [([square, square],), (io.BytesIO(), square), 3 * (whole,), (np.sum, 0, square)]
    #: They are no ops, and would change the process or print.
    skipped = ("set", "show", "test", "info", "lookfor", "source", "who", "disp", "add_", "depre")

    def succeeds(function, *arguments, **keywords):
        fresh = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        try:
            function(*fresh, **keywords)
        except Exception:
            return False
        return True

    def parameters(function):
        try:
            return list(inspect.signature(function).parameters)
        except (TypeError, ValueError):
            return ["axis", "dtype", "order", "shape", "size", "mode", "kind"]

    warnings.simplefilter("ignore")
    owners = [np, np.linalg, np.fft, np.ma, np.add, np.ndarray, np.random, np.random.default_rng(0)]
    OpProfiler.enable()
    for owner in owners:
        for name in dir(owner):
            function = None if name.startswith(("_", *skipped)) else getattr(owner, name, None)
            if not callable(function) or isinstance(function, type):
                continue
            start = next((each for each in starts if succeeds(function, *each)), (square,))
            for mark in marks:
                if type(mark) is int and name in ("choose", "put", "take", "ravel_multi_index"):
                    continue  # as a `mode`, it crashes NumPy
                for position in range(len(start) + 1):
                    succeeds(function, *start[:position], mark, *start[position + 1 :])
                for keyword in [*parameters(function)[len(start) :], text]:
                    # A generator takes any `out` for an array, which can crash NumPy.
                    if keyword != "out" or not isinstance(owner, np.random.Generator):
                        succeeds(function, *start, **{keyword: mark})
    OpProfiler.disable()
    with open("out.ndprof", "wb") as file:
        file.write(to_bytes(OpProfiler.snapshot().data))
"""
#: Reports are made from the saved file alone, so a short program does for them.
EVERY_KIND = """
    import io, os
    import numpy as np

    text, fraction, number = os.environ["MARKS"].split()
    records, a = np.zeros(2, [(text, "f8")]), np.arange(1000.0)
    np.sort(records, order=text), records[text], np.digitize(a, [float(fraction), 1e9])
    np.savez(io.BytesIO(), **{text: a}, source=text, n=float(fraction))
    np.apply_along_axis(lambda row, **named: 0, 0, a, mode=text, **{text: 1})
    a ** float(fraction), np.random.gamma(shape=float(fraction))
"""
MARKS = [TEXT.encode(), str(FRACTION).encode()]


def recorded(tmp_path, program, *command):
    sandbox = Sandbox(tmp_path)
    sandbox.env["MARKS"] = f"{TEXT} {FRACTION} {NUMBER}"
    sandbox.write("main.py", program)
    status, _, err = sandbox.python(*command, "main.py")
    assert status == 0, err
    return sandbox


def values_in(argument):
    if isinstance(argument, Items):
        return [value for item in argument.items for value in values_in(item)]
    return [argument.value] if isinstance(argument, Value) else []


def test_no_parameter_of_any_op_leaks_into_the_profile(tmp_path):
    sandbox = recorded(tmp_path, EVERY_PARAMETER)
    calls = sandbox.saved().data.calls
    assert len({call.op.name for call in calls}) > 500
    with_number = {
        (call.op.name, name)
        for call in calls
        for name, argument in zip(call.names, call.arguments, strict=True)
        if NUMBER in values_in(argument)
    }
    assert {(op, name) for op, name in with_number if name not in SIZES} == set()
    assert {name for op, name in with_number if op.startswith("random.")} == {"size"}

    stored = zlib.decompress((sandbox.folder / "out.ndprof").read_bytes()[28:])
    assert [mark for mark in MARKS if mark in stored + repr(calls).encode()] == []


def test_nothing_leaks_into_any_output(tmp_path, monkeypatch):
    run = ["-m", "ndprof", "run", "-q", "--events", "-o", "out.ndprof"]
    monkeypatch.chdir(recorded(tmp_path, EVERY_KIND, *run).folder)
    commands = [["report", "--limit", "0", "-o"], ["report", "--json", "-o"], ["report", "--html"]]
    for command in commands + [["export", "-f", name, "-o"] for name in FORMATS]:
        assert not main([*command, "output", "out.ndprof"])
        output = Path("output").read_bytes()
        assert b"savez" in output
        assert [mark for mark in MARKS if mark in output] == [], command


@pytest.mark.parametrize(
    ("statement", "name", "kept"),
    [
        ("a.sum(axis=(0, -1))", "axis", [0, -1]),
        ("np.zeros([300, 2])", "shape", [300, 2]),
        ("a.reshape(1, 4, order='F')", "order", ["F"]),
        ("a.astype('>f4')", "dtype", [">f4"]),
        ("a.astype(np.float32)", "dtype", ["numpy.float32"]),
        ("np.einsum('ij,jk->ik', a, a)", "subscripts", ["ij,jk->ik"]),
        ("np.einsum('ij->', a, dtype=float)", "dtype", ["float"]),
        ("np.unique(a, return_counts=True)", "return_counts", [True]),
        ("np.power(a, 1 / 3)", "x2", [1 / 3]),
        ("np.power(a, 2.4)", "x2", [None]),
        ("np.histogram(a, 200)", "bins", [200]),
        ("np.histogram(a, [0, 5])", "bins", [None, None]),
        ("np.repeat(a, [2, 1], axis=0)", "repeats", [None, None]),
        ("np.random.binomial(n=7, p=0.5)", "n", [None]),
        ("np.savez(file, a=a, order='F')", "", [None]),
    ],
)
def test_which_values_are_kept(statement, name, kept):
    names = {"np": np, "a": np.ones((2, 2)), "file": io.BytesIO()}
    with OpProfiler() as run:
        exec(statement, names)
    data = run.profile.data
    (call,) = [data.calls[row.call] for row in data.rows if not row.internal]
    assert values_in(call.arguments[len(call.names) - 1 - call.names[::-1].index(name)]) == kept
