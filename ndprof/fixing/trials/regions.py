"""The piece of code that a trial runs in a candidate's place, and what counts after it."""

import ast
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ndprof.fixing.trials.records import LONGEST_OLD_SECONDS, TOO_LONG
from ndprof.rules.candidate import Candidate
from ndprof.rules.loops.busy import unprofiled_nanoseconds
from ndprof.source.aliases import origins
from ndprof.source.edits import Edit, edited
from ndprof.source.effects import effects, is_path
from ndprof.source.module import Module
from ndprof.source.scopes import Function, is_read
from ndprof.source.values import runs

_SUSPENDS = (ast.Await, ast.Yield, ast.YieldFrom, ast.AsyncFor, ast.AsyncWith)
#: What these do outside the process passes through Python, where a trial can stop it.
_COMPUTING_PACKAGES = {"numpy", "pandas", "scipy", "skimage", "tqdm", "xarray"} | (
    sys.stdlib_module_names
    - {"concurrent", "ctypes", "dbm", "mmap", "multiprocessing", "sqlite3", "threading", "tkinter"}
)


@dataclass(frozen=True)
class Region:
    """Neighbouring statements, or one expression."""

    module: Module
    nodes: tuple[ast.stmt, ...] | tuple[ast.expr]

    @property
    def is_expression(self) -> bool:
        return isinstance(self.nodes[0], ast.expr)

    @cached_property
    def obstacle(self) -> str:
        """Why it cannot be run twice, if it cannot."""
        if any(isinstance(node, _SUSPENDS) for node in self._inner):
            return "it hands control to other code"
        if self.seconds_an_entry > LONGEST_OLD_SECONDS:
            return TOO_LONG
        seen = self.module.seen
        stacks = seen.stacks_in(*self.nodes) if self.is_guarded else ()
        called = (call.name for call in seen.context.data.library_calls if call.stack in stacks)
        others = (name for name in called if name.partition(".")[0] not in _COMPUTING_PACKAGES)
        return next((f"it calls {name}" for name in others), "")

    @cached_property
    def seconds_an_entry(self) -> float:
        """About how long it takes once. In doubt this is too low, so that a trial is made."""
        module, first = self.module, self.nodes[0]
        block = module.file.block(first) if isinstance(first, ast.stmt) else []
        counts = (runs(module, each) for each in block if not hasattr(each, "body"))
        entries = max(counts, default=0) or runs(module, first)
        return unprofiled_nanoseconds(module, *self.nodes) / entries / 1e9 if entries else 0

    @cached_property
    def is_guarded(self) -> bool:
        """Whether the source leaves it open that it has effects outside the process."""
        does = effects(self.module, *self.nodes)
        return does.unknown or does.interacts

    @cached_property
    def inputs(self) -> list[str]:
        """The variables that it reads from before, and the arrays that are their attributes."""
        module, found = self.module, dict.fromkeys(self._reads)
        for node in self._inner:
            if isinstance(node, ast.Attribute) and is_path(node) and module.seen.arrays(node):
                root, *steps = ast.unparse(node).split(".")
                if root in self._reads and not any(map(module.project.is_property, steps)):
                    found[ast.unparse(node)] = None
        return list(found)

    def live(self, names: Sequence[str]) -> list[str]:
        """Return those of some names whose values may be read after it."""
        last = self.module.file.statement(self.nodes[-1])
        names = [name for name in names if self._bindings(name)]
        if self.is_expression:
            return names
        jumps = [node for node in self._inner if isinstance(node, ast.Break | ast.Continue)]
        ends = [last, *(loop for jump in jumps if (loop := self._loop_left_by(jump)))]
        return [n for n in names if any(self.module.flow.is_live_after(end, n) for end in ends)]

    def has_variables(self, names: Iterable[str]) -> bool:
        """Whether any of the names stands for data here, and not for an import or a function."""
        return any(map(self._bindings, names))

    def is_for_numpy(self, name: str) -> bool:
        """Whether a name is afterwards only an argument of NumPy's functions."""
        module = self.module
        reads = module.flow.reads_after(module.file.statement(self.nodes[-1]), name)
        calls = map(module.file.parent, reads or ())
        names = (
            isinstance(each, ast.Call) and module.scopes.qualified(each.func) for each in calls
        )
        return bool(reads) and all(each and each.startswith("numpy.") for each in names)

    def is_shared(self, name: str) -> bool:
        """Whether a variable outlasts the function that the region is in."""
        scopes = self.module.scopes
        return scopes.variable(name, self.nodes[0]).scope is not scopes.frame(self.nodes[0])

    @cached_property
    def held(self) -> list[str]:
        """The inputs whose objects were not made here, so that others may see what they become."""
        return [
            name
            for name, read in self._reads.items()
            if not all(origin.is_new for origin in origins(self.module, read))
        ]

    @cached_property
    def free(self) -> list[str]:
        """The inputs that may have any value. A rule may know what `np.zeros` has made, say."""
        file = self.module.file

        def is_made_by_numpy(binding: ast.AST) -> bool:
            statement = file.statement(binding)
            calls = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
            names = [self.module.scopes.qualified(function) or "" for function in calls]
            is_numpy = any(name.startswith("numpy.") for name in names)
            return (
                isinstance(statement, ast.Assign)
                and is_numpy
                and not effects(self.module, statement).draws
            )

        return [
            name
            for name, read in self._reads.items()
            if not all(map(is_made_by_numpy, self._outer_definitions(read)))
        ]

    @cached_property
    def parameters(self) -> list[str]:
        """The inputs that are parameters, and from which nothing else has been computed."""
        scopes, inside = self.module.scopes, set(self._inner)
        return [
            name
            for name, read in self._reads.items()
            if all(isinstance(each, ast.arg) for each in self._bindings(name))
            and inside.issuperset(scopes.reads(scopes.variable_of(read)))
        ]

    @cached_property
    def names(self) -> set[str]:
        return {node.id for node in self._inner if isinstance(node, ast.Name)}

    def rewritten(self, edits: Sequence[Edit]) -> list[ast.stmt] | list[ast.expr]:
        """Return its code after edits that lie within it. Raises `SyntaxError` for an `elif`."""
        file, first = self.module.file, self.nodes[0]
        start = min(file.start(first), *(edit.start for edit in edits))
        end = max(file.end(self.nodes[-1]), *(edit.end for edit in edits))
        text = edited(file, edits, start, end)
        if isinstance(first, ast.expr):
            return [ast.parse(f"({text}\n)", mode="eval").body]
        indent = file.indent_of(first)
        text = indent + text if start == file.start(first) else text
        if not indent:
            return ast.parse(text).body
        match ast.parse(f"if True:\n{text}\n{indent}pass").body:
            case [ast.If(body=body)]:
                return body[:-1]
        raise SyntaxError("the edits leave the block")

    @cached_property
    def _inner(self) -> list[ast.AST]:
        return [inner for node in self.nodes for inner in ast.walk(node)]

    @cached_property
    def _reads(self) -> dict[str, ast.Name]:
        module = self.module
        return {
            node.id: node
            for node in reversed(self._inner)
            if isinstance(node, ast.Name)
            and is_read(node, module.file.parent(node))
            and any(
                not isinstance(each, ast.alias | Function) for each in self._outer_definitions(node)
            )
        }

    def _outer_definitions(self, read: ast.Name) -> list[ast.AST]:
        inside = set(self._inner)
        return [each for each in self.module.flow.definitions(read) if each not in inside]

    def _bindings(self, name: str) -> Sequence[ast.AST]:
        scopes = self.module.scopes
        found = scopes.bindings(scopes.variable(name, self.nodes[0]))
        return [each for each in found if not isinstance(each, ast.alias | Function)]

    def _loop_left_by(self, jump: ast.stmt) -> ast.stmt | None:
        """Return the statement after which a jump out of the region goes on."""
        loop = next(
            a for a in self.module.file.ancestors(jump) if isinstance(a, ast.For | ast.While)
        )
        if loop in self._inner:
            return None
        return loop if isinstance(jump, ast.Break) else loop.body[-1]


