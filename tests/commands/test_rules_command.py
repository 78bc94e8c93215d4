import re
from pathlib import Path

from ndprof.commands import main
from ndprof.rules.registry import all_rules


def test_it_lists_every_rule(capfd):
    assert main(["rules"]) == 0
    assert set(re.findall(r"(?m)^(\S+) +(?:patch|hint) ", capfd.readouterr().out)) == set(
        all_rules()
    )


def test_it_shows_the_patch_of_a_rule(capfd):
    assert main(["rules", "in-place"]) == 0
    assert "+        total += rate\n" in capfd.readouterr().out


def test_it_suggests_a_name(capfd):
    assert main(["rules", "hoist"]) == 1
    assert "did you mean hoist-invariant?" in capfd.readouterr().err


def test_the_manual_has_every_rule():
    """After a change, run `ndprof rules --markdown > docs/rules.md`."""
    page = (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8")
    entries = dict(re.findall(r"(?ms)^### (\S+)\n\n(.*?)\n\n", page))
    explained = {name: text.split() for name, text in entries.items()}
    assert explained == {name: rule.explanation.split() for name, rule in all_rules().items()}
