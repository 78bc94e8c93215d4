"""A `for`, a `while` or a comprehension, as what runs some code again and again."""

import ast
from collections.abc import Iterator, Sequence
from functools import cached_property

from ndprof.source.activity import JUMPS
from ndprof.source.draft import Draft, Filling
from ndprof.source.effects import Disjoint, Effects, effects, is_path, leaves_alone
from ndprof.source.iterators import reads_no_iterator
from ndprof.source.module import Module
from ndprof.source.scopes import Comprehension, Function
from ndprof.source.switches import is_at_hand
from ndprof.source.temporaries import runs_first
from ndprof.source.values import computes, runs

LoopNode = ast.For | ast.While | Comprehension
_JUMPS = (*JUMPS, ast.Assert)


class Repetition:
    def __init__(self, module: Module, node: LoopNode) -> None:
        self.module = module
        self.node = node
        #: New code that runs once goes before this.
        self.statement = module.file.statement(node)

    @classmethod
    def at(cls, module: Module, node: ast.AST) -> "Repetition | None":
        """Return the loop that a node is, if code can be put before it."""
        if isinstance(node, ast.For | ast.While):
            return cls(module, node)
        if not isinstance(node, Comprehension) or module.scopes.frame(node.generators[0]) is node:
            return None
        return cls(module, node) if runs_first(module, node) else None

    @cached_property
    def outer(self) -> "Repetition | None":
        """The next loop around it in the same function."""
        for node in self.module.file.ancestors(self.node):
            if isinstance(node, Function | ast.Lambda | ast.ClassDef):
                return None
            if loop := Repetition.at(self.module, node):
                return loop
        return None

    @cached_property
    def change(self) -> Effects:
        """What its passes may do. The variables of comprehensions count as bound."""
        nodes = ast.walk(self.node)
        targets = (each.target for each in nodes if isinstance(each, ast.comprehension))
        return effects(self.module, self.node, *targets)

    @cached_property
    def parts(self) -> list[ast.AST]:
        """The code that runs on each pass."""
        match self.node:
            case ast.For() | ast.While():
                return [*self.node.body]
            case ast.DictComp():
                return list(filter(None, [self.node.key, self.node.value]))  # `**` has no value
        return [self.node.elt]

    def expressions(self) -> Iterator[ast.expr]:
        """Yield the expressions of its passes, in their order and each before its parts."""
        pending = self.parts[::-1]
        while pending:
            node = pending.pop()
            if isinstance(node, Function | ast.Lambda | ast.ClassDef | ast.JoinedStr):
                continue
            if isinstance(node, ast.expr) and isinstance(
                getattr(node, "ctx", ast.Load()), ast.Load
            ):
                yield node
            pending += [*ast.iter_child_nodes(node)][::-1]

    def leaves_alone(self, value: Effects) -> Disjoint | None:
        return leaves_alone(self.module, self.change, value)

    @cached_property
    def entries(self) -> int:
        """About how often the loop began: as often as the ops beside it ran."""
        beside = [s for s in self.module.file.block(self.statement) if s is not self.statement]
        simple = [statement for statement in beside if not hasattr(statement, "body")]
        header = [self.iterable] if self.iterable else []
        return min(
            filter(None, (runs(self.module, node) for node in [*simple, *header])), default=1
        )

    @property
    def iterable(self) -> ast.expr | None:
        if isinstance(self.node, ast.While):
            return None
        return self.node.iter if isinstance(self.node, ast.For) else self.node.generators[0].iter

    def reaches_on_first_pass(self, node: ast.expr) -> bool:
        """Whether a first pass always gets as far as the node, unless it raises before."""
        file = self.module.file
        if isinstance(self.node, Comprehension):
            only, *others = self.node.generators
            between = [each for each in file.ancestors(node) if file.is_within(each, self.node)][
                :-1
            ]
            is_guarded = any(
                isinstance(each, ast.IfExp | ast.BoolOp | Comprehension) for each in between
            )
            return not (others or only.ifs or is_guarded)
        statement = file.statement(node)
        if statement not in self.node.body or not runs_first(self.module, node):
            return False
        earlier = self.node.body[: self.node.body.index(statement)]
        return not any(isinstance(each, _JUMPS) for s in earlier for each in ast.walk(s))

    def has_passes(self, draft: Draft) -> str | None:
        """Return code that tells whether it has any pass: "" if it always has, None if none can."""
        scopes, iterable = self.module.scopes, self.iterable
        if isinstance(self.node, ast.While):
            return self._first_test(draft, self.node.test)
        while (
            isinstance(iterable, ast.Call)
            and scopes.qualified(iterable.func) == "builtins.enumerate"
        ):
            iterable = next(iter(iterable.args), None)
        if isinstance(iterable, ast.Call) and scopes.qualified(iterable.func) == "builtins.range":
            if not effects(self.module, iterable).is_pure:
                return None
            literals = [each.value for each in iterable.args if isinstance(each, ast.Constant)]
            if len(literals) == len(iterable.args):
                return "" if range(*literals) else None  # type: ignore[arg-type]
            if len(iterable.args) == 1 and not isinstance(iterable.args[0], ast.Starred):
                return draft.fill("count > 0", {"count": iterable.args[0]})
            return draft.text(iterable)
        if iterable is not None and is_path(iterable) and self._is_sized(iterable):
            return draft.fill("len(items)", {"items": iterable})
        return None

    def guard_for(self, draft: Draft, uses: Sequence[ast.expr]) -> str | None:
        """Return the same for whether an operand of its passes can be used before it."""
        if is_at_hand(self.module, uses[0], self.statement):
            return ""
        return self.has_passes(draft) if any(map(self.reaches_on_first_pass, uses)) else None

    def prepare(self, draft: Draft, name: str, value: Filling, guard: str) -> None:
        """Assign a value before it, if a guard holds."""
        draft.insert_before(self.statement, guarded_assignment(draft, name, value, guard))

    def _first_test(self, draft: Draft, test: ast.expr) -> str | None:
        if isinstance(test, ast.Constant):
            return "" if test.value else None
        module = self.module
        is_plain = effects(module, test).is_pure and reads_no_iterator(module, test)
        return draft.text(test) if is_plain and not computes(module, test) else None

    def _is_sized(self, iterable: ast.expr) -> bool:
        names = {each.name for each in self.module.seen.types(iterable)}
        return bool(names) and names <= {"list", "numpy.ndarray", "tuple"}


def guarded_assignment(draft: Draft, name: str, value: Filling, guard: str) -> str:
    """Return the line that gives a name its value, or None where a guard fails."""
    template = "name = value if guard else None" if guard else "name = value"
    return draft.fill(template, {"name": name, "value": value, "guard": guard})
