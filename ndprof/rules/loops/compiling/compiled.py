"""The rule that compiles loops and array statements with Numba."""

import ast
import contextlib
import re
import textwrap
from collections.abc import Iterator, Sequence

from ndprof.model.findings import PenaltyCause
from ndprof.rules.loops.busy import cause_of, has_tiny_ops, is_busy, of_kind
from ndprof.rules.loops.compiling.arguments import argument_tests
from ndprof.rules.loops.compiling.calling import call_of, guarded, title_of
from ndprof.rules.loops.compiling.divisions import Divisions, divisions_in
from ndprof.rules.loops.compiling.guard import UnfusableError
from ndprof.rules.loops.compiling.interface import Interface
from ndprof.rules.loops.compiling.kernel import Kernel
from ndprof.rules.loops.compiling.layout import without_copies, without_unread, wrapped
from ndprof.rules.loops.compiling.pieces import pieces_at
from ndprof.rules.loops.compiling.reductions import ADDER, ADDER_NAME
from ndprof.rules.loops.compiling.statements import Statements
from ndprof.rules.loops.compiling.support import assumptions, helpers_of, writeable_tests
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.edits import Edit
from ndprof.source.file import SourceFile

_ADVICE = (
    "Numba compiles this to machine code at the first call, and keeps that in `__pycache__`. Each"
    " run takes a fraction of a second to start Numba. The compiled code does not check indices,"
    " so a wrong one reads or writes other memory. It computes with 64-bit integers, and gives"
    " none of NumPy's warnings."
)
#: The shares that compiling is thought to save, of tiny ops and of others.
_TINY_SAVING, _FUSED_SAVING = 0.9, 0.6


def _compile(site: Site) -> Iterator[Rewrite]:
    module, node = site
    assert isinstance(node, ast.stmt)
    for piece in pieces_at(module, node):
        # If no loops can be written, Numba's own array code may still pay.
        for fuses in True, False:
            with contextlib.suppress(UnfusableError, UnwritableError):
                yield _extracted(Interface(module, piece), fuses=fuses)
                break


def _extracted(interface: Interface, *, fuses: bool) -> Rewrite:
    """Put a call in the place of some code, and add the function that it calls."""
    module, file, first = interface.module, interface.module.file, interface.statements[0]
    if (helpers := helpers_of(module, interface.code)) is None:
        raise UnwritableError("a setting that one statement tests is changed by another")
    top = next(each for each in (first, *file.ancestors(first)) if each in file.tree.body)
    assert isinstance(top, ast.stmt)
    draft, outside = Draft(module, first), Draft(module, top)
    left = Statements(kernel := Kernel(interface, outside), fuses=fuses).write()
    facts = assumptions(module, interface.branches.parts, [*left, *helpers])
    divisions, tests = divisions_in(interface, helpers)
    if divisions.pythons and divisions.has_numpys:
        facts.append(f"`{ast.unparse(divisions.pythons[0])}` and other divisors are never zero")
    body = "\n".join(without_unread(without_copies(kernel.lines, kernel.fresh_names)))
    tests[:0] = *interface.branches.tests, *argument_tests(interface), *kernel.conditions()
    tests += writeable_tests(module, interface.code, interface.parameters)
    words = set(re.findall(r"\w+", body))
    interface.parameters = {k: name for k, name in interface.parameters.items() if name in words}
    title = outside.fresh(title_of(interface))
    call = guarded(interface, tests, call_of(draft, interface, title))
    if interface.expression:
        draft.replace(interface.expression, call)
    else:
        draft.replace_statements(interface.statements, call)
    header = f"def {title}({', '.join(interface.parameters.values())}):"
    function = wrapped(
        f"{_decorator(outside, divisions)}\n{header}\n{textwrap.indent(body, '    ')}"
    )
    _define(draft, outside, top, _called_in(body, helpers), function)
    site = max(interface.code, key=module.seen.nanoseconds)
    is_tiny = has_tiny_ops(Site(module, site))
    return Rewrite(
        draft,
        site,
        _TINY_SAVING if is_tiny else _FUSED_SAVING,
        affected=interface.nodes if interface.code[1:] else (),
        advice=_ADVICE,
        assumption=", and ".join(facts),
        disjoint=frozenset(kernel.disjoint),
        cause=cause_of(module, site) if is_tiny else PenaltyCause.TEMPORARIES,
    )


def _called_in(code: str, helpers: Sequence[ast.FunctionDef]) -> list[ast.FunctionDef]:
    """Return the helpers that are still needed, since some have been written into the code."""
    found: list[ast.FunctionDef] = []
    while more := [h for h in helpers if h not in found and re.search(rf"\b{h.name}\(", code)]:
        found += more
        code = "\n".join(map(ast.unparse, more))
    return found


def _decorator(outside: Draft, divisions: Divisions) -> str:
    raises = divisions.pythons and not divisions.has_numpys
    return _njit(outside, "cache=True" if raises else 'cache=True, error_model="numpy"')


def _njit(outside: Draft, settings: str) -> str:
    return "@" + outside.fill(f"njit({settings})", {"njit": outside.spell("numba.njit")})


def _define(
    draft: Draft, outside: Draft, top: ast.stmt, helpers: Sequence[ast.FunctionDef], function: str
) -> None:
    """Add a function above a statement, or below the helpers that follow it."""
    file, scopes = draft.module.file, draft.module.scopes
    register = outside.spell("numba.extending.register_jitable") if helpers else ""
    parts = ["\n".join(f"{register}({each.name})" for each in helpers), function]
    text = "\n\n\n".join(filter(None, parts))
    draft.imports += outside.imports
    if later := [each.end_lineno or 0 for each in helpers if each.lineno > top.lineno]:
        offset = file.line_start(max(later) + 1)
        draft.imports.append(Edit(offset, offset, f"\n\n{_indented(file, text)}\n"))
    else:
        draft.imports.append(_above(file, top, text))
    if f"{ADDER_NAME}(" in function and ADDER_NAME not in scopes.names:
        # It has one place for all patches, which can then share it.
        first = next(each for each in file.tree.body if not _is_preface(each))
        decorator = _njit(early := Draft(draft.module, first), 'fastmath={"reassoc"}')
        draft.imports[:0] = (each for each in early.imports if each not in draft.imports)
        draft.imports.append(_above(file, first, f"{decorator}\n{ADDER}"))


def _is_preface(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Import | ast.ImportFrom)


def _above(file: SourceFile, statement: ast.stmt, code: str) -> Edit:
    """Add code above a statement, its decorators and the comment that introduces it."""
    lineno = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
    while lineno > 1 and file.lines[lineno - 2].startswith("#"):
        lineno -= 1
    gap = "\n\n" if lineno > 1 and file.lines[lineno - 2].strip() else ""
    offset = file.line_start(lineno)
    return Edit(offset, offset, f"{gap}{_indented(file, code)}\n\n\n")


def _indented(file: SourceFile, code: str) -> str:
    return code.replace("    ", file.indent_step)


COMPILE_WITH_NUMBA = SourceRule(
    name="compile-with-numba",
    cause=PenaltyCause.SCALAR_ACCESS,
    explanation="Code spends its time in the interpreter or on temporary arrays, and Numba can "
    "compile it to loops that need neither. Only `ndprof fix --numba` tries this, since the "
    "program then needs Numba to run.",
    example=example(
        """
        for t in range(1, len(level)):
            level[t] = 0.9 * level[t - 1] + 0.1 * level[t]
        """,
        level="array(n, m)",
    ),
    pattern=of_kind(ast.stmt),
    pays=is_busy,
    replacement=_compile,
    dependency="numba",
)
