"""`ndprof fix`, as a user runs it."""

import base64
import json
import os
import signal
import subprocess

import pytest
from running import NDPROF, posix_only

KERNEL = """\
import numpy

def overlap(a, b):
\t# café
\treturn numpy.trace(a @ b)  # the slow part
"""
#: The comment leaves one patch to find. Whether others pay would depend on the machine.
MAIN = """
    import sys, time
    import numpy as np
    from kernel import overlap

    started = time.perf_counter()
    a = np.random.default_rng().random((500, 500)) + float(sys.stdin.read() or 0)
    print([overlap(a, a + step) for step in range(40)][-1], sys.argv[1:])  # ndprof: ignore
    print(f"done in {time.perf_counter() - started:.3f}")
"""


def fix(box, *words, stdin=""):
    process = box.start(*NDPROF, "fix", "--budget", "600", *words, errors="surrogateescape")
    return box.finish(process, stdin)


def test_it_prints_a_diff_for_git_and_writes_nothing(box):
    kernel = box.write("kernel.py", KERNEL.encode())
    box.write("main.py", MAIN)
    status, diff, account = fix(box, "main.py", "--apply", stdin="31415.9")
    assert (status, kernel.read_bytes()) == (0, KERNEL.encode())
    assert "several times" in account.splitlines()[0]
    if hasattr(os, "fork"):
        assert "trace-of-product    safe    verified on " in account
        assert " of 40 calls" in account
    else:
        assert "trace-of-product    safe    checked by whole runs only" in account
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=box.folder, check=True)
    assert "\treturn numpy.einsum(" in kernel.read_text(encoding="utf-8")


def test_apply_keeps_the_files_form_and_a_second_run_finds_nothing(box):
    old = ("# coding: latin-1\n" + KERNEL).replace("\n", "\r\n").encode("latin-1")
    kernel = box.write("kernel.py", old)
    box.write("main.py", MAIN)
    status, out, _ = fix(box, "--apply", "--json", "--html", "fix.html", "main.py")
    result, new = json.loads(out), kernel.read_bytes()
    assert (status, result["applied"], result["files"]) == (0, True, ["kernel.py"])
    assert [(each["rule"], each["safety"]) for each in result["changes"]] == [
        ("trace-of-product", "safe")
    ]
    assert new.startswith(old[: old.index(b"trace")] + b"einsum(")
    assert new.endswith(b"  # the slow part\r\n")
    diff = base64.b64encode(result["diff"].encode(errors="surrogateescape"))
    assert diff in (box.folder / "fix.html").read_bytes()
    assert fix(box, "--apply", "main.py")[:2] == (0, "")
    assert kernel.read_bytes() == new


def test_under_pytest_only_the_code_under_test_is_patched(box):
    inline_test = "def test_inline(a):\n\treturn numpy.trace(a @ a)\n"
    kernel = box.write("kernel.py", (KERNEL + inline_test).encode())
    helper = box.write("tests/helper.py", KERNEL.encode())
    box.write("lib/installed.py", KERNEL.encode())
    box.write("lib/installed-1.dist-info/RECORD", "installed.py,,\n")
    test = """
        import numpy as np
        import helper, installed, kernel

        def test_overlap():
            a = np.ones((300, 300))
            for module in [helper, installed, kernel] * 30:
                assert module.overlap(a, a) == 300**2
                kernel.test_inline(a)
    """
    box.write("tests/test_kernel.py", test)
    box.env |= {"PYTHONPATH": "lib", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    status, _, account = fix(box, "--apply", "-m", "pytest", "-q")
    assert (status, account.splitlines()[-1]) == (0, "Wrote kernel.py.")
    assert "the tests pass" in account
    assert helper.read_bytes() == KERNEL.encode()
    assert kernel.read_bytes().endswith(inline_test.encode())


def test_a_rule_can_be_ignored(box):
    box.write("kernel.py", KERNEL.encode())
    box.write("main.py", MAIN)
    assert fix(box, "--ignore", "trace-of-product", "main.py")[:2] == (0, "")
    status, _, error = fix(box, "--ignore", "trace-of-products", "main.py")
    assert status == 2
    assert "did you mean trace-of-product?" in error


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (
            "raise ValueError(6 * 7)",
            "the program fails without any patch, with ValueError; nothing was",
        ),
        ("raise SystemExit(3)", "the program fails without any patch, with status 3"),
        ("input()", "the program waits for input"),
        (None, "there is no file main.py"),
    ],
)
def test_a_program_that_cannot_run_gets_one_line(box, program, words):
    if program:
        box.write("main.py", program)
    status, out, error = fix(box, "--apply", "main.py")
    assert (status, out) == (1, "")
    assert error.splitlines()[-1].startswith(f"ndprof: error: {words}")


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_the_program_too(box, name):
    os.mkfifo(box.folder / "alive")
    box.write("main.py", "import time\nwith open('alive', 'w'):\n    time.sleep(100)")
    process = box.start(*NDPROF, "fix", "--apply", "main.py")
    with (box.folder / "alive").open() as alive:
        process.send_signal(getattr(signal, name))
        assert alive.read() == ""
    assert process.wait(100) == 130
    assert "No source is changed" in process.communicate()[1]


@posix_only
def test_after_ctrl_c_the_output_files_are_the_originals(box):
    os.mkfifo(box.folder / "patched")
    box.write("kernel.py", KERNEL.encode())
    program = """
        import pathlib, time, numpy as np, kernel
        is_patched = kernel.overlap.__code__.co_names != ("numpy", "trace")
        a = np.ones((500, 500))
        [kernel.overlap(a, a + step) for step in range(40)]  # ndprof: ignore
        pathlib.Path("result").write_text(str(is_patched))
        if is_patched:
            with open("patched", "w"):
                time.sleep(100)
    """
    box.write("main.py", program)
    process = box.start(*NDPROF, "fix", "--budget", "600", "main.py")
    with (box.folder / "patched").open():
        assert (box.folder / "result").read_text() == "True"
        process.send_signal(signal.SIGINT)
        assert process.wait(100) == 130
    assert (box.folder / "result").read_text() == "False"


def test_the_page_may_not_replace_the_diff_or_the_program(box):
    program = box.write("main.py", b"print('ran')\n")
    assert fix(box, "--html", "-", "main.py")[:2] == (2, "")
    assert fix(box, "--html", "main.py", "main.py")[:2] == (1, "")
    assert program.read_bytes() == b"print('ran')\n"
