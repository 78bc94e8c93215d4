"""What other systems give ndprof to read, as far as that can be tried on any of them."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ndprof.capture.environment import cpu_in_cpuinfo
from ndprof.capture.lines.authors import library_of
from ndprof.processes.inheritance import drops_variables, split_at_python, split_command_line


@given(st.lists(st.text("ab -.:é", min_size=1), max_size=5))
def test_a_windows_command_line_splits_into_the_words_that_made_it(words):
    assert split_command_line(subprocess.list2cmdline(words)) == words


@pytest.mark.parametrize(
    ("argv", "is_lost"),
    [
        (["sudo", "-u", "nobody", "/usr/bin/python3", "-m", "job"], True),
        (["ssh", "node", "cd work && python job.py"], True),
        (["/usr/bin/env", "-u", "PYTHONPATH", "python", "job.py"], True),
        (["sh", "-c", "PYTHONPATH=$PYTHONPATH:lib python job.py"], False),
        (["env", "A=1", "python", "-i", "job.py"], False),
        (["sudo", "apt", "install", "python3"], False),
    ],
)
def test_which_commands_hide_a_python(argv, is_lost):
    before, command = split_at_python(argv)
    assert (bool(command) and drops_variables(before)) == is_lost


def test_a_windows_launcher_is_not_the_users_code():
    assert library_of(r"C:\env\Scripts\pytest.exe\__main__.py") == "pytest"
    assert library_of(r"C:\project\app\__main__.py") == ""


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("processor\t: 0\nmodel name\t: Xeon 8488C\nflags\t: fpu\n", "Xeon 8488C"),
        ("processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd40\n", "Neoverse V1"),
        ("CPU implementer\t: 0x51\nCPU part\t: 0x001\n", "Arm core 0x51 0x001"),
        ("", ""),
    ],
)
def test_the_cpus_name(text, name):
    assert cpu_in_cpuinfo(text) == name
