"""Fills the templates, and puts the styles and scripts into the page."""

import base64
import functools
import hashlib
from collections.abc import Callable
from importlib import resources

import jinja2
from markupsafe import Markup, escape

from ndprof.reports.html.scales import fraction
from ndprof.text.terminal import printable


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def _as_text(value: object) -> object:
    """Spell out the control characters of anything that is not markup already."""
    return printable(value) if type(value) is str else value


def tip(lines: tuple[str, ...]) -> Markup:
    """Return the attribute that `tips.js` shows on hover or focus. Its first line is a heading."""
    text = "\n".join(printable(line) for line in lines if line)
    return Markup('data-tip="{}"').format(text)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_template),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(tip=tip, prose=prose, fraction=fraction)
    environment.globals.update(asset=_asset, digest=_digest)
    return environment


def _template(name: str) -> str:
    """Return a template without its indentation, which a large page would repeat."""
    return "\n".join(line.lstrip() for line in str(_asset(f"templates/{name}")).splitlines())


def _asset(name: str) -> Markup:
    return Markup(resources.files(__package__).joinpath(name).read_text("utf-8"))


def _digest(script: str) -> str:
    """Return what lets the page's content security policy run this script, and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def prose(sentence: str, plain: Callable[[str], Markup] = escape) -> Markup:
    """Set what stands between backticks as code, and the rest with `plain`."""
    parts = printable(sentence).split("`")
    if len(parts) % 2 == 0:
        return plain(printable(sentence))
    code = Markup("<code>{}</code>")
    return Markup().join(
        code.format(part) if n % 2 else plain(part) for n, part in enumerate(parts)
    )
