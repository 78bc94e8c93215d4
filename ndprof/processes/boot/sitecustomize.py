"""Starts ndprof before the program, in place of any real `sitecustomize`, which it then runs.

Every Python that the program starts reads this file, so Python 2.7 must be able to run it.
"""

# ruff: noqa: PTH100, PTH118, PTH120, PTH123  (pathlib is slow to import)

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if entry != _here]
sys.path_importer_cache.pop(_here, None)
_this = sys.modules.pop("sitecustomize")  # Python 2 empties a module that nothing refers to

try:
    # If there is none, `site` gets the very ImportError that it expects and ignores.
    __import__("sitecustomize")
finally:
    if "NDPROF_OVERLAY" in os.environ:
        try:
            from ndprof.processes.overlay import install
        except (ImportError, SyntaxError):  # another Python runs the files as they are
            pass
        else:
            install()
    if "NDPROF_RUN_CAPTURE" in os.environ:
        try:
            from ndprof.processes.agent import start
        except (ImportError, SyntaxError):
            import atexit

            # Without ndprof, all that this Python can do is say that its ops are missing.
            def _log_loss():  # type: ignore[no-untyped-def]
                log = os.path.join(os.environ.get("NDPROF_RUN_FOLDER", ""), "losses")
                if "numpy" in sys.modules and os.access(log, os.W_OK):
                    with open(log, "a") as file:
                        file.write(str(os.getpid()) + " foreign\n")

            atexit.register(_log_loss)
        else:
            start()
