"""Finds the name under which a library offers a function to its users."""

import functools
import sys
from types import ModuleType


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
    for package in packages:
        offered = _namespace(package).get(head)
        if offered is not None and (offered is defined or defined is None):
            if _is_public(package) and _is_public(head):
                return ".".join([package, head, *rest])
            break
    # The class of an object such as `scipy.stats.norm` is an inner matter.
    for package in filter(_is_public, packages):
        for name, offered in _namespace(package).items():
            if type(offered) is defined and _is_public(name):
                return ".".join([package, name, *rest]).removesuffix(".__call__")
    return ".".join([parts[0], *filter(_is_public, parts[1:]), head, *rest])


def _namespace(name: str) -> dict[str, object]:
    module = sys.modules.get(name)
    # Through the type, because a lazy module loads itself when any attribute is read.
    is_module = issubclass(type(module), ModuleType)
    return dict(ModuleType.__getattribute__(module, "__dict__")) if is_module else {}


def _is_public(name: str) -> bool:
    return not any(part.startswith("_") for part in name.split("."))
