"""A program does under `ndprof run` what it does under `python`."""

import sys
import zipapp

import pytest
from running import Sandbox, posix_only

INTROSPECTION = """
import os, signal, sys, threading
main = vars(sys.modules["__main__"])
print(sys.argv, sys.orig_argv[1:], sys.path, sys.flags, sys.warnoptions, sys.getrecursionlimit())
print(__name__, main.get("__file__"), __package__, __spec__ and (__spec__.name, __spec__.origin))
print(type(__loader__).__name__, sorted(main), sys._getframe().f_back is None)
print("sitecustomize" in sys.modules, "numpy" in sys.modules, threading.enumerate()[1:])
print(signal.getsignal(signal.SIGTERM), os.open(os.devnull, os.O_RDONLY), os._exit)
def depth():
    try:
        return depth() + 1
    except RecursionError:
        return 0
print(depth())
"""

PROGRAMS = {
    "status": "import sys; sys.exit(7)",
    "message": "import sys; sys.exit('no good')",
    "exception": "def f():\n    raise KeyError(1) from OSError(2)\nf()",
    "syntax error": "def f(:",
    "interrupt": "raise KeyboardInterrupt",
    "warning": "import numpy as np; np.ones(2) / 0",
    "warnings as errors": "import warnings; warnings.simplefilter('error')",
    "own TMPDIR": "import os, tempfile; os.environ['TMPDIR'] = '.'; print(tempfile.gettempdir())",
    "stdin": "print(input()[::-1])",
    "ending": """
        import atexit, threading, time
        atexit.register(print, "atexit")
        threading.Thread(target=lambda: (time.sleep(0.05), print("thread"))).start()
        class Last:
            def __del__(self): print("del")
        last = Last()
    """,
    "closed stdout": "import sys; print(1); sys.stdout.close()",
    "no streams": "import sys; sys.stdout = sys.stderr = None",
    "_exit": "import os; print('never flushed'); os._exit(5)",
    "bad _exit": "import os; os._exit('x')",
    "bad exec": "import os; os.execv('/no/such/program', ['x'])",
    "bad signal": "import _signal; _signal.signal(12345, None)",
    "execve in a set": "import os; print(os.execve in os.supports_fd)",
    "pickled _exit": "import os, pickle; print(pickle.loads(pickle.dumps(os._exit)) is os._exit)",
}
POSIX_PROGRAMS = {
    "sigterm": "import os; print('never flushed'); os.kill(os.getpid(), 15); print('late')",
    "sighup": "import os; os.kill(os.getpid(), 1); print('late')",
    "own handler": """
        import os, signal
        print(signal.signal(15, lambda *_: print("handled")))
        os.kill(os.getpid(), 15)
    """,
    "exec": "import os; os.execvp('sh', ['sh', '-c', 'echo replaced; exit 3'])",
    "environment of another program": """
        import subprocess
        subprocess.run(["/usr/bin/env"], env={"A": "1"})
    """,
}


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path)


def assert_alike(box, *words, stdin=""):
    alone = box.python(*words, stdin=stdin)
    assert box.run("--report", "report.txt", *words, stdin=stdin) == alone
    return alone


@pytest.mark.parametrize(
    "program",
    [["app/__main__.py"], ["app"], ["app.pyz"], ["-m", "app"], ["-c", INTROSPECTION], ["-"]],
    ids=["script", "folder", "zip", "module", "code", "stdin"],
)
def test_each_way_to_name_a_program(box, program):
    box.write("app/__main__.py", INTROSPECTION)
    zipapp.create_archive(box.folder / "app")
    arguments = ["-o", "--", "--help", "-m", "", "é x", "-q"]
    status, out, _ = assert_alike(box, *program, *arguments, stdin=INTROSPECTION)
    assert status == 0
    assert "__main__" in out


