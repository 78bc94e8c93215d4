"""Makes generated lines fit for the user's file: no dead lines, few variables, plain names."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from ndprof.rules.loops.batching.errors import errors_in
from ndprof.rules.loops.batching.recurrences import SOLVER, SOLVER_NAME
from ndprof.rules.loops.nests.nest import VARIABLE, Nest, bound_in, is_users, plain
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.wrapping import wrapped_assignment

#: A value is written in the place where it is used, if that keeps the line about this short.
_WIDTH = 88
_TYPED = re.compile(r"type\(([\w.]+)\) is np\.ndarray")
_SYNONYMS = {
    "block_start": ("first", "start", "block_start"),
    "block_stop": ("last", "stop", "block_stop"),
    "selected": ("selected", "subset", "picked"),
    "values": ("values", "operand", "numbers"),
}


def written(
    draft: Draft,
    nest: Nest,
    code: str,
    unnamed: Collection[str] = (),
    totals: Collection[str] = (),
) -> str:
    """`unnamed` variables may be dropped, and `totals` start as zeros that an addition covers."""
    tree = ast.parse(code)
    while _simplify(tree, {*unnamed, *nest.unnamed}, totals):
        pass
    for block in _blocks(tree):
        _start_lists(block)
    if ast.unparse(tree) == "pass":
        raise UnwritableError("nothing reads what the loop computes")
    tree = _Shortener().visit(tree)
    names = _names(draft, nest, tree)
    for block in _blocks(tree):
        block[:] = [each for each in block if not _is_idle(each, names)] or block[:1]
    if any(getattr(node, "id", "") == SOLVER_NAME for node in ast.walk(tree)):
        draft.define(SOLVER_NAME, SOLVER)
    text = draft.fill(_unparsed(tree), names)
    margin = draft.module.file.indent_of(nest.statement)
    return "\n".join(wrapped_assignment(line, margin) for line in text.split("\n"))


def _unparsed(tree: ast.Module) -> str:
    """`ast.unparse` puts needless brackets around the later tests of a long `and`."""
    tests = [node for node in ast.walk(ast.fix_missing_locations(tree)) if type(node) is ast.BoolOp]
    for test in reversed(tests):
        test.values = [
            ast.Name(ast.unparse(each)) if isinstance(each, ast.Compare | ast.UnaryOp) else each
            for each in test.values
        ]
    return ast.unparse(tree)


def _is_idle(statement: ast.stmt, names: Mapping[str, str]) -> bool:
    """Whether it assigns one variable to another, and both have got the same name."""
    match statement:
        case ast.Assign([ast.Name(target)], ast.Name(value)):
            return names.get(target, target) == names.get(value, value)
    return False


def _blocks(tree: ast.AST) -> Iterator[list[ast.stmt]]:
    for node in ast.walk(tree):
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            yield from [block] if isinstance(block, list) and block else []


def _simplify(tree: ast.Module, unnamed: Collection[str], totals: Collection[str]) -> bool:
    """Make one change, and say whether there was one to make."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    updated = (node.target for node in ast.walk(tree) if isinstance(node, ast.AugAssign))
    # The target of an update is read as well as written.
    mentions = Counter(node.id for node in (*names, *updated) if isinstance(node, ast.Name))
    stores = Counter(node.id for node in names if isinstance(node.ctx, ast.Store))
    for block in _blocks(tree):
        for position, statement in enumerate(block):
            rest = block[position + 1 :]
            match statement, rest:
                case ast.If(outer, [ast.If(inner, body, [])], []), _:
                    tests = [*_conjuncts(outer), *_conjuncts(inner)]
                    block[position] = ast.If(ast.BoolOp(ast.And(), tests), body, [])
                    return True
                case ast.If(
                    outer, [ast.If(inner, body, [])], [ast.Expr(ast.Name("_original_"))] as orelse
                ), _:  # the user's loop is right in any case
                    tests = [*_conjuncts(outer), *_conjuncts(inner)]
                    block[position] = ast.If(ast.BoolOp(ast.And(), tests), body, orelse)
                    return True
                case ast.If(test, [ast.Pass()], []), _ if _only_counts(test):
                    block[position : position + 1] = [] if block[1:] else [ast.Pass()]
                    return True
                case ast.If(test, [ast.Pass()], [_, *_] as orelse), _:
                    block[position] = ast.If(ast.UnaryOp(ast.Not(), test), orelse, [])
                    return True
                case ast.For(ast.Name(id=name)) as loop, _ if mentions[name] == 2 and _walk_items(
                    loop
                ):
                    return True
                case ast.Assign([ast.Name(id=name)], value), _ if not is_users(name):
                    is_view = isinstance(value, ast.Attribute | ast.Name | ast.Subscript)
                    is_dead = mentions[name] == stores[name] and (is_view or name in unnamed)
                    is_single = (mentions[name], stores[name]) == (2, 1) and name in unnamed
                    if (
                        is_dead
                        or (is_single and _move(name, value, rest))
                        or (stores[name] == 1 and _use_original(name, value, rest, mentions[name]))
                        or (name in totals and _drop_zeros(name, value, rest))
                    ):
                        block[position : position + 1] = [] if block[1:] else [ast.Pass()]
                        return True
    return False


