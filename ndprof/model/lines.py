"""Where the wall time went: the user's lines, and the library calls that they made."""

from ndprof.model.calls import Argument
from ndprof.model.record import IndexOrNowhere, Natural, Record
from ndprof.model.spans import Span


class LineTime(Record, frozen=True):
    """The sampled wall time during which one stack ended in one of the user's expressions.

    Threads that work at the same time share each moment equally, and a thread that waits while
    another works gets none of it. So the times of one process add up to its wall time.
    """

    #: Index into `ProfileData.stacks`. It ends at the innermost frame of the user's files, with
    #: the columns of the running expression. `NOWHERE` for time outside those files.
    stack: IndexOrNowhere
    scope: Natural
    #: In array ops that the line made itself.
    ops_ns: Natural = 0
    #: In the library calls that it made, their array ops included.
    library_ns: Natural = 0
    #: Running the line's own bytecode, and Python's builtins.
    interpreter_ns: Natural = 0
    #: Asleep or blocked, while no other thread of the process worked.
    waiting_ns: Natural = 0
    #: In the profiler's own hooks. The program alone does not spend this.
    overhead_ns: Natural = 0
    page_faults: Natural = 0
    #: How many samples the figures rest on.
    samples: Natural = 0
    #: How long threads stood here, added up over them, whether they worked or not.
    thread_ns: Natural = 0
    #: From its first sample at work to its last.
    window: Span | None = None

    @property
    def working_ns(self) -> int:
        """What the line computes for when it runs alone: the most that a fix to it can save."""
        return self.ops_ns + self.library_ns + self.interpreter_ns

    @property
    def total_ns(self) -> int:
        return self.working_ns + self.waiting_ns + self.overhead_ns


class LibraryCall(Record, frozen=True):
    """The calls of one library function from one stack, with one form of arguments.

    They are not ops. The ops that they made are rows, whose stacks continue `stack`.
    """

    #: The public name, such as `scipy.signal.convolve2d` or `pandas.Series.mean`.
    name: str
    #: Index into `ProfileData.stacks`. It ends at the user's call, subscript, attribute or
    #: operator, with its columns.
    stack: IndexOrNowhere
    scope: Natural
    calls: Natural
    #: Wall time, shared among threads as in `LineTime`, without callbacks into the user's files.
    total_ns: Natural
    #: The part of `total_ns` that the profiler's hooks took.
    overhead_ns: Natural = 0
    #: False where calls may have gone unnoticed, so that `calls` is a lower bound.
    exact: bool = True
    #: As in `Call`. An object that is no array, such as a DataFrame, is a `Value` with the name
    #: of its type. A method's object comes first. Empty where no call was seen to begin.
    arguments: tuple[Argument, ...] = ()
    names: tuple[str, ...] = ()
    #: Known for compiled functions only.
    result: Argument | None = None
    #: The part of `total_ns` for which the call was asleep or blocked.
    waiting_ns: Natural = 0

    @property
    def working_ns(self) -> int:
        """What the calls compute for when the program runs alone."""
        return max(self.total_ns - self.overhead_ns - self.waiting_ns, 0)


class Usage(Record, frozen=True):
    """What the operating system counted for the recorded processes."""

    #: Processor time in the program's code, and in the kernel on its behalf.
    user_ns: Natural = 0
    system_ns: Natural = 0
    #: Pages that were mapped when they were first touched, imports left out.
    page_faults: Natural = 0
    page_bytes: Natural = 0
