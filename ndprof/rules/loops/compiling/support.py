"""Which code Numba can take, and what has to be assumed of it."""

import ast
from collections.abc import Collection, Sequence

from ndprof.model.calls import Array, Effect
from ndprof.rules.loops.compiling.branches import Branches
from ndprof.rules.loops.compiling.interface import is_data
from ndprof.rules.loops.compiling.truths import needs_of_truths
from ndprof.rules.loops.nests.headers import has_narrow_floats
from ndprof.rules.loops.nests.syntax import root_of
from ndprof.source.aliases import is_private, origins
from ndprof.source.definitions import assigned_value, forms_before, inferred_forms
from ndprof.source.draft import UnwritableError
from ndprof.source.effects import effects
from ndprof.source.failures import may_give_none, op_name
from ndprof.source.module import Module, remembered
from ndprof.source.types import type_of

#: `math` raises outside their domains, where compiled code gives NaN.
_PARTIAL = frozenset(f"math.{name}" for name in ("acos", "asin", "log", "log10", "log2", "sqrt"))
#: Numba has its own versions of these functions, which agree with NumPy's only under a condition.
_DIFFERING = {
    "{} gets no NaN": "linalg.norm median sorted",
    "{} gets only finite numbers": """histogram linalg.det linalg.eigh linalg.eigvalsh linalg.inv
        linalg.qr linalg.slogdet linalg.solve nanpercentile nanquantile""",
    "{} gets no value on the edge of a bin": "histogram",
    "{} gets no equal values": "argsort",
    "{} finds only real eigenvalues": "linalg.eig linalg.eigvals",
    "the order within the parts of {} does not matter": "argpartition partition",
}
#: Numba makes these arrays as well as NumPy does: from a shape, or like another.
FROM_SHAPE = frozenset({"empty", "full", "ones", "zeros"})
ALIKE = frozenset({"copy", "empty_like", "full_like", "ones_like", "zeros_like"})
_GROWING = frozenset({ast.Add, ast.LShift, ast.Mult, ast.Pow, ast.Sub})
_UNSUPPORTED = (
    *(ast.Await, ast.ClassDef, ast.Delete, ast.Dict, ast.DictComp, ast.FunctionDef, ast.Global),
    *(ast.Import, ast.ImportFrom, ast.JoinedStr, ast.Lambda, ast.Nonlocal, ast.Try, ast.With),
    *(ast.Yield, ast.YieldFrom),
)


@remembered
def works_on_arrays(module: Module, node: ast.AST) -> bool:
    """Whether code computes on whole arrays, beyond making, copying or viewing them."""
    for call in map(module.seen.context.call, module.seen.rows_in(node)):
        arrays = (*call.arrays, *([call.result] if isinstance(call.result, Array) else ()))
        is_simple = call.op.name in FROM_SHAPE | ALIKE or call.op.target.endswith("__iter__")
        is_view = call.effect is Effect.VIEW and call.op.name in ("T", "getitem")
        is_light = is_simple or is_view or call.effect in (Effect.ELEMENT, Effect.INSPECT)
        if not is_light and any(each.shape for each in arrays):
            return True
    return False


def helpers_of(module: Module, code: Sequence[ast.AST]) -> list[ast.FunctionDef] | None:
    """Return the program's functions that some code calls; None if Numba cannot take it."""
    parts = Branches(module, code).parts
    does = effects(module, *parts)
    if does.draws or does.interacts or does.unknown:
        return None
    found: list[ast.FunctionDef] = []
    pending = [node for each in parts for node in ast.walk(each)]
    for node in pending:
        if isinstance(node, _UNSUPPORTED) or module.seen.library_calls(node):
            return None
        if _sets_attribute(module, node) and getattr(code[-1], "targets", None) != [node]:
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


def _sets_attribute(module: Module, node: ast.AST) -> bool:
    """An update of an array leaves the attribute as it is."""
    if not (isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)):
        return False
    return not (isinstance(module.file.parent(node), ast.AugAssign) and module.seen.arrays(node))


