"""Prices a profile in a fresh process, away from the program's mocks, threads and memory."""

import faulthandler
import gc
import sys
from subprocess import PIPE, Popen

from msgspec.structs import replace

from ndprof.model import storage
from ndprof.model.data import ProfileData
from ndprof.model.output import MAGIC
from ndprof.pricing.budget import ReplayBudget

#: The program's folders go last, so that none of its modules shadows one that pricing needs.
_SCRIPT = f"import sys; sys.path += sys.argv[3:]; from {__name__} import main; main()"
#: A child that is still there this long after its budget ran out is stuck, as in a driver.
_GRACE_SECONDS = 120
#: Syntax trees and indexes all live to the end. At Python's own pace, scanning them takes a third.
_OBJECTS_PER_COLLECTION = 200_000


def price_in_child(data: ProfileData, budget: ReplayBudget) -> ProfileData:
    """Return `data` with its findings: estimates, and a note, if the child fails."""
    try:
        priced = _ask_child(data, budget)
    except KeyboardInterrupt:
        reason = "it was interrupted"
    except Exception as error:  # a test may have put anything in place of `subprocess`
        reason = str(error) or type(error).__name__
    else:
        return replace(
            data, findings=priced.findings, fixed_costs=priced.fixed_costs, notes=priced.notes
        )
    from ndprof.pricing.findings import price

    note = f"The findings are estimates, because replay failed: {reason}."
    return price(replace(data, notes=(*data.notes, note)), None)


def _ask_child(data: ProfileData, budget: ReplayBudget) -> ProfileData:
    folders = [folder for folder in sys.path if isinstance(folder, str)]
    limits = [str(budget.seconds), str(budget.megabytes)]
    command = [sys.executable, "-P", "-c", _SCRIPT, *limits, *folders]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as child:
        try:
            output, errors = child.communicate(storage.to_bytes(data))
        except BaseException:
            child.kill()
            raise
    # A `sitecustomize` or a driver may have printed something first.
    _, magic, reply = output.partition(MAGIC)
    if magic:
        return storage.from_bytes(magic + reply, "its answer")
    last_words = errors.decode(errors="replace").strip().splitlines()[-1:]
    status = child.returncode
    ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    raise ChildProcessError(" ".join([f"its process {ending}", *(f"({w})" for w in last_words)]))


def main() -> None:
    """The child: reads a profile from standard input, and writes it back with its findings."""
    from ndprof.pricing.findings import price

    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    budget = ReplayBudget(*map(float, sys.argv[1:3]))
    faulthandler.dump_traceback_later(budget.seconds + _GRACE_SECONDS, exit=True)
    priced = price(storage.from_bytes(sys.stdin.buffer.read()), budget)
    sys.stdout.buffer.write(storage.to_bytes(priced))
    sys.stdout.buffer.flush()
    gc.freeze()  # or Python would scan all the trees again as it ends
