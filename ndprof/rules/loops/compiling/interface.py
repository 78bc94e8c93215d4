"""What statements take from the code around them and give back, once they are a function."""

import ast
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from ndprof.rules.loops.compiling.branches import Branches
from ndprof.rules.loops.compiling.guard import UnfusableError
from ndprof.source.definitions import (
    assigned_value,
    forms_before,
    inferred_forms,
    is_bound_before,
)
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.module import Module
from ndprof.source.scopes import Comprehension, is_read
from ndprof.source.types import Type, type_of

Piece = tuple[ast.stmt, ...] | ast.expr
_OF_ARRAYS = frozenset({"T", "dtype", "imag", "ndim", "real", "shape", "size"})


class Interface:
    def __init__(self, module: Module, piece: Piece) -> None:
        """Raises `UnwritableError` where a value cannot be passed."""
        #: The one expression that it is for, if it is not for whole statements.
        self.expression = piece if isinstance(piece, ast.expr) else None
        statements = [module.file.statement(piece)] if isinstance(piece, ast.expr) else piece
        self.module, self.statements = module, statements
        self.code: Sequence[ast.expr | ast.stmt] = (
            [self.expression] if self.expression else statements
        )
        self._draft = Draft(module, statements[0])
        skipped = set(ast.walk(self.attribute)) if self.attribute else ()
        self.branches = Branches(module, self.code)
        self.nodes = [n for each in self.branches.parts for n in ast.walk(each) if n not in skipped]
        #: Those of the branches that are left out too.
        self.all_nodes = {node for each in self.code for node in ast.walk(each)}
        names = [
            each for each in self.nodes if isinstance(each, ast.Name) and is_data(module, each)
        ]
        names.sort(key=lambda each: (each.lineno, each.col_offset))
        self._bindings = [each for each in names if self._is_rebound(each)]
        self.assigned = list(dict.fromkeys(each.id for each in self._bindings))
        #: The variables that it assigns and that are read afterwards.
        self.results = [n for n in self.assigned if module.flow.is_live_after(statements[-1], n)]
        if self.results and self.ends_itself:
            raise UnwritableError("it has results of two kinds")
        #: The name of the parameter for each argument, and the attributes that become such names.
        self.parameters: dict[str, str] = {}
        self._paths: dict[ast.expr, str] = {}
        #: The shapes at the start, of arguments whose names are assigned, by their own names.
        self.first_shapes: dict[str, str] = {}
        for name in names:
            if is_read(name, module.file.parent(name)) and self._comes_from_outside(name):
                self._pass(name)
        unsure = (name for name in self.results if not self._is_always_assigned(name))
        self.parameters |= {name: name for name in unsure if self._is_bound_before(name)}
        if any(n in self.assigned and not self._is_bound_before(n) for n in self.parameters):
            raise UnwritableError("a variable may have no value yet")

    @cached_property
    def attribute(self) -> ast.Attribute | None:
        """The target of a last statement such as `self.x = y`, which the caller has to assign."""
        match self.statements[-1]:
            case ast.Assign(targets=[ast.Attribute() as target]) if not self.expression:
                return target
        return None

    @cached_property
    def ranks(self) -> dict[str, int]:
        """The number of axes of each variable that was only seen as an array with that many."""
        seen: defaultdict[str, set[int]] = defaultdict(set)
        for node in self.nodes:
            if isinstance(node, ast.expr) and (name := self.name_of(node)):
                seen[name] |= {each.ndim for each in self.module.seen.types(node)}
        return {name: max(ranks) for name, ranks in seen.items() if len(ranks) == 1 and max(ranks)}

    @property
    def ends_itself(self) -> bool:
        """Whether the code says what the function returns."""
        return bool(self.attribute or self.expression or self.returns)

    @property
    def returns(self) -> list[ast.Return]:
        return [each for each in self.all_nodes if isinstance(each, ast.Return)]

    def types_of(self, name: str) -> set[Type]:
        """Return the types that a variable may be left with. Empty if that is not known."""
        module = self.module
        found = [forms_before(module, name, self.statements[0])] if name in self.parameters else []
        for target in (each for each in self._bindings if each.id == name):
            value = assigned_value(target, module.file)
            match module.file.parent(target):
                case ast.AugAssign(_, ast.Add() | ast.Sub() | ast.Mult(), term):
                    value = term
            found.append(inferred_forms(module, value) if value else [])
        return {type_of(form) for forms in found for form in forms} if all(found) else set()

    def text(self, node: ast.expr | ast.stmt, changes: Mapping[ast.expr, str] | None = None) -> str:
        """Return the user's code as it is written inside the function."""
        changes, is_within = changes or {}, self.module.file.is_within
        paths = {p: n for p, n in self._paths.items() if not any(is_within(p, c) for c in changes)}
        return self._draft.text_with(node, {**paths, **changes})

    def respell(self, node: ast.expr, code: str) -> None:
        self._paths[node] = code

    def adopt(self, code: ast.AST, names: Mapping[str, str]) -> None:
        """Take in a statement of a helper, whose variables have other names here."""
        for node in (each for each in ast.walk(code) if isinstance(each, ast.Name)):
            if node.id in names:
                self._paths[node] = names[node.id]
            elif isinstance(node.ctx, ast.Load) and node.id in {
                *self.assigned,
                *self.parameters.values(),
            }:
                raise UnfusableError("a variable here hides a global that the helper reads")

    def name_of(self, node: ast.expr) -> str:
        """Return the variable that an expression is inside the function, if it is one."""
        return self._paths.get(node) or (node.id if isinstance(node, ast.Name) else "")

    def is_fixed(self, name: str) -> bool:
        is_given = name in self.parameters.values() and name not in self.assigned
        return is_given or name in self.first_shapes

    def is_known_before(self, node: ast.expr) -> bool:
        """Whether arithmetic can be done before the statements, and cannot fail there."""
        match node:
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right) | ast.BinOp(
                left, ast.Pow(), ast.Constant() as right
            ):
                return self.is_known_before(left) and self.is_known_before(right)
            case ast.Subscript(ast.Attribute(array, "shape"), ast.Constant()):
                return self.is_fixed(self.name_of(array))
        return isinstance(node, ast.Constant) or (
            node in self.nodes and self.is_fixed(self.name_of(node))
        )

    def whole_of(self, name: str) -> str:
        """Return the argument that a variable always is, or is a slice of, if there is one."""
        if self.is_fixed(name):
            return next(given for given, each in self.parameters.items() if each == name)
        match [self.module.file.parent(each) for each in self._bindings if each.id == name]:
            case [ast.Assign([ast.Name()], ast.Subscript(whole)) | ast.For(ast.Name(), whole)] if (
                name not in self.parameters
            ):
                return self.whole_of(self.name_of(whole)) if self.name_of(whole) != name else ""
        return ""

    def _is_rebound(self, name: ast.Name) -> bool:
        is_updated = isinstance(self.module.file.parent(name), ast.AugAssign)
        return isinstance(name.ctx, ast.Store) and not (is_updated and self._is_array(name))

    def _is_array(self, node: ast.expr) -> bool:
        return bool(arrays := self.module.seen.arrays(node)) and all(each.shape for each in arrays)

    def _comes_from_outside(self, name: ast.Name) -> bool:
        definitions = self.module.flow.definitions(name)
        return name.id not in self.assigned or not definitions <= self.all_nodes

    def _is_bound_before(self, name: str) -> bool:
        return is_bound_before(self.module, name, self.statements[0])

    def _is_always_assigned(self, name: str) -> bool:
        parents = (self.module.file.parent(each) for each in self._bindings if each.id == name)
        return any(isinstance(each, ast.Assign) and each in self.statements for each in parents)

    def _pass(self, name: ast.Name) -> None:
        module, path = self.module, self._path_from(name)
        is_own = module.scopes.variable_of(name).scope is module.scopes.frame(name)
        around = (each for each in module.file.ancestors(name) if each in self.all_nodes)
        is_optional = any(
            type(each) is ast.If and each not in self.branches.taken for each in around
        )
        if is_own and is_optional and not self._is_bound_before(name.id):
            raise UnwritableError("a variable may have no value where its branch is not taken")
        forms = module.seen.forms(path) or (
            forms_before(module, name.id, self.statements[0]) if path is name else []
        )
        if any(type_of(form).name in ("dict", "list", "set") for form in forms):
            raise UnwritableError("Numba would copy a list or a dict")
        if isinstance(path, ast.Attribute) and name.id in self.assigned:
            if self._is_array(path):
                raise UnwritableError("it takes arrays from objects that change")
            path = name
        if (text := ast.unparse(path)) not in self.parameters:
            is_attribute = isinstance(path, ast.Attribute)
            self.parameters[text] = self._draft.fresh(text.split(".")[-1]) if is_attribute else text
        self._paths |= {} if path is name else {path: self.parameters[text]}

    def _path_from(self, node: ast.expr) -> ast.expr:
        """Return `self.grid` for the `self` of `self.grid.shape`: the array, and not its holder."""
        file = self.module.file
        while isinstance(parent := file.parent(node), ast.Attribute):
            is_called = getattr(file.parent(parent), "func", None) is parent
            is_of_array = parent.attr in _OF_ARRAYS and self.module.seen.arrays(node)
            if is_of_array or is_called or parent.attr in ("shape", "T"):
                break
            node = parent
        return node


def is_data(module: Module, name: ast.Name) -> bool:
    """Whether a name is a variable, and no function or module that Numba knows."""
    is_inner = isinstance(module.scopes.variable_of(name).scope, Comprehension)
    is_library = (module.scopes.qualified(name) or "").startswith(
        ("builtins.", "cmath", "math", "numpy")
    )
    return not (is_inner or is_library or module.function(name))
