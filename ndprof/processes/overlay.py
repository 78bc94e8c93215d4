"""Makes Python run other text in the place of some files, which stay as they are on disk.

`__file__`, `sys.path[0]` and tracebacks are as they would be if the files held that text.
"""

# ruff: noqa: PTH120  (pathlib is slow to import)

import marshal
import os
import sys

from ndprof.processes import BOOT_FOLDER, OVERLAY_VARIABLE
from ndprof.unmocked import read_bytes, write_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from importlib.machinery import ModuleSpec, SourceFileLoader
    from importlib.util import decode_source
    from types import CodeType
else:
    # `importlib.machinery` would load more modules.
    from _frozen_importlib import ModuleSpec
    from _frozen_importlib_external import SourceFileLoader, decode_source

#: The version of `marshal` that every supported Python reads.
_MARSHAL_VERSION = 4


def overlay_variables(contents: "Mapping[str, bytes]", store: str) -> dict[str, str]:
    """Save the text for each real path in the file `store`. Return the variables that load it."""
    write_bytes(store, marshal.dumps(dict(contents), _MARSHAL_VERSION))
    path = os.environ.get("PYTHONPATH")
    return {
        OVERLAY_VARIABLE: store,
        "PYTHONPATH": BOOT_FOLDER + (os.pathsep + path if path else ""),
    }


def install() -> None:
    """Called before the program, in every Python process of the run."""
    try:
        contents: dict[str, bytes] = marshal.loads(read_bytes(os.environ[OVERLAY_VARIABLE]))
    except FileNotFoundError:  # this process has outlived the run
        return
    from_disk = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> "CodeType | None":
        content = contents.get(os.path.realpath(loader.path))
        if content is None:
            return from_disk(loader, name)
        return _compiled(loader.path, content)

    def find_script(path: str) -> _Script:
        if (content := contents.get(os.path.realpath(path))) is None:
            raise ImportError
        return _Script(path, content)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
    sys.path_hooks.insert(0, find_script)


class _Script(SourceFileLoader):
    """Python asks the path hooks whether its script holds a `__main__`, as a zip file does."""

    def __init__(self, path: str, content: bytes) -> None:
        super().__init__("__main__", path)
        self._content = content

    def find_spec(self, name: str, target: object = None) -> "ModuleSpec | None":
        return ModuleSpec(name, self, origin=self.path) if name == "__main__" else None

    def get_code(self, name: str | None) -> "CodeType":
        sys.path.remove(self.path)
        if not sys.flags.safe_path:
            sys.path.insert(0, os.path.dirname(os.path.realpath(self.path)))
        # A script has no spec, which is how `multiprocessing` knows to run it again by its path.
        start = "__spec__ = __package__ = None; exec(__loader__.script())"
        return compile(start, "<frozen runpy>", "exec", dont_inherit=True)

    def script(self) -> "CodeType":
        return _compiled(self.path, self._content)


def _compiled(path: str, content: bytes) -> "CodeType":
    import linecache

    # An entry without a time is never compared with the disk.
    lines = [f"{line}\n" for line in decode_source(content).removesuffix("\n").split("\n")]
    linecache.cache[path] = len(content), None, lines, path
    return compile(content, path, "exec", dont_inherit=True)
