"""Reduces the user's loop to a `Nest`.

Helpers are inlined, every header becomes a range, and jumps, comprehensions and expressions that
skip a part of themselves become statements.
"""

import ast
import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ndprof.rules.loops.nests import headers
from ndprof.rules.loops.nests.counting import add_if_counting
from ndprof.rules.loops.nests.expansions import expanded
from ndprof.rules.loops.nests.nest import (
    UNSET,
    Assign,
    Check,
    If,
    Loop,
    Nest,
    Statement,
    UnbatchableError,
    Update,
    names_in,
    users,
    variables_in,
)
from ndprof.rules.loops.nests.syntax import (
    SYMBOLS,
    as_update,
    filled,
    is_harmless,
    leaves,
    name,
    only_reads,
    with_record_inside,
)
from ndprof.source.behaviour import behaviour
from ndprof.source.effects import effects, is_idle_import
from ndprof.source.module import Helper, Module
from ndprof.source.scopes import Comprehension, Variable

#: How many calls deep helpers are inlined, which also ends a recursion.
_MOST_DEPTH = 4
#: What follows a jump is copied into each branch that does not take it, which could explode.
_MOST_STATEMENTS = 400


@dataclass(frozen=True)
class Frame:
    """Where the code that is being lowered stands."""

    module: Module
    #: The helper that it is in, and the variable that takes its result.
    function: ast.AST | None = None
    result: str = ""
    depth: int = 0
    names: dict[Variable, str] = field(default_factory=dict)
    #: The flags that `break` and `return` clear.
    on_break: tuple[str, ...] = ()
    on_return: tuple[str, ...] = ()


