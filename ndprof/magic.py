"""`%ndprof` and `%%ndprof`, after `%load_ext ndprof`."""

# mypy: disable-error-code="no-untyped-call, untyped-decorator"

import ast
import contextlib
import functools
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import (
    Magics,
    line_cell_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)
from IPython.display import display

from ndprof.capture import cells
from ndprof.errors import NdprofError
from ndprof.model.output import check_writable
from ndprof.profile import Profile
from ndprof.profiler import OpProfiler

_WRITERS = {"--save": Profile.save, "--html": Profile.save_html}
# IPython's own parser splits the statement into words too, and does not always put it back.
_OPTION = re.compile(
    r"""(?: (?P<flag> -o | --time-every-op )
          | (?P<name> --save | --html ) (?: = | \s+ ) (?P<path> "[^"]*" | '[^']*' | \S+ )
        ) (?: \s+ | $ )""",
    re.VERBOSE,
)
#: What IPython makes of a use of the magic.
_CALL = re.compile(r"get_ipython\(\)\.run_(?:line|cell)_magic\('ndprof', (.*)\)$")


def load_ipython_extension(shell: Any) -> None:
    shell.register_magics(ProfilerMagics)
    shell.input_transformers_post.append(functools.partial(_await_where_needed, shell))


def _await_where_needed(shell: Any, lines: list[str]) -> list[str]:
    """A magic cannot wait on the kernel's event loop, so its cell awaits the code for it."""

    def awaited(call: re.Match[str]) -> str:
        try:
            line, *cell = ast.literal_eval(f"({call[1]},)")
            code = shell.transform_cell(cell[0] if cell else _parse(line, is_cell=False)[1])
        except (SyntaxError, UsageError, ValueError):  # which the magic itself will report
            return call[0]
        is_async = shell.should_run_async(code, transformed_cell=code)
        return f"{cells.AWAITED_MAGIC}(locals(), {call[1]})" if is_async else call[0]

    return [_CALL.sub(awaited, line) for line in lines]


@magics_class
class ProfilerMagics(Magics):
    shell: Any

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def ndprof(
        self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None
    ) -> object:
        """Profile the array ops of a statement or of a cell, and show the report.

        Usage::

            %ndprof [options] statement

            %%ndprof [options]
            code

        -o               return the `Profile`, and not the value of the last expression
        --save FILE      also save the profile
        --html OUT       also write the page
        --time-every-op  time every call, even of short, frequent ops
        """
        __tracebackhide__ = True
        job = _Job(self.shell, line, cell)
        if any(map(_awaits, job.codes)):
            return self.shell.loop_runner(self.awaited(local_ns, line, cell))
        with job.profiled():
            for code in job.codes:
                value = eval(code, self.shell.user_global_ns, local_ns)
        return job.result(value)

    async def awaited(
        self, local_ns: dict[str, Any] | None, line: str, cell: str | None = None
    ) -> object:
        """The magic, for code with a top-level `await`."""
        __tracebackhide__ = True
        job = _Job(self.shell, line, cell)
        with job.profiled():
            for code in job.codes:
                value = eval(code, self.shell.user_global_ns, local_ns)
                value = await value if _awaits(code) else value
        return job.result(value)


class _Job:
    """One use of the magic. Its mistakes are found before any of its code runs."""

    def __init__(self, shell: Any, line: str, cell: str | None) -> None:
        __tracebackhide__ = True
        self._options, statement = _parse(line, is_cell=cell is not None)
        self._paths = _output_paths(self._options)
        self._run = OpProfiler(time_every_op="--time-every-op" in self._options)
        raw = statement if cell is None else cell
        # Lines are numbered as in the editor: after the magic's, and the blank ones IPython drops.
        skipped = (cell is not None) + raw[: len(raw) - len(raw.lstrip())].count("\n")
        source = "\n" * skipped + shell.transform_cell(raw).lstrip("\n")
        #: To run in turn. The last gives the value.
        self.codes, self._is_silenced = _compile(shell, source)

    @contextlib.contextmanager
    def profiled(self) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            with self._run:
                yield
        except BaseException:
            self._report(show=True)
            raise
        self._report(show="-o" not in self._options)

    def result(self, value: object) -> object:
        if self._is_silenced:
            return None
        return self._run.profile if "-o" in self._options else value

    def _report(self, show: bool) -> None:
        profile = self._run.profile
        if show:
            display(profile)
        for name, path in self._paths.items():
            _WRITERS[name](profile, path)


def _compile(shell: Any, source: str) -> tuple[list[CodeType], bool]:
    """Return the statements, then any expression that ends them; and whether `;` follows those."""
    __tracebackhide__ = True
    compiler, number = shell.compile, shell.displayhook.prompt_count
    filename = compiler.cache(source, number)
    cells.magic_numbers[filename] = number
    with compiler.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if shell.autoawait else 0):
        tree = compiler.ast_parse(source, filename)
        is_silenced = bool(tree.body) and _has_semicolon(source, tree.body[-1])
        tree = shell.transform_ast(tree)
        ends_with_value = tree.body and isinstance(tree.body[-1], ast.Expr)
        last = [ast.Expression(tree.body.pop().value)] if ends_with_value else []
        body = compiler(tree, filename, "exec")
        return [body, *(compiler(each, filename, "eval") for each in last)], is_silenced


def _has_semicolon(source: str, statement: Any) -> bool:
    line = source.split("\n")[statement.end_lineno - 1].encode()
    rest: bytes = line[statement.end_col_offset :]
    return rest.lstrip().startswith(b";")


def _awaits(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_COROUTINE)


def _parse(line: str, is_cell: bool) -> tuple[dict[str, str], str]:
    """Return the options, and the statement after them exactly as it was typed."""
    options, rest = {}, line.strip()
    while found := _OPTION.match(rest):
        options[found["flag"] or found["name"]] = (found["path"] or "").strip("'\"")
        rest = rest[found.end() :]
    if rest.startswith("--"):
        known = "-o, --save FILE, --html OUT and --time-every-op"
        raise UsageError(f"cannot read {rest.split()[0]}; the options are {known}")
    if is_cell and rest and not rest.startswith("#"):
        raise UsageError("put the code below the %%ndprof line, and only options on it")
    if not (is_cell or rest):
        raise UsageError("give %ndprof a statement, or start a cell with %%ndprof")
    return options, rest


def _output_paths(options: dict[str, str]) -> dict[str, Path]:
    """Check the files before the code runs, and name them in full: it may change directory."""
    paths = {name: Path(options[name]).expanduser() for name in _WRITERS if name in options}
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise UsageError("--save and --html need different files")
    try:
        for name, path in paths.items():
            check_writable(path, for_profile=name == "--save")
    except NdprofError as error:
        raise UsageError(str(error)) from None
    return {name: path.absolute() for name, path in paths.items()}
