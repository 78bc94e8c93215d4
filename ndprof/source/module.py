"""One file of the program, with all that is known of it, and the set of such files."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ndprof.graph.context import Context
from ndprof.model.data import Source, text_digest
from ndprof.model.record import NOWHERE
from ndprof.source.control_flow import ControlFlow
from ndprof.source.file import SourceFile
from ndprof.source.imports import QuietFiles
from ndprof.source.observations import Observations
from ndprof.source.places import FilePlaces, Places
from ndprof.source.scopes import Scopes, Variable, is_read

Node = TypeVar("Node")
Answer = TypeVar("Answer")
Definition = tuple["Module", ast.FunctionDef | ast.Lambda]
#: Through how many modules a name is followed, which also ends imports in a circle.
_MOST_HOPS = 6
_UNREADABLE = (OSError, RecursionError, SyntaxError, ValueError)


class Helper(NamedTuple):
    """A function of the program, as one call reaches it."""

    module: Module
    function: ast.FunctionDef | ast.Lambda
    #: The expression at the call for each parameter. One that takes its default is missing.
    arguments: dict[str, ast.expr]


class Module:
    def __init__(self, project: Project, file: SourceFile, *, is_cell: bool = False) -> None:
        self.project = project
        self.file = file
        #: The installed package that holds it, or "" for the user's own code.
        self.library = project.libraries.get(file.filename, "")
        self.answers: dict[tuple[object, object], Any] = {}
        self.scopes = Scopes(file, is_cell=is_cell)
        is_script = file.filename in project.scripts and not is_cell
        self.flow = ControlFlow(file, self.scopes, exports_globals=not is_script)
        places = FilePlaces(project.places, file.filename)
        self.seen = Observations(file, self.scopes, self.flow, places)

    @cached_property
    def members(self) -> Mapping[str, list[ast.AST]]:
        """By name, what its classes' bodies define and what it assigns to attributes."""
        found: defaultdict[str, list[ast.AST]] = defaultdict(list)
        for node in self.file.children:
            match node, self.file.parent(node):
                case (ast.Attribute(_, name, ast.Store()), _) | (
                    ast.FunctionDef(name),
                    ast.ClassDef(),
                ):
                    found[name].append(node)
                case ast.Assign([ast.Name(name) as target]), ast.ClassDef():
                    found[name].append(target)
        return found

    def helper(self, call: ast.Call) -> Helper | None:
        """Return the program's own function that a call always runs, if the source tells."""
        found = self.function(call.func)
        if found is None or any(isinstance(argument, ast.Starred) for argument in call.args):
            return None
        module, function = found
        is_method = isinstance(module.file.parent(function), ast.ClassDef) and _is_plain(function)
        given = [call.func.value] if is_method and isinstance(call.func, ast.Attribute) else []
        given += call.args
        names = [parameter.arg for parameter in function.args.posonlyargs + function.args.args]
        keywords = {keyword.arg or "": keyword.value for keyword in call.keywords}
        if len(given) > len(names) or "" in keywords or function.args.kwarg:
            return None
        return Helper(module, function, dict(zip(names, given, strict=False)) | keywords)

    def with_helpers(self, root: ast.AST) -> Iterator[tuple[Module, ast.AST]]:
        """Yield the nodes of some code, and of the program's functions that it calls."""
        pending, visited = [(self, root)], {root}
        while pending:
            module, root = pending.pop()
            for node in ast.walk(root):
                yield module, node
                helper = module.helper(node) if isinstance(node, ast.Call) else None
                if helper and helper.function not in visited:
                    visited.add(helper.function)
                    pending.append((helper.module, helper.function))

    def function(self, callee: ast.expr) -> Definition | None:
        """Return the function or method that an expression names, unless a decorator wraps it."""
        if (name := self.scopes.qualified(callee)) and (found := self._imported(name, 0)):
            return found
        if isinstance(callee, ast.Name):
            return self._defined(callee.id, callee, 0)
        return self._method(callee) if isinstance(callee, ast.Attribute) else None

    def _imported(self, dotted: str, hops: int) -> Definition | None:
        stem, dot, name = dotted.rpartition(".")
        module = self.project.imported(stem if stem.strip(".") else stem + dot, self)
        if module is None or hops > _MOST_HOPS:
            return None
        return module._defined(name, module.file.tree, hops + 1)

    def _defined(self, name: str, at: ast.AST, hops: int) -> Definition | None:
        match self.scopes.bindings(self.scopes.variable(name, at)):
            case [ast.FunctionDef(decorator_list=[]) as function]:
                return None if self.project.is_set_from_outside(name) else (self, function)
            case [ast.alias()] if hops and not self._starred(name, hops):
                return self._imported(self.scopes.meaning(name, at) or "", hops)
            case [target]:
                match self.file.parent(target):
                    case ast.Assign(value=ast.Lambda() as anonymous):
                        return self, anonymous
            case [] if not name.startswith("_"):
                return self._starred(name, hops)
        return None

    def _starred(self, name: str, hops: int) -> Definition | None:
        """The last `import *` that has a name gives it, so each until then must be known."""
        for dotted in reversed(self.scopes.stars):
            source = self.project.imported(dotted, self)
            if source is None or hops > _MOST_HOPS or "__all__" in source.scopes.names:
                return None
            if source.scopes.bindings(Variable(source.file.tree, name)) or source.scopes.stars:
                return source._defined(name, source.file.tree, hops + 1)
        return None

    def _method(self, callee: ast.Attribute) -> Definition | None:
        """Only `self.name` and `Class.name` are followed, and only if no other class has it."""
        match self.project.members(callee.attr), callee.value:
            case [ast.FunctionDef() as method], ast.Name() as receiver:
                owner, variable = self.file.parent(method), self.scopes.variable_of(receiver)
            case _:
                return None
        decorators = [self.scopes.qualified(each) for each in method.decorator_list]
        is_static = decorators == ["builtins.staticmethod"]
        if owner is None or (decorators and not is_static):
            return None
        scope = self.scopes.frame(callee)
        is_self = (
            isinstance(scope, ast.FunctionDef)
            and self.file.parent(scope) is owner
            and [parameter.arg for parameter in scope.args.args[:1]] == [receiver.id]
        )
        is_class = is_static and self.scopes.bindings(variable) == [owner]
        return (self, method) if is_self or is_class else None


