"""Which variable, import or built-in each name in a file stands for."""

import ast
import builtins
import importlib
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from ndprof.source.file import SourceFile

Function = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

#: Modules whose names are known after `from ... import *`, and where they come from.
_STARRED = {"numpy": "numpy", "pylab": "numpy", "math": "math"} | {
    name: name for name in ("numpy.fft", "numpy.linalg", "numpy.random")
}
#: Code that calls one of these can read or bind any variable of its scope.
_REFLECTIVE = frozenset({"eval", "exec", "globals", "locals", "vars"})
#: These use up a generator expression before they return.
_CONSUMERS = frozenset(
    {"all", "any", "dict", "list", "max", "min", "set", "sorted", "sum", "tuple"}
)


class Variable(NamedTuple):
    #: The module, function, lambda, class or comprehension that it belongs to.
    scope: ast.AST
    name: str


class Scopes:
    def __init__(self, file: SourceFile, *, is_cell: bool = False) -> None:
        """A notebook's cell shares its globals with cells that are not seen."""
        self._file = file
        self._is_cell = is_cell
        self._scopes: dict[ast.AST, ast.AST] = {}
        self._declared: dict[Variable, type[ast.stmt]] = {}
        self._bindings: defaultdict[Variable, list[ast.AST]] = defaultdict(list)
        self._reads: defaultdict[Variable, list[ast.Name]] = defaultdict(list)
        self._reflective: set[ast.AST] = set()
        #: The modules that `from ... import *` names, in order.
        self.stars: list[str] = []
        #: Every identifier that names a variable somewhere in the file.
        self.names: set[str] = set()
        #: The names that imports bind, and the packages that `import a.b` loads.
        self.imported_names: set[str] = set()
        self.imported_packages: set[str] = set()
        self._collect()

    def scope(self, node: ast.AST) -> ast.AST:
        """Return the scope in which a node is evaluated."""
        return self._scopes.get(node, self._file.tree)

    def frame(self, node: ast.AST) -> ast.AST:
        """Return the same, past comprehensions that run to their end where they stand."""
        scope = self.scope(node)
        while isinstance(scope, Comprehension) and not self._is_lazy(scope):
            scope = self.scope(scope)
        return scope

    def variable(self, name: str, at: ast.AST) -> Variable:
        """Return what a name means at a node. A built-in is a global that has no binding."""
        scope = first = self.scope(at)
        while scope is not self._file.tree:
            variable = Variable(scope, name)
            if self._declared.get(variable) is ast.Global:
                break
            if variable in self._bindings and (scope is first or type(scope) is not ast.ClassDef):
                return variable
            scope = self.scope(scope)
        return Variable(self._file.tree, name)

    def variable_of(self, node: ast.Name) -> Variable:
        return self.variable(node.id, node)

    def bindings(self, variable: Variable) -> Sequence[ast.AST]:
        """Return the targets, parameters, imports and definitions that bind or delete it."""
        return self._bindings.get(variable, ())

    def reads(self, variable: Variable) -> Sequence[ast.Name]:
        """Return where it is read, which includes the target of `+=` and of `del`."""
        return self._reads.get(variable, ())

    def is_read_elsewhere(self, variable: Variable) -> bool:
        """Whether code outside its own frame, such as a closure, may read it."""
        is_open = isinstance(variable.scope, ast.ClassDef) or variable.scope in self._reflective
        return is_open or variable in self._read_elsewhere

    def is_bound_elsewhere(self, variable: Variable) -> bool:
        """Whether code outside its own frame may bind it."""
        return variable.scope in self._reflective or variable in self._bound_elsewhere

    def qualified(self, node: ast.expr) -> str | None:
        """Return the dotted name of an import or a built-in: `numpy.linalg.inv`, `builtins.sum`."""
        if isinstance(node, ast.Attribute):
            base = self.qualified(node.value)
            return base and f"{base}.{node.attr}"
        return self.meaning(node.id, node) if isinstance(node, ast.Name) else None

    def is_constant(self, node: ast.expr) -> bool:
        """Whether it names a part of NumPy, SciPy or Python, which no program assigns."""
        package = (self.qualified(node) or "").partition(".")[0]
        return package in ("builtins", "cmath", "math", "numpy", "scipy")

    def meaning(self, name: str, at: ast.AST) -> str | None:
        """Return the dotted name of what a name stands for at a node, if it is always that."""
        bindings = self.bindings(self.variable(name, at))
        if not bindings:
            return self._unbound(name)
        meanings = {self._imported(binding) for binding in bindings}
        return meanings.pop() if len(meanings) == 1 else None

    def _imported(self, binding: ast.AST) -> str | None:
        if not isinstance(binding, ast.alias):
            return None
        statement = self._file.parent(binding)
        if isinstance(statement, ast.ImportFrom):
            return f"{_source_of(statement)}{'.' if statement.module else ''}{binding.name}"
        return binding.name if binding.asname else binding.name.partition(".")[0]

    def _unbound(self, name: str) -> str | None:
        for module in filter(None, map(_STARRED.get, reversed(self.stars))):
            imported = importlib.import_module(module)
            if name in getattr(imported, "__all__", vars(imported)):
                return f"{module}.{name}"
        if self._is_cell and name in ("np", "numpy"):
            return "numpy"
        return f"builtins.{name}" if hasattr(builtins, name) else None

    @cached_property
    def _read_elsewhere(self) -> set[Variable]:
        outside = {each for each, nodes in self._reads.items() if self._any_outside(each, nodes)}
        texts = (each for each in self._file.children if isinstance(each, ast.Constant))
        return outside | {self.variable(n, text) for text in texts for n in self._named_in(text)}

    def _named_in(self, text: ast.Constant) -> list[str]:
        """Return the variables that a library may look up: in a query, a formula or for numexpr."""
        parent = self._file.parent(text)
        if not isinstance(text.value, str) or isinstance(parent, ast.Expr):
            return []
        is_code = getattr(getattr(parent, "func", None), "attr", "") in ("eval", "evaluate")
        is_code |= "numexpr" in self.imported_packages or bool(re.search(r"\w\s*~", text.value))
        return re.findall(r"\w+" if is_code else r"@(\w+)", text.value)

    @cached_property
    def _bound_elsewhere(self) -> set[Variable]:
        return {each for each, nodes in self._bindings.items() if self._any_outside(each, nodes)}

    def _any_outside(self, variable: Variable, nodes: Sequence[ast.AST]) -> bool:
        homes = variable.scope, self._home(variable.scope)
        return any(self.frame(node) not in homes for node in nodes)

    def _home(self, scope: ast.AST) -> ast.AST:
        is_inline = isinstance(scope, Comprehension) and not self._is_lazy(scope)
        return self.frame(scope) if is_inline else scope

    def _is_lazy(self, scope: ast.AST) -> bool:
        if not isinstance(scope, ast.GeneratorExp):
            return False
        match self._file.parent(scope):
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                return name not in _CONSUMERS and name != "fromiter"
        return True

    def _collect(self) -> None:
        bound: list[tuple[str, ast.AST]] = []
        read: list[ast.Name] = []
        for node, children in self._file.children.items():
            self._place_children(node, children)
            if isinstance(node, ast.Global | ast.Nonlocal):
                for declared in node.names:
                    self._declared[Variable(self.scope(node), declared)] = type(node)
            elif isinstance(node, ast.alias) and node.name == "*":
                self.stars.append(_source_of(self._file.parent(node)))
            elif name := bound_name(node):
                bound.append((name, node))
                if isinstance(node, ast.alias):
                    self.imported_names.add(name)
                    self.imported_packages.add(node.name)
            if isinstance(node, ast.Name) and is_read(node, self._file.parent(node)):
                read.append(node)
        self.names = {name for name, _ in bound} | {node.id for node in read}
        outer = []
        for name, node in bound:
            if (variable := Variable(self._binding_scope(node), name)) in self._declared:
                outer.append((name, node))
            else:
                self._bindings[variable].append(node)
        for name, node in outer:
            self._bindings[self.variable(name, node)].append(node)
        for node in read:
            self._reads[variable := self.variable_of(node)].append(node)
            if node.id in _REFLECTIVE and variable not in self._bindings:
                self._reflective.add(self._file.tree if node.id == "globals" else self.frame(node))

    def _binding_scope(self, node: ast.AST) -> ast.AST:
        scope = self.scope(node)
        while isinstance(self._file.parent(node), ast.NamedExpr) and isinstance(
            scope, Comprehension
        ):
            scope = self.scope(scope)
        return scope

    def _place_children(self, node: ast.AST, children: list[ast.AST]) -> None:
        """Give each child its scope, unless an ancestor already has."""
        scope = self.scope(node)
        inner: list[ast.AST] = []
        if isinstance(node, Function | ast.Lambda):
            parameters = [n for n in ast.iter_child_nodes(node.args) if isinstance(n, ast.arg)]
            inner = [*parameters, *([node.body] if isinstance(node, ast.Lambda) else node.body)]
        elif isinstance(node, ast.ClassDef):
            inner = [*node.body]
        elif isinstance(node, Comprehension):
            self._scopes[node.generators[0].iter] = scope
            inner = children
        self._scopes.update(dict.fromkeys(inner, node))
        for child in children:
            self._scopes.setdefault(child, scope)


def _source_of(statement: ast.AST | None) -> str:
    assert isinstance(statement, ast.ImportFrom)
    return "." * statement.level + (statement.module or "")


def bound_name(node: ast.AST) -> str | None:
    """Return the name that a node binds or deletes."""
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.arg():
            return node.arg
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
    return None


def is_read(node: ast.Name | ast.Attribute, parent: ast.AST | None) -> bool:
    """Whether the value must be there: `x += 1` and `del x` need it too."""
    return not isinstance(node.ctx, ast.Store) or isinstance(parent, ast.AugAssign)
