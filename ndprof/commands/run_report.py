"""The end of `ndprof run`: prices, saves and prints the profile, inside the program's process."""

import argparse
import functools
import io
import shlex
from collections.abc import Mapping
from typing import TextIO

from msgspec.structs import replace

from ndprof.commands.options import ReportRequest
from ndprof.errors import NdprofError
from ndprof.model.data import ProfileData
from ndprof.processes.interrupts import CtrlC
from ndprof.processes.ranks import rank_path, write_own
from ndprof.profile import Profile
from ndprof.profiler import live_profile
from ndprof.text.terminal import printable


def report(
    data: ProfileData, request: Mapping[str, object], stdout: TextIO, stderr: TextIO, *, hurry: bool
) -> bool:
    """Write all that the arguments in `request` ask for, and return whether that worked."""
    args = argparse.Namespace(**request)
    if args.quiet and not args.names:
        return True
    profile = _priced(data, args, hurry)
    messages, succeeded = [], True
    # Files first, and each step whether or not another has failed.
    for step in (_save, _check_section, _write_page, _print):
        try:
            messages += step(profile, args, stdout if args.report == "-" else stderr)
        except NdprofError as error:
            messages.append(f"ndprof: error: {error}")
            succeeded = False
    stderr.writelines(printable(message) + "\n" for message in messages)
    return succeeded


def _priced(data: ProfileData, args: argparse.Namespace, hurry: bool) -> Profile:
    """Whoever sent SIGTERM will not wait for replay, and Ctrl-C cuts it short."""
    live = live_profile(data)
    if not (hurry or args.no_replay):
        try:
            profile = live.with_replay(args.replay_seconds, args.replay_mb)
            with CtrlC(raises=True):
                profile.findings()
        except KeyboardInterrupt:
            pass
        else:
            return profile
    return live.with_replay(0)


def _save(profile: Profile, args: argparse.Namespace, stream: TextIO) -> list[str]:
    if not args.output:
        return []
    save = functools.partial(profile.save, sources=not args.no_sources)
    if displaced := write_own(args.output, args.versions["output"], save):
        return displaced
    name = args.names["output"]
    if args.quiet or args.rank:
        return []
    if args.rank is None:
        return [f"Wrote the profile to {name}. Open it with: ndprof report {shlex.quote(name)}"]
    every_rank = "*".join(map(shlex.quote, rank_path(name, "\0").split("\0")))
    return [f"Each rank writes its own profile. Add them up with: ndprof report {every_rank}"]


def _check_section(profile: Profile, args: argparse.Namespace, stream: TextIO) -> list[str]:
    """A section that never ran is an error, but the whole report is better than none."""
    section, args.section = args.section, None
    if section is not None:
        profile.only(section)
    args.section = section
    return []


def _write_page(profile: Profile, args: argparse.Namespace, stream: TextIO) -> list[str]:
    if not args.html:
        return []
    if args.no_sources:
        profile = Profile(replace(profile.priced, sources=()))
    return _write_text(args, "html", ReportRequest(args).page(profile)) or (
        [] if args.quiet or args.rank is not None else [f"Wrote the page to {args.names['html']}."]
    )


def _print(profile: Profile, args: argparse.Namespace, stream: TextIO) -> list[str]:
    request = ReportRequest(args)
    if "report" in args.names:
        request.write(profile, text := io.StringIO())
        return _write_text(args, "report", text.getvalue())
    # Where the ranks save their profiles, one report is enough for the terminal that they share.
    if not (args.quiet or (args.rank and args.output)):
        if args.rank is not None and not args.json:
            stream.write(f"Rank {args.rank} alone:\n")
        with CtrlC(raises=True):
            request.write(profile, stream)
    return []


def _write_text(args: argparse.Namespace, key: str, text: str) -> list[str]:
    from ndprof.model.output import write_file

    write = functools.partial(write_file, content=text.encode())
    return write_own(getattr(args, key), args.versions[key], write)
