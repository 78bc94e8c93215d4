"""The rule that compiles a loop, or a function of tiny ops, with Numba."""

import ast
import textwrap
from collections.abc import Iterator, Sequence

from ndprof.model.findings import PenaltyCause
from ndprof.rules.loops.busy import cause_of, has_tiny_ops, is_busy, of_kind
from ndprof.rules.loops.nests.definitions import (
    assigned_value,
    forms_before,
    is_bound_before,
)
from ndprof.rules.loops.nests.syntax import leaves
from ndprof.rules.loops.patches import dedented
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.edits import Edit
from ndprof.source.effects import effects
from ndprof.source.module import Module
from ndprof.source.scopes import Comprehension, is_read
from ndprof.source.types import type_of

_Loop = ast.For | ast.While
_ADVICE = (
    "Numba compiles this to machine code at the first call, and keeps that in `__pycache__`. The"
    " compiled code does not check indices, so a wrong one reads or writes other memory. It"
    " computes with 64-bit integers and returns Python numbers. An overflow or a division by zero"
    " neither raises nor warns."
)
#: `math` raises outside their domains, where compiled code gives NaN.
_PARTIAL = frozenset(f"math.{name}" for name in ("acos", "asin", "log", "log10", "log2", "sqrt"))
_OF_ARRAYS = frozenset({"T", "dtype", "imag", "ndim", "real", "shape", "size"})
_UNSUPPORTED = (
    *(ast.Await, ast.ClassDef, ast.Delete, ast.Dict, ast.DictComp, ast.FunctionDef, ast.Global),
    *(ast.Import, ast.ImportFrom, ast.JoinedStr, ast.Lambda, ast.Nonlocal, ast.Try, ast.With),
    *(ast.Yield, ast.YieldFrom),
)


def _compile(site: Site) -> Iterator[Rewrite]:
    module, node = site
    assert isinstance(node, _Loop | ast.FunctionDef)
    code = node.body if isinstance(node, ast.FunctionDef) else [node]
    helpers = _helpers(module, code) if _is_the_place(module, node) else None
    if helpers is None or (isinstance(node, ast.FunctionDef) and not _is_closed(module, node)):
        return
    top = next(
        each for each in (node, *module.file.ancestors(node)) if each in module.file.tree.body
    )
    assert isinstance(top, ast.stmt)
    draft, outside = Draft(module, node), Draft(module, top)
    # Without `error_model`, to divide a float by zero would raise where NumPy does not.
    decorator = "@" + outside.fill(
        'njit(cache=True, error_model="numpy")', {"njit": outside.spell("numba.njit")}
    )
    lines = [
        f"{outside.spell('numba.extending.register_jitable')}({each.name})" for each in helpers
    ]
    if isinstance(node, ast.FunctionDef):
        start = module.file.line_start(node.lineno)
        draft.edits.append(Edit(start, start, f"{decorator}\n"))
    else:
        lines += ["\n"] if lines else []
        lines += [decorator, _extracted(draft, outside, node)]
    draft.imports += [*outside.imports, *_definition(module, top, helpers, lines)]
    yield Rewrite(
        draft,
        node,
        0.9 if has_tiny_ops(site) else 0,
        advice=_ADVICE,
        assumption=_assumption(module, [*code, *helpers]),
        cause=cause_of(module, node),
        dependency="numba",
    )


def _is_the_place(module: Module, node: _Loop | ast.FunctionDef) -> bool:
    """Each attempt costs a compilation, so leave out the code that another attempt covers."""
    if not isinstance(node, ast.FunctionDef):
        around = [each for each in module.file.ancestors(node) if isinstance(each, _Loop)]
        return not leaves(node, ast.Return) and all(
            _helpers(module, [each]) is None for each in around[1:2]
        )
    loops = [each for each in ast.walk(node) if isinstance(each, _Loop)]
    is_plain = module.file.parent(node) is module.file.tree and not node.decorator_list
    is_extracted = loops and not any(leaves(each, ast.Return) for each in loops)
    return is_plain and not is_extracted and has_tiny_ops(Site(module, node))


