"""Render the Jinja2 templates in ``speechbrain_privacy/templates``."""

from typing import Any

import jinja2

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("speechbrain_privacy"),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render_template(template_name: str, /, **context: Any) -> str:
    """Render a template with ``context``, which is escaped in HTML only."""
    return _ENVIRONMENT.get_template(template_name).render(context)


def render_paragraph(template_name: str, /, **context: Any) -> str:
    """Render a template as a single line, with its whitespace collapsed."""
    return " ".join(render_template(template_name, **context).split())
