"""An op-level profiler for NumPy and pyopencl programs.

PYTEST_DONT_REWRITE: under `ndprof run -m pytest` it is loaded before pytest, which would warn.
"""

import importlib
import os

from ndprof.version import __version__ as __version__

# Importing `typing` would double the time that this module takes to load.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ndprof.capture.sections import section as section
    from ndprof.errors import NdprofError as NdprofError
    from ndprof.guards.error import PanicError as PanicError
    from ndprof.guards.exemption import no_panic as no_panic
    from ndprof.model.findings import Finding as Finding
    from ndprof.model.findings import PenaltyCause as PenaltyCause
    from ndprof.profile import Profile as Profile
    from ndprof.profile import load as load
    from ndprof.profiler import OpProfiler as OpProfiler
    from ndprof.profiler import print_dashboard as print_dashboard

# Loaded on first use: pytest and `ndprof --help` import this package and need none of them.
_HOMES = {
    "Finding": "ndprof.model.findings",
    "NdprofError": "ndprof.errors",
    "OpProfiler": "ndprof.profiler",
    "PanicError": "ndprof.guards.error",
    "PenaltyCause": "ndprof.model.findings",
    "Profile": "ndprof.profile",
    "load": "ndprof.profile",
    "no_panic": "ndprof.guards.exemption",
    "print_dashboard": "ndprof.profiler",
    "section": "ndprof.capture.sections",
}
__all__ = list(_HOMES)
_NOT_BUILT = (
    "Python found ndprof's source folder, whose core is not compiled. Start Python in another "
    "folder to get the installed ndprof, or build this one with `pip install -e .`"
)


def load_ipython_extension(shell: object) -> None:
    """Register the magics. IPython calls this for `%load_ext ndprof`."""
    importlib.import_module("ndprof.magic").load_ipython_extension(shell)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    except (ImportError, AttributeError) as error:
        if os.path.exists(f"{__path__[0]}/../setup.cfg"):  # noqa: PTH110
            raise ImportError(_NOT_BUILT) from error
        raise
    return value


def __dir__() -> list[str]:
    return __all__
