"""The rules' candidates as changes to files, and which of them can be made together."""

import ast
import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from ndprof.model.findings import PenaltyCause, Safety
from ndprof.model.fixes import Change, Checks, Outcome
from ndprof.rules.candidate import Candidate
from ndprof.source.edits import Edit, edited_bytes, overlap, patch, relative_path
from ndprof.source.file import SourceFile
from ndprof.source.module import Module
from ndprof.source.scopes import Comprehension, bound_name

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_ASSIGNED = re.compile(r"^\s*(\w+) = ", re.MULTILINE)
_DEFINITION = re.compile(r"^def (\w+)", re.MULTILINE)
#: Code that writes into an array.
_WRITE = re.compile(r"[-+*/@&|^%]=|\] *=(?!=)|\bout *=|\.fill\(")
#: Code that makes an array its own.
_COPY = re.compile(r"(?:copy|\barray|astype|flatten)\(")
_COMMENT_COLUMNS = 88


class Fault(NamedTuple):
    """Why a proposal is rejected."""

    outcome: Outcome
    reason: str


class Proposal:
    """A candidate, and what has been learnt about it."""

    def __init__(self, candidate: Candidate, round_number: int) -> None:
        self.candidate = candidate
        self.file: SourceFile = candidate.module.file
        self.directory = candidate.module.project.context.data.directory
        self.path = os.path.realpath(os.path.join(self.directory, self.file.filename))  # noqa: PTH118
        self.dependency = candidate.rule.dependency
        self._round = round_number
        self.checks = Checks()
        #: What it needs that no check has shown.
        self.assumption = candidate.assumption
        #: For one run: what it saves, what is left of its region's time, and what compiling costs.
        self.seconds_saved = self.seconds_left = self.compile_seconds = 0.0
        #: What it cannot save more than, and how long its dependency takes to start in each run.
        self.seconds_spent = self.start_seconds = 0.0
        #: Whether a trial has shown that saving. Until then it is the rule's guess.
        self.is_timed = False
        #: The profile's time for its region. Unlike those of trials, it is on one scale for all.
        self.region_seconds = 0.0

    @cached_property
    def identity(self) -> tuple[object, ...]:
        """The same for the same change in a later round, wherever it has moved to."""
        around = self.file.ancestors(self.candidate.rewrite.site)
        # A loop often repeats a line that also stands before it, where it costs nothing.
        depth = sum(isinstance(each, ast.For | ast.While) for each in around)
        place = self.path, getattr(self._frame, "name", ""), depth
        return *place, self.candidate.rule.name, self._old_text, self._new_text

    @property
    def edits(self) -> list[Edit]:
        return [*self.candidate.edits, *self._comment()]

    @cached_property
    def growth(self) -> int:
        """How many characters it adds, without spaces, imports and helpers."""
        return characters(self._new_text) - characters(self._old_text)

    @property
    def on_one_scale(self) -> tuple[float, float]:
        """What it saves and what it leaves, for a comparison with its rivals.

        Two that make almost the same code 20 and 100 times faster save almost the same, and the
        old code's time differs by more than that from one trial to the next.
        """
        whole = self.seconds_saved + self.seconds_left
        scale = self.region_seconds / whole if self.region_seconds and whole else 1
        return scale * self.seconds_saved, scale * self.seconds_left

    @property
    def plainness(self) -> tuple[bool, bool, int]:
        """The lower, the easier to review."""
        growth = self.growth + sum(characters(e.text) for e in self.candidate.rewrite.draft.imports)
        return bool(self.assumption), bool(self.dependency), growth

    def change(self) -> Change:
        candidate = self.candidate
        return Change(
            rule=candidate.rule.name,
            variant=candidate.rewrite.variant,
            path=relative_path(self.file.filename, self.directory),
            lineno=candidate.rewrite.site.lineno,
            round=self._round,
            advice=candidate.advice,
            safety=Safety.ASSUMES if self.assumption else Safety.SAFE,
            assumption=self.assumption,
            diff=patch(self.file, self.edits, self.directory),
            checks=self.checks,
            seconds_saved=self.seconds_saved,
            compile_seconds=self.compile_seconds,
        )

    def replaces(self, other: "Proposal") -> bool:
        """Whether it changes some of the same text as another."""
        mine, theirs = (each.candidate.rewrite.draft.edits for each in (self, other))
        is_met = overlap(self.candidate.edits, other.candidate.edits) or set(mine) & set(theirs)
        return self.path == other.path and bool(is_met)

    def excludes(self, other: "Proposal") -> bool:
        """Whether either may undo what the other relies on. Then one has to wait for a round."""
        # A copy can go only as long as nothing else, in any function, counts on it.
        if any(
            a._drops_copy and (b._drops_copy or b._writes_more)
            for a, b in permutations((self, other))
        ):
            return True
        if self._takes_in(other) or other._takes_in(self):
            return True
        if self.path != other.path:
            return False
        if self.replaces(other):
            return True
        if any(other._helpers.get(name, edit) != edit for name, edit in self._helpers.items()):
            return True
        if self._frame is not other._frame:
            return False
        return any(a._disturbs(b) or a._takes_over(b) for a, b in permutations((self, other)))

    def _takes_over(self, other: "Proposal") -> bool:
        """Whether it may claim as spare an array that the other shares, or reads later."""
        return (self._drops_copy or self._writes_more) and other._is_far_reaching

    @cached_property
    def _is_far_reaching(self) -> bool:
        """Whether it moves code between statements, or reads a variable that was not read there."""
        first, *more = self.candidate.region
        scopes = self.candidate.module.scopes
        variables = (scopes.variable(name, first) for name in self._introduced - self._fresh)
        bindings = (binding for each in variables for binding in scopes.bindings(each))
        reads_more = any(isinstance(each, ast.Name | ast.arg) for each in bindings)
        is_block = hasattr(first, "body") and first is not self.candidate.rewrite.site
        return bool(more) or reads_more or is_block

    def _takes_in(self, other: "Proposal") -> bool:
        """Whether it replaces a whole loop that calls the function which the other changes."""
        is_loop = isinstance(self.candidate.rewrite.site, ast.For | ast.While | Comprehension)
        return is_loop and not self.candidate.rewrite.affected and other._frame in self._callees

    @cached_property
    def _callees(self) -> set[ast.AST]:
        found: set[ast.AST] = set()
        pending: list[tuple[Module, ast.AST]] = [
            (self.candidate.module, self.candidate.rewrite.site)
        ]
        while pending:
            module, code = pending.pop()
            helpers = (module.helper(n) for n in ast.walk(code) if isinstance(n, ast.Call))
            for helper in filter(None, helpers):
                pending += [] if helper.function in found else [(helper.module, helper.function)]
                found.add(helper.function)
        return found

    def _disturbs(self, other: "Proposal") -> bool:
        if (self._rebound | self._fresh) & (other._introduced | other._fresh):
            return True
        # Lines that two patches add at one place come in no set order.
        for offset, text in self._insertions.items():
            if {*_ASSIGNED.findall(text)} & {*_NAME.findall(other._insertions.get(offset, ""))}:
                return True
        if not self._replaced.isdisjoint(_NAME.findall(other._old_text)):
            return True
        # To write in place relies on how the arrays were made, and on who else reads them.
        return (
            self._writes_more
            and not other._writes_more
            and bool(self._variables & other._variables)
        )

    def _comment(self) -> list[Edit]:
        if not self.assumption:
            return []
        edits, file = self.candidate.rewrite.draft.edits, self.file
        statement = file.statement(self.candidate.rewrite.site)
        while file.text[file.line_start(statement.lineno) : file.start(statement)].strip() or any(
            edit.start < file.line_start(statement.lineno) < edit.end for edit in edits
        ):
            block = file.block(statement)
            position = block.index(statement)
            statement = (
                block[position - 1] if position else file.statement(next(file.ancestors(statement)))
            )
        start, prefix = file.line_start(statement.lineno), file.indent_of(statement) + "# "
        words = f"Assumes that {self.assumption}."
        lines = textwrap.wrap(
            words, _COMMENT_COLUMNS, initial_indent=prefix, subsequent_indent=prefix
        )
        return [Edit(start, start, "".join(f"{line}\n" for line in lines))]

    @cached_property
    def _frame(self) -> ast.AST:
        module = self.candidate.module
        return module.scopes.frame(module.file.statement(self.candidate.rewrite.site))

    @cached_property
    def _old_text(self) -> str:
        edits = sorted(self.candidate.rewrite.draft.edits)
        return "\n".join(self.file.between(edit.start, edit.end) for edit in edits)

    @cached_property
    def _new_text(self) -> str:
        return "\n".join(edit.text for edit in sorted(self.candidate.rewrite.draft.edits))

    @cached_property
    def _insertions(self) -> dict[int, str]:
        edits = self.candidate.rewrite.draft.edits
        return {edit.start: edit.text for edit in edits if edit.start == edit.end}

    @cached_property
    def _introduced(self) -> set[str]:
        return set(_NAME.findall(self._new_text)) - set(_NAME.findall(self._old_text))

    @cached_property
    def _fresh(self) -> frozenset[str]:
        return self.candidate.rewrite.draft.fresh_names

    @cached_property
    def _helpers(self) -> dict[str, Edit]:
        """The functions that it adds to the module."""
        imports = self.candidate.rewrite.draft.imports
        return {name: edit for edit in imports for name in _DEFINITION.findall(edit.text)}

    @cached_property
    def _drops_copy(self) -> bool:
        has_fewer = len(_COPY.findall(self._new_text)) < len(_COPY.findall(self._old_text))
        return has_fewer or (self.candidate.cause is PenaltyCause.HIDDEN_COPY and self.growth < 0)

    @cached_property
    def _writes_more(self) -> bool:
        return bool(_WRITE.search(self._new_text)) and not _WRITE.search(self._old_text)

    @cached_property
    def _touched(self) -> list[ast.AST]:
        """The nodes of the simple statements and the headers that an edit changes."""
        edits, file = self.candidate.rewrite.draft.edits, self.file
        nodes = (node for statement in self.candidate.region for node in ast.walk(statement))
        return [
            node
            for node in nodes
            if isinstance(node, ast.Name)
            and (holder := node if hasattr(file.statement(node), "body") else file.statement(node))
            and any(e.start < file.end(holder) and file.start(holder) < e.end for e in edits)
        ]

    @cached_property
    def _rebound(self) -> set[str]:
        return set(filter(None, map(bound_name, self._touched)))

    @cached_property
    def _replaced(self) -> set[str]:
        """The variables that only the new code assigns, such as a list that is now an array."""
        return set(_ASSIGNED.findall(self._new_text)) - self._rebound - self._fresh

    @cached_property
    def _variables(self) -> set[str]:
        seen = self.candidate.module.seen
        arrays = (
            node.id for node in self._touched if isinstance(node, ast.Name) and seen.arrays(node)
        )
        return self._rebound.union(arrays)


def characters(text: str) -> int:
    return len("".join(text.split()))


def contents_with(proposals: Iterable[Proposal]) -> dict[str, bytes]:
    """Return what the files hold after proposals of one round."""
    by_path: defaultdict[str, list[Proposal]] = defaultdict(list)
    for proposal in proposals:
        by_path[proposal.path].append(proposal)
    return {
        path: edited_bytes(some[0].file, [*(e for p in some for e in p.edits), *_passes(some)])
        for path, some in by_path.items()
    }


def _passes(proposals: list[Proposal]) -> Iterator[Edit]:
    """Yield a `pass` for each block that several proposals empty, and none of them alone."""
    file = proposals[0].file
    drafts = {
        s: p.candidate.rewrite.draft for p in proposals for s in p.candidate.rewrite.draft.removed
    }
    for statement, draft in drafts.items():
        owners = {drafts.get(each) for each in file.block(statement)}
        if statement is file.block(statement)[0] and owners != {draft} and None not in owners:
            start = next(e.start for e in draft.edits if e.start <= file.start(statement) < e.end)
            yield Edit(start, start, f"{file.indent_of(statement)}pass\n")