def _helpers(module: Module, code: Sequence[ast.stmt]) -> list[ast.FunctionDef] | None:
    """Return the program's functions that some code calls; None if Numba cannot take it."""
    does = effects(module, *code)
    if does.draws or does.interacts or does.unknown or does.stores:
        return None
    found: list[ast.FunctionDef] = []
    pending = [node for each in code for node in ast.walk(each)]
    for node in pending:
        if isinstance(node, _UNSUPPORTED) or module.seen.library_calls(node):
            return None
        if any(
            array.subclass or type_of(array).kind not in "biufc"
            for call in module.seen.calls(node)
            for array in call.arrays
        ):
            return None
        if (
            isinstance(node, ast.Call)
            and (helper := module.helper(node))
            and helper.function not in found
        ):
            function = helper.function
            if not (
                function in module.file.tree.body
                and isinstance(function, ast.FunctionDef)
                and _is_closed(module, function)
            ):
                return None
            found.append(function)
            pending += (inner for each in function.body for inner in ast.walk(each))
    return found


def _is_closed(module: Module, function: ast.FunctionDef) -> bool:
    """Numba takes a global for a constant, so a function may read only those that are."""
    scopes, file = module.scopes, module.file
    for node in (inner for each in function.body for inner in ast.walk(each)):
        if (
            isinstance(node, ast.Name)
            and _is_data(module, node)
            and scopes.variable_of(node).scope is file.tree
        ):
            values = [
                assigned_value(each, file) for each in scopes.bindings(scopes.variable_of(node))
            ]
            kinds = ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop
            if (
                len(values) != 1
                or not values[0]
                or not all(isinstance(each, kinds) for each in ast.walk(values[0]))
            ):
                return False
    return True


def _is_data(module: Module, name: ast.Name) -> bool:
    is_inner = isinstance(module.scopes.variable_of(name).scope, Comprehension)
    is_library = (module.scopes.qualified(name) or "").startswith(
        ("builtins.", "cmath", "math", "numpy")
    )
    return not (is_inner or is_library or module.function(name))


def _extracted(draft: Draft, outside: Draft, loop: _Loop) -> str:
    """Put a call in the place of a loop, and return the function that it calls."""
    module = draft.module
    names = [each for each in _in_order(loop) if _is_data(module, each)]
    assigned = list(dict.fromkeys(each.id for each in names if isinstance(each.ctx, ast.Store)))
    results = [each for each in assigned if module.flow.is_live_after(loop, each)]
    parameters: dict[str, str] = {}
    changes: dict[ast.expr, str] = {}
    for name in (each for each in names if is_read(each, module.file.parent(each))):
        if (
            any(not module.file.is_within(each, loop) for each in module.flow.definitions(name))
            or name.id not in assigned
        ):
            path = _path_from(module, name)
            forms = module.seen.forms(path) or (
                forms_before(module, name.id, loop) if path is name else []
            )
            if any(type_of(form).name in ("dict", "list", "set") for form in forms):
                raise UnwritableError("Numba would copy a list or a dict")
            text = ast.unparse(path)
            if text not in parameters:
                parameters[text] = (
                    draft.fresh(path.attr) if isinstance(path, ast.Attribute) else text
                )
            changes |= {} if path is name else {path: parameters[text]}
    parameters |= {each: each for each in results if is_bound_before(module, each, loop)}
    if any(each in assigned and not is_bound_before(module, each, loop) for each in parameters):
        raise UnwritableError("a variable may have no value yet")
    frame = module.scopes.frame(loop)
    title = outside.fresh(f"{getattr(frame, 'name', 'main').strip('_')}_loop")
    body = dedented(module, loop, draft.text_with(loop, changes))
    body += f"\nreturn {', '.join(results)}" if results else ""
    call = f"{title}({', '.join(parameters)})"
    call = f"{', '.join(results)} = {call}" if results else call
    draft.edits.append(Edit(module.file.start(loop), module.file.end(loop), call))
    return f"def {title}({', '.join(parameters.values())}):\n{textwrap.indent(body, '    ')}"