class Lowering:
    def __init__(self, nest: Nest) -> None:
        self.nest = nest
        self.frame = Frame(nest.module)
        self.out: list[Statement] = []
        self._count = 0
        #: Those of the `while` loops around.
        self.counters: set[str] = set()

    def collected(self, fill: Callable[[], object], frame: Frame | None = None) -> list[Statement]:
        """Return the statements that a function adds."""
        outer = self.out, self.frame
        self.out, self.frame = [], frame or self.frame
        fill()
        block = self.out
        self.out, self.frame = outer
        return block

    def block(self, statements: Sequence[ast.stmt], frame: Frame | None = None) -> list[Statement]:
        return self.collected(lambda: self._statements(statements), frame)

    def keep(self, value: ast.expr, wish: str) -> ast.expr:
        """Return a variable that holds the value that an expression has now."""
        self.out.append(Assign(name(variable := self.nest.fresh(wish, unnamed=True)), value))
        return name(variable)

    def expression(self, node: ast.expr) -> ast.expr:
        lowered = self._expression(node)
        if self.frame.module.file.parent(node):
            self.nest.origins.setdefault(lowered, (self.frame.module, node))
        return lowered

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            self._assign_one(self.expression(target), value)
            return
        if isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts):
            wishes = (getattr(each, "id", "value") for each in target.elts)
            assigned = {self._variable(each) for each in target.elts if isinstance(each, ast.Name)}
            is_apart = len(assigned) == len(target.elts) and assigned.isdisjoint(names_in(value))
            items = value.elts if is_apart else list(map(self.keep, value.elts, wishes))
        else:
            whole = self.keep(value, "values")
            items = [filled(f"_0[{position}]", whole) for position in range(len(target.elts))]
        for each, item in zip(target.elts, items, strict=True):
            self.assign(each, item)

    def _assign_one(self, target: ast.expr, value: ast.expr) -> None:
        """`x = x + a - b` is two updates."""
        match target, value:
            case ast.Name(variable), ast.BinOp(ast.BinOp() as rest, ast.Add() | ast.Sub(), term):
                if variable not in names_in(term) and _starts_a_sum(variable, rest):
                    self._assign_one(copy.copy(target), rest)
                    value.left = name(variable)
        self.out.append(as_update(target, value) or Assign(target, value))

    def comprehension(self, node: ast.ListComp | ast.GeneratorExp, result: str, how: str) -> None:
        """Add the loops that combine each item with a variable."""

        def generate(position: int) -> None:
            if position == len(node.generators):
                self.out.append(Update(name(result), how, self.expression(node.elt)))
                return
            each = node.generators[position]

            def body() -> None:
                if not each.ifs:
                    generate(position + 1)
                    return
                tests = ast.BoolOp(ast.And(), each.ifs) if each.ifs[1:] else each.ifs[0]
                test = self.expression(tests)
                self.out.append(If(test, self.collected(lambda: generate(position + 1)), []))

            self.out.append(headers.loop_over(self, each.target, each.iter, body, node))

        generate(0)

    def inline(self, helper: Helper, arguments: dict[str, ast.expr]) -> ast.expr:
        """Add a function's body, for arguments that are lowered, and return its result."""
        function = helper.function
        title = getattr(function, "name", "value")
        if self.frame.depth >= _MOST_DEPTH or function.args.vararg:
            raise UnbatchableError(f"the calls of `{title}` cannot be followed")
        result = self.nest.fresh("result", unnamed=True)
        frame = Frame(helper.module, function, result, self.frame.depth + 1)
        positional = [*function.args.posonlyargs, *function.args.args]
        defaults = dict(zip(positional[::-1], function.args.defaults[::-1], strict=False))
        for parameter in (*positional, *function.args.kwonlyargs):
            value = arguments.get(parameter.arg, defaults.get(parameter))
            if value is None or not (parameter.arg in arguments or is_harmless(value, named=False)):
                raise UnbatchableError(f"`{title}` takes its default for `{parameter.arg}`")
            variable = Variable(function, parameter.arg)
            if isinstance(value, ast.Name) and len(helper.module.scopes.bindings(variable)) == 1:
                frame.names[variable] = value.id
            else:
                frame.names[variable] = self.nest.fresh(parameter.arg)
                self.out.append(Assign(name(frame.names[variable]), value))
        body = function.body
        self.out += self.block(body if isinstance(body, list) else [ast.Return(body)], frame)
        return name(frame.result)

    def _statements(self, statements: Sequence[ast.stmt]) -> None:
        for position, node in enumerate(statements):
            rest = list(statements[position + 1 :])
            self._count += 1
            if self._count > _MOST_STATEMENTS:
                raise UnbatchableError("its body is too long")
            match node:
                case ast.If(test=test, body=body, orelse=orelse):
                    tail = rest if leaves(node, ast.Break, ast.Continue, ast.Return) else []
                    if not orelse + tail:
                        test, body = with_record_inside(test, body)
                    test = self.expression(test)
                    self.out.append(If(test, self.block(body + tail), self.block(orelse + tail)))
                    if tail:
                        return
                case ast.For(orelse=[]) | ast.While(orelse=[]):
                    if flag := self._loop(node):
                        self.out.append(If(name(flag), self.block(rest), []))
                        return
                case ast.Return(value=value) if self.frame.function:
                    if value:
                        self.out.append(Assign(name(self.frame.result), self.expression(value)))
                    self.out += _cleared(self.frame.on_return)
                    return
                case ast.Break() | ast.Continue():
                    self.out += _cleared(self.frame.on_break if type(node) is ast.Break else ())
                    return
                case _:
                    self._simple(node)

    def _simple(self, node: ast.stmt) -> None:
        match node:
            case (
                ast.Assign(targets=[target], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                self.assign(target, self.expression(value))
            case ast.Assign(targets=targets, value=value):
                kept = self.keep(self.expression(value), "value")
                for target in targets:
                    self.assign(target, copy.copy(kept))
            case ast.AugAssign(target, op, value):
                value = self.expression(value)
                self.out.append(Update(self.expression(target), SYMBOLS[type(op)], value))
            case ast.Expr(ast.Call(ast.Attribute(value=target, attr="append"), [value], [])):
                value = self.expression(value)
                self.out.append(Update(self.expression(target), "append", value))
            case ast.Expr(
                ast.Call(ast.Attribute(array, "fill"), [ast.Constant() as value], [])
            ) if self.frame.module.seen.arrays(array):
                self.out.append(Assign(filled("_0[...]", self.expression(array)), value))
            case ast.Expr(value=ast.Call() as call) if helper := self.frame.module.helper(call):
                self._call_helper(helper)
            case ast.Expr(value=value):
                self.keep(self.expression(value), "unused")
            case ast.Assert(test, message) if _is_plain(message):
                self.out.append(Check(self.expression(test), message))
            case ast.Raise(ast.Call(error, messages, []), None) if all(map(_is_plain, messages)):
                raised = ast.Call(self.expression(error), messages, [])
                self.out.append(Check(ast.Constant(False), raised))
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                pass
            case _ if self.frame.function and is_idle_import(node):
                pass
            case _:
                raise UnbatchableError(f"it has `{ast.unparse(node).splitlines()[0]}`")

    def _loop(self, node: ast.For | ast.While) -> str:
        """Add a loop. If it may return, give the flag that is still set where it has not."""
        if isinstance(node, ast.While) and add_if_counting(self, node):
            return ""
        unreturned = self.nest.fresh("unfinished") if leaves(node, ast.Return) else ""
        may_stop = unreturned or isinstance(node, ast.While) or leaves(node.body, ast.Break)
        running = self.nest.fresh("running") if may_stop else ""
        flags = tuple(filter(None, [running, unreturned]))
        frame = replace(self.frame, on_break=(running,), on_return=self.frame.on_return + flags)
        self.out += (Assign(name(flag), ast.Constant(True)) for flag in flags)
        if unreturned and not self.frame.on_return and _ends_in_return(self.frame.function):
            self.out.append(Assign(name(self.frame.result), UNSET))
        if isinstance(node, ast.While):
            body = self.block([ast.If(node.test, node.body, [ast.Break()])], frame)
            loop = Loop(self.nest.fresh("_"), ast.Constant(0), None, ast.Constant(1), body, node)
        else:
            loop = headers.loop_over(
                self,
                node.target,
                node.iter,
                lambda: self.out.extend(self.block(node.body, frame)),
                node,
                may_stop=bool(running),
            )
        if running and loop.source is getattr(loop.body[0], "source", None):
            raise UnbatchableError("it may stop early")
        if running:
            loop.running, loop.body = running, [If(name(running), loop.body, [])]
        self.out.append(loop)
        return unreturned

    def _expression(self, node: ast.expr) -> ast.expr:
        module = self.frame.module
        if node in self.nest.operands:
            return name(self.nest.operands[node])
        dotted = module.scopes.qualified(node) or ""
        if dotted.startswith(("builtins.", "math.", "numpy.", "scipy.")):
            return name(dotted)
        if simpler := expanded(self, node):
            return simpler
        match node:
            case ast.Name():
                return name(self._variable(node))
            case ast.Attribute(holder, "__dict__"):
                raise UnbatchableError(f"it reads all the attributes of `{ast.unparse(holder)}`")
            case ast.Attribute(attr=attribute) if module.project.is_property(attribute):
                raise UnbatchableError(f"it reads the property `{ast.unparse(node)}`")
            case ast.Call():
                return self._call(node)
            case ast.ListComp():
                return self._gathered(node, "append")
            case ast.IfExp(test=test, body=body, orelse=orelse) if not is_harmless(node):
                return self._choice(self.expression(test), body, orelse)
            case ast.BoolOp() if not is_harmless(node):
                return self._short_circuit(node)
            case ast.Compare(left=left, ops=[_, _, *_] as ops, comparators=others):
                if any(isinstance(n, ast.Call) for each in others[:-1] for n in ast.walk(each)):
                    raise UnbatchableError(f"it has `{ast.unparse(node)}`")
                links = zip([left, *others], ops, others, strict=False)
                tests: list[ast.expr] = [ast.Compare(a, [op], [b]) for a, op, b in links]
                return self._expression(ast.BoolOp(ast.And(), tests))
            case ast.Lambda() | ast.NamedExpr() | ast.Starred() | ast.JoinedStr():
                raise UnbatchableError(f"it has `{ast.unparse(node)}`")
            case _ if isinstance(node, Comprehension | ast.Yield | ast.YieldFrom | ast.Await):
                raise UnbatchableError(f"it has `{ast.unparse(node)}`")
        return self._with_lowered_parts(node)

    def _with_lowered_parts(self, node: ast.expr) -> ast.expr:
        def lowered(part: object) -> Any:
            if isinstance(part, ast.keyword):
                return ast.keyword(part.arg, self.expression(part.value))
            if isinstance(part, list):
                return list(map(lowered, part))
            return self.expression(part) if isinstance(part, ast.expr) else part

        return type(node)(**{key: lowered(part) for key, part in ast.iter_fields(node)})

    def _variable(self, node: ast.Name) -> str:
        frame, nest = self.frame, self.nest
        variable = frame.module.scopes.variable_of(node)
        if variable in frame.names:
            return frame.names[variable]
        if variable.scope is frame.function or isinstance(variable.scope, Comprehension):
            return frame.names.setdefault(variable, nest.fresh(node.id))
        if variable != nest.module.scopes.variable(node.id, nest.statement):
            raise UnbatchableError(f"a helper uses `{node.id}`, which the loop cannot reach")
        return users(node.id)

    def _short_circuit(self, node: ast.BoolOp) -> ast.expr:
        first, *rest = node.values
        kept, is_and = self.keep(self.expression(first), "holds"), isinstance(node.op, ast.And)
        for count, each in enumerate(rest, 2):
            later = self.collected(partial(self._assign_lowered, kept, each))
            parts = (later, []) if is_and else ([], later)
            self.out.append(If(copy.copy(kept), *parts, only_reads(node.values[:count])))
        return copy.copy(kept)

    def _assign_lowered(self, target: ast.expr, value: ast.expr) -> None:
        lowered = self.expression(value)
        self.out.append(Assign(copy.copy(target), lowered))

    def _choice(self, test: ast.expr, body: ast.expr, orelse: ast.expr) -> ast.expr:
        result = self.nest.fresh("chosen")
        sides = (partial(self._assign_lowered, name(result), each) for each in (body, orelse))
        first, second = map(self.collected, sides)
        self.out.append(If(test, first, second))
        return name(result)

    def _gathered(self, node: ast.ListComp | ast.GeneratorExp, how: str) -> ast.expr:
        result = self.nest.fresh("items" if how == "append" else "total")
        self.out.append(Assign(name(result), filled("[]" if how == "append" else "0")))
        self.comprehension(node, result, how)
        return name(result)

    def _until_decided(self, node: ast.GeneratorExp, *, is_all: bool) -> ast.expr:
        """Return `all` or `any` of a generator, whose later items may never be computed."""
        [each, *others], result = node.generators, self.nest.fresh("holds")
        if others or each.ifs:
            raise UnbatchableError(f"it has `{ast.unparse(node)}`")

        def decide() -> None:
            self.out.append(Assign(name(result), filled("bool(_0)", self.expression(node.elt))))

        def body() -> None:
            test = filled("_0" if is_all else "not _0", name(result))
            self.out.append(If(test, self.collected(decide), []))

        self.out.append(Assign(name(result), ast.Constant(is_all)))
        self.out.append(headers.loop_over(self, each.target, each.iter, body, node))
        return name(result)

    def _call(self, node: ast.Call) -> ast.expr:
        module = self.frame.module
        if helper := module.helper(node):
            change = effects(module, node)
            if change.mutates or change.stores or change.binds:
                raise UnbatchableError(f"`{ast.unparse(node.func)}` changes its arguments")
            return self._call_helper(helper)
        if unpacked := self._call_unpacking(node):
            return unpacked
        match module.scopes.qualified(node.func), node.args, node.keywords:
            case "builtins.sum", [ast.GeneratorExp() | ast.ListComp() as items], []:
                return self._gathered(items, "+")
            case "builtins.divmod", [first, second], []:
                kept = [self.keep(self.expression(each), "number") for each in (first, second)]
                return filled("(_0 // _1, _0 % _1)", *kept)
            case "builtins.all" | "builtins.any" as word, [ast.GeneratorExp() as items], []:
                return self._until_decided(items, is_all=word == "builtins.all")
            case "numpy.allclose", _, _:
                parts = self._with_lowered_parts(node)
                assert isinstance(parts, ast.Call)
                close = ast.Call(name("numpy.isclose"), parts.args, parts.keywords)
                return filled("bool(_0.all())", close)
            case "builtins.max" | "builtins.min", [ast.GeneratorExp() as items], []:
                return ast.Call(self.expression(node.func), [self._gathered(items, "append")], [])
        does = behaviour(module, node)
        is_pythons_draw = (module.scopes.qualified(node.func) or "").startswith("random.")
        if does.mutated or does.interacts or does.unknown or is_pythons_draw:
            raise UnbatchableError(f"it calls `{ast.unparse(node.func)}`")
        lowered = self._with_lowered_parts(node)
        self.nest.draws += [lowered] if does.draws else []
        return lowered

    def _call_unpacking(self, node: ast.Call) -> ast.expr | None:
        """Inline `f(x, *items)`, for a function whose parameters leave no doubt of their number."""
        match node:
            case ast.Call(ast.Name() as callee, [*first, ast.Starred(items)], []):
                found = self.frame.module.function(callee)
            case _:
                return None
        if not found or found[1].args.defaults:
            return None
        body = found[1].body
        if effects(found[0], *(body if isinstance(body, list) else [body])).mutates:
            return None
        names = [each.arg for each in (*found[1].args.posonlyargs, *found[1].args.args)]
        values = list(map(self.expression, first))
        whole = self.keep(self.expression(items), "values")
        values += (filled(f"_0[{position}]", whole) for position in range(len(names) - len(first)))
        return self.inline(Helper(*found, {}), dict(zip(names, values, strict=False)))

    def _call_helper(self, helper: Helper) -> ast.expr:
        arguments = {key: self.expression(value) for key, value in helper.arguments.items()}
        return self.inline(helper, arguments)


def _starts_a_sum(variable: str, node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right) if variable not in names_in(right):
            return _starts_a_sum(variable, left)
    return isinstance(node, ast.Name) and node.id == variable


def _ends_in_return(function: ast.AST | None) -> bool:
    return isinstance(function, ast.FunctionDef) and isinstance(function.body[-1], ast.Return)


def _is_plain(message: ast.expr | None) -> bool:
    """Whether a message is the same in every pass, and can be written again as it is."""
    text = str(message.value) if isinstance(message, ast.Constant) else "\n" if message else ""
    return text.isprintable() and not (set(text) & set("\\'\"") or variables_in(text))


def _cleared(flags: Sequence[str]) -> list[Statement]:
    return [Assign(name(flag), ast.Constant(False)) for flag in flags]
