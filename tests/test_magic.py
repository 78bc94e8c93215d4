"""The magics and the display of a profile, in a real kernel."""

import html
from types import SimpleNamespace

import pytest

import ndprof

kernels = pytest.importorskip("jupyter_client.manager", reason="pip install ipykernel")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def run(folder):
    """Runs a cell, and returns its number, displays, result, printed text and error."""
    manager = kernels.KernelManager(ip="127.0.0.1", connection_file=str(folder / "kernel.json"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        manager.start_kernel(cwd=str(folder))
    client = manager.client()
    client.start_channels()

    def execute(code):
        cell = SimpleNamespace(displays=[], result={}, printed="", error=None)

        def collect(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "display_data":
                cell.displays.append(content["data"])
            elif kind == "execute_result":
                cell.result = content["data"]
            elif kind == "stream":
                cell.printed += content["text"]
            elif kind == "error":
                cell.error = content

        reply = client.execute_interactive(
            code, output_hook=collect, stop_on_error=False, timeout=120
        )
        cell.name = f"In[{reply['content']['execution_count']}]"
        cell.value = cell.result.get("text/plain")
        return cell

    try:
        client.wait_for_ready(timeout=120)
        assert not execute("%load_ext ndprof\nimport ndprof, numpy as np\na = np.ones(9)").error
        yield execute
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_cell_runs_in_the_users_namespace_and_shows_its_source(run):
    cell = run("%%ndprof\n\nb = a + a\nint((b * 2).sum())")
    assert (cell.value, cell.printed) == ("36", "")
    assert run("float(b[0])").value == "2.0"
    (shown,) = cell.displays
    assert f"{cell.name}:3:5  a + a" in shown["text/plain"]
    assert "Total ops: 3 " in shown["text/plain"]
    page = html.unescape(shown["text/html"])
    assert ">a + a</mark>" in page
    assert "ipykernel" not in page


def test_stacks_start_at_the_cell(run, folder):
    defined = run("def double(x):\n    return x * 2")
    cell = run("%%ndprof --save 'my run.ndprof' --html=page.html\ndouble(a);")
    assert cell.value is None
    profile = ndprof.load(folder / "my run.ndprof")
    stack = [(frame.filename, frame.lineno) for frame in profile.context.stack(0)]
    assert stack == [(cell.name, 2), (defined.name, 2)]
    own = {frame.filename for frame in profile.data.frames if not frame.library}
    assert own == {cell.name, defined.name}
    assert defined.name in (folder / "page.html").read_text("utf-8")


def test_a_line_keeps_its_statement_as_typed_and_sees_local_names(run):
    cell = run("x = 5\n%ndprof --time-every-op ({x}, '$x  -o', len(a - 1))")
    assert cell.value == "({5}, '$x  -o', 9)"
    assert run("%ndprof -a.size").value == "-9"
    cell = run("def f(v):\n    p = %ndprof -o np.sqrt(v)\n    return p.op_counts['sqrt']\nf(a)")
    assert (cell.value, cell.displays) == ("1", [])


def test_a_line_and_a_function_of_the_same_cell_keep_their_own_source(run):
    cell = run("def g():\n    return a / 3\n%ndprof g() - 1")
    text = cell.displays[0]["text/plain"]
    assert f"{cell.name}:2:12 in g  a / 3" in text
    assert f"{cell.name}.2:1:1  g() - 1" in text


def test_a_cell_may_await_on_the_kernels_own_loop(run, folder):
    run("import asyncio\nsoon = asyncio.ensure_future(asyncio.sleep(0.01, 2))")
    cell = run(
        "%%ndprof --save awaited.ndprof\nb = a * await soon\nawait asyncio.sleep(0, len(b + 1))"
    )
    assert (cell.error, cell.value) == (None, "9")
    assert run("float(b[0])").value == "2.0"
    profile = ndprof.load(folder / "awaited.ndprof")
    assert profile.op_counts == {"multiply": 1, "add": 1}
    stacks = map(profile.context.stack, range(len(profile.data.rows)))
    places = [[(frame.filename, frame.lineno) for frame in stack] for stack in stacks]
    assert places == [[(cell.name, 2)], [(cell.name, 3)]]


def test_a_line_may_await_and_sees_local_names(run):
    code = """import asyncio
async def f(v):
    p = %ndprof -o np.sqrt(await asyncio.sleep(0, v))
    return p.op_counts['sqrt']
await f(a)"""
    assert run(code).value == "1"
    assert run("%ndprof await asyncio.sleep(0, 'é');  # silenced").value is None
    cell = run("%ndprof await asyncio.sleep(0, a + np.ones(2))")
    assert (cell.error["ename"], len(cell.displays)) == ("ValueError", 1)


def test_an_error_still_shows_the_report_and_then_its_traceback(run):
    cell = run("%%ndprof\nc = a + 1\nc + np.ones(2)")
    assert cell.error["ename"] == "ValueError"
    assert "ndprof/magic.py" not in "".join(cell.error["traceback"])
    assert "a + 1" in cell.displays[0]["text/plain"]
    assert run("np.add.__name__, ndprof.OpProfiler.is_enabled()").value == "('add', False)"


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("%ndprof", "give %ndprof a statement"),
        ("%%ndprof a + a\nran = 1", "put the code below"),
        ("%%ndprof --nope\nran = 1", "cannot read --nope"),
        ("%%ndprof --html no/such.html\nran = 1", "its folder does not exist"),
        ("%%ndprof --html same --save ./same\nran = 1", "different files"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(run, code, complaint):
    assert complaint in run(code).printed
    assert run("'ran' in dir()").value == "False"


def test_a_profile_displays_itself_without_being_recorded(run):
    cell = run("ndprof.OpProfiler.enable()\na + a\np = ndprof.OpProfiler.snapshot()\np")
    assert "<iframe" in cell.result["text/html"]
    assert f"{cell.name}:2:1  a + a" in cell.value
    assert run("ndprof.OpProfiler.disable(); ndprof.OpProfiler.snapshot().total_ops").value == "1"
    assert run("[p]").value.startswith("[<Profile: 1 op in ")
