"""The rule that compiles loops and array statements with Numba."""

import ast
import contextlib
import textwrap
from collections.abc import Iterator, Sequence

from ndprof.model.findings import PenaltyCause
from ndprof.rules.loops.busy import cause_of, has_tiny_ops, is_busy, of_kind
from ndprof.rules.loops.compiling.calling import call_of, guarded, title_of
from ndprof.rules.loops.compiling.divisions import Divisions, divisions_in
from ndprof.rules.loops.compiling.guard import UnfusableError
from ndprof.rules.loops.compiling.interface import Interface
from ndprof.rules.loops.compiling.kernel import Kernel
from ndprof.rules.loops.compiling.layout import wrapped
from ndprof.rules.loops.compiling.pieces import (
    Loop,
    Piece,
    is_left_to_numba,
    pays_as_it_is,
    pieces_at,
)
from ndprof.rules.loops.compiling.reductions import ADDER
from ndprof.rules.loops.compiling.statements import Statements
from ndprof.rules.loops.compiling.support import assumptions, helpers_of, is_closed
from ndprof.rules.loops.nests.definitions import inferred_forms
from ndprof.rules.loops.nests.syntax import leaves
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.edits import Edit
from ndprof.source.module import Module

_ADVICE = (
    "Numba compiles this to machine code at the first call, and keeps that in `__pycache__`. The"
    " compiled code does not check indices, so a wrong one reads or writes other memory. It"
    " computes with 64-bit integers. It gives none of NumPy's warnings."
)
_ADDER = "add_in_any_order"
#: The shares that compiling is thought to save, of tiny ops and of others.
_TINY_SAVING, _FUSED_SAVING = 0.9, 0.6


def _compile(site: Site) -> Iterator[Rewrite]:
    module, node = site
    assert isinstance(node, ast.stmt)
    if isinstance(node, ast.FunctionDef):
        yield from _decorated(module, node)
        return
    pieces = [*pieces_at(module, node), *([(node,)] if is_left_to_numba(module, node) else [])]
    for piece in pieces:
        # If the loops cannot be written, Numba's own array code may still pay.
        for fuses in (True, False) if isinstance(node, Loop) else (True,):
            with contextlib.suppress(UnfusableError, UnwritableError):
                yield _extracted(module, piece, node, fuses=fuses)
                break


def _decorated(module: Module, function: ast.FunctionDef) -> Iterator[Rewrite]:
    """Compile a function of tiny ops where it stands, unless its loops can be taken out."""
    loops = [each for each in ast.walk(function) if isinstance(each, Loop)]
    is_plain = module.file.parent(function) is module.file.tree and not function.decorator_list
    is_extracted = loops and not any(leaves(each, ast.Return) for each in loops)
    if not is_plain or is_extracted or not pays_as_it_is(module, function.body):
        return
    if (helpers := helpers_of(module, function.body)) is None or not is_closed(module, function):
        return
    draft, outside = Draft(module, function), Draft(module, function)
    start = module.file.line_start(function.lineno)
    divisions = divisions_in(module, [function, *helpers])
    draft.edits.append(Edit(start, start + len("def"), f"{_decorator(outside, divisions)}\ndef"))
    _define(draft, outside, function, helpers, "")
    yield _rewrite(draft, function, [*function.body, *helpers], divisions)


def _extracted(module: Module, piece: Piece, site: ast.stmt, *, fuses: bool) -> Rewrite:
    """Put a call in the place of some statements, and add the function that it calls."""
    file = module.file
    if (helpers := helpers_of(module, piece)) is None:
        raise UnwritableError("Numba cannot compile it")
    top = next(each for each in (site, *file.ancestors(site)) if each in file.tree.body)
    assert isinstance(top, ast.stmt)
    top = piece[0] if top is site else top
    draft, outside, interface = Draft(module, site), Draft(module, top), Interface(module, piece)
    kernel = Kernel(interface, outside)
    kernel.adder = _ADDER
    Statements(kernel, fuses=fuses).write()
    if interface.attribute and interface.results:
        raise UnwritableError("it has results of two kinds")
    if interface.results and not interface.ends_itself:
        kernel.emit(f"return {', '.join(interface.results)}")
    title = outside.fresh(title_of(interface))
    body = textwrap.indent("\n".join(kernel.lines), "    ")
    header = f"def {title}({', '.join(interface.parameters.values())}):"
    divisions = divisions_in(module, [*piece, *helpers])
    checked = [
        each
        for each in divisions.pythons
        if interface.is_known_before(each) and module.seen.ran(each)
        if divisions.has_numpys or not inferred_forms(module, each)
    ]
    tests = [*kernel.conditions(), *dict.fromkeys(f"{ast.unparse(d)} != 0" for d in checked)]
    divisions = divisions._replace(pythons=[d for d in divisions.pythons if d not in checked])
    draft.replace_statements(piece, guarded(interface, tests, call_of(draft, interface, title)))
    function = wrapped(f"{_decorator(outside, divisions)}\n{header}\n{body}")
    _define(draft, outside, top, helpers, function)
    rewrite = _rewrite(draft, site, [*piece, *helpers], divisions)
    return rewrite._replace(
        affected=interface.nodes if piece[1:] else (), disjoint=frozenset(kernel.disjoint)
    )


def _rewrite(
    draft: Draft, site: ast.stmt, code: Sequence[ast.stmt], divisions: Divisions
) -> Rewrite:
    module, facts = draft.module, assumptions(draft.module, code)
    if divisions.pythons and divisions.has_numpys:
        facts.append(f"`{ast.unparse(divisions.pythons[0])}` and other divisors are never zero")
    is_tiny = has_tiny_ops(Site(module, site))
    return Rewrite(
        draft,
        site,
        _TINY_SAVING if is_tiny else _FUSED_SAVING,
        advice=_ADVICE,
        assumption=", and ".join(facts),
        cause=cause_of(module, site) if is_tiny else PenaltyCause.TEMPORARIES,
    )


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
    added = []
    if later := [each.end_lineno or 0 for each in helpers if each.lineno > top.lineno]:
        added.append((file.line_start(max(later) + 1), f"\n\n{text}\n"))
    elif text:
        added.append((_above(draft, top), f"{text}\n\n\n"))
    if f"{_ADDER}(" in function and _ADDER not in scopes.names:
        decorator = _njit(outside, 'fastmath={"reassoc"}')
        first = next(each for each in file.tree.body if not _is_preface(each))
        added.append((_above(draft, first), f"{decorator}\n{ADDER.format(_ADDER)}\n\n\n"))
    imports = list(outside.imports)
    for offset, code in added:
        # Edits at one place are made in the order of their text, and imports have to come first.
        before = "".join(each.text for each in outside.imports if each.start == offset)
        imports = [each for each in imports if each not in outside.imports or each.start != offset]
        code = f"{before}\n\n{code}" if before else code
        imports.append(Edit(offset, offset, code.replace("    ", file.indent_step)))
    draft.imports += imports


def _is_preface(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Import | ast.ImportFrom)


def _above(draft: Draft, statement: ast.stmt) -> int:
    """Return where a statement starts, with its decorators and the comment that introduces it."""
    file = draft.module.file
    lineno = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
    while lineno > 1 and file.lines[lineno - 2].startswith("#"):
        lineno -= 1
    return file.line_start(lineno)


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
