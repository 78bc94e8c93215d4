"""New code means what its template meant, wherever it is put."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ndprof.graph.context import Context
from ndprof.manual.examples import patches
from ndprof.manual.inputs import Inputs
from ndprof.model.data import ProfileData
from ndprof.rules.registry import rule_named
from ndprof.rules.rule import example
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.edits import edited
from ndprof.source.file import SourceFile
from ndprof.source.module import Module, Project
from ndprof.source.wrapping import wrapped_assignment

FORMS = [
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "**", "@", "<", "&", "and")),
    *("(-{})", "(not {})", "({}).T", "f({}, k={})", "({})[{}]", "({}, {})", "[{}, {}]"),
    *("({} if {} else z)", "(w := {})", "(lambda: {})", "[{} for i in {}]", "z[{}:{}]", "({})()"),
]
expressions = st.recursive(
    st.sampled_from(["hole", "y", "2"]),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=4,
).map(lambda text: ast.unparse(ast.parse(text)))


def module_of(text):
    return Module(Project(Context(ProfileData())), SourceFile("program.py", text))


def at(module, name):
    return [node for node in ast.walk(module.file.tree) if getattr(node, "id", "") == name]


@given(expressions, expressions)
def test_brackets_keep_the_meaning(outer, inner):
    module = module_of(f"x = {outer}\n")
    draft = Draft(module, module.file.tree)
    for hole in at(module, "hole"):
        draft.replace(hole, inner)
    expected = ast.dump(ast.parse("x = " + outer.replace("hole", f"({inner})")))
    assert ast.dump(ast.parse(edited(module.file, draft.edits))) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [("f((a * b), c)", "f(p, c)"), ("f(a * b)", "f(p)"), ("(f)((a * b))", "(f)(p)")],
)
def test_a_bare_name_loses_its_brackets_but_not_those_of_a_call(old, new):
    module = module_of(f"{old}\n")
    draft = Draft(module, module.file.tree)
    draft.replace(module.file.parent(*at(module, "a")), "p")
    assert edited(module.file, draft.edits) == f"{new}\n"


def test_a_short_part_of_a_long_formula_comes_on_one_line():
    module = module_of("x = (\n    c\n    -\n    a\n    *\n    b\n)\n")
    product = module.file.parent(*at(module, "a"))
    assert Draft(module, product).fill("p = value", {"value": product}) == "p = a * b"


def test_a_string_alone_gets_the_files_quotes():
    module = module_of("x = 'a'\n")
    assert Draft(module, module.file.tree).fill('"mean"') == "'mean'"


@pytest.mark.parametrize(
    ("before", "code", "imported"),
    [
        ("import numpy", "numpy.linalg.solve(x)", ""),
        ("import numpy as xp", "xp.linalg.solve(x)", ""),
        ("import numpy as np\nimport numpy.linalg as la", "la.solve(x)", ""),
        ("from numpy.linalg import solve", "solve(x)", ""),
        ("from numpy import *", "linalg.solve(x)", ""),
        ("import os", "np.linalg.solve(x)", "import numpy as np\n"),
        ("import numpy as np\nnp = 1", "numpy.linalg.solve(x)", "import numpy\n"),
    ],
)
def test_it_spells_numpy_as_the_file_does(before, code, imported):
    module = module_of(f"{before}\ndef f():\n    return hole\n")
    draft = Draft(module, *at(module, "hole"))
    assert draft.fill("np.linalg.solve(x)") == code
    assert "".join(edit.text for edit in draft.imports) == imported


def test_new_names_hide_nothing():
    module = module_of("total = 1\ndef f(work):\n    return hole + outside\n")
    draft = Draft(module, *at(module, "hole"))
    wishes = ["total", "work", "outside", "sum", "rows", "rows"]
    expected = ["total_2", "work_2", "outside_2", "sum_2", "rows", "rows_2"]
    assert list(map(draft.fresh, wishes)) == expected


def test_a_hidden_builtin_is_not_used():
    module = module_of("def f(len):\n    return hole\n")
    with pytest.raises(UnwritableError, match="len"):
        Draft(module, *at(module, "hole")).fill("len(x)")


@pytest.mark.parametrize(
    ("body", "is_live"),
    [
        ("x = hole\nreturn 1", False),
        ("x = hole\nx = 2\nreturn x", False),
        ("x = hole\nif c:\n    x = 2\nreturn x", True),
        ("x = hole\nfor x in c:\n    pass\nreturn x", True),
        ("while c:\n    g(x)\n    x = hole", True),
        ("x = hole\ntry:\n    x = g()\nexcept E:\n    return x", True),
        ("try:\n    x = hole\n    return 1\nfinally:\n    g(x)", True),
        ("x = hole\nreturn [x for x in c]", False),
        ("later = lambda: x\nx = hole\nreturn later", True),
        ("x = hole\nreturn locals()", True),
        ("global x\nx = hole", True),
    ],
)
def test_liveness(body, is_live):
    module = module_of("def f(c):\n    " + body.replace("\n", "\n    "))
    statement = module.file.statement(*at(module, "hole"))
    assert module.flow.is_live_after(statement, "x") is is_live


def test_a_long_assignment_is_broken_between_terms_and_never_in_a_string_or_an_index():
    formula = " + ".join(['rate["a + b"] * np.exp(u[i + 1] - u[i - 1])'] * 4)
    lines = wrapped_assignment(f"    u[i] = {formula}", "\t").split("\n")
    assert (lines[0], lines[-1]) == ("    u[i] = (", "    )")
    assert " ".join(each.strip() for each in lines[1:-1]) == formula
    assert all(len(each) <= 88 and each.count("[") == each.count("]") for each in lines)


@pytest.mark.parametrize(("gap", "follows"), [("\n", True), ("", False)])
def test_a_comment_moves_with_the_one_statement_that_it_is_about(gap, follows):
    code = f"# doubled\nb = a * 2\n{gap}c = a + 1\nif len(a) < 3:\n    return b\nreturn c"
    [found] = patches(rule_named("compute-when-needed"), example(code, a="array(n)"), Inputs())
    lines = [each.strip() for each in edited(found.module.file, found.edits).splitlines()]
    assert lines[lines.index("# doubled") + 1] == ("b = a * 2" if follows else "c = a + 1")


def test_a_moved_paragraph_leaves_one_blank_line():
    code = "c = a + 1\n\nb = a * 2\n\nif len(a) < 3:\n    return b\nreturn c"
    found = patches(rule_named("compute-when-needed"), example(code, a="array(n)"), Inputs())
    texts = [edited(each.module.file, each.edits) for each in found]
    assert any("c = a + 1\n\n    if" in text for text in texts)


def test_a_new_line_goes_below_the_comment_on_its_step():
    case = example("# the flux\nreturn (a + 1) * (a + 1)", a="array(n)")
    [found] = patches(rule_named("common-subexpression"), case, Inputs())
    assert "def f(a):\n    # the flux\n" in edited(found.module.file, found.edits)


def test_a_function_goes_below_a_description_that_follows_the_imports():
    case = example("return np.unique(a)", '"""What it is."""', a="array(n, dtype='i8')")
    found = patches(rule_named("unique-of-integers"), case, Inputs())[0]
    text = edited(found.module.file, found.edits)
    assert text.index("What it is") < text.index("def _unique")
