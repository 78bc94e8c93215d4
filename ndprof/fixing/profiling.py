"""`python -m ndprof.fixing.profiling FILE PROGRAM...` saves a profile, with nothing priced."""

import sys

from ndprof.processes.job import Job
from ndprof.processes.launch import launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ndprof.model.data import ProfileData


class Writer:
    def __init__(self, job: Job, interrupts: object) -> None:
        self._path = job.request["path"]

    def prepare(self) -> None:
        """Nothing is loaded beside the program, which would disturb its times."""

    def report(self, data: "ProfileData", *, killed: bool) -> bool:
        from ndprof.model.storage import save

        if not killed:
            save(data, self._path)
        return True


if __name__ == "__main__":
    request = {"path": sys.argv[1]}
    name = "ndprof.fixing.profiling"
    job = Job(writer=name, request=request, streams=[], children=True, versions={}, saves=False)
    sys.exit(launch(sys.argv[2:], {}, job))
