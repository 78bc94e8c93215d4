"""The account that `ndprof fix` prints."""

from ndprof.model.findings import Safety
from ndprof.model.fixes import Change, Checks, FixResult
from ndprof.reports.fix_text import fix_account

SHARED = "--- a/p.py\n+++ b/p.py\n@@ -1 +1 @@\n+import math\n+\n+def _fast(a):\n+    return a\n+\n"


def change(name):
    return Change(
        rule="small-roll",
        variant="",
        path="p.py",
        lineno=1,
        round=1,
        advice="",
        safety=Safety.SAFE,
        assumption="",
        diff=f"{SHARED} def f():\n-    {name} = slow(a)\n+    {name} = _fast(a)\n",
        checks=Checks(),
    )


def test_what_two_changes_share_is_shown_once():
    account = fix_account(FixResult(program=("p.py",), changes=(change("x"), change("y"))))
    shown = ("import math", "def _fast", "x = _fast(a)", "y = _fast(a)", "y = slow(a)")
    assert [account.count(each) for each in shown] == [1] * len(shown)
