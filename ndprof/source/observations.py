"""What the run saw at each node of a syntax tree. Every answer covers all the calls there."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ndprof.model.calls import Argument, Array, Call, Value
from ndprof.model.lines import LibraryCall
from ndprof.model.rows import Detail
from ndprof.source.activity import BRANCHES, Activity
from ndprof.source.control_flow import ControlFlow
from ndprof.source.file import SourceFile
from ndprof.source.operands import Path, operands
from ndprof.source.places import FilePlaces
from ndprof.source.scopes import Scopes, Variable
from ndprof.source.types import Type, type_of

#: These built-ins give one type, whatever they are given.
_BUILTIN_RESULTS = {f"builtins.{name}": name for name in ("bool", "int", "float", "complex")} | {
    "builtins.len": "int",
    "numpy.pi": "float",
    "numpy.e": "float",
    "numpy.inf": "float",
    "numpy.nan": "float",
    "math.pi": "float",
    "math.e": "float",
    "math.inf": "float",
}
#: Stands for the operands of a call that was counted without them.
_UNKNOWN = Value("unknown")
#: Distinct forms, by the branches around the place where they were seen.
_FormsByBranch = defaultdict[frozenset[ast.AST], dict[Argument, None]]


class Operand(NamedTuple):
    """Where an expression's value was recorded."""

    #: None for a library call.
    row: int | None
    path: Path
    form: Argument


