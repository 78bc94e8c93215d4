"""Makes the lines of a compiled function read as if a person had written them."""

import ast
import re
import textwrap
from collections.abc import Collection, Sequence

from ndprof.rules.loops.nests.syntax import SYMBOLS
from ndprof.source.precedence import needs_parentheses

COLUMNS = 100
_STEP = "    "
_ASSIGNMENT = re.compile(r"( *)([^=#]+ [-+*/]?= )([^#]*)")
_CALL = re.compile(r"( *)((?:def |return |[\w, ]+ = )?\w+\()([\w., ]+)(\):?)")


def without_copies(lines: Sequence[str], ours: Collection[str]) -> list[str]:
    """Where one of our variables only ends up in one of the user's, use that from the start."""
    kept = list(lines)
    for position in reversed(range(len(lines))):
        if (copy := re.fullmatch(r" *(\w+) = (\w+)", kept[position])) and copy[2] in ours:
            target, source = (re.compile(rf"\b{name}\b") for name in copy.groups())
            first, *_, last = (i for i, each in enumerate(kept) if source.search(each))
            if last == position and not any(map(target.search, kept[first:last])):
                kept[first : last + 1] = (source.sub(copy[1], each) for each in kept[first:last])
    return kept


def without_unread(lines: Sequence[str]) -> list[str]:
    """Drop the names for slices that nothing reads, since their arrays are indexed instead."""
    code = "\n".join(lines)
    found = (re.fullmatch(r"(\w+) = \w+\[[-\d:, ]*:[-\d:, ]*\]", line) for line in lines)
    unread = {each[0] for each in found if each and len(re.findall(rf"\b{each[1]}\b", code)) == 1}
    return [line for line in lines if line not in unread]


def wrapped(code: str, indent: int = 0) -> str:
    """`indent` is the number of columns that will stand before each line."""
    return "\n".join(_wrapped(line, COLUMNS - indent) for line in code.split("\n"))


def _wrapped(line: str, columns: int) -> str:
    if len(line) <= columns:
        return line
    if call := _CALL.fullmatch(line):
        margin, start, names, end = call.groups()
        inner = textwrap.wrap(names, columns - len(margin + _STEP), break_long_words=False)
    elif (assignment := _ASSIGNMENT.fullmatch(line)) and (value := _parsed(assignment[3])):
        margin, start, end = assignment[1], f"{assignment[2]}(", ")"
        inner = _lines(value, columns - len(margin + _STEP))
    else:
        return line
    return "\n".join(margin + each for each in (start, *(_STEP + each for each in inner), end))


def _parsed(code: str) -> ast.expr | None:
    try:
        return ast.parse(code, mode="eval").body
    except SyntaxError:  # the user's statement goes on in the next line
        return None


def _lines(node: ast.expr, columns: int) -> list[str]:
    """Give each term of a sum, or each factor of a product, a line of its own."""
    if len(text := ast.unparse(node)) <= columns or not isinstance(node, ast.BinOp | ast.Call):
        return [text]
    if isinstance(node, ast.Call):
        parts = [_lines(each, columns - len(_STEP)) for each in node.args]
        inner = [
            line for *most, last in parts for line in (*most, f"{last}," if parts[1:] else last)
        ]
        called = [f"{ast.unparse(node.func)}(", *(_STEP + each for each in inner), ")"]
        return [text] if node.keywords else called
    lines = []
    for sign, side in ("", node.left), (f"{SYMBOLS[type(node.op)]} ", node.right):
        if not needs_parentheses(code := ast.unparse(side), side, node):
            first, *rest = _lines(side, columns - len(sign))
            lines += [sign + first, *rest]
        elif len(f"{sign}({code})") <= columns:
            lines.append(f"{sign}({code})")
        else:
            inner = _lines(side, columns - len(_STEP))
            lines += [f"{sign}(", *(_STEP + each for each in inner), ")"]
    return lines
