"""Writes the conditions under which a batch runs, with none that another implies."""

import re
from collections.abc import Iterable

_TYPE = re.compile(r"type\(([\w.]+)\) (?:is|in) .*|(?:isinstance|np\.isscalar)\(([\w.]+)[,)].*")
_PRESENCE = re.compile(r"hasattr\(.*|.* is not None")
_EXACT = re.compile(r"type\(([\w.]+)\) is ([\w.]+)")
_ITEMS = re.compile(r"set\(map\(type, ([\w.]+)\)\) == \{([\w.]+)\}")


def joined(conditions: Iterable[str]) -> str:
    """Those about presence and types come first: they cannot fail, and the others may need them."""
    given = list(dict.fromkeys(conditions))
    implied: set[str] = set()
    for each in given:
        if typed := _TYPE.fullmatch(each):
            name = typed[1] or typed[2]
            implied.add(f"{name} is not None")
            if each.endswith((" float", " int", " float))")):
                implied.add(f"np.isscalar({name})")
        if (exact := _EXACT.fullmatch(each)) and exact[2] in ("float", "int"):
            implied.add(f"isinstance({exact[1]}, (int, float))")
        if items := _ITEMS.fullmatch(each):
            either = f"set(map(type, {items[1]})) in ({{{items[2]}}}, {{np.{items[2]}64}})"
            first = f"{items[1]}[0]"
            implied |= {
                either,
                f"type({first}) is {items[2]}",
                f"isinstance({first}, (int, float))",
            }
    kept = [each for each in given if each not in implied]
    kept.sort(key=lambda each: not (_TYPE.fullmatch(each) or _PRESENCE.fullmatch(each)))
    chains: dict[str, list[str]] = {}
    for each in kept:
        exact = _EXACT.fullmatch(each)
        chains.setdefault(exact[2] if exact else each, []).extend([exact[1]] if exact else [])
    return " and ".join(
        "".join(f"type({name}) is " for name in names) + last for last, names in chains.items()
    )
