"""A rule's proposal for one place: what pricing weighs, and what `ndprof fix` tries."""

import ast
from dataclasses import dataclass
from functools import cached_property

from ndprof.model.findings import PenaltyCause, Safety
from ndprof.model.lines import LibraryCall
from ndprof.rules.rule import Rewrite, Rule
from ndprof.source.edits import Edit, patch
from ndprof.source.module import Module


@dataclass(frozen=True, eq=False)
class Candidate:
    rule: Rule
    rewrite: Rewrite

    @property
    def module(self) -> Module:
        return self.rewrite.draft.module

    @property
    def cause(self) -> PenaltyCause:
        return self.rewrite.cause or self.rule.cause

    @property
    def advice(self) -> str:
        return self.rewrite.advice or self.rule.explanation

    @property
    def edits(self) -> list[Edit]:
        """All of its edits, imports included."""
        return [*self.rewrite.draft.imports, *self.rewrite.draft.edits]

    @property
    def assumption(self) -> str:
        """What it takes for granted, as long as no trial has checked its overlaps."""
        pairs = sorted(self.rewrite.disjoint)
        facts = [f"`{first}` and `{second}` share no memory" for first, second in pairs]
        if self.module.project.has_unplaced_calls:
            facts.append("the calls that the profile had no room for took the same types")
        return ", and ".join(filter(None, [self.rewrite.assumption, *facts]))

    @property
    def safety(self) -> Safety:
        if not self.rewrite.draft.edits:
            return Safety.HINT
        return Safety.ASSUMES if self.assumption else Safety.SAFE

    @cached_property
    def patch(self) -> str:
        return patch(self.module.file, self.edits, self.module.project.context.data.directory)

    @cached_property
    def rows(self) -> list[int]:
        """The ops whose time it changes."""
        seen = self.module.seen
        if not self.rewrite.affected:
            return seen.rows_in(self.rewrite.site)
        return sorted({row for node in self.rewrite.affected for row in seen.rows_from(node)})

    @property
    def library_calls(self) -> list[LibraryCall]:
        nodes = self.rewrite.affected or ast.walk(self.rewrite.site)
        return [call for node in nodes for call in self.module.seen.library_calls(node)]

    @cached_property
    def region(self) -> list[ast.stmt]:
        """The fewest neighbouring statements that hold what it spans and edits, imports aside."""
        file = self.module.file
        spans = [(edit.start, edit.end) for edit in self.rewrite.draft.edits]
        spans += [(file.start(each), file.end(each)) for each in self.rewrite.spanned]
        first, last = min(start for start, _ in spans), max(end for _, end in spans)
        statement = file.statement(self.rewrite.site)
        for outer in (statement, *file.ancestors(statement)):
            if not isinstance(outer, ast.stmt):
                continue
            block = file.block(outer)
            starts = [file.top_of(each) for each in block]
            ends = [file.line_start((each.end_lineno or 0) + 1) for each in block]
            if starts[0] <= first and last <= ends[-1]:
                here = block.index(outer)
                low = max(i for i, start in enumerate(starts) if start <= first)
                high = min(i for i, end in enumerate(ends) if last <= end)
                return block[min(low, here) : max(high, here) + 1]
        return file.tree.body