def _in_order(code: ast.AST) -> list[ast.Name]:
    names = (each for each in ast.walk(code) if isinstance(each, ast.Name))
    return sorted(names, key=lambda each: (each.lineno, each.col_offset))


def _path_from(module: Module, node: ast.expr) -> ast.expr:
    """Return `self.grid` for the `self` of `self.grid.shape`: the array, and not its holder."""
    while isinstance(parent := module.file.parent(node), ast.Attribute):
        is_called = getattr(module.file.parent(parent), "func", None) is parent
        if (
            (parent.attr in _OF_ARRAYS and module.seen.arrays(node))
            or parent.attr in ("shape", "T")
            or is_called
        ):
            break
        node = parent
    return node


def _definition(
    module: Module, top: ast.stmt, helpers: Sequence[ast.FunctionDef], lines: Sequence[str]
) -> list[Edit]:
    """Return the edit that adds lines above a statement, or below helpers that follow it."""
    file = module.file
    text = "\n".join(lines).replace("    ", file.indent_step)
    if later := [each.end_lineno or 0 for each in helpers if each.lineno > top.lineno]:
        offset = file.line_start(max(later) + 1)
        return [Edit(offset, offset, f"\n\n{text}\n")]
    lineno = min(each.lineno for each in (top, *getattr(top, "decorator_list", ())))
    while lineno > 1 and file.lines[lineno - 2].startswith("#"):
        lineno -= 1
    return (
        [Edit(file.line_start(lineno), file.line_start(lineno), f"{text}\n\n\n")] if lines else []
    )


def _assumption(module: Module, code: Sequence[ast.AST]) -> str:
    """Return what must hold for the differences that could change an ordinary result."""
    facts = {}
    for node in (inner for each in code for inner in ast.walk(each)):
        match node:
            case ast.Call(function, [argument]) if module.scopes.qualified(function) in _PARTIAL:
                if not (ast.unparse(function).endswith("sqrt") and _is_positive(module, argument)):
                    facts[f"`{ast.unparse(function)}` is given no number that it would refuse"] = (
                        True
                    )
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.LShift() | ast.Pow()) if (
                not module.seen.rows(node)
            ):
                types = (
                    each for side in (node.left, node.right) for each in module.seen.types(side)
                )
                if any(each.kind in "iu" and each.dtype[2:] in "12" for each in types):
                    facts["no arithmetic on its 8-bit or 16-bit integers wraps around"] = True
    return ", and ".join(facts)


def _is_positive(module: Module, node: ast.expr | None, depth: int = 3) -> bool:
    """Whether an expression is a sum of squares, or the like."""
    match node:
        case ast.Constant(value=int() | float()) | ast.BinOp(op=ast.Pow(), right=ast.Constant(2)):
            return True
        case ast.BinOp(left, ast.Mult(), right) if ast.dump(left) == ast.dump(right):
            return True
        case ast.BinOp(left, ast.Add() | ast.Mult() | ast.Div(), right):
            return _is_positive(module, left, depth) and _is_positive(module, right, depth)
        case ast.Name() if depth:
            statements = list(map(module.file.parent, module.flow.definitions(node)))
            is_sum = all(
                type(each) is ast.Assign or type(getattr(each, "op", None)) is ast.Add
                for each in statements
            )
            return is_sum and all(
                _is_positive(module, getattr(each, "value", None), depth - 1) for each in statements
            )
    return isinstance(node, ast.Call) and module.scopes.qualified(node.func) == "builtins.abs"


COMPILE_WITH_NUMBA = SourceRule(
    name="compile-with-numba",
    cause=PenaltyCause.SCALAR_ACCESS,
    explanation="A loop or a function spends its time in the interpreter, and Numba can compile "
    "it. Only `ndprof fix --numba` tries this, since the program then needs Numba to run.",
    example=example(
        """
        for t in range(1, len(level)):
            level[t] += 0.9 * level[t - 1]
        """,
        level="array(n)",
    ),
    pattern=of_kind(ast.For, ast.While, ast.FunctionDef),
    pays=is_busy,
    replacement=_compile,
)
