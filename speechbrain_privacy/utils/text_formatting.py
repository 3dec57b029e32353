"""Format paragraphs and tables as plain text or Markdown."""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence

Table = Sequence[Sequence[str]]
"""Rows of cells. The first row is the header."""
Block = str | Table
"""A paragraph or a table."""


def escape_markdown(text: str) -> str:
    """Return ``text`` on one line, with Markdown and HTML syntax escaped."""
    return re.sub(r"[\\`*_\[\]<>|#&!]", r"\\\g<0>", _collapse_whitespace(text))


def join_names(names: Sequence[str]) -> str:
    """Return ``names`` as a list in English.

    Example
    -------
    >>> join_names(["site", "age", "sex"])
    'site, age and sex'
    """
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def wrap_text(text: str, indent: str = "") -> str:
    """Wrap ``text`` at 80 columns, with ``indent`` on continuation lines."""
    return textwrap.fill(
        text,
        80,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def format_markdown_table(*rows: Sequence[str]) -> str:
    """Return an aligned Markdown table. The first of ``rows`` is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    separator = ["-" * width for width in widths]
    return "\n".join(
        "| " + " | ".join(map(str.ljust, row, widths, strict=True)) + " |"
        for row in [rows[0], separator, *rows[1:]]
    )


def _collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace or unprintable characters with a space."""
    printable_text = "".join(c if c.isprintable() else " " for c in text)
    return " ".join(printable_text.split())


def format_text(
    blocks: Iterable[Block], quote: Callable[[str], str] = _collapse_whitespace
) -> str:
    """Join ``blocks`` for a terminal, applying ``quote`` to every string.

    For Markdown, pass ``escape_markdown`` as ``quote``.
    """
    return "\n\n".join(
        wrap_text(quote(block))
        if isinstance(block, str)
        else format_markdown_table(*(list(map(quote, row)) for row in block))
        for block in blocks
    )
