"""The user's files that a program imports, and that left no row because they ran no op."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from importlib.util import decode_source
from pathlib import Path

# A large project has too many of these files to parse each, and a false match only adds a file.
_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*\)|.*)", re.MULTILINE
)
#: A name that a class may give a method: by `def`, or as another name for one.
_DEFINED = re.compile(r"^[ \t]+(?:def |(?=\w+ = [\w.]+\s*$))(\w+)", re.MULTILINE)
_MENTIONED = re.compile(r"""[.'"](\w+)""")


class QuietFiles:
    """Such a file may still override a method, define a property or read an attribute."""

    def __init__(self, recorded: Collection[Path]) -> None:
        self._definers: defaultdict[str, list[Path]] = defaultdict(list)
        self.mentioned: set[str] = set()
        self._stems: dict[Path, Path] = {}
        self._roots = set(map(_root, recorded))
        for path, text in _imported_files(recorded):
            if path not in recorded:
                self._stems[path.parent if path.stem == "__init__" else path.with_suffix("")] = path
                self.mentioned.update(_MENTIONED.findall(text))
                for name in set(_DEFINED.findall(text)) if "class " in text else ():
                    self._definers[name].append(path)

    def defining(self, name: str) -> list[Path]:
        return self._definers.get(name, [])

    def named(self, dotted: str, importer: Path) -> list[Path]:
        """Return those that an import of a module may mean."""
        name = dotted.lstrip(".")
        level = len(dotted) - len(name)
        folders = importer.parents[level - 1 : level] if level else self._roots
        stems = (Path(each, *name.split(".")) for each in folders)
        return [self._stems[each] for each in stems if each in self._stems]


def _imported_files(recorded: Collection[Path]) -> Iterator[tuple[Path, str]]:
    """Yield some files and those that they import, at any depth, from their own folders."""
    roots: defaultdict[str, list[Path]] = defaultdict(list)
    for root in set(map(_root, recorded)):
        for entry in root.glob("*"):
            roots[entry.stem].append(root)
    pending, visited = list(recorded), set(recorded)
    while pending:
        path = pending.pop()
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            text = decode_source(path.read_bytes())
            yield path, text
            fresh = set(_candidates(path, text, roots)) - visited
            visited |= fresh
            pending += fresh


def _root(path: Path) -> Path:
    """Return the folder from which a file's outermost package is imported."""
    return next((each for each in path.parents if not (each / "__init__.py").exists()), path)


def _candidates(importer: Path, text: str, roots: Mapping[str, list[Path]]) -> Iterator[Path]:
    """`roots` has the folders in which each top-level name is found."""
    for dots, package, names in _IMPORT.findall(text):
        for name in re.findall(r"\w[\w.]*|\*", names):
            parts = list(filter(None, f"{package}.{name}".split(".")))
            folders = importer.parents[len(dots) - 1 : len(dots)] if dots else roots.get(parts[0])
            for folder in folders or ():
                for stem in (Path(folder, *parts[:end]) for end in range(1, len(parts) + 1)):
                    yield from (stem.with_suffix(".py"), stem / "__init__.py")
