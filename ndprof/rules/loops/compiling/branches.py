"""Branches on a setting, such as `if has_friction:`, of which the run took only one side.

Nothing is known of the other side, and its names may not even exist. So only the side that ran is
compiled, and the caller makes the test.
"""

import ast
from collections.abc import Iterator, Sequence

from ndprof.source.module import Module
from ndprof.source.scopes import bound_name

_SETTING = (ast.Attribute, ast.BoolOp, ast.Compare, ast.Constant, ast.Name, ast.UnaryOp)


class Branches:
    def __init__(self, module: Module, code: Sequence[ast.AST]) -> None:
        self._module = module
        nodes = [inner for each in code for inner in ast.walk(each)]
        stored = (each for each in nodes if isinstance(getattr(each, "ctx", None), ast.Store))
        self._changed = {bound_name(each) or getattr(each, "attr", "") for each in stored}
        #: The side that ran, for each such `if`, in the order in which they are come to.
        self.taken: dict[ast.If, list[ast.stmt]] = {}
        #: The simple statements and the headers that are left.
        self.parts = list(self._parts(code, is_sure=True))

    @property
    def tests(self) -> list[str]:
        tests = (
            each.test if side is each.body else ast.UnaryOp(ast.Not(), each.test)
            for each, side in self.taken.items()
        )
        forms = (f"({ast.unparse(t)})" if type(t) is ast.BoolOp else ast.unparse(t) for t in tests)
        return list(dict.fromkeys(forms))

    def _parts(self, code: Sequence[ast.AST], *, is_sure: bool) -> Iterator[ast.AST]:
        """A test can be made beforehand only if no other one stands in its way."""
        for node in code:
            match node:
                case ast.If() if is_sure and (side := self._side(node)) is not None:
                    self.taken[node] = side
                    yield from self._parts(side, is_sure=True)
                case ast.If(test, body, orelse):
                    yield from self._parts([test, *body, *orelse], is_sure=False)
                case ast.For(target, items, body, orelse):
                    yield from self._parts([target, items, *body, *orelse], is_sure=is_sure)
                case ast.While(test, body, orelse):
                    yield from self._parts([test, *body, *orelse], is_sure=is_sure)
                case _:
                    yield node

    def _side(self, branch: ast.If) -> list[ast.stmt] | None:
        seen = self._module.seen
        parts = [each for each in ast.walk(branch.test) if isinstance(each, ast.expr)]
        names = {getattr(each, "id", getattr(each, "attr", None)) for each in parts}
        is_setting = all(isinstance(each, _SETTING) for each in parts)
        if not is_setting or names & self._changed or seen.rows_in(branch.test):
            return None
        sides = branch.body, branch.orelse
        active = [side for side in sides if any(map(seen.is_active, side))]
        idle = [statement for side in sides if side not in active for statement in side]
        if active[1:] or (idle and not self._would_show(idle)):
            return None
        return active[0] if active else None if branch.orelse else []

    def _would_show(self, block: Sequence[ast.stmt]) -> bool:
        """Arithmetic on single numbers may have run without leaving a trace."""
        qualified = self._module.scopes.qualified
        nodes = [inner for each in block for inner in ast.walk(each)]
        called = (qualified(each.func) or "" for each in nodes if isinstance(each, ast.Call))
        is_indexed = any(isinstance(each, ast.Subscript) for each in nodes)
        return is_indexed or any(
            name.startswith(("builtins.print", "matplotlib", "numpy")) for name in called
        )
