"""Puts the code of a batch in the place of the user's loop."""

import ast
import re

from ndprof.rules.loops.batching.batch import Batch
from ndprof.rules.loops.busy import cause_of
from ndprof.rules.loops.nests.nest import Nest, is_users, plain
from ndprof.rules.loops.nests.syntax import root_of
from ndprof.rules.loops.variants import Variant, guarded
from ndprof.rules.loops.writing import written
from ndprof.rules.rule import Rewrite
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.module import Module


def loop_rewrite(nest: Nest, variant: Variant) -> Rewrite:
    """Replace a `for`, which stays for the sizes on which the batch would be wrong."""
    draft, batch = Draft(nest.module, nest.statement), variant.batch
    code = guarded(batch, "\n".join(batch.lines), "_original_")
    original = dedented(nest.module, nest.statement)
    draft.replace(nest.statement, with_users_code(draft, batch, code, _original_=original))
    return _rewrite(nest, variant, draft)


def expression_rewrite(nest: Nest, variant: Variant, draft: Draft, wrapper: str = "{}") -> Rewrite:
    """Compute an expression before its statement. `wrapper` makes its value from the variable."""
    batch, site, statement = variant.batch, nest.site, nest.statement
    assert isinstance(site, ast.expr)
    if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return):
        raise UnwritableError("it is in the header of a compound statement")
    [(result, initial)] = nest.initial.items()
    lines = [f"{result} = {ast.unparse(initial)}", *batch.lines]
    if batch.may_be_integers:
        lines.append(f"if np.array_equal(np.rint({result}), {result}):\n    {result} = _original_")
    lines += [f"{result} = {wrapper.format(result)}"] if wrapper != "{}" else []
    code = guarded(batch, "\n".join(lines), f"{result} = _original_") + "\n_rest_"
    names = {node: plain(variable) for node, variable in nest.operands.items()}
    original = _on_one_line(draft.text_with(site, names))
    # A generator's brackets may be those of the call around it.
    variable = f"({plain(result)})" if isinstance(site, ast.GeneratorExp) else plain(result)
    rest = dedented(nest.module, statement, draft.text_with(statement, {site: variable}))
    given = [f"{name} = {_on_one_line(draft.text(node))}" for node, name in names.items()]
    text = with_users_code(draft, batch, code, _original_=original, _rest_=rest)
    draft.replace(statement, "\n".join([*given, text]))
    return _rewrite(nest, variant, draft)


def _on_one_line(expression: str) -> str:
    return ast.unparse(ast.parse(f"({expression})")) if "\n" in expression else expression


def with_users_code(draft: Draft, batch: Batch, code: str, **pieces: str) -> str:
    """Return generated code as it is to be written, with the user's own for some names."""

    def indented(match: re.Match[str]) -> str:
        return match[1] + match[2] + pieces[match[3]].replace("\n", f"\n{match[1]}")

    # Until the nest's preconditions have been checked, an iterable may have no length.
    start = code.index("\n") + len("\n    ") if batch.nest.preconditions else 0
    guard, code, indent = code[:start], code[start:], "    " if start else ""
    for atom in batch.header_atoms:
        if atom.startswith("min(") and code.count(atom) > 1 and is_users(atom):
            count = batch.nest.fresh("count")
            code = f"{count} = {atom}\n{indent}{code.replace(atom, count)}"
    text = written(draft, batch.nest, guard + code, batch.unnamed, batch.totals)
    text = re.sub(rf"(?m)^( *)(.*)\b({'|'.join(pieces)})$", indented, text)
    return _with_comments(batch.nest, text)


def _with_comments(nest: Nest, text: str) -> str:
    """Give an assignment's comments to the next new line that assigns to the same variable."""
    file, lines, position = nest.module.file, text.split("\n"), 0
    assignments = (n for n in ast.walk(nest.statement) if isinstance(n, ast.Assign | ast.AugAssign))
    for statement in sorted(assignments, key=file.start):
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        assigns = re.compile(rf" *{re.escape(ast.unparse(root_of(target)))}(\[.*\])? +\S?= ")
        found = next((n for n in range(position, len(lines)) if assigns.match(lines[n])), None)
        if found is None or statement is nest.statement:
            continue
        line, position = lines[found], found + 1
        end = file.line_start((statement.end_lineno or 0) + 1)
        comments = [(n, c) for n, c in file.comments(file.top_of(statement), end) if c not in text]
        last_above = statement.end_lineno if line.endswith("\\") else statement.lineno - 1
        indent = line[: len(line) - len(line.lstrip())]
        above = [f"{indent}{each}\n" for lineno, each in comments if lineno <= (last_above or 0)]
        beside = [f"  {each}" for _, each in comments[len(above) :]]
        lines[found] = "".join([*above, line, *beside])
    return "\n".join(lines)


def dedented(module: Module, statement: ast.stmt, text: str = "") -> str:
    """Return a statement as new code is written: from the margin, with four spaces a level."""
    file = module.file
    indent, step = file.indent_of(statement), file.indent_step
    strings = (n for n in ast.walk(statement) if isinstance(n, ast.Constant | ast.JoinedStr))
    if any(each.lineno != each.end_lineno for each in strings):
        raise UnwritableError("a string in it spans lines")
    lines = []
    for line in (text or file.text_of(statement)).split("\n"):
        line, levels = line.removeprefix(indent), 0
        while line.startswith(step):
            line, levels = line.removeprefix(step), levels + 1
        lines.append("    " * levels + line)
    return "\n".join(lines)


def _rewrite(nest: Nest, variant: Variant, draft: Draft) -> Rewrite:
    return Rewrite(
        draft,
        nest.site,
        max(variant.saving, 0),
        assumption=", and ".join(variant.batch.assumptions),
        disjoint=variant.disjoint,
        variant=variant.title,
        cause=cause_of(nest.module, nest.site),
    )