class Observations(Activity):
    """Adds the forms and types of values, as recorded or as they follow from those."""

    def __init__(
        self, file: SourceFile, scopes: Scopes, flow: ControlFlow, places: FilePlaces
    ) -> None:
        super().__init__(file, scopes, places)
        self._flow = flow
        self._forms: dict[ast.expr, tuple[Argument, ...]] = {}
        self._reads: dict[Variable, defaultdict[object, _FormsByBranch]] = {}
        self._numbers: dict[ast.expr, bool] = {}
        self._operands: dict[ast.AST, dict[ast.expr, list[Operand]]] = {}

    def expression_of(self, node: ast.AST, row: int, path: Path) -> ast.expr | None:
        """Return the expression that gave one of a node's ops an argument."""
        pairs = self._pairs(node).items()
        return next((e for e, found in pairs for o in found if o[:2] == (row, path)), None)

    def operands(self, expression: ast.expr) -> Sequence[Operand]:
        """Return where the value was recorded as an argument of the op around it."""
        for node in self._file.ancestors(expression):
            if not isinstance(node, ast.Tuple | ast.List | ast.keyword):
                break
        else:
            return ()
        if isinstance(call := self._file.parent(node), ast.Call) and call.func is node:
            node = call  # it is the object of a method
        if isinstance(node, ast.Assign):
            return [o for target in node.targets for o in self._pairs(target).get(expression, ())]
        return self._pairs(node).get(expression, ())

    def forms(self, expression: ast.expr) -> tuple[Argument, ...]:
        """Return every form that the value had. Empty if it is not known."""
        if expression not in self._forms:
            self._forms[expression] = ()  # a value that depends on itself adds nothing
            found = self._recorded(expression) or self._inferred(expression)
            self._forms[expression] = () if _UNKNOWN in found else tuple(dict.fromkeys(found))
        return self._forms[expression]

    def types(self, expression: ast.expr) -> set[Type]:
        return set(map(type_of, self.forms(expression)))

    def type(self, expression: ast.expr) -> Type | None:
        """Return the value's type, if it is known and was always the same."""
        types = self.types(expression)
        return types.pop() if len(types) == 1 else None

    def arrays(self, expression: ast.expr) -> list[Array]:
        """Return the value's forms, if it was always a plain `ndarray`."""
        forms = self.forms(expression)
        arrays = [form for form in forms if isinstance(form, Array) and type_of(form).is_array]
        return arrays if len(arrays) == len(forms) else []

    def is_number(self, expression: ast.expr) -> bool:
        """Whether the value was always a Python number or a NumPy scalar."""
        if expression not in self._numbers:
            self._numbers[expression] = False  # for a value that depends on itself
            self._numbers[expression] = self._is_number(expression)
        return self._numbers[expression]

    def _is_number(self, expression: ast.expr) -> bool:
        if types := self.types(expression):
            return all(each.is_number for each in types)
        if self._goes_into_number(expression):
            return True
        match expression:
            case ast.BinOp(left=left, right=right):
                return self.is_number(left) and self.is_number(right)
            case ast.UnaryOp(operand=operand):
                return self.is_number(operand)
            case ast.Call(func=function):
                name = self._scopes.qualified(function) or ""
                return name.startswith("math.") and name not in ("math.frexp", "math.modf")
            case ast.Name():
                parents = list(map(self._file.parent, self._flow.definitions(expression)))
                return bool(parents) and all(map(self._assigns_a_number, parents))
        return False

    def _goes_into_number(self, operand: ast.expr) -> bool:
        """Whether arithmetic that made no op shows it to be a number, as `dx` in `2 * dx * a`.

        A product of two unknowns does not, since some vectors take `*` for their dot product.
        """
        match parent := self._file.parent(operand):
            case ast.BinOp(_, ast.Div(), part) | ast.BinOp(part, ast.Pow(), _) if part is operand:
                return self._ends_in_number(parent)
            case (
                ast.BinOp(op=ast.Add() | ast.Sub() | ast.Div())
                | ast.BinOp(ast.Constant(), ast.Mult(), _)
                | ast.BinOp(_, ast.Mult(), ast.Constant())
            ):
                is_number = bool(self.operands(parent)) or self._goes_into_number(parent)
                return is_number and self._ends_in_number(parent)
        return False

    def _ends_in_number(self, node: ast.AST | None) -> bool:
        """Whether arithmetic from here outwards made no op until its value was seen as a number."""
        if not isinstance(node, ast.BinOp) or self.rows_from(node) or self.library_calls(node):
            return False
        if operands := self.operands(node):
            return all(type_of(each.form).is_number for each in operands)
        return self._ends_in_number(self._file.parent(node))

    def _assigns_a_number(self, statement: ast.AST | None) -> bool:
        """An update that ran and made no op was not an array's. A list can take `*= 2`."""
        if isinstance(statement, ast.AugAssign):
            is_scalar = self.ran(statement) and not (
                self.rows(statement) or self.library_calls(statement)
            )
            return (
                is_scalar
                and not isinstance(statement.op, ast.Mult)
                and self.is_number(statement.value)
            )
        return isinstance(statement, ast.Assign) and self.is_number(statement.value)

    def _recorded(self, expression: ast.expr) -> list[Argument]:
        if found := [operand.form for operand in self.operands(expression)]:
            return found
        return self._results(expression)

    def _results(self, expression: ast.expr) -> list[Argument]:
        if not isinstance(getattr(expression, "ctx", ast.Load()), ast.Load):
            return []
        results = [call.result for call in self.calls(expression)]
        results += [call.result for call in self.library_calls(expression)]
        return [result or _UNKNOWN for result in results]

    def _inferred(self, expression: ast.expr) -> list[Argument]:
        name = self._scopes.qualified(getattr(expression, "func", expression))
        if name in _BUILTIN_RESULTS and isinstance(expression, ast.Call) == (name[0] == "b"):
            return [Value(_BUILTIN_RESULTS[name])]
        match expression:
            case ast.Constant(value=value):
                return [Value(type(value).__name__)]
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=value)):
                return [Value(type(value).__name__)]
            case ast.Name() | ast.Attribute() if steps := self._steps_through(expression):
                return [call.arguments[0] if call.arguments else _UNKNOWN for call in steps]
            case ast.Name():
                return self._from_definitions(expression) or self._from_other_uses(expression)
            case ast.Attribute():
                return self._from_other_uses(expression)
        return []

    def _steps_through(self, iterable: ast.expr) -> list[Call]:
        """Return the steps of a loop over a name, unless that may be an iterator."""
        loop = self._file.parent(iterable)
        if not isinstance(loop, ast.For | ast.comprehension) or iterable is not loop.iter:
            return []
        if isinstance(loop, ast.comprehension):
            loop = self._file.parent(loop)
        is_made = isinstance(iterable, ast.Name) and any(
            isinstance(getattr(self._file.parent(binding), "value", None), ast.Call)
            for binding in self._flow.definitions(iterable)
        )
        if loop is None or is_made or len(getattr(loop, "generators", [loop])) != 1:
            return []
        return list(map(self.context.call, self.iterations(loop)))

    def _from_definitions(self, name: ast.Name) -> list[Argument]:
        forms: list[Argument] = []
        for binding in self._flow.definitions(name):
            match self._file.parent(binding):
                case ast.Assign(value=value) | ast.NamedExpr(value=value):
                    found = self.forms(value)
                case ast.For(iter=ast.Call(func=f)) | ast.comprehension(iter=ast.Call(func=f)):
                    found = (Value("int"),) if self._scopes.qualified(f) == "builtins.range" else ()
                case ast.For(iter=items) | ast.comprehension(iter=items):
                    found = tuple(call.result or _UNKNOWN for call in self._steps_through(items))
                case ast.Tuple([first, _]) as pair if first is binding:
                    header = getattr(self._file.parent(pair), "iter", None)
                    callee = isinstance(header, ast.Call) and self._scopes.qualified(header.func)
                    found = (Value("int"),) if callee == "builtins.enumerate" else ()
                case ast.AugAssign() as update:
                    found = tuple(call.result or _UNKNOWN for call in self.calls(update))
                case _:
                    found = ()
            if not found:
                return []
            forms += found
        return forms

    def _from_other_uses(self, expression: ast.Name | ast.Attribute) -> list[Argument]:
        """Return the forms at other reads of the same value, unless a test guards them."""
        root: ast.expr = expression
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name) or self._scopes.qualified(root):
            return []
        recorded = self._recorded_reads(self._scopes.variable_of(root))
        key = ast.unparse(expression), self._flow.definitions(root)
        others: Mapping[frozenset[ast.AST], Iterable[Argument]] = recorded.get(key, {})
        around = set(self._file.ancestors(expression))
        return [form for tests, forms in others.items() if around >= tests for form in forms]

    def _recorded_reads(self, variable: Variable) -> Mapping[object, _FormsByBranch]:
        """Return the forms of a variable and of its attributes, by their text and definitions."""
        if variable not in self._reads:
            found = self._reads[variable] = defaultdict(lambda: defaultdict(dict))
            for read in self._scopes.reads(variable):
                for path in self._paths_from(read):
                    if forms := dict.fromkeys(operand.form for operand in self.operands(path)):
                        tests = (a for a in self._file.ancestors(path) if isinstance(a, BRANCHES))
                        key = ast.unparse(path), self._flow.definitions(read)
                        found[key][frozenset(tests)] |= forms
        return self._reads[variable]

    def _paths_from(self, node: ast.expr) -> Iterator[ast.expr]:
        yield node
        while isinstance(parent := self._file.parent(node), ast.Attribute):
            yield (node := parent)

    def _pairs(self, node: ast.AST) -> dict[ast.expr, list[Operand]]:
        if node not in self._operands:
            pairs = self._operands[node] = defaultdict(list)
            calls: list[tuple[int | None, Call | LibraryCall]] = [
                *((row, self.context.call(row)) for row in self.rows(node)),
                *((None, call) for call in self.library_calls(node)),
            ]
            for row, call in calls:
                is_dropped = (
                    row is not None and self.context.data.rows[row].detail is Detail.DROPPED
                )
                if is_dropped or not call.arguments:
                    for child in ast.iter_child_nodes(node):
                        if isinstance(child := getattr(child, "value", child), ast.expr):
                            pairs[child].append(Operand(row, (), _UNKNOWN))
                    continue
                parent = self._file.parent(node)
                for expression, path, form in operands(node, parent, call, self._is_array):
                    pairs[expression].append(Operand(row, path, form))
        return self._operands[node]

    def _is_array(self, expression: ast.expr) -> bool | None:
        forms = self._results(expression) or self._inferred(expression)
        if not forms and isinstance(expression, ast.BinOp):
            sides = {self._is_array(expression.left), self._is_array(expression.right)}
            return False if sides == {False} else None
        kinds = {isinstance(form, Array) for form in forms}
        return kinds.pop() if len(kinds) == 1 and _UNKNOWN not in forms else None
