"""The user's files that a program imports, and that left no row because they ran no op."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

# A large project has too many of these files to parse each, and a false match only adds a file.
_IMPORT = re.compile(
    rb"^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*\)|.*)", re.MULTILINE
)
#: A name that a class may give a method: by `def`, or as another name for one.
_DEFINED = re.compile(rb"^[ \t]+(?:def |(?=\w+ = [\w.]+\s*$))(\w+)", re.MULTILINE)
_MENTIONED = re.compile(rb"""[.'"](\w+)""")


class QuietFiles:
    """Such a file may still override a method, define a property or read an attribute."""

    def __init__(self, recorded: Collection[Path]) -> None:
        self._definers: defaultdict[bytes, list[Path]] = defaultdict(list)
        self._mentioned: set[bytes] = set()
        for path, text in _imported_files(recorded).items():
            self._mentioned.update(_MENTIONED.findall(text))
            for name in set(_DEFINED.findall(text)) if b"class " in text else ():
                self._definers[name].append(path)

    def defining(self, name: str) -> list[Path]:
        return self._definers.get(name.encode(), [])

    def mention(self, name: str) -> bool:
        return name.encode() in self._mentioned


def _imported_files(recorded: Collection[Path]) -> dict[Path, bytes]:
    """Return the files that some files import, at any depth, from their own folders."""
    roots = set(map(_root, recorded))
    found = {path: path.read_bytes() for path in recorded if path.is_file()}
    pending = list(found)
    while pending:
        importer = pending.pop()
        for path in _candidates(importer, found[importer], roots):
            if path not in found and path.is_file():
                found[path] = path.read_bytes()
                pending.append(path)
    return {path: text for path, text in found.items() if path not in recorded}


def _root(path: Path) -> Path:
    """Return the folder from which a file's outermost package is imported."""
    return next((each for each in path.parents if not (each / "__init__.py").exists()), path)


def _candidates(importer: Path, text: bytes, roots: set[Path]) -> Iterator[Path]:
    for dots, package, names in _IMPORT.findall(text):
        folders = importer.parents[len(dots) - 1 : len(dots)] if dots else roots | {importer.parent}
        for name in re.findall(rb"[\w.*]+", names):
            parts = [each.decode() for each in (package + b"." + name).split(b".") if each]
            for stem in (Path(f, *parts[:n]) for f in folders for n in range(1, len(parts) + 1)):
                yield from (stem.with_suffix(".py"), stem / "__init__.py")
