"""Ranks never write over each other's files, whether or not their launcher is known."""

import os
import sys
from pathlib import Path

import pytest
from running import NDPROF

from ndprof.model.output import write_file
from ndprof.processes.ranks import OwnFile

RANKS = 3
#: No rank ends before all have started, as after `MPI_Init`.
PROGRAM = f"""
    import os, pathlib, time
    import numpy as np

    def test_rank():
        own = os.environ["UNKNOWN_RANK"]
        pathlib.Path(own + ".started").touch()
        while len(list(pathlib.Path().glob("*.started"))) < {RANKS}:
            time.sleep(0.01)
        for _ in range(10 ** int(own)):
            np.ones(2) * 2

    if __name__ == "__main__":
        test_rank()
"""
RUN = (*NDPROF, "run", "--no-replay", "-o", "job.ndprof")


@pytest.mark.parametrize("variable", ["PMI_ID", "PALS_RANKID", "ALPS_APP_PE", "FLUX_TASK_RANK"])
def test_a_launchers_variable_names_the_file(box, variable):
    box.env[variable] = "2"
    assert box.finish(box.start(*RUN, "-q", "-c", "pass"))[0] == 0
    assert [path.name for path in box.folder.iterdir()] == ["job.rank2.ndprof"]


@pytest.mark.parametrize(
    "command",
    [
        (*RUN, "--report", "job.txt"),
        (sys.executable, "-m", "pytest", "--opprof-replay-seconds=0", "--opprof-save=job.ndprof"),
    ],
    ids=["run", "pytest"],
)
def test_no_rank_is_lost_under_an_unknown_launcher(box, command):
    box.write("test_job.py", PROGRAM)
    box.write("job.ndprof", "from an earlier job")
    ranks = []
    for rank in range(RANKS):
        box.env["UNKNOWN_RANK"] = str(rank)
        ranks.append(box.start(*command, "test_job.py"))
    printed = "".join("".join(rank.communicate(timeout=120)) for rank in ranks)

    files = [path.name for path in box.folder.glob("job*.ndprof")]
    assert sorted(box.saved(file).op_counts["multiply"] for file in files) == [1, 10, 100]
    assert all(file in printed for file in files)
    assert len(list(box.folder.glob("job*.txt"))) == (RANKS if "--report" in command else 0)
    assert not list(box.folder.glob(".*.claim"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_rank_that_starts_after_another_has_ended_keeps_its_files(box):
    def run(rank, ops):
        box.env["SLOT"] = str(rank)
        program = f"import numpy; [numpy.ones(2) for _ in range({ops})]"
        return box.finish(box.start(*RUN, "--report", "job.txt", "-c", program))[2]

    run(0, 1)
    printed = run(1, 10)
    run(1, 100)  # the same one again
    (kept,) = [path.name for path in box.folder.glob("job.*.ndprof")]
    assert (box.saved(kept).total_ops, box.saved("job.ndprof").total_ops) == (1, 100)
    assert kept in printed
    assert len(list(box.folder.glob("job*.txt"))) == 2


def test_a_checkpoint_that_a_late_rank_moved_aside_is_not_counted_twice(tmp_path, monkeypatch):
    def start(rank):
        monkeypatch.setenv("SLOT", str(rank))
        file = OwnFile(str(tmp_path / "job.txt"))
        return lambda text: file.write(lambda path: write_file(path, text))

    early = start(0)
    early(b"checkpoint")
    start(1)(b"late rank")
    early(b"early rank")
    assert sorted(map(Path.read_bytes, tmp_path.iterdir())) == [b"early rank", b"late rank"]


def test_a_later_run_replaces_the_file_even_after_one_that_was_killed(box):
    box.write("out.ndprof", "from an earlier run")
    os.utime(box.write(".out.ndprof.claim", ""), (0, 0))
    assert box.profile("import numpy as np; np.ones(2)").total_ops == 1
    assert sorted(path.name for path in box.folder.iterdir()) == ["main.py", "out.ndprof"]


def test_a_whole_profile_replaces_the_late_one_of_a_run_that_was_killed(box):
    box.run("-qo", "killed.ndprof", "-c", "import os; os.kill(os.getpid(), 9)")
    late = "import os, numpy as np; np.ones(2); os.rename('killed.ndprof', 'out.ndprof')"
    assert box.profile(late).total_ops == 1
    assert [path.name for path in box.folder.glob("*.ndprof")] == ["out.ndprof"]
