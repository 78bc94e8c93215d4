"""How commands read their inputs and write their outputs."""

from __future__ import annotations

import argparse
import contextlib
import errno
import gc
import io
import shlex
import sys
from collections.abc import Iterator, Sequence

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import TextIO

    from ndprof.model.data import ProfileData

STANDARD_OUTPUT = "-"


def add_output_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default=STANDARD_OUTPUT,
        metavar="OUT",
        help="the file to write (default: standard output)",
    )


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Tables of millions of objects hold no cycles, and scanning them doubles a command's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # or the first collection would scan them all after all
        gc.enable()


def load_profiles(paths: Sequence[str]) -> ProfileData:
    """Return the profile in one file, or the sum of several."""
    from ndprof.model.storage import load

    if len(paths) == 1:
        return load(paths[0])
    from ndprof.model.merge import merge

    return merge(map(load, paths))


def check_output(output: str, inputs: Sequence[str], *, for_profile: bool = False) -> None:
    """Refuse, before any work, an output that cannot be written or that is one of the inputs."""
    from ndprof.model.output import check_writable

    if output != STANDARD_OUTPUT:
        check_writable(output, inputs=inputs, for_profile=for_profile)


def write_output(output: str, content: bytes) -> None:
    from ndprof.model.output import write_file

    if output == STANDARD_OUTPUT:
        with text_output(output) as stream:
            stream.buffer.write(content)
    else:
        write_file(output, content)


@contextlib.contextmanager
def text_output(output: str) -> Iterator[TextIO]:
    """Yield the stream for a report. A file appears only once the report is whole."""
    from ndprof.model.output import named_errors, write_file

    if output == STANDARD_OUTPUT:
        with named_errors("standard output"):
            if sys.stdout is None:
                raise OSError(errno.EBADF, "it is closed")
            yield sys.stdout
            sys.stdout.flush()
    else:
        yield (text := io.StringIO())
        write_file(output, text.getvalue().encode())


def say_written(output: str, what: str, next_step: str) -> None:
    """Name the new file and what to do with it. The file's name fills the braces of `next_step`."""
    from ndprof.text.terminal import printable

    if output != STANDARD_OUTPUT:
        step = next_step.format(shlex.quote(output))
        print(printable(f"Wrote {what} to {output}. Open it with: {step}"), file=sys.stderr)
