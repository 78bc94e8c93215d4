"""Code that changes or keeps an array where no plain call shows it stops a patch."""

import ast

import pytest
from rule_harness import check

from ndprof.manual import examples
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import source_rules
from ndprof.rules.rule import Example

RULES = {rule.name: rule for rule in source_rules()}
#: The profiled run has another size, so it never sees the change.
INPUTS = {"a": "array(n, n)", "late": "n == 3"}
PREAMBLE = """
import scipy.linalg.blas
import scipy.stats

class Holder:
    def __init__(self, held, late):
        self.held, self.late = held, late

    def __add__(self, step):
        self.held += step

    def __iter__(self):
        return steps(self.held, self.late)

    @property
    def scale(self):
        return 1

    @scale.setter
    def scale(self, factor):
        self.held *= factor

    def __array__(self, dtype=None, copy=None):
        return self.held

    def rank(self, item):
        self.held += self.late
        return item

def steps(held, late):
    for step in range(3):
        yield bump(held, late)

def bump(held, late):
    if late:
        held += 1

def total(a, passes):
    return [np.tanh(a).sum() for _ in passes]
"""
LOOP = """
{before}
found = []
for _ in {passes}:
    found.append(np.tanh(a).sum())
    if late:
        {change}
return found
"""
KEEPING = """
a = a * 2
kept = []
for _ in range(3):
    a = a + 1
    {keep}
return [{read} for each in kept]
"""


def loop(before="pass", passes="range(3)", change="pass"):
    return LOOP.format(before=before, passes=passes, change=change)


def patches(rule, code):
    return check(RULES[rule], Example(code, INPUTS, PREAMBLE))


@pytest.mark.parametrize(
    "code",
    [
        loop("fill = a.fill", change="fill(2)"),
        loop("a = a * 2; fill = a.fill", change="fill(2)"),
        loop("holder = Holder(a, late)", change="holder + 1"),
        loop("holder = Holder(a, late)", change="holder.scale = 3"),
        loop("holder = Holder(a, late)", change="sorted([1], key=holder.rank)"),
        loop("a = Holder(a, late)", change="a.held = a.held * 2"),
        loop("b = a * 2; a = []; a.append(b)", change="b[0] = 9"),
        loop(change="scipy.linalg.blas.dscal(2.0, a.ravel())"),
        loop(passes="Holder(a, late)"),
        loop("passes = steps(a, late)", "enumerate(passes)"),
        loop("passes = (bump(a, late) for _ in range(3))", "passes"),
        loop("passes = map(bump, [a] * 3, [late] * 3)", "passes"),
        "return total(a, steps(a, late))",
    ],
)
def test_an_invariant_stays_where_its_array_may_change(code):
    assert patches("hoist-invariant", code) == 0


@pytest.mark.parametrize("passes", ["range(3)", "[1, 2, 3]", "enumerate(a)"])
def test_a_plain_loop_is_not_held_back_by_such_code(passes):
    assert patches("hoist-invariant", loop(passes=passes)) == 1


@pytest.mark.parametrize(("call", "count"), [("plot(a)", 1), ("hist(a)[0].fill(0)", 0)])
def test_a_plot_in_a_loop_changes_no_array(call, count):
    plot = f"if len(a) > 99: import matplotlib.pyplot as plt; plt.figure().add_subplot().{call}"
    assert patches("hoist-invariant", loop(change=plot)) == count


def test_an_array_that_a_plot_gave_out_may_change_with_the_plot():
    show = "if len(a) > 99: import matplotlib.pyplot as plt; image = plt.imshow(a)"
    change = "if len(a) > 99: image.set_data(a + 1)"
    assert patches("hoist-invariant", loop(show, change=change)) == 1
    assert patches("hoist-invariant", loop(f"{show}; a = image.get_array()", change=change)) == 0


@pytest.mark.parametrize(("setup", "count"), [("figure()", 1), ("figure().canvas.mpl_connect", 0)])
def test_a_pause_may_run_the_callbacks_of_a_figure(setup, count):
    before = f"if len(a) > 99: import matplotlib.pyplot as plt; plt.{setup}"
    assert patches("hoist-invariant", loop(before, change="if len(a) > 99: plt.pause(1)")) == count


def test_invariants_leave_a_loop_only_as_far_as_their_memory_fits():
    lines = (f"    total += (np.sin(a[:, None] + a * {k}) * step).sum()" for k in range(12))
    code = "\n".join(["total = 0.0", "for step in range(3):", *lines, "return total"])
    case = Example(code, {"a": "array(n)"})
    found = examples.patches(RULES["hoist-invariant"], case, Inputs(sizes=(200, 1, 1)))
    assert max(each.patch.count("= np.sin(") for each in found) == 2