def _start_lists(block: list[ast.stmt]) -> None:
    """Turn `values = []` and a later `values.extend(x)` into `values = list(x)`."""
    for position, statement in reversed(list(enumerate(block))):
        match statement:
            case ast.Assign([ast.Name(name)], ast.List([])):
                rest = block[position + 1 :]
                is_replaced = _assign_first_items(name, rest)
                block[position:] = rest if is_replaced else [statement, *rest]


def _assign_first_items(name: str, block: list[ast.stmt]) -> bool:
    """Assign what is first added to an empty list, and say whether that surely happens."""
    for position, statement in enumerate(block):
        mentions = sum(getattr(node, "id", "") == name for node in ast.walk(statement))
        match statement:
            case _ if not mentions:
                continue
            case ast.If(_, body, []) if mentions == 1:
                _assign_first_items(name, body)
                return False
            case ast.Assign([ast.Name(target)], items) | ast.AugAssign(
                ast.Name(target), ast.Add(), ast.List() as items
            ):
                pass
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(target), "extend"), [items])):
                is_list = getattr(getattr(items, "func", None), "attr", "") == "tolist"
                items = items if is_list else ast.Call(ast.Name("list"), [items], [])
            case _:
                return False
        if is_first := (target, mentions) == (name, 1):
            block[position] = ast.Assign([ast.Name(name, ast.Store())], items, lineno=0)
        return is_first
    return False


def _only_counts(test: ast.expr) -> bool:
    calls = (each.func for each in ast.walk(test) if isinstance(each, ast.Call))
    return all(getattr(each, "id", "") == "len" for each in calls)


def _walk_items(loop: ast.For) -> bool:
    """Turn `for i in range(len(a)): x = a[i]` into `for x in a`."""
    match loop.body:
        case [ast.Assign([ast.Name() as item], ast.Subscript(items, index)), *rest] if rest:
            is_literal = isinstance(items, ast.List | ast.Tuple)
            length = len(getattr(items, "elts", ())) if is_literal else f"len({ast.unparse(items)})"
            if (ast.unparse(loop.iter), ast.unparse(index)) == (
                f"range({length})",
                ast.unparse(loop.target),
            ):
                loop.target, loop.iter, loop.body = item, items, rest
                return True
    return False


def _conjuncts(test: ast.expr) -> list[ast.expr]:
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]