def _is_closed(module: Module, function: ast.FunctionDef) -> bool:
    """Numba takes a global for a constant, so a function may read only those that are."""
    scopes, file = module.scopes, module.file
    for node in (inner for each in function.body for inner in ast.walk(each)):
        if (
            isinstance(node, ast.Name)
            and is_data(module, node)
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


def assumptions(module: Module, code: Sequence[ast.AST], left: Sequence[ast.AST]) -> list[str]:
    """Return what must hold for the differences that could change an ordinary result.

    `left` has the helpers, and the code whose work on arrays Numba does in its own way.
    """
    facts, unfused = [], {inner for each in left for inner in ast.walk(each)}
    for node in dict.fromkeys(inner for each in (*code, *left) for inner in ast.walk(each)):
        facts += needs_of_truths(module, node)
        match node:
            case ast.Call(function, [argument]) if module.scopes.qualified(function) in _PARTIAL:
                if not (ast.unparse(function).endswith("sqrt") and _is_positive(module, argument)):
                    facts.append(f"`{ast.unparse(function)}` gets no number that it would refuse")
            case ast.Call(function, [_, _]) if (
                module.scopes.qualified(function) == "builtins.round"
            ):
                facts.append("`round` gets no number that is almost halfway between two results")
            case ast.Compare() if _compares_singles(module, node, code):
                facts.append("no float32 is within rounding of a number that it is compared with")
            case ast.Call() if node in unfused and widens_unsigned(module, node):
                facts.append("no difference of its unsigned integers is negative")
            case ast.Call(function) if module.helper(node) and may_give_none(module, node):
                facts.append(f"`{ast.unparse(function)}` never returns None")
            case ast.Call():
                facts += _needs_of_numbas_own(module, node)
            case ast.BinOp(one, op, other) | ast.AugAssign(one, op, other):
                types = module.seen.types(one) | module.seen.types(other)
                is_widened = node in unfused or not module.seen.rows(node)
                is_narrow = any(each.kind in "iu" and each.dtype[2:] in "12" for each in types)
                if (
                    is_widened
                    and is_narrow
                    and isinstance(node, ast.BinOp)
                    and type(op) in _GROWING
                ):
                    facts.append("no arithmetic on its 8-bit or 16-bit integers wraps around")
                if _is_open_power(module, one, op, other):
                    facts.append(f"`{ast.unparse(node)}` is a whole number that fits in 64 bits")
                if _compounds(module, node, one, op, other):
                    facts.append("Python's integers fit in 64 bits")
                if node in unfused and _updates_from_itself(module, node):
                    raise UnwritableError("Numba would read what it has just written")
            case ast.Subscript(_, index) if node in unfused:
                if any(each.kind == "b" and each.ndim > 1 for each in module.seen.types(index)):
                    raise UnwritableError("Numba can corrupt memory for a mask with several axes")
    return list(dict.fromkeys(facts))


def _needs_of_numbas_own(module: Module, call: ast.Call) -> list[str]:
    """Return what must hold for Numba's version of a function to give what NumPy's does."""
    name = op_name(module, call).removeprefix("builtins.")
    settings = {each.arg: getattr(each.value, "value", None) for each in call.keywords}
    is_euclidean = name == "linalg.norm" and not (call.args[1:] or "ord" in settings)
    is_plain = is_euclidean or settings.get("kind") == "mergesort"
    facts = (fact for fact, names in _DIFFERING.items() if name in names.split())
    return [] if is_plain else [fact.format(f"`{ast.unparse(call.func)}`") for fact in facts]


def _is_open_power(module: Module, base: ast.expr, op: ast.operator, exponent: ast.expr) -> bool:
    """Python's `2**n` may be a fraction or need many bits, and Numba's is then 0."""
    if not isinstance(op, ast.Pow | ast.LShift) or ast.unparse(base) == "-1":
        return False
    is_quotient = any(isinstance(each, ast.Div) for each in ast.walk(exponent))
    if is_quotient or isinstance(exponent, ast.Constant):
        return False
    names = [{type_of(f).name for f in inferred_forms(module, e)} for e in (base, exponent)]
    return names[0] == {"int"} and names[1] <= {"int"}


def _compares_singles(module: Module, node: ast.Compare, code: Sequence[ast.AST]) -> bool:
    """NumPy rounds a Python float to the dtype of the element that it meets, and Numba does not."""
    parts = node.left, *node.comparators
    are_elements = all(isinstance(each, ast.Subscript) for each in parts)
    has_integer = any(each.kind in "biu" for part in parts for each in module.seen.types(part))
    if module.seen.rows(node) or are_elements or has_integer:
        return False
    return any(has_narrow_floats(module, each) for each in code)


def writeable_tests(module: Module, code: Sequence[ast.AST], given: Collection[str]) -> list[str]:
    """Numba refuses a store into a read-only array, even one on a branch that is never taken."""
    branches = (n for each in code for n in ast.walk(each) if isinstance(n, ast.If))
    nodes = (node for each in branches for node in ast.walk(each))
    stores = (n for n in nodes if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store))
    arrays = (each for each in map(root_of, stores) if ast.unparse(each) in given)
    foreign = (a for a in arrays if not all(map(is_private, origins(module, a))))
    return sorted({f"{ast.unparse(a)}.flags.writeable" for a in foreign if module.seen.arrays(a)})


def widens_unsigned(module: Module, node: ast.AST) -> bool:
    """Numba's `int` leaves such a number unsigned, so that a difference cannot be negative."""
    is_int = isinstance(node, ast.Call) and module.scopes.qualified(node.func) == "builtins.int"
    given = getattr(node, "args", []) if is_int else []
    return any(each.kind == "u" for value in given for each in module.seen.types(value))


def _compounds(
    module: Module, node: ast.AST, one: ast.expr, op: ast.operator, other: ast.expr
) -> bool:
    """Whether a Python integer is multiplied by each pass of a loop, as in `h = 31 * h + x`."""
    statement = module.file.statement(node)
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    names = {each.id for each in targets if isinstance(each, ast.Name)}
    loops = [a for a in module.file.ancestors(node) if isinstance(a, ast.For | ast.While)]
    if not (loops and isinstance(op, ast.Mult | ast.Pow | ast.LShift)):
        return False
    for factor, rest in (one, other), (other, one):
        if isinstance(factor, ast.Name) and factor.id in names:
            forms = forms_before(module, factor.id, loops[0]) + inferred_forms(module, rest)
            if {type_of(form).name for form in forms} == {"int"} and _is_whole(statement):
                return True
    return False


def _is_whole(statement: ast.stmt) -> bool:
    """Whether nothing in a statement makes a float, or cuts a number to its low bits."""
    return not any(
        isinstance(each, ast.Div | ast.BitAnd) or isinstance(getattr(each, "value", 0), float)
        for each in ast.walk(statement)
    )


def _updates_from_itself(module: Module, node: ast.AST) -> bool:
    """NumPy copies the right side of `a[1:] += a[:-1]` first."""
    return isinstance(node, ast.AugAssign) and any(
        each.shares_with is not None and each.same_as is None
        for call in module.seen.calls(node)
        for each in call.arrays
    )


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
