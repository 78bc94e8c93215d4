"""Long rows that ufuncs copy through their buffers, although they could read them in place."""

import ast
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from ndprof.model.calls import Call, Family
from ndprof.model.findings import PenaltyCause
from ndprof.ops.layout import is_packed
from ndprof.ops.table import OpClass, facts_of
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.statements.script_start import Start, start_of, starts
from ndprof.source.draft import Draft
from ndprof.source.edits import Edit
from ndprof.source.effects import effects
from ndprof.source.module import Module, remembered

#: A buffer of so many elements still spreads the cost of starting a loop.
_BUFFER_LENGTH = 256
#: The rows that fill such a buffer, and of which NumPy's default one takes several.
_ROW_LENGTHS = range(3 * _BUFFER_LENGTH // 4, 4097)
#: Below this, the ops gain no more than the two further calls cost.
_FEWEST_ELEMENTS = 20_000
#: Few readers know this setting, so it must save this share of a program's work, or half of that
#: as a single line.
_LEAST_SHARE = 0.1
#: About the share of their time that such ops save.
_USUAL_SAVING = 0.4
_COMMENT = "# With a short buffer, ufuncs read long rows in place instead of copying them."
_SETTING, _ACCESSORS = f"setbufsize({_BUFFER_LENGTH})", ("getbufsize", "setbufsize")


class Stretch(NamedTuple):
    module: Module
    statements: list[ast.stmt]

    @property
    def ops(self) -> list[ast.expr | ast.stmt]:
        """The nodes whose ufuncs go through a buffer."""
        nodes = (node for statement in self.statements for node in ast.walk(statement))
        located = (node for node in nodes if isinstance(node, ast.expr | ast.stmt))
        return [node for node in located if any(map(_is_buffered, self.module.seen.calls(node)))]


def _is_buffered(call: Call) -> bool:
    """Whether an elementwise op has long rows with gaps between them, or broadcasts along them."""
    if call.op.family is not Family.UFUNC or call.op.core_signature or not call.arrays:
        return False
    shape: tuple[int, ...] = getattr(call.result, "shape", ())
    if len(shape) < 2 or getattr(call.result, "size", 0) < _FEWEST_ELEMENTS:
        return False
    is_one_run = all(
        each.size == 1 or (each.shape == shape and is_packed(each)) for each in call.arrays
    )
    return not is_one_run and any(n in _ROW_LENGTHS for n in (shape[-1], shape[-1] * shape[-2]))


@remembered
def _is_straight(module: Module, statement: ast.stmt) -> bool:
    """Whether it only computes and assigns, or is a loop of such statements."""
    if isinstance(statement, ast.For):
        body = [*statement.body, *statement.orelse]
        is_known = not effects(module, statement.iter).unknown
        return is_known and all(_is_straight(module, each) for each in body)
    return (
        isinstance(statement, ast.Assign | ast.AugAssign) and not effects(module, statement).unknown
    )


def _find(site: Site) -> Iterator[Stretch]:
    """Find a run of such statements at its first, and cut it down to the part that gains."""
    module, node = site
    if not isinstance(node, ast.stmt) or not _is_straight(module, node):
        return
    block, parent = module.file.block(node), module.file.parent(node)
    if isinstance(parent, ast.For) and _is_straight(module, parent):
        return
    if "setbufsize" in module.file.text and "setbufsize" in ast.unparse(module.scopes.frame(node)):
        return

    def gains(statement: ast.stmt) -> bool:
        return bool(Stretch(module, [statement]).ops)

    def straight(statements: list[ast.stmt]) -> list[ast.stmt]:
        return list(takewhile(lambda each: _is_straight(module, each), statements))

    position = block.index(node)
    if gains(node) and not any(map(gains, straight(block[:position][::-1]))):
        run = straight(block[position:])
        found = Stretch(module, run[: max(k for k, each in enumerate(run) if gains(each)) + 1])
        is_sound = _adds_in_double(module, module.seen.rows_in(*found.statements))
        yield from [found] if is_sound and not _is_left_to_a_script(module) else ()


def _is_left_to_a_script(module: Module) -> bool:
    """One line at the start is plainer than a `try` at each place."""
    scripts = filter(None, map(module.project.module, module.project.scripts))
    return any(_suits_the_process(each, each.file.tree) for each in scripts)


@remembered
def _suits_the_process(script: Module, tree: ast.Module) -> bool:
    """Whether a script can take the setting, or has it."""
    is_free = _SETTING in script.file.text or not any(map(script.project.mentions, _ACCESSORS))
    has_place = start_of(script, tree) is not None
    return is_free and has_place and _adds_in_double(script, script.seen.context.ops)


def _adds_in_double(module: Module, rows: Iterable[int]) -> bool:
    """Each buffer's sum is added in turn, so short buffers round more."""
    calls = map(module.seen.context.call, rows)
    others = (c for c in calls if facts_of(c.op.name).op_class is OpClass.ACCUMULATION)
    return not any(each.dtype[1:] in ("f2", "f4", "c8") for call in others for each in call.arrays)


def _shorten(found: Stretch) -> Iterator[Rewrite]:
    first, last, file = found.statements[0], found.statements[-1], found.module.file
    nodes = (node for statement in found.statements for node in ast.walk(statement))
    strings = (node for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr))
    can_indent = all(each.lineno == each.end_lineno for each in strings)
    if not (can_indent and file.has_own_lines(first) and file.has_own_lines(last)):
        return
    draft, indent, step = Draft(found.module, first), file.indent_of(first), file.indent_step
    name = draft.fresh("buffer_size", "old_buffer_size")
    setting = draft.spell("numpy.setbufsize")
    old = [each.rstrip("\r\n") for each in file.lines[first.lineno - 1 : last.end_lineno]]
    lines = [
        *(indent + each for each in (_COMMENT, f"{name} = {setting}({_BUFFER_LENGTH})", "try:")),
        *(each.replace(indent, indent + step, 1) if each.strip() else each for each in old),
        f"{indent}finally:",
        f"{indent}{step}{setting}({name})",
    ]
    end = file.line_start(last.end_lineno or 0) + len(old[-1])
    draft.edits.append(Edit(file.line_start(first.lineno), end, "\n".join(lines)))
    # When NumPy buffers differs between its versions, so only a trial can tell.
    site = max(found.ops, key=found.module.seen.own_nanoseconds)
    yield Rewrite(draft, site, saving=0, affected=found.ops, least_share=_LEAST_SHARE)


