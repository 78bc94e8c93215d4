"""Every rule. A rule is registered by being a global of a module under `ndprof.rules`."""

import difflib
import functools
import importlib
import pkgutil
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import ndprof.rules
from ndprof.errors import NdprofError
from ndprof.rules.rule import Rule, SourceRule


class UnknownRuleError(NdprofError, ValueError):
    """No rule has the name."""


@functools.cache
def all_rules() -> Mapping[str, Rule]:
    """Return the rules by name, in the order of their modules."""
    modules = pkgutil.walk_packages(ndprof.rules.__path__, "ndprof.rules.")
    members = (_members(module.name) for module in modules)
    return {rule.name: rule for values in members for rule in values if isinstance(rule, Rule)}


def _members(module: str) -> Iterable[object]:
    try:
        return vars(importlib.import_module(module)).values()
    except ModuleNotFoundError as error:
        if error.name != "numpy":  # a saved profile is reported without it, but with fewer patches
            raise
        return ()


def source_rules(ignored: Collection[str] = ()) -> list[SourceRule[Any]]:
    rules = (rule for name, rule in all_rules().items() if name not in ignored)
    return [rule for rule in rules if isinstance(rule, SourceRule)]


def rule_named(name: str) -> Rule:
    if name not in all_rules():
        near = difflib.get_close_matches(name, all_rules(), n=1)
        near += (other for other in all_rules() if name in other)
        hint = f"did you mean {near[0]}?" if near else "`ndprof rules` lists them"
        raise UnknownRuleError(f"there is no rule {name!r}; {hint}")
    return all_rules()[name]
