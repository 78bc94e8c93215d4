"""A patch relies on two shapes being alike only where the source shows it."""

from ndprof.manual.examples import patches
from ndprof.manual.inputs import Inputs
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example


def patches_of(rule, code):
    found = patches(rule_named(rule), example(code, x="array(n)", y="array(n)"), Inputs())
    assert found
    return found


def new_code(candidate):
    return "".join(edit.text for edit in candidate.edits)


def test_a_shape_is_not_followed_through_a_name_that_has_changed():
    code = "a = x * 2\nb = a + 1\nx = x if len(x) > 2 else y\nreturn np.sin(x) + b"
    found = [each for each in patches_of("in-place", code) if "+= b" in new_code(each)]
    assert found
    assert all(each.rewrite.assumption for each in found)


def test_factors_that_come_from_one_array_need_no_test_of_their_lengths():
    best = patches_of("sum-of-products", "s = np.exp(x)\nt = s * s\nreturn np.sum((t - s) * s)")[0]
    assert new_code(best) == "(t - s) @ s"


def test_other_factors_get_one():
    best = patches_of("sum-of-products", "return np.sum(x * y)")[0]
    assert "len(x) == len(y)" in new_code(best)