def region_of(candidate: Candidate) -> Region | None:
    """Return the code to run in its place, or None if what it changes lies too far apart."""
    module, site, statements = candidate.module, candidate.rewrite.site, candidate.region
    region = Region(module, tuple(statements))
    frame = module.scopes.frame(statements[0])
    is_apart = module.scopes.frame(module.file.statement(site)) is not frame or not all(
        any(module.file.is_within(node, each) for each in statements)
        for node in (site, *candidate.rewrite.affected)
        if isinstance(node, ast.expr | ast.stmt)
    )
    if is_apart or isinstance(frame, ast.ClassDef) or candidate.rewrite.hope:
        return None
    # Disjoint arrays are known by their names at the first statement.
    if candidate.rewrite.disjoint or candidate.rewrite.spanned:
        return region
    around = _expressions_around(module, site, candidate.rewrite.draft.edits)
    expressions = [Region(module, (each,)) for each in around]
    # A whole statement shows what the value is used for, but a block would hide a small gain.
    is_plain = not hasattr(statements[0], "body") and module.scopes.frame(site) is frame
    choices = [region, *expressions] if is_plain else [*expressions, region]
    return min(choices, key=lambda each: (bool(each.obstacle), each.is_guarded))


def _expressions_around(module: Module, site: ast.AST, edits: list[Edit]) -> Iterator[ast.expr]:
    """Yield the values that hold every edit and run in the site's frame, from the outside in."""
    file, frame = module.file, module.scopes.frame(site)
    for node in reversed([site, *file.ancestors(site)]):
        if not (isinstance(node, ast.expr) and _is_value(node)):
            continue
        holds_all = all(file.start(node) <= e.start and e.end <= file.end(node) for e in edits)
        if holds_all and module.scopes.frame(node) is frame:
            yield node


def _is_value(node: ast.expr) -> bool:
    """Whether it means the same as the body of a `lambda`."""
    parts = [node, *getattr(node, "elts", ())]
    return (
        isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        and not any(isinstance(part, ast.Starred | ast.Slice) for part in parts)
        and not any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node))
    )