@pytest.mark.parametrize(
    "name", [*PROGRAMS, *(pytest.param(n, marks=posix_only) for n in POSIX_PROGRAMS)]
)
def test_output_and_status(box, name):
    box.write("main.py", (PROGRAMS | POSIX_PROGRAMS)[name])
    assert_alike(box, "main.py", stdin="abc\n")
    assert (box.folder / "report.txt").read_text().startswith("ndprof")


def test_a_missing_script_leaves_an_earlier_report_alone(box):
    earlier = box.write("report.txt", "earlier")
    assert assert_alike(box, "missing.py")[0] == 2
    assert earlier.read_text() == "earlier"


def test_interpreter_options_are_passed_on(box):
    code = "import sys; print(sys.flags, sys.warnoptions, sys.orig_argv[1:-1])"
    alone = box.python("-W", "error", "-O", "-c", code)
    assert box.python("-W", "error", "-Om", "ndprof", "run", "-q", "-c", code) == alone
    status, out, err = box.python("-E", "-m", "ndprof", "run", "-c", code)
    assert (status, out) == (1, "")
    assert "-E" in err


@posix_only
def test_the_c_locale(box):
    box.env = {
        name: value for name, value in box.env.items() if not name.startswith(("L", "PYTHON"))
    }
    assert_alike(box, "-c", "import os, sys; print(sys.flags, os.environ.get('LC_CTYPE'))")


def test_the_environment_is_untouched_without_children(box):
    code = "import os; print(sorted(os.environ.items()))"
    assert box.run("-q", "--no-children", "-c", code) == box.python("-c", code)


def test_a_real_sitecustomize_runs_once(box):
    # The launcher is a Python too, and has a run of its own.
    custom = "import sys\nif sys.argv[0] == '-c': print('custom')"
    box.env["PYTHONPATH"] = str(box.write("site/sitecustomize.py", custom).parent)
    code = "import sitecustomize, sys; print(sitecustomize, sys.path)"
    assert assert_alike(box, "-c", code)[1].count("custom\n") == 1


def test_the_program_and_ndprof_do_not_shadow_each_other(box):
    used = ["aggregators", "json", "msgspec", "sortedcontainers"]
    for name in [*used, "tabulate", "shlex", "zlib", "argparse"]:
        box.write(f"app/{name}.py", f"print('own {name}')")
    box.write(
        "app/main.py",
        f"""
        import subprocess, sys
        import {used[0]}, {used[1]}, numpy, {used[2]}, {used[3]}
        numpy.ones(3) + 1
        if not sys.argv[1:]:
            subprocess.run([sys.executable, __file__, "child"])
        """,
    )
    assert assert_alike(box, "app/main.py")[1].count("own") >= 2 * len(used)
    assert "Total ops: 4 " in (box.folder / "report.txt").read_text()


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffimport numpy as np\r\né = np.ones(3)\r\nprint('é', é * 2)\r\n".encode(),
        "# coding: latin-1\nimport numpy as np\né = np.ones(3)\nprint('é', é * 2)".encode(
            "latin-1"
        ),
    ],
    ids=["bom and crlf", "latin-1"],
)
def test_scripts_as_people_save_them(box, content):
    box.write("données/é t.py", content)
    assert_alike(box, "données/é t.py")
    assert "é * 2" in (box.folder / "report.txt").read_text(encoding="utf-8")


def test_a_child_without_numpy_loads_only_ndprofs_start_up(box):
    code = "import sys; print(*sys.modules)"
    alone = set(box.python("-c", code)[1].split())
    parent = f"import subprocess; subprocess.run([{sys.executable!r}, '-c', {code!r}])"
    added = set(box.run("-q", "-c", parent)[1].split()) - alone - set(sys.builtin_module_names)
    others = {name for name in added if not name.startswith("ndprof.processes")}
    others -= {"ndprof.unmocked", "ndprof.version"}
    assert others <= {"ndprof", "_posixsubprocess", "importlib", "warnings"} | {
        "importlib._bootstrap",
        "importlib._bootstrap_external",
    }
