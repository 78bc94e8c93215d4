"""The end of `ndprof run`, in the reporter's process: saves, prices and prints the profile."""

import argparse
import contextlib
import functools
import importlib
import io
import shlex
import sys
from typing import TYPE_CHECKING, TextIO

from ndprof.commands.files import STANDARD_OUTPUT
from ndprof.commands.options import ReportRequest
from ndprof.errors import NdprofError
from ndprof.model import storage
from ndprof.model.data import ProfileData
from ndprof.model.ending import EndedBy
from ndprof.model.output import is_stream, named_errors, write_file
from ndprof.processes.interrupts import Interrupts
from ndprof.processes.job import Job
from ndprof.processes.ranks import OwnFile, rank_path
from ndprof.text.terminal import printable

if TYPE_CHECKING:
    from ndprof.profile import Profile

_ALWAYS_NEEDED = ("ndprof.profile", "ndprof.reports.dashboard.parts", "hashlib", "tabulate")


class Writer:
    """Writes what the arguments of `ndprof run` ask for."""

    def __init__(self, job: Job, interrupts: Interrupts) -> None:
        self._args, self._interrupts = argparse.Namespace(**job.request), interrupts
        paths = {key: job.request[key] for key in self._args.names}
        self._files = {
            key: OwnFile(path, job.versions.get(path), by_rank=self._args.rank is not None)
            for key, path in paths.items()
        }

    def prepare(self) -> None:
        """Load what `report` will need. A failure can wait until the profile is saved."""
        with contextlib.suppress(ImportError, MemoryError):
            for name in _ALWAYS_NEEDED if self._files or not self._args.quiet else ():
                importlib.import_module(name)

    def save(self, data: ProfileData) -> None:
        """Save a profile that a later one will replace. If that fails, the last will tell why."""
        if self._args.output and not is_stream(self._args.output):
            with contextlib.suppress(NdprofError):
                self._save(data)

    def report(self, data: ProfileData, *, killed: bool) -> bool:
        """Write every output, and return whether that worked."""
        if not self._files and (self._args.quiet or killed):
            return True
        if not killed:
            self.save(data)
        profile = self._priced(data)
        # Files first, and each whether or not another has failed.
        steps = [self._save_priced, self._check_section, self._write_page]
        # When the program is killed, the shell has its prompt back already.
        if "report" in self._files or not killed:
            steps.append(self._print)
        messages, succeeded = [], True
        for step in steps:
            try:
                messages += step(profile)
            except BrokenPipeError:  # nobody is reading any more
                continue
            except NdprofError as error:
                messages.append(f"ndprof: error: {error}")
                succeeded = False
        with contextlib.suppress(OSError), _opened(2) as stderr:
            stderr.writelines(printable(message) + "\n" for message in messages)
        return succeeded

    def _priced(self, data: ProfileData) -> "Profile":
        """Whoever sent a signal will not wait for replay, and Ctrl-C cuts it short."""
        from ndprof.profile import Profile

        args, estimated = self._args, Profile(data.ignoring(self._args.ignore))
        hurry = data.ending is not None and data.ending.by in (EndedBy.SIGNAL, EndedBy.PARTIAL)
        if not (hurry or self._interrupts.came or args.no_replay):
            measured = estimated.with_replay(args.replay_seconds, args.replay_mb)
            with self._interrupts.allowed():
                measured.findings()
                return measured
        return estimated

    def _save(self, data: ProfileData) -> list[str]:
        sources = not self._args.no_sources
        write = functools.partial(storage.save, data, sources=sources)
        # The reporter of a run that was killed just before this one may have written it.
        return self._files["output"].write(write, None if _is_partial(data) else _holds_partial)

    def _save_priced(self, profile: "Profile") -> list[str]:
        args = self._args
        if not args.output:
            return []
        # Whoever waited for a killed program is looking for the file already.
        partial = _is_partial(profile.data)
        displaced = self._save(profile.data if partial else profile.priced)
        if displaced or args.quiet or args.rank:
            return displaced
        name = args.names["output"]
        if args.rank is not None:
            every_rank = "*".join(map(shlex.quote, rank_path(name, "\n").split("\n")))
            return [
                f"Each rank writes its own profile. Add them up with: ndprof report {every_rank}"
            ]
        what = "a partial profile" if partial else "the profile"
        return [f"Wrote {what} to {name}. Open it with: ndprof report {shlex.quote(name)}"]

    def _check_section(self, profile: "Profile") -> list[str]:
        """A section that never ran is an error, but the whole report is better than none."""
        section, self._args.section = self._args.section, None
        if section is not None:
            profile.only(section)
        self._args.section = section
        return []

    def _write_page(self, profile: "Profile") -> list[str]:
        args = self._args
        if not args.html:
            return []
        if args.no_sources:
            profile = type(profile)(profile.priced.without_sources())
        displaced = self._write_text("html", ReportRequest(args).page(profile))
        if displaced or args.quiet or args.rank is not None:
            return displaced
        return [f"Wrote the page to {args.names['html']}."]

    def _print(self, profile: "Profile") -> list[str]:
        args, request = self._args, ReportRequest(self._args)
        if "report" in self._files:
            request.write(profile, text := io.StringIO())
            return self._write_text("report", text.getvalue())
        # Where the ranks save their profiles, one report is enough for the terminal they share.
        if not (args.quiet or (args.rank and args.output)):
            number, name = (1, "output") if args.report == STANDARD_OUTPUT else (2, "error")
            with named_errors(f"standard {name}"), _opened(number) as stream:
                if args.rank is not None and not args.json:
                    stream.write(f"Rank {args.rank} alone:\n")
                with self._interrupts.allowed():
                    request.write(profile, stream)
        return []

    def _write_text(self, key: str, text: str) -> list[str]:
        return self._files[key].write(functools.partial(write_file, content=text.encode()))


def _is_partial(data: ProfileData) -> bool:
    return data.ending is not None and data.ending.by is EndedBy.PARTIAL


def _holds_partial(path: str) -> bool:
    try:
        return _is_partial(storage.load(path))
    except NdprofError:
        return False


def _opened(descriptor: int) -> TextIO:
    encoding = getattr(sys.stderr, "encoding", None)
    return open(descriptor, "w", encoding=encoding, errors="backslashreplace", closefd=False)
