"""The place in a script for a setting that holds for the whole process."""

import ast
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from ndprof.rules.rule import Site
from ndprof.source.draft import Draft, UnwritableError
from ndprof.source.edits import Edit
from ndprof.source.module import Module, remembered


class Start(NamedTuple):
    module: Module
    #: The last import before the statement under which the file spends most of its time.
    last_import: ast.stmt
    costliest: ast.stmt

    @property
    def is_script(self) -> bool:
        """A module that others import must leave their process alone."""
        return self.module.file.filename in self.module.project.scripts

    def draft_with(self, template: str) -> Draft:
        """Return a draft that adds lines under the main guard, or else below the imports."""
        file = self.module.file
        # In either place, it can use only what has been imported by the end of the imports.
        draft = Draft(self.module, file.tree.body[file.tree.body.index(self.last_import) + 1])
        text = draft.fill(template) + "\n"
        match self.costliest:
            case ast.If(test, [neighbour, *_]) if ast.unparse(test) == "__name__ == '__main__'":
                offset = file.top_of(neighbour)
                text = textwrap.indent(text, file.indent_of(neighbour))
            case _:
                neighbour, below = self.last_import, self.last_import.end_lineno or 0
                offset = file.line_start(below + 1)
                text = f"\n{text}\n" if "".join(file.lines[below:][:1]).strip() else f"\n{text}"
        if not file.has_own_lines(neighbour):
            raise UnwritableError("the statement shares its line")
        draft.edits.append(Edit(offset, offset, text))
        return draft


def starts(site: Site) -> Iterator[Start]:
    """Find the start of a file at its costliest statement."""
    module, node = site
    if module.file.parent(node) is module.file.tree:
        found = start_of(module, module.file.tree)
        yield from [found] if found and found.costliest is node else ()


@remembered
def start_of(module: Module, tree: ast.Module) -> Start | None:
    imports = [each for each in tree.body if isinstance(each, ast.Import | ast.ImportFrom)]
    # The time in a function is also that of the statement which calls it.
    seen, definitions = module.seen, ast.FunctionDef | ast.ClassDef
    costliest = max(
        (each for each in tree.body if each not in imports),
        key=lambda each: (not isinstance(each, definitions), seen.nanoseconds(each)),
        default=None,
    )
    earlier = [each for each in imports if costliest and each.lineno < costliest.lineno]
    return Start(module, earlier[-1], costliest) if earlier and costliest else None
