"""Finds the name under which a library offers a function to its users."""

import functools
import sys
from types import MethodType, ModuleType


@functools.lru_cache(maxsize=4096)
def public_name(definition: str) -> str:
    """Return `scipy.signal.convolve2d` for `scipy.signal._signaltools:convolve2d`.

    Only the namespaces of loaded modules are read, so nothing is imported and no hook runs.
    """
    module, _, qualname = definition.partition(":")
    head, *rest = qualname.rpartition("<locals>.")[2].removesuffix(".__init__").split(".")
    parts = module.split(".")
    packages = [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
    defined = _namespace(module).get(head)
    for package in filter(_is_public, packages):
        if names := _names_in(_namespace(package), defined, head, rest):
            return ".".join([package, *names])
    return ".".join([parts[0], *filter(_is_public, parts[1:]), head, *rest])


def _names_in(members: dict[str, object], defined: object, head: str, rest: list[str]) -> list[str]:
    """Return the path from a package to the function, or nothing if it does not offer it."""
    method = members.get(rest[0]) if rest else None
    if type(method) is MethodType and type(method.__self__) is defined:  # as `random.shuffle` is
        return rest
    if _is_public(head) and head in members and (members[head] is defined or defined is None):
        return [head, *rest]
    for name, member in members.items():
        if type(member) is defined and _is_public(name):  # as `scipy.stats.norm` is
            return [name] if rest == ["__call__"] else [name, *rest]
    return []


def _namespace(name: str) -> dict[str, object]:
    module = sys.modules.get(name)
    # Through the type, because a lazy module loads itself when any attribute is read.
    is_module = issubclass(type(module), ModuleType)
    return dict(ModuleType.__getattribute__(module, "__dict__")) if is_module else {}


def _is_public(name: str) -> bool:
    return not any(part.startswith("_") for part in name.split("."))