def _move(name: str, value: ast.expr, rest: list[ast.stmt]) -> bool:
    """Write a value in the one place that reads it, if it will be evaluated there just once."""
    errors = errors_in(ast.unparse(value))
    for statement in rest:
        if errors and errors_in(ast.unparse(statement)) - errors:  # the other would come first
            return False
        if isinstance(statement, ast.If) and isinstance(value, ast.Subscript):
            if _move(name, value, statement.body):
                return True
        elif isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr):
            if not any(getattr(node, "id", "") == name for node in ast.walk(statement)):
                continue
            width = len(plain(ast.unparse(statement) + ast.unparse(value))) - len(plain(name))
            is_short = width <= _WIDTH or isinstance(value, ast.Subscript)
            if is_short or getattr(getattr(statement, "value", None), "id", "") == name:
                _Replacer(name, value).visit(statement)
                return True
    return False


def _use_original(name: str, value: ast.expr, rest: list[ast.stmt], mentions: int) -> bool:
    """Read a variable in the place of a second name for it, unless it changes meanwhile."""
    nodes = [node for each in rest for node in ast.walk(each) if isinstance(node, ast.Name)]
    reads = [node for node in nodes if node.id == name]
    if not isinstance(value, ast.Name) or len(reads) != mentions - 1:
        return False
    if any(node.id == value.id and isinstance(node.ctx, ast.Store) for node in nodes):
        return False
    if any(each.startswith("_") and each.endswith("_") for each in (node.id for node in nodes)):
        return False  # the user's own code goes there
    for node in reads:
        node.id = value.id
    return True


def _drop_zeros(name: str, value: ast.expr, rest: list[ast.stmt]) -> bool:
    """Turn `total = np.zeros(n)` and `total = total + x` into `total = x`."""
    uses = (each for each in rest if any(getattr(n, "id", "") == name for n in ast.walk(each)))
    match ast.unparse(value).partition("(")[0], next(uses, None):
        case "np.zeros", ast.Assign(
            [ast.Name(id=target)], ast.BinOp(ast.Name(id=left), ast.Add(), right)
        ) as first:
            if target == left == name:
                first.value = right
                return True
    return False


class _Replacer(ast.NodeTransformer):
    def __init__(self, name: str, value: ast.expr) -> None:
        self._name, self._value = name, value

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._value if node.id == self._name else node


class _Shortener(ast.NodeTransformer):
    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        """`a[1:][:, None]` is `a[1:, None]`, and `a[:, None][:, None]` is `a[:, None, None]`."""
        self.generic_visit(node)
        inner, outer = (_new_axes(each) for each in (node.value, node))
        if inner and outer and isinstance(node.value, ast.Subscript):
            parts = [inner.pop(0) if each == ":" and inner else each for each in outer]
            merged = ast.parse(f"_[{', '.join([*parts, *inner])}]", mode="eval").body
            return ast.Subscript(node.value.value, getattr(merged, "slice", merged), node.ctx)
        match node:
            case ast.Subscript(
                ast.Subscript(array, ast.Slice() as rows),
                ast.Tuple([ast.Slice(None, None, None), *rest]),
            ):
                return ast.Subscript(array, ast.Tuple([rows, *rest]), node.ctx)
            case ast.Subscript(
                ast.Call(
                    ast.Attribute(ast.Name("np"), "array"), [ast.List(items) | ast.Tuple(items)], []
                ) as array,
                ast.Slice(None, ast.Constant(stop), None),
            ) if stop == len(items):
                return array
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("int"), [ast.Call(ast.Name("len")) as length]):
                return length
            case ast.Call(ast.Name("int"), [ast.Constant(int()) as number]):
                return number if type(number.value) is int else node
            case ast.Call(ast.Name("int"), [ast.Call(ast.Attribute(attr="int64"), [_] as given)]):
                node.args = given
            case ast.Call(
                ast.Attribute(ast.Call(ast.Attribute(attr="arange"), _, []) as counting, "astype"),
                [dtype],
            ):
                return ast.Call(counting.func, counting.args, [ast.keyword("dtype", dtype)])
        return node

    def visit_If(self, node: ast.If) -> ast.stmt:
        self.generic_visit(node)
        node.test = _as_a_test(node.test)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.UnaryOp(ast.Invert(), ast.Compare(left, [ast.Eq()], [right])):
                return ast.Compare(left, [ast.NotEq()], [right])
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.Attribute(ast.Attribute(array, "T"), "T"):
                return array
        return node


