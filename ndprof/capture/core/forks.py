"""Ends ndprof's native threads while the program forks, as Python warns of a fork beside one."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import cython
from cython.cimports.cpython.exc import PyErr_Fetch, PyErr_Restore
from cython.cimports.ndprof.capture.core import native as c
from cython.cimports.ndprof.capture.core.forks import Fork
from cython.cimports.ndprof.capture.core.native import Obj, Pointer

stops: list[Any] = []
resumes: list[Any] = []
builtin_fork = builtin_forkpty = cython.NULL


def pause_around_forks(stop: Callable[[], None], resume: Callable[[], None]) -> None:
    """Call `stop` before each `os.fork` or `forkpty`, and `resume` after it, in both processes.

    Both must be compiled functions. The handlers of `os.register_at_fork` run between them.
    """
    global builtin_fork, builtin_forkpty
    posix: Any = sys.modules.get("posix")
    if not stops and hasattr(posix, "forkpty"):
        builtin_fork = swap(posix.fork, hooked_fork)
        builtin_forkpty = swap(posix.forkpty, hooked_forkpty)
    stops.append(stop)
    resumes.append(resume)


def call_each(functions: list[Any]) -> None:
    for function in functions:
        function()


def fork_alone(fork: Fork, module: Obj) -> Obj:
    call_each(stops)
    result: Obj = fork(module, cython.NULL)
    error = cython.declare(cython.pointer[c.PyObject][3])
    PyErr_Fetch(error, error + 1, error + 2)
    call_each(resumes)
    PyErr_Restore(error[0], error[1], error[2])
    return result


def hooked_fork(module: Obj, unused: Obj) -> Obj:
    return fork_alone(builtin_fork, module)


def hooked_forkpty(module: Obj, unused: Obj) -> Obj:
    return fork_alone(builtin_forkpty, module)


def swap(function: object, hook: Fork) -> Fork:
    if type(function) is not type(len):  # a mock, in place of which nothing forks
        return cython.NULL
    definition = cython.cast(cython.pointer[c.PyCFunctionObject], cython.cast(Obj, function)).m_ml
    original: Fork = cython.cast(Fork, definition.ml_meth)
    definition.ml_meth = cython.cast(Pointer, hook)
    return original
