"""Writes new code into a file, with its names, its imports and its layout."""

import ast
import builtins
import itertools
import keyword
import re
import textwrap
from collections.abc import Mapping, Sequence

from ndprof.errors import NdprofError
from ndprof.source.edits import Edit, edited
from ndprof.source.file import Located, SourceFile
from ndprof.source.module import Module, remembered
from ndprof.source.precedence import needs_parentheses
from ndprof.source.scopes import Function
from ndprof.source.wrapping import COLUMNS, wrapped

#: What the code in templates calls each module.
TEMPLATE_MODULES = {"np": "numpy", "scipy": "scipy", "math": "math", "functools": "functools"}
#: Text for a template's name: the user's own node, or code that is ready to be written.
Filling = ast.expr | str
_OPENING, _CLOSING = re.compile(r"\(\s*\Z"), re.compile(r"\s*\)")
#: No bracket stands more characters than this before what it opens.
_NEARBY = 200


class UnwritableError(NdprofError):
    """The change cannot be written at this place, as where a built-in that it needs is hidden."""


class Draft:
    """Collects the edits of one patch. New code is written for the scope of the node `at`."""

    def __init__(self, module: Module, at: ast.AST) -> None:
        self.module = module
        self.edits: list[Edit] = []
        #: The edits that add imports and functions, which patches may share.
        self.imports: list[Edit] = []
        self._file = module.file
        self._at = at
        self._taken: set[str] = set()
        self.removed: list[ast.stmt] = []
        self._imported: dict[str, str] = {}
        #: The file's names through which templates have reached modules.
        self._spelled: set[str] = set()

    def fresh(self, *wishes: str) -> str:
        """Return the first of some names that means nothing yet here, or else a numbered one."""
        numbered = (f"{wishes[0]}_{number}" for number in itertools.count(2))
        name = next(filter(self._is_free, itertools.chain(wishes, numbered)))
        self._taken.add(name)
        return name

    @property
    def fresh_names(self) -> frozenset[str]:
        return frozenset(self._taken)

    def spell(self, dotted: str) -> str:
        """Return how this file writes `numpy.linalg.solve`, and import it if it must."""
        scopes, parts = self.module.scopes, dotted.split(".")
        # `from numpy import *` hides some built-ins, which are then taken from their module.
        if parts[0] == "builtins" and scopes.meaning(parts[1], self._at) != f"numpy.{parts[1]}":
            if scopes.meaning(parts[1], self._at) != dotted:
                raise UnwritableError(f"`{parts[1]}` is not the built-in here")
            return parts[1]
        # Importing SciPy does not import its packages in every version.
        shortest = 2 if parts[0] == "scipy" else 1
        known = {
            meaning: name
            for name in sorted({*parts, "np", *scopes.imported_names}, reverse=True)
            if (meaning := scopes.meaning(name, self._at)) and self._is_imported_by_now(name)
        } | self._imported
        for length in range(len(parts), shortest - 1, -1):
            if name := known.get(".".join(parts[:length])):
                return ".".join([name, *parts[length:]])
        if "scipy" in known and ".".join(parts[:2]) in scopes.imported_packages:
            return ".".join([known["scipy"], *parts[1:]])
        length = max(len(parts) - 1, 1) if parts[0] == "scipy" else 1
        return ".".join([self._import(parts[:length]), *parts[length:]])

    def fill(self, template: str, fillings: Mapping[str, Filling] | None = None) -> str:
        """Return a template as this file would write it, with its names filled in.

        `np`, `scipy`, `math` and `functools` mean those modules. Other names stay as they are.
        """
        fillings = fillings or {}
        source = SourceFile("", textwrap.dedent(template).strip("\n"))
        text = source.text
        pieces = [p for n in ast.walk(source.tree) if (p := self._piece(source, n, fillings))]
        for start, end, piece in sorted(pieces, reverse=True):
            text = text[:start] + piece + text[end:]
        return text

    def text(self, filling: Filling) -> str:
        """Return the user's own text for a node. It may need brackets around it."""
        return filling if isinstance(filling, str) else self._file.text_of(filling)

    def text_with(self, node: Located, changes: Mapping[ast.expr, str]) -> str:
        """Return the user's own text for a node, with other code in the place of some parts."""
        return self._edited(self._file.start(node), self._file.end(node), changes)

    def lines_with(self, statements: Sequence[ast.stmt], changes: Mapping[ast.expr, str]) -> str:
        """Return the same for neighbouring statements and the comments among them, unindented."""
        file = self._file
        text = self._edited(file.start(statements[0]), file.end(statements[-1]), changes)
        return text.replace(f"\n{file.indent_of(statements[0])}", "\n")

    def _edited(self, start: int, end: int, changes: Mapping[ast.expr, str]) -> str:
        file = self._file
        edits = [
            Edit(file.start(part), file.end(part), _placed(file, part, text))
            for part, text in changes.items()
            if start <= file.start(part) and file.end(part) <= end
        ]
        return edited(file, edits, start, end).replace(file.newline, "\n")

    def with_keyword(self, call: ast.Call, keyword: str) -> str:
        """Return the user's own text for a call, with one more argument, as `order='F'`."""
        text = self.text(call)
        if self._file.comments(self._file.start(call), self._file.end(call)):
            raise UnwritableError("a comment stands among the arguments")
        arguments = text[:-1].rstrip().removesuffix(",")
        added = self.fill(f"f({keyword})")[2:-1]
        return f"{arguments}, {added}{text[len(arguments) :]}".replace(self._file.newline, "\n")

    def replace(self, node: Located, text: str) -> None:
        """Put code in the place of an expression or a statement."""
        if isinstance(node, ast.stmt):
            self.replace_statements([node], text)
            return
        if any(isinstance(outer, ast.JoinedStr) for outer in self._file.ancestors(node)):
            raise UnwritableError("the expression is inside a string")
        start, end = self._file.start(node), self._file.end(node)
        if comments := [each for _, each in self._file.comments(start, end) if each not in text]:
            head, bracket, rest = text.partition("(")
            if not bracket or {*head} & {*"'\"#"}:
                raise UnwritableError("a comment inside the expression would be lost")
            indent = self._file.indent_of(self._file.statement(node)) + self._file.indent_step
            text = f"{head}(  " + f"\n{indent}".join([*comments, rest.lstrip()])
        elif node.lineno != node.end_lineno and isinstance(node, ast.BinOp):
            before = self._file.between(self._file.line_start(node.lineno), start)
            text = wrapped(text, re.sub(r"\S", " ", before))
        span = _brackets(self._file, node)
        if span and text.isidentifier() and not self._file.text[span[0] - 1].isalnum():
            start, end = span  # a bare name reads better without them
        self.edits.append(Edit(start, end, _placed(self._file, node, text)))

    def replace_statements(self, statements: Sequence[ast.stmt], text: str) -> None:
        """Put lines in the place of neighbouring statements. Comments among those go above."""
        first, last = statements[0], statements[-1]
        start, end = self._file.start(first), self._file.end(last)
        comments = [each for _, each in self._file.comments(start, end) if each not in text]
        lines = "\n".join([*comments, text])
        if "\n" in lines:
            self._require_own_lines(first, last)
        indent = self._file.indent_of(first)
        self.edits.append(Edit(start, end, self._indented(lines, indent).removeprefix(indent)))

    def insert_before(self, statement: ast.stmt, text: str) -> None:
        """Add lines above a statement. The comment that introduces a block stays next to it."""
        if isinstance(self.module.scopes.scope(statement), ast.ClassDef):
            raise UnwritableError("a new name would be an attribute of the class")
        self._require_own_lines(statement)
        lineno, indent = statement.lineno, self._file.indent_of(statement)
        is_block = hasattr(statement, "body")
        while is_block and lineno > 2 and self._file.lines[lineno - 2].startswith(indent + "#"):
            lineno -= 1
        self._insert(self._file.line_start(lineno), self._indented(text, indent) + "\n")

    def insert_after(self, statement: ast.stmt, text: str) -> None:
        self._require_own_lines(statement)
        lineno = statement.end_lineno or statement.lineno
        end = self._file.line_start(lineno) + len(self._file.lines[lineno - 1].rstrip("\r\n"))
        self._insert(end, "\n" + self._indented(text, self._file.indent_of(statement)))

    def define(self, name: str, template: str) -> str:
        """Add a function below the file's imports, unless it is there, and return its name."""
        scopes, tree = self.module.scopes, self._file.tree
        top = next(s for s in (self._at, *self._file.ancestors(self._at)) if s in tree.body)
        assert isinstance(top, ast.stmt)
        if getattr(top, "name", "") == name:
            raise UnwritableError("the function's own fallback would come to call it")
        outside = Draft(self.module, top)
        text = self._indented(outside.fill(outside._without_clashes(template)), "")
        wanted = ast.dump(ast.parse(text).body[0])
        if [ast.dump(each) for each in scopes.bindings(scopes.variable(name, self._at))] == [
            wanted
        ]:
            return name
        if name in scopes.names:
            raise UnwritableError(f"`{name}` cannot be defined here")
        earlier = tree.body[: tree.body.index(top)]
        imports = [each for each in earlier if isinstance(each, ast.Import | ast.ImportFrom)]
        if not imports:
            raise UnwritableError("there is no place for a function")
        # Some files describe themselves in a string below their imports.
        following = earlier[earlier.index(imports[-1]) + 1 :]
        last = [imports[-1], *itertools.takewhile(_is_bare_string, following)][-1]
        if not self._file.has_own_lines(last):
            raise UnwritableError("there is no place for a function")
        below = (last.end_lineno or 0) + 1
        blank = sum(1 for _ in itertools.takewhile(str.isspace, self._file.lines[below - 1 :]))
        offset = self._file.line_start(below)
        self.imports += outside.imports
        self.imports.append(Edit(offset, offset, f"\n\n{text}\n"))
        self.imports += [Edit(offset, offset, "\n" * (2 - blank))] if blank < 2 else []
        return name

    def _without_clashes(self, template: str) -> str:
        """Rename those variables of a function that would hide a module as this file calls it."""
        nodes = list(ast.walk(ast.parse(textwrap.dedent(template))))
        own = {each.arg for each in nodes if isinstance(each, ast.arg)}
        own |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        self.fill(template)
        for name in own & self._spelled:
            template = re.sub(rf"(?<![\w.]){name}\b", f"{name}_", template)
        return template

    def delete(self, statement: ast.stmt) -> None:
        """Remove a statement's lines, but not the comments on them."""
        self._remove(statement, self._comments_on(statement), self._lines_of(statement)[0])

    def move(self, statement: ast.stmt, before: ast.stmt, text: str) -> None:
        """Write a statement anew in another place, and take its comments along.

        Those above it go too, unless they may be about the lines that follow it as well.
        """
        file, start = self._file, self._lines_of(statement)[0]
        is_alone = not "".join(file.lines[statement.end_lineno :][:1]).strip()
        top = file.top_of(statement) if is_alone else start
        above = [comment for _, comment in file.comments(top, start)]
        comments = [each for each in self._comments_on(statement) if each not in text]
        self.insert_before(before, "\n".join([*above, "  ".join([text, *comments])]))
        self._remove(statement, [], top)

    def _comments_on(self, statement: ast.stmt) -> list[str]:
        return [comment for _, comment in self._file.comments(*self._lines_of(statement))]

    def _lines_of(self, statement: ast.stmt) -> tuple[int, int]:
        after = (statement.end_lineno or statement.lineno) + 1
        return self._file.line_start(statement.lineno), self._file.line_start(after)

    def _remove(self, statement: ast.stmt, kept: list[str], start: int) -> None:
        self._require_own_lines(statement)
        self.removed.append(statement)
        if set(self._file.block(statement)) <= set(self.removed):
            kept = [*kept, "pass"]
        indent = self._file.indent_of(statement)
        text = "".join(f"{indent}{line}\n" for line in kept)
        end, following = self._lines_of(statement)[1], self._file.lines[statement.end_lineno :][:1]
        *_, above = "x", *self._file.text[max(start - _NEARBY, 0) : start].splitlines()
        if not (kept or above.strip()) and "".join(following).isspace():
            end += len(following[0])  # a paragraph of its own leaves no second blank line
        self.edits.append(Edit(start, end, text))

    def _piece(
        self, source: SourceFile, node: ast.AST, fillings: Mapping[str, Filling]
    ) -> Edit | None:
        """Return what takes the place of one node of a template."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            # A template that is only a string stands for that value.
            is_docstring = isinstance(source.parent(node), ast.Expr) and source.start(node) > 0
            quote = '"""' if is_docstring else self._file.quote
            return Edit(source.start(node), source.end(node), quote + node.value + quote)
        if not isinstance(node, ast.Name):
            return None
        whole: ast.expr = node
        if node.id in fillings:
            text = _placed(source, node, self._joined(fillings[node.id]))
        elif node.id in TEMPLATE_MODULES:
            while isinstance(parent := source.parent(whole), ast.Attribute):
                whole = parent
            text = self.spell(TEMPLATE_MODULES[node.id] + ast.unparse(whole).removeprefix(node.id))
            self._spelled.add(text.partition(".")[0])
        elif hasattr(builtins, node.id) and node.id != "_":
            text = self.spell(f"builtins.{node.id}")
        else:
            return None
        return Edit(source.start(whole), source.end(whole), text)

    def _joined(self, filling: Filling) -> str:
        """A part of a long formula may fit on one line."""
        text = self.text(filling)
        if isinstance(filling, ast.BinOp) and "\n" in text:
            short = wrapped(text, " " * (COLUMNS // 3))
            return text if "\n" in short else short
        return text

    def _insert(self, offset: int, text: str) -> None:
        """Lines that are added at one place keep the order in which they were added."""
        for position, edit in enumerate(self.edits):
            if edit.start == edit.end == offset:
                self.edits[position] = edit._replace(text=edit.text + text)
                return
        self.edits.append(Edit(offset, offset, text))

    def _indented(self, text: str, indent: str) -> str:
        """New code comes with four spaces a level."""
        lines = []
        for line in text.split("\n"):
            levels, rest = divmod(len(line) - len(line.lstrip(" ")), 4)
            lines.append(indent + self._file.indent_step * levels + " " * rest + line.lstrip(" "))
        return "\n".join(line.rstrip() for line in lines)

    def _require_own_lines(self, *statements: ast.stmt) -> None:
        for statement in statements:
            is_elif = self._file.text.startswith("elif", self._file.start(statement))
            if (is_elif and isinstance(statement, ast.If)) or not self._file.has_own_lines(
                statement
            ):
                raise UnwritableError("the statement shares its line")

    def _is_free(self, name: str) -> bool:
        if name in self._taken or keyword.iskeyword(name) or hasattr(builtins, name):
            return False
        scopes = self.module.scopes
        function = next(
            (a for a in self._file.ancestors(self._at) if isinstance(a, Function)), None
        )
        if function is None:
            return name not in scopes.names and scopes.meaning(name, self._at) is None
        if scopes.bindings(scopes.variable(name, self._at)):
            return False
        return name not in _names_in(self.module, function)

    def _is_imported_by_now(self, name: str) -> bool:
        """An import further down, or on a branch, may not have run."""
        scopes = self.module.scopes
        variable = scopes.variable(name, self._at)
        statements = list(map(self._file.statement, scopes.bindings(variable)))
        if not statements or scopes.frame(self._at) is not variable.scope:
            return not statements or any(self._file.parent(s) is variable.scope for s in statements)
        return any(self.module.flow.always_precedes(each, self._at) for each in statements)

    def _import(self, parts: list[str]) -> str:
        dotted = ".".join(parts)
        wishes = (
            ("np", "numpy") if dotted == "numpy" else (parts[-1], "_".join(parts), f"{dotted}_")
        )
        is_usable = (
            wish
            for wish in (*wishes, f"{parts[-1]}_module")
            if wish.isidentifier() and wish not in self.module.scopes.names
        )
        if (name := next(is_usable, None)) is None:
            raise UnwritableError(f"no name is free for `{dotted}`")
        line = (
            f"from {'.'.join(parts[:-1])} import {parts[-1]}" if parts[1:] else f"import {dotted}"
        )
        line += "" if name == parts[-1] else f" as {name}"
        self.imports.append(
            _import_edit(
                self._file, line, is_standard=parts[0] in ("builtins", "functools", "math")
            )
        )
        self._imported[dotted] = name
        return name


@remembered
def _names_in(module: Module, function: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}


def _is_bare_string(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _import_edit(file: SourceFile, line: str, *, is_standard: bool) -> Edit:
    """Add an import to those at the top: one of the standard library first, another last."""
    body = file.tree.body[1:] if ast.get_docstring(file.tree) is not None else file.tree.body
    body = [node for node in body if getattr(node, "module", None) != "__future__"]
    imports = list(itertools.takewhile(lambda s: isinstance(s, ast.Import | ast.ImportFrom), body))
    numeric = [each for each in imports if any(n in ast.unparse(each) for n in ("numpy", "scipy"))]
    if numeric and not is_standard and file.has_own_lines(numeric[-1]):
        lineno = (numeric[-1].end_lineno or 0) + 1
    else:
        lineno = min(node.lineno for node in [body[0], *getattr(body[0], "decorator_list", ())])
    offset = file.line_start(lineno)
    return Edit(offset, offset, line + ("\n" if imports else "\n\n"))


def _placed(file: SourceFile, node: ast.expr, text: str) -> str:
    """Return code as it must be written in the place of a node: in brackets, or without."""
    is_needed = not _brackets(file, node) and needs_parentheses(text, node, file.parent(node))
    return f"({text})" if is_needed else text


def _brackets(file: SourceFile, node: ast.expr) -> tuple[int, int] | None:
    """Return the span with the brackets that group a node alone, if it has such."""
    parent, start, end = file.parent(node), file.start(node), file.end(node)
    before = file.text[max(start - _NEARBY, 0) : start]
    opened, closed = _OPENING.search(before), _CLOSING.match(file.text, end)
    if isinstance(parent, ast.Call) and node is not parent.func:
        brackets = file.between(file.end(parent.func), start).count("(")
        opened = opened if brackets > 1 else None  # the first is the call's own
    return (start - len(opened[0]), closed.end()) if opened and closed else None
