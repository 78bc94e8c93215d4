"""What the modules that `lowering` calls on may ask of it."""

import ast
from collections.abc import Callable, Sequence
from typing import Protocol

from ndprof.rules.loops.nests.nest import Nest, Statement
from ndprof.source.module import Module


class _Frame(Protocol):
    @property
    def module(self) -> Module: ...


class Lowerer(Protocol):
    nest: Nest
    out: list[Statement]
    counters: set[str]

    @property
    def frame(self) -> _Frame: ...
    def expression(self, node: ast.expr) -> ast.expr: ...
    def assign(self, target: ast.expr, value: ast.expr) -> None: ...
    def collected(self, fill: Callable[[], object]) -> list[Statement]: ...
    def keep(self, value: ast.expr, wish: str) -> ast.expr: ...
    def block(self, statements: Sequence[ast.stmt]) -> list[Statement]: ...
