"""A test's name in the baseline, which does not depend on the folder where pytest starts."""

import functools
from collections.abc import Iterable
from pathlib import Path

import pytest


class Naming:
    """Names start at the folder in which the baseline's own test files are found."""

    def __init__(self, baseline: Path, names: Iterable[str], pytest_root: Path) -> None:
        self._files = {name.partition("::")[0] for name in names}
        home = baseline.resolve().parent
        #: For a baseline that is new, and among folders that fit it equally well.
        self._preferred = (
            (home, pytest_root) if home in pytest_root.parents else (pytest_root, home)
        )
        self._found_in = functools.cache(self._count_files)

    def of(self, item: pytest.Item) -> tuple[Path, str]:
        """Return the folder at which the test's name starts, and the name."""
        folders = [folder for folder in self._preferred if folder in item.path.parents]
        root = max([*folders, *item.path.parents], key=self._found_in)
        file, separator, rest = item.nodeid.partition("::")
        if self._found_in(root) or root == self._preferred[0]:
            file = item.path.relative_to(root).as_posix()
        else:  # outside pytest's root directory, as with --pyargs
            root = self._preferred[0]
            file = file or getattr(getattr(item, "module", None), "__name__", item.path.name)
        # xdist's --dist=loadgroup appends the group.
        if getattr(item.config.option, "loadgroup", False) and item.get_closest_marker(
            "xdist_group"
        ):
            rest = rest.rpartition("@")[0] or rest
        return root, file + separator + rest

    def _count_files(self, folder: Path) -> int:
        return sum((folder / file).is_file() for file in self._files)
