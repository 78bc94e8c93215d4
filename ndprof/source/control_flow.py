"""The order in which a file's statements can run, and from it where each value goes."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ndprof.source.file import SourceFile
from ndprof.source.scopes import Comprehension, Function, Scopes, Variable

_LOOPS = (ast.AsyncFor, ast.For, ast.While)


class _Jumps(NamedTuple):
    """The steps that control goes to from inside a block."""

    on_return: tuple[ast.AST, ...]
    on_raise: tuple[ast.AST, ...] = ()
    on_break: tuple[ast.AST, ...] = ()
    on_continue: tuple[ast.AST, ...] = ()


class _End(ast.AST):
    """The step after a frame's last."""


class ControlFlow:
    """A graph of steps: simple statements, and the parts of compound ones that are no block.

    A `for` has two, its `iter` and its `target`. A step of its own binds a frame's parameters.
    """

    def __init__(self, file: SourceFile, scopes: Scopes, *, exports_globals: bool) -> None:
        """Globals live on after the file's last line, unless it is the program's script."""
        self._file = file
        self._scopes = scopes
        self._exports_globals = exports_globals
        self._next: defaultdict[ast.AST, set[ast.AST]] = defaultdict(set)
        self._previous: defaultdict[ast.AST, set[ast.AST]] = defaultdict(set)
        self._starts: dict[ast.AST, ast.AST] = {}
        self._steps: set[ast.AST] = set()
        self._after: dict[ast.stmt, tuple[ast.AST, ...]] = {}
        self._binders: dict[Variable, Mapping[ast.AST, Sequence[ast.AST]]] = {}
        self._definitions: dict[ast.AST, frozenset[ast.AST]] = {}

    def definitions(self, name: ast.Name) -> frozenset[ast.AST]:
        """Return the bindings that may have given a name its value here."""
        if name not in self._definitions:
            self._definitions[name] = self.reaching(self._scopes.variable_of(name), name)
        return self._definitions[name]

    def reaching(self, variable: Variable, at: ast.AST) -> frozenset[ast.AST]:
        """Return the bindings of a variable that may be in force at a node."""
        bindings = self._scopes.bindings(variable)
        is_parameter = len(bindings) == 1 and isinstance(bindings[0], ast.arg)
        if is_parameter or not self._is_tracked(variable, at):
            return frozenset(bindings)
        if self._scopes.is_bound_elsewhere(variable):
            return frozenset(bindings)
        binders, step = self._binders_of(variable), self.step(at)
        earlier = _walk(self._previous[step], self._previous, self._overwrites(variable))
        found = [binding for each in earlier for binding in binders.get(each, ())]
        return frozenset(found + [b for b in binders.get(step, ()) if self._is_optional(b)])

    def uses(self, binding: ast.Name) -> list[ast.Name] | None:
        """Return where the value that a target takes is read; None if other code may read it."""
        variable = self._scopes.variable_of(binding)
        is_sole = len(self._scopes.bindings(variable)) == 1 and self._is_own(variable, binding)
        if isinstance(variable.scope, Comprehension) or (
            is_sole and not self._is_exported(variable)
        ):
            return list(self._scopes.reads(variable))
        return self._reads_from(variable, binding, self._next[self.step(binding)])

    def is_live_after(self, statement: ast.stmt, name: str) -> bool:
        """Whether the value that a name has when a statement has ended may be read later."""
        return self.reads_after(statement, name) != []

    def reads_after(self, statement: ast.stmt, name: str) -> list[ast.Name] | None:
        """Return where that value is read; None if other code may read it."""
        self.step(statement)
        variable = self._scopes.variable(name, statement)
        if self._is_own(variable, statement) and not self._is_exported(variable):
            # Control only goes back up the file in a loop.
            loops = (n for n in self._file.ancestors(statement) if isinstance(n, _LOOPS))
            top = min((loop.lineno for loop in loops), default=statement.end_lineno or 0)
            if all(read.lineno < top for read in self._scopes.reads(variable)):
                return []
        return self._reads_from(variable, statement, self._after[statement])

    def between(self, first: ast.AST, second: ast.AST) -> set[ast.AST]:
        """Return the steps that may run between the latest run of one node and a run of another."""
        start, end = self.step(first), self.step(second)
        earlier = set(_walk(self._previous[end], self._previous, lambda step: step is start))
        earlier.discard(start)
        return earlier.intersection(
            _walk(self._next[start], self._next, lambda s: s not in earlier)
        )

    def always_precedes(self, first: ast.AST, second: ast.AST) -> bool:
        """Whether every way to the second node, from the start of its frame, passes the first."""
        start, end = self.step(first), self.step(second)
        earlier = _walk(self._previous[end], self._previous, lambda step: step is start)
        return self._starts[self._frame(second)] not in earlier

    def is_always_bound(self, variable: Variable, at: ast.AST) -> bool:
        """Whether every way to a node binds a variable. One of an outer scope is taken to be."""
        if not self._is_tracked(variable, at):
            return True
        earlier = _walk(self._previous[self.step(at)], self._previous, self._overwrites(variable))
        start = self._starts[self._frame(at)]
        return start in self._binders_of(variable) or start not in earlier

    def step(self, node: ast.AST) -> ast.AST:
        """Return the step in which a node runs. That of a compound statement is its first."""
        frame = self._frame(node)
        if frame not in self._starts:
            self._build(frame)
        if isinstance(node, ast.arg):
            return self._starts[frame]
        while node not in self._steps:
            if isinstance(node, ast.stmt):
                return _first_step(node)
            node = self._file.parent(node) or self._starts[frame]
        return node

    def _frame(self, node: ast.AST) -> ast.AST:
        frame = self._scopes.scope(node)
        while isinstance(frame, Comprehension | ast.Lambda):
            frame = self._scopes.scope(frame)
        return frame

    def _is_tracked(self, variable: Variable, at: ast.AST) -> bool:
        return variable.scope is self._scopes.frame(at) is self._frame(at)

    def _is_own(self, variable: Variable, at: ast.AST) -> bool:
        return self._is_tracked(variable, at) and not self._scopes.is_read_elsewhere(variable)

    def _is_exported(self, variable: Variable) -> bool:
        return self._exports_globals and variable.scope is self._file.tree

    def _reads_from(
        self, variable: Variable, at: ast.AST, starts: Iterable[ast.AST]
    ) -> list[ast.Name] | None:
        if not self._is_own(variable, at):
            return None
        later = set(_walk(starts, self._next, self._overwrites(variable)))
        if self._is_exported(variable) and any(isinstance(step, _End) for step in later):
            return None
        return [read for read in self._scopes.reads(variable) if self.step(read) in later]

    def _overwrites(self, variable: Variable) -> Callable[[ast.AST], bool]:
        binders = self._binders_of(variable)
        return lambda step: not all(map(self._is_optional, binders.get(step, ())))

    def _is_optional(self, binding: ast.AST) -> bool:
        """Whether its step can run without making this binding."""
        parent = self._file.parent(binding)
        is_annotation = isinstance(parent, ast.AnnAssign) and parent.value is None
        return is_annotation or isinstance(parent, ast.NamedExpr | ast.pattern | ast.match_case)

    def _binders_of(self, variable: Variable) -> Mapping[ast.AST, Sequence[ast.AST]]:
        if variable not in self._binders:
            binders = defaultdict(list)
            for binding in self._scopes.bindings(variable):
                binders[self.step(binding)].append(binding)
            self._binders[variable] = binders
        return self._binders[variable]

    def _build(self, frame: ast.AST) -> None:
        assert isinstance(frame, ast.Module | ast.ClassDef | Function)
        start, end = ast.Pass(), (_End(),)
        self._starts[frame] = start
        self._link(start, self._block(frame.body, end, _Jumps(on_return=end)), _Jumps(end))

    def _link(self, step: ast.AST, targets: Iterable[ast.AST], jumps: _Jumps) -> None:
        self._steps.add(step)
        # A step may raise before it has bound anything, so those before it lead there too.
        for target in (*targets, *jumps.on_raise):
            self._next[step].add(target)
            self._previous[target].add(step)

    def _block(
        self, block: Sequence[ast.stmt], after: tuple[ast.AST, ...], jumps: _Jumps
    ) -> tuple[ast.AST, ...]:
        """Link a block that goes on to `after`, and return the steps that it starts with."""
        for statement in reversed(block):
            self._after[statement] = (*after, *jumps.on_raise)
            self._statement(statement, after, jumps)
            after = (_first_step(statement),)
        return after

    def _statement(self, node: ast.stmt, after: tuple[ast.AST, ...], jumps: _Jumps) -> None:
        match node:
            case ast.If():
                body, other = (self._block(b, after, jumps) for b in (node.body, node.orelse))
                self._link(node.test, body + other, jumps)
            case ast.While():
                inside = jumps._replace(on_break=after, on_continue=(node.test,))
                body = self._block(node.body, (node.test,), inside)
                self._link(node.test, body + self._block(node.orelse, after, jumps), jumps)
            case ast.For() | ast.AsyncFor():
                again = (node.target, *self._block(node.orelse, after, jumps))
                inside = jumps._replace(on_break=after, on_continue=again)
                self._link(node.target, self._block(node.body, again, inside), jumps)
                self._link(node.iter, again, jumps)
            case ast.With() | ast.AsyncWith():
                inside = jumps._replace(on_raise=jumps.on_raise + after)
                inside = inside if may_swallow(node) else jumps
                following = self._block(node.body, after, inside)
                for item in reversed(node.items):
                    self._link(item, following, inside)
                    following = (item,)
            case ast.Try() | ast.TryStar():
                self._try(node, after, jumps)
            case ast.Match():
                for case in reversed(node.cases):
                    self._link(
                        case, self._block(case.body, self._after[node], jumps) + after, jumps
                    )
                    after = (case,)
                self._link(node.subject, after, jumps)
            case ast.Return():
                self._link(node, jumps.on_return, jumps)
            case ast.Raise():
                self._link(node, (), jumps)
            case ast.Break():
                self._link(node, jumps.on_break, jumps)
            case ast.Continue():
                self._link(node, jumps.on_continue, jumps)
            case _:
                self._link(node, after, jumps)

    def _try(self, node: ast.Try | ast.TryStar, after: tuple[ast.AST, ...], jumps: _Jumps) -> None:
        if node.finalbody:
            onward = tuple(step for steps in (after, *jumps) for step in steps)
            after = self._block(node.finalbody, onward, jumps)
            jumps = _Jumps(after, after, after, after)
        for handler in node.handlers:
            self._link(handler, self._block(handler.body, after, jumps), jumps)
        inside = jumps._replace(on_raise=(*node.handlers, *jumps.on_raise))
        body = self._block(node.body, self._block(node.orelse, after, jumps), inside)
        self._link(node, body, inside)


