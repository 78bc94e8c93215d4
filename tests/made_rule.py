"""A rule that writes what a test tells it to, so that wrong patches can be tried."""

import ast
import textwrap

from ndprof.model.findings import PenaltyCause
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.source.draft import Draft


def made_rule(rewrites):
    """`rewrites` has for a node's text the new text, or a list of `(text, fields of Rewrite)`."""
    wanted = {ast.unparse(ast.parse(textwrap.dedent(old))): new for old, new in rewrites.items()}

    def pattern(site):
        if not isinstance(site.node, ast.Expr) and ast.unparse(site.node) in wanted:
            yield site

    def replacement(site):
        new = wanted[ast.unparse(site.node)]
        for text, fields in [(new, {})] if isinstance(new, str) else new:
            draft = Draft(site.module, site.node)
            draft.replace(site.node, textwrap.dedent(text).strip("\n"))
            yield Rewrite(draft, site.node, saving=0.9, **fields)

    return SourceRule(
        name="made",
        cause=PenaltyCause.SLOW_IDIOM,
        explanation="It is slow.",
        example=example(""),
        pattern=pattern,
        replacement=replacement,
    )
