"""Gets the run's variables to every Python child, even one with an environment of its own."""

# ruff: noqa: PTH119  (pathlib is slow to import)

import os
import sys

from ndprof.processes import BOOT_FOLDER, CAPTURE_VARIABLE, FOLDER_VARIABLE
from ndprof.processes.losses import log_loss
from ndprof.processes.stand_in import StandIn
from ndprof.unmocked import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

#: Programs that start a command without their own environment.
_NEW_ENVIRONMENT = ("doas", "docker", "podman", "ssh", "su", "sudo")


class Inheritance:
    """Leaves the environment of a command that names no Python as it is given."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._variables = {CAPTURE_VARIABLE: os.environ[CAPTURE_VARIABLE], FOLDER_VARIABLE: folder}
        if sys.platform == "win32":
            import _winapi

            StandIn(_winapi, "CreateProcess", self._create_process)
        else:
            import _posixsubprocess

            StandIn(_posixsubprocess, "fork_exec", self._fork_exec)
        if hasattr(os, "posix_spawn"):
            StandIn(os, "posix_spawn", self._posix_spawn)
        StandIn(os, "system", self._system)

    def mended(self, argv: "Sequence[Any]", given: "Mapping[Any, Any] | None") -> "Any":
        """Return the environment for a command: `given` itself, unless it lacks something."""
        before, command = split_at_python(argv)
        if not command:
            return given
        if (is_hidden := drops_variables(before)) or is_isolated(command):
            log_loss(self._folder, system.urandom(4).hex(), "hidden" if is_hidden else "isolated")
            return given
        entries = (os.environ if given is None else given).items()
        env = {os.fsdecode(name): os.fsdecode(value) for name, value in entries}
        path = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
        if CAPTURE_VARIABLE in env and path[:1] == [BOOT_FOLDER]:
            return given
        env["PYTHONPATH"] = os.pathsep.join([BOOT_FOLDER, *(p for p in path if p != BOOT_FOLDER)])
        return env if CAPTURE_VARIABLE in env else env | self._variables

    def _fork_exec(self, fork_exec: "Callable[..., int]", *arguments: "Any") -> int:
        argv, lines = arguments[0], arguments[5]
        given = None if lines is None else dict(line.partition(b"=")[::2] for line in lines)
        if (env := self.mended(argv, given)) is not given:
            lines = [os.fsencode(f"{name}={value}") for name, value in env.items()]
        return fork_exec(*arguments[:5], lines, *arguments[6:])

    def _create_process(self, create: "Callable[..., object]", *arguments: "Any") -> object:
        argv = split_command_line(arguments[1] or "")
        return create(*arguments[:6], self.mended(argv, arguments[6]), *arguments[7:])

    def _posix_spawn(
        self, spawn: "Callable[..., int]", path: object, argv: "Any", env: "Any", **options: object
    ) -> int:
        return spawn(path, argv, self.mended(argv, env), **options)

    def _system(self, run: "Callable[..., int]", command: "Any") -> int:
        status = run(command)
        self.mended(["sh", "-c", command], None)  # only for its note
        return status


def split_command_line(line: str) -> list[str]:
    """Return the words of a Windows command line, well enough to find Python and its options."""
    pieces = line.split('"')
    pieces[1::2] = [quoted.replace(" ", "\0") for quoted in pieces[1::2]]
    return [word.replace("\0", " ") for word in "".join(pieces).split()]


def is_python(argv: "Sequence[Any]") -> bool:
    name = os.path.basename(os.fsdecode(argv[0])).lower() if argv else ""
    return name.startswith("python") or name in ("py", "py.exe")


def split_at_python(argv: "Sequence[Any]") -> "tuple[list[str], Sequence[Any]]":
    """Return the words before a `python` command, as of a shell or `sudo`, and that command."""
    if is_python(argv):
        return [], argv
    words = [word.strip("'\"") for argument in argv for word in os.fsdecode(argument).split()]
    for at, word in enumerate(words):
        if "py" in word and is_python([word]):
            has_program = any(it in ("-c", "-m") or it.endswith(".py") for it in words[at:])
            return words[:at], words[at:] if has_program else []
    return words, []


def drops_variables(words: "Sequence[str]") -> bool:
    """Whether a command that comes after these words loses the run's variables."""
    names = [os.path.basename(word) for word in words]
    env_options = words[names.index("env") :] if "env" in names else ()
    return (
        any(name in _NEW_ENVIRONMENT for name in names)
        or any(it in ("-", "-i", "--ignore-environment", "PYTHONPATH") for it in env_options)
        or any(it.startswith("PYTHONPATH=") and it.count("PYTHONPATH") == 1 for it in words)
    )


def is_isolated(argv: "Sequence[Any]") -> bool:
    """Whether a `python` command has an option that skips PYTHONPATH or `sitecustomize`."""
    words = map(os.fsdecode, argv[1:])
    for word in words:
        if not word.startswith("-") or word in ("-", "--"):
            return False
        for position, letter in enumerate(word[1:], 2):
            if letter in "EIS":
                return True
            if letter in "cm":
                return False
            if letter in "WX-":  # the rest of the word is a value, or else the next word is
                if position == len(word):
                    next(words, None)
                break
    return False