def _is_plain(function: ast.FunctionDef | ast.Lambda) -> bool:
    return not getattr(function, "decorator_list", ())


def is_generator(function: ast.AST) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))


def remembered(question: Callable[[Module, Node], Answer]) -> Callable[[Module, Node], Answer]:
    """Keep each answer for as long as its module lives. No caller may change one."""

    @functools.wraps(question)
    def answer(module: Module, node: Node) -> Answer:
        if (question, node) not in module.answers:
            module.answers[question, node] = question(module, node)
        found: Answer = module.answers[question, node]
        return found

    return answer


def unless_circular(
    question: Callable[[Module, Node], Answer | None],
) -> Callable[[Module, Node], Answer | None]:
    """Remember answers, and give None to a question that comes up again while it is answered."""

    @functools.wraps(question)
    def answer(module: Module, node: Node) -> Answer | None:
        if (question, node) not in module.answers:
            module.answers[question, node] = None
            module.answers[question, node] = question(module, node)
        found: Answer | None = module.answers[question, node]
        return found

    return answer


class Project:
    """The files of a profile. One is read only if it still is the code that ran."""

    def __init__(self, context: Context, contents: Mapping[str, bytes] | None = None) -> None:
        """`contents` holds, by real path, any text that ran in the place of a file's own."""
        self.context = context
        self._contents = contents or {}
        data = context.data
        self.places = Places(context)
        self.libraries = {frame.filename: frame.library for frame in data.frames}
        self._sources = {source.filename: source for source in data.sources}
        self._modules: dict[str, Module | None] = {}
        self._named: dict[tuple[str, ...], Module | None] = {}

    @cached_property
    def scripts(self) -> frozenset[str]:
        """The files whose top level ran as the program, and not for an import."""
        data = self.context.data
        is_called = [False] * (len(data.stacks) + 1)
        started: set[str] = set()
        called: set[str] = set()
        for index, node in enumerate(data.stacks):
            frame = data.frames[node.frame]
            above = node.parent != NOWHERE and is_called[node.parent]
            is_called[index] = above or not frame.library or "importlib" in frame.filename
            if frame.function == "<module>":
                (called if above else started).add(frame.filename)
        return frozenset(started - called)

    @cached_property
    def has_unplaced_calls(self) -> bool:
        """Whether some ops were counted without their stack, and so could be any node's."""
        return bool(self.places.rows.get(NOWHERE))

    def modules(self, least_ns: float = 0, *, libraries: bool = False) -> Iterator[Module]:
        """Yield the user's files, or else the libraries', under which so much time was spent."""
        for filename in self._sources:
            if bool(self.libraries.get(filename)) == libraries:
                places = FilePlaces(self.places, filename)
                is_costly = not least_ns or places.nanoseconds_under(places.spans) >= least_ns
                if is_costly and (module := self.module(filename)):
                    yield module

    @cached_property
    def own_modules(self) -> list[Module]:
        return list(self.modules())

    def module(self, filename: str) -> Module | None:
        if filename not in self._modules:
            source = self._sources.get(filename)
            try:
                self._modules[filename] = self._load(source) if source else None
            except _UNREADABLE:
                self._modules[filename] = None
        return self._modules[filename]

    def imported(self, dotted: str, by: Module) -> Module | None:
        """Return the user's module of that name, if it is the only one that it can be."""
        name = dotted.lstrip(".")
        folders = Path(by.file.filename).parents
        level = len(dotted) - len(name)
        if level > len(folders) or not dotted:
            return None
        tail = (*(folders[level - 1].parts if level else ()), *filter(None, name.split(".")))
        if tail not in self._named:
            self._named[tail] = self._ending_in(tail, is_whole=level > 0)
        return self._named[tail]

    def readable(self, dotted: str, by: Module) -> Module | None:
        """Return the same, or else such a file that ran no op, as one of settings does."""
        if found := self.imported(dotted, by):
            return found
        paths = self._quiet.named(dotted, Path(self.context.data.directory, by.file.filename))
        return self._quiet_module(paths[0]) if len(paths) == 1 else None

    def _ending_in(self, tail: tuple[str, ...], *, is_whole: bool) -> Module | None:
        paths = self._module_paths
        if found := [filename for filename, parts in paths.items() if parts[-len(tail) :] == tail]:
            return None if found[1:] else self.module(found[0])
        # A package that only passes names on has run no op, but one of its modules may have.
        packages = {
            parts[:end]
            for parts in paths.values()
            for end in range(len(tail), len(parts))
            if parts[end - len(tail) : end] == tail
        }
        if not is_whole and len(packages) != 1:
            return None
        stem = Path(*(tail if is_whole else packages.pop()))
        for filename in str(stem / "__init__.py"), f"{stem}.py":
            with contextlib.suppress(*_UNREADABLE):
                return Module(self, SourceFile.from_bytes(filename, self._content(filename)))
        return None

    def members(self, name: str) -> Sequence[ast.AST]:
        """Return the user's methods of that name, and the assignments to such an attribute."""
        return [node for _, node in self.named_members(name)]

    def defines(self, name: str) -> bool:
        """Whether one of the user's classes has a method of that name."""
        return bool(self.methods(name))

    def methods(self, name: str) -> Sequence[tuple[Module, ast.FunctionDef]]:
        """Return the methods of that name in the user's classes."""
        found = self.named_members(name)
        return [(module, node) for module, node in found if isinstance(node, ast.FunctionDef)]

    def is_set_from_outside(self, name: str) -> bool:
        """Whether a global of that name is assigned through its module, as in `config.dt = 1`."""
        found = self.named_members(name)
        return any(type(n) is ast.Attribute and module.scopes.qualified(n) for module, n in found)

    def named_members(self, name: str) -> list[tuple[Module, ast.AST]]:
        """Return the `members` of that name, each with its module."""
        quiet = filter(None, map(self._quiet_module, self._quiet.defining(name)))
        more = [(module, node) for module in quiet for node in module.members.get(name, ())]
        return [*self._members.get(name, ()), *more]

    @cached_property
    def _quiet(self) -> QuietFiles:
        own = (name for name in self._sources if not self.libraries.get(name))
        return QuietFiles({Path(self.context.data.directory, name) for name in own})

    def _quiet_module(self, path: Path) -> Module | None:
        if (filename := str(path)) not in self._modules:
            self._modules[filename] = None
            with contextlib.suppress(*_UNREADABLE):
                file = SourceFile.from_bytes(filename, self._content(filename))
                self._modules[filename] = Module(self, file)
        return self._modules[filename]

    @cached_property
    def generators(self) -> list[tuple[Module, ast.FunctionDef]]:
        """The user's functions that yield."""
        return [
            (module, node)
            for module in self.own_modules
            if "yield" in module.file.text
            for node in module.file.children
            if isinstance(node, ast.FunctionDef) and is_generator(node)
        ]

    def mentions(self, name: str) -> bool:
        """Whether the user's code reads an attribute of that name, or has it as a string."""
        return name in self._mentioned or name in self._quiet.mentioned

    def is_property(self, name: str) -> bool:
        """Whether reading an attribute of that name may run the user's code."""
        decorators = (getattr(member, "decorator_list", ()) for member in self.members(name))
        is_decorated = any("property" in ast.unparse(e) for e in chain.from_iterable(decorators))
        return is_decorated or name in self._descriptors

    @cached_property
    def _descriptors(self) -> set[str]:
        """The names to which a class's body assigns `property(...)`, or what may be like it."""
        has_own = self.defines("__get__") or self.defines("__set__")
        names = set()
        for module in self.own_modules:
            for node in module.file.children:
                match node, module.file.parent(node):
                    case ast.Assign([ast.Name(name)], ast.Call(maker)), ast.ClassDef():
                        names |= {name} if has_own or "property" in ast.unparse(maker) else set()
        return names

    @cached_property
    def _mentioned(self) -> set[object]:
        names: set[object] = set()
        for module in self.own_modules:
            for node in module.file.children:
                if isinstance(node, ast.Attribute) and is_read(node, module.file.parent(node)):
                    names.add(node.attr)
                elif isinstance(node, ast.Constant):
                    names.add(node.value)
        return names

    @cached_property
    def _members(self) -> dict[str, list[tuple[Module, ast.AST]]]:
        members: dict[str, list[tuple[Module, ast.AST]]] = defaultdict(list)
        for module in self.own_modules:
            for name, nodes in module.members.items():
                members[name] += ((module, node) for node in nodes)
        return members

    @cached_property
    def _module_paths(self) -> dict[str, tuple[str, ...]]:
        paths = {name: Path(name) for name in self._sources if not self.libraries.get(name)}
        return {
            name: path.parent.parts if path.stem == "__init__" else (*path.parent.parts, path.stem)
            for name, path in paths.items()
        }

    def _load(self, source: Source) -> Module | None:
        path = Path(self.context.data.directory, source.filename)
        if not path.is_file():
            lines = [text for _, text in source.lines]
            if text_digest(lines) != source.digest:
                return None
            return Module(self, SourceFile(source.filename, "\n".join([*lines, ""])), is_cell=True)
        file = SourceFile.from_bytes(source.filename, self._content(source.filename))
        is_same = text_digest(line.rstrip("\r\n") for line in file.lines) == source.digest
        return Module(self, file) if is_same else None

    def _content(self, filename: str) -> bytes:
        path = Path(self.context.data.directory, filename)
        return self._contents.get(str(path.resolve())) or path.read_bytes()
