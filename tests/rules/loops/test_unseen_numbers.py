"""A number that left no rows is not taken for Python's if it may come from unseen code."""

import numpy as np
import pytest
from rule_harness import check
from running import NDPROF

import ndprof
from ndprof.graph.context import Context
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example
from ndprof.rules.search import candidates
from ndprof.source.module import Project

#: NumPy 1 widens a narrow scalar that meets a Python number, so there it needs no test.
STAYS_NARROW = (np.uint8(1) * 1).dtype == np.uint8


@pytest.mark.parametrize(
    ("rule", "given", "body"),
    [
        ("batch-loop", "np.uint8(100)", "x[i] += given * i"),
        ("batch-loop", "np.uint8(100)", "x[i] = max(given, i) * 3"),
        ("batch-loop", "np.uint8(100)", "for j in range(len(x)): x[i] += given"),
        ("batch-loop", "np.float32(0.1)", "x[i] = i / 10 >= given"),
        ("python-numbers", "np.float32(0.9)", "x[i] = given * x[i - 1] + 1e9 - 1e9"),
        ("python-numbers", "np.float32(0.9)", "g = 2 * given; x[i] = g * x[i - 1] + 1e9 - 1e9"),
        ("python-numbers", "np.float32(0.9)", "given = given / 2 + x[i]; x[i] = given + 1e9 - 1e9"),
    ],
)
def test_an_argument_from_before_the_profile_may_be_narrow(rule, given, body):
    case = example(f"for i in range(len(x)):\n    {body}", x="array(n)", given=given)
    is_patched = check(rule_named(rule), case)  # this raises if a patch is wrong
    assert is_patched or ("float32" in given and not STAYS_NARROW)


def test_so_may_a_count():
    code = """
        out, ramp = np.zeros(300), np.arange(300.0)
        for i in range(count):
            out[i] = ramp[i + 9]
        return out
    """
    assert check(rule_named("batch-loop"), example(code, count="np.uint8(250)"))


def test_the_items_of_a_list_keep_their_doubles():
    code = "for i in range(len(x)):\n    x[i] = gains[i % 2] * x[i - 1] + 1e9 - 1e9"
    case = example(code, x="array(n)", gains="[np.float32(0.9)] * 2")
    assert not check(rule_named("python-numbers"), case)


SETTINGS = """
    import numpy as np

    PLAIN = 2 * 50
    Pixel = np.ubyte
    NARROW = Pixel(100)
"""
MAIN = """
    import argparse, dataclasses, json, pickle
    import numpy as np
    import settings
    from settings import NARROW, PLAIN

    @dataclasses.dataclass
    class Options:
        gain: int = 3

    class Ramp:
        def __init__(self, offset, gain):
            self.offset, self.slope = offset, gain

        def add_to(self, x):
            for i in range(len(x)):
                x[i] += self.slope * (i % 2)

    def half(value):
        return value // 2

    parser, table = argparse.ArgumentParser(), {{}}
    parser.add_argument("--gain", type=int, default=3)
    table["gain"] = NARROW
    image, x = np.ones(3, "u1"), np.zeros(20_000)
    Ramp(NARROW, {gain}).add_to(x)
"""


@pytest.mark.parametrize(
    ("gain", "is_guarded"),
    [
        ("NARROW", STAYS_NARROW),
        ("half(settings.NARROW)", STAYS_NARROW),
        ("table['gain']", STAYS_NARROW),
        ("Options(NARROW).gain", STAYS_NARROW),
        ("image.dtype.type(100)", STAYS_NARROW),
        ("np.finfo(np.single).eps", STAYS_NARROW),
        ("pickle.loads(pickle.dumps(3))", True),
        ("PLAIN", False),
        ("half(settings.PLAIN)", False),
        ("int(NARROW)", False),
        ("Options().gain", False),
        ("image.shape[0]", False),
        ("json.loads('[3]')[0]", False),
        ("parser.parse_args().gain", False),
    ],
)
def test_only_a_number_that_cannot_be_traced_to_pythons_is_tested(box, gain, is_guarded):
    box.write("settings.py", SETTINGS)
    box.write("main.py", MAIN.format(gain=gain))
    assert box.finish(box.start(*NDPROF, "run", "-o", "p.ndprof", "main.py"))[0] == 0
    project = Project(Context(ndprof.load(box.folder / "p.ndprof").data))
    found = candidates(project, [rule_named("batch-loop")])
    assert {"isinstance(self.slope, (int, float))" in each.patch for each in found} == {is_guarded}
