"""Puts the code of a batch in the place of the user's loop."""

import ast
import textwrap

from ndprof.model.calls import Effect
from ndprof.model.findings import PenaltyCause
from ndprof.rules.loops.nests.nest import Nest, plain
from ndprof.rules.loops.variants import Variant, guarded
from ndprof.rules.loops.writing import written
from ndprof.rules.rule import Rewrite
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.module import Module

#: Stands for the user's own code while the new code around it is tidied.
_ORIGINAL = "_original_"


def cause_of(module: Module, node: ast.AST) -> PenaltyCause:
    context = module.seen.context
    counts = {True: 0, False: 0}
    for row in module.seen.rows_in(node):
        is_element = context.call(row).effect is Effect.ELEMENT
        counts[is_element] += context.data.rows[row].count
    return PenaltyCause.SCALAR_ACCESS if counts[True] >= counts[False] else PenaltyCause.TINY_OPS


def loop_rewrite(nest: Nest, variant: Variant) -> Rewrite:
    """Replace a `for`, which stays for the sizes on which the batch would be wrong."""
    draft, batch = Draft(nest.module, nest.statement), variant.batch
    code = guarded(batch, "\n".join(batch.lines), _ORIGINAL)
    code = written(draft, nest, code, batch.unnamed, batch.totals)
    original = textwrap.indent(dedented(nest.module, nest.statement), "    ").lstrip()
    draft.replace(nest.statement, code.replace(_ORIGINAL, original))
    return _rewrite(nest, variant, draft)


def expression_rewrite(nest: Nest, variant: Variant, draft: Draft, wrapper: str = "{}") -> Rewrite:
    """Compute an expression before its statement. `wrapper` makes its value from the variable."""
    batch, site = variant.batch, nest.site
    [(result, initial)] = nest.initial.items()
    assert isinstance(site, ast.expr)
    lines = [f"{result} = {ast.unparse(initial)}", *batch.lines]
    lines += [f"{result} = {wrapper.format(result)}"] if wrapper != "{}" else []
    code = guarded(batch, "\n".join(lines), f"{result} = {_ORIGINAL}")
    code = written(draft, nest, code, batch.unnamed, batch.totals)
    original = draft.text(site)
    original = ast.unparse(site) if "\n" in original else original
    code = code.replace(_ORIGINAL, original)
    statement = nest.statement
    if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return):
        raise UnwritableError("it is in the header of a compound statement")
    rest = dedented(nest.module, statement, draft.text_with(statement, {site: plain(result)}))
    draft.replace(statement, f"{code}\n{rest}")
    return _rewrite(nest, variant, draft)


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
