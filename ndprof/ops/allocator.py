"""Facts about the C allocator from which NumPy takes its memory."""

import platform

#: glibc maps a block from this size on by itself, and gives free memory of this size back.
SMALLEST_RETURNED_BYTES = 128 * 1024
#: It raises both limits to fit the blocks that it has seen, up to this. A larger block is mapped
#: and faulted in anew every time, whatever else the program does.
LARGEST_KEPT_BYTES = 32 * 2**20

_GLIBC_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_THRESHOLD_": "2000000000"}


def has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def allocator_settings() -> dict[str, str]:
    """Return the environment variables that make this machine keep freed memory, if it has any."""
    return dict(_GLIBC_SETTINGS) if has_glibc() else {}