@pytest.mark.parametrize(
    ("keep", "read", "count"),
    [
        ("if len(a) > 99: import matplotlib.pyplot as plt; plt.imshow(a)", "each", 0),
        ("kept.append(scipy.stats.norm(a))", "each.mean()", 0),
        ("kept.append(ValueError(a))", "each.args[0]", 0),
        ("a.setflags(write=False)", "each", 0),
        ("a.flags.writeable = False", "each", 0),
        ("kept.append(scipy.stats.norm.pdf(a))", "each", 1),
    ],
)
def test_an_array_that_is_kept_is_not_overwritten(keep, read, count):
    assert patches("in-place", KEEPING.format(keep=keep, read=read)) == count


@pytest.mark.parametrize(
    ("call", "count"), [("clarkson_woodruff_transform(a, 2)", 0), ("expm(a)", 1)]
)
def test_a_function_of_scipy_that_draws_is_called_each_time(call, count):
    code = (
        f"first = scipy.linalg.{call}\nsecond = scipy.linalg.{call}\nreturn (first - second).sum()"
    )
    assert patches("common-subexpression", code) == count


@pytest.mark.parametrize(
    ("rule", "preamble", "code"),
    [
        (
            "in-place",
            "from scipy.integrate import quad\ndef bell(x):\n    return 1 / (1 + x * x)",
            "return bell(a) / quad(bell, 0, 1)[0]",
        ),
        (
            "in-place",
            "class Rate:\n    def hill(self, c):\n        return c / (0.5 + c)",
            "return Rate().hill(a), Rate().hill(1.0)",
        ),
        (
            "batch-loop",
            "def rise(v):\n    t = 0.0\n    for i in range(len(v) - 1):\n"
            "        t += (v[i + 1] - v[i]) ** 2\n    return t",
            "return rise(a), rise([1.0, 2.0])",
        ),
    ],
)
def test_a_function_that_also_got_numbers_or_lists_keeps_working(rule, preamble, code):
    alone = Example(code.partition("(a)")[0] + "(a)", {"a": "array(n)"}, preamble)
    assert check(RULES[rule], alone)
    found = examples.patches(RULES[rule], Example(code, {"a": "array(n)"}, preamble), Inputs())
    assert all(each.assumption for each in found)


@pytest.mark.parametrize(
    ("method", "count"), [("__repr__(self)", 1), ("__setattr__(self, name, value)", 0)]
)
def test_a_total_in_an_attribute_is_stored_each_time_if_its_class_watches(method, count):
    preamble = f"""
        class Meter:
            total = stores = 0.0

            def {method}:
                vars(self).update({{"stores": self.stores + 1, name: value}})
    """
    code = "meter = Meter()\nfor each in a:\n    meter.total += each\nreturn meter.stores"
    assert check(RULES["batch-loop"], Example(code, {"a": "array(n)"}, preamble)) == count


def test_a_number_that_is_added_to_in_a_temporary_is_still_seen_as_a_number():
    case = Example("total = 0.9\ntotal += np.exp(a * a)\nreturn total", {"a": "np.ones(99_999)"})
    module = examples.patches(RULES["in-place"], case, Inputs())[0].module
    (update,) = (each for each in ast.walk(module.file.tree) if isinstance(each, ast.AugAssign))
    assert module.seen.is_number(update.target)
    assert module.seen.arrays(update.value)


def test_a_series_that_is_added_to_a_number_is_not_seen_as_one():
    code = "term = pd.Series(a)\nfor _ in range(300):\n    total = 0\n    total += term\n"
    case = Example(f"{code}return np.exp(a * a)", {"a": "array(n)"}, "import pandas as pd")
    module = examples.patches(RULES["in-place"], case, Inputs())[0].module
    (update,) = (each for each in ast.walk(module.file.tree) if isinstance(each, ast.AugAssign))
    assert not module.seen.is_number(update.value)


@pytest.mark.parametrize(
    ("bases", "store", "used", "count"),
    [
        ("", "store", "Put(2.0)", 1),
        ("(Put)", "store", "Proxy()", 0),
        ("", "__setattr__", "Put(2.0)", 0),
    ],
)
def test_a_class_that_forwards_attributes_stops_patches_only_where_it_may(
    bases, store, used, count
):
    preamble = f"""
        reads = []

        class Put:
            def __init__(self, strike):
                self.strike = strike

            def values(self, a):
                return [np.tanh(self.strike - a).sum() for _ in range(3)]

        class Proxy{bases}:
            def __init__(self):
                pass

            def __getattr__(self, name):
                reads.append(name)
                return float(len(reads))

            def {store}(self, name, value):
                pass
    """
    case = Example(f"return {used}.values(a)", {"a": "array(n)"}, preamble)
    assert len(examples.patches(RULES["hoist-invariant"], case, Inputs())) == count