SHORT_BUFFERS = SourceRule(
    name="short-buffers",
    cause=PenaltyCause.NON_CONTIGUOUS,
    explanation="Where rows have gaps between them or are broadcast, a ufunc copies several rows "
    "at a time into a buffer. For long rows the copy costs more than it saves, and with a shorter "
    "buffer NumPy works on them in place.",
    example=example(
        """
        grid = np.ones((100, 300))
        for step in steps:
            grid[:, 1:] -= step * (grid[:, 1:] + grid[:, :-1])
        return grid[0, :9], np.getbufsize()
        """,
        steps="array(n)",
    ),
    pattern=_find,
    replacement=_shorten,
    comes_last=True,
)


def _buffered_share(found: Start) -> float:
    seen = found.module.seen
    rows = [row for row in seen.rows_in(found.costliest) if _is_buffered(seen.context.call(row))]
    buffered_ns = sum(seen.context.data.rows[row].timing.total_ns for row in rows)
    return min(buffered_ns / max(seen.nanoseconds(found.costliest), 1), 1)


def _pays_throughout(found: Start) -> bool:
    script = found.module
    is_open = found.is_script and _SETTING not in script.file.text
    return is_open and _buffered_share(found) > 0 and _suits_the_process(script, script.file.tree)


def _shorten_throughout(found: Start) -> Iterator[Rewrite]:
    draft = found.draft_with(f"{_COMMENT}\nnp.{_SETTING}")
    hope = _USUAL_SAVING * _buffered_share(found)
    yield Rewrite(draft, found.costliest, saving=0, hope=hope, least_share=_LEAST_SHARE / 2)


SHORT_BUFFERS_THROUGHOUT = SourceRule(
    name="short-buffers-throughout",
    cause=PenaltyCause.NON_CONTIGUOUS,
    explanation="Ufuncs copy long rows through a buffer in many places of a script. One line at "
    "its start shortens that buffer for the whole run, as `short-buffers` does in one place.",
    example=example("return (a[:, None] - a).sum()", a="array(n)"),
    pattern=starts,
    pays=_pays_throughout,
    replacement=_shorten_throughout,
    comes_last=True,
)
