"""Which files may be patched: the project's own, and under pytest only the code under test."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import ndprof
from ndprof.fixing.proposals import Proposal

_PROJECT_MARKS = (".git", "pyproject.toml", "setup.py", "setup.cfg")
_TEST_FOLDERS = frozenset({"test", "tests"})
_TEST_NAME = re.compile(r"test_|Test[A-Z_]")
_TEST_FILES = ("test_*.py", "*_test.py", "conftest.py", "tests.py")


class Ownership:
    """The project is the working folder, the script's folder, and the checkouts that hold them."""

    def __init__(self, program: Sequence[str], *, spares_tests: bool) -> None:
        script = Path(program[0]).resolve()
        folders = [Path.cwd().resolve(), *([script.parent] if script.exists() else [])]
        self._roots = [_project_around(folder) for folder in folders]
        self._spares_tests = spares_tests
        self._has_file = functools.cache(self._is_own)

    def includes(self, proposal: Proposal) -> bool:
        around = proposal.file.ancestors(proposal.candidate.rewrite.site)
        is_test = any(_TEST_NAME.match(getattr(each, "name", None) or "") for each in around)
        return self._has_file(proposal.path) and not (is_test and self._spares_tests)

    def _is_own(self, filename: str) -> bool:
        path = Path(filename)
        root = next((each for each in self._roots if path.is_relative_to(each)), None)
        if root is None or not path.is_file() or path.is_relative_to(Path(ndprof.__file__).parent):
            return False
        folders = path.relative_to(root).parents[:-1]
        # As `pip install --target` leaves one.
        if any(_is_installed(root / folder) for folder in (path.relative_to(root), *folders)):
            return False
        is_test = any(map(path.match, _TEST_FILES)) or any(f.name in _TEST_FOLDERS for f in folders)
        return not (is_test and self._spares_tests)


def _project_around(folder: Path) -> Path:
    around = (each for each in (folder, *folder.parents) if each != Path.home())
    return next((e for e in around if any((e / mark).exists() for mark in _PROJECT_MARKS)), folder)


def _is_installed(path: Path) -> bool:
    """Whether an installer's record beside it lists this package or module."""
    lines = (
        line
        for record in path.parent.glob("*.dist-info/RECORD")
        for line in record.read_text(errors="replace").splitlines()
    )
    return any(line.startswith((f"{path.name}/", f"{path.name},")) for line in lines)