def _as_a_test(node: ast.expr) -> ast.expr:
    """Return an expression of which only the truth matters, without what adds nothing."""
    match node:
        case ast.Call(ast.Name("bool") | ast.Attribute(ast.Name("np"), "bool_"), [inner], []):
            return inner
        case ast.BoolOp(op, values):
            tests = {ast.unparse(test): test for test in map(_as_a_test, values)}
            typed = (_TYPED.fullmatch(each) for each in tests if isinstance(op, ast.And))
            for name in [each[1] for each in typed if each]:
                tests.pop(f"{name} is not None", None)
            return ast.BoolOp(op, list(tests.values()))
        case ast.UnaryOp(ast.Not(), operand):
            return ast.UnaryOp(ast.Not(), _as_a_test(operand))
    return node


def _new_axes(node: ast.expr) -> list[str]:
    """Return the parts of an index that only adds axes."""
    parts = list(map(ast.unparse, getattr(getattr(node, "slice", None), "elts", ())))
    return parts if set(parts) == {":", "None"} else []


def _names(draft: Draft, nest: Nest, tree: ast.Module) -> dict[str, str]:
    """Give each variable the user's own name for it, unless another needs that at the same time."""
    spans = _lifetimes(tree)
    names = {each: plain(each) for each in spans if is_users(each)}
    # What the loop assigned and nothing reads afterwards may now hold anything.
    spare = {plain(each) for each in bound_in([nest.loop]) if is_users(each)}
    spare -= {plain(each) for each in (*nest.outputs, *names)}
    holders: dict[str, list[tuple[str, int]]] = {each: [(each, -1)] for each in spare}
    for variable, (first, last) in spans.items():
        if variable not in names:
            wish = plain(variable)
            candidates = holders.setdefault(wish, [])
            position = next(
                (n for n, (_, until) in enumerate(candidates) if until <= first), len(candidates)
            )
            name = candidates[position][0] if candidates[position:] else draft.fresh(*_wishes(wish))
            candidates[position : position + 1] = [(name, last)]
            names[variable] = name
    return names


def _wishes(name: str) -> list[str]:
    if name in _SYNONYMS:
        return list(_SYNONYMS[name])
    endings = "ed", "g", "h", "n", "s", "x", "y"
    is_word = len(name) > 2 and name.isalpha() and not name.endswith(endings)
    return [name, *([f"{name}s"] if is_word else []), f"{name}_values"]


def _lifetimes(tree: ast.Module) -> dict[str, tuple[int, int]]:
    """Return the first and the last statement at which each variable is in use."""
    spans: dict[str, tuple[int, int]] = {}
    count = 0

    def visit(block: list[ast.stmt]) -> None:
        nonlocal count
        for statement in block:
            start = count = count + 2
            inner = [*getattr(statement, "body", ()), *getattr(statement, "orelse", ())]
            own = [each for each in ast.iter_child_nodes(statement) if each not in inner]
            for node in (node for each in own for node in ast.walk(each)):
                if isinstance(node, ast.Name) and VARIABLE.fullmatch(node.id):
                    at = start + isinstance(node.ctx, ast.Store)
                    first, last = spans.get(node.id, (at, at))
                    spans[node.id] = first, max(last, at + isinstance(node.ctx, ast.Store))
            visit(inner)
            if isinstance(statement, ast.For | ast.While):  # the next pass needs them again
                for name, (first, last) in spans.items():
                    spans[name] = first, count + 2 if first <= start + 1 and last >= start else last

    visit(tree.body)
    return spans
