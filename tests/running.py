"""Runs programs in a folder of their own, under `python` and under `ndprof run`."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

import ndprof

NDPROF = (sys.executable, "-m", "ndprof")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


class Sandbox:
    """A working folder, and a temporary folder that every run must leave empty."""

    def __init__(self, root):
        self.folder = root / "work"
        self.folder.mkdir()
        # Short, since a fork server puts a socket there, whose path has a limit.
        self.temporary = Path(tempfile.mkdtemp(dir=root.parent))
        self.env = {**os.environ, "TMPDIR": str(self.temporary), "OPENBLAS_NUM_THREADS": "1"}
        self.env.pop("PYTHONUNBUFFERED", None)
        if os.name == "nt":  # whose pipes are not in UTF-8
            self.env["PYTHONIOENCODING"] = "utf-8"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        return path

    def start(self, *command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            command, cwd=self.folder, env=self.env, encoding="utf-8", **pipes, **options
        )

    def finish(self, process, stdin=""):
        """Return the status, stdout and stderr."""
        try:
            out, err = process.communicate(stdin, timeout=120)
        finally:
            process.kill()
        assert not list(self.temporary.glob("ndprof*"))
        return process.returncode, out, err

    def python(self, *words, stdin=""):
        return self.finish(self.start(sys.executable, *words), stdin)

    def run(self, *words, stdin=""):
        return self.finish(self.start(*NDPROF, "run", *words), stdin)

    def profile(self, program, *options, status=0):
        """Run the text of a program, which must print no error, and return its saved profile."""
        self.write("main.py", program)
        found, _, err = self.run("-q", "--no-replay", "-o", "out.ndprof", *options, "main.py")
        assert (found, err) == (status, ""), err
        return self.saved()

    def saved(self, name="out.ndprof"):
        return ndprof.load(self.folder / name)
