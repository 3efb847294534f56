"""The HTML templates. Whatever is put into one stays text."""

import jinja2

from zabkit.views.page import printable


def template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("zabkit.views")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, finalize=_visible)
    return templates.get_template(name)


def _visible(value: object) -> object:
    """A control character could hide or reorder the text around it. Markup, a subclass of `str`, is left alone."""
    return "\n".join(map(printable, value.split("\n"))) if type(value) is str else value
