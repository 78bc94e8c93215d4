"""Which differences in a program's output count."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ndprof.fixing.printed import Printed, agreement
from ndprof.model.fixes import Agreement

ROUNDING, VARIES = Agreement.ROUNDING, Agreement.VARIES


def compare(actual, *originals, tolerance=1.5e-8):
    texts = [Printed(each.encode()) for each in (actual, *originals)]
    return agreement(texts[0], texts[1:], tolerance)


@pytest.mark.parametrize(
    ("actual", "originals", "expected"),
    [
        ("sum 1.5\n", ["sum 1.5\n"], Agreement.SAME),
        ("0.30000000000000004", ["0.3"], ROUNDING),
        ("x=-0.000", ["x=0.000"], ROUNDING),
        ("12.346", ["12.345"], ROUNDING),
        ("residual 3.1e-15 of 20.0", ["residual 0.0 of 20.0"], ROUNDING),
        ("12.348", ["12.345"], None),
        ("0.2", ["0.1"], None),
        ("1000000001", ["1000000000"], None),
        ("nan", ["1.5"], None),
        ("no 1.5", ["yes 1.5"], None),
        ("a\n", ["a\nb\n"], None),
        ("a\nb\n", ["a\n"], None),
        ("b\na\n", ["a\nb\n"], None),
        ("", ["a\n"], None),
        ("1.234567 after 0.1213", ["1.234567 after 2.5121", "1.234567 after 2.6011"], VARIES),
        ("7.654321 after 0.1213", ["1.234567 after 2.5121", "1.234567 after 2.6011"], None),
        ("-1.2345678", ["1.2345678", "1.2345678000000002"], None),
        ("1 0.52000\n2 0.01234\n", ["1 0.50000\n2 0.00000\n", "1 0.51000\n2 0.00000\n"], VARIES),
        ("in 300 ms", ["in 1.2 s", "in 1.3 s"], VARIES),
        ("took 0.0 s", ["took 0.2 s", "took 0.2 s"], VARIES),
        ("<A at 0x7fe3>", ["<A at 0x7a01>", "<A at 0x77b2>"], VARIES),
        ("try 1\nend 2.5\n", ["try 1\ntry 2\nend 2.5\n", "try 1\ntry 2\ntry 3\nend 2.5\n"], VARIES),
        ("try 1\nend 9.5\n", ["try 1\ntry 2\nend 2.5\n", "try 1\ntry 2\ntry 3\nend 2.5\n"], None),
        ("job 3\njob 1\njob 2\n", ["job 1\njob 2\njob 3\n", "job 1\njob 3\njob 2\n"], VARIES),
        ("\r50%\r100% 9it/s\ndone\n", ["\r100% 2s/it\ndone\n"], Agreement.SAME),
        (
            "a.py:9: RuntimeWarning: x\n  new\n",
            ["a.py:7: RuntimeWarning: x\n  old\n"],
            Agreement.SAME,
        ),
    ],
)
def test_agreement(actual, originals, expected):
    assert compare(actual, *originals) is expected


def test_without_a_tolerance_rounding_counts():
    assert compare("0.30000000000000004", "0.3", tolerance=0) is None


PRINTERS = [repr, str, lambda a: repr(a.tolist()), lambda a: repr(list(a))]


@given(st.integers(0, 999), st.sampled_from(PRINTERS), st.integers(300, 3000), st.booleans())
def test_an_array_agrees_with_its_rounded_self_however_it_is_printed(seed, show, cut, is_round):
    random = np.random.default_rng(seed)
    values = random.uniform(1, 9, (12, 9)) * 10.0 ** random.integers(-6, 6)
    values = np.round(values, 2) if is_round else values
    rounded = values * (1 + 2e-16 * random.integers(-2, 3, values.shape))
    assert compare(show(rounded)[:cut], show(values)[:cut]) in (Agreement.SAME, ROUNDING)
    values[0, 1] += 1 + values.max()
    assert compare(show(rounded)[:cut], show(values)[:cut]) is None