def parts_of(step: ast.AST) -> list[ast.AST]:
    """Return the code that a step runs, without any block that belongs to it."""
    match step:
        case ast.Try() | ast.TryStar():
            return []
        case ast.ExceptHandler():
            return [step.type] if step.type else []
        case ast.match_case():
            return [step.pattern, *([step.guard] if step.guard else [])]
    return [step]


def _first_step(statement: ast.stmt) -> ast.AST:
    match statement:
        case ast.If() | ast.While():
            return statement.test
        case ast.For() | ast.AsyncFor():
            return statement.iter
        case ast.With() | ast.AsyncWith():
            return statement.items[0]
        case ast.Match():
            return statement.subject
    return statement


def may_swallow(node: ast.With | ast.AsyncWith) -> bool:
    """Whether the block is one that is written to end in an exception."""
    text = " ".join(ast.unparse(item.context_expr) for item in node.items).lower()
    return "suppress" in text or "raises" in text


def _walk(
    starts: Iterable[ast.AST],
    edges: Mapping[ast.AST, set[ast.AST]],
    stops: Callable[[ast.AST], bool],
) -> Iterator[ast.AST]:
    """Yield each step that can be reached, going no further than those where it `stops`."""
    pending = list(starts)
    seen = set(pending)
    while pending:
        yield (step := pending.pop())
        if not stops(step):
            fresh = edges.get(step, set()) - seen
            seen |= fresh
            pending += fresh
