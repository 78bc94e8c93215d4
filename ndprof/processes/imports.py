"""Keeps ndprof's imports and the program's apart, when a module of each has the same name."""

# ruff: noqa: PTH120  (pathlib is slow to import)

import _thread
import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec, PathFinder
    from types import ModuleType
else:
    # `importlib.machinery` would load more modules.
    from _frozen_importlib_external import PathFinder

#: The top-level modules that ndprof may import. NumPy is not one: it must be the program's.
_NEEDED = sys.stdlib_module_names.difference(sys.builtin_module_names).union(
    ("msgspec", "sortedcontainers", "typing_extensions", "wcwidth")
)
#: This module is loaded before Python adds the program's folder.
_STARTUP_PATH = list(sys.path)


class OwnImports:
    """Inside this block, the thread imports as if the program's modules were not there."""

    def __init__(self, program_folders: "Sequence[str]" = ()) -> None:
        """`program_folders` are those that are yet to be put at the front of `sys.path`."""
        self._folders = list(program_folders)
        self._thread = _thread.get_ident()

    def __enter__(self) -> None:
        self._collecting = gc.isenabled()
        gc.disable()  # it would scan the program's objects again and again
        self._hidden = _unload({name for name in _loaded() if _is_shadowed_now(name)})
        self._before = _loaded()
        # A new list, because another thread may be walking the present one.
        finders = list(sys.meta_path)
        finders.insert(finders.index(PathFinder) if PathFinder in finders else 0, self)
        self._finders, sys.meta_path = sys.meta_path, finders

    def __exit__(self, *exception: object) -> None:
        self._finders[:] = [finder for finder in sys.meta_path if finder is not self]
        sys.meta_path = self._finders
        for entry in sys.path:
            if entry in _STARTUP_PATH:
                break
            self._folders.append(entry)
        _unload({name for name in _loaded() - self._before if _file_of(name, self._folders)})
        sys.modules.update(self._hidden)
        if self._collecting:
            gc.enable()

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> "ModuleSpec | None":
        if name in _NEEDED and _thread.get_ident() == self._thread:
            return PathFinder.find_spec(name, _STARTUP_PATH)
        return None


class ImportWatcher:
    """Calls back once, just before a module is first imported. It finds nothing itself."""

    def __init__(self, name: str, callback: "Callable[[], None]") -> None:
        self._callbacks = {name: callback}
        if name in sys.modules:
            self.find_spec(name)
        else:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if callback := self._callbacks.pop(name, None):
            callback()


def program_folder() -> str:
    """Return what Python is about to put first on `sys.path`."""
    script = sys.argv[0]
    if script in ("-c", "-m", "-", ""):
        return ""
    # A folder or a zip file is put there itself.
    if _file_of("__main__", [script]):
        return script
    return os.path.dirname(os.path.realpath(script))


def _loaded() -> frozenset[str]:
    return _NEEDED.intersection(list(sys.modules))


def _file_of(name: str, folders: "Sequence[str]") -> str | None:
    spec = PathFinder.find_spec(name, folders)
    return spec.origin if spec else None


def _is_shadowed_now(name: str) -> bool:
    spec = getattr(sys.modules[name], "__spec__", None)
    if spec is None or not spec.has_location:
        return False
    folder = os.path.dirname(spec.origin)
    if spec.submodule_search_locations is not None:
        folder = os.path.dirname(folder)
    return folder not in _STARTUP_PATH and _file_of(name, _STARTUP_PATH) not in (None, spec.origin)


def _unload(packages: set[str]) -> "dict[str, ModuleType]":
    if not packages:
        return {}
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}
