"""The operating system's functions, where the program's mocks do not reach them.

`mock.patch`, pyfakefs and gevent replace `open` and the members of `os`, which only borrows them
from the built-in module that `system` names. Importing this loads nothing.
"""

import sys

if sys.platform == "win32":
    import nt as system
else:
    import posix as system

__all__ = ["append_bytes", "read_bytes", "system", "write_bytes"]

_BINARY = getattr(system, "O_BINARY", 0)
_CHUNK_BYTES = 2**16


def read_bytes(path: str | bytes) -> bytes:
    descriptor = system.open(path, system.O_RDONLY | _BINARY)
    try:
        return b"".join(iter(lambda: system.read(descriptor, _CHUNK_BYTES), b""))
    finally:
        system.close(descriptor)


def write_bytes(path: str, content: bytes) -> None:
    _write(path, system.O_CREAT | system.O_TRUNC, content)


def append_bytes(path: str, content: bytes) -> None:
    """Add to a file that exists."""
    _write(path, system.O_APPEND, content)


def _write(path: str, flags: int, content: bytes) -> None:
    descriptor = system.open(path, system.O_WRONLY | _BINARY | flags, 0o600)
    try:
        rest = memoryview(content)
        while rest:
            rest = rest[system.write(descriptor, rest) :]
    finally:
        system.close(descriptor)
